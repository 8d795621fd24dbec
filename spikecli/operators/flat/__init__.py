"""Products of radial kernels in 2 and 3 coordinates in time n·log n, by a multilevel Ewald sum.

A kernel is split into a smooth part, which a grid and the FFT sum, and a correction for close
pairs. Where points are so crowded that too many pairs are close, the correction is split in turn,
on a finer grid that covers those points alone. A patch of the sphere is projected to the plane.
"""

from spikecli.operators.flat.plan import offer

__all__ = ["offer"]
