"""What users type, made into what Hydra's override grammar accepts."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
    ValueType,
)
from hydra.errors import HydraException
from omegaconf import grammar_parser
from omegaconf.errors import GrammarParseError

from spikecli.config.hydra_adapter import escaped, grammar_functions
from spikecli.core.errors import InputError, SettingError
from spikecli.core.suffixes import PICTURE_SUFFIXES

# Every job of a sweep is composed and listed before the first one starts.
MOST_JOBS = 100_000
INPUT_FILE_KEYS = ("dataset.path", "dataset.test_path")
PATH_KEYS = (*INPUT_FILE_KEYS, "source")
# The option that such a key chooses in its group, unless one is named.
IMPLIED = {"dataset.path": "file", "estimator.module": "module", "target.expression": "formula"}
_DIRECTORY_KEYS = {"hydra.run.dir", "hydra.sweep.dir"}
_TEXT_KEYS = {*PATH_KEYS, *_DIRECTORY_KEYS, "resume", "dataset.target", "dataset.encoder"}
_WHOLE_KEYS = {"n", "n_test", "d", "repeats", "width", "steps", "epochs", "batch_size", "order"}
_WHOLE_KEYS |= {"n_train", "ambient"}
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_LIST = rf"\[(?:{_QUOTED}|[^][])*+\]"


def prepare(
    typed: Sequence[str], is_sweep: bool = False, present: Collection[str] = ()
) -> list[str]:
    """Quote paths and column names, expand `log:` ranges, and supply what a key implies.

    `present` lists those of the `IMPLIED` keys that the settings to be changed have already.
    """
    prepared = _with_forecast([_as_text(_prepare_one(item, is_sweep)) for item in typed])
    keys = [key_of(override) for override in prepared]
    repeated = [key for key in keys if keys.count(key) > 1]
    if is_sweep and repeated:  # Hydra would sweep over the last one alone.
        raise InputError(f"{repeated[0]} is given twice. List all its values in one override.")
    if "dataset.path" in keys and "target" in keys:
        raise InputError("target= chooses a synthetic f*. A file's column is dataset.target=.")
    if "estimator.module" in keys:  # A module is a network too, in a user's words.
        prepared = [
            "estimator=module" if item == "estimator=network" else item for item in prepared
        ]
    for key in IMPLIED:
        if key in keys and key not in present and (group := key.partition(".")[0]) not in keys:
            values = values_of([item for item in prepared if key_of(item) == key][-1])
            prepared.insert(0, f"{group}={implied_option(key, values, keys)}")
    return prepared


def implied_option(key: str, values: Sequence[object], keys: Collection[str]) -> str:
    """The option of one of the `IMPLIED` keys. Pictures, and folders but Parquet's, are images."""
    paths = paths_in(values) if key == "dataset.path" and "dataset.target" not in keys else []
    return "images" if paths and all(map(_holds_images, paths)) else IMPLIED[key]


def _holds_images(path: Path) -> bool:
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long.)
        return not any(path.rglob("*.parquet"))
    return path.suffix.lower() in PICTURE_SUFFIXES


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def values_of(override: str) -> list[Any]:
    """The value of an override, or those that it lists. A range, which has numbers, gives none."""
    parsed = parse(override)
    if parsed.is_choice_sweep() and isinstance(parsed.value(), ChoiceSweep):
        return [parse(f"key={text}").value() for text in parsed.sweep_string_iterator()]
    return [] if parsed.is_sweep_override() else [parsed.value()]


def paths_in(value: object) -> list[Path]:
    """The paths that the value of one of `PATH_KEYS` names: none, one, or for `source` several."""
    items = value if isinstance(value, list | tuple) else [value]
    return [Path(str(item)).expanduser() for item in items if item not in (None, "")]


def quote(text: object) -> str:
    """`text` as one Hydra string, whatever characters it has."""
    return QuotedString(str(text), Quote.single).with_quotes()


