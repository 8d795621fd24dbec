"""`spikecli.run(data=frame)` does what the same table does as a file."""

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.core.errors import InputError


@pytest.fixture
def frame(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(size=40).round(3), "soil": ["clay", "sand"] * 20})
    table["y"] = (table["x"] + rng.normal(size=40)).round(3)
    table.to_csv("rows.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("line", "metric"),
    [
        ("dataset.target=y", "test_mse"),
        ("dataset.target=soil rho=1", "test_error"),
        ("dataset.target=y rho=power:1/2", "rho"),
        ("dataset.target=y rho=1 experiment=compare repeats=2", "ridge.test_mse"),
    ],
)
def test_a_frame_gives_the_numbers_of_its_file(frame, line, metric):
    of_file = spikecli.run("dataset.path=rows.csv", *line.split())
    of_frame = spikecli.run(*line.split(), data=frame)
    assert of_frame.metrics[metric] == pytest.approx(of_file.metrics[metric], rel=1e-9, abs=0)


@pytest.mark.slow
def test_a_run_on_a_frame_is_saved_and_used_again(cli, frame):
    fit = spikecli.run("dataset.target=y", "rho=1", "plots=false", data=frame, directory="fit")
    new = spikecli.run("experiment=predict", "source=fit", data=frame.iloc[:5, :2])
    assert new.tables["predictions"]["prediction"].to_numpy() == pytest.approx(
        fit.model.predict(frame.iloc[:5, :2]).numpy()
    )
    assert spikecli.run("experiment=rerun", "source=fit", data=frame).metrics["reproduced"]
    assert "data=frame" in cli("experiment=rerun source=fit").err
    with pytest.raises(InputError, match="same one"):
        spikecli.run("experiment=rerun", "source=fit", data=frame.assign(x=frame["x"] + 1))
    assert cli("experiment=report source=fit").status == 0


@pytest.mark.parametrize("override", ["dataset=digits", "dataset.path=rows.csv", "target=y"])
def test_a_frame_is_the_only_data(frame, override):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        spikecli.run(override, data=frame)


def test_data_is_a_frame(frame):
    with pytest.raises(InputError, match="DataFrame"):
        spikecli.run("dataset.target=y", data=frame.to_numpy())
