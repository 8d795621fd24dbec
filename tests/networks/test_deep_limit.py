"""The limit kernel at depths above 2, against networks, other kernels and ball arithmetic."""

import math

import numpy as np
import pytest
import torch

import spikecli
from spikecli.activations import Activation, Hermite, ReLU, Sine, SpikyReLU, quadrature
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, ReluNNGP, ReluNTK, Spike
from spikecli.kernels.balls import Pairs, working_bits
from spikecli.methods import NetworkLimit, NetworkMethod
from spikecli.networks import LimitKernel, Network, Scaling, empirical_kernel
from spikecli.operators import Request, choice, offer_for, operator_for, sphere
from spikecli.operators.blocks import Blocks
from spikecli.operators.composed import Checked
from tests.networks.test_limit_kernel import CIRCLE, PLANE, Disguised, Erf

OFF_ORIGIN = PLANE[PLANE.norm(dim=1) > 0]
DEEP = "activation=spiky_relu estimator=network_limit estimator.depth=3 d=4 n=12 n_test=5"


class Shifted(Activation):
    def __call__(self, z):
        return (z - 0.5).abs()


@pytest.mark.parametrize(
    ("activation", "trained", "depth", "layers"),
    [
        (SpikyReLU(1, 0.05), "all", 4, "all"),
        (SpikyReLU(1, 0.05), "all", 3, "last"),
        (SpikyReLU(0.5, 0.5, "nngp"), "last", 3, "all"),
        (Hermite(Gaussian(1.0) + Spike(Gaussian(0.2)), "nngp"), "all", 3, "all"),
    ],
)
@pytest.mark.slow
def test_wide_deep_networks_have_the_limit_kernel(activation, trained, depth, layers):
    x, table = OFF_ORIGIN, activation.for_network()
    limit = LimitKernel.of(activation, x, trained, depth, layers)(x, x)
    sizes, scaling = [2] + [512] * (depth - 1), Scaling.of(activation, x)
    networks = (Network.initial(table, scaling, sizes, Draw(0, i), layers) for i in range(32))
    found = torch.stack([empirical_kernel(network, x, trained) for network in networks])
    error = found.std(dim=0) / math.sqrt(len(found))
    assert ((found.mean(dim=0) - limit).abs() < 4 * error).all()
    assert error.max() < 0.03 * limit.max()


@pytest.mark.parametrize("depth", [3, 8])
def test_the_limit_of_relu_and_the_signal_of_a_spiky_one_are_the_relu_kernels(depth):
    x = torch.cat([PLANE, 3 * PLANE[1:2]])  # With the origin and a collinear pair; the gain is 1.
    ntk, nngp = ReluNTK(depth)(x, x), ReluNNGP(depth)(x, x) + 1
    spiky = LimitKernel.of(SpikyReLU(), x, depth=depth)
    for found, expected in (
        (LimitKernel.of(ReLU(), x, depth=depth), ntk),
        (LimitKernel.of(ReLU(), x, "last", depth), nngp),
        (spiky.smooth_part(), ntk),
    ):
        torch.testing.assert_close(found(x, x), expected, rtol=1e-13, atol=0)


@pytest.mark.parametrize("layers", ["all", "last"])
def test_signal_and_spike_sum_to_the_whole_and_the_spike_has_its_height(layers):
    kernel = LimitKernel.of(SpikyReLU(2, 1e-14), PLANE, "all", 3, layers)
    signal, spike = kernel.smooth_part()(PLANE, PLANE), kernel.spike_part()(PLANE, PLANE)
    torch.testing.assert_close(signal + spike, kernel(PLANE, PLANE), rtol=1e-14, atol=0)
    # On the circle each layer adds 2 to the diagonal, which a spiky one first takes 1 + 2ρ times.
    whole = 2 + 5 * (2 + (5 if layers == "all" else 1) * 2)
    assert float(spike[0, 0]) == pytest.approx(whole - 6, rel=1e-6, abs=0)


@pytest.mark.parametrize("activation", [ReLU(), SpikyReLU(1, 0.02)])
def test_the_series_matches_the_closed_forms_through_three_hidden_layers(activation):
    series, closed = (
        LimitKernel.of(own, OFF_ORIGIN, depth=4) for own in (Disguised(activation), activation)
    )
    found, expected = (kernel(OFF_ORIGIN, OFF_ORIGIN) for kernel in (series, closed))
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


