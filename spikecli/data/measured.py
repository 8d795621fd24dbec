"""What files and images share: rows that are read once, from which each draw takes its own."""

import os
import time
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from spikecli.core.checks import Count, Rule
from spikecli.core.errors import InputError, held_notes, note, warn
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Source
from spikecli.data.names import listed
from spikecli.data.sample import Rows, Sample
from spikecli.data.splitting import random_order, split
from spikecli.data.synthetic.noise import FlipNoise
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Units

Fraction = Annotated[float, Rule("at least 0 and below 1", lambda value: 0 <= value < 1)]


class Pool(NamedTuple):
    """All that the draws share: the rows, and the test rows or the share of rows to hold out.

    `samples` turns a draw's training and test rows into a task's samples and units.
    """

    rows: Rows
    test: Rows | float
    samples: Callable[[Rows, Rows, Task], tuple[Sample, Rows, Units]]

    @property
    def pictures(self) -> list[Path]:
        """The files that the rows name."""
        both = (rows for rows in (self.rows, self.test) if isinstance(rows, Rows))
        cells = (rows.contents.to_numpy().ravel() for rows in both if rows.contents is not None)
        return [cell for cell in chain.from_iterable(cells) if isinstance(cell, Path)]


class _Reading(NamedTuple):
    """A pool, and what was said in reading it, which concerns every run that uses it."""

    pool: Pool
    notes: list[str]
    cautions: list[warnings.WarningMessage]


_last_reading: dict[str, _Reading] = {}
# The coarsest clock of a file system, in seconds. A file that is newer may change again unseen.
_CLOCK_STEP = 2
_PATH_KEYS = ("path", "test_path")


@dataclass(frozen=True, kw_only=True)
class Measured(Source):
    """Rows that are read once, and then split, thinned and mislabelled for each draw.

    Args:
        n_train: the size of a random subset of the training rows; None takes all. A larger
            subset holds the smaller ones, and classes keep their shares.
        n_test: the same for the test rows.
        task: whether the targets are numbers or classes; None leaves that to the targets.
        noise: flips some of the training labels that remain.
    """

    n_train: Count | None = None
    n_test: Count | None = None
    task: Task | None = None
    noise: FlipNoise | None = None

    def __post_init__(self) -> None:
        for key in _PATH_KEYS:
            if isinstance(value := getattr(self, key, None), os.PathLike):
                object.__setattr__(self, key, os.fspath(value))
        super().__post_init__()
        if self.noise is not None and self.task is not None:
            self.noise.check(self.task)

    @property
    def known_task(self) -> Task:
        if self.task is not None:
            return self.task
        return Classification() if isinstance(self._read.pool.rows.y, np.ndarray) else Regression()

    def load(self, draw: Draw) -> Dataset:
        (train, test, samples_of), notes, cautions = self._read
        for message in notes:
            note(message)
        for caution in cautions:
            warnings.warn(caution.message, stacklevel=1)
        if not isinstance(test, Rows):
            train, test = map(train.take, split(train, test, draw))
        train, test = self.subset(train, "train", draw), self.subset(test, "test", draw)
        task = Classification.of(train.y) if isinstance(train.y, np.ndarray) else Regression()
        sample, test, units = samples_of(train, test, task)
        if test.y is None:
            data = Dataset(sample, sample.take(slice(0)), units, draw, self.dimension, test)
        else:
            data = Dataset(sample, task.sample(test), units, draw, self.dimension)
        if self.noise is None:
            return data
        self.noise.check(task)
        return self.noise.apply(data)

    def subset(self, rows: Rows, role: str, draw: Draw) -> Rows:
        """`n_train` or `n_test` of these rows, in their own order."""
        wanted, available = getattr(self, f"n_{role}"), len(rows.inputs)
        if wanted is None:
            return rows
        if wanted > available:
            raise InputError(
                f"dataset.n_{role}={wanted} is more than the {available:,} {role} rows there are."
            )
        order = random_order(available, rows.y, draw.rng(f"{role} subset"))
        return rows.take(np.sort(order[:wanted]))

    @abstractmethod
    def read_for(self, units: Units) -> Rows:
        """The rows that a model fitted in these units is to predict, with any answers."""

    @abstractmethod
    def _read_pool(self) -> Pool:
        """Read and check the data."""

    @cached_property
    def _read(self) -> _Reading:
        """The methods and jobs of one process share a reading while its files stay the same."""
        start = time.time()
        for key in _last_reading:
            if key == self._key(_last_reading[key].pool, start):
                return _last_reading[key]
        _last_reading.clear()  # Its memory is free before the next is read.
        with held_notes() as notes, warnings.catch_warnings(record=True, action="always") as caught:
            reading = _Reading(self._read_pool(), notes, caught or [])
        if (new_key := self._key(reading.pool, start)) is not None:
            _last_reading[new_key] = reading
        return reading

    def _key(self, pool: Pool, start: float) -> str | None:
        """All that a pool read at `start` depends on, or None if a change could go unseen."""
        options = self.arguments() | dict.fromkeys(("n_train", "n_test", "noise"))
        paths = [Path(path).expanduser() for key in _PATH_KEYS if (path := options.get(key))]
        files = [file for path in paths for file in (path, *path.rglob("*"))] + pool.pictures
        stamps = [
            (file.absolute(), (stat := file.stat()).st_size, max(stat.st_mtime, stat.st_ctime))
            for file in dict.fromkeys(files)
            if file.is_file()
        ]
        is_settled = all(changed < start - _CLOCK_STEP for *_, changed in stamps)
        is_whole = options.get("path") and is_settled
        # A table's relative paths may start in the working directory.
        return repr([type(self), options, Path.cwd(), stamps]) if is_whole else None


def with_overlap(test: Rows, groups: np.ndarray | None, what: str) -> Rows:
    """Test rows that know which of them repeat training rows. `groups` has theirs last."""
    count = len(test.inputs)
    if groups is None or not (is_seen := np.isin(groups[-count:], groups[:-count])).any():
        return test
    warn(
        f"{is_seen.sum():,} of the {count:,} {what} repeat training rows ({test.origins.name} "
        f"{listed(test.origins[is_seen].tolist())}), which an interpolant answers from memory. "
        "The metric that starts with unseen_ has the error on the others."
    )
    return replace(test, is_seen=is_seen)
