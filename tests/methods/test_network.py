import math

import pytest
import torch

import spikecli
from spikecli.activations import Activation, Hermite, ReLU, SpikyReLU
from spikecli.config.data import source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.core.hardware import use_threads
from spikecli.core.model import Model
from spikecli.core.seeds import Draw
from spikecli.core.storage import load_part, save_part
from spikecli.data import Dataset, GaussianNoise, Linear, Sample, Sphere, Synthetic, Units
from spikecli.kernels import Gaussian, Spike
from spikecli.methods import NetworkLimit, NetworkMethod
from spikecli.networks import GD, SGD, Adam

FIGURE_1_X = [
    -0.7249299, -0.6888227, 0.6060405, -0.7954337, -0.9295022, -0.3688165, -0.9314727,
    0.3638114, -0.8403735, -0.5420077, 0.6402335, -0.7681804, -0.7990338, -0.6012861, 0.9998214,
    -0.0188957, -0.2973147, 0.9547796, -0.6172246, 0.786787, -0.8744795, -0.4850624, 0.375563,
    -0.9267969, -0.7945807, 0.6071585, 0.8330566, 0.5531877, -0.9820159, 0.1887984,
]  # fmt: skip
FIGURE_1_Y = [
    -0.2054543, 1.1397486, -0.7957367, -0.7797015, -1.0354606, 0.624662, -2.039655, 1.473056,
    0.0079721, -0.9756877, -0.6170248, 0.4830486, -0.7507307, 1.7155104, -1.6393225,
]  # fmt: skip
HERMITE = Hermite(Gaussian(1.0) + Spike(Gaussian(0.01)))


class Tanh(Activation):
    def __call__(self, z):
        return z.tanh()


class Detached(Activation):
    def __call__(self, z):
        return z.detach()


def circle(n=8, repeat=0, n_test=50):
    return Synthetic(Sphere(1), Linear(), GaussianNoise(0.25), n, n_test).load(Draw(0, repeat))


def rmse(predictions, y):
    return float((predictions - y).square().mean().sqrt())


@pytest.mark.slow
def test_figure_1():
    train = Sample(torch.tensor(FIGURE_1_X).double().view(-1, 2), torch.tensor(FIGURE_1_Y).double())
    data = Dataset(train, circle(n_test=10_000).test, Units(("x1", "x2")))
    spiky, relu = (NetworkMethod(phi, history=False).fit(data) for phi in (SpikyReLU(), ReLU()))
    assert spiky.details == {
        "rho": 1, "gamma": 1 / 5000, "solver": "fused", "lr": 0.04, "epochs": 2500, "width": 10_000
    }  # fmt: skip
    assert rmse(spiky.fitted, train.y) < 1e-3
    assert rmse(spiky.model.predict(data.test.inputs), data.test.y) < 0.55
    assert rmse(relu.model.predict(data.test.inputs), data.test.y) > 0.7


@pytest.mark.parametrize("activation", [SpikyReLU(), HERMITE], ids=["spiky", "hermite"])
@pytest.mark.slow
def test_a_wider_network_ends_nearer_its_limit(activation):
    data, method = circle(), NetworkMethod(activation, SGD(epochs=150), history=False)
    limit = method.limit().fit(data).model.predict(data.test.inputs)
    narrow, wide = (
        rmse(method.replace(width=width).fit(data).model.predict(data.test.inputs), limit)
        for width in (200, 20_000)
    )
    assert wide < narrow / 4


@pytest.mark.parametrize("depth", [2, 3])
def test_repeats_side_by_side_give_the_same_numbers(depth):
    datasets = [circle(n, repeat) for repeat, n in enumerate([5, 9, 5])]
    method = NetworkMethod(SpikyReLU(), SGD(epochs=6), 40, depth)
    with use_threads(2):
        together = method.fit_all(datasets)
        assert torch.get_num_threads() == 2
    for data, fit in zip(datasets, together, strict=True):
        assert torch.equal(fit.fitted, method.replace(history=False).fit(data).fitted)


def test_history_is_in_the_users_units_and_needs_no_test_points():
    data = circle()
    units = data.units.replace(target_mean=3.0, target_scale=2.0)
    method = NetworkMethod(SpikyReLU(), SGD(epochs=40), 100)
    fit = method.fit(Dataset(data.train, data.test, units))
    assert list(fit.history) == ["epoch", "train_mse", "test_mse", "excess_risk"]
    first, last = fit.history.iloc[0], fit.history.iloc[-1]
    assert (first.epoch, last.epoch) == (0, 40)
    assert first.train_mse == pytest.approx(rmse(3.0, data.train.y) ** 2)
    predictions = fit.model.predict(data.test.inputs)
    assert last.excess_risk == pytest.approx(rmse(predictions, data.test.truth) ** 2)
    nothing = Sample(data.test.inputs[:0], data.test.y[:0])
    assert method.fit(Dataset(data.train, nothing, units)).history.test_mse.isna().all()


