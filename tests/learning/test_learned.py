"""What `kernel=learned` finds in data whose structure is known."""

import numpy as np
import pandas as pd
import pytest
import torch

from spikecli import SpikeClassifier, SpikeRegressor, load, run
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.data import Dataset, Sample, Standardize, Units
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Learned, LinearKernel, Spike, Transformed
from spikecli.learning import Columns, Examples, learn_kernel
from spikecli.learning.batches import neighbour_batch
from spikecli.learning.descent import Objective
from spikecli.learning.mixture import Mixture
from spikecli.methods import KernelMethod
from spikecli.operators import Request, offer_for
from spikecli.operators.base import untransformed
from spikecli.solvers import ConjugateGradients, DenseSolver, Ridge, System
from spikecli.study.importances import importance_table

slow = pytest.mark.slow


def table(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("junk")
    frame = frame.assign(dose=rng.lognormal(0, 2, rows), site=rng.choice(list("abc"), rows), one=1)
    signal = np.sin(np.log(frame["dose"])) + (frame["site"] == "b")
    return frame.assign(y=signal + 0.1 * rng.normal(size=rows))


def file_of(frame, folder):
    frame.to_csv(folder / "table.csv", index=False)
    return f"dataset.path={folder / 'table.csv'}", "dataset.target=y", "plots=false"


def examples_of(x, y, **rule):
    return Examples.of(System.merge(torch.tensor(x), torch.tensor(y), **rule), has_classes=False)


@pytest.mark.parametrize(("width", "kind"), [(2, "number"), (5, "number"), (1, "date"), (40, "")])
def test_the_kernel_in_the_algebra_is_the_one_that_was_learned(width, kind):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(60, width)) * rng.uniform(1, 9, width)
    x[:, -1] = rng.permutation(900)[:60] / 2 if kind == "date" else 7.0
    examples = examples_of(x, rng.normal(size=60))
    columns = Columns.plain(width)._replace(kinds=[kind or "number"] * width)
    family = Mixture(examples, columns, rng)
    shapes = {name: block.first.shape for name, block in family.blocks.items()}
    parameters = {name: torch.tensor(0.4 * rng.normal(size=size)) for name, size in shapes.items()}
    parameters["range"] -= 2  # A range below the points' spacing would be left out.
    learned = family.matrix(parameters, torch.arange(60))
    built = family.kernel(parameters)(examples.x, examples.x)
    # They differ by a factor, and by the constant for the targets' mean.
    learned, built = ((m - m.mean()) / m.std() for m in (learned, built))
    torch.testing.assert_close(built, learned, rtol=0, atol=1e-4)


@slow
def test_a_patch_of_the_sphere_is_learned_on_its_map():
    rng = np.random.default_rng(0)
    x = np.column_stack([0.02 * rng.uniform(-1, 1, (200, 2)), np.ones(200)])
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = np.sin(150 * x[:, 0])
    kernel = learn_kernel(examples_of(x[:150], y[:150]), Columns.plain(3), rng)
    points = Points(torch.tensor(x))
    assert untransformed(kernel.terms()[0].kernel, Request(points, points))[1].coordinates == 2
    matrix = kernel(points.values, points.values).numpy()
    c = np.linalg.solve(matrix[:150, :150] + 1e-6 * np.eye(150), y[:150])
    assert np.std(matrix[150:, :150] @ c - y[150:]) < 0.05


@slow
def test_many_rows_keep_only_the_terms_that_help(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(500, 4))
    truth = np.sin(5 * x[:, 0] * x[:, 1])
    y = truth + 0.1 * rng.normal(size=500)

    def learned():
        kernel = learn_kernel(examples_of(x, y), Columns.plain(4), np.random.default_rng(0))
        matrix = kernel(torch.tensor(x), torch.tensor(x)).numpy()
        fits = (matrix @ np.linalg.solve(matrix + 10.0**-p * np.eye(500), y) for p in range(5))
        return len(kernel.terms()), min(np.std(fit - truth) for fit in fits)

    terms, error = learned()
    monkeypatch.setattr("spikecli.learning.mixture.MANY_POINTS", 500)
    fewer, pruned_error = learned()
    assert fewer < terms
    assert pruned_error < 1.1 * error


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_objectives_slope_is_that_of_its_value(has_classes):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 4)), np.eye(3)[rng.integers(3, size=30)]
    examples = examples_of(x, y)._replace(has_classes=has_classes)
    objective = Objective(Mixture(examples, Columns.plain(4), rng), examples)
    batch = neighbour_batch(examples.x, torch.ones(4).double(), 20, rng)
    here = objective.flat({})
    for _ in range(3):
        step = 1e-5 * torch.tensor(rng.normal(size=len(here)))
        change = (objective.value(here + step, batch) - objective.value(here - step, batch)) / 2
        assert float(objective.slope(here, batch) @ step) == pytest.approx(change, rel=1e-3, abs=0)


