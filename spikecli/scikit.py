"""What the scikit-learn regressor and classifier share: their arguments, and the fit."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from spikecli.config.build import build
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import conform
from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import use_threads
from spikecli.core.model import Split
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Dataset, File, Regression, Task
from spikecli.data.units import require_unmasked
from spikecli.kernels import Kernel
from spikecli.methods import KernelMethod, MaxMargin, Method, ModuleMethod
from spikecli.study import assess

_PLAIN_KEYS = ("spike", "rho", "gamma", "activation", "estimator", "device")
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
        random_state: int | np.random.RandomState | None = None,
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
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle opens on a machine without a GPU."""
        state = dict(super().__getstate__())
        return state | {"model_": _on_cpu(self.model_)} if "model_" in state else state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments and, if `deep`, those within a `Kernel`, such as `kernel__bandwidth`."""
        arguments = super().get_params(deep=False)
        return _with_inner(arguments) if deep else arguments

    def set_params(self, **params: Any) -> Self:
        """Change any of `get_params`. A `Kernel` is replaced by a copy, and is never changed."""
        arguments = _changed(self.get_params(deep=False), params, type(self).__name__)
        return super().set_params(**arguments)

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

    def _new_rows(self, inputs: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self)
        return self._frame(inputs, is_training=False)

    def _frame(self, inputs: ArrayLike, is_training: bool) -> pd.DataFrame:
        """X under the names that its columns had in training, or as x1, x2, …."""
        _require_no_masks(X=inputs)
        checks = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + is_training}
        # As one array, a DataFrame's columns would lose their types.
        is_frame = isinstance(inputs, pd.DataFrame) and not inputs.empty
        rows = validate_data(self, inputs, reset=is_training, skip_check_array=is_frame, **checks)
        numbered = [f"x{index + 1}" for index in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", numbered))
        return pd.DataFrame(rows).set_axis(names, axis=1).reset_index(drop=True)

    def _fit(
        self, frame: pd.DataFrame, y: np.ndarray, sample_weight: ArrayLike | None, task: Task
    ) -> None:
        """Fit as a file's rows are fitted. For classes, y (n,) holds their numbers."""
        check_consistent_length(frame, y)
        weights = _checked_weights(sample_weight, len(frame))
        targets = pd.DataFrame(y).rename(
            columns=lambda index: f"y{index + 1}" if y.ndim > 1 else "y"
        )
        while not set(targets).isdisjoint(frame):
            targets = targets.add_suffix("_")
        is_classes = isinstance(task, Classification)
        settings = Settings.compose(*self._as_overrides(is_classes))
        settings.take("task")
        settings.frame = pd.concat([frame, targets], axis=1)[weights > 0]
        standardize = bool(conform("standardize", self.standardize, bool | np.bool_))
        source = build(settings, "dataset", File).replace(
            target=tuple(targets), standardize=standardize, task=Regression()
        )
        coding, _, rows = source.training_rows(hasattr(self, "feature_names_in_"))
        rows = replace(rows, weights=torch.from_numpy(weights[rows.lines]))
        if isinstance(task, Classification):
            rows = replace(rows, y=np.array(task.classes, dtype=object)[y[rows.lines].astype(int)])
        train, _, units = source.samples(
            coding, list(source.targets), rows, rows.take(np.arange(0)), task
        )
        settings = settings.following(len(train))
        data = Dataset(
            train, train.take(slice(0)), units, Draw(settings.take("seed")), source.dimension
        )
        threads = torch.get_num_threads() if settings.threads == "auto" else settings.threads
        method = self._method(settings)
        if not method.takes_weights and np.ptp(weights[rows.lines]):
            raise InputError(
                f"{type(method).__name__} cannot take sample_weight, except for zeros that leave "
                "rows out."
            )
        with use_threads(threads):
            fit = method.fit(data)
            model, suspects, facts = assess(fit, data)
        for message in settings.idle_warnings():
            warn(message)
        self.model_, self.details_ = model, {**settings.values_used(), **fit.details, **facts}
        self.suspicion_ = self.likely_wrong_ = None
        if suspects:
            self.suspicion_ = np.full(len(frame), np.nan)
            self.likely_wrong_ = np.zeros(len(frame), bool)
            self.suspicion_[rows.lines] = suspects.suspicion
            self.likely_wrong_[rows.lines] = suspects.is_wrong

    def _method(self, settings: Settings) -> Method:
        method = method_of(settings)
        if self.module is not None and isinstance(method, ModuleMethod):
            method = method.replace(module=self.module)
        if not isinstance(self.kernel, Kernel):
            return method
        keyed = {item for item in settings.overrides if item.startswith("kernel.")}
        keyed -= {item for item in keyed if item.startswith("kernel.scales=")}
        plain = method.interpolant if isinstance(method, MaxMargin) else method
        if not isinstance(plain, KernelMethod) or keyed - _BANDWIDTH_RULES:
            raise InputError(
                "A Kernel object needs a kernel estimator, and brings its own bandwidth."
            )
        changed = plain.replace(smooth=self.kernel, bandwidth=plain.bandwidth if keyed else None)
        return changed if plain is method else method.replace(interpolant=changed)

    def _as_overrides(self, is_classes: bool) -> list[str]:
        if isinstance(self.overrides, str):
            raise InputError(f"overrides must be a list, as in [{self.overrides!r}].")
        seed = self.seed if self.random_state is None else self.random_state
        keys = {
            "dataset": "file",
            "task": "classify" if is_classes else "regress",
            "seed": seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed,
            # A Kernel object takes the place of a kernel that has no spike of its own.
            "kernel": "laplace" if isinstance(self.kernel, Kernel) else self.kernel,
            "kernel.bandwidth": self.bandwidth,
            **{key: getattr(self, key) for key in _PLAIN_KEYS},
            # The module, which may be no text, takes the place of this one.
            "estimator.module": None if self.module is None else "auto",
        }
        given = [f"{key}={value}" for key, value in keys.items() if value is not None]
        given = [override for override in given if override not in _DEFAULTS]
        return [*given, *self.overrides]


