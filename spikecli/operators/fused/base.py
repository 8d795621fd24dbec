"""What the operators that run a compiled formula have in common."""

import math
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from spikecli.geometry.distances import directions
from spikecli.geometry.points import Points
from spikecli.kernels.zonal import norm_factors
from spikecli.operators.base import Request
from spikecli.operators.fused.formulas import ZONAL_TABLE, Formula
from spikecli.operators.tiled import Tiled


class View(NamedTuple):
    """A formula, and the request on the points that it sees."""

    formula: Formula
    request: Request

    def working_copy(self, points: Points) -> Tensor:
        """The request's x or z in the working precision."""
        if not self.request.single:
            return points.values
        # Far from the origin, float32 would spend its digits on the offset.
        return (points.values - self.request.z.centre * self.formula.is_radial).float()


class Compiled(Tiled):
    """A formula on the points of a request, in float32 if that is allowed."""

    def __init__(self, formula: Formula, request: Request) -> None:
        super().__init__(formula.kernel, request)
        self.formula, self.is_single = formula, request.single

    @cached_property
    def entry_error(self) -> float:
        if self.is_single:
            return math.inf
        if self.formula.family != ZONAL_TABLE:
            return self.formula.floor
        return self.formula.floor * self._largest(self.request.x) * self._largest(self.request.z)

    def _largest(self, points: Points) -> float:
        return float(norm_factors(directions(points.values)[0], self.formula.constants[0]).max())
