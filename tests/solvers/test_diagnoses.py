"""Rank deficiency, kernels that are not positive definite, and targets of any scale."""

import math
from dataclasses import dataclass
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from spikecli.analysis.modes import Modes
from spikecli.core.errors import InputError, NumericalError, PseudoInverseWarning, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.kernels import Gaussian, Kernel, Laplace, Radial, ReluNNGP, ReluNTK, Spike, Zonal
from spikecli.methods import KernelMethod
from spikecli.solvers import (
    AutoSolver,
    ConjugateGradients,
    DenseSolver,
    GradientFlow,
    Ridge,
    Ridgeless,
    Solution,
    System,
    definiteness,
)
from spikecli.solvers.iterative import cg
from spikecli.solvers.tuning import tuner
from spikecli.study.grid import score_grid
from spikecli.study.scoring import score


@dataclass(frozen=True)
class Polynomial(Kernel):
    degree: int = 1
    constant: float = 0.0

    def __call__(self, x, z):
        return (x @ z.T + self.constant) ** self.degree


@dataclass(frozen=True)
class OwnGaussian(Radial):
    bandwidth: float

    def profile(self, r):
        return torch.exp(-(r**2) / self.bandwidth)


@dataclass(frozen=True)
class Exponential(Zonal):
    bandwidth: float

    def profile(self, angle):
        return torch.exp(angle.cos() / self.bandwidth)


@dataclass(frozen=True)
class Geodesic(Zonal):
    bandwidth: float = 4.0

    def profile(self, angle):
        return torch.exp(-(angle**2) / self.bandwidth)


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def sphere(n=60):
    return Synthetic(Sphere(2), Linear(), GaussianNoise(0.25), n, 20).load(Draw())


def solved(kernel, x, ridge=0.0):
    return DenseSolver().solve(System.merge(x, normal(len(x), seed=1)), kernel, Ridge(ridge))


@pytest.mark.parametrize("ridge", [0.0, 1e-12])
@pytest.mark.parametrize(("n", "d"), [(50, 3), (41, 40)])
def test_a_linear_kernel_gives_least_squares_and_no_warning(n, d, ridge):
    x, new = normal(n, d), normal(5, d, seed=2)
    solution = solved(Polynomial(), x, ridge)
    slopes = np.linalg.lstsq(x.numpy(), normal(n, seed=1).numpy())[0]
    assert (solution.solver, solution.details) == ("least_norm", {"rank": d})
    found = solution.model(Polynomial(), x).predict(new)
    np.testing.assert_allclose(found, new.numpy() @ slopes, rtol=1e-8, atol=0)
    assert solution.rkhs_norm == pytest.approx(np.linalg.norm(slopes), rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("kernel", "x", "rank"),
    [
        (Polynomial(2, 1.0), sphere().x_train, 9),
        (Polynomial(), normal(30, 2)[:, [0, 1, 1]] * torch.tensor([1, 1e-3, 2]), 2),
        (Polynomial() + 0 * Laplace(), normal(30, 2) + 50, 2),
        (ReluNNGP(), normal(30, 1), 2),
        (ReluNTK(), normal(30, 1).abs(), 2),
    ],
)
def test_other_ranks_that_are_low_by_nature(kernel, x, rank):
    assert solved(kernel, x).details == {"rank": rank}


@pytest.mark.parametrize(
    ("kernel", "x"),
    [
        *[(Gaussian(h), sphere().x_train) for h in (100, 1e8, 1e40)],
        *[(OwnGaussian(h), sphere().x_train) for h in (100, 1e8, 1e20)],
        *[(Exponential(h), sphere().x_train) for h in (100, 1e4, 1e8)],
        (ReluNNGP(), torch.cat([normal(9, 2), normal(1, 2) + 1e-10])),
        (Polynomial(), normal(30, 2) * torch.tensor([1, 1e-10])),
        (Polynomial(), normal(30, 2) + 1e10),
    ],
)
def test_eigenvalues_that_rounding_has_lost_make_a_substitute(kernel, x):
    with pytest.warns(PseudoInverseWarning, match="solver=precise"):
        assert solved(kernel, x).details["substitute"]


