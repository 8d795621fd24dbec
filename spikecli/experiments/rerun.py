"""`experiment=rerun`: an earlier run again, from its saved settings."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from spikecli.config.outside import calls_resolver
from spikecli.config.overrides import INPUT_FILE_KEYS, PATH_KEYS, key_of, paths_in
from spikecli.config.settings import Settings
from spikecli.core.checks import flattened
from spikecli.core.devices import noting_devices
from spikecli.core.errors import InputError, warn
from spikecli.core.result import Result, or_none
from spikecli.core.words import counted
from spikecli.experiments.base import Experiment, experiment_of
from spikecli.experiments.inputs import source_models
from spikecli.runs.directory import RECORD, RunDirectory
from spikecli.runs.files import blamed_on
from spikecli.runs.record import devices, file_hashes, frame_hash, processor, versions

_OF_THE_COMMAND = {"experiment", "source", "dataset", "plots", "verbose", "launcher"}


@dataclass(frozen=True)
class RerunExperiment(Experiment):
    """The metric `reproduced` says whether every other metric, timings aside, came out equal.

    The run's own device and thread count are used. Only those, and the place of an input file,
    can be overridden. `same_processor` is null if the run did not record its processor.
    """

    source: Path | None = None

    def settle(self, settings: Settings) -> Settings:
        run = RunDirectory.finished(self.source)
        record = run.record()
        _require_same_frame(record, settings.frame)
        changes: dict[str, Any] = {"device": _device_of(record), "threads": record["threads"]}
        saved = restored(run, {"device": "cpu"}, settings.folders)
        for key in PATH_KEYS:
            if paths := [
                str(record["working_directory"] / path) for path in paths_in(saved.read(key))
            ]:
                changes[key] = paths if len(paths) > 1 else paths[0]
        typed = {key for key in map(key_of, settings.overrides) if not key.startswith("hydra")}
        for key, written in flattened(record["settings"]).items():
            if calls_resolver(written):
                if key not in typed:
                    raise InputError(
                        f"{run.path / RECORD} has {key}={written}, and a stored run may read no "
                        f"variable. Give its value as {key}=<value>."
                    )
                changes[key] = None
        if fixed := sorted(typed - changes.keys() - _OF_THE_COMMAND):
            raise InputError(
                f"A rerun keeps the saved settings, so {fixed[0]} cannot be changed. For another "
                f"run like it, start from its command: {record['command']}"
            )
        for key in changes.keys() & typed - {"source"}:
            settings.take(key.partition(".")[0])
            changes[key] = settings.read(key)
        for key in changes.keys() & INPUT_FILE_KEYS:
            (digest,) = file_hashes([changes[key]]).values()
            if digest not in record["input_files"].values():
                raise InputError(
                    f"{changes[key]} {'has changed' if digest else 'is gone'} since that run. "
                    f"If the original lies elsewhere, give it as {key}=<path>."
                )
        _require_same_models(record, changes.get("source"))
        saved = restored(run, changes, settings.folders)
        saved.frame = settings.frame
        if settings.frame is not None:
            settings.take("dataset")  # `spikecli.run` has chosen it for the frame.
        return saved

    def check(self, settings: Settings) -> None:
        self.prepare(settings)

    def prepare(self, settings: Settings) -> Callable[[], Result]:
        if isinstance(experiment := experiment_of(settings), RerunExperiment):
            raise InputError(f"The {RECORD} in {self.source} names no experiment to repeat.")
        return partial(self._compared, experiment, experiment.prepare(settings))

    def run(self, settings: Settings) -> Result:
        return self.prepare(settings)()

    def _compared(self, experiment: Experiment, work: Callable[[], Result]) -> Result:
        with noting_devices() as used:
            result = work()
        earlier = RunDirectory.finished(self.source)
        record, before, now = earlier.record(), earlier.metrics(), result.metrics
        # JSON stores NaN as null.
        now = {name: or_none(value) for name, value in now.items()}
        compared = [name for name in now if name in before and not name.endswith("seconds")]
        differing = [name for name in compared if now[name] != before[name]]
        if differing:
            first = differing[0]
            warn(
                f"The rerun differs in {', '.join(differing)}: {first} was {before[first]} and is "
                f"{now[first]}. {_causes(record, used, now)}"
            )
        is_same = record["processor"] == processor() if record.get("processor") else None
        verdict = {"reproduced": not differing, "same_processor": is_same}
        said = f"differs in {counted(len(differing), 'metric')}" if differing else "is reproduced"
        summary = experiment.summary(result)
        summary = replace(summary, sentence=f"{summary.sentence}\nThe earlier run {said}.".strip())
        return replace(result, metrics=result.metrics | verdict, summary=summary)


def restored(run: RunDirectory, changes: dict[str, Any], folders: Sequence[Path]) -> Settings:
    """A run's settings, with some changed by their dotted keys. A fault in them names the file."""
    record = run.record()
    with blamed_on(run.path / RECORD):
        return Settings.restore(record, changes, folders)


def _require_same_frame(record: dict[str, Any], frame: pd.DataFrame | None) -> None:
    if record.get("frame") != (None if frame is None else frame_hash(frame)):
        if not record.get("frame"):
            raise InputError("That run was given no DataFrame, so leave out data=.")
        raise InputError(
            "That run was given a DataFrame, which it did not save. Repeat it in Python, with the "
            'same one: spikecli.run("experiment=rerun", "source=<the run>", data=frame).'
        )


def _require_same_models(record: dict[str, Any], source: object) -> None:
    then = record["input_files"]
    for path, digest in file_hashes(source_models(source)).items():
        if then.get(path, digest) != digest:
            raise InputError(f"{path} has changed since that run.")


def _device_of(record: dict[str, Any]) -> str:
    """What puts each fit where it was. Which card a run took counts only if the user named it."""
    if record["partly_on_cpu"]:
        return "auto"
    is_named = record["settings"].get("device") == record["device"]
    return record["device"] if is_named else record["device"].partition(":")[0]


def _causes(record: dict[str, Any], used: list[torch.device], metrics: Collection[str]) -> str:
    """What differs between the machine of a run.json and this one, in words."""
    now = {"processor": processor(), "threads": torch.get_num_threads(), **versions()}
    now["device_name"] = devices(used)["device_name"]
    then = record | record["versions"]
    causes = [
        f"{name} was {then[name]} and is {value}"
        for name, value in now.items()
        if then.get(name) not in (None, value)
    ]
    if not causes:
        return "All that it recorded of the processor, device, threads and versions is the same."
    amplified = ", and training a spiky network amplifies it" if "epochs" in metrics else ""
    return f"Rounding may differ{amplified}: {'; '.join(causes)}."
