import numpy as np
import pytest
import torch

from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import (
    Bump,
    GaussianNoise,
    HeteroscedasticNoise,
    Hypercube,
    Linear,
    LinearMix,
    Normal,
    Synthetic,
)

K = np.arange(1, 5)


@pytest.mark.parametrize(
    ("domain", "variances"),
    [
        (Normal(4), [1, 1, 1, 1]),
        (Normal(4, 0.5, (8, 2)), [4, 1, 1, 1]),
        (Normal(4, decay=1, log_decay=2), 1 / (K * np.log(K + 1) ** 2)),
        (Hypercube(4), [1, 1, 1, 1]),
        (Hypercube(4, solid=True), [1 / 3] * 4),
    ],
)
def test_coordinates_are_independent_with_the_stated_variances(domain, variances):
    x = domain.sample(40_000, np.random.default_rng(0))
    white = x.numpy() / np.sqrt(variances)
    np.testing.assert_allclose(white.T @ white / len(x), np.eye(4), rtol=0, atol=0.03)
    assert domain.sample(7, np.random.default_rng(0)).equal(x[:7])


def test_the_mixed_linear_target_has_its_norm():
    assert LinearMix(3.0)(torch.eye(7, dtype=torch.float64)).norm() == pytest.approx(3)


def test_a_move_stays_in_the_solid_cube():
    x = torch.tensor([[0.5, 0.0]])
    assert Hypercube(2, solid=True).move(x, x.new_tensor([[1, -0.5]])).tolist() == [[1, -0.5]]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Normal(2, spectrum=(3, 2, 1)), "at most 2 factors"),
        (lambda: Normal(2, spectrum=()), "at least one"),
        (lambda: Normal(2, log_decay=1e4), "float64"),
        (lambda: Synthetic(Normal(2), Linear(), HeteroscedasticNoise()), "unbounded"),
        (lambda: Hypercube(2).move(torch.ones(1, 2), torch.zeros(1, 2)), "solid=true"),
    ],
)
def test_what_cannot_work_is_refused(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_a_bump_that_no_input_meets_gets_a_warning():
    def load(domain):
        return Synthetic(domain, Bump(domain), GaussianNoise(), n_test=1000).load(Draw())

    assert load(Normal(2)).train.truth.any()
    with pytest.warns(SpikeWarning, match="pure noise"):
        load(Normal(30))
