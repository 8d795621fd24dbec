"""Operators that are made of others: a weighted sum, and an approximation that checks itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce

import torch
from torch import Tensor

from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import evaluate
from spikecli.operators.base import ALL, Operator, Request
from spikecli.operators.blocks import Blocks

_LARGEST_TERMS = 8


class WeightedSum(Operator):
    """Σ weight·operator over `terms`."""

    def __init__(
        self, kernel: Kernel, request: Request, terms: list[tuple[float, Operator]]
    ) -> None:
        super().__init__(kernel, request)
        self.terms = terms
        self.is_single = any(term.is_single for _, term in terms)

    def matmul(self, coefficients: Tensor) -> Tensor:
        total = self.request.x.values.new_zeros(len(self.request.x), coefficients.shape[1])
        for weight, term in self.terms:
            total.add_(term.matmul(coefficients), alpha=weight)
        ways = {term.summation for _, term in self.terms} - {Operator.summation}
        self.summation = "+".join(sorted(ways)) or Operator.summation
        return total

    def error(self, coefficients: Tensor) -> Tensor:
        errors = [weight * term.error(coefficients) for weight, term in self.terms if weight]
        return sum(errors, super().error(coefficients))

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        for factor, term in self.terms:
            term.add_rows(index, weight * factor, matrix)

    def add_groups(self, groups: Tensor, weight: float, matrices: Tensor) -> None:
        for factor, term in self.terms:
            term.add_groups(groups, weight * factor, matrices)


class Checked(Operator):
    """Whatever `inner` cannot give to the request's accuracy is computed again, more exactly.

    Args:
        inner: an operator with an `error`.
        request: the accuracy that is wanted.
        stricter: builds a more exact operator, for the rows that a mask (m,) picks or for all.
    """

    def __init__(
        self, inner: Operator, request: Request, stricter: Callable[[Tensor | None], Operator]
    ) -> None:
        super().__init__(inner.kernel, request)
        self.inner, self._stricter, self.is_single = inner, stricter, inner.is_single

    def matmul(self, coefficients: Tensor) -> Tensor:
        product, accuracy = self.inner.matmul(coefficients), self.request.accuracy
        errors, self.summation = self.inner.error(coefficients), self.inner.summation
        if not errors.any():
            return product
        if self.request.in_norm:
            is_met = errors <= accuracy * root_mean_square(product)
            if not is_met.all():
                is_met |= errors <= root_mean_square(self._rounding(ALL, coefficients))
            if not is_met.all():
                product = self._exact.matmul(coefficients)
                self.summation = self._exact.summation
            return product
        sizes = product.abs()
        if self.kernel.is_remainder:  # Almost all its sums are near 0, and would be done again.
            sizes = sizes.maximum(self._size_at_centres(coefficients))
        is_met = errors <= accuracy * sizes
        if (is_inexact := ~is_met.all(dim=1)).any():
            is_met[is_inexact] |= errors <= self._rounding(is_inexact, coefficients)
        if (is_inexact := ~is_met.all(dim=1)).any():
            product[is_inexact] = self._stricter(is_inexact).matmul(coefficients)
        return product

    def error(self, coefficients: Tensor) -> Tensor:
        return self.inner.error(coefficients)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        self.inner.add_rows(index, weight, matrix)

    def add_groups(self, groups: Tensor, weight: float, matrices: Tensor) -> None:
        self.inner.add_groups(groups, weight, matrices)

    def _rounding(self, rows: slice | Tensor, coefficients: Tensor) -> Tensor:
        """What float64 may lose in one of the largest terms of each of these rows, as (rows, k).

        A sum over all pairs errs by this much too, so it cannot mend a smaller error.
        """
        x, z = self.request.x.values[rows], self.request.z.values
        largest = coefficients.norm(dim=1).topk(min(_LARGEST_TERMS, len(z))).indices
        terms = (evaluate(self.kernel, x, z[j, None]) * coefficients[j] for j in largest.tolist())
        return torch.finfo(torch.float64).eps / 2 * reduce(torch.maximum, map(torch.abs, terms))

    def _size_at_centres(self, coefficients: Tensor) -> Tensor:
        """Each column's largest |k(z, z)·C| (k,), among the z that have a largest coefficient.

        Those coefficients times the peak would not do: where they cancel, they are far larger.
        """
        centres = self.request.z.values[coefficients.abs().argmax(dim=0).unique()]
        exact = Blocks(self.kernel, replace(self.request, x=Points(centres)))
        return exact.matmul(coefficients).abs().amax(dim=0)

    @cached_property
    def _exact(self) -> Operator:
        return self._stricter(None)


def root_mean_square(columns: Tensor) -> Tensor:
    return columns.norm(dim=0) / len(columns) ** 0.5
