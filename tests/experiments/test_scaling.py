from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.config.data import source_of
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import check_job
from spikecli.methods import problem

SMALL = ("experiment=scaling", "experiment.sizes=[16,32,64]", "repeats=3", "n_test=200")


def drawn(directory):
    """The figures of a saved run, from its files alone."""
    experiment = experiment_of(Settings.compose("experiment=scaling"))
    return experiment.draw(spikecli.load(directory))


def test_scaling_raises_the_default_repeats_and_the_user_overrides_them():
    assert Settings.compose("experiment=scaling").repeats == 8
    assert Settings.compose("repeats=3", "preset=theorem1").repeats == 3


@pytest.mark.slow
def test_the_laplace_interpolant_on_the_circle_is_tempered_at_two_thirds():
    overrides = ("experiment.sizes=[64,128,256,512]", "n_test=400")
    metrics = spikecli.run("preset=laplace_circle", *overrides).metrics
    assert (metrics["verdict"], metrics["theory_exponent"]) == ("tempered", 0)
    assert metrics["variance"] == pytest.approx(2 / 3 * 0.25, rel=0.01, abs=0)
    assert metrics["excess_risk_low"] < 2 / 3 * 0.25 < metrics["excess_risk_high"]
    assert 0.14 < metrics["limit_low"] < 2 / 3 * 0.25 < metrics["limit_high"] < 0.2
    assert metrics["risk"] == pytest.approx(metrics["bias_squared"] + metrics["variance"])


@pytest.mark.slow
def test_the_spiky_sequence_is_benign_and_its_risk_is_predicted():
    overrides = ("d=2", "rho=theory", "gamma=theory", "n_test=500", "experiment.predict=true")
    metrics = spikecli.run(SMALL[0], "experiment.sizes=[50,100,200,400]", *overrides).metrics
    assert (metrics["verdict"], metrics["interpolates"]) == ("benign", True)
    exact = metrics["bias_squared"] + metrics["variance"]
    assert metrics["predicted_risk"] == pytest.approx(exact, rel=0.1, abs=0)


@pytest.mark.slow
def test_the_gaussian_interpolant_is_catastrophic():
    overrides = ("repeats=8", "n_test=500", "experiment.exact_points=0")
    metrics = spikecli.run("preset=gaussian", *overrides).metrics
    assert (metrics["verdict"], metrics["pseudo_inverse_from"]) == ("catastrophic", None)


@pytest.mark.slow
def test_multiple_descent_is_undecided():
    overrides = "kernel=gaussian kernel.bandwidth=20 d=19 n_test=500"
    result = spikecli.run(SMALL[0], "experiment.sizes=[64,128,256,512,1024]", *overrides.split())
    sampled = result.tables["curves"]["excess_risk"].tolist()
    assert sampled == pytest.approx([0.196, 0.293, 0.617, 0.289, 0.370], abs=5e-4)
    assert (result.metrics["verdict"], result.metrics["limit"]) == ("undecided", None)
    assert "no law fits" in result.metrics["evidence"]
    assert not result.tables["laws"]["fits"].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "overfits", "trend", "words"),
    [
        ("kernel=laplace estimator=ridge rho=1e4", False, "undecided", "does not overfit"),
        ("kernel=laplace estimator=ridge rho=theory", False, "vanishes", "does not overfit"),
        ("kernel=laplace estimator=ridge rho=1e-3", True, "undecided", "fits less of the noise"),
        ("kernel=laplace estimator=ridge rho=1e-9", True, "undecided", "fits less of the noise"),
        ("rho=1e-3 gamma=theory", True, "undecided", "fits less of the noise"),
        ("rho=1e4 gamma=theory", True, "undecided", "mostly bias"),
        ("kernel=laplace noise.variance=0", False, "vanishes", "no noise"),
        ("estimator=nearest noise.variance=1e-4", True, "undecided", "its variance"),
        ("task=classify kernel=laplace estimator=ridge rho=3", False, None, "does not overfit"),
    ],
)
def test_what_only_looks_benign_or_tempered_is_undecided(overrides, overfits, trend, words):
    common = ("experiment.sizes=[32,64,128,256]", "d=2", "n_test=200")
    metrics = spikecli.run(SMALL[0], *common, *overrides.split()).metrics
    assert (metrics["verdict"], metrics["overfits"]) == ("undecided", overfits)
    assert words in metrics["evidence"]
    assert trend in (None, metrics["trend"])


