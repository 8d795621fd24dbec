"""The study: its one loop, its use from a notebook, and the pieces that a user adds to it."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import spikecli
from spikecli.activations import ReLU
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import Classification, FlipNoise, GaussianNoise, Linear, Sphere, Synthetic
from spikecli.experiments.compare import CompareExperiment
from spikecli.experiments.fit import FitExperiment
from spikecli.experiments.forecast import ForecastExperiment
from spikecli.experiments.grid import GridExperiment
from spikecli.experiments.noise_profile import NoiseProfileExperiment
from spikecli.experiments.path import PathExperiment
from spikecli.experiments.scaling import ScalingExperiment
from spikecli.kernels import Laplace
from spikecli.methods import KernelMethod, Nearest, NetworkMethod
from spikecli.networks import GD
from spikecli.solvers import Ridgeless
from spikecli.study import Case, Measure, Study

SOURCE = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=16, n_test=20)
SPIKY = KernelMethod(Laplace(), Laplace(), rho=1.0, estimator=Ridgeless())
SAME = "d=2 n_test=20 repeats=2"

PIECES = """
from dataclasses import dataclass

import torch

from spikecli.core.result import Result
from spikecli.experiments.base import StudyExperiment
from spikecli.solvers import Filter
from spikecli.study import Measure, summarise


@dataclass(frozen=True)
class PowerRisk(Measure):
    p: float = 1

    def __call__(self, trial, case):
        misses = trial.predictions.whole - trial.data.test.truth
        return {f"l{self.p:g}_risk": misses.abs().pow(self.p).mean()}


@dataclass(frozen=True)
class Cutoff(Filter):
    level: float = 0.1

    def gain(self, mu, n):
        return torch.where(mu > self.level, 1 / mu, 0.0)


class Summary(StudyExperiment):
    def analyse(self, study):
        records = study.run()
        return Result({}, {"means": summarise(records.table, records.keys, records.measured)})
