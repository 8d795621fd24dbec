"""What each column of a training table is for, and how it is read: the table's `Coding`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow.compute as pc

from spikecli.core.errors import InputError, note
from spikecli.data.embeddings import Names, encoders_by_medium
from spikecli.data.labels import FEW
from spikecli.data.names import listed, option
from spikecli.data.sample import Rows
from spikecli.data.tables import media, oddities
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tables.kinds import kind_of, levels_of
from spikecli.data.tables.reading import Columns, Reader
from spikecli.data.tables.table import Table

MOST_LEVELS = 1000
# A longer cell is prose, and no identifier.
_LONGEST_IDENTIFIER = 200
_NO_INPUTS = " Identifiers and empty columns are no inputs."


@dataclass(eq=False)
class Selection:
    """The columns that a `File`'s options choose from the reader's table.

    `has_names` is false for an array, all of whose numbers are inputs.
    """

    reader: Reader
    targets: Columns
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    latlon: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    group: str | None = None
    encoder: Names = None
    has_names: bool = True

    @property
    def table(self) -> Table:
        return self.reader.table

    def read(self) -> tuple[Coding, Rows]:
        """The coding, and the rows with one value for each of its columns."""
        table, reader = self.table, self.reader
        place = [table.find(name, "dataset.latlon") for name in self.latlon]
        group = [table.find(self.group, "dataset.group")] if self.group else []
        others = self._candidates(place, group)
        table.require_distinct([*place, *others, *self.targets])
        declared = self._declared_categories(others)
        unused = [at for at in table.columns if at not in {*self.targets, *place, *others}]
        kinds = {at: self._kind(at, at in declared) for at in others}
        texts = [at for at in others if kinds[at].kind == "category" and at not in declared]
        kinds |= media.embedded_columns(table, texts, encoders_by_medium(self.encoder))
        left_out = self._useless(kinds, declared)
        inputs = {at: Column(table.names[at], "angle") for at in place}
        inputs |= {at: column for at, column in kinds.items() if at not in left_out}
        if not inputs:
            raise InputError(
                f"{table.path} has no column left for the inputs. {table.overview()}"
                + (self._for_prose(left_out) or _NO_INPUTS * bool(left_out))
            )
        leave_out = partial(self._remedies, inputs=[*inputs][len(place) :], place=place)
        decimal = reader.find_mark({**inputs, **self.targets})
        inputs = {at: self._completed(at, column, at in declared) for at, column in inputs.items()}
        self._note_kinds([*inputs.values(), *self.targets.values()])
        carried = [at for at in unused if self._is_identifier(at, self._kind(at, False))]
        carried = sorted({*filter(self._is_short, [*carried, *left_out]), *group})
        names = tuple(table.names[at] for at in carried)
        numeric = tuple(column for column in self.targets.values() if column.is_numeric)
        coding = Coding(tuple(inputs.values()), tuple(reader.codes), None, decimal, names, numeric)
        return coding, reader.rows(inputs, self.targets, carried, leave_out=leave_out)

    def _candidates(self, place: list[int], group: list[int]) -> list[int]:
        table = self.table
        if self.features is not None:
            features = [table.find(name, "dataset.features") for name in self.features]
            return [column for column in features if column not in place]
        taken = {*self.targets, *place, *group, *table.find_all(self.ignore, "dataset.ignore")}
        names = [table.names[column] for column in table.columns if column not in taken]
        if place and names:
            note(f"The only input is the place. dataset.features would add {listed(names)}.")
        return [] if place else [table.find(name, "an input") for name in names]

    def _declared_categories(self, candidates: list[int]) -> set[int]:
        found = {self.table.find(name, "dataset.categories") for name in self.categories}
        if others := found - set(candidates):
            raise InputError(
                f"dataset.categories has {listed([self.table.names[i] for i in sorted(others)])}. "
                "It takes inputs only, and no place. For a target of labels, set task=classify."
            )
        return found

    def _kind(self, position: int, is_declared: bool) -> Column:
        name, cells = self.table.names[position], self.table.cells[position]
        column = (
            Column(name, "category") if is_declared else kind_of(name, cells, self.reader.codes)
        )
        if self.features is None and oddities.is_numbered(name, cells):
            is_repeated = len(cells.counts) <= min(MOST_LEVELS, len(cells) / 2)
            return Column(name, "category") if is_repeated else column
        return column

    def _is_identifier(self, position: int, column: Column) -> bool:
        cells = self.table.cells[position]
        is_bare = column.kind == "number" and cells.plain("point") is not None and self.has_names
        name = self.table.header[position]
        return (is_bare or column.kind == "category") and oddities.is_identifier(name, cells)

    def _is_short(self, position: int) -> bool:
        cells = self.table.cells[position]
        longest = pc.max(pc.utf8_length(cells.labels)).as_py()
        return cells.vectors is None and bool(0 < longest <= _LONGEST_IDENTIFIER)

    def _useless(self, kinds: Columns, declared: set[int]) -> list[int]:
        """The columns that nothing can be learnt from. One that the user asked for is refused."""
        table, reasons = self.table, dict[str, list[int]]()
        for at, column in kinds.items():
            is_asked = at in declared or self.features is not None
            is_lone = len(kinds) == 1 and not oddities.has_id_name(table.header[at])
            may_be_identifier = at not in declared and not (
                column.is_numeric and (is_asked or is_lone)
            )
            if table.is_empty(at):
                reason = "empty"
            elif may_be_identifier and self._is_identifier(at, column):
                reason = "an identifier"
            elif column.kind == "category" and len(table.cells[at].counts) > MOST_LEVELS:
                reason = f"over the limit of {MOST_LEVELS:,} levels"
            else:
                continue
            if reason != "empty" and media.is_prose(table, at):
                reason = "free text"
            reasons.setdefault(reason, []).append(at)
            if is_asked:
                keeping = f", or keep it with {self._as_categories([at])}"
                self.reader.obstacles.append(
                    f"The column {column.name!r} of {table.path} is {reason}. Leave it out"
                    f"{keeping * (reason == 'an identifier')}.{self._for_prose([at])}"
                )
        if self.features is not None or declared & {*chain(*reasons.values())}:
            self.reader.require_no_obstacles()
        for reason, found in reasons.items():
            keeping = " dataset.features or dataset.categories would keep it." * ("id" in reason)
            names = listed([table.names[at] for at in found])
            keeping += self._for_prose(found)
            note(f"Not used as an input: {names} ({reason}).{keeping}")
        return list(chain(*reasons.values()))

    def _for_prose(self, positions: list[int]) -> str:
        """The sentence that says how to use any prose among these columns."""
        table = self.table
        if not (prose := [table.names[at] for at in positions if media.is_prose(table, at)]):
            return ""
        return (
            f" To use the text in {listed(prose)}, add an encoder, such as "
            "dataset.encoder=sentence-transformers/all-MiniLM-L6-v2."
        )

    def _completed(self, position: int, column: Column, is_declared: bool) -> Column:
        """With all that its cells show: levels, the order of dates, or codes."""
        reader, cells = self.reader, self.table.cells[position]
        if column.kind == "category":
            keep_marks = is_declared or reader.missing == "refuse"
            levels = levels_of(cells.written(), reader.codes, keep_marks)
            return Column(column.name, "category", levels)
        if column.kind == "date" and not cells.is_temporal:
            order = reader.order_of(position)
            first_year = cells.dates.first_year(order)
            if reader.date_order == "auto" and len(cells.dates.best_orders()) > 1:
                order = "auto"  # As for 01/01/2019. New rows must show their own.
            return column.replace(date_order=order, first_year=first_year)
        if column.kind == "number" and reader.find_codes:
            codes = oddities.likely_codes(reader.values(position, column))
            return column.replace(codes=codes) if codes else column
        return column

    def _note_kinds(self, columns: Sequence[Column]) -> None:
        if units := [f"{column.name!r} in {column.unit}" for column in columns if column.unit]:
            percent = " A percentage is read as a share: 12% is 0.12."
            note(f"Read as numbers: {listed(units, str)}.{percent * any('%' in u for u in units)}")
        if encoded := [f"{c.name!r} by {c.encoder}" for c in columns if c.encoder]:
            note(f"Read as pictures or prose: {listed(encoded, str)}.")
        if codes := [f"{code:.12g} in {c.name!r}" for c in columns for code in c.codes]:
            keeping = option("missing_values", [])
            note(f"Read as missing: {listed(codes, str)}. {keeping} keeps them as numbers.")

    def _as_categories(self, positions: list[int]) -> str:
        return option("categories", [*self.categories, *(self.table.names[i] for i in positions)])

    def _remedies(self, faulty: list[int], inputs: list[int], place: list[int]) -> list[str]:
        """The overrides that settle faulty input columns."""
        table = self.table
        if not (faulty := [at for at in faulty if at in inputs]):
            return []
        override = option("ignore", [*self.ignore, *(table.names[at] for at in faulty)])
        if self.features is not None:
            override = option("features", [table.names[at] for at in inputs if at not in faulty])
        can_drop = len(faulty) < len(inputs + place)
        has_few = all(len(table.cells[at].counts) <= max(FEW, len(table) / 2) for at in faulty)
        return [f"leave out the columns with {override}"] * can_drop + [
            f"read them as categories with {self._as_categories(faulty)}"
        ] * has_few
