"""Every claim holds on a sound set of results, and fails on some fault in them."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from spikecli.analysis.intervals import Interval
from spikecli.analysis.modes import Modes
from spikecli.api import run
from spikecli.core.result import Result
from spikecli.paper import reference
from spikecli.paper.catalogue import THEOREMS, entries
from spikecli.paper.claims import above, below, between, claims, exactly, judge, near, within_noise
from spikecli.solvers import GradientFlow

# These take a moment at full size. The other results are made up, with the paper's values.
COMPUTED = ("figI3", "fig3", "figI8", "figI10", "figI11", "figI13", "figI14")
VERDICTS = {
    **dict.fromkeys(["theorem1", "theorem4", "theorem4_nngp", "theorem6"], "tempered"),
    "laplace_circle": "tempered",
    "theorem8": "benign",
    "gaussian": "catastrophic",
}


def repeats(count, **columns):
    return pd.DataFrame({"repeat": range(count), **columns})


def stacked(key, **tables):
    return pd.concat(tables, names=[key]).reset_index(key).reset_index(drop=True)


def with_interval(name, *values):
    return Interval(*values).named(name)


def figure_1():
    errors = {"spiky_kernel": (0, 0.52), "spiky_network": (0, 0.52), "relu": (0.22, 0.78)}
    each = {name: repeats(1, train_mse=a**2, test_mse=b**2) for name, (a, b) in errors.items()}
    return Result({}, {"repeats": stacked("method", **each)})


def figure_i4():
    each, curves = {}, {}
    for (method, column), known in reference.REPEATS.items():
        own = each.setdefault(method, repeats(100, train_mse=[0.1] * 12 + [0] * 88))
        own[column] = [known.median] * 60 + [(known.mean - 0.6 * known.median) / 0.4] * 40
        curves[method] = pd.DataFrame({"prediction_low": [0.0], "prediction_high": known.mean})
    return Result({}, {"repeats": stacked("method", **each), "curves": stacked("method", **curves)})


def heat_map(target):
    """Each cell's 16 draws lie evenly on a log scale, from half its median to twice that."""
    cells = pd.read_csv(reference.HEATMAPS).query("target == @target")
    grid = cells[["method", "gamma", "rho"]].assign(excess_risk_median=cells["median"], repeats=16)
    fits = grid.merge(repeats(16, spread=np.geomspace(0.5, 2, 16), substitute=False), "cross")
    fits["excess_risk"] = fits.pop("excess_risk_median") * fits.pop("spread")
    metrics = {}
    for method, own in grid.groupby("method"):
        best = own.sort_values("excess_risk_median").iloc[0]
        metrics |= {f"{method}.best_{key}": best[key] for key in ("gamma", "rho")}
    return Result(metrics, {"grid": grid, "repeats": fits})


def path(best):
    points = {"rkhs_norm": [1.0, 2, 3], "excess_risk": [best, 0.02, 0.1], "along": "time"}
    points = pd.DataFrame(points | {"overfits": [False, True, True]})
    return Result({}, {"path": repeats(4).merge(points, "cross")})


def spectrum(n):
    tables = {"repeats": repeats(2, bound=[0.086, 0.087]), "spectrum": pd.DataFrame({"index": [n]})}
    return Result({"sobolev_order": 1.5}, tables)


@cache
def sound():
    results = {name: run(f"figure={name}") for name in COMPUTED}
    results |= {name: Result({"verdict": verdict}) for name, verdict in VERDICTS.items()}
    results["theorem6"].metrics.update(fitted_to=64, noise_variance=0.25)
    results["theorem6"].tables["scaling"] = repeats(3, n=64, train_mse=[0.05, 0.06, 0.07])
    results["theorem8"].metrics.update(interpolates=True)
    results["gaussian"].metrics.update(fitted_to=800)
    level = with_interval("excess_risk", 0.167, 0.164, 0.17)
    results["laplace_circle"].metrics.update(level, noise_variance=0.25)
    rate = with_interval("spiky.exponent", -0.8, -0.9, -0.7) | {"spiky.theory_exponent": -0.58}
    return results | {
        "fig1": figure_1(),
        "figI1": Result({"median_spike_between_points": 0.01}),
        "figI4": figure_i4(),
        "figI15": heat_map("smooth_mix"),
        "figI16": heat_map("rough_mix"),
        "theoremG5": Result({"spiky.verdict": "benign", **rate}),
        "path": path(best=0.006),
        "path_small": path(best=0.018),
        "path_fits": Result({}, {"repeats": repeats(4, rkhs_norm=3.0)}),
        "spectrum": spectrum(1000),
        "spectrum_small": spectrum(125),
        "spectrum_fits": Result({}, {"repeats": repeats(4, excess_risk=[0.1, 0.11, 0.1, 0.11])}),
    }