def test_low_rank_in_metrics_paths_and_cg():
    data, method = sphere(), KernelMethod(Polynomial())
    metrics, modes = score(method.fit(data), data).metrics, Modes.of(method, data)
    assert (metrics["substitute"], metrics["interpolates"], metrics["rank"]) == (False, False, 3)
    assert modes.spectrum.dropped(Ridgeless()) == 0
    risk = modes.errors(Ridgeless())["excess_risk"]
    assert risk == pytest.approx(metrics["excess_risk"], rel=1e-10, abs=0)
    with pytest.raises(NumericalError, match=r"rank-deficient \(rank 3 "):
        method.replace(solver=ConjugateGradients()).fit(data)


@pytest.mark.parametrize("solver", [DenseSolver(), ConjugateGradients(), AutoSolver()])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rho": 100.0, "rho_is_ridge": True},
        {"rho": 100.0, "spike": Laplace()},
        {"rho": "auto", "spike": Laplace()},
        {"smooth": 100 * Laplace(0.01), "rho": 0.1, "spike": Geodesic(), "gamma": 4.0},
    ],
)
def test_a_geodesic_gaussian_is_named_whatever_hides_it(solver, settings):
    with pytest.raises(InputError, match="Geodesic is not positive definite"):
        KernelMethod(**{"smooth": Geodesic(), **settings}, solver=solver).fit(sphere())


def test_it_is_named_by_the_search_for_a_bandwidth():
    @dataclass(frozen=True)
    class Flat(OwnGaussian):
        def profile(self, r):
            return torch.exp(-(r**4) / self.bandwidth)

    with pytest.raises(InputError, match="Flat is not positive definite"):
        KernelMethod(Flat(1.0), Laplace(), 100.0, bandwidth="auto").fit(sphere())


def test_it_is_named_by_filters_paths_and_grids():
    data, spiky = sphere(), KernelMethod(Geodesic(), Laplace(), 100.0, 1e-3)
    for attempt in (
        lambda: spiky.replace(estimator=GradientFlow()).fit(data),
        lambda: Modes.of(spiky, data),
        lambda: score_grid({(1e-3, 100.0): spiky}, [data]),
    ):
        with pytest.raises(InputError, match="Geodesic is not positive definite"):
            attempt()


@pytest.mark.parametrize("leave_one_out_up_to", [0, 1000])
def test_it_is_named_by_the_tuning_of_large_problems(monkeypatch, leave_one_out_up_to):
    monkeypatch.setattr(definiteness, "SAMPLE_SIZE", 20)
    monkeypatch.setattr(tuner, "SPECTRUM_UP_TO", 0)
    monkeypatch.setattr(tuner, "LEAVE_ONE_OUT_UP_TO", leave_one_out_up_to)
    data = sphere()
    with pytest.raises(InputError, match="Geodesic is not positive definite"):
        tuner.tune(System.merge(data.x_train, data.y_train), Geodesic(), 100.0)


@pytest.mark.parametrize("ridge", [1e-3, 100.0])
def test_cg_names_what_its_samples_miss(monkeypatch, ridge):
    monkeypatch.setattr(cg, "require_definite_on_samples", lambda *_: None)
    x = sphere().x_train
    worst = torch.linalg.eigh(Geodesic()(x, x))[1][:, 0]
    with pytest.raises(InputError, match="Geodesic is not positive definite"):
        ConjugateGradients().solve(System.merge(x, worst), Geodesic(), Ridge(ridge))


def test_a_negative_square_is_no_norm_of_zero():
    assert math.isnan(Solution(torch.ones(2), -torch.ones(2), "mine", 0.0).rkhs_norm)


