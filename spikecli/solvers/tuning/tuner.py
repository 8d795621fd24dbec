"""The choice of a ridge, and of the smooth kernel's bandwidth, from the training data alone."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError, note
from spikecli.core.memory import largest_order
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.solvers.direct.inverses import Spectrum
from spikecli.solvers.folds import needs_folds, subsample
from spikecli.solvers.system import System
from spikecli.solvers.tuning.bandwidths import bandwidth_family
from spikecli.solvers.tuning.hold_out import HoldOut
from spikecli.solvers.tuning.validation import (
    PER_DECADE,
    LeaveOneOut,
    Score,
    Validation,
    hold_out_errors,
    leave_one_out_errors,
)

__all__ = ["Tuned", "leave_one_out_errors", "tune"]

# Up to this many distinct inputs, one eigendecomposition scores every ridge.
SPECTRUM_UP_TO = 256
# Up to this many, leave-one-out takes the inverse, which needs the memory of so many matrices.
LEAVE_ONE_OUT_UP_TO, _INVERSE_COPIES = 2500, 3
# Ridges are searched in units of the kernel matrix's mean diagonal, from the first power of ten on.
# No walk starts above the second.
_LEAST_DECADE, _LAST_START = -7, 1
# Bandwidths are searched by the distance at which the kernel halves: these powers of two, times
# the typical distance.
_HALF_WIDTH_POWERS = range(-8, 7)
_LEAST_STEP, _LONGEST_STEP, _MOST_BANDWIDTHS = 0.1, 2.0, 12
# A sample of this factor times √m points, up to the size, says where a search should start.
_PILOT_FACTOR, _PILOT_SIZE = 5, 768
# This share of the error is not worth another pass over all the points.
_SMALL_GAIN = 0.004


class Tuned(NamedTuple):
    """The chosen kernel and ridge, the validation error that they reach, and how it was taken."""

    kernel: Kernel
    ridge: float
    error: float
    method: str


def tune(system: System, smooth: Kernel, ridge: float | None, tune_bandwidth: bool) -> Tuned:
    """The ridge regression with the least validation error.

    Args:
        system: the inputs and the targets. Several targets share one choice.
        smooth: the kernel, without a spike.
        ridge: a fixed ridge, or None to search for one.
        tune_bandwidth: whether to search for the kernel's bandwidth too.

    Returns:
        The choice, and its error.
    """
    if len(system.x) < 2:
        raise InputError("'auto' needs two distinct training inputs to validate on. Give a number.")
    if not system.row_groups.any() and system.times is None:
        raise InputError("'auto' needs two groups of training rows to validate on. Give a number.")
    system, unit, weight = system.normalised()  # The errors are squares, which must stay in range.
    search = _RidgeSearch(system, ridge and ridge / weight)
    best = (_best_bandwidth if tune_bandwidth else _best_ridge)(search, smooth)
    best = best._replace(ridge=best.ridge * weight)
    if not math.isfinite(best.error):
        raise NumericalError(
            "'auto' could solve none of the systems that it tried: the kernel matrix is too "
            "ill-conditioned for float64. Give a number."
        )
    return best._replace(error=best.error * unit * unit)


def descend(error: Callable[[float], float], start: int, points: range) -> float:
    """A local minimum of `error` over the span of `points`, in few evaluations.

    Walk downhill on the whole numbers, with longer strides on a long slope. Then try the vertex
    of the parabola through the last point and its two neighbours.
    """
    error, best = cache(error), start
    for direction in (1, -1, 1):  # A long stride may pass the minimum, so turn back as well.
        successes = 0
        while True:
            stride = max(1, successes - 1)
            trial = min(max(best + direction * stride, points[0]), points[-1])
            if error(trial) < error(best):
                best, successes = trial, successes + 1
            elif stride > 1:
                successes = 0
            else:
                break
    if best in (points[0], points[-1]):
        return best
    left, right = error(best - 1) - error(best), error(best + 1) - error(best)
    if min(left, right) < 0 or not 0 < left + right < math.inf:
        return best
    return min(best, best + (left - right) / (2 * (left + right)), key=error)


def validation_for(system: System) -> Validation:
    """Leave-one-out where the rows allow it and its inverse is affordable, and else hold-out."""
    most = min(LEAVE_ONE_OUT_UP_TO, largest_order(_INVERSE_COPIES, system.x.device))
    return HoldOut(system) if len(system.x) > most or needs_folds(system) else LeaveOneOut(system)


class _Scan(NamedTuple):
    """The best of all ridges, and the place among them from which a larger search should start."""

    tuned: Tuned
    start: int


class _RidgeSearch:
    """Finds the best ridge for one kernel after another, unless the ridge is fixed."""

    def __init__(self, system: System, ridge: float | None) -> None:
        self.system, self.ridge = system, ridge

    @cached_property
    def _validation(self) -> Validation:
        return validation_for(self.system)

    @property
    def is_small(self) -> bool:
        return len(self.system.x) <= SPECTRUM_UP_TO

    def pilot(self) -> "_RidgeSearch":
        """The same search on a sample whose spectrum costs little beside a fit of all points."""
        size = min(_PILOT_SIZE, _PILOT_FACTOR * math.isqrt(len(self.system.x)))
        return _RidgeSearch(subsample(self.system, size), self.ridge)

    def scan(self, kernel: Kernel) -> _Scan:
        """Score every ridge, from one eigendecomposition."""
        ridges = self._ridges(kernel)
        if needs_folds(self.system):
            errors, method = hold_out_errors(self.system, kernel, ridges), HoldOut.method
        else:
            spectrum, method = Spectrum.of(self.system, kernel), LeaveOneOut.method
            errors = leave_one_out_errors(self.system, spectrum, ridges)
        errors = errors.nan_to_num(math.inf, math.inf)
        best = int(errors.argmin())
        # Far out the error is flat, and a walk from there would not know which way to go.
        knee = int((errors <= (1 + _SMALL_GAIN) * errors[best]).nonzero().max())
        tuned = self._tuned(kernel, ridges, best, float(errors[best]), method)
        start = max(best, knee - PER_DECADE // 2)
        return _Scan(tuned, min(start, PER_DECADE * (_LAST_START - _LEAST_DECADE)))

    def walk(self, kernel: Kernel, start: int) -> tuple[Tuned, Score]:
        """Go downhill from the ridge at the place `start`."""
        validation, ridges = self._validation, self._ridges(kernel)
        score = validation.best(kernel, ridges, min(max(start, 0), len(ridges) - 1))
        return self._tuned(kernel, ridges, score.place, score.error, validation.method), score

    def _ridges(self, kernel: Kernel) -> Tensor:
        system = self.system
        if self.ridge is not None:
            return system.y.new_tensor([self.ridge])
        unit = float(system.counts @ kernel_diagonal(kernel, system.x)) / system.n
        if unit <= 0:
            raise InputError("The kernel is 0 on all training inputs, so rho=auto has no scale.")
        # At 100·n diagonals the ridge is 100 times any eigenvalue, and the fit is all but 0.
        grid = _LEAST_DECADE, math.log10(100 * system.n), 1 / PER_DECADE
        return unit * 10 ** torch.arange(*grid, dtype=torch.float64, device=system.y.device)

    def _tuned(self, kernel: Kernel, ridges: Tensor, at: int, error: float, method: str) -> Tuned:
        return Tuned(kernel, float(ridges[at]), error, method)


def _best_ridge(search: _RidgeSearch, kernel: Kernel) -> Tuned:
    if search.is_small:
        return search.scan(kernel).tuned
    return search.walk(kernel, search.pilot().scan(kernel).start)[0]


def _best_bandwidth(search: _RidgeSearch, kernel: Kernel) -> Tuned:
    """Scan the bandwidths on few points. If there are more, go on from there on all of them."""
    powers, widened = _HALF_WIDTH_POWERS, bandwidth_family(kernel, search.system.x)
    pilot = search if search.is_small else search.pilot()
    with task("Tuning the bandwidth") as advance:

        @cache
        def scan(power: float) -> _Scan:
            advance()
            return pilot.scan(widened(power))

        def error(power: float) -> float:
            return scan(power).tuned.error

        power: float = min(powers[::2], key=error)
        if search.is_small:
            power = descend(error, int(power), powers)
            best = scan(power).tuned
        else:
            # Where the sample cannot tell bandwidths apart, a moderate one says most.
            ties = [at for at in powers[::2] if error(at) <= (1 + _SMALL_GAIN) * error(power)]
            power, best = _refine(search, scan, min(ties, key=abs))
    if power in (powers[0], powers[-1]):
        note("kernel.bandwidth=auto chose the narrowest or the widest bandwidth that it tries.")
    return best


def _refine(
    search: _RidgeSearch, scan: Callable[[float], _Scan], power: float
) -> tuple[float, Tuned]:
    """A line search on all the points, over the power of two in the half-width.

    The pilot's `scan` says how the best ridge moves with the bandwidth.
    """
    least, most = _HALF_WIDTH_POWERS[0], _HALF_WIDTH_POWERS[-1]
    tuned: dict[float, Tuned] = {}
    scores: dict[float, Score] = {}
    shift = 0
    for _ in range(_MOST_BANDWIDTHS):
        guess = scan(power)
        tuned[power], scores[power] = search.walk(guess.tuned.kernel, guess.start + shift)
        best = min(scores, key=lambda at: (scores[at].error, at))
        if best == power:
            shift = max(-PER_DECADE * 2, min(scores[best].place - guess.start, PER_DECADE))
        step, gain = _next_step(scores, best)
        power = min(max(best + step, least), most)
        if gain < _SMALL_GAIN / 2 or min(abs(power - at) for at in scores) < _LEAST_STEP:
            break
    return best, tuned[best]


def _next_step(scores: dict[float, Score], best: float) -> tuple[float, float]:
    """Where to go from the best power so far, and the share of its error that this should gain."""
    error = scores[best].error
    others = [at for at in scores if at != best and math.isfinite(scores[at].error)]
    if not others:  # More points resolve a narrower kernel, and may be unsolvable with a wide one.
        return (1 if best == _HALF_WIDTH_POWERS[0] else -2 if best > 0 else -1), math.inf
    if min(others) < best < max(others):
        sides = max(at for at in others if at < best), min(at for at in others if at > best)
        left, right = ((scores[at].error - error) / (at - best) for at in sides)
        curvature = (right - left) / (sides[1] - sides[0])
        slope = right - curvature * (sides[1] - best)
        step = -slope / (2 * curvature) if curvature else 0.0
        return step, -slope * step / (2 * error or 1)
    other = min(others, key=lambda at: abs(at - best))
    step, gain = _secant(scores[best], scores[other], other - best)
    if len(others) == 1 and scores[other].error > (1 + _SMALL_GAIN) * error:
        return math.copysign(max(abs(step), 0.5), step), math.inf  # A steep chord says little.
    return step, gain


def _secant(best: Score, other: Score, apart: float) -> tuple[float, float]:
    """The same, along the line through two bandwidths' residuals. Two errors would not tell."""
    assert best.residuals is not None
    assert other.residuals is not None
    slopes = (other.residuals - best.residuals) / apart
    slope = (best.residuals * slopes).sum()
    step = (-slope / slopes.square().sum()).nan_to_num(0)
    gain = (-slope * step / best.error).nan_to_num(0)
    return float(step.clamp(-_LONGEST_STEP, _LONGEST_STEP)), float(gain)
