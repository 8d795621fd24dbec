"""The choice between solvers, from the operators' offers. No clock is read, so a run repeats."""

from dataclasses import dataclass
from typing import NamedTuple

from spikecli.core.cards import slowdown
from spikecli.core.checks import Count
from spikecli.core.memory import largest_order
from spikecli.kernels import Kernel
from spikecli.kernels.structure import leaves
from spikecli.operators import Request, offer_for
from spikecli.solvers.base import Factor, Fallback, Solver
from spikecli.solvers.direct.dense import DenseSolver
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, is_small, largest_spectrum
from spikecli.solvers.direct.least_squares import FeatureFactor
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.iterative.cg import Gram, IterativeFactor
from spikecli.solvers.iterative.chebyshev import ChebyshevFactor
from spikecli.solvers.iterative.preconditioners import SPATIAL_COORDINATES
from spikecli.solvers.system import System


class _Rates(NamedTuple):
    """The solvers' own work, in the nominal nanoseconds of an `Offer`."""

    copied_value: float
    cholesky_per_cube: float
    preconditioner_per_point: float
    spatial_per_point: float  # Where landmarks or neighbours alone serve.
    applying_per_point: float  # In each iteration, where they do not.


_RATES = {"cpu": _Rates(5.0, 9e-3, 6e4, 5e4, 1.5e3), "cuda": _Rates(0.03, 1e-5, 2e4, 1e4, 0.0)}
# Beyond space, and without a ridge, a kernel that is smoother than Laplace takes the most.
FEWEST_ITERATIONS, _ROUGH_ITERATIONS, _SMOOTH_ITERATIONS = 12, 40, 250


class Costs(NamedTuple):
    """The nominal times of a dense solve and of the parts of cg, and cg's likely iterations."""

    dense: float
    setup: float
    iteration: float
    likely_iterations: float

    @property
    def cg(self) -> float:
        return self.setup + self.likely_iterations * self.iteration


def costs(gram: Gram) -> Costs:
    """What it takes to solve with this matrix."""
    points, kernel = gram.system.points, gram.kernel
    rates, (n, coordinates) = _RATES[points.values.device.type], points.values.shape
    entries = Request(points, points, columns=0)
    dense = offer_for(kernel, entries).cost(entries)
    slower = slowdown(entries.device)
    dense += rates.copied_value * slower.single * n**2
    dense += rates.cholesky_per_cube * slower.double * n**3
    is_spatial = coordinates <= SPATIAL_COORDINATES
    setup = n * (rates.spatial_per_point if is_spatial else rates.preconditioner_per_point)
    if dense <= setup:  # Asking for further offers would take longer than so small a solve.
        return Costs(dense, setup, 0.0, 0)
    quick = gram.quick_offer
    setup += quick.setup
    if is_spatial:
        return Costs(dense, setup, max(quick.product, 1.0), FEWEST_ITERATIONS)
    orders = [leaf.sobolev_order(coordinates) for leaf in leaves(kernel.smooth_part() or kernel)]
    is_rough = any(order and order <= coordinates / 2 + 1 for order in orders)
    iteration = max(quick.product + n * rates.applying_per_point, 1.0)
    return Costs(dense, setup, iteration, _ROUGH_ITERATIONS if is_rough else _SMOOTH_ITERATIONS)


@dataclass(frozen=True)
class AutoSolver(Solver):
    """cg where it should be faster or a dense solve does not fit in memory, else dense.

    Where both are possible, cg may take twice the dense solve's time. If it has not converged by
    then, the dense solver takes over, with a warning.

    Args:
        tol: the relative residual that each target must reach.
        max_iter: the most iterations that cg may take.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Laplace
        >>> x = torch.linspace(0, 1, 100, dtype=torch.float64)[:, None]
        >>> AutoSolver().solve(System.merge(x, x), Laplace(), Ridge()).solver
        'cholesky'
    """

    max_iter: Count = 500

    option = "auto"
    factorises = "where quicker"

    def factorize(self, system: System, kernel: Kernel, estimator: Filter) -> Factor:
        dense, gram = (
            DenseSolver(self.tol).factorize(system, kernel, estimator),
            Gram(system, kernel),
        )
        if isinstance(dense, FeatureFactor):
            return dense
        if not isinstance(estimator, Ridge):
            if is_small(system) or not estimator.is_smooth:
                return dense
            series = ChebyshevFactor(system, kernel, estimator, self)
            if len(system.x) > largest_spectrum(system.x.device):
                return series
            return Fallback(series, dense, estimator.ridge, details={"fallback_from": "chebyshev"})
        if not is_small(system) and len(system.x) > largest_order(CHOLESKY_COPIES, system.x.device):
            return IterativeFactor(gram, estimator.ridge, self.tol, self.max_iter)
        cost = costs(gram)
        if cost._replace(likely_iterations=FEWEST_ITERATIONS).cg < cost.dense < cost.cg:
            likely = gram.sketch.likely_iterations(estimator.ridge / system.counts)
            cost = cost._replace(likely_iterations=min(likely, cost.likely_iterations))
        if cost.dense <= cost.cg:
            return dense
        affordable = min(self.max_iter, int(2 * cost.dense / cost.iteration))
        warning = (
            f"solver=auto tried cg, which did not reach {self.tol:g}, and fell back to the "
            "dense solver. solver=dense would save the attempt."
        )
        cg = IterativeFactor(gram, estimator.ridge, self.tol, affordable)
        return Fallback(cg, dense, estimator.ridge, warning, {"fallback_from": "cg"})
