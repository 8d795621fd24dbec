"""What the scikit-learn regressor and classifier share: their arguments, and the fit."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import conform
from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import use_threads
from spikecli.core.model import Split
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Dataset, Sample, Task, fit_units
from spikecli.data.units import float64_tensor
from spikecli.kernels import Kernel
from spikecli.methods import Fit, KernelMethod, Method

_PLAIN_KEYS = ("spike", "rho", "gamma", "activation", "estimator", "seed", "device")
_DEFAULTS = ("rho=auto", "gamma=auto", "device=auto")
_BANDWIDTH_RULES = {"kernel.bandwidth=auto", "kernel.bandwidth=median"}


class SpikeEstimator(BaseEstimator):
    """The base of `SpikeRegressor`, which describes the arguments, and of `SpikeClassifier`."""

    def __init__(
        self,
        kernel: str | Kernel | None = None,
        *,
        bandwidth: float | str | None = None,
        spike: str | None = None,
        rho: float | str = "auto",
        gamma: float | str = "auto",
        activation: str | None = None,
        estimator: str | None = None,
        standardize: bool = True,
        seed: int = 0,
        device: str = "auto",
        overrides: Sequence[str] = (),
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.spike = spike
        self.rho = rho
        self.gamma = gamma
        self.activation = activation
        self.estimator = estimator
        self.standardize = standardize
        self.seed = seed
        self.device = device
        self.overrides = overrides

    def predict_split(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:  # noqa: N803
        """The two parts that sum to the prediction or, for classes, to the scores.

        Args:
            X: inputs, of shape (m, D).

        Returns:
            The signal and the spike, each of shape (m,), (m, k) or (m, classes).
        """
        signal, spike = self._split(X)
        return signal.numpy(), spike.numpy()

    def _split(self, inputs: ArrayLike) -> Split:
        check_is_fitted(self)
        return self.model_.split(float64_tensor(validate_data(self, inputs, reset=False)))

    def _fit(self, train: Sample, task: Task) -> tuple[Dataset, Fit]:
        numbered = [f"x{i + 1}" for i in range(train.inputs.shape[1])]
        names = list(getattr(self, "feature_names_in_", numbered))
        standardize = conform("standardize", self.standardize, bool | np.bool_)
        units = fit_units(train.inputs, train.y, names, standardize=standardize, task=task)
        own_task = ["task=classify"] * isinstance(task, Classification)
        settings = Settings.compose(*self._as_overrides(), *own_task)
        if own_task:
            settings.read("task")
        data = Dataset(train, train.take(slice(0)), units, Draw(settings.seed))
        threads = torch.get_num_threads() if settings.threads == "auto" else settings.threads
        with use_threads(threads):
            fit = self._method(settings).fit(data)
        for message in settings.idle_warnings():
            warn(message)
        self.model_, self.details_ = fit.model, fit.details
        return data, fit

    def _method(self, settings: Settings) -> Method:
        method = method_of(settings)
        if not isinstance(self.kernel, Kernel):
            return method
        keyed = {item for item in settings.overrides if item.startswith("kernel.")}
        if not isinstance(method, KernelMethod) or keyed - _BANDWIDTH_RULES:
            raise InputError(
                "A Kernel object needs a kernel estimator, and brings its own bandwidth."
            )
        is_median = "kernel.bandwidth=median" in keyed
        return method.replace(smooth=self.kernel, median_bandwidth=is_median)

    def _as_overrides(self) -> list[str]:
        if isinstance(self.overrides, str):
            raise InputError(f"overrides must be a list, as in [{self.overrides!r}].")
        keys = {
            # A Kernel object takes the place of a kernel that has no spike of its own.
            "kernel": "laplace" if isinstance(self.kernel, Kernel) else self.kernel,
            "kernel.bandwidth": self.bandwidth,
            **{key: getattr(self, key) for key in _PLAIN_KEYS},
        }
        given = [f"{key}={value}" for key, value in keys.items() if value is not None]
        given = [override for override in given if override not in _DEFAULTS]
        return [*given, *self.overrides]
