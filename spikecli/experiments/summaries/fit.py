"""What one fit's numbers say: whether it fits its labels, how well it predicts, and why."""

import math
from typing import Any

import pandas as pd

from spikecli.core.result import Result, Summary
from spikecli.core.words import as_shown, counted, number, split_metric
from spikecli.data import Classification, Regression
from spikecli.runs.summaries import by_prefix, summary_of
from spikecli.study.summary import summarise

_UNTESTED = "No test row has a label, so its error on new rows is not known."
_SUBSTITUTE = "The estimator is beyond float64, and the pseudo-inverse stands in."


def summarise_fit(result: Result) -> Summary:
    metrics: dict[str, Any] = {name: v for name, v in result.metrics.items() if pd.notna(v)}
    has_classes = Classification.measures.train in result.metrics
    errors = (Classification if has_classes else Regression).measures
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
    sentences = [_SUBSTITUTE] * bool(metrics.get("substitute")) + [_training(result, row)]
    sentences += [(_of_classes if has_classes else _of_numbers)(result, row)]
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
    reason = ", because equal inputs have different targets" * ("fits_means" in result.labels)
    if missed:
        return f"Misses {_share(metrics, Classification.measures.train)} of its {labels}{reason}."
    if (repeats := result.tables.get("repeats")) is not None and repeats["interpolates"].any():
        return f"Fits all {labels} in {repeats['interpolates'].sum()} of {len(repeats)} draws."
    return f"Does not interpolate its {labels}{reason}."


def _of_classes(result: Result, metrics: dict[str, Any]) -> str:
    if "test_error" not in metrics:
        return _UNTESTED
    rules = {
        "bayes_error": "the best possible rule",
        "baseline_error": "always predicting the commonest class",
    }
    others = [f"{who} errs on {_share(metrics, n)}" for n, who in rules.items() if n in metrics]
    error = _share(metrics, "test_error") + _test_rows(result)
    return f"Test error {error}, where {' and '.join(others)}."


def _of_numbers(result: Result, metrics: dict[str, Any]) -> str:
    if "excess_risk" in metrics:
        risk = f"Excess risk {as_shown(metrics, 'excess_risk')[0]}"
        if not (noise := metrics.get("noise_variance")):
            return f"{risk}, without noise." if noise == 0 else f"{risk}."
        cause = _role_of_spike(result) if metrics["interpolates"] else ""
        return f"{risk}, where the noise variance is {number(noise)}{cause}."
    if "test_mse" not in metrics:
        return _UNTESTED if "train_mse" in metrics else "float64 cannot hold its squared errors."
    ours = as_shown(metrics, "test_mse")[0] + _test_rows(result)
    constant = number(metrics.get("baseline_mse", math.inf))
    return f"Test MSE {ours}, where always predicting the training mean has {constant}."


def _test_rows(result: Result) -> str:
    return f" on {rows}" if (rows := result.labels.get("test_rows")) else ""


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
    if (share := (spike * noise).mean() / noise.pow(2).mean()) >= 1 / 2:
        return ": the spikes take up most of the noise"
    step = "A larger rho takes up more"
    if result.metrics.get("tuning"):
        step = "Validation chose their height, so try a larger n"
    elif " kernel" in result.labels.get("method", ""):  # A network's height is not tuned.
        step += ", and rho=auto chooses it by validation"
    return f": the spikes take up only {max(share, 0):.0%} of the noise. {step}"


def _share(metrics: dict[str, Any], name: str) -> str:
    return f"{number(100 * float(as_shown(metrics, name)[0]), 6)}%"
