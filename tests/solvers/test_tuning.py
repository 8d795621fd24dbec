from dataclasses import replace

import numpy as np
import pytest
import torch

from spikecli.core.errors import InputError, NumericalError
from spikecli.kernels import Gaussian, Laplace
from spikecli.solvers import System
from spikecli.solvers.folds import Fold, folds
from spikecli.solvers.tuning import hold_out, tuner
from spikecli.solvers.tuning.hold_out import HoldOut, Subspace
from spikecli.solvers.tuning.tuner import tune
from spikecli.solvers.tuning.validation import LeaveOneOut


def sample(n, noise=0.5, repeated=0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(n, 2))
    x[:repeated] = x[-1 - rng.integers(4, size=repeated)]
    return torch.tensor(x), torch.tensor(np.sin(4 * x[:, 0]) + noise * rng.normal(size=n))


def refit_error(x, y, groups, kernel, ridge):
    """Leave out each group of the original rows in turn, and fit again."""
    total = 0.0
    for group in groups.unique():
        held, kept = groups == group, groups != group
        matrix = kernel(x[kept], x[kept]) + ridge * torch.eye(int(kept.sum()), dtype=torch.float64)
        predictions = kernel(x[held], x[kept]) @ torch.linalg.solve(matrix, y[kept])
        total += float((predictions - y[held]).square().sum())
    return total / len(x)


def fold_numbers(system):
    return sum(k * fold.is_held for k, fold in enumerate(folds(system)))


def exact_error(system, tuned):
    return float(LeaveOneOut(system).errors(Laplace(), system.y.new_tensor([tuned.ridge])))


def searched_error(validation, kernel, ridge):
    return validation.best(kernel, validation.system.y.new_tensor([ridge]), 0).error


def treat_as_large(monkeypatch, method):
    monkeypatch.setattr(tuner, "SPECTRUM_UP_TO", 100)
    if method == "hold_out":
        monkeypatch.setattr(tuner, "LEAVE_ONE_OUT_UP_TO", 100)


@pytest.mark.parametrize("repeated", [0, 8])
@pytest.mark.parametrize("ridge", [0.0, 0.05, 3.0])
def test_leave_one_out_equals_literal_refits(ridge, repeated):
    system = System.merge(*sample(30, repeated=repeated))
    (x, y), kernel = sample(30, repeated=repeated), Laplace()
    expected = refit_error(x, y, torch.arange(30), kernel, ridge + 1e-9 * bool(repeated))
    found = LeaveOneOut(system).errors(kernel, y.new_tensor([ridge]))
    assert float(found) == pytest.approx(
        expected, rel=1e-6 if repeated and not ridge else 1e-8, abs=0
    )
    in_float32 = searched_error(LeaveOneOut(system), kernel, ridge)
    assert in_float32 == pytest.approx(expected, rel=1e-4, abs=0)


