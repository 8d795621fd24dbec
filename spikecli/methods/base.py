"""What every learning method offers, so that an experiment is written once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from torch import Tensor

from spikecli.core.parts import Part
from spikecli.core.progress import track
from spikecli.core.result import Scalar
from spikecli.data import Dataset, Predictor, Source


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, its predictions (n,) at the training rows, and how the fit went.

    `details` go into a run's metrics as they are. `history` has a row for each recorded epoch
    of a trained network. Predictions and errors are in the user's units.
    """

    model: Predictor
    fitted: Tensor
    seconds: float
    details: dict[str, Scalar] = field(default_factory=dict)
    history: pd.DataFrame | None = None


class Method(Part, ABC):
    def check(self, source: Source) -> None:
        """Refuse, before any work, what the settings alone show to be wrong."""

    @abstractmethod
    def fit(self, data: Dataset) -> Fit:
        """Fit on `data.train`. Test data may be scored along the way, but never steer the fit."""

    def fit_all(self, datasets: Sequence[Dataset]) -> list[Fit]:
        """One fit for each data set. A method that can fit them side by side overrides this."""
        return [self.fit(data) for data in track(datasets, "Fitting")]
