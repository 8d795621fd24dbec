import re
import shutil
import subprocess

import pandas as pd
import pytest

import spikecli
from spikecli.core.result import Summary
from spikecli.core.words import with_interval
from spikecli.experiments.fit import FitExperiment
from spikecli.runs.typeset import as_latex, as_text

SMALL = "n=30 n_test=200"
ODD_NAMES = ["a_b & c%", r"\input{x}$^#~", "[1]", "*", "ρ≤λ, Matérn", '<|>--"`', "two\nlines"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("rho=1e-3", "of the noise. A larger rho takes up more, and rho=auto chooses it"),
        ("n=50", "of the noise. Validation chose their height"),
        ("rho=2", "the spikes take up most of the noise"),
        ("rho=1e4", "the spikes take up part of the true function"),
        ("rho=1 gamma=0.5", "the spikes are wide enough to reach the test points"),
        ("spike=none", "Fits all 100 noisy labels."),
        ("rho=1 spike=none estimator=ridge", "Does not interpolate its 100 noisy labels."),
        ("rho=1 noise.variance=0", "Fits all 100 labels. Excess risk"),
    ],
)
def test_the_sentence_follows_the_regime(overrides, words):
    result = spikecli.run(*["n=100"] * (overrides != "n=50"), "n_test=300", *overrides.split())
    sentence = result.summary.sentence
    assert words in sentence
    assert ("spike" in sentence) == ("spike" in words or "of the noise" in words)
    risk = float(re.search(r"Excess risk ([\d.e-]*\d)", sentence)[1])
    assert risk == pytest.approx(result.metrics["excess_risk"], rel=0.05, abs=0)


def test_a_run_is_a_dozen_lines_that_end_with_its_directory(cli):
    run = cli(f"{SMALL} rho=1")
    *lines, last = run.out.splitlines()
    assert (last, lines[0]) == (f"Saved to {run.path}", "Laplace kernel with a spike")
    assert len(lines) < 12
    assert re.search(r"interpolates +true", run.out)
    assert "rkhs_norm" not in run.out
    everything = cli(f"{SMALL} rho=1 verbose=true")
    known = [name for name, value in run.metrics.items() if value is not None]
    assert [name for name in known if f"  {name} " not in everything.out] == ["format_version"]


@pytest.mark.slow
@pytest.mark.parametrize("job", ["", "experiment=compare", "-m seed=0,1"])
def test_a_measure_that_was_asked_for_is_shown(cli, job):
    assert "interval_width" in cli(f"{job} {SMALL} rho=1 std=true").out


@pytest.mark.slow
def test_methods_are_judged_by_their_paired_differences():
    words = ("experiment=compare", "n=100", "n_test=300", "rho=2")
    table = spikecli.run(*words, "repeats=4").summary.table
    assert table["against ridge"].tolist()[1:] == ["the same to 1%", "higher"]
    alone = spikecli.run(*words).summary
    assert "against ridge" not in alone.table
    assert "95%" not in as_latex(alone).replace("\\", "")


@pytest.mark.slow
def test_a_sweep_has_a_row_for_each_setting_and_method_with_its_verdict(cli):
    methods = "+experiment.methods.one=\"'rho=1'\" +experiment.methods.plain=\"'spike=none'\""
    sizes = "experiment.sizes=[16,32,64] repeats=2 n_test=100"
    run = cli(f"-m experiment=scaling {sizes} {methods} d=1,2")
    jobs = run.table("summary").set_index("d")
    rows = [line.split() for line in run.out.splitlines() if re.match(r" +\d +(one|plain)", line)]
    assert len(rows) == 4
    for d, method, risk, _, _, verdict, *_ in rows:
        assert verdict == jobs.loc[int(d), f"{method}.verdict"]
        assert float(risk) == pytest.approx(
            jobs.loc[int(d), f"{method}.excess_risk"], rel=0.05, abs=0
        )
    assert (run.path / "summary.tex").read_text().count("plain") == 2


def test_a_summary_that_fails_costs_no_result(cli, monkeypatch):
    monkeypatch.setattr(FitExperiment, "summarise", lambda *_: 1 / 0)
    run = cli(f"{SMALL} rho=1")
    assert "could not be summed up" in run.err
    assert run.metrics["interpolates"]
    assert "rkhs_norm" in run.out


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((0.0148, 0.0098, 0.0198), "0.015 0.010 0.020"),
        ((1234.5678, 1234.51, 1234.63), "1234.57 1234.51 1234.63"),
        ((3.21e-9, 0.0, 8.4e-9), "3.2e-9 0 8.4e-9"),
        ((0.2, 1e-7, 4e5), "0.20 1e-7 400000"),
        ((-0.0004, -0.31, 0.3), "-0.00040 -0.3100 0.3000"),
        ((1.0, 1.0, 1.0), "1"),
    ],
)
def test_the_digits_follow_the_interval(numbers, shown):
    assert " ".join(with_interval(*numbers)) == shown