def _on_cpu(value: Any) -> Any:
    """A value with all the tensors and layers within it on the CPU. It is itself not changed."""
    if isinstance(value, Part):
        return value.replace(**{name: _on_cpu(item) for name, item in value.arguments().items()})
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value).cpu()
    if type(value) in (list, tuple):
        return type(value)(map(_on_cpu, value))
    return value.cpu() if isinstance(value, Tensor) else value


def _require_no_masks(**arrays: object) -> None:
    """scikit-learn's own checks drop a mask, and keep the values under it."""
    for name, array in arrays.items():
        require_unmasked(array, name)


def checked_targets(y: ArrayLike | None) -> np.ndarray:
    """Targets (n,) or (n, k) of any type. Some may be missing, and one column is a vector."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    _require_no_masks(y=y)
    checks = {"dtype": None, "ensure_2d": False, "input_name": "y"}
    targets = check_array(y, ensure_all_finite=False, **checks)
    if pd.isna(targets).all() or (targets.dtype.kind == "f" and np.isinf(targets).any()):
        check_array(y, **checks)  # It raises, in the words that scikit-learn expects.
    return column_or_1d(targets, warn=True) if targets.shape[1:] == (1,) else targets


def _checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    _require_no_masks(sample_weight=sample_weight)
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
    changed, within = dict(arguments), dict[str, dict[str, Any]]()
    for key, value in changes.items():
        name, _, inner = key.partition("__")
        if name not in changed:
            raise InputError(f"Invalid parameter {name!r} for {owner}, which has {list(changed)}.")
        if inner:
            within.setdefault(name, {})[inner] = value
        else:
            changed[name] = value
    for name, inner_changes in within.items():
        if not isinstance(part := changed[name], Part):
            raise InputError(
                f"{name}__{next(iter(inner_changes))} needs an object such as a Kernel, and "
                f"{name} is {part!r}. A kernel given by name takes `bandwidth` and `overrides`."
            )
        changed[name] = part.replace(
            **_changed(part.arguments(), inner_changes, type(part).__name__)
        )
    return changed
