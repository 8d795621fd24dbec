"""The choice between solvers, from the operators' offers. No clock is read, so a run repeats."""

from dataclasses import dataclass
from typing import NamedTuple

from spikecli.core.cards import slowdown
from spikecli.core.checks import Count
from spikecli.core.memory import largest_order
from spikecli.kernels import Kernel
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


_RATES = {"cpu": _Rates(5.0, 9e-3, 6e4, 5e4), "cuda": _Rates(0.03, 1e-5, 2e4, 1e4)}
FEWEST_ITERATIONS, _USUAL_ITERATIONS = 12, 50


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
    likely = FEWEST_ITERATIONS if is_spatial else _USUAL_ITERATIONS
    return Costs(dense, setup, max(quick.product, 1.0), likely)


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
            cost = cost._replace(likely_iterations=likely)
        if cost.dense <= cost.cg:
            return dense
        affordable = min(self.max_iter, int(2 * cost.dense / cost.iteration))
        warning = (
            f"solver=auto tried cg, which did not reach {self.tol:g}, and fell back to the "
            "dense solver. solver=dense would save the attempt."
        )
        cg = IterativeFactor(gram, estimator.ridge, self.tol, affordable)
        return Fallback(cg, dense, estimator.ridge, warning, {"fallback_from": "cg"})
