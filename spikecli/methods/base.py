"""What every learning method offers, so that an experiment is written once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import InputError, warn
from spikecli.core.model import Model
from spikecli.core.parts import Part
from spikecli.core.progress import track
from spikecli.core.result import Scalar
from spikecli.core.scales import units_of
from spikecli.data import Classification, Dataset, Predictor, Source
from spikecli.kernels import Kernel
from spikecli.solvers import Filter, System
from spikecli.solvers.left_out import Refit

# A fit misses an offset by a share of it. From this many standard deviations on, that shows.
_LARGE_OFFSET, _LEAST_ROWS = 100, 3
_FITS_PER_THREAD = 4


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and how the fit went. Predictions and errors are in the user's units.

    Args:
        model: the model, which takes and gives the user's units.
        fitted: its predictions at the training rows, (n,) or (n, k) as the targets are.
        seconds: the time of the fit.
        details: facts about the fit, which go into a run's metrics as they are.
        history: for a trained network, the errors at each recorded epoch.
        refit: how to fit a part of the training rows, where that is quick enough to leave rows out.
        tables: what else the model is made of, such as its support vectors, by the table's name.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.methods import Nearest
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=5, n_test=9).load(Draw())
        >>> fit = Nearest().fit(data)
        >>> tuple(fit.fitted.shape), tuple(fit.model.predict(data.test.inputs).shape)
        ((5,), (9,))
    """

    model: Predictor
    fitted: Tensor
    seconds: float
    details: dict[str, Scalar] = field(default_factory=dict)
    history: pd.DataFrame | None = None
    refit: Refit | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class LinearFit(NamedTuple):
    """A fit f(x) = w(x)·y that is linear in the labels, with what `auto` chose held fixed.

    Args:
        fit: the fit to the training labels.
        system: the m distinct training inputs, in the model's units.
        weights: w, from inputs (q, D) to (m, q).
        refit: the model for other targets (m,) or (m, k), in the model's units.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.methods import Nearest
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=2, n_test=9).load(Draw())
        >>> Nearest().fit_linear(data).weights(data.x_train).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """

    fit: Fit
    system: System
    weights: Callable[[Tensor], Tensor]
    refit: Callable[[Tensor], Model]


class Method(Part, ABC):
    """A way to learn from a `Dataset`. A subclass defines `fit`.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.solvers import NearestNeighbour
        >>> class Lookup(Method):
        ...     def fit(self, data):
        ...         model = Predictor(NearestNeighbour(data.x_train, data.y_train), data.units)
        ...         return Fit(model, model.predict(data.train.inputs), seconds=0.0)
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=5, n_test=9).load(Draw())
        >>> Lookup().fit_all([data])[0].fitted.equal(data.train.y)
        True
    """

    #: Whether `fit` heeds the training rows' `weights`.
    takes_weights: ClassVar[bool] = False
    #: Whether it has `fit_linear`.
    is_linear: ClassVar[bool] = False

    @property
    def filter(self) -> Filter | None:
        """The filter of a kernel matrix's spectrum that this method is, if it is one."""
        return None

    @property
    def fixed_kernel(self) -> Kernel | None:
        """The smooth kernel, if there is one that is not fitted to the labels or rescaled."""
        return None

    def with_history(self, history: bool) -> Self:
        """This method with or without a `Fit.history`, if it can record one."""
        return self.replace(history=history) if "history" in self.arguments() else self

    def holding(self, details: Mapping[str, Scalar]) -> Self:
        """This method with the defaults that jump with n held at those in a fit's details."""
        return self

    def limit(self) -> "Method":
        """The method that this one tends to as its width and its training time grow."""
        raise InputError(f"{type(self).__name__} has no infinite-width limit.")

    def risk_exponent(self, d: int) -> float | None:
        """The excess risk's exponent in n on a d-dimensional domain, where a theorem gives one.

        Theorem G.5's is an upper bound on the risk, and the 0 of Theorems 1, 4 and 6 a lower bound.
        """
        return None

    def factorises(self, n: int) -> bool:
        """Whether `fit_linear` gives the weights for n training rows at about a fit's cost."""
        return self.is_linear

    def fit_linear(self, data: Dataset, dense: bool = True) -> LinearFit:
        """`fit`, with its linear map. Without `dense`, an iterative solver stays iterative."""
        raise InputError(f"{type(self).__name__}'s fit is not linear in the labels.")

    def check(self, source: Source) -> None:
        """Refuse, before any work, what the settings alone show to be wrong."""

    def require_deviation(self) -> None:
        """Refuse, before any work, if this method's models have no `deviation`."""
        raise no_deviation(type(self).__name__)

    @abstractmethod
    def fit(self, data: Dataset) -> Fit:
        """Fit on `data.train`. Test data may be scored along the way, but never steer the fit.

        Args:
            data: the inputs `x_train` (n, D) and the targets `y_train` (n,) or (n, k), in the
                model's units, with the `units` that lead back to the user's.

        Returns:
            The model and its predictions at the training rows.
        """

    def fit_all(self, datasets: Sequence[Dataset]) -> list[Fit]:
        """One fit for each data set. A method that can fit them side by side overrides this."""
        return [self.fit(data) for data in track(datasets, "Fitting")]

    @property
    def side_by_side(self) -> int:
        """The most data sets that `fit_all` is given at once, which bounds the memory."""
        is_one_by_one = type(self).fit_all is Method.fit_all
        return 1 if is_one_by_one else _FITS_PER_THREAD * torch.get_num_threads()


def no_deviation(estimator: str) -> InputError:
    return InputError(
        f"std=true needs a fit that is the mean of a Gaussian process, which {estimator}'s is not. "
        "Choose estimator=ridgeless or ridge, or for an activation, estimator=network_limit."
    )


def warn_of_offset(data: Dataset) -> None:
    """Name a target that is far from 0 as the model sees it, for a method without an intercept."""
    y = as_columns(data.y_train)
    if isinstance(data.task, Classification) or len(y) < _LEAST_ROWS:
        return
    units, varies = units_of(y), y.amin(dim=0) < y.amax(dim=0)
    means, spreads = (y / units).mean(dim=0) * units, (y / units).std(dim=0, correction=0) * units
    for column in (varies & (means.abs() > _LARGE_OFFSET * spreads)).nonzero()[:, 0].tolist():
        names = data.units.target_names
        name = names[column] if len(names) == len(means) else f"{column + 1}"
        warn(
            f"The target {name} has the offset {means[column]:.6g}, and varies by only "
            f"{spreads[column]:.3g}. This model has no intercept, so its error in the offset can "
            "swamp the rest, however small the residual. dataset.standardize=true, or "
            "standardize=True in Python, removes the offset."
        )
