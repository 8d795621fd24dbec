"""Stopping, cross-entropy, movement, and what refuses them."""

import pytest
import torch

import spikecli
from spikecli.activations import ReLU, SpikyReLU
from spikecli.config.data import source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, GaussianNoise, Linear, Sample, Sphere, Synthetic
from spikecli.methods import NetworkMethod
from spikecli.networks import GD, SGD, Adam, empirical_kernel


def circle(repeat=0):
    return Synthetic(Sphere(1), Linear(), GaussianNoise(0.25), 8, 20).load(Draw(0, repeat))


def train_mse(fit, data):
    return float((fit.fitted - data.train.y).square().mean())


def test_training_stops_at_the_first_epoch_below_the_goal_in_the_users_units():
    plain = circle()
    data = Dataset(plain.train, plain.test, plain.units.replace(target_scale=7.0))
    method = NetworkMethod(SpikyReLU(), SGD(until_train_mse=1e-5), 1000)
    fit = method.fit(data)
    epochs = fit.details["epochs"]
    assert fit.details["reached_train_mse"] is True
    assert 5 < epochs == fit.history["epoch"].iloc[-1] < 100
    assert torch.equal(fit.fitted, method.replace(history=False).fit(data).fitted)
    assert torch.equal(fit.fitted, method.replace(schedule=SGD(epochs=epochs)).fit(data).fitted)
    earlier = method.replace(schedule=SGD(epochs=epochs - 1)).fit(data)
    assert train_mse(fit, data) <= 1e-5 < train_mse(earlier, data)


def test_a_goal_that_is_missed_is_warned_of():
    with pytest.warns(SpikeWarning, match="until_train_mse=1e-09: after 3 epochs"):
        fit = NetworkMethod(ReLU(), SGD(epochs=3, until_train_mse=1e-9), 20).fit(circle())
    assert (fit.details["reached_train_mse"], fit.details["epochs"]) == (False, 3)


def test_the_goal_is_checked_at_least_every_2_percent():
    epochs = torch.tensor(GD(epochs=10**5, until_train_mse=1).checked_epochs())
    assert (epochs[0], epochs[-1], len(epochs) < 500) == (0, 10**5, True)
    assert (epochs.diff() <= (0.02 * epochs[:-1]).clamp(min=1)).all()


@pytest.mark.cuda
def test_networks_in_one_batch_each_stop_on_their_own():
    datasets = [circle(repeat) for repeat in range(3)]
    method = NetworkMethod(SpikyReLU(gamma=0.01), GD(0.2, until_train_mse=0.1), 300, twin=False)
    together = method.replace(device=torch.device("cuda")).fit_all(datasets)
    assert len({fit.details["epochs"] for fit in together}) > 1
    for data, fit in zip(datasets, together, strict=True):
        alone = method.fit(data)
        for name in ("epochs", "kernel_movement"):
            assert fit.details[name] == pytest.approx(alone.details[name], rel=0.01, abs=0)
        assert (fit.fitted - alone.fitted).abs().max() < 1e-3


@pytest.mark.parametrize("depth", [2, 3])
def test_movement_is_that_of_the_weights_and_the_kernel(depth):
    data, starts = circle(), []
    method = NetworkMethod(ReLU(), SGD(epochs=5), 40, depth, parametrization="mup")
    (fit,) = method.fit_all([data], lambda _, initial, now: starts.append(initial) or {})
    networks = starts[0], fit.model.model
    pairs = zip(*(network.weights for network in networks), strict=True)
    moves = torch.stack([(after - before).norm() / before.norm() for before, after in pairs])
    before, after = (empirical_kernel(network, data.x_train) for network in networks)
    expected = moves[0], moves.square().mean().sqrt(), (after - before).norm() / before.norm()
    for name, value in zip(("first_layer", "weight", "kernel"), expected, strict=True):
        assert (
            0.01 < fit.details[f"{name}_movement"] == pytest.approx(float(value), rel=1e-4, abs=0)
        )
    frozen = method.replace(train="last").fit(data).details
    assert frozen["first_layer_movement"] == frozen["kernel_movement"] == 0


