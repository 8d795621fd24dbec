"""Keys that follow n: `d=power:2:0.5` is 2·n^0.5, and `kernel.bandwidth=power:-1/4` is n^(−1/4).

A rule stays as it was typed in the settings, which name a job and are stored. `Settings` gives its
value wherever the key is read. It counts only if the key's annotation takes numbers, and no text.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from spikecli.core.checks import conform
from spikecli.core.errors import InputError, SettingError
from spikecli.core.trust import imported

_PREFIX = "power:"
_FORM = (
    "power:a for n^a, or power:c:a for c·n^a, with finite numbers or fractions, as in power:2:0.5 "
    "or power:-1/4"
)
_SETTING_N = "a number: it decides n, and so cannot follow n"
_NEVER = {
    **dict.fromkeys(["n", "dataset.n_train", "dataset.test_fraction"], _SETTING_N),
    "seed": "a whole number: it names the draws, which all sizes share",
}


class Power(NamedTuple):
    """The rule `factor`·n^`exponent` of one key, as `text` spells it.

    Attributes:
        annotation: what the key takes. If that is a whole number, the value is rounded.

    Example:
        >>> rule = Power.of("d", "power:2:1/2", int)
        >>> rule.at(200), rule.formula
        (28, '2·n^0.5')
    """

    key: str
    text: str
    factor: float
    exponent: float
    annotation: Any

    @classmethod
    def of(cls, key: str, value: object, annotation: Any = float) -> "Power | None":
        """The rule that a key's value is, or None if it is none or the key takes no numbers.

        Raises:
            SettingError: if the rule cannot be read, or the key cannot follow n.
        """
        kinds = _kinds(annotation) if isinstance(value, str) and looks_like_rule(value) else set()
        if str in kinds or not {int, float, Any} & kinds:
            return None
        try:
            *factors, exponent = map(_number, str(value).split(":")[1:])
            (factor,) = factors or [1.0]
        except (ValueError, ZeroDivisionError):
            if Any in kinds:  # For all that is known, the key takes text.
                return None
            raise SettingError(key, value, _FORM) from None
        if key in _NEVER:
            raise SettingError(key, value, _NEVER[key])
        return cls(key, str(value), factor, exponent, annotation)

    @property
    def formula(self) -> str:
        factor = "" if self.factor == 1 else f"{self.factor:.3g}·"
        return factor + ("n" if self.exponent == 1 else f"n^{self.exponent:.3g}")

    def at(self, n: int) -> float:
        """The value, which may be one that the key does not take. A half is rounded up."""
        try:
            value = self.factor * float(n) ** self.exponent
        except OverflowError:
            return math.inf
        kinds = _kinds(self.annotation)
        is_whole = int in kinds and float not in kinds and abs(value) < 2**53
        return math.floor(value + 0.5) if is_whole else value

    def check(self, n: int) -> None:
        """Refuse a value at n that the key does not take, or that float64 cannot hold."""
        value = self.at(n)
        try:
            conform(self.key, value, float if self.annotation is Any else self.annotation)
            if self.factor and value == 0 and isinstance(value, float):
                raise SettingError(self.key, value, "within the range of float64")
        except SettingError as error:
            allowed = f"{error.allowed}; at n={n:,} the rule gives {value:.6g}"
            raise SettingError(self.key, self.text, allowed) from None


class Followed(NamedTuple):
    """A rule that was read, and what it gave."""

    rule: Power
    value: float


def looks_like_rule(value: object) -> bool:
    """Whether this value, or any within this mapping, starts as a rule does."""
    if isinstance(value, dict):
        return any(map(looks_like_rule, value.values()))
    return isinstance(value, str) and value.startswith(_PREFIX)


def rules_in(
    settings: dict[str, Any], annotations: Mapping[str, Any], resolved: Callable[[str], Any]
) -> dict[str, Power]:
    """The rules in settings as they are written, by dotted key. This imports their classes.

    `annotations` are those of the top-level keys. `resolved` gives a key's value with its
    interpolations filled in, for a rule such as `power:-1/${d}`.
    """
    if isinstance(theory := settings.get("theory"), dict):
        settings = settings | {"theory": {"_target_": "spikecli.solvers.Theory", **theory}}
    rules = (
        Power.of(key, resolved(key) if "${" in text else text, annotation)
        for key, text, annotation in _texts_within(settings, "", annotations.get)
    )
    return {rule.key: rule for rule in rules if rule}


def _texts_within(
    node: dict[str, Any], prefix: str, annotation_of: Callable[[str], Any]
) -> Iterator[tuple[str, str, Any]]:
    """The key, the text and the annotation of each value that starts as a rule does."""
    for name, value in node.items():
        if looks_like_rule(value):
            key, annotation = f"{prefix}{name}", annotation_of(name)
            if isinstance(value, dict):
                yield from _texts_within(value, f"{key}.", _annotations_in(value, annotation))
            else:
                yield key, value, annotation


def _annotations_in(node: dict[str, Any], annotation: Any) -> Callable[[str], Any]:
    """What each entry of a mapping takes: as its class says, or else the mapping's annotation."""
    from spikecli.core.storage import find_class  # These import torch.
    from spikecli.data import Domain, Manifold
    from spikecli.methods import ModuleMethod

    if node.get("_target_"):
        with suppress(InputError):  # Whoever builds the class refuses it.
            kind = find_class(str(node["_target_"]))
            hints = _arguments(kind) | get_type_hints(kind, include_extras=True)
            if issubclass(kind, Domain):
                hints = _arguments(Manifold) | hints
            if issubclass(kind, ModuleMethod) and looks_like_rule(node.get("options")):
                hints["options"] = _Options(str(node.get("module")))
            return hints.get
    if isinstance(annotation, _Options):
        return annotation.annotation_of
    entries = (get_args(kind)[1] for kind in _kinds(annotation) if len(get_args(kind)) == 2)
    entry = next(entries, Any)
    return lambda _: entry


