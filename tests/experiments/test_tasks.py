"""Classes and several targets, through the experiments and the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import confusion_matrix, roc_auc_score

import spikecli
from spikecli.config.data import source_of
from spikecli.config.overrides import parse, prepare
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw

CLASSES = ("task=classify", "dataset.path=data.csv", "dataset.target=kind")
TARGETS = ("dataset.path=data.csv", "dataset.target=[power,1.10]")
DIGITS = "dataset=digits dataset.n_train=60 dataset.n_test=30"


def write_data(labels=("007", "1.10", "true")):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 75))
    kind = np.array(labels)[np.digitize(a, [-0.4, 0.4])]
    power, other = 100 * (a + rng.normal(size=75) / 3), np.sin(b) + rng.normal(size=75) / 3
    table = pd.DataFrame({"a": a, "b": b, "kind": kind, "power": power, "1.10": other})
    table.to_csv("data.csv", index=False)
    return table.set_axis(table.index + 2)


@pytest.fixture
def table(cli):
    """data.csv, indexed by line."""
    return write_data()


def run(*overrides, **options):
    return spikecli.run("dataset.features=[a,b]", "plots=false", *overrides, **options)


@pytest.mark.slow
def test_a_classification_agrees_with_ridge_regression_by_hand(table):
    overrides = (*CLASSES, "noise=flip", "rho=0.5", "spike=dirac", "dataset.features=[a,b]")
    overrides += ("kernel=spiky_laplace",)
    data, result = source_of(Settings.compose(*overrides)).load(Draw()), spikecli.run(*overrides)
    x, y, classes = data.x_train.numpy(), data.y_train.numpy(), np.array(data.task.classes)
    h = np.median(pdist(x))
    coefficients = np.linalg.solve(np.exp(-cdist(x, x) / h) + 0.5 * np.eye(len(x)), y)
    scores = np.exp(-cdist(data.x_test, x) / h) @ coefficients
    predictions, metrics = result.tables["predictions"], result.metrics
    truth, predicted = table["kind"][predictions["line"]].to_numpy(), classes[scores.argmax(axis=1)]
    np.testing.assert_allclose(
        predictions[[f"score_{c}" for c in classes]], scores, rtol=0, atol=1e-10
    )
    assert (list(predictions["y"]), list(predictions["prediction"])) == (
        list(truth),
        list(predicted),
    )
    assert (metrics["train_error"], metrics["interpolates"]) == (0, True)
    assert metrics["test_error"] == pytest.approx((truth != predicted).mean())
    assert metrics["baseline_error"] == pytest.approx((truth != classes[y.sum(0).argmax()]).mean())
    counts = result.tables["confusion"].set_index("label")
    np.testing.assert_array_equal(counts, confusion_matrix(truth, predicted, labels=classes))

    suspects = result.tables["suspects"].set_index("line").loc[data.train.origins]
    matrix, left_out = np.exp(-cdist(x, x) / h) + 0.5 * np.eye(len(y)), []
    for row, others in enumerate(~np.eye(len(y), dtype=bool)):
        left_out.append(matrix[row, others] @ np.linalg.solve(matrix[others][:, others], y[others]))
    rivals = np.where(y == 1, -np.inf, left_out)
    is_flipped = data.train.labels != table["kind"][data.train.origins].to_numpy()
    assert result.tables["suspects"]["suspicion"].is_monotonic_decreasing
    assert list(suspects["suggested"]) == list(classes[rivals.argmax(axis=1)])
    assert list(suspects["flipped"]) == list(is_flipped)
    assert metrics["flip_auc"] == pytest.approx(roc_auc_score(is_flipped, suspects["suspicion"]))
    ridge = run(*CLASSES, "noise=flip", "rho=0.5", "kernel=laplace", "estimator=ridge")
    assert ridge.metrics["flip_auc"] == pytest.approx(metrics["flip_auc"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The fit does not interpolate")
def test_of_equal_inputs_the_odd_label_is_the_suspect(table):
    twice = table.sort_values("a").head(1)
    pd.concat([twice, table, twice.assign(kind="true")]).to_csv("data.csv", index=False)
    first = run(*CLASSES, "rho=1", "dataset.test_fraction=0").tables["suspects"].iloc[0]
    assert (first["line"], first["label"], first["suggested"]) == (78, "true", "007")


@pytest.mark.slow
@pytest.mark.parametrize("labels", [("007", "1.10", "-2"), ("NA", "true", "=<b>$\\a{$")])
def test_labels_survive_saving_and_predicting(cli, labels):
    table = write_data(labels)
    result = run(*CLASSES, "rho=1", "noise=flip", "dataset.missing=refuse", directory="fit")
    saved = spikecli.load("fit")
    for name, own in result.tables.items():
        np.testing.assert_equal(saved.tables[name].to_dict("list"), own.to_dict("list"), name)
    tested = result.tables["predictions"]
    assert list(saved.model.classify(tested[["a", "b"]])) == list(tested["prediction"])
    table.loc[tested["line"], ["kind", "b", "a"]].to_csv("new.csv", index=False)
    again = spikecli.run("experiment=predict", "source=fit", "dataset.path=new.csv")
    assert again.metrics["test_error"] == result.metrics["test_error"]
    assert again.tables["confusion"].equals(result.tables["confusion"])
    if "NA" in labels:
        table[table["kind"] == "NA"].to_csv("new.csv", index=False)
        alike = spikecli.run("experiment=predict", "source=fit", "dataset.path=new.csv")
        assert (
            alike.metrics["test_error"]
            == (alike.tables["predictions"]["prediction"] != "NA").mean()
        )
        page = spikecli.run("experiment=report", "source=fit").pages["report.html"]
        assert "=&lt;b&gt;$" in page
        assert "<b>" not in page


@pytest.mark.slow
def test_images_are_fitted_drawn_predicted_and_rerun(cli):
    images = np.random.default_rng(0).integers(256, size=(10, 4, 5, 3), dtype=np.uint8)
    images[:, 0, 0] = 255
    np.savez("set.npz", x=images, y=np.arange(10) % 2)
    np.savez("new.npz", x=images[:3])
    fit = cli("dataset=images dataset.path=set.npz rho=1", plots=True)
    assert {plot.stem for plot in fit.path.glob("plots/*")} == {
        "confusion",
        "reliability",
        "suspects",
        "suspect_images",
    }
    assert not [name for name in fit.table("predictions") if "pixel" in name]
    saved = spikecli.load(fit.path)
    first = saved.tables["suspect_images"].iloc[0]
    assert bytes.fromhex(first["pixels"]) == images[first["index"]].tobytes()
    new = cli(f"experiment=predict source={fit.path} dataset=images dataset.path=new.npz", True)
    assert (new.metrics["test_error"], new.err) == (None, "")
    predicted = spikecli.load(new.path).tables["predictions"]["prediction"]
    assert list(predicted) == list(saved.model.classify(images[:3]))
    assert cli(f"experiment=rerun source={fit.path}").metrics["reproduced"]
    other = cli(f"experiment=predict source={fit.path} dataset=digits")
    assert "shape (8, 8), and the model takes (4, 5, 3)" in other.err


def test_images_with_several_targets_are_refused_where_one_is_needed(cli):
    np.savez("set.npz", x=np.arange(40).reshape(10, 2, 2), y=np.eye(10, 2))
    refused = cli("experiment=spectrum task=regress dataset=images dataset.path=set.npz")
    assert "one numeric target, and set.npz has several" in refused.err


@pytest.mark.slow
def test_several_targets_are_each_fitted_as_if_alone(table):
    fixed = ("kernel=spiky_laplace", "rho=0.3")
    both = run(*TARGETS, *fixed, directory="fit")
    names = ("power", "1.10")
    alone = [run(TARGETS[0], f"dataset.target={name}", *fixed) for name in names]
    assert both.metrics["test_mse"] == pytest.approx(
        np.mean([r.metrics["test_mse"] for r in alone])
    )
    for name, own in zip(names, alone, strict=True):
        assert both.metrics[f"{name}.test_mse"] == pytest.approx(own.metrics["test_mse"])
        for role in ("y", "prediction", "signal", "spike"):
            found = both.tables["predictions"][f"{role}_{name}"]
            np.testing.assert_allclose(found, own.tables["predictions"][role], rtol=0, atol=1e-9)
    table.loc[both.tables["predictions"]["line"]].iloc[:, ::-1].to_csv("new.csv", index=False)
    again = spikecli.run(
        "experiment=predict", "source=fit", "dataset.path=new.csv", directory="new"
    )
    assert again.metrics["1.10.test_mse"] == pytest.approx(both.metrics["1.10.test_mse"])
    assert spikecli.run("experiment=report", "source=fit").metrics["figures"] == 3


def test_a_large_target_does_not_hide_that_a_small_one_is_missed(table):
    table.assign(power=1e9, **{"1.10": table["b"] * 1e-3}).to_csv("data.csv", index=False)
    assert not run(*TARGETS, "spike=none", "estimator=ridge", "rho=1").metrics["interpolates"]


@pytest.mark.parametrize(
    ("typed", "is_sweep", "expected"),
    [
        ("[007, Power (MW),'a,b',true]", False, ["007", "Power (MW)", "a,b", "true"]),
        ("[Na+] in mM", False, "[Na+] in mM"),
        ("[a,1.10],c", True, [["a", "1.10"], "c"]),
    ],
)
def test_names_in_a_list_of_targets_stay_text(typed, is_sweep, expected):
    override = parse(prepare([f"dataset.target={typed}"], is_sweep)[0])
    if is_sweep:
        found = [parse(f"key={item}").value() for item in override.sweep_string_iterator()]
    assert (found if is_sweep else override.value()) == expected


def test_a_column_may_be_named_like_a_list(table):
    table.rename(columns={"power": "[Na]"}).to_csv("data.csv", index=False)
    assert run(TARGETS[0], "dataset.target=[Na]", "rho=1").labels["target"] == "[Na]"


@pytest.mark.parametrize(
    ("line", "is_median"),
    [
        ("", False),
        ("kernel.bandwidth=median", True),
        ("task=classify", True),
        ("task=classify kernel.bandwidth=1", False),
        ("task=classify kernel=relu_ntk", False),
        ("dataset=digits task=regress kernel=matern", True),
    ],
)
def test_the_median_rule_is_the_default_for_classes_and_images(line, is_median):
    assert (method_of(Settings.compose(*line.split())).bandwidth == "median") == is_median


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("noise=flip", "needs task=classify"),
        ("experiment=noise_profile", "needs task=classify"),
        ("experiment=spectrum task=classify", "experiment=spectrum.*task=classify"),
        ("experiment=width activation=relu dataset=digits", "experiment=width.*task=classify"),
        (f"experiment=robustness {' '.join(TARGETS)}", "experiment=robustness.*several"),
        (f"task=classify {' '.join(TARGETS)}", "one column for task=classify"),
        ("experiment=compare +experiment.methods.other='task=classify'", "mixes"),
    ],
)
def test_what_cannot_work_is_refused_before_a_file_is_read(line, cause):
    with pytest.raises(InputError, match=cause):
        spikecli.run(*line.split())


@pytest.mark.slow
def test_the_noise_profile_is_made_of_single_fits(cli):
    run = cli(f"experiment=noise_profile {DIGITS} experiment.rates=[0.5,0] repeats=2 rho=1", True)
    profile = run.table("noise_profile").set_index(["method", "rate"])
    for method, key in (("spiky", "rho=1"), ("nearest", "estimator=nearest")):
        alone = cli(f"{DIGITS} noise=flip noise.rate=0.5 repeats=2 {key}").metrics["test_error"]
        clean = profile.loc[(method, 0), "test_error"]
        assert run.metrics[f"{method}.test_error"] == pytest.approx(alone)
        assert run.metrics[f"{method}.slope"] == pytest.approx(2 * (alone - clean))
    assert (run.err, len(list(run.path.glob("plots/noise_profile.*")))) == ("", 2)


def test_a_sweep_over_the_rate_is_measured_by_the_test_error(cli):
    sweep = spikecli.load(cli(f"-m {DIGITS} rho=1 noise=flip noise.rate=0,0.4").path)
    assert sweep.labels["measure"] == "test_error"
    assert sweep.tables["summary"]["test_error"].is_monotonic_increasing


@pytest.mark.parametrize(("data", "measure"), [(CLASSES, "test_error"), (TARGETS, "test_mse")])
def test_other_experiments_agree_with_a_fit(table, data, measure):
    common = (*data, "kernel=spiky_laplace", "rho=0.5", "gamma=0.01", "repeats=2")
    fit = run(*common).metrics
    compared = run(*common, "experiment=compare")
    assert compared.labels["measure"] == measure
    scaling = run(*common, "experiment=scaling", "experiment.sizes=[20,60]")
    for found in (compared.metrics[f"spiky.{measure}"], scaling.metrics[measure]):
        assert found == pytest.approx(fit[measure])


@pytest.mark.parametrize("solver", ["dense", "cg"])
@pytest.mark.parametrize("data", [(*CLASSES, "noise=flip"), TARGETS])
def test_a_cell_of_a_grid_is_a_fit(table, data, solver):
    axes = ("experiment.rhos=[0.1,2]", "experiment.gammas=[0.3,0.01]")
    data = (*data, "kernel=spiky_laplace")
    cells = run(*data, "experiment=grid", *axes, f"solver={solver}").tables["repeats"]
    cell = cells.set_index(["gamma", "rho"]).loc[0.3, 2].filter(regex="test_|bandwidth").dropna()
    fit = {"bandwidth": 1.0} | run(*data, "rho=2", "gamma=0.3").metrics
    assert len(cell) > 1
    assert cell.to_dict() == pytest.approx(
        {name: fit[name] for name in cell.index}, rel=1e-5, abs=0
    )


@pytest.mark.parametrize("data", [(*CLASSES, "noise=flip"), TARGETS])
def test_a_point_of_a_path_is_a_fit(table, data):
    pd.concat([table, table.head(9)]).to_csv("data.csv", index=False)
    common = (*data, "spike=none", "estimator=ridge")
    result = run(*common, "rho=1", "experiment=path", "experiment.points=5")
    point = result.tables["path"].iloc[2].filter(regex="train_|test_|rkhs")
    fit = run(*common, f"rho={result.tables['path']['value'][2]}").metrics
    assert len(point) >= 3
    assert point.to_dict() == pytest.approx({name: fit[name] for name in point.index})
    flipped = round(0.2 * fit["n_train"]) / fit["n_train"]
    assert result.metrics["overfit_level"] == (0.75 * flipped if "noise=flip" in data else None)
