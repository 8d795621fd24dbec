import numpy as np
import pytest
import torch

from spikecli.activations import ReLU
from spikecli.analysis.benign_width import best_ridge_error, least_width
from spikecli.analysis.lazy_training import train_lazily
from spikecli.core.errors import NumericalError
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, GaussianNoise, Linear, Sample, Sphere, Synthetic
from spikecli.kernels import Laplace
from spikecli.methods import KernelMethod, NetworkMethod
from spikecli.networks import GD, SGD
from spikecli.solvers import GradientDescent, Ridge

DATA = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=11, n_test=50).load(Draw())


def test_full_batches_equal_the_spectral_filter():
    lazy = train_lazily(Laplace(), DATA, GD(epochs=30), lr=0.3)
    spectral = KernelMethod(Laplace(), estimator=GradientDescent(lr=0.3, steps=30)).fit(DATA).model
    torch.testing.assert_close(lazy.predict(DATA.x_test), spectral.predict(DATA.x_test))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_very_wide_network_takes_the_same_steps(batch_size):
    schedule = SGD(0.1, epochs=3, batch_size=batch_size)
    method = NetworkMethod(ReLU(), schedule, width=50_000, history=False)
    lazy = train_lazily(method.limit().kernel(DATA), DATA, schedule, 0.1).predict(DATA.x_test)
    assert (method.fit(DATA).model.predict(DATA.x_test) - lazy).abs().max() < 0.01
    converged = method.limit().fit(DATA).model.predict(DATA.x_test)
    assert (converged - lazy).abs().max() > 0.1


def test_an_unstable_rate_is_an_error():
    with pytest.raises(NumericalError, match=r"schedule\.lr=50"):
        train_lazily(Laplace(), DATA, GD(epochs=500), lr=50)


def test_the_best_ridge_error_is_that_of_a_search_over_whole_fits():
    methods = [KernelMethod(Laplace(), estimator=Ridge(r)) for r in np.geomspace(1e-3, 1e2, 60)]
    errors = [method.fit(DATA).model.predict(DATA.x_test) - DATA.test.truth for method in methods]
    least = min(float(error.square().mean()) for error in errors) + 0.25
    assert best_ridge_error(Laplace(), DATA) == pytest.approx(least, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("shortfalls", "expected"),
    [
        ([1.01, 0.11, 0.02], 250),  # 0.01 + 10/width
        ([0.04, 0.11, 0.02], 250),
        ([0.04, 0.03, 0.02], 10),
        ([0.04, 0.03, 0.06], None),
        ([float("nan")] * 3, None),
    ],
)
def test_the_least_width_is_where_the_shortfall_last_crosses(shortfalls, expected):
    assert least_width([10, 100, 1000], shortfalls, 0.05) == pytest.approx(expected)


def test_each_output_of_a_wide_network_moves_like_a_network_of_its_own():
    def with_targets(y):
        return Dataset(Sample(DATA.train.inputs, y), DATA.test, DATA.units)

    y = torch.stack([DATA.train.y, DATA.x_train[:, 1], -DATA.train.y.flip(0)], dim=1)
    data, schedule = with_targets(y), SGD(0.1, epochs=3)
    method = NetworkMethod(ReLU(), schedule, width=50_000, history=False)
    kernel = method.limit().kernel(data)
    alone = [train_lazily(kernel, with_targets(column), schedule, 0.1) for column in y.T]
    expected = torch.stack([model.predict(DATA.x_test) for model in alone], dim=1)
    together = train_lazily(kernel, data, schedule, 0.1)
    torch.testing.assert_close(together.predict(DATA.x_test), expected)
    assert (method.fit(data).model.predict(DATA.x_test) - expected).abs().max() < 0.02