def test_a_file_is_interpolated_well_and_the_model_is_saved(tmp_path):
    result = run(*file_of(table(), tmp_path), "std=true", directory=tmp_path / "run")
    assert result.metrics["interpolates"]
    fresh, model = table(400, seed=1), load(tmp_path / "run").model
    predictions, std = model.predict(fresh, return_std=True)
    torch.testing.assert_close(predictions, result.model.predict(fresh), rtol=0, atol=0)
    errors = predictions.numpy() - fresh["y"]
    assert (errors**2).mean() < 0.03  # The noise alone gives 0.01.
    assert 0.85 < (errors.abs() < 1.96 * std.numpy()).mean() < 1
    shares = pd.read_csv(tmp_path / "run" / "importances.csv", index_col="column")["share"]
    assert list(shares.index[:2]) == ["dose", "site"]
    assert shares["one"] == pytest.approx(0, abs=1e-12)
    assert shares.filter(like="junk").max() < 0.005


def test_importances_are_the_variances_of_an_additive_function():
    x = torch.tensor(np.random.default_rng(0).normal(size=(2000, 3)))
    rows = Sample(x, x @ x.new_tensor([1, 2, 0]))
    data = Dataset(rows, rows.take(slice(0)), Units(("a", "b", "c")))
    shares = importance_table(KernelMethod(LinearKernel()).fit(data).model.model, data)
    assert list(shares["column"]) == ["b", "a", "c"]
    assert list(shares["share"]) == pytest.approx([0.8, 0.2, 0], abs=0.04)


@pytest.mark.parametrize(
    ("overrides", "smooth"),
    [
        ("", Learned()),
        ("kernel.bandwidth=0.5", Laplace(0.5)),
        ("kernel.scales=auto", Laplace()),
        ("kernel=spiky_gaussian", Gaussian()),
    ],
)
def test_it_is_the_default_for_files_unless_a_key_is_set(tmp_path, overrides, smooth):
    file = file_of(table(), tmp_path)
    assert method_of(Settings.compose(*file, *overrides.split())).smooth == smooth
    assert method_of(Settings.compose(*file).vary(overrides)).smooth == smooth


def test_synthetic_data_keep_the_papers_kernel_and_may_ask_for_this_one():
    assert method_of(Settings.compose()).smooth == Laplace()
    assert method_of(Settings.compose("kernel=learned")).smooth == Learned()
    with pytest.raises(InputError, match="learns its own"):
        method_of(Settings.compose("kernel=learned", "kernel.bandwidth=2"))


def test_test_rows_never_touch_it(tmp_path):
    file, kernels = file_of(table(40), tmp_path), []
    for seed in 1, 2:
        table(20, seed).to_csv(tmp_path / "test.csv", index=False)
        kernels.append(run(*file, f"dataset.test_path={tmp_path / 'test.csv'}").model.model)
    assert torch.equal(*(machine.coefficients for machine in kernels))


@pytest.mark.slow
@slow
@pytest.mark.parametrize(
    "overrides",
    [
        "estimator=ridge",
        "estimator=gradient_flow",
        "estimator=gradient_descent",
        "spike=none",
        "solver=cg",
        "solver=precise",
        "rho=theory theory.dimension=3",
        "experiment=grid gamma=1e-4",
        "experiment=path",
        "experiment=spectrum",
        "experiment=robustness",
        "experiment=scaling experiment.sizes=[10,20,30]",
        "experiment=compare",
    ],
)
@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
def test_other_estimators_and_experiments_take_it(tmp_path, overrides):
    result = run(*file_of(table(40), tmp_path), "kernel=learned", "repeats=2", *overrides.split())
    assert all(len(rows) for rows in result.tables.values())
    assert result.metrics.get("test_mse", 0) < table(40)["y"].var()


