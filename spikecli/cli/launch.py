"""Jobs handed to Hydra, through the interface that its own sweepers use.

`hydra.main` would compose every job twice more, make a run's directory before its settings are
checked, and send the finished jobs of a resumed sweep back to the cluster.
"""

from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from omegaconf import DictConfig

from spikecli.cli import tasks
from spikecli.config.compose import compose
from spikecli.config.hydra_adapter import context_of
from spikecli.config.loader import Loader
from spikecli.config.overrides import key_of, quote
from spikecli.core.result import Result


def launch_run(config: DictConfig, folders: list[Path]) -> Result:
    """Run one composed job in `hydra.run.dir`."""
    outcomes: list[Result | Exception] = []

    def task(job: DictConfig) -> None:
        try:
            outcomes.append(tasks.run_here(job))
        except Exception as error:  # Raised through Hydra, it would get a second message.
            outcomes.append(error)

    context = context_of(Loader(folders), config)
    context.callbacks.on_run_start(config=config, config_name="config")
    returned = run_job(task, config, "hydra.run.dir", None, context)
    context.callbacks.on_run_end(config=config, config_name="config", job_return=returned)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


def launch_sweep(jobs: list[list[str]], directory: Path, folders: list[Path]) -> None:
    """Give each job's overrides to the launcher that they name, and wait for it."""
    shared = [override for override in jobs[0] if key_of(override) != "hydra.sweep.dir"]
    config = compose([*shared, f"hydra.sweep.dir={quote(directory)}"], folders)
    own = [
        [override for override in job if not key_of(override).startswith("hydra")] for job in jobs
    ]
    context = context_of(Loader(folders), config)
    launcher = Plugins.instance().instantiate_launcher(context, tasks.sweep_job, config)
    if config.hydra.launcher["_target_"].endswith(".JoblibLauncher"):
        _retire_joblib_workers()
    context.callbacks.on_multirun_start(config=config, config_name="config")
    launcher.launch(own, initial_job_idx=0)
    context.callbacks.on_multirun_end(config=config, config_name="config")


def _retire_joblib_workers() -> None:
    """joblib would reuse idle workers, with the folder and the imports of an earlier sweep."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()
