"""Independent random streams that depend on the seed, the repeat and their purpose alone."""

from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """One draw of everything random. It is made on the CPU, so every device sees the same.

    Args:
        seed: the run's seed.
        repeat: the number of the repeat, from 0.

    Example:
        >>> Draw(1).rng("noise").random() == Draw(1).rng("noise").random()
        True
        >>> Draw(1).rng("noise").random() == Draw(1).rng("inputs").random()
        False
    """

    seed: int = 0
    repeat: int = 0

    def rng(self, purpose: str) -> np.random.Generator:
        """The stream for one purpose, such as "train noise", which no other purpose disturbs."""
        key = (self.repeat, *purpose.encode())
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))
