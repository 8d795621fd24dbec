"""Coordinates in which a domain has a density, however it lies among a model's inputs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.data import Domain, Manifold, Normal, Stretched

Map = Callable[[Tensor], Tensor]

# Corners that were rotated there and back are rounded to so many decimals.
_DECIMALS = 10


class Coordinates(NamedTuple):
    """Points u (m, k), of which some leading coordinates may lie on the unit sphere.

    Args:
        d: the dimension of the set of all u.
        spherical: how many coordinates lie on the sphere. The others are free.
        log_density: from u to (m,), per unit of that set's volume.
        to_model: from u to a model's inputs (m, D).
        from_model: its inverse.
        is_isometric: whether these two keep distances.
    """

    d: int
    spherical: int
    log_density: Map
    to_model: Map = lambda u: u
    from_model: Map = lambda x: x
    is_isometric: bool = True


def coordinates_of(domain: Domain) -> Coordinates:
    """A domain's own coordinates or, if it has no density there, those that it was made from."""
    centre = domain.centre[None]
    if isinstance(domain, Manifold):
        return _of_manifold(domain)
    is_solid = centre.shape[1] == domain.d
    if isinstance(domain, Stretched) and (domain.has_repeats or not is_solid):
        inner, scales = coordinates_of(domain.domain), domain.scales
        return inner._replace(
            to_model=lambda u: scales * inner.to_model(u),
            from_model=lambda x: inner.from_model(x / scales),
            is_isometric=False,
        )
    domain.log_density(centre)  # It refuses if there is none.
    if not (is_solid or (centre.shape[1] == domain.d + 1 and math.isclose(centre.norm(), 1))):
        raise InputError(
            "Spikes can be integrated on a domain that fills a part of its space or of the unit "
            f"sphere, and {type(domain).__name__} does neither."
        )
    return Coordinates(domain.d, 0 if is_solid else domain.d + 1, domain.log_density)


def _of_manifold(manifold: Manifold) -> Coordinates:
    """Those of its domain, followed by the noise in each direction off it."""
    inner, basis = coordinates_of(manifold.domain), manifold.basis

    def from_model(x: Tensor) -> Tensor:
        u = inner.from_model(x @ basis)
        return u.round(decimals=_DECIMALS) if manifold.has_repeats else u

    bare = inner._replace(
        to_model=lambda u: manifold.embed(inner.to_model(u)),
        from_model=from_model,
        is_isometric=inner.is_isometric and not manifold.curvature,
    )
    if not manifold.ambient_noise:
        return bare
    if manifold.domain.has_repeats:
        raise InputError("Spikes cannot be integrated around single points with ambient noise.")
    k = basis.shape[1]
    across = torch.linalg.qr(basis, mode="complete").Q[:, k:]
    noise = Normal(across.shape[1], variance=manifold.ambient_noise**2)
    return bare._replace(
        d=inner.d + noise.d,
        log_density=lambda u: inner.log_density(u[:, :k]) + noise.log_density(u[:, k:]),
        to_model=lambda u: bare.to_model(u[:, :k]) + u[:, k:] @ across.T,
        from_model=lambda x: torch.cat(
            [from_model(x), (x - manifold.embed(x @ basis)) @ across], dim=1
        ),
    )
