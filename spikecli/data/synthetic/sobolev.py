"""A target that is as rough as its smoothness allows, everywhere on its domain."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Index, Positive, at_most
from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw
from spikecli.data.synthetic.targets import Target

WAVES_PER_OCTAVE = 8
# At the highest frequency, 1e9, a wave's phase still has seven digits.
_OCTAVES = 30


class Waves(NamedTuple):
    """Σⱼ aⱼ·cos(ωⱼ·uⱼ·x + φⱼ), with unit `directions` u (J, D) and the rest of shape (J,)."""

    amplitudes: np.ndarray
    frequencies: np.ndarray
    directions: np.ndarray
    phases: np.ndarray


@dataclass(frozen=True)
class Sobolev(Target):
    """Σⱼ aⱼ·cos(ωⱼ·uⱼ·x + φⱼ), with ωⱼ = 2^(j/8), aⱼ ∝ ωⱼ^(−s) and Σ aⱼ²/2 = 1.

    The directions uⱼ and the phases φⱼ are random. Frequencies above ω hold a share ω^(−2s) of its
    squared norm. So it lies in H^t for every t < s and for no other, on a sphere and on any domain
    with an interior. That holds down to wavelengths of 1e-8: the sum ends at the frequency 1e9.

    Args:
        smoothness: s.
        seed: fixes the directions and phases. The run's own seed does not change the target.

    Example:
        >>> x = torch.zeros(5, 3, dtype=torch.float64)
        >>> tuple(Sobolev(1.5)(x).shape)
        (5,)
    """

    smoothness: Annotated[Positive, at_most(100)] = 1.0
    seed: Index = 0

    def __call__(self, x: Tensor) -> Tensor:
        amplitudes, frequencies, directions, phases = map(x.new_tensor, self.waves(x.shape[1]))
        vectors, values = frequencies * directions.T, x.new_empty(len(x))
        for rows in row_blocks(len(x), len(phases), x.device):
            values[rows] = torch.addmm(phases, x[rows], vectors).cos() @ amplitudes
        return values

    def waves(self, coordinates: int) -> Waves:
        """The terms of the sum, for inputs with so many coordinates."""
        return _waves(self.smoothness, self.seed, coordinates)


@lru_cache(maxsize=8)
def _waves(smoothness: float, seed: int, coordinates: int) -> Waves:
    count, draw = WAVES_PER_OCTAVE * _OCTAVES, Draw(seed)
    frequencies = 2 ** (np.arange(count) / WAVES_PER_OCTAVE)
    amplitudes = frequencies**-smoothness
    amplitudes *= math.sqrt(2) / np.linalg.norm(amplitudes)
    directions = draw.rng("wave directions").standard_normal((count, coordinates))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    phases = draw.rng("wave phases").uniform(0, math.tau, count)
    return Waves(amplitudes, frequencies, directions, phases)
