"""The two sweepers, Hydra's grid and Optuna's search, and what each must be given."""

from typing import Annotated

from omegaconf import DictConfig, ListConfig

from spikecli.config.outside import resolved
from spikecli.config.overrides import MOST_JOBS
from spikecli.config.settings import KEYS
from spikecli.core.checks import Count, Rule, at_most, conform
from spikecli.core.errors import InputError, SettingError

_GRID, _SEARCH = ".BasicSweeper", ".OptunaSweeper"
_SWEEPER_KEYS = {
    "max_batch_size": Count | None,
    "n_trials": Annotated[Count, at_most(MOST_JOBS)],
    "n_jobs": Count,
    "max_failure_rate": Annotated[float, Rule("a share from 0 to 1", lambda rate: 0 <= rate <= 1)],
}


def is_search(hydra: DictConfig) -> bool:
    return str(hydra.sweeper["_target_"]).endswith(_SEARCH)


def objectives_of(config: DictConfig) -> list[str]:
    objective = KEYS["objective"].checked(resolved(config, "objective"))
    return [objective] if isinstance(objective, str) else list(objective or [])


def require_usable_sweeper(config: DictConfig) -> None:
    sweeper, objectives = config.hydra.sweeper, objectives_of(config)
    if not sweeper["_target_"].endswith((_GRID, _SEARCH)):
        name = config.hydra.runtime.choices["hydra/sweeper"]
        raise SettingError("hydra/sweeper", name, "basic or optuna")
    for name in sorted(_SWEEPER_KEYS.keys() & set(sweeper)):
        conform(f"hydra.sweeper.{name}", sweeper[name], _SWEEPER_KEYS[name])
    if not is_search(config.hydra):
        if objectives:
            raise InputError("objective= is what hydra/sweeper=optuna optimises. Add that.")
        return
    if not objectives:
        raise InputError("hydra/sweeper=optuna needs objective=<metric>, such as test_mse.")
    if sweeper.search_space:
        raise InputError("In place of hydra.sweeper.search_space, give hydra.sweeper.params.")
    if sweeper.sampler["_target_"].endswith(".GridSampler"):  # It crashes if its last trial fails.
        raise InputError("hydra/sweeper/sampler=grid is not supported: -m alone runs a grid.")
    directions = len(sweeper.direction) if isinstance(sweeper.direction, ListConfig) else 1
    if directions != len(objectives):
        raise InputError(
            "hydra.sweeper.direction needs an entry for each objective, as in [minimize,maximize]."
        )
