"""The files that a job's numbers rest on, and their hashes for run.json."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spikecli.config.overrides import INPUT_FILE_KEYS, paths_in
from spikecli.config.settings import Settings
from spikecli.core.errors import warn
from spikecli.runs.directory import MODEL
from spikecli.runs.files import require_contained
from spikecli.runs.record import CHANGED_MEANWHILE, absolute, file_hashes


def input_paths(settings: Settings) -> list[Path]:
    """The data of the run and of each of its `experiment.methods`, and the model of `source`."""
    methods = settings.read("experiment.methods")
    lines = methods.values() if isinstance(methods, dict) else []
    variants = [settings.vary(line) for line in lines if isinstance(line, str) and "path=" in line]
    data = [each.read(key) for each in (settings, *variants) for key in INPUT_FILE_KEYS]
    return [*paths_in(data), *source_models(settings.read("source"))]


def source_models(source: object) -> list[Path]:
    """The saved models of the runs that a value of `source` names."""
    return [run / MODEL for run in paths_in(source) if require_contained(run / MODEL).is_file()]


@contextmanager
def watching(paths: list[Path]) -> Iterator[dict[str, Any]]:
    """The fields of run.json on these inputs. One that changes in this context gets no hash."""
    before = file_hashes(paths)
    yield {"input_files": before, "input_names": {absolute(path): str(path) for path in paths}}
    for path, digest in file_hashes(before).items():
        if digest not in (before[path], None):
            before[path] = CHANGED_MEANWHILE
            warn(f"{path} changed during this run, which may have read either version or both.")
