"""A kernel less its smooth part within a radius R, and the time that it takes to sum.

The difference is as a rule smooth in the distance r, and a polynomial takes it. A table takes
anything else, such as r^1.5 or a thin spike.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import Chebyshev, chebpts1, chebpts2, chebvander
from torch import Tensor

from spikecli.operators.base import Request
from spikecli.operators.fused import tables

Function = Callable[[ndarray], ndarray]

LARGEST_LEAF = 48
_CHECKS = 1025
# The nominal time of a pair by a polynomial, and the share of it that a further column of
# coefficients adds. A table is read in float64, one pair at a time.
_PAIR, _FURTHER_COLUMN, _TABLE_PAIR = {np.float32: 1.1, np.float64: 1.8}, 0.1, 5.0


class Correction(NamedTuple):
    """What the smooth part misses, ± `error`, where r = ‖x − sign·z‖ is below the radius R.

    `coefficients` are a polynomial's in 2r/R − 1, highest first, or a `Table`'s in (r/R)².
    """

    coefficients: ndarray
    error: float
    sign: int = 1

    @property
    def is_table(self) -> bool:
        return self.coefficients.ndim == 2


def fit_correction(exact: Function, smooth: Function, terms: int, tolerance: float) -> Correction:
    """The polynomial if it is within the tolerance, and else the table if there is one.

    Args:
        exact: a kernel whose peak is 1, as a function of r/R.
        smooth: its smooth part, as a function of (r/R)².
        terms: the number of the polynomial's coefficients, which is even.
        tolerance: the error that is allowed.
    """
    # The matrix is ill-conditioned, but only the fit matters, and elimination keeps that close.
    nodes, checks = (1 + chebpts1(terms)) / 2, (1 + chebpts2(_CHECKS)) / 2
    near = np.linalg.solve(np.vander(2 * nodes - 1), exact(nodes) - smooth(nodes**2))
    smoothed = smooth(checks**2)
    error = float(np.abs(exact(checks) - smoothed - np.polyval(near, 2 * checks - 1)).max())
    if error <= tolerance:
        return Correction(near, error)

    # A table has too many nodes to sum a long series at each.
    short = shortened(smooth, terms)
    spent = float(np.abs(short(checks**2) - smoothed).max())

    def missed(s: Tensor) -> Tensor:
        return torch.from_numpy(exact(s.sqrt().numpy()) - short(s.numpy()))

    degree, _ = tables.SINGLE if tolerance >= tables.SINGLE[1] else tables.DOUBLE
    if (table := tables.tabulate(missed, 1.0, degree, tolerance - spent)) is None:
        return Correction(near, error)
    table.coefficients[0] = 0  # This piece holds all the distances from the radius on.
    return Correction(table.coefficients, spent + table.error)


def shortened(smooth: Function, terms: int) -> Chebyshev:
    """The polynomial on [0, 1] that meets a function at Chebyshev's nodes, to a few roundings."""
    nodes = chebpts1(terms)
    return Chebyshev(np.linalg.solve(chebvander(nodes, terms - 1), smooth((1 + nodes) / 2)), [0, 1])


def pair_time(request: Request, dtype: type[np.floating], is_table: bool = False) -> float:
    """The nominal time of one visited pair."""
    further = _PAIR[dtype] * _FURTHER_COLUMN * (request.columns - 1)
    return (_TABLE_PAIR if is_table else _PAIR[dtype]) + further


def visited(neighbours: ndarray, sources_per_target: float, dimensions: int) -> ndarray:
    """How many points are visited for so many neighbours: a whole leaf of targets shares them."""
    leaf = LARGEST_LEAF * sources_per_target
    return (neighbours ** (1 / dimensions) + leaf ** (1 / dimensions)) ** dimensions
