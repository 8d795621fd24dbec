"""A sweep's jobs, all composed before the first one starts."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, filterfalse, product
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from spikecli.config.added_keys import Added, added_since, completed_values, flattened, known_labels
from spikecli.config.compose import compose
from spikecli.config.groups import GROUPS, job_name, job_settings
from spikecli.config.hydra_adapter import combinations
from spikecli.config.overrides import PATH_KEYS, key_of, parse, paths_in, spell
from spikecli.config.settings import Settings, require_known_keys
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.experiments.job import check_job
from spikecli.runs.directory import RunDirectory
from spikecli.runs.sweep import PlannedJob, SweepDirectory


@dataclass(frozen=True)
class Plan:
    """`jobs` are to be finished by this call, and `earlier` are all that the sweep has listed."""

    directory: Path
    overrides: list[str]
    folders: list[Path]
    swept: list[str]
    jobs: list[PlannedJob]
    wants_plots: bool
    added_keys: list[str]
    earlier: Sequence[PlannedJob] = ()

    def overrides_of(self, job: PlannedJob) -> list[str]:
        """The job's settings, and how this sweep runs its jobs."""
        return [*job.overrides.values(), *filterfalse(_is_setting, self.overrides)]


def plan_sweep(typed: list[str], folders: list[Path]) -> Plan:
    """The jobs of `spikecli -m *typed`, or of the sweep that `resume` names."""
    resume = next((parse(item).value() for item in typed if key_of(item) == "resume"), None)
    overrides = [item for item in typed if key_of(item) != "resume"]
    if resume is None:
        plan = _plan(overrides, folders)
        advice = f", or continue with resume={plan.directory}"
        RunDirectory(plan.directory).require_unused(advice)
        return plan

    sweep = SweepDirectory(Path(str(resume)).expanduser())
    if not sweep.exists:
        raise InputError(f"resume={resume} is not a sweep's directory: it has no sweep.json.")
    manifest = sweep.manifest()
    folders = folders or [Path(folder) for folder in manifest["config_dirs"]]
    try:
        plan = _plan(_overlay(manifest["overrides"], overrides), folders, added_since(manifest))
    except InputError as error:
        stored = " ".join(filter(_is_setting, manifest["overrides"]))
        raise InputError(f"{error} The sweep has stored {stored}; '~key' drops one.") from error
    if "hydra.sweep.dir" in map(key_of, overrides) and plan.directory != sweep.path:
        raise InputError(f"resume continues in {sweep.path}, so leave out hydra.sweep.dir.")
    if "threads" in map(key_of, overrides) and not any(
        j.name in manifest["jobs"] for j in plan.jobs
    ):
        warn("threads is one of a job's settings, so with another value every job is a new one.")
    jobs = {job.name: job for job in plan.jobs}
    earlier = [
        PlannedJob(name, job["overrides"], completed_values(job["values"]))
        for name, job in manifest["jobs"].items()
    ]
    if not any(map(_is_setting, overrides)):
        # Earlier grids of this sweep may have left jobs that the latest one does not list.
        for job in earlier:
            if job.name not in jobs:
                own = list(job.overrides.values())
                # One that can no longer be composed fails when it is launched, if it ever is.
                with suppress(InputError):
                    own, _ = _as_before(own, folders, added_since(manifest))
                jobs[job.name] = job._replace(overrides={key_of(item): item for item in own})
    _require_same_place(jobs.values(), Path(manifest["working_directory"]))
    return replace(plan, directory=sweep.path, jobs=list(jobs.values()), earlier=earlier)


