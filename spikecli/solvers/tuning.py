"""The choice of a ridge, and of the smooth kernel's bandwidth, from the training data alone."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

from spikecli.core.errors import InputError, NumericalError, warn
from spikecli.core.progress import task
from spikecli.core.scales import units_of
from spikecli.geometry.spacing import typical_distance
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.solvers.bandwidths import bandwidth_where
from spikecli.solvers.inverses import Spectrum
from spikecli.solvers.system import System
from spikecli.solvers.validation import (
    LeaveOneOut,
    Validation,
    leave_one_out_errors,
    subsample,
    validation_for,
)

__all__ = ["Tuned", "leave_one_out_errors", "tune"]

# Up to this many distinct inputs, one eigendecomposition scores a fine grid of ridges.
SPECTRUM_UP_TO = 2048
# Ridges are searched in units of the kernel matrix's mean diagonal, from this power of ten on.
_LEAST_DECADE, _GRID_PER_DECADE, _STEPS_PER_DECADE = -7, 16, 2
# Bandwidths are searched by the distance at which the kernel halves: these powers of two, times
# the typical distance.
_HALF_WIDTH_POWERS = range(-8, 7)
# A sample of this many points says where a search should start.
_PILOT_SIZE = 768


class Tuned(NamedTuple):
    """The chosen kernel and ridge, the validation error that they reach, and how it was taken."""

    kernel: Kernel
    ridge: float
    error: float
    method: str
    ridge_is_at_edge: bool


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
    unit = float(units_of(system.y.ravel()))  # The errors are squares, which must stay in range.
    system, weight = system.with_usual_weights()
    search = _RidgeSearch(system.with_targets(system.y / unit), ridge and ridge / weight)
    best = _best_bandwidth(search, smooth) if tune_bandwidth else search(smooth)
    best = best._replace(ridge=best.ridge * weight)
    if not math.isfinite(best.error):
        raise NumericalError(
            "'auto' could solve none of the systems that it tried: the kernel matrix is too "
            "ill-conditioned for float64. Give a number."
        )
    if best.ridge_is_at_edge:
        warn(
            f"rho=auto chose {best.ridge:.3g}, at the edge of its search. At the lower edge the "
            "labels look noiseless, and at the upper edge like pure noise."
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


class _RidgeSearch:
    """Finds the best ridge for a kernel. Each search starts where the last one ended."""

    def __init__(self, system: System, ridge: float | None) -> None:
        self.system, self.ridge = system, ridge
        self._start: int | None = None
        self._validation: Validation | None = None
        # At 100·n diagonals the ridge is 100 times any eigenvalue, and the fit is all but 0.
        self._last_decade = math.log10(100 * system.n)

    def __call__(self, kernel: Kernel) -> Tuned:
        system = self.system
        unit = float(system.counts @ kernel_diagonal(kernel, system.x)) / system.n
        if unit <= 0 and self.ridge is None:
            raise InputError("The kernel is 0 on all training inputs, so rho=auto has no scale.")
        is_small = len(system.x) <= SPECTRUM_UP_TO
        return self._scan(kernel, unit) if is_small else self._walk(kernel, unit)

    def _scan(self, kernel: Kernel, unit: float) -> Tuned:
        system, grid = self.system, (_LEAST_DECADE, self._last_decade, 1 / _GRID_PER_DECADE)
        ridges = unit * 10 ** torch.arange(*grid, dtype=torch.float64, device=system.y.device)
        if self.ridge is not None:
            ridges = system.y.new_tensor([self.ridge])
        errors = leave_one_out_errors(system, Spectrum.of(system, kernel), ridges)
        errors = errors.nan_to_num(math.inf, math.inf)
        best = int(errors.argmin())
        is_at_edge = self.ridge is None and best in (0, len(ridges) - 1)
        error = float(errors[best])
        return Tuned(kernel, float(ridges[best]), error, LeaveOneOut.method, is_at_edge)

    def _walk(self, kernel: Kernel, unit: float) -> Tuned:
        validation = self._validation = self._validation or validation_for(self.system, kernel)
        if self.ridge is not None:
            error = validation.error(kernel, self.ridge)
            return Tuned(kernel, self.ridge, error, validation.method, ridge_is_at_edge=False)
        last = int(_STEPS_PER_DECADE * self._last_decade)
        steps = range(_STEPS_PER_DECADE * _LEAST_DECADE, last + 1)
        if self._start is None:
            pilot = _RidgeSearch(subsample(self.system, _PILOT_SIZE), None)(kernel)
            # Far out the error is flat, and a walk from there would not know which way to go.
            self._start = round(_STEPS_PER_DECADE * min(max(math.log10(pilot.ridge / unit), -2), 1))
        with task("Tuning rho") as advance:

            @cache
            def trial(step: float) -> Tuned:
                ridge = unit * 10 ** (step / _STEPS_PER_DECADE)
                error = validation.error(kernel, ridge)
                advance(note=f"error {error:.4g} at {ridge:.3g}")
                return Tuned(kernel, ridge, error, validation.method, step in (steps[0], last))

            best = descend(lambda step: trial(float(step)).error, self._start, steps)
        self._start = round(best)
        return trial(float(best))


def _best_bandwidth(search: _RidgeSearch, kernel: Kernel) -> Tuned:
    """Scan the bandwidths coarsely on a pilot sample, then descend on all the points."""
    scale, powers = typical_distance(search.system.x), _HALF_WIDTH_POWERS
    pilot = _RidgeSearch(subsample(search.system, _PILOT_SIZE), search.ridge)
    with task("Tuning the bandwidth") as advance:

        @cache
        def trial(on: _RidgeSearch, power: float) -> Tuned:
            tuned = on(kernel.replace(bandwidth=bandwidth_where(kernel, scale * 2**power, 0.5)))
            advance()
            return tuned

        start = min(powers[::2], key=lambda power: trial(pilot, power).error)
        # A bandwidth that the pilot could solve with may be too wide for all the points.
        while start > powers[0] and math.isinf(trial(search, start).error):
            start -= 1
        power = descend(lambda power: trial(search, power).error, start, powers)
        best = trial(search, power)
    if power in (powers[0], powers[-1]):
        bandwidth = best.kernel.arguments()["bandwidth"]
        warn(f"kernel.bandwidth=auto chose {bandwidth:.3g}, at the edge of its search.")
    return best
