"""A sweep's jobs, all composed before the first one starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, product
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from spikecli.cli.invocation import how_to_run, with_params
from spikecli.cli.naming import DIGEST, RESUMED, SUBDIR, SWEPT, Composed, canonical, digest, planned
from spikecli.cli.stored import StoredJobs, resumed_overrides
from spikecli.config.compose import compose
from spikecli.config.grid import first_job, grid, is_setting, swept_keys
from spikecli.config.loader import Loader
from spikecli.config.outside import resolved
from spikecli.config.overrides import PATH_KEYS, key_of, parse, paths_in, quote
from spikecli.config.settings import Settings, require_known_keys
from spikecli.config.sweepers import is_search, require_usable_sweeper
from spikecli.core.errors import InputError, SettingError, note, warn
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
        from_outside: the keys that read a variable, or one of Hydra's own values.
        stored: for `resume`, the jobs that the sweep has listed before.
    """

    directory: Path
    overrides: list[str]
    listed: list[str]
    folders: list[Path]
    swept: list[str]
    jobs: list[PlannedJob]
    wants_plots: bool
    is_verbose: bool
    from_outside: set[str]
    stored: StoredJobs | None

    def job_at(self, point: Sequence[str], number: int, loader: Loader) -> PlannedJob:
        """The job with these overrides in place of the swept ones, as `loader` will compose it."""
        typed = list({key_of(item): item for item in (*self.listed, *point)}.values())
        return _job(typed, self.folders, self.stored, number, loader).job

    def overrides_of(self, job: PlannedJob) -> list[str]:
        """The job's settings, and how this sweep runs its jobs."""
        told = [f"{SUBDIR}={quote(job.name)}", f"+{DIGEST}={quote(digest(job.values))}"]
        told += [f"+{RESUMED}={self.stored is not None}", f"+{SWEPT}={quote(' '.join(self.swept))}"]
        return [*job.overrides.values(), *filterfalse(is_setting, self.overrides), *told]


def plan_sweep(typed: list[str], folders: list[Path]) -> Plan:
    """The jobs of `spikecli -m *typed`, or of the sweep that `resume` names."""
    given = next((parse(item).value() for item in typed if key_of(item) == "resume"), None)
    resume = resolved(OmegaConf.create({"resume": given}), "resume")
    overrides = [item for item in typed if key_of(item) != "resume"]
    if resume is None:
        plan = _plan(overrides, folders)
        _check_jobs(plan)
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
        earlier = StoredJobs(manifest, resumed, folders)
        plan = _plan(resumed, folders, earlier)
        if any(map(is_setting, overrides)):  # Otherwise even data that are gone are no mistake.
            with stored_names(sweep.path, folders):
                _check_jobs(plan)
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
    jobs = {job.name: job for job in plan.jobs}
    kept = {item for job in plan.jobs for key, item in job.overrides.items() if key in earlier.kept}
    if shown := sorted(item.lstrip("+") for item in kept - set(overrides)):
        note(f"This sweep keeps its earlier defaults: {' '.join(shown)}.")
    changed = {key for name, keys in earlier.changed.items() if name not in jobs for key in keys}
    for key in plan.from_outside - set(map(key_of, overrides)):
        then = {canonical(job.values.get(key)) for job in earlier.listed.values()}
        if any(canonical(job.values.get(key)) not in then for job in plan.jobs):
            changed.add(key)
    if changed:
        warn(
            f"A variable or a file now gives another {', '.join(sorted(changed))} than in this "
            "sweep's earlier jobs. Those keep their results, and the summary tells the two apart."
        )
    if not any(map(is_setting, overrides)):
        # Earlier grids of this sweep may have left jobs that the latest one does not list.
        jobs = jobs | {
            name: job
            for name, job in earlier.listed.items()
            if name not in (*earlier.changed, *jobs)
        }
    _require_same_place(jobs.values(), started_in)
    swept = [*plan.swept, *sorted(changed)]
    return replace(plan, directory=sweep.path, jobs=list(jobs.values()), swept=swept)


