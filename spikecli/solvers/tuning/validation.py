"""How well ridge regression with one kernel predicts targets that it has not seen.

Each error is a mean square over the original rows, which are left out as `folds.py` says.
`hold_out.py` has the way for many points.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.kernels import Kernel
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.direct.inverses import Spectrum
from spikecli.solvers.folds import Replicates
from spikecli.solvers.system import System

#: A search takes ridges that rise by so many equal factors to a decade.
PER_DECADE = 16
#: A solve may leave this share of the validation residuals' size. Their squares hardly feel it.
COARSE_TOLERANCE = 0.02
# An extrapolation is trusted if it gains less than the first share of the error within a decade,
# or less than the second share at any distance.
_NEAR_GAIN, _FAR_GAIN = 0.012, 0.003
_MOST_FACTORS = 8
# Far below float32's rounding of the diagonal, and far above the numbers that it is slow with.
_LEAST_ENTRY = 1e-10
# An error in the diagonal scales the residuals, so it counts far more than one of random sign.
_DIAGONAL_WEIGHT = 10
_NEARLY_LOG = 1e-9


class Score(NamedTuple):
    """The place of a ridge among those searched, and residuals whose squares sum to its error."""

    place: int
    residuals: Tensor | None

    @property
    def error(self) -> float:
        """Infinity, if the system could not be solved."""
        error = math.inf if self.residuals is None else float(self.residuals.square().sum())
        return math.inf if math.isnan(error) else error


class Validation(ABC):
    """Finds the best ridge for one kernel after another, on the same points."""

    #: Its name in the metric `tuning`.
    method: ClassVar[str]

    def __init__(self, system: System) -> None:
        self.system = system
        #: What the last search has set up, for `System.prepared`.
        self.prepared: list[object] = []

    @abstractmethod
    def best(self, kernel: Kernel, ridges: Tensor, start: int) -> Score:
        """A local minimum of the error, among rising `ridges` (q,), from the place `start`."""

    @abstractmethod
    def errors(self, kernel: Kernel, ridges: Tensor) -> Tensor:
        """The errors (q,) of all the ridges (q,), from an eigendecomposition."""


class _Tangent(NamedTuple):
    """The residuals r (m, k) at a ridge ρ₀, and their `slopes` dr/d(ln ρ).

    Nearby, r is about linear in ρ^`power`: in ρ itself below the spectrum, and in 1/ρ above it.
    """

    residuals: Tensor
    slopes: Tensor
    power: float

    def best(self, ratios: Tensor) -> Score:
        """The least error along the tangent, among the ridges ρ₀·`ratios` (q,)."""
        steps = torch.expm1(self.power * ratios.log()) / self.power
        slope, curvature = (self.residuals * self.slopes).sum(), self.slopes.square().sum()
        index = int((steps * (2 * slope + steps * curvature)).argmin())
        return Score(index, self.residuals + steps[index] * self.slopes)


class LeaveOneOut(Validation):
    """Gauss–Newton steps on the leave-one-out residuals. Most searches need one inverse.

    The inverse is in float32 for as long as its true residual shows that to be enough.
    """

    method = "leave_one_out"

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self._is_single = True
        self._size = math.sqrt(system.n * system.targets.shape[1])
        self._targets = system.root_counts[:, None] * system.targets
        self._replicates = Replicates.of(system)

    def errors(self, kernel: Kernel, ridges: Tensor) -> Tensor:
        spectrum, errors = Spectrum.of(self.system, kernel), torch.zeros_like(ridges)
        diagonals = spectrum.vectors.square() @ (1 / (spectrum.values[:, None] + ridges))
        for j, targets in enumerate(self._targets.split(1, dim=1)):
            (path,) = spectrum.ridge_path(targets, ridges)
            for some in row_blocks(len(ridges), len(self._replicates.inputs), ridges.device):
                columns = path[:, some], diagonals[:, some], ridges[some], slice(j, j + 1)
                errors[some] += self._replicates.residuals(*columns).square().sum(dim=0)
        return errors / self._size**2

    def best(self, kernel: Kernel, ridges: Tensor, start: int) -> Score:
        matrix, exact = self.system.matrix(kernel), Score(start, None)
        at, low, high = start, 0, len(ridges) - 1
        for _ in range(_MOST_FACTORS):
            if (tangent := self._tangent(matrix, float(ridges[at]))) is None:
                if at == high:
                    break
                low = at = min(at + PER_DECADE, high)
                continue
            here = Score(at, tangent.residuals)
            exact = min(exact, here, key=lambda score: score.error)
            if low == high:
                break
            step = tangent.best(ridges[low : high + 1] / ridges[at])
            move = low + step.place - at
            gain = _NEAR_GAIN if abs(move) <= PER_DECADE else _FAR_GAIN
            if step.error >= (1 - gain) * here.error:
                return min(exact, step._replace(place=at + move), key=lambda score: score.error)
            low, high = (at + 1, high) if move > 0 else (low, at - 1)
            at += max(-2 * PER_DECADE, min(move, 2 * PER_DECADE))
        return exact

    def _tangent(self, matrix: Tensor, ridge: float) -> _Tangent | None:
        if self._is_single and (tangent := self._from_inverse(matrix, ridge)):
            return tangent
        self._is_single = False
        return self._from_inverse(matrix, ridge)

    def _from_inverse(self, matrix: Tensor, ridge: float) -> _Tangent | None:
        """From B = (matrix + ridge·I)⁻¹: the `Replicates`' residuals, and dB/dρ = −B²."""
        unit, targets = float(matrix.diagonal().mean()) + ridge or 1.0, self._targets
        scaled = (matrix / unit).float().add_(_LEAST_ENTRY) if self._is_single else matrix / unit
        if (factor := CholeskyFactor.of(self.system, scaled, ridge / unit)) is None:
            return None
        coefficients = factor.inverse(targets.to(scaled)).double() / unit
        lower = factor.inverse.lower
        del scaled, factor
        inverse = torch.cholesky_inverse(lower)
        diagonal = inverse.diagonal().double()[:, None] / unit
        squares = (inverse.norm(dim=1).double()[:, None] / unit).square()
        rho = diagonal.new_tensor(ridge)
        residuals = self._replicates.residuals(coefficients, diagonal, rho)
        if self._is_single:
            unsolved = matrix @ coefficients + ridge * coefficients - targets
            # What the rounding of the matrix does to the diagonal of its inverse.
            rounding = torch.finfo(torch.float32).eps * unit * coefficients * squares / diagonal**2
            error_bound = unsolved.norm() + _DIAGONAL_WEIGHT * rounding.norm()
            if not error_bound <= COARSE_TOLERANCE * residuals.norm():
                return None

        def solve(columns: Tensor) -> Tensor:
            return (inverse @ columns.to(inverse)).double() / unit

        twice = solve(coefficients)
        change = coefficients - ridge * twice
        power = 1 - 2 * ridge * (change * solve(change)).sum() / change.square().sum()
        slopes = self._replicates.slopes(residuals, diagonal, rho, twice, squares) / self._size
        residuals = residuals / self._size
        return _Tangent(residuals, slopes, float(power.nan_to_num().clamp(-1, 1)) or _NEARLY_LOG)
