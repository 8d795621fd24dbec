"""Jobs handed to Hydra, through the interface that its own sweepers use.

`hydra.main` would compose every job twice more, make a run's directory before its settings are
checked, and send the finished jobs of a resumed sweep back to the cluster.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.core import utils as hydra_utils
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from spikecli.cli import worker
from spikecli.cli.naming import DIGEST, SUBDIR
from spikecli.config.compose import compose
from spikecli.config.hydra_adapter import context_of, escaped
from spikecli.config.loader import Loader
from spikecli.config.overrides import MOST_JOBS, key_of, quote
from spikecli.core.result import Result, Scalar

# Slurm's default MaxArraySize is 1,001.
_MOST_IN_ARRAY = 1000
_SUBMITIT_FOLDER = "/.submitit/%j"
_NOT_SHARED = ("hydra.sweep.dir", SUBDIR, DIGEST)


def launch_run(config: DictConfig, context: HydraContext) -> Result:
    """Run one composed job in `hydra.run.dir`. Hydra sets up its log, and tells the callbacks."""
    outcomes: list[Result | Exception] = []

    def task(job: DictConfig) -> dict[str, Scalar]:
        try:
            outcomes.append(result := worker.run_here(job))
        except Exception as error:  # Read from Hydra's JobReturn, it would get a second message.
            outcomes.append(error)
            raise
        return result.metrics

    names = {"config_name": config.hydra.job.config_name}
    context.callbacks.on_run_start(config=config, **names)
    returned = hydra_utils.run_job(task, config, "hydra.run.dir", None, context)
    context.callbacks.on_run_end(config=config, job_return=returned, **names)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


class SweepLauncher:
    """Gives jobs to the launcher that the overrides of any one of them name."""

    def __init__(self, overrides: Sequence[str], directory: Path, folders: list[Path]) -> None:
        shared = [override for override in overrides if key_of(override) not in _NOT_SHARED]
        self.config = compose([*shared, f"hydra.sweep.dir={quote(escaped(directory))}"], folders)
        launcher = self.config.hydra.launcher
        if "submitit_folder" in launcher and launcher.submitit_folder.endswith(_SUBMITIT_FOLDER):
            # submitit unpickles what it finds under a job's number, so no folder is used twice.
            fresh = launcher.submitit_folder.removesuffix("%j") + f"{secrets.token_hex(6)}_%j"
            launcher.submitit_folder = escaped(fresh)
        self.loader = Loader(folders, shared)
        self.context = context_of(self.loader, self.config)
        self._launcher = Plugins.instance().instantiate_launcher(
            self.context, worker.sweep_job, self.config
        )
        self._launched = 0

    @contextmanager
    def started(self) -> Iterator[None]:
        """The span of the sweep, as Hydra's callbacks are told of it."""
        hydra, callbacks = self.config.hydra, self.context.callbacks
        if hydra.launcher["_target_"].endswith(".JoblibLauncher"):
            _retire_joblib_workers()
        callbacks.on_multirun_start(config=self.config, config_name=hydra.job.config_name)
        yield
        callbacks.on_multirun_end(config=self.config, config_name=hydra.job.config_name)

    def launch(self, jobs: Sequence[Sequence[str]]) -> None:
        """Run jobs, each given by its overrides, and wait for them.

        A batch that fails, as when Slurm kills one of its jobs, does not hold back the later ones.
        """
        hydra, errors = self.config.hydra, []
        is_slurm = hydra.launcher["_target_"].endswith(".SlurmLauncher")
        size = hydra.sweeper.get("max_batch_size") or (_MOST_IN_ARRAY if is_slurm else MOST_JOBS)
        lines = [list(filter(_is_of_one_job, job)) for job in jobs]
        for batch in (lines[first : first + size] for first in range(0, len(lines), size)):
            try:
                self._launcher.launch(batch, initial_job_idx=self._launched)
            except Exception as error:
                errors.append(error)
            self._launched += len(batch)
        if errors:
            raise errors[0]


def _is_of_one_job(override: str) -> bool:
    """The launcher adds Hydra's other keys itself."""
    return not key_of(override).startswith("hydra") or key_of(override) in (SUBDIR, DIGEST)


def _retire_joblib_workers() -> None:
    """joblib would reuse idle workers, with the folder and the imports of an earlier sweep."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()