def _plan(overrides: list[str], folders: list[Path], newer_keys: Sequence[Added] = ()) -> Plan:
    typed = _grid(overrides)
    composed = [_as_before(job, folders, newer_keys) for job in typed]
    grid, configs = [job for job, _ in composed], [config for _, config in composed]
    if kept := sorted(set(chain(*grid)) - set(chain(*typed))):
        warn(
            f"This sweep is older than today's defaults, so its jobs keep {' '.join(kept)}. "
            "Give such a key with resume to change it."
        )
    first = configs[0]
    require_known_keys(first)
    if first.hydra.sweeper.get("params") or "hydra.sweep.subdir" in map(key_of, overrides):
        raise InputError(
            "hydra.sweeper.params and hydra.sweep.subdir are not supported: a sweep takes its "
            "grid from the overrides, and names each job by its settings so that it can resume."
        )
    workers = first.hydra.launcher.get("n_jobs")
    if workers == 0:
        raise SettingError("hydra.launcher.n_jobs", workers, "1 or more, or -1 for every core")
    # A cluster's nodes may have the GPU or the memory that this machine lacks.
    if not first.hydra.launcher["_target_"].endswith("SlurmLauncher"):
        _require_one_valid(grid, configs, folders)
    planned = (
        PlannedJob(
            job_name(config),
            {key_of(item): item for item in job if _is_setting(item)},
            _flatten(config),
        )
        for job, config in zip(grid, configs, strict=True)
    )
    jobs = {job.name: job for job in planned}  # Equal settings run once.
    swept = [item.key_or_group for item in map(parse, overrides) if item.is_sweep_override()]
    directory = Path(first.hydra.sweep.dir).expanduser()
    return Plan(
        directory,
        overrides,
        folders,
        swept,
        list(jobs.values()),
        bool(first.plots),
        known_labels(newer_keys),
    )


def _as_before(
    job: list[str], folders: list[Path], newer_keys: Sequence[Added]
) -> tuple[list[str], DictConfig]:
    """A job's overrides and configuration, with the old value of each key newer than its sweep.

    A key that the overrides name is left to them.
    """
    config, named = compose(job, folders), set(map(key_of, job))
    for added in newer_keys:
        if added.option:
            differs = config.hydra.runtime.choices.get(added.key) != added.option
        else:
            settings = job_settings(config)
            differs = added.name in (added.holder(settings) or {}) and not added.is_old_in(settings)
        if differs and added.key not in named:
            job = [*job, f"{added.key}={spell(added.option or added.old)}"]
            config = compose(job, folders)
    return job, config


def _overlay(stored: list[str], typed: list[str]) -> list[str]:
    """The stored overrides, each replaced by a typed one of its key, and then the new ones.

    `~key` drops the stored override of that key.
    """
    if any(key_of(item) in ("launcher", "hydra/launcher") for item in typed):
        # Another launcher takes other keys.
        of_launcher = ("launcher", "hydra/launcher", "hydra.launcher")
        stored = [item for item in stored if not key_of(item).startswith(of_launcher)]
    dropped = {f"~{key_of(item)}" for item in stored if not item.startswith("~")}
    merged = {key_of(item): item for item in (*stored, *typed)}
    return [item for item in merged.values() if item not in dropped]


def _require_same_place(jobs: Iterable[PlannedJob], started_in: Path) -> None:
    """From another folder, a relative path would name another file under the same job's name."""
    if not started_in.is_dir() or started_in.samefile(Path.cwd()):
        return
    for job, key in product(jobs, PATH_KEYS):
        path = job.values.get(key)
        if any(not own.is_absolute() and (started_in / own).exists() for own in paths_in(path)):
            raise InputError(
                f"This sweep reads {key}={path} relative to {started_in}. Resume it from there."
            )


def _require_one_valid(
    grid: list[list[str]], configs: list[DictConfig], folders: list[Path]
) -> None:
    """A mistake that all jobs share is the command's. Any other is left to its own job."""
    errors = []
    for job, config in zip(grid, configs, strict=True):
        try:
            return check_job(Settings(config, job, folders))
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _grid(overrides: list[str]) -> list[list[str]]:
    for override in map(parse, overrides):
        is_grid = override.is_discrete_sweep() and _is_setting(override.key_or_group)
        if override.is_sweep_override() and not (
            is_grid and list(override.sweep_string_iterator())
        ):
            raise InputError(
                f"{override.input_line} cannot be swept. Sweep a setting over a,b,c, over "
                "log:first:last:count or over 'range(start,stop)'."
            )
    return combinations([parse(item) for item in overrides])


def _is_setting(override: str) -> bool:
    """Whether it says what a job computes, and not how the job is run."""
    key = key_of(override)
    return key != "plots" and not key.startswith(("hydra", "launcher"))


def _flatten(config: DictConfig) -> dict[str, Any]:
    """Every setting by its dotted key, and the option chosen in each group."""
    choices = config.hydra.runtime.choices
    chosen = {group: name for group, name in choices.items() if not group.startswith("hydra")}
    return flattened(job_settings(config)) | dict.fromkeys(GROUPS) | chosen
