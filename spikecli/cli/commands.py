"""A single run, a sweep, or a look at the configuration."""

from pathlib import Path

import pandas as pd
from omegaconf import OmegaConf

from spikecli.analysis.substitutes import EXPLANATION, count_for
from spikecli.cli import tasks
from spikecli.cli.launch import launch_run, launch_sweep
from spikecli.cli.plan import Plan, plan_sweep
from spikecli.config.compose import compose
from spikecli.config.groups import job_settings
from spikecli.config.overrides import key_of, prepare
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result
from spikecli.experiments.base import Figures
from spikecli.experiments.job import check_job, save_plots
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory
from spikecli.runs.record import command_line
from spikecli.runs.sweep import FINISHED, WITH_SUBSTITUTES, SweepDirectory

_MOST_SHOWN_JOBS = 40


def dispatch(typed: list[str], folders: list[Path], is_sweep: bool, shown: str | None) -> int:
    """Carry out a command line, and return its exit status."""
    is_sweep = is_sweep or any(_asks_for_sweep(override) for override in typed)
    try:
        with tasks.warnings_in_terminal():
            overrides = prepare(typed, is_sweep)
            _require_fitting_directory_key(overrides, is_sweep)
            if shown:
                return _show_config(overrides, folders, shown)
            return _sweep(overrides, folders) if is_sweep else _run(overrides, folders)
    except Exception as error:
        if (message := tasks.message_for(error)) is None:
            raise
        terminal.show_error(message)
        return 1


def _asks_for_sweep(override: str) -> bool:
    key, _, value = override.partition("=")
    if key in ("resume", "launcher"):
        return value not in ("null", "none")
    return (key, value) == ("hydra.mode", "MULTIRUN")


def _require_fitting_directory_key(overrides: list[str], is_sweep: bool) -> None:
    """Hydra would ignore the other one, and save the results elsewhere."""
    right, wrong = ("sweep", "run") if is_sweep else ("run", "sweep")
    keys = list(map(key_of, overrides))
    if f"hydra.{wrong}.dir" in keys and f"hydra.{right}.dir" not in keys:
        raise InputError(f"The directory of a {right} is hydra.{right}.dir, not hydra.{wrong}.dir.")


def _show_config(overrides: list[str], folders: list[Path], shown: str) -> int:
    config = compose(overrides, folders)
    config.merge_with(job_settings(config))
    keys = [key for key in config if shown == "all" or (key == "hydra") == (shown == "hydra")]
    print(OmegaConf.to_yaml(OmegaConf.masked_copy(config, list(map(str, keys)))), end="")
    return 0


def _run(overrides: list[str], folders: list[Path]) -> int:
    config = compose(overrides, folders)
    check_job(Settings(config, overrides, folders))
    run = RunDirectory(Path(config.hydra.run.dir))
    run.require_unused()
    with run.claimed():  # Hydra writes its own files there before the job starts.
        metrics = launch_run(config, folders).metrics
    terminal.show_metrics(metrics)
    if metrics.get("substitute"):
        terminal.say(EXPLANATION)
    terminal.say(f"Saved to {config.hydra.run.dir}")
    return 0


def _sweep(overrides: list[str], folders: list[Path]) -> int:
    plan = plan_sweep(overrides, folders)
    sweep = SweepDirectory(plan.directory)
    with sweep.claimed(is_new=not plan.earlier):
        return _carry_out(plan, sweep)


def _carry_out(plan: Plan, sweep: SweepDirectory) -> int:
    sweep.enrol(
        [*plan.jobs, *plan.earlier], plan.swept, plan.overrides, plan.folders, plan.added_keys
    )
    sweep.set_aside_unusable()
    waiting = [plan.overrides_of(job) for job in plan.jobs if sweep.is_waiting(job.name)]
    terminal.say(f"Running {len(waiting)} of {len(plan.jobs)} jobs in {plan.directory}")
    try:
        if waiting:
            launch_sweep(waiting, plan.directory, plan.folders)
    finally:
        summary = sweep.summarise()
        sweep.write(summary)
        if plan.wants_plots:
            save_plots(lambda: _draw(summary), plan.directory / "plots")
        _show_summary(summary, plan.directory)
    planned = summary.tables["summary"].iloc[: len(plan.jobs)]
    return 0 if (planned["status"] == FINISHED).all() else 1


def _draw(summary: Result) -> Figures:
    from spikecli.plots.sweep import draw_sweep

    return draw_sweep(summary)


def _show_summary(summary: Result, directory: Path) -> None:
    table = _shown_table(summary)
    terminal.show_table(table.head(_MOST_SHOWN_JOBS))
    if len(table) > _MOST_SHOWN_JOBS:
        terminal.say(f"... and {len(table) - _MOST_SHOWN_JOBS} more rows")
    if WITH_SUBSTITUTES in summary.metrics:
        terminal.say(EXPLANATION)
    counts = ", ".join(f"{count} {name}" for name, count in summary.metrics.items() if count)
    terminal.say(f"{counts}. The summary is {directory / 'summary.csv'}")
    if summary.metrics[FINISHED] != summary.metrics["jobs"]:
        terminal.say(f"To continue: {command_line([f'resume={directory}'], [])}")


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
