"""What every kernel, and every fit with one, must satisfy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spikecli import kernels
from spikecli.operators import matrix_of
from spikecli.solvers import (
    DenseSolver,
    GradientDescent,
    GradientFlow,
    KernelMachine,
    Ridge,
    Ridgeless,
    System,
)

bandwidths, thin = st.floats(0.1, 3), st.floats(1e-12, 1e-2)
smooth_kernels = st.one_of(
    st.builds(kernels.Laplace, bandwidths),
    st.builds(kernels.Gaussian, bandwidths),
    st.builds(kernels.Matern, bandwidths, st.floats(0.2, 6)),
    st.builds(kernels.ReluNTK, st.integers(2, 5), st.floats(0, 2)),
    st.builds(kernels.ReluNNGP, st.integers(2, 5)),
)
spikes = st.one_of(
    st.builds(kernels.Laplace, thin),
    st.builds(kernels.Gaussian, thin),
    st.builds(kernels.Matern, thin, st.floats(0.2, 3)),
    st.just(kernels.Dirac()),
)
spiky_kernels = st.builds(
    lambda smooth, rho, spike: smooth + rho * kernels.Spike(spike),
    smooth_kernels,
    st.floats(0.01, 10),
    spikes,
)


@st.composite
def systems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, coordinates = draw(st.integers(1, 20)), draw(st.integers(2, 5))
    return System.merge(
        *map(torch.from_numpy, (rng.normal(size=(n, coordinates)), rng.normal(size=n)))
    )


@given(smooth_kernels | spiky_kernels, systems())
def test_symmetric_and_positive_semi_definite(kernel, system):
    matrix = kernel(system.x, system.x)
    torch.testing.assert_close(matrix, matrix.T, rtol=1e-14, atol=1e-15)
    eigenvalues = torch.linalg.eigvalsh(matrix)
    assert eigenvalues[0] > -1e-13 * eigenvalues[-1]


@given(spiky_kernels, systems())
def test_signal_and_spike_sum_to_the_whole(kernel, system):
    coefficients = DenseSolver().solve(system, kernel, Ridgeless()).coefficients
    x = torch.cat([system.x, system.x + 1e-3])
    parts = KernelMachine(kernel, system.x, coefficients).split(x)
    torch.testing.assert_close(parts.signal + parts.spike, kernel(x, system.x) @ coefficients)
    torch.testing.assert_close(parts.signal, kernel.first(x, system.x) @ coefficients)
    torch.testing.assert_close(parts.whole[: system.n], system.y)


@given(spiky_kernels, systems(), st.floats(0, 3), st.floats(0, 1e4), st.integers(1, 10_000))
def test_proposition_2_no_estimator_exceeds_the_interpolants_norm(kernel, system, ridge, t, steps):
    def norm(estimator):
        return DenseSolver().solve(system, kernel, estimator).rkhs_norm

    chain = [GradientFlow(ridge, t), GradientFlow(ridge, 2 * t), Ridge(ridge), Ridgeless()]
    norms = np.array([norm(estimator) for estimator in chain])
    assert (np.diff(norms) >= -1e-9 * norms[-1]).all()
    assert norm(GradientDescent(ridge, steps=steps)) <= norms[-1] * (1 + 1e-9)


def test_sums_and_factors_keep_track_of_the_spike():
    smooth, spike = kernels.Matern(nu=2.5), kernels.Laplace(0.01)
    kernel = 2 * (smooth + 3 * kernels.Spike(spike))
    assert kernel.terms() == [(2, smooth, False), (6, spike, True)]
    assert kernel.smooth_part().sobolev_order(2) == pytest.approx(3.5)
    assert kernel.sobolev_order(2) == pytest.approx(1.5)
    assert smooth.spike_part() is None


@given(spiky_kernels, spiky_kernels, systems())
def test_a_product_is_multiplied_out_into_signal_and_spike(first, second, system):
    kernel, x = first * second, system.x
    torch.testing.assert_close(kernel(x, x), first(x, x) * second(x, x))
    torch.testing.assert_close(matrix_of(kernel, x, x), kernel(x, x))
    torch.testing.assert_close(kernel.smooth_part()(x, x), first.first(x, x) * second.first(x, x))


def test_the_series_of_a_product_is_that_of_the_kernel_that_it_equals():
    from spikecli.activations.power_series import power_series

    found = power_series(kernels.Gaussian(1.0) * kernels.Gaussian(0.25), 40)
    np.testing.assert_allclose(found, power_series(kernels.Gaussian(0.2), 40), rtol=1e-12)
