import math

import numpy as np
import pytest
import torch

from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.kernels import Gaussian, Laplace
from spikecli.solvers import Spectrum, System, tuning, validation
from spikecli.solvers.choice import Costs
from spikecli.solvers.tuning import descend, leave_one_out_errors, tune
from spikecli.solvers.validation import HoldOut, LeaveOneOut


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


def exact_error(system, tuned):
    spectrum = Spectrum.of(system, tuned.kernel)
    return float(leave_one_out_errors(system, spectrum, system.y.new_tensor([tuned.ridge])))


def treat_as_large(monkeypatch, method):
    monkeypatch.setattr(tuning, "SPECTRUM_UP_TO", 100)
    monkeypatch.setattr(tuning, "_PILOT_SIZE", 100)
    if method == "hold_out":
        monkeypatch.setattr(validation, "LEAVE_ONE_OUT_UP_TO", 100)
        monkeypatch.setattr(validation, "costs", lambda gram: Costs(100, 0, 1, 10))


@pytest.mark.parametrize("repeated", [0, 8])
@pytest.mark.parametrize("ridge", [0.0, 0.05, 3.0])
def test_leave_one_out_equals_literal_refits(ridge, repeated):
    system = System.merge(*sample(30, repeated=repeated))
    x, y, kernel = system.x[system.rows], system.y[system.rows], Laplace()
    # Repeats are given their mean target: the spread around it is the same for every ridge.
    expected = refit_error(x, y, system.rows, kernel, ridge + 1e-13)
    found = leave_one_out_errors(system, Spectrum.of(system, kernel), y.new_tensor([ridge]))
    assert float(found) == pytest.approx(expected, rel=1e-8, abs=0)
    assert LeaveOneOut(system).error(kernel, ridge) == pytest.approx(expected, rel=1e-8, abs=0)


def test_hold_out_equals_literal_refits():
    system = System.merge(*sample(200, repeated=20))
    x, y = system.x[system.rows], system.y[system.rows]
    folds = (validation._shuffled(system) % 5)[system.rows]
    expected = refit_error(x, y, folds, Laplace(), 0.5)
    assert HoldOut(system).error(Laplace(), 0.5) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("start", [-14, 0, 3, 20])
@pytest.mark.parametrize("lowest", [-30, -11.3, 0.4, 7.5, 12.2, 25])
def test_descend_finds_the_minimum_or_the_edge(start, lowest):
    found = descend(lambda point: (point - lowest) ** 2, start, range(-14, 21))
    assert found == pytest.approx(min(max(lowest, -14), 20))


def test_descend_stops_beside_what_cannot_be_scored():
    assert descend(lambda point: point if point >= -5 else math.inf, 3, range(-14, 21)) == -5


@pytest.mark.parametrize("method", ["leave_one_out", "hold_out"])
def test_a_large_search_finds_nearly_the_best_ridge(monkeypatch, method):
    system = System.merge(*sample(400))
    best = tune(system, Laplace(), None, False)
    treat_as_large(monkeypatch, method)
    tuned = tune(system, Laplace(), None, False)
    assert (best.method, tuned.method) == ("leave_one_out", method)
    assert exact_error(system, tuned) <= 1.01 * best.error
    assert tune(system, Laplace(), None, False) == tuned


@pytest.mark.parametrize(
    ("method", "ridge"), [("spectrum", None), ("leave_one_out", None), ("hold_out", 0.3)]
)
def test_the_bandwidth_is_as_good_as_the_best_of_a_fine_grid(monkeypatch, method, ridge):
    system = System.merge(*sample(200))
    ridges = system.y.new_tensor([ridge]) if ridge else torch.logspace(-3, 2, 30).double()
    spectra = (Spectrum.of(system, Gaussian(h)) for h in np.geomspace(0.03, 3, 20))
    least = min(leave_one_out_errors(system, spectrum, ridges).min() for spectrum in spectra)
    if method != "spectrum":
        treat_as_large(monkeypatch, method)
    assert exact_error(system, tune(system, Gaussian(), ridge, True)) <= 1.02 * least


@pytest.mark.parametrize("method", ["spectrum", "leave_one_out"])
def test_noiseless_labels_end_at_the_edge_with_a_warning(monkeypatch, method):
    if method != "spectrum":
        treat_as_large(monkeypatch, method)
    with pytest.warns(SpikeWarning, match="edge of its search"):
        tuned = tune(System.merge(*sample(200, noise=0)), Gaussian(), None, False)
    assert tuned.ridge == pytest.approx(1e-7, rel=1e-6, abs=0)


@pytest.mark.parametrize("method", ["leave_one_out", "hold_out"])
def test_a_search_that_solves_nothing_is_an_error(monkeypatch, method):
    treat_as_large(monkeypatch, method)
    with pytest.raises(NumericalError, match="could solve none"):
        tune(System.merge(*sample(200)), Gaussian(), 0.0, False)


def test_one_input_cannot_be_validated():
    with pytest.raises(InputError, match="two distinct"):
        tune(System.merge(*sample(1)), Laplace(), None, False)


@pytest.mark.cuda
@pytest.mark.parametrize("method", ["spectrum", "leave_one_out", "hold_out"])
def test_cuda_chooses_the_ridge_of_the_cpu(monkeypatch, method):
    if method != "spectrum":
        treat_as_large(monkeypatch, method)
    x, y = sample(400)
    on_cpu, on_gpu = (
        tune(System.merge(x.to(device), y.to(device)), Laplace(), None, False)
        for device in ("cpu", "cuda")
    )
    assert on_gpu.ridge == pytest.approx(on_cpu.ridge, rel=0.05, abs=0)
