"""One job from its settings to its finished directory, whoever started it."""

import inspect
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from spikecli.config.settings import Settings
from spikecli.core.devices import noting_devices
from spikecli.core.errors import SpikeWarning, hearing_notes, warn
from spikecli.core.hardware import auto_threads, usable_cores, use_threads
from spikecli.core.result import Result
from spikecli.core.trust import stored_names
from spikecli.experiments.base import Experiment, Figures, experiment_of
from spikecli.experiments.inputs import input_paths, watching
from spikecli.experiments.rerun import RerunExperiment
from spikecli.runs import record
from spikecli.runs.directory import RunDirectory

log = logging.getLogger("spikecli")
log.addHandler(logging.NullHandler())  # Or, in a notebook, logging would print each warning again.


def check_job(settings: Settings) -> list[str]:
    """Refuse what the settings alone show to be wrong, and return the overrides known to be idle.

    Warnings wait for the job itself.
    """
    with warnings.catch_warnings(action="ignore", category=SpikeWarning):
        experiment = experiment_of(settings)
        with _limited_imports(experiment, settings):
            experiment.check(experiment.settle(settings))
    return _idle_overrides(experiment, settings)


def _idle_overrides(experiment: Experiment, settings: Settings) -> list[str]:
    """Those that no part took in the check. A user's own `run` may look at any key, so has none."""
    is_ours = experiment.run.__module__.startswith("spikecli.")
    return settings.idle_overrides() if is_ours else []


def _limited_imports(experiment: Experiment, typed: Settings) -> AbstractContextManager[None]:
    """A rerun's settings come from a stored run, so the classes that they name are not trusted."""
    if isinstance(experiment, RerunExperiment) and experiment.source:
        return stored_names(experiment.source, typed.folders)
    return nullcontext()


def run_job(typed: Settings, directory: Path | None, cores: int | None = None) -> Result:
    """Run the experiment and, given a directory, save it there. `cores` is what `auto` means."""
    experiment = experiment_of(typed)
    with _limited_imports(experiment, typed):
        return _run_and_save(experiment, typed, directory, cores)


def _run_and_save(
    experiment: Experiment, typed: Settings, directory: Path | None, cores: int | None
) -> Result:
    """`typed` are the user's settings, and `settings` the same, or for a rerun the stored ones."""
    start = time.perf_counter()
    settings, wants_plots = experiment.settle(typed), typed.plots
    if (threads := settings.take("threads")) == "auto":
        threads = auto_threads(cores or usable_cores())
    command = record.command_line(typed.overrides, typed.folders)
    log.info("%s, on %d threads", command, threads)
    run = None if directory is None else RunDirectory(directory)
    notes: dict[str, None] = {}
    with ExitStack() as held:
        held.enter_context(hearing_notes(notes.setdefault))
        with _noting_warnings() as noted, use_threads(threads):
            work = experiment.prepare(settings)
            for words in _idle_overrides(experiment, typed):
                warn(f"{words} has no effect on this run.")
            if run is not None:
                held.enter_context(run.claimed())
            with watching(input_paths(settings) if run else []) as inputs, noting_devices() as used:
                result = _with_values_used(work(), settings)
            result = _summarised(result, experiment)
        if run is not None:
            facts = {
                "command": command,
                "working_directory": str(Path.cwd()),
                "config_dirs": [str(folder) for folder in settings.folders],
                "settings": settings.as_written(),
                "defaults": settings.defaults._asdict(),
                **inputs,
                "frame": None if settings.frame is None else record.frame_hash(settings.frame),
                "versions": record.versions(),
                **record.devices(used),
                "processor": record.processor(),
                "threads": threads,
                "seconds": time.perf_counter() - start,
                "warnings": noted,
                "notes": list(notes),
            }
            run.write(result, facts)
            if wants_plots:
                with _noting_warnings() as late:
                    try:
                        save_plots(
                            lambda: experiment_of(settings).figures(result), run.path / "plots"
                        )
                    finally:  # The caller's filters may turn a warning into an error.
                        run.add_warnings(late)
    log.info("Finished: %s", result.metrics)
    return result


def _with_values_used(result: Result, settings: Settings) -> Result:
    """Each key that follows n is a metric, unless the experiment reports one of that name."""
    used = {
        key: value for key, value in settings.values_used().items() if key not in result.metrics
    }
    return replace(result, metrics=result.metrics | used) if used else result


def _summarised(result: Result, experiment: Experiment) -> Result:
    """With its summary, and the label that tells a sweep which metrics to show."""
    summary = result.summary or experiment.summary(result)
    labels = {"headlines": "\n".join(summary.headlines)} if summary.headlines else {}
    return replace(result, labels=result.labels | labels, summary=summary)


def save_plots(draw: Callable[[], Figures], folder: Path) -> None:
    """Draw and save. A plot that fails is reported, and does not cost the numbers behind it."""
    from spikecli.plots import style

    try:
        with style.styled():
            style.save(draw(), folder)
    except Exception as error:
        log.exception("Drawing failed")
        warn(f"The plots could not be drawn ({error!r}). The tables are complete.")


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """List each distinct `SpikeWarning`, and pass it on once to the caller's own filters."""
    noted: list[str] = []
    outer_filters, outer_show = list(warnings.filters), warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, SpikeWarning):
            outer_show(message, category, *place, **more)
        elif str(message) not in noted:
            noted.append(str(message))
            log.warning("%s", message)
            filename, line = place[:2]
            module = getattr(inspect.getmodule(None, filename), "__name__", filename)
            with warnings.catch_warnings():
                warnings.filters, warnings.showwarning = outer_filters, outer_show
                warnings.warn_explicit(message, category, filename, line, module)

    with warnings.catch_warnings(action="always", category=SpikeWarning):
        warnings.showwarning = note
        yield noted
