"""The exact bias² and variance of a fit that is linear in the labels, given its training inputs.

With f(x) = w(x)·y, which for a kernel estimator has w(x) = k(x, X)·A, no noise need be sampled:

    bias² = E(w(x)·f*(X) − f*(x))²        variance = E Σᵢ wᵢ(x)² Var(εᵢ)

Without a dense factor w is out of reach, and `Probed` estimates the variance from a few solves.
"""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count, TwoOrMore
from spikecli.core.memory import row_blocks
from spikecli.core.model import Model
from spikecli.data import Dataset
from spikecli.kernels import Kernel, kernel_matrix
from spikecli.methods import Fit, KernelMethod, Method, Nearest, NetworkLimit, Singular
from spikecli.methods.kernel import Problem
from spikecli.solvers import DenseSolver, Factor, PreciseMachine, System
from spikecli.solvers.baselines import LocalAverage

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
            fit, system = self.method.fit(data), System.of(data)
            weights = _local_weights(fit.model.model, data.x_test[: self.points], system)
            return replace(fit, details=fit.details | _from_weights(weights, data, system))
        start = time.perf_counter()
        problem = self.method.replace(device=self.method.device_for(data, "cholesky")).pose(data)
        own = self.method.solver
        solver = own if own.factorises == "always" else DenseSolver(own.tol)
        factor = solver.factorize(problem.system, problem.kernel, problem.estimator)
        fit = problem.finish(factor.solution(problem.system.y), time.perf_counter() - start)
        parts = bias_and_variance(problem, factor, self.points)
        if isinstance(fit.model.model, PreciseMachine):  # Its weights cancel beyond float64.
            parts["bias_squared"] = _noiseless_risk(problem, factor, self.points)
        return replace(fit, details=fit.details | parts)


@dataclass(frozen=True)
class Probed(Method):
    """As `Decomposed`, from the method's own solver, which may be iterative.

    The bias² is that of the fit to f* itself. A probe is a vector of random signs times the noise's
    deviations, and the mean square of the fit to it has the variance as its expectation.
    `variance` is the mean over the probes, and `variance_se` its standard error.
    """

    method: KernelEstimator
    points: Count
    probes: TwoOrMore

    def fit(self, data: Dataset) -> Fit:
        start, solve = time.perf_counter(), self.method.solver.solve
        problem = self.method.pose(data)
        system, kernel, estimator = problem.system, problem.kernel, problem.estimator
        fit = problem.finish(solve(system, kernel, estimator), time.perf_counter() - start)
        truth, noise = noiseless_system(data, system)
        signs = data.draw.rng("probes").choice(np.array([-1.0, 1.0]), (len(noise), self.probes))
        columns = torch.column_stack([truth, noise.sqrt()[:, None] * noise.new_tensor(signs)])
        solution = solve(
            system.with_targets(columns / system.root_counts[:, None]), kernel, estimator
        )
        values = solution.model(kernel, system.x).predict(data.x_test[: self.points])
        variances = values[:, 1:].square().mean(dim=0)
        parts = {
            "bias_squared": _bias_squared(values[:, 0], data),
            "variance": float(variances.mean()),
            "variance_se": float(variances.std()) / math.sqrt(self.probes),
        }
        return replace(fit, details=fit.details | parts)


def _bias_squared(means: Tensor, data: Dataset) -> float:
    """From the fit to f* (q,) at the first test inputs, in the model's units."""
    assert data.test.truth is not None
    misses = data.units.decode_target(means.cpu()) - data.test.truth[: len(means)]
    return float(misses.square().mean())


def _noiseless_risk(problem: Problem, factor: Factor, points: int) -> float:
    """The bias², as the excess risk of the fit to f* itself."""
    data, system = problem.data, problem.system
    solution = factor.solution(noiseless_system(data, system)[0] / system.root_counts)
    model = solution.model(problem.kernel, system.x)
    return _bias_squared(model.predict(data.x_test[:points]), data)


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


def _local_weights(model: Model, x: Tensor, system: System) -> Iterator[Tensor]:
    assert isinstance(model, LocalAverage)
    for rows in row_blocks(len(x), len(system.x), x.device):
        yield (model.weights(x[rows]) / system.root_counts).T


def _from_weights(blocks: Iterable[Tensor], data: Dataset, system: System) -> dict[str, float]:
    """From blocks (m, q) of the weights that the first test inputs give to the targets W^½y."""
    truth, noise = noiseless_system(data, system)
    means, variances = [], []
    for weights in blocks:
        means.append(truth @ weights)
        variances.append(noise @ weights.square_())
    return {
        "bias_squared": _bias_squared(torch.cat(means), data),
        "variance": float(torch.cat(variances).mean()),
    }