def findings(name, result):
    """The rows of the claims that rest on one run, with this result in its place."""
    own = [claim for claim in claims() if name in claim.sources.split()]
    others = {other: sound()[other] for claim in own for other in claim.sources.split()}
    table = judge(others | {name: result})
    return table[table["claim"].isin([claim.text for claim in own])]


def metrics(changes):
    return lambda result: replace(result, metrics=result.metrics | changes)


def cells(table, column, formula, where="True"):
    """A fault that gives a column of a table new values, in the rows that a condition picks."""

    def change(result):
        rows = result.tables[table]
        is_picked = pd.Series(rows.eval(where), rows.index)
        changed = rows.assign(**{column: rows[column].mask(is_picked, rows.eval(formula))})
        return replace(result, tables=result.tables | {table: changed})

    return change


def risks(formula, where):
    """The same for a heat map's draws, whose medians follow them."""
    in_draws = cells("repeats", "excess_risk", formula.format("excess_risk"), where)
    in_grid = cells("grid", "excess_risk_median", formula.format("excess_risk_median"), where)
    return lambda result: in_grid(in_draws(result))


def of(method, column, formula):
    return cells("repeats", column, formula, f"method == '{method}'")


def heat_map_faults(name):
    gaussian = "method == 'Gaussian' and gamma == "
    return [
        (name, risks("2 * {}", "method == 'Laplace' and rho == 100"), ["Laplace parts: the"]),
        (name, risks("{} / 8", gaussian + "0.005 and rho == 1"), ["γ ≥ 0.005"]),
        (name, risks("{} / 10", gaussian + "0.01 and rho == 1"), ["γ ≥ 0.01"]),
        (name, risks("3 * {}", gaussian + "1e-5"), ["Gaussian parts: the", "best cell"]),
    ]


# A run, a fault in it, and words from each of the claims that then fail.
FAULTS = [
    ("fig1", of("spiky_kernel", "train_mse", "4e-12"), ["kernel's final train"]),
    ("fig1", of("spiky_network", "train_mse", "4e-4"), ["spiky network's final train"]),
    ("fig1", of("spiky_network", "test_mse", "0.58**2"), ["spiky network's final test"]),
    ("fig1", of("relu", "train_mse", "0.19**2"), ["ReLU network's final train"]),
    ("fig1", of("relu", "test_mse", "0.52**2"), ["ReLU network's final test"]),
    ("figI3", metrics({"rkhs_norm": 2.5871}), ["RKHS norm"]),
    ("figI1", metrics({"median_spike_between_points": 1e-30}), ["median |spike|"]),
    ("figI4", of("spiky_kernel", "signal_excess_risk", "0.15"), ["six mean", "six median"]),
    ("figI4", of("spiky_network", "train_mse", "0.1 * (repeat < 25)"), ["unfitted"]),
    ("figI4", of("laplace", "excess_risk", "0.124"), ["six mean", "risk, spiky-smooth"]),
    ("figI4", of("relu", "excess_risk", "0.087"), ["six mean", "risk, spiky over"]),
    ("figI4", cells("curves", "prediction_high", "1"), ["width, spiky-", "width, spiky over"]),
    ("fig3", cells("coefficients", "index", "index + 6"), ["peak"]),
    ("fig3", cells("coefficients", "size", "size * (1 + 1e-9)"), ["equation (6)"]),
    ("figI8", cells("coefficients", "size", "size * (1 - 1e-9)"), ["equation (6)"]),
    ("figI10", cells("activation", "value", "0.98 * value", "gamma == 0.01"), ["amplitudes"]),
    ("figI11", cells("activation", "value", "sin(x)", "gamma == 0.01"), ["growth"]),
    *(
        ("figI13", metrics({f"additive_error_at_{gamma}": error}), [f"γ = {gamma}"])
        for gamma, error in {0.05: 4.5e-3, 0.04: 3.7e-4, 0.02: 0.0, 0.01: 2e-13}.items()
    ),
    ("figI14", cells("errors", "sine_error", "2e-12", "gamma == 0.025"), ["equation (7)"]),
    ("figI14", cells("errors", "sine_error", "1", "gamma == 0.01"), ["equation (8)"]),
    *heat_map_faults("figI15"),
    *heat_map_faults("figI16"),
    *((name, metrics({"verdict": "undecided"}), ["verdict"]) for name in VERDICTS),
    ("gaussian", metrics({"fitted_to": 400}), ["largest n"]),
    ("theorem6", cells("scaling", "train_mse", "train_mse + 0.18"), ["train MSE"]),
    ("theorem8", metrics({"interpolates": False}), ["interpolates"]),
    ("theoremG5", metrics({"spiky.verdict": "tempered"}), ["verdict"]),
    ("theoremG5", metrics({"spiky.exponent_high": -0.5}), ["exponent"]),
    ("laplace_circle", metrics(with_interval("excess_risk", 0.25, 0.24, 0.26)), ["over σ²"]),
    ("path", cells("path", "rkhs_norm", "3.00001", "repeat == 2"), ["Proposition 2"]),
    ("path", cells("path", "rkhs_norm", "0.99 * rkhs_norm"), ["Proposition 2"]),
    ("path", cells("path", "excess_risk", "0.0065", "overfits"), ["Theorem 1"]),
    ("spectrum", metrics({"sobolev_order": 1.54}), ["Lemma B.1"]),
    ("spectrum", cells("repeats", "bound", "bound / 2"), ["exponent"]),
    ("spectrum", cells("repeats", "bound", "2 * bound"), ["sampled noise", "exponent"]),
    ("spectrum_fits", cells("repeats", "excess_risk", "0.8 * excess_risk"), ["sampled noise"]),
]


