"""`experiment=scaling`: a risk against n, its exponent, and a verdict on overfitting."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import pandas as pd

from spikecli.analysis.bias_variance import Decomposed
from spikecli.analysis.known_risks import is_predictable, tempered_limit
from spikecli.config.cases import Methods, at_size, case_of, curves_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Dimension, Index, TwoOrMore, at_most
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.result import Result, Scalar, Summary, or_none
from spikecli.data import Regression
from spikecli.experiments import joint_limits
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_ascending
from spikecli.experiments.sizes import by_curve, fit_sizes, in_dimensions, resized, sizes_for
from spikecli.experiments.summaries.scaling import summarise_scaling
from spikecli.kernels import Gaussian
from spikecli.study import Case, Study
from spikecli.study.curves import learning_curve, trend

_LAST_VALUES = ("interpolates", "bias_squared", "variance", "variance_se", "predicted_risk")
_MOST_PROBES = 1024


@dataclass(frozen=True)
class ScalingExperiment(StudyExperiment):
    """Each of `methods` (label → overrides) in each of `dimensions`, at each of `sizes`.

    Bias² and variance are averaged over the first `exact_points` test inputs. Without a dense
    factor, the variance is estimated from this many `probes`, or left empty for 0. `predict` adds
    the risk that the operator's spectrum predicts. Keys that follow n are set anew at each size.
    The verdict is on `measure`: by default the excess error, or for a file the test error.
    """

    sizes: tuple[Annotated[TwoOrMore, at_most(10**8)], ...] = (64, 128, 256, 512, 1024, 2048, 4096)
    methods: Methods = field(default_factory=dict)
    dimensions: tuple[Dimension, ...] = ()
    exact_points: Index = 500
    predict: bool = False
    probes: Index = 0
    measure: str | None = None

    axes = ("d", "n")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ascending("sizes", self.sizes, least=2)
        require_ascending("dimensions", self.dimensions)
        if self.probes == 1 or self.probes > _MOST_PROBES:
            allowed = f"0, or from 2, which a standard error needs, to {_MOST_PROBES}"
            raise SettingError("probes", self.probes, allowed)

    def cases(self, settings: Settings) -> Sequence[Case]:
        return [
            resized(case_of(at_size(curve, n), labels, is_measured=True), n)
            for labels, curve in curves_of(settings, self.methods, self.dimensions)
            for n in sizes_for(case_of(at_size(curve, self.sizes[-1])), self.sizes)
        ]

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        if self.dimensions and not all(case.synthetic for case in cases):
            raise SettingError("experiment.dimensions", list(self.dimensions), "[] for a file")
        if self.predict and not any(is_predictable(case.source, case.method) for case in cases):
            raise InputError(
                "experiment.predict=true needs the operator's spectrum, which is known for "
                "task=regress and a ridge or ridgeless kernel estimator: on dataset=sphere, and "
                "for kernel=linear with a linear target on dataset=gaussian or hypercube. There "
                "must be no shift and no dataset.ambient."
            )
        return [case for case in cases if "n" in case.labels] + [
            resized(case, n)
            for case in in_dimensions(cases, self.dimensions)
            for n in sizes_for(case, self.sizes)
        ]

    def analyse(self, study: Study) -> Result:
        errors = study.cases[0].task.measures
        decomposed = replace(study, cases=[self._decomposed(case) for case in study.cases])
        records = fit_sizes(decomposed, self.measure, self.predict)
        headline = errors.headline(bool(records.table[errors.excess].notna().all()))
        measure, metrics = self.measure or headline, dict[str, Scalar]()
        others = [name for name in dict.fromkeys([headline, *records.measured]) if name != measure]
        tables: dict[str, list[dict]] = {"scaling": [], "curves": [], "rates": [], "laws": []}
        for prefix, cases in by_curve(study.cases).items():
            case, rows = cases[-1], records.rows_of(cases)
            fits = pd.DataFrame(rows).drop(columns="n_train")
            curve = learning_curve(fits, measure, others, list(case.scaled))
            found, laws = self._verdict(case, fits, curve, measure, others)
            self._warn_of_gaps(prefix, found, case)
            metrics |= {f"{prefix}{name}": value for name, value in found.items()}
            first = {
                "method": case.name,
                "d": None if "d" in case.scaled else case.source.dimension,
            }
            for name, table in zip(tables, (fits, curve, pd.DataFrame([found]), laws), strict=True):
                tables[name] += [first | row for row in table.to_dict("records")]
        stacked = {name: pd.DataFrame(rows) for name, rows in tables.items() if rows}
        labels = {"measure": measure, "measured": "\n".join(records.measured)}
        return Result({"measure": measure} | metrics, stacked, labels)

    def summarise(self, result: Result) -> Summary:
        return summarise_scaling(result)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.scaling import draw_scaling

        return draw_scaling(result)

    def _decomposed(self, case: Case) -> Case:
        """The case with bias² and variance among its fits' details, where those can be had."""
        source, method = case.synthetic, case.method
        is_exact = source and isinstance(case.task, Regression) and not source.doubts
        if not (source and is_exact and self.exact_points and method.is_linear):
            return case
        if (is_dense := method.factorises(source.n)) or self.probes:
            probes = 0 if is_dense else self.probes
            return replace(case, method=Decomposed(method, self.exact_points, probes))
        first = min(n for n in (*self.sizes, source.n) if not method.factorises(n))
        warn(
            f"Bias² and variance are left empty from n={first:,} on, where they would need "
            "a dense factorisation. experiment.probes=8 estimates them without one, and "
            "experiment.exact_points=0 skips them."
        )
        return case

    def _verdict(
        self, case: Case, fits: pd.DataFrame, curve: pd.DataFrame, measure: str, others: list[str]
    ) -> tuple[dict[str, Scalar], pd.DataFrame]:
        """The `trend`, with what theory says of it and the values at the largest size behind it."""
        source, changes, errors = case.synthetic, joint_limits.changes_of(case), case.task.measures
        objections = list(source.doubts) if source else []
        if source and source.extrapolates:
            objections.append("test inputs lie off the training domain, where no n determines f*")
        objections += joint_limits.objections_to(changes, fits["n"].max(), case.source.dimension)
        found, laws = trend(fits, measure, "; ".join(objections), _thinning(case), _narrows(case))
        if changes:
            found["follows"] = ", ".join(f"{key} = {rule.formula}" for key, rule in changes.items())
            if found["verdict"] == "benign":
                caveats = joint_limits.caveats_of(changes, fits)
                found["evidence"] = "; ".join([str(found["evidence"]), *caveats])
        noise = (
            source.noise_variance if source and not joint_limits.changes_noise(changes) else None
        )
        found |= {"theory_exponent": None, "noise_variance": noise}
        # The theorems are about one problem and one kernel at all sizes.
        if source and noise and source.is_regular and measure == errors.excess and not changes:
            found["theory_exponent"] = case.method.risk_exponent(source.dimension)
        last, *_ = curve[curve["n"] == found["fitted_to"]].to_dict("records") or [{}]
        bands = (name + end for name in (measure, "risk", *others) for end in ("", "_low", "_high"))
        found |= {
            name: last.get(name) for name in (*bands, errors.train, *_LAST_VALUES, *case.scaled)
        }
        if self.predict and not changes:
            found["predicted_limit"] = tempered_limit(case.source, case.method)
        return {name: or_none(value) for name, value in found.items()}, laws

    def _warn_of_gaps(self, prefix: str, found: dict[str, Scalar], case: Case) -> None:
        subject = f"{prefix[:-1]}: " if prefix else ""
        if found["pseudo_inverse_from"] is not None:
            warn(
                f"{subject}At n={found['pseudo_inverse_from']} the kernel matrix is too "
                "ill-conditioned for float64 to reach solver.tol, and fits fall back to the "
                "pseudo-inverse. That is another estimator, so the verdict leaves out this size "
                "and all larger ones. solver.tol=1e-3 still interpolates, and may reach further; "
                "solver=precise computes the interpolant itself."
            )
        is_expected = self.predict and is_predictable(case.source, case.method)
        if is_expected and found["predicted_risk"] is None:
            warn(
                f"{subject}The predicted risk is left empty where float64 does not resolve the "
                "operator's spectrum, or the kernel does not depend on the angle alone. For a "
                "linear model, a spike must be thin, and a hypercube's corners must not meet it."
            )


def _thinning(case: Case, part: str = "spike") -> float | None:
    """The exponent of a part's bandwidth at which n bumps keep their volume, if inputs crowd."""
    method = case.method.arguments().get("interpolant", case.method)
    source, spike = case.synthetic, method.arguments().get(part)
    if not source or source.domain.has_repeats or joint_limits.growth_of_d(case.scaled) > 0:
        return None
    # The gamma of a Gaussian spike, and so of an activation's, is a squared width.
    return -(2 if spike is None or isinstance(spike, Gaussian) else 1) / source.domain.dimension


def _narrows(case: Case) -> bool:
    rule, thinning = case.scaled.get("kernel.bandwidth"), _thinning(case, "smooth")
    return rule is not None and thinning is not None and rule.exponent <= thinning + 1e-9
