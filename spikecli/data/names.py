"""Column names: how they are compared, and how they are written in messages."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Sequence

_BARE_WORD = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_]\w*", re.ASCII)
_MOST_LISTED = 30


def loose(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(items: Sequence[object], spell: Callable[[object], str] = repr) -> str:
    """Names or line numbers for a message, cut short if there are many."""
    more = len(items) - _MOST_LISTED
    return ", ".join(map(spell, items[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def option(key: str, value: str | float | Sequence[str | float]) -> str:
    """An override of `dataset.<key>`, quoted so that it can be pasted into a shell."""
    return shlex.quote(f"dataset.{key}={_literal(value)}")


def _literal(value: str | float | Sequence[str | float]) -> str:
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if not isinstance(value, str):
        return f"[{','.join(map(_literal, value))}]"
    if _BARE_WORD.fullmatch(value):
        return value
    # A backslash is special only before an interpolation, a quote or the end.
    value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    value = re.sub(r'(\\*)("|$)', r"\1\1\2", value).replace('"', r"\"")
    return f'"{value}"'
