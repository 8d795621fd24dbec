import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spikecli import data
from spikecli.core.seeds import Draw
from spikecli.kernels import Laplace, ReluNTK
from spikecli.methods import KernelMethod


def sample(domain, n=20_000):
    return domain.sample(n, np.random.default_rng(0))


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_sphere_is_uniform(d):
    x = sample(data.Sphere(d))
    assert x.shape[1] == d + 1
    assert (x.norm(dim=1) - 1).abs().max() < 1e-15
    assert stats.kstest((x[:, 0] + 1) / 2, stats.beta(d / 2, d / 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("d", [1, 2, 4])
def test_the_ball_matches_rejection_from_a_cube(d):
    cube = np.random.default_rng(1).uniform(-1, 1, (40_000, d))
    kept, x = cube[np.linalg.norm(cube, axis=1) < 1], sample(data.Ball(d))
    assert stats.ks_2samp(x.norm(dim=1), np.linalg.norm(kept, axis=1)).pvalue > 1e-3
    assert stats.ks_2samp(x[:, 0], kept[:, 0]).pvalue > 1e-3


@pytest.mark.parametrize(("d", "v"), [(1, 0.0), (2, -0.5), (5, 0.4)])
def test_the_cap_matches_rejection_from_the_sphere(d, v):
    sphere = data.Sphere(d).sample(60_000, np.random.default_rng(1))
    kept, x = sphere[sphere[:, -1] < v], sample(data.Cap(d, v))
    for column in (0, -1):
        assert stats.ks_2samp(x[:, column], kept[:, column]).pvalue > 1e-3


def test_a_tiny_cap_does_not_stall():
    x = sample(data.Cap(20, -0.9999), 100)
    assert (x[:, -1] < -0.9999).all()
    assert (x.norm(dim=1) - 1).abs().max() < 1e-15


@pytest.mark.parametrize("domain", [data.Sphere(2), data.Ball(2), data.Cap(2, 0.3)])
def test_a_larger_draw_begins_with_the_smaller_and_shares_its_test_points(domain):
    small, large = (
        data.Synthetic(domain, data.Linear(), data.StudentNoise(), n, 5).load(Draw(4))
        for n in (10, 30)
    )
    torch.testing.assert_close(small.train.y, large.train.y[:10], rtol=0, atol=1e-15)
    assert torch.equal(small.test.inputs, large.test.inputs)


def test_targets_follow_their_formulas():
    x = torch.tensor([[-0.6, 0.48, 0.64]], dtype=torch.float64)
    product = -0.6 * 0.48 * 0.64
    assert data.Linear()(x).item() == -0.6
    assert data.Zero()(x).item() == 0
    assert data.SmoothMix()(x).item() == pytest.approx(-0.6 + 0.2304 + math.sin(0.64) + product)
    rough = 0.6 + 0.2304 + math.sin(1.28 * math.pi) + product
    assert data.RoughMix()(x).item() == pytest.approx(rough)
    line = torch.tensor([[0.0], [0.4], [0.8], [0.9]], dtype=torch.float64)
    assert data.Bump(data.Ball(1))(line).tolist() == pytest.approx([1, math.exp(-1 / 3), 0, 0])
    poles = torch.tensor([[0.0, -1.0], [0.0, 1.0]], dtype=torch.float64)
    assert data.Bump(data.Sphere(1))(poles).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        (data.GaussianNoise(0.5), stats.norm(scale=math.sqrt(0.5))),
        (data.HeteroscedasticNoise(0.5), stats.norm(scale=math.sqrt(0.5 * 1.4))),
        (data.StudentNoise(0.5), stats.t(5, scale=math.sqrt(0.5 / stats.t(5).var()))),
    ],
)
def test_noise_is_set_by_its_variance(noise, law):
    x = torch.full((20_000, 1), 0.8, dtype=torch.float64)
    assert stats.kstest(noise.sample(x, np.random.default_rng(0)), law.cdf).pvalue > 1e-3
    assert noise.variance_at(x)[0].item() == pytest.approx(law.var())


@given(st.integers(2, 4), st.floats(-0.9, 0.9), st.sampled_from([Laplace(), ReluNTK(3)]))
def test_lemma_e1_the_projected_cap_gives_the_same_fit(d, v, kernel):
    cap, ball = (
        data.Synthetic(data.Cap(d, v, project), data.Linear(), data.GaussianNoise(), 12, 20).load(
            Draw()
        )
        for project in (False, True)
    )
    x = cap.test.inputs
    projected = math.sqrt((1 - v) / (1 + v)) * x[:, :d] / (1 - x[:, d:])
    torch.testing.assert_close(ball.test.inputs, projected)
    assert projected.norm(dim=1).max() < 1
    on_cap, on_ball = KernelMethod(kernel).fit(cap), KernelMethod(kernel).fit(ball)
    torch.testing.assert_close(on_ball.model.predict(projected), on_cap.model.predict(x))
    assert on_ball.details["rkhs_norm"] == pytest.approx(on_cap.details["rkhs_norm"])
