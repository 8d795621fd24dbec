"""A single run and a sweep, each of which returns the exit status."""

from pathlib import Path

import pandas as pd

from spikecli.cli.launch import SweepLauncher, launch_run
from spikecli.cli.naming import release
from spikecli.cli.plan import Plan, plan_sweep
from spikecli.cli.search import Search
from spikecli.config.compose import compose
from spikecli.config.hydra_adapter import context_of
from spikecli.config.loader import Loader
from spikecli.config.outside import fix_run_directory
from spikecli.config.settings import Settings
from spikecli.config.sweepers import is_search
from spikecli.core.errors import warn
from spikecli.core.result import Result
from spikecli.experiments.job import check_job, save_plots
from spikecli.runs import terminal
from spikecli.runs.audit import OUTDATED
from spikecli.runs.directory import RunDirectory
from spikecli.runs.record import command_line
from spikecli.runs.sweep import FINISHED, WITH_SUBSTITUTES, PlannedJob, SweepDirectory
from spikecli.study.summary import EXPLANATION, count_for

_MOST_SHOWN_JOBS = 40


def run_once(overrides: list[str], folders: list[Path]) -> int:
    config = compose(overrides, folders)
    fix_run_directory(config)
    check_job(Settings(config, overrides, folders))  # A mistake must leave no directory behind.
    if config.get("objective"):
        warn("objective has no effect on a single run. It is for -m hydra/sweeper=optuna.")
    run = RunDirectory(Path(config.hydra.run.dir))
    run.require_unused()
    context = context_of(Loader(folders, overrides), config)
    with run.claimed():  # Hydra writes its own files there before the job starts.
        metrics = launch_run(config, context).metrics
    terminal.show_metrics(metrics)
    if metrics.get("substitute"):
        terminal.say(EXPLANATION)
    terminal.say(f"Saved to {config.hydra.run.dir}")
    return 0


def run_sweep(overrides: list[str], folders: list[Path]) -> int:
    plan = plan_sweep(overrides, folders)
    sweep = SweepDirectory(plan.directory)
    launcher = SweepLauncher(plan.overrides_of(plan.jobs[0]), plan.directory, plan.folders)
    jobs: dict[str, PlannedJob] = {}

    def enrol(more: list[PlannedJob]) -> list[list[str]]:
        """List further jobs, and return the overrides of those that must be run."""
        is_first, named = not jobs, {job.name: job for job in more}
        jobs.update(named)
        listed = [*jobs.values(), *(plan.stored.listed.values() if plan.stored else [])]
        defaults = {"release": release(), "kept": sorted(plan.stored.kept if plan.stored else [])}
        sweep.enrol(listed, plan.swept, plan.overrides, plan.folders, defaults)
        if is_first:
            sweep.set_aside_unusable()
        return [plan.overrides_of(job) for job in named.values() if sweep.is_waiting(job.name)]

    search = None
    with sweep.claimed(is_new=plan.stored is None):
        try:
            if is_search(launcher.config.hydra):
                terminal.say(f"Searching in {plan.directory}")
                search = Search(plan, launcher, lambda trials: launcher.launch(enrol(trials)))
                with launcher.started():
                    search.run()
            else:
                waiting = enrol(plan.jobs)
                terminal.say(f"Running {len(waiting)} of {len(plan.jobs)} jobs in {plan.directory}")
                if waiting:
                    with launcher.started():
                        launcher.launch(waiting)
        finally:
            if jobs and sweep.exists:
                statuses = _sum_up(plan, sweep).tables["summary"]["status"]
    if search and (statuses.iloc[: len(jobs)] == OUTDATED).any():
        warn("The search compared trials of different inputs, so none is named as the best.")
    elif search:
        search.show_best()
    return 0 if (statuses.iloc[: len(jobs)] == FINISHED).all() else 1


def _sum_up(plan: Plan, sweep: SweepDirectory) -> Result:
    summary = sweep.summarise()
    sweep.write(summary)
    if plan.wants_plots:
        from spikecli.plots.sweep import draw_sweep

        save_plots(lambda: draw_sweep(summary), plan.directory / "plots")
    _show_summary(summary, plan.directory, plan.folders)
    return summary


def _show_summary(summary: Result, directory: Path, folders: list[Path]) -> None:
    table = _shown_table(summary)
    terminal.show_table(table.head(_MOST_SHOWN_JOBS))
    if len(table) > _MOST_SHOWN_JOBS:
        terminal.say(f"... and {len(table) - _MOST_SHOWN_JOBS} more rows")
    if WITH_SUBSTITUTES in summary.metrics:
        terminal.say(EXPLANATION)
    counts = ", ".join(f"{count} {name}" for name, count in summary.metrics.items() if count)
    terminal.say(f"{counts}. The summary is {directory / 'summary.csv'}")
    if summary.metrics[FINISHED] != summary.metrics["jobs"]:
        terminal.say(f"To continue: {command_line([f'resume={directory}'], folders)}")


def _shown_table(summary: Result) -> pd.DataFrame:
    """The means with their intervals where there are several draws, and else the jobs."""
    jobs, measure = summary.tables["summary"], summary.labels["measure"]
    keys, has_substitutes = summary.labels["keys"].split(), WITH_SUBSTITUTES in summary.metrics
    if measure:
        means = summary.tables["aggregate"]
        if "seed" in keys or (means["draws"].max() > 1 and (jobs["status"] == FINISHED).all()):
            columns = [key for key in keys if key != "seed"]
            columns += ["seeds" if means["seeds"].equals(means["draws"]) else "draws"]
            columns += [*[count_for(measure, means.columns)] * has_substitutes, measure]
            ends = {end: means[f"{measure}_{end}"] for end in ("low", "high")}
            return means[columns].assign(**ends)
    marks = ["substitute"] * has_substitutes
    return jobs[[*keys, "status", *marks, *filter(None, [measure]), "job"]]
