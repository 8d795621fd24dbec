"""Memory does not grow with the repeats."""

import weakref

import numpy as np
import pytest

import spikecli
from spikecli.data import File, Synthetic

ONE_FIT = "experiment.points=1 estimator=nearest"
SMALL = "n=12 n_test=15 d=3 rho=1 threads=1"
ROWS = "dataset.path=rows.csv dataset.target=y rho=1"
NETWORK = "activation=relu schedule=gd schedule.epochs=1 n=12 n_test=15 d=30 threads=1"


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
@pytest.mark.parametrize(
    ("line", "most"),
    [
        (SMALL, 3),
        (f"{NETWORK} estimator.width=4", 8),
        (f"{SMALL} experiment=compare", 3),
        (f"{SMALL} experiment=scaling experiment.sizes=[8,12]", 3),
        (
            f"{ROWS} experiment=scaling experiment.sizes=[8,12]",
            3,
        ),
        (f"{SMALL} experiment=robustness experiment.radii=[0.1] {ONE_FIT}", 3),
        (f"{NETWORK} experiment=width experiment.widths=[2,4]", 8),
        (f"{SMALL} experiment=path experiment.points=3", 3),
        (f"{SMALL} experiment=spectrum experiment.degree=8", 3),
        (f"{SMALL} experiment=grid gamma=0.1", 3),
    ],
)
def test_only_a_few_draws_are_held_at_once(tmp_path, monkeypatch, line, most):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).random((30, 2))
    np.savetxt("rows.csv", rows, delimiter=",", header="x,y", comments="")
    held, counts = weakref.WeakSet(), []

    def counted(load):
        def load_and_count(source, draw):
            data = load(source, draw)
            held.add(data.test)
            counts.append(len(held))
            return data

        return load_and_count

    for source in (Synthetic, File):
        monkeypatch.setattr(source, "load", counted(source.load))
    spikecli.run(*line.split(), f"repeats={most + 3}")
    assert len(counts) >= most + 3
    assert max(counts) <= most
