"""The option files of conf/ and of the user's own folders, and the defaults that depend on them."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from spikecli.config.outside import as_written
from spikecli.core.checks import flattened, one_of
from spikecli.core.errors import InputError, SettingError
from spikecli.core.trust import extend_path

BUILT_IN = Path(str(resources.files("spikecli.conf")))
GROUPS = tuple(
    sorted({path.parent.name for path in BUILT_IN.glob("*/*.yaml")} - {"hydra", "measure"}),
)


def options(group: str, folders: Sequence[Path] = ()) -> dict[str, Path]:
    """A group's options by name, each with its file."""
    found: dict[str, Path] = {}
    for folder in (BUILT_IN, *folders):
        for path in sorted((folder / group).glob("*.yaml")):
            if path.stem in found:
                raise InputError(
                    f"{path} has the name of another option, so Hydra would ignore it. Rename it."
                )
            found[path.stem] = path
    return found


def is_own_group(key: str, folders: Sequence[Path]) -> bool:
    """Whether the user's folders add this group to those of conf/."""
    return key not in GROUPS and any(any((folder / key).glob("*.yaml")) for folder in folders)


def option_file(group: str, name: object, folders: Sequence[Path] = ()) -> Path:
    files = options(group, folders)
    if not isinstance(name, str) or name not in files:
        raise SettingError(group, name, one_of(list(files)))
    return files[name]


def option_keys(group: str, folders: Sequence[Path] = ()) -> set[str]:
    """The keys that any of a group's options sets in it."""
    contents: list[Any] = [OmegaConf.load(path) for path in options(group, folders).values()]
    return {key for content in contents for key in content.get(group, content)}


def admit_folders(folders: Sequence[Path]) -> None:
    """Check the user's config folders, and make the modules in and around them importable."""
    for folder in folders:
        if (folder / "overrides.yaml").exists():
            raise InputError(
                f"--config-dir {folder} holds a run's saved settings, which Hydra would ignore. "
                f"To repeat that run, use experiment=rerun source={folder.parent}"
            )
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder} is not a folder.")
    for group in GROUPS if folders else ():  # It refuses a name that is taken.
        options(group, folders)
    if folders:
        extend_path(*folders, Path.cwd())


def described(values: dict[str, Any]) -> dict[str, Any]:
    """Stored settings by dotted key, with each group's option and the defaults that they lack.

    Where they name no option, it is the built-in one that they are most like, or else their class.
    """
    values = dict(values)
    for group in set(GROUPS) - {"figure", "preset", "launcher"}:
        contents = option_contents(group)
        keys = {key: value for key, value in values.items() if key.startswith(f"{group}.")}
        likeness = {
            name: sum(keys.get(key) == value for key, value in content.items())
            for name, content in contents.items()
            if _classes(content) == _classes(keys)
        }
        best = max(likeness, key=likeness.__getitem__, default=keys.get(f"{group}._target_"))
        values = contents.get(str(values.setdefault(group, best)), {}) | values
    return _top_level_defaults() | values


@cache
def _top_level_defaults() -> dict[str, Any]:
    content: Any = OmegaConf.to_container(OmegaConf.load(BUILT_IN / "config.yaml"))
    return flattened({key: content[key] for key in content if key not in ("defaults", "hydra")})


@cache
def option_contents(group: str) -> dict[str, dict[str, Any]]:
    """What each built-in option of a group sets within it, by dotted key."""
    contents = {}
    for name, path in options(group).items():
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        contents[name] = flattened({group: content.get(group, content)})
    return contents


def _classes(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key.endswith("._target_")}


def estimator_for(activation: str | None, kernel: str | None = None) -> str:
    """An activation asks for a network, unless it is there for the kernel's features."""
    return "ridgeless" if activation in (None, "none") or kernel == "random_features" else "network"


def kernel_for(activation: str | None, dataset: str | None = None) -> str:
    if activation == "hermite":  # A thin Laplace spike would need 1e11 Hermite terms.
        return "spiky_gaussian"
    return "learned" if dataset == "file" and activation in (None, "none") else "spiky_laplace"


def learned_or_laplace(*, _parent_: DictConfig) -> str:
    """The class behind conf/kernel/learned.yaml. A bandwidth or scales ask for a fixed kernel."""
    written = as_written(_parent_)
    is_keyed = any(written.get(key) is not None for key in ("bandwidth", "scales"))
    return "spikecli.kernels.Laplace" if is_keyed else "spikecli.kernels.Learned"


def schedule_for(estimator: str | None) -> str:
    # The paper's steps on single points would take a module hours, and rule out batch norm.
    return "adam" if estimator == "module" else "sgd"


def task_for(dataset: str | None, estimator: str | None = None) -> str:
    if dataset in ("images", "digits", "two_gaussians") or estimator == "max_margin":
        return "classify"
    return "auto" if dataset == "file" else "regress"


def default_bandwidth(*, _root_: DictConfig) -> float | str:
    """The bandwidth where the user sets none. A Hermite series is made before there are data."""
    task, dataset, activation = (
        OmegaConf.select(_root_, f"{group}._target_") for group in ("task", "dataset", "activation")
    )
    has_images = dataset in ("spikecli.data.Images", "spikecli.data.Digits")
    if activation == "spikecli.activations.Hermite":
        return 1.0
    if has_images or task == "spikecli.data.Classification":
        return "median"
    return "adaptive" if dataset == "spikecli.data.File" else 1.0


def default_limit(*, _root_: DictConfig) -> str:
    """The kernel that gets an activation's spike. Random features tend to the NNGP kernel."""
    is_filter = str(OmegaConf.select(_root_, "estimator._target_")).startswith("spikecli.solvers.")
    kernel = OmegaConf.select(_root_, "kernel._target_")
    return "nngp" if is_filter and kernel == "spikecli.activations.RandomFeatures" else "ntk"


def if_precise(precise: Any, otherwise: Any, *, _root_: DictConfig) -> Any:
    """A preset's value for solver=precise, which reaches further but is slow, or its usual one."""
    is_precise = OmegaConf.select(_root_, "solver._target_") == "spikecli.solvers.PreciseSolver"
    return precise if is_precise else otherwise


def is_derived(value: object) -> bool:
    """Whether a value, as it is written, is a default that one of our resolvers gives."""
    return isinstance(value, str) and value.startswith("${spikecli.")


def job_settings(config: DictConfig) -> dict[str, Any]:
    """The settings as written, except that a default from one of our resolvers is its result."""
    content = as_written(config)

    def settle(node: dict[str, Any], source: DictConfig) -> None:
        for name, value in node.items():
            if isinstance(value, dict):
                settle(value, source[name])
            elif is_derived(value):
                node[name] = source[name]

    settle(content, config)
    return content


# Registered on import, so that a launcher's worker has them once it has unpickled its job.
for _resolver in (
    *(estimator_for, kernel_for, schedule_for, task_for),
    *(learned_or_laplace, default_bandwidth, default_limit, if_precise),
):
    OmegaConf.register_new_resolver(f"spikecli.{_resolver.__name__}", _resolver, replace=True)
