"""Keys that follow n give the runs that their numbers give, and record those numbers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.config.data import source_of
from spikecli.config.following import Power
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Count
from spikecli.core.errors import InputError
from spikecli.experiments.job import check_job
from spikecli.experiments.joint_limits import objections_to
from spikecli.kernels import Laplace

SMALL = ("n=36", "n_test=20")
CURVE = ("experiment=scaling", "repeats=2", "n_test=20", "kernel=laplace")


@pytest.fixture
def table(tmp_path):
    """45 rows, of which 36 are for training, with a target that is named as a rule is."""
    x = np.random.default_rng(0).normal(size=(45, 2))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "power:2": x.sum(axis=1)}).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    return f"dataset.path={path}", "dataset.target=power:2", "kernel=laplace"


@pytest.mark.parametrize(
    ("text", "annotation", "value"),
    [
        ("power:2:0.5", float, 2 * 1000**0.5),
        ("power:-1", float, 0.001),
        ("power:2:0.5", Count, 63),
        ("power:1/3", Count | None, 10),
        ("power:2.5:0", int, 3),
        ("power:-1/2:1", int | float, -500.0),
    ],
)
def test_a_rule_is_its_formula_and_rounds_where_the_key_is_whole(text, annotation, value):
    found = Power.of("key", text, annotation).at(1000)
    assert (found, type(found)) == (value, type(value))


def test_a_run_is_that_of_the_numbers_and_records_those_that_it_read():
    rules = ("d=power:0.7:1/2", "kernel.bandwidth=power:12:-1/2", "noise.variance=power:9:-1")
    ruled = spikecli.run(*SMALL, *rules, "rho=power:0.5").metrics
    plain = spikecli.run(
        *SMALL, "d=4", "kernel.bandwidth=2", "noise.variance=0.25", "rho=6"
    ).metrics
    assert ruled["test_mse"] == pytest.approx(plain["test_mse"], rel=1e-12, abs=0)
    recorded = {key: ruled[key] for key in ruled.keys() - plain.keys()}
    assert recorded == {"d": 4, "kernel.bandwidth": 2, "noise.variance": 0.25}


def test_keys_follow_a_variants_own_n_and_interpolations_get_the_rounded_value():
    settings = Settings.compose("n=50", "d=power:0.5", "kernel.bandwidth=${d}")
    assert (settings.d, method_of(settings).smooth.bandwidth) == (7, 7)
    assert source_of(settings.vary("n=400")).dimension == 20
    assert (settings.following(9).d, settings.following(9).vary("n=16").d) == (3, 4)
    assert (settings.d, settings.as_written()["d"]) == (7, "power:0.5")


def test_a_rule_may_hold_another_keys_number():
    settings = Settings.compose("n=64", "d=2", "kernel.bandwidth=power:-1/${d}", "rho=power:${d}:1")
    assert (method_of(settings).smooth.bandwidth, settings.rho) == (1 / 8, 128)
    curves = ("experiment.sizes=[16,64]", "experiment.dimensions=[1,2]")
    metrics = spikecli.run(*CURVE, *curves, "kernel.bandwidth=power:8:-1/${d}").metrics
    assert (metrics["d1.kernel.bandwidth"], metrics["d2.kernel.bandwidth"]) == (1 / 8, 1)


def test_networks_and_the_theory_follow_too():
    rules = ("estimator.width=power:2:1", "schedule.epochs=power:1/2", "gamma=power:-1")
    method = method_of(Settings.compose(*SMALL, "activation=spiky_relu", *rules))
    assert (method.width, method.schedule.epochs, method.activation.gamma) == (72, 6, 1 / 36)
    settings = Settings.compose(*SMALL, "rho=theory", "theory.constant=power:1/2")
    assert method_of(settings).theory.constant == 6


@dataclass(frozen=True)
class Named(Laplace):
    terms_kept: Count = 1
    name: str = ""


class Plain(Laplace):
    def __init__(self, count: int = 1, units=64, scale=1, name=""):
        vars(self).update(count=count, units=units, scale=scale, name=name)


def test_an_own_parts_annotations_say_what_follows_and_what_is_rounded(monkeypatch):
    for kind in (Named, Plain):
        monkeypatch.setattr(spikecli, kind.__name__, kind, raising=False)

    def read(kind, *names):
        rules = (f"+kernel.{name}=power:0.5" for name in names)
        node = Settings.compose("n=10", f"kernel._target_=spikecli.{kind}", *rules).read("kernel")
        return [node[name] for name in names]

    assert read("Named", "terms_kept", "name") == [3, "power:0.5"]
    assert read("Plain", "count", "units", "scale", "name") == [3, 3, 10**0.5, "power:0.5"]
    module = Settings.compose("n=10", "estimator=module", "+estimator.options.width=power:0.5")
    assert method_of(module).options == {"width": 3}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rho=power:", "rho=power: is not allowed: it must be power:a for n"),
        ("kernel.bandwidth=power:1/0", "kernel.bandwidth=power:1/0 is not allowed"),
        ("gamma=power:nan", "finite numbers or fractions"),
        ("n=power:1", "it decides n"),
        ("seed=power:1", "it names the draws"),
        ("std=power:1", "true or false"),
        ("n_test=power:0.001:1", "at n=200 the rule gives 0"),
        ("rho=power:-500", "within the range of float64"),
        ("kernel.bandwidth=power:-1:1", "at n=200 the rule gives -200"),
        ("dataset=digits dataset.n_train=power:1", "it decides n"),
        ("experiment=scaling d=power:0.005:1", "at n=64 the rule gives 0"),
        ("experiment=scaling repeats=power:0.5", "it holds for all sizes"),
        ("experiment=scaling experiment.probes=power:0.5", "it holds for all sizes"),
    ],
)
def test_a_bad_rule_is_refused_by_name_before_any_work(line, message):
    with pytest.raises(InputError, match=message):
        check_job(Settings.compose(*line.split()))


def test_a_rule_is_judged_only_at_the_sizes_that_it_is_used_at():
    line = ("experiment=scaling", "experiment.sizes=[1000,2000]", "d=power:0.001:1")
    assert check_job(Settings.compose(*line)) == []
    assert check_job(Settings.compose("kernel=laplace", "rho=power:1")) == ["rho=power:1"]


def test_for_a_file_n_is_its_training_rows_and_a_columns_name_stays_text(table):
    rules = ("kernel.bandwidth=power:0.5", "dataset.n_test=power:1/9:1")
    result = spikecli.run(*table, *rules)
    assert (result.metrics["kernel.bandwidth"], len(result.tables["predictions"])) == (6, 4)
    assert result.labels["target"] == "power:2"
    assert method_of(Settings.compose(*table, *rules, "dataset.n_train=16")).smooth.bandwidth == 4


def test_scikit_learns_n_is_the_rows_that_it_is_given():
    x = np.random.default_rng(0).normal(size=(16, 2))
    details = spikecli.SpikeRegressor(bandwidth="power:0.5", rho="power:1").fit(x, x[:, 0]).details_
    assert (details["kernel.bandwidth"], details["rho"]) == (4, 16)


def test_methods_record_their_own_values():
    methods = "+experiment.methods={small:'n=16',own:'d=power:1/4:1'}"
    dropped = [f"experiment.methods.{name}=null" for name in ("ridge", "spiky", "plain")]
    shared = ("experiment=compare", "d=power:0.5", "rho=1", "kernel.bandwidth=4")
    metrics = spikecli.run(*SMALL, *shared, methods, *dropped).metrics
    assert (metrics["small.d"], metrics["own.d"]) == (4, 9)


@pytest.mark.slow
def test_a_sweep_from_a_file_resumes_and_its_jobs_are_rerun(cli):
    Path("ruled.yaml").write_text("d: power:0.5\nrepeats: power:36:-1\nn_test: 9")
    sweep = cli("-m --config-name ruled n=log:16:36:2 rho=power:1,2")
    summary = sweep.table("summary")
    assert list(summary["d"]) == [4, 4, 6, 6]
    assert list(summary["rho_used"]) == [16, 2, 36, 2]
    jobs = {path: path.stat().st_mtime_ns for path in sweep.path.glob("*/metrics.json")}
    assert cli(f"-m resume={sweep.path} --config-dir .").status == 0
    assert {path: path.stat().st_mtime_ns for path in sweep.path.glob("*/metrics.json")} == jobs
    again = cli(f"experiment=rerun source={next(iter(jobs)).parent}").metrics
    assert again["reproduced"]
    assert again["d"] in (4, 6)


def test_each_size_of_a_curve_is_the_run_with_that_sizes_numbers():
    shared = (*CURVE, "experiment.predict=true", "experiment.sizes=[16,36]")
    ruled = spikecli.run(*shared, "d=power:1/2:1/2", "kernel.bandwidth=power:4:-1/2")
    columns = ["d", "excess_risk", "variance", "bias_squared", "predicted_risk"]
    for n, d, bandwidth in ((16, 2, 1), (36, 3, 2 / 3)):
        plain = spikecli.run(*shared, f"d={d}", f"kernel.bandwidth={bandwidth}")
        for name in ("scaling", "curves"):
            own, wanted = (run.tables[name].query(f"n == {n}") for run in (ruled, plain))
            assert np.allclose(own[columns], wanted[columns], rtol=1e-9, atol=0)
            assert np.allclose(own["kernel.bandwidth"], bandwidth, rtol=1e-12, atol=0)
    assert (plain.metrics["theory_exponent"], ruled.metrics["theory_exponent"]) == (0, None)
    assert ruled.metrics["follows"] == "d = 0.5·n^0.5, kernel.bandwidth = 4·n^-0.5"
    assert ruled.metrics["d"] == 3


def test_a_rule_that_changes_no_problem_keeps_the_theory():
    rules = ("n_test=power:1", "d=power:2:0", "experiment.sizes=[16,36]")
    metrics = spikecli.run(*CURVE, *rules).metrics
    assert (metrics["theory_exponent"], metrics["n_test"], "follows" in metrics) == (0, 36, False)


def test_a_figure_has_a_line_for_each_rule_of_d(cli):
    sweep = cli(f"-m {' '.join(CURVE)} experiment.sizes=[16,36] d=power:1/3,power:1/2:1/2")
    roles = "experiment.x=n experiment.y=d_used experiment.hue=d"
    figure = cli(f"experiment=plot source={sweep.path} {roles}")
    assert figure.table("plot")[["d", "d_used"]].to_numpy().tolist() == [
        *[["power:1/3", 3]] * 2,
        *(["power:1/2:1/2", d] for d in (2, 3)),
    ]


def test_a_forecast_follows_too_and_reaches_a_high_dimension():
    rules = ("d=power:1/2", "kernel.bandwidth=power:2:0")
    result = spikecli.run("predict=true", "kernel=laplace", "experiment.sizes=[25e6]", *rules)
    (row,) = result.tables["forecast"].to_dict("records")
    # As d grows, the degrees 0, 1 and 2 take the Taylor coefficients of exp(−√(2 − 2t)/2) at 0.
    first, second, third = np.exp(-(0.5**0.5)) * np.array([1, 8**-0.5, (1 + 2**0.5) / 16])
    rest = 1 - first - second - third
    # Degree 2 has n/2 harmonics. Its learned share L solves L/2 + rest·L/(2·third·(1 − L)) = 1.
    learned = min(np.roots([1, -(3 + rest / third), 2]))
    assert row["variance"] == pytest.approx(0.25 / (2 / learned**2 - 1), rel=0.01, abs=0)
    assert (row["d"], row["kernel.bandwidth"]) == (5000, 2)


def test_a_files_curve_follows_each_size(table):
    shared = (*table, "experiment=scaling", "repeats=2", "experiment.sizes=[9,16]")
    ruled = spikecli.run(*shared, "kernel.bandwidth=power:0.5", "dataset.n_test=power:0.5")
    for n, root in ((9, 3), (16, 4)):
        plain = spikecli.run(*shared, f"kernel.bandwidth={root}", f"dataset.n_test={root}")
        own, wanted = (run.tables["scaling"].query(f"n == {n}") for run in (ruled, plain))
        assert list(own["test_mse"]) == list(wanted["test_mse"])


def test_a_risk_that_falls_with_the_noise_or_the_target_is_not_simply_called_benign():
    sizes = "experiment.sizes=[32,64,128,256]"
    quiet = spikecli.run(*CURVE, sizes, "noise.variance=power:-1").metrics
    assert quiet["exponent"] < -0.8
    assert (quiet["verdict"], quiet["noise_variance"]) == ("undecided", None)
    assert "the noise changes with n" in quiet["evidence"]
    spiky = ("kernel=spiky_laplace", "rho=theory", "d=power:1/2:1/2", "n_test=200", "repeats=4")
    growing = spikecli.run("experiment=scaling", sizes, *spiky).metrics
    assert growing["verdict"] == "benign"
    assert "polynomials of degree 2" in growing["evidence"]
    assert "the risk of predicting 0, falls like n^-0." in growing["evidence"]


@pytest.mark.parametrize(
    ("growth", "d", "doubts"),
    [(0.5, 101, 1), (0.5, 100, 0), (1, 1600, 0), (2, 25599, 1), (2, 25600, 0)],
)
def test_a_curve_has_a_verdict_once_it_has_left_the_peak_at_n_equal_to_d(growth, d, doubts):
    changes = {"d": Power.of("d", f"power:{growth}")}
    assert len(list(objections_to(changes, 1600, d))) == doubts
