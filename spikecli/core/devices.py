"""From the key `device` to the device that a piece of work is done on."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

import torch

from spikecli.core.cards import cards_in_turn, describe_cards, fault_of
from spikecli.core.errors import InputError, SettingError, warn

CPU = torch.device("cpu")

#: A device, or "auto" for whichever should be quicker for the work at hand.
Device = torch.device | Literal["auto"]

# The nominal nanoseconds for starting CUDA, loading its libraries and compiling with Triton.
CARD_STARTUP = 2e9
# A card's times are estimates, so it must promise to be this many times as quick.
_LEAST_GAIN = 2
# The CPU's nominal times are for one thread. Beyond 16, memory sets the pace.
_MOST_USEFUL_THREADS = 16

_used: ContextVar[list[torch.device] | None] = ContextVar("used_devices", default=None)


def parse_device(name: str) -> Device:
    """`auto`, `cpu`, `cuda` or `cuda:<index>`, if this machine has it. No card is started."""
    if name == "auto":
        return "auto" if torch.cuda.device_count() else CPU
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SettingError("device", name, "'auto', 'cpu', 'cuda' or 'cuda:<index>'")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise _unavailable(device, describe_cards())
    return device


def choose_device(
    asked: Device, time_on: Callable[[torch.device], float] | None = None
) -> torch.device:
    """The device for one piece of work, which `noting_devices` then lists.

    Args:
        asked: what the user asked for. `cuda` without an index is this process's own card.
        time_on: the work's nominal nanoseconds on a device, or ∞ if it cannot be done there.
            Without it, "auto" takes any card that works.

    Raises:
        InputError: if a card was asked for, and cannot compute.
    """
    device = _quicker(time_on) if asked == "auto" else _working(torch.device(asked))
    if (used := _used.get()) is not None and device not in used:
        used.append(device)
    return device


@contextmanager
def noting_devices() -> Iterator[list[torch.device]]:
    """List the devices that are chosen within this context, or within the one around it."""
    outer = _used.get()
    used = [] if outer is None else outer
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def _quicker(time_on: Callable[[torch.device], float] | None) -> torch.device:
    if not (cards := cards_in_turn()):
        return CPU
    if time_on is not None:
        speed = min(torch.get_num_threads(), _MOST_USEFUL_THREADS)
        to_beat = time_on(CPU) / speed / _LEAST_GAIN - CARD_STARTUP
        if to_beat <= 0:
            return CPU
    for card in cards:
        if fault := fault_of(card):
            warn(f"device=auto leaves out {card}, on which torch cannot compute: {fault}")
        else:
            return card if time_on is None or time_on(card) < to_beat else CPU
    return CPU


def _working(device: torch.device) -> torch.device:
    if device.type != "cuda":
        return device
    card = device if device.index is not None else next(iter(cards_in_turn()), device)
    if fault := fault_of(card):
        raise _unavailable(device, f"torch {torch.__version__} cannot compute on {card} ({fault})")
    return card


def _unavailable(device: torch.device, cause: str) -> InputError:
    return InputError(f"device={device} is not available: {cause}. Use device=cpu or device=auto.")
