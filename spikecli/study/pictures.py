"""The tables behind the plot of a fitted function: the model on a chart, and at the data."""

import math
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.errors import SpikeError
from spikecli.core.model import Model, Split
from spikecli.data import Classification, Dataset, Predictor, Source, Synthetic, Task
from spikecli.data.conformal import DEFAULT_LEVEL
from spikecli.data.sample import Rows, Sample
from spikecli.data.tasks import Uncertainty
from spikecli.study.charts import Chart, chart_of, coordinate
from spikecli.study.deviation import uncertainty_at

# More dots than this cannot be told apart.
_MOST_POINTS = 2000
MOST_CURVES = 6
# Up to so many rows, a series' band costs a few seconds at most, and needs no asking.
_MOST_ROWS_FOR_A_BAND = 3000


class Tested(NamedTuple):
    """The test rows, or those without answers that stand in their place, and the model there."""

    rows: Rows | Sample
    parts: Split
    uncertainty: Uncertainty


class Picture(NamedTuple):
    """`fit` and, where a chart has a file's test rows, `test_points`; and their labels."""

    tables: dict[str, pd.DataFrame]
    labels: dict[str, str]


def picture_of(
    source: Source, data: Dataset, model: Predictor, tested: Tested, level: float | None = None
) -> Picture:
    """A curve, a map, a series, or else predicted against true. Classes have only the first two.

    `level` is that of the band, which a short series has anyway if its model can give one.
    """
    chart, has_classes = chart_of(source, data), isinstance(data.task, Classification)
    is_series = data.train.times is not None and not has_classes
    if chart is not None and is_series and chart.view == "plane":
        chart = None
    if has_classes and not (chart and (chart.view != "curve" or data.task.curves(data.train.y))):
        return Picture({}, {})
    shown = _shown_rows(data, "test", len(tested.rows.inputs))
    rows, parts = tested.rows.take(shown), tested.parts.mapped(*[itemgetter(shown)] * 2)
    uncertainty: Uncertainty = {
        name: values[shown] for name, values in tested.uncertainty.items() if not has_classes
    }
    is_short = len(data.train) <= _MOST_ROWS_FOR_A_BAND and model.is_conformal(DEFAULT_LEVEL)
    if level is None and is_series and is_short and (chart is None or chart.view == "curve"):
        with suppress(SpikeError):  # Not every model has a deviation.
            uncertainty = uncertainty_at(model, rows.inputs, parts.signal, DEFAULT_LEVEL)
            level = DEFAULT_LEVEL
    y = rows.y if isinstance(rows.y, Tensor) else math.nan * parts.whole
    test = _curve_table(data.task, y, getattr(rows, "truth", None), parts, uncertainty)
    labels, sizes = {"target": data.units.target_name}, {"train": len(data.train)}
    if chart is None:
        train = data.train.take(_shown_rows(data, "train", len(data.train)))
        trained = _curve_table(data.task, train.y, train.truth, model.split(train.inputs), {})
        pieces, labels["view"] = {"train": trained, "test": test}, "scatter"
        if is_series and (axis := _time_axis(data, train, rows)):
            pieces = dict(zip(pieces, map(_placed, pieces.values(), axis[0]), strict=True))
            labels |= {"view": "series", **axis[1]}
        table = pd.concat(pieces, names=["sample"]).reset_index("sample")
        tables = {"fit": table.reset_index(drop=True)}
    else:
        truth = source.expected if isinstance(source, Synthetic) else None
        tables = {"fit": chart_table(chart, model, data, truth, level)}
        labels |= {"view": chart.view, **dict(zip("uv", chart.axes, strict=False)), **chart.labels}
        if truth is None and len(test):
            tables["test_points"] = _placed(test, chart.from_inputs(rows.inputs))
        if gaps := int(chart.from_inputs(data.train.inputs).isnan().any(dim=1).sum()):
            labels["gaps"] = (
                f"without the {gaps:,} training rows that lack {' or '.join(chart.axes)}"
            )
    if chart is None or "test_points" in tables:
        sizes["test"] = len(tested.rows.inputs)
    if many := {name: size for name, size in sizes.items() if size > _MOST_POINTS}:
        words = (f"{_MOST_POINTS:,} of the {size:,} {name} points" for name, size in many.items())
        labels["sampled"] = f"a random {' and '.join(words)}"
    return Picture(tables, labels | ({"series": "true"} if is_series else {}))