def write(name, scale=1.0, offset=0.0):
    x = normal(60, 2).numpy()
    y = np.sin(x[:, 0]) + 0.3 * normal(60, seed=1).numpy()
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y * scale + offset}).to_csv(name, index=False)
    return f"dataset.path={name} dataset.target=y"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "estimator=ridge kernel=laplace rho=100",
        "estimator=ridge kernel=laplace rho=100 dataset.standardize=false",
        "dataset.standardize=false solver=cg",
        "dataset.standardize=false solver=precise",
        "dataset.standardize=false kernel=gaussian kernel.bandwidth=1e3",
    ],
)
def test_targets_near_the_ends_of_float64_are_judged_as_at_the_scale_one(cli, line):
    usual = cli(f"{write('usual.csv')} {line}")
    for scale in (2.0**565, 2.0**-565):  # About 1e±170, and exact.
        run = cli(f"{write(f'{scale}.csv', scale)} {line}")
        for name in ("interpolates", "substitute", "solver", "rho"):
            assert run.metrics[name] == usual.metrics[name], name
        for name, unit in (("residual", 1), ("rkhs_norm", scale)):
            assert run.metrics[name] == pytest.approx(usual.metrics[name] * unit, rel=1e-9, abs=0)
        found, expected = (each.table("predictions")["prediction"] for each in (run, usual))
        np.testing.assert_allclose(found / scale, expected, rtol=1e-12, atol=0)
        assert run.metrics["test_mse"] is None
        assert "cannot hold their squared errors" in run.err
    assert usual.metrics["interpolates"] == ("ridge" not in line and "gaussian" not in line)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["solver=cg", "solver=dense", "activation=relu schedule.epochs=1"]
)
def test_a_large_offset_is_named(cli, method):
    line = f"{write('offset.csv', offset=1e9)} rho=0.1 gamma=1e-4 {method}"
    assert "offset" not in cli(line).err.replace("offset.csv", "")
    words = cli(f"{line} dataset.standardize=false").err
    assert "offset 1e+09" in words
    assert "dataset.standardize" in words


@pytest.mark.parametrize("experiment", ["compare", "grid", "path"])
def test_squared_errors_that_float64_cannot_hold_are_not_compared(cli, experiment):
    run = cli(f"{write('large.csv', 1e170)} experiment={experiment}")
    assert run.status == 1
    assert "which this experiment compares" in run.err


def test_a_kernel_with_the_rounding_of_float32_is_fitted_with_a_warning():
    class Rounded(Kernel):
        def __call__(self, x, z):
            return Gaussian()(x, z).float().double()

    data = Synthetic(Sphere(1), Linear(), GaussianNoise(), n=200, n_test=5).load(Draw())
    with pytest.warns(SpikeWarning, match="rounding of float32"):
        fit = KernelMethod(Rounded(), estimator=Ridge(0.1)).fit(data)
    exact = KernelMethod(Gaussian(), estimator=Ridge(0.1)).fit(data)
    np.testing.assert_allclose(fit.fitted, exact.fitted, rtol=0, atol=1e-4)


def test_a_users_matrix_is_built_once_and_checked_once(monkeypatch):
    class Own(Kernel):
        def __call__(self, x, z):
            return Laplace()(x, z)

    x = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None]
    system, spike = System.merge(x, x), 2 * Spike(Laplace(0.1))
    built, factored = Mock(wraps=definiteness.matrix_of), Mock(wraps=torch.linalg.cholesky_ex)
    monkeypatch.setattr(definiteness, "matrix_of", built)
    monkeypatch.setattr(torch.linalg, "cholesky_ex", factored)
    for kernel in (Own(), Own() + spike):
        torch.testing.assert_close(system.matrix(kernel), kernel(x, x), rtol=1e-14, atol=0)
    assert (built.call_count, factored.call_count) == (2, 1)
