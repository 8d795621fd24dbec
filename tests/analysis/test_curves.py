import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from spikecli.analysis.laws import compare_laws
from spikecli.study import curves
from spikecli.study.curves import learning_curve

SIZES = np.array([64, 128, 256, 512, 1024, 2048, 4096])


def trend(*arguments):
    return curves.trend(*arguments)[0]


def fits_of(risk, repeats=8, noise=0.0, sizes=SIZES, seed=0, **columns):
    """Each column is a function of n. A repeat has a factor of its own on all its risks."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"n": n, "repeat": repeat, "solver": "cholesky"}
        | dict.fromkeys(
            ["excess_risk", "test_mse"],
            risk(n) * np.exp(0.02 * (repeat - (repeats - 1) / 2) + noise * rng.standard_normal()),
        )
        | {name: column(n) for name, column in columns.items()}
        for n in sizes
        for repeat in range(repeats)
    )


def through(*risks):
    return fits_of(dict(zip(SIZES, risks, strict=False)).get, sizes=SIZES[: len(risks)])


@pytest.mark.parametrize(
    ("risk", "verdict", "limit"),
    [
        (lambda n: n**-0.6, "benign", 0),
        (lambda n: n**-0.25, "benign", 0),
        (lambda n: 1 / n + 0.1 * n**-0.6, "benign", 0),
        (lambda n: 0.3, "tempered", 0.3),
        (lambda n: 0.1 + 20 / n, "tempered", 0.1),
        (lambda n: 0.1 - 0.2 * n**-0.5, "tempered", 0.1),
        (lambda n: max(512 / n, 1), "tempered", 1),
        (lambda n: n**0.5, "catastrophic", None),
    ],
)
def test_a_clear_curve_has_its_verdict_and_its_limit(risk, verdict, limit):
    found = trend(fits_of(risk, noise=0.02), "excess_risk")
    assert (found["verdict"], found["fitted_from"], found["fitted_to"]) == (verdict, 512, 4096)
    if limit is None:
        assert np.isnan(found["limit"])
    else:
        assert found["limit_low"] <= limit < found["limit_high"] < limit + 0.8 * risk(4096)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("risk", "law"), [(lambda n: 1 / np.log(n), "log"), (lambda n: n**-0.12, "power")]
)
def test_a_slow_fall_is_no_level(risk, law, noise):
    found = trend(fits_of(risk, noise=noise), "excess_risk")
    assert (found["verdict"], found["limit_low"]) == ("undecided", 0)
    assert "cannot tell a level from a slow fall" in found["evidence"]
    assert {"level", law} <= set(found["laws"].split())


def test_a_fall_under_a_spike_of_fixed_width_is_said_to_end():
    fixed, shrinking = (
        fits_of(lambda n: 1 / n, gamma=g) for g in (lambda n: 1e-6, lambda n: 1 / n)
    )
    assert trend(fixed, "excess_risk")["verdict"] == "undecided"
    assert "gamma is fixed" in trend(fixed, "excess_risk")["evidence"]
    assert "gamma" not in trend(shrinking, "excess_risk")["evidence"]


def test_a_level_names_the_power_law_that_fits_too():
    found = trend(fits_of(lambda n: n**-0.05), "excess_risk")
    assert found["verdict"] == "tempered"
    assert "n^-0.05 fits too" in found["evidence"]


@pytest.mark.parametrize(
    ("fits", "words"),
    [
        (through(0.196, 0.293, 0.617, 0.289, 0.370), "no law fits"),
        (through(1, 1, 1, 0.2), "no law fits"),
        (through(1, 2, 1, 0.5, 0.25), "rises to n = 128 and then falls to n = 1,024"),
        (through(2, 1, 2, 4, 8), "falls to n = 128 and then rises to n = 1,024"),
        (through(1, 1, 1, 0.93), "the last step has the exponent -0.10"),
        (through(1, 0.83, 0.705, 0.613), "the fall is slowing"),
        (through(1, 1.19, 1.39, 1.59), "the rise is slowing"),
        (fits_of(lambda n: 0.1 + 2000 / n), "still far from the level"),
        (
            fits_of(lambda n: 1, bias_squared=lambda n: 100 / n, variance=lambda n: 1 / np.log(n)),
            "the variance still has the exponent -0.14",
        ),
        (fits_of(np.log), "a level from slow growth"),
        (fits_of(lambda n: 1 / n, sizes=[64, 4096]), "needs 3 sizes"),
        (fits_of(lambda n: 1, sizes=[100, 110, 120, 130]), "span a factor of 4"),
        (fits_of(lambda n: 1, repeats=1), "one repeat"),
        (fits_of(lambda n: 0), "risk of 0"),
        (fits_of(lambda n: 1, substitute=lambda n: True), "fewer than two"),
        (fits_of(lambda n: 1 / n, train_noise=lambda n: 1e-5), "above half of the noise"),
    ],
)
def test_what_the_data_do_not_tell_is_undecided(fits, words):
    found = trend(fits, "excess_risk")
    assert (found["verdict"], found["trend"]) == ("undecided", "undecided")
    assert words in found["evidence"]


def test_an_excess_risk_is_no_bound_on_the_noise():
    assert (
        trend(fits_of(lambda n: 1 / n, train_mse=lambda n: 0.1), "excess_risk")["overfits"] is None
    )


def test_a_test_error_can_only_be_seen_to_grow():
    assert "includes the noise" in trend(fits_of(lambda n: 1), "test_mse")["evidence"]
    growing = fits_of(lambda n: n, train_mse=lambda n: 0)
    assert trend(growing, "test_mse")["verdict"] == "catastrophic"
    assert "does not overfit" in trend(growing.assign(train_mse=60), "test_mse")["evidence"]


@pytest.mark.parametrize(
    ("train", "words"),
    [
        (lambda n: 0.7, "finite n only"),
        (lambda n: 0.8, "its train error is 80% of the noise"),
        (lambda n: n / 10_000, "ceasing to overfit"),
    ],
)
def test_a_verdict_needs_lasting_overfitting(train, words):
    columns = {"train_noise": lambda n: 1, "interpolates": lambda n: False}
    fits = fits_of(lambda n: 1 / n, train_mse=train, signal_train_mse=train, **columns)
    found = trend(fits, "excess_risk")
    assert (found["trend"], found["verdict"] == "benign") == ("vanishes", train(1) == 0.7)
    assert words in found["evidence"]


def test_the_exact_risk_decides_what_sampled_noise_leaves_open():
    sampled = fits_of(lambda n: 0.25, noise=0.4)
    assert trend(sampled, "excess_risk")["verdict"] == "undecided"
    found = trend(sampled.assign(bias_squared=0.05, variance=0.2), "excess_risk")
    assert (found["verdict"], found["exact_to"]) == ("tempered", 4096)
    assert found["limit"] == pytest.approx(0.25)


def test_the_sampled_risk_takes_over_where_the_exact_one_ends():
    fits = fits_of(lambda n: 1, bias_squared=lambda n: 0, variance=lambda n: 1.01)
    fits.loc[(fits["n"] == 4096) & (fits["repeat"] == 0), "variance"] = np.nan
    curve = learning_curve(fits, "excess_risk")
    assert curve["exact"].tolist() == [True] * 6 + [False]
    assert curve["risk"].tolist() == pytest.approx([1.01] * 6 + [curve["excess_risk"].iloc[-1]])
    assert "variance to n = 2,048" in trend(fits, "excess_risk")["evidence"]


def test_one_substitute_ends_the_curve_and_enters_no_mean():
    fits = fits_of(lambda n: n if n <= 1024 else 1 / n, substitute=lambda n: False)
    odd = (fits["n"] == 1024) & (fits["repeat"] == 2)
    fits.loc[odd, ["substitute", "excess_risk"]] = True, 0.5
    found = trend(fits, "excess_risk")
    assert (found["verdict"], found["fitted_to"]) == ("catastrophic", 512)
    assert found["pseudo_inverse_from"] == 1024
    row = learning_curve(fits, "excess_risk").set_index("n").loc[1024]
    assert (row["substitutes"], row["repeats"]) == (1, 8)
    assert row["excess_risk"] == row["risk"] == pytest.approx(1024, rel=0.01, abs=0)


def test_a_least_norm_solution_that_is_the_estimator_is_kept():
    fits = fits_of(lambda n: 1 / n, substitute=lambda n: False).assign(solver="pseudo_inverse")
    assert trend(fits, "excess_risk")["fitted_to"] == 4096


def test_the_level_law_is_scipys_fit():
    curve = (0.2 + 3 * SIZES**-0.5) * np.array([1, 1.004, 0.997, 1, 1.003, 0.998, 1])
    level = compare_laws(SIZES, np.array([curve, curve])).fitting[0]
    expected, _ = optimize.curve_fit(
        lambda n, a, b, c: a + b * n**-c, SIZES, curve, p0=(0.2, 3, 0.5), sigma=curve
    )
    assert level[1:] == pytest.approx(expected, rel=0.02, abs=0)


def test_the_limits_interval_covers_it():
    rng = np.random.default_rng(0)
    errors = 0.1 * rng.standard_normal((200, 8, 4)) + 0.1 * rng.standard_normal((200, 8, 1))
    curves = (0.2 + 3 * SIZES[3:] ** -0.5) * np.exp(errors)
    limits = np.array([compare_laws(SIZES[3:], risks).limit for risks in curves])
    assert ((limits[:, 1] <= 0.2) & (limits[:, 2] >= 0.2)).mean() >= 0.95
    assert np.median(limits[:, 2]) < 0.3


@pytest.mark.parametrize(
    ("bias", "variance", "plain", "narrowing"),
    [
        (lambda n: 0.3, lambda n: 0.02, "undecided", "tempered"),
        (lambda n: 0.3 - 3 / n, lambda n: 1 / n, "undecided", "tempered"),
        (lambda n: 1e-9, lambda n: n**-0.6, "benign", "undecided"),
        (lambda n: 1e-9, lambda n: n**0.3, "catastrophic", "undecided"),
    ],
)
def test_a_kernel_that_narrows_with_the_spacing_ends_in_a_level(bias, variance, plain, narrowing):
    parts = {"bias_squared": bias, "variance": variance}
    errors = {"train_mse": lambda n: 0.0, "train_noise": lambda n: 0.25}
    fits = fits_of(lambda n: bias(n) + variance(n), **parts, **errors)
    verdicts = [
        trend(fits, "excess_risk", "", None, narrows)["verdict"] for narrows in (False, True)
    ]
    assert verdicts == [plain, narrowing]
