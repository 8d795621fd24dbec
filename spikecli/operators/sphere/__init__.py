"""Products of radial kernels on S¹ and S² in time n^1.5, from harmonics and close pairs."""

from spikecli.operators.sphere.plan import offer

__all__ = ["offer"]
