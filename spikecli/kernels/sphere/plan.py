"""Whether an expansion beats visiting every pair, and at which radius. No clock is read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.kernels.formulas import Formula
from spikecli.kernels.radial import Radial, distances
from spikecli.kernels.sparse import evenly_spaced
from spikecli.kernels.sphere.expansion import Expansion, Precision, expand

LARGEST_LEAF = 48
# Nominal times, where one pair of a fused product in the same precision takes 1: of a close pair,
# of one point and one degree, and of the cube of the degree.
_COSTS = {np.float32: (2.4, 2.5, 5.0), np.float64: (1.6, 1.6, 2.0)}
SETUP_COST, _POINT_COST = 1e7, 100
_RADII = 0.7 * 2 ** (-np.arange(18) / 4)
# A squared norm may miss 1 by the few roundings that normalising leaves, and no more.
_OFF_SPHERE = 1e-15


class Plan(NamedTuple):
    """An expansion, and the nominal time of one product with it."""

    expansion: Expansion
    cost: float


def plan_product(
    formula: Formula, x: Tensor, z: Tensor, precision: Precision, budget: float
) -> Plan | None:
    """The quickest way to k(x, z)·c that is accurate and, with its set-up, within `budget`."""
    kernel, m, n = formula.kernel, len(x), len(z)
    if budget <= SETUP_COST or not isinstance(kernel, Radial):
        return None
    if not (_is_on_sphere(x) and _is_on_sphere(z)):
        return None
    gaps = distances(evenly_spaced(x, 61), evenly_spaced(z, 1021)).numpy().ravel()
    neighbours = n * np.sort(gaps[gaps > 0]).searchsorted(_RADII) / len(gaps)
    # A whole leaf of x shares the neighbours of its points.
    visited = (np.sqrt(neighbours) + np.sqrt(LARGEST_LEAF * n / m)) ** 2
    degrees = np.array([precision.degree(radius) for radius in _RADII])
    counts = (m * visited / (2 if x is z else 1), (m + n) * degrees, degrees**3)
    costs = np.dot(_COSTS[precision.dtype], counts) + _POINT_COST * (m + n)
    # A narrow kernel may fall too steeply across the best radius, and not across a smaller one.
    for radius, cost in list(zip(_RADII, costs, strict=True))[costs.argmin() :: 2]:
        if SETUP_COST + cost < budget and (expansion := expand(kernel, radius, precision)):
            return Plan(expansion, float(cost))
    return None


def _is_on_sphere(x: Tensor) -> bool:
    if x.device.type != "cpu" or x.shape[1] not in (2, 3):
        return False
    return bool(((torch.einsum("ij,ij->i", x, x) - 1).abs() <= _OFF_SPHERE).all())
