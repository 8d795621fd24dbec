"""solver=precise against mpmath, and through every way in."""

import pickle
import sys
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import torch
from flint import arb

import spikecli
from spikecli.activations import ReLU, Sine, SpikyReLU
from spikecli.analysis.bias_variance import Decomposed
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Ball, GaussianNoise, Linear, Standardize, Synthetic
from spikecli.data.encoders import LatLon
from spikecli.data.synthetic.domains import BallToCap
from spikecli.data.units import Encoder, Pixels
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Laplace,
    Matern,
    Radial,
    ReluNNGP,
    ReluNTK,
    Spike,
    Transformed,
)
from spikecli.kernels.balls import Pairs, as_balls, working_bits
from spikecli.methods import KernelMethod
from spikecli.networks import LimitKernel
from spikecli.solvers import PreciseSolver, Ridge, System
from spikecli.solvers.precise import cholesky
from spikecli.solvers.precise.cholesky import BallCholesky, TooFewBitsError

EVEN = torch.linspace(0, 1, 40, dtype=torch.float64)[:, None]
SIGNS = (-1.0) ** torch.arange(40, dtype=torch.float64)
BETWEEN = torch.tensor([[0.013], [0.5], [0.77], [1.2]], dtype=torch.float64)


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(150):
        yield


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(cholesky, "_SMALL_BLOCK", 9)


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def exact(ball):
    mantissa, exponent = ball.man_exp()
    return mp.ldexp(int(mantissa), int(exponent))


def matrix(formula, x, z):
    left, right = ([mp.matrix(row) for row in points.tolist()] for points in (x, z))
    return mp.matrix([[formula(a, b) for b in right] for a in left])


def floats(values):
    return np.array(values.tolist(), dtype=float).squeeze()


def gaussian(h):
    return lambda x, z: mp.exp(-mp.fdot(x - z, x - z) / h)


def matern(h, nu):
    def formula(x, z):
        order = mp.mpf(nu)
        t = mp.sqrt(2 * order) * mp.norm(x - z) / h
        return 2 ** (1 - order) / mp.gamma(order) * t**order * mp.besselk(order, t) if t else 1

    return formula


def relu(depth, bias=None):
    def formula(x, z):
        s, sigma, gain = mp.norm(x) * mp.norm(z), mp.fdot(x, z), mp.mpf(bias or 0) ** 2
        theta = sigma + gain
        for _ in range(depth - 1):
            u = max(-1, min(1, sigma / s)) if s else -1
            sigma = s * (mp.sqrt(1 - u * u) + u * (mp.pi - mp.acos(u))) / mp.pi
            theta = theta * (1 - mp.acos(u) / mp.pi) + sigma + gain
        return sigma if bias is None else theta

    return formula


def on_cap(p):
    z = p / mp.sqrt((1 - mp.mpf(0.3)) / (1 + mp.mpf(0.3)))
    return mp.matrix([*(2 * z), mp.fdot(z, z) - 1]) / (mp.fdot(z, z) + 1)


