"""A fitted model in the units of the user's data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.model import Model, Split
from spikecli.data.tasks import Classification
from spikecli.data.units import Units


@dataclass(frozen=True)
class Predictor(Model):
    """A model that takes and gives the user's units. The target's mean counts as signal.

    `predict` and `split` take a tensor or an array (m, inputs), images in their own shape, or a
    DataFrame, whose columns are found by name and read as a file's are. They give (m,) for one
    target, (m, k) for several, and scores (m, classes) for classes.

    Args:
        model: the fitted model, in its own units.
        units: the units of the data that it was fitted on.

    Example:
        >>> from spikecli.solvers import NearestNeighbour
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> task = Classification(("low", "high"))
        >>> model = NearestNeighbour(x, task.encode(np.array(["low", "high"])))
        >>> Predictor(model, Units(("x",), task=task)).classify([[0.9]]).tolist()
        ['high']
    """

    model: Model
    units: Units

    def split(self, x: Tensor | ArrayLike) -> Split:
        parts = self.model.split(self.units.encode(x))
        return parts.mapped(self.units.decode_target, self.units.decode_difference)

    @overload
    def predict(self, x: Tensor | ArrayLike, return_std: Literal[False] = False) -> Tensor: ...

    @overload
    def predict(
        self, x: Tensor | ArrayLike, return_std: Literal[True]
    ) -> tuple[Tensor, Tensor]: ...

    def predict(
        self, x: Tensor | ArrayLike, return_std: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """f(x) and, with `return_std`, its `deviation`."""
        std = self.deviation(x) if return_std else None
        predictions = self.units.decode_target(self.model.predict(self.units.encode(x)))
        return predictions if std is None else (predictions, std)

    def require_deviation(self) -> None:
        self.units.task.require_deviation()
        self.model.require_deviation()

    def deviation(self, x: Tensor | ArrayLike) -> Tensor:
        self.require_deviation()
        return self.units.decode_difference(self.model.deviation(self.units.encode(x)))

    def deviation_details(self, x: Tensor | ArrayLike) -> Mapping[str, float | str | None]:
        return self.model.deviation_details(self.units.encode(x))

    def classify(self, x: Tensor | ArrayLike) -> np.ndarray:
        """The predicted labels (m,), as text."""
        if not isinstance(self.units.task, Classification):
            raise InputError("This model predicts numbers and has no classes. Use predict.")
        return self.units.task.decode(self.predict(x))
