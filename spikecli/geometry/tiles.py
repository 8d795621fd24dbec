"""All pairs of two sets of points, cut into tiles that threads can share."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from spikecli.core.hardware import map_threads

Outcome = TypeVar("Outcome")
#: The rows and the columns.
Tile = tuple[slice, slice]

# The threads meet after this many tiles each, which bounds memory and lets Ctrl-C through.
_TILES_PER_THREAD = 32
_SIZES = {"cpu": (256, 1024), "cuda": (4096, 4096)}


def slices(count: int, size: int) -> list[slice]:
    """range(count) in pieces of this size, of which the last may be shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def tile_size(m: int, n: int, device: torch.device) -> int:
    """A side that suits a matrix product, and still leaves the threads enough tiles to share."""
    least, most = _SIZES[device.type]
    return min(max(least, -(-max(m, n) // 8)), most)


def square_tiles(m: int, n: int, size: int, is_symmetric: bool) -> list[Tile]:
    """The tiles of an (m, n) matrix, or of its upper triangle."""
    return [
        (rows, columns)
        for rows in slices(m, size)
        for columns in slices(n, size)
        if not is_symmetric or columns.start >= rows.start
    ]


def map_tiles(
    work: Callable[[slice, slice], Outcome], tiles: list[Tile], is_threaded: bool
) -> Iterator[Outcome]:
    """`work(rows, columns)` for each tile, in order.

    On threads, the work should call NumPy or compiled code, since torch would start threads of its
    own. NumPy's BLAS then takes one thread for each call.
    """
    step = _TILES_PER_THREAD * torch.get_num_threads() if is_threaded else 1
    for some in slices(len(tiles), step):
        with _controller().limit(limits=1, user_api="blas") if is_threaded else nullcontext():
            outcomes = map_threads(lambda tile: work(*tile), tiles[some])
        yield from outcomes


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
