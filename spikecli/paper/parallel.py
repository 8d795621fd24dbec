"""The paper's entries in several processes, since plots and small fits leave other cores idle."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from joblib import Parallel, delayed

from spikecli.core.devices import CPU
from spikecli.core.hardware import usable_cores
from spikecli.core.memory import free_bytes
from spikecli.core.portable import peak_bytes
from spikecli.paper.catalogue import THEOREMS, Entry
from spikecli.paper.heatmaps import sharing

Made = TypeVar("Made")

# Beyond this many processes, all would wait for the longest entry, which more threads shorten.
_MOST_PROCESSES = 4
_BYTES_FOR_A_PROCESS = 2e9
# Figure I.16 takes its numbers from the work on Figure I.15, so one process makes both.
_MADE_WITH = {"figI16": "figI15"}
# The long entries start first, so that short ones fill the end.
_LONG = (
    *("figI4", "theoremG5", "figI15", *THEOREMS, "fig1"),
    *("convolutional", "one_kernel", "depth", "depth_width", "covariance_tail"),
)


class Processes:
    """Makes entries side by side, and notes the memory that this takes.

    Args:
        count: the most processes, or None for what the cores and the free memory suggest.
    """

    def __init__(self, count: int | None) -> None:
        affordable = int(free_bytes(CPU) / _BYTES_FOR_A_PROCESS)
        self._count = count or max(1, min(usable_cores(), _MOST_PROCESSES, affordable))
        self._peaks: dict[int, int] = {}

    def map(self, make: Callable[[Entry, int], Made], entries: list[Entry]) -> Iterator[Made]:
        """`make(entry, cores)` for each entry, in the order in which they finish."""
        groups = _groups(entries)
        count = min(self._count, len(groups))
        cores = max(1, usable_cores() // count)
        if count == 1:
            with sharing():
                yield from (make(entry, cores) for entry in entries)
            return
        pool = Parallel(count, "loky", "generator_unordered", batch_size=1)
        for made, process, peak in pool(delayed(_make)(make, group, cores) for group in groups):
            self._peaks[process] = peak
            yield from made

    @property
    def others_bytes(self) -> int:
        """The sum of the highest peaks, of as many other processes as can run at once."""
        return sum(sorted(self._peaks.values())[-self._count :])


def _groups(entries: list[Entry]) -> list[list[Entry]]:
    groups: dict[str, list[Entry]] = {name: [] for name in _LONG}
    for entry in entries:
        groups.setdefault(_MADE_WITH.get(entry.name, entry.name), []).append(entry)
    return [group for group in groups.values() if group]


def _make(
    make: Callable[[Entry, int], Made], group: list[Entry], cores: int
) -> tuple[list[Made], int, int]:
    with sharing():
        return [make(entry, cores) for entry in group], os.getpid(), peak_bytes()
