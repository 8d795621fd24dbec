"""The command line's work as two functions, for notebooks and scripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spikecli.config.settings import Settings
from spikecli.core.hardware import find_device
from spikecli.core.result import Result
from spikecli.experiments.job import run_job
from spikecli.runs.directory import MODEL, RunDirectory
from spikecli.runs.sweep import SweepDirectory


def run(
    *overrides: str, directory: str | Path | None = None, config_dirs: Sequence[str | Path] = ()
) -> Result:
    """Run one job, as in `run("kernel=laplace", "n=500")`. Only a directory saves it."""
    settings = Settings.compose(*overrides, folders=[Path(d).absolute() for d in config_dirs])
    if directory is None:
        return run_job(settings, None)
    RunDirectory(Path(directory)).require_unused()
    return run_job(settings, Path(directory))


def load(directory: str | Path, device: str = "auto") -> Result:
    """A finished run with its model, if it has one, or the summary of a sweep."""
    path = Path(directory).expanduser()
    if SweepDirectory(path).exists:
        return SweepDirectory(path).summarise()
    saved = RunDirectory.finished(path)
    model = saved.model(find_device(device)) if (path / MODEL).exists() else None
    return replace(saved.result(), model=model)
