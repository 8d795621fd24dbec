"""`experiment=forecast`, or `predict=true`: a learning curve from the spectrum, with no fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pandas as pd

from spikecli.analysis.bands import BandMasses, bands_of, kernel_masses, target_masses
from spikecli.analysis.eigenlearning import Eigenlearning
from spikecli.analysis.harmonics import is_zonal
from spikecli.analysis.known_risks import (
    is_linear_model,
    is_uniform_sphere,
    linear_model_risks,
    linear_problem,
)
from spikecli.config.cases import Methods, case_of, curves_of, without_rows
from spikecli.config.settings import Settings
from spikecli.core.checks import Dimension, Rule, TwoOrMore
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar, Summary, or_none
from spikecli.core.seeds import Draw
from spikecli.data import Regression, Synthetic
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_ascending
from spikecli.experiments.sizes import by_curve, in_dimensions, size_of
from spikecli.kernels import Dirac, Kernel
from spikecli.kernels.features import is_random
from spikecli.methods import KernelMethod, NetworkLimit
from spikecli.methods.kernel import has_bandwidth, spiky_smooth
from spikecli.methods.theory import TheoryActivation
from spikecli.runs.summaries import extremes, summary_of
from spikecli.solvers import Ridge
from spikecli.study import Case, Study

Size = Annotated[TwoOrMore, Rule("at most 1e30", lambda value: value <= 1e30)]

_SIZES = tuple(10**power for power in range(1, 13))
_LAST_VALUES = ("predicted_risk", "bias_squared", "variance", "exponent")


@dataclass(frozen=True)
class ForecastExperiment(StudyExperiment):
    """The eigenlearning estimate for each of `methods` in each of `dimensions`, at each of `sizes`.

    Nothing is sampled or solved. `rho=auto` is the ridge with the least predicted risk, and
    `gamma=auto` a spike of no width. A linear model in high dimension gets its closed forms.
    """

    sizes: tuple[Size, ...] = _SIZES
    methods: Methods = field(default_factory=dict)
    dimensions: tuple[Dimension, ...] = ()

    takes_measures = False
    axes = ("d", "n")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ascending("sizes", self.sizes, least=1)
        require_ascending("dimensions", self.dimensions)

    def cases(self, settings: Settings) -> Sequence[Case]:
        return [
            case_of(without_rows(curve, n), {**labels, "n": n})
            for labels, curve in curves_of(settings, self.methods, self.dimensions)
            for n in self.sizes
        ]

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        planned = [case for case in cases if "n" in case.labels]
        planned += [
            c.at({"n": n}) for c in in_dimensions(cases, self.dimensions) for n in self.sizes
        ]
        for curve in by_curve(planned).values():
            for case in (curve[0], curve[-1]):
                _problem(case)
        return planned

    def analyse(self, study: Study) -> Result:
        tables, metrics = [], dict[str, Scalar]()
        for prefix, cases in track(list(by_curve(study.cases).items()), "Learning curves"):
            table = pd.DataFrame(_rows(cases))
            table["exponent"] = _exponents(table["n"], table["predicted_risk"])
            tables.append(table)
            _warn_of_gaps(prefix, table, is_linear_model(*_problem(cases[-1])))
            metrics |= {prefix + name: value for name, value in _summary(cases[-1], table).items()}
        return Result(metrics, {"forecast": pd.concat(tables, ignore_index=True)})

    def summarise(self, result: Result) -> Summary:
        table = result.tables["forecast"]
        known = table.dropna(subset="predicted_risk")
        # A d that follows n tells no curves apart, and it differs only between sizes.
        keys = ["method", "d"] if table.duplicated(["method", "n"]).any() else ["method"]
        last = (known if len(known) else table).groupby(keys, sort=False).tail(1)
        subject = "Nothing was fitted. At the last n that the spectrum resolves, the"
        sentence = extremes(last, "predicted_risk", keys, subject)
        names = ["predicted_risk", "exponent"]
        return summary_of(sentence, last, ["n", *names, "bias_squared", "variance"], keys, names)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.scaling import draw_forecast

        return draw_forecast(result)


def _problem(case: Case) -> tuple[Synthetic, KernelMethod]:
    """The case's data, and its method as kernel regression."""
    source, method, n = case.source, case.method, size_of(case)
    case.check()
    if is_linear_model(source, method):
        assert isinstance(source, Synthetic)
        assert isinstance(method, KernelMethod)
        if method.spike is not None and method.gamma != "auto":
            raise SettingError("gamma", method.gamma, "auto, for the forecast of a linear model")
        return source, method
    is_sphere = is_uniform_sphere(source)
    if not (isinstance(source, Synthetic) and is_sphere and isinstance(source.task, Regression)):
        raise InputError(
            "predict=true and experiment=forecast need the operator's spectrum, which is known "
            "with task=regress: on dataset=sphere, and for kernel=linear with a linear target on "
            "dataset=gaussian or hypercube, with no shift and no dataset.ambient."
        )
    if isinstance(method, NetworkLimit):
        if isinstance(method.activation, TheoryActivation):
            layers = method.depth, method.spike_layers
            method = method.replace(activation=method.activation.at(n, source.dimension, *layers))
        method = KernelMethod(method.kernel(source.load(Draw())), estimator=Ridge(method.ridge))
    if not (isinstance(method, KernelMethod) and isinstance(method.estimator, Ridge)):
        raise InputError(
            "predict=true and experiment=forecast predict ridge regression and interpolation. "
            "Choose estimator=ridgeless or ridge, or for an activation, estimator=network_limit."
        )
    if rule := method.bandwidth_rule:
        raise SettingError("kernel.bandwidth", rule, "a number, since a forecast has no data")
    if method.scales is not None:
        raise SettingError("kernel.scales", method.scales, "null, so that the spectrum is known")
    for kernel in filter(None, (method.smooth, method.spike)):
        if is_random(kernel) or not is_zonal(kernel, source.dimension):
            raise InputError(
                f"{type(kernel).__name__} does not depend on the angle alone, so its spectrum "
                "on the sphere is not known. experiment=scaling measures its learning curve."
            )
    return source, method


