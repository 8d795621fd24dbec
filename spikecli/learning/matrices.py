"""A batch's kernel matrix, with slopes in its points that come from matrix products."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from spikecli.kernels import Gaussian, Kernel, Laplace, Matern
from spikecli.kernels.structure import Profile, radial_profile

# From squared distances, which it may overwrite, to f(r) and −f′(r)/r.
_Slopes = Callable[[Tensor], tuple[Tensor, Tensor]]

# The relative step of a finite difference.
_NUDGE = 1e-6
# Smaller values are as good as 0, and their products would be slow subnormal numbers.
_LEAST_EXPONENT = -60
# A distance from dot products is noise below this.
_LEAST_DISTANCE = 1e-6


def radial_sum(kernels: Sequence[Kernel], weights: Tensor, points: Sequence[Tensor]) -> Tensor:
    """Σₜ wₜ·kₜ(zₜ, zₜ), of shape (m, m), which autograd can take back to w and z.

    Args:
        kernels: T radial kernels.
        weights: w, of shape (T,).
        points: for each kernel the points zₜ that it sees, of shape (m, Dₜ).
    """
    return _RadialSum.apply([_slopes_of(kernel) for kernel in kernels], weights, *points)


def linearised(matrix_at: Callable[[Tensor], Tensor], parameters: Tensor) -> Tensor:
    """matrix_at(parameters), whose slopes in the parameters (p,) are finite differences.

    A user's kernel need not carry a gradient, and an angle has none on the diagonal.
    """
    here = parameters.detach()
    matrix = matrix_at(here)
    if not parameters.requires_grad:
        return matrix
    changes = [matrix_at(here + nudge) - matrix for nudge in _NUDGE * torch.eye(len(here)).to(here)]
    return matrix + torch.stack(changes, dim=2) @ ((parameters - here) / _NUDGE)


class _RadialSum(torch.autograd.Function):
    """The slope that comes back must be symmetric."""

    @staticmethod
    def forward(context: Any, profiles: list[_Slopes], weights: Tensor, *points: Tensor) -> Tensor:
        total, context.terms = weights.new_zeros(len(points[0]), len(points[0])), []
        for profile, weight, z in zip(profiles, weights.tolist(), points, strict=True):
            z = z - z.mean(dim=0)
            norms = z.square().sum(dim=1)
            squares = (norms[:, None] + norms).addmm_(z, z.T, alpha=-2).clamp_(min=0)
            values, pulls = profile(squares.fill_diagonal_(0))
            total.add_(values, alpha=weight)
            context.terms.append((weight, z, values, pulls))
        return total

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        by_weight, by_points = [], []
        for weight, z, values, pulls in context.terms:
            by_weight.append(slope.ravel() @ values.ravel())
            pulls = (pulls * slope).fill_diagonal_(0)  # Each pair pulls along its difference.
            by_points.append(2 * weight * (pulls @ z - pulls.sum(dim=1, keepdim=True) * z))
        return None, torch.stack(by_weight), *by_points


def _slopes_of(kernel: Kernel) -> _Slopes:
    if kernel == Laplace():
        return _laplace
    if kernel == Gaussian(2.0):
        return _gaussian
    if kernel == Matern():
        return _matern
    profile = radial_profile(kernel)
    assert profile is not None
    return partial(_by_differences, profile)


def _laplace(squares: Tensor) -> tuple[Tensor, Tensor]:
    r = squares.sqrt_()
    values = r.neg().clamp_(min=_LEAST_EXPONENT).exp_()
    return values, torch.div(values, r.clamp_(min=_LEAST_DISTANCE), out=r)


def _gaussian(squares: Tensor) -> tuple[Tensor, Tensor]:
    values = squares.mul_(-0.5).clamp_(min=_LEAST_EXPONENT).exp_()
    return values, values


def _matern(squares: Tensor) -> tuple[Tensor, Tensor]:
    z = squares.mul_(3).sqrt_().clamp_(max=-_LEAST_EXPONENT)
    decay = z.neg().exp_()
    return z.add_(1).mul_(decay), decay.mul_(3)


def _by_differences(profile: Profile, squares: Tensor) -> tuple[Tensor, Tensor]:
    r = squares.sqrt()
    values = profile(r)
    pulls = (values - profile(r * (1 + _NUDGE))) / (_NUDGE * squares)
    return values, pulls.nan_to_num_(0, 0, 0)
