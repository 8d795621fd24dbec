"""The exact bias² and variance of a fit that is linear in the labels, given its training inputs.

With f(x) = w(x)·y, which for a kernel estimator has w(x) = k(x, X)·A, no noise need be sampled:

    bias² = E(w(x)·f*(X) − f*(x))²        variance = E Σᵢ wᵢ(x)² Var(εᵢ)
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.memory import row_blocks
from spikecli.core.result import Scalar
from spikecli.data import Dataset
from spikecli.geometry.distances import distances
from spikecli.kernels import Kernel, kernel_matrix
from spikecli.methods import Fit, KernelMethod, Method, Nearest, NetworkLimit, Singular
from spikecli.methods.kernel import Problem
from spikecli.solvers import DenseSolver, Factor, PreciseSolver, System

KernelEstimator = KernelMethod | NetworkLimit
LocalRule = Nearest | Singular

# Triangular solves and QR are slow on fewer rows than this.
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Decomposed(Method):
    """A method whose fits have `bias_squared` and `variance` among their details.

    Both are means over the first `points` test inputs. A kernel estimator is solved by a
    factorisation, which they reuse. What `auto` chose from the labels is held fixed.
    """

    method: KernelEstimator | LocalRule
    points: Count

    def fit(self, data: Dataset) -> Fit:
        if isinstance(self.method, LocalRule):
            fit, system = self.method.fit(data), System.merge(data.x_train, data.y_train)
            weights = _local_weights(data.x_test[: self.points], system, fit.details.get("beta"))
            return replace(fit, details=fit.details | _from_weights(weights, data, system))
        start = time.perf_counter()
        problem = self.method.replace(device=self.method.device_for(data, "cholesky")).pose(data)
        own = self.method.solver
        solver = own if isinstance(own, PreciseSolver) else DenseSolver(own.tol)
        factor = solver.factorize(problem.system, problem.kernel, problem.estimator)
        fit = problem.finish(factor.solution(problem.system.y), time.perf_counter() - start)
        parts = bias_and_variance(problem, factor, self.points)
        if isinstance(solver, PreciseSolver):  # Its weights can cancel beyond float64's digits.
            parts["bias_squared"] = _noiseless_risk(problem, factor, self.points)
        return replace(fit, details=fit.details | parts)


def _noiseless_risk(problem: Problem, factor: Factor, points: int) -> float:
    """The bias², as the excess risk of the fit to f* itself."""
    data, system = problem.data, problem.system
    assert data.test.truth is not None
    solution = factor.solution(noiseless_system(data, system)[0] / system.root_counts)
    mean = problem.finish(solution, 0.0).model.predict(data.test.inputs[:points])
    return float((mean - data.test.truth[:points]).square().mean())


def bias_and_variance(problem: Problem, factor: Factor, points: int) -> dict[str, float]:
    """In the user's units. The data must know f* and the noise's variance."""
    data, system = problem.data, problem.system
    root, blocks = system.root_counts[:, None], data.x_test[:points].split(_ROWS_AT_ONCE)
    weights = (factor.weights(problem.kernel, system.x, x).div_(root) for x in blocks)
    return _from_weights(weights, data, system)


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


def _local_weights(x: Tensor, system: System, beta: Scalar) -> Iterator[Tensor]:
    """The weights of the average by r^(−β) or, without a β, of the nearest neighbour."""
    for rows in row_blocks(len(x), len(system.x), x.device):
        r = distances(system.x, x[rows])
        closest, index = r.min(dim=0, keepdim=True)
        if beta is None:
            shares = torch.zeros_like(r).scatter_(0, index, 1.0)
        else:
            shares = torch.where(r == closest, 1.0, closest / r) ** float(beta)
            shares *= system.counts[:, None]
        yield shares / shares.sum(dim=0) / system.root_counts[:, None]


def _from_weights(blocks: Iterable[Tensor], data: Dataset, system: System) -> dict[str, float]:
    """From blocks (m, q) of the weights that the first test inputs give to the targets W^½y."""
    assert data.test.truth is not None
    truth, noise = noiseless_system(data, system)
    means, variances = [], []
    for weights in blocks:
        means.append(truth @ weights)
        variances.append(noise @ weights.square_())
    mean = data.units.decode_target(torch.cat(means).cpu())
    return {
        "bias_squared": float((mean - data.test.truth[: len(mean)]).square().mean()),
        "variance": float(torch.cat(variances).mean()),
    }
