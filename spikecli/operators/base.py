"""What is asked of a kernel matrix, what a back end offers, and the operator that it builds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.geometry.distances import pair_blocks
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel, Transformed
from spikecli.kernels.evaluation import evaluate, group_matrices


@dataclass(frozen=True, eq=False)
class Request:
    """The use that will be made of the matrix k(x, z).

    Args:
        x: the m points of the rows. If they are `z` itself, the matrix is symmetric.
        z: the n points of the columns.
        columns: the k of the coefficients (n, k), or 0 if the entries themselves are wanted.
        products: about how many products will be taken.
        single: whether float32 may be used.
        accuracy: the error allowed beyond float64's rounding, as a share of each entry of a
            product. ∞ asks for no check, and 0 for no approximation.
        in_norm: whether that is a share of the product's root mean square instead.
    """

    x: Points
    z: Points
    columns: int = 1
    products: int = 1
    single: bool = False
    accuracy: float = 1e-7
    in_norm: bool = False

    @property
    def is_symmetric(self) -> bool:
        return self.x is self.z

    @property
    def pairs(self) -> float:
        """The number of pairs of points, where a symmetric matrix has each once."""
        return len(self.x) * len(self.z) / (2 if self.is_symmetric else 1)

    @property
    def coordinates(self) -> int:
        return self.z.values.shape[1]

    @property
    def device(self) -> torch.device:
        return self.z.values.device

    @property
    def is_plain(self) -> bool:
        """Whether code other than torch's may take the points. Torch reports what is wrong."""
        return self.x.is_plain and self.z.is_plain and self.x.values.shape[1] == self.coordinates

    @cached_property
    def sampled_distances(self) -> Tensor:
        return self.x.sampled_distances(self.z)


def untransformed(term: Kernel, request: Request) -> tuple[Kernel, Request]:
    """A term without its transforms, and the request on the points that it then sees."""
    while type(term) is Transformed:
        request = _transformed(term, request)
        term = term.kernel
    return term, request


def _transformed(kernel: Transformed, request: Request) -> Request:
    def mapped(points: Points) -> Points:
        key = ("transformed", kernel.transform)
        return points.derived(key, lambda: Points(kernel.transform(points.values)))

    z = mapped(request.z)
    return replace(request, x=z if request.is_symmetric else mapped(request.x), z=z)


class Operator(ABC):
    """The matrix K = k(x, z) of shape (m, n), which need not be in memory.

    A back end defines `matmul`, and whatever else it can do better than plain torch.

    Args:
        kernel: k.
        request: the points, and the use that the operator is prepared for.

    Example:
        >>> from spikecli.kernels import Dirac
        >>> from spikecli.operators import operator_for
        >>> x = Points(torch.tensor([[0.0], [1.0]], dtype=torch.float64))
        >>> operator_for(3 * Dirac(), Request(x, x)).matmul(x.values).tolist()
        [[0.0], [3.0]]
    """

    #: Whether it computes in float32.
    is_single = False
    #: How the last product was summed, for a run's metrics.
    summation = "pairs"

    def __init__(self, kernel: Kernel, request: Request) -> None:
        self.kernel, self.request = kernel, request

    @abstractmethod
    def matmul(self, coefficients: Tensor) -> Tensor:
        """K·C, from (n, k) to (m, k), both in float64."""

    def error(self, coefficients: Tensor) -> Tensor:
        """About the most (k,) that an entry of each column of K·C errs, or ∞ if that is unknown.

        Float64's own rounding is left out.
        """
        return coefficients.new_zeros(coefficients.shape[1])

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        """Add weight·K[index] to `matrix`."""
        x, z = self.request.x.values[index], self.request.z.values
        for rows, columns in pair_blocks(x, z):
            matrix[rows, columns].add_(evaluate(self.kernel, x[rows], z[columns]), alpha=weight)

    def add_groups(self, groups: Tensor, weight: float, matrices: Tensor) -> None:
        """Add weight·K[group, group] to `matrices` (g, k, k), for each row of `groups` (g, k)."""
        matrices.add_(group_matrices(self.kernel, self.request.z.values[groups]), alpha=weight)

    def groups(self, groups: Tensor) -> Tensor:
        """The blocks (g, k, k) of a symmetric matrix within the groups of indices (g, k)."""
        matrices = self._zeros(*groups.shape, groups.shape[1])
        self.add_groups(groups, 1.0, matrices)
        return matrices

    def rows(self, index: Tensor) -> Tensor:
        """K[index], from (r,) to (r, n)."""
        return self._entries(index, len(index))

    def dense(self) -> Tensor:
        """K itself, made with no temporary of its size."""
        return self._entries(ALL, len(self.request.x))

    def _entries(self, index: slice | Tensor, count: int) -> Tensor:
        matrix = self._zeros(count, len(self.request.z))
        self.add_rows(index, 1.0, matrix)
        return matrix

    def _zeros(self, *shape: int) -> Tensor:
        if self.request.device.type == "cpu":
            # NumPy asks for huge pages, and zeroes them on their first use.
            return torch.from_numpy(np.zeros(shape))
        return torch.zeros(shape, dtype=torch.float64, device=self.request.device)


ALL = slice(None)


class Offer(NamedTuple):
    """A back end's way to meet a request, and what it would take.

    Times are nominal nanoseconds, of which only the ratios matter. They are about the
    true ones on one core with AVX-512.

    Args:
        name: the back end's name.
        setup: the time that is spent once.
        product: the time of one product, or of all the entries if those are asked for.
        build: makes the operator, or gives None if the way turns out not to serve.
        memory: the bytes that the operator keeps, beyond those that are linear in m + n.
    """

    name: str
    setup: float
    product: float
    build: Callable[[], Operator | None]
    memory: float = 0.0

    def cost(self, request: Request) -> float:
        return self.setup + request.products * self.product


#: A back end is one function, from a kernel's term and a request to an offer if it has one.
Backend = Callable[[Kernel, Request], Offer | None]
