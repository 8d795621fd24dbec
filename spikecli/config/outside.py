"""Values from outside the settings, such as `${oc.env:DATA}` and `${hydra:runtime.cwd}`.

They are resolved once, before a job is named or recorded. An interpolation of another setting,
such as `${rho}`, stays as it is written.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spikecli.config.hydra_adapter import escaped
from spikecli.config.overrides import parse, prepare
from spikecli.core.checks import flattened
from spikecli.core.errors import InputError
from spikecli.core.trust import stored_origin

_OUTSIDE = re.compile(r"(?<!\\)\$\{\s*(hydra\.|(?!spikecli\.)[\w.]+\s*:)")
_VARIABLE = re.compile(r"\$\{oc\.env:[^{}]*\}")
# What follows `${`, up to the colon of a resolver or to an interpolation that would give its name.
_RESOLVER = re.compile(r"\$\{\s*([^:{}]*?)\s*[:{]")
_HARMLESS_RESOLVER = re.compile(r"spikecli\.\w+|hydra|now|oc\.select")


def as_written(config: DictConfig) -> dict[str, Any]:
    """The settings without Hydra's own, with their interpolations unresolved."""
    nodes = config.items_ex(resolve=False, keys=[str(key) for key in config if key != "hydra"])
    return {
        str(key): OmegaConf.to_container(node) if OmegaConf.is_config(node) else node
        for key, node in nodes
    }


def overrides_in(hydra: Any) -> list[str]:
    """A job's own overrides as they were typed. Reading the list would resolve them."""
    typed: Any = OmegaConf.to_container(hydra.overrides.task)
    return typed


def reads_outside(written: object) -> bool:
    return bool(_OUTSIDE.search(str(written)))


def calls_resolver(written: object) -> bool:
    """Whether resolving a value could read a variable or run code, as `${oc.env:NAME}` does."""
    if isinstance(written, dict | list):
        return any(map(calls_resolver, written.values() if isinstance(written, dict) else written))
    unescaped = str(written).replace("\\\\", "_").replace("\\${", "_")
    return not all(map(_HARMLESS_RESOLVER.fullmatch, _RESOLVER.findall(unescaped)))


def literal(value: Any) -> Any:
    """A value as it must be put into a configuration, so that it is not resolved a second time."""
    if isinstance(value, dict):
        return {name: literal(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return escaped(value) if isinstance(value, str) else value


def resolve_outside(config: DictConfig) -> dict[str, Any]:
    """Replace each setting that reads from outside by its value, and return those by dotted key."""
    values = {}
    for key, written in flattened(as_written(config)).items():
        if stored_origin() and calls_resolver(written):
            raise InputError(
                f"{stored_origin()} has {key}={written}. A stored run may read no variable."
            )
        if reads_outside(written):
            _require_known_to_hydra(config, key, str(written))
            values[key] = literal(_as_typed(key, written, resolved(config, key)))
            OmegaConf.update(config, key, values[key], merge=False)
    return values


def fix_run_directory(config: DictConfig) -> None:
    """Resolve a single run's directory, which settings may read as `hydra.runtime.output_dir`."""
    config.hydra.run.dir = escaped(resolved(config, "hydra.run.dir"))
    config.hydra.runtime.output_dir = escaped(Path(config.hydra.run.dir).absolute())


def resolved(config: DictConfig, key: str) -> Any:
    """A value or a whole node, with every interpolation resolved as it would be in the job."""
    try:
        with _as_current_job(config):
            value = OmegaConf.select(config, key, throw_on_missing=True)
            if not OmegaConf.is_config(value):
                return value
            # Hydra's node has values that are missing until the job runs.
            is_complete = "hydra" not in config
            return OmegaConf.to_container(value, resolve=True, throw_on_missing=is_complete)
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0].rpartition("while resolving interpolation: ")[2]
        raise InputError(f"{key or 'A key'} has no value: {reason}") from error


def _require_known_to_hydra(config: DictConfig, key: str, written: str) -> None:
    """Hydra would give null, for a misspelt name as for one that only a running job has."""
    for name in re.findall(r"\$\{hydra:([\w.]+)\}", written) if "hydra" in config else []:
        if OmegaConf.select(config.hydra, name) is None:
            raise InputError(
                f"{key} reads ${{hydra:{name}}}, which has no value before the job starts. "
                "--cfg hydra lists Hydra's values."
            )


def _as_typed(key: str, written: Any, value: Any) -> Any:
    """A variable holds text. It means what that text would after `key=` on the command line."""
    if isinstance(written, list):
        return [_as_typed(key, *pair) for pair in zip(written, value, strict=True)]
    if isinstance(value, str) and _VARIABLE.fullmatch(str(written)):
        with suppress(InputError):
            override = parse(prepare([f"{key}={value}"])[-1])
            return value if override.is_sweep_override() or "${" in value else override.value()
    return value


@contextmanager
def _as_current_job(config: DictConfig) -> Iterator[None]:
    """Let `${hydra:…}` read this configuration, and `${oc.env:…}` its `hydra.job.env_set`."""
    if "hydra" not in config:
        yield
        return
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, config
    try:
        wanted = config.hydra.job.env_set
        # One that reads hydra.job.id, say, has a value only in the running job.
        known = {
            name: OmegaConf.select(wanted, name, throw_on_resolution_failure=False)
            for name in wanted
        }
        with env_override({name: value for name, value in known.items() if value is not None}):
            yield
    finally:
        holder.cfg = before
