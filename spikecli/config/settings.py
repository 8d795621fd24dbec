"""One job's checked settings. A key that no part takes from them has no effect."""

import copy
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Self, TypeVar

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from spikecli.config.compose import Defaults, compose, compose_onto, unknown_key
from spikecli.config.experiment_file import choose_file, present_keys
from spikecli.config.following import Followed, Power, looks_like_rule, rules_in
from spikecli.config.groups import GROUPS, admit_folders, is_own_group, option_file, option_keys
from spikecli.config.loader import Origin
from spikecli.config.outside import as_written, calls_resolver, literal, resolve_outside, resolved
from spikecli.config.overrides import key_of, parse, paths_in, prepare
from spikecli.core.checks import (
    Count,
    Dimension,
    Height,
    Index,
    Level,
    Width,
    at_most,
    conform,
    flattened,
)
from spikecli.core.errors import InputError, SettingError, SpikeWarning, warn
from spikecli.core.seeds import Draw

if TYPE_CHECKING:
    import torch

    from spikecli.core.devices import Device

Value = TypeVar("Value")

# These set other keys, or say how any job is run.
_NEVER_IDLE = {"figure", "preset", "launcher", "resume", "objective"}
_NEVER_IDLE |= {"device", "threads", "plots", "verbose"}


class Key(Generic[Value]):
    """A top-level key with the values that it takes."""

    def __init__(self, annotation: Any, convert: Callable[[Any], Value] = lambda value: value):
        self.annotation, self.convert = annotation, convert

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, settings: "Settings", owner: type) -> Value:
        return self.checked(settings.read(self.name))

    def checked(self, value: object) -> Value:
        return self.convert(conform(self.name, value, self.annotation))


class _DeviceKey(Key[Any]):
    """It gives a torch device. Merely checking the key starts no card."""

    def __get__(self, settings: "Settings", owner: type) -> "torch.device":
        from spikecli.core.devices import choose_device

        return choose_device(settings.asked_device)


def _one_or_more(value: object) -> Path | tuple[Path, ...] | None:
    paths = tuple(paths_in(value))
    return paths if len(paths) > 1 else next(iter(paths), None)


def _device(name: str) -> "Device":
    from spikecli.core.devices import parse_device  # Settings are composed without torch.

    return parse_device(name)