@pytest.mark.parametrize(
    "method",
    [
        NetworkMethod(SpikyReLU(), SGD(epochs=3), 50),
        NetworkMethod(SpikyReLU(), Adam(epochs=3), 20, depth=4),
        NetworkMethod(HERMITE, GD(epochs=3), 20, depth=3, spike_layers="last"),
        NetworkLimit(SpikyReLU(), ridge=0.1),
        NetworkLimit(HERMITE),
    ],
)
def test_models_split_and_survive_saving(method, tmp_path):
    data = circle()
    fit = method.fit(data)
    save_part(fit.model, tmp_path / "model.npz")
    split = load_part(tmp_path / "model.npz", Model).split(data.train.inputs)
    assert split.spike.abs().max() > 1e-4
    assert (split.whole - fit.fitted).abs().max() < 1e-9


@pytest.mark.parametrize("depth", [2, 3])
def test_a_column_of_targets_is_fitted_like_a_vector(depth):
    data, method = circle(), NetworkMethod(SpikyReLU(), SGD(epochs=3), 30, depth, history=False)
    column = Dataset(Sample(data.train.inputs, data.train.y[:, None]), data.test, data.units)
    assert torch.equal(method.fit(column).fitted, method.fit(data).fitted[:, None])


def test_a_network_for_classes_records_their_errors_and_is_saved(cli):
    small = "dataset=digits dataset.n_train=60 dataset.n_test=80 noise=flip activation=spiky_relu"
    run = cli(f"{small} estimator.width=200 schedule.batch_size=10 schedule.epochs=80")
    history = run.table("history")
    assert list(history) == ["repeat", "epoch", "train_error", "test_error"]
    assert history["train_error"].iloc[0] > 0.7 > history["train_error"].iloc[-1]
    assert history["test_error"].iloc[-1] == run.metrics["test_error"] < 0.5
    data = source_of(Settings.compose(*small.split())).load(Draw())
    scores = run.table("predictions").filter(like="score_").to_numpy()
    assert spikecli.load(run.path).model.predict(data.test.inputs).numpy() == pytest.approx(scores)


def test_units_add_up_to_the_signal_and_spike_networks():
    data = circle()
    network = NetworkMethod(SpikyReLU(), SGD(epochs=20), 50).fit(data).model.model
    units, whole = network.unit_outputs(data.x_test, range(100)), network.split(data.x_test)
    offset = (network.biases[1][0] - network.biases[1][1]) / math.sqrt(2)
    assert (units.spike.sum(dim=1) - whole.spike).abs().max() < 1e-5
    assert (units.signal.sum(dim=1) + offset - whole.signal).abs().max() < 1e-5


@pytest.mark.parametrize("activation", [SpikyReLU(), HERMITE, Tanh()])
@pytest.mark.parametrize("lr", [300.0, 1e30])
def test_divergence_names_the_rate(activation, lr):
    method = NetworkMethod(activation, SGD(lr, 50), 200)
    with pytest.raises(NumericalError, match=r"diverged at the rate schedule.lr=(300|1e\+30):"):
        method.fit_all([circle(), circle(repeat=1)])


def test_the_automatic_rate_falls_where_the_papers_would_diverge():
    data, method = circle(), NetworkMethod(SpikyReLU(), SGD(epochs=15), 128, depth=4)
    fit = method.fit(data)
    assert fit.details["lr"] < 0.02
    assert fit.history.train_mse.iloc[-1] < fit.history.train_mse[0]


def test_a_spike_too_thin_for_float32_trains_in_float64():
    data = circle()
    fit = NetworkMethod(SpikyReLU(gamma=1e-12), SGD(epochs=2), 50).fit(data)
    assert fit.details["solver"] == "autograd"
    assert fit.model.model.weights[0].dtype == torch.float64


def test_hermite_off_the_sphere_is_warned_of():
    data = circle()
    stretched = Dataset(Sample(5 * data.train.inputs, data.train.y), data.test, data.units)
    with pytest.warns(SpikeWarning, match="unit sphere"):
        fit = NetworkMethod(HERMITE, SGD(epochs=2), 50).fit(stretched)
    assert fit.model.model.scaling.input_gain == pytest.approx(0.2)


def test_refusals():
    with pytest.raises(InputError, match="differentiable"):
        NetworkMethod(Detached()).fit(circle())
    with pytest.raises(MemoryError, match="width"):
        NetworkMethod(ReLU(), width=10**7, depth=3).fit(circle())


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:The spike at gamma=0.01 is wider than the gap")
@pytest.mark.parametrize("activation", [SpikyReLU(), HERMITE])
def test_cuda_matches_the_cpu(activation):
    datasets = [circle(n, repeat) for repeat, n in enumerate([5, 9, 5])]
    network = NetworkMethod(activation, SGD(epochs=5), 1000)
    for method in network, network.limit():
        on_gpu = method.replace(device=torch.device("cuda")).fit_all(datasets)
        for data, fit in zip(datasets, on_gpu, strict=True):
            x = data.test.inputs
            assert rmse(fit.model.predict(x), method.fit(data).model.predict(x)) < 1e-3
