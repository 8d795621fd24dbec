"""A kernel of finite rank from its features: K·C = Φ(x)·(Φ(z)ᵀC), in time linear in m + n."""

from functools import cached_property, partial

from torch import Tensor

from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.kernels.features import FeatureMap
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.rates import rates_for, tile_time

# Features are held this many numbers at a time. Points that have no more keep theirs.
_HELD = 2**24


def offer(term: Kernel, request: Request) -> Offer | None:
    features = FeatureMap.of(term)
    if features is None or not request.is_plain:
        return None
    rates, m, n = rates_for(request), len(request.x), len(request.z)
    if (width := features.width(request.z.values)) > _HELD:
        return None
    making = (m + n) * width * rates.torch_value
    time = (m + n) * width * (rates.memory + rates.column * request.columns)
    if not request.columns:
        time = 2 * m * n * width * rates.dot + tile_time(request)
    is_kept = request.is_symmetric and n * width <= _HELD
    setup, product = (making, time) if is_kept else (0.0, making + time)
    return Offer("features", setup, product, partial(Features, term, request))


class Features(Operator):
    """It is exact, and always float64."""

    def __init__(self, kernel: Kernel, request: Request) -> None:
        super().__init__(kernel, request)
        features = FeatureMap.of(kernel)
        assert features is not None
        self._map, self._rows_held = features, _HELD // features.width(request.z.values)

    def matmul(self, coefficients: Tensor) -> Tensor:
        x, z, kept = self.request.x.values, self.request.z.values, self._kept
        weights = self._map.project(z, coefficients) if kept is None else kept.T @ coefficients
        if kept is not None and self.request.is_symmetric:
            return kept @ weights
        return self._map.split(x, weights).whole

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        x, z = self.request.x.values[index], self.request.z.values
        for columns in slices(len(z), self._rows_held):
            right = self._map(z[columns]) if self._kept is None else self._kept
            for rows in slices(len(x), self._rows_held):
                matrix[rows, columns].addmm_(self._map(x[rows]), right.T, alpha=weight)

    @cached_property
    def _kept(self) -> Tensor | None:
        z = self.request.z.values
        return self._map(z) if len(z) <= self._rows_held else None
