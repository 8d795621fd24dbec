"""Whether a matrix that is singular in float64 is rank-deficient, as a linear kernel's can be.

A gap in the spectrum does not settle it. A very wide Gaussian has gaps too, and so has any kernel
on two inputs that nearly coincide. There the interpolant needs the small eigenvalues. A kernel
that has features is judged by those, and any other by what its matrix does on stretched inputs.
"""

import torch
from torch import Tensor

from spikecli.core.scales import units_of
from spikecli.geometry.distances import distances
from spikecli.kernels import Dirac, Gaussian, Kernel, Laplace, Matern, Multiscale
from spikecli.kernels.features import FeatureMap
from spikecli.kernels.structure import leaves, zonal_form
from spikecli.solvers.definiteness import random_rows
from spikecli.solvers.filters import cutoff

# On distinct inputs these have full rank, whatever float64 makes of it.
_STRICT = (Dirac, Gaussian, Laplace, Matern, Multiscale)
#: The least eigenvalue or singular value that is kept must be this far above the cut-off.
LEAST_GAP = 1e3
#: With more features than this for each input, they are too dear to decompose.
FEATURES_PER_POINT = 16
# Inputs this near, as a share of their extent, may be one input to float64.
_TWINS = 1e-6
_STRETCHES = (1.0, 1e3, 1e6, 1e12)
_LARGE_OFFSET = 1e3


def deficient_rank(kernel: Kernel, x: Tensor, values: Tensor) -> int | None:
    """The rank of the kernel's matrix, if it is rank-deficient in exact arithmetic.

    Args:
        kernel: k.
        x: the distinct inputs, of shape (m, D).
        values: the matrix's eigenvalues, ascending, of shape (m,).

    Returns:
        The rank, or None if it is full, or if eigenvalues may have been lost to rounding.
    """
    kept = values[values > cutoff(values)]
    if len(kept) == len(values) or _is_strict(kernel):
        return None
    if not len(kept):
        return 0
    if (features := FeatureMap.of(kernel)) and features.width(x) <= FEATURES_PER_POINT * len(x):
        return len(kept) if feature_rank(features(x)) == len(kept) else None
    least_gap = LEAST_GAP
    if len(kept) > 1 and any(zonal_form(leaf) for leaf in leaves(kernel)):
        # Stretching changes no angle. So the spectrum must end with a longer step than any before.
        least_gap = max(least_gap, float((kept[1:] / kept[:-1]).max()))
    if kept[0] < least_gap * cutoff(values) or len(kept) >= _separate_inputs(x):
        return None
    return None if _rank_grows(kernel, x, len(kept)) else len(kept)


def feature_rank(features: Tensor) -> int | None:
    """The rank of features (m, p), or None if their singular values fade into the rounding.

    Each feature is brought to one scale first, which changes no rank.
    """
    values = torch.linalg.svdvals(features / units_of(features))
    floor = singular_cutoff(features, values)
    kept = values[values > floor]
    if len(kept) in (0, len(values)):
        return len(kept)
    least_gap = max(LEAST_GAP, *(kept[:-1] / kept[1:]).tolist(), 0)
    return len(kept) if kept[-1] >= least_gap * floor else None


def singular_cutoff(matrix: Tensor, values: Tensor) -> float:
    """max(m, p)·ε·s_max, below which float64 cannot tell a singular value of (m, p) from 0."""
    return max(matrix.shape) * torch.finfo(torch.float64).eps * float(values.max())


def _is_strict(kernel: Kernel) -> bool:
    return any(
        term.weight > 0 and any(type(leaf) in _STRICT for leaf in leaves(term.kernel))
        for term in kernel.terms()
    )


def _separate_inputs(x: Tensor) -> int:
    """The number of inputs that are not all but equal to an earlier one."""
    reach = _TWINS * float((x.amax(dim=0) - x.amin(dim=0)).norm())
    return len(x) - int((distances(x, x) < reach).tril_(-1).any(dim=1).sum())


def _rank_grows(kernel: Kernel, x: Tensor, rank: int) -> bool:
    """Whether more eigenvalues appear once all columns have one scale, and then a far larger one.

    A polynomial kernel keeps its rank under such maps. One that was only too wide does not.
    """
    x = random_rows(x, 2 * rank + 16)
    mean, spread = x.mean(dim=0), x.amax(dim=0) - x.amin(dim=0)
    x = x - mean.where((spread > 0) & (mean.abs() > _LARGE_OFFSET * spread), 0.0)
    sizes = x.abs().amax(dim=0)
    for stretch in _STRETCHES:
        stretched = x / sizes.where(sizes > 0, 1.0) * stretch
        try:
            values = torch.linalg.eigvalsh(kernel(stretched, stretched))
        except (ArithmeticError, ValueError, RuntimeError):
            continue  # A user's kernel need not be defined away from its data.
        noise = max(LEAST_GAP * cutoff(values), -10 * float(values[0]))
        if int((values > noise).sum()) > rank:
            return True
    return False
