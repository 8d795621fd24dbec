"""Coordinates in which inputs can be drawn: those of a domain, or one or two of a table's."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from spikecli.data import (
    Ball,
    BallToCap,
    Cap,
    Dataset,
    Domain,
    Hypercube,
    Manifold,
    Source,
    Sphere,
    Synthetic,
)
from spikecli.data.encoders import LatLon
from spikecli.data.tables.coding import Column

_CURVE_POINTS, _MAP_POINTS, _MOST_LEVELS = 2001, 120, 30
# Places that span more degrees of longitude than this get the usual map of the world.
_WORLD = 270


@dataclass(frozen=True, eq=False)
class Chart:
    """A grid (m, 1) or (m, 2) in drawn coordinates, with the maps to and from the inputs.

    Args:
        view: "curve", "plane", "disc" or "globe" (longitude and latitude).
        axes: the coordinates' names.
        grid: where the model is drawn.
        to_inputs: from coordinates to inputs in the user's units.
        from_inputs: the other way, with NaN for a row that lacks a coordinate.
        labels: what else a plot must know, such as that `u_kind` is "date".
    """

    view: str
    axes: tuple[str, ...]
    grid: Tensor
    to_inputs: Callable[[Tensor], Tensor] = torch.clone
    from_inputs: Callable[[Tensor], Tensor] = torch.clone
    labels: dict[str, str] = field(default_factory=dict)


def chart_of(source: Source, data: Dataset) -> Chart | None:
    """The chart that suits these data, or None where they have too many dimensions."""
    if not isinstance(source, Synthetic):
        return _of_table(data)
    is_wider = source.extrapolates and source.tested.covers(source.domain)
    return _of_domain(source.tested if is_wider else source.domain, data)


def _of_domain(domain: Domain, data: Dataset) -> Chart | None:
    match domain:
        case Manifold(domain=inner, basis=basis):  # The grid lies on the manifold itself.
            inner = inner.replace(project=False) if isinstance(inner, Cap) else inner
            train, test = (replace(s, inputs=s.inputs @ basis) for s in (data.train, data.test))
            units = data.units.replace(input_names=[f"u{at + 1}" for at in range(basis.shape[1])])
            flat = _of_domain(inner, replace(data, train=train, test=test, units=units))
            return flat and replace(
                flat,
                to_inputs=lambda grid: domain.embed(flat.to_inputs(grid)),
                from_inputs=lambda x: flat.from_inputs(x @ basis),
            )
        case Ball(d=1) | Cap(d=1, project=True):
            return Chart("curve", data.units.input_names, _line(-1, 1))
        case Sphere(d=1):
            return circle()
        case Cap(d=1, v=v):
            return circle(-math.pi - math.asin(v), math.asin(v))
        case Ball(d=2) | Cap(d=2, project=True):
            return Chart("disc", data.units.input_names, _disc())
        case Cap(d=2, v=v):
            axes = ("stereographic x1", "stereographic x2")
            return Chart("disc", axes, _disc(), BallToCap(v), BallToCap(v).inverse)
        case Sphere(d=2):
            return Chart("globe", ("longitude", "latitude"), _globe(), _from_degrees, _to_degrees)
        case Hypercube(d=2):  # Its four corners make no map.
            return None
    return _of_table(data)


def _of_table(data: Dataset) -> Chart | None:
    """Over the places, or else over the columns that vary, if those are one or two."""
    coding, is_globe = data.units.table_coding, isinstance(data.units.encoder, LatLon)
    if data.train.inputs.dtype != torch.float64 or not (is_globe or len(coding.columns) < 100):
        return None  # Images, and tables so wide that they need no closer look.
    columns = list(zip(coding.columns, coding.spans, strict=True))
    changing = (pair for pair in columns if data.train.inputs[:, pair[1]].diff(dim=0).any())
    varying = list(islice(changing, 3))
    drawn = columns[1::-1] if is_globe else sorted(varying, key=lambda c: bool(c[0].levels))
    if not 0 < len(drawn) <= 2 or (len(drawn) == 1 and drawn[0][0].levels):
        return None
    if any(column.is_embedded or len(column.levels) > _MOST_LEVELS for column, _ in drawn):
        return None
    base = _typical_row(data.train.inputs, columns)

    def to_inputs(points: Tensor) -> Tensor:
        rows = base.repeat(len(points), 1)
        for (column, span), values in zip(drawn, points.T[:, :, None], strict=True):
            levels = torch.arange(span.stop - span.start)
            rows[:, span] = values == levels if column.levels else values * (levels == 0)
        return rows

    def coordinates(inputs: Tensor) -> Tensor:
        return torch.column_stack([coordinate(column, inputs[:, span]) for column, span in drawn])

    others = [rows.inputs for rows in (data.test, data.unlabelled) if rows is not None]
    points = coordinates(torch.cat([data.train.inputs, *others]))
    if not len(points := points[~points.isnan().any(dim=1)]):
        return None
    labels: dict[str, str] = {}
    for axis, (column, _) in zip("uv", drawn, strict=False):
        labels |= {f"{axis}_kind": column.kind, f"{axis}_levels": json.dumps(column.levels)}
    if any(column not in drawn for column in varying):
        labels["held"] = "the map holds the other inputs at their medians or commonest levels"
    chart = Chart("curve", tuple(c.name for c, _ in drawn), points, to_inputs, coordinates, labels)
    if len(drawn) == 1:
        return replace(chart, grid=_line(float(points.min()), float(points.max())))
    if is_globe:
        return _cropped_globe(chart)
    sides = [
        _line(0, len(column.levels) - 1, len(column.levels)) if column.levels else _side(values)
        for (column, _), values in zip(drawn, points.T, strict=True)
    ]
    return replace(chart, view="plane", grid=torch.cartesian_prod(*(s[:, 0] for s in sides)))


def coordinate(column: Column, inputs: Tensor) -> Tensor:
    """A column's numbers, or the numbers of its levels, from its inputs. A gap is NaN."""
    if column.levels:
        height, level = inputs[:, : column.width].max(dim=1)
        return level.double().where(height == 1, math.nan)
    return inputs[:, 0].where(inputs[:, -1] == 0, math.nan) if column.indicator else inputs[:, 0]


