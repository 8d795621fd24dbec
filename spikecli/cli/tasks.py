"""The functions that Hydra calls for each job, here or in a launcher's worker."""

import gc
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from spikecli.config.added_keys import Added, added_since
from spikecli.config.settings import Settings
from spikecli.core.errors import SpikeError, SpikeWarning
from spikecli.core.hardware import usable_cores
from spikecli.core.result import Result
from spikecli.experiments.job import run_job
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory
from spikecli.runs.sweep import SweepDirectory

log = logging.getLogger("spikecli")

# What is imported by now lives as long as the command or the worker does. Frozen, it is left out
# of every garbage collection, and the one at exit alone would take a second. Triton, which a
# program that calls us may have loaded, would list its frozen objects as leaks at exit.
if "triton" not in sys.modules:
    gc.freeze()


def sweep_job(config: DictConfig) -> None:
    """Leave a result or an error in the job's directory, and raise nothing.

    A launcher would show only the first exception, and one that it cannot pickle ends the sweep.
    """
    name = " ".join(HydraConfig.get().overrides.task)
    try:
        with warnings_in_terminal():
            sweep = SweepDirectory(Path(HydraConfig.get().runtime.output_dir).parent)
            run_here(config, _share_of_cores(), added_since(sweep.manifest()))
        terminal.say(f"ok: {name}")
    except Exception as error:
        terminal.show_error(f"{name}: {_described(error)}")


def message_for(error: BaseException) -> str | None:
    """What to tell the user, or None for a fault in the code, which deserves its traceback."""
    if isinstance(error, SpikeError):
        return str(error)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(
        error
    ):
        return f"The run ran out of memory: {error}"
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error}"
    return None


@contextmanager
def warnings_in_terminal() -> Iterator[None]:
    """Show each warning as one line."""

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        terminal.show_warning(str(message))

    with warnings.catch_warnings(action="always", category=SpikeWarning):
        warnings.showwarning = show
        yield


def run_here(
    config: DictConfig, cores: int | None = None, newer_keys: Sequence[Added] = ()
) -> Result:
    """Run the job in the directory that Hydra made for it, and note there why it failed."""
    hydra = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir)
    folders = [Path(entry.removeprefix("file://")) for entry in hydra.searchpath]
    try:
        with terminal.showing_progress():
            settings = Settings(config, hydra.overrides.task, folders, newer_keys)
            return run_job(settings, directory, cores)
    except Exception as error:
        RunDirectory(directory).write_error(_described(error))
        log.exception("The job failed")
        raise


def _described(error: Exception) -> str:
    return message_for(error) or "".join(traceback.format_exception_only(error)).strip()


def _share_of_cores() -> int:
    """The job's share of the machine that it runs on."""
    launcher, cores = HydraConfig.get().launcher, usable_cores()
    match launcher["_target_"].rpartition(".")[2]:
        case "JoblibLauncher":
            workers = launcher.n_jobs if launcher.n_jobs > 0 else cores + 1 + launcher.n_jobs
            return max(1, cores // max(1, workers))
        case "LocalLauncher":  # submitit_local starts every job at once.
            return 1
        case "SlurmLauncher":  # Not every cluster binds a task to its cores.
            return min(cores, launcher.cpus_per_task or 1)
    return cores
