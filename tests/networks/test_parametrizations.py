"""Each parametrisation, loss and decay, against the network as others write it."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from spikecli.activations import ReLU, SpikyReLU
from spikecli.core.seeds import Draw
from spikecli.networks import GD, SGD, Adam, Job, Network, Scaling, empirical_kernel, train
from spikecli.networks.fused import FusedTrainer
from spikecli.networks.general import GeneralTrainer
from spikecli.networks.tangent import first_output_kernel

SPIKY = SpikyReLU(gamma=0.1)
ORDERS = np.stack([np.random.default_rng(epoch).permutation(7) for epoch in range(3)])[None]
NAMES = ["ntk", "standard", "mup"]


def make_job(name, twin, widths, lr, outputs=None, device="cpu"):
    rng = np.random.default_rng(0)
    x, y = torch.from_numpy(rng.normal(size=(7, 2))), torch.from_numpy(rng.normal(size=7))
    if outputs:
        y = torch.eye(outputs).double()[rng.integers(outputs, size=7)]
    scaling = Scaling(0.7, 2.0, has_biases=True)
    network = Network.initial(SPIKY, scaling, [2, *widths], Draw(), "all", outputs, name, twin)
    return Job(network.to(torch.device(device)), x, y, lr, Draw())


def rates_without_gains(name, is_adam, m, depth):
    """Each layer's initial deviation, and its rates for weights V and biases, in h ↦ Vh + b.

    μP's are those of Yang and Hu: m, 1, 1/m for gradient steps, and 1, 1/m, 1/m for Adam.
    """
    deviations = [0.7, *[math.sqrt(2 / m)] * (depth - 1)]
    if name == "standard":
        return deviations, [1] * depth, [1] * depth
    if name == "ntk":
        return deviations, [s if is_adam else s * s for s in deviations], [1] * depth
    deviations[-1] = math.sqrt(2) / m
    if is_adam:
        return deviations, [0.7, *[math.sqrt(2) / m] * (depth - 1)], [1] * depth
    return deviations, [0.49 * m, *[2] * (depth - 2), 2 / m], [*[m] * (depth - 1), 1]


def reference(job, schedule, trained="all"):
    """f after training by torch.optim in float64."""
    start, is_adam = job.network.to(torch.device("cpu")), isinstance(schedule, Adam)
    depth = len(start.weights)
    deviations, *rates = rates_without_gains(start.parametrization, is_adam, start.width, depth)
    weights = [s * w.double() for s, w in zip(deviations, start.weights, strict=True)]
    biases = [b.double() for b in start.biases]
    groups = [
        {
            "params": [p.requires_grad_()],
            "lr": job.lr * r,
            "weight_decay": schedule.weight_decay / r,
        }
        for parameters, own in zip((weights, biases), rates, strict=True)
        for p, r in list(zip(parameters, own, strict=True))[0 if trained == "all" else -1 :]
    ]
    optimiser = torch.optim.AdamW(groups, eps=1e-9) if is_adam else torch.optim.SGD(groups)

    def f(x):
        for layer in range(depth):
            x = (SPIKY(x) if layer else x) @ weights[layer].mT + biases[layer][:, None]
        return ((x[0] - x[1]) / math.sqrt(2) if start.twin else x[0]).squeeze(1)

    for order in torch.from_numpy(ORDERS[0]):
        for rows in order.split(schedule.batch(7)):
            optimiser.zero_grad()
            kind = functional.mse_loss if schedule.loss == "mse" else functional.cross_entropy
            kind(f(job.x[rows]), job.y[rows]).backward()
            optimiser.step()
    return f(job.x).detach()


def assert_matches(trainer, job, expected):
    trainer.run(ORDERS)
    change = (expected - job.network.predict(job.x)).abs().max()
    assert change > 0.01
    assert (trainer.networks()[0].predict(job.x) - expected).abs().max() < 1e-3 * change


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("schedule", "twin", "outputs", "trained"),
    [
        (SGD(), False, None, "all"),
        (SGD(), True, None, "all"),
        (SGD(weight_decay=2), True, None, "all"),
        (SGD(batch_size=3, weight_decay=2), False, None, "last"),
        (Adam(batch_size=3, weight_decay=2), False, None, "all"),
        (SGD(weight_decay=2, loss="cross_entropy"), False, 3, "all"),
    ],
)
def test_both_trainers_match_torch(name, schedule, twin, outputs, trained):
    job = make_job(name, twin, [50], 0.002 if name == "standard" else 0.01, outputs)
    expected = reference(job, schedule, trained)
    assert_matches(FusedTrainer(job, schedule, trained), job, expected)
    assert_matches(GeneralTrainer([job], schedule, trained), job, expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("schedule", [GD(weight_decay=2), Adam(batch_size=3)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_deep_networks_match_torch(name, schedule, device):
    job = make_job(name, False, [20, 20, 20], 0.001 if name == "standard" else 0.005, None, device)
    assert_matches(GeneralTrainer([job, job], schedule, "all"), job, reference(job, schedule))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("twin", [True, False])
def test_the_tangent_kernel_predicts_a_small_step(name, twin):
    job = make_job(name, twin, [30, 30], 1e-9)
    job = Job(job.network.to(torch.float64), job.x, job.y, job.lr, job.draw)
    trainer, before = GeneralTrainer([job], GD(), "all"), job.network.predict(job.x)
    trainer.run(ORDERS[:, :1])
    expected = -job.lr * empirical_kernel(job.network, job.x) @ (before - job.y) * 2 / 7
    step = trainer.networks()[0].predict(job.x) - before
    assert (step - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("widths", "twin", "trained"),
    [([2100], True, "all"), ([9], False, "last"), ([9, 9], True, "all")],
)
def test_the_first_outputs_kernel_is_a_block_of_the_whole(name, widths, twin, trained):
    job = make_job(name, twin, widths, 0.1, outputs=3)
    network = job.network.replace(biases=[layer + 0.3 for layer in job.network.biases])
    expected = empirical_kernel(network, job.x, trained)[:, 0, :, 0]
    found = first_output_kernel(network, job.x, trained)
    assert (found - expected).abs().max() < 1e-4 * expected.max()


def test_a_plain_networks_units_add_up_to_it():
    job = make_job("mup", False, [30], 0.1)
    units, whole = job.network.unit_outputs(job.x, range(30)), job.network.split(job.x)
    for each, total in zip(units, whole, strict=True):
        assert (each.sum(dim=1) - total).abs().max() < 1e-4 * total.abs().max()


def test_adam_under_mup_moves_alike_at_any_width_where_epsilon_damps_its_steps():
    x, changes = torch.eye(3, dtype=torch.float64), []
    for width in (100, 10_000):
        form = {"draw": Draw(), "parametrization": "mup"}
        start = Network.initial(ReLU(), Scaling.of(ReLU(), x), [3, width], **form).to(torch.float64)
        (outcome,) = train([Job(start, x, 1e-8 * x.sum(dim=1), 1e-8, Draw())], Adam(epochs=1))
        changes.append(float((outcome.network.weights[0] - start.weights[0]).abs().mean()))
    assert 0.05 < changes[0] / 1e-8 < 0.3  # Undamped, half the weights would move by the rate.
    assert changes[1] == pytest.approx(changes[0], rel=0.2, abs=0)


def test_the_rate_for_cross_entropy_follows_its_largest_curvature():
    schedule, y = GD(loss="cross_entropy"), torch.tensor([[1.0, 0.0]])
    hessian = torch.autograd.functional.hessian(lambda f: schedule.objective(f[None], y), 0 * y[0])
    over_squared = float(torch.linalg.eigvalsh(hessian)[-1]) / 2
    expected = GD().safe_rate(1e-3) / over_squared
    assert schedule.safe_rate(1e-3) == pytest.approx(expected, rel=1e-6, abs=0)