def odd_summary():
    table = pd.DataFrame({"method": ODD_NAMES, "rho": 1e-7, "my_net.test_r2": 12345.6})
    ends = {"my_net.test_r2_low": -2e8, "my_net.test_r2_high": float("inf")}
    table = table.assign(**ends, draws=3, substitutes=[0, 1, 3, 0, 0, 0, 0])
    return Summary("", table, ("method", "rho"))


def test_a_wide_table_goes_on_in_a_second_block():
    table = pd.DataFrame({"method": ["a", "b"]} | {f"measure_{i}": 0.5 for i in range(9)})
    lines = as_text(Summary("", table, ("method",)), width=80)
    assert max(map(len, lines)) <= 80
    assert sum(line.count("0.5") for line in lines if line.startswith("  b ")) == 9


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_tables_compile_and_names_stay_text(cli, tmp_path):
    sweep = cli(f"-m {SMALL} rho=1e-7,1 kernel=spiky_laplace,spiky_ntk repeats=2")
    (tmp_path / "odd.tex").write_text(as_latex(odd_summary()), "utf-8")
    wide = cli(f"-m {SMALL} rho=0.01,1 measures=[l1,sup,h1,membership] repeats=3")
    tables = ["odd.tex", *(f"{run.path.name}/summary.tex" for run in (sweep, wide, cli(SMALL)))]
    body = "\n\n".join(rf"\input{{{table}}}" for table in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout.partition("odd.tex")[2].partition("summary.tex")[2]
    assert r"a\_b \& c\%" in (tmp_path / "odd.tex").read_text("utf-8")


def test_without_the_true_function_a_constant_is_the_yardstick():
    frame = pd.DataFrame({"x": range(40), "y": [float(x % 20) for x in range(40)]})
    result = spikecli.run("dataset.target=y", "estimator=nearest", data=frame)
    (test,), constant = with_interval(result.metrics["test_mse"]), result.metrics["baseline_mse"]
    expected = f"Test MSE {test} on 8 rows, where always predicting the training mean has"
    assert result.summary.sentence == f"Fits all 32 labels. {expected} {constant:.3g}."
    untested = spikecli.run(
        "dataset.target=y", "estimator=nearest", "dataset.test_fraction=0", data=frame
    )
    assert "not known" in untested.summary.sentence


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("target=formula", "The true function is sin(3*x1)."),
        ("dataset.ambient=10", "embedded in 10 coordinates"),
        ("shift=cap experiment=compare", "whose last coordinate is below 0."),
        ("shift=tilt", "tilted along x1"),
        ("shift=variances", "variances times 2"),
        ("task=classify", "the commonest class errs on"),
    ],
)
def test_the_sentence_says_what_the_data_are(overrides, words):
    assert words in spikecli.run(*f"{SMALL} rho=1 {overrides}".split()).summary.sentence


@pytest.mark.parametrize("job", ["", "repeats=3", "experiment=compare repeats=3"])
def test_the_sentence_rounds_as_the_table_does(job):
    summary = spikecli.run(*f"{SMALL} rho=1 {job}".split()).summary
    risk = re.search(r"risk (?:runs from )?([\d.]*\d)", summary.sentence)[1]
    assert risk in " ".join(as_text(summary, 200)).split()


def test_equal_inputs_are_blamed_only_where_they_are_the_cause():
    frame = pd.DataFrame({"x": [x // 2 for x in range(40)], "y": [x + 0.5 for x in range(40)]})
    for estimator, is_cause in [("ridgeless", True), ("ridge", False)]:
        keys = f"dataset.target=y kernel=laplace estimator={estimator}".split()
        sentence = spikecli.run(*keys, *["rho=1"] * (not is_cause), data=frame).summary.sentence
        assert ("because equal inputs have different targets" in sentence) == is_cause


def test_rows_without_labels_have_their_predictions_shown(cli):
    pd.DataFrame({"x": range(20), "y": [x + 0.5 for x in range(20)]}).to_csv("a.csv", index=False)
    pd.DataFrame({"x": [3, 7]}).to_csv("b.csv", index=False)
    fitted = cli("dataset.path=a.csv dataset.target=y estimator=nearest dataset.test_fraction=0")
    run = cli(f"experiment=predict source={fitted.path} dataset.path=b.csv")
    assert re.search(r"1 +3\.5\d*\n +2 +7\.5", run.out)
    assert "$7.5" in (run.path / "summary.tex").read_text()


@pytest.mark.slow
def test_a_finished_job_is_named_by_what_is_swept(cli):
    assert re.findall("ok: (.*)", cli(f"-m {SMALL} rho=1,2").err) == ["rho=1", "rho=2"]
