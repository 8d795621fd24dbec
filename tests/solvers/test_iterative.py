import re
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from spikecli.core.errors import NumericalError, SpikeWarning
from spikecli.core.progress import shown_by
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Kernel,
    Laplace,
    Matern,
    ReluNNGP,
    ReluNTK,
    Spike,
)
from spikecli.operators import Offer, fused
from spikecli.operators.choice import BACKENDS
from spikecli.operators.composed import WeightedSum
from spikecli.solvers import (
    AutoSolver,
    ConjugateGradients,
    GradientFlow,
    KernelMachine,
    Ridge,
    System,
    choice,
)
from spikecli.solvers.iterative.cg import Gram, IterativeFactor
from spikecli.solvers.iterative.nystrom import Demand, nystrom
from spikecli.solvers.iterative.preconditioners import Sketch


@dataclass(frozen=True)
class Cauchy(Kernel):
    def __call__(self, x, z):
        return 1 / (1 + 4 * (x[:, None] - z).square().sum(dim=2))


def sample(n, coordinates=3, repeated=0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, coordinates))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    x[:repeated] = x[-1 - rng.integers(10, size=repeated)]
    return torch.tensor(x), torch.tensor(x[:, 0] + 0.5 * rng.normal(size=n))


def zigzag(n):
    x = torch.linspace(0, 1, n, dtype=torch.float64)[:, None]
    return System.merge(x, (-1.0) ** torch.arange(n).double())


def true_residual(system, kernel, ridge, coefficients):
    miss = (
        kernel(system.x, system.x) @ coefficients + ridge * coefficients / system.counts - system.y
    )
    return float((miss * system.root_counts).norm() / (system.y * system.root_counts).norm())


SYSTEMS = [
    (Laplace(), 0.0),
    (Laplace() + 20 * Spike(Laplace(1e-7)), 0.0),
    (Laplace() + 1e-3 * Spike(Laplace(1e-7)), 0.0),
    (Gaussian() + Spike(Gaussian(1e-2)), 0.0),
    (Gaussian() + 0.1 * Spike(Dirac()), 0.0),
    (Gaussian(), 1e-4),
    (Matern(0.5, 1.5), 0.0),
    (Matern(1.0, 0.8), 0.1),
    (ReluNTK(3), 0.0),
    (ReluNNGP(), 1e-3),
    (Dirac(), 0.0),
    (Cauchy(), 1e-2),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "ridge"), SYSTEMS, ids=str)
def test_cg_solves_the_system_and_reports_its_true_residual(fast_paths, kernel, ridge):
    system = System.merge(*sample(300, repeated=30))
    solution = ConjugateGradients().solve(system, kernel, Ridge(ridge))
    residual = true_residual(system, kernel, ridge, solution.coefficients)
    assert residual <= 1e-6
    assert solution.residual == pytest.approx(residual, rel=1e-2, abs=1e-10)
    assert solution.solver == "cg"
    assert 1 <= solution.details["iterations"] <= 40


@pytest.mark.parametrize("coordinates", [2, 5, 20])
def test_cg_predicts_as_ridge_on_the_unmerged_rows_does(fast_paths, coordinates):
    (x, y), kernel = sample(400, coordinates, repeated=50), Laplace()
    system, test = System.merge(x, y), 0.9 * x[-30:]
    solution = ConjugateGradients(1e-11).solve(system, kernel, Ridge(0.3))
    expected = kernel(test, x).numpy() @ np.linalg.solve(
        kernel(x, x).numpy() + 0.3 * np.eye(400), y.numpy()
    )
    found = KernelMachine(kernel, system.x, solution.coefficients).predict(test)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("rho", "preconditioner"), [(25, "landmarks"), (1e-3, "vecchia"), (0, "vecchia")]
)
@pytest.mark.slow
def test_every_regime_takes_few_iterations(rho, preconditioner):
    kernel = Laplace() + rho * Spike(Laplace(1e-8))
    solution = ConjugateGradients().solve(System.merge(*sample(3000)), kernel, Ridge())
    assert solution.details["preconditioner"] == preconditioner
    assert solution.details["iterations"] <= 10