@pytest.mark.parametrize("parametrization", ["standard", "mup"])
@pytest.mark.parametrize("schedule", [SGD(epochs=8), GD(epochs=30), Adam(epochs=30)])
def test_the_automatic_rate_trains_a_plain_network(parametrization, schedule):
    method = NetworkMethod(ReLU(), schedule, 100, 3, parametrization=parametrization, twin=False)
    errors = method.fit(circle()).history["train_mse"]
    assert errors.iloc[-1] < 0.8 * errors[0]


def test_adams_automatic_rate_does_not_fall_with_the_width_under_mup():
    data = Synthetic(Sphere(29), Linear(), GaussianNoise(), 4, 4).load(Draw())
    method = NetworkMethod(ReLU(), Adam(epochs=1), history=False, parametrization="mup")
    narrow, wide = (method.replace(width=m).fit(data).details["lr"] for m in (30, 270))
    assert wide == pytest.approx(narrow, rel=0.3, abs=0)
    assert wide < 0.03


def test_a_plain_network_may_start_far_from_small_targets():
    data = circle()
    small = Dataset(Sample(data.train.inputs, 1e-6 * data.train.y), data.test, data.units)
    errors = NetworkMethod(ReLU(), SGD(epochs=9), 40, twin=False).fit(small).history["train_mse"]
    assert 1e-9 < errors.iloc[-1] < errors[0]


def test_cross_entropy_gives_probabilities_and_true_errors(cli):
    small = "dataset=digits dataset.n_train=40 dataset.n_test=40 activation=spiky_relu gamma=0.1"
    network = "estimator.width=50 estimator.parametrization=mup estimator.twin=false schedule=gd"
    run = cli(f"{small} {network} schedule.loss=cross_entropy schedule.epochs=150")

    data = source_of(Settings.compose(*small.split())).load(Draw())
    model = spikecli.load(run.path).model
    scores = run.table("predictions").filter(like="score_").to_numpy()
    assert scores.sum(axis=1) == pytest.approx(1)
    assert model.predict(data.test.inputs).numpy() == pytest.approx(scores)
    fitted, y = model.predict(data.train.inputs), data.train.y
    assert run.metrics["train_score_mse"] == pytest.approx(float((fitted - y).square().mean()))
    assert run.metrics["train_cross_entropy"] == pytest.approx(float(-fitted[y > 0].log().mean()))
    assert (run.metrics["train_error"] < 0.1, run.metrics["interpolates"]) == (True, False)


@pytest.mark.parametrize(
    "setting",
    [
        "estimator.parametrization=mup",
        "estimator.parametrization=standard",
        "estimator.twin=false",
        "schedule.weight_decay=0.1",
        "schedule.until_train_mse=0.1",
        "schedule.loss=cross_entropy",
    ],
)
def test_the_lazy_limit_refuses_by_name(setting):
    with pytest.raises(InputError, match=f"{setting} is not allowed.* lazy limit"):
        spikecli.run("experiment=width", "activation=relu", setting)


def test_settings_that_cannot_work_are_named():
    source = Synthetic(Sphere(1), Linear(), GaussianNoise())
    with pytest.raises(InputError, match="needs task=classify"):
        NetworkMethod(ReLU(), SGD(loss="cross_entropy")).check(source)
    with pytest.raises(InputError, match="below 1/lr = 10,"):
        SGD(0.1, weight_decay=10)
    with pytest.raises(InputError, match=r"^schedule.weight_decay=30.* below 1/lr = 25,"):
        NetworkMethod(ReLU(), SGD(weight_decay=30), 20).fit(circle())
    with pytest.warns(SpikeWarning, match="decay is inexact or absent"):
        NetworkMethod(ReLU(), SGD(epochs=1, weight_decay=1e-7), 20).fit(circle())
