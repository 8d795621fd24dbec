"""Products on S¹ and S² of the kernels that depend on the angle, from harmonics and close pairs."""

from spikecli.operators.sphere.plan import offer

__all__ = ["offer"]
