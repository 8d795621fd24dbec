"""`experiment=grid`: the error over the spike's height ρ and its bandwidth γ."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from spikecli.activations import RandomFeatures
from spikecli.analysis.grid import Axes, score_grid
from spikecli.analysis.summaries import grid_summary
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.checks import NonNegative, Positive, conform
from spikecli.core.errors import InputError, PseudoInverseWarning, SettingError, warn
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar
from spikecli.data import Source
from spikecli.data.tasks import require_squarable
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.trials import check_trials, measures_of, require_test_rows, variants
from spikecli.methods import Method


@dataclass(frozen=True)
class GridExperiment(Experiment):
    """Every cell sees the same draws. `methods` maps a panel's label to its overrides."""

    rhos: tuple[NonNegative, ...] = (0.01, 0.1, 0.5, 1.0, 10.0, 100.0)
    gammas: tuple[Positive, ...] = (1e-5, 0.001, 0.005, 0.01, 0.05)
    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        measures_of(varied := variants(settings, self.methods))
        for variant in varied.values():
            check_trials(variant)
            cell_methods(variant, self.axes(variant))

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        # One warning below stands for those of all the cells.
        with warnings.catch_warnings(action="ignore", category=PseudoInverseWarning):
            scores = {label: self.scores(variant) for label, variant in varied.items()}
        repeats = pd.concat(scores, names=["method"]).reset_index("method")
        if inexact := int(repeats["substitute"].sum()):
            warn(
                f"In {inexact} of {len(repeats)} fits the kernel matrix is too ill-conditioned for "
                "float64 to solve to solver.tol, so they are the pseudo-inverse's. grid.csv counts "
                "them as substitutes, and the plot marks their cells. solver=precise computes "
                "the estimator itself."
            )
        repeats = repeats.reset_index(drop=True)
        summary = grid_summary(repeats, measures_of(varied))
        return replace(summary, tables=summary.tables | {"repeats": repeats})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.grid import draw_grid

        return {"grid": draw_grid(result)}

    def axes(self, settings: Settings) -> Axes:
        return Axes(
            listed("rho", settings.rho, self.rhos), listed("gamma", settings.gamma, self.gammas)
        )

    def scores(self, settings: Settings) -> pd.DataFrame:
        """A row for each repeat and cell of one panel."""
        return score_sources(settings, self.axes(settings), [source_of(settings)])[0]


def listed(key: str, value: object, values: Sequence[float]) -> tuple[float, ...]:
    """The distinct `values` of `experiment.<key>s`, or `key`'s own if that is a number."""
    number = conform(key, value, NonNegative | Literal["auto"])
    if not values:
        raise SettingError(f"experiment.{key}s", "[]", "a list of one number or more")
    return tuple(dict.fromkeys(values)) if number == "auto" else (number,)


def cell_methods(settings: Settings, axes: Axes) -> dict[tuple[float, float], Method]:
    """The settings' method at each (γ, ρ), if both act on it."""
    method = method_of(settings)
    activation = method.arguments().get("activation")
    if isinstance(smooth := method.arguments().get("smooth"), RandomFeatures):
        activation = smooth.activation if method.arguments()["spike"] is None else None
    if activation is not None:
        has_both = activation.details().get("gamma") is not None
    else:
        spike = method.arguments().get("spike")
        has_both = spike is not None and "bandwidth" in spike.arguments()
    if not has_both:
        raise InputError(
            "A grid needs a spike with a height and a bandwidth. Choose a spiky kernel or "
            "activation, or add spike=laplace, gaussian or matern to a kernel."
        )
    if activation is None:
        return {(gamma, rho): method.replace(rho=rho, gamma=gamma) for gamma, rho in axes.cells}
    return {
        (gamma, rho): method_of(settings.vary(f"rho={rho} gamma={gamma}"))
        for gamma, rho in axes.cells
    }


def score_sources(settings: Settings, axes: Axes, sources: Sequence[Source]) -> list[pd.DataFrame]:
    """For each source, a row for each repeat and cell. The sources differ in their labels alone."""
    methods = cell_methods(settings, axes)
    rows: list[list[dict[str, Scalar]]] = [[] for _ in sources]
    for draw in track(settings.draws(), "Draws"):
        datasets = [source.load(draw) for source in sources]
        require_test_rows(datasets[0], "A grid")
        require_squarable(datasets[0].train.y)
        for own, scored in zip(rows, score_grid(methods, axes, datasets), strict=True):
            own += [{"repeat": draw.repeat, **row} for row in scored]
    return [pd.DataFrame(own) for own in rows]
