"""Which terms `kernel=learned` has for some inputs, before anything is learned."""

from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.kernels import Gaussian, Laplace, Matern, Radial
from spikecli.kernels.views import Cycles
from spikecli.learning.columns import Columns


class Range(NamedTuple):
    """A radial `kernel`, with the first factor on its distances and its first weight."""

    kernel: Radial
    scale: float
    weight: float = 0.25


class View(NamedTuple):
    """One map of the inputs, and the radial kernels that see them through it.

    Args:
        ranges: those kernels.
        shape: the shape of its first warps, as in `Warps`.
        is_mixed: whether it mixes the columns.
        coordinates: those that it reads.
    """

    ranges: tuple[Range, ...]
    shape: str
    is_mixed: bool = False
    coordinates: slice = slice(None)


# Rough and smooth terms, on the values and on their ranks. The last is for short ranges.
_TABLE = (
    View((Range(Laplace(), 0.5),), "scores"),
    View((Range(Gaussian(2.0), 1.0),), "values", is_mixed=True),
    View((Range(Matern(), 1.0),), "scores", is_mixed=True),
    View((Range(Laplace(), 3.0, weight=0.04),), "ranks"),
)
# In a few coordinates all ranges share one view, so that one fast sum serves them all.
_SPACE = View(
    (Range(Laplace(), 0.5), Range(Gaussian(2.0), 1.0), Range(Matern(), 5.0, weight=0.04)),
    "values",
    is_mixed=True,
)
_CYCLE = View((Range(Matern(), 1.0),), "values")
#: Up to this many coordinates have sums in linear time.
SPATIAL = 3
#: From so many points on, quick sums are worth more than cycles that interact, or idle terms.
MANY_POINTS = 20_000
# A year, a week and a day. The dates must span so many turns, in steps below a share of one.
_PERIODS, _LEAST_TURNS, _LONGEST_STEP = (365.2425, 7.0, 1.0), 1.5, 0.45


def views_for(coordinates: int, cycles: int, n: int) -> list[View]:
    """The views of n points with so many coordinates, and after those two for each cycle.

    Each cycle has a view of its own, which does not fade as a forecast leaves the data behind.
    """
    is_spatial = coordinates <= SPATIAL and (not cycles or n >= MANY_POINTS)
    views = [_SPACE._replace(coordinates=slice(coordinates))] if is_spatial else list(_TABLE)
    firsts = range(coordinates, coordinates + 2 * cycles, 2)
    return views + [_CYCLE._replace(coordinates=slice(first, first + 2)) for first in firsts]


def cycles_in(x: Tensor, columns: Columns) -> Cycles:
    """The cycles that the dates in x (n, D) are long enough to repeat, and fine enough to show."""
    found = []
    is_first = columns.owners.diff(prepend=torch.tensor([-1])) > 0  # Not a missing value's flag.
    for j in (columns.is_of("date") & is_first).nonzero()[:, 0].tolist():
        day = 1 / float(columns.units[j])
        gaps = x[:, j].unique().diff().sort().values / day
        for period in _PERIODS:
            is_long = gaps.sum() >= _LEAST_TURNS * period
            if is_long and gaps[len(gaps) // 10] < _LONGEST_STEP * period:
                found.append((j, period * day))
    return Cycles(tuple(j for j, _ in found), tuple(period for _, period in found))


def with_cycles(columns: Columns, cycles: Cycles) -> Columns:
    """The columns of `cycles(x)`: each cycle is one more, of two coordinates."""
    count, first = len(cycles.periods), len(columns.names)
    return Columns(
        columns.names + ["cycle"] * count,
        columns.kinds + ["cycle"] * count,
        torch.cat([columns.owners, torch.arange(first, first + count).repeat_interleave(2)]),
        torch.cat([columns.units, torch.ones(2 * count)]),
    )
