"""What format version 2 stored still opens whole. The fixtures are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import spikecli

FORMAT2 = Path(__file__).parent / "fixtures/format2"
# For each model, the overrides that give it new rows. `<model>.csv` has its predictions there.
MODELS = pd.read_csv(FORMAT2 / "models.csv", index_col="model")["rows"].to_dict()
pytestmark = pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")


@pytest.fixture(autouse=True)
def _stored(tmp_path):
    shutil.copytree(FORMAT2, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_predicts_what_it_did(cli, name):
    run = cli(f"experiment=predict source={name} {MODELS[name]}")
    assert run.status == 0, run.err
    then, now = (pd.read_csv(path) for path in (f"{name}.csv", run.path / "predictions.csv"))
    error = 1e-5 if name in ("network", "module") else 1e-10  # These two are float32.
    pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-9, atol=error)


@pytest.mark.parametrize("name", ["kernel", "table", "classes", "compare", "scaling"])
def test_stored_settings_run_again(cli, name):
    moved = "dataset.path=fields.csv" * (name in ("table", "classes"))
    run = cli(f"experiment=rerun source={name} {moved}")
    assert spikecli.load(name).metrics.keys() <= run.metrics.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODELS, "compare", "scaling", "sweep", "search"])
def test_stored_tables_are_drawn(cli, name):
    run = cli(f"experiment=report source={name}", plots=True)
    assert run.status == 0, run.err
    assert "data:image/" in (run.path / "report.html").read_text("utf-8")
    assert "could not be summed up" not in run.err
    assert r"\midrule" in (run.path / "summary.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "options"), [("sweep", "rho=0.1,1,10,100"), ("search", "hydra.sweeper.n_trials=4")]
)
def test_a_stored_sweep_goes_on_where_it_stopped(cli, name, options):
    then = {path: path.read_bytes() for path in Path(name).glob("*/metrics.json")}
    run = cli(f"resume={name} {options}")
    assert run.status == 0, run.err
    assert len(list(Path(name).glob("*/metrics.json"))) == len(then) + 2 == 4
    assert {path: path.read_bytes() for path in then} == then
