"""The CUDA cards of this machine: which work, how quick each is, and which is this process's."""

import multiprocessing
import os
import re
from typing import NamedTuple

import torch

# The float64 units in a multiprocessor, by compute capability. All other cards have about 2.
_FLOAT64_UNITS = {(6, 0): 32, (7, 0): 32, (8, 0): 32, (9, 0): 64, (10, 0): 64}
_H100_MULTIPROCESSORS, _H100_FLOAT64_UNITS, _FEW_UNITS = 132, 64, 2


class Slowdown(NamedTuple):
    """How many times as long as on an H100 work takes, in float32 (or memory) and in float64."""

    single: float
    double: float


def slowdown(device: torch.device) -> Slowdown:
    """By the card's count of multiprocessors and of float64 units. It is 1 for the CPU."""
    if device.type != "cuda":
        return Slowdown(1.0, 1.0)
    card = torch.cuda.get_device_properties(device)
    single = _H100_MULTIPROCESSORS / card.multi_processor_count
    units = _FLOAT64_UNITS.get((card.major, card.minor), _FEW_UNITS)
    return Slowdown(single, single * _H100_FLOAT64_UNITS / units)


def fault_of(card: torch.device) -> str | None:
    """Why torch cannot compute on this card, or None if a small float64 factorisation is right.

    Torch also lists cards that it has no code for, and those that another process has taken.
    """
    try:
        root = torch.tensor([[2.0, 0.0], [1.0, 3.0]], dtype=torch.float64, device=card)
        miss = float((torch.linalg.cholesky(root @ root.T) - root).abs().max())
    except Exception as error:  # Torch's failures have no common class.
        return str(error).strip().partition("\n")[0] or repr(error)
    return None if miss < 1e-12 else f"a small factorisation there is wrong by {miss:.3g}"


def cards_in_turn() -> list[torch.device]:
    """All the cards, from this process's own on. Each of joblib's workers starts at another."""
    count = torch.cuda.device_count()
    worker = re.fullmatch(r"LokyProcess-(\d+)", multiprocessing.current_process().name)
    if count == 1:
        return [torch.device("cuda")]
    if worker:
        first = int(worker[1]) - 1
    else:  # Asking for the current card would start CUDA.
        first = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return [torch.device("cuda", (first + step) % count) for step in range(count)]


def describe_cards() -> str:
    """How many cards torch finds, and what limits that."""
    if not torch.backends.cuda.is_built():
        limit = ", as it is a build without CUDA"
    elif (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        limit = f", with CUDA_VISIBLE_DEVICES={visible!r}"
    else:
        limit = ""
    return f"torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices here{limit}"
