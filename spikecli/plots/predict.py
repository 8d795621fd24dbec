"""A saved model's predictions on a new file."""

from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.style import BLUE, REFERENCE, panels, plain


def draw_predictions(result: Result) -> dict[str, Figure]:
    """Predicted against true where the file has the target, and else their histogram."""
    table, target = result.tables["predictions"], plain(result.labels["target"])
    figure, (ax,) = panels()
    if table["y"].isna().all():
        ax.hist(table["prediction"], bins="sturges", color=BLUE)
        ax.set(xlabel=f"predicted {target}", ylabel="rows")
        ax.locator_params(axis="y", integer=True)
    else:
        ax.scatter(table["y"], table["prediction"], 5, BLUE, linewidth=0, rasterized=True)
        ax.axline((table["y"].mean(),) * 2, slope=1, **REFERENCE)
        ax.set(xlabel=target, ylabel=f"predicted {target}")
        ax.set_title(f"MSE {result.metrics['test_mse']:.3g}")
    return {"predictions": figure}
