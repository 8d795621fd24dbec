"""What a method says that it can do."""

from dataclasses import replace

import pytest
import torch

from spikecli.activations import ReLU
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import Classification, GaussianNoise, Linear, Sphere, Synthetic
from spikecli.kernels import Laplace
from spikecli.methods import (
    KernelMethod,
    ModuleMethod,
    Nearest,
    NetworkLimit,
    NetworkMethod,
    Singular,
)
from spikecli.networks import GD

SOURCE = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=20, n_test=5)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    "method", [KernelMethod(Laplace(), Laplace()), NetworkLimit(ReLU()), Nearest(), Singular()]
)
def test_a_linear_fits_weights_give_its_predictions_for_any_labels(method, dense):
    data = SOURCE.load(Draw())
    linear, x = method.fit_linear(data, dense), data.x_test
    torch.testing.assert_close(data.y_train @ linear.weights(x), method.fit(data).model.predict(x))
    other = data.x_train[:, 1:]
    torch.testing.assert_close(linear.weights(x).T @ other, linear.refit(other).predict(x))


def test_a_method_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="not linear"):
        NetworkMethod(ReLU()).fit_linear(SOURCE.load(Draw()))
    with pytest.raises(InputError, match="no infinite-width limit"):
        Nearest().limit()
    assert Nearest().with_history(False) == Nearest()
    assert not NetworkMethod(ReLU()).with_history(False).history


@pytest.mark.parametrize("unit", [1.0, 1 / 300])
@pytest.mark.parametrize(
    "method", [NetworkMethod(ReLU(), GD(epochs=5), 8), ModuleMethod("mlp", schedule=GD(epochs=5))]
)
def test_training_repeats_a_row_as_often_as_its_weight_says(method, unit):
    data, counts = SOURCE.load(Draw()), 1 + torch.arange(20) % 3

    def fit(train):
        return method.fit(replace(data, train=train))

    weighted = fit(replace(data.train, weights=unit * counts.double()))
    repeated = fit(data.train.take(torch.repeat_interleave(counts).numpy()))
    assert weighted.fitted.repeat_interleave(counts).float().allclose(repeated.fitted.float())
    assert not torch.allclose(weighted.fitted, fit(data.train).fitted)
    with pytest.raises(InputError, match="whole multiples"):
        fit(replace(data.train, weights=counts.double().sqrt()))


def test_the_bandwidth_is_a_number_or_a_rule():
    classes = SOURCE.replace(task=Classification()).load(Draw())
    adaptive = KernelMethod(Laplace(), bandwidth="adaptive")
    details = adaptive.fit(classes).details
    assert details["bandwidth"] == pytest.approx(float(torch.pdist(classes.x_train).quantile(0.5)))
    assert adaptive.fit(SOURCE.load(Draw())).details["bandwidth"] == 1
    assert adaptive.holding(details).fixed_kernel == Laplace(details["bandwidth"])
