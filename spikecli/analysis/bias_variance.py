"""The exact bias² and variance of a kernel estimator, given its training inputs.

With f(x) = k(x, X)·A·y, neither needs noise to be sampled:

    bias² = E(k(x, X) A f*(X) − f*(x))²        variance = E Σᵢ (k(x, X) A)ᵢ² Var(εᵢ)
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.data import Dataset
from spikecli.kernels import Kernel, kernel_matrix
from spikecli.methods import Fit, KernelMethod, Method, NetworkLimit
from spikecli.solvers import DenseSolver, Filter, Solution, System
from spikecli.solvers.dense import Inverse

KernelEstimator = KernelMethod | NetworkLimit

# Triangular solves and QR are slow on fewer rows than this.
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Decomposed(Method):
    """A kernel estimator solved densely, with `bias_squared` and `variance` among its details.

    Both are means over the first `points` test inputs, and reuse the solve's factorisation. What
    `auto` chose from the labels is held fixed.
    """

    method: KernelEstimator
    points: Count

    def fit(self, data: Dataset) -> Fit:
        solver = _KeepingSolver(self.method.solver.tol)
        fit = self.method.replace(solver=solver).fit(data)
        parts = bias_and_variance(data, *solver.kept.pop(), self.points)
        return replace(fit, details=fit.details | parts)


def bias_and_variance(
    data: Dataset, system: System, kernel: Kernel, inverse: Inverse, points: int
) -> dict[str, float]:
    """In the user's units. The data must know f* and the noise's variance."""
    assert data.test.truth is not None
    truth, noise = noiseless_system(data, system)
    means, variances = [], []
    for rows in cross_blocks(kernel, data.x_test[:points], system):
        weights = inverse(rows.T)
        means.append(truth @ weights)
        variances.append(noise @ weights.square_())
    mean = data.units.decode_target(torch.cat(means).cpu())
    return {
        "bias_squared": float((mean - data.test.truth[:points]).square().mean()),
        "variance": float(torch.cat(variances).mean()),
    }


def noiseless_system(data: Dataset, system: System) -> tuple[Tensor, Tensor]:
    """The mean (m,) of the merged targets W^½y as a model sees them, and their variance (m,).

    The variance is in the user's units. Equal inputs share both f* and the noise's variance.
    """
    assert data.train.truth is not None
    assert data.train.noise_variance is not None
    truth, noise = torch.empty_like(system.y), torch.empty_like(system.y)
    truth[system.rows] = data.units.encode_target(data.train.truth).to(truth)
    noise[system.rows] = data.train.noise_variance.to(noise)
    return system.root_counts * truth, noise


def cross_blocks(kernel: Kernel, x: Tensor, system: System) -> Iterator[Tensor]:
    """k(x, X)·W^½ in blocks of rows."""
    for block in x.split(_ROWS_AT_ONCE):
        yield kernel_matrix(kernel, block.to(system.x), system.x).mul_(system.root_counts)


@dataclass(frozen=True)
class _KeepingSolver(DenseSolver):
    """A dense solver that leaves its factorisation in `kept`."""

    kept: list[tuple[System, Kernel, Inverse]] = field(default_factory=list)

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        solution, inverse = self.factor(system, self.matrix(system, kernel, estimator), estimator)
        self.kept.append((system, kernel, inverse))
        return solution
