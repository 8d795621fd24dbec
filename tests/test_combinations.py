"""Every pair of options from two groups either runs, or is refused with a reason.

One run covers many pairs, so runs are chosen greedily. A refusal says nothing about the other
pairs in its run, and so counts only for a pair that is refused in otherwise fitting company.
Likewise a run covers a pair only if it used both options, or one of them made it ignore the other.
"""

import random
import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from omegaconf import OmegaConf

from spikecli.config.groups import (
    BUILT_IN,
    estimator_for,
    kernel_for,
    option_file,
    options,
    task_for,
)
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import check_job

GROUPS = ["experiment", "estimator", "activation", "dataset", "kernel", "spike"]
GROUPS += ["solver", "schedule", "target", "noise", "task"]
# These take a finished run in place of the other groups.
ON_A_SOURCE = {"plot", "predict", "rerun", "report"}
CHOICES = {group: sorted(set(options(group)) - ON_A_SOURCE) for group in GROUPS}
# These decide which of the other groups a run uses.
DECIDING = {"experiment", "estimator", "activation", "dataset"}
DEFAULTS = {"experiment": "fit", "dataset": "sphere", "spike": "own", "solver": "auto"}
DEFAULTS |= {"schedule": "gd", "target": "linear", "noise": "gaussian"}
SMALL = {
    "estimator": {"width": 8},
    "schedule": {"epochs": 2},
    # Kernels this wide have short Hermite series.
    "activation": {"order": 256},
    "kernel": {"bandwidth": 10, "width": 6},
    "experiment": {
        "sizes": [5, 6, 7, 8],
        "widths": [4, 8, 16],
        "rhos": [1],
        "gammas": [10],
        "rates": [0, 0.3],
        "radii": [0, 0.1],
        "points": 3,
        "exact_points": 5,
        "degree": 16,
    },
    "dataset": {"path": "data.csv", "target": "y", "n_train": 8, "n_test": 2},
}


@cache
def option(group, name):
    node = OmegaConf.to_container(OmegaConf.load(option_file(group, name)))
    node = node[group] if group == "experiment" and group in node else node
    small = SMALL.get(group, {}) | ({"path": "images.npz"} if name == "images" else {})
    return node | {key: value for key, value in small.items() if key in node}


@cache
def top_level():
    config = OmegaConf.to_container(OmegaConf.load(BUILT_IN / "config.yaml"))
    small = {"n": 8, "n_test": 5, "d": 3, "rho": 0.5, "gamma": 10, "device": "cpu"}
    return {key: value for key, value in config.items() if key != "defaults"} | small


def completed(chosen):
    """The chosen options in the company that a user would give them."""
    is_neural = chosen.get("estimator", "").startswith("network") or "schedule" in chosen
    is_neural |= chosen.get("experiment") in ("activation", "width", "coordinates", "features")
    activation = chosen.get("activation", "spiky_relu" if is_neural else "none")
    kernel = None if is_neural else chosen.get("kernel")
    implied = {"estimator": estimator_for(activation, kernel), "kernel": kernel_for(activation)}
    needs_classes = chosen.get("noise") == "flip" or chosen.get("experiment") == "noise_profile"
    needs_classes |= chosen.get("estimator") == "max_margin"
    implied["task"] = "classify" if needs_classes else task_for(chosen.get("dataset"))
    if chosen.get("estimator") == "ridge":
        implied["kernel"] = "laplace"
    if chosen.get("estimator") == "min_norm_relu":
        implied["dataset"] = "ball"
    return DEFAULTS | implied | {"activation": activation} | chosen


def covered(chosen):
    """The pairs that a run with these options tried, or None for a refusal."""
    row = completed(chosen)
    nodes = {group: option(group, name) for group, name in row.items()}
    if (row["experiment"], row["dataset"], row["task"]) == ("path", "file", "regress"):
        nodes["experiment"] = nodes["experiment"] | {"noise_variance": 0.25}
    if row["estimator"] == "min_norm_relu":
        nodes["d"] = 1
    try:
        with warnings.catch_warnings(action="ignore", category=SpikeWarning):
            settings = Settings(OmegaConf.create(top_level() | nodes), [f"{g}=" for g in row])
            experiment = experiment_of(settings)
            warned_of = check_job(settings)
            result = experiment.run(settings)
    except InputError as refusal:
        reason = str(refusal)
    except Exception as error:
        error.add_note(" ".join(f"{group}={name}" for group, name in row.items()))
        raise
    else:
        assert result.metrics
        assert all(len(table) for table in result.tables.values()), row
        assert set(warned_of) <= set(settings.idle_overrides()), row
        idle = {override.removesuffix("=") for override in settings.idle_overrides()}
        return {
            (first, second)
            for first, second in pairs_of(row)
            if not {first[0], second[0]} & idle or first[0] in DECIDING - idle
        }
    assert len(reason.split()) > 5, row
    assert "of your own must" not in reason, row
    return None


def pairs_of(chosen):
    return set(combinations([(g, chosen[g]) for g in GROUPS if g in chosen], 2))


@pytest.mark.slow
@pytest.mark.parametrize("experiment", CHOICES["experiment"])
def test_every_pair_of_options_runs_or_is_refused(cli, tmp_path, monkeypatch, experiment):
    """The pairs with this experiment. `fit` also takes all the pairs that have none."""
    monkeypatch.setattr("spikecli.study.perturbations._ASCENTS", 1)  # The others repeat it.
    rng = random.Random(0)
    rows = "".join(f"{rng.random()},{rng.random()},{row % 2}\n" for row in range(12))
    np.savez("images.npz", x=np.random.default_rng(0).random((12, 2, 2)), y=np.arange(12) % 2)
    (tmp_path / "data.csv").write_text(f"a,b,y\n{rows}")
    waiting = {
        ((first, a), (second, b))
        for first, second in combinations(GROUPS, 2)
        for a in CHOICES[first]
        for b in CHOICES[second]
        if experiment == (a if first == "experiment" else "fit")
    }
    total, refused = len(waiting), set()
    while waiting:
        pair = min(waiting, key=lambda pair: ([GROUPS.index(g) for g, _ in pair], pair))
        chosen = {"experiment": experiment} | dict(pair)
        for group in [group for group in GROUPS if group not in chosen]:
            scores = {
                name: len(pairs := pairs_of(chosen | {group: name}))
                * -total
                * bool(pairs & refused)
                + len(pairs & waiting)
                + rng.random()
                for name in CHOICES[group]
            }
            chosen[group] = max(scores, key=scores.get)
        waiting -= covered(chosen) or set()
        if pair in waiting:
            alone = covered(dict(pair))
            waiting -= {pair, *(alone or ())}
            if alone is None:
                refused.add(pair)
    # Refusing everything would pass the loop above. Some experiments suit few of the options.
    assert len(refused) < (0.05 if experiment == "fit" else 0.4) * total, sorted(refused)
    assert not [pair for pair in refused if ("experiment", "fit") in pair]
