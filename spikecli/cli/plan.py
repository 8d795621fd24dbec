"""A sweep's jobs, all composed before the first one starts."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import filterfalse, product
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from spikecli.cli.request import how_to_run, with_params
from spikecli.cli.stored import resumed_overrides
from spikecli.config.added_keys import (
    Added,
    added_since,
    canonical,
    completed_values,
    flattened,
)
from spikecli.config.compose import compose
from spikecli.config.experiment_file import CONFIG_NAME
from spikecli.config.grid import first_job, grid, is_setting, swept_keys
from spikecli.config.groups import GROUPS, job_name, job_settings
from spikecli.config.loader import RESUMED, Loader
from spikecli.config.outside import reads_outside, resolve_outside, resolved
from spikecli.config.overrides import PATH_KEYS, key_of, parse, paths_in, spell
from spikecli.config.settings import Settings, require_known_keys
from spikecli.config.sweepers import is_search, require_usable_sweeper
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.progress import track
from spikecli.core.trust import stored_names
from spikecli.experiments.job import check_job
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory
from spikecli.runs.sweep import PlannedJob, SweepDirectory


@dataclass(frozen=True)
class Plan:
    """A sweep as this call sees it.

    Attributes:
        overrides: the command, as `resume` takes it up again.
        listed: those, and the ones in `hydra.sweeper.params`.
        jobs: those to be finished by this call. For a search, one that stands for its trials.
        newer_keys: the keys that conf/ has gained since the sweep was started.
        from_outside: the keys that read a variable, or one of Hydra's own values.
        earlier: all jobs that the sweep has listed before.
    """

    directory: Path
    overrides: list[str]
    listed: list[str]
    folders: list[Path]
    swept: list[str]
    jobs: list[PlannedJob]
    wants_plots: bool
    newer_keys: Sequence[Added]
    from_outside: list[str]
    earlier: Sequence[PlannedJob] = ()

    def job_at(self, point: Sequence[str], number: int, loader: Loader) -> PlannedJob:
        """The job with these overrides in place of the swept ones, as `loader` will compose it."""
        typed = list({key_of(item): item for item in (*self.listed, *point)}.values())
        return _planned(*_as_before(typed, self.folders, self.newer_keys, loader), number)[0]

    def overrides_of(self, job: PlannedJob) -> list[str]:
        """The job's settings, and how this sweep runs its jobs."""
        return [*job.overrides.values(), *filterfalse(is_setting, self.overrides)]


def plan_sweep(typed: list[str], folders: list[Path]) -> Plan:
    """The jobs of `spikecli -m *typed`, or of the sweep that `resume` names."""
    given = next((parse(item).value() for item in typed if key_of(item) == "resume"), None)
    resume = resolved(OmegaConf.create({"resume": given}), "resume")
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
    started_in = Path(manifest["working_directory"])
    sweep.require_self_contained()
    resumed = resumed_overrides(manifest, overrides, folders, sweep.path)
    try:
        plan = _plan([*resumed, f"+{RESUMED}=true"], folders, added_since(manifest), sweep.path)
    except InputError as error:
        stored = " ".join(filter(is_setting, manifest["overrides"]))
        advice = f"The sweep has stored {stored}; '~key' drops one."
        if manifest["config_dirs"] and not folders:
            given = " ".join(f"--config-dir={folder}" for folder in manifest["config_dirs"])
            advice = f"The sweep was started with {given}. If you trust that, give it again."
        raise InputError(f"{error} {advice}") from error
    if "hydra.sweep.dir" in map(key_of, overrides) and plan.directory != sweep.path:
        raise InputError(f"resume continues in {sweep.path}, so leave out hydra.sweep.dir.")
    if "threads" in map(key_of, overrides) and not any(
        j.name in manifest["jobs"] for j in plan.jobs
    ):
        warn("threads is one of a job's settings, so with another value every job is a new one.")
    earlier = [
        PlannedJob(name, job["overrides"], completed_values(job["values"]))
        for name, job in manifest["jobs"].items()
    ]
    planned = {job.name for job in plan.jobs}
    again, changed = _recomposed([job for job in earlier if job.name not in planned], plan, sweep)
    jobs = {job.name: job for job in (again.get(own.name, own) for own in plan.jobs)}
    earlier = list({job.name: job for job in (*earlier, *again.values())}.values())
    if not any(map(is_setting, overrides)):
        # Earlier grids of this sweep may have left jobs that the latest one does not list.
        jobs |= {job.name: job for job in again.values()}
    for key in set(plan.from_outside) - set(map(key_of, overrides)):
        then = {canonical(job.values.get(key)) for job in earlier}
        if any(canonical(job.values.get(key)) not in then for job in plan.jobs):
            changed.add(key)
    if changed:
        warn(
            f"A variable or a file now gives another {', '.join(sorted(changed))} than in this "
            "sweep's earlier jobs. Those keep their results, and the summary tells the two apart."
        )
    plan = replace(plan, swept=[*plan.swept, *sorted(changed)])
    _require_same_place(jobs.values(), started_in)
    return replace(plan, directory=sweep.path, jobs=list(jobs.values()), earlier=earlier)


