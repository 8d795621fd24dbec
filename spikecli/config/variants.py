"""Further overrides on settings that are already composed, or that a run has stored."""

import copy
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from spikecli.config.added_keys import Added, flattened
from spikecli.config.compose import compose
from spikecli.config.groups import (
    GROUPS,
    estimator_for,
    has_random_features,
    is_derived,
    kernel_for,
    option_file,
    schedule_for,
    task_for,
)
from spikecli.config.outside import as_written, literal, resolve_outside, resolved
from spikecli.config.overrides import IMPLIED, parse, prepare
from spikecli.core.errors import InputError
from spikecli.core.parts import parameters

# The groups whose default depends on another group's option, as in conf/config.yaml.
_FOLLOWERS = {
    "kernel": ("activation", kernel_for),
    "task": ("dataset", task_for),
    "schedule": ("estimator", schedule_for),
}


class Defaults(NamedTuple):
    """What the user left to defaults that depend on other settings. run.json stores it.

    Attributes:
        options: the option that such a group took.
        values: the interpolation behind such a value, by dotted key.
    """

    options: dict[str, str]
    values: dict[str, str]

    @classmethod
    def settled_in(cls, config: DictConfig, options: Mapping[str, str]) -> Self:
        """Note a configuration's defaults, and replace each interpolation there by its result."""
        written = flattened(as_written(config))
        values = {key: text for key, text in written.items() if is_derived(text)}
        for key in values:
            OmegaConf.update(config, key, literal(resolved(config, key)), merge=False)
        return cls({group: options[group] for group in _FOLLOWERS if group in options}, values)


def varied(
    settings: DictConfig,
    defaults: Defaults,
    line: str,
    folders: Sequence[Path],
    newer_keys: Sequence[Added],
) -> tuple[DictConfig, dict[str, str], list[str]]:
    """The settings with the overrides in `line`.

    Returns:
        The configuration, the options that are still defaults, and the keys that were replaced.
    """
    present = IMPLIED.keys() & flattened(as_written(settings))
    overrides = [parse(item) for item in prepare(shlex.split(line), present=present)]
    chosen: dict[str, Any] = {o.key_or_group: o.value() for o in overrides if _is_choice(o)}
    config = copy.deepcopy(settings)
    for key, interpolation in defaults.values.items():
        OmegaConf.update(config, key, interpolation)

    def content(group: str, name: str) -> Any:
        return _option(group, name, folders, newer_keys)

    kernel = chosen.get("kernel", "random_features" if has_random_features(settings) else None)
    is_chosen = "activation" in chosen or chosen.get("kernel") == "random_features"
    # A module suits any activation, and none.
    if is_chosen and "estimator" not in chosen and "estimator.module" not in present:
        default = estimator_for(chosen.get("activation"), kernel)
        if _takes_activation(settings.get("estimator")) != (default == "network"):
            chosen["estimator"] = default
    for group, name in chosen.items():
        config[group] = content(group, name)
    options = {group: name for group, name in defaults.options.items() if group not in chosen}
    for group, before in options.items():
        leader, option_for = _FOLLOWERS[group]
        if leader in chosen and (name := option_for(chosen[leader])) != before:
            now, unchanged = as_written(config)[group], content(group, before)
            own = {key: value for key, value in now.items() if value != unchanged.get(key)}
            config[group], options[group] = OmegaConf.merge(content(group, name), own), name
    for override in overrides:
        if not _is_choice(override):
            _set(config, override)
    resolve_outside(config)
    return config, options, [*chosen, *(override.key_or_group for override in overrides)]


def _is_choice(override: Override) -> bool:
    if override.is_sweep_override():
        raise InputError(f"{override.input_line} has several values, and a variant takes one.")
    is_value = override.is_delete() or isinstance(override.value(), dict)
    return override.key_or_group in GROUPS and not is_value


def _set(config: DictConfig, override: Override) -> None:
    if not override.is_delete():
        OmegaConf.update(config, override.key_or_group, override.value())
        return
    parent, _, name = override.key_or_group.rpartition(".")
    node = OmegaConf.select(config, parent)
    if not isinstance(node, DictConfig) or name not in node:
        raise InputError(f"{override.input_line} drops a key that these settings do not have.")
    del node[name]


def _takes_activation(estimator: DictConfig | None) -> bool:
    from spikecli.core.storage import find_class  # It imports torch.

    target = estimator.get("_target_") if estimator else None
    return bool(target) and "activation" in parameters(find_class(str(target)))


def _option(group: str, name: str, folders: Sequence[Path], newer_keys: Sequence[Added]) -> Any:
    """What an option gives its group, as it did when this run was first made."""
    path = option_file(group, name, folders)
    own: Any = OmegaConf.to_container(OmegaConf.load(path))
    is_global = "@package _global_" in path.read_text("utf-8")
    if is_global and own.keys() - {"defaults"} != {group}:
        raise InputError(f"{group}={name} sets keys outside its group, so give those in its place.")
    content = {group: own}
    if is_global or "defaults" in own:
        content = {group: as_written(compose([f"{group}={name}"], folders))[group]}
    for added in newer_keys:
        if added.key != group and added.name in (holder := added.holder(content) or {}):
            holder[added.name] = added.old
    return content[group]
