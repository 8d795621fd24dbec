"""Absurd sizes are refused before any work, and no table grows without bound."""

import pandas as pd
import pytest

import spikecli
from spikecli.activations import SpikyReLU
from spikecli.core.errors import SpikeError, SpikeWarning


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("repeats=1e9", "100,000"),
        (f"repeats={10**400}", "100,000"),
        ("d=1e9", "100,000"),
        ("threads=1e9", "1,024"),
        ("rho=theory theory.dimension=1e9", "100,000"),
        ("kernel=matern kernel.nu=1e9", "10,000"),
        ("spike=matern spike.nu=1e9", "10,000"),
        ("kernel=relu_ntk kernel.depth=1e9", "10,000"),
        ("kernel=relu_nngp kernel.depth=1e9", "10,000"),
        ("kernel=polynomial kernel.degree=1e9", "100"),
        ("kernel=random_features kernel.width=1e9", "1,000,000"),
        ("activation=relu estimator.depth=1e9", "10,000"),
        ("activation=relu schedule.epochs=1e9", "100,000,000"),
        ("activation=hermite activation.order=1e9", "4,194,304"),
        ("solver=precise solver.max_bits=1e9", "65536"),
        ("experiment=activation activation=relu experiment.points=1e9", "1,000,000"),
        ("experiment=path experiment.points=1e9", "100,000"),
        ("experiment=spectrum experiment.degree=1e9", "100,000"),
        ("experiment=scaling experiment.sizes=[10,1e9]", "100,000,000"),
        ("experiment=scaling experiment.dimensions=[1,1e9]", "100,000"),
        ("experiment=scaling experiment.probes=1e9", "1024"),
        ("experiment=width activation=relu experiment.widths=[10,1e9]", "100,000,000"),
        ("figure=figI5 experiment.draws=1e9", "1,000"),
        ("figure=figI5 experiment.points=1e9", "1,000,000"),
        ("n_test=1e13", "GB are free"),
        ("activation=relu estimator.width=1e13", "GB are free"),
    ],
    ids=lambda value: value[:60],
)
def test_an_absurd_size_is_refused_with_its_limit(line, limit):
    with pytest.raises(SpikeError, match=rf" {limit}(?!,?\d)"):
        spikecli.run(*line.split())


@pytest.mark.parametrize(
    "line",
    [
        "rho=1 estimator=gradient_descent estimator.steps=1e30",
        "rho=1 solver=cg solver.max_iter=1e30",
        "activation=relu d=30 estimator.width=4 schedule.epochs=1 schedule.batch_size=1e30",
        "estimator=nearest experiment=robustness experiment.radii=[0.1] experiment.points=1e30",
        "rho=1 repeats=1 experiment=scaling experiment.sizes=[4,5] experiment.exact_points=1e30",
    ],
)
def test_a_number_that_the_data_bound_needs_no_limit(cli, line):
    run = cli(f"n=5 n_test=5 threads=1 {line}")
    assert run.status == 0, run.err


def test_a_long_series_is_thinned_to_its_outline():
    line = ["experiment=activation", "activation=spiky_relu", "experiment.points=3"]
    ordinary = spikecli.run(*line, "gamma=1e-5").tables["coefficients"]
    assert ordinary["coefficient"].tolist() == SpikyReLU(gamma=1e-5).coefficients().tolist()

    with pytest.warns(SpikeWarning, match="the largest of every 6"):
        result = spikecli.run(*line, "gamma=5e-6")
    listed = result.tables["coefficients"].set_index("index")["coefficient"]
    whole = pd.Series(SpikyReLU(gamma=5e-6).coefficients().numpy())
    rest = whole[2**16 :].abs()
    expected = [*range(2**16), *rest.groupby((rest.index - 2**16) // 6).idxmax()]
    assert listed.to_dict() == whole[expected].to_dict()
    assert result.metrics["squared_norm"] == pytest.approx((whole**2).sum())
