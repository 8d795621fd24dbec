"""experiment=plot: the user's own figure."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spikecli
from spikecli.analysis.intervals import median_interval
from spikecli.cli import main
from spikecli.core.errors import InputError, SpikeWarning

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = ["n_test=20", "rho=1", "threads=1", "plots=false"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("plot") / "sweep"
    grid = ["n=20,10", "kernel=laplace,spiky_laplace", "seed=0,1", "repeats=3"]
    assert main(["-m", *grid, *SMALL, f"hydra.sweep.dir={path}"]) == 0
    return path


def risks(sweep, n, kernel):
    jobs = pd.read_csv(sweep / "summary.csv").query("n == @n and kernel == @kernel")["job"]
    return pd.concat(pd.read_csv(sweep / job / "repeats.csv") for job in jobs)["excess_risk"]


def points(*sources, **keys):
    overrides = [f"experiment.{key}={value}" for key, value in keys.items()]
    listed = ",".join(map(str, sources))
    return spikecli.run("experiment=plot", f"source=[{listed}]", *overrides).tables["plot"]


def saved(path, *overrides):
    spikecli.run(*SMALL[:1], *SMALL[2:], *overrides, directory=path)
    return path


@pytest.mark.slow
def test_a_point_is_the_mean_over_seeds_and_repeats_with_students_interval(sweep):
    figure, table = spikecli.plot(sweep, x="n", y="excess_risk", hue="kernel")
    assert list(table["n"]) == [10, 20] * 2
    aggregate = pd.read_csv(sweep / "aggregate.csv").set_index(["n", "kernel"])
    names = ["excess_risk", "excess_risk_low", "excess_risk_high"]
    for _, point in table.iterrows():
        values = risks(sweep, point["n"], point["kernel"])
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert (point["seeds"], point["draws"]) == (2, 6)
        assert list(point[names]) == pytest.approx(expected)
        assert list(aggregate.loc[(point["n"], point["kernel"]), names]) == pytest.approx(expected)
    (ax,) = figure.axes
    drawn = np.concatenate([line.get_xydata() for line in ax.lines])
    assert drawn.tolist() == table[["n", "excess_risk"]].to_numpy().tolist()
    bars = np.concatenate([bars.get_segments() for bars in ax.collections])
    assert bars[:, :, 1].tolist() == table[names[1:]].to_numpy().tolist()


def test_a_median_of_repeats_counts_once_for_each_seed(sweep):
    point = points(sweep, x="n", y="excess_risk_median", filter="kernel=laplace").iloc[0]
    medians = np.median(risks(sweep, 10, "laplace").to_numpy().reshape(2, 3), axis=1)
    expected = stats.ttest_1samp(medians, 0).confidence_interval().high
    assert point["excess_risk_median_high"] == pytest.approx(expected)


@pytest.mark.parametrize("count", [6, 9, 40])
def test_a_medians_interval_is_the_sign_tests(count):
    values = np.random.default_rng(0).standard_cauchy(count)
    expected = stats.quantile_test(values).confidence_interval()
    assert median_interval(values) == (np.median(values), *expected)
    assert np.isnan(median_interval(values[:5]).low)


def test_panels_styles_log_axes_and_medians(sweep):
    keys = {"style": "seed", "col": "kernel", "log_x": True, "log_y": False, "ylabel": "$ a, b"}
    figure, table = spikecli.plot(sweep, x="n", statistic="median", **keys)
    left, right = figure.axes
    assert (left.get_title(), right.get_title()) == ("kernel = laplace", "kernel = spiky_laplace")
    assert (right.get_xscale(), right.get_yscale()) == ("log", "linear")
    assert (left.get_ylim(), left.get_ylabel()) == (right.get_ylim(), "$ a, b")
    assert [line.get_linestyle() for line in left.lines] == ["-", "--"]
    assert table["excess_risk"][0] == pytest.approx(risks(sweep, 10, "laplace")[:3].median())


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("kernel=laplace", [(10, "laplace"), (20, "laplace")]),
        ("kernel!=laplace n >= 15", [(20, "spiky_laplace")]),
        ("n=1e1 kernel=laplace,spiky_laplace", [(10, "laplace"), (10, "spiky_laplace")]),
    ],
)
def test_a_filter_keeps_what_meets_all_its_conditions(sweep, text, kept):
    table = points(sweep, x="n", row="kernel", filter=text)
    assert list(zip(table["n"], table["kernel"], strict=True)) == kept


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"x": "n"}, r"does not show kernel \('laplace', 'spiky_laplace'\)"),
        ({}, "needs experiment.x. The swept keys are: n, kernel, seed.*excess_risk"),
        ({"x": "n", "hue": "kernal"}, "kernal is not a column. Did you mean kernel?"),
        ({"x": "n", "y": "risk"}, "y=risk is no result.*test_mse"),
        ({"x": "n", "y": "solver"}, "this one is text"),
        ({"x": "n", "filter": "kernel=gauss"}, "never 'gauss'. Its values are 'laplace'"),
        ({"x": "n", "filter": "n>many"}, "conditions with spaces"),
        ({"x": "n", "filter": "n>99"}, "Nothing meets"),
        ({"x": "kernel", "hue": "n", "log_x": "true"}, "not every kernel is a positive"),
        ({"x": "n", "style": "test_mse"}, "at most 6 values, and this has 24"),
        ({"x": "n", "table": "curves"}, "auto, or one of 'metrics', 'repeats'"),
    ],
)
def test_a_mistake_is_named(sweep, keys, words):
    with pytest.raises(InputError, match=words):
        points(sweep, **keys)


@pytest.mark.filterwarnings("ignore:rho=1 has no effect")
def test_sources_are_pooled_and_a_shared_draw_counts_once(sweep, tmp_path):
    more = saved(tmp_path / "more", "kernel=laplace", "rho=1", "n=10", "seed=1", "repeats=5")
    keys = {"x": "n", "filter": "kernel=laplace"}
    point = points(sweep, more, **keys).iloc[0]
    added = pd.read_csv(more / "repeats.csv")["excess_risk"][3:]
    assert point["draws"] == 8
    assert point["excess_risk"] == pytest.approx(np.mean([*risks(sweep, 10, "laplace"), *added]))
    apart = points(sweep, more, hue="source", **keys)
    assert apart[["source", "draws"]].to_numpy().tolist() == [["sweep", 6]] * 2 + [["more", 5]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:rho=1 has no effect")
def test_a_setting_that_only_differs_between_sources_is_not_hidden(sweep, tmp_path):
    keys, other = {"x": "n", "filter": "kernel=laplace"}, ("kernel=laplace", "rho=1", "d=2")
    with pytest.raises(InputError, match=r"does not show d \('1', '2'\), so one point"):
        points(sweep, saved(tmp_path / "same", *other, "n=10", "seed=7"), **keys)
    with pytest.raises(InputError, match="to and fro"):
        points(sweep, saved(tmp_path / "between", *other, "n=15"), **keys)
    with pytest.warns(SpikeWarning, match="d changes with n"):
        points(sweep, saved(tmp_path / "after", *other, "n=30"), **keys)


def test_two_versions_of_a_file_are_not_averaged(tmp_path):
    file, runs = tmp_path / "data.csv", []
    for seed in (1, 2):
        file.write_text("x,y\n" + "".join(f"{i},{seed * (i % 3)}\n" for i in range(20)))
        keys = (f"dataset.path={file}", "dataset.target=y", "rho=1", f"seed={seed}", "plots=false")
        runs.append(tmp_path / f"run{seed}")
        spikecli.run(*keys, directory=runs[-1])
    with pytest.raises(InputError, match="does not show input_files"):
        points(*runs, x="rho")


def test_a_jobs_own_table_gives_further_columns(tmp_path):
    methods = "+experiment.methods={a:'rho=1',b:'rho=9'}"
    run = saved(
        tmp_path / "run", "experiment=scaling", "experiment.sizes=[8,16]", methods, "repeats=2"
    )
    fits = pd.read_csv(run / "scaling.csv").groupby(["method", "n"])["excess_risk"].mean()
    assert list(points(run, x="n", hue="method")["excess_risk"]) == pytest.approx(list(fits))
    assert list(points(run, x="method", y="rho", hue="n")["rho_used"]) == [1, 9, 1, 9]
    with pytest.raises(InputError, match="does not show method"):
        points(run, x="n")


def test_jobs_without_a_result_are_counted(sweep, tmp_path):
    copy = Path(shutil.copytree(sweep, tmp_path / "copy"))
    (copy / pd.read_csv(copy / "summary.csv")["job"][0] / "metrics.json").unlink()
    with pytest.warns(SpikeWarning, match="1 of 22 values"):
        figure, table = spikecli.plot(copy, x="n", hue="kernel")
    assert list(table["draws"]) == [6, 3, 6, 6]
    assert "missing values" in figure.get_suptitle()


def test_the_releases_sweeps_are_drawn_with_their_substitutes_marked():
    stored = pd.read_csv(FIXTURES / "format1/sweep/summary.csv")["excess_risk"]
    assert list(points(FIXTURES / "format1/sweep", x="rho")["excess_risk"]) == pytest.approx(stored)
    figure, table = spikecli.plot(FIXTURES / "format1_unmarked/sweep", x="n")
    fits = pd.read_csv(FIXTURES / "format1_unmarked/fit/repeats.csv").query("solver == 'cholesky'")
    assert list(table["substitutes"]) == [0, 1, 4]
    assert table["excess_risk"][1] == pytest.approx(fits["excess_risk"].mean())
    line, cross, ring = figure.axes[0].lines
    assert np.isnan(line.get_ydata()[2])
    assert (cross.get_marker(), *cross.get_xdata(), *ring.get_xdata()) == ("x", 40, 12)


def test_a_released_run_that_kept_no_solver_is_marked_whole():
    keys = {"x": "radius", "y": "worst", "row": "origin", "log_x": True}
    with pytest.warns(SpikeWarning, match="did not record which"):
        figure, table = spikecli.plot(FIXTURES / "format1_unmarked/robustness", **keys)
    assert list(table["substitutes"]) == [1] * 4
    assert figure.axes[0].get_xscale() == "symlog"


@pytest.mark.slow
def test_a_plot_is_saved_rerun_and_reported(cli, sweep, monkeypatch):
    shutil.copytree(sweep, "a")
    shutil.copytree(FIXTURES / "format1/sweep", "b")
    keys = "experiment.x=n experiment.hue=kernel experiment.col=source"
    first = cli(f"experiment=plot source=[a,b] {keys} experiment.filter=rho=1", plots=True)
    assert (first.err, first.metrics["points"], len(first.table("values"))) == ("", 5, 25)
    assert {path.name for path in (first.path / "plots").iterdir()} == {"plot.png", "plot.pdf"}
    a = Path("a").absolute()
    monkeypatch.chdir("b")
    assert cli(f"experiment=rerun source={first.path}").metrics["reproduced"] is True
    edited = next(a.glob("*/repeats.csv"))
    pd.read_csv(edited).assign(excess_risk=1.0).to_csv(edited, index=False)
    assert cli(f"experiment=rerun source={first.path}").metrics["reproduced"] is False
    shutil.rmtree(a)
    assert cli(f"experiment=report source={first.path}").metrics["figures"] == 1
    assert "takes one source" in cli("experiment=report source=[x,y]").err


def test_a_learning_curve_is_drawn_at_its_own_sizes(tmp_path):
    run = saved(tmp_path / "run", "experiment=scaling", "experiment.sizes=[8,16]", "rho=1")
    curve = spikecli.load(run).tables["curves"]
    assert points(run, x="n", y="risk")[["n", "risk"]].equals(curve[["n", "risk"]])
    with pytest.warns(SpikeWarning, match="median is over jobs"):
        points(run, x="n", y="risk", statistic="median")


@pytest.mark.slow
def test_risks_at_different_sizes_are_not_averaged(tmp_path):
    scaling = ["experiment=scaling", "experiment.sizes=[8,16]", "repeats=2", "seed=0,1"]
    assert main(["-m", *scaling, *SMALL, f"hydra.sweep.dir={tmp_path}"]) == 0
    assert pd.read_csv(tmp_path / "aggregate.csv")["risk"].notna().all()
    path = next(tmp_path.glob("*/metrics.json"))
    path.write_text(path.read_text().replace('"fitted_to": 16', '"fitted_to": 8'))
    assert main([f"resume={tmp_path}"]) == 0
    assert pd.read_csv(tmp_path / "aggregate.csv")["risk"].isna().all()
    with pytest.raises(InputError, match="fitted_to"):
        points(tmp_path, x="kernel", y="risk", table="metrics")


@pytest.mark.slow
def test_several_columns_keep_the_points_that_each_has_alone(sweep, tmp_path):
    ys, keys = ["test_mse", "excess_risk"], {"x": "n", "style": "kernel"}
    layout = {"size": (3.25, 2.5), "ylim": [0, None], "xlim": [5, 40], "title": ""}
    figure, table = spikecli.plot(sweep, y=ys, **keys, **layout, directory=tmp_path / "plot")
    for y in ys:
        rows, alone = table[table["quantity"] == y], points(sweep, y=y, **keys)
        for end in ("", "_low", "_high"):
            assert rows[f"estimate{end}"].tolist() == alone[y + end].tolist()
    (ax,) = figure.axes
    assert (tuple(figure.get_size_inches()), ax.get_xlim()) == ((3.25, 2.5), (5, 40))
    assert (ax.get_ylim()[0], ax.get_yscale(), figure.get_suptitle()) == (0, "linear", "")
    assert "kernel & $n$ & test MSE & excess risk" in (tmp_path / "plot/summary.tex").read_text()


@pytest.mark.slow
def test_only_typed_labels_are_mathematics(tmp_path):
    runs = [saved(tmp_path / name, "n=10") for name in ("$a$", "b")]
    names = {"n": r"${\nu}$", "b": r"$\beta$"}
    figure, _ = spikecli.plot(*runs, x="n", hue="source", names=names, ylabel=r"$R^{2}$")
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == (names["n"], "$R^{2}$")
    entries = [text.get_text() for text in figure.legends[0].get_texts()]
    assert entries == [r"source = \$a\$", r"$\beta$"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"xlabel": r"$\nosuch$"}, "valid mathematics"),
        ({"size": [3]}, "width,height"),
        ({"ylim": [0, 1], "log_y": True}, "positive"),
        ({"names": {"rh": "x"}}, "no column or value"),
        ({"y": ["test_mse", "tset_mse"]}, "Did you mean test_mse"),
    ],
)
def test_a_figure_that_cannot_be_made_is_refused_by_its_key(sweep, keys, words):
    with pytest.raises(InputError, match=words):
        spikecli.plot(sweep, x="n", hue="kernel", **keys)
