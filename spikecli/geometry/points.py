"""A set of points that keeps what has been worked out about it, such as its k-d tree."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import torch
from numpy import ndarray
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.core.parts import state_of
from spikecli.geometry.distances import FEW_COORDINATES, distances, evenly_spaced

Value = TypeVar("Value")

# A squared norm may miss 1 by the few roundings that normalising leaves, and no more.
_OFF_SPHERE = 1e-15


class Points:
    """The rows of `values` (n, D), which must not change while this object lives."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self._derived: dict[Hashable, Any] = {}

    @staticmethod
    def of(points: "Tensor | Points") -> "Points":
        return points if isinstance(points, Points) else Points(points)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Points, (self.values,)

    def derived(self, key: tuple[Any, ...], compute: Callable[[], Value]) -> Value:
        """`compute()`, kept under the state of `key`, if that can be told."""
        try:
            state = state_of(key)
        except TypeError:
            return compute()
        if state not in self._derived:
            self._derived[state] = compute()
        return self._derived[state]

    @property
    def has_few_coordinates(self) -> bool:
        return self.values.shape[1] <= FEW_COORDINATES

    @cached_property
    def is_plain(self) -> bool:
        """Whether code other than torch's may take them: finite float64, with no gradient."""
        x = self.values
        is_float64 = x.dtype == torch.float64 and not x.requires_grad
        return is_float64 and x.numel() > 0 and bool(x.sum().isfinite())

    @cached_property
    def is_on_sphere(self) -> bool:
        x = self.values
        return bool(((torch.einsum("ij,ij->i", x, x) - 1).abs() <= _OFF_SPHERE).all())

    @cached_property
    def centre(self) -> Tensor:
        return self.values.mean(dim=0)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.values.cpu().numpy(), balanced_tree=False)

    @cached_property
    def line(self) -> tuple[ndarray, ndarray]:
        """The order (n,) of the first coordinates, and their values in that order."""
        firsts = self.values[:, 0].numpy(force=True)
        order = firsts.argsort()
        return order, firsts[order]

    def extent(self, other: "Points") -> float:
        """A bound on the distance between any of these points and any of the other's."""
        return self._radius + other._radius + float((self.centre - other.centre).norm())

    def sampled_distances(self, other: "Points") -> Tensor:
        """The distances of some 60,000 pairs of one point from each set, flat and on the CPU."""

        def sample() -> Tensor:
            # The counts are primes, so that points on a grid are not sampled in step with it.
            x, z = evenly_spaced(self.values, 61), evenly_spaced(other.values, 1021)
            return distances(x, z).cpu().ravel()

        return self.derived(("sampled distances",), sample) if other is self else sample()

    @cached_property
    def _radius(self) -> float:
        return float(distances(self.values, self.centre[None]).max())
