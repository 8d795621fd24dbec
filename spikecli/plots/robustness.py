"""Error against the radius of a perturbation."""

import math
from itertools import cycle, product

from matplotlib.figure import Figure

from spikecli.analysis.substitutes import Share, shares
from spikecli.core.result import Result
from spikecli.plots.marks import TEXT_SIGNS, UNRECORDED, add_note, explain_marks
from spikecli.plots.style import BAND, COLOURS, panels, plain

_MEASURES = {"random": "random moves from", "worst": "worst case found near"}
_ORIGINS = {"train": "training points", "test": "test points"}
_ERRORS = {"truth": "(prediction − true function)²", "label": "(prediction − the point's label)²"}


def draw_robustness(result: Result) -> dict[str, Figure]:
    table = result.tables["robustness"]
    origins = list(table["origin"].unique())
    figure, axes = panels(len(origins), 2, height=2.0, sharex=True, sharey=True)
    for ax, (origin, measure) in zip(axes, product(origins, _MEASURES), strict=True):
        curves = table[table["origin"] == origin].groupby(["method", "part"], sort=False)
        for ((method, part), rows), colour in zip(curves, cycle(COLOURS)):
            label = plain(method) + TEXT_SIGNS[Share(shares(rows).max())]
            label += ", its signal part" if part == "signal" else ""
            line = "o--" if part == "signal" else "o-"
            ax.plot(rows["radius"], rows[measure], line, color=colour, markersize=1.8, label=label)
            low, high = (rows[f"{measure}_{end}"].astype(float) for end in ("low", "high"))
            ax.fill_between(rows["radius"], low, high, color=colour, **BAND)
        ax.set_title(f"{_MEASURES[measure]} {_ORIGINS[origin]}")
    radii, ax = table["radius"], axes[0]
    first_decade = 10 ** math.floor(math.log10(radii[radii > 0].min()))
    ax.set_xscale("symlog", linthresh=first_decade, linscale=0.7)
    ax.xaxis.get_major_locator().set_params(numticks=7)
    ax.set_xlim(0, radii.max())
    if result.labels["reference"] == "truth" and table["random"].min() > 0:
        ax.set(yscale="log", ylim=(table["random"].min() / 2, table["worst"].max() * 2))
    for ax in axes[-2:]:
        ax.set_xlabel("radius")
    figure.supylabel(f"mean of {_ERRORS[result.labels['reference']]}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    explain_marks(figure, shares(table), TEXT_SIGNS)
    if result.metrics.get("substitute") and "substitutes" not in table:
        add_note(figure, UNRECORDED)
    return {"robustness": figure}
