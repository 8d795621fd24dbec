"""`--cfg`, `--info` and shell completion, which look at the configuration and run nothing."""

import argparse
import os
from contextlib import suppress
from typing import Any

from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf

from spikecli.cli.flags import parser
from spikecli.cli.invocation import Invocation, read_invocation, with_params
from spikecli.config.compose import compose
from spikecli.config.grid import first_job, swept_keys
from spikecli.config.groups import job_settings
from spikecli.config.hydra_adapter import print_completion, print_info
from spikecli.config.loader import Loader
from spikecli.config.outside import fix_run_directory, resolve_outside, resolved
from spikecli.core.checks import one_of
from spikecli.core.errors import InputError, printable, warn

_ACTIONS, _SHELLS = ["install", "uninstall", "query"], ["bash", "zsh", "fish"]
_ABSENT = object()


def show_config(invocation: Invocation, part: str, package: str | None, resolves: bool) -> None:
    """Print the part `job`, `hydra` or `all`, or one package of it."""
    config = compose(_one_job(invocation), invocation.folders)
    if resolves:
        fix_run_directory(config)
        resolve_outside(config)
    config.merge_with(job_settings(config))
    keys = [str(key) for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
    whole: Any = OmegaConf.to_container(config)
    shown: Any = {key: resolved(config, key) if resolves else whole[key] for key in keys}
    if part == "hydra":
        del shown["hydra"]["help"], shown["hydra"]["hydra_help"]
    if package not in (None, "_global_"):
        for name in str(package).split("."):
            if not isinstance(shown, dict) or (shown := shown.get(name, _ABSENT)) is _ABSENT:
                raise InputError(f"--package {package} is not in the output of --cfg {part}.")
        if not isinstance(shown, dict | list):
            print("null" if shown is None else printable(str(shown)))
            return
        print(f"# @package {package}")
    print(OmegaConf.to_yaml(shown), end="")


def show_info(invocation: Invocation, topic: str) -> None:
    overrides = _one_job(invocation)
    compose(overrides, invocation.folders)  # For its messages.
    loader = Loader(invocation.folders, overrides)
    print_info(loader, topic, loader.file.name, overrides)


def complete(words: list[str]) -> None:
    """Print a shell's completion script or, when that script asks, what may follow the line."""
    action, _, shell = "".join(words).partition("=")
    if action not in _ACTIONS or shell not in _SHELLS:
        raise InputError(
            f"--shell-completion takes {one_of(_ACTIONS)} with {one_of(_SHELLS)}, as in "
            'eval "$(spikecli -sc install=bash)".'
        )
    if action != "query":
        print_completion(Loader(), "config", words)
        return
    # A line that is still being typed may be wrong in any way, and then gets no suggestion.
    with suppress(InputError, argparse.ArgumentError):
        line = os.environ.get("COMP_LINE", "spikecli ")
        _, *done, last = [*line.split(), *[""] * line.endswith(" ")]
        flags, _ = parser(exit_on_error=False).parse_known_intermixed_args(done)
        invocation = read_invocation(
            flags.overrides, flags.config_dir, flags.config_name, "MULTIRUN"
        )
        if not last.startswith("-"):
            loader = _LineLoader(invocation)
            with env_override({"COMP_LINE": f"spikecli {last}"}):
                print_completion(loader, loader.file.name, words)


class _LineLoader(Loader):
    """Gives Hydra's completion the options and keys that the words typed so far lead to."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation.folders, invocation.overrides)
        self._job = first_job(invocation.overrides, invocation.folders)

    def load_configuration(self, *arguments: Any, **named: Any) -> DictConfig:
        return compose(self._job, self.folders)


def _one_job(invocation: Invocation) -> list[str]:
    if invocation.is_resumed:
        raise InputError("A stored sweep's settings are in its sweep.json. Leave out resume.")
    if not invocation.is_sweep:
        return invocation.overrides
    overrides = with_params(invocation.overrides, invocation.folders)
    if swept := swept_keys(overrides):
        warn(f"This is the first job of a sweep over {', '.join(swept)}.")
    return first_job(overrides, invocation.folders)
