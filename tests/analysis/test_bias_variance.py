from dataclasses import replace

import numpy as np
import pytest
import torch

from spikecli.analysis.bias_variance import Decomposed
from spikecli.analysis.modes import Modes
from spikecli.core.seeds import Draw
from spikecli.data import HeteroscedasticNoise, Linear, Sample, Sphere, Synthetic
from spikecli.kernels import Laplace, Matern
from spikecli.methods import KernelMethod, Nearest, Singular
from spikecli.solvers import ConjugateGradients, DenseSolver, GradientDescent, GradientFlow, Ridge
from spikecli.study.scoring import score

FILTERS = [Ridge(0.0), Ridge(0.3), GradientFlow(0.01, 40), GradientDescent(steps=25)]


@pytest.fixture(scope="module")
def data():
    """Unequal noise, repeated inputs, a scaled target, and more test points than one block."""
    plain = Synthetic(Sphere(2), Linear(), HeteroscedasticNoise(), 24, 2100).load(Draw())
    train, rows = plain.train, torch.tensor([*range(20), 0, 0, 3, 7])
    y = train.truth[rows] + train.y - train.truth
    repeated = Sample(train.inputs[rows], y, train.truth[rows], train.noise_variance[rows])
    return replace(plain, train=repeated, units=plain.units.replace(target_scale=3.0))


def smoother(method, data):
    """The matrix from labels to test predictions, by fitting each unit vector."""
    units = torch.eye(len(data.train), dtype=torch.float64)
    fits = (method.fit(replace(data, train=replace(data.train, y=unit))) for unit in units)
    return torch.column_stack([fit.model.predict(data.test.inputs) for fit in fits])


@pytest.mark.parametrize(
    "method", [*(KernelMethod(Laplace(), estimator=f) for f in FILTERS), Nearest(), Singular(3.0)]
)
def test_bias_and_variance_match_sampled_noise(data, method):
    exact = Decomposed(method, 2100).fit(data).details
    weights, train = smoother(method, data), data.train
    standard = torch.from_numpy(np.random.default_rng(0).standard_normal((len(train), 1000)))
    noises = (weights @ (train.noise_variance.sqrt()[:, None] * standard)).square().mean(dim=0)
    bias = (weights @ train.truth - data.test.truth).square().mean()
    assert exact["bias_squared"] == pytest.approx(float(bias), rel=1e-8, abs=0)
    assert abs(exact["variance"] - noises.mean()) < 3 * noises.std() / 1000**0.5
    assert exact["variance"] == pytest.approx(float((weights**2 @ train.noise_variance).mean()))


@pytest.mark.parametrize("arguments", [{}, {"spike": Laplace(), "rho": 2}, {"estimator": Ridge(1)}])
def test_probes_give_the_exact_values_within_their_standard_error(data, arguments):
    method = KernelMethod(Laplace(), solver=ConjugateGradients(1e-9), **arguments)
    exact, probed = (
        own.fit(data).details for own in (Decomposed(method, 50), Decomposed(method, 50, 400))
    )
    assert (exact["solver"], probed["solver"]) == ("cholesky", "cg")
    assert probed["bias_squared"] == pytest.approx(exact["bias_squared"], rel=1e-6, abs=0)
    assert abs(probed["variance"] - exact["variance"]) < 3 * probed["variance_se"]
    # With random signs z, zᵀMz has the variance 2·Σ M²ᵢⱼ over i ≠ j. Equal inputs share one sign.
    weights = smoother(method.replace(solver=DenseSolver()), data)[:50, :20]
    counts = torch.tensor([*range(20), 0, 0, 3, 7]).bincount()
    weights *= (counts * data.train.noise_variance[:20]).sqrt()
    pairs = (weights.T @ weights / 50).fill_diagonal_(0)
    assert probed["variance_se"] == pytest.approx(
        float(2 * pairs.square().sum() / 400) ** 0.5, rel=0.2, abs=0
    )


@pytest.mark.parametrize("estimator", FILTERS)
def test_one_decomposition_scores_as_a_fit_does(data, estimator):
    method = KernelMethod(Laplace(), estimator=estimator)
    errors = Modes.of(method, data).errors(estimator)
    metrics = score(Decomposed(method, 2100).fit(data), data).metrics
    assert errors == pytest.approx({name: metrics[name] for name in errors}, rel=1e-8, abs=0)


@pytest.mark.parametrize("estimator", [Ridge(0.0), GradientFlow(0.01, 40)])
def test_the_bound_is_proposition_5_and_below_the_variance(estimator):
    data = Synthetic(Sphere(2), Linear(), HeteroscedasticNoise(), 30, 500).load(Draw())
    kernel, x = Matern(), data.x_train
    cross = kernel(data.x_test, x)
    convolution = torch.linalg.eigvalsh(cross.T @ cross / len(cross))
    gains = estimator.gain(torch.linalg.eigvalsh(kernel(x, x)) + estimator.ridge, len(x))
    expected = float(data.train.noise_variance.min() * convolution @ gains**2)
    modes = Modes.of(KernelMethod(kernel), data)
    assert modes.variance_bound(estimator) == pytest.approx(expected, rel=1e-6, abs=0)
    assert 0 < expected < modes.variance(estimator)


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(data):
    on_cpu = KernelMethod(Laplace(), estimator=Ridge(0.1))
    on_cuda = on_cpu.replace(device=torch.device("cuda"))
    expected = Modes.of(on_cpu, data).errors(Ridge(0.1))
    assert Modes.of(on_cuda, data).errors(Ridge(0.1)) == pytest.approx(expected)
    details = Decomposed(on_cuda, 2100).fit(data).details
    for name in ("bias_squared", "variance"):
        assert details[name] == pytest.approx(expected[name])
    probed = [
        Decomposed(method, 50, 4).fit(data).details["variance"] for method in (on_cpu, on_cuda)
    ]
    assert probed[1] == pytest.approx(probed[0])
