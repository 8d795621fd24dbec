"""`experiment=grid`: the error over the spike's height ρ and its bandwidth γ."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

import pandas as pd

from spikecli.config.cases import Methods, case_of, variants
from spikecli.config.settings import Settings
from spikecli.core.checks import NonNegative, Positive, conform
from spikecli.core.errors import InputError, PseudoInverseWarning, SettingError, warn
from spikecli.core.result import Result, Summary
from spikecli.core.words import counted
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import activation_in
from spikecli.methods import MaxMargin, Method
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Study
from spikecli.study.comparisons import CELL, best_cells, grid_summary
from spikecli.study.grid import score_grids


@dataclass(frozen=True)
class GridExperiment(StudyExperiment):
    """Every cell sees the same draws. `methods` maps a panel's label to its overrides."""

    rhos: tuple[NonNegative, ...] = (0.01, 0.1, 0.5, 1.0, 10.0, 100.0)
    gammas: tuple[Positive, ...] = (1e-5, 0.001, 0.005, 0.01, 0.05)
    methods: Methods = field(default_factory=dict)

    takes_measures = False
    axes = ("gamma", "rho")

    def cases(self, settings: Settings) -> Sequence[Case]:
        cases = []
        for label, variant in variants(settings, self.methods).items():
            case = case_of(variant, {"method": label})
            _require_spike(case.method)
            for gamma, rho in self._cells(variant.take("gamma"), variant.take("rho")):
                if activation_in(case.method):  # It may be induced by a kernel that has the spike.
                    cell = case_of(variant.vary(f"rho={rho} gamma={gamma}")).method
                else:
                    cell = _with_spike(case.method, gamma, rho)
                cases.append(case.at({"gamma": gamma, "rho": rho}, method=cell))
        return cases

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        return [case for case in cases if "rho" in case.labels] + [
            case.at({"gamma": gamma, "rho": rho}, method=_with_spike(case.method, gamma, rho))
            for case in cases
            if "rho" not in case.labels
            for gamma, rho in self._cells("auto", "auto")
        ]

    def analyse(self, study: Study) -> Result:
        # One warning below stands for those of all the cells.
        with warnings.catch_warnings(action="ignore", category=PseudoInverseWarning):
            repeats = self.scores(study)
        if inexact := int(repeats["substitute"].sum()):
            warn(
                f"In {inexact} of {len(repeats)} fits the kernel matrix is too ill-conditioned for "
                "float64 to solve to solver.tol, so they are the pseudo-inverse's. grid.csv counts "
                "them as substitutes, and the plot marks their cells. solver=precise computes "
                "the estimator itself."
            )
        summary = grid_summary(repeats, study.cases[0].task.measures)
        return replace(summary, tables=summary.tables | {"repeats": repeats})

    def scores(self, study: Study) -> pd.DataFrame:
        """A row for each panel, repeat and cell."""
        return score_grids([study])[0]

    def summarise(self, result: Result) -> Summary:
        grid, median = result.tables["grid"], f"{result.labels['measure']}_median"
        best = best_cells(grid, result.labels["measure"])
        spread = extremes(grid, median, CELL, f"Over {counted(len(grid), 'cell')}, the")
        names = ["rho", "gamma", median, result.labels["measure"]]
        sentence, headlines = (
            f"{spread} The table has the best cell.",
            [f"best_{n}" for n in names[2::-1]],
        )
        return summary_of(sentence, best, names, ["method"], headlines)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.heatmap import draw_grid

        return {"grid": draw_grid(result)}

    def _cells(self, gamma: object, rho: object) -> list[tuple[float, float]]:
        return list(product(listed("gamma", gamma, self.gammas), listed("rho", rho, self.rhos)))


def listed(key: str, value: object, values: Sequence[float]) -> tuple[float, ...]:
    """The distinct `values` of `experiment.<key>s`, or `key`'s own if that is a number."""
    number = conform(key, value, NonNegative | Literal["auto"])
    if not values:
        raise SettingError(f"experiment.{key}s", "[]", "a list of one number or more")
    return tuple(dict.fromkeys(values)) if number == "auto" else (number,)


def _with_spike(method: Method, gamma: float, rho: float) -> Method:
    if isinstance(method, MaxMargin):
        return method.replace(interpolant=_with_spike(method.interpolant, gamma, rho))
    _require_spike(method)
    if not (activation := activation_in(method)):
        return method.replace(gamma=gamma, rho=rho)
    if "activation" not in method.arguments() or "gamma" not in activation.arguments():
        raise InputError("Give this grid a case for each cell, with the labels gamma and rho.")
    return method.replace(activation=activation.replace(gamma=gamma, rho=rho))


def _require_spike(method: Method) -> None:
    method = method.arguments().get("interpolant", method)
    spike, activation = method.arguments().get("spike"), activation_in(method)
    width = activation.details().get("gamma") if activation else getattr(spike, "bandwidth", None)
    if width is None:
        raise InputError(
            "A grid needs a spike with a height and a bandwidth. Choose a spiky kernel or "
            "activation, or add spike=laplace, gaussian or matern to a kernel."
        )
