"""A researcher's own data: columns of a file, split into training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, SettingError, note, warn
from spikecli.data.dependence import Split, shared_groups, with_rule
from spikecli.data.embeddings import Names, make_available
from spikecli.data.encoders import fit_units
from spikecli.data.labels import check_classes
from spikecli.data.measured import Fraction, Measured, Pool, with_overlap
from spikecli.data.names import listed, loose, option
from spikecli.data.sample import Rows, Sample
from spikecli.data.tables.annotations import without_annotations
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tables.dates import Order
from spikecli.data.tables.formats import read_table
from spikecli.data.tables.kinds import kind_of
from spikecli.data.tables.layout import Layout, Separator
from spikecli.data.tables.reading import Columns, Missing, Reader
from spikecli.data.tables.selection import Selection
from spikecli.data.tables.table import Skipped, Table
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Units


@dataclass(frozen=True)
class File(Measured):
    """Rows of a table, in a file or a DataFrame. docs/reference/data.md describes every argument.

    Args:
        path: the file.
        target: the column to predict, or a list of k columns, which gives targets (n, k).
        features: the input columns; None takes all others.
        test_fraction: the share of rows held out, unless `test_path` gives the test rows.
        n_train: the size of a random subset of the training rows; None takes all.
        n_test: the same for the test rows.
        split: "time" tests on the latest rows, "group" on whole groups, and "random" on any.
        group: the column whose rows stay on one side.
        encoder: what embeds a column of pictures' paths or of prose, or a list of one for each.
        frame: a DataFrame, in place of `path`.
        task: `Regression()` or `Classification()`; None takes a target of text as classes.
        noise: a `FlipNoise` for the training labels, or None.

    Example:
        >>> import tempfile
        >>> from spikecli.core.seeds import Draw
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "birds.csv")
        ...     _ = path.write_text("mass,kind\\n9,wren\\n11,wren\\n500,crow\\n")
        ...     data = File(path, "kind", test_fraction=0).load(Draw())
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
    missing: Missing = "impute"
    check_totals: bool = True
    missing_values: tuple[float | str, ...] | None = None
    categories: tuple[str, ...] = ()
    date_order: Order = "auto"
    sheet: str | None = None
    test_sheet: str | None = None
    split: Split = "auto"
    group: str | None = None
    encoder: Names = field(default=None, kw_only=True)
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame is None and not self.path:
            raise SettingError("path", self.path, "the path of a table, such as a CSV file")
        if self.frame is not None and self.path:
            raise SettingError("path", self.path, "left out beside a DataFrame")
        if (self.split == "group") != bool(self.group) and self.split != "auto":
            allowed = "a column with dataset.split=group, and otherwise null"
            raise SettingError("group", self.group, allowed)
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

    @property
    def known_task(self) -> Task:
        return Regression() if len(self.targets) > 1 else super().known_task

    def read_for(self, units: Units) -> Rows:
        """The rows of `path`, as a fitted model takes them. Any of their targets may be missing."""
        coding = units.table_coding
        make_available(self.encoder, [column.embedding for column in coding.columns])
        classes = units.task.classes if isinstance(units.task, Classification) else ()
        rows = self._new_rows(coding, self.targets or units.target_names, classes, is_test=False)
        if rows.y is not None and np.prod(rows.y.shape[1:]) != len(units.target_names):
            allowed = f"a column for each of the model's targets, {listed(units.target_names)}"
            raise SettingError("dataset.target", self.target, allowed)
        return coding.completed(rows)

    def training_rows(self, has_names: bool = True) -> tuple[Coding, Columns, Rows]:
        """The table's coding, its target columns, and all its usable rows, before any split.

        Without `has_names` it stands for an array, in which no column of numbers is an identifier.
        """
        named = [*self.targets, *(self.latlon or ()), *(self.features or ())]
        table = self._table(list(filter(None, named)), is_test=False)
        targets = self._target_columns(table)
        options = (self.features, self.ignore, self.latlon or (), self.categories, self.group)
        selection = Selection(self._reader(table), targets, *options, self.encoder, has_names)
        coding, rows = selection.read()
        del table, selection  # Its text is several times as large as its numbers.
        pa.default_memory_pool().release_unused()
        return coding, targets, with_rule(rows, coding, self.split, self.group)

    def _read_pool(self) -> Pool:
        coding, targets, rows = self.training_rows()
        names = [column.name for column in targets.values()]
        if isinstance(rows.y, np.ndarray):
            check_classes(rows.y, f"The column {names[0]!r} of {self.path or 'the DataFrame'}")
            if self.task is None:
                note(f"The target {names[0]!r} holds labels, so they are predicted as classes.")
        samples = partial(self.samples, coding, names)
        if self.test_path is None:
            return Pool(rows, self.test_fraction, samples)
        classes = tuple(np.unique(rows.y)) if isinstance(rows.y, np.ndarray) else ()
        test = self._new_rows(coding, names, classes, is_test=True)
        if test.y is not None:
            test = with_overlap(
                test, shared_groups(coding, rows, test), f"rows of {self.test_path}"
            )
        return Pool(rows, test, samples)

    def samples(
        self, coding: Coding, targets: list[str], train: Rows, test: Rows, task: Task
    ) -> tuple[Sample, Rows, Units]:
        """The training sample, the test rows and the units, in the coding that `train` defines."""
        coding, train, test = coding.fit(train, test, impute=self.missing == "impute")
        sample = task.sample(train)
        return sample, test, self.units_of(sample, coding, targets, task)

    def units_of(self, train: Sample, coding: Coding, targets: list[str], task: Task) -> Units:
        """The units of a training sample in this coding."""
        return fit_units(
            train.inputs,
            train.y,
            coding.input_names,
            targets,
            standardize=self.standardize,
            latlon=bool(self.latlon),
            task=task,
            weights=train.weights,
            coding=coding,
        )

    def _target_columns(self, table: Table) -> Columns:
        """A category stands for class labels."""
        if self.target is None:
            raise InputError(
                f"dataset.target must name the column of {table.path} to predict. "
                f"{table.overview()}"
            )
        found = self._find_targets(table, self.targets, "dataset.target")
        table.require_distinct(found)
        codes = self.missing_values or ()
        columns = {at: kind_of(table.names[at], table.cells[at], codes) for at in found}
        labels = [c.name for c in columns.values() if c.kind in ("category", "flag")]
        stored = [table.cells[at] for at in found]
        is_auto = self.task is None and len(found) == len(labels) == 1
        if is_auto or isinstance(self.task, Classification):
            return {found[0]: Column(table.names[found[0]], "category")}
        # True is 1 in a DataFrame, as in an array.
        if labels and not all(cells.is_plain and not cells.is_text for cells in stored):
            raise InputError(
                f"The target {listed(labels)} of {table.path} holds labels, and no numbers. "
                "Predict one such column at a time, with task=classify."
            )
        return {at: Column(column.name, unit=column.unit) for at, column in columns.items()}

    def _new_rows(
        self, coding: Coding, names: Sequence[str], classes: tuple[str, ...], is_test: bool
    ) -> Rows:
        """The rows of `test_path` or, for a fitted model, of `path`, with any targets."""
        table = self._table([*coding.names, *names], is_test)
        reader, targets = self._reader(table), {}
        if not is_test and coding.fills is None and reader.missing == "impute":
            reader.missing = "refuse"  # The model has no means to fill in.
        present = {at for name in names for at in table.matches(name)}
        present -= {at for name in (*coding.names, *self.ignore) for at in table.matches(name)}
        # A mark of a missing value, such as NA, may be the name of a class.
        is_given = [(reader.labels(at, classes) != "").any() for at in present if classes]
        if any(is_given) or not all(map(table.is_empty, present)) or (self.target and not is_test):
            found = self._find_targets(table, names, "the model's target")
            units = dict(zip(found, (column.unit for column in coding.targets), strict=False))
            kind: Literal["category", "number"] = "category" if classes else "number"
            targets = {
                at: Column(table.names[at], kind, classes, unit=units.get(at, "")) for at in found
            }

        def leave_out(faulty: list[int]) -> list[str]:
            override = option("ignore", [*self.ignore, *(table.names[at] for at in targets)])
            return [f"leave out the target with {override}"] * (set(faulty) <= set(targets))

        if is_test:
            return reader.new_rows(coding, targets, need_targets=bool(targets))
        return reader.new_rows(coding, targets, leave_out=leave_out)

    def _find_targets(self, table: Table, names: Sequence[str], role: str) -> list[int]:
        # dataset.target=[Na] reads as a list, but a column may have that very name.
        if isinstance(self.target, tuple) and table.matches(whole := f"[{','.join(names)}]"):
            names = [whole]
        return [table.find(name, role) for name in names]

    def _table(self, wanted: Sequence[str], is_test: bool) -> Table:
        """The table of `test_path`, or else of `path` or `frame`."""
        skip_key, sheet_key = ("test_" * is_test + key for key in ("skip_lines", "sheet"))
        if self.frame is not None and not is_test:
            table, keys = Table.of(self.frame), [skip_key]
            if not len(table):
                raise InputError("The DataFrame has no rows.")
        else:
            path = Path(str(self.test_path if is_test else self.path)).expanduser()
            skipped = Skipped(skip_key, getattr(self, skip_key))
            text, sheet = (self.header, self.encoding, self.separator), getattr(self, sheet_key)
            layout = Layout(path, wanted, skipped, *text, sheet_key, sheet or self.sheet)
            table, keys = without_annotations(read_table(layout), self.check_totals), []
        keys += ["header"] * (not table.layout) + ["separator"] * (not table.separator)
        keys += [sheet_key] * bool(table.separator or not table.layout)
        for key in keys:
            if getattr(self, key) != getattr(File, key):
                warn(f"dataset.{key} has no effect on {table.path}.")
        return table

    def _reader(self, table: Table) -> Reader:
        options = (self.decimal, self.date_order, self.missing, self.missing_values or ())
        return Reader(table, *options, find_codes=self.missing_values != ())
