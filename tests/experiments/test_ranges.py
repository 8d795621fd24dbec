"""No interval reaches beyond the values that its quantity can take."""

import pandas as pd
import pytest
from scipy import stats

import spikecli
from spikecli.analysis.intervals import mean_interval

pytestmark = pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")

FEW = "n=6 n_test=5 repeats=2"


def ends(table):
    signed = ("difference", "exponent", "test_r2")
    names = [name for name in table if name.endswith(("_low", "_high"))]
    return table[[name for name in names if not name.startswith(signed)]].astype(float)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("experiment=compare", "compare"),
        ("experiment=grid", "grid"),
        ("experiment=robustness experiment.radii=[0.1]", "robustness"),
        ("experiment=compare task=classify", "compare"),
        ("experiment=noise_profile task=classify", "noise_profile"),
        (
            "experiment=scaling task=classify noise=flip noise.rate=0.5 experiment.sizes=[4,6]",
            "curves",
        ),
    ],
)
def test_an_experiments_intervals(line, name):
    found = ends(spikecli.run(*line.split(), *FEW.split()).tables[name])
    if "classify" in line:
        assert found.max(axis=None) == 1
    assert found.min(axis=None) >= 0


@pytest.mark.slow
def test_a_sweeps_intervals_and_those_of_its_plot(cli):
    run = cli("-m kernel=gaussian n=8,9 n_test=50 seed=0,1,2")
    risks = run.table("summary").query("n == 8")["excess_risk"]
    student = stats.ttest_1samp(risks, 0).confidence_interval()
    assert student.low < 0
    for table in (run.table("aggregate"), spikecli.plot(run.path, x="n")[1]):
        assert ends(table).min(axis=None) == 0
        assert table["excess_risk_high"][0] == pytest.approx(student.high)


@pytest.mark.parametrize("name", ["difference", "exponent", "cost", "test_nll", "risk.slope"])
def test_a_signed_quantity_keeps_its_whole_interval(name):
    assert mean_interval(pd.Series([0.1, 0.9])).named(name)[f"{name}_low"] < 0
