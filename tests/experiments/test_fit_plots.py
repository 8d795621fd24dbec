"""What the plot of one fit shows."""

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.plots.fit import draw_fit


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.filterwarnings("ignore:The fit predicts y no better")
def test_large_data_are_shown_by_a_sample_that_the_seed_fixes(tmp_path, columns):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, columns))).add_prefix("x")
    table.assign(y=np.arange(10_000)).to_csv(tmp_path / "sorted.csv", index=False)
    keys = (f"dataset.path={tmp_path / 'sorted.csv'}", "dataset.target=y", "estimator=nearest")
    result, again = (spikecli.run(*keys, "dataset.test_fraction=0.5") for _ in range(2))
    shown = result.tables["fit"].dropna(subset="y")
    assert shown.equals(again.tables["fit"].dropna(subset="y"))
    for _, rows in shown.groupby(shown.get("sample", lambda _: "train")):
        assert rows["y"].nunique() == 2000
        # Each quarter of the file holds 500 of them, with a standard deviation of 18.
        assert np.bincount(rows["y"].astype(int) // 2500).tolist() == pytest.approx(
            [500] * 4, abs=80
        )
    train = shown[shown["sample"] == "train"] if columns > 1 else shown
    assert list(train["prediction"]) == pytest.approx(list(train["y"]), abs=1e-6)
    assert "a random 2,000 of the 5,000 train points" in draw_fit(result)["fit"].get_suptitle()


def test_maps_that_are_compared_share_their_colours():
    axes = draw_fit(spikecli.run("d=2", "n=30", "n_test=5", "rho=1"))["fit"].axes[:4]
    labels, prediction, spike, error = (ax.collections[0].get_clim() for ax in axes)
    assert labels == prediction
    assert spike == error == (-error[1], error[1])
