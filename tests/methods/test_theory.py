"""`rho=theory` and `gamma=theory` for activations."""

import math

import pytest
import torch

import spikecli
from spikecli.activations import Hermite, ReLU, SpikyReLU
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.experiments.job import check_job
from spikecli.kernels import Gaussian, Spike
from spikecli.methods import NetworkMethod, TheoryActivation
from spikecli.networks import SGD, LimitKernel
from spikecli.solvers import Theory

THEORY = ("activation=spiky_relu", "rho=theory", "gamma=theory", "n_test=20")


def test_the_limit_takes_the_theorems_values_at_each_size():
    sizes = "experiment.sizes=[16,64]", "repeats=1", "d=2"
    result = spikecli.run(*THEORY, "estimator=network_limit", "experiment=scaling", *sizes)
    rows = result.tables["scaling"]
    assert list(rows["rho"]) == pytest.approx([16**0.4, 64**0.4], rel=1e-12, abs=0)
    gammas = [n**-3 / (3.25 * math.log(n)) for n in (16, 64)]
    assert list(rows["gamma"]) == pytest.approx(gammas, rel=1e-12, abs=0)
    assert result.metrics["theory_exponent"] == pytest.approx(-0.6)


def test_a_network_is_the_one_with_those_numbers_for_each_data_set():
    datasets = [Synthetic(Sphere(4), Linear(), GaussianNoise(), n, 5).load(Draw()) for n in (6, 9)]
    method = NetworkMethod(TheoryActivation(SpikyReLU(gamma=0.01), ("rho",)), SGD(epochs=3), 64)
    for data, fit in zip(datasets, method.fit_all(datasets), strict=True):
        plain = method.replace(activation=SpikyReLU(len(data.train) ** (4 / 9), 0.01)).fit(data)
        assert fit.details == pytest.approx(plain.details)
        torch.testing.assert_close(fit.fitted, plain.fitted)


def test_a_file_gives_its_training_rows_and_a_plot_its_settings(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{i},{i % 3}\n" for i in range(1, 21)))
    file = f"dataset.path={tmp_path / 'a.csv'}", "dataset.target=y", "theory.dimension=1"
    metrics = spikecli.run(*THEORY[:-1], "estimator=network_limit", *file).metrics
    assert metrics["rho"] == pytest.approx(metrics["n_train"] ** (1 / 3))
    drawn = spikecli.run(*THEORY, "experiment=activation", "d=4", "n=9").metrics
    assert drawn["gamma"] == pytest.approx(1 / (27 * 3.25 * math.log(9)))


@pytest.mark.parametrize("depth", [3, 5])
def test_a_spike_in_all_layers_grows_as_one_in_the_last(depth):
    x, rule = torch.eye(2, dtype=torch.float64), TheoryActivation(SpikyReLU())

    def height(n):
        kernel = LimitKernel.of(rule.at(n, 2, depth, "all"), x, depth=depth)
        return float(kernel.spike_part()(x, x)[0, 0])

    assert math.log(height(1e30) / height(1e20), 1e10) == pytest.approx(0.4, rel=0.01, abs=0)


def test_an_inducing_kernel_gets_them():
    rule = TheoryActivation(Hermite(Gaussian() + Spike(Gaussian(0.1))), theory=Theory(exponent=0.5))
    found = rule.at(4, 6)
    assert found.kernel.smooth_part() == Gaussian()
    expected = {"rho": 2, "gamma": 1 / (4 * 3.25 * math.log(4))}
    assert {name: found.details()[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("activation.limit=nngp estimator.train=last", r"ReluNNGP\(depth=2\) has none"),
        ("activation.limit=nngp estimator.train=last estimator.depth=3", "spike_layers='?all"),
        ("estimator=network_limit activation=hermite estimator.depth=3", "is not known"),
        ("dataset=digits", "theory.dimension"),
    ],
)
def test_a_theory_that_lacks_something_is_refused_early(overrides, reason):
    with pytest.raises(InputError, match=reason):
        check_job(Settings.compose(*THEORY[:-1], *overrides.split()))


def test_the_rule_is_no_function_and_needs_a_spike():
    with pytest.raises(InputError, match="only once n is known"):
        TheoryActivation(SpikyReLU())(torch.zeros(1))
    with pytest.raises(InputError, match="ReLU has neither"):
        TheoryActivation(ReLU())