def assert_encloses(kernel, formula, x, z):
    with working_bits(160):
        balls = kernel.enclose(Pairs.of(x, z))
    for ball, value in zip(balls.ravel(), matrix(formula, x, z), strict=True):
        # At the angles 0 and π the reference keeps only half of its digits.
        assert abs(exact(ball.mid()) - value) <= exact(ball.rad()) + 1e-70 * abs(value) + 1e-200
        assert ball.rad() < 1e-36


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (Gaussian(0.3), gaussian(0.3)),
        (Laplace(0.7), lambda x, z: mp.exp(-mp.norm(x - z) / 0.7)),
        (Matern(0.7, 3.5), matern(0.7, 3.5)),
        (ReluNNGP(3), relu(3)),
        (ReluNTK(2, 0.1), relu(2, 0.1)),
        (ReluNTK(4, 0.0), relu(4, 0.0)),
        (
            Gaussian() * ReluNNGP(2) + 0.1 * Spike(Dirac()),
            lambda x, z: gaussian(1)(x, z) * relu(2)(x, z) + mp.mpf(0.1) * (x == z),
        ),
        (Transformed(ReluNTK(3), BallToCap(0.3)), lambda x, z: relu(3, 1)(on_cap(x), on_cap(z))),
        (Transformed(Dirac(), BallToCap(0.3)), lambda x, z: int(x == z)),
        (
            Transformed(ReluNTK(3), Standardize((0, 0), (3, 3))),
            lambda x, z: relu(3, 1)(x / 3, z / 3),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_narrow_balls_contain_the_kernels_values(kernel, formula):
    """With the origin, and with points that are equal, opposite, on one ray, and 1e-9 apart."""
    point = normal(1, 2)
    x = torch.cat([point, -point, 2 * point, point + 1e-9, 0 * point, normal(1, 2, seed=1)])
    with mp.workdps(450):
        assert_encloses(kernel, formula, x, x)


@pytest.mark.parametrize("nu", [0.05, 1.0, 2 + 2**-50, 3.3, 7.0, 40.25])
def test_matern_is_enclosed_for_any_order_near_and_far(nu):
    z = torch.tensor([0, 1e-12, 0.9, 15.9, 127, 129, 700, 1e7], dtype=torch.float64)[:, None]
    with mp.workdps(75):
        assert_encloses(Matern(0.7, nu), matern(0.7, nu), z[:1], z * 0.7 / (2 * nu) ** 0.5)


@pytest.mark.parametrize("trained", ["all", "last"])
def test_limit_kernels_and_further_transforms_agree_with_float64(trained):
    x = torch.cat([normal(5, 3), torch.zeros(1, 3)])
    activations = ReLU(), Sine(2.0, 0.5), SpikyReLU(2.0, 0.5, "nngp")
    limits = [LimitKernel.of(activation, x, trained) for activation in activations]
    moved = [Transformed(Laplace(), transform) for transform in (LatLon(), Pixels((3,), 5))]
    for kernel in [*limits, limits[2].smooth_part(), limits[2].spike_part(), *moved]:
        with working_bits(100):
            found = kernel.enclose(Pairs.of(x, x)).astype(float)
        np.testing.assert_allclose(found, kernel(x, x), rtol=0, atol=1e-13)


@pytest.mark.slow
def test_forty_alternating_points_give_mpmaths_interpolant_and_so_does_the_saved_model(cli):
    pd.DataFrame({"x": EVEN[:, 0], "y": SIGNS}).to_csv("even.csv", index=False)
    data = "dataset.path=even.csv dataset.target=y dataset.standardize=false"
    run = cli(f"{data} dataset.test_fraction=0 kernel=gaussian solver=precise")
    with mp.workdps(300):
        c = mp.lu_solve(matrix(gaussian(1), EVEN, EVEN), SIGNS.tolist())
        expected = floats(matrix(gaussian(1), BETWEEN, EVEN) * c)
        norm = float(mp.sqrt(mp.fdot(c, SIGNS.tolist())))
    model = spikecli.load(run.path).model
    for copy in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict(BETWEEN), expected, rtol=4e-16, atol=2e-16)
    assert run.metrics["rkhs_norm"] == pytest.approx(norm, rel=1e-15, abs=0)
    facts = [run.metrics[name] for name in ("solver", "interpolates", "substitute", "error_bound")]
    assert facts == ["precise", True, False, 1e-16]


@pytest.mark.slow
def test_the_wide_gaussian_interpolant_has_the_risk_that_the_pseudo_inverse_hides(cli):
    line = "kernel=gaussian kernel.bandwidth=10 d=3 n=400 n_test=1000"
    assert cli(f"{line} solver=precise").metrics["excess_risk"] == pytest.approx(41.7, abs=0.05)
    assert "solver=precise" in cli(line).err


