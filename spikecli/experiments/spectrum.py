"""`experiment=spectrum`: a kernel's eigenvalues, its Sobolev order, and Proposition 5's bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from spikecli.analysis.harmonics import OperatorSpectrum, degree_holding, is_zonal
from spikecli.analysis.known_risks import is_uniform_sphere
from spikecli.analysis.modes import Modes
from spikecli.core.checks import Count, at_most
from spikecli.core.errors import warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import number
from spikecli.data import Synthetic
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import kernel_estimator_of, require_one_target
from spikecli.kernels import Kernel
from spikecli.runs.summaries import summary_of
from spikecli.solvers import Filter, Ridge
from spikecli.solvers.filters import cutoff
from spikecli.study import Case, Study
from spikecli.study.summary import over_repeats

_NAME = "experiment=spectrum"
_RIDGES = 40
# The first eigenvalues of the matrix, which alone are near the operator's, are compared with them.
_COMPARED = 10
# With fewer test points for each training point, the sample of K* makes the bound too low.
_TEST_POINTS_EACH = 4


@dataclass(frozen=True)
class SpectrumExperiment(StudyExperiment):
    """The operator's spectrum is computed up to `degree`, or as far as the matrix's reaches."""

    degree: Annotated[Count, at_most(100_000)] = 256

    takes_measures = False

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        require_one_target(cases[0], _NAME)
        kernel_estimator_of(cases, _NAME)
        return cases

    def analyse(self, study: Study) -> Result:
        method, source = kernel_estimator_of(study.cases, _NAME), study.cases[0].source
        d = source.dimension if is_uniform_sphere(source) else None
        spectra, bounds, repeats, ridges = [], [], [], np.empty(0)
        tables: dict[str, pd.DataFrame] = {}
        for repeat, (_, data) in enumerate(study.datasets()):
            modes = Modes.of(method, data)
            kernel, found = modes.problem.kernel, _of_matrix(modes)
            values = modes.spectrum.values.flip(0).cpu().numpy() / modes.problem.system.n
            spectrum = {"repeat": repeat, "index": np.arange(1, len(values) + 1), "matrix": values}
            spectrum["operator"] = np.nan
            if d is not None and is_zonal(kernel, d):
                degree = max(self.degree, degree_holding(2 * len(values), d))
                expected, degrees, orders = _of_operator(kernel, d, degree, len(values))
                tables.setdefault("degrees", degrees)
                gaps = np.abs(values / expected - 1)[:_COMPARED]
                spectrum["operator"] = expected
                found |= {"leading_gap": float(np.nanmax(gaps)), **orders}
            ridges = ridges if repeat else np.geomspace(*modes.ridge_range(), _RIDGES)
            bounds += [{"repeat": repeat, "ridge": r, **_bound(modes, Ridge(r))} for r in ridges]
            spectra.append(pd.DataFrame(spectrum))
            repeats.append(found)
        if "degrees" not in tables:
            warn(
                "The operator's spectrum and the Sobolev order are left out: they are computed "
                "for dataset=sphere and a kernel that depends on the angle alone."
            )
        metrics = dict.fromkeys(["sobolev_order", "theory_sobolev_order", "leading_gap"])
        metrics |= over_repeats(repeats)
        metrics["noise_variance"] = source.noise_variance if isinstance(source, Synthetic) else None
        tables |= {
            "spectrum": pd.concat(spectra, ignore_index=True),
            "bound": pd.DataFrame(bounds),
            "repeats": pd.DataFrame(repeats).rename_axis("repeat").reset_index(),
        }
        return Result(metrics, tables)

    def summarise(self, result: Result) -> Summary:
        metrics, said = result.metrics, []
        if (order := metrics.get("sobolev_order")) is not None:
            said.append(f"The eigenvalues fall as those of the Sobolev order {number(order)}.")
        variance, bound = (number(metrics[name]) for name in ("variance", "bound"))
        unit = " for noise of variance 1" * (metrics.get("noise_variance") is None)
        said.append(f"The fit's variance{unit} is {variance}, and its lower bound {bound}.")
        names = ["variance", "bound", "sobolev_order", "theory_sobolev_order", "condition_number"]
        draws = len(result.tables["repeats"])
        marks = {
            "draws": draws,
            "substitutes": metrics.get("substitutes", metrics.get("substitute")),
        }
        return summary_of(" ".join(said), metrics | marks, names, headlines=names[:3])

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.spectra import draw_spectrum

        return draw_spectrum(result)


def _of_matrix(modes: Modes) -> dict[str, Scalar]:
    problem, values = modes.problem, modes.spectrum.values
    if dropped := modes.spectrum.dropped(problem.estimator):
        warn(
            "The kernel matrix is too ill-conditioned for float64. The variance and its bound "
            "are those of the pseudo-inverse, and far below the estimator's own."
        )
    if len(problem.data.test) < _TEST_POINTS_EACH * len(values):
        warn(
            f"K* is a mean over fewer than {_TEST_POINTS_EACH} test points for each training "
            "point. The bound still holds, but is lower than Proposition 5's. Use more test points."
        )
    is_regular = float(values[0]) > cutoff(values)
    return {
        **_bound(modes, problem.estimator),
        "condition_number": float(values[-1] / values[0]) if is_regular else None,
        "substitute": bool(dropped),
        "dropped_eigenvalues": dropped,
        **problem.choices,
    }


def _bound(modes: Modes, estimator: Filter) -> dict[str, Scalar]:
    return {"variance": modes.variance(estimator), "bound": modes.variance_bound(estimator)}


def _of_operator(
    kernel: Kernel, d: int, degree: int, count: int
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Scalar]]:
    """The largest eigenvalues, the table `degrees`, and the smooth part's Sobolev order."""
    smooth_part = kernel.smooth_part() or kernel
    whole, smooth = (OperatorSpectrum.of(part, d, degree) for part in (kernel, smooth_part))
    degrees = pd.DataFrame(
        {
            "degree": np.arange(degree + 1),
            "multiplicity": whole.multiplicities,
            "eigenvalue": _resolved(whole.values),
            "smooth": _resolved(smooth.values),
            "rounding": whole.rounding,
        }
    )
    orders: dict[str, Scalar] = {
        "sobolev_order": smooth.sobolev_order(),
        "theory_sobolev_order": smooth_part.sobolev_order(d),
    }
    return _resolved(whole.largest(count)), degrees, orders


def _resolved(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
