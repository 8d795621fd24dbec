"""The ReLU network of least norm, against a linear programme over all kinks of a fine grid."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

import spikecli
from spikecli.core.errors import InputError
from spikecli.data import Dataset, Regression, Sample, Units
from spikecli.methods import MinNormRelu


def fitted(x, y):
    train = Sample(torch.tensor(x, dtype=torch.float64)[:, None], torch.tensor(y).double())
    task = Regression(("u", "v") if train.y.ndim == 2 else ())
    return MinNormRelu().fit(Dataset(train, train.take(slice(0)), Units(("x",), task=task)))


def predicted(fit, t):
    return fit.model.predict(np.asarray(t)[:, None]).numpy()


def programme(x, y, t):
    """The least Σ|a|·√(1 + τ²) and its f(t), with kinks τ all over the line, even in angle."""
    between = np.linspace(np.arctan(x[:-1]), np.arctan(x[1:]), 60).ravel()
    kinks = np.unique(np.r_[np.tan(np.r_[between, np.linspace(-1.55, 1.55, 100)]), x])

    def design(t):
        units = (t[:, None] - kinks).clip(0)
        return np.c_[units, -units, t, np.ones_like(t)]

    costs = np.r_[np.tile(np.hypot(1, kinks), 2), 0, 0]
    bounds = [(0, None)] * (2 * len(kinks)) + [(None, None)] * 2
    best = linprog(costs, A_eq=design(x), b_eq=y, bounds=bounds)
    return best.fun, design(t) @ best.x


def examples():
    rng = np.random.default_rng(0)
    for scale, shift in ((1, 0), (6, 0), (3, 4)):
        x = shift + scale * np.sort(rng.uniform(-1, 1, 12))
        yield x, rng.normal(size=12)
        yield x, np.cosh(x / scale)  # One long run of convex points.
        yield x, np.cumsum(np.cumsum(rng.exponential(size=12) ** 3) * np.gradient(x))
    yield np.linspace(-2, 2, 13), np.linspace(-2, 2, 13) ** 2
    yield np.arange(8.0), np.array([0, 1, 2, 3, 5, 7, 7, 7.0])  # Collinear points.
    # A wide end interval around 0, where a kink is cheapest, on either side.
    yield np.array([-9, 4, 5, 6.5, 7]), np.array([3, 0, 1, 5, 9.0])
    yield np.array([-7, -5, -4, 9.0]), np.array([0, 2, -1, 3.0])
    yield np.array([-9, 4, 5.0]), np.array([3, 0, 1.0])


@pytest.mark.parametrize(("x", "y"), list(examples()))
def test_the_network_is_that_of_a_linear_programme(x, y):
    fit, t = fitted(x[::-1].copy(), y[::-1].copy()), np.linspace(x[0] - 1, x[-1] + 1, 300)
    cost, f = programme(x, y, t)
    # The grid's kinks are a little off, so it costs a little more, and never less.
    assert cost * (1 - 1e-4) < fit.details["weight_norm"] ** 2 / 2 < cost * (1 + 1e-9)
    np.testing.assert_allclose(predicted(fit, x), y, atol=1e-12, rtol=0)
    chords = np.interp(t, x, y)
    assert np.abs(predicted(fit, t) - f).mean() <= 0.05 * np.abs(f - chords).mean()
    # The table's network differs from the model by a linear term alone.
    a, w, b = fit.tables["neurons"][["a", "w", "b"]].to_numpy().T
    rest = predicted(fit, t) - (t[:, None] * w + b).clip(0) @ a
    np.testing.assert_allclose(np.diff(rest, 2), 0, atol=1e-9, rtol=0)


def test_two_concave_points_between_convex_ones_make_a_spike():
    """Joshi, Vardi and Srebro's cause of the infinite risk: the neighbouring chords go on."""
    x, y = [0, 0.1, 0.101, 0.3, 0.301, 0.4], [0.0, 0, 1, 1, 0, 0]
    assert predicted(fitted(x, y), [0.2005]) == pytest.approx(100.5)


def test_targets_are_fitted_apart_and_equal_inputs_by_their_mean():
    x, y = np.array([0, 1, 1, 2, 3.0]), np.array([[0, 1], [0, 5], [2, 3], [1, 0], [0, 2.0]])
    both, t = fitted(x, y), np.linspace(-1, 4, 21)
    for column, means in enumerate(([0, 1, 1, 0.0], [1, 4, 0, 2.0])):
        alone = fitted(np.arange(4.0), means)
        np.testing.assert_allclose(predicted(both, t)[:, column], predicted(alone, t))
    assert set(both.tables["neurons"]["target"]) == {"u", "v"}


@pytest.mark.parametrize("n", [1, 2, 500])
def test_a_line_needs_no_neuron(n):
    x = np.random.default_rng(n).normal(size=n)
    fit = fitted(x, 0.3 + (n > 1) * 1.7 * x)
    assert fit.details == {"neurons": 0, "weight_norm": 0}
    assert predicted(fit, [10.0]) == pytest.approx(0.3 + (n > 1) * 17)


def test_more_inputs_are_refused():
    with pytest.raises(InputError, match="one input only, and these data have 2 coordinates"):
        spikecli.run("estimator=min_norm_relu")
