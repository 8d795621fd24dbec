"""The functions that Hydra calls for each job, here or in a launcher's worker."""

import gc
import logging
import sys
import traceback
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from spikecli.cli.messages import message_for, show_note_once, warnings_in_terminal
from spikecli.cli.naming import digest
from spikecli.config.experiment_file import BUILT_IN_NAME, CONFIG_NAME
from spikecli.config.groups import job_settings
from spikecli.config.loader import Origin
from spikecli.config.outside import overrides_in
from spikecli.config.overrides import key_of, spell
from spikecli.config.settings import Settings
from spikecli.core.checks import flattened
from spikecli.core.errors import InputError, SpikeError, hearing_notes
from spikecli.core.hardware import usable_cores
from spikecli.core.result import Result, Scalar
from spikecli.core.trust import stored_names
from spikecli.experiments.job import run_job
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory

log = logging.getLogger("spikecli")

# What is imported by now lives as long as the command or the worker does. Frozen, it is left out
# of every garbage collection, and the one at exit alone would take a second. Triton, which a
# program that calls us may have loaded, would list its frozen objects as leaks at exit.
if "triton" not in sys.modules:
    gc.freeze()


def sweep_job(config: DictConfig) -> dict[str, Scalar]:
    """Leave a result or an error in the job's directory, and tell Hydra's callbacks which.

    The error is raised as its text, since one that a launcher cannot pickle would end the sweep.
    """
    hydra: Any = HydraConfig.get()
    name = " ".join(overrides_in(hydra))
    try:
        with warnings_in_terminal():
            if digest(flattened(job_settings(config))) != hydra.digest:
                raise InputError("An option's file has changed since this sweep was planned.")
            result = run_here(config, _share_of_cores())
    except Exception as error:
        terminal.show_error(f"{name}: {_described(error)}")
        raise SpikeError(_described(error)) from None
    swept = [item for item in overrides_in(hydra) if key_of(item) in hydra.swept.split()]
    terminal.show_step(f"ok: {' '.join(swept) or name}")
    return result.metrics


def run_here(config: DictConfig, cores: int | None = None) -> Result:
    """Run the job in the directory that Hydra made for it, and note there why it failed."""
    hydra: Any = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir)
    folders = [Path(entry.removeprefix("file://")) for entry in hydra.searchpath]
    name = hydra.job.config_name
    named = [f"{CONFIG_NAME}={spell(name)}"] * (name != BUILT_IN_NAME)
    trust = stored_names(directory.parent, folders) if hydra.get("resumed") else nullcontext()
    notes = hearing_notes(show_note_once)
    try:
        # Whatever hydra.job.chdir says, a relative path starts where the command was typed.
        with chdir(hydra.runtime.cwd), terminal.showing_progress(), notes, trust:
            overrides = [*named, *overrides_in(hydra)]
            settings = Settings(config, overrides, folders, Origin.noted_in(hydra))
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