def failing(table):
    return list(table.loc[table["finding"] == "fails", "claim"])


def test_claims_are_distinct_and_rest_on_runs_of_the_paper():
    assert len({claim.text for claim in claims()}) == len(claims())
    used = {name for claim in claims() for name in claim.sources.split()}
    assert used <= {entry.name for entry in entries([])}


@pytest.mark.slow
def test_every_claim_holds_on_sound_results():
    table = judge(sound())
    assert list(table)[:5] == ["claim", "expected", "measured", "holds", "source"]
    assert list(table.loc[~table["holds"] | (table["finding"] != "holds"), "claim"]) == []


@pytest.mark.slow
def test_each_fault_fails_its_own_claims_and_every_claim_has_a_fault():
    failed = set()
    for name, fault, words in FAULTS:
        texts = failing(findings(name, fault(sound()[name])))
        assert len(texts) == len(words), (name, words, texts)
        assert all(word in text for word, text in zip(words, texts, strict=True)), texts
        failed.update(texts)
    assert failed == {claim.text for claim in claims()}


@pytest.mark.parametrize(
    ("expected", "accepted", "refused"),
    [
        (below(1), [0.99, Interval(0.9, 0.8, 0.99)], [1, math.inf, Interval(0.9, 0.8, 1.01)]),
        (above(1), [1.01, Interval(1.1, 1.01, 2)], [1, -2, Interval(1.1, 0.99, 2)]),
        (between(-1, 1), [-1, 1], [-1.01, 1.01, Interval(0, -2, 2)]),
        (near(10, 0.1), [9.01, 10.99], [8.99, 11.01, Interval(10, 9.5, 11.5)]),
        (near(-10, 0.1), [-9.01, -10.99], [-8.99, -11.01]),
        (
            within_noise(near(1, 0.1)),
            [Interval(1, 0, 2), Interval(2, 1.09, 3)],
            [Interval(2, 1.2, 3)],
        ),
        (within_noise(between(1, 2)), [Interval(1, 0, 3)], [Interval(0, -1, 0.9)]),
        (exactly("benign"), ["benign"], ["undecided"]),
        (within_noise(above(1)), [Interval(0.9, 0.5, 1.01)], [0.99, Interval(0.9, 0.5, 0.99)]),
    ],
)
def test_a_comparison_accepts_its_own_range_alone(expected, accepted, refused):
    assert all(map(expected.is_met_by, accepted))
    assert not any(map(expected.is_met_by, [*refused, math.nan]))


def test_a_median_of_0_993_is_within_noise_of_1_unless_its_draws_agree():
    cell = "method == 'Gaussian' and gamma == 0.005 and rho == 10"
    noisy = risks("{} * 0.993 / 2.16", cell)(sound()["figI15"])
    (row,) = findings("figI15", noisy).query("claim.str.endswith('0.005')").itertuples()
    # The 4th and the 13th of 16 draws are 0.993·2^(∓3/5).
    assert (row.measured, row.interval, row.finding) == ("0.993", "0.6551 to 1.505", "holds")
    assert failing(findings("figI15", risks("0.993", cell)(noisy))) == [row.claim]


@pytest.mark.parametrize(("substitutes", "failures"), [(7, 0), (9, 1)])
def test_a_cells_interval_takes_the_kind_of_fit_that_it_has_more_of(substitutes, failures):
    some = f"gamma == 0.05 and rho == 1 and repeat < {substitutes}"
    marked = cells("repeats", "substitute", "True", some)(sound()["figI15"])
    low = cells("repeats", "excess_risk", "0.3", some)(marked)
    assert len(failing(findings("figI15", low))) == 2 * failures


