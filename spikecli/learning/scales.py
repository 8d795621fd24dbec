"""The narrow families: a given kernel with a scale for each column, or with one bandwidth."""

import numpy as np
import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.spacing import typical_distance
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import evaluate, kernel_diagonal
from spikecli.kernels.structure import peak_of, probe, radial_profile
from spikecli.learning.batches import Examples, rounded
from spikecli.learning.columns import Columns
from spikecli.learning.descent import Block, Family, Parameters, descend
from spikecli.learning.matrices import linearised, radial_sum
from spikecli.solvers.tuning.bandwidths import bandwidth_family

# A kernel that is not radial is evaluated anew for each column's slope.
_MOST_COLUMNS = 32
# The kernel halves at 2^p times the typical distance. These p are tried as starts, and bound it.
_POWERS = range(-8, 7, 2)


@torch.inference_mode(False)
def learn_scales(
    examples: Examples, columns: Columns, kernel: Kernel, rng: np.random.Generator
) -> list[float]:
    """Each column's s for the kernel k(x/s, z/s). The larger it is, the less that column counts."""
    if len(examples.x) < 2:
        raise InputError("kernel.scales=auto needs two distinct training inputs.")
    if len(columns.names) > _MOST_COLUMNS and not radial_profile(kernel):
        raise InputError(
            f"kernel.scales=auto takes at most {_MOST_COLUMNS} columns with a kernel that is not "
            f"radial, and these inputs have {len(columns.names):,}. Try kernel=learned."
        )
    family = Scales(examples, columns, kernel)
    return (family.first / family.factors(descend(family, examples, rng))).tolist()


@torch.inference_mode(False)
def learn_bandwidth(
    examples: Examples, kernel: Kernel, ridge: float | None, rng: np.random.Generator
) -> float:
    """The best bandwidth with this ridge for an input of the mean weight, or with the best one."""
    if len(examples.x) < 2:
        raise InputError("'auto' needs two distinct training inputs to validate on. Give a number.")
    family = Bandwidth(examples, kernel, ridge)
    found = family.kernel_at(descend(family, examples, rng)["range"])
    return float(found.arguments()["bandwidth"])


class Scales(Family):
    """A column's scale is its `first`, over the product of the `range` and of its `relevance`."""

    def __init__(self, examples: Examples, columns: Columns, kernel: Kernel) -> None:
        x, self._kernel, self._owners = examples.x, kernel, columns.owners
        spreads = columns.spreads(x)
        spreads = spreads.where(spreads > 0, spreads.max())
        self.first = spreads * _halving_scale(kernel, x / spreads[self._owners])
        self._is_radial = radial_profile(kernel) is not None
        self.points = rounded((x - x.mean(dim=0) * self._is_radial) / self.first[self._owners])
        self._peak = _mean_diagonal(kernel, self.points)
        self.blocks = {
            "height": Block(x.new_zeros(())),
            "range": Block(x.new_zeros(()), prior=3.0),
            "relevance": Block(x.new_zeros(len(spreads)), prior=1.0),
        }

    def factors(self, parameters: Parameters) -> Tensor:
        """What each column of the `points` is multiplied by, (C,)."""
        return (parameters["range"] + parameters["relevance"]).exp()

    def matrix(self, parameters: Parameters, index: Tensor) -> Tensor:
        x, factors = self.points[index], self.factors(parameters)
        height = parameters["height"].exp() / self._peak
        if self._is_radial:
            return radial_sum([self._kernel], height[None], [x * factors[self._owners]])

        def at(logs: Tensor) -> Tensor:
            points = x * logs.exp()[self._owners]
            return evaluate(self._kernel, points, points)

        return height * linearised(at, factors.log())

    def metric(self, parameters: Parameters) -> Tensor:
        return self.factors(parameters).square()[self._owners]


class Bandwidth(Family):
    """The kernel halves at 2^−`range` times the typical distance."""

    is_validated = True

    def __init__(self, examples: Examples, kernel: Kernel, ridge: float | None) -> None:
        self.points, self.ridge = examples.x, ridge
        self._widened, zero = bandwidth_family(kernel, examples.x), examples.x.new_zeros(1)
        self.blocks = {"height": Block(zero), "range": Block(zero)}

    def kernel_at(self, narrowing: Tensor) -> Kernel:
        """The kernel for a value of `range`."""
        return self._widened(min(max(-float(narrowing), _POWERS[0]), _POWERS[-1]))

    def matrix(self, parameters: Parameters, index: Tensor) -> Tensor:
        x = self.points[index]

        def at(narrowing: Tensor) -> Tensor:
            matrix = evaluate(self.kernel_at(narrowing), x, x)
            return matrix if self.ridge is not None else matrix / (matrix.diagonal().mean() or 1)

        matrix = linearised(at, parameters["range"])
        return matrix if self.ridge is not None else parameters["height"].exp() * matrix

    def metric(self, parameters: Parameters) -> Tensor:
        return torch.ones_like(self.points[0])

    def starts(self) -> list[Parameters]:
        return [{"range": self.points.new_tensor([-power])} for power in _POWERS[1:-1] if power]


def _halving_scale(kernel: Kernel, x: Tensor) -> float:
    """The scale at which the kernel halves between typical points, or at which they are 1 apart."""
    distance = typical_distance(x)
    if (profile := radial_profile(kernel)) is None:
        return distance
    r = torch.logspace(-12, 12, 97, dtype=torch.float64)
    has_halved = probe(profile, r) <= peak_of(profile) / 2
    return distance / float(r[has_halved][0]) if has_halved.any() else distance


def _mean_diagonal(kernel: Kernel, x: Tensor) -> float:
    return float(kernel_diagonal(kernel, evenly_spaced(x, 256)).mean()) or 1.0
