"""What the benchmarks share: timing in a process of its own, and judging against a target."""

import argparse
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from spikecli.core.portable import escape_unprintable, peak_bytes


class Timing(NamedTuple):
    """What the work gave, its least time, and the peak memory of its process."""

    answer: Any
    seconds: float
    gigabytes: float


def timed(work: Callable[[], Any], repeats: int = 5, patience: float = 10) -> Timing:
    """Do the work `repeats` times, unless it has used up `patience` seconds."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return Timing(answer, min(times), peak_bytes() / 1e9)


def in_new_process(work: Callable[..., Timing], *arguments: Any) -> Timing:
    """So that the peak memory is the work's own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def show(name: str, timing: Timing, note: str = "") -> None:
    print(f"  {name:<30}{timing.seconds:8.2f} s{timing.gigabytes:7.2f} GB   {note}", flush=True)


def judge(what: str, value: float, least: float = -math.inf, most: float = math.inf) -> bool:
    is_met, target = least <= value <= most, f"≤ {most:g}" if most < math.inf else f"≥ {least:g}"
    print(f"  {'met   ' if is_met else 'MISSED'} {what}: {value:.3g} (target {target})", flush=True)
    return is_met


def parse_cases(parser: argparse.ArgumentParser, names: Iterable[str]) -> argparse.Namespace:
    """The command line, whose `cases` are among the names, and empty for the usual ones."""
    escape_unprintable()
    listed = ", ".join(names)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"of {listed}; none means the usual ones"
    )
    flags = parser.parse_args()
    if unknown := [name for name in flags.cases if name not in names]:
        parser.error(f"there is no case {unknown[0]}: choose from {listed}")
    return flags


def conclude(missed: list[str]) -> int:
    """Say which cases missed a target, and give the exit status."""
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery case that ran met its targets.")
    return int(bool(missed))
