"""The coordinate test, and the first layer's alignment with a target of few directions."""

import numpy as np
import pytest
import torch

import spikecli
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.data import MultiIndex


@pytest.mark.parametrize("link", ["abs", "square", "cubic"])
def test_a_multi_index_target_is_standardised_and_has_no_linear_part(link):
    x = torch.from_numpy(np.random.default_rng(0).standard_normal((400_000, 4)))
    y = MultiIndex(3, link, gain=2)(x / 2)
    assert float(y.var()) == pytest.approx(1, rel=0.04, abs=0)
    assert max(y.mean().abs(), (y @ x).abs().max() / len(x)) < 0.02
    assert torch.equal(y, MultiIndex(3, link)(x[:, :3]))


def test_alignment_is_the_share_of_the_squared_weights():
    assert MultiIndex(1).alignment(torch.tensor([[[1.0, 2.0]], [[3.0, 0.0]]])) == 10 / 14


@pytest.mark.slow
def test_the_coordinate_test(cli):
    methods = "experiment.methods.mup_spiky=null experiment.methods.standard=null"
    run = cli(f"preset=coordinates {methods} repeats=4 experiment.widths=[32,512]")
    slopes = run.table("slopes")
    assert list(slopes["theoretical_slope"]) == [0, 0, 0, 0, -0.5, -0.5]
    assert (slopes["slope"] - slopes["theoretical_slope"]).abs().max() < 0.15


def test_a_change_that_rounding_swamps_gets_a_warning():
    overrides = "experiment=coordinates activation=relu d=20 n=8 n_test=8 schedule=gd"
    with pytest.warns(SpikeWarning, match="near the weights' rounding error"):
        spikecli.run(*overrides.split(), "experiment.widths=[16,32]", "schedule.lr=1e-7")


@pytest.mark.slow
def test_mup_turns_the_first_layer_to_the_target_and_a_lazy_network_does_not(cli):
    data = "dataset=gaussian d=20 target=multi_index n=300 n_test=200 noise.variance=0"
    network = "activation=relu estimator.width=64 schedule=gd schedule.epochs=200"
    methods = " ".join(
        f"\"+experiment.methods.{label}='estimator.parametrization={name}'\""
        for label, name in (("lazy", "ntk"), ("mup", "mup"))
    )
    run = cli(f"experiment=features {data} {network} {methods}")
    history = run.table("history")
    assert list(history["alignment"][history["epoch"] == 0]) == pytest.approx(
        [0.1, 0.1], rel=0.2, abs=0
    )
    assert run.metrics["mup.alignment"] > 2 * run.metrics["lazy.alignment"]
    assert run.metrics["mup.excess_risk"] < run.metrics["lazy.excess_risk"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("experiment=features", "trains networks"),
        ("experiment=coordinates activation=relu estimator.train=last", "train=last"),
        ("experiment=coordinates activation=relu schedule.until_train_mse=1", "the same steps"),
        ("target=multi_index target.directions=3", "needs 3 coordinates"),
    ],
)
def test_refusals(overrides, words):
    with pytest.raises(InputError, match=words):
        spikecli.run(*overrides.split())