@pytest.fixture
def precisions(monkeypatch):
    """Notes the precision of each product."""
    noted, matmul = [], WeightedSum.matmul

    def counted(operator, coefficients):
        noted.append("float32" if operator.is_single else "float64")
        return matmul(operator, coefficients)

    monkeypatch.setattr(WeightedSum, "matmul", counted)
    return noted


@pytest.mark.parametrize(("tol", "passes"), [(1e-3, 0), (1e-8, 1), (1e-13, 2)])
def test_a_small_correction_needs_no_pass_in_float64(
    fast_paths, precisions, monkeypatch, tol, passes
):
    monkeypatch.setattr("spikecli.operators.stored._MOST_FLOAT64_BYTES", 0)
    known_errors = [offer for offer in BACKENDS if offer is not fused.offer]
    monkeypatch.setattr("spikecli.operators.choice.BACKENDS", known_errors)
    x, y = sample(900, 200)
    system = System.merge(x, torch.stack([y, y.square(), x[:, 5]], dim=1))
    solution = ConjugateGradients(tol).solve(system, Laplace(), Ridge(10.0))
    misses = Laplace()(x, x) @ solution.coefficients + 10 * solution.coefficients - system.y
    residual = float((misses.norm(dim=0) / system.y.norm(dim=0)).max())
    assert residual <= tol
    assert solution.residual == pytest.approx(residual, rel=0, abs=max(tol / 100, 1e-14))
    assert min(precisions.count("float64"), 2) == passes


def test_a_fast_solve_saves_the_product_of_its_last_step(fast_paths, precisions):
    system, saved = System.merge(*sample(1500)), []
    for ridge in (10, 20, 40, 80):
        precisions.clear()
        solution = ConjugateGradients().solve(system, Laplace(), Ridge(ridge))
        residual = true_residual(system, Laplace(), ridge, solution.coefficients)
        assert solution.residual == pytest.approx(residual, rel=1e-6, abs=0)
        assert precisions.count("float64") == 1
        saved.append(solution.details["iterations"] - precisions.count("float32"))
    assert max(saved) == 1


@pytest.mark.parametrize(
    ("points", "rows"),
    [
        ([[2, 0], [1, 0], [3, 0]], [0, 1, 2]),
        ([[1, 5], [1, 4], [0, 4]], [0, 1, 2]),
        ([[1, 5], [0, 4], [1, 5]], [0, 1, 0]),
        ([[0.0, 1], [3, 1], [-0.0, 1]], [0, 1, 0]),
    ],
)
def test_only_rows_that_are_equal_throughout_are_merged(points, rows):
    x = torch.tensor(points, dtype=torch.float64)
    system = System.merge(x, x[:, 1])
    assert system.rows.tolist() == rows
    assert torch.equal(system.x[system.rows], x)


def test_a_solve_repeats_exactly(fast_paths):
    system = System.merge(*sample(700))
    first, second = (ConjugateGradients().solve(system, Laplace(), Ridge()) for _ in range(2))
    assert torch.equal(first.coefficients, second.coefficients)


def test_points_too_close_for_float32_are_solved_in_float64(fast_paths):
    x, y = sample(300)
    x[:100] = x[100:200] + 1e-8 * x[200:]
    system = System.merge(x, y)
    solution = ConjugateGradients().solve(system, Laplace(), Ridge())
    assert true_residual(system, Laplace(), 0, solution.coefficients) <= 1e-6


@pytest.mark.parametrize("scale", [0.0, 1e-100, 1e100])
@pytest.mark.parametrize("n", [1, 2, 50])
def test_few_points_and_extreme_targets(fast_paths, n, scale):
    x, y = sample(n)
    solution = ConjugateGradients().solve(System.merge(x, scale * y), Laplace(), Ridge())
    assert (Laplace()(x, x) @ solution.coefficients - scale * y).norm() <= 1e-6 * scale * y.norm()


def test_a_zigzag_is_interpolated():
    system = zigzag(200)
    solution = ConjugateGradients().solve(system, Laplace(), Ridge())
    machine = KernelMachine(Laplace(), system.x, solution.coefficients)
    value = machine.predict(system.x.new_tensor([[0.25 / 199]]))
    assert float(value) == pytest.approx(0.4999996, abs=1e-6)


