"""A researcher's own data: columns of a file, split into training and test rows."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.data import oddities
from spikecli.data.coding import Coding, Column, imputable
from spikecli.data.dates import Order
from spikecli.data.delimited import Separator
from spikecli.data.duplicates import distinct_rows
from spikecli.data.encoders import LatLon, fit_units, rounding_of
from spikecli.data.formats import form_of, read_table
from spikecli.data.kinds import find_columns
from spikecli.data.labels import check_classes
from spikecli.data.layout import Layout
from spikecli.data.measured import Fraction, HeldOut, Measured, Stock
from spikecli.data.names import listed, loose
from spikecli.data.reading import Missing, Reader
from spikecli.data.sample import Rows, Sample
from spikecli.data.selection import Selection, ignored, ignoring, require_distinct
from spikecli.data.table import Skipped, Table
from spikecli.data.tasks import Classification, Task
from spikecli.data.units import Units, float64_tensor

# The options that only some forms of file have.
_FORMS_WITH = {
    "encoding": ("text",),
    "separator": ("text",),
    "header": ("text", "a spreadsheet"),
    "sheet": ("a spreadsheet",),
    "test_sheet": ("a spreadsheet",),
}


@dataclass(frozen=True)
class File(Measured):
    """Rows of a text file, a spreadsheet, Parquet or NPZ. docs/data.md describes every argument.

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
    missing: Missing = "refuse"
    check_totals: bool = True
    missing_values: tuple[float | str, ...] | None = None
    categories: tuple[str, ...] = ()
    date_order: Order = "auto"
    sheet: str | None = None
    test_sheet: str | None = None

    def __post_init__(self) -> None:
        for key in ("path", "test_path"):
            if isinstance(value := getattr(self, key), os.PathLike):
                object.__setattr__(self, key, os.fspath(value))
        super().__post_init__()
        if not self.path:
            raise SettingError("path", self.path, "the path of a table, such as a CSV file")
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
        if self.test_sheet and not self.test_path:
            raise SettingError("test_sheet", self.test_sheet, "null without dataset.test_path")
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
        names, coding = self.targets if self.target else units.target_names, units.table_coding
        if self.missing == "impute" and coding.fills is None:
            allowed = "refuse or drop for a model that was fitted without dataset.missing=impute"
            raise SettingError("dataset.missing", self.missing, allowed)
        table = self._read(0, [*coding.names, *names], coding.missing_values)
        found = [table.find(name, "an input of the model") for name in coding.names]
        candidates = {column for name in names for column in table.matches(name)}
        candidates -= {*found, *ignored(table, self.ignore)}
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
        require_distinct(table, found + targets)
        leave_out = partial(ignoring, table, self.ignore, [] if self.target else candidates)
        reader = replace(self._reader(table), leave_out=leave_out)
        inputs = dict(zip(found, coding.columns, strict=True))
        imputed = [] if self.missing == "drop" else coding.imputed(inputs)
        latlon = isinstance(units.encoder, LatLon)
        rows = self._rows(reader, inputs, targets, imputed, units.task, latlon)
        return coding.completed(rows, f"rows of {table.path}")

    def _read_stock(self) -> Stock:
        named = [*self.targets, *(self.latlon or ()), *(self.features or ())]
        table = self._read(0, list(filter(None, named)))
        if self.target is None:
            raise InputError(
                f"dataset.target must name the column of {table.path} to predict. "
                f"{table.overview()}"
            )
        targets = self._find_targets(table, self.targets, "dataset.target")
        options = (self.features, self.ignore, self.latlon or (), self.categories)
        chosen = Selection(table, targets, *options)
        reader = replace(
            self._reader(table), leave_out=chosen.without, as_categories=chosen.as_categories
        )
        inputs = find_columns(reader, chosen.inputs, chosen.place, chosen.categorical)
        coding = Coding(tuple(inputs.values()), table.missing_values)
        rows = self._training_rows(reader, inputs, targets)
        target_names = [table.names[target] for target in targets]
        if isinstance(rows.y, np.ndarray):
            check_classes(rows.y, f"The column {target_names[0]!r} of {table.path}")
        if self.features is None and not self.latlon:
            oddities.warn_of_counters(table, coding.input_names, rows.inputs.numpy(), self.ignore)
        samples = partial(self._samples, coding, target_names)
        if self.test_path is None:
            if self.test_fraction and [column.kind for column in coding.columns] == ["category"]:
                warn(
                    f"The only input is the category {coding.names[0]!r}. Rows with equal inputs "
                    "stay on one side of the split, so the test is on levels that the model has "
                    "never seen. Set dataset.test_path, or dataset.test_fraction=0."
                )
            return Stock(rows, HeldOut(self.test_fraction, self._groups(rows.inputs)), samples)
        return Stock(rows, self._test_rows(rows, coding, target_names), samples)

    def _test_rows(self, train: Rows, coding: Coding, target_names: list[str]) -> Rows:
        table = self._read(1, [*coding.names, *target_names])
        found, targets = (
            [table.find(name, "used in training") for name in names]
            for names in (coding.names, target_names)
        )
        require_distinct(table, found + targets)
        inputs = dict(zip(found, coding.columns, strict=True))
        test = self._training_rows(self._reader(table), inputs, targets)
        groups, test_groups = np.split(
            self._groups(torch.cat([train.inputs, test.inputs])), [len(train.inputs)]
        )
        if shared := np.isin(test_groups, groups).sum():
            warn(
                f"{shared:,} of the {len(test_groups):,} rows of {table.path} have the inputs of "
                "a training row. An interpolant answers them with the training target."
            )
        return test

    def _samples(
        self, coding: Coding, targets: list[str], train: Rows, test: Rows, task: Task
    ) -> tuple[Sample, Sample, Units]:
        coding, train, test = coding.fit(train, test, impute=self.missing == "impute")
        sample = task.sample(train)
        units = fit_units(
            sample.inputs,
            sample.y,
            coding.input_names,
            targets,
            standardize=self.standardize,
            latlon=bool(self.latlon),
            task=task,
            coding=None if coding.is_plain else coding,
        )
        return sample, task.sample(test), units

    def _find_targets(self, table: Table, names: Sequence[str], role: str) -> list[int]:
        # dataset.target=[Na] reads as a list, but a column may have that very name.
        if isinstance(self.target, tuple) and table.matches(whole := f"[{','.join(names)}]"):
            names = [whole]
        return [table.find(name, role) for name in names]

    def _read(self, which: int, wanted: Sequence[str], codes: Sequence[float | str] = ()) -> Table:
        """The table of `path` (0) or `test_path` (1), with a model's `codes` for missing values."""
        path = Path(str((self.path, self.test_path)[which])).expanduser()
        skip_key, sheet_key = (("skip_lines", "sheet"), ("test_skip_lines", "test_sheet"))[which]
        layout = Layout(path, self.header, Skipped(skip_key, getattr(self, skip_key)), wanted)
        sheet = getattr(self, sheet_key) or self.sheet
        table = read_table(layout, self.encoding, self.separator, sheet_key, sheet)
        for key in ("encoding", "separator", "header", sheet_key):
            if form_of(path) not in _FORMS_WITH[key] and getattr(self, key) != getattr(File, key):
                warn(f"dataset.{key} has no effect on {path}, which is not {_FORMS_WITH[key][0]}.")
        return replace(
            table, missing_values=tuple(dict.fromkeys([*codes, *(self.missing_values or ())]))
        )

    def _reader(self, table: Table) -> Reader:
        return Reader(table, self.decimal, self.date_order, self.missing)

    def _training_rows(self, reader: Reader, inputs: dict[int, Column], targets: list[int]) -> Rows:
        imputed = imputable(inputs) if self.missing == "impute" else []
        return self._rows(reader, inputs, targets, imputed, self.task, bool(self.latlon))

    def _rows(
        self,
        reader: Reader,
        inputs: dict[int, Column],
        targets: list[int],
        imputed: Collection[int],
        task: Task,
        latlon: bool,
    ) -> Rows:
        table, has_labels = reader.table, targets and isinstance(task, Classification)
        if has_labels:
            table = replace(table, cells=table.cells[reader.labelled_rows(targets[0])])
            reader = replace(reader, table=table)
        values = reader.values(inputs, [] if has_labels else targets, imputed)
        numbers = values.drop(columns=[i for i, column in inputs.items() if not column.is_numeric])
        if self.check_totals:
            oddities.refuse_totals(table, numbers)
        if latlon:
            oddities.require_degrees(table, values)
        if self.missing_values != ():
            oddities.warn_of_codes(table, numbers.iloc[:, 2 * latlon :])
        rows = reader.rows(inputs, values)
        if has_labels:
            return replace(rows, y=table.labels(targets[0]).loc[values.index].to_numpy(object))
        return replace(rows, y=float64_tensor(values[targets]).squeeze(1) if targets else None)

    def _groups(self, inputs: Tensor) -> np.ndarray:
        """A number (n,) for each distinct input. Missing values are equal, and rounding is none."""
        x = (LatLon()(inputs) if self.latlon else inputs).nan_to_num(torch.inf).numpy()
        x[:, [np.isfinite(own).all() and rounding_of(own) is not None for own in x.T]] = 0
        return distinct_rows(x)[1]
