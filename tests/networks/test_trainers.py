import math

import numpy as np
import pytest
import torch

from spikecli.activations import Hermite, ReLU, SpikyReLU
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.kernels import Gaussian, Spike
from spikecli.networks import GD, SGD, Adam, Job, Network, Scaling
from spikecli.networks.fused import FusedTrainer
from spikecli.networks.general import GeneralTrainer
from spikecli.networks.tangent import largest_eigenvalue

SPIKY = SpikyReLU(gamma=0.01)
ORDERS = np.stack([np.random.default_rng(epoch).permutation(7) for epoch in range(4)])[None]


def make_job(activation, widths, lr, seed=0, spike_layers="all", device="cpu", outputs=None, d=2):
    rng, shape = np.random.default_rng(seed), 7 if outputs is None else (7, outputs)
    x, y = torch.from_numpy(rng.normal(size=(7, d))), torch.from_numpy(rng.normal(size=shape))
    x /= x.norm(dim=1, keepdim=True)
    scaling = Scaling.of(activation, x)
    network = Network.initial(activation, scaling, [d, *widths], Draw(seed), spike_layers, outputs)
    return Job(network.to(torch.device(device)), x, y, lr, Draw(seed))


def plain_training(job, schedule, trained):
    """The network written out from its formula, trained in float64 by torch.optim."""
    start = job.network.to(torch.device("cpu"))
    weights = [layer.double().requires_grad_() for layer in start.weights]
    biases = [layer.double().requires_grad_() for layer in start.biases]

    def half(h, side):
        for i, layer in enumerate(weights):
            if i:
                is_spiky = start.spike_layers == "all" or i == len(weights) - 1
                h = start.activation(h) if is_spiky else h.relu()
            gain = math.sqrt(2 / h.shape[1]) if biases else (h.shape[1] ** -0.5 if i else 1)
            h = gain * h @ layer[side].T + (biases[i][side] if biases else 0)
        return h.reshape(-1, *job.y.shape[1:])

    def f(x):
        return (half(x, 0) - half(x, 1)) / math.sqrt(2)

    kind = torch.optim.Adam if isinstance(schedule, Adam) else torch.optim.SGD
    optimiser = kind(weights + biases if trained == "all" else weights[-1:] + biases[-1:], job.lr)
    for order in torch.from_numpy(ORDERS[0]):
        for rows in order.split(schedule.batch(7)):
            optimiser.zero_grad()
            (f(job.x[rows]) - job.y[rows]).square().sum().div(len(rows)).backward()
            optimiser.step()
    return f


def assert_trains_like_autograd(trainer, job, schedule, trained):
    trainer.run(ORDERS[:, :1])
    trainer.run(ORDERS[:, 1:])
    x = torch.cat([job.x, 0.5 * job.x.flip(1)])
    expected = plain_training(job, schedule, trained)(x).detach()
    assert expected.abs().max() > 0.02
    found = trainer.networks()[0].predict(x)
    assert found.shape == expected.shape
    assert (found - expected).abs().max() < 2e-5


@pytest.mark.parametrize(
    ("activation", "schedule", "trained"),
    [
        (ReLU(), SGD(0.04), "all"),
        (SpikyReLU(), SGD(0.04), "all"),
        (SpikyReLU(), SGD(0.04), "last"),
        (ReLU(), GD(0.2), "all"),
        (SPIKY, SGD(0.04, batch_size=3), "all"),
        (SPIKY, Adam(1e-3, batch_size=3), "all"),
        (Hermite(Gaussian(1.0) + Spike(Gaussian(0.01))), SGD(0.04), "all"),
    ],
)
def test_both_trainers_match_autograd(activation, schedule, trained):
    job = make_job(activation.for_network(), [701], schedule.lr)
    assert_trains_like_autograd(FusedTrainer(job, schedule, trained), job, schedule, trained)
    assert_trains_like_autograd(GeneralTrainer([job], schedule, trained), job, schedule, trained)


