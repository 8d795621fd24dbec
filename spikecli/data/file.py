"""A researcher's own data: columns of a file, split into training and test rows."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.data.delimited import Separator, read_delimited
from spikecli.data.duplicates import distinct_rows
from spikecli.data.encoders import LatLon, fit_units
from spikecli.data.formats import read_by_suffix
from spikecli.data.labels import check_classes
from spikecli.data.measured import Fraction, HeldOut, Measured, Stock
from spikecli.data.names import listed, loose, option
from spikecli.data.sample import Rows, Sample
from spikecli.data.table import LeaveOut, Skipped, Table
from spikecli.data.tasks import Classification, Task
from spikecli.data.units import Units, float64_tensor

_ROW_LABELS = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True)
class File(Measured):
    """Rows of a CSV, TSV, Parquet or NPZ file. docs/data.md describes every argument.

    Args:
        path: the file.
        target: the column to predict, or a list of k columns, which gives targets (n, k).
        features: the input columns; None takes all others.
        test_fraction: the share of rows held out, unless `test_path` gives the test rows.
        n_train: the size of a random subset of the training rows; None takes all.
        n_test: the same for the test rows.
        task: `Regression()`, or `Classification()` to read the target as labels.
        noise: a `FlipNoise` for the training labels, or None.

    Example:
        >>> import tempfile
        >>> from spikecli.core.seeds import Draw
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "birds.csv")
        ...     _ = path.write_text("mass,kind\\n9,wren\\n11,wren\\n500,crow\\n")
        ...     data = File(path, "kind", test_fraction=0, task=Classification()).load(Draw())
        >>> data.task.classes, data.y_train.tolist()
        (('crow', 'wren'), [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
    """

    path: str | None = None
    target: str | tuple[str, ...] | None = None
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
        if self.target == ():
            raise SettingError("target", [], "a column, or a list of one column or more")
        if isinstance(self.task, Classification) and len(self.targets) > 1:
            raise SettingError("target", list(self.targets), "one column for task=classify")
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

    @property
    def targets(self) -> tuple[str, ...]:
        """The names in `target`."""
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    def read_for(self, units: Units) -> Rows:
        """The rows of `path`, as a fitted model takes them."""
        names = self.targets if self.target else units.target_names
        table = self._read(0, [*units.input_names, *names])
        inputs = [table.find(name, "an input of the model") for name in units.input_names]
        candidates = {column for name in names for column in table.matches(name)}
        candidates -= {*inputs, *self._ignored(table)}
        targets = []
        # A mark of a missing value, such as NA, may be the name of a class.
        classes = units.task.classes if isinstance(units.task, Classification) else ()
        has_class = any(
            table.labels(column).isin(classes).any() for column in candidates if classes
        )
        if self.target or has_class or not all(map(table.is_empty, candidates)):
            targets = self._find_targets(table, names, "the model's target")
            if len(targets) != len(units.target_names):
                allowed = f"a column for each of the model's targets, {listed(units.target_names)}"
                raise SettingError("dataset.target", self.target, allowed)
        leave_out = partial(self._ignoring, table, [] if self.target else candidates)
        latlon = isinstance(units.encoder, LatLon)
        return self._rows(table, inputs, targets, leave_out, units.task, latlon)

    def _read_stock(self) -> Stock:
        named = [*self.targets, *(self.latlon or ()), *(self.features or ())]
        table = self._read(0, list(filter(None, named)))
        if self.target is None:
            raise InputError(
                f"dataset.target must name the column of {table.path} to predict. "
                f"{table.overview()}"
            )
        targets = self._find_targets(table, self.targets, "dataset.target")
        inputs, latlon = self._choose_inputs(table, targets), bool(self.latlon)
        names, target_names = ([table.names[i] for i in own] for own in (inputs, targets))
        leave_out = partial(self._without, table, inputs)
        rows = self._rows(table, inputs, targets, leave_out, self.task, latlon)
        if isinstance(rows.y, np.ndarray):
            check_classes(rows.y, f"The column {target_names[0]!r} of {table.path}")
        self._warn_of_counters(table, names, rows.inputs)
        units = partial(self._units, names, target_names)
        if self.test_path is None:
            return Stock(rows, HeldOut(self.test_fraction, self._groups(rows.inputs)), units)
        other = self._read(1, [*names, *target_names])
        inputs, targets = (
            [other.find(name, "used in training") for name in own] for own in (names, target_names)
        )
        test = self._rows(other, inputs, targets, lambda _: None, self.task, latlon)
        groups, test_groups = np.split(
            self._groups(torch.cat([rows.inputs, test.inputs])), [len(rows.inputs)]
        )
        if shared := np.isin(test_groups, groups).sum():
            warn(
                f"{shared:,} of the {len(test_groups):,} rows of {other.path} have the inputs of "
                "a training row. An interpolant answers them with the training target."
            )
        return Stock(rows, test, units)

    def _units(self, names: list[str], targets: list[str], train: Sample, task: Task) -> Units:
        options = {"standardize": self.standardize, "latlon": bool(self.latlon)}
        return fit_units(train.inputs, train.y, names, targets, task=task, **options)

    def _find_targets(self, table: Table, names: Sequence[str], role: str) -> list[int]:
        # dataset.target=[Na] reads as a list, but a column may have that very name.
        if isinstance(self.target, tuple) and table.matches(whole := f"[{','.join(names)}]"):
            names = [whole]
        return [table.find(name, role) for name in names]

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

    def _choose_inputs(self, table: Table, targets: list[int]) -> list[int]:
        place = [table.find(name, "dataset.latlon") for name in self.latlon or ()]
        if self.features is not None:
            features = [table.find(name, "dataset.features") for name in self.features]
            return place + [column for column in features if column not in place]
        taken = {*targets, *place, *self._ignored(table)}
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

    def _warn_of_counters(self, table: Table, names: list[str], inputs: Tensor) -> None:
        if self.features is not None or self.latlon or len(names) == 1 or len(inputs) < 10:
            return
        for name, column in zip(names, inputs.T, strict=True):
            if column[0] in (0, 1) and (column.diff() == 1).all():
                warn(
                    f"The column {name!r} of {table.path} only counts the rows, and is used as "
                    f"an input. {option('ignore', [*self.ignore, name])} leaves it out."
                )

    def _rows(
        self,
        table: Table,
        inputs: list[int],
        targets: list[int],
        leave_out: LeaveOut,
        task: Task,
        latlon: bool,
    ) -> Rows:
        used = [*inputs, *targets]
        if len(set(used)) < len(used):
            name = table.names[max(used, key=used.count)]
            raise InputError(
                f"The column {name!r} of {table.path} is asked for twice. A column is either "
                "the target or one input."
            )
        drop, has_labels = self.missing == "drop", targets and isinstance(task, Classification)
        if has_labels:
            table = table.labelled(targets[0], drop)
        lone_target = targets[0] if len(targets) == 1 else None
        numeric = inputs if has_labels else used
        values = table.numbers(numeric, self.decimal, drop, leave_out, lone_target)
        if self.check_totals:
            table.refuse_totals(values)
        if latlon:
            _require_degrees(table, values)
        x, lines = _tensor(values[inputs]), values.index.rename("line")
        if has_labels:
            return Rows(x, table.labels(targets[0]).loc[lines].to_numpy(), lines)
        return Rows(x, _tensor(values[targets]).squeeze(1) if targets else None, lines)

    def _groups(self, inputs: Tensor) -> np.ndarray:
        return distinct_rows((LatLon()(inputs) if self.latlon else inputs).numpy())[1]


def _tensor(values: pd.DataFrame) -> Tensor:
    return float64_tensor(values.to_numpy())


def _require_degrees(table: Table, values: pd.DataFrame) -> None:
    """The first two columns must be a latitude and a longitude."""
    for column, angle, limit in zip(
        map(int, values.columns), ("latitude", "longitude"), (90, 360), strict=False
    ):
        outside = values[column][values[column].abs() > limit]
        if len(outside):
            raise InputError(
                f"{table.place(outside.index[0])}, column {table.names[column]!r}: "
                f"{outside.iloc[0]} is not a {angle} from -{limit} to {limit} degrees. "
                "dataset.latlon names the latitude first, then the longitude."
            )