@pytest.mark.parametrize("n", [2, 3, 8])
@pytest.mark.parametrize("size", [1e-150, 1e150])
def test_tiny_tables_at_any_scale_are_interpolated(n, size):
    rng = np.random.default_rng(n)
    x, y = np.c_[size * rng.normal(size=(n, 4)), np.ones(n)], rng.normal(size=(n, 2)) / size
    np.testing.assert_allclose(SpikeRegressor().fit(x, y).predict(x), y, rtol=1e-6)


def test_a_weight_counts_as_so_many_rows_in_any_order():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(30, 4)), rng.normal(size=30), rng.integers(1, 4, size=30)
    rows, z = rng.permutation(np.repeat(np.arange(30), weights)), torch.tensor(x)
    weighted, repeated = (
        learn_kernel(examples, Columns.plain(4), np.random.default_rng(0))(z, z)
        for examples in (
            examples_of(x, y, weights=torch.tensor(weights).double()),
            examples_of(x[rows], y[rows]),
        )
    )
    torch.testing.assert_close(weighted, repeated)


def test_it_learns_where_autograd_is_off():
    frame = table(30)
    x, y = frame.drop(columns="y"), frame["y"]
    with torch.inference_mode():
        found = SpikeRegressor().fit(x, y).predict(x[:3].assign(site="a"))
    np.testing.assert_allclose(found, SpikeRegressor().fit(x, y).predict(x[:3].assign(site="a")))


@slow
def test_classes_along_a_mixed_direction_are_found():
    x = np.random.default_rng(0).normal(size=(1300, 12))
    y = np.digitize(x[:, :6].sum(axis=1), [-2, 0, 2])
    fixed, learned = (
        1 - SpikeClassifier(kernel).fit(x[:300], y[:300]).score(x[300:], y[300:])
        for kernel in ("spiky_laplace", None)
    )
    assert learned < fixed / 2


@slow
def test_few_rows_of_many_noise_columns_are_not_overfitted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1080, 60))
    y = x[:, 0] + rng.normal(size=1080)
    assert SpikeRegressor().fit(x[:80], y[:80]).score(x[80:], y[80:]) > 0.3  # The truth gets 0.5.


@pytest.mark.slow
@slow
def test_columns_with_one_unit_keep_it():
    """As in an embedding, the signal is in the wide directions, and the narrow ones are noise."""
    rng = np.random.default_rng(0)
    y, sizes = rng.integers(8, size=900), 1 / np.arange(1, 201) ** 0.7
    x = (rng.normal(size=(900, 200)) + (rng.normal(size=(8, 200)) * (sizes > 0.2))[y]) * sizes
    standardised, as_given, learned = (
        1 - SpikeClassifier(**keys).fit(x[:150], y[:150]).score(x[150:], y[150:])
        for keys in (
            {"kernel": "spiky_laplace"},
            {"kernel": "spiky_laplace", "standardize": False},
            {},
        )
    )
    assert learned < 1.15 * as_given < standardised


@pytest.mark.slow
@slow
@pytest.mark.parametrize(
    ("step", "rows", "periods"), [("D", 1100, (365.25, 7)), ("h", 1000, (7, 1))]
)
def test_a_series_is_forecast_with_its_trend_and_cycles(tmp_path, step, rows, periods):
    dates = pd.date_range("2020-03-01", periods=rows, freq=step)
    days, noise = (dates - dates[0]) / pd.Timedelta(days=1), np.random.default_rng(0).normal
    long, short = (2 * np.pi * days / period for period in periods)
    y = 9 * days / days[-1] + 3 * np.sin(long) + 2 * (np.cos(short) > 0.3) + noise(size=rows)
    metrics = run(*file_of(pd.DataFrame({"day": dates, "y": y}), tmp_path), "std=true").metrics
    assert metrics["test_mse"] < 1.4  # The noise alone gives 1.
    assert metrics["coverage_95"] > 0.88


def test_a_batch_leaves_out_what_the_validation_rule_says():
    x, keys = np.arange(10.0)[:, None], np.array([4, 4, 9, 0, 1, 9, 2, 3, 5, 5])
    for rule, expected in (
        ("groups", keys[:, None] == keys),
        ("times", np.outer(keys > 5, keys > 5)),
    ):
        examples = examples_of(x, x[:, 0], **{rule: keys})
        np.testing.assert_array_equal(examples.left_out_sets(examples.x[:, 0].argsort()), expected)


