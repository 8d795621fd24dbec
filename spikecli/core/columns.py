"""Targets and coefficients are (n, k) inside. A vector comes back only where a vector went in."""

from torch import Tensor


def as_columns(values: Tensor) -> Tensor:
    """A view (n, k) of values (n,) or (n, k)."""
    return values[:, None] if values.ndim == 1 else values


def shaped_like(columns: Tensor, given: Tensor) -> Tensor:
    """`columns` (m, k) as a vector (m,) if `given` is one, and otherwise as they are."""
    return columns[:, 0] if given.ndim == 1 else columns
