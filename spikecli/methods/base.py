"""What every learning method offers, so that an experiment is written once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import InputError, warn
from spikecli.core.parts import Part
from spikecli.core.progress import track
from spikecli.core.result import Scalar
from spikecli.core.scales import units_of
from spikecli.data import Classification, Dataset, Predictor, Source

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
