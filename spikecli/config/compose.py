"""Hydra's composition, with its failures put in the user's terms."""

import copy
import difflib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException, ValidationError

from spikecli.config.experiment_file import CONFIG_NAME
from spikecli.config.groups import (
    GROUPS,
    admit_folders,
    is_derived,
    is_own_group,
    option_contents,
    option_file,
)
from spikecli.config.hydra_adapter import set_values
from spikecli.config.loader import SEARCH_PATH, Loader
from spikecli.config.outside import as_written, literal, resolve_outside, resolved
from spikecli.config.overrides import IMPLIED, key_of, parse, prepare
from spikecli.core.checks import flattened, one_of
from spikecli.core.errors import InputError
from spikecli.core.parts import parameters
from spikecli.core.trust import imported

_ABSENT = object()
_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}
# The groups whose default conf/config.yaml takes from other groups' options.
_LEADERS = {"kernel": {"activation", "dataset"}, "task": {"dataset"}, "schedule": {"estimator"}}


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
        return cls({group: options[group] for group in _LEADERS if group in options}, values)


def compose(
    overrides: Sequence[str], folders: Sequence[Path] = (), loader: Loader | None = None
) -> DictConfig:
    """The configuration of one job, with its `hydra` node. `overrides` are already prepared.

    A `loader` that was made earlier gives the experiment file as it was then.
    """
    admit_folders(folders)
    for override in map(parse, overrides):
        if override.is_sweep_override():
            raise InputError(
                f"{override.input_line} has several values, which makes a sweep: add -m. "
                "For a list, write [a,b]; for a decimal, use a point."
            )
        if override.key_or_group == SEARCH_PATH:
            raise InputError(f"Give your own folders with --config-dir, not with {SEARCH_PATH}.")
        if override.key_or_group in GROUPS and not override.is_delete():
            option_file(override.key_or_group, override.value(), folders)
    try:
        return (loader or Loader(folders, overrides)).load(overrides)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise _explain(error, overrides, folders) from error


def compose_onto(
    settings: DictConfig, defaults: Defaults, line: str, folders: Sequence[Path]
) -> tuple[DictConfig, dict[str, str], list[str]]:
    """Settings with the further overrides in `line`. Hydra composes the options that it chooses.

    Returns:
        The configuration, the options that are still defaults, and the keys that were replaced.
    """
    config, written = copy.deepcopy(settings), flattened(as_written(settings))
    for key, interpolation in defaults.values.items():
        OmegaConf.update(config, key, interpolation)
    overrides = prepare(shlex.split(line), present=IMPLIED.keys() & written)
    choices = {key_of(item): item.lstrip("+") for item in overrides if _is_choice(item, folders)}
    groups = set(choices)
    options = {group: name for group, name in defaults.options.items() if group not in groups}
    if choices:
        if written.get("kernel._target_") == "spikecli.activations.RandomFeatures":
            choices.setdefault("kernel", "kernel=random_features")  # It decides the estimator.
        if written.get("dataset._target_") == "spikecli.data.File":
            choices.setdefault("dataset", "dataset=file")  # These two decide the kernel.
        if activation := written.get("activation._target_"):
            name = "hermite" if activation == "spikecli.activations.Hermite" else "relu"
            choices.setdefault("activation", f"activation={name}")
        fresh = compose(list(choices.values()), folders)
        names, contents = fresh.hydra.runtime.choices, as_written(fresh)
        is_open = "activation" in groups or (
            "kernel" in groups and names.kernel == "random_features"
        )
        if is_open and "estimator.module" not in written:  # A module suits any activation.
            kind = written.get("estimator._target_")
            is_network = bool(kind) and "activation" in parameters(imported(str(kind)))
            groups |= {"estimator"} if is_network != (names.estimator == "network") else set()
        for group in groups:
            config[group] = contents[group]
        for group, before in options.items():
            if _LEADERS[group] & groups and names[group] != before:
                now = flattened({group: as_written(config)[group]})
                config[group], options[group] = contents[group], names[group]
                for key, value in now.items():  # What the user has set there stays.
                    if value != option_contents(group).get(before, {}).get(key):
                        OmegaConf.update(config, key, value)
    values = [item for item in overrides if not _is_choice(item, folders)]
    try:
        set_values(config, [parse(item.lstrip("+")) for item in values])
    except HydraException as error:
        raise InputError(" ".join(str(error).split())) from error
    resolve_outside(config)
    return config, options, [*groups, *map(key_of, values)]


