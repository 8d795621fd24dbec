"""One job of a sweep: its overrides, its values, and the name that they give it."""

import hashlib
import json
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig

from spikecli.config.compose import compose
from spikecli.config.grid import is_setting
from spikecli.config.groups import BUILT_IN, GROUPS, job_settings
from spikecli.config.loader import Loader
from spikecli.config.outside import resolve_outside
from spikecli.config.overrides import key_of, spell
from spikecli.config.settings import KEYS
from spikecli.core.checks import flattened, whole_as_int
from spikecli.runs.sweep import PlannedJob

# What a launched job is told: its directory, the digest that it was planned with, and whether it
# is of a stored sweep, whose names may be a stranger's.
SUBDIR, DIGEST, RESUMED = "hydra.sweep.subdir", "hydra.digest", "hydra.resumed"
# The keys that tell it from the other jobs.
SWEPT = "hydra.swept"


class Composed(NamedTuple):
    """A job, its configuration, and its keys that read a variable or one of Hydra's values."""

    job: PlannedJob
    config: DictConfig
    from_outside: list[str]


def planned(
    overrides: list[str], folders: list[Path], number: int = 0, loader: Loader | None = None
) -> Composed:
    """Compose a job. Its overrides spell out the values from outside, for whoever runs it."""
    config = compose(overrides, folders, loader)
    config.hydra.job.num = number
    settings = {key_of(item): item for item in overrides if is_setting(item)}
    outside = {key: value for key, value in resolve_outside(config).items() if is_setting(key)}
    for key, value in outside.items():
        settings[key] = f"{settings.get(key, key).partition('=')[0]}={spell(value)}"
    choices = config.hydra.runtime.choices
    chosen = {group: name for group, name in choices.items() if not group.startswith("hydra")}
    values = flattened(job_settings(config)) | dict.fromkeys(GROUPS) | chosen
    return Composed(PlannedJob(digest(values), settings, values), config, list(outside))


def digest(values: dict[str, Any]) -> str:
    """A hash of what a job computes, from its settings by dotted key. It names a new job."""
    settings = {
        key: value
        for key, value in values.items()
        if is_setting(key) and key != "resume" and ("." in key or key in KEYS)
    }
    return hashlib.sha256(canonical(settings).encode()).hexdigest()[:12]


def canonical(value: Any) -> str:
    """The same JSON for the same settings, in whatever order and whether 1 or 1.0 was typed."""
    return json.dumps(whole_as_int(json.loads(json.dumps(value))), sort_keys=True)


@cache
def release() -> str:
    """A hash of the version and of conf/. While it stays the same, so do the defaults."""
    contents = b"".join(path.read_bytes() for path in sorted(BUILT_IN.rglob("*.yaml")))
    return hashlib.sha256(metadata.version("spikecli").encode() + contents).hexdigest()[:12]
