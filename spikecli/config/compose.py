"""Hydra's composition, with its failures put in the user's terms."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException, ValidationError

from spikecli.config.experiment_file import CONFIG_NAME
from spikecli.config.groups import GROUPS, admit_folders, is_own_group, option_contents, option_file
from spikecli.config.loader import SEARCH_PATH, Loader
from spikecli.config.overrides import key_of, parse
from spikecli.core.checks import one_of
from spikecli.core.errors import InputError

_ABSENT = object()
_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}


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
