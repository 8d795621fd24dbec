"""Every use of Hydra's private names, which is why Hydra stays below 1.4.

tests/config/test_hydra_adapter.py has a test for each assumption, and `make lint` refuses an import
of `hydra._internal` anywhere else.
"""

from collections.abc import Sequence
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

# Each file that Hydra looked for, by its name in conf/. An optional one not found has None.
Sought = dict[str, ConfigResult | None]


class HydraLoader(ConfigLoaderImpl):
    """Hydra's loader on conf/, in the steps that `Loader` needs. It leaves `GlobalHydra` alone."""

    def __init__(self) -> None:
        version.setbase("1.3")
        setup_globals()
        JobRuntime.instance().set("name", "spikecli")
        super().__init__(create_config_search_path("pkg://spikecli.conf"))
        self._sought: Sought = {}

    def has_group(self, key: str) -> bool:
        """Whether conf/, Hydra or one of its plugins has this group."""
        return self.repository.group_exists(key)

    def compose_anew(self, name: str | None, overrides: Sequence[str]) -> tuple[DictConfig, Sought]:
        """Hydra's own composition of one job, and the files that it looked for."""
        config = super().load_configuration(name, list(overrides), RunMode.RUN, False)
        return config, self._sought

    def set_values(self, config: DictConfig, overrides: list[Override]) -> None:
        """Apply overrides that choose no option, as the last step of a composition does."""
        self._apply_overrides_to_config(overrides, config)

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        """Only this step is given the cache in which Hydra has noted each file."""
        self._sought = {key.partition("=")[2]: found for key, found in repo.cache.items()}
        return super()._compose_config_from_defaults_list(defaults, repo)


def override_dirname(hydra: DictConfig, overrides: list[Override]) -> str:
    """The value of `hydra.job.override_dirname` for a job's own overrides."""
    return get_overrides_dirname(overrides, **hydra.job.config.override_dirname)


def combinations(overrides: list[Override]) -> list[list[str]]:
    """The overrides of each job of a sweep, with the last key changing fastest."""
    (jobs,) = BasicSweeper.split_arguments(overrides, None)
    return [list(job) for job in jobs]


def context_of(loader: HydraLoader, config: DictConfig) -> HydraContext:
    """What Hydra's launchers and `run_job` take: the loader, and the config's callbacks."""
    return HydraContext(loader, Callbacks(config))