def test_a_solve_cut_short_is_an_error():
    # On a line the Laplace kernel is Markov, so that Vecchia's factor leaves nothing to cut short.
    system = System.merge(*sample(200))
    with pytest.raises(NumericalError, match=r"did not converge: after 1 iter.*solver\.max_iter"):
        ConjugateGradients(max_iter=1).solve(system, Laplace(), Ridge())


def test_a_system_beyond_float64_is_an_error():
    with pytest.raises(NumericalError, match=r"did not converge.*ill-conditioned"):
        ConjugateGradients().solve(zigzag(40), Gaussian(), Ridge())


@pytest.mark.slow
def test_coefficients_that_float64_cannot_hold_are_foreseen(precisions):
    system = System.merge(*sample(300, coordinates=2))
    with pytest.raises(NumericalError, match=r"before the first step.*rounding alone") as error:
        ConjugateGradients().solve(system, ReluNNGP(), Ridge())
    assert not precisions
    # LAPACK does no better than the message says.
    foreseen = float(re.search(r"about (\S+)", str(error.value))[1])
    direct = torch.linalg.solve(ReluNNGP()(system.x, system.x), system.y)
    assert foreseen < true_residual(system, ReluNNGP(), 0, direct) < 100 * foreseen


def test_smooth_targets_on_the_same_matrix_are_solved():
    x, _ = sample(300, coordinates=2)
    system = System.merge(x, x[:, 0] * x[:, 1])
    solution = ConjugateGradients(1e-10).solve(system, ReluNNGP(), Ridge())
    assert true_residual(system, ReluNNGP(), 0, solution.coefficients) <= 1e-10


def test_progress_shows_each_iteration():
    notes = []

    @contextmanager
    def display(title, total):
        yield lambda steps=1, note="": notes.append(note)

    with shown_by(display):
        solution = ConjugateGradients().solve(zigzag(200), Laplace(), Ridge())
    assert sum(note.startswith("residual") for note in notes) == solution.details["iterations"]


def test_the_rank_follows_what_an_iteration_costs_and_what_the_ridge_hides():
    x, _ = sample(16_000)
    padded = Points(torch.nn.functional.pad(x, (0, 1)))  # Too many coordinates for landmarks.

    def rank(ridge, iteration):
        ridges = x.new_full((len(x),), ridge)
        return next(Sketch(Laplace(), padded, iteration).preconditioners(ridges)).rank

    grams = (Gram(System.merge(points, x[:, 0]), Laplace()) for points in (x, padded.values))
    by_harmonics, by_pairs = (gram.quick_offer.product for gram in grams)
    assert by_harmonics < by_pairs / 4
    assert rank(1000.0, by_harmonics) < rank(10.0, by_harmonics) < rank(10.0, by_pairs)


@pytest.mark.slow
def test_the_nystrom_factor_stays_below_the_matrix():
    x, _ = sample(300)
    factor, _, missed = nystrom(Laplace(), Demand(Points(x), torch.zeros(300), 1e3))
    factor = factor.double()
    remainder = Laplace()(x, x) - factor @ factor.T
    assert torch.linalg.eigvalsh(remainder)[0] > 0
    torch.testing.assert_close(missed, remainder.diagonal(), rtol=0, atol=1e-6)  # L is float32.
    assert missed.mean() < 0.2


@pytest.mark.parametrize(("n", "spread"), [(31, 1e-8), (300, 0.2)])
def test_the_preconditioner_is_near_the_inverse_and_exact_with_all_neighbours(n, spread):
    (x, _), ridges = sample(n), torch.linspace(0, 1e-3, n, dtype=torch.float64)
    precondition = next(Sketch(Laplace(), Points(x), 0.0).preconditioners(ridges)).inverse
    inverse = precondition(torch.eye(n, dtype=torch.float64))
    torch.testing.assert_close(inverse, inverse.T)
    values = torch.linalg.eigvals(inverse @ (Laplace()(x, x) + ridges.diag()))
    assert (values - 1).abs().max() < spread


