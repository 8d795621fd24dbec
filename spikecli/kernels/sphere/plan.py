"""Whether an expansion beats visiting every pair, and at which radius. No clock is read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.kernels.formulas import Formula
from spikecli.kernels.radial import Radial, distances
from spikecli.kernels.sparse import evenly_spaced
from spikecli.kernels.sphere.expansion import Expansion, Precision, expand


class _Rates(NamedTuple):
    """Nominal times, where one pair of a fused product in the same precision takes 1."""

    close_pair: float
    point_and_degree: float
    degree_cubed: float


_RATES = {np.float32: _Rates(2.4, 2.5, 5.0), np.float64: _Rates(1.6, 1.6, 2.0)}
_SETUP_COST, _POINT_COST = 1e7, 100
LARGEST_LEAF = 48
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
    kernel = formula.kernel
    if budget <= _SETUP_COST or not isinstance(kernel, Radial):
        return None
    if not (_is_on_sphere(x) and _is_on_sphere(z)):
        return None
    costs = _costs(x, z, precision)
    # A narrow kernel may fall too steeply across the quickest radius, and not across a smaller one.
    for index in range(costs.argmin(), len(_RADII), 2):
        is_affordable = _SETUP_COST + costs[index] < budget
        if is_affordable and (expansion := expand(kernel, _RADII[index], precision)):
            return Plan(expansion, float(costs[index]))
    return None


def _costs(x: Tensor, z: Tensor, precision: Precision) -> np.ndarray:
    """The nominal time of one product at each of the radii."""
    m, n, rates = len(x), len(z), _RATES[precision.dtype]
    gaps = distances(evenly_spaced(x, 61), evenly_spaced(z, 1021)).numpy().ravel()
    neighbours = n * np.sort(gaps[gaps > 0]).searchsorted(_RADII) / len(gaps)
    # A whole leaf of x shares the neighbours of its points.
    visited = (np.sqrt(neighbours) + np.sqrt(LARGEST_LEAF * n / m)) ** 2
    degrees = np.array([precision.degree(radius) for radius in _RADII])
    near = rates.close_pair * m * visited / (2 if x is z else 1)
    far = rates.point_and_degree * (m + n) * degrees + rates.degree_cubed * degrees**3
    return near + far + _POINT_COST * (m + n)


def _is_on_sphere(x: Tensor) -> bool:
    if x.device.type != "cpu" or x.shape[1] not in (2, 3):
        return False
    return bool(((torch.einsum("ij,ij->i", x, x) - 1).abs() <= _OFF_SPHERE).all())
