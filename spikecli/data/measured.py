"""What files and images share: a fixed stock of rows, from which each draw takes its own."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from spikecli.core.checks import Count, Rule
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Source
from spikecli.data.noise import FlipNoise
from spikecli.data.sample import Rows, Sample
from spikecli.data.splitting import choose_test_rows, random_order
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Units

Fraction = Annotated[float, Rule("at least 0 and below 1", lambda value: 0 <= value < 1)]


class HeldOut(NamedTuple):
    """The share of rows to test on. `groups` (n,) numbers the distinct inputs."""

    fraction: float
    groups: np.ndarray


class Stock(NamedTuple):
    """All that the draws share.

    `samples` turns a draw's training and test rows into samples, with the training rows' units.
    """

    rows: Rows
    test: Rows | HeldOut
    samples: Callable[[Rows, Rows, Task], tuple[Sample, Sample, Units]]


@dataclass(frozen=True, kw_only=True)
class Measured(Source):
    """Rows that are read once, and then split, thinned and mislabelled for each draw.

    Args:
        n_train: the size of a random subset of the training rows; None takes all. A larger
            subset holds the smaller ones, and classes keep their shares.
        n_test: the same for the test rows.
        task: whether the targets are numbers or classes.
        noise: flips some of the training labels that remain.
    """

    n_train: Count | None = None
    n_test: Count | None = None
    task: Task = field(default_factory=Regression)
    noise: FlipNoise | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise is not None:
            self.noise.check(self.task)

    def load(self, draw: Draw) -> Dataset:
        train, test, samples_of = self._stock
        if isinstance(test, HeldOut):
            is_test = choose_test_rows(test.groups, test.fraction, draw.rng("test rows"), train.y)
            train, test = (train.take(np.flatnonzero(side)) for side in (~is_test, is_test))
        train, test = self.subset(train, "train", draw), self.subset(test, "test", draw)
        task = Classification.of(train.y) if isinstance(train.y, np.ndarray) else self.task
        data = Dataset(*samples_of(train, test, task), draw, self.dimension)
        return data if self.noise is None else self.noise.apply(data)

    def on_rows_of(self, other: Self) -> Self:
        """This source on the rows that `other` has read, which differs in `n_test` or `noise`."""
        shared = copy.copy(self)
        vars(shared)["_stock"] = other._stock
        return shared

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
    def _read_stock(self) -> Stock:
        """Read and check the data."""

    @cached_property
    def _stock(self) -> Stock:
        return self._read_stock()
