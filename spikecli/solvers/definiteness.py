"""The check that a user's kernel is positive semi-definite. The built-in ones are, by theorem.

The smooth part and the spike are checked each on its own, and without any ridge. A high spike or
a ridge can make the whole matrix positive definite, although the kernel has no RKHS.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import distances
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.structure import leaves
from spikecli.operators import Request, matrix_of, operator_for

#: A negative eigenvalue beyond this share of the largest is not rounding.
BEYOND_ROUNDING = 1e-9
# Up to this share it may still be that of a kernel that is computed in float32.
_SINGLE_ROUNDING = 1e-6
#: The points in a sample, where the whole matrix is not at hand.
SAMPLE_SIZE = 512
# Not every library finds the eigenvalues of a larger matrix.
_LARGEST_EIGENVALUES = 23_000


def is_built_in(kernel: Kernel) -> bool:
    return all(type(leaf).__module__.startswith("spikecli.") for leaf in leaves(kernel))


def require_definite(kernel: Kernel, x: Points) -> None:
    """Refuse a kernel whose parts' matrices on these points are not positive semi-definite."""
    for part in (kernel.smooth_part(), kernel.spike_part()):
        if part is not None and not is_built_in(part):
            _require_once(part, x, partial(matrix_of, part, x, x))


def definite_matrix(kernel: Kernel, x: Points) -> Tensor:
    """k(x, x) after `require_definite`, for which a user's smooth part is not computed again."""
    smooth, spike = kernel.smooth_part(), kernel.spike_part()
    if spike is not None:
        require_definite(spike, x)
    if smooth is None or is_built_in(smooth):
        return matrix_of(kernel, x, x)
    matrix = matrix_of(smooth, x, x)
    _require_once(smooth, x, matrix.clone)
    if spike is not None:
        operator_for(spike, Request(x, x, columns=0)).add_rows(slice(None), 1.0, matrix)
    return matrix


def _require_once(part: Kernel, x: Points, build: Callable[[], Tensor]) -> None:
    """Tuning and the fit meet the same part on the same points, which remember that it passed."""
    x.derived(("definite", part), partial(_require_part, part, x, build))


def _require_part(part: Kernel, x: Points, build: Callable[[], Tensor]) -> None:
    matrix = build()
    require_symmetric(matrix)
    # Both are at most the largest eigenvalue. Cholesky is far quicker than the spectrum.
    size = max(float(matrix.diagonal().max()), float(matrix.sum()) / len(x))
    matrix.diagonal().add_(BEYOND_ROUNDING * size)
    failure = torch.empty((), dtype=torch.int32, device=matrix.device)
    torch.linalg.cholesky_ex(matrix.T, out=(matrix.T, failure))
    if failure:
        del matrix
        # The leading rows up to the failure already have a negative eigenvalue.
        if len(x) > _LARGEST_EIGENVALUES:
            if (rows := int(failure)) > _LARGEST_EIGENVALUES:
                raise indefinite(part, rows, "has no Cholesky factor")
            x = Points(x.values[:_LARGEST_EIGENVALUES])
        values = torch.linalg.eigvalsh(matrix_of(part, x, x))
        if not BEYOND_ROUNDING < -values[0] / values[-1].abs() <= _SINGLE_ROUNDING:
            require_no_negative(values, part)
            return
        warn(
            f"The kernel's matrix has the eigenvalue {values[0]:.3g}, where the largest is "
            f"{values[-1]:.3g}. Either the kernel is not positive definite, or its values have "
            "the rounding of float32. A fit needs a ridge or spike well above that size."
        )


def require_definite_on_samples(kernel: Kernel, x: Points) -> None:
    """`require_definite` on points from all over x, and on a cluster that shows short distances."""
    if len(x) <= 2 * SAMPLE_SIZE:
        require_definite(kernel, x)
    elif not is_built_in(kernel):
        spread = random_rows(x.values, SAMPLE_SIZE)
        near = distances(spread[:1], x.values)[0].topk(SAMPLE_SIZE, largest=False).indices
        for sample in (spread, x.values[near]):
            require_definite(kernel, Points(sample))


def random_rows(x: Tensor, count: int) -> Tensor:
    """A fixed random choice of at most `count` rows."""
    return x[torch.as_tensor(Draw().rng("kernel checks").permutation(len(x))[:count])]


def require_symmetric(matrix: Tensor) -> None:
    size = float(torch.linalg.vector_norm(matrix, torch.inf))
    if float(torch.dist(matrix, matrix.T, torch.inf)) > BEYOND_ROUNDING * size:
        raise InputError("The kernel is not symmetric: k(x, z) differs from k(z, x).")


def require_no_negative(values: Tensor, kernel: Kernel | None = None) -> None:
    """Refuse the ascending eigenvalues (m,) of a kernel's matrix if one is negative."""
    if values[0] < -BEYOND_ROUNDING * values[-1].abs():
        found = f"has the eigenvalue {values[0]:.3g}, where the largest is {values[-1]:.3g}"
        raise indefinite(kernel, len(values), found)


def indefinite(kernel: Kernel | None, points: int, evidence: str) -> InputError:
    names = [] if kernel is None else [type(leaf).__name__ for leaf in leaves(kernel)]
    name = f" made of {', '.join(dict.fromkeys(names))}" if names[1:] else " ".join(["", *names])
    return InputError(
        f"The kernel{name} is not positive definite. On {points:,} training inputs its matrix is "
        f"not positive semi-definite: it {evidence}. Such a kernel has no RKHS, and no ridge, "
        "spike or precision repairs that."
    )
