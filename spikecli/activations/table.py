"""An expensive activation as cubic pieces, with the error of that replacement measured."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy  # Its subpackages load on first use.
import torch
from torch import Tensor

from spikecli.activations.base import Activation, Details, Elementwise
from spikecli.core.checks import NonNegative, Positive
from spikecli.core.errors import NumericalError
from spikecli.core.model import Split
from spikecli.core.progress import task

TOLERANCE = 1e-5
_RADIANS_IN_A_CELL = 0.2
_FEWEST_CELLS = 1024
_REFINEMENTS = 3
_NEARBY_CELLS = 64


@dataclass(frozen=True, eq=False)
class Tabulated(Activation):
    """A cubic spline on equal cells of [−reach, reach], and constant beyond.

    Args:
        pieces: (cells, 4), the coefficients of 1, t, t² and t³, with t running from 0 to 1 across
            a cell. The number of cells is even.
        signal_pieces: the same for the signal part, on cells of its own.
        reach: the end of the table.
        error: the largest miss at the cells' midpoints, where a spline errs most, relative to the
            function's size.

    Example:
        >>> from spikecli.activations import Sine
        >>> sine, z = Sine(gamma=0.1), torch.linspace(-2, 2, 9)
        >>> bool((Tabulated.of(sine, reach=2.0)(z) - sine(z)).abs().max() < 1e-5)
        True
    """

    pieces: Tensor
    signal_pieces: Tensor
    reach: Positive
    error: NonNegative

    bias_free: ClassVar[bool] = True

    @classmethod
    def of(cls, activation: Activation, reach: float) -> Self:
        """The table of `activation` on [−reach, reach], refined until its error is at most 1e-5."""
        cells = max(_FEWEST_CELLS, math.ceil(2 * reach * activation.frequency / _RADIANS_IN_A_CELL))
        with task("Tabulating the activation"):
            pieces, error = _spline(activation, reach, cells)
            signal_pieces, signal_error = _spline(activation.signal, reach, cells)
        return cls(pieces, signal_pieces, reach, max(error, signal_error))

    @property
    def frequency(self) -> float:
        return _RADIANS_IN_A_CELL * len(self.pieces) / (2 * self.reach)

    def __call__(self, z: Tensor) -> Tensor:
        return self._look_up("pieces", z)

    def signal(self, z: Tensor) -> Tensor:
        return self._look_up("signal_pieces", z)

    def split(self, z: Tensor) -> Split:
        return Split(self.signal(z), self._look_up("spike_pieces", z))

    @cached_property
    def spike_pieces(self) -> Tensor:
        """The pieces of φ less its signal. Subtracting in float64 keeps a tiny spike's digits."""
        cells = math.lcm(len(self.pieces), len(self.signal_pieces))
        return _subdivided(self.pieces, cells) - _subdivided(self.signal_pieces, cells)

    def details(self) -> Details:
        return {"table_error": self.error}

    def _look_up(self, name: str, z: Tensor) -> Tensor:
        # Converting the table anew in each training step would cost more than the look-up.
        copies = self.__dict__.setdefault("_copies", {})
        if (key := (name, z.dtype, z.device)) not in copies:
            copies[key] = getattr(self, name).to(z)
        pieces, half = copies[key], len(copies[key]) // 2
        # Counting cells from 0 and not from the left end keeps the digits of a small z.
        position = (z * (half / self.reach)).clamp(-half, half)
        cell = position.detach().nan_to_num().floor().clamp(max=half - 1)
        t = position - cell
        c0, c1, c2, c3 = torch.nn.functional.embedding(cell.long() + half, pieces).unbind(-1)
        return c0.addcmul(t, c1.addcmul(t, c2.addcmul(t, c3)))


def _subdivided(pieces: Tensor, cells: int) -> Tensor:
    """The same spline as (cells, 4), where `cells` is a multiple of the cells that it has."""
    parts = cells // len(pieces)
    t = torch.arange(parts).to(pieces) / parts
    c0, c1, c2, c3 = pieces[..., None].unbind(dim=1)
    taylor = (
        c0 + t * (c1 + t * (c2 + t * c3)),
        (c1 + t * (2 * c2 + 3 * t * c3)) / parts,
        (c2 + 3 * t * c3) / parts**2,
        c3.expand(-1, parts) / parts**3,
    )
    return torch.stack(taylor, dim=-1).reshape(cells, 4)


def _spline(function: Elementwise, reach: float, cells: int) -> tuple[Tensor, float]:
    """Pieces for an even number of cells, at least `cells`, that meet the tolerance."""
    cells += cells % 2
    for _ in range(_REFINEMENTS):
        z = torch.linspace(-reach, reach, 2 * cells + 1, dtype=torch.float64)
        values = function(z).numpy()
        knots, midpoints = values[::2], values[1::2]
        spline = scipy.interpolate.CubicSpline(np.arange(cells + 1), knots)
        # A series can be huge in the tails, which must not excuse an error near 0.
        nearby = scipy.ndimage.maximum_filter1d(np.abs(midpoints), _NEARBY_CELLS)
        central = np.abs(values[z.abs().numpy() <= 1]).max()
        size = np.maximum(nearby, max(central, np.finfo(np.float32).tiny))
        error = float((np.abs(spline(np.arange(cells) + 0.5) - midpoints) / size).max())
        if error <= TOLERANCE:
            return torch.from_numpy(spline.c[::-1].T.copy()), error
        cells *= 2
    raise NumericalError(
        f"A table of this activation with {cells // 2:,} cells errs by {error:.2g}, and a network "
        f"needs {TOLERANCE:g}. Use activation.signs=bialternating, or a larger gamma."
    )
