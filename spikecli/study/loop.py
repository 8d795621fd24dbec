"""The one loop: each draw is loaded once, fitted by every case that shares it, and measured."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from spikecli.core.checks import Count, Index, conform
from spikecli.core.errors import InputError
from spikecli.core.progress import task, track
from spikecli.core.result import Scalar
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Source
from spikecli.data.tasks import require_squarable
from spikecli.methods import Method
from spikecli.study.case import Case, Measure, is_same
from spikecli.study.scoring import Trial, score

Row = dict[str, Scalar]

NO_TEST_ROWS = "This experiment needs test rows: raise dataset.test_fraction above 0."


@dataclass(frozen=True, eq=False)
class Records:
    """All that is kept of a study's fits.

    Args:
        keys: the columns that say which case a row is of. `repeat` follows them.
        rows: a row for each case and repeat, in that order.
        measured: the columns with the results of the study's measures.
        histories: the errors by epoch of each fit that has them, with its keys and repeat.
    """

    keys: list[str]
    rows: list[Row]
    measured: list[str] = field(default_factory=list)
    histories: list[pd.DataFrame] = field(default_factory=list)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The long table."""
        return pd.DataFrame(self.rows)

    def rows_of(self, cases: Sequence[Case]) -> list[Row]:
        """The rows of these cases in turn."""
        return [row for case in cases for row in self.rows if case.labels.items() <= row.items()]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """`repeats` and any `history`, as a run saves them."""
        history = (
            {"history": pd.concat(self.histories, ignore_index=True)} if self.histories else {}
        )
        return {"repeats": self.table} | history


@dataclass(frozen=True, eq=False)
class Study:
    """Cases × repeats. Within a repeat, cases with equal sources see the same data.

    Args:
        cases: what to fit. No two may have the same labels.
        repeats: the draws of each case that has none of its own.
        measures: what to take of every fit, beside its errors.
        seed: the seed of those draws.
        needs_test_rows: whether to refuse data on which no test error can be measured.

    Example:
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.methods import Nearest, Singular
        >>> source = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=20, n_test=10)
        >>> study = Study.of(source, {"nearest": Nearest(), "singular": Singular()}, repeats=3)
        >>> records = study.run()
        >>> records.keys, len(records.table)
        (['method'], 6)
    """

    cases: Sequence[Case]
    repeats: int = 1
    measures: Sequence[Measure] = ()
    seed: int = 0
    needs_test_rows: bool = False

    def __post_init__(self) -> None:
        seed, repeats = conform("seed", self.seed, Index), conform("repeats", self.repeats, Count)
        draws, cases = [Draw(seed, repeat) for repeat in range(repeats)], []
        for case in self.cases:
            added = [measure for measure in self.measures if measure not in case.measures]
            measures = (*case.measures, *added)
            cases.append(replace(case, draws=tuple(case.draws or draws), measures=measures))
        rows = [(*case.labels.items(), draw.repeat) for case in cases for draw in case.draws]
        if not rows or len(set(rows)) < len(rows):
            raise InputError("A study needs one case or more, each with labels of its own.")
        object.__setattr__(self, "cases", tuple(cases))

    @classmethod
    def of(cls, source: Source, methods: Mapping[str, Method], **options: Any) -> Self:
        """Methods by label, on one source. The options are the other arguments of a study."""
        cases = [Case(source, method, {"method": label}) for label, method in methods.items()]
        return cls(cases, **options)

    def run(self, columns: Callable[[Trial, Case], Mapping | None] | None = None) -> Records:
        """Fit and measure every case. Each fit is let go once its row is made.

        Args:
            columns: gives further columns of a row, which an experiment needs for itself. One
                that only checks or keeps each trial returns None.
        """
        keys = list(dict.fromkeys(key for case in self.cases for key in case.labels))
        order = dict.fromkeys(tuple(case.labels.items()) for case in self.cases)
        places = {labels: place for place, labels in enumerate(order)}
        rows, histories, measured = {}, {}, dict[str, None]()
        for case, draw, trial, results in self._measured():
            place = places[tuple(case.labels.items())], draw.repeat
            first = {key: case.labels.get(key) for key in keys} | {"repeat": draw.repeat}
            further = (columns and columns(trial, case)) or {}
            rows[place] = {**first, **trial.metrics, **further, **first}
            measured |= dict.fromkeys(results)
            if (history := trial.history) is not None:
                histories[place] = pd.DataFrame(first, history.index).join(history)
        in_order = [histories[place] for place in sorted(histories)]
        return Records(keys, [rows[place] for place in sorted(rows)], list(measured), in_order)

    def trials(self) -> Iterator[tuple[Case, Trial]]:
        """Each fit with its data and its measures, for work that needs more than a row of it."""
        return ((case, trial) for case, _, trial, _ in self._measured())

    def datasets(self) -> Iterator[tuple[list[Case], Dataset]]:
        """Each draw's data with the cases that share them, for work that makes no single fits."""
        draws = [(cases, draw) for cases in self._by_source() for draw in _draws_of(cases)]
        for cases, draw in track(draws, "Draws"):
            sharing, data = [case for case in cases if draw in case.draws], self._load(cases, draw)
            if plain := [case for case in sharing if not case.transform]:
                yield plain, data
            yield from (([case], case.transform(data)) for case in sharing if case.transform)

    def _measured(self) -> Iterator[tuple[Case, Draw, Trial, list[str]]]:
        with task("Fits", sum(len(case.draws) for case in self.cases)) as advance:
            for cases in self._by_source():
                most = max(case.method.side_by_side for case in cases)
                for draws in _batches(_draws_of(cases), most):
                    loaded = {draw: self._load(cases, draw) for draw in draws}
                    for case in cases:
                        for draw, trial in _fitted(case, loaded):
                            yield case, draw, *_with_measures(trial, case)
                            advance()
                    loaded.clear()  # Before the next batch takes its memory.

    def _by_source(self) -> list[list[Case]]:
        groups: list[list[Case]] = []
        for case in self.cases:
            if not any(is_same((group := known)[0].source, case.source) for known in groups):
                groups.append(group := [])
            group.append(case)
        return groups

    def _load(self, cases: list[Case], draw: Draw) -> Dataset:
        data = cases[0].source.load(draw)
        if not self.needs_test_rows:
            return data
        if data.unlabelled is not None:
            raise InputError(
                "This experiment measures test errors, and the rows of dataset.test_path have no "
                "target. Leave that key out to test on held-out rows, or use experiment=fit to "
                "predict for them."
            )
        if not len(data.test):
            raise InputError(NO_TEST_ROWS)
        require_squarable(data.train.y)
        return data


