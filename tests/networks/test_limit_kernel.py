import math
from dataclasses import dataclass

import pytest
import torch

from spikecli.activations import Activation, Hermite, ReLU, SpikyReLU
from spikecli.core.seeds import Draw
from spikecli.kernels import Gaussian, ReluNTK, Spike
from spikecli.networks import LimitKernel, Network, Scaling, empirical_kernel, stability_limit

ANGLES = torch.tensor([0.0, 0.005, 0.02, 0.3, 2.0, math.pi], dtype=torch.float64)
CIRCLE = torch.stack([ANGLES.cos(), ANGLES.sin()], dim=1)
PLANE = CIRCLE * torch.tensor([1.0, 1.01, 0.5, 1.3, 0.0, 0.8])[:, None]
KERNEL = Gaussian(1.0) + Spike(Gaussian(1 / 5000))


@dataclass(frozen=True)
class Disguised(Activation):
    """An activation whose closed forms the limit cannot know."""

    inner: Activation

    def __call__(self, z):
        return self.inner(z)


class Erf(Activation):
    def __call__(self, z):
        return z.erf()


def wide(activation, x, width=400_000):
    return Network.initial(activation.for_network(), Scaling.of(activation, x), [2, width], Draw())


@pytest.mark.parametrize("trained", ["all", "last"])
@pytest.mark.parametrize("x", [CIRCLE, PLANE], ids=["circle", "plane"])
@pytest.mark.parametrize("activation", [SpikyReLU(), SpikyReLU(1, 0.5)], ids=["thin", "wide"])
def test_a_wide_network_has_the_limit_kernel(activation, x, trained):
    x = x[x.norm(dim=1) > 0]
    limit = LimitKernel.of(activation, x, trained)(x, x)
    found = empirical_kernel(wide(activation, x), x, trained)
    assert (found - limit).abs().max() < 0.01 * limit.max()


@pytest.mark.parametrize(("limit", "trained"), [("ntk", "all"), ("nngp", "last")])
def test_a_hermite_network_has_the_kernel_that_induced_it(limit, trained):
    activation, expected = Hermite(KERNEL, limit), KERNEL(CIRCLE, CIRCLE)
    found = empirical_kernel(wide(activation, CIRCLE), CIRCLE, trained)
    assert (found - expected).abs().max() < 0.02
    kernel = LimitKernel.of(activation, CIRCLE, trained)
    assert (kernel(CIRCLE, CIRCLE) - expected).abs().max() < 1e-10
    spike = kernel.spike_part()(CIRCLE, CIRCLE)
    assert (spike - KERNEL.spike_part()(CIRCLE, CIRCLE)).abs().max() < 1e-10


def test_a_hermite_network_off_the_sphere():
    activation = Hermite(Gaussian(1.0) + Spike(Gaussian(0.05)))
    limit = LimitKernel.of(activation, PLANE)(PLANE, PLANE)
    assert (empirical_kernel(wide(activation, PLANE), PLANE) - limit).abs().max() < 0.02


def test_the_papers_diagonal_includes_the_cross_terms():
    kernel = LimitKernel.of(SpikyReLU(), CIRCLE)
    assert kernel(CIRCLE, CIRCLE).diagonal().tolist() == pytest.approx([7.968] * 6, abs=5e-4)
    parts = kernel.smooth_part()(PLANE, PLANE), kernel.spike_part()(PLANE, PLANE)
    torch.testing.assert_close(parts[0], ReluNTK()(PLANE, PLANE))
    torch.testing.assert_close(sum(parts), kernel(PLANE, PLANE))


@pytest.mark.parametrize("activation", [ReLU(), SpikyReLU(2, 0.3, "nngp"), SpikyReLU(1, 1e-3)])
def test_the_series_for_any_activation_matches_the_closed_forms(activation):
    x = PLANE[PLANE.norm(dim=1) > 0]
    series, closed = LimitKernel.of(Disguised(activation), x), LimitKernel.of(activation, x)
    torch.testing.assert_close(series(x, x), closed(x, x), atol=0, rtol=1e-5)


def test_the_series_for_erf_is_the_arcsine_kernel():
    lengths = (1 + 2 * PLANE.square().sum(dim=1)).sqrt()
    arcsine = 2 / math.pi * torch.asin(2 * PLANE @ PLANE.T / lengths / lengths[:, None])
    found = LimitKernel.of(Erf(), PLANE, "last")(PLANE, PLANE)
    assert (found - (2 * arcsine + 1)).abs().max() < 2e-6


def test_stability_limits():
    network = wide(ReLU(), CIRCLE, width=500)
    kernel = empirical_kernel(network, CIRCLE)
    single, full = 1 / kernel.diagonal().max(), 6 / torch.linalg.eigvalsh(kernel)[-1]
    assert stability_limit(network, CIRCLE, 1, "all") == pytest.approx(
        single.item(), rel=1e-5, abs=0
    )
    assert stability_limit(network, CIRCLE, 6, "all") == pytest.approx(full.item(), rel=1e-5, abs=0)
