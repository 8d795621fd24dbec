"""Train and test error over the epochs."""

import pandas as pd
from matplotlib.axes import Axes

from spikecli.data.tasks import Classification, Regression
from spikecli.plots.style import BAND, BLUE


def draw_history(ax: Axes, history: pd.DataFrame, colour: str = BLUE, name: str = "") -> None:
    """RMSE, or for classes the error, by epoch.

    Over repeats: the mean, in a band from the 2.5% to the 97.5% quantile. A repeat that has
    stopped keeps its last errors.
    """
    has_classes = Classification.measures.train in history
    measures = Classification.measures if has_classes else Regression.measures
    for role, column, line in (("train", measures.train, "-"), ("test", measures.test, "--")):
        if column not in history or history[column].isna().all():
            continue
        errors = history[column].astype(float).pow(1 if has_classes else 0.5)
        by_epoch = errors.groupby([history["epoch"], history["repeat"]]).mean().unstack().ffill()
        mean = by_epoch.mean(axis=1)
        ax.plot(mean.index, mean, line, color=colour, label=f"{name} {role}".strip())
        if by_epoch.shape[1] > 1:
            low, high = by_epoch.quantile(0.025, axis=1), by_epoch.quantile(0.975, axis=1)
            ax.fill_between(mean.index, low, high, color=colour, **BAND)
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    last = max(1, history["epoch"].max())  # A run may have met its goal at the start.
    last = ax.dataLim.xmax  # Of all the methods that are drawn so far.
    ax.set(xlabel="epoch", ylabel="error" if has_classes else "RMSE", xlim=(0, last))
    ax.update_datalim([(0, 0)])
