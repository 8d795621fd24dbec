"""Hermite coefficients of any function, by quadrature.

hᵢ is the normalised probabilists' polynomial: h₀ = 1, h₁ = z and
h_(i+1) = (z·hᵢ − √i·h_(i−1))/√(i+1).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, count, islice

import numpy as np
import torch
from torch import Tensor

_REACH = 12
_PANEL_NODES = 16
_DEGREES_AT_ONCE = 256
_HIGHEST_KEPT_ORDER = 1024  # 16 MB.
# A panel of scales is this wide in units of 1/√order, the finest detail that a series resolves. It
# pays from so many scales on, and its series must fall to the error of a table's slopes.
_SCALE_PANEL, _SCALE_NODES, _CROWDED, _SCALE_TOLERANCE = 6, 64, 8, 1e-5

Panels = dict[float, Tensor | None]


def expand(
    function: Callable[[Tensor], Tensor], scales: Tensor, order: int
) -> tuple[Tensor, Tensor]:
    """E[f(σz)·hᵢ(z)] for i ≤ order and E[f(σz)²], of shapes (s, order + 1) and (s,).

    z is standard normal, and `scales` (s,) holds each σ, in float64 on the CPU.
    """
    nodes, weights = _normal_rule(order)
    values = function(scales[:, None] * torch.from_numpy(nodes))
    weighted = values * torch.from_numpy(weights)
    bases = _kept_bases(order) if order <= _HIGHEST_KEPT_ORDER else _bases(order)
    coefficients = torch.cat([weighted @ torch.from_numpy(basis).T for basis in bases], dim=1)
    return coefficients, (weighted * values).sum(dim=1)


def expand_many(
    functions: Sequence[Callable[[Tensor], Tensor]],
    scales: Tensor,
    order: int,
    terms: int,
    panels: Panels,
) -> Tensor:
    """The first coefficients of `expand` for each function at rising scales: (functions, s, terms).

    Where many scales of a long series lie close together, they are interpolated in asinh σ. Each
    such panel's Chebyshev series is made once, and kept in `panels`. One that has not converged,
    as for a function with a jump, is kept as None and not used.
    """

    def by_quadrature(some: Tensor) -> Tensor:
        return torch.stack([expand(function, some, order)[0] for function in functions])

    if order <= _HIGHEST_KEPT_ORDER:
        return by_quadrature(scales)[..., :terms]
    width, degrees = _SCALE_PANEL / math.sqrt(order), torch.arange(_SCALE_NODES).to(scales)
    places = scales.asinh() / width
    starts, counts = (each.tolist() for each in places.floor().unique(return_counts=True))
    if 0 < _CROWDED * len(new := [at for at in starts if at not in panels]) <= len(scales):
        angles = (degrees + 0.5) * math.pi / _SCALE_NODES
        nodes = (scales.new_tensor(new)[:, None] + (1 + angles.cos()) / 2).ravel()
        transform = (degrees[:, None] * angles).cos() * (1 + degrees[:, None].sign()) / _SCALE_NODES
        found = by_quadrature((width * nodes).sinh()).split(_SCALE_NODES, dim=1)
        for at, values in zip(new, found, strict=True):
            sizes = (series := transform @ values).norm(dim=2)
            has_converged = (sizes[:, -4:].amax(dim=1) <= _SCALE_TOLERANCE * sizes[:, 0]).all()
            panels[at] = series if has_converged else None
    result = scales.new_empty(len(functions), len(scales), terms)
    is_left = torch.ones_like(scales, dtype=torch.bool)
    for at, size, stop in zip(starts, counts, accumulate(counts), strict=True):
        if (kept := panels.get(at)) is not None:
            within = slice(stop - size, stop)
            polynomials = ((2 * (places[within, None] - at) - 1).acos() * degrees).cos()
            for series, rows in zip(kept[..., :terms], result[:, within], strict=True):
                torch.mm(polynomials, series, out=rows)
            is_left[within] = False
    if is_left.any():
        result[:, is_left] = by_quadrature(scales[is_left])[..., :terms]
    return result


def mean_squares(function: Callable[[Tensor], Tensor], scales: Tensor, order: int) -> Tensor:
    """E[f(σz)²] alone, of shape (s,), from the nodes that `expand` takes for this order."""
    nodes, weights = map(torch.from_numpy, _normal_rule(order))
    return function(scales[:, None] * nodes).square() @ weights


def _bases(order: int) -> Iterator[np.ndarray]:
    """h₀ to h_order at the rule's nodes, in blocks of shape (degrees, nodes)."""
    degrees = islice(_polynomials(_normal_rule(order)[0]), order + 1)
    while block := list(islice(degrees, _DEGREES_AT_ONCE)):
        yield np.stack(block)


@lru_cache(maxsize=4)
def _kept_bases(order: int) -> list[np.ndarray]:
    """For a few scales, making the polynomials takes far longer than using them."""
    return list(_bases(order))


@lru_cache(maxsize=16)
def _normal_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre panels that resolve h_order², with an edge at 0, where kinks tend to be."""
    per_unit = math.ceil(math.sqrt(order + 1) / 8)
    centres = (np.arange(-_REACH * per_unit, _REACH * per_unit) + 0.5) / per_unit
    offsets, weights = np.polynomial.legendre.leggauss(_PANEL_NODES)
    nodes = (centres[:, None] + offsets / (2 * per_unit)).ravel()
    density = np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
    return nodes, np.tile(weights, len(centres)) * density / (2 * per_unit)


def _polynomials(z: np.ndarray) -> Iterator[np.ndarray]:
    previous, current = np.zeros_like(z), np.ones_like(z)
    for i in count():
        yield current
        previous, current = current, (z * current - math.sqrt(i) * previous) / math.sqrt(i + 1)
