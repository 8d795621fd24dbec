"""The command line's work as two functions, for notebooks and scripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spikecli.config.groups import admit_saved_folders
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
    settings = Settings.compose(*overrides, folders=_folders(config_dirs))
    if directory is None:
        return run_job(settings, None)
    path = Path(directory).expanduser()
    RunDirectory(path).require_unused()
    return run_job(settings, path)


def load(
    directory: str | Path, device: str = "auto", config_dirs: Sequence[str | Path] = ()
) -> Result:
    """A finished run with its model, if it has one, or the summary of a sweep.

    `config_dirs` are needed only if the model's own classes have moved since the run.
    """
    path = Path(directory).expanduser()
    if SweepDirectory(path).exists:
        return SweepDirectory(path).summarise()
    saved = RunDirectory.finished(path)
    if not (path / MODEL).exists():
        return saved.result()
    admit_saved_folders(saved.record()["config_dirs"], _folders(config_dirs))
    return replace(saved.result(), model=saved.model(find_device(device)))


def _folders(names: Sequence[str | Path]) -> list[Path]:
    return [Path(name).expanduser().absolute() for name in names]