@pytest.mark.parametrize("ridge", [0.0, 1e-30])
def test_equal_inputs_several_targets_and_parts_that_cancel(small_blocks, ridge):
    x = torch.cat([EVEN[::2], EVEN[[0, 0, 4]]])
    y = normal(23, 3) * torch.tensor([1e170, 1e-170, 0], dtype=torch.float64)
    kernel, system = Gaussian(2.0) + 0.1 * Spike(Gaussian(1.0)), System.merge(x, y)
    model = PreciseSolver().solve(system, kernel, Ridge(ridge)).model(kernel, system.x)
    parts = model.split(BETWEEN)
    # The reference merges nothing, and takes the limit of a vanishing ridge.
    gram = matrix(gaussian(2), x, x) + 0.1 * matrix(gaussian(1), x, x)
    with mp.workdps(250):
        c = mp.inverse(gram + (ridge or 1e-100) * mp.eye(23)) * mp.matrix(y.tolist())
        signal, spike = (matrix(gaussian(h), BETWEEN, x) * c for h in (2, 1))
        expected = signal, spike * 0.1, signal + spike * 0.1
    for found, reference in zip((*parts, parts.whole), expected, strict=True):
        np.testing.assert_allclose(found, floats(reference), rtol=1e-15, atol=0)
    assert (parts.signal.abs() > 1e6 * parts.whole.abs()).any()


def test_the_factors_bounds_hold_and_a_singular_matrix_gets_none(small_blocks):
    x = EVEN[::2]
    gram = matrix(gaussian(1), x, x)
    least, solution = mp.eigsy(gram, eigvals_only=True)[0], mp.lu_solve(gram, [1] * 20)

    def factor(points):
        return BallCholesky.of(
            lambda i, j: Gaussian().enclose(Pairs.of(points[i], points[j])), len(points)
        )

    with working_bits(384):
        cholesky = factor(x)
        found, errors = cholesky.solve(as_balls(x[:, :1] ** 0), np.array([arb(1e-20)]))
        with pytest.raises(TooFewBitsError):
            factor(torch.cat([x, x[:1]]))
    assert 0 < exact(cholesky.floor) <= least
    assert mp.norm(mp.matrix([*map(exact, found[:, 0])]) - solution) <= exact(errors[0]) <= 1e-20


def test_bias_and_variance_beyond_float64():
    data = Synthetic(Ball(1), Linear(), GaussianNoise(0.25), n=20, n_test=5).load(Draw())
    details = Decomposed(KernelMethod(Gaussian(), solver=PreciseSolver()), 5).fit(data).details
    x, test = data.x_train, data.x_test
    weights = matrix(gaussian(1), test, x) * mp.inverse(matrix(gaussian(1), x, x))
    misses = floats(weights * mp.matrix(data.train.truth.tolist())) - data.test.truth.numpy()
    assert details["variance"] == pytest.approx(
        0.25 * (floats(weights) ** 2).sum() / 5, rel=1e-13, abs=0
    )
    assert details["bias_squared"] == pytest.approx((misses**2).mean(), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    "line",
    [
        "kernel=spiky_matern kernel.nu=2.2 rho=0.1",
        "kernel=spiky_ntk dataset=cap dataset.project=true",
        "kernel=laplace estimator=ridge",
        "task=classify noise=flip rho=0.5",
        "activation=spiky_relu estimator=network_limit",
    ],
)
@pytest.mark.slow
def test_a_fit_that_float64_can_solve_is_the_same(cli, line):
    dense, precise = (
        cli(f"{line} d=3 n=25 n_test=20 solver={solver}").metrics for solver in ("dense", "precise")
    )
    numbers = {name for name, value in dense.items() if isinstance(value, float)}
    if "log_loss" in numbers:  # These rest on left-out scores, which balls get from folds.
        assert (dense["left_out"], precise["left_out"]) == ("exact", "folds")
        numbers -= {"log_loss", "brier", "flip_auc", "wrong_labels"}
    for name in numbers - {"residual", "fit_seconds", "predict_seconds"}:
        assert precise[name] == pytest.approx(dense[name], rel=1e-9, abs=1e-20), name


@pytest.mark.slow
def test_scaling_and_grids_use_it(cli):
    line = "solver=precise dataset=ball n_test=10 repeats=2"
    fits = cli(f"{line} experiment=scaling kernel=gaussian experiment.sizes=[15,30]").table(
        "scaling"
    )
    assert set(fits["solver"]) == {"precise"}
    assert fits["variance"].notna().all()
    cells = "experiment.rhos=[0.1,1] experiment.gammas=[0.5,2]"
    grid = cli(f"{line} experiment=grid kernel=spiky_gaussian n=25 {cells}").table("repeats")
    assert set(grid["solver"]) == {"precise"}
    assert grid["interpolates"].all()


