"""A sweep's jobs, all composed before the first one starts."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.types import OverrideType
from omegaconf import DictConfig, OmegaConf

from spikecli.config.compose import compose
from spikecli.config.groups import GROUPS, job_name
from spikecli.config.overrides import key_of, parse
from spikecli.config.settings import require_known_keys
from spikecli.core.errors import InputError
from spikecli.runs.directory import RunDirectory
from spikecli.runs.sweep import PlannedJob, SweepDirectory


@dataclass(frozen=True)
class Plan:
    directory: Path
    overrides: list[str]
    folders: list[Path]
    swept: list[str]
    jobs: list[PlannedJob]
    wants_plots: bool


def plan_sweep(typed: list[str], folders: list[Path]) -> Plan:
    """The jobs of `spikecli -m *typed`. `resume=<sweep>` with no grid takes that sweep's own."""
    resume = next((parse(item).value() for item in typed if key_of(item) == "resume"), None)
    overrides = [item for item in typed if key_of(item) != "resume"]
    if resume is not None:
        resumed = SweepDirectory(Path(str(resume)).expanduser())
        if not resumed.exists:
            raise InputError(f"resume={resume} is not a sweep's directory: it has no sweep.json.")
        manifest = resumed.manifest()
        folders = folders or [Path(folder) for folder in manifest["config_dirs"]]
        if not _setting_keys(overrides):
            # A launcher given now replaces the stored one, with all its keys.
            is_new = any(key_of(item) in ("launcher", "hydra/launcher") for item in overrides)
            given = set(map(key_of, overrides))
            overrides += [
                item
                for item in manifest["overrides"]
                if key_of(item) not in given and not (is_new and _is_about_launching(item))
            ]

    parsed = [parse(override) for override in overrides]
    swept = [item.key_or_group for item in parsed if item.is_sweep_override()]
    grid = _grid(overrides)
    configs = _compose_all(grid, folders)
    first = configs[0]
    require_known_keys(first)
    if first.hydra.sweeper.get("params") or "hydra.sweep.subdir" in map(key_of, overrides):
        raise InputError(
            "hydra.sweeper.params and hydra.sweep.subdir are not supported: a sweep takes its "
            "grid from the overrides, and names each job by its settings so that it can resume."
        )
    planned = (
        PlannedJob(job_name(config), job, _setting_keys(job), _flatten(config))
        for job, config in zip(grid, configs, strict=True)
    )
    jobs = {job.name: job for job in planned}  # Equal settings run once.
    if resume is None:
        directory = Path(first.hydra.sweep.dir).expanduser()
        RunDirectory(directory).require_unused(f", or continue with resume={directory}")
    else:
        directory = resumed.path
    wants_plots = any(config.plots for config in configs)
    return Plan(directory, overrides, folders, swept, list(jobs.values()), wants_plots)


def _grid(overrides: list[str]) -> list[list[str]]:
    for override in map(parse, overrides):
        is_grid = override.is_discrete_sweep() and not _is_about_launching(override.key_or_group)
        if override.is_sweep_override() and not (
            is_grid and list(override.sweep_string_iterator())
        ):
            raise InputError(
                f"{override.input_line} cannot be swept. Sweep a setting over a,b,c, over "
                "log:first:last:count or over 'range(start,stop)'."
            )
    (grid,) = BasicSweeper.split_arguments([parse(item) for item in overrides], None)
    return [list(job) for job in grid]


def _compose_all(grid: list[list[str]], folders: list[Path]) -> list[DictConfig]:
    """Composing is slow, so jobs that differ only in numbers are copies of one composition."""
    templates: dict[tuple[str, ...], DictConfig] = {}
    configs = []
    for job in grid:
        parsed = [parse(override) for override in job]
        numbers = {
            item.key_or_group: item.value()
            for item in parsed
            if item.type is OverrideType.CHANGE and type(item.value()) in (int, float)
        }
        numbers = {key: value for key, value in numbers.items() if key not in GROUPS}
        shape = tuple(key_of(item) if key_of(item) in numbers else item for item in job)
        if shape not in templates:
            templates[shape] = compose(job, folders)
        configs.append(copy.deepcopy(templates[shape]))
        for key, value in numbers.items():
            OmegaConf.update(configs[-1], key, value)
    return configs


def _is_about_launching(override: str) -> bool:
    return key_of(override).startswith(("hydra", "launcher"))


def _setting_keys(overrides: list[str]) -> list[str]:
    keys = map(key_of, overrides)
    return [key for key in keys if key != "plots" and not _is_about_launching(key)]


def _flatten(config: DictConfig) -> dict[str, Any]:
    """Every setting by its dotted key, and the option chosen in each group."""
    content: Any = OmegaConf.to_container(config)
    choices = content.pop("hydra")["runtime"]["choices"]
    (values,) = pd.json_normalize(content).astype(object).to_dict("records")
    return {str(key): value for key, value in values.items()} | {g: choices.get(g) for g in GROUPS}
