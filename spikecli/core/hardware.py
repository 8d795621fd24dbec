"""The threads that a job computes on."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import psutil
import torch
from threadpoolctl import threadpool_limits

from spikecli.core import cgroups
from spikecli.core.devices import CPU

_kept = threading.local()

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_POINTS_PER_TASK, _TASKS_PER_THREAD = 4096, 8

# Torch sets up its vector functions (MKL's exp, log, sin, …) on the first call to any of them. If
# threads race to be first, one of them may compute its share to eight digits alone.
torch.ones(1, dtype=torch.float64, device=CPU).exp()


def usable_cores() -> int:
    """The cores that this process may run on, and that any CPU quota lets it keep busy."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cpu_quota()))


def auto_threads(cores: int) -> int:
    """What threads=auto means for a job with these cores: all, or fewer by OMP_NUM_THREADS.

    That variable is for each process, so it applies after the cores are shared among workers.
    Of a list, such as 4,2, the first number is for the outermost threads.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Within this context torch, BLAS and `map_threads` all use `count` threads."""
    with _torch_threads(count), threadpool_limits(count, user_api="blas"):
        yield


def task_count(points: int = sys.maxsize) -> int:
    """Into how many pieces to cut the work on so many points, for `map_threads`.

    More pieces keep the threads more evenly busy, but each takes time to hand out. Without
    `points`, the work is taken to be ample.
    """
    threads = torch.get_num_threads()
    return threads * min(max(points // (_POINTS_PER_TASK * threads), 1), _TASKS_PER_THREAD)


def map_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Apply `work`, which should release the GIL, on as many threads as torch uses."""
    items = list(items)
    if len(items) == 1:
        return [work(items[0])]
    pool = _pool()
    futures = [pool.submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        # An error or Ctrl-C must not wait for the queue.
        wait([future for future in futures if not future.cancel()])


def _pool() -> ThreadPoolExecutor:
    """The calling thread's own workers, kept because starting them takes as long as a small task.

    A shared pool could wait for itself. A forked process inherits none of its threads.
    """
    purpose = os.getpid(), torch.get_num_threads()
    if getattr(_kept, "purpose", None) != purpose:
        _kept.purpose, _kept.pool = purpose, ThreadPoolExecutor(torch.get_num_threads())
    return _kept.pool


def serial_if(is_brief: bool) -> AbstractContextManager[None]:
    """Keep brief torch work between calls of `map_threads` on this thread.

    Torch's workers spin for milliseconds after their last job, on cores that the next call needs.
    """
    return _torch_threads(1 if is_brief else torch.get_num_threads())


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
