"""Any of spikecli's methods as a scikit-learn regressor. It needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import conform
from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import use_threads
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Sample, fit_units
from spikecli.data.units import float64_tensor
from spikecli.kernels import Kernel
from spikecli.methods import KernelMethod


class SpikeRegressor(RegressorMixin, BaseEstimator):
    """By default, the interpolant of a spiky Laplace kernel with `rho` and `gamma` chosen for you.

    The arguments mean what the command line's keys mean, and None leaves a key at its default.
    `bandwidth` is `kernel.bandwidth`. `kernel` may also be a `Kernel`, which is the smooth part,
    and gets a spike from `spike`. `overrides` set any other key, as in `["kernel.nu=2.5"]`.

    After `fit`, `model_` is the fitted model, and `details_` has the `rho` and `gamma` used.
    """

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

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # noqa: N803 (scikit-learn's name)
        """Fit on inputs (n, D) and targets (n,)."""
        checked = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        inputs, targets = map(float64_tensor, checked)
        names = getattr(self, "feature_names_in_", [f"x{i + 1}" for i in range(inputs.shape[1])])
        standardize = conform("standardize", self.standardize, bool | np.bool_)
        units = fit_units(inputs, targets, list(names), standardize=standardize)
        train, no_test = Sample(inputs, targets), Sample(inputs[:0], targets[:0])

        settings = Settings.compose(*self._as_overrides())
        method = method_of(settings)
        if isinstance(self.kernel, Kernel):
            keyed = [item for item in settings.overrides if item.startswith("kernel.")]
            if not isinstance(method, KernelMethod) or set(keyed) - {"kernel.bandwidth=auto"}:
                raise InputError(
                    "A Kernel object needs a kernel estimator, and brings its own bandwidth."
                )
            method = method.replace(smooth=self.kernel)
        threads = torch.get_num_threads() if settings.threads == "auto" else settings.threads
        with use_threads(threads):
            fit = method.fit(Dataset(train, no_test, units, Draw(settings.seed)))
        for message in settings.idle_warnings():
            warn(message)
        self.model_, self.details_ = fit.model, fit.details
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Predictions (m,) for inputs (m, D)."""
        signal, spike = self.predict_split(X)
        return signal + spike

    def predict_split(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:  # noqa: N803
        """The signal and the spike, each (m,), which sum to the prediction."""
        check_is_fitted(self)
        signal, spike = self.model_.split(float64_tensor(validate_data(self, X, reset=False)))
        return signal.numpy(), spike.numpy()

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


_PLAIN_KEYS = ("spike", "rho", "gamma", "activation", "estimator", "seed", "device")
_DEFAULTS = ("rho=auto", "gamma=auto", "device=auto")
