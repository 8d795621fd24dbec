"""Two Gaussian classes, shifted test inputs and manifolds, against closed forms and quadrature."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

import spikecli
from spikecli.config.data import source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import (
    Ball,
    Cap,
    Dataset,
    FlipNoise,
    Hypercube,
    Manifold,
    Normal,
    Sample,
    Source,
    Sphere,
    Stretched,
    Synthetic,
    Tilted,
    TwoGaussians,
    Units,
)

DERIVED = [
    TwoGaussians(3),
    Tilted(Sphere(2)),
    Stretched(Ball(2), (9, 0.1)),
    Stretched(Sphere(2), (9, 0.1)),
    Manifold(Ball(2), 7),
    Manifold(Sphere(1), 7, curvature=1.0),
    Manifold(Cap(2, project=True), 7, curvature=1.0, ambient_noise=0.1),
    Manifold(Normal(2), 3, ambient_noise=0.1),
]


def source(line):
    return source_of(Settings.compose(*line.split()))


def sample(domain, n, seed=0):
    return domain.sample(n, np.random.default_rng(seed))


def test_each_class_is_normal_and_the_best_rule_has_the_bayes_error():
    domain = TwoGaussians(2, spectrum=(4, 0.25), separation=3)
    test = Synthetic.of_classes(domain, n=2, n_test=40_000).load(Draw()).test
    x, is_second = test.inputs.numpy(), test.labels == "1"
    for rows, mean in ((is_second, 1.5), (~is_second, -1.5)):
        assert stats.kstest(x[rows, 0], stats.norm(mean, 2).cdf).pvalue > 1e-3
        assert stats.kstest(x[rows, 1], stats.norm(0, 0.5).cdf).pvalue > 1e-3
    first, second = (stats.norm(mean, 2).pdf(x[:, 0]) for mean in (-1.5, 1.5))
    np.testing.assert_allclose(test.truth[:, 1], second / (first + second), rtol=1e-10)
    assert domain.bayes_error == pytest.approx(stats.norm.cdf(-0.75))
    assert np.mean((x[:, 0] > 0) != is_second) == pytest.approx(domain.bayes_error, abs=0.007)


def test_flips_change_the_drawn_classes_of_the_training_points_alone():
    clean, flipped = (
        Synthetic.of_classes(TwoGaussians(2), 100, 50, flips).load(Draw())
        for flips in (None, FlipNoise(0.2))
    )
    assert (clean.train.labels != flipped.train.labels).sum() == 20
    assert torch.equal(clean.test.y, flipped.test.y)


def test_two_gaussians_are_classified_by_default():
    metrics = spikecli.run("dataset=two_gaussians", "d=2", "n=60", "rho=1", "n_test=4000").metrics
    assert metrics["bayes_error"] == pytest.approx(stats.norm.cdf(-1), abs=0.007)
    assert 0 < metrics["excess_error"] < 0.1


def test_a_tilted_sample_has_the_tilted_law():
    def weight(t):
        return special.expit(3 * (t - 0.5))

    # On S², each coordinate is uniform on [−1, 1].
    grid = np.linspace(-1, 1, 2001)
    mass = integrate.cumulative_trapezoid(weight(grid), grid, initial=0)
    x = sample(Tilted(Sphere(2), strength=3, threshold=0.5, coordinate=2), 20_000)
    assert stats.kstest(x[:, 1], lambda t: np.interp(t, grid, mass / mass[-1])).pvalue > 1e-3


@pytest.mark.parametrize(
    "domain",
    [TwoGaussians(1, 0.5), Tilted(Ball(1), 3, 0.5), Stretched(Ball(1), 4), Stretched(Normal(1))],
    ids=repr,
)
def test_the_density_is_that_of_the_sample(domain):
    grid = torch.linspace(-9, 9, 18_001, dtype=torch.float64)
    density = domain.log_density(grid[:, None]).exp()
    mass = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert mass[-1] == pytest.approx(1, abs=3e-3)
    assert (
        stats.kstest(sample(domain, 9000)[:, 0], lambda t: np.interp(t, grid, mass)).pvalue > 1e-3
    )


@pytest.mark.parametrize("domain", DERIVED, ids=repr)
def test_a_larger_sample_begins_with_the_smaller(domain):
    torch.testing.assert_close(sample(domain, 5000)[:30], sample(domain, 30), rtol=0, atol=1e-14)


@pytest.mark.parametrize("domain", DERIVED, ids=repr)
def test_a_move_stays_on_the_domain_and_within_its_step(domain):
    x, z = sample(domain, 40), sample(domain, 40, seed=1)
    torch.testing.assert_close(domain.move(x, z - x), z)
    steps = 0.1 * torch.from_numpy(np.random.default_rng(2).standard_normal(x.shape))
    moved = domain.move(x, steps)
    assert domain.contains(moved).all()
    assert ((moved - x).norm(dim=1) <= steps.norm(dim=1) * (1 + 1e-8)).all()
    assert (moved - x).norm(dim=1).mean() > 0.01


@pytest.mark.parametrize(
    ("line", "tested", "extrapolates"),
    [
        ("d=2 shift=cap", Cap(2), False),
        ("d=2 dataset=cap shift=sphere", Sphere(2), True),
        ("d=2 shift=ball", Ball(3), True),
        ("d=3 dataset=ball shift=sphere", Sphere(2), False),
        ("d=2 dataset=gaussian shift=hypercube", Hypercube(2), False),
        ("d=2 dataset=hypercube shift=tilt", Tilted(Hypercube(2)), False),
        ("d=2 dataset=ball shift=variances", Stretched(Ball(2)), True),
        ("dataset.ambient=5 shift=cap", Manifold(Cap(1), 5), False),
    ],
)
def test_a_shift_changes_the_test_inputs_alone(line, tested, extrapolates):
    shifted = source(f"n=9 n_test=9 {line}")
    assert (shifted.tested, shifted.extrapolates) == (tested, extrapolates)
    data, plain = shifted.load(Draw()), shifted.replace(test_domain=None).load(Draw())
    assert torch.equal(data.train.y, plain.train.y)
    assert torch.equal(data.test.inputs, tested.sample(9, Draw().rng("test inputs")))
    assert shifted.in_dimension(4) == source(f"n=9 n_test=9 {line} d=4")


@pytest.mark.slow
def test_least_squares_under_other_variances_has_its_exact_variance():
    """E tr(Σ_test·(XᵀX)⁻¹)·σ² = σ²·tr(Σ_test)/(n − d − 1)."""
    line = "experiment=scaling experiment.sizes=[30,60] dataset=gaussian d=3 kernel=linear"
    line += " shift=variances shift.factors=[9,1] repeats=40 n_test=500"
    result = spikecli.run(*line.split())
    assert result.metrics["variance"] == pytest.approx(0.25 * 11 / 56, rel=0.1, abs=0)
    with pytest.raises(InputError, match="predict"):
        spikecli.run(*line.split(), "experiment.predict=true")


def test_a_rotation_changes_no_risk_of_a_radial_kernel():
    line = ["d=2", "n=40", "n_test=200", "rho=theory", "gamma=theory", "target=smooth_mix"]
    plain, rotated = (spikecli.run(*line, *more) for more in ([], ["dataset.ambient=30"]))
    for name in ("excess_risk", "rho", "gamma"):
        assert rotated.metrics[name] == pytest.approx(plain.metrics[name], rel=1e-9, abs=0)
    assert "x30" in rotated.tables["predictions"]


def test_curvature_and_noise_have_their_sizes_and_leave_the_labels_alone():
    line = "n=2000 n_test=1 noise=heteroscedastic target=bump"
    plain, flat, curved, noisy = (
        source(f"{line} {more}").load(Draw()).train
        for more in (
            "",
            "dataset.ambient=200",
            "dataset.ambient=200 dataset.curvature=0.5",
            "dataset.ambient=200 dataset.ambient_noise=0.1",
        )
    )
    for rows in (flat, curved, noisy):
        torch.testing.assert_close(rows.y, plain.y)
    ranks = [int(torch.linalg.matrix_rank(rows.inputs)) for rows in (flat, curved, noisy)]
    assert ranks[0] == 2 < ranks[1] < ranks[2] == 200
    assert (curved.inputs - flat.inputs).norm(dim=1).mean() == pytest.approx(0.5, rel=0.1, abs=0)
    spread = (noisy.inputs - flat.inputs).norm(dim=1).mean()
    assert spread == pytest.approx(0.1 * math.sqrt(198), rel=0.01, abs=0)


def test_the_ambient_dimension_may_follow_n():
    assert source("n=100 dataset.ambient=power:2:0.5").domain.ambient == 20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d=3 dataset.ambient=3", "dataset.ambient=3 .* at least 4"),
        ("dataset.ambient=2 dataset.curvature=1", "at least 3"),
        ("dataset.ambient_noise=0.1", "without dataset.ambient"),
        ("dataset.ambient=9 target=smooth_mix", "needs 3 coordinates"),
        ("dataset=two_gaussians task=regress", "task=classify"),
        ("dataset=ball shift=sphere", "do not have the coordinates"),
        ("dataset=cap dataset.project=true shift=ball", "do not have the coordinates"),
        ("dataset=digits shift=tilt", "needs a domain"),
        ("shift=tilt shift.coordinate=3", "shift.coordinate=3"),
        ("shift=tilt shift.threshold=5", "fewer than 1 in 1,000"),
        ("shift=variances shift.factors=[1,2,3]", "shift.factors"),
        ("shift=gaussian noise=heteroscedastic", "unbounded"),
        ("shift=variances shift.factors=100 noise=heteroscedastic", "negative at some test"),
    ],
)
def test_what_has_no_meaning_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        source(line).load(Draw())


@dataclass(frozen=True)
class Line(Source):
    n: int
    n_test: int = 7

    def load(self, draw):
        x = torch.from_numpy(draw.rng("inputs").random((self.n + self.n_test, 1)))
        rows = Sample(x, x[:, 0])
        return Dataset(rows.take(slice(self.n)), rows.take(slice(self.n, None)), Units(("x",)))


def test_a_source_is_given_the_sizes_for_which_it_has_no_default(monkeypatch):
    monkeypatch.setattr("spikecli.data.Line", Line, raising=False)
    found = source("dataset._target_=spikecli.data.Line n=30")
    assert (found, found.training_size) == (Line(30, 7), 30)
