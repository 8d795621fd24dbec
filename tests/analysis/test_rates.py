import math

import numpy as np
import pytest
from scipy import stats

from spikecli.analysis.intervals import mean_interval, positive_mean_interval
from spikecli.analysis.rates import exponent_interval, risk_interval
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings

SIZES = np.array([64, 128, 256, 512, 1024, 2048, 4096])


def test_a_factor_common_to_a_repeat_does_not_widen_the_interval():
    risks = np.array([[1.0], [10.0], [0.1]]) * SIZES**-0.6
    assert exponent_interval(SIZES, risks) == pytest.approx((-0.6, -0.6, -0.6))


def test_the_interval_is_close_to_students_on_normal_slopes():
    slopes = stats.norm.ppf((np.arange(8) + 0.5) / 8, -0.5, 0.1)
    _, low, high = exponent_interval(SIZES, SIZES ** slopes[:, None])
    assert (low, high) == pytest.approx(
        stats.ttest_1samp(slopes, 0).confidence_interval(), abs=4e-3
    )


@pytest.mark.parametrize("repeats", [3, 8])
def test_the_interval_covers_the_exponent_95_times_in_100(repeats):
    rng = np.random.default_rng(0)
    walks = 0.2 * rng.standard_normal((400, repeats, len(SIZES))).cumsum(axis=2)
    intervals = [exponent_interval(SIZES, SIZES**-0.5 * np.exp(walk)) for walk in walks]
    covered = np.mean([low <= -0.5 <= high for _, low, high in intervals])
    assert covered == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / 400))


def test_the_band_of_a_heavy_tailed_risk_stays_positive():
    mean, low, high = risk_interval(np.array([1.0, 2.0, 1.0, 500.0]))
    assert 0 < low < mean == 126 < high


@pytest.mark.slow
def test_theory_speaks_only_where_a_theorem_applies():
    settings = Settings.compose("rho=theory", "gamma=theory")
    expected = {
        "": -0.6,
        "theory.target_smoothness=1": -0.5,
        "kernel=matern estimator=ridge": -2.5 / 3.5,
        "kernel=matern estimator=ridge theory.exponent=2.5": 0,
        "kernel=laplace": 0,
        "estimator=nearest": 0,
        "gamma=0.1": None,
        "rho=1": None,
        "theory.exponent=0.2": None,
        "kernel=gaussian": None,
        "estimator=gradient_flow": None,
    }
    found = {text: method_of(settings.vary(text)).risk_exponent(2) for text in expected}
    assert found == pytest.approx(expected)


def test_a_positive_mean_has_a_positive_interval():
    assert mean_interval([1e-6, 1e-5, 1]).low < 0 < positive_mean_interval([1e-6, 1e-5, 1]).low
    narrow = [1.001, 0.999, 1.0]
    assert positive_mean_interval(narrow) == pytest.approx(mean_interval(narrow), abs=1e-5)