@pytest.mark.parametrize(
    ("activation", "schedule", "trained", "outputs"),
    [
        (SPIKY, SGD(0.04), "all", 1),
        (ReLU(), SGD(0.04), "all", 3),
        (SPIKY, SGD(0.04), "all", 3),
        (SPIKY, SGD(0.04), "last", 3),
        (SPIKY, Adam(1e-3, batch_size=3), "all", 3),
        (Hermite(Gaussian(1.0) + Spike(Gaussian(0.01))), GD(0.2), "all", 3),
    ],
)
@pytest.mark.slow
def test_both_trainers_match_autograd_with_columns(activation, schedule, trained, outputs):
    job = make_job(activation.for_network(), [701], schedule.lr, outputs=outputs)
    assert_trains_like_autograd(FusedTrainer(job, schedule, trained), job, schedule, trained)
    assert_trains_like_autograd(GeneralTrainer([job], schedule, trained), job, schedule, trained)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", [SGD(0.04), Adam(1e-3, batch_size=3)])
def test_the_fused_trainer_matches_autograd_with_many_inputs(schedule):
    job = make_job(SPIKY, [701], schedule.lr, d=37)
    assert job.network.is_fusable
    assert_trains_like_autograd(FusedTrainer(job, schedule, "all"), job, schedule, "all")


def test_targets_must_suit_the_outputs():
    job = make_job(ReLU(), [5], 0.1, outputs=3)
    with pytest.raises(InputError, match=r"shape \(7, 3\) .* not \(7,\)"):
        Job(job.network, job.x, job.y[:, 0], 0.1, Draw())
    with pytest.raises(InputError, match="outputs=3"):
        job.network.replace(outputs=None)


@pytest.mark.parametrize("outputs", [None, 3])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("spike_layers", "trained"), [("all", "last"), ("last", "all")])
def test_deep_networks_match_autograd(spike_layers, trained, device, outputs):
    schedule = SGD(0.01, batch_size=2)
    job = make_job(
        SPIKY, [30, 30, 30], 0.01, spike_layers=spike_layers, device=device, outputs=outputs
    )
    assert_trains_like_autograd(GeneralTrainer([job], schedule, trained), job, schedule, trained)


@pytest.mark.parametrize("outputs", [None, 2])
@pytest.mark.parametrize("schedule", [SGD(), Adam(batch_size=3)])
def test_a_batch_of_networks_trains_like_each_alone(schedule, outputs):
    rates = enumerate([0.002, 0.001])
    jobs = [make_job(SPIKY, [20, 20], lr, seed, outputs=outputs) for seed, lr in rates]
    orders = np.concatenate([ORDERS, ORDERS[:, ::-1]])
    together = GeneralTrainer(jobs, schedule, "all")
    together.run(orders)
    for job, order, network in zip(jobs, orders, together.networks(), strict=True):
        alone = GeneralTrainer([job], schedule, "all")
        alone.run(order[None])
        assert (alone.networks()[0].predict(job.x) - network.predict(job.x)).abs().max() < 1e-5


@pytest.mark.parametrize("epochs", [1, 24, 25, 26, 2500])
def test_recorded_epochs(epochs):
    recorded = SGD(epochs=epochs).recorded_epochs()
    assert recorded == sorted(set(recorded))
    assert (recorded[0], recorded[-1]) == (0, epochs)
    assert len(recorded) > min(25, epochs)


def test_the_fused_table_is_constant_beyond_its_reach_like_the_plain_one():
    job = make_job(Hermite(Gaussian(1.0) + Spike(Gaussian(0.01))).for_network(), [50], 0.04)
    network = job.network.replace(weights=[job.network.weights[0], torch.eye(2, 50)[:, None]])
    x = 100 * job.x
    assert (network.predict(x) - network.to(torch.float64).predict(x)).abs().max() < 1e-4


@pytest.mark.parametrize("order", [5, 600])
def test_the_largest_eigenvalue_needs_none_of_torchs_eigensolvers(monkeypatch, order):
    roots = torch.from_numpy(np.random.default_rng(0).normal(size=(3, order, 4)))
    roots[0] = 0
    expected = float(torch.linalg.matrix_norm(roots, 2).max()) ** 2
    monkeypatch.delattr(torch.linalg, "eigvalsh")
    assert largest_eigenvalue(roots @ roots.mT) == pytest.approx(expected, rel=1e-9, abs=0)