def test_a_flank_of_the_peak_at_n_equal_d_is_undecided():
    sizes = "experiment.sizes=[32,64,128,256]"
    metrics = spikecli.run(
        "experiment=scaling", "kernel=laplace", "d=80", "n_test=100", sizes
    ).metrics
    assert metrics["verdict"] == "undecided"
    assert "peaks near n = d" in metrics["evidence"]


@pytest.mark.slow
def test_a_vanishing_ridge_overfits_without_interpolating_and_is_tempered():
    metrics = spikecli.run(
        "preset=theorem6", "experiment.sizes=[64,128,256,512]", "n_test=500"
    ).metrics
    assert (metrics["overfits"], metrics["interpolates"]) == (True, False)
    assert metrics["verdict"] == "tempered"


def test_a_released_run_is_drawn_with_its_mixed_mean_taken_again():
    directory = Path(__file__).parents[1] / "fixtures/format1_unmarked/scaling"
    stored, fits = (pd.read_csv(directory / f"{name}.csv") for name in ("curves", "scaling"))
    curves = spikecli.load(directory).tables["curves"]
    assert curves["substitutes"].tolist() == stored["pseudo_inverses"].tolist()
    mixed = curves[curves["substitutes"].between(1, 3)].iloc[0]
    own = fits[(fits["n"] == mixed["n"]) & (fits["solver"] == "cholesky")]
    assert mixed["excess_risk"] == pytest.approx(own["excess_risk"].mean())
    lines = drawn(directory)["scaling"].axes[0].lines
    assert list(lines[0].get_ydata()[:2]) == pytest.approx(stored["excess_risk"][:2].tolist())
    marked = {line.get_marker(): list(line.get_xdata()) for line in lines[1:3]}
    assert (marked["o"], marked["x"]) == ([mixed["n"]], [64])


def test_a_pseudo_inverse_gets_one_warning_and_no_verdict(tmp_path):
    with pytest.warns(SpikeWarning, match="the verdict leaves out") as caught:
        result = spikecli.run(*SMALL, "kernel=gaussian", "plots=false", directory=tmp_path / "run")
    assert len(caught) == 1
    assert result.metrics["verdict"] == "undecided"
    assert result.tables["curves"]["pseudo_inverses"].iloc[-1] == 3
    assert "the pseudo-inverse" in drawn(tmp_path / "run")["scaling"].get_suptitle()


def test_each_row_is_the_fit_of_that_size_and_repeat():
    table = spikecli.run(*SMALL).tables["scaling"]
    alone = spikecli.run("n=32", "repeats=3", "n_test=200").tables["repeats"]
    assert table.loc[table["n"] == 32, "excess_risk"].tolist() == pytest.approx(
        alone["excess_risk"].tolist()
    )


def test_without_probes_bias_and_variance_end_where_the_dense_solve_does(monkeypatch):
    monkeypatch.setattr(problem, "DENSE_UP_TO", 32)
    with pytest.warns(SpikeWarning, match="left empty from n=64"):
        curve = spikecli.run(*SMALL, "kernel=laplace", "experiment.probes=0").tables["curves"]
    assert curve["variance"].notna().tolist() == [True, True, False]


@pytest.mark.slow
def test_probes_take_over_where_the_dense_solve_ends(monkeypatch):
    monkeypatch.setattr(problem, "DENSE_UP_TO", 32)
    probed = spikecli.run(*SMALL, "kernel=laplace")
    dense = spikecli.run(*SMALL, "kernel=laplace", "solver=dense").tables["curves"]
    curve = probed.tables["curves"]
    assert (curve["exact"].tolist(), dense["exact"].all()) == ([True, True, False], True)
    assert curve["variance_se"].notna().tolist() == [False, False, True]
    assert curve["risk"].tolist() == pytest.approx(
        (curve["bias_squared"] + curve["variance"]).tolist()
    )
    assert (
        abs(probed.metrics["variance"] - dense["variance"][2]) < 3 * probed.metrics["variance_se"]
    )
    assert probed.metrics["exact_to"] == 32


@pytest.mark.slow
def test_every_kind_of_method_scales_in_each_dimension(tmp_path):
    methods = (
        "+experiment.methods={near:'estimator=nearest',"
        "limit:'activation=relu estimator=network_limit',"
        "net:'activation=relu estimator.width=8 schedule=gd schedule.epochs=2 schedule.lr=0.01'}"
    )
    overrides = (methods, "experiment.dimensions=[2,3]", "plots=false")
    result = spikecli.run(*SMALL, *overrides, directory=tmp_path / "run")
    counts = result.tables["scaling"].groupby("method")[["excess_risk", "variance"]].count()
    assert counts.T.to_dict("list") == {"limit": [18, 18], "near": [18, 18], "net": [18, 0]}
    assert result.metrics["near.d3.theory_exponent"] == 0
    assert set(drawn(tmp_path / "run")) == {"scaling", "dimensions"}


