"""Which columns of a table are a model's inputs, and the overrides that would change them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from spikecli.core.errors import InputError, warn
from spikecli.data.names import listed, option
from spikecli.data.table import Table

_ROW_LABELS = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True, eq=False)
class Selection:
    """The inputs that a `File`'s options choose, as positions among a table's columns."""

    table: Table
    targets: list[int]
    features: tuple[str, ...] | None
    ignore: tuple[str, ...]
    latlon: tuple[str, ...]
    categories: tuple[str, ...]

    @cached_property
    def place(self) -> list[int]:
        """The latitude and the longitude, if there are any."""
        return [self.table.find(name, "dataset.latlon") for name in self.latlon]

    @cached_property
    def inputs(self) -> list[int]:
        """The place, and then the other inputs."""
        inputs = self.place + self._others()
        require_distinct(self.table, inputs + self.targets)
        return inputs

    @cached_property
    def categorical(self) -> list[int]:
        """The inputs that the user has declared to be categories."""
        found = [self.table.find(name, "dataset.categories") for name in self.categories]
        if others := set(found) - set(self.inputs[len(self.place) :]):
            raise InputError(
                f"dataset.categories has {listed([self.table.names[i] for i in sorted(others)])}. "
                "It takes inputs only, and no place. For a target of labels, set task=classify."
            )
        return found

    def without(self, columns: list[int]) -> list[str]:
        """The override that trains without these columns, if it can be done."""
        others = self.inputs[len(self.place) :]
        if not set(columns) <= set(others) or len(columns) == len(self.inputs):
            return []
        if self.features is None:
            return ignoring(self.table, self.ignore, others, columns)
        return [option("features", [self.table.names[i] for i in others if i not in columns])]

    def as_categories(self, column: int) -> list[str]:
        """The override that reads this column as categories too, if it can be done."""
        if column not in self.inputs[len(self.place) :]:
            return []
        return [option("categories", [*self.categories, self.table.names[column]])]

    def _others(self) -> list[int]:
        table = self.table
        if self.features is not None:
            features = [table.find(name, "dataset.features") for name in self.features]
            return [column for column in features if column not in self.place]
        taken = {*self.targets, *self.place, *ignored(table, self.ignore)}
        others = [column for column in table.columns if column not in taken]
        names = [table.names[column] for column in others]
        if self.place:
            if others:
                warn(
                    f"The inputs are the dataset.latlon columns alone, without {listed(names)}. "
                    f"dataset.features adds inputs, and {option('features', [])} confirms this."
                )
            return []
        if not others:
            raise InputError(f"{table.path} has no column left for the inputs. {table.overview()}")
        for column, name in zip(others, names, strict=True):
            if _ROW_LABELS.fullmatch(table.header[column]):
                raise InputError(
                    f"Column {column + 1} of {table.path} has no name, like the row labels that "
                    f"pandas and R write. Leave it out with "
                    f"{option('ignore', [*self.ignore, name])}, or list the inputs in "
                    f"dataset.features, where its name is {name!r}."
                )
        return [table.find(name, "an input") for name in names]


def ignored(table: Table, ignore: tuple[str, ...]) -> set[int]:
    return {column for name in ignore for column in table.require(name, "dataset.ignore")}


def ignoring(
    table: Table, ignore: tuple[str, ...], optional: Collection[int], columns: list[int]
) -> list[str]:
    """The override that ignores these columns too, if they are all optional."""
    names = [*ignore, *(table.names[column] for column in columns)]
    return [option("ignore", names)] if set(columns) <= set(optional) else []


def require_distinct(table: Table, used: list[int]) -> None:
    if len(set(used)) < len(used):
        name = table.names[max(used, key=used.count)]
        raise InputError(
            f"The column {name!r} of {table.path} is asked for twice. A column is either the "
            "target or one input."
        )
