"""The command line's work as functions, for notebooks and scripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from spikecli.config.groups import admit_folders
from spikecli.config.hydra_adapter import escaped
from spikecli.config.overrides import key_of, quote, spell
from spikecli.config.settings import Settings
from spikecli.core.checks import flattened
from spikecli.core.devices import parse_device
from spikecli.core.errors import InputError
from spikecli.core.result import Result
from spikecli.experiments.job import run_job
from spikecli.runs.directory import MODEL, RunDirectory
from spikecli.runs.sweep import SweepDirectory

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(
    *overrides: str,
    data: pd.DataFrame | None = None,
    directory: str | Path | None = None,
    config_dirs: Sequence[str | Path] = (),
    config_name: str | None = None,
) -> Result:
    """Run one job in this process.

    Args:
        *overrides: the command line's words, one `key=value` each.
        data: a table to use in place of the file `dataset.path`. A saved run holds only its hash.
        directory: a new or empty folder to save the run in. Without one, nothing is written.
        config_dirs: folders of your own options, as for `--config-dir`.
        config_name: an experiment in a YAML file, as for `--config-name`.

    Returns:
        The `metrics`, the `tables` by name and, for `experiment=fit`, the `model`.

    Raises:
        InputError: if the settings or the data cannot be used.

    Example:
        >>> result = run("n=20", "n_test=50", "rho=1")
        >>> result.metrics["interpolates"], result.tables["predictions"].shape
        (True, (50, 7))
    """
    if data is not None:
        overrides = _for_frame(data, overrides)
    settings = Settings.compose(*overrides, folders=_folders(config_dirs), config_name=config_name)
    settings.frame = data
    if directory is None:
        return run_job(settings, None)
    path = Path(directory).expanduser()
    RunDirectory(path).require_unused()
    return run_job(settings, path)


def load(
    directory: str | Path, device: str = "auto", config_dirs: Sequence[str | Path] = ()
) -> Result:
    """Open a finished run, or a sweep.

    Args:
        directory: the folder of the run or the sweep.
        device: where the model is put: "auto", "cpu" or "cuda".
        config_dirs: the folders of the model's own classes, unless you have imported them. The
            run alone gets nothing imported from outside spikecli and torch.

    Returns:
        What `run` returned, but for a run's summary. The model takes inputs (m, columns) in the
        data's units. For a sweep, the tables are `summary` and `aggregate`.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = run("n=20", "n_test=5", "rho=1", "plots=false", directory=folder)
        ...     saved = load(folder)
        >>> tuple(saved.model.predict([[0.6, 0.8]]).shape)
        (1,)
    """
    path = Path(directory).expanduser()
    if SweepDirectory(path).exists:
        return SweepDirectory(path).summarise()
    saved = RunDirectory.finished(path)
    if not (path / MODEL).exists():
        return saved.result()
    admit_folders(folders := _folders(config_dirs))
    return replace(saved.result(), model=saved.model(parse_device(device), folders))


def plot(
    *sources: str | Path, directory: str | Path | None = None, **keys: object
) -> tuple["Figure", pd.DataFrame]:
    """Draw sweeps or runs, as `experiment=plot` does.

    Args:
        *sources: their folders.
        directory: a new or empty folder to save the figure and its numbers in.
        **keys: the keys of `experiment=plot`: `x`, `y`, `hue`, `style`, `size`, `names`, …. Lists
            and dictionaries are given as such.

    Returns:
        The matplotlib figure, and a table with a row for each of its points.

    Example:
        >>> for n in (10, 20):
        ...     _ = run(f"n={n}", "rho=1", "repeats=3", "plots=false", directory=f"n{n}")
        >>> figure, points = plot("n10", "n20", x="n", y="excess_risk")
        >>> points[["n", "draws"]].to_numpy().tolist()
        [[10, 3], [20, 3]]
    """
    from spikecli.plots.points import draw_plot
    from spikecli.plots.style import styled

    entries = flattened({"names": keys.pop("names", None) or {}})
    overrides = [f"experiment.{key}={_spelled(value)}" for key, value in keys.items()]
    overrides += [f"+experiment.{key}={_spelled(text)}" for key, text in entries.items()]
    listed = f"source=[{','.join(map(quote, sources))}]"
    result = run("experiment=plot", listed, *overrides, directory=directory)
    with styled():
        figure = draw_plot(result)
        figure.draw_without_rendering()  # Ticks are made late, and would miss the style.
    return figure, result.tables["plot"]


def _spelled(value: object) -> str:
    """A value in an override, in which text stays as it is."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    return quote(escaped(value)) if isinstance(value, str) else spell(value)


def _for_frame(data: object, overrides: Sequence[str]) -> tuple[str, ...]:
    """The overrides, with the choice of `dataset=file`, which reads a frame as it does a file."""
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data must be a pandas DataFrame, not a {type(data).__name__}.")
    for item in map(str, overrides):
        if key_of(item) in ("dataset", "dataset.path") and item != "dataset=file":
            raise InputError(f"data= gives the rows, so leave out {item}.")
        if key_of(item) == "target":
            raise InputError("target= chooses a synthetic f*. A column is dataset.target=.")
    return ("dataset=file", *(item for item in overrides if item != "dataset=file"))


def _folders(names: Sequence[str | Path]) -> list[Path]:
    return [Path(name).expanduser().absolute() for name in names]
