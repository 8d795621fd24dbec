"""What `resume` takes from a sweep.json, which may be a stranger's or another release's."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spikecli.cli.naming import canonical, digest, planned, release
from spikecli.config.experiment_file import CONFIG_NAME
from spikecli.config.grid import is_setting
from spikecli.config.groups import GROUPS, is_own_group
from spikecli.config.outside import calls_resolver
from spikecli.config.overrides import key_of, parse, spell, values_of
from spikecli.core.errors import InputError
from spikecli.runs.sweep import PlannedJob

# Those of Hydra's keys that can name no code, no command and no place to write.
_HARMLESS = re.compile(
    r"hydra/(launcher|sweeper|sweeper/sampler)|hydra\.(mode|job\.chdir|verbose)"
    r"|hydra\.sweeper\.(n_trials|n_jobs|direction|max_\w+|study_name|sampler\.[a-z]\w*)"
    r"|hydra\.launcher\.(n_jobs|batch_size|timeout_min|array_parallelism|nodes|mem_\w+|\w+_per_\w+"
    rf"|gres|partition|account|qos|constraint|exclude|name|comment)|{re.escape(CONFIG_NAME)}"
)
_WORDS = re.compile(r"[\w :,.+&|\[\]-]*")


def resumed_overrides(
    manifest: dict[str, Any], typed: list[str], folders: Sequence[Path], sweep: Path
) -> list[str]:
    """The stored overrides, each replaced by a typed one of its key, and then the new ones.

    `~key` drops the stored override of that key. One that read a variable gives way to the values
    that its jobs recorded.

    Raises:
        InputError: if a stored override could run code, or reach outside the sweep.
    """
    stored = {key_of(item): item for item in manifest["overrides"]}
    stored.pop("hydra.sweep.dir", None)
    if any(key_of(item) in ("launcher", "hydra/launcher") for item in typed):
        # Another launcher takes other keys.
        of_launcher = ("launcher", "hydra/launcher", "hydra.launcher")
        stored = {key: item for key, item in stored.items() if not key.startswith(of_launcher)}
    of_jobs = [job["overrides"] for job in manifest["jobs"].values()]
    for item in {item for lines in of_jobs for item in lines.values()}:
        if not (is_setting(item) and _is_harmless(item, folders)):
            raise InputError(f"{sweep} has a job with {item}, which no sweep writes.")
    for key, item in stored.items():
        if key in map(key_of, typed):
            continue
        used = dict.fromkeys(lines[key].partition("=")[2] for lines in of_jobs if key in lines)
        if used and calls_resolver(values_of(item)):
            stored[key] = item = f"{item.partition('=')[0]}={','.join(used)}"
        if not _is_harmless(item, folders):
            raise InputError(
                f"{sweep} has stored {item}, which could run code or reach outside it. To use it, "
                f"give it again beside resume; to drop it, give '~{key}'."
            )
    dropped = {f"~{key}" for key, item in stored.items() if not item.startswith("~")}
    merged = stored | {key_of(item): item for item in typed}
    return [item for item in merged.values() if item not in dropped]


def _is_harmless(override: str, folders: Sequence[Path]) -> bool:
    parsed, values = parse(override), values_of(override)
    key = parsed.key_or_group
    if parsed.package is not None or key != key_of(override) or calls_resolver([override, values]):
        return False
    if key.startswith("hydra") or is_own_group(key, folders):
        is_known = bool(_HARMLESS.fullmatch(key)) or not (key.startswith("hydra") or ".." in key)
        return is_known and all(_WORDS.fullmatch(str(value).replace("'", "")) for value in values)
    return "/" not in key


class StoredJobs:
    """A sweep's earlier jobs as they compose today, so that none is run twice or mixed with others.

    Where another release has started the sweep, a default may have changed since. The jobs then
    keep their stored values, by further overrides, and so do the new jobs beside them.

    Attributes:
        listed: all the jobs, by the name of their directory.
        by_digest: the same, by the `digest` of their values.
        changed: for each that no longer composes as it did, the keys that the user's files have
            changed.
        kept: the keys whose stored value is not today's default.
    """

    def __init__(self, manifest: dict[str, Any], overrides: list[str], folders: list[Path]) -> None:
        self._named = [item for item in overrides if key_of(item) == CONFIG_NAME]
        self._folders, self._is_of_today = folders, manifest["release"] == release()
        self.listed: dict[str, PlannedJob] = {}
        self.by_digest: dict[str, PlannedJob] = {}
        self.changed: dict[str, set[str]] = {}
        self.kept: set[str] = set(manifest["kept"])
        for name, entry in manifest["jobs"].items():
            job = PlannedJob(name, entry["overrides"], entry["values"])
            with suppress(InputError):  # It fails when it is launched, if it ever is.
                job = self._recomposed(job)
            self.listed[name] = job
            self.by_digest.setdefault(digest(job.values), job)

    def kept_for(self, overrides: list[str]) -> list[str]:
        """The overrides that give a new job the old defaults of the job that is most like it."""
        if not self.kept:
            return []
        typed = set(overrides)
        like = max(self.listed.values(), key=lambda job: len(typed & set(job.overrides.values())))
        kept = {key: item for key, item in like.overrides.items() if key in self.kept}
        theirs = self._values(
            [item for item in like.overrides.values() if item not in kept.values()]
        )
        ours = self._values(overrides)

        def default(values: dict[str, Any], key: str) -> Any:
            return values.get(key, values.get(f"{key.rpartition('.')[0]}._target_"))

        return [
            item
            for key, item in kept.items()
            if key not in map(key_of, overrides) and default(ours, key) == default(theirs, key)
        ]

    def _recomposed(self, job: PlannedJob) -> PlannedJob:
        overrides, then = dict(job.overrides), job.values
        now = self._values(list(overrides.values()))
        while not self._is_of_today and (keys := _differences(then, now, then) - overrides.keys()):
            more = {key: f"{'++' * (key not in GROUPS)}{key}={spell(then[key])}" for key in keys}
            if not all(is_setting(item) and _is_harmless(item, ()) for item in more.values()):
                break
            overrides |= more
            now = self._values(list(overrides.values()))
            self.kept |= keys
        if keys := _differences(then, now, then | now if self._is_of_today else then):
            self.changed[job.name] = keys
            return job
        return PlannedJob(job.name, overrides, now)

    def _values(self, overrides: list[str]) -> dict[str, Any]:
        return planned([*self._named, *overrides], self._folders).job.values


def _differences(then: dict[str, Any], now: dict[str, Any], among: Iterable[str]) -> set[str]:
    """The keys with other values. Where a group has another option, it stands for its keys."""
    keys = {key for key in among if canonical(then.get(key)) != canonical(now.get(key))}
    keys = {key for key in keys if is_setting(key) and key != "resume"}
    return {key for key in keys if "." not in key or key.partition(".")[0] not in keys}
