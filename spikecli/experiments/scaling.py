"""`experiment=scaling`: the excess risk against n, its exponent, and a verdict on overfitting."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

import pandas as pd

from spikecli.analysis.curves import learning_curve, trend
from spikecli.analysis.known_risks import tempered_limit
from spikecli.analysis.rates import theory_exponent
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Dimension, Index, TwoOrMore, at_most
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar
from spikecli.data import Source, Synthetic
from spikecli.data.tasks import measures_with
from spikecli.experiments import joint_limits
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.sizes import at_size, fit_sizes, is_predictable
from spikecli.experiments.trials import check_deviation, check_trials, measures_of, variants
from spikecli.kernels import Gaussian
from spikecli.methods import Method

_LAST_VALUES = ("interpolates", "bias_squared", "variance", "variance_se", "predicted_risk")
_MOST_PROBES = 1024


@dataclass(frozen=True)
class ScalingExperiment(Experiment):
    """Each of `methods` (label → overrides) in each of `dimensions`, at each of `sizes`.

    Bias² and variance are averaged over the first `exact_points` test inputs. Without a dense
    factor, the variance is estimated from this many `probes`, or left empty for 0. `predict` adds
    the risk that the operator's spectrum predicts. Keys that follow n are set anew at each size.
    """

    sizes: tuple[Annotated[TwoOrMore, at_most(10**8)], ...] = (64, 128, 256, 512, 1024, 2048, 4096)
    methods: dict[str, str | None] = field(default_factory=dict)
    dimensions: tuple[Dimension, ...] = ()
    exact_points: Index = 500
    predict: bool = False
    probes: Index = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.sizes) < 2 or any(a >= b for a, b in pairwise(self.sizes)):
            raise SettingError("sizes", list(self.sizes), "two or more sizes in ascending order")
        if self.probes == 1 or self.probes > _MOST_PROBES:
            allowed = f"0, or from 2, which a standard error needs, to {_MOST_PROBES}"
            raise SettingError("probes", self.probes, allowed)
        if any(a >= b for a, b in pairwise(self.dimensions)):
            raise SettingError("dimensions", list(self.dimensions), "in ascending order")

    def check(self, settings: Settings) -> None:
        measures_of(variants(settings, self.methods))
        curves = self._curves(settings).values()
        for curve in curves:
            joint_limits.require_one_value_for_a_curve(curve)
            check_trials(curve)
            if curve.rules:  # A power is monotone, so what both ends allow holds between them.
                check_trials(at_size(curve, self.sizes[0]))
            check_deviation(curve)
        if self.dimensions and not all(isinstance(source_of(c), Synthetic) for c in curves):
            raise SettingError("experiment.dimensions", list(self.dimensions), "[] for a file")
        if self.predict and not any(is_predictable(source_of(c), method_of(c)) for c in curves):
            raise InputError(
                "experiment.predict=true needs the operator's spectrum, which is known for "
                "task=regress and a ridge or ridgeless kernel estimator: on dataset=sphere, and "
                "for kernel=linear with a linear target on dataset=gaussian or hypercube."
            )

    def run(self, settings: Settings) -> Result:
        curves = self._curves(settings)
        knows_truth = all(isinstance(source_of(own), Synthetic) for own in curves.values())
        measure = measures_of(variants(settings, self.methods)).headline(knows_truth)
        fits, means, rates, laws = {}, {}, {}, {}
        metrics: dict[str, Scalar] = {"measure": measure}
        for key in track(list(curves), "Learning curves"):
            fits[key] = fit_sizes(
                curves[key], self.sizes, self.exact_points, self.predict, self.probes
            )
            followed = fits[key].groupby("n")[list(joint_limits.followed_by(curves[key]))].first()
            means[key] = learning_curve(fits[key], measure).assign(
                **{str(name): values.to_numpy() for name, values in followed.items()}
            )
            found, laws[key] = _summary(curves[key], fits[key], means[key], measure)
            if self.predict and not joint_limits.changes_of(own := curves[key]):
                found["predicted_limit"] = tempered_limit(source_of(own), method_of(own))
            rates[key] = pd.DataFrame([found])
            prefix = self._prefix(*key)
            metrics |= {f"{prefix}{name}": value for name, value in found.items()}
            self._warn_of_gaps(prefix, found, curves[key])
        tables = {"scaling": fits, "curves": means, "rates": rates, "laws": laws}
        stacked = {name: _stack(own) for name, own in tables.items()}
        if stacked["laws"].empty:
            del stacked["laws"]
        return Result(metrics, stacked, {"measure": measure})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.peaks import crosses_peak, draw_peaks
        from spikecli.plots.scaling import draw_scaling

        peak = {"peak": draw_peaks(result)} if crosses_peak(result.tables["scaling"]) else {}
        return draw_scaling(result) | peak

    def _curves(self, settings: Settings) -> dict[tuple[str, int | None], Settings]:
        """The settings of each curve at the largest size, by its label and any fixed dimension."""
        curves = {}
        for label, variant in variants(settings, self.methods).items():
            variant = at_size(variant, self.sizes[-1])
            for own in [variant.vary(f"d={d}") for d in self.dimensions] or [variant]:
                dimension = source_of(own).dimension
                curves[label, None if "d" in own.followed else dimension] = own
        return curves

    def _prefix(self, label: str, d: int | None) -> str:
        is_labelled = any(overrides is not None for overrides in self.methods.values())
        return (f"{label}." if is_labelled else "") + (f"d{d}." if self.dimensions else "")

    def _warn_of_gaps(self, prefix: str, found: dict[str, Scalar], settings: Settings) -> None:
        subject = f"{prefix[:-1]}: " if prefix else ""
        if found["pseudo_inverse_from"] is not None:
            warn(
                f"{subject}At n={found['pseudo_inverse_from']} the kernel matrix is too "
                "ill-conditioned for float64 to reach solver.tol, and fits fall back to the "
                "pseudo-inverse. That is another estimator, so the verdict leaves out this size "
                "and all larger ones. solver.tol=1e-3 still interpolates, and may reach further; "
                "solver=precise computes the interpolant itself."
            )
        is_expected = self.predict and is_predictable(source_of(settings), method_of(settings))
        if is_expected and found["predicted_risk"] is None:
            warn(
                f"{subject}The predicted risk is left empty where float64 does not resolve the "
                "operator's spectrum, or the kernel does not depend on the angle alone. For a "
                "linear model, a spike must be thin, and a hypercube's corners must not meet it."
            )


def _summary(
    settings: Settings, fits: pd.DataFrame, curve: pd.DataFrame, measure: str
) -> tuple[dict[str, Scalar], pd.DataFrame]:
    """The `trend`, with what theory says of it and the values at the largest size behind it."""
    source, changes = source_of(settings), joint_limits.changes_of(settings)
    doubts = list(source.doubts) if isinstance(source, Synthetic) else []
    doubts += joint_limits.doubts_of(changes, fits["n"].max(), source.dimension)
    found, laws = trend(
        fits, measure, "; ".join(doubts), _thinning(source, method_of(settings), changes)
    )
    if changes:
        found["follows"] = joint_limits.in_words(changes)
        if found["verdict"] == "benign":
            caveats = joint_limits.caveats_of(changes, fits)
            found["evidence"] = "; ".join([str(found["evidence"]), *caveats])
    has_one_noise = not joint_limits.changes_noise(changes)
    noise = source.noise_variance if isinstance(source, Synthetic) and has_one_noise else None
    measures = measures_with(measure)
    # The theorems are about one problem and one kernel at all sizes.
    has_theory = noise and source.dimension and measure == measures.excess and not changes
    has_theory = has_theory and isinstance(source, Synthetic) and source.domain.is_regular
    expected = theory_exponent(method_of(settings), source.dimension or 0) if has_theory else None
    last = curve[curve["n"] == found["fitted_to"]].to_dict("records") or [{}]
    bands = (name + end for name in (measure, "risk") for end in ("", "_low", "_high"))
    names = (*bands, measures.train, *_LAST_VALUES, *joint_limits.followed_by(settings))
    found |= {"theory_exponent": expected, "noise_variance": noise}
    found |= {name: last[0].get(name) for name in names}
    return {name: None if pd.isna(value) else value for name, value in found.items()}, laws


def _thinning(source: Source, method: Method, changes: dict) -> float | None:
    """The exponent of gamma at which n spikes keep their total volume, if the inputs crowd."""
    is_growing = "d" in changes and changes["d"].exponent > 0
    if is_growing or not isinstance(source, Synthetic) or source.domain.has_repeats:
        return None
    spike = method.arguments().get("spike")
    # The gamma of a Gaussian spike, and so of an activation's, is a squared width.
    return -(2 if spike is None or isinstance(spike, Gaussian) else 1) / source.dimension


def _stack(tables: dict[tuple[str, int | None], pd.DataFrame]) -> pd.DataFrame:
    first = next(iter(tables.values()))
    rows = [
        {"method": label, "d": d, **row}
        for (label, d), table in tables.items()
        for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["method", "d", *first])