def _draws_of(cases: list[Case]) -> list[Draw]:
    return list(dict.fromkeys(draw for case in cases for draw in case.draws))


def _batches(draws: list[Draw], most: int) -> Iterator[list[Draw]]:
    """The draws in order, in as few batches of even size as hold them."""
    count = math.ceil(len(draws) / most)
    for batch in range(count):
        yield draws[batch * len(draws) // count : (batch + 1) * len(draws) // count]


def _fitted(case: Case, loaded: dict[Draw, Dataset]) -> Iterator[tuple[Draw, Trial]]:
    for draws in _batches(
        [draw for draw in loaded if draw in case.draws], case.method.side_by_side
    ):
        datasets = [case.transform(loaded[d]) if case.transform else loaded[d] for d in draws]
        yield from zip(draws, map(score, case.method.fit_all(datasets), datasets), strict=True)


def _with_measures(trial: Trial, case: Case) -> tuple[Trial, list[str]]:
    """The trial with the case's measures among its metrics, and the names of their results."""
    results: list[str] = []
    for measure in case.measures:
        who, found = f"The measure {type(measure).__name__}", measure(trial, case)
        if not isinstance(found, Mapping):
            raise InputError(f"{who} must return its numbers in a dictionary, by name.")
        if taken := sorted(found.keys() & {*trial.metrics, *case.labels, "repeat"}):
            raise InputError(f"{who} gives {taken[0]}, which is the name of another column.")
        values = {name: _scalar(value, f"{who} gives {name}") for name, value in found.items()}
        trial = trial._replace(metrics=trial.metrics | values)
        numbers = (name for name, value in values.items() if type(value) in (int, float))
        results += filter(measure.is_result, numbers)
    return trial, results


def _scalar(value: Any, what: str) -> Scalar:
    if math.prod(getattr(value, "shape", ())) == 1 and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, Scalar):
        raise InputError(f"{what} as a {type(value).__name__}, and it must be one number.")
    return value
