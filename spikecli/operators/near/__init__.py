"""Sums over the close pairs: of what a smooth approximation misses, or of a kernel that ends."""

from spikecli.operators.near.plan import offer

__all__ = ["offer"]