def chart_table(
    chart: Chart,
    model: Model,
    data: Dataset,
    truth: Callable[[Tensor], Tensor] | None = None,
    level: float | None = None,
) -> pd.DataFrame:
    """The model on the chart's grid and at the training points, where alone thin spikes show.

    The columns are the coordinates `u` (and `v`), `y` (empty on the grid), `truth` if it is
    known, `prediction`, `signal`, `spike` and, given a `level`, `std`, `lower` and `upper` on the
    grid. A curve's rows are in the order of `u`. For several targets or classes, see
    `_curve_table`.
    """
    shown = _shown_rows(data, "train", len(data.train))
    trained, y = data.train.inputs[shown], data.train.y[shown]
    inputs = torch.cat([chart.to_inputs(chart.grid), trained])
    y = torch.cat([y.new_full((len(chart.grid), *y.shape[1:]), math.nan), y])
    parts, grid, uncertainty = model.split(inputs), slice(len(chart.grid)), {}
    if level is not None:
        assert isinstance(model, Predictor)
        for name, values in uncertainty_at(model, inputs[grid], parts.signal[grid], level).items():
            uncertainty[name] = torch.cat([values, math.nan * y[grid.stop :]])
    table = _curve_table(data.task, y, None if truth is None else truth(inputs), parts, uncertainty)
    table = _placed(table, torch.cat([chart.grid, chart.from_inputs(trained)]))
    return (
        table.sort_values("u", kind="stable", ignore_index=True) if chart.view == "curve" else table
    )


def _curve_table(
    task: Task, y: Tensor, truth: Tensor | None, parts: Split, uncertainty: Uncertainty
) -> pd.DataFrame:
    """`y`, any `truth`, `prediction`, `signal`, `spike` and `uncertainty` of each curve, by point.

    Unless there is just a lone target, the column `target` names the curve of each row. Classes
    also have `label` and `predicted`, as text. Of more than two, a curve is the largest score.
    """
    columns = {"y": y, "truth": truth, "prediction": parts.whole, **parts._asdict(), **uncertainty}
    curves = {
        key: task.curves(values) or {"": values.amax(dim=1)}
        for key, values in columns.items()
        if values is not None
    }
    classes = {}
    if isinstance(task, Classification):
        labels = np.where((y == 1).any(dim=1), task.decode(y), np.array(None))
        classes = {"label": labels, "predicted": task.decode(parts.whole)}
    tables = [
        pd.DataFrame(
            ({"target": name} if name else {})
            | {key: series[name].numpy() for key, series in curves.items()}
            | classes
        )
        for name in list(curves["y"])[:MOST_CURVES]
    ]
    return pd.concat(tables)


def _placed(table: pd.DataFrame, points: Tensor) -> pd.DataFrame:
    """A `_curve_table` after its points' coordinates, without the rows that lack one."""
    axes = ["u", "v"][: points.shape[1]]
    places = pd.DataFrame(points.numpy()[table.index], columns=axes)
    return places.join(table.reset_index(drop=True)).dropna(subset=axes, ignore_index=True)


def _time_axis(
    data: Dataset, train: Sample, test: Rows | Sample
) -> tuple[list[Tensor], dict[str, str]] | None:
    """The times (m, 1) of both, and their labels: a column that runs as they do, or their order."""
    coding, times = data.units.table_coding, pd.Series(data.train.times)
    for column, span in zip(coding.columns, coding.spans, strict=True):
        values = pd.Series(coordinate(column, data.train.inputs[:, span]).numpy())
        if not column.levels and values.dropna().rank().equals(times[values.notna()].rank()):
            places = [coordinate(column, rows.inputs[:, span])[:, None] for rows in (train, test)]
            return places, {"u": column.name, "u_kind": column.kind}
    if train.times is None or test.times is None:
        return None
    order = np.unique(np.r_[times, test.times])
    places = [torch.tensor(order.searchsorted(at))[:, None] for at in (train.times, test.times)]
    return places, {"u": "order in time"}


def _shown_rows(data: Dataset, sample: str, count: int) -> np.ndarray:
    """The rows that a plot shows, in order: all, or a sample that the draw fixes.

    The first rows would not do, since a file is often sorted by time or place.
    """
    rng = data.draw.rng(f"plotted {sample} rows")
    return np.sort(rng.choice(count, min(count, _MOST_POINTS), replace=False))
