"""A single run, a sweep, or a look at the configuration."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import hydra
from omegaconf import DictConfig, OmegaConf

from spikecli.cli import tasks
from spikecli.cli.plan import plan_sweep
from spikecli.config.compose import compose, search_path
from spikecli.config.overrides import key_of, prepare, quote
from spikecli.config.settings import Settings
from spikecli.core.result import Result
from spikecli.experiments.job import check_job, save_plots
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory
from spikecli.runs.sweep import FINISHED, SweepDirectory

_MOST_SHOWN_JOBS = 40


def dispatch(typed: list[str], folders: list[Path], is_sweep: bool, shown: str | None) -> int:
    """Carry out a command line, and return its exit status."""
    is_sweep = is_sweep or any(_asks_for_sweep(override) for override in typed)
    try:
        with tasks.warnings_in_terminal():
            overrides = prepare(typed, is_sweep)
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


def _show_config(overrides: list[str], folders: list[Path], shown: str) -> int:
    config = compose(overrides, folders)
    keys = [key for key in config if shown == "all" or (key == "hydra") == (shown == "hydra")]
    print(OmegaConf.to_yaml(OmegaConf.masked_copy(config, list(map(str, keys)))), end="")
    return 0


def _run(overrides: list[str], folders: list[Path]) -> int:
    # Hydra makes the directory before it calls a task, so the checks come first.
    config = compose(overrides, folders)
    check_job(Settings(config, overrides, folders))
    directory = Path(config.hydra.run.dir).expanduser()
    RunDirectory(directory).require_unused()
    failures: list[Exception] = []

    def task(config: DictConfig) -> None:
        try:
            terminal.show_metrics(tasks.run_here(config).metrics)
        except Exception as error:  # Raised through Hydra, it would get a second message.
            failures.append(error)

    _launch(task, _placed(overrides, "hydra.run.dir", directory), folders)
    if failures:
        raise failures[0]
    terminal.say(f"Saved to {directory}")
    return 0


def _sweep(overrides: list[str], folders: list[Path]) -> int:
    plan = plan_sweep(overrides, folders)
    sweep = SweepDirectory(plan.directory)
    sweep.enrol(plan.jobs, plan.swept, plan.overrides, plan.folders)
    terminal.say(f"Sweeping {len(plan.jobs)} jobs into {plan.directory}")
    try:
        placed = _placed(plan.overrides, "hydra.sweep.dir", plan.directory)
        _launch(tasks.sweep_job, ["--multirun", *placed], plan.folders)
    finally:
        summary = sweep.summarise()
        sweep.write(summary)
        if plan.wants_plots:
            save_plots(lambda: _draw(summary), plan.directory / "plots")
        _show_summary(summary, plan.directory)
    planned = summary.tables["summary"].iloc[: len(plan.jobs)]
    return 0 if (planned["status"] == FINISHED).all() else 1


def _placed(overrides: list[str], key: str, directory: Path) -> list[str]:
    """The overrides with the directory fixed, as Hydra would otherwise read the clock again."""
    return [*(item for item in overrides if key_of(item) != key), f"{key}={quote(directory)}"]


def _launch(task: Callable[[DictConfig], None], arguments: list[str], folders: list[Path]) -> None:
    application = hydra.main("pkg://spikecli.conf", "config", version_base="1.3")(task)
    argv = ["spikecli", *arguments, *search_path(folders)]
    # HYDRA_FULL_ERROR makes Hydra raise errors, instead of printing them in its own way.
    with mock.patch.object(sys, "argv", argv), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        application()


def _draw(summary: Result) -> dict:
    from spikecli.plots.sweep import draw_sweep

    return draw_sweep(summary)


def _show_summary(summary: Result, directory: Path) -> None:
    jobs, measure = summary.tables["summary"], summary.labels["measure"]
    keys = summary.labels["keys"].split()
    if measure and "seed" in keys:
        columns = [*(key for key in keys if key != "seed"), "seeds", measure]
        table = summary.tables["aggregate"][[*columns, f"{measure}_low", f"{measure}_high"]]
    else:
        table = jobs[[*keys, "status", *filter(None, [measure]), "job"]]
    terminal.show_table(table.head(_MOST_SHOWN_JOBS))
    if len(table) > _MOST_SHOWN_JOBS:
        terminal.say(f"... and {len(table) - _MOST_SHOWN_JOBS} more rows")
    counts = ", ".join(f"{count} {name}" for name, count in summary.metrics.items() if count)
    terminal.say(f"{counts}. The summary is {directory / 'summary.csv'}")
    if summary.metrics[FINISHED] < len(jobs):  # type: ignore[operator]
        terminal.say(f"To continue: spikecli resume={directory}")
