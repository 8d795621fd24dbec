"""The one look of every figure: a printed page's width, and colours that all can tell apart."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from tueplots import axes, figsizes

from spikecli.core import words
from spikecli.core.errors import SettingError

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#7F7F7F", "#000000"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY, BLACK)
# In every picture of a fit.
PREDICTION, SIGNAL = ORANGE, BLUE
BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
REFERENCE: dict[str, Any] = {"color": BLACK, "linestyle": "--", "linewidth": 0.7}

PAGE_WIDTH = figsizes.neurips2023()["figure.figsize"][0]
_SETTINGS: dict[Any, Any] = {
    **axes.lines(),
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "axes.labelsize": 7,
    "axes.titlesize": 7.5,
    "figure.labelsize": 7,
    "figure.titlesize": 7,
    "font.size": 7,
    "legend.fontsize": 6.5,
    "xtick.labelsize": 6,
    "ytick.labelsize": 6,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 250,
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn and saved within this context."""
    with mpl.rc_context(_SETTINGS):
        yield


def panels(
    rows: int = 1, columns: int = 1, height: float = 2.6, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A page-wide figure, `height` inches for each row, with its axes as a flat array."""
    figure = Figure(figsize=(PAGE_WIDTH, height * rows))
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def in_rows(count: int, across: int = 2) -> tuple[int, int]:
    """The rows and columns that hold so many panels."""
    return -(-count // across), min(count, across)


def panel_each(
    count: int, height: float, across: int = 2, **options: Any
) -> tuple[Figure, np.ndarray]:
    """So many `panels`, with no empty one."""
    figure, axes = panels(*in_rows(count, across), height, **options)
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def colours_for(count: int) -> list[Any]:
    """The palette or, for more than it has, shades in order."""
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.92, count)))


def plain(text: object) -> str:
    """The user's text as a label, so that matplotlib finds no mathematics in it."""
    # A zero-width space keeps a legend from hiding a label that starts with an underscore.
    label = str(text).replace("$", r"\$")
    return f"\u200b{label}" if label.startswith("_") else label


def require_mathematics(key: str, text: str) -> None:
    """Refuse a typed label whose mathematics matplotlib cannot set."""
    try:
        for line in filter(is_math_text, text.splitlines()):
            MathTextParser("path").parse(line)
    except ValueError as error:
        cause = (
            str(error).strip().splitlines()[-1].partition("Exception: ")[2].partition(", found")[0]
        )
        allowed = rf"text with valid mathematics between $ signs, and \$ for a dollar ({cause})"
        raise SettingError(key, text, allowed) from None


def short_label(label: object, longest: int = 24) -> str:
    """A name on one line. A long one loses its middle, since names often differ at their ends."""
    text, kept = " ".join(str(label).split()), (longest - 1) // 2
    return plain(text if len(text) <= longest else f"{text[:kept]}…{text[-kept:]}")


def in_words(measure: str) -> str:
    """A metric's name as an axis shows it: test_mse is "test MSE"."""
    return plain(words.in_words(measure))


def ticks(values: Sequence[Any]) -> dict[Any, str]:
    """Each value as a label: short, unless two would then look alike."""
    short = {
        value: f"{value:.4g}" if isinstance(value, float) else plain(value) for value in values
    }
    return short if len(set(short.values())) == len(short) else {v: plain(v) for v in values}


def spans_decades(values: np.ndarray) -> bool:
    """Whether these values read better on a logarithmic scale."""
    return bool(values.size and values.min() > 0 and values.max() >= 10 * values.min())


def save(figures: Mapping[str, Figure], folder: Path) -> None:
    """Write each figure as PNG and PDF."""
    for name, figure in figures.items():
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png")
        figure.set_layout_engine("none")  # The layout is found; finding it again doubles the time.
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
