"""What one fit's numbers say: whether it fits its labels, how well it predicts, and why."""

import math
from typing import Any

import pandas as pd

from spikecli.core.result import Result, Summary
from spikecli.core.words import counted, number, split_metric
from spikecli.data import Classification, Regression
from spikecli.runs.summaries import by_prefix, summary_of
from spikecli.study.summary import summarise

_UNTESTED = "No test row has a label, so its error on new rows is not known."
_SUBSTITUTE = "The estimator is beyond float64, and the pseudo-inverse stands in."


def summarise_fit(result: Result) -> Summary:
    metrics: dict[str, Any] = {name: v for name, v in result.metrics.items() if pd.notna(v)}
    has_classes = Classification.measures.train in result.metrics
    errors = (Classification if has_classes else Regression).measures
    sentences = [_SUBSTITUTE] * bool(metrics.get("substitute")) + [_training(result, metrics)]
    sentences += ["The test inputs follow another law."] * ("shifted" in result.labels)
    sentences += [_of_classes(metrics) if has_classes else _of_numbers(result, metrics)]
    headline = errors.headline(errors.excess in metrics)
    names = [errors.train] * (not metrics["interpolates"]) + [errors.test, errors.excess]
    names += ["log_loss", *["test_r2"] * (headline == errors.test), *result.measured]
    for name in [errors.test if has_classes else errors.excess, *result.measured]:
        whole = metrics.get(name, 0)
        if not math.isclose(metrics.get(f"signal_{name}", whole), whole, rel_tol=0.01):
            names.insert(names.index(name) + 1, f"signal_{name}")
    names += ["wrong_labels"] * bool(metrics.get("wrong_labels"))
    counts = {"repeats": 1, "substitutes": int(bool(metrics.get("substitute")))}
    row: dict[Any, Any] = metrics | counts
    if (repeats := result.tables.get("repeats")) is not None:
        known = [name for name in repeats.dropna(axis=1).columns if split_metric(name)[1] in names]
        row |= summarise(repeats.assign(method=""), ["method"], known).iloc[0].to_dict()
    sentence, headlines = " ".join(sentences), [headline, *result.measured, "interpolates"]
    if errors.test in metrics and len(targets := by_prefix(row, errors.train, "target")):
        rows = [*targets.to_dict("records"), row | {"target": "(mean)"}]
        table = pd.DataFrame(rows).assign(**{name: row[name] for name in counts})
        sentence += f" These are means over the {len(targets)} targets."
        return summary_of(sentence, table, names, ["target"], headlines)
    has_spike = metrics.get("rho") and metrics.get("ridge") != metrics["rho"]
    choices = ["rho", "gamma"] * bool(has_spike) + ["ridge"] * bool(metrics.get("ridge"))
    choices += ["support_vectors", "margin", "neurons", "weight_norm"]
    return summary_of(sentence, row, ["interpolates", *names, *choices], headlines=headlines)


def _training(result: Result, metrics: dict[str, Any]) -> str:
    is_noisy = metrics.get("noise_variance") or metrics.get("bayes_error") or "flip_auc" in metrics
    labels = counted(metrics["n_train"], "noisy label" if is_noisy else "label")
    missed = metrics.get(Classification.measures.train)
    if metrics["interpolates"] or missed == 0:
        return f"Fits all {labels}." if metrics["n_train"] > 1 else f"Fits its {labels}."
    if missed:
        return f"Misses {_share(missed)} of its {labels}."
    if (repeats := result.tables.get("repeats")) is not None and repeats["interpolates"].any():
        return f"Fits all {labels} in {repeats['interpolates'].sum()} of {len(repeats)} draws."
    return f"Does not interpolate its {labels}."


def _of_classes(metrics: dict[str, Any]) -> str:
    if "test_error" not in metrics:
        return _UNTESTED
    yardsticks = {"bayes_error": "the best possible rule", "baseline_error": "the commonest class"}
    others = [f"{who} has {_share(metrics[n])}" for n, who in yardsticks.items() if n in metrics]
    return f"Test error {_share(metrics['test_error'])}, where {' and '.join(others)}."


def _of_numbers(result: Result, metrics: dict[str, Any]) -> str:
    if "excess_risk" in metrics:
        risk, noise = (
            f"Excess risk {number(metrics['excess_risk'], 2)}",
            metrics.get("noise_variance"),
        )
        if not noise:
            return f"{risk}, without noise." if noise == 0 else f"{risk}."
        cause = _role_of_spike(result) if metrics["interpolates"] else ""
        return f"{risk}, where the noise variance is {number(noise, 2)}{cause}."
    if "test_mse" not in metrics:
        return _UNTESTED if "train_mse" in metrics else "float64 cannot hold its squared errors."
    ours, constant = (number(metrics.get(n, float("inf"))) for n in ("test_mse", "baseline_mse"))
    return f"Test MSE {ours}, where always predicting the training mean has {constant}."


def _role_of_spike(result: Result) -> str:
    """From the spike part s and the noise ε at the training points, and s at the test points.

    The share of the noise that the spike takes up is ⟨s, ε⟩/⟨ε, ε⟩. These tables are the first
    draw's, so the words are left out where its risk is not typical of the others.
    """
    table, tested = result.tables.get("fit"), result.tables["predictions"]
    if table is None or "truth" not in table or "spike" not in tested or not table["spike"].any():
        return ""
    risk = first = float(result.metrics["excess_risk"] or 0)
    if "repeats" in result.tables:
        first = result.tables["repeats"]["excess_risk"].iloc[0]
    if result.metrics.get("substitute") or not risk / 2 < first < 2 * risk:
        return ""
    train = table[table["y"].notna() & (table.get("sample", "train") == "train")]
    spike, noise = train["spike"], train["y"] - train["truth"]
    if tested["spike"].pow(2).mean() > first / 4:
        return ": the spikes are wide enough to reach the test points"
    if spike.pow(2).mean() > 2 * noise.pow(2).mean():
        return ": the spikes take up part of the true function, too"
    if (spike * noise).mean() < noise.pow(2).mean() / 2:
        return ": the spike is too low to take up the noise"
    return ": the spikes take up most of the noise"


def _share(value: float) -> str:
    return f"{number(100.0 * value)}%"