@pytest.mark.slow
def test_a_file_is_subsampled_and_scored_by_test_error(tmp_path):
    x = np.sort(np.random.default_rng(0).random(60))
    pd.DataFrame({"x": x, "y": 100 * x}).to_csv(tmp_path / "line.csv", index=False)
    file = ("dataset=file", f"dataset.path='{tmp_path / 'line.csv'}'", "dataset.target=y")
    with pytest.warns(SpikeWarning, match="48 training rows"):
        result = spikecli.run(
            *SMALL[:3], *file, "estimator=nearest", "plots=false", directory=tmp_path / "run"
        )
    curve = result.tables["curves"]
    assert curve["n"].tolist() == [16, 32, 48]
    # The first 16 of the sorted rows would miss by some 40.
    assert curve["test_mse"].iloc[-1] < curve["test_mse"].iloc[0] < 15**2
    assert (result.metrics["measure"], result.metrics["verdict"]) == ("test_mse", "undecided")
    assert "test MSE" in drawn(tmp_path / "run")["scaling"].axes[0].get_ylabel()


def test_n_is_said_to_have_no_effect():
    with pytest.warns(SpikeWarning, match="n=50 has no effect"):
        spikecli.run(*SMALL, "estimator=nearest", "n=50")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["experiment.sizes=[64]"], "two or more sizes"),
        (["experiment.sizes=[64,32]"], "ascending"),
        (["dataset=ball", "experiment.predict=true"], "dataset=sphere"),
        (["kernel=spiky_gaussian", "rho=theory"], "Sobolev order"),
    ],
)
def test_what_cannot_work_is_refused_beforehand(overrides, words):
    with pytest.raises(InputError, match=words):
        check_job(Settings.compose("experiment=scaling", *overrides))


def parts_of(preset):
    settings = Settings.compose(f"preset={preset}")
    check_job(settings)
    method = method_of(settings)
    return method, settings.d, method.smooth.sobolev_order(settings.d), source_of(settings)


@pytest.mark.parametrize("preset", ["theorem1", "theorem4", "theorem4_nngp"])
def test_the_inconsistency_presets_meet_their_hypotheses(preset):
    method, d, s, source = parts_of(preset)
    assert d / 2 < s <= 3 * d / 4
    assert not method.uses_rho
    assert (type(source.target).__name__, type(source.noise).__name__) == ("Bump", "GaussianNoise")


@pytest.mark.slow
def test_the_presets_with_a_sequence_meet_their_hypotheses():
    method, d, s, _ = parts_of("theorem6")
    assert method.theory.rho(100, method.smooth, d) / 100 == pytest.approx(100 ** (-2 * s / d))
    method, *_ = parts_of("theorem8")
    assert (method.rho, method.gamma) == ("theory", "theory")
    assert 0 < method.theory.exponent < 1 / 4
    method, d, s, _ = parts_of("theoremG5")
    assert s > max(method.theory.target_smoothness, d / 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("gamma=0.001", "gamma is fixed"),
        ("gamma=power:0.001:-0.4", "gamma goes as n^-0.40"),
        ("spike=gaussian gamma=power:1e-6:-0.9", "gamma goes as n^-0.90"),
        ("activation=spiky_relu estimator=network_limit gamma=1e-6", "gamma is fixed"),
        ("gamma=power:0.001:-0.6", "finite n only"),
        ("spike=dirac", "finite n only"),
    ],
)
def test_a_spike_that_thins_more_slowly_than_points_crowd_is_never_benign(overrides, words):
    common = ("experiment.sizes=[32,64,128,256]", "d=2", "n_test=200", "rho=power:0.3:0.5")
    metrics = spikecli.run(SMALL[0], *common, *overrides.split()).metrics
    assert metrics["exponent_high"] < -0.15
    assert words in metrics["evidence"]
    assert (metrics["verdict"] == "benign") == (words == "finite n only")


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
def test_the_verdict_and_the_exponent_rest_on_the_same_sizes():
    overrides = "d=3 kernel=gaussian solver.tol=1e-3 repeats=4 n_test=500"
    result = spikecli.run(SMALL[0], "experiment.sizes=[50,100,200,400]", *overrides.split())
    metrics, laws = result.metrics, result.tables["laws"]
    assert (metrics["verdict"], metrics["fitted_from"]) == ("catastrophic", laws["from_n"][0])
    assert metrics["exponent_low"] > 0.15