def spell(value: object) -> str:
    """A value as it is written after the = of an override."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{spell(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, str):
        return value if _is_plain(value) else quote(value)
    return "null" if value is None else str(value).lower()


@lru_cache(maxsize=4096)
def parse(override: str) -> Override:
    try:
        return _parser().parse_override(override)
    except HydraException as error:
        if unknown := re.search(r"Unknown function '(\w+)'", str(error)):
            raise InputError(
                f"Cannot read {override!r}: {unknown[1]} is none of a sweep's functions, such as "
                "range. Give a formula for the true function as in 'target.expression=sin(3*x1)'. "
                "Other text with brackets needs inner quotes."
            ) from error
        if "while evaluating" in str(error):
            reason = " ".join(str(error).rpartition("': ")[2].split())
            raise InputError(f"Cannot read {override!r}: {reason}") from error
        raise InputError(
            f"Cannot read {override!r}: an override has the form key=value. Text with special "
            "characters needs inner quotes, as in \"key='a, b'\" or \"key=['a (m)','b']\"."
        ) from error


@cache
def _parser() -> OverridesParser:
    parser = OverridesParser.create()
    functions = grammar_functions(parser)
    sort = functions["sort"]

    def sort_listed(*values: Any, **named: Any) -> Any:
        """Hydra turns a range round by swapping its ends, which makes 1, 4, 7 into 6, 3, 0."""
        return sort(*map(_listed, values), **{name: _listed(item) for name, item in named.items()})

    functions["sort"] = sort_listed
    return parser


def _listed(value: Any) -> Any:
    """A range as a choice of its values, unless it is too long for any sweep."""
    if isinstance(value, RangeSweep):
        numbers = list(islice(value.range(), MOST_JOBS + 1))
        return value if len(numbers) > MOST_JOBS else ChoiceSweep(value.tags, numbers)
    return value


def _is_sweep_function(override: str) -> bool:
    """Whether the value is one such as choice(a,b), and no text such as range(km)."""
    try:
        return parse(override).value_type not in (ValueType.ELEMENT, ValueType.SIMPLE_CHOICE_SWEEP)
    except InputError:
        return False


def _with_forecast(overrides: list[str]) -> list[str]:
    """`predict=true` is short for experiment=forecast, which also takes the place of scaling."""
    values = [item.partition("=")[2] for item in overrides if key_of(item) == "predict"]
    others = [item for item in overrides if key_of(item) != "predict"]
    if not values or values[-1].lower() == "false":
        return others
    if values[-1].lower() != "true":
        raise SettingError("predict", values[-1], "true or false")
    for item in others:
        if key_of(item) == "experiment" and item.partition("=")[2] not in ("scaling", "forecast"):
            raise InputError(
                f"predict=true gives a learning curve with no fit, so it cannot go with {item}."
            )
    return ["experiment=forecast", *(item for item in others if key_of(item) != "experiment")]


def _prepare_one(override: str, is_sweep: bool) -> str:
    name, equals, value = override.partition("=")
    key = key_of(override)
    if is_sweep and key in (*_TEXT_KEYS, "target.expression") and _is_sweep_function(override):
        return override
    if key == "experiment.filter" and re.match(r"""[^'"].*[=<>]""", value):
        return f"{name}={quote(value)}"
    if key == "target.expression" and value and not {"'", '"'} & {*value}:
        formulas = _outside_brackets(value) if is_sweep else [value]
        return f"{name}={','.join(map(spell, formulas))}"
    if key == "experiment.methods" and value.startswith("{"):
        _require_distinct_labels(value)
    is_directory = key == "source" and os.access(value, os.F_OK)  # Its name may have brackets.
    if key in ("dataset.target", "dataset.encoder", "source") and "[" in value and not is_directory:
        items = _split(value, _LIST) if is_sweep else [value]
        if any(re.fullmatch(_LIST, item) for item in items):
            return f"{name}={','.join(map(_spell_columns, items))}"
    if key in _TEXT_KEYS and equals and value != "null" and not value.startswith(("'", '"')):
        is_list = is_sweep and key != "resume" and key not in _DIRECTORY_KEYS
        if key in _DIRECTORY_KEYS:
            value = str(Path(value).expanduser())
        items = re.split(r",(?![^{}]*\})", value) if is_list else [value]
        return f"{name}={','.join(item if item == 'null' else spell(item) for item in items)}"
    if value.startswith("log:"):
        return f"{name}={','.join(_log_spaced(key, value))}"
    if re.fullmatch(r"-?\d+,0\d+", value):
        allowed = f"written with a decimal point, as in {value.replace(',', '.')}"
        raise SettingError(key, value, f"{allowed}, since a comma separates a sweep's values")
    return override


def _as_text(override: str) -> str:
    """Escape a `${` that belongs to a path or to a column's name."""
    if "${" not in override or key_of(override) not in _TEXT_KEYS:
        return override
    values = values_of(override)
    if (texts := _literal(values)) == values:
        return override
    return f"{override.partition('=')[0]}={','.join(map(spell, texts))}"


def _literal(value: Any) -> Any:
    """A `${` is text within a path that exists, and wherever it starts no valid interpolation."""
    if not isinstance(value, str):
        return list(map(_literal, value)) if isinstance(value, list) else value
    ends = [len(value), *(found.start() for found in re.finditer(r"[/\\]", value))]
    end = max((end for end in ends if os.path.lexists(Path(value[:end]).expanduser())), default=0)
    try:
        grammar_parser.parse(text := escaped(value[:end]) + value[end:])
    except GrammarParseError:
        return escaped(value)
    return text


def _require_distinct_labels(mappings: str) -> None:
    """Hydra reads the names 1.1 and 1.10 as one number, and would keep one of their methods."""
    for mapping in re.sub(_QUOTED, "", mappings).split("}"):
        typed: dict[object, str] = {}
        for label in re.findall(r"[{,]\s*([\w.+-]+)\s*:", mapping):
            if (other := typed.setdefault(parse(f"label={label}").value(), label)) != label:
                raise InputError(
                    f"Hydra reads the labels {other} and {label} as one. Start them with a letter, "
                    "or put them in quotes in an option's file."
                )


def _spell_columns(text: str) -> str:
    """A column's name, or a list of them, in which 007 and 1.10 stay the text that was typed."""
    if re.fullmatch(_LIST, text):
        return f"[{','.join(map(_spell_columns, _split(text[1:-1], _QUOTED)))}]"
    return text if re.fullmatch(_QUOTED, text) else spell(text)


def _split(text: str, whole: str) -> list[str]:
    """Cut at commas, but not within quotes or within an item that matches the pattern `whole`."""
    items = re.findall(rf"\s*({whole}|{_QUOTED}|[^,]+?)\s*(?:,|$)", text)
    return [item for item in items if item.strip()]


def _outside_brackets(text: str) -> list[str]:
    """Cut at the commas that are not within round brackets."""
    pieces: list[str] = []
    for piece in text.split(","):
        is_open = pieces and pieces[-1].count("(") > pieces[-1].count(")")
        pieces.append(f"{pieces.pop()},{piece}" if is_open else piece)
    return pieces


def _is_plain(text: str) -> bool:
    """Whether Hydra reads this as the same text without quotes, so commands stay legible."""
    is_simple = re.fullmatch(r"[A-Za-z_./][\w./-]*", text, re.ASCII)
    return bool(is_simple) and parse(f"key={text}").value() == text


def _log_spaced(key: str, value: str) -> list[str]:
    try:
        _, first, last, count = value.split(":")
        ends, steps = (float(first), float(last)), int(count)
        is_valid = 2 <= steps <= MOST_JOBS and all(0 < end < np.inf for end in ends)
    except ValueError:
        is_valid = False
    if not is_valid:
        allowed = f"log:first:last:count, with positive ends and a count from 2 to {MOST_JOBS:,}"
        raise SettingError(key, value, allowed)
    values = np.geomspace(*ends, steps)
    if key.rpartition(".")[2] in _WHOLE_KEYS:
        return list(dict.fromkeys(str(round(number)) for number in values))
    return [f"{number:.12g}" for number in values]
