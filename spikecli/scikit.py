"""What the scikit-learn regressor and classifier share: their arguments, and the fit."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import conform
from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import use_threads
from spikecli.core.model import Split
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Dataset, Sample, Task, fit_units
from spikecli.data.units import float64_tensor, require_unmasked
from spikecli.kernels import Kernel
from spikecli.methods import Fit, KernelMethod, Method, ModuleMethod

_PLAIN_KEYS = ("spike", "rho", "gamma", "activation", "estimator", "seed", "device")
_DEFAULTS = ("rho=auto", "gamma=auto", "device=auto")
_BANDWIDTH_RULES = {"kernel.bandwidth=auto", "kernel.bandwidth=median"}


class UnmaskedScore:
    """Goes before scikit-learn's mixin, whose `score` would take the values under a mask."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:  # noqa: N803
        """R² for numbers, and the accuracy for classes."""
        _require_no_masks(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)  # type: ignore[misc]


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
        module: str | Callable[..., Any] | None = None,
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
        self.module = module

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments and, if `deep`, those within a `Kernel`, such as `kernel__bandwidth`."""
        own = super().get_params(deep=False)
        return _with_inner(own) if deep else own

    def set_params(self, **params: Any) -> Self:
        """Change any of `get_params`. A `Kernel` is replaced by a copy, and is never changed."""
        own = _changed(self.get_params(deep=False), params, type(self).__name__)
        return super().set_params(**own)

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
        rows = self._new_rows(inputs)
        return self.model_.split(rows)

    def _new_rows(self, inputs: ArrayLike) -> Tensor:
        check_is_fitted(self)
        _require_no_masks(X=inputs)
        return float64_tensor(validate_data(self, inputs, reset=False))

    def _training_rows(
        self, inputs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **checks: bool
    ) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """The checked inputs (n, D), answers and weights (n,)."""
        _require_no_masks(X=inputs, y=y, sample_weight=sample_weight)
        x, answers = validate_data(self, inputs, y, ensure_min_samples=2, **checks)
        return float64_tensor(x), answers, _checked_weights(sample_weight, len(x))

    def _fit(self, train: Sample, task: Task) -> tuple[Dataset, Fit]:
        numbered = [f"x{i + 1}" for i in range(train.inputs.shape[1])]
        names = list(getattr(self, "feature_names_in_", numbered))
        standardize = conform("standardize", self.standardize, bool | np.bool_)
        units = fit_units(
            train.inputs, train.y, names, standardize=standardize, task=task, weights=train.weights
        )
        own_task = ["task=classify"] * isinstance(task, Classification)
        settings = Settings.compose(*self._as_overrides(), *own_task).following(len(train))
        if own_task:
            settings.read("task")
        data = Dataset(train, train.take(slice(0)), units, Draw(settings.seed))
        threads = torch.get_num_threads() if settings.threads == "auto" else settings.threads
        method = self._method(settings)
        if not method.takes_weights and train.weights is not None and train.weights.diff().any():
            raise InputError(
                f"{type(method).__name__} cannot take sample_weight, except for zeros that leave "
                "rows out. The kernel estimators, network_limit, nearest and singular can."
            )
        with use_threads(threads):
            fit = method.fit(data)
        for message in settings.idle_warnings(["dataset"]):
            warn(message)
        self.model_, self.details_ = fit.model, {**settings.values_used(), **fit.details}
        return data, fit

    def _method(self, settings: Settings) -> Method:
        method = method_of(settings)
        if self.module is not None and isinstance(method, ModuleMethod):
            method = method.replace(module=self.module)
        if not isinstance(self.kernel, Kernel):
            return method
        keyed = {item for item in settings.overrides if item.startswith("kernel.")}
        keyed -= {item for item in keyed if item.startswith("kernel.scales=")}
        if not isinstance(method, KernelMethod) or keyed - _BANDWIDTH_RULES:
            raise InputError(
                "A Kernel object needs a kernel estimator, and brings its own bandwidth."
            )
        is_median = "kernel.bandwidth=median" in keyed
        return method.replace(smooth=self.kernel, median_bandwidth=is_median, adapt_bandwidth=False)

    def _as_overrides(self) -> list[str]:
        if isinstance(self.overrides, str):
            raise InputError(f"overrides must be a list, as in [{self.overrides!r}].")
        keys = {
            # A Kernel object takes the place of a kernel that has no spike of its own.
            "kernel": "laplace" if isinstance(self.kernel, Kernel) else self.kernel,
            "kernel.bandwidth": self.bandwidth,
            **{key: getattr(self, key) for key in _PLAIN_KEYS},
            # The module, which may be no text, takes the place of this one.
            "estimator.module": None if self.module is None else "auto",
        }
        given = [f"{key}={value}" for key, value in keys.items() if value is not None]
        given = [override for override in given if override not in _DEFAULTS]
        return ["dataset=file", *given, *self.overrides]


def _require_no_masks(**arrays: object) -> None:
    """scikit-learn's own checks drop a mask, and keep the values under it."""
    for name, array in arrays.items():
        require_unmasked(array, name)


def _checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    given = 1.0 if sample_weight is None else sample_weight
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have the shape ({rows},), not {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("In sample_weight no weight may be negative, and not all may be zero.")
    return weights


def _with_inner(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, and as `name__inner` those of each that is a part."""
    return arguments | {
        f"{name}__{inner}": value
        for name, part in arguments.items()
        if isinstance(part, Part)
        for inner, value in _with_inner(part.arguments()).items()
    }


def _changed(arguments: dict[str, Any], changes: dict[str, Any], owner: str) -> dict[str, Any]:
    """The arguments after changes that are named as in `_with_inner`."""
    own, within = dict(arguments), dict[str, dict[str, Any]]()
    for key, value in changes.items():
        name, _, inner = key.partition("__")
        if name not in own:
            raise InputError(f"Invalid parameter {name!r} for {owner}, which has {list(own)}.")
        if inner:
            within.setdefault(name, {})[inner] = value
        else:
            own[name] = value
    for name, inner_changes in within.items():
        if not isinstance(part := own[name], Part):
            raise InputError(
                f"{name}__{next(iter(inner_changes))} needs an object such as a Kernel, and "
                f"{name} is {part!r}. A kernel given by name takes `bandwidth` and `overrides`."
            )
        own[name] = part.replace(**_changed(part.arguments(), inner_changes, type(part).__name__))
    return own