@pytest.mark.slow
def test_scikit_learn_predicts_the_sum_of_parts_that_cancel():
    settings = {"kernel": "spiky_gaussian", "rho": 1, "gamma": 2, "overrides": ["solver=precise"]}
    regressor = spikecli.SpikeRegressor(**settings).fit(EVEN, SIGNS)
    np.testing.assert_allclose(regressor.predict(EVEN), SIGNS, rtol=0, atol=1e-15)
    classifier = spikecli.SpikeClassifier(**settings).fit(EVEN.numpy(), SIGNS.int().numpy())
    np.testing.assert_allclose(classifier.decision_function(EVEN), SIGNS, rtol=0, atol=1e-15)


def test_inputs_that_are_rounded_off_the_sphere_are_named_where_that_matters():
    x = torch.column_stack([(6 * EVEN).cos(), (6 * EVEN).sin()])
    PreciseSolver().solve(System.merge(x, SIGNS), Gaussian(), Ridge())
    with pytest.warns(SpikeWarning, match="on the unit sphere only to within"):
        PreciseSolver().solve(System.merge(x, SIGNS), Gaussian(10.0), Ridge())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("n=4097", "up to 4,096 distinct"),
        ("kernel=laplace estimator=gradient_flow", "GradientFlow needs"),
        ("experiment=path", "solver=precise is not allowed"),
        ("activation=hermite gamma=0.5 estimator=network_limit n=5", "limit kernel of Hermite"),
        ("solver.max_bits=64", "from 192 to"),
        ("kernel=gaussian dataset=ball n=40 solver.max_bits=200", "in 200 bits"),
    ],
)
def test_refusals(cli, line, words):
    run = cli(f"solver=precise {line}")
    assert run.status != 0
    assert words in run.err


def test_a_singular_matrix_is_refused():
    with pytest.raises(NumericalError, match="exactly singular"):
        PreciseSolver().solve(System.merge(EVEN[1:6], SIGNS[1:6]), ReluNNGP(), Ridge())


def test_a_users_kernel_needs_its_own_enclosure():
    @dataclass(frozen=True)
    class Changed(Gaussian):
        def profile(self, r):
            return 1 / (1 + r**2)

    class Cauchy(Radial):
        def profile(self, r):
            return 1 / (1 + r**2)

        def enclose(self, pairs):
            return 1 / (1 + pairs.squared_distances)

    class Cube(Encoder):
        def __call__(self, inputs):
            return inputs**3

    system = System.merge(EVEN, SIGNS)
    for kernel, name in [
        (Laplace() + Changed(), "Changed"),
        (Transformed(Dirac(), Cube()), "Cube"),
    ]:
        with pytest.raises(InputError, match=f"cannot take the .* {name}"):
            PreciseSolver().solve(system, kernel, Ridge())
    model = PreciseSolver().solve(system, Cauchy(), Ridge()).model(Cauchy(), EVEN)
    np.testing.assert_allclose(model.predict(EVEN), SIGNS, rtol=0, atol=1e-15)


def test_without_python_flint_the_extra_is_named(cli, monkeypatch):
    model = PreciseSolver().solve(System.merge(EVEN, SIGNS), Laplace(), Ridge()).machine
    monkeypatch.setitem(sys.modules, "flint", None)
    assert "'.[precise]'" in cli("solver=precise").err
    with pytest.raises(InputError, match="needs python-flint"):
        model.predict(EVEN)


def test_the_gaussian_preset_goes_further_with_it():
    usual, precise = (
        Settings.compose("preset=gaussian", *more) for more in ([], ["solver=precise"])
    )
    assert [own.read("experiment")["sizes"][-1] for own in (usual, precise)] == [800, 1600]
    assert [own.read("solver")["tol"] for own in (usual, precise)] == [1e-3, 1e-16]
