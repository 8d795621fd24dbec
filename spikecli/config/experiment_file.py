"""An experiment kept in one YAML file: Hydra's primary config, on top of conf/config.yaml.

The file's name travels with a job as the override `hydra.job.config_name`, and its folder as one
of the user's folders.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spikecli.config.groups import BUILT_IN, GROUPS, option_file
from spikecli.config.overrides import IMPLIED, implied_option, key_of, parse, spell
from spikecli.core.checks import flattened
from spikecli.core.errors import InputError

CONFIG_NAME, BUILT_IN_NAME = "hydra.job.config_name", "config"
_SUFFIXES = (".yaml", ".yml")
_OF_THE_COMMAND = {
    "hydra.searchpath": "Give your own folders with --config-dir.",
    "resume": "Give resume=<directory> on the command line.",
}


def choose_file(name: str | None, folders: Sequence[Path]) -> tuple[list[str], list[Path]]:
    """The override and the folders for `--config-name`, or without it for a folder's config.yaml.

    The name is looked up in the folders, then as a path, and then in conf/.
    """
    if name is None:
        path = _find(BUILT_IN_NAME, folders)
    elif (path := _find(name, [*folders, Path.cwd(), BUILT_IN])) is None:
        raise InputError(
            f"--config-name {name} names no YAML file in the working directory, or in a folder "
            "given with --config-dir."
        )
    if path is None or path.samefile(BUILT_IN / f"{BUILT_IN_NAME}.yaml"):
        return [], list(folders)
    home = [] if path.parent.samefile(BUILT_IN) else [path.parent]
    return [f"{CONFIG_NAME}={spell(path.name)}"], list(dict.fromkeys([*home, *folders]))


def present_keys(overrides: Sequence[str], folders: Sequence[Path]) -> set[str]:
    """Those of the `IMPLIED` keys that the overrides' file sets, and so has an option for."""
    return IMPLIED.keys() & ExperimentFile.named_by(overrides, folders).keys


@dataclass
class ExperimentFile:
    """The user's file and those that its defaults list names, as they were when they were read.

    Attributes:
        name: the primary config's name, which without a file of the user's is that of conf/.
        contents: each file by its name, with a defaults list that Hydra accepts.
        keys: the groups that the files choose in, and the dotted keys that they set.
    """

    name: str = BUILT_IN_NAME
    contents: dict[str, dict[str, Any]] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)

    @classmethod
    def named_by(cls, overrides: Sequence[str], folders: Sequence[Path]) -> Self:
        file = cls()
        for name in (str(parse(item).value()) for item in overrides if key_of(item) == CONFIG_NAME):
            if (path := _find(name, [*folders, BUILT_IN])) is None:
                raise InputError(f"The file {name} is gone. Give its folder with --config-dir.")
            file = cls(path.name)
            file._read(path, folders, ())
            file.contents[path.name]["defaults"].insert(0, BUILT_IN_NAME)
        return file

    def _read(self, path: Path, folders: Sequence[Path], outer: tuple[Path, ...]) -> None:
        if path in outer:
            raise InputError(f"{path} includes itself, through the defaults of {outer[-1]}.")
        included, choices, values = _sections(path)
        defaults: list[Any] = []
        for entry in included:
            name = entry.lstrip("/") if isinstance(entry, str) else None
            found = _find(name, folders) if name and "/" not in name else None
            if found is not None and (found != path or name != BUILT_IN_NAME):
                self._read(found, folders, (*outer, path))
                defaults.append(found.name)
            elif name != BUILT_IN_NAME:
                defaults.append(entry)
        stated = flattened(values)
        for key in IMPLIED:
            if stated.get(key) and (group := key.partition(".")[0]) not in (*choices, *self.keys):
                choices[group] = implied_option(key, [stated[key]], stated)
        for key in stated.keys() & _OF_THE_COMMAND:
            if stated[key]:
                raise InputError(f"{path} sets {key}. {_OF_THE_COMMAND[key]}")
        for group, option in choices.items():
            if group in GROUPS and not {"/", "$"} & set(str(option)):
                option_file(group, option, folders)
        defaults += ["_self_"] * ("_self_" not in defaults)
        defaults += [{f"override {group}": option} for group, option in choices.items()]
        self.contents[path.name] = {"defaults": defaults, **values}
        self.keys += [*choices, *stated]


def _sections(path: Path) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """What a file includes, the option that it chooses in each group, and its values.

    `kernel: laplace` chooses an option, in the defaults list with or without `override`, and among
    the values. `kernel.bandwidth: 2` is a nested key.
    """
    try:
        content = OmegaConf.to_container(OmegaConf.create(path.read_text("utf-8-sig")))
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeError, AssertionError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or not isinstance(content.get("defaults", []), list):
        raise InputError(f"{path} must hold keys with their values, and `defaults` as a list.")
    included, choices, values = [], {}, OmegaConf.create()
    for entry in content.pop("defaults", []):
        key = str(next(iter(entry), "")) if isinstance(entry, dict) else ""
        group = key.removeprefix("override ").lstrip("/")
        if key.startswith("override ") or _is_built_in_group(group):
            choices[group] = entry[key]
        else:
            included.append(entry)
    for key, value in zip(map(str, content), content.values(), strict=True):
        if _is_built_in_group(key) and isinstance(value, str):
            choices[key] = value
        else:
            OmegaConf.update(values, key, value)
    nested: Any = OmegaConf.to_container(values)
    return included, choices, nested


def _is_built_in_group(key: str) -> bool:
    return key in GROUPS or key.startswith("hydra/")


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    names = [name] if name.endswith(_SUFFIXES) else [name + suffix for suffix in _SUFFIXES]
    paths = (folder / Path(file).expanduser() for folder in folders for file in names)
    return next((path for path in paths if path.is_file()), None)
