"""`experiment=compare`: several methods on the same draws, with intervals."""

from dataclasses import dataclass, field

import pandas as pd

from spikecli.analysis.intervals import mean_interval
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.data.tasks import Measures
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import trial_tables
from spikecli.experiments.trials import (
    check_trials,
    measures_of,
    require_different,
    run_trials,
    variants,
)


@dataclass(frozen=True)
class CompareExperiment(Experiment):
    """`methods` maps a label to the overrides that make that method from the run's settings."""

    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        varied = variants(settings, self.methods)
        for variant in varied.values():
            check_trials(variant)
        measures_of(varied)
        require_different(varied)

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        each = {label: trial_tables(run_trials(variant)) for label, variant in varied.items()}
        return compare(each, measures_of(varied))

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_comparison

        return draw_comparison(result)


def compare(each: dict[str, dict[str, pd.DataFrame]], measures: Measures) -> Result:
    """Each method's `trial_tables` joined, with a column `method`, and their summary `compare`.

    The summary has each error's mean, 95% interval and median. `difference` is the excess error
    (for a file, the test error) less the first method's on the same draw.
    """
    tables = {
        name: pd.concat(found, names=["method"]).reset_index("method").reset_index(drop=True)
        for name in ("repeats", "history")
        if (found := {label: own[name] for label, own in each.items() if name in own})
    }
    # Beside the measures come those of the signal part, and of each target.
    known = [name for name in tables["repeats"].columns if name.endswith(measures)]
    errors = [name for name in known if tables["repeats"][name].notna().all()]
    if measures.test not in errors:
        raise InputError("A comparison needs test rows: raise dataset.test_fraction above 0.")
    measure = measures.headline(measures.excess in errors)
    baseline = next(iter(each.values()))["repeats"][measure]
    rows, metrics = [], dict[str, Scalar]()
    for label, own in each.items():
        repeats = own["repeats"].assign(difference=lambda table: table[measure] - baseline)
        row = {"method": label, "repeats": len(repeats)}
        row["interpolating"] = int(repeats["interpolates"].sum())
        for name in (*errors, "difference"):
            row |= mean_interval(repeats[name]).named(name)
            row[f"{name}_median"] = float(repeats[name].median())
        rows.append(row)
        metrics |= {
            f"{label}.{name}": float(repeats[name].mean()) for name in (measures.train, measure)
        }
    return Result(metrics, {"compare": pd.DataFrame(rows), **tables}, {"measure": measure})
