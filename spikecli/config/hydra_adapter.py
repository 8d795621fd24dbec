"""Every use of Hydra's private names, which is why Hydra stays below 1.4.

tests/config/test_hydra_adapter.py has a test for each assumption, and `make lint` refuses an import
of `hydra._internal` anywhere else.
"""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hydra import version
from hydra._internal import config_loader_impl
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.conf import ConfigSourceInfo
from hydra.core import utils
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import InstantiationException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from spikecli.core.errors import InputError
from spikecli.core.trust import extend_path

# Each file that Hydra looked for, by its name in conf/. An optional one not found has None.
Sought = dict[str, ConfigResult | None]


def escaped(text: object) -> str:
    """`text` as OmegaConf must be given it, if `${` in it is to start no interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))


def _store_paths_as_text() -> None:
    """Hydra puts three kinds of path into a configuration as they are, and then fails on a `${`."""
    absolute = os.path.abspath
    paths = SimpleNamespace(**vars(os.path) | {"abspath": lambda path: escaped(absolute(path))})
    vars(utils)["os"] = SimpleNamespace(**vars(os) | {"path": paths})
    vars(config_loader_impl).update(
        os=SimpleNamespace(**vars(os) | {"getcwd": lambda: escaped(Path.cwd())}),
        ConfigSourceInfo=lambda path, **more: ConfigSourceInfo(escaped(path), **more),
    )


_store_paths_as_text()


class _Repository(ConfigRepository):
    """Hydra's files, and before them some that are held in memory."""

    held: Mapping[str, dict[str, Any]]

    def config_exists(self, config_path: str) -> bool:
        return config_path in self.held or super().config_exists(config_path)

    def group_exists(self, config_path: str) -> bool:
        """A folder without options, such as a user's plots/, must not turn a key into a group."""
        return super().group_exists(config_path) and bool(self.get_group_options(config_path))

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self.held:
            return super().load_config(config_path)
        config = OmegaConf.create(self.held[config_path])
        entries = self._extract_defaults_list(config_path, config)
        defaults = self._create_defaults_list(config_path, entries)
        return ConfigResult("--config-name", config_path, config, {"package": "_global_"}, defaults)


class HydraLoader(ConfigLoaderImpl):
    """Hydra's loader on conf/, in the steps that `Loader` needs. It leaves `GlobalHydra` alone.

    Args:
        held: the contents of further top-level files, by name.
        folders: the user's config folders, which are searched after conf/.
    """

    def __init__(
        self, held: Mapping[str, dict[str, Any]] | None = None, folders: Sequence[Path] = ()
    ) -> None:
        version.setbase("1.3")
        setup_globals()
        JobRuntime.instance().set("name", "spikecli")
        search_path: Any = create_config_search_path("pkg://spikecli.conf")
        schema = search_path.get_path().pop()  # It must stay the last.
        for folder in folders:
            search_path.append("--config-dir", f"file://{folder}")
        search_path.get_path().append(schema)
        super().__init__(search_path)
        repository = _Repository(self.config_search_path)
        repository.held, self.repository = held or {}, repository
        self._sought: Sought = {}

    def has_group(self, key: str) -> bool:
        """Whether conf/, Hydra or one of its plugins has this group."""
        return self.repository.group_exists(key)

    def compose_anew(self, name: str | None, overrides: Sequence[str]) -> tuple[DictConfig, Sought]:
        """Hydra's own composition of one job, and the files that it looked for."""
        config = super().load_configuration(name, list(overrides), RunMode.RUN, False)
        return config, self._sought

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        """Only this step is given the cache in which Hydra has noted each file."""
        self._sought = {key.partition("=")[2]: found for key, found in repo.cache.items()}
        return super()._compose_config_from_defaults_list(defaults, repo)


def set_values(config: DictConfig, overrides: list[Override]) -> None:
    """Apply overrides that choose no option, as the last step of a composition does."""
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def override_dirname(hydra: DictConfig, overrides: list[Override]) -> str:
    """The value of `hydra.job.override_dirname` for a job's own overrides."""
    return get_overrides_dirname(overrides, **hydra.job.config.override_dirname)


def combinations(overrides: list[Override]) -> list[list[str]]:
    """The overrides of each job of a sweep, with the last key changing fastest."""
    (jobs,) = BasicSweeper.split_arguments(overrides, None)
    return [list(job) for job in jobs]


def grammar_functions(parser: OverridesParser) -> dict[str, Callable[..., Any]]:
    """The functions that this parser's overrides can call, by name. An entry may be replaced."""
    return parser.functions.functions


def context_of(loader: HydraLoader, config: DictConfig) -> HydraContext:
    """What Hydra's launchers and `run_job` take: the loader, and the config's callbacks."""
    if config.hydra.callbacks:
        extend_path(Path.cwd())
    try:
        return HydraContext(loader, Callbacks(config))
    except InstantiationException as error:
        reason = " ".join(str(error).split())
        raise InputError(f"hydra.callbacks cannot be built: {reason}") from error


def print_info(loader: HydraLoader, topic: str, name: str, overrides: list[str]) -> None:
    """Hydra's `--info`. It prints through the root logger, which is put back afterwards."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    try:
        Hydra("spikecli", loader).show_info(topic, name, overrides)
    finally:
        root.setLevel(level)
        root.handlers = handlers


def print_completion(loader: HydraLoader, name: str, request: list[str]) -> None:
    """Hydra's `--shell-completion`, for a request such as `install=bash` or `query=bash`."""
    Hydra("spikecli", loader).shell_completion(name, request)