@pytest.mark.slow
@slow
def test_new_subjects_are_predicted_without_the_effects_of_the_known_ones():
    rng = np.random.default_rng(0)
    groups = np.arange(2400) // 8
    x = torch.tensor(np.c_[rng.uniform(-1, 1, 2400), rng.uniform(-1, 1, (300, 3))[groups]])
    truth = (3 * x[:, 0]).sin()
    y = truth + torch.tensor(0.7 * rng.normal(size=300)[groups] + 0.1 * rng.normal(size=2400))
    risks = []
    for rule in groups[:240], None:
        rows = Sample(x[:240], y[:240], groups=rule)
        data = Dataset(rows, rows.take(slice(0)), Units(("x", "a", "b", "c")))
        predictions = KernelMethod(Learned(), Laplace()).fit(data).model.predict(x[240:])
        risks.append((predictions - truth[240:]).square().mean())
    assert risks[0] < risks[1]


@pytest.mark.slow
@slow
def test_a_field_gets_its_direction_and_keeps_the_fast_sums():
    rng = np.random.default_rng(0)
    x, (cos, sin) = rng.uniform(size=(60_000, 2)), (np.cos(0.5), np.sin(0.5))
    waves = rng.normal(size=(200, 2)) * rng.choice([2, 20], (200, 1)) * [1, 4]
    y = np.cos(x @ [[cos, -sin], [sin, cos]] @ waves.T + rng.uniform(0, 7, 200)).sum(axis=1)
    kernel = learn_kernel(examples_of(x, y + rng.normal(size=len(y))), Columns.plain(2), rng)
    view = kernel.terms()[0].kernel.transform
    stretch = view(torch.tensor([[0.8, 0.2], [0.2, 0.8]]).double()) - view(
        torch.full((1, 2), 0.2).double()
    )
    directions, (most, least), _ = torch.linalg.svd(stretch)
    assert abs(directions[:, 1] @ torch.tensor([cos, sin])) > np.cos(0.1)
    assert 3 < most / least < 5
    points = Points(torch.tensor(x))
    assert offer_for(kernel, Request(points, points, products=20)).name == "grid+features"


@slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("side", "d"), [(2000, 1), (30, 2)])
def test_noise_on_a_grid_is_not_spread_between_its_points(side, d, seed):
    rng = np.random.default_rng(seed)
    x = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * d), axis=-1).reshape(-1, d)
    model = SpikeRegressor().fit(x, np.sin(6 * x[:, 0]) + rng.normal(size=len(x)))
    z = rng.uniform(size=(2000, d))
    # Fitting about 10 parameters costs 10/n.
    assert ((model.predict(z) - np.sin(6 * z[:, 0])) ** 2).mean() < 25 / len(x)


@pytest.mark.parametrize(("free", "is_kept"), [(2e9, False), (2e10, True)])
def test_several_terms_share_the_memory_for_kept_tiles(monkeypatch, free, is_kept):
    monkeypatch.setattr("spikecli.operators.stored.free_bytes", lambda _: free)
    points = Points(torch.tensor(np.random.default_rng(0).normal(size=(20_000, 200))))
    views = [Transformed(Laplace(), Standardize((0,) * 200, (s,) * 200)) for s in (1, 2, 3)]
    request = Request(points, points, products=20, single=True, accuracy=np.inf)
    offer = offer_for(views[0] + views[1] + views[2], request)
    assert ("stored" in offer.name) == is_kept
    assert offer.memory <= free / 2


def test_cg_takes_a_linear_term_exactly():
    rng = np.random.default_rng(0)
    system = System.merge(
        torch.tensor(rng.normal(size=(400, 3))), torch.tensor(rng.normal(size=400))
    )
    rest = Laplace(0.3) + 0.1 * Spike(Laplace(1e-9))
    plain, found = (
        ConjugateGradients().solve(system, kernel, Ridge())
        for kernel in (rest, rest + 1e3 * LinearKernel(1.0))
    )
    assert found.details["iterations"] <= plain.details["iterations"] + 2
    exact = DenseSolver().solve(system, rest + 1e3 * LinearKernel(1.0), Ridge())
    torch.testing.assert_close(found.coefficients, exact.coefficients, rtol=0, atol=1e-4)
