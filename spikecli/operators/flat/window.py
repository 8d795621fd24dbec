"""The Kaiser–Bessel window by which a point acts on the nodes of a grid, and reads them.

Lengths are in cells of the grid. With w nodes, φ(u) ∝ I₀(β·√(1 − (2u/w)²)) for |u| ≤ w/2. Its
transform is ∝ sinh(a)/a with a² = β² − (ξw/2)², and beyond ξ = 2β/w all but e^(−β) of it is gone.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1
from scipy.special import i0e

# The transform ends at this multiple of the grid's highest frequency. A wider one aliases the high
# frequencies more, and the low ones less.
_BAND = 1.44 * math.pi


@dataclass(frozen=True)
class Window:
    """φ on `width` nodes, with the integral 1."""

    width: int

    def __call__(self, u: ndarray) -> ndarray:
        beta, square = _BAND * self.width / 2, (2 * u / self.width) ** 2
        root = np.sqrt(1 - square)
        return 2 * beta / self.width * i0e(beta * root) * self._envelope(square, root)

    def transform(self, frequencies: ndarray) -> ndarray:
        """φ̂(ξ), and beyond the band the height of its ripples."""
        square = ((frequencies / _BAND) ** 2).clip(max=1 - 1e-15)
        root = np.sqrt(1 - square)
        return -np.expm1(-_BAND * self.width * root) / root * self._envelope(square, root)

    def aliasing(self, frequencies: ndarray) -> ndarray:
        """About the share by which the grid misses a wave of each frequency up to π."""
        return self.transform(2 * math.pi - frequencies) / self.transform(frequencies)

    @cached_property
    def pieces(self) -> ndarray:
        """Polynomials (terms, width), highest first, that give a point's weights.

        For a point at p, the variable is 2(p − ⌊p⌋) − 1, and node ⌊p⌋ − width/2 + 1 comes first.
        """
        places, nodes = chebpts1(64), np.arange(self.width) - self.width / 2 + 1
        values = self(nodes - (1 + places[:, None]) / 2)
        powers = np.vander(places, self.width)
        pieces = np.linalg.lstsq(powers, values)[0]
        return pieces + np.linalg.lstsq(powers, values - powers @ pieces)[0]

    @cached_property
    def taper(self) -> ndarray:
        """A step from 1 down to 0, over the nodes that the grid needs to follow it exactly."""
        nodes = 7 * self.width // 4
        slopes = self(((np.arange(nodes) + 0.5) / nodes - 0.5) * self.width)
        return slopes[::-1].cumsum()[::-1] / slopes.sum()

    def _envelope(self, square: ndarray, root: ndarray) -> ndarray:
        """e^(β·root)/(2·sinh β), without the digits that a large exponent would lose."""
        beta = _BAND * self.width / 2
        return np.exp(-beta * square / (1 + root)) / -math.expm1(-2 * beta)