def _rows(cases: Sequence[Case]) -> Iterator[dict[str, Scalar]]:
    targets: dict[str, BandMasses] = {}
    for case in cases:
        (source, method), n = _problem(case), size_of(case)
        if is_linear_model(source, method):
            row = _linear_row(source, method, n)
        else:
            if (name := repr([source.domain, source.target.arguments()])) not in targets:
                source.load(Draw())  # It checks the target and the noise of a user.
                targets[name] = target_masses(source.target, source.dimension)
            row = _row(source, method, targets[name], n)
        yield {"method": case.name, **row, **{key: rule.value for key, rule in case.scaled.items()}}


def _row(
    source: Synthetic, method: KernelMethod, target: BandMasses, n: int
) -> dict[str, float | None]:
    d, rho, gamma, spike = source.dimension, None, None, method.spike

    def problem_of(kernel: Kernel) -> Eigenlearning:
        noise = source.noise_variance or 0.0
        return Eigenlearning(bands_of(d).counts, kernel_masses(kernel, d), target, noise)

    if method.uses_rho:
        rho = method.theory.rho(n, method.smooth, d) if method.rho == "theory" else method.rho
    if rho == "auto":
        rho = problem_of(method.smooth).best_ridge(n)
    if spike is not None and has_bandwidth(spike):
        if method.gamma == "auto":
            spike = Dirac()
        else:
            gamma = method.theory.gamma(n, spike, d) if method.gamma == "theory" else method.gamma
    ridge = (rho or 0.0) if method.rho_is_ridge else method.estimator.ridge
    parts = problem_of(spiky_smooth(method.smooth, spike, rho, gamma)).parts(n, ridge)
    chosen = {"rho": rho, "gamma": gamma, "ridge": ridge}
    return {"d": d, "n": float(n), "predicted_risk": parts.risk, **parts._asdict(), **chosen}


def _linear_row(source: Synthetic, method: KernelMethod, n: int) -> dict[str, float | None]:
    d, rho = source.dimension, method.rho if method.uses_rho else None
    if rho == "theory":
        rho = method.theory.rho(n, method.smooth, d)
    elif rho == "auto":
        rho = linear_problem(source).best_ridge(n)
    ridge = (rho or 0.0) if method.rho_is_ridge else method.estimator.ridge
    risks = linear_model_risks(source, n, ridge, 0.0 if method.rho_is_ridge else rho or 0.0)
    finite = {name: risk if risk < math.inf else math.nan for name, risk in risks.items()}
    return {"d": d, "n": float(n), **finite, "rho": rho, "gamma": None, "ridge": ridge}


def _exponents(sizes: pd.Series, risks: pd.Series) -> np.ndarray:
    """The slope in log–log from the size before."""
    return np.r_[math.nan, np.diff(np.log(risks.where(risks > 0))) / np.diff(np.log(sizes))]


def _summary(case: Case, table: pd.DataFrame) -> dict[str, Scalar]:
    """The values at the largest size that has a prediction, and what a theorem says of them."""
    source, method = _problem(case)
    last, *_ = table.dropna(subset="predicted_risk").tail(1).to_dict("records") or [{}]
    has_theory = source.noise_variance and not case.scaled
    found = {
        "predicted_to": last.get("n"),
        **{name: last.get(name) for name in _LAST_VALUES},
        "theory_exponent": method.risk_exponent(source.dimension) if has_theory else None,
        "noise_variance": source.noise_variance,
    }
    return {name: or_none(value) for name, value in found.items()}


def _warn_of_gaps(prefix: str, table: pd.DataFrame, is_linear: bool) -> None:
    subject, has_variance = f"{prefix[:-1]}: " if prefix else "", table["variance"].notna()
    if not has_variance.all():
        cause = (
            "the mean is infinite, as at n = d, or a spike meets a hypercube's repeated corners"
            if is_linear
            else "it needs eigenvalues that float64 does not resolve, or is infinite"
        )
        first = table["n"][~has_variance].min()
        warn(f"{subject}The prediction is left empty at n={first:.4g}, and wherever else {cause}.")
    if (lacks_bias := has_variance & table["bias_squared"].isna()).any():
        warn(
            f"{subject}From n={table['n'][lacks_bias].min():.4g} on only the variance is "
            "predicted. The bias would need the target beyond degree 128, where its measurement "
            "ends. target=sobolev and linear are known at all degrees."
        )
