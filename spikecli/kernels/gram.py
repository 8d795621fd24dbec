"""The kernel matrix of the training points as an operator, prepared for many products."""

from functools import cached_property

import torch
from torch import Tensor

from spikecli.kernels.base import Kernel
from spikecli.kernels.blocked import blocked_product, require_finite
from spikecli.kernels.formulas import Formula
from spikecli.kernels.products import backend, fused_formula, sparse_term
from spikecli.kernels.sparse import sparse_product
from spikecli.kernels.sphere.expansion import DOUBLE, SINGLE
from spikecli.kernels.sphere.plan import plan_product


class Gram:
    """K = k(x, x) as an operator on vectors: K·c is `gram(c)`.

    With `single`, fused terms are computed in float32, which is faster and good to some 1e-7 of
    ‖c‖·k(x, x) in each entry, or of the product where that is larger. Spikes that are thin enough
    to need float64 are sparse, and keep it. `has_single` says whether that makes any difference,
    and `dense` lists the other terms.

    Harmonics serve a float64 product only if they err by less than `accuracy` of its size.
    """

    def __init__(self, kernel: Kernel, x: Tensor, accuracy: float = 1e-8) -> None:
        self._x, self._sparse, self._fused, self._blocked = x, [], [], []
        self.dense: list[tuple[float, Kernel]] = []
        for weight, part, _ in kernel.terms():
            if (sparse := sparse_term(part, x, x)) is not None:
                self._sparse.append((weight, sparse))
                continue
            self.dense.append((weight, part))
            if formula := fused_formula(part, x, x):
                self._fused.append((weight, _FusedTerm(formula, x, accuracy)))
            else:
                self._blocked.append((weight, part))

    def __call__(self, coefficients: Tensor, single: bool = False) -> Tensor:
        """From (n,) to (n,), both float64."""
        total = torch.zeros_like(coefficients)
        for weight, term in self._fused:
            total.add_(term(coefficients, single), alpha=weight)
        for weight, part in self._blocked:
            total.add_(blocked_product(part, self._x, self._x, coefficients), alpha=weight)
        for weight, sparse in self._sparse:
            total.add_(sparse_product(sparse, coefficients), alpha=weight)
        return total

    @property
    def has_single(self) -> bool:
        return bool(self._fused)

    @property
    def pairs(self) -> float:
        """The number of pairs that could be visited in the time of a product: n²/2 at most."""
        if self._blocked or not self._fused:
            return len(self._x) ** 2 / 2
        return max(term.pairs for _, term in self._fused)

    @property
    def summation(self) -> str:
        """How the last float64 product was summed."""
        return "harmonics" if any(term.was_expanded for _, term in self._fused) else "pairs"


class _FusedTerm:
    """One built-in kernel's product, by harmonics where they serve, and else over all pairs."""

    def __init__(self, formula: Formula, x: Tensor, accuracy: float) -> None:
        self._formula, self._x, self._accuracy = formula, x, accuracy
        self.pairs, self.was_expanded = len(x) ** 2 / 2, False
        self._single = self._double = None
        single, double = (plan_product(formula, x, x, p, self.pairs) for p in (SINGLE, DOUBLE))
        if plan := single or double:
            from spikecli.kernels.sphere.product import SphereProduct, tree_of

            tree, self.pairs = tree_of(x), plan.cost
            self._single = SphereProduct(plan.expansion, tree, tree)
            self._double = SphereProduct(double.expansion, tree, tree) if double else None

    def __call__(self, coefficients: Tensor, single: bool) -> Tensor:
        formula, over_pairs = self._formula, backend(self._x.device).symmetric_product
        if single and self._single:
            return self._single(coefficients)
        if single:
            return over_pairs(formula, self._rounded, coefficients.float())
        if self._double:
            product = self._double(coefficients)
            size = float(product.norm()) / len(product) ** 0.5
            self.was_expanded = self._double.error(coefficients) <= self._accuracy * size
        if not self.was_expanded:
            product = over_pairs(formula, self._x, coefficients)
        return require_finite(formula.kernel, product)

    @cached_property
    def _rounded(self) -> Tensor:
        # Far from the origin, float32 would spend its digits on the offset.
        return (self._x - self._x.mean(dim=0) if self._formula.is_radial else self._x).float()
