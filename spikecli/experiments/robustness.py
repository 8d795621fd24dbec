"""`experiment=robustness`: the error near training and test points, under growing perturbations."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.config.cases import Methods, cases_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, NonNegative
from spikecli.core.errors import InputError, SettingError
from spikecli.core.model import Model
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import number
from spikecli.data import Dataset, Source, Synthetic
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_one_target
from spikecli.geometry.spacing import typical_distance
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Study, summarise
from spikecli.study.perturbations import Move, Neighbourhoods, mover_of, random_directions

# 1e-15, 3e-15, 1e-14, …: from where float64 barely moves a point of unit length.
_LADDER = [float(f"{digit}e{power}") for power in range(-15, 16) for digit in (1, 3)]
# A move is too short to matter while it changes a fit by less than this share of the targets' RMS.
_UNNOTICED = 0.01
_MEASURES = ("random", "worst")


@dataclass(frozen=True)
class RobustnessExperiment(StudyExperiment):
    """Moves at most `points` training points, and as many test points, by each of the `radii`.

    Radii are Euclidean distances between the inputs that the model sees. `methods` maps labels to
    overrides; without any, a spiky method is compared with itself at rho=0.
    """

    radii: tuple[NonNegative, ...] | Literal["auto"] = "auto"
    points: Count = 100
    methods: Methods = field(default_factory=dict)

    takes_measures = False
    needs_test_rows = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.radii != "auto" and not any(self.radii):
            raise SettingError(
                "radii", list(self.radii), "'auto', or a list with a positive radius"
            )

    def cases(self, settings: Settings) -> Sequence[Case]:
        cases = cases_of(settings, self.methods)
        method, is_listed = cases[0].method, any(line is not None for line in self.methods.values())
        if is_listed or method.arguments().get("spike", True) is None:  # Or rho is a ridge.
            return cases
        pair = cases_of(settings, {"plain": "rho=0", "spiky": ""})
        return cases if pair[0].method == method else pair

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        for case in cases:
            require_one_target(case, "experiment=robustness")
            if source := case.synthetic:
                if source.extrapolates:
                    raise InputError(
                        "experiment=robustness keeps points on the training domain, and this "
                        "shift puts test points off it."
                    )
                centre = source.domain.centre[None]
                source.domain.move(centre, torch.zeros_like(centre))
        if len({case.synthetic is None for case in cases}) > 1:
            raise InputError(
                "experiment.methods mixes files with synthetic data, whose errors differ in kind: "
                "from the label, and from the true function. Run them separately."
            )
        return [replace(case, method=case.method.with_history(False)) for case in cases]

    def analyse(self, study: Study) -> Result:
        # The first draw settles the radii and the parts, so no later fit has to be kept.
        first = list(_fits(study, slice(1), self.points))
        spiky = {fit.label for fit in first if fit.model.split(fit.data.x_train).spike.any()}

        def with_parts(fits: Iterable[_Curve]) -> Iterator[_Curve]:
            for fit in fits:
                yield fit
                if fit.label in spiky:
                    yield fit._replace(part="signal")

        curves = list(with_parts(first))
        radii = (
            self._automatic_radii(curves) if self.radii == "auto" else sorted({0.0, *self.radii})
        )
        rows: dict[tuple[str, str], list[dict[str, Scalar]]] = {
            (case.name, part): [] for case in study.cases for part in ("whole", "signal")
        }
        later = with_parts(_fits(study, slice(1, None), self.points))
        for curve in chain(track(curves, "Perturbing"), later):
            rows[curve.label, curve.part] += self._measure(curve, radii)
        repeats = pd.DataFrame(chain(*rows.values()))
        keys = ["method", "part", "origin", "radius"]
        summary = summarise(repeats, keys, _MEASURES)
        reference = "truth" if isinstance(curves[0].source, Synthetic) else "label"
        tables = {"robustness": summary, "repeats": repeats}
        return Result(_metrics(summary), tables, {"reference": reference})

    def summarise(self, result: Result) -> Summary:
        table = result.tables["robustness"]
        whole, radius = table[table["part"] == "whole"], table["radius"].max()
        unmoved, moved = (whole[whole["radius"] == end] for end in (0, radius))
        table, keys = moved.assign(unmoved=unmoved["worst"].to_numpy()), ["method", "origin"]
        subject = f"Within {number(radius)} of a point, the"
        worst = extremes(
            table.assign(worst_squared_error=table["worst"]), "worst_squared_error", keys, subject
        )
        sentence = f"{worst} A search found these, so the true worst cases may be larger."
        names = ["unmoved", "random", "worst"]
        return summary_of(sentence, table, names, keys, ["worst_near_train", "worst_near_test"])

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_robustness

        return draw_robustness(result)

    def _automatic_radii(self, curves: list["_Curve"]) -> list[float]:
        """0, then from inside the thinnest spike to at most half the typical distance."""
        reach = max(typical_distance(curve.data.x_train) for curve in curves) / 2
        ladder = [radius for radius in _LADDER if radius <= (reach if reach >= _LADDER[1] else 1)]
        first = len(ladder) - 2
        for curve in curves:
            while first > 0 and curve.notices(ladder[first], self.points):
                first -= 1
        return [0.0, *ladder[first:]]

    def _measure(self, curve: "_Curve", radii: list[float]) -> Iterator[dict[str, Scalar]]:
        data = curve.data
        for origin, (x, y, unused_rng) in curve.origins.items():
            rng = copy.deepcopy(unused_rng)  # The signal part gets the same moves.
            labels = torch.zeros_like(y) if isinstance(curve.source, Synthetic) else y
            around = Neighbourhoods(curve.less_truth, x, labels, data.x_train, curve.move)
            for radius, random, worst in zip(radii, *around.errors(radii, rng), strict=True):
                yield {
                    "method": curve.label,
                    "part": curve.part,
                    "origin": origin,
                    "radius": radius,
                    "repeat": data.draw.repeat,
                    "interpolates": curve.part == "whole" and curve.metrics["interpolates"],
                    "substitute": curve.metrics["substitute"],
                    "random": float(random.mean()),
                    "worst": float(worst.mean()),
                }


class _Origins(NamedTuple):
    """The points that are moved, their labels, and the generator of their moves."""

    x: Tensor
    y: Tensor
    rng: np.random.Generator


class _Curve(NamedTuple):
    """One fit, whole or its signal part, as a function of the inputs that the model sees."""

    label: str
    part: Literal["whole", "signal"]
    source: Source
    data: Dataset
    model: Model
    metrics: dict[str, Scalar]
    origins: dict[str, _Origins]

    @property
    def move(self) -> Move:
        return mover_of(self.source, self.data)

    def predict(self, x: Tensor) -> Tensor:
        values = self.model.predict(x) if self.part == "whole" else self.model.split(x).signal
        return self.data.units.decode_target(values)

    def less_truth(self, x: Tensor) -> Tensor:
        """f − f*, or f where there is no f*."""
        return self.predict(x) - (
            self.source.f_star(x) if isinstance(self.source, Synthetic) else 0
        )

    def notices(self, radius: float, points: int) -> bool:
        """Whether a move of this length from the training points changes the predictions."""
        data = self.data
        x = data.x_train[:points]
        steps = radius * random_directions(x, data.draw.rng("spike width"), count=1)[0]
        change = (self.predict(self.move(x, steps)) - self.predict(x)) / data.units.target_scale
        return bool(change.square().mean() > _UNNOTICED**2 * data.y_train.square().mean())


def _fits(study: Study, draws: slice, points: int) -> Iterator[_Curve]:
    """The whole fit of each case, on these of its draws."""
    cases = [replace(case, draws=case.draws[draws]) for case in study.cases if case.draws[draws]]
    for case, (data, fit, metrics, _) in replace(study, cases=cases).trials() if cases else ():
        origins = dict(_origins(data, points))
        yield _Curve(case.name, "whole", case.source, data, fit.model.model, metrics, origins)


def _origins(data: Dataset, points: int) -> Iterator[tuple[str, _Origins]]:
    samples = {"train": (data.x_train, data.train.y), "test": (data.x_test, data.test.y)}
    for origin, (x, y) in samples.items():
        if len(x):
            rng = data.draw.rng(f"{origin} perturbations")
            shown = torch.from_numpy(rng.permutation(len(x))[:points])
            yield origin, _Origins(x[shown], y[shown], rng)


def _metrics(summary: pd.DataFrame) -> dict[str, Scalar]:
    metrics: dict[str, Scalar] = {
        "largest_radius": float(summary["radius"].max()),
        "worst_case": "lower bound",
        "substitute": bool(summary["substitutes"].any()),
    }
    for (method, part, origin), rows in summary.groupby(["method", "part", "origin"], sort=False):
        name = f"{method}.signal" if part == "signal" else method
        unmoved, farthest = rows.iloc[0], rows.iloc[-1]
        if part == "whole":
            metrics[f"{name}.interpolates"] = bool(unmoved["interpolating"] == unmoved["repeats"])
            metrics[f"{name}.substitutes"] = int(unmoved["substitutes"])
        metrics[f"{name}.at_{origin}"] = float(unmoved["worst"])
        metrics[f"{name}.worst_near_{origin}"] = float(farthest["worst"])
    return metrics
