"""What a term's class and its factors say of its form. The fast paths rely on this alone."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.kernels.base import Kernel, Product, Scaled, Spike, Sum, defines_last
from spikecli.kernels.modulated import Modulated
from spikecli.kernels.radial import Radial
from spikecli.kernels.transforms import Transformed
from spikecli.kernels.zonal import Zonal

Profile = Callable[[Tensor], Tensor]

# Values below this share of the peak count as 0: it takes 10,000 of them to make one rounding.
NEGLIGIBLE = 1e-20
# A distance below this cannot be squared.
_LEAST_REACH = 1e-150
_SCAN, _REFINEMENT, _REFINEMENTS = 2048, 256, 6


class ZonalForm(NamedTuple):
    """The `profile` and the `norm_power` of a `Zonal` kernel."""

    profile: Profile
    norm_power: float


def radial_profile(kernel: Kernel) -> Profile | None:
    """f with k(x, z) = f(‖x − z‖), if the kernel is made of `Radial` kernels alone.

    A subclass with a `__call__` of its own may compute anything, and so has no known form.
    """
    if isinstance(kernel, Radial):
        return _on_a_copy(kernel.profile) if type(kernel).__call__ is Radial.__call__ else None
    if type(kernel) is Scaled or type(kernel) is Spike:
        weight, inner = kernel.arguments().get("weight", 1.0), radial_profile(kernel.kernel)
        return inner and (lambda r: weight * inner(r))
    if type(kernel) is Sum or type(kernel) is Product:
        first, second = radial_profile(kernel.first), radial_profile(kernel.second)
        combine = torch.add if type(kernel) is Sum else torch.mul
        return first and second and (lambda r: combine(first(r), second(r)))
    return None


def zonal_form(kernel: Kernel, is_on_sphere: bool = False) -> ZonalForm | None:
    """The form of a `Zonal` kernel, or of a product of such kernels.

    Any other isotropic kernel but a radial one has such a form too, for points on the unit sphere.
    """
    if form := _declared_form(kernel):
        return form
    if not is_on_sphere or radial_profile(kernel) or not _is_isotropic(kernel):
        return None

    def profile(angle: Tensor) -> Tensor:
        circle = torch.stack([angle.cos().ravel(), angle.sin().ravel()], dim=1)
        return kernel(circle.new_tensor([[1, 0]]), circle).reshape(angle.shape)

    return ZonalForm(profile, 0)


def sphere_profile(kernel: Kernel) -> Profile | None:
    """f with k(x, z) = f(θ) for unit vectors at the angle θ, if the kernel is isotropic."""
    if radial := radial_profile(kernel):
        return lambda angle: radial(2 * (angle / 2).sin())
    form = zonal_form(kernel, is_on_sphere=True)
    return form and form.profile


def _is_isotropic(kernel: Kernel) -> bool:
    if type(kernel) is Sum or type(kernel) is Product:
        return _is_isotropic(kernel.first) and _is_isotropic(kernel.second)
    if type(kernel) is Scaled or type(kernel) is Spike:
        return _is_isotropic(kernel.kernel)
    return kernel.is_isotropic and defines_last(kernel, "is_isotropic", "__call__")


def _declared_form(kernel: Kernel) -> ZonalForm | None:
    if isinstance(kernel, Zonal) and type(kernel).__call__ is Zonal.__call__:
        return ZonalForm(_on_a_copy(kernel.profile), kernel.norm_power)
    if type(kernel) is not Product:
        return None
    first, second = _declared_form(kernel.first), _declared_form(kernel.second)
    if first is None or second is None:
        return None
    power = first.norm_power + second.norm_power
    return ZonalForm(lambda angle: first.profile(angle) * second.profile(angle), power)


def leaves(kernel: Kernel) -> Iterator[Kernel]:
    """The kernels that this one is made of, by sums, products, weights and transforms."""
    if type(kernel) is Sum or type(kernel) is Product:
        yield from leaves(kernel.first)
        yield from leaves(kernel.second)
    elif type(kernel) in (Scaled, Spike, Transformed, Modulated):
        yield from leaves(kernel.arguments()["kernel"])
    else:
        yield kernel


def require_enclosure(kernel: Kernel) -> None:
    """Refuse a kernel that lacks `enclose`, or that inherits it and changes the values."""
    for leaf in leaves(kernel):
        if not defines_last(leaf, "enclose", "__call__", "profile", "norm_power"):
            raise InputError(
                f"solver=precise cannot take the kernel {type(leaf).__name__}, whose values are "
                "known in float64 only. Give it the method `enclose`, or use solver=auto."
            )


def probe(profile: Profile, r: Tensor) -> Tensor:
    """profile(r) at arguments of our own choice, or NaN, which no fast path accepts.

    A user's profile may be undefined beyond its data, keep its parameters on a GPU, or carry a
    gradient. Plain torch then sums it, and reports any fault that the data themselves meet.
    """
    with suppress(Exception):
        values = profile(r)
        if values.shape == r.shape and values.dtype == r.dtype and not values.requires_grad:
            return values
    return torch.full_like(r, math.nan)


def peak_of(profile: Profile) -> float:
    """The value at 0, which no other value of a positive semi-definite kernel exceeds."""
    return float(probe(profile, torch.zeros(1, dtype=torch.float64)))


def reach_of(profile: Profile, extent: float) -> float:
    """The distance from which up to `extent` a profile is negligible, or ∞ if there is none.

    The profile need not fall steadily, so it is scanned on even and on logarithmic steps.
    """

    def counts(r: Tensor) -> Tensor:
        return ~(probe(profile, r).abs() < NEGLIGIBLE * peak)

    peak, end = peak_of(profile), torch.tensor([extent], dtype=torch.float64)
    if not _LEAST_REACH < extent < math.inf or counts(end):
        return math.inf
    steps = torch.linspace(0, 1, _SCAN, dtype=torch.float64)
    r = torch.cat([extent * steps, extent * (_LEAST_REACH / extent) ** steps]).sort().values
    for _ in range(_REFINEMENTS + 1):
        is_counted = counts(r)
        is_counted[0], is_counted[-1] = True, False
        last = int(is_counted.nonzero().max())
        low, high = r[last : last + 2].tolist()
        r = torch.linspace(low, high, _REFINEMENT, dtype=torch.float64)
    return max(high, _LEAST_REACH)


def _on_a_copy(profile: Profile) -> Profile:
    """A profile may work in place, and several of them share one matrix of distances."""
    return lambda r: profile(r.clone())
