"""The one place that decides how a kernel's matrix is summed: each term takes its cheapest offer.

The choice depends on the arguments, and for a stored matrix on the free memory. It reads no clock.
"""

import math
import operator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel, Modulated
from spikecli.kernels.structure import radial_profile
from spikecli.operators import (
    blocks,
    features,
    flat,
    fused,
    line,
    matrix_products,
    modulated,
    near,
    sparse,
    sphere,
    stored,
)
from spikecli.operators.base import Backend, Offer, Operator, Request, untransformed
from spikecli.operators.composed import Checked, WeightedSum

BACKENDS: list[Backend] = [
    blocks.offer,
    sparse.offer,
    fused.offer,
    matrix_products.offer,
    line.offer,
    sphere.offer,
    flat.offer,
    near.offer,
    features.offer,
]

# The back ends that visit all pairs in compiled code, where radial terms can share one pass.
_OVER_ALL_PAIRS = {"fused", "matrix products", "stored"}
# Points are taken this many at a time, which bounds the copies that are made of them.
_ROWS_AT_ONCE = 2**20


def operator_for(kernel: Kernel, request: Request) -> Operator:
    """The quickest operator that meets a request.

    Args:
        kernel: k.
        request: the points x and z, and the use that will be made of k(x, z).

    Returns:
        An operator for the matrix k(x, z), of shape (m, n).
    """
    return _build(kernel, request, _plan(kernel, request))


def offer_for(kernel: Kernel, request: Request) -> Offer:
    """What `operator_for` would take, without building anything large.

    Args:
        kernel: k.
        request: the points x and z, and the use that will be made of k(x, z).

    Returns:
        The sum of the terms' cheapest offers. Its name lists theirs.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Laplace, Spike
        >>> x = Points(torch.linspace(0, 1, 5000, dtype=torch.float64)[:, None])
        >>> offer_for(Laplace() + Spike(Laplace(1e-9)), Request(x, x)).name
        'fused+sparse'
    """
    terms = _plan(kernel, request)
    best = [term.offers[0] for term in terms]
    return Offer(
        "+".join(offer.name for offer in best),
        sum(offer.setup for offer in best),
        sum(offer.product for offer in best),
        partial(_build, kernel, request, terms),
        sum(offer.memory for offer in best),
    )


def matrix_of(kernel: Kernel, x: Tensor | Points, z: Tensor | Points) -> Tensor:
    """k(x, z), by the quickest way, and with no temporary of its size.

    Args:
        kernel: k.
        x: points of shape (m, D), in float64.
        z: points of shape (n, D). If this is x itself, each pair may be computed only once.

    Returns:
        The matrix, of shape (m, n), on the points' device.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> matrix_of(2 * Dirac(), x, x).tolist()
        [[2.0, 0.0], [0.0, 2.0]]
    """
    columns = Points.of(z)
    rows = columns if x is z else Points.of(x)
    return operator_for(kernel, Request(rows, columns, columns=0)).dense()


def product_of(kernel: Kernel, x: Tensor, z: Tensor | Points, coefficients: Tensor) -> Tensor:
    """k(x, z)·C, by the quickest way, and without the matrix.

    Args:
        kernel: k.
        x: points of shape (m, D), in float64.
        z: points of shape (n, D). `Points` keep their share of the set-up for the next call.
        coefficients: C, of shape (n,) or (n, k).

    Returns:
        The product, of shape (m,) or (m, k).

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac
        >>> z = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> product_of(Dirac(), z[1:], z, z.new_tensor([[1, 2], [3, 4]])).tolist()
        [[3.0, 4.0]]
    """
    z, columns = Points.of(z), as_columns(coefficients)
    product = x.new_zeros(len(x), columns.shape[1])
    for rows in slices(len(x) if len(z) else 0, _ROWS_AT_ONCE):
        request = Request(Points(x[rows]), z, columns.shape[1])
        if columns.requires_grad:  # Only torch itself can carry a gradient.
            product[rows] = blocks.Blocks(kernel, request).matmul(columns)
        else:
            product[rows] = operator_for(kernel, request).matmul(columns)
    return shaped_like(product, coefficients)


class _Planned(NamedTuple):
    """A term on the points that it finally sees, with its offers from the cheapest on."""

    weight: float
    kernel: Kernel
    request: Request
    offers: list[Offer]

    @classmethod
    def of(cls, weight: float, kernel: Kernel, request: Request) -> "_Planned":
        kernel, request = untransformed(kernel, request)
        if type(kernel) is Modulated:
            inner = offer_for(kernel.kernel, request)
            return cls(weight, kernel, request, [modulated.offer_from(inner, kernel, request)])
        offers = [offer for backend in BACKENDS if (offer := backend(kernel, request))]
        best = min(offers, key=lambda offer: offer.cost(request))
        if kept := stored.offer_from(best, request):
            offers.append(kept)
        return cls(weight, kernel, request, sorted(offers, key=lambda offer: offer.cost(request)))

    @property
    def cost(self) -> float:
        return self.offers[0].cost(self.request)

    def build(self) -> Operator:
        built = next(filter(None, (offer.build() for offer in self.offers)))
        is_checked = 0 < self.request.accuracy < math.inf
        return Checked(built, self.request, self._stricter) if is_checked else built

    def _stricter(self, rows: Tensor | None) -> Operator:
        """In float64 if this one may be float32, and else without any approximation."""
        request = self.request
        request = replace(request, single=False) if request.single else replace(request, accuracy=0)
        if rows is not None:
            request = replace(request, x=Points(request.x.values[rows]), products=1)
        return operator_for(self.kernel, request)


def _plan(kernel: Kernel, request: Request) -> list[_Planned]:
    """Each term bids for the memory alone, so several keep their tiles only if all of them fit."""
    terms = _merged(kernel, request)
    kept = [term.offers[0].memory for term in terms if term.offers[0].name == "stored"]
    if len(kept) < 2 or sum(kept) <= stored.allowance(request):
        return terms
    unkept = [
        [offer for offer in term.offers if offer.name != "stored"] or term.offers for term in terms
    ]
    return [term._replace(offers=offers) for term, offers in zip(terms, unkept, strict=True)]


def _merged(kernel: Kernel, request: Request) -> list[_Planned]:
    """The terms' plans, with the radial ones that visit all pairs as one, if that is quicker."""
    terms, wide, others = [], [], []
    for weight, part, _ in kernel.terms():
        terms.append(term := _Planned.of(weight, part, request))
        if term.offers[0].name in _OVER_ALL_PAIRS and radial_profile(term.kernel):
            wide.append(weight * part)
        else:
            others.append(term)
    if len(wide) < 2:
        return terms
    merged = [_Planned.of(1.0, reduce(operator.add, wide), request), *others]
    return min(terms, merged, key=lambda plan: sum(term.cost for term in plan))


def _build(kernel: Kernel, request: Request, terms: list[_Planned]) -> Operator:
    return WeightedSum(kernel, request, [(term.weight, term.build()) for term in terms])