@pytest.mark.parametrize("result", [None, Result({})])
def test_without_its_run_or_its_numbers_no_claim_is_measured(result):
    table = judge(dict.fromkeys(sound(), result) if result else {})
    assert not table["holds"].any()
    assert set(table["measured"]) == set(table["finding"]) == {"not measured"}
    assert table["note"].str.contains("is missing" if result else "there is no run").all()


def damaged(result):
    """The result with each one thing missing or empty, and the name of that thing."""
    for name in list(result.metrics)[:12]:
        yield name, metrics({name: None})(result)
    for name, rows in result.tables.items():
        variants = [(name, rows[:0])]
        for column in rows:
            variants += [(column, rows.drop(columns=column))]
        for thing, variant in variants:
            yield thing, replace(result, tables=result.tables | {name: variant})


@pytest.mark.parametrize("name", ["fig1", "figI4", "figI14", "figI15", "theorem6", "path"])
def test_whatever_is_missing_is_named_and_fails_no_claim(name):
    noticed = 0
    for thing, result in damaged(sound()[name]):
        unmet = findings(name, result).query("not holds")
        assert set(unmet["finding"]) <= {"not measured"}
        assert all(thing in note for note in unmet["note"])
        noticed += len(unmet)
    assert noticed


@pytest.mark.parametrize(
    ("name", "fault", "note"),
    [
        ("figI14", cells("errors", "sine_error", "log(-1 - x**2)", "x > 2"), "empty cells"),
        ("fig1", cells("repeats", "method", "'other'", "method == 'relu'"), "with method=relu"),
        ("theorem6", cells("scaling", "n", "32", "repeat > 0"), "too few for an interval"),
        ("figI1", metrics({"median_spike_between_points": 0.0}), "divide by 0"),
        ("path", cells("path", "overfits", "False", "repeat == 1"), "before condition (O)"),
        ("figI15", cells("grid", "rho", "99", "rho == 100 and gamma == 1e-5"), "undefined"),
    ],
)
def test_what_cannot_be_computed_is_not_measured(name, fault, note):
    with np.errstate(invalid="ignore"):
        result = fault(sound()[name])
    unmet = findings(name, result).query("not holds")
    assert set(unmet["finding"]) == {"not measured"}
    assert all(note in own for own in unmet["note"])


def test_reduced_runs_are_judged_on_the_claims_that_need_no_size():
    wrong = metrics({"verdict": "undecided", "interpolates": False})(sound()["theorem8"])
    table = judge({"theorem8": wrong}, is_reduced=True).query("source == 'theorem8'")
    assert list(table["finding"]) == ["fails", "not judged"]


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
@pytest.mark.parametrize("name", [name for name in THEOREMS if name not in ("path", "spectrum")])
def test_a_scaling_preset_saves_what_its_claims_read(name):
    tiny = ("experiment.sizes=[8,12,16,24]", "repeats=2", "n_test=20")
    assert set(findings(name, run(f"preset={name}", *tiny))["note"]) == {""}


def small_runs(preset, *overrides):
    """Real runs of a preset at n = 320, and of its controls."""
    results = {}
    for suffix, n in {"": 320, "_fits": 320, "_small": 40}.items():
        (entry,) = entries([preset + suffix])
        reduced = replace(entry, reductions=(f"n={n}", f"n_test={4 * n}", "repeats=8"))
        coarse = ["experiment.points=25"] * (entry.name in ("path", "path_small"))
        results[entry.name] = run(*reduced.overrides, *coarse, *overrides)
    return results


def own_findings(results):
    return list(judge(results).query("source in @results")["finding"])


@pytest.mark.slow
def test_the_claims_on_paths_fail_for_a_flow_that_overshoots_and_for_a_spiky_kernel(monkeypatch):
    assert own_findings(small_runs("path")) == ["holds", "holds"]
    gain = GradientFlow.gain
    monkeypatch.setattr(GradientFlow, "gain", lambda *given: 1.00001 * gain(*given))
    spiky = small_runs("path", "kernel=spiky_laplace", "rho=theory")
    assert own_findings(spiky) == ["fails", "fails"]


@pytest.mark.slow
def test_the_claims_on_proposition_5_fail_for_a_wrong_bound(monkeypatch):
    assert own_findings(small_runs("spectrum")) == ["holds", "holds", "holds"]
    bound = Modes.variance_bound
    monkeypatch.setattr(
        Modes, "variance_bound", lambda modes, g: bound(modes, g) * modes.problem.system.n / 40
    )
    assert own_findings(small_runs("spectrum")) == ["holds", "fails", "fails"]