def _recomposed(
    earlier: list[PlannedJob], plan: Plan, sweep: SweepDirectory
) -> tuple[dict[str, PlannedJob], set[str]]:
    """The earlier jobs that can still be run, and the keys that have changed in the rest.

    Each is listed under the name that it would get today. That is its own, unless it is of the
    first release and reads a variable: there a name was made from `${oc.env:NAME}` as written.
    """
    again, changed = {}, set()
    named = [item for item in plan.overrides if key_of(item) == CONFIG_NAME]
    for job in earlier:
        try:
            own, config = _as_before(
                [*named, *job.overrides.values()], plan.folders, plan.newer_keys
            )
            now, outside = _planned(own, config)
        except InputError:  # It fails when it is launched, if it ever is.
            again[job.name] = job
            continue
        if now.name == job.name:
            again[job.name] = job._replace(overrides=now.overrides)
            continue
        run = RunDirectory(sweep.path / job.name)
        values = job.values | {
            key: value
            for key, value in outside.items()
            if reads_outside(job.values.get(key)) and run.agrees_with(key, value)
        }
        if differences := _differences(values, now.values):
            changed |= differences
        else:
            again[now.name] = PlannedJob(job.name, _settings_in(own), values)
    return again, changed


def _differences(then: dict[str, Any], now: dict[str, Any]) -> set[str]:
    """The keys with other values. Where a group has another option, it stands for its keys."""
    keys = {key for key in then | now if canonical(then.get(key)) != canonical(now.get(key))}
    keys = {key for key in keys if is_setting(key) and key != "resume"}
    return {key for key in keys if "." not in key or key.partition(".")[0] not in keys}


def _plan(
    overrides: list[str],
    folders: list[Path],
    newer_keys: Sequence[Added] = (),
    stored_in: Path | None = None,
) -> Plan:
    listed, shared = with_params(overrides, folders), how_to_run(overrides, folders)
    points = [first_job(listed, folders)] if is_search(shared) else grid(listed, folders)
    if is_search(shared) and not (swept_keys(listed) or shared.sweeper.custom_search_space):
        raise InputError("hydra/sweeper=optuna needs a key to search, as in 'rho=interval(0,9)'.")
    jobs: dict[str, PlannedJob] = {}  # Equal settings run once.
    kept: set[str] = set()
    from_outside: dict[str, Any] = {}
    with terminal.showing_progress():
        for number, typed in enumerate(track(points, "Planning")):
            own, config = _as_before(typed, folders, newer_keys)
            kept |= set(own) - set(typed)
            job, outside = _planned(own, config, number)
            from_outside |= outside
            jobs[job.name] = job
            if not number:
                first = config
                _require_supported(first, shared)
    if kept:
        warn(
            "This sweep is older than today's defaults, so its jobs keep "
            f"{' '.join(sorted(kept))}. Give such a key with resume to change it."
        )
    plan = Plan(
        Path(str(resolved(first, "hydra.sweep.dir"))).expanduser(),
        overrides,
        listed,
        folders,
        swept_keys(listed),
        list(jobs.values()),
        bool(first.plots),
        newer_keys,
        list(from_outside),
    )
    if not is_search(shared):  # One job says nothing of the others.
        with stored_names(stored_in, folders) if stored_in else nullcontext():
            _check_jobs(plan, first.hydra.launcher["_target_"].endswith("SlurmLauncher"))
    return plan


