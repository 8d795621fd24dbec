"""A kernel as plain numbers, which is how compiled code takes it."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.geometry.distances import directions
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern, ReluNNGP, ReluNTK
from spikecli.kernels.learned import Ranges
from spikecli.kernels.structure import Profile, ZonalForm, peak_of, radial_profile, zonal_form
from spikecli.kernels.zonal import norm_factors
from spikecli.operators.base import Request
from spikecli.operators.fused.tables import DOUBLE, SINGLE, tabulate
from spikecli.operators.sparse import reach_for, rounded_extent

SUM, EXPONENTIAL, GAUSSIAN, RADIAL_TABLE, NTK, NNGP, ZONAL_TABLE = range(7)

# Beyond this order a Matérn kernel is not yet 0 where its factor exp(−z) underflows.
_LARGEST_NU = 100.5
# This share of a Laplace value's time goes to the product, which the terms of a sum have in common.
_SHARED_WORK = 0.2


class Formula(NamedTuple):
    """A `kernel` as its family, and the `constants` that pick it from that family.

    SUM            (0,)                  `terms` of the next two families, with weights; CPU only
    EXPONENTIAL    (a, p₁, …, p_order)   (1 + p₁z + p₂z² + …)·exp(−z), with z = a·r
    GAUSSIAN       (a,)                  exp(−a·r²)
    RADIAL_TABLE   (a,)                  the `table`, of degree `order`, at s = a·r²
    NTK, NNGP      (β²,)                 the ReLU recursion through `order` hidden layers
    ZONAL_TABLE    (power,)              the table's first half at s = 1 − cos θ for an acute θ, or
                                         else its second at 1 + cos θ, times (‖x‖‖z‖)^power

    `floor` is the error of a table's values near 0.
    """

    kernel: Kernel
    family: int
    order: int
    constants: tuple[float, ...]
    table: ndarray = np.zeros((1, 1))
    floor: float = 0.0
    terms: tuple[tuple[float, Any], ...] = ()

    @property
    def is_radial(self) -> bool:
        return self.family <= RADIAL_TABLE

    @property
    def cost(self) -> float:
        """The time of one fused value, where the Laplace kernel takes 1."""
        if self.terms:
            return cost_of([term for _, term in self.terms])
        if self.family == EXPONENTIAL:
            return 1 + 0.3 * min(self.order, 1) + 0.15 * max(self.order - 2, 0)
        return {GAUSSIAN: 0.85, RADIAL_TABLE: 3.4, ZONAL_TABLE: 4.0}.get(
            self.family, 1 + 2 * self.order
        )

    def features(self, x: Tensor) -> Tensor:
        """What the formula reads of points (n, D): x itself, or a power of ‖x‖ and then x/‖x‖."""
        if self.is_radial:
            return x
        norms, unit = directions(x)
        power = self.constants[0] if self.family == ZONAL_TABLE else 1
        return torch.cat([norm_factors(norms, power), unit], dim=1)

    def padded_features(self, x: Tensor) -> ndarray:
        """The features, with zero coordinates added so that they can be taken in threes."""
        return torch.nn.functional.pad(self.features(x), (0, -x.shape[1] % 3)).contiguous().numpy()


def cost_of(formulas: list[Formula]) -> float:
    """The `cost` of formulas that are summed in one pass."""
    return _SHARED_WORK + sum(formula.cost - _SHARED_WORK for formula in formulas)


def formula_for(term: Kernel, request: Request, reach: float = math.inf) -> Formula | None:
    """The term's closed formula, or else its table for those pairs of the points within `reach`."""
    formula = closed_formula(term)
    if formula is None and request.device.type == "cpu":
        formula = closed_sum(term)
    if formula is not None or request.accuracy == 0:
        return formula
    precision = SINGLE if request.single else DOUBLE
    if form := zonal_form(term, request.x.is_on_sphere and request.z.is_on_sphere):
        key = ("table", term, precision)
        return request.z.derived(key, lambda: _zonal_table(term, form, precision))
    if profile := radial_profile(term):
        end = min(reach_for(term, profile, request), rounded_extent(request), reach)
        return request.z.derived(
            ("table", term, precision, end), lambda: _radial_table(term, profile, end, precision)
        )
    return None


def closed_formula(term: Kernel) -> Formula | None:
    """A subclass of a built-in kernel has none, since it may change anything."""
    if type(term) is Laplace:
        return Formula(term, EXPONENTIAL, 0, (1 / term.bandwidth,))
    if type(term) is Gaussian:
        return Formula(term, GAUSSIAN, 0, (1 / term.bandwidth,))
    if type(term) is Matern and term.nu % 1 == 0.5 and term.nu <= _LARGEST_NU:
        p = int(term.nu)
        polynomial = [2**k * math.comb(p, k) / math.perm(2 * p, k) for k in range(1, p + 1)]
        rate = math.sqrt(2 * term.nu) / term.bandwidth
        return Formula(term, EXPONENTIAL, p, (rate, *polynomial))
    if type(term) is ReluNTK:
        return Formula(term, NTK, term.depth - 1, (term.bias**2,))
    if type(term) is ReluNNGP:
        return Formula(term, NNGP, term.depth - 1, (0.0,))
    return None


def closed_sum(kernel: Kernel) -> Formula | None:
    """The formula of a kernel whose terms are all closed and radial."""
    terms = []
    for weight, part, _ in kernel.terms():
        ranges = (
            zip(part.weights, part.kernels, strict=True) if type(part) is Ranges else [(1, part)]
        )
        for factor, inner in ranges:
            if (formula := closed_formula(inner)) is None or not formula.is_radial:
                return None
            terms.append((weight * factor, formula))
    return Formula(kernel, SUM, 0, (0.0,), terms=tuple(terms))


def _radial_table(
    term: Kernel, profile: Profile, end: float, precision: tuple[int, float]
) -> Formula | None:
    if not 1e-100 < end < 1e100:
        return None
    table = tabulate(lambda s: profile(end * s.sqrt()), peak_of(profile), *precision)
    if table is None:
        return None
    return Formula(term, RADIAL_TABLE, precision[0], (end**-2,), table.coefficients, table.floor)


def _zonal_table(term: Kernel, form: ZonalForm, precision: tuple[int, float]) -> Formula | None:
    def angle(s: Tensor) -> Tensor:
        return 2 * (s / 2).sqrt().asin()

    peak = peak_of(form.profile)
    acute = tabulate(lambda s: form.profile(angle(s)), peak, *precision)
    obtuse = tabulate(lambda s: form.profile(math.pi - angle(s)), peak, *precision)
    if acute is None or obtuse is None:
        return None
    pieces = max(len(acute.coefficients), len(obtuse.coefficients))
    halves = [
        np.pad(half.coefficients, ((0, pieces - len(half.coefficients)), (0, 0)), mode="edge")
        for half in (acute, obtuse)
    ]
    floor = max(acute.floor, obtuse.floor)
    return Formula(term, ZONAL_TABLE, precision[0], (form.norm_power,), np.vstack(halves), floor)
