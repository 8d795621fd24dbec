"""Coordinates in which a low-dimensional domain can be drawn, and a model's values over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.model import Model, Split
from spikecli.data import Ball, BallToCap, Cap, Dataset, Predictor, Source, Sphere, Synthetic, Task
from spikecli.data.tasks import Uncertainty
from spikecli.study.deviation import uncertainty_at

_CURVE_POINTS, _MAP_POINTS = 2001, 120
# More dots than this cannot be told apart.
MOST_TRAINING_POINTS = 2000
MOST_CURVES = 6


@dataclass(frozen=True, eq=False)
class Chart:
    """A grid (m, 1) or (m, 2) in drawn coordinates, with the maps to and from the inputs.

    `view` is "curve", "globe" (longitude and latitude) or "disc".
    """

    view: str
    axes: tuple[str, ...]
    grid: Tensor
    to_inputs: Callable[[Tensor], Tensor] = torch.clone
    from_inputs: Callable[[Tensor], Tensor] = torch.clone


def chart_of(source: Source, data: Dataset) -> Chart | None:
    """The chart that suits these data, or None where they have too many dimensions."""
    domain = source.domain if isinstance(source, Synthetic) else None
    names = data.units.input_names
    match domain:
        case Ball(d=1) | Cap(d=1, project=True):
            return Chart("curve", names, _line(-1, 1))
        case Sphere(d=1):
            return circle()
        case Cap(d=1, v=v):
            return circle(-math.pi - math.asin(v), math.asin(v))
        case Ball(d=2) | Cap(d=2, project=True):
            return Chart("disc", names, _disc())
        case Cap(d=2, v=v):
            axes = ("stereographic x1", "stereographic x2")
            return Chart("disc", axes, _disc(), BallToCap(v), BallToCap(v).inverse)
        case Sphere(d=2):
            return Chart("globe", _GLOBE_AXES, _globe(), _from_degrees, _to_degrees)
    if len(names) == 1:
        inputs = torch.cat([data.train.inputs, data.test.inputs])
        return Chart("curve", names, _line(float(inputs.min()), float(inputs.max())))
    if domain is None and len(names) == 2 and data.dimension == 2:  # Latitude, then longitude.
        return Chart("globe", names[::-1], _globe(), torch.fliplr, _wrapped_degrees)
    return None


def circle(start: float = -math.pi, stop: float = math.pi) -> Chart:
    """An arc of the unit circle, by its angle."""

    def points(angles: Tensor) -> Tensor:
        return torch.cat([angles.cos(), angles.sin()], dim=1)

    def angles(x: Tensor) -> Tensor:
        return start + (torch.atan2(x[:, 1:], x[:, :1]) - start) % math.tau

    return Chart("curve", ("angle",), _line(start, stop), points, angles)


def shown_rows(data: Dataset, sample: Literal["train", "test"]) -> np.ndarray:
    """The rows that a plot shows, in order: all, or a sample that the draw fixes.

    The first rows would not do, since a file is often sorted by time or place.
    """
    count = len(getattr(data, sample))
    rng = data.draw.rng(f"plotted {sample} rows")
    return np.sort(rng.choice(count, min(count, MOST_TRAINING_POINTS), replace=False))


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
    grid. A curve's rows are in the order of `u`. For several targets, see `curve_table`.
    """
    shown = shown_rows(data, "train")
    trained, y = data.train.inputs[shown], data.train.y[shown]
    inputs = torch.cat([chart.to_inputs(chart.grid), trained])
    position = torch.cat([chart.grid, chart.from_inputs(trained)])
    y = torch.cat([y.new_full((len(chart.grid), *y.shape[1:]), math.nan), y])
    parts, grid, uncertainty = model.split(inputs), slice(len(chart.grid)), {}
    if level is not None:
        assert isinstance(model, Predictor)
        for name, values in uncertainty_at(model, inputs[grid], parts.signal[grid], level).items():
            uncertainty[name] = torch.cat([values, math.nan * y[grid.stop :]])
    table = curve_table(data.task, y, None if truth is None else truth(inputs), parts, uncertainty)
    for axis, values in reversed(list(zip("uv", position.T, strict=False))):
        table.insert(0, axis, values.numpy()[table.index])
    if chart.view == "curve":
        table = table.iloc[table["u"].to_numpy().argsort()]
    return table.reset_index(drop=True)


def curve_table(
    task: Task, y: Tensor, truth: Tensor | None, parts: Split, uncertainty: Uncertainty
) -> pd.DataFrame:
    """`y`, any `truth`, `prediction`, `signal`, `spike` and `uncertainty` of each curve, by point.

    Unless there is just a lone target, the column `target` names the curve of each row.
    """
    columns = {"y": y, "truth": truth, "prediction": parts.whole, **parts._asdict(), **uncertainty}
    curves = {key: task.curves(values) for key, values in columns.items() if values is not None}
    tables = [
        pd.DataFrame(
            ({"target": name} if name else {})
            | {key: series[name].numpy() for key, series in curves.items()}
        )
        for name in list(curves["y"])[:MOST_CURVES]
    ]
    return pd.concat(tables)


_GLOBE_AXES = ("longitude", "latitude")


def _line(start: float, stop: float, points: int = _CURVE_POINTS) -> Tensor:
    return torch.linspace(start, stop, points, dtype=torch.float64)[:, None]


def _disc() -> Tensor:
    side = _line(-1, 1, _MAP_POINTS)[:, 0]
    square = torch.cartesian_prod(side, side)
    return square[square.norm(dim=1) < 1]


def _globe() -> Tensor:
    """The centres of cells of 2.5 degrees."""
    return torch.cartesian_prod(_line(-178.75, 178.75, 144)[:, 0], _line(-88.75, 88.75, 72)[:, 0])


def _from_degrees(degrees: Tensor) -> Tensor:
    longitude, latitude = degrees.deg2rad().T
    around = torch.column_stack([longitude.cos(), longitude.sin()])
    return torch.column_stack([latitude.cos()[:, None] * around, latitude.sin()])


def _to_degrees(x: Tensor) -> Tensor:
    longitude, latitude = x[:, 1].atan2(x[:, 0]), x[:, 2].atan2(x[:, :2].norm(dim=1))
    return torch.column_stack([longitude, latitude]).rad2deg()


def _wrapped_degrees(latlon: Tensor) -> Tensor:
    return torch.column_stack([(latlon[:, 1] + 180) % 360 - 180, latlon[:, 0]])
