"""A sweep's summary: lines over one swept key, and a heat map over two."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from spikecli.analysis.substitutes import Share, count_for, is_substitute, shares
from spikecli.core.result import Result
from spikecli.plots.heatmap import colour_scale, draw_heatmap, spans_decades, tick
from spikecli.plots.marks import TEXT_SIGNS, add_note, draw_points, explain_marks
from spikecli.plots.style import panels, plain

_MOST_PANELS, _MOST_NAMED_JOBS = 12, 20
_SHARE = "share of substitutes"


def draw_sweep(summary: Result) -> dict[str, Figure]:
    figures, statuses = _figures(summary), summary.tables["summary"]["status"]
    if missing := (statuses != "ok").sum():
        for figure in figures.values():
            add_note(figure, f"{missing} of {len(statuses)} jobs have no result")
    return figures


def _figures(summary: Result) -> dict[str, Figure]:
    measure, keys = summary.labels["measure"], summary.labels["keys"].split()
    if not measure:
        return {"summary": _statuses(summary.tables["summary"])}
    table, settings = summary.tables["aggregate"], [key for key in keys if key != "seed"]
    table = table.assign(**{_SHARE: shares(table, "draws", count_for(measure, table.columns))})
    if not settings:
        return {"summary": _seeds(summary.tables["summary"], table.iloc[0], measure)}
    if "sweeper" in summary.labels:
        return {"summary": _trials(table, settings[:_MOST_PANELS], measure)}
    # Numbers make better axes than names, and the more of them the better.
    merit = {key: (_is_numeric(table[key]), table[key].nunique()) for key in settings}
    settings.sort(key=merit.__getitem__, reverse=True)
    figure, (ax,) = panels()
    _lines(ax, table, settings, measure)
    explain_marks(figure, table[_SHARE])
    if len(settings) == 1 or len(_grouped(table, settings[2:])) > _MOST_PANELS:
        return {"summary": figure}
    return {"summary": _heatmaps(table, settings, measure), "lines": figure}


def _trials(table: pd.DataFrame, settings: list[str], measure: str) -> Figure:
    """A search's trials lie on no grid, so each key gets a panel of single points."""
    columns = min(len(settings), 2)
    figure, axes = panels(-(-len(settings) // columns), columns, height=2.2)
    for ax, key in zip(axes, settings, strict=False):
        _lines(ax, table, [key], measure, joins=False)
        if ax.get_xscale() == "log" and table[key].max() < 100 * table[key].min():
            ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
            ax.tick_params(which="minor", labelbottom=False)  # They would overlap.
    for ax in axes[len(settings) :]:
        ax.remove()
    explain_marks(figure, table[_SHARE])
    return figure


def _lines(
    ax: Axes, table: pd.DataFrame, settings: list[str], measure: str, joins: bool = True
) -> None:
    key, *others = settings
    is_numeric, levels = _is_numeric(table[key]), _levels(table[key])
    groups = _grouped(table, others)
    for index, (label, rows) in enumerate(groups.items()):
        x = (
            rows[key].astype(float)
            if is_numeric
            else _labels(table[key])[rows.index].map(levels.index)
        )
        rows, x = rows.loc[x.sort_values().index], x.sort_values()
        line = ("-", "--", ":", "-.")[index // 8 % 4] if is_numeric and joins else ""
        colour = f"C{index}"
        ax.vlines(x, rows[f"{measure}_low"], rows[f"{measure}_high"], colour)
        style = {"color": colour, "marker": "o", "markersize": 2.5, "linestyle": line}
        draw_points(ax, x, rows[measure], rows[_SHARE], label=label, **style)
    if not is_numeric:
        ax.set_xticks(range(len(levels)), levels)
        ax.margins(x=0.2)
    elif spans_decades(table[key].to_numpy(float)):
        ax.set_xscale("log")
    if spans_decades(table[measure].dropna().to_numpy(float)):
        ax.set_yscale("log")
    elif table[measure].min() >= 0 > ax.get_ylim()[0]:
        ax.set_ylim(bottom=0)  # With few seeds, Student's interval reaches far below any error.
    ax.set(xlabel=plain(key), ylabel=plain(measure))
    if table["draws"].max() > 1:
        ax.set_title("means over draws, with 95% intervals")
    if others and len(groups) <= 2 * _MOST_PANELS:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _heatmaps(table: pd.DataFrame, settings: list[str], measure: str) -> Figure:
    across, upwards, *others = settings
    groups = _grouped(table, others)
    columns = min(len(groups), 2)
    figure, axes = panels(-(-len(groups) // columns), columns, height=2.4)
    places = {key: _labels(table[key]) for key in (across, upwards)}
    norm = colour_scale(table[measure], table[_SHARE])
    for ax, (label, rows) in zip(axes, groups.items(), strict=False):
        cells = pd.DataFrame(
            np.nan,
            index=pd.Index(_levels(table[upwards]), name=upwards),
            columns=pd.Index(_levels(table[across]), name=across),
        )
        marks = cells.copy()
        for index in rows.index:
            place = places[upwards][index], places[across][index]
            cells.loc[place], marks.loc[place] = rows[measure][index], rows[_SHARE][index]
        image = draw_heatmap(ax, cells, norm, marks)
        ax.set_title(label)
    for ax in axes[len(groups) :]:
        ax.set_visible(False)
    averaged = ", mean over draws" * bool(table["draws"].max() > 1)
    figure.colorbar(image, ax=list(axes), label=plain(measure) + averaged)
    explain_marks(figure, table[_SHARE], TEXT_SIGNS)
    return figure


def _seeds(summary: pd.DataFrame, overall: pd.Series, measure: str) -> Figure:
    figure, (ax,) = panels()
    seeds = summary["seed"].map(tick) if "seed" in summary else summary["job"]
    count = count_for(measure, summary.columns)
    marks = is_substitute(summary) * Share.ALL
    if count in summary:
        repeats = overall["draws"] / overall["seeds"]
        marks = shares(summary.assign(draws=repeats), "draws", count)
    style = {"marker": "o", "linestyle": "", "markersize": 3, "label": "jobs"}
    draw_points(ax, range(len(summary)), summary[measure], marks, **style)
    step = -(-len(summary) // _MOST_NAMED_JOBS)
    ax.set_xticks(range(0, len(summary), step), seeds[::step])
    explain_marks(figure, marks)
    of_whom = " of the estimator's own fits" * bool(overall[_SHARE] == Share.SOME)
    ax.axhline(overall[measure], color="C1", label=f"mean{of_whom}, with its 95% interval")
    if pd.notna(overall[f"{measure}_low"]):
        ax.axhspan(overall[f"{measure}_low"], overall[f"{measure}_high"], color="C1", alpha=0.2)
    ax.set(xlabel="seed" if "seed" in summary else "job", ylabel=plain(measure))
    ax.legend()
    return figure


def _statuses(summary: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(height=1.4)
    counts = summary["status"].value_counts()
    ax.barh(counts.index, counts, color="C3")
    ax.set(xlabel="jobs", title="No job has a number to plot")
    return figure


def _grouped(table: pd.DataFrame, keys: list[str]) -> dict[str, pd.DataFrame]:
    named = {plain(key): _labels(table[key]) for key in keys}
    labels = [", ".join(f"{key}={named[key][row]}" for key in named) for row in table.index]
    return {str(label): rows for label, rows in table.groupby(np.array(labels), sort=False)}


def _levels(column: pd.Series) -> list[str]:
    ordered = column.sort_values() if _is_numeric(column) else column
    return list(dict.fromkeys(_labels(ordered)))


def _labels(column: pd.Series) -> pd.Series:
    """Short labels, unless two settings would share one."""
    short = column.map(tick)
    return short if short.nunique() >= column.nunique() else column.map(plain)


def _is_numeric(column: pd.Series) -> bool:
    return all(type(value) in (int, float) and value == value for value in column.tolist())