class Settings:
    """A composed configuration. `spikecli.config.parts` builds the parts that it describes.

    Attributes:
        followed: each key that follows n and that a part took here, with its rule and its value.
        frame: the DataFrame that stands in for `dataset.path`, if `spikecli.run` was given one.
    """

    n = Key[int](Count)
    n_test = Key[int](Count)
    d = Key[int](Dimension)
    seed = Key[int](Index)
    repeats = Key[int](Annotated[Count, at_most(100_000)])
    rho = Key[Height](Height)
    gamma = Key[Width](Width)
    device = _DeviceKey(str, _device)
    threads = Key[int | Literal["auto"]](Annotated[Count, at_most(1024)] | Literal["auto"])
    std = Key[bool](bool)
    level = Key[float](Level)
    measures = Key[tuple[Any, ...]](tuple[str | dict[str, Any], ...])
    plots = Key[bool](bool)
    verbose = Key[bool](bool)
    source = Key(str | tuple[str, ...] | None, _one_or_more)
    resume = Key[str | None](str | None)
    objective = Key[str | tuple[str, ...] | None](str | tuple[str, ...] | None)

    def __init__(
        self,
        config: DictConfig,
        overrides: Sequence[str] = (),
        folders: Sequence[Path] = (),
        origin: Origin | None = None,
    ) -> None:
        """Check a composed configuration.

        Args:
            config: what Hydra composed, or what a run stored. Its values from outside, such as
                `${oc.env:NAME}`, are resolved in place.
            overrides: those that the user typed.
            folders: the user's config folders.
            origin: for a configuration that has lost its `hydra` node, what was noted there.
        """
        origin = origin or Origin.noted_in(config.get("hydra"))
        resolve_outside(config)
        self._config = OmegaConf.create(as_written(config))
        self.defaults = Defaults.settled_in(self._config, origin.default_options)
        self.file_keys = list(origin.file_keys)
        self.overrides, self.folders = list(overrides), list(folders)
        self.frame: Any = None
        self._taken: set[str] = set()
        self._varied: tuple[str, ...] = ()
        self.followed: dict[str, Followed] = {}
        self._prefix, self._held_size = "", 0
        # All variants share these: what each key has followed n to, and the rows of each file.
        self._values_used: dict[str, set[float]] = {}
        self._counted_rows: dict[str, int] = {}
        admit_folders(self.folders)
        self._check()

    @classmethod
    def compose(
        cls, *overrides: str, folders: Sequence[Path] = (), config_name: str | None = None
    ) -> Self:
        """The settings that `spikecli --config-name <config_name> *overrides` would run with."""
        for override in overrides:
            if not isinstance(override, str):
                raise InputError(f"An override is one text such as 'n=100', not {override!r}.")
            if key_of(override).startswith(("hydra", "launcher", "resume", "objective")):
                raise InputError(
                    f"{override} is for the command line alone. From Python, a job runs in this "
                    "process, and the argument `directory` saves it."
                )
        named, folders = choose_file(config_name, folders)
        prepared = prepare([*named, *overrides], present=present_keys(named, folders))
        config = compose(prepared, folders)
        if config.hydra.sweeper.get("params"):
            warn("From Python one job runs, so hydra.sweeper.params has no effect.")
        return cls(config, prepared, folders)

    @classmethod
    def restore(
        cls, record: dict[str, Any], changes: dict[str, Any], folders: Sequence[Path]
    ) -> Self:
        """The settings in a run.json, with some values changed by their dotted keys.

        A key that the run lacks takes its default, and so does one that would read a variable.
        """
        stored = _without_resolvers(record["settings"])
        try:
            config = OmegaConf.create(as_written(compose([])) | stored)
            for key, value in changes.items():
                OmegaConf.update(config, key, literal(value))
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0]) from error
        settings = cls(config, folders=folders)
        defaults = record["defaults"]
        values = _without_resolvers(defaults.get("values", {}))
        settings.defaults = Defaults(defaults.get("options", {}), values)
        return settings

    def vary(self, overrides: str, label: str = "") -> Self:
        """A copy with further overrides, as in `settings.vary("kernel=laplace n=100")`.

        It composes as the command line does, except that choosing an option resets its group's
        keys. A key that a part takes there is not idle here. Its keys follow its own n, and the job
        records their values under its `label`.
        """
        config, options, replaced = compose_onto(
            self._config, self.defaults, overrides, self.folders
        )
        variant = self._copy(0 if {"n", "dataset.n_train"} & {*replaced} else self._held_size)
        variant._prefix = f"{label}." if label else self._prefix
        variant._config, variant.defaults = config, Defaults.settled_in(config, options)
        variant._varied = (*self._varied, *replaced)
        variant._check()
        return variant

    def following(self, n: int) -> Self:
        """A copy whose keys follow this n, for work on other rows than the settings' own."""
        return self._copy(n)

    @cached_property
    def rules(self) -> dict[str, Power]:
        """The keys that are written as `power:c:a`, whether or not a part takes them."""
        annotations = {name: key.annotation for name, key in KEYS.items()}
        return rules_in(self.as_written(), annotations, partial(resolved, self._config))

    @cached_property
    def size(self) -> int:
        """The n that keys follow: the key `n` or, for files and images, the training rows."""
        return self._held_size or self._training_rows()

    def values_used(self) -> dict[str, float]:
        """What the keys that follow n came to, here and in all variants, unless n itself varied."""
        return {key: min(values) for key, values in self._values_used.items() if len(values) == 1}

    @property
    def asked_device(self) -> "Device":
        """As `device`, but "auto" is left to work that knows its own time on each device."""
        return _device(self.read("device"))

    def draws(self) -> list[Draw]:
        """One draw for each repeat."""
        seed, repeats = self.take("seed"), self.take("repeats")
        return [Draw(seed, repeat) for repeat in range(repeats)]

    def read(self, key: str) -> Any:
        """The resolved value of a key, or a group as a dictionary."""
        return self._look_up(key)[0]

    def take(self, key: str) -> Any:
        """A key's checked value, for a part that is built from it. The key is then not idle."""
        keys = _with_references(key, self._written)
        for typed in (*map(key_of, self.overrides), *self.file_keys):
            is_replaced = any(_within(typed, name) for name in self._varied)
            if not is_replaced and any(_within(typed, name) for name in keys):
                self._taken.add(typed)
        value, followed = self._look_up(key)
        self.followed |= followed
        for name, (_, number) in followed.items():
            self._values_used.setdefault(self._prefix + name, set()).add(number)
        return KEYS[key].checked(value) if key in KEYS else value

    def is_left_over(self, group: str, name: str) -> bool:
        """Whether a preset or an experiment file set this key for an option that was replaced."""
        typed = {key_of(override): override for override in self.overrides}
        if group not in GROUPS or group not in typed or f"{group}.{name}" in typed:
            return False
        if any(_within(key, f"{group}.{name}") for key in self.file_keys):
            if name not in option_keys(group, self.folders):
                return False
        elif not {"figure", "preset"} & {*typed, *self.file_keys}:
            return False
        chosen = option_file(group, parse(typed[group]).value(), self.folders)
        return name not in OmegaConf.load(chosen)

    def idle_overrides(self) -> list[str]:
        """The user's overrides, and the keys of their experiment file, that no part has taken.

        A file's keys may be meant for an option that the command line replaced, as a preset's are.
        """
        harmless = {*self._taken, *_NEVER_IDLE}
        typed = {key_of(override): override for override in self.overrides}
        in_file = [] if typed.keys() & set(GROUPS) - {"launcher"} else self.file_keys
        return [
            words
            for key, words in ({key: f"The file's {key}" for key in in_file} | typed).items()
            if key not in harmless
            and not (key.startswith("hydra") or is_own_group(key, self.folders))
        ]

    def idle_warnings(self) -> list[str]:
        return [f"{words} has no effect on this run." for words in self.idle_overrides()]

    def as_written(self) -> dict[str, Any]:
        """The whole configuration with its interpolations, from which it can be made again."""
        return as_written(self._config)

    def _check(self) -> None:
        require_known_keys(self._config)
        for name, key in KEYS.items():
            # A rule's value is checked where it is read, since an experiment may choose its own n.
            if not Power.of(name, value := resolved(self._config, name), key.annotation):
                key.checked(value)

    def _training_rows(self) -> int:
        """Unless the settings tell n, the first draw's rows are counted."""
        from spikecli.config.build import class_of  # These import torch.
        from spikecli.config.data import source_of
        from spikecli.data import Domain
        from spikecli.data.measured import Measured

        if issubclass(class_of("dataset", {"_target_": self.read("dataset._target_")}), Domain):
            return self.take("n")
        for key, rule in self.rules.items():
            if key.startswith("dataset.") and key != "dataset.n_test":
                allowed = "a number: n is the number of these rows, so their keys cannot follow it"
                raise SettingError(key, rule.text, allowed)
        # Neither of these changes the training rows, and either may follow n.
        without_rules = "noise=gaussian" + " dataset.n_test=null" * ("dataset.n_test" in self.rules)
        plain = self.vary(without_rules).following(1)
        source = source_of(plain)
        if isinstance(source, Measured) and source.n_train:
            return source.n_train
        name = repr([plain.read("dataset"), plain.read("task"), self.seed])
        if name not in self._counted_rows:
            with warnings.catch_warnings(action="ignore", category=SpikeWarning):  # The fit warns.
                self._counted_rows[name] = len(source.load(Draw(self.seed)).train)
        return self._counted_rows[name]

    @cached_property
    def _written(self) -> dict[str, Any]:
        return flattened(self.as_written())

    def _copy(self, held_size: int) -> Self:
        variant = copy.copy(self)
        for cached in ("rules", "size", "_at_size", "_written"):
            vars(variant).pop(cached, None)
        variant.followed, variant._held_size = {}, held_size
        return variant

    def _look_up(self, key: str) -> tuple[Any, dict[str, Followed]]:
        """A key's value, and the keys within it that follow n, by a rule or an interpolation."""
        written = resolved(self._config, key)
        if not (looks_like_rule(written) and self.rules):
            return written, {}
        value, followed = resolved(self._at_size, key), {}
        numbers = flattened({key: value})
        for name, text in flattened({key: written}).items():
            if numbers[name] != text and (rule := self.rules.get(name) or Power.of(name, text)):
                if name in self.rules:
                    rule.check(self.size)
                followed[name] = Followed(rule, numbers[name])
        return value, followed

    @cached_property
    def _at_size(self) -> DictConfig:
        """The settings with each rule's value, so that `${d}` is the rounded number too."""
        config = copy.deepcopy(self._config)
        for key, rule in self.rules.items():
            OmegaConf.update(config, key, rule.at(self.size), merge=False)
        return config


KEYS = {name: key for name, key in vars(Settings).items() if isinstance(key, Key)}


def require_known_keys(config: DictConfig) -> None:
    """Refuse a misspelt key that Hydra accepted because it was written as `+key=value`."""
    known = [*KEYS, "theory", *GROUPS]
    for name in map(str, config):
        if name not in known and name != "hydra":
            raise unknown_key(name, known, "spikecli")


def _without_resolvers(node: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_resolvers(value) if isinstance(value, dict) else value
        for name, value in node.items()
        if isinstance(value, dict) or not calls_resolver(value)
    }


def _with_references(key: str, written: dict[str, Any]) -> list[str]:
    """A key, and all that its value interpolates, such as n for `${n}` and `${..n}`."""
    keys = [key]
    for outer in keys:
        for name in (name for name in written if _within(name, outer)):
            for dots, path in re.findall(r"\$\{\s*(\.*)([\w.]+)", str(written[name])):
                start = name.split(".")[: -len(dots)] if dots else []
                if (other := ".".join([*start, path])) not in keys:
                    keys.append(other)
    return keys


def _within(key: str, group: str) -> bool:
    return key == group or key.startswith(f"{group}.")