def _typical_row(inputs: Tensor, columns: Sequence[tuple[Column, slice]]) -> Tensor:
    """Each input's median, and each category's commonest level."""
    row = inputs.median(dim=0).values
    for column, span in columns:
        if column.levels:
            counts = inputs[:, span].sum(dim=0)
            row[span] = torch.arange(len(counts)) == counts.argmax()
    return row


def _cropped_globe(chart: Chart) -> Chart:
    """From a chart whose grid is the places themselves. It is cut at their widest gap."""
    longitudes = (chart.grid[:, 0] % 360).sort().values
    gaps = longitudes.diff(prepend=longitudes[-1:] - 360)
    middle = float(longitudes[gaps.argmax()] - gaps.max() / 2) % 360 - 180
    west = middle * bool(360 - gaps.max() < _WORLD) - 180

    def from_inputs(inputs: Tensor) -> Tensor:
        longitude, latitude = chart.from_inputs(inputs).T
        return torch.column_stack([longitude - 360 * ((longitude - west) / 360).floor(), latitude])

    longitude, latitude = map(_side, from_inputs(chart.to_inputs(chart.grid)).T)
    sides = (
        _line(max(float(side[0]), least), min(float(side[-1]), most), _MAP_POINTS)[:, 0]
        for side, least, most in ((longitude, west, west + 360), (latitude, -90, 90))
    )
    return replace(chart, view="globe", grid=torch.cartesian_prod(*sides), from_inputs=from_inputs)


def _side(values: Tensor) -> Tensor:
    """A map's side (m, 1): a little beyond these values, but not out to far outliers."""
    low, high = np.quantile(values, [0.01, 0.99])
    reach = (high - low) or math.inf
    low, high = max(float(values.min()), low - reach), min(float(values.max()), high + reach)
    margin = (high - low) / 30 or 0.5
    return _line(low - margin, high + margin, _MAP_POINTS)


def circle(start: float = -math.pi, stop: float = math.pi) -> Chart:
    """An arc of the unit circle, by its angle."""

    def points(angles: Tensor) -> Tensor:
        return torch.cat([angles.cos(), angles.sin()], dim=1)

    def angles(x: Tensor) -> Tensor:
        return start + (torch.atan2(x[:, 1:], x[:, :1]) - start) % math.tau

    return Chart("curve", ("angle",), _line(start, stop), points, angles)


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
