"""`experiment=compare`: several methods on the same draws, with intervals."""

from dataclasses import dataclass, field
from itertools import combinations

import pandas as pd

from spikecli.analysis.intervals import mean_interval
from spikecli.analysis.risk import ERRORS
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import trial_tables
from spikecli.experiments.trials import Trial, check_trials, run_trials, variants


@dataclass(frozen=True)
class CompareExperiment(Experiment):
    """`methods` maps a label to the overrides that make that method from the run's settings."""

    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        varied = variants(settings, self.methods)
        for variant in varied.values():
            check_trials(variant)
        for (first, one), (second, other) in combinations(varied.items(), 2):
            if all(part(one) == part(other) for part in (method_of, source_of, Settings.draws)):
                raise InputError(
                    f"The methods {first} and {second} are the same here. If the kernel has no "
                    f"spike, add spike=laplace; or drop one with experiment.methods.{second}=null."
                )

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        return compare({label: run_trials(variant) for label, variant in varied.items()})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_comparison

        return draw_comparison(result)


def compare(trials: dict[str, list[Trial]]) -> Result:
    """The tables `repeats` and `history` with a column `method`, and their summary `compare`.

    The summary has each error's mean, 95% interval and median. `difference` is the excess risk
    (for a file, the test error) less the first method's on the same draw.
    """
    each = {label: trial_tables(own) for label, own in trials.items()}
    tables = {
        name: pd.concat(found, names=["method"]).reset_index("method").reset_index(drop=True)
        for name in ("repeats", "history")
        if (found := {label: own[name] for label, own in each.items() if name in own})
    }
    known = (*ERRORS, "signal_excess_risk")
    errors = [name for name in known if tables["repeats"][name].notna().all()]
    if "test_mse" not in errors:
        raise InputError("A comparison needs test rows: raise dataset.test_fraction above 0.")
    measure = "excess_risk" if "excess_risk" in errors else "test_mse"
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
            f"{label}.{name}": float(repeats[name].mean()) for name in ("train_mse", measure)
        }
    return Result(metrics, {"compare": pd.DataFrame(rows), **tables}, {"measure": measure})