class _Options(NamedTuple):
    """`estimator.options`, whose entries are the arguments of what `estimator.module` names."""

    module: str

    def annotation_of(self, name: str) -> Any:
        from spikecli.modules.recipe import BUILT_IN

        # The convolutional network has all the options of the other.
        with suppress(InputError, TypeError, ValueError):  # The recipe refuses such a module.
            maker = BUILT_IN.get(self.module.replace("auto", "cnn")) or imported(self.module)
            return _arguments(maker).get(name, Any)
        return Any


def _arguments(maker: Callable[..., Any]) -> dict[str, Any]:
    """Each argument's annotation, or else what its default shows.

    A default of 0 or 1 shows nothing, since real numbers are written so too.
    """
    try:
        arguments = inspect.signature(maker, eval_str=True).parameters
    except NameError:  # A name that is imported for type checkers alone.
        arguments = inspect.signature(maker).parameters
    annotations = {}
    for name, argument in arguments.items():
        default, stated = argument.default, argument.annotation
        if isinstance(stated, str):
            stated = {"int": int, "float": float, "str": str}.get(stated, argument.empty)
        is_telling = isinstance(default, str | bool) or (isinstance(default, int) and default > 1)
        shown = type(default) if is_telling else Any
        annotations[name] = shown if stated is argument.empty else stated
    return annotations


def _kinds(annotation: Any) -> set[Any]:
    """The alternatives of an annotation, without their conditions."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kinds(arguments[0])
    return set().union(*map(_kinds, arguments)) if origin in (Union, UnionType) else {annotation}


def _number(text: str) -> float:
    top, slash, bottom = text.partition("/")
    numbers = float(top), float(bottom) if slash else 1.0
    if not all(map(math.isfinite, numbers)):
        raise ValueError(text)
    return numbers[0] / numbers[1]
