"""Hydra's sweep grammar, from overrides with several values to the overrides of each job."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob, IntervalSweep, Override, RangeSweep

from spikecli.config.groups import options
from spikecli.config.hydra_adapter import combinations
from spikecli.config.overrides import MOST_JOBS, key_of, parse, spell
from spikecli.core.errors import InputError


def is_setting(override: str) -> bool:
    """Whether it says what a job computes, and not how the job is run."""
    key = key_of(override)
    is_hydras = key.startswith(("hydra", "launcher"))
    return not (is_hydras or key in ("plots", "verbose", "objective"))


def swept_keys(overrides: Sequence[str]) -> list[str]:
    return [item.key_or_group for item in map(parse, overrides) if item.is_sweep_override()]


def grid(overrides: Sequence[str], folders: Sequence[Path]) -> list[list[str]]:
    """The overrides of each job, with the last key changing fastest."""
    require_small_grid(overrides, folders)
    return combinations(_axes(overrides, folders))


def require_small_grid(overrides: Sequence[str], folders: Sequence[Path]) -> None:
    jobs = math.prod(
        _length(axis) for axis in _axes(overrides, folders) if axis.is_sweep_override()
    )
    if jobs > MOST_JOBS:
        raise InputError(
            f"This sweep has {jobs:,} jobs, and the limit is {MOST_JOBS:,}. Use fewer values, or "
            "repeats= for further draws within a job."
        )


def first_job(overrides: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The first job of a grid, without listing the others. An interval gives its middle."""
    return [
        f"{axis.get_key_element()}={_first_value(axis)}"
        if axis.is_sweep_override()
        else str(axis.input_line)
        for axis in _axes(overrides, folders)
    ]


def search_space(overrides: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The swept overrides, written so that Optuna's sweeper reads the values that a grid has.

    It knows no glob, and takes a range's stop for one of the values.
    """
    space = []
    for axis in filter(Override.is_sweep_override, _axes(overrides, folders)):
        sweep = axis.value()
        steps = sweep.range() if isinstance(sweep, RangeSweep) else None
        if isinstance(sweep, IntervalSweep):
            values = axis.get_value_string()
        elif isinstance(steps, range):
            first, last = sorted([steps[0], steps[-1]])
            values = f"range({first},{last},{abs(steps.step)})"
        else:
            require_small_grid([str(axis.input_line)], folders)
            values = f"choice({','.join(axis.sweep_string_iterator())})"
        space.append(f"{axis.get_key_element()}={values}")
    return space


def _axes(overrides: Sequence[str], folders: Sequence[Path]) -> list[Override]:
    axes = [_without_glob(parse(override), folders) for override in overrides]
    for axis in filter(Override.is_sweep_override, axes):
        if not (is_setting(axis.key_or_group) and (axis.is_interval_sweep() or _length(axis))):
            raise InputError(
                f"{axis.input_line} cannot be swept. Sweep a setting over a,b,c, over "
                "log:first:last:count or over 'range(start,stop)'."
            )
    return axes


def _first_value(axis: Override) -> object:
    sweep: Any = axis.value()
    if isinstance(sweep, RangeSweep):  # Shuffling would list it.
        return next(iter(sweep.range()))
    if axis.is_interval_sweep():
        return type(sweep.start)((sweep.start + sweep.end) / 2)
    return next(axis.sweep_string_iterator())


def _without_glob(override: Override, folders: Sequence[Path]) -> Override:
    """A glob as the choice of the options that it matches."""
    if not isinstance(pattern := override.value(), Glob):
        return override
    names = sorted(options(override.key_or_group, folders))
    if not (matches := pattern.filter(names)):
        known = f"has {', '.join(names)}" if names else "is no group of options"
        raise InputError(f"{override.input_line} matches nothing: {override.key_or_group} {known}.")
    return parse(f"{override.get_key_element()}=choice({','.join(map(spell, matches))})")


def _length(axis: Override) -> int:
    """How many values a key takes, or 0 for a range without an end. No range is listed for it."""
    sweep: Any = axis.value()
    if axis.is_interval_sweep():
        raise InputError(
            f"{axis.input_line} cannot be swept on a grid. Write log:first:last:count, or search "
            "it with hydra/sweeper=optuna."
        )
    if not axis.is_range_sweep():
        return len(sweep.list)
    length = (sweep.stop - sweep.start) / sweep.step if sweep.step else 0
    return math.ceil(length) if 0 < length < math.inf else 0
