"""A researcher's own data: columns of a file, split into training and test rows."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.checks import Count, Rule
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Sample, Source
from spikecli.data.delimited import Separator, read_delimited
from spikecli.data.duplicates import distinct_rows
from spikecli.data.encoders import LatLon, fit_units
from spikecli.data.formats import read_by_suffix
from spikecli.data.names import listed, loose, option
from spikecli.data.splitting import choose_test_rows
from spikecli.data.table import LeaveOut, Skipped, Table
from spikecli.data.units import Units

Fraction = Annotated[float, Rule("at least 0 and below 1", lambda value: 0 <= value < 1)]

_ROW_LABELS = re.compile(r"|Unnamed: \d+")


class NewRows(NamedTuple):
    """Inputs (m, columns), the target (m,) if the file has it, and each row's line in the file."""

    inputs: Tensor
    y: Tensor | None
    lines: np.ndarray


class _Contents(NamedTuple):
    """All that the draws share. `groups` numbers the distinct inputs of `rows`."""

    input_names: list[str]
    target_name: str
    rows: Sample
    groups: np.ndarray
    test: Sample | None


@dataclass(frozen=True)
class File(Source):
    """Rows of a CSV, TSV, Parquet or NPZ file. docs/data.md describes every argument."""

    path: str | None = None
    target: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    latlon: tuple[str, ...] | None = None
    test_path: str | None = None
    test_fraction: Fraction = 0.2
    standardize: bool = True
    encoding: str = "utf-8"
    separator: Separator = "auto"
    decimal: Literal["auto", "point", "comma"] = "auto"
    header: Count | Literal["auto", "none"] = "auto"
    skip_lines: tuple[Count, ...] = ()
    test_skip_lines: tuple[Count, ...] = ()
    missing: Literal["refuse", "drop"] = "refuse"
    check_totals: bool = True

    def __post_init__(self) -> None:
        for key in ("path", "test_path"):
            if isinstance(value := getattr(self, key), os.PathLike):
                object.__setattr__(self, key, os.fspath(value))
        super().__post_init__()
        if not self.path:
            raise SettingError("path", self.path, "the path of a CSV, TSV, Parquet or NPZ file")
        if self.test_path == "":
            raise SettingError("test_path", "", "the path of a file, or null")
        if self.test_path and self.test_fraction not in (0, File.test_fraction):
            allowed = "left out beside dataset.test_path, which gives the test rows"
            raise SettingError("test_fraction", self.test_fraction, allowed)
        if self.test_skip_lines and not self.test_path:
            allowed = "empty without dataset.test_path"
            raise SettingError("test_skip_lines", list(self.test_skip_lines), allowed)
        if self.latlon is not None and len(self.latlon) != 2:
            raise SettingError("latlon", list(self.latlon), "two names: [latitude,longitude]")
        if set(map(loose, self.ignore)) & set(map(loose, self.latlon or ())):
            raise SettingError("ignore", list(self.ignore), "without the columns of dataset.latlon")
        if self.features == () and not self.latlon:
            raise SettingError("features", [], "a list of one column or more, or null for all")
        if self.features is not None and self.ignore:
            raise SettingError("ignore", list(self.ignore), "empty when dataset.features is given")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError) as error:
            allowed = "a text encoding, such as utf-8, cp1252 or utf-16"
            raise SettingError("encoding", self.encoding, allowed) from error

    @property
    def dimension(self) -> int | None:
        others = set(map(loose, self.features or ())) - set(map(loose, self.latlon or ()))
        return 2 if self.latlon and not others else None

    def load(self, draw: Draw) -> Dataset:
        names, target, train, groups, test = self._contents
        if test is None:
            rng = draw.rng("test rows")
            is_test = torch.from_numpy(choose_test_rows(groups, self.test_fraction, rng))
            train, test = (
                Sample(train.inputs[rows], train.y[rows]) for rows in (~is_test, is_test)
            )
        latlon = bool(self.latlon)
        units = fit_units(
            train.inputs, train.y, names, target, standardize=self.standardize, latlon=latlon
        )
        return Dataset(train, test, units, draw, self.dimension)

    def read_for(self, units: Units) -> NewRows:
        """The rows of `path`, as a fitted model takes them."""
        target = self.target or units.target_name
        table = self._read(0, [*units.input_names, target])
        columns = [table.find(name, "an input of the model") for name in units.input_names]
        candidates = set(table.matches(target)) - {*columns, *self._ignored(table)}
        if self.target or not all(map(table.is_empty, candidates)):
            columns.append(table.find(target, "the model's target"))
        leave_out = partial(self._ignoring, table, [] if self.target else candidates)
        values = self._numbers(table, columns, isinstance(units.encoder, LatLon), leave_out)
        count, cells = len(units.input_names), torch.tensor(values.to_numpy())
        y = cells[:, count].contiguous() if len(columns) > count else None
        return NewRows(cells[:, :count].contiguous(), y, values.index.to_numpy())

    @cached_property
    def _contents(self) -> _Contents:
        named = [self.target, *(self.latlon or ()), *(self.features or ())]
        table = self._read(0, list(filter(None, named)))
        if self.target is None:
            raise InputError(
                f"dataset.target must name the column of {table.path} to predict. "
                f"{table.overview()}"
            )
        target = table.find(self.target, "dataset.target")
        inputs = self._choose_inputs(table, target)
        *names, target_name = used = [table.names[column] for column in (*inputs, target)]
        rows = self._sample(table, [*inputs, target], partial(self._without, table, inputs))
        self._warn_of_counters(table, names, rows)
        if self.test_path is None:
            return _Contents(names, target_name, rows, self._groups(rows.inputs), None)
        other = self._read(1, used)
        columns = [other.find(name, "used in training") for name in used]
        test = self._sample(other, columns, lambda _: None)
        groups, test_groups = np.split(
            self._groups(torch.cat([rows.inputs, test.inputs])), [len(rows)]
        )
        if shared := np.isin(test_groups, groups).sum():
            warn(
                f"{shared:,} of the {len(test):,} rows of {other.path} have the inputs of a "
                "training row. An interpolant answers them with the training target."
            )
        return _Contents(names, target_name, rows, groups, test)

    def _read(self, which: int, wanted: Sequence[str]) -> Table:
        """The table of `path` (0) or `test_path` (1)."""
        path = Path(str((self.path, self.test_path)[which])).expanduser()
        key = ("skip_lines", "test_skip_lines")[which]
        skipped = Skipped(key, getattr(self, key))
        layout = (self.encoding, self.separator, self.header, skipped, wanted)
        table = read_by_suffix(path, skipped, partial(read_delimited, path, *layout))
        for key in ("encoding", "separator", "header"):
            if table.separator is None and getattr(self, key) != getattr(File, key):
                warn(f"dataset.{key} has no effect on {path}, which is not text.")
        return table

    def _ignored(self, table: Table) -> set[int]:
        return {column for name in self.ignore for column in table.require(name, "dataset.ignore")}

    def _choose_inputs(self, table: Table, target: int) -> list[int]:
        place = [table.find(name, "dataset.latlon") for name in self.latlon or ()]
        if self.features is not None:
            features = [table.find(name, "dataset.features") for name in self.features]
            return place + [column for column in features if column not in place]
        taken = {target, *place, *self._ignored(table)}
        others = [column for column in table.columns if column not in taken]
        names = [table.names[column] for column in others]
        if place:
            if others:
                warn(
                    f"The inputs are the dataset.latlon columns alone, without {listed(names)}. "
                    f"dataset.features adds inputs, and {option('features', [])} confirms this."
                )
            return place
        if not others:
            raise InputError(f"{table.path} has no column left for the inputs. {table.overview()}")
        for column, name in zip(others, names, strict=True):
            if _ROW_LABELS.fullmatch(table.header[column]):
                raise InputError(
                    f"Column {column + 1} of {table.path} has no name, like the row labels that "
                    f"pandas and R write. Leave it out with "
                    f"{self._ignoring(table, others, [column])}, or list the inputs in "
                    f"dataset.features, where its name is {name!r}."
                )
        return [table.find(name, "an input") for name in names]

    def _ignoring(self, table: Table, optional: Collection[int], columns: list[int]) -> str | None:
        """The override that ignores these columns too, if they are all optional."""
        names = [*self.ignore, *(table.names[column] for column in columns)]
        return option("ignore", names) if set(columns) <= set(optional) else None

    def _without(self, table: Table, inputs: list[int], columns: list[int]) -> str | None:
        """The override that trains without these columns, if it can be done."""
        features = inputs[2 if self.latlon else 0 :]
        if not set(columns) <= set(features) or len(columns) == len(inputs):
            return None
        if self.features is None:
            return self._ignoring(table, features, columns)
        return option("features", [table.names[kept] for kept in features if kept not in columns])

    def _warn_of_counters(self, table: Table, names: list[str], rows: Sample) -> None:
        if self.features is not None or self.latlon or len(names) == 1 or len(rows) < 10:
            return
        for name, column in zip(names, rows.inputs.T, strict=True):
            if column[0] in (0, 1) and (column.diff() == 1).all():
                warn(
                    f"The column {name!r} of {table.path} only counts the rows, and is used as "
                    f"an input. {option('ignore', [*self.ignore, name])} leaves it out."
                )

    def _sample(self, table: Table, columns: list[int], leave_out: LeaveOut) -> Sample:
        values = torch.tensor(
            self._numbers(table, columns, bool(self.latlon), leave_out).to_numpy()
        )
        return Sample(values[:, :-1].contiguous(), values[:, -1].contiguous())

    def _numbers(
        self, table: Table, columns: list[int], latlon: bool, leave_out: LeaveOut
    ) -> pd.DataFrame:
        if len(set(columns)) < len(columns):
            name = table.names[max(columns, key=columns.count)]
            raise InputError(
                f"The column {name!r} of {table.path} is asked for twice. A column is either "
                "the target or one input."
            )
        values = table.numbers(columns, self.decimal, self.missing == "drop", leave_out)
        if self.check_totals:
            table.refuse_totals(values)
        if latlon:
            for column, angle, limit in (
                (columns[0], "latitude", 90),
                (columns[1], "longitude", 360),
            ):
                outside = values[column][values[column].abs() > limit]
                if len(outside):
                    raise InputError(
                        f"{table.place(outside.index[0])}, column {table.names[column]!r}: "
                        f"{outside.iloc[0]} is not a {angle} from -{limit} to {limit} degrees. "
                        "dataset.latlon names the latitude first, then the longitude."
                    )
        return values

    def _groups(self, inputs: Tensor) -> np.ndarray:
        return distinct_rows((LatLon()(inputs) if self.latlon else inputs).numpy())[1]
