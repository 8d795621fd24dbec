"""A finite network's parts and derivatives, against its plain forward pass in float64."""

import pytest
import torch

from spikecli.activations import Hermite, ReLU, SpikyReLU, Tabulated
from spikecli.core.errors import SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.kernels import Gaussian, Spike
from spikecli.methods import NetworkMethod
from spikecli.networks import GD, Adam, Network, Scaling, empirical_kernel, stability_limit

X = torch.from_numpy(Draw().rng("inputs").normal(size=(9, 2)) / 2)
# Widths, the layers with the spike, and outputs. One hidden layer runs in the compiled loops.
SHAPES = [([40], "all", None), ([40], "all", 3), ([40, 40], "all", 3), ([9, 9], "last", None)]


def unequal_halves(activation, widths, spike_layers="all", outputs=None):
    scaling = Scaling.of(activation, X)
    start = Network.initial(activation, scaling, [2, *widths], Draw(), spike_layers, outputs)
    rng = Draw().rng("training")

    def drawn(layers):
        return [torch.from_numpy(rng.normal(size=layer.shape)).float() for layer in layers]

    return start.replace(weights=drawn(start.weights), biases=drawn(start.biases))


def spiky(rho):
    return SpikyReLU(rho, gamma=0.01)


def tabulated(rho):
    return Hermite(Gaussian(1.0) + rho * Spike(Gaussian(0.1))).for_network()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", [ReLU(), spiky(0.0), tabulated(0.0)])
def test_no_spike_is_exactly_zero(activation, shape):
    network = unequal_halves(activation, *shape)
    signal, spike = network.split(X)
    assert not spike.any()
    assert torch.equal(signal, network.predict(X))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", [spiky(1.0), spiky(1e-14), tabulated(1.0), tabulated(1e-14)])
def test_a_spike_of_any_height_keeps_its_digits(activation, shape):
    network = unequal_halves(activation, *shape)
    exact = network.to(torch.float64)
    whole, signal = (exact.forward(X[None], signal_only).f[0] for signal_only in (False, True))
    found = network.split(X)
    assert found.spike.shape == whole.shape
    assert (found.spike - (whole - signal)).abs().max() < 1e-4 * (whole - signal).abs().max()
    assert (found.signal - signal).abs().max() < 1e-5


def test_tables_of_unequal_cells_are_subtracted_exactly():
    pieces = torch.from_numpy(Draw().rng("pieces").normal(size=(10, 4)))
    table = Tabulated(pieces[:8], pieces[8:], reach=1.0, error=0.0)
    z = torch.linspace(-1.2, 1.2, 50, dtype=torch.float64)
    torch.testing.assert_close(table.split(z).spike, table(z) - table.signal(z))


def test_units_of_several_outputs_add_up_to_the_spike():
    network = unequal_halves(spiky(1.0), [40], outputs=3)
    spikes = network.unit_outputs(X, range(80)).spike
    assert (spikes.sum(dim=1) - network.split(X).spike).abs().max() < 1e-5


@pytest.mark.parametrize("trained", ["all", "last"])
def test_the_kernel_and_the_rates_of_several_outputs_follow_from_the_jacobian(trained):
    network = unequal_halves(spiky(1.0), [6, 5], outputs=3).to(torch.float64)

    def f(*parameters):
        return network.replace(weights=parameters[:3], biases=parameters[3:]).forward(X[None]).f[0]

    blocks = torch.autograd.functional.jacobian(f, (*network.weights, *network.biases))
    chosen = blocks if trained == "all" else blocks[2::3]
    jacobian = torch.cat([block.flatten(2) for block in chosen], dim=2)
    kernel = torch.einsum("iap,jbp->iajb", jacobian, jacobian)
    torch.testing.assert_close(empirical_kernel(network, X, trained), kernel)
    single = torch.linalg.matrix_norm(jacobian, 2).max() ** 2
    full = torch.linalg.matrix_norm(jacobian.flatten(0, 1), 2) ** 2 / len(X)
    assert stability_limit(network, X, 1, trained) == pytest.approx(1 / float(single))
    assert stability_limit(network, X, len(X), trained) == pytest.approx(1 / float(full))


def test_adams_rate_does_not_depend_on_the_number_of_outputs():
    scaling = Scaling.of(ReLU(), X)
    lone, several = (
        Adam().rate(Network.initial(ReLU(), scaling, [2, 20_000], Draw(), outputs=k), X, "last")
        for k in (None, 5)
    )
    assert lone == several < Adam.usual_lr


@pytest.mark.parametrize(("limit", "rate"), [(0.28, 0.2), (0.26, 0.13), (0.18, 0.09)])
def test_the_usual_rate_is_kept_up_to_three_quarters_of_the_limit(monkeypatch, limit, rate):
    monkeypatch.setattr("spikecli.networks.schedules.stability_limit", lambda *_: limit)
    assert GD().rate(unequal_halves(ReLU(), [4]), X, "all") == rate


@pytest.mark.parametrize("outputs", [None, 3])
@pytest.mark.parametrize("activation", [ReLU(), spiky(1.0), SpikyReLU(), SpikyReLU(gamma=50.0)])
def test_many_points_of_the_circle_meet_few_units(activation, outputs, monkeypatch):
    """With units that are always on, always off and without weights, and the arcs' own ends."""
    from spikecli.networks import loops

    network = unequal_halves(activation, [40], outputs=outputs)
    network.weights[0][:, :3] = torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, -1.0]])
    network.biases[0][:, :3] = torch.tensor([[1.0, 1.0, 0.0], [0.0, -1.0, 1.0]])
    angles = torch.arange(-2000, 2001, dtype=torch.float64) * torch.pi / 2000
    x, rows, evaluate = torch.stack([angles.cos(), angles.sin()], dim=1), [], loops.evaluate
    monkeypatch.setattr(loops, "evaluate", lambda *a: rows.append(len(a[2])) or evaluate(*a))
    for points, is_short in ((x, True), (0.999 * x, False)):
        rows.clear()
        found = network.predict(points)
        assert (sum(rows) < len(x) / 2) == is_short
        exact = network.to(torch.float64).split(points)
        torch.testing.assert_close(found, exact.whole, rtol=0, atol=5e-6)
        torch.testing.assert_close(network.split(points).spike, exact.spike, rtol=0, atol=5e-6)


def test_failed_diagnostics_do_not_cost_the_trained_network(monkeypatch):
    def fail(*args):
        raise torch.OutOfMemoryError("CUDA out of memory")

    data = Synthetic(Sphere(70), Linear(), GaussianNoise(), n=5, n_test=9).load(Draw())
    method = NetworkMethod(ReLU(), GD(epochs=2), width=8)
    expected = method.fit(data)
    monkeypatch.setattr("spikecli.methods.network.first_output_kernel", fail)
    with pytest.warns(SpikeWarning, match="(kernel_movement|history at epoch .) is left empty"):
        (fit,) = method.fit_all([data], watcher=fail)
    assert fit.fitted.equal(expected.fitted)
    assert fit.history.equals(expected.history)
    assert fit.details["kernel_movement"] is None
