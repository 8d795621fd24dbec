"""The hard margin, against a quadratic programme, the squared hinge loss, and the interpolant."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize, nnls

import spikecli
from spikecli.core.errors import InputError, NumericalError
from spikecli.data import Classification, Dataset, Sample, Units
from spikecli.kernels import Dirac, Gaussian, Laplace, LinearKernel, Spike
from spikecli.methods import KernelMethod, MaxMargin
from spikecli.solvers import AutoSolver, ConjugateGradients, PreciseSolver, Ridge, System, margin
from spikecli.solvers.margin import MarginProblem


def points(n, d, flips=0.0):
    rng = np.random.default_rng(n + d)
    x = rng.normal(size=(n, d))
    return torch.tensor(x), torch.tensor(np.sign(x[:, 0]) * np.where(rng.random(n) < flips, -1, 1))


def dataset(x, labels, weights=None):
    labels = np.array([str(int(label)) for label in labels], dtype=object)
    task = Classification.of(labels)
    train = Sample(x, task.encode(labels), labels=labels, weights=weights)
    names = tuple(f"x{column}" for column in range(x.shape[1]))
    return Dataset(train, train.take(slice(0)), Units(names, task=task))


def least_distance(kernel, x, signs):
    """f at x for min ‖w‖ with s·Φw ≥ 1, by Lawson and Hanson's reduction to NNLS."""
    values, vectors = np.linalg.eigh(kernel(x, x).numpy())
    features = (vectors * np.sqrt(values.clip(min=0)))[:, values > 1e-13 * values[-1]]
    matrix = np.vstack([features.T * signs.numpy(), np.ones(len(x))])
    goal = np.eye(len(matrix))[-1]
    residual = matrix @ nnls(matrix, goal, maxiter=100 * len(x))[0] - goal
    return features @ (-residual[:-1] / residual[-1])