def test_the_series_for_erf_follows_the_arcsine_recursion():
    covariance = PLANE @ PLANE.T
    tangent = covariance + 1
    for _ in range(3):
        spreads = torch.outer(*[1 + 2 * covariance.diagonal()] * 2)
        slopes = 4 / math.pi / (spreads - 4 * covariance**2).sqrt()
        covariance = 4 / math.pi * torch.asin(2 * covariance / spreads.sqrt())
        tangent = covariance + 1 + tangent * 2 * slopes
    found = LimitKernel.of(Erf(), PLANE, depth=4)(PLANE, PLANE)
    torch.testing.assert_close(found, tangent, rtol=2e-6, atol=0)


def test_what_a_series_misses_is_summed_over_the_layers():
    kernel = LimitKernel(Shifted(), Scaling.of(Shifted(), CIRCLE), order=64, depth=3)
    # The slope is ±1, so the true diagonal follows from E(σξ − ½)² = σ² + ¼.
    exact = 2 * (2.5 + 0.25) + 1 + 2 * (2.5 + 1 + 2 * 2)
    miss = 1 - float(kernel(CIRCLE[:1], CIRCLE[:1])) / exact
    assert kernel.dropped_mass(CIRCLE) / 3 < miss < kernel.dropped_mass(CIRCLE)


@pytest.mark.parametrize("layers", ["all", "last"])
@pytest.mark.parametrize(
    "activation", [SpikyReLU(3, 1e-16), SpikyReLU(), SpikyReLU(1, 3.0, "nngp"), Sine(1, 0.5)]
)
def test_float64_keeps_its_digits_between_points_closer_than_the_spike(activation, layers):
    width = math.sqrt(activation.gamma)
    close = [[1.0, share * width] for share in (0, 1e-7, 0.01, 0.3, 0.8, 3)]
    x = torch.tensor([*close, [1.5, 0], [-0.6, 0.8], [0, 0]], dtype=torch.float64)
    kernel = LimitKernel.of(activation, x, "all", 4, layers)
    for part in (kernel, kernel.spike_part()):
        with working_bits(300):
            balls = part.enclose(Pairs.of(x, x))
        assert all(ball.rad() < 1e-20 for ball in balls.flat)
        exact = balls.astype(float)
        np.testing.assert_allclose(part(x, x), exact, rtol=0, atol=2e-14 * exact.max())


@pytest.mark.slow
def test_a_deep_spike_is_summed_by_harmonics_also_where_it_is_almost_zero(monkeypatch):
    x, z = Sphere(2).sample(4000, np.random.default_rng(0)).split(2000)
    x[:10] = z[:10]
    spike = LimitKernel.of(SpikyReLU(5, 1e-12), z, depth=3).terms()[1].kernel
    columns = z[:, :1].sign()
    monkeypatch.setattr(choice, "BACKENDS", [sphere.offer])  # None is left to sum all pairs.
    found = operator_for(spike, Request(Points(x), Points(z), products=100)).matmul(columns)
    expected = spike(x[:20], z) @ columns
    atol = 1e-11 * float(expected.abs().max())
    torch.testing.assert_close(found[:20], expected, rtol=0, atol=atol)


def test_a_spike_whose_coefficients_cancel_is_held_to_the_size_of_its_sums():
    z = Sphere(1).sample(40, np.random.default_rng(0))
    spike = LimitKernel.of(SpikyReLU(1, 0.1), z).terms()[1].kernel
    columns = torch.linalg.solve(spike(z, z), z[:, :1].sign())
    request = Request(Points(z + 1e-3), Points(z))
    exact = Blocks(spike, request)
    expected = exact.matmul(columns)
    assert columns.abs().max() > 100 * expected.abs().max()

    class Rough(Blocks):
        def matmul(self, coefficients):
            return super().matmul(coefficients) + self.error(coefficients)

        def error(self, coefficients):
            return 2e-7 * (spike(z, z) @ coefficients).abs().amax(dim=0)

    found = Checked(Rough(spike, request), request, lambda _: exact).matmul(columns)
    torch.testing.assert_close(found, expected, rtol=1e-7, atol=0)


