"""A single run and a sweep, each of which returns the exit status."""

from pathlib import Path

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
from spikecli.runs.directory import LATEX, METRICS, RunDirectory
from spikecli.runs.record import command_line
from spikecli.runs.summaries import every_metric
from spikecli.runs.sweep import FINISHED, WITH_SUBSTITUTES, PlannedJob, SweepDirectory
from spikecli.runs.typeset import as_text
from spikecli.study.summary import EXPLANATION

_MOST_ROWS = 16
# These tables only hold what a plot or the summary shows better.
_OF_PLOTS = {"fit", "history", "repeats", "reliability", "suspect_images", "test_points", "values"}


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
        result = launch_run(config, context)
    _show(result, run.path, config.verbose)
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
    _show(summary, plan.directory, plan.is_verbose)
    if summary.metrics[FINISHED] != summary.metrics["jobs"]:
        terminal.say(f"To continue: {command_line([f'resume={plan.directory}'], plan.folders)}")
    return summary


def _show(result: Result, directory: Path, is_verbose: bool) -> None:
    """The summary, with `verbose` every metric, and the files that are worth opening."""
    summary, width = result.summary, terminal.out.width
    assert summary is not None
    if prose := "\n".join(filter(None, [result.labels.get("method"), summary.sentence])):
        terminal.say_wrapped(prose)
    is_all = not summary.sentence  # An experiment that sums nothing up has every metric listed.
    blocks = [as_text(summary, width, None if is_verbose or is_all else _MOST_ROWS)]
    if is_verbose and not is_all:
        blocks.append(as_text(every_metric(result), width))
    for lines in filter(None, blocks):
        terminal.say("\n".join(["", *lines]))
    if result.metrics.get("substitute") or WITH_SUBSTITUTES in result.metrics:
        terminal.say_wrapped(EXPLANATION)
    terminal.say("")
    # The main plot is that of the fit itself, or else that of the first table.
    order = {name: place for place, name in enumerate(result.tables)} | {"fit": -1}
    plots = sorted((directory / "plots").glob("*.png"))
    plots.sort(key=lambda path: order.get(path.stem, len(order)))
    tables = [*result.pages, *(f"{name}.csv" for name in result.tables if name not in _OF_PLOTS)]
    others = [directory / name for name in (*tables, LATEX, METRICS)]
    for heading, paths in (("Plots", plots), ("Files", list(filter(Path.exists, others)))):
        if paths:
            names = "".join(f", {path.name}" for path in paths[1:])
            terminal.say(f"{heading}: {paths[0]}{names.replace(', ', '  also ', 1)}")