@pytest.mark.parametrize(
    ("kernel", "n", "d", "flips"),
    [
        (Laplace(), 80, 2, 0.2),
        (Gaussian(), 80, 2, 0.0),
        (Gaussian(4.0), 80, 4, 0.1),
        (LinearKernel(), 90, 5, 0.0),  # K is singular.
        (LinearKernel(), 60, 45, 0.3),
        (Laplace(3.0) + 0.1 * Spike(Dirac()), 80, 2, 0.1),
        (Laplace(3.0) + 0.5 * Spike(Laplace(0.2)), 80, 2, 0.1),
        (Laplace(), 1, 2, 0.0),
    ],
)
@pytest.mark.parametrize("is_large", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_margin_is_that_of_a_quadratic_programme(monkeypatch, kernel, n, d, flips, is_large):
    if is_large:
        monkeypatch.setattr(margin, "_SMALL", 0)
        monkeypatch.setattr(margin, "_LEAST_SAMPLED", 30)
    x, signs = points(n, d, flips)
    solver = ConjugateGradients() if is_large else AutoSolver()
    found = MarginProblem(System.merge(x, signs), kernel, solver).solve(signs)
    np.testing.assert_allclose(found.fitted, least_distance(kernel, x, signs), atol=1e-4, rtol=0)
    # The gap again, from nothing but the coefficients.
    alpha, f = signs * found.coefficients, kernel(x, x) @ found.coefficients
    primal = found.coefficients @ f / 2
    assert alpha.min() >= 0
    assert (signs * f).min() == pytest.approx(1, abs=1e-7)
    assert 1 - (alpha.sum() - primal) / primal == pytest.approx(found.gap, abs=1e-7)
    assert found.gap <= 1e-6


def test_a_thin_spike_gives_the_soft_margin_with_squared_slacks():
    (x, signs), rho = points(60, 3, 0.2), 0.7
    weights = torch.linspace(0.5, 3, 60, dtype=torch.float64)
    method = MaxMargin(KernelMethod(LinearKernel(), Laplace(), rho))
    fit = method.fit(dataset(x, signs, weights))

    def loss(w):
        return w @ w + weights.numpy() @ (1 - signs.numpy() * (x.numpy() @ w)).clip(0) ** 2 / rho

    best = minimize(loss, np.zeros(3), jac="3-point", tol=1e-12)
    scores = fit.model.split(x).signal
    np.testing.assert_allclose(scores[:, 1] - scores[:, 0], x.numpy() @ best.x, atol=1e-6, rtol=0)
    assert fit.details["margin"] == pytest.approx(best.fun**-0.5)
    assert fit.details["support_vectors"] == (signs.numpy() * (x.numpy() @ best.x) < 1).sum() < 60


def test_where_all_rows_support_it_the_margin_is_the_interpolant():
    x, signs = points(25, 2000, 0.2)
    data, interpolant = dataset(x[:20], signs[:20]), KernelMethod(LinearKernel())
    fit, other = MaxMargin(interpolant).fit(data), interpolant.fit(data)
    assert fit.details["support_share"] == 1
    ours, theirs = (each.model.predict(x).diff() for each in (fit, other))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    torch.testing.assert_close(fit.fitted, data.train.y, atol=1e-5, rtol=0)


def test_each_class_stands_against_the_rest_and_the_table_rebuilds_it():
    x = points(50, 2)[0]
    x, kernel = torch.cat([x, x[:10]]), Gaussian(3.0)
    labels = (x > 0).sum(dim=1)
    fit = MaxMargin(KernelMethod(kernel)).fit(dataset(x, labels))
    table = fit.tables["support_vectors"]
    rows = table["index"].tolist()
    assert len(table) == fit.details["support_vectors"] < 60
    for label in range(3):
        signs = 2.0 * (labels == label).double() - 1
        f = least_distance(kernel, x, signs)
        np.testing.assert_allclose(2 * fit.model.predict(x)[:, label] - 1, f, atol=1e-4, rtol=0)
        c = signs[rows] * torch.tensor(table[f"alpha_{label}"].to_numpy())
        np.testing.assert_allclose(kernel(x, x[rows]) @ c, f, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kernel", "d", "cause"),
    [(LinearKernel(), 3, "only 3 features"), (Gaussian(9.0), 1, "too smooth")],
)
def test_classes_that_cannot_be_separated_are_refused(kernel, d, cause):
    with pytest.raises(InputError, match=f"cannot separate the class -1.*{cause}"):
        MaxMargin(KernelMethod(kernel)).fit(dataset(*points(100, d, 0.2)))


def test_equal_inputs_of_two_classes_are_refused():
    x = torch.tensor([[0.0], [1.0], [2.0], [1.0], [1.0]], dtype=torch.float64)
    with pytest.raises(InputError, match=r"3 training rows share.*index 1 and 4"):
        MaxMargin(KernelMethod(Laplace(), Laplace())).fit(dataset(x, [0, 1, 0, 1, 0]))


def test_an_open_gap_is_an_error(monkeypatch):
    monkeypatch.setattr(margin, "_MOST_STEPS", 2)
    with pytest.raises(NumericalError, match="duality gap"):
        MaxMargin(KernelMethod(Laplace())).fit(dataset(*points(100, 2, 0.2)))


def test_what_has_no_hard_margin_is_refused():
    with pytest.raises(InputError, match="task=classify"):
        spikecli.run("estimator=max_margin", "task=regress")
    with pytest.raises(InputError, match="solver=precise"):
        MaxMargin(KernelMethod(Laplace(), solver=PreciseSolver()))
    with pytest.raises(InputError, match="no ridge"):
        MaxMargin(KernelMethod(Laplace(), estimator=Ridge(1.0)))


@pytest.mark.cuda
@pytest.mark.slow
def test_a_gpu_finds_the_same_margin(monkeypatch):
    monkeypatch.setattr(margin, "_LEAST_SAMPLED", 30)
    data = dataset(*points(60, 2, 0.2))
    cpu, gpu = (
        MaxMargin(KernelMethod(Laplace(), device=torch.device(name))).fit(data)
        for name in ("cpu", "cuda")
    )
    torch.testing.assert_close(gpu.model.predict(data.train.inputs), cpu.fitted, atol=1e-5, rtol=0)
