"""A matrix that is made a tile at a time, and multiplied while the tile is in the cache."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikecli.core.precision import full_precision
from spikecli.core.progress import task
from spikecli.core.scales import units_of
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.tiles import Outcome, Tile, map_tiles, square_tiles, tile_size
from spikecli.kernels.evaluation import kernel_diagonal, require_finite
from spikecli.operators.base import ALL, Operator
from spikecli.operators.rates import FEW_COLUMNS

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
        return tile_size(len(self.request.x), len(self.request.z), self.request.device)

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

    @full_precision()
    def matmul(self, coefficients: Tensor) -> Tensor:
        scales = units_of(coefficients)
        dtype = torch.float32 if self.is_single else torch.float64
        shares = partial(self._shares, (coefficients / scales).T.to(dtype).contiguous())
        product = coefficients.new_zeros(coefficients.shape[1], len(self.request.x))
        for found in self.map_tiles(shares, self.tiles, is_shown=self.request.products < 3):
            for rows, share in found:
                _add(product[:, rows], 1.0, share)
        return self.checked(product.T * scales)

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
        self.checked(matrix)

    def map_tiles(
        self, work: Callable[[slice, slice], Outcome], tiles: list[Tile], is_shown: bool = True
    ) -> Iterator[Outcome]:
        """`work(rows, columns)` for each tile, in order. Many tiles show their progress."""
        outcomes = map_tiles(work, tiles, self.is_threaded and self.request.device.type == "cpu")
        if not is_shown or len(tiles) < _SHOWN_FROM:
            yield from outcomes
            return
        with task("Kernel matrix", len(tiles)) as advance:
            for outcome in outcomes:
                advance()
                yield outcome

    def checked(self, values: Tensor) -> Tensor:
        """Refuse values that are not finite. Those in float32 are left to their caller's checks."""
        return values if self.is_single else require_finite(self.kernel, values)

    def _shares(self, weights: Tensor, rows: slice, columns: slice) -> list[tuple[slice, Tensor]]:
        """What one tile adds to the transposed product (k, m), from `weights` (k, n)."""
        tile, is_mirrored = self.tile(rows, columns), self.request.is_symmetric and rows != columns
        shares: tuple[Any, Any]
        if tile.is_cpu and len(weights) <= FEW_COLUMNS["cpu"]:
            from spikecli.operators.few_columns import multiply_tile  # It imports numba.

            arrays = np.ascontiguousarray(tile.numpy()), weights.numpy()
            shares = multiply_tile(*arrays, rows.start, columns.start, is_mirrored)
        else:
            # NumPy's BLAS is as quick as torch's on Intel's processors, and quicker on AMD's.
            t, w = (tile.numpy(), weights.numpy()) if tile.is_cpu else (tile, weights)
            shares = w[:, columns] @ t.T, w[:, rows] @ t if is_mirrored else None
        places = [rows, columns] if is_mirrored else [rows]
        return [(at, torch.as_tensor(share)) for at, share in zip(places, shares, strict=False)]

    @cached_property
    def _rounding(self) -> float:
        """Float32's, in an entry and in a tile's sums. No entry exceeds the largest k(z, z)."""
        peak = kernel_diagonal(self.kernel, evenly_spaced(self.request.z.values, 509)).max()
        # A GPU's tiles are far wider, and the order of cuBLAS's sums is unknown.
        return 4 * torch.finfo(torch.float32 if peak.is_cpu else torch.float16).eps * float(peak)


def _add(target: Tensor, weight: float, tile: Tensor) -> None:
    if target.is_cpu:  # Torch would start threads of its own within each of ours.
        target.numpy()[...] += tile.numpy() if weight == 1 else weight * tile.double().numpy()
    else:
        target.add_(tile, alpha=weight)
