"""Where a dense solve stops being the estimator, tried just on both sides."""

import numpy as np
import pytest
import torch

from spikecli.core.errors import InputError, PseudoInverseWarning
from spikecli.data import Dataset, Sample, Units
from spikecli.kernels import Gaussian, Laplace
from spikecli.solvers import DenseSolver, Ridgeless, Spectrum, System
from spikecli.study.scoring import interpolates


def test_cholesky_adds_nothing_to_the_diagonal():
    """K = [[1, q], [q, 1]] and y = (1, −1) give c = ±1/(1 − q), where 1 − q is about 1e-7."""
    x = torch.tensor([[0.0], [1e-7]], dtype=torch.float64)
    y, q = x.new_tensor([1, -1]), Laplace()(x, x)[0, 1]
    solution = DenseSolver().solve(System.merge(x, y), Laplace(), Ridgeless())
    # Rounding errs by ε·cond(K) = 4e-9 at most, and a jitter of 1e-14 would by 1e-7.
    torch.testing.assert_close(solution.coefficients, y / (1 - q), rtol=1e-8, atol=0)


def test_cholesky_is_accepted_up_to_the_tolerance_and_no_further():
    x = torch.linspace(0, 1, 8, dtype=torch.float64)[:, None]
    system = System.merge(x, torch.from_numpy(np.random.default_rng(0).normal(size=8)))
    residual = DenseSolver(1e-3).solve(system, Gaussian(), Ridgeless()).residual
    assert DenseSolver(1.5 * residual).solve(system, Gaussian(), Ridgeless()).solver == "cholesky"
    with pytest.warns(PseudoInverseWarning):
        DenseSolver(residual / 1.5).solve(system, Gaussian(), Ridgeless())


def test_a_negative_eigenvalue_is_rounding_only_if_it_is_tiny():
    def spectrum(least):
        return Spectrum.of_matrix(torch.tensor([least, 1e6], dtype=torch.float64).diag())

    assert spectrum(-1e-10).values.tolist() == [0, 1e6]
    with pytest.raises(InputError, match="not positive"):
        spectrum(-1e-2)


@pytest.mark.parametrize(("miss", "expected"), [(0.9e-3, True), (1.1e-3, False)])
def test_a_fit_interpolates_up_to_a_thousandth_of_the_targets_deviation(miss, expected):
    x = torch.arange(4, dtype=torch.float64)[:, None]
    train = Sample(x, x.new_tensor([107, 93, 107, 93]))
    assert interpolates(train.y + 7 * miss, Dataset(train, train, Units(("x",)))) == expected
