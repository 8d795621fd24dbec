"""A scale for each column of the inputs, from the marginal likelihood of a Gaussian process."""

import math
from dataclasses import replace

import numpy as np
import scipy  # Its subpackages load on first use.
import torch
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.core.progress import task
from spikecli.geometry.distances import distances
from spikecli.geometry.spacing import typical_distance
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import evaluate, kernel_diagonal, require_values
from spikecli.kernels.structure import peak_of, probe, radial_profile
from spikecli.solvers.definiteness import require_definite_on_samples
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.folds import needs_folds, subsample
from spikecli.solvers.system import System

#: The scales are learned from this many distinct inputs at most.
SAMPLE_SIZE = 1000
# A scale's logarithm has a normal prior of this deviation, and stays within three of them.
_PRIOR_DEVIATION = 3.0
# The noise's share of the kernel's diagonal: at first, and at the least and the most.
_FIRST_NOISE, _LOG_NOISES = 0.1, (math.log(1e-6), math.log(1e2))
_MOST_STEPS, _SETTLED = 200, 1e-5
# The relative step in a distance or a coordinate, for the kernel's slope.
_NUDGE = 1e-6
# A kernel that is not radial is evaluated anew for each coordinate's slope.
_MOST_COORDINATES = 32
# Inputs of one group are copies if they are within this share of the typical distance.
_NEAR_COPY = 1e-3


def learn_scales(system: System, kernel: Kernel, columns: Tensor) -> list[float]:
    """The most probable s, if the targets are a Gaussian process in k(x/s, z/s), plus noise.

    The process's height and the noise are fitted along with s. Several targets share them all.
    Rows of one group have a random effect in common, so that it is not taken for signal.

    Args:
        system: the inputs and the targets.
        kernel: k.
        columns: for each coordinate, the number of the column whose scale it takes, (D,).

    Returns:
        A scale for each column. The larger it is, the less that column counts.
    """
    if len(system.x) < 2:
        raise InputError("kernel.scales=auto needs two distinct training inputs.")
    if len(columns) > _MOST_COORDINATES and not radial_profile(kernel):
        raise InputError(
            f"kernel.scales=auto takes at most {_MOST_COORDINATES} coordinates with a kernel that "
            f"is not radial, and these inputs have {len(columns):,}. Try kernel=spiky_laplace."
        )
    require_definite_on_samples(kernel, system.points)
    sample, count = subsample(system.normalised()[0], SAMPLE_SIZE), int(columns.max()) + 1
    sample, related = _within_groups(sample)
    noises = 1 if related is None else 2
    spreads = sample.x.new_zeros(count).index_add_(0, columns, sample.x.var(dim=0)).sqrt()
    spreads = spreads / spreads.square().mean().sqrt()
    first = _common_scale(kernel, sample.x) * spreads.where(spreads > 0, 1.0)
    if not sample.y.any():
        return first.tolist()
    size = sample.targets.numel()
    with task("Learning the scales") as advance:

        def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
            shifts = first.new_tensor(logs[:count])
            points = sample.x / (first * shifts.exp())[columns]
            noise, *effect = np.exp(logs[count:]).tolist()
            shared = None if related is None else effect[0] * related
            value, by_coordinate, *by_noise = negative_log_likelihood(
                sample, kernel, points, noise, shared
            )
            value += float(shifts.square().sum()) / (2 * _PRIOR_DEVIATION**2)
            slopes = (shifts / _PRIOR_DEVIATION**2).index_add_(0, columns, by_coordinate)
            advance()
            return value / size, np.append(slopes.numpy(force=True), by_noise[:noises]) / size

        found = scipy.optimize.minimize(
            objective,
            np.append(np.zeros(count), [math.log(_FIRST_NOISE)] * noises),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-3 * _PRIOR_DEVIATION, 3 * _PRIOR_DEVIATION)] * count + [_LOG_NOISES] * noises,
            options={"maxiter": _MOST_STEPS, "ftol": _SETTLED},
        )
    if not found.success:
        warn(f"kernel.scales=auto stopped after {found.nit} steps, before the scales had settled.")
    return (first * first.new_tensor(found.x[:count]).exp()).tolist()