def test_leave_one_out_takes_float64_where_float32_is_too_coarse():
    system, kernel = System.merge(*sample(40, noise=1e-3)), Gaussian()
    expected = refit_error(system.x, system.y, system.rows, kernel, 1e-7)
    assert searched_error(LeaveOneOut(system), kernel, 1e-7) == pytest.approx(
        expected, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("start", [0, 40, 100])
@pytest.mark.parametrize("kind", [LeaveOneOut, HoldOut])
def test_a_walk_from_afar_ends_within_a_percent_of_the_best_ridge(kind, start):
    x, y = sample(150, repeated=10)
    system, kernel = System.merge(x, torch.stack([y, x[:, 1], 0 * y], dim=1)), Laplace()
    system = replace(system, unmerged=None, groups=system.rows)
    y, ridges = system.row_targets, torch.logspace(-4, 3, 113).double()
    if kind is HoldOut:
        numbers = fold_numbers(system)
        errors = torch.tensor([refit_error(x, y, numbers, kernel, r) / 3 for r in ridges[::2]])
        errors = errors.repeat_interleave(2)
    else:
        errors = LeaveOneOut(system).errors(kernel, ridges)
    score = kind(system).best(kernel, ridges, start)
    assert errors[score.place] <= 1.01 * errors.min()
    assert score.error == pytest.approx(float(errors[score.place]), rel=0.01, abs=0)


def test_hold_out_solves_what_float32_and_a_first_preconditioner_cannot(monkeypatch):
    monkeypatch.setattr(hold_out, "_LONG", 1)
    system, kernel = System.merge(*sample(200, noise=1e-3)), Gaussian(0.5)
    expected = refit_error(system.x, system.y, fold_numbers(system), kernel, 1e-7)
    assert searched_error(HoldOut(system), kernel, 1e-7) == pytest.approx(expected, rel=0.01, abs=0)


def test_a_subspace_of_full_size_solves_every_ridge():
    system, kernel = System.merge(*sample(14, repeated=2)), Laplace()
    is_held, ridges = system.rows >= 9, torch.tensor([0.01, 3.0]).double()
    space, matrix = (
        Subspace(system, Fold(*system.take(~is_held), *system.take(is_held), is_held)),
        kernel(system.x, system.x),
    )
    for _ in range(9):
        vectors = space.orthonormal(space.unsolved(ridges[:1]))
        space.extend(vectors, matrix @ space.coefficients(vectors))
    for ridge, residuals in zip(ridges, space.residuals(ridges)[0], strict=True):
        solved = torch.linalg.solve(
            matrix[:9, :9] + (ridge / system.counts[:9]).diag(), system.y[:9]
        )
        expected = system.root_counts[9:] * (system.y[9:] - matrix[9:, :9] @ solved)
        torch.testing.assert_close(residuals, expected, rtol=1e-9, atol=0)


def test_hold_out_equals_literal_refits():
    system = System.merge(*sample(200, repeated=20))
    (x, y), system = sample(200, repeated=20), replace(system, groups=system.rows)
    y = system.y[system.rows]  # The spread around an input's mean is the same for every ridge.
    numbers = fold_numbers(system)
    expected = refit_error(x, y, numbers, Laplace(), 0.5)
    assert searched_error(HoldOut(system), Laplace(), 0.5) == pytest.approx(
        expected, rel=1e-3, abs=0
    )


@pytest.mark.parametrize("method", ["leave_one_out", "hold_out"])
def test_a_large_search_finds_nearly_the_best_ridge(monkeypatch, method):
    system = System.merge(*sample(400))
    best = tune(system, Laplace())
    treat_as_large(monkeypatch, method)
    tuned = tune(system, Laplace())
    assert (best.method, tuned.method) == ("leave_one_out", method)
    assert exact_error(system, tuned) <= 1.01 * best.error
    assert tune(system, Laplace()) == tuned


@pytest.mark.parametrize("method", ["spectrum", "leave_one_out"])
def test_noiseless_labels_end_at_the_edge_without_a_warning(monkeypatch, method):
    if method != "spectrum":
        treat_as_large(monkeypatch, method)
    tuned = tune(System.merge(*sample(200, noise=0)), Gaussian())
    assert tuned.ridge == pytest.approx(1e-7, rel=1e-6, abs=0)


@pytest.mark.parametrize("method", ["leave_one_out", "hold_out"])
def test_a_search_that_solves_nothing_is_an_error(monkeypatch, method):
    treat_as_large(monkeypatch, method)
    monkeypatch.setattr(hold_out, "_MOST_PRODUCTS", 10)
    with pytest.raises(NumericalError, match="could solve none"):
        tune(System.merge(*sample(200)), Gaussian(), 0.0)


def test_one_input_cannot_be_validated():
    with pytest.raises(InputError, match="two distinct"):
        tune(System.merge(*sample(1)), Laplace())


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["spectrum", "leave_one_out", "hold_out"])
def test_cuda_chooses_as_good_a_ridge_as_the_cpu(monkeypatch, method):
    if method != "spectrum":
        treat_as_large(monkeypatch, method)
    x, y = sample(400)
    on_cpu, on_gpu = (
        tune(System.merge(x.to(device), y.to(device)), Laplace()) for device in ("cpu", "cuda")
    )
    system = System.merge(x, y)
    assert exact_error(system, on_gpu) == pytest.approx(
        exact_error(system, on_cpu), rel=1e-3, abs=0
    )
