"""The choice of a ridge, and of the smooth kernel's bandwidth, from the training data alone."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError, note
from spikecli.core.memory import largest_order
from spikecli.core.precision import full_precision
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.solvers.direct.inverses import is_small
from spikecli.solvers.folds import needs_folds, subsample
from spikecli.solvers.system import System
from spikecli.solvers.tuning.bandwidths import bandwidth_family
from spikecli.solvers.tuning.hold_out import HoldOut
from spikecli.solvers.tuning.validation import (
    PER_DECADE,
    LeaveOneOut,
    Score,
)

# Up to this many distinct inputs, one eigendecomposition scores every ridge.
SPECTRUM_UP_TO = 256
# Up to this many, leave-one-out takes the inverse, which needs the memory of so many matrices.
LEAVE_ONE_OUT_UP_TO, _INVERSE_COPIES = 2500, 3
# Ridges are searched in units of the kernel matrix's mean diagonal, from the first power of ten on.
# No descent starts above the second, and a further one starts at the third.
_LEAST_DECADE, _LAST_START, _LOW_START = -7, 1, -1
# Bandwidths are searched by the distance at which the kernel halves: powers of two, times
# the typical distance.
_NARROWEST, _WIDEST = -8, 6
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


@full_precision()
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
    tuner = _Tuner(system, ridge and ridge / weight)
    best = tuner.best_bandwidth(smooth) if tune_bandwidth else tuner.best_ridge(smooth)
    if not math.isfinite(best.error):
        raise NumericalError(
            "'auto' could solve none of the systems that it tried: the kernel matrix is too "
            "ill-conditioned for float64. Give a number."
        )
    return best._replace(ridge=best.ridge * weight, error=best.error * unit * unit)


class _Tuner:
    """Up to `SPECTRUM_UP_TO` inputs it scans all ridges. With more, a pilot's scan is the start.

    Args:
        system: the training rows.
        ridge: a fixed ridge, or None to search for one.
    """

    def __init__(self, system: System, ridge: float | None) -> None:
        self.system, self.ridge, m = system, ridge, len(system.x)
        self.is_small = m <= SPECTRUM_UP_TO
        is_large = m > LEAVE_ONE_OUT_UP_TO or (
            not is_small(system) and m > largest_order(_INVERSE_COPIES, system.x.device)
        )
        self.validation = (HoldOut if is_large or needs_folds(system) else LeaveOneOut)(system)

    def best_ridge(self, kernel: Kernel) -> Tuned:
        guess, start = self._pilot().scan(kernel)
        return guess if self.is_small else self._descend(kernel, start)[0]

    def best_bandwidth(self, kernel: Kernel) -> Tuned:
        """Scan the bandwidths on few points. If there are more, go on from there on all of them."""
        widened, pilot = bandwidth_family(kernel, self.system.x), self._pilot()
        coarse = range(_NARROWEST, _WIDEST + 1, 2)
        with task("Tuning the bandwidth") as advance:

            @cache
            def scan(power: float) -> tuple[Tuned, int]:
                advance()
                return pilot.scan(widened(power))

            def error(power: float) -> float:
                return scan(power)[0].error if _NARROWEST <= power <= _WIDEST else math.inf

            power: float = min(coarse, key=error)
            if self.is_small:
                power = min(power, power + 1, power - 1, key=error)
                step, _ = _vertex({at: error(at) for at in (power - 1, power, power + 1)})
                power = min(power, power + step, key=error)
                best = scan(power)[0]
            else:
                # Where the sample cannot tell bandwidths apart, a moderate one says most.
                ties = [at for at in coarse if error(at) <= (1 + _SMALL_GAIN) * error(power)]
                power, best = self._line_search(scan, min(ties, key=abs))
        if power in (_NARROWEST, _WIDEST):
            note("kernel.bandwidth=auto chose the narrowest or the widest bandwidth that it tries.")
        return best

    def scan(self, kernel: Kernel) -> tuple[Tuned, int]:
        """The best of all ridges, and the place among them where a larger search should start."""
        ridges = self._ridges(kernel)
        errors = self.validation.errors(kernel, ridges).nan_to_num(math.inf, math.inf)
        best = int(errors.argmin())
        # Far out the error is flat, and a descent from there would not know which way to go.
        knee = int((errors <= (1 + _SMALL_GAIN) * errors[best]).nonzero().max())
        start = min(max(best, knee - PER_DECADE // 2), PER_DECADE * (_LAST_START - _LEAST_DECADE))
        return Tuned(
            kernel, float(ridges[best]), float(errors[best]), self.validation.method
        ), start

    def _pilot(self) -> "_Tuner":
        """The tuner of a sample whose spectrum costs little beside a fit of all points."""
        size = min(_PILOT_SIZE, _PILOT_FACTOR * math.isqrt(len(self.system.x)))
        return self if self.is_small else _Tuner(subsample(self.system, size), self.ridge)

    def _descend(self, kernel: Kernel, start: int) -> tuple[Tuned, Score]:
        """A local minimum among the ridges, from the place `start`."""
        ridges = self._ridges(kernel)
        score = self.validation.best(kernel, ridges, min(max(start, 0), len(ridges) - 1))
        if self.system.times is not None and score.place > PER_DECADE * -_LEAST_DECADE:
            # A forecast's error often has two minima: for the mean, and for the latest level.
            low = self.validation.best(kernel, ridges, PER_DECADE * (_LOW_START - _LEAST_DECADE))
            score = min(score, low, key=lambda found: found.error)
        return Tuned(kernel, float(ridges[score.place]), score.error, self.validation.method), score

    def _ridges(self, kernel: Kernel) -> Tensor:
        system = self.system
        if self.ridge is not None:
            return system.y.new_tensor([self.ridge])
        unit = float(system.counts @ kernel_diagonal(kernel, system.x)) / system.n
        if unit <= 0:
            raise InputError("The kernel is 0 on all training inputs, so rho=auto has no scale.")
        # At 100·n diagonals the ridge is 100 times any eigenvalue, and the fit is all but 0.
        grid = _LEAST_DECADE, math.log10(100 * len(system.x)), 1 / PER_DECADE
        return unit * 10 ** torch.arange(*grid, dtype=torch.float64, device=system.y.device)

    def _line_search(
        self, scan: Callable[[float], tuple[Tuned, int]], power: float
    ) -> tuple[float, Tuned]:
        """On all the points, over the power of two in the half-width.

        The pilot's `scan` says how the best ridge moves with the bandwidth. Each point costs about
        a fit, and this needs two or three, where Brent's method needs three to start.
        """
        tuned: dict[float, Tuned] = {}
        scores: dict[float, Score] = {}
        shift = 0
        for _ in range(_MOST_BANDWIDTHS):
            guess, start = scan(power)
            tuned[power], scores[power] = self._descend(guess.kernel, start + shift)
            best = min(scores, key=lambda at: (scores[at].error, at))
            if best == power:
                shift = max(-PER_DECADE * 2, min(scores[best].place - start, PER_DECADE))
            step, gain = _next_step(scores, best)
            power = min(max(best + step, _NARROWEST), _WIDEST)
            if gain < _SMALL_GAIN / 2 or min(abs(power - at) for at in scores) < _LEAST_STEP:
                break
        return best, tuned[best]


def _vertex(errors: dict[float, float]) -> tuple[float, float]:
    """The step from the middle of three rising powers to their parabola's vertex, and its gain."""
    (low, below), (middle, error), (high, above) = errors.items()
    left, right = (below - error) / (low - middle), (above - error) / (high - middle)
    if not 0 < (curvature := (right - left) / (high - low)) < math.inf:
        return 0.0, 0.0
    slope = right - curvature * (high - middle)
    return -slope / (2 * curvature), slope**2 / (4 * curvature * (error or 1))


def _next_step(scores: dict[float, Score], best: float) -> tuple[float, float]:
    """Where to go from the best power so far, and the share of its error that this should gain."""
    error = scores[best].error
    others = [at for at in scores if at != best and math.isfinite(scores[at].error)]
    if not others:  # More points resolve a narrower kernel, and may be unsolvable with a wide one.
        return (1 if best == _NARROWEST else -2 if best > 0 else -1), math.inf
    if min(others) < best < max(others):
        three = max(at for at in others if at < best), best, min(at for at in others if at > best)
        return _vertex({at: scores[at].error for at in three})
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
