"""The overrides in a sweep.json, which may be a stranger's, before `resume` composes them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spikecli.config.experiment_file import CONFIG_NAME
from spikecli.config.grid import is_setting
from spikecli.config.groups import is_own_group
from spikecli.config.outside import calls_resolver
from spikecli.config.overrides import key_of, parse, values_of
from spikecli.core.errors import InputError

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
    for item in {item for own in of_jobs for item in own.values()}:
        if not (is_setting(item) and _is_harmless(item, folders)):
            raise InputError(f"{sweep} has a job with {item}, which no sweep writes.")
    for key, item in stored.items():
        if key in map(key_of, typed):
            continue
        used = dict.fromkeys(own[key].partition("=")[2] for own in of_jobs if key in own)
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
    if parsed.package is not None or key != key_of(override) or calls_resolver(values):
        return False
    if key.startswith("hydra") or is_own_group(key, folders):
        is_known = bool(_HARMLESS.fullmatch(key)) or not (key.startswith("hydra") or ".." in key)
        return is_known and all(_WORDS.fullmatch(str(own).replace("'", "")) for own in values)
    return "/" not in key
