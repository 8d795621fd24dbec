"""The mistakes that can be refused before torch is imported. `check_job` finds the rest."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from spikecli.config.compose import unknown_key
from spikecli.config.declared import declared_fields
from spikecli.config.following import Power, looks_like_rule
from spikecli.config.groups import GROUPS, is_own_group, option_keys
from spikecli.config.loader import Origin
from spikecli.config.outside import as_written, overrides_in
from spikecli.config.overrides import key_of
from spikecli.config.settings import KEYS, require_known_keys
from spikecli.core.checks import BandwidthRule, Positive, conform

_SETS_N = re.compile(r"\b(n|dataset[\w.]*)=")


def check_early(config: DictConfig, folders: Sequence[Path], swept: Collection[str] = ()) -> None:
    """Refuse a key that the user set, if it is unknown or its annotation forbids its value.

    Args:
        config: one job's composed configuration.
        folders: the user's config folders.
        swept: the keys that vary in a sweep. A value that not all jobs share is left to its job.
    """
    require_known_keys(config)
    settings = as_written(config)
    stated = [*map(key_of, overrides_in(config.hydra)), *Origin.noted_in(config.hydra).file_keys]
    has_one_class_each = not any(
        key in GROUPS or key.endswith("._target_") or is_own_group(key, folders) for key in swept
    )
    sizes = _sizes(settings, swept) if has_one_class_each and looks_like_rule(settings) else []
    for key in (key for key in stated if key not in swept):
        group, _, name = key.partition(".")
        node = settings.get(group)
        if key in KEYS and key in settings:
            _require(key, node, KEYS[key].annotation, sizes)
        elif has_one_class_each and group in GROUPS and isinstance(node, dict) and name in node:
            _check_argument(group, name, node, folders, sizes)


def _sizes(settings: dict[str, Any], swept: Collection[str]) -> list[int]:
    """The values of n that a rule will be taken at, as far as the settings alone tell them."""
    dataset, experiment = settings.get("dataset", {}), settings.get("experiment", {})
    for node in (dataset, experiment):
        if not isinstance(node, dict) or declared_fields(str(node.get("_target_"))) is None:
            return []
    lines = str(experiment.get("methods"))
    if {"n", "dataset.n_train", "experiment.sizes"} & set(swept) or _SETS_N.search(lines):
        return []
    if "n_train" in dataset:  # A curve's sizes end where the rows do.
        sizes = [] if "sizes" in experiment else [dataset["n_train"]]
    else:
        sizes = experiment.get("sizes", [settings.get("n")])
    listed = sizes if isinstance(sizes, list) else []
    return [int(n) for n in listed if isinstance(n, int | float) and 1 <= n < math.inf]


def _check_argument(
    group: str, name: str, node: dict[str, Any], folders: Sequence[Path], sizes: list[int]
) -> None:
    key, target = f"{group}.{name}", str(node.get("_target_"))
    if (fields := declared_fields(target)) is None:
        return
    if name not in fields:
        if name not in option_keys(group, folders):
            known = [own for own in node if own in fields]
            raise unknown_key(key, known, target.rpartition(".")[2])
    elif key == "kernel.bandwidth":
        _require(key, node[name], Positive | BandwidthRule, sizes)
    elif (key, node[name]) not in (("estimator.ridge", "auto"), ("estimator.ridge", "theory")):
        _require(key, node[name], fields[name], sizes)


def _require(key: str, value: object, annotation: Any, sizes: list[int]) -> None:
    """A mapping may describe a part, and an interpolation may stand for anything."""
    if isinstance(value, dict) or "${" in str(value) or value == "???":
        return
    if rule := Power.of(key, value, annotation):
        for n in sizes:
            rule.check(n)
    else:
        conform(key, value, annotation)
