"""A file or a DataFrame as columns of cells, which are found by name."""

import difflib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError
from spikecli.data.names import listed, loose, option
from spikecli.data.tables.cells import Cells


@dataclass(frozen=True)
class Skipped:
    """The lines to leave out of one file, and the key that lists them."""

    key: str
    lines: tuple[int, ...]

    def require_within(self, path: Path, count: int) -> None:
        if max(self.lines, default=0) > count:
            raise InputError(
                f"dataset.{self.key} has {max(self.lines)}, but {path} ends at {count}."
            )

    def adding(self, lines: Iterable[int]) -> str:
        """The override that leaves out these lines too."""
        return option(self.key, sorted({*self.lines, *map(int, lines)}))


@dataclass(frozen=True, eq=False)
class Table:
    """The `cells` under each name of the `header`, and each row's number in `origins`.

    A file has `skipped`, and numbers its lines from 1. A text file has `separator`, and `layout`
    says how it was read, for messages. `obstacles` wait to be refused with those of the cells.
    """

    path: Path | str
    header: list[str]
    cells: list[Cells]
    origins: pd.Index
    skipped: Skipped | None = None
    separator: str | None = None
    layout: str = ""
    obstacles: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, path: Path | str = "the DataFrame") -> Self:
        """A DataFrame's columns. Its index is one too, unless it only numbers the rows."""
        levels = list(map(frame.index.get_level_values, range(frame.index.nlevels)))
        is_numbering = [level.name is None and level.dtype.kind in "iu" for level in levels]
        named = [
            ("" if level.name is None else level.name, level.to_series())
            for level, is_numbers in zip(levels, is_numbering, strict=True)
            if not is_numbers and (level.name is None or level.name not in frame.columns)
        ] + list(frame.items())
        is_numbered = is_numbering == [True] and frame.index.is_unique
        origins = frame.index if is_numbered else pd.RangeIndex(len(frame))
        header, cells = [str(name).strip() for name, _ in named], [Cells.of(c) for _, c in named]
        return cls(path, header, cells, origins.rename("index"))

    def __len__(self) -> int:
        return len(self.origins)

    def without(self, is_dropped: np.ndarray) -> Self:
        """This table without some of its rows (m,)."""
        if not is_dropped.any():
            return self
        kept = np.flatnonzero(~is_dropped)
        cells = [column.take(kept) for column in self.cells]
        return replace(self, cells=cells, origins=self.origins[kept])

    @cached_property
    def names(self) -> list[str]:
        """The header, with column<position> where it is empty."""
        return [name or f"column{index + 1}" for index, name in enumerate(self.header)]

    @cached_property
    def columns(self) -> list[int]:
        """Every column that has a name or any content."""
        return [i for i, name in enumerate(self.header) if name or not self.is_empty(i)]

    def overview(self) -> str:
        """The sentences that tell a user which columns there are."""
        return f"Its columns are {listed([self.names[i] for i in self.columns])}.{self.layout}"

    def lines(self, rows: np.ndarray | list[int]) -> str:
        """These rows in the words "line 3, 8", or "row 3, 8" where there is no text."""
        return f"{'line' if self.separator else 'row'} {listed(self.origins[rows].tolist())}"

    def place(self, row: int, column: int | None = None) -> str:
        within = "" if column is None else f", column {self.names[column]!r}"
        return f"{self.path}, {self.lines([row])}{within}"

    def matches(self, name: str) -> list[int]:
        """The columns of exactly this name or, failing that, of loosely this name."""
        alike = self._by_loose_name[loose(name)]
        return [column for column in alike if self.names[column] == name] or alike

    def require(self, name: str, role: str) -> list[int]:
        """The columns that match a name, of which there must be one at least."""
        if found := self.matches(name):
            return found
        close = difflib.get_close_matches(name, self.names, n=1)
        guess = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{self.path} has no column {name!r} ({role}).{guess} {self.overview()}")

    def find(self, name: str, role: str) -> int:
        """The one column of this name. `role` says who asks for it."""
        found = self.require(name, role)
        if len(found) > 1:
            raise InputError(
                f"In {self.path}, columns {listed([index + 1 for index in found])} all have the "
                f"name {name!r} ({role}). Give them different names in the file."
            )
        return found[0]

    def find_all(self, names: Iterable[str], role: str) -> set[int]:
        return {column for name in names for column in self.require(name, role)}

    def require_distinct(self, used: list[int]) -> None:
        if len(set(used)) < len(used):
            raise InputError(
                f"The column {self.names[max(used, key=used.count)]!r} of {self.path} is asked for "
                "twice. A column is either the target or one input."
            )

    def is_empty(self, column: int) -> bool:
        """Whether all of a column's values are missing."""
        cells = self.cells[column]
        numbers = cells.plain("point")
        return bool(cells.marks().all() if numbers is None else np.isnan(numbers).all())

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[loose(name)].append(column)
        return columns
