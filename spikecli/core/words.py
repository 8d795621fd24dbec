"""Numbers and names as a sentence, a table or an axis shows them."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

_CAPITALS = {word.lower(): word for word in ("MSE", "RMSE", "MAE", "NLL", "AUC", "RKHS")}
_CAPITALS |= {"r2": "R²", "h1": "H1", "brier": "Brier", "bayes": "Bayes", "sobolev": "Sobolev"}
_MOST_DIGITS = 6


def split_metric(metric: str) -> tuple[str, str]:
    """A metric's prefix, such as a method's label, and its own name.

    Example:
        >>> split_metric("spiky.d2.test_mse"), split_metric("a.l1.5_risk"), split_metric("rho")
        (('spiky.d2', 'test_mse'), ('a', 'l1.5_risk'), ('', 'rho'))
    """
    name = re.findall(r"(?:^|\.)((?:\w+_)?l\d+\.\d[\de-]*_risk\w*|[^.]*)\Z", metric)[0]
    return metric.removesuffix(name).removesuffix("."), name


def in_words(metric: str) -> str:
    """A metric's name as words. Its prefix is the user's, and is kept.

    Example:
        >>> in_words("test_mse"), in_words("my_net.flip_auc")
        ('test MSE', 'my_net.flip AUC')
    """
    prefix, name = split_metric(metric)
    name = re.sub(r"(.+)_median$", r"median_\1", name)
    name = re.sub(r"(^|_)l(?=\d)", r"\1L", name).replace("coverage_95", "95%_coverage")
    name = name.replace("wrong_labels", "estimated_wrong_labels")
    return f"{prefix}." * bool(prefix) + " ".join(_CAPITALS.get(w, w) for w in name.split("_"))


def is_number(value: object) -> bool:
    """Whether it is a finite number, which true and false are not."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def number(value: Any, digits: int = 3) -> str:
    """A count in full, and any other number to so many significant digits.

    Example:
        >>> number(20000), number(0.25), number(1234.5), number(3.14159e-7, 2)
        ('20,000', '0.25', '1,230', '3.1e-7')
    """
    if isinstance(value, int):
        return f"{value:,}"
    mantissa, e, exponent = _rounded(value, digits).partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + e + exponent


def with_interval(value: float, low: float = math.nan, high: float = math.nan) -> list[str]:
    """An estimate and its interval's ends, to the digits that the interval's width leaves certain.

    A comma parts the ends, so none marks their thousands.

    Example:
        >>> with_interval(0.123456, 0.1112, 0.1358), with_interval(0.5001)
        (['0.123', '0.111', '0.136'], ['0.500'])
    """
    if not (low < high and math.isfinite(value)):
        is_exact = float(f"{value:.3g}") == value
        return [number(value) if is_exact else _rounded(value, 3)]
    # The last digit is the margin's first or, if that is 1 or 2, its second.
    order, width = _order(value or high - low), high - low if high - low < math.inf else value
    place = max(min(_order(width / 6), order - 1), order - _MOST_DIGITS + 1)
    ends = (round(each, -place) or each for each in (value, low, high))
    shown = (_rounded(end, min(max(_order(end) - place + 1, 1), order - place + 3)) for end in ends)
    return [each.replace(",", "") for each in shown]


def as_shown(row: Mapping[Any, Any], name: str) -> list[str]:
    """A row's number and the ends of any interval, as both its table and a sentence give them."""
    value, ends = row[name], (row.get(f"{name}_{end}") for end in ("low", "high"))
    known = [float(end) for end in ends if isinstance(end, Real) and end == end]
    return [number(value)] if isinstance(value, int) and not known else with_interval(value, *known)


def joined(items: Iterable[object], last_word: str = "and") -> str:
    """A list as in "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} {last_word} {last}" if others else last


def counted(count: Any, noun: str) -> str:
    """A count with its noun, as in "1 draw" and "1,000 draws"."""
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"


def _order(value: float) -> int:
    return math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0


def _rounded(value: float, digits: int) -> str:
    if not 0 < abs(value) < math.inf:
        return f"{value:zg}"
    mantissa, _, exponent = (text := f"{value:.{digits - 1}e}").partition("e")
    if -5 < int(exponent) < 6:
        return f"{float(text):,.{max(digits - 1 - int(exponent), 0)}f}"
    return f"{mantissa}e{int(exponent)}"