def _is_choice(override: str, folders: Sequence[Path]) -> bool:
    """Whether a variant's override chooses an option. One that it cannot take is refused."""
    parsed, group = parse(override), key_of(override)
    if parsed.is_sweep_override():
        raise InputError(f"{override} has several values, and a variant takes one.")
    if group not in GROUPS or parsed.is_delete() or isinstance(parsed.value(), dict):
        return False
    text = option_file(group, parsed.value(), folders).read_text("utf-8")
    if "@package _global_" in text and set(yaml.safe_load(text) or ()) - {"defaults"} != {group}:
        raise InputError(f"{override} sets keys outside its group, so give those in its place.")
    return True


def unknown_key(key: str, known: Sequence[str], owner: str) -> InputError:
    """The error for a key that is not among the `known` keys of `owner`."""
    *groups, name = key.split(".")
    if groups and name in ("rho", "gamma"):
        return InputError(f"{key} is not a key. Write {name}=, without a group.")
    if "spike" in groups and name in ("bandwidth", "height"):
        return InputError(f"{key} is not a key. A spike's height is rho=, its bandwidth gamma=.")
    if key == "predict":
        return InputError(
            "predict=true is for the command line. A file chooses experiment: forecast."
        )
    if groups == ["estimator", "options"]:
        return InputError(f"{key} is a new key, so it needs a plus: +{key}=<value>.")
    homes = [
        f"{group}.{name}"
        for group in GROUPS
        if group not in (*groups, "figure", "preset", "launcher")
        and any(f"{group}.{name}" in keys for keys in option_contents(group).values())
    ]
    close = difflib.get_close_matches(name, known, n=1)
    guesses = (close or homes) if groups else (homes or close)
    guess = f" Did you mean {one_of(guesses)}?" if guesses else ""
    takes = ", ".join(known) or "no keys"
    return InputError(f"{key} is not a key.{guess} {owner} takes {takes}.")


def _explain(error: Exception, overrides: Sequence[str], folders: Sequence[Path]) -> InputError:
    if isinstance(error, MissingConfigException) and (name := error.missing_cfg_file) in _EXTRAS:
        kind, extra = str(name).split("/")[1], _EXTRAS[str(name)]
        return InputError(f"This {kind} is an extra: in the clone, pip install '.[{extra}]'")
    groups = {key for key in map(key_of, overrides) if key in GROUPS or is_own_group(key, folders)}
    groups.add(CONFIG_NAME)
    choices = [override for override in overrides if key_of(override) in groups]
    if len(choices) < len(overrides):
        config = compose(choices, folders)
        for override in overrides:
            key = key_of(override)
            is_ours = not override.startswith(("+", "hydra")) and key not in groups
            if is_ours and OmegaConf.select(config, key, default=_ABSENT) is _ABSENT:
                return _unknown_in(config, key)
    reason = " ".join(str(error).partition("Config search path")[0].split())
    if isinstance(error.__cause__, ValidationError):
        reason += f": {str(error.__cause__).splitlines()[0]}"
    return InputError(f"The configuration cannot be composed: {reason}")


def _unknown_in(config: DictConfig, key: str) -> InputError:
    group = key.partition(".")[0]
    if not isinstance(config.get(group), DictConfig):
        known = dict.fromkeys(str(name) for name in (*config, *GROUPS) if name != "hydra")
        return unknown_key(key, list(known), "spikecli")
    choice = config.hydra.runtime.choices.get(group)
    names = [name for name in config[group] if name not in ("_target_", "spike")]
    return unknown_key(key, names, f"{group}={choice}" if choice else group)