"""
OPTIONS = {
    "measure/mean_miss": "PowerRisk",
    "estimator/cut": "Cutoff",
    "experiment/means": "Summary",
}


@pytest.fixture
def mine(cli):
    """A command with a measure, an estimator and an experiment from outside the package."""
    for option, name in OPTIONS.items():
        (path := Path(f"mine/{option}.yaml")).parent.mkdir(parents=True)
        path.write_text(f"_target_: study_pieces.{name}\n")
    Path("mine/study_pieces.py").write_text(PIECES)
    common = f"--config-dir mine {SAME} rho=1 measures=[mean_miss]"
    return lambda line, plots=False: cli(f"{line} {common}", plots)


def mean_misses(method, n=16):
    draws = [SOURCE.replace(n=n).load(Draw(0, repeat)) for repeat in range(2)]
    misses = [method.fit(data).model.predict(data.test.inputs) - data.test.truth for data in draws]
    return float(torch.cat(misses).abs().mean())


@pytest.mark.slow
def test_a_measure_from_outside_is_fitted_compared_and_rerun(mine, cli):
    fit = mine("n=16")
    assert fit.metrics["l1_risk"] == pytest.approx(mean_misses(SPIKY))
    assert cli(f"experiment=rerun source={fit.path} --config-dir mine").metrics["reproduced"]
    compared = mine("n=16 experiment=compare experiment.measure=l1_risk")
    table = compared.table("compare").set_index("method")
    assert compared.metrics["plain.l1_risk"] == pytest.approx(mean_misses(KernelMethod(Laplace())))
    assert list(table["difference"]) == pytest.approx(
        list(table["l1_risk"] - table["l1_risk"]["ridge"])
    )


@pytest.mark.slow
def test_a_measure_from_outside_is_judged_swept_and_plotted(mine):
    scaling = mine("experiment=scaling experiment.sizes=[8,16,32] experiment.measure=l1_risk", True)
    assert (scaling.metrics["measure"], scaling.table("curves")["exact"].any()) == (
        "l1_risk",
        False,
    )
    assert scaling.metrics["risk"] == pytest.approx(mean_misses(SPIKY, 32))
    assert (scaling.path / "plots/measures.png").exists()
    sweep = mine("-m n=8,16")
    expected = [mean_misses(SPIKY, n) for n in (8, 16)]
    assert list(sweep.table("aggregate")["l1_risk"]) == pytest.approx(expected)
    assert list(spikecli.plot(sweep.path, x="n", y="l1_risk")[1]["l1_risk"]) == pytest.approx(
        expected
    )


def test_an_estimator_and_an_experiment_from_outside(mine):
    run = mine("n=16 kernel=laplace estimator=cut experiment=means")
    from study_pieces import Cutoff

    expected = mean_misses(KernelMethod(Laplace(), estimator=Cutoff()))
    assert run.table("means")["l1_risk"].item() == pytest.approx(expected)


@pytest.mark.slow
def test_a_measure_that_is_not_there_is_named(mine, cli):
    assert "calibration" in cli("measures=[absent]").err
    assert "l1_risk" in mine("n=16 experiment=compare experiment.measure=l2_risk").err
    assert "has no effect" in mine("n=16 experiment=path experiment.points=2").err


@dataclass(frozen=True)
class Gives(Measure):
    value: object

    def __call__(self, trial, case):
        return self.value


@pytest.mark.parametrize(
    ("value", "words"),
    [(1.0, "in a dictionary"), ({"test_mse": 0}, "another column"), ({"a": [1, 2]}, "one number")],
)
def test_a_measure_gives_numbers_under_names_of_its_own(value, words):
    with pytest.raises(InputError, match=words):
        Study([Case(SOURCE, Nearest())], measures=[Gives(value)]).run()


def test_each_draw_is_loaded_once_and_networks_are_fitted_side_by_side(monkeypatch):
    loads, batches, load, fit_all = [], [], Synthetic.load, NetworkMethod.fit_all
    monkeypatch.setattr(
        Synthetic, "load", lambda source, draw: loads.append(draw) or load(source, draw)
    )
    monkeypatch.setattr(
        NetworkMethod,
        "fit_all",
        lambda method, data: batches.append(len(data)) or fit_all(method, data),
    )
    methods = {"spiky": SPIKY, "net": NetworkMethod(ReLU(), GD(epochs=1), 4), "near": Nearest()}
    cases = [Case(SOURCE.replace(), method, {"method": name}) for name, method in methods.items()]
    records = Study(cases, repeats=3).run()
    assert (loads, batches) == ([Draw(0, repeat) for repeat in range(3)], [3])
    assert list(records.table["method"]) == [name for name in methods for _ in range(3)]
    assert set(records.tables["history"]["method"]) == {"net"}


@dataclass(frozen=True)
class Counted(CompareExperiment):
    def run(self, settings):
        result = super().run(settings)
        return replace(result, metrics=result.metrics | {"fits": len(result.tables["repeats"])})


def test_a_job_calls_the_run_that_a_subclass_defines():
    work = Counted().prepare(Settings.compose("n=10", "n_test=5", "rho=1", "repeats=2"))
    assert work().metrics["fits"] == 2


def test_two_cases_need_two_labels():
    with pytest.raises(InputError, match="labels of its own"):
        Study([Case(SOURCE, SPIKY), Case(SOURCE, Nearest())])


PAIR = {"spiky": SPIKY, "near": Nearest()}
LISTED = "+experiment.methods.near='estimator=nearest' experiment.methods.plain=null"


@pytest.mark.parametrize(
    ("experiment", "methods", "line", "table"),
    [
        (FitExperiment(), {"fit": SPIKY}, "n=16 rho=1", "predictions"),
        (
            CompareExperiment(),
            PAIR,
            f"experiment=compare n=16 rho=1 {LISTED} experiment.methods.ridge=null",
            "compare",
        ),
        (
            ScalingExperiment((8, 16), dimensions=(2, 3)),
            {"fit": SPIKY},
            "experiment=scaling rho=1 experiment.sizes=[8,16] experiment.dimensions=[2,3]",
            "curves",
        ),
        (
            ForecastExperiment((10, 100)),
            {"fit": SPIKY},
            "experiment=forecast rho=1 experiment.sizes=[10,100]",
            "forecast",
        ),
        (
            GridExperiment((1, 2), (0.1,)),
            {"fit": SPIKY},
            "experiment=grid n=16 experiment.rhos=[1,2] experiment.gammas=[0.1]",
            "grid",
        ),
        (
            PathExperiment(3),
            {"fit": SPIKY},
            "experiment=path n=16 rho=1 experiment.points=3",
            "path",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.* has no effect")
def test_an_experiment_on_objects_gives_the_commands_table(experiment, methods, line, table):
    found = experiment.run(Study.of(SOURCE, methods, repeats=2)).tables[table]
    pd.testing.assert_frame_equal(found, spikecli.run(*f"{line} {SAME}".split()).tables[table])


@pytest.mark.slow
def test_a_noise_profile_flips_the_labels_of_its_cases():
    source = SOURCE.replace(task=Classification(), noise=FlipNoise(0))
    result = NoiseProfileExperiment((0, 0.5)).run(Study.of(source, {"near": Nearest()}))
    flipped = source.replace(noise=FlipNoise(0.5))
    alone = Study.of(flipped, {"near": Nearest()}).run().table["test_error"].item()
    assert result.metrics["near.test_error"] == alone > result.metrics["near.clean_test_error"]
