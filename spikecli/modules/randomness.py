"""Torch's layers draw from global generators, which are seeded for a while and put back."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# Fits on several threads, as in a scikit-learn search, would otherwise take each other's numbers.
_GENERATORS = threading.RLock()


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Within this context, torch's random numbers on the CPU and on `device` follow from `rng`.

    So do those of `numpy.random` and `random`, from which a user's layer may draw as well.
    """
    seed, cards = int(rng.integers(2**63)), [device] if device.type == "cuda" else []
    with _GENERATORS, torch.random.fork_rng(cards, device_type="cuda"):
        of_numpy, of_python = np.random.get_state(), random.getstate()
        try:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed every card.
            if cards:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)
