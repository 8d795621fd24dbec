"""Hydra's loader, made to compose each choice of options once.

Composing takes longer than a small job does, and most jobs of a sweep or a notebook differ in
values alone. Those are set on a copy. tests/config/test_loader.py holds this against Hydra's own.
"""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, open_dict

from spikecli.config.groups import BUILT_IN, is_own_group
from spikecli.config.hydra_adapter import HydraLoader, override_dirname
from spikecli.config.overrides import parse, quote

SEARCH_PATH = "hydra.searchpath"


class _Composition(NamedTuple):
    """A configuration, and the content of each file that it did or could have come from."""

    config: DictConfig
    files: dict[Path, bytes | None]

    @property
    def is_current(self) -> bool:
        return all(_content(path) == content for path, content in self.files.items())


_COMPOSITIONS: dict[tuple[str, ...], _Composition] = {}


class Loader(HydraLoader):
    """Reads conf/ and the user's `folders`. Launchers carry it to their workers."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        super().__init__()
        self.folders = list(folders)

    def load(self, overrides: Sequence[str]) -> DictConfig:
        """One job's configuration, from which the job can tell the user's folders."""
        entries = ",".join(quote(f"file://{folder}") for folder in self.folders)
        search_path = [f"{SEARCH_PATH}=[{entries}]"] if entries else []
        return self.load_configuration("config", [*overrides, *search_path])

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *modes: Any, **named_modes: Any
    ) -> DictConfig:
        """Hydra's modes do not matter here, as every override has one value."""
        parsed = {line: parse(line) for line in overrides}
        choices = tuple(line for line in overrides if self._selects_files(parsed[line]))
        config = copy.deepcopy(self._composed(config_name, choices))
        values = [parsed[line] for line in overrides if line not in choices]
        self.set_values(config, values)
        _describe_job(config.hydra, [parsed[line] for line in overrides])
        return config

    def _selects_files(self, override: Override) -> bool:
        key = override.key_or_group
        is_group = self.has_group(key) or is_own_group(key, self.folders)
        return key == SEARCH_PATH or (is_group and not isinstance(override.value(), dict))

    def _composed(self, config_name: str | None, choices: tuple[str, ...]) -> DictConfig:
        known = _COMPOSITIONS.get(choices)
        if known is not None and known.is_current:
            return known.config
        config, sought = self.compose_anew(config_name, choices)
        # An interpolation that names an option may read the environment. Those of conf/ do not.
        own = [found for found in sought.values() if found and found.provider != "main"]
        if "${" not in repr([choices, *(found.defaults_list for found in own)]):
            names = [f"{name.removesuffix('.yaml')}.yaml" for name in sought]
            paths = [folder / name for folder in (BUILT_IN, *self.folders) for name in names]
            _COMPOSITIONS[choices] = _Composition(config, {path: _content(path) for path in paths})
        return config


def _describe_job(hydra: DictConfig, overrides: list[Override]) -> None:
    """Fill in what Hydra derives from the overrides and from the state of the process."""
    own = [override for override in overrides if not override.is_hydra_override()]
    hydra.overrides.task = [override.input_line for override in own]
    hydra.overrides.hydra = [item.input_line for item in overrides if item.is_hydra_override()]
    hydra.runtime.cwd = str(Path.cwd())
    hydra.job.override_dirname = override_dirname(hydra, own)
    with open_dict(hydra):
        hydra.job.env_set.update({name: os.environ[name] for name in hydra.job.env_copy})


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
