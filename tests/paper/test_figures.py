import math

import numpy as np
import pytest

from spikecli.analysis.intervals import Interval
from spikecli.api import run
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import check_job, run_job
from spikecli.paper.catalogue import entries
from spikecli.paper.claims import claims
from spikecli.paper.heatmaps import sharing
from spikecli.plots.style import styled
from spikecli.runs.directory import RunDirectory
from spikecli.study import grid

FIGURES = [entry.name for entry in entries([]) if entry.group == "figure"]
NETWORK = ("estimator.width=64", "schedule.epochs=3", "n_test=20")
HEATMAP = ("n=20", "n_test=30", "repeats=2", "experiment.gammas=[0.005,0.01,0.05]")
TINY = {
    **dict.fromkeys(FIGURES, ("experiment.points=41",)),
    **dict.fromkeys(["fig1", "figI1", "figI2"], NETWORK),
    "figI3": ("n_test=20",),
    "figI4": (*NETWORK, "repeats=3"),
    **dict.fromkeys(["figI15", "figI16"], HEATMAP),
}


def test_the_figures_are_the_papers_nineteen_in_order():
    assert ["fig1", "fig2", "fig3", *(f"figI{number}" for number in range(1, 17))] == FIGURES


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.slow
def test_a_figure_is_drawn_and_measured_from_its_saved_tables(name, tmp_path):
    settings = Settings.compose(f"figure={name}", *TINY[name], "plots=false")
    run_job(settings, tmp_path)
    saved = RunDirectory(tmp_path).result()
    with styled():
        (figure,) = experiment_of(settings).draw(saved).values()
    assert all(ax.has_data() for ax in figure.axes)
    for claim in claims():
        if claim.sources == name:
            assert isinstance(claim.measure(saved), float | Interval)


def test_figure_1_fits_the_papers_points():
    repeats = run("figure=fig1", *NETWORK).tables["repeats"].set_index("method")
    norms = repeats.loc[["laplace", "spiky_kernel"], "rkhs_norm"]
    assert list(norms) == pytest.approx([4.4156530276, 2.5871059487], rel=1e-9, abs=0)
    assert list(repeats.loc[["spiky_kernel", "spiky_network"], "gamma"]) == [0.01, 1 / 5000]


def test_the_network_trains_at_the_papers_rate():
    metrics = run("figure=figI1", "schedule.epochs=1", "n_test=20").metrics
    assert (metrics["lr"], metrics["width"]) == (0.04, 10_000)


def test_overrides_reach_every_method_of_figure_1():
    repeats = run("figure=fig1", *NETWORK, "rho=0.5").tables["repeats"].set_index("method")
    assert list(repeats.loc[["spiky_kernel", "spiky_network"], "rho"]) == [0.5, 0.5]
    assert list(repeats.loc[["relu", "spiky_network"], "width"]) == [64, 64]


@pytest.mark.parametrize("override", ["seed=1", "n=9", "noise.variance=1", "dataset=ball"])
def test_other_data_settings_draw_other_points(override):
    shown = run("figure=figI3", "n_test=20", override).metrics
    alone = run("n=15", "rho=1", "gamma=0.01", "n_test=20", override).metrics
    assert (shown["training_points"], shown["rkhs_norm"]) == ("drawn", alone["rkhs_norm"])


def test_all_hidden_units_add_up_to_the_spike_part():
    small = ("estimator.width=5", "schedule.epochs=2", "n_test=20", "schedule.lr=0.01")
    units = run("figure=figI2", *small, "experiment.units=10").tables["units"]
    parts = run("figure=figI1", *small).tables["parts"].query("y != y")
    np.testing.assert_allclose(units.groupby("u")["spike"].sum(), parts["spike"], rtol=0, atol=1e-5)


def test_the_band_is_over_the_draws_of_the_ordinary_fit():
    only = [f"experiment.methods.{name}=null" for name in ("laplace", "relu", "spiky_network")]
    band = run("figure=figI4", "repeats=2", "n_test=20", *only).tables["curves"]
    fit = run("n=15", "rho=1", "gamma=0.01", "n_test=20").tables["fit"].query("y != y")
    first = fit["prediction"].to_numpy()
    second = 2 * band["prediction"] - first
    low, _ = np.quantile([first, second], [0.025, 0.975], axis=0)
    np.testing.assert_allclose(band["prediction_low"], low, rtol=0, atol=1e-12)


def test_figure_2_is_the_kernels_formula():
    table = run("figure=fig2", "experiment.points=10").tables["profile"]
    r = table["offset"].abs()
    np.testing.assert_allclose(table["spiky_smooth"], np.exp(-r) + 0.1 * np.exp(-r / 0.01))
    assert r.min() == 0


def test_a_lone_nngp_spike_has_its_closed_forms():
    curves = run("figure=figI10", "gamma=0.05", "experiment.points=9").tables["activation"]
    plus, sine, random = (rows for _, rows in curves.groupby("signs", sort=False))
    phase = math.sqrt(40) * plus["x"].to_numpy()
    np.testing.assert_allclose(plus["value"], np.exp(phase - 40))
    np.testing.assert_allclose(sine["value"], np.sin(phase) + np.cos(phase), rtol=0, atol=1e-12)
    assert random.groupby("draw")["value"].sum().nunique() == 3


def test_heat_maps_made_together_share_their_solves_and_change_no_number(monkeypatch, recwarn):
    both = ("n=200", "n_test=30", "repeats=1", "experiment.gammas=[1e-3,20]", "rho=1")
    alone = run("figure=figI16", *both).tables["repeats"]
    assert set(alone["solver"]) == {"cholesky", "pseudo_inverse"}
    with sharing():
        run("figure=figI15", *both)
        monkeypatch.setattr(grid, "score_grid", None)
        together = run("figure=figI16", *both).tables["repeats"]
    assert list(together["solver"]) == list(alone["solver"])
    np.testing.assert_allclose(together["excess_risk"], alone["excess_risk"], rtol=1e-4)


def test_an_override_that_a_figure_sets_itself_gets_a_warning():
    with pytest.warns(SpikeWarning, match="activation.signs=plus has no effect"):
        run("figure=fig3", "experiment.points=5", "activation.signs=plus")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("figure=fig1 d=2", "needs d=1"),
        ("figure=figI4 d=2", "needs d=1"),
        ("figure=figI3 n=20 experiment.points=paper", "experiment.points=paper"),
        ("figure=figI2 estimator.width=5", "experiment.units=12"),
        ("figure=figI2 estimator=network_limit", "hidden units"),
        ("figure=fig2 rho=auto", "rho=auto"),
        ("figure=fig2 kernel=laplace", "with a spike"),
        ("figure=figI5 activation=relu", "activation=hermite"),
        ("figure=figI5 experiment.signs=[]", "experiment.signs"),
    ],
)
def test_what_a_figure_cannot_show_is_refused_before_any_work(overrides, cause):
    with pytest.raises(InputError, match=cause):
        check_job(Settings.compose(*overrides.split()))
