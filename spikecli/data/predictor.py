"""A fitted model in the units of the user's data."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spikecli.core.checks import Level, conform
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import InputError, warn
from spikecli.core.model import Model, Split
from spikecli.data.conformal import DEFAULT_LEVEL, Conformal
from spikecli.data.probabilities import Link, clipped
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
        calibration: what its left-out predictions say of its `probabilities` or its `interval`.

    Example:
        >>> import torch
        >>> from spikecli.solvers import NearestNeighbour
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> task = Classification(("low", "high"))
        >>> model = NearestNeighbour(x, task.encode(np.array(["low", "high"])))
        >>> Predictor(model, Units(("x",), task=task)).classify([[0.9]]).tolist()
        ['high']
    """

    model: Model
    units: Units
    calibration: Link | Conformal | None = None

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

    def interval(
        self, x: Tensor | ArrayLike, level: float = DEFAULT_LEVEL
    ) -> tuple[Tensor, Tensor]:
        """The lower and upper bounds of a new label at x, each in the shape of `predict`.

        Args:
            x: the rows, as for `predict`.
            level: the share of new labels that they should hold.
        """
        return self.interval_around(self.split(x).signal, x, level)

    def interval_around(
        self, signal: Tensor, x: Tensor | ArrayLike, level: float
    ) -> tuple[Tensor, Tensor]:
        """`interval`, for whoever has the signal part at x already.

        It is conformal. Outside the data, of which no residual tells, it is at least the normal
        law's with the `deviation`. Without enough residuals it is that everywhere.
        """
        self.require_deviation()
        level, units = conform("level", level, Level), self.units
        inputs, z = units.encode(x), -NormalDist().inv_cdf((1 - level) / 2)
        centres = as_columns(units.encode_target(signal)).cpu()
        half, outside = torch.zeros_like(centres), torch.ones_like(centres[:, :1])
        if isinstance(self.calibration, Conformal) and self.is_conformal(level):
            half, outside = self.calibration.half_widths(inputs.cpu(), centres, level)
        elif self.calibration:
            warn(
                f"There are too few left-out residuals for an interval at level={level:g}, so "
                "lower and upper take the noise to be normal, and the same everywhere."
            )
        if (is_out := outside[:, 0] > 0).any():
            normal = z * as_columns(self.model.deviation(inputs[is_out.to(inputs.device)])).cpu()
            half[is_out] += outside[is_out] * (normal - half[is_out]).clamp(min=0)
        half = units.decode_difference(shaped_like(half, signal).to(signal.device))
        return signal - half, signal + half

    def is_conformal(self, level: float) -> bool:
        """Whether the `interval` of this level comes from left-out residuals."""
        return isinstance(self.calibration, Conformal) and self.calibration.resolves(level)

    def classify(self, x: Tensor | ArrayLike) -> np.ndarray:
        """The predicted labels (m,), as text."""
        return self._require_classes().decode(self.predict(x))

    def probabilities(self, x: Tensor | ArrayLike) -> Tensor:
        """Each class's probability (m, classes), from the signal part."""
        return self.probabilities_of(self.split(x).signal)

    def probabilities_of(self, signal: Tensor) -> Tensor:
        """`probabilities`, for whoever has the signal part (m, classes) already."""
        self._require_classes()
        if isinstance(self.calibration, Link):
            return self.calibration(signal)
        return signal if self.model.gives_probabilities else clipped(signal)

    def _require_classes(self) -> Classification:
        if not isinstance(self.units.task, Classification):
            raise InputError("This model predicts numbers and has no classes. Use predict.")
        return self.units.task