def test_a_deep_limit_is_tabulated_from_fewer_points_than_a_shallow_one():
    x = Points(Sphere(4).sample(600, np.random.default_rng(0)))
    shallow, deep = (LimitKernel.of(ReLU(), x.values, depth=depth) for depth in (2, 4))
    assert offer_for(shallow, Request(x, x)).name == "blocks"
    assert offer_for(deep, Request(x, x)).name == "fused"


def test_a_spectrum_reports_the_spike_of_the_activation():
    overrides = "experiment=spectrum rho=2 gamma=0.01 n_test=48"
    metrics = spikecli.run(*f"{DEEP} {overrides}".split()).metrics
    assert (metrics["rho"], metrics["gamma"]) == (2, 0.01)


@pytest.mark.slow
def test_a_deep_limit_is_saved_has_a_deviation_and_can_be_solved_precisely(cli):
    run = cli(f"{DEEP} estimator.spike_layers=last std=true")
    assert run.metrics["interpolates"]
    predictions = run.table("predictions")
    model = spikecli.load(run.path).model
    assert (model.model.kernel.depth, model.model.kernel.spike_layers) == (3, "last")
    x = torch.tensor(predictions[[f"x{i + 1}" for i in range(5)]].to_numpy())
    kernel, centres = model.model.kernel, model.model.centres
    across, matrix = kernel.smooth_part()(x, centres), kernel(centres, centres)
    left = kernel(x, x).diagonal() - (across * torch.linalg.solve(matrix, across.T).T).sum(dim=1)
    ratios = predictions["std"] / left.sqrt().numpy()
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-9, atol=0)
    precise = cli(f"{DEEP} estimator.spike_layers=last solver=precise").table("predictions")
    for found in (model.predict(x), precise["prediction"]):
        np.testing.assert_allclose(found, predictions["prediction"], rtol=0, atol=1e-12)
    assert cli(f"{DEEP} task=classify noise=flip").metrics["train_error"] == 0


@pytest.mark.slow
def test_a_deep_network_nears_its_limit():
    result = spikecli.run(
        *("experiment=width", "activation=spiky_relu", "gamma=0.05", "d=4", "n=8", "n_test=50"),
        *("estimator.depth=3", "estimator.spike_layers=last", "schedule=gd", "schedule.epochs=60"),
        *("experiment.widths=[16,512]", "repeats=3"),
    )
    narrow, wide = result.tables["width"].to_dict("records")
    assert wide["distance"] < narrow["distance"] / 3
    assert wide["converged_distance"] < 0.2 * math.sqrt(wide["limit_excess_risk"])
    rows = result.tables["repeats"]
    expected = (1 + rows["limit_cost"]) * rows["ridge_test_error"] - 0.25
    np.testing.assert_allclose(rows["limit_excess_risk"], expected, rtol=1e-9, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("activation", [SpikyReLU(), Erf()])
def test_a_deep_limit_on_a_gpu(activation):
    data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=9, n_test=5).load(Draw())
    method = NetworkMethod(activation, depth=3).limit()
    assert method == NetworkLimit(activation, depth=3)
    on_cpu, on_gpu = (
        own.fit(data).model.predict(data.test.inputs)
        for own in (method, method.replace(device=torch.device("cuda")))
    )
    torch.testing.assert_close(on_gpu, on_cpu, rtol=0, atol=1e-9)


@pytest.mark.slow
def test_a_long_series_at_many_lengths_is_the_closed_form(monkeypatch):
    rng, expanded, expand = np.random.default_rng(0), [], quadrature.expand
    monkeypatch.setattr(quadrature, "expand", lambda *a: expanded.append(len(a[1])) or expand(*a))
    x = torch.from_numpy(0.5 + 0.1 * rng.random((300, 2)))
    closed = LimitKernel.of(Sine(gamma=2e-3), x)
    series = closed.replace(activation=Disguised(closed.activation), order=2048)
    torch.testing.assert_close(series(x, x), closed(x, x), rtol=0, atol=1e-8)
    assert sum(expanded) < 2 * len(x)  # For φ and φ′, and for rows and columns, it would be 4.


@pytest.mark.slow
def test_the_scales_of_a_function_with_a_jump_are_not_interpolated():
    scales = torch.linspace(1.3, 1.32, 20, dtype=torch.float64)
    (found,) = quadrature.expand_many([lambda z: (z > 1).double()], scales, 2048, 2049, {})
    expected, _ = quadrature.expand(lambda z: (z > 1).double(), scales, 2048)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)
