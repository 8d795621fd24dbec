"""Train and test error over the epochs."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from spikecli.data.tasks import Classification, Regression
from spikecli.plots.curves import draw_curve
from spikecli.plots.style import BLUE
from spikecli.study.summary import bands


def by_epoch(
    history: pd.DataFrame, names: Sequence[str], share: float, centre: str
) -> pd.DataFrame:
    """The `bands` of one method's history. A repeat that has stopped keeps its last values."""
    values = history.groupby(["epoch", "repeat"])[list(names)].mean().astype(float)
    return bands(values.unstack().ffill().stack().reset_index(), ["epoch"], names, share, centre)


def draw_history(ax: Axes, history: pd.DataFrame, colour: str = BLUE, name: str = "") -> None:
    """RMSE, or for classes the error, by epoch: the mean, in a band of 95% of the repeats."""
    has_classes = Classification.measures.train in history
    measures = Classification.measures if has_classes else Regression.measures
    for role, column, line in (("train", measures.train, "-"), ("test", measures.test, "--")):
        if column in history and history[column].notna().any():
            errors = history.assign(
                error=history[column].astype(float).pow(1 if has_classes else 0.5)
            )
            rows, label = by_epoch(errors, ["error"], 0.95, "mean"), f"{name} {role}".strip()
            draw_curve(ax, rows["epoch"], rows, "error", color=colour, linestyle=line, label=label)
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    last = max(1, ax.dataLim.xmax)  # Of all the methods so far. One may have met its goal at once.
    ax.set(xlabel="epoch", ylabel="error" if has_classes else "RMSE", xlim=(0, last))
    ax.update_datalim([(0, 0)])
