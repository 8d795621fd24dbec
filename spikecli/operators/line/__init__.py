"""Products on a line or on the unit circle in linear time, by the fast multipole method.

The line is halved again and again. Between two intervals that do not touch, a kernel is as a rule
a short Chebyshev series in both points, to float64's rounding. Only the pairs in neighbouring
intervals of a few points each are summed one by one.

An interpolant's coefficients are huge here, with opposite signs on close points. They cancel in an
interval's moments before any approximation is made, so they cost less than a plain sum's rounding.
"""

from spikecli.operators.line.plan import is_on_line, offer

__all__ = ["is_on_line", "offer"]
