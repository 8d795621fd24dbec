"""What a command line asks for, once its experiment file has had its say."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf

from spikecli.config.compose import compose
from spikecli.config.experiment_file import CONFIG_NAME, choose_file, present_keys
from spikecli.config.grid import is_setting
from spikecli.config.loader import Loader
from spikecli.config.overrides import IMPLIED, key_of, parse, prepare
from spikecli.core.errors import InputError, warn


class Invocation(NamedTuple):
    overrides: list[str]
    folders: list[Path]
    is_sweep: bool

    @property
    def is_resumed(self) -> bool:
        return any(key_of(item) == "resume" and _asks_for_sweep(item) for item in self.overrides)


def read_invocation(
    typed: list[str], folders: list[Path], config_name: str | None, mode: str | None
) -> Invocation:
    """The prepared overrides. `mode` is RUN for --run, MULTIRUN for -m, and else None."""
    is_sweep = mode == "MULTIRUN" or any(map(_asks_for_sweep, typed))
    is_resumed = Invocation(typed, folders, is_sweep).is_resumed
    # A stored sweep or command says itself which file it reads, if any.
    if config_name or not (is_resumed or CONFIG_NAME in map(key_of, typed)):
        named, folders = choose_file(config_name, folders)
        typed = [*named, *typed]
    present = present_keys(typed, folders)
    overrides = prepare(typed, is_sweep, present)
    if not is_sweep and mode is None and folders:
        hydra = how_to_run(overrides, folders)
        if hydra.mode and hydra.mode.name == "MULTIRUN":
            return Invocation(prepare(typed, True, present), folders, True)
        if hydra.sweeper.get("params") or hydra.runtime.choices["hydra/launcher"] != "basic":
            warn("This is a single run. A launcher and hydra.sweeper.params need -m.")
    if is_sweep and mode == "RUN":
        raise InputError("--run makes one run, so leave out resume, launcher and the sweeper.")
    return Invocation(overrides, folders, is_sweep)


def how_to_run(overrides: Sequence[str], folders: Sequence[Path]) -> DictConfig:
    """The `hydra` node that all jobs share, whatever values their settings have."""
    loader = Loader(folders, overrides)
    shared = [
        override
        for override in overrides
        if not parse(override).is_sweep_override()
        and (not is_setting(override) or loader.selects_files(parse(override)))
    ]
    return compose(shared, folders).hydra


def with_params(overrides: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The overrides, after those of `hydra.sweeper.params` whose keys they do not name."""
    hydra = how_to_run(overrides, folders)
    params = OmegaConf.to_container(hydra.sweeper.get("params") or OmegaConf.create())
    assert isinstance(params, dict)
    typed = set(map(key_of, overrides))
    listed = [f"{key!s}={value}" for key, value in params.items() if key_of(str(key)) not in typed]
    present = present_keys(overrides, folders)
    present |= {key for key in IMPLIED if key.partition(".")[0] in typed}
    return [*prepare(listed, True, present), *overrides]


def _asks_for_sweep(override: str) -> bool:
    key, _, value = override.partition("=")
    if key in ("resume", "launcher"):
        return value not in ("null", "none")
    if key_of(key).startswith(("hydra/sweeper", "hydra.sweeper.")):
        return value != "basic" and key != "hydra.sweeper.max_batch_size"
    return (key, value) == ("hydra.mode", "MULTIRUN")