def _plan(overrides: list[str], folders: list[Path], stored: StoredJobs | None = None) -> Plan:
    listed, shared = with_params(overrides, folders), how_to_run(overrides, folders)
    points = [first_job(listed, folders)] if is_search(shared) else grid(listed, folders)
    if is_search(shared) and not (swept_keys(listed) or shared.sweeper.custom_search_space):
        raise InputError("hydra/sweeper=optuna needs a key to search, as in 'rho=interval(0,9)'.")
    jobs: dict[str, PlannedJob] = {}  # Equal settings run once.
    from_outside: set[str] = set()
    with terminal.showing_progress():
        for number, typed in enumerate(track(points, "Planning")):
            job, config, outside = _job(typed, folders, stored, number)
            from_outside.update(outside)
            jobs[job.name] = job
            if not number:
                first = config
                _require_supported(first, shared)
    return Plan(
        Path(str(resolved(first, "hydra.sweep.dir"))).expanduser(),
        overrides,
        listed,
        folders,
        swept_keys(listed),
        list(jobs.values()),
        bool(first.plots),
        bool(first.verbose),
        from_outside,
        stored,
    )


def _job(
    overrides: list[str],
    folders: list[Path],
    stored: StoredJobs | None,
    number: int,
    loader: Loader | None = None,
) -> Composed:
    """One job, under the name of the stored job that has its values, if there is one."""
    if stored is None:
        return planned(overrides, folders, number, loader)
    composed = planned([*overrides, *stored.kept_for(overrides)], folders, number, loader)
    same = stored.by_digest.get(composed.job.name, composed.job)
    return composed._replace(job=composed.job._replace(name=same.name))


def _require_supported(config: DictConfig, shared: DictConfig) -> None:
    require_known_keys(config)
    hydra = config.hydra
    if dict(hydra.sweep.items_ex(resolve=False))["subdir"] != "by_settings":
        raise InputError(
            "hydra.sweep.subdir is not supported: a sweep names each job by its settings, so that "
            "it can resume."
        )
    if OmegaConf.to_container(hydra.sweeper) != OmegaConf.to_container(shared.sweeper):
        raise InputError("An option that is swept cannot set hydra.sweeper.")
    require_usable_sweeper(config)
    if (workers := hydra.launcher.get("n_jobs")) == 0:
        raise SettingError("hydra.launcher.n_jobs", workers, "1 or more, or -1 for every core")


def _require_same_place(jobs: Iterable[PlannedJob], started_in: Path) -> None:
    """From another folder, a relative path would name another file under the same job's name."""
    if not started_in.is_dir() or started_in.samefile(Path.cwd()):
        return
    for job, key in product(jobs, PATH_KEYS):
        path = job.values.get(key)
        if any(not item.is_absolute() and (started_in / item).exists() for item in paths_in(path)):
            raise InputError(
                f"This sweep reads {key}={path} relative to {started_in}. Resume it from there."
            )


def _check_jobs(plan: Plan) -> None:
    """Refuse a mistake that all jobs share, and warn of a key that none reads.

    Any other mistake is left to its own job. On a cluster, whose nodes may have the GPU, the memory
    or the files that this machine lacks, only a value that no key takes is refused.
    """
    hydra = compose(plan.overrides_of(plan.jobs[0]), plan.folders).hydra
    if is_search(hydra):  # One job says nothing of the others.
        return
    is_on_cluster = hydra.launcher["_target_"].endswith("SlurmLauncher")
    errors: list[InputError] = []
    idle: set[str] | None = None
    for overrides in map(plan.overrides_of, plan.jobs):
        try:
            settings = Settings(compose(overrides, plan.folders), overrides, plan.folders)
            keys = set(map(key_of, check_job(settings)))
        except InputError as error:
            if is_on_cluster and (not isinstance(error, SettingError) or error.key == "device"):
                return
            errors.append(error)
            continue
        if not (idle := keys if idle is None else idle & keys):
            return
    if idle is None:
        raise errors[0]
    for key in sorted(idle):
        warn(f"{key} has no effect on any job of this sweep.")
