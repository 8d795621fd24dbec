"""`experiment=noise_profile`: the test error against the share of flipped training labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from spikecli.config.cases import Methods, cases_of, without_flips
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import number
from spikecli.data import Classification, FlipNoise
from spikecli.data.synthetic.noise import Rate
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_different, require_two
from spikecli.runs.summaries import by_prefix, extremes, summary_of
from spikecli.study import Case, Study, summarise
from spikecli.study.summary import Share, shares

_ERROR = Classification.measures.test
_AVERAGED = (Classification.measures.train, _ERROR, "signal_test_error", "flip_auc")


@dataclass(frozen=True)
class NoiseProfileExperiment(StudyExperiment):
    """Each of `methods` (label → overrides) at each of the flip `rates`, on the same draws.

    A rule that memorises has a test error near the rate. A benign one stays level.
    """

    rates: tuple[Rate, ...] = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
    methods: Methods = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_two("rates", self.rates)

    def cases(self, settings: Settings) -> Sequence[Case]:
        return cases_of(settings, self.methods, is_measured=True, fixed=without_flips)

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        if not all(isinstance(case.task, Classification) for case in cases):
            raise InputError(
                "experiment=noise_profile flips class labels, so it needs task=classify."
            )
        require_different(cases)
        return [
            case.at(
                {"rate": rate},
                method=case.method.with_history(False),
                transform=FlipNoise(rate).apply,
            )
            for case in cases
            for rate in sorted(set(self.rates))
        ]

    def analyse(self, study: Study) -> Result:
        records, metrics = study.run(), dict[str, Scalar]()
        profile = summarise(records.table, records.keys, [*_AVERAGED, *records.measured])
        for label, curve in profile.groupby("method", sort=False):
            metrics |= {f"{label}.{name}": value for name, value in _of_curve(curve).items()}
        metrics |= {
            "largest_rate": max(self.rates),
            "substitute": bool(profile["substitutes"].any()),
        }
        tables = {"noise_profile": profile, "repeats": records.table}
        return Result(metrics, tables, {"measure": _ERROR, "measured": "\n".join(records.measured)})

    def summarise(self, result: Result) -> Summary:
        profile = result.tables["noise_profile"]
        # The middle rate: at the last, two classes may have no information left.
        rates = sorted(set(profile["rate"]))
        rate = rates[len(rates) // 2]
        clean = by_prefix(result.metrics, f"clean_{_ERROR}")[["method", f"clean_{_ERROR}"]]
        table = profile[profile["rate"] == rate].merge(clean)
        subject = f"With {number(100.0 * rate)}% of the labels flipped, the"
        sentence = (
            f"{extremes(table, _ERROR, ['method'], subject)} A rule that memorises the noise errs "
            "about as often as labels are flipped, and a benign one keeps its clean test error."
        )
        names = ["train_error", _ERROR, f"clean_{_ERROR}", *result.measured]
        return summary_of(sentence, table, names, ["method"], [_ERROR, "slope"])

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_noise_profile

        return draw_noise_profile(result)


def _of_curve(curve: pd.DataFrame) -> dict[str, Scalar]:
    """One method's metrics, all from fits of the kind that it has at the largest rate."""
    errors, stands_in = curve[_ERROR], shares(curve) == Share.ALL
    is_alike = stands_in == stands_in.iloc[-1]
    has_clean = curve["rate"].iloc[0] == 0 and is_alike.iloc[0]
    return {
        f"clean_{_ERROR}": float(errors.iloc[0]) if has_clean else None,
        _ERROR: float(errors.iloc[-1]),
        "slope": float(np.polyfit(curve["rate"], errors, 1)[0]) if is_alike.all() else None,
        "substitutes": int(curve["substitutes"].iloc[-1]),
    }
