"""Every figure's title and notes, and its marks on fits that are not the estimator asked for."""

import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from spikecli.core.result import Result
from spikecli.plots.style import plain
from spikecli.study.summary import MARKS, Share

SUBSTITUTE = MARKS[Share.ALL]
POINT_SIGNS = {Share.ALL: "×", Share.SOME: "○"}
_LETTERS_PER_INCH, _LINE_INCHES = 18, 0.12


def draw_points(ax: Axes, x: ArrayLike, y: ArrayLike, shares: ArrayLike, **line: Any) -> None:
    """A line through the estimator's own points, with the others marked in its colour.

    A substitute is a cross, which no line reaches. A mean that leaves some out gets a ring.
    """
    x, y, shares = np.asarray(x, float), np.asarray(y, float), np.asarray(shares)
    (drawn,) = ax.plot(x, np.where(shares == Share.ALL, np.nan, y), **line)
    mark_points(ax, x, y, shares, drawn.get_color())


def mark_points(ax: Axes, x: ArrayLike, y: ArrayLike, shares: ArrayLike, colour: Any) -> None:
    for share, marker, size in ((Share.ALL, "x", 5), (Share.SOME, "o", 6.5)):
        if (rows := np.asarray(shares) == share).any():
            style: dict[str, Any] = {
                "markersize": size,
                "markeredgewidth": 0.9,
                "fillstyle": "none",
            }
            ax.plot(np.asarray(x)[rows], np.asarray(y)[rows], marker, color=colour, **style)


def explain_marks(
    figure: Figure, shares: Iterable[int], signs: dict[Share, str] = POINT_SIGNS
) -> None:
    """Say what each of the marks in the figure means."""
    present = set(shares)
    for share, meaning in MARKS.items():
        if share in present:
            add_note(figure, f"{signs[share]} {meaning}")


def add_title(figure: Figure, text: str) -> None:
    """A line above the panels, and above any others there."""
    _head(figure, text, lambda lines: f"{lines}\n{figure.get_suptitle()}")


def add_note(figure: Figure, text: str) -> None:
    """A line above the panels, after any title."""
    _head(figure, text, lambda lines: f"{figure.get_suptitle()}\n{lines}")


def with_method(figures: dict[str, Figure], result: Result) -> dict[str, Figure]:
    """The figures of a result, each with its method's name as the first line of its title."""
    for figure in figures.values():
        add_title(figure, plain(result.labels.get("method", "")))
    return figures


def _head(figure: Figure, text: str, joined: Callable[[str], str]) -> None:
    """The figure grows by the new lines, so that its panels keep their size."""
    width, height = figure.get_size_inches()
    if lines := textwrap.wrap(text, int(_LETTERS_PER_INCH * width)):
        figure.set_size_inches(width, height + len(lines) * _LINE_INCHES)
        figure.suptitle(joined("\n".join(lines)).strip())
