"""A matrix that is made a tile at a time, and multiplied by BLAS while the tile is in the cache."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from spikecli.core.blas import multiply, serial_blas
from spikecli.core.hardware import map_threads
from spikecli.core.progress import task
from spikecli.geometry.distances import evenly_spaced, slices, square_tiles
from spikecli.kernels.evaluation import kernel_diagonal, require_finite
from spikecli.operators.base import ALL, Operator

Outcome = TypeVar("Outcome")
Tile = tuple[slice, slice]

_SIZES = {"cpu": (256, 1024), "cuda": (4096, 4096)}
# The threads meet after this many tiles each, which bounds memory and lets Ctrl-C through.
_TILES_PER_THREAD = 32
_SHOWN_FROM = 512


class Tiled(Operator):
    """A subclass defines `tile`. Of a symmetric matrix, only the upper triangle is made.

    The tiles' shares are added in a fixed order and in float64, whatever the threads do.
    """

    #: Whether `tile` releases the GIL, and may be called from several threads on the CPU.
    is_threaded = True

    @abstractmethod
    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        """K[rows, columns], in float32 if `is_single`. `columns` start at a multiple of `size`."""

    @property
    def size(self) -> int:
        """The side of a tile."""
        least, most = _SIZES[self.request.device.type]
        return min(max(least, math.ceil(max(len(self.request.x), len(self.request.z)) / 8)), most)

    @property
    def tiles(self) -> list[Tile]:
        request = self.request
        return square_tiles(len(request.x), len(request.z), self.size, request.is_symmetric)

    @property
    def entry_error(self) -> float:
        """About the most that an entry errs, beyond its last rounding. ∞ if that is unknown."""
        return 0.0

    def error(self, coefficients: Tensor) -> Tensor:
        share = self.entry_error + (self._rounding if self.is_single else 0)
        if share in (0, math.inf):
            return coefficients.new_full(coefficients.shape[1:], share)
        return share * coefficients.norm(dim=0)

    def matmul(self, coefficients: Tensor) -> Tensor:
        scales = column_scales(coefficients)
        weights = (coefficients / scales).to(torch.float32 if self.is_single else torch.float64)

        def shares(rows: slice, columns: slice) -> list[tuple[slice, Tensor]]:
            tile = self.tile(rows, columns)
            found = [(rows, multiply(tile, weights[columns]))]
            if self.request.is_symmetric and rows != columns:
                found.append((columns, multiply(tile.T, weights[rows])))
            return found

        product = coefficients.new_zeros(len(self.request.x), coefficients.shape[1])
        for found in self.map_tiles(shares, self.tiles, is_shown=not self.is_single):
            for rows, share in found:
                product[rows] += share
        return self.checked(product * scales)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        is_mirrored = index is ALL and self.request.is_symmetric
        places = torch.arange(len(self.request.x), device=matrix.device)[index]

        def add(rows: slice, columns: slice) -> None:
            tile = self.tile(rows if index is ALL else places[rows], columns)
            _add(matrix[rows, columns], weight, tile)
            if is_mirrored and rows != columns:
                _add(matrix[columns, rows], weight, tile.T)

        for _ in self.map_tiles(
            add, square_tiles(len(matrix), matrix.shape[1], self.size, is_mirrored)
        ):
            pass
        require_finite(self.kernel, matrix)

    def map_tiles(
        self, work: Callable[[slice, slice], Outcome], tiles: list[Tile], is_shown: bool = True
    ) -> Iterator[Outcome]:
        """`work(rows, columns)` for each tile, in order. Many tiles show their progress."""
        is_threaded = self.is_threaded and self.request.device.type == "cpu"
        step = _TILES_PER_THREAD * torch.get_num_threads() if is_threaded else 1
        is_long = is_shown and len(tiles) >= _SHOWN_FROM
        with task("Kernel matrix", len(tiles)) if is_long else nullcontext() as advance:
            for some in slices(len(tiles), step):
                with serial_blas() if is_threaded else nullcontext():
                    outcomes = map_threads(lambda tile: work(*tile), tiles[some])
                yield from outcomes
                if advance:
                    advance(len(outcomes))

    def checked(self, product: Tensor) -> Tensor:
        """Refuse a product that is not finite. One in float32 is left to its caller's checks."""
        return product if self.is_single else require_finite(self.kernel, product)

    @cached_property
    def _rounding(self) -> float:
        """Float32's, in an entry and in a tile's sums. No entry exceeds the largest k(z, z)."""
        peak = kernel_diagonal(self.kernel, evenly_spaced(self.request.z.values, 509)).max()
        return 4 * torch.finfo(torch.float32).eps * float(peak)


def column_scales(coefficients: Tensor) -> Tensor:
    """Powers of 2 (k,) that bring each column into float32's range, without rounding it."""
    return torch.frexp(coefficients.abs().amax(dim=0)).exponent.clamp(max=1023).double().exp2()


def _add(target: Tensor, weight: float, tile: Tensor) -> None:
    if target.is_cpu:  # Torch would start threads of its own within each of ours.
        target.numpy()[...] += tile.numpy() if weight == 1 else weight * tile.double().numpy()
    else:
        target.add_(tile, alpha=weight)
