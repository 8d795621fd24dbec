"""Hydra's loader, made to compose each choice of options once.

Composing takes longer than a small job does, and most jobs of a sweep or a notebook differ in
values alone. Those are set on a copy. tests/config/test_loader.py holds this against Hydra's own.
"""

import os
import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from hydra.core.default_element import GroupDefault
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, open_dict

from spikecli.config.experiment_file import ExperimentFile
from spikecli.config.groups import BUILT_IN, GROUPS, admit_folders, is_own_group
from spikecli.config.hydra_adapter import HydraLoader, Sought, escaped, override_dirname, set_values
from spikecli.config.overrides import key_of, parse

SEARCH_PATH, ORIGIN = "hydra.searchpath", "origin"


class Origin(NamedTuple):
    """What a composition knows beyond its values. The loader notes it as `hydra.origin`.

    Attributes:
        default_options: the option of each group in which no override, preset or file chose one.
        file_keys: the groups and the dotted keys that the user's experiment file sets.
    """

    default_options: Mapping[str, str] = MappingProxyType({})
    file_keys: Sequence[str] = ()

    @classmethod
    def noted_in(cls, hydra: Any) -> Self:
        noted = (hydra or {}).get(ORIGIN)
        return cls(dict(noted.default_options), list(noted.file_keys)) if noted else cls()


class _Composition(NamedTuple):
    """A configuration, and the content of each file that it did or could have come from.

    It is kept pickled, since unpickling gives a copy in a fifth of the time that `deepcopy` takes.
    """

    pickled: bytes
    files: dict[Path, bytes | None]

    @property
    def is_current(self) -> bool:
        return all(_content(path) == content for path, content in self.files.items())


_COMPOSITIONS: dict[tuple[str, ...], _Composition] = {}


class Loader(HydraLoader):
    """Reads conf/ and the user's `folders`. Launchers carry it to their workers.

    It holds the experiment file that `overrides` name, so no edit reaches a running sweep.
    """

    def __init__(self, folders: Sequence[Path] = (), overrides: Sequence[str] = ()) -> None:
        self.folders, self.file = list(folders), ExperimentFile.named_by(overrides, folders)
        super().__init__(self.file.contents, folders)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker unpickles the user's callbacks next, so their modules must be importable."""
        vars(self).update(state)
        admit_folders(self.folders)

    def load(self, overrides: Sequence[str]) -> DictConfig:
        """One job's configuration, from which the job can tell the user's folders."""
        return self.load_configuration(self.file.name, list(overrides))

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *modes: Any, **_: Any
    ) -> DictConfig:
        """Hydra's modes do not matter here, as every override has one value."""
        parsed = {line: parse(line) for line in overrides}
        choices = tuple(line for line in overrides if self.selects_files(parsed[line]))
        config = self._composed(config_name, choices)
        values = [parsed[line] for line in overrides if line not in choices]
        set_values(config, values)
        config.hydra.searchpath = [escaped(f"file://{folder}") for folder in self.folders]
        _describe_job(config.hydra, [parsed[line] for line in overrides])
        return config

    def selects_files(self, override: Override) -> bool:
        key = override.key_or_group
        is_group = key in GROUPS or self.has_group(key) or is_own_group(key, self.folders)
        return is_group and not isinstance(override.value(), dict)

    def _composed(self, config_name: str | None, choices: tuple[str, ...]) -> DictConfig:
        """A configuration of the caller's own."""
        identity = (repr(self.file), repr(self.folders), *choices)
        known = _COMPOSITIONS.get(identity)
        if known is not None and known.is_current:
            return pickle.loads(known.pickled)
        config, sought = self.compose_anew(config_name, choices)
        with open_dict(config.hydra):
            config.hydra[ORIGIN] = self._origin(config, choices, sought)._asdict()
        # An interpolation that names an option may read the environment. Those of conf/ do not.
        of_user = [found for found in sought.values() if found and found.provider != "main"]
        if "${" not in repr([choices, *(found.defaults_list for found in of_user)]):
            names = [f"{name.removesuffix('.yaml')}.yaml" for name in sought]
            paths = [folder / name for folder in (BUILT_IN, *self.folders) for name in names]
            files = {path: _content(path) for path in paths}
            # A plugin's schema may be a local class. Its configuration is then composed each time.
            with suppress(pickle.PicklingError, AttributeError):
                _COMPOSITIONS[identity] = _Composition(pickle.dumps(config), files)
        return config

    def _origin(self, config: DictConfig, choices: Sequence[str], sought: Sought) -> Origin:
        chosen = set(map(key_of, choices)) | {
            str(entry.group).lstrip("/")
            for found in filter(None, sought.values())
            for entry in found.defaults_list or []
            if isinstance(entry, GroupDefault) and entry.is_override()
        }
        stated = [key for key in self.file.keys if not key.startswith("hydra")]
        taken = config.hydra.runtime.choices
        return Origin({group: taken[group] for group in GROUPS if group not in chosen}, stated)


def _describe_job(hydra: DictConfig, overrides: list[Override]) -> None:
    """Fill in what Hydra derives from the overrides and from the state of the process."""
    of_task = [override for override in overrides if not override.is_hydra_override()]
    hydra.overrides.task = [override.input_line for override in of_task]
    hydra.overrides.hydra = [item.input_line for item in overrides if item.is_hydra_override()]
    hydra.runtime.cwd = escaped(Path.cwd())
    hydra.job.override_dirname = override_dirname(hydra, of_task)
    with open_dict(hydra):
        hydra.job.env_set.update({name: os.environ[name] for name in hydra.job.env_copy})


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