def _planned(
    overrides: list[str], config: DictConfig, number: int = 0
) -> tuple[PlannedJob, dict[str, Any]]:
    """A job, and its values from outside. Its overrides spell those out for whoever runs it."""
    config.hydra.job.num = number
    own = _settings_in(overrides)
    outside = {key: value for key, value in resolve_outside(config).items() if is_setting(key)}
    for key, value in outside.items():
        own[key] = f"{own.get(key, key).partition('=')[0]}={spell(value)}"
    return PlannedJob(job_name(config), own, _flatten(config)), outside


def _settings_in(overrides: list[str]) -> dict[str, str]:
    return {key_of(item): item for item in overrides if is_setting(item)}


def _require_supported(config: DictConfig, shared: DictConfig) -> None:
    require_known_keys(config)
    hydra = config.hydra
    if dict(hydra.sweep.items_ex(resolve=False))["subdir"] != "${spikecli.job_name:}":
        raise InputError(
            "hydra.sweep.subdir is not supported: a sweep names each job by its settings, so that "
            "it can resume."
        )
    if OmegaConf.to_container(hydra.sweeper) != OmegaConf.to_container(shared.sweeper):
        raise InputError("An option that is swept cannot set hydra.sweeper.")
    require_usable_sweeper(config)
    if (workers := hydra.launcher.get("n_jobs")) == 0:
        raise SettingError("hydra.launcher.n_jobs", workers, "1 or more, or -1 for every core")


def _as_before(
    job: list[str], folders: list[Path], newer_keys: Sequence[Added], loader: Loader | None = None
) -> tuple[list[str], DictConfig]:
    """A job's overrides and configuration, with the old value of each key newer than its sweep.

    A key that the overrides name is left to them.
    """
    config, named = compose(job, folders, loader), set(map(key_of, job))
    for added in newer_keys:
        if added.option:
            differs = config.hydra.runtime.choices.get(added.key) != added.option
        else:
            settings = job_settings(config)
            differs = added.name in (added.holder(settings) or {}) and not added.is_old_in(settings)
        if differs and added.key not in named:
            job = [*job, f"{added.key}={spell(added.option or added.old)}"]
            config = compose(job, folders, loader)
    return job, config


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


def _check_jobs(plan: Plan, is_on_cluster: bool) -> None:
    """Refuse a mistake that all jobs share, and warn of a key that none reads.

    Any other mistake is left to its own job. So is every one on a cluster, whose nodes may have
    the GPU or the memory that this machine lacks.
    """
    errors: list[InputError] = []
    idle: set[str] | None = None
    for overrides in map(plan.overrides_of, plan.jobs):
        try:
            settings = Settings(compose(overrides, plan.folders), overrides, plan.folders)
            own = set(map(key_of, check_job(settings)))
        except InputError as error:
            if is_on_cluster:
                return
            errors.append(error)
            continue
        if not (idle := own if idle is None else idle & own):
            return
    if idle is None:
        raise errors[0]
    for key in sorted(idle):
        warn(f"{key} has no effect on any job of this sweep.")


def _flatten(config: DictConfig) -> dict[str, Any]:
    """Every setting by its dotted key, and the option chosen in each group."""
    choices = config.hydra.runtime.choices
    chosen = {group: name for group, name in choices.items() if not group.startswith("hydra")}
    return flattened(job_settings(config)) | dict.fromkeys(GROUPS) | chosen
