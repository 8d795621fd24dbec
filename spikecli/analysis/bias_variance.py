"""The exact bias² and variance of a fit that is linear in the labels, given its training inputs.

With f(x) = w(x)·y, which for a kernel estimator has w(x) = k(x, X)·A, no noise need be sampled:

    bias² = E(w(x)·f*(X) − f*(x))²        variance = E Σᵢ wᵢ(x)² Var(εᵢ)

Without a dense factor w is out of reach, and the variance is estimated from a few solves.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count, Index
from spikecli.data import Dataset
from spikecli.kernels import Kernel
from spikecli.methods import Fit, Method
from spikecli.operators import matrix_of
from spikecli.solvers import PreciseMachine, System

# Triangular solves and QR are slow on fewer rows than this.
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Decomposed(Method):
    """A linear method whose fits have `bias_squared` and `variance` among their details.

    The bias² is that of the fit to f* itself. What `auto` chose from the labels is held fixed.

    Args:
        method: the method.
        points: both are means over so many of the first test inputs.
        probes: 0 for the exact variance, from a dense factor. Otherwise the method keeps its own
            solver, and fits so many vectors of random signs times the noise's deviations. The mean
            square of each fit has the variance as its expectation. `variance` is their mean, and
            `variance_se` its standard error.
    """

    method: Method
    points: Count
    probes: Index = 0

    def fit(self, data: Dataset) -> Fit:
        fit, system, weights, refit = self.method.fit_linear(data, dense=not self.probes)
        (truth, noise), root = noiseless_system(data, system), system.root_counts
        x, parts = data.x_test[: self.points], {}
        if self.probes:
            signs = data.draw.rng("probes").choice(np.array([-1.0, 1.0]), (len(noise), self.probes))
            columns = torch.column_stack([truth, noise.sqrt()[:, None] * noise.new_tensor(signs)])
            values = refit(columns / root[:, None]).predict(x)
            means, variances = values[:, 0], values[:, 1:].square().mean(dim=0)
            parts["variance_se"] = float(variances.std()) / math.sqrt(self.probes)
        else:
            blocks = (weights(block) / root[:, None] for block in x.split(_ROWS_AT_ONCE))
            sums = [(truth @ block, noise @ block.square_()) for block in blocks]
            means, variances = map(torch.cat, zip(*sums, strict=True))
            if isinstance(fit.model.model, PreciseMachine):  # Its weights cancel beyond float64.
                means = refit(truth / root).predict(x)
        found = {"bias_squared": _bias_squared(means, data), "variance": float(variances.mean())}
        return replace(fit, details=fit.details | found | parts)


def _bias_squared(means: Tensor, data: Dataset) -> float:
    """From the fit to f* (q,) at the first test inputs, in the model's units."""
    assert data.test.truth is not None
    misses = data.units.decode_target(means.cpu()) - data.test.truth[: len(means)]
    return float(misses.square().mean())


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
        yield matrix_of(kernel, block.to(system.x), system.x).mul_(system.root_counts)