@pytest.mark.parametrize("kernel", [Laplace(), Gaussian(), 1e-40 * Laplace(), 1e40 * Laplace()])
@pytest.mark.parametrize("share", [1.1e-5, 1e-2])
def test_a_float32_factor_costs_no_iterations(monkeypatch, kernel, share):
    system = System.merge(*sample(600))
    ridge = Ridge(share * float(kernel(system.x, system.x).trace()))
    single = ConjugateGradients().solve(system, kernel, ridge)
    monkeypatch.setattr("spikecli.solvers.iterative.nystrom._LARGEST_SINGLE_TRACE", 0)
    double = ConjugateGradients().solve(system, kernel, ridge)
    assert true_residual(system, kernel, ridge.ridge, single.coefficients) < 1e-6
    assert single.details["iterations"] <= double.details["iterations"] + 2


@pytest.fixture
def cg_looks_faster(monkeypatch):
    monkeypatch.setattr(choice, "costs", lambda gram: choice.Costs(100, 0, 1, 10))


@pytest.mark.parametrize(
    ("kernel", "n", "memory", "prefers_cg"),
    [
        (Laplace(), 2000, 1e10, False),
        (Laplace(), 8000, 0, True),
        (Cauchy(), 8000, 0, False),
        (Cauchy(), 8000, 1e10, True),
    ],
)
def test_costs_favour_cg_where_products_are_cheap(monkeypatch, kernel, n, memory, prefers_cg):
    monkeypatch.setattr("spikecli.operators.stored.free_bytes", lambda device: memory)
    cost = choice.costs(Gram(System.merge(*sample(n)), kernel + Spike(Laplace(1e-9))))
    assert (cost.cg < cost.dense) == prefers_cg


def test_auto_learns_of_a_fast_path_from_its_offer(monkeypatch):
    monkeypatch.setattr("spikecli.operators.stored.free_bytes", lambda device: 0)

    def prefers_cg():
        factor = AutoSolver().factorize(System.merge(*sample(4000)), Cauchy(), Ridge())
        return isinstance(factor.current, IterativeFactor)

    def fast_path(term, request):
        return Offer("new", 0.0, 1e3, lambda: None) if request.columns else None

    assert not prefers_cg()
    monkeypatch.setattr("spikecli.operators.choice.BACKENDS", [*BACKENDS, fast_path])
    assert prefers_cg()


def test_auto_solves_a_small_system_densely():
    assert AutoSolver().solve(zigzag(200), Laplace(), Ridge()).solver == "cholesky"


def test_auto_takes_cg_where_it_is_faster_and_can_serve(cg_looks_faster):
    assert AutoSolver().solve(zigzag(200), Laplace(), Ridge()).solver == "cg"
    assert AutoSolver().solve(zigzag(200), Laplace(), GradientFlow()).solver == "spectral"


def test_auto_reports_its_fallback_to_the_pseudo_inverse(cg_looks_faster):
    with pytest.warns(SpikeWarning, match="fell back"), pytest.warns(match="pseudo-inverse"):
        solution = AutoSolver().solve(zigzag(40), Gaussian(), Ridge())
    assert (solution.solver, solution.details["fallback_from"]) == ("pseudo_inverse", "cg")


def test_auto_takes_cg_where_the_matrix_does_not_fit(monkeypatch):
    monkeypatch.setattr("spikecli.core.memory.free_bytes", lambda device: 3e6)
    system = System.merge(*sample(600))
    assert AutoSolver().solve(system, Laplace(), Ridge()).solver == "cg"
    assert AutoSolver().solve(system, Laplace(), GradientFlow()).solver == "chebyshev"


@pytest.mark.cuda
@pytest.mark.parametrize(("kernel", "ridge"), SYSTEMS, ids=str)
def test_a_cuda_solve_holds_on_the_cpu(fast_paths, kernel, ridge):
    x, y = sample(600, repeated=30)
    solution = ConjugateGradients().solve(System.merge(x.cuda(), y.cuda()), kernel, Ridge(ridge))
    assert true_residual(System.merge(x, y), kernel, ridge, solution.coefficients.cpu()) <= 1e-6
