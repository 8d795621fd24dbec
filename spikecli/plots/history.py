"""Train and test error over the epochs."""

import pandas as pd
from matplotlib.axes import Axes

from spikecli.plots.style import BAND, BLUE


def draw_history(ax: Axes, history: pd.DataFrame, colour: str = BLUE, name: str = "") -> None:
    """RMSE by epoch. Over repeats: the mean, in a band from the 2.5% to the 97.5% quantile."""
    for role, line in (("train", "-"), ("test", "--")):
        if f"{role}_mse" not in history or history[f"{role}_mse"].isna().all():
            continue
        by_epoch = history[f"{role}_mse"].astype(float).pow(0.5).groupby(history["epoch"])
        mean = by_epoch.mean()
        ax.plot(mean.index, mean, line, color=colour, label=f"{name} {role}".strip())
        if by_epoch.size().max() > 1:
            low, high = by_epoch.quantile(0.025), by_epoch.quantile(0.975)
            ax.fill_between(mean.index, low, high, color=colour, **BAND)
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel="epoch", ylabel="RMSE", xlim=(0, history["epoch"].max()))
    ax.update_datalim([(0, 0)])
