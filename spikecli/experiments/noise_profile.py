"""`experiment=noise_profile`: the test error against the share of flipped training labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from spikecli.analysis.intervals import mean_interval
from spikecli.analysis.substitutes import Share, shares
from spikecli.config.parts import flips_labels, method_of, source_of, task_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SettingError
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar
from spikecli.data import Classification, FlipNoise
from spikecli.data.noise import Rate
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import intervals_by
from spikecli.experiments.trials import (
    check_trials,
    require_different,
    require_test_rows,
    trials_on,
    variants,
)
from spikecli.methods import ModuleMethod, NetworkMethod

_MEASURES = Classification.measures
_AVERAGED = (_MEASURES.train, _MEASURES.test, "signal_test_error", "flip_auc")


@dataclass(frozen=True)
class NoiseProfileExperiment(Experiment):
    """Each of `methods` (label → overrides) at each of the flip `rates`, on the same draws.

    A rule that memorises has a test error near the rate. A benign one stays level.
    """

    rates: tuple[Rate, ...] = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
    methods: dict[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.rates)) < 2:
            raise SettingError("rates", list(self.rates), "a list of two different rates or more")

    def check(self, settings: Settings) -> None:
        varied = self._clean_variants(settings)
        for variant in varied.values():
            check_trials(variant)
        require_different(varied)

    def run(self, settings: Settings) -> Result:
        varied = self._clean_variants(settings)
        repeats = pd.DataFrame(
            {"method": label, **row}
            for label in track(list(varied), "Methods")
            for row in self._measure(varied[label])
        )
        profile = intervals_by(repeats, ["method", "rate"], dict.fromkeys(_AVERAGED, mean_interval))
        metrics: dict[str, Scalar] = {}
        for label, own in profile.groupby("method", sort=False):
            metrics |= {f"{label}.{name}": value for name, value in _of_curve(own).items()}
        metrics |= {
            "largest_rate": max(self.rates),
            "substitute": bool(repeats["substitute"].any()),
        }
        tables = {"noise_profile": profile, "repeats": repeats}
        return Result(metrics, tables, {"measure": _MEASURES.test})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.noise_profile import draw_noise_profile

        return {"noise_profile": draw_noise_profile(result)}

    def _clean_variants(self, settings: Settings) -> dict[str, Settings]:
        """Each method's settings without flips, so that its data are read once for all rates."""
        clean = {}
        for label, variant in variants(settings, self.methods).items():
            if not isinstance(task_of(variant), Classification):
                raise InputError(
                    "experiment=noise_profile flips class labels, so it needs task=classify."
                )
            choice = "" if flips_labels(variant) else "noise=flip"
            clean[label] = variant.vary(f"{choice} noise.rate=0")
        return clean

    def _measure(self, settings: Settings) -> Iterator[dict[str, Scalar]]:
        source, method = source_of(settings), method_of(settings)
        if isinstance(method, NetworkMethod | ModuleMethod):
            method = method.replace(history=False)
        cases = list(product(sorted(set(self.rates)), settings.draws()))
        for rate, draw in track(cases, "Rates and repeats"):
            data = FlipNoise(rate).apply(source.load(draw))
            require_test_rows(data, "A noise profile")
            yield {"rate": rate, "repeat": draw.repeat, **trials_on([data], method)[0].metrics}


def _of_curve(curve: pd.DataFrame) -> dict[str, Scalar]:
    """One method's metrics, all from fits of the kind that it has at the largest rate."""
    errors, stands_in = curve[_MEASURES.test], shares(curve) == Share.ALL
    is_alike = stands_in == stands_in.iloc[-1]
    has_clean = curve["rate"].iloc[0] == 0 and is_alike.iloc[0]
    return {
        f"clean_{_MEASURES.test}": float(errors.iloc[0]) if has_clean else None,
        _MEASURES.test: float(errors.iloc[-1]),
        "slope": float(np.polyfit(curve["rate"], errors, 1)[0]) if is_alike.all() else None,
        "substitutes": int(curve["substitutes"].iloc[-1]),
    }
