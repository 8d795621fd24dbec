"""Kernel values from plain torch calls, checked, since the kernel may be a user's."""

import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.geometry.distances import distances, norms_and_angles
from spikecli.geometry.points import Points
from spikecli.kernels.base import Kernel
from spikecli.kernels.modulated import Modulated
from spikecli.kernels.structure import radial_profile, zonal_form
from spikecli.kernels.transforms import Transformed
from spikecli.kernels.zonal import norm_factors

_DIAGONAL_BLOCK = 128


def evaluate(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    """kernel(x, z), from (m, D) and (n, D) to (m, n)."""
    return require_values(kernel, kernel(x, z), (len(x), len(z)))


def require_values(kernel: Kernel, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    if not isinstance(values, Tensor) or values.shape != shape or values.dtype != torch.float64:
        raise InputError(f"{kernel} must return a float64 tensor of shape {tuple(shape)}.")
    return require_finite(kernel, values)


def require_finite(kernel: Kernel, values: Tensor) -> Tensor:
    if not values.sum().isfinite():
        raise InputError(f"{kernel} is NaN or infinite on these inputs.")
    return values


def kernel_diagonal(kernel: Kernel, x: Tensor) -> Tensor:
    """k(xᵢ, xᵢ), from (n, D) to (n,)."""
    diagonal = x.new_zeros(len(x))
    for weight, part, _ in kernel.terms():
        if (batched := _batched(part, x[:, None], x[:, None])) is not None:
            diagonal.add_(batched[:, 0, 0], alpha=weight)
        else:
            blocks = (evaluate(part, piece, piece) for piece in x.split(_DIAGONAL_BLOCK))
            diagonal.add_(torch.cat([block.diagonal().clone() for block in blocks]), alpha=weight)
    return diagonal


def group_matrices(kernel: Kernel, groups: Tensor, others: Tensor | None = None) -> Tensor:
    """The kernel matrices (g, k, l) of many small groups (g, k, D) against others (g, l, D).

    Without `others`, each group is taken against itself.
    """
    terms, others = kernel.terms(), groups if others is None else others
    r = distances(groups, others) if any(radial_profile(term.kernel) for term in terms) else None
    matrices = groups.new_zeros(len(groups), groups.shape[1], others.shape[1])
    for weight, part, _ in terms:
        if (values := _batched(part, groups, others, r)) is None:
            pairs = zip(groups, others, strict=True)
            values = torch.stack([evaluate(part, x, z) for x, z in pairs])
        matrices.add_(values, alpha=weight)
    return matrices


def _batched(term: Kernel, x: Tensor, z: Tensor, r: Tensor | None = None) -> Tensor | None:
    """`group_matrices` in one call, if the term's form allows it. `r` are the groups' distances."""
    if type(term) is Transformed:
        u, v = (term.transform(y.flatten(0, 1)).unflatten(0, y.shape[:2]) for y in (x, z))
        return _batched(term.kernel, u, v)
    if type(term) is Modulated:
        inner = _batched(term.kernel, x, z, r)
        a, b = (term.amplitudes_at(y.flatten(0, 1)).reshape(len(y), -1, 1) for y in (x, z))
        return None if inner is None else a * inner * b.mT
    if profile := radial_profile(term):
        values = profile(distances(x, z) if r is None else r)
    elif form := zonal_form(term, all(Points(y.flatten(0, 1)).is_on_sphere for y in (x, z))):
        scale, angle = norms_and_angles(x, z)
        values = norm_factors(scale, form.norm_power) * form.profile(angle)
    elif vars(type(term)).get("takes_batches"):  # A subclass must say so again.
        values = term(x, z)
    else:
        return None
    return require_values(term, values, (*x.shape[:2], z.shape[1]))
