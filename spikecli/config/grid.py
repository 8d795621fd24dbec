"""Hydra's sweep grammar, from overrides with several values to the overrides of each job."""

import math
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Glob, IntervalSweep, Override, RangeSweep

from spikecli.config.groups import options
from spikecli.config.hydra_adapter import combinations
from spikecli.config.overrides import MOST_JOBS, key_of, parse, spell
from spikecli.core.errors import InputError


def is_setting(override: str) -> bool:
    """Whether it says what a job computes, and not how the job is run."""
    key = key_of(override)
    return key != "plots" and not key.startswith(("hydra", "launcher"))


def swept_keys(overrides: Sequence[str]) -> list[str]:
    return [item.key_or_group for item in map(parse, overrides) if item.is_sweep_override()]


def grid(overrides: Sequence[str], folders: Sequence[Path]) -> list[list[str]]:
    """The overrides of each job, with the last key changing fastest."""
    return combinations(_axes(overrides, folders))


def first_job(overrides: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The first job of a grid, without listing the others."""
    return [
        f"{item.get_key_element()}={next(item.sweep_string_iterator())}"
        if item.is_sweep_override()
        else str(item.input_line)
        for item in _axes(overrides, folders)
    ]


def _axes(overrides: Sequence[str], folders: Sequence[Path]) -> list[Override]:
    axes = [_without_glob(parse(override), folders) for override in overrides]
    jobs = math.prod(_length(axis) for axis in axes if axis.is_sweep_override())
    if jobs > MOST_JOBS:
        raise InputError(
            f"This sweep has {jobs:,} jobs, and the limit is {MOST_JOBS:,}. Use fewer values, or "
            "repeats= for further draws within a job."
        )
    return axes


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
    """How many values a key takes. A range is not listed for that, so its length may be 1 off."""
    sweep, length = axis.value(), 0.0
    if isinstance(sweep, RangeSweep):
        if sweep.step and sweep.start is not None and sweep.stop is not None:
            length = (sweep.stop - sweep.start) / sweep.step
    elif not isinstance(sweep, IntervalSweep):
        length = len(list(axis.sweep_iterator()))
    if not (0 < length < math.inf and is_setting(axis.key_or_group)):
        raise InputError(
            f"{axis.input_line} cannot be swept. Sweep a setting over a,b,c, over "
            "log:first:last:count or over 'range(start,stop)'."
        )
    return math.ceil(length)