def _within_groups(system: System) -> tuple[System, Tensor | None]:
    """The system without near copies, and which of its inputs (m, m) are then of one group."""
    if system.groups is None or not needs_folds(replace(system, times=None)):
        return system, None
    groups = system.rows.new_zeros(len(system.x))
    groups.scatter_reduce_(0, system.rows, system.groups, "amax")
    related = groups[:, None] == groups
    is_near = distances(system.x, system.x) < _NEAR_COPY * typical_distance(system.x)
    is_kept = ~(related & is_near).tril(-1).any(dim=1)
    related = related[is_kept][:, is_kept].double()
    return system.take(is_kept[system.rows])[0], related if related.tril(-1).any() else None


def _common_scale(kernel: Kernel, x: Tensor) -> float:
    """The scale at which the kernel halves between typical points, or at which they are 1 apart."""
    distance = typical_distance(x)
    if (profile := radial_profile(kernel)) is None:
        return distance
    r = torch.logspace(-12, 12, 97, dtype=torch.float64)
    has_halved = probe(profile, r) <= peak_of(profile) / 2
    return distance / float(r[has_halved][0]) if has_halved.any() else distance


def negative_log_likelihood(
    system: System, kernel: Kernel, points: Tensor, noise: float, shared: Tensor | None = None
) -> tuple[float, Tensor, float, float]:
    """The negative log likelihood at the best height, up to a constant, and its slopes.

    With A = W^½ K W^½ + noise·mean(diag K)·I, it is ½·k·(m·ln tr(YᵀA⁻¹Y) + ln det A).

    Args:
        system: the targets Y (m, k) and the counts W.
        kernel: k.
        points: the scaled inputs, of shape (m, D).
        noise: the noise's share of the kernel's mean diagonal.
        shared: the covariance (m, m) of the groups' effects, which is added to K.

    Returns:
        The value, its slopes (D,) in the logarithm of each coordinate's scale, and its slopes in
        the logarithms of the noise and of the size of `shared`.
    """
    (m, k), ridge = system.targets.shape, noise * float(kernel_diagonal(kernel, points).mean())
    if profile := radial_profile(kernel):
        r = distances(points, points)
        matrix = require_values(kernel, profile(r), (m, m))
    else:
        matrix = evaluate(kernel, points, points)
    weighted = system.weigh(matrix + (0 if shared is None else shared))
    if (factor := CholeskyFactor.of(system, weighted, ridge)) is None:
        raise InputError(f"kernel.scales=auto found {kernel} not positive definite.")
    targets = system.root_counts[:, None] * system.targets
    coefficients = factor.inverse(targets)
    form = float((targets * coefficients).sum())
    value = k * (m * math.log(form) + factor.inverse.logdet()) / 2
    # The value's slope in each entry of A, and then of K.
    slopes = torch.cholesky_inverse(factor.inverse.lower)
    slopes.addmm_(coefficients, coefficients.T, beta=k / 2, alpha=-k * m / (2 * form))
    by_ridge = float(slopes.trace())
    system.weigh(slopes)
    by_shared = 0.0 if shared is None else float((slopes * shared).sum())
    slopes.diagonal().add_(by_ridge * noise / m)
    if profile:  # Each pair pulls along its difference, by f′(r)/r.
        pulls = (profile(r * (1 + _NUDGE)) - matrix).div_(_NUDGE * r.square())
        pulls = pulls.nan_to_num_(0, 0, 0).mul_(slopes)
        points = points - points.mean(dim=0)
        gradient = 2 * (pulls.sum(dim=1, keepdim=True) * points - pulls @ points)
        return value, -(gradient * points).sum(dim=0), by_ridge * ridge, by_shared
    nudged = (points / (1 + _NUDGE * unit) for unit in torch.eye(points.shape[1]).to(points))
    changes = [((evaluate(kernel, z, z) - matrix) * slopes).sum() for z in nudged]
    return value, torch.stack(changes) / _NUDGE, by_ridge * ridge, by_shared
