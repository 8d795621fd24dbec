"""The hand-written slopes, against autograd through literal refits."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from spikecli.kernels import Gaussian, Laplace, Matern
from spikecli.learning.loss import Batch, cross_entropy, squared_error
from spikecli.learning.matrices import linearised, radial_sum

M = 9
_GROUPS, _LATE = torch.tensor([0, 0, 1, 2, 2, 2, 3, 0, 4]), torch.arange(M) >= 6
SETS = {"alone": None, "groups": _GROUPS[:, None] == _GROUPS, "latest": _LATE[:, None] & _LATE}


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def covariance():
    root = normal(M, M, seed=1)
    return (root @ root.T + torch.eye(M)).requires_grad_()


def refit_residuals(matrix, y, sets):
    rows = []
    for i, held in enumerate(torch.eye(M, dtype=torch.bool) if sets is None else sets):
        kept = ~held
        predicted = matrix[i, kept] @ torch.linalg.solve(matrix[kept][:, kept], y[kept])
        rows.append((y[i] - predicted) * held[i])
    return torch.stack(rows)


def symmetric_slope(value, matrix):
    (slope,) = torch.autograd.grad(value, matrix)
    return (slope + slope.T) / 2


def test_the_likelihood_is_scipys():
    matrix, y = covariance(), normal(M, 3)
    found = Batch(torch.linalg.cholesky(matrix.detach()), y, None).likelihood()
    expected = -multivariate_normal(cov=matrix.detach()).logpdf(y.T).mean()
    assert found.value + M * np.log(2 * np.pi) / 2 == pytest.approx(expected, rel=1e-12, abs=0)
    law = torch.distributions.MultivariateNormal(torch.zeros(M).double(), matrix)
    torch.testing.assert_close(found.slope, symmetric_slope(-law.log_prob(y.T).mean(), matrix))


@pytest.mark.parametrize("sets", SETS.values(), ids=SETS)
def test_the_left_out_loss_is_that_of_literal_refits(sets):
    matrix, y, weights = covariance(), normal(M, 2), normal(M, seed=2).exp()
    residuals = refit_residuals(matrix, y, sets)
    expected = weights.sum() / 2 * (weights @ residuals.square()).sum().log()
    batch = Batch(torch.linalg.cholesky(matrix.detach()), y, sets)
    found = batch.left_out(squared_error(batch.residuals, weights))
    torch.testing.assert_close(batch.residuals, residuals.detach())
    assert found.value == pytest.approx(expected.item(), rel=1e-12, abs=0)
    torch.testing.assert_close(found.slope, symmetric_slope(expected, matrix))


def test_the_cross_entropy_is_torchs():
    logits, weights = normal(M, 4).requires_grad_(), normal(M, seed=2).exp()
    shares = normal(M, 4, seed=3).softmax(dim=1)
    expected = weights @ torch.nn.functional.cross_entropy(logits, shares, reduction="none")
    found = cross_entropy(logits.detach(), shares, weights)
    assert found.value == pytest.approx(expected.item(), rel=1e-12, abs=0)
    torch.testing.assert_close(found.slope, torch.autograd.grad(expected, logits)[0])


@pytest.mark.parametrize("kernel", [Laplace(), Gaussian(2.0), Matern(), Matern(3.0, 0.8)], ids=str)
def test_a_radial_sum_has_the_slopes_of_finite_differences(kernel):
    slope, first = covariance().detach(), normal(1 + 2 * M, seed=4)

    def at(vector):
        points = vector[1:].view(M, 2)
        return vector[0] * kernel(points, points)

    leaf = first.clone().requires_grad_()
    matrix = radial_sum([kernel], leaf[:1], [leaf[1:].view(M, 2)])
    torch.testing.assert_close(matrix.detach(), at(first))
    steps = 1e-5 * torch.eye(len(first)).double()
    expected = torch.stack([((at(first + h) - at(first - h)) * slope).sum() / 2e-5 for h in steps])
    for found in matrix, linearised(at, leaf):
        (slopes,) = torch.autograd.grad(found, leaf, slope)
        torch.testing.assert_close(slopes, expected, rtol=1e-4, atol=1e-4)
