"""Hermite coefficients of any function, by quadrature.

hᵢ is the normalised probabilists' polynomial: h₀ = 1, h₁ = z and
h_(i+1) = (z·hᵢ − √i·h_(i−1))/√(i+1).
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

_REACH = 12
_PANEL_NODES = 16
_DEGREES_AT_ONCE = 256
_HIGHEST_KEPT_ORDER = 1024  # 16 MB.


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
