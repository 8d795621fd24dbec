"""A sweep's summary: lines over one swept key, and a heat map over two."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.core.words import split_metric
from spikecli.plots.curves import Curves, is_numeric, levels
from spikecli.plots.heatmap import draw_heatmaps
from spikecli.plots.marks import add_note, with_method
from spikecli.plots.style import BAND, BLUE, ORANGE, in_rows, in_words, panels, plain, ticks
from spikecli.study.summary import Share, count_for, is_substitute, shares

_MOST_PANELS = 12
# The column that names a row's values of the keys that are no axis.
_OTHERS = "other keys"


def draw_sweep(summary: Result) -> dict[str, Figure]:
    figures, statuses = _figures(summary), summary.tables["summary"]["status"]
    if missing := (statuses != "ok").sum():
        for figure in figures.values():
            add_note(figure, f"{missing} of {len(statuses)} jobs have no result")
    return with_method(figures, summary)


def _figures(summary: Result) -> dict[str, Figure]:
    measure, keys = summary.labels["measure"], summary.labels["keys"].split()
    if not measure:
        return {"summary": _statuses(summary.tables["summary"])}
    table, keys = summary.tables["aggregate"], [key for key in keys if key != "seed"]
    table = table.assign(substitutes=table[count_for(measure, table.columns)])
    if has_methods := summary.summary and "method" in summary.summary.keys:
        measure, keys = split_metric(measure)[1], list(summary.summary.keys)
        table = summary.summary.table.dropna(subset=measure).infer_objects()
    if not keys:
        return {"summary": _seeds(summary.tables["summary"], table, measure)}
    for key in keys:
        if not is_numeric(table[key]) or table[key].isna().any():
            table[key] = table[key].map(str)
    if "sweeper" in summary.labels:  # Its trials lie on no grid, so each key gets single points.
        return {"summary": _lines(table, keys[:_MOST_PANELS], [], measure, linestyle="")}
    # Numbers make better axes than names, and the more of them the better.
    merits = {k: (k != "method", is_numeric(table[k]), table[k].nunique()) for k in keys}
    keys.sort(key=merits.__getitem__, reverse=True)
    lines, maps = _lines(table, keys[:1], keys[1:], measure), _with_others(table, keys[2:])
    if len(keys) <= 1 + bool(has_methods) or maps[_OTHERS].nunique() > _MOST_PANELS:
        return {"summary": lines}
    label = in_words(measure) + ", mean over draws" * bool(table["draws"].max() > 1)
    return {
        "summary": draw_heatmaps(maps, keys[0], keys[1], _OTHERS, measure, label),
        "lines": lines,
    }


def _lines(
    table: pd.DataFrame, axes: list[str], others: list[str], measure: str, **line: Any
) -> Figure:
    table, shape = _with_others(table, others), in_rows(len(axes))
    curves = levels(table, _OTHERS)
    names = {name: name for name in curves if name and len(curves) <= 2 * _MOST_PANELS}
    plot = Curves(table, axes[0], _OTHERS, names, shape, bars=True)
    for panel, key in enumerate(axes):
        plot.draw(panel, measure, table.sort_values(key), x=key, **line)
        plot.axes[panel].set(xlabel=plain(key), ylabel=in_words(measure))
    if table["draws"].max() > 1:
        add_note(plot.figure, "means over draws, with 95% intervals")
    return plot.finish()


def _seeds(summary: pd.DataFrame, aggregate: pd.DataFrame, measure: str) -> Figure:
    """Each job's value, against the mean of all."""
    overall, count = aggregate.iloc[0], count_for(measure, summary.columns)
    x, repeats = "seed" if "seed" in summary else "job", overall["draws"] / overall["seeds"]
    substitutes = summary[count] if count in summary else is_substitute(summary) * repeats
    jobs = summary[[x, measure]].assign(draws=repeats, substitutes=substitutes.astype(float))
    plot = Curves(jobs, x, None, log_x=False)
    plot.draw(0, measure, key="jobs", color=BLUE, linestyle="")
    of_whom = " of the estimator's own fits" * bool(shares(aggregate).iloc[0] == Share.SOME)
    has_interval = pd.notna(overall[f"{measure}_low"])
    label = f"mean{of_whom}" + ", with its 95% interval" * has_interval
    plot.axes[0].axhline(overall[measure], color=ORANGE, label=label)
    if has_interval:
        plot.axes[0].axhspan(*overall[[f"{measure}_low", f"{measure}_high"]], color=ORANGE, **BAND)
    plot.axes[0].set_ylabel(in_words(measure))
    return plot.finish()


def _statuses(summary: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(height=1.4)
    counts = summary["status"].value_counts()
    ax.barh(counts.index, counts, color="C3")
    ax.set(xlabel="jobs", title="No job has a number to plot")
    return figure


def _with_others(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    texts = {key: table[key].map(ticks(levels(table, key))) for key in keys}
    names = [
        ", ".join(f"{plain(key)}=" * (key != "method") + texts[key][row] for key in keys)
        for row in table.index
    ]
    return table.assign(**{_OTHERS: names})
