"""The fits of a learning curve, with the parts of their risk and its prediction."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from spikecli.analysis.bias_variance import Decomposed
from spikecli.analysis.harmonics import target_energies
from spikecli.analysis.known_risks import predictions_for
from spikecli.core.errors import InputError, PseudoInverseWarning, SettingError, warn
from spikecli.data import Dataset, Synthetic, Target
from spikecli.data.splitting import random_order
from spikecli.data.tasks import mean_square_error
from spikecli.experiments.joint_limits import changes_target
from spikecli.experiments.requirements import require_number
from spikecli.study import Case, Records, Study, Trial
from spikecli.study.case import is_same

_PARTS_OF_RISK = ("bias_squared", "variance", "predicted_risk")
_SIGNAL_ROWS = 500


def sizes_for(case: Case, sizes: Sequence[int]) -> Sequence[int]:
    """The sizes, which for a file end at the training rows that every draw has."""
    if case.source.training_size:
        return sizes
    draws = Study([case], needs_test_rows=True).datasets()
    available = min(len(data.train) for _, data in draws)
    if sizes[0] >= available:
        allowed = f"a list that starts below the {available:,} training rows"
        raise SettingError("experiment.sizes", list(sizes), allowed)
    if sizes[-1] > available:
        warn(f"There are {available:,} training rows, so the sizes end there.")
    return sorted({min(n, available) for n in sizes})


def resized(case: Case, n: int) -> Case:
    """The case with n training points: drawn, or taken from a file's."""
    if case.source.training_size:
        return case.at({"n": n}, source=case.source.replace(n=n))
    return case.at({"n": n}, transform=partial(_subsample, n))


def in_dimensions(cases: Sequence[Case], dimensions: Sequence[int]) -> Iterator[Case]:
    """Each case that has no size yet, in each of the dimensions if there are any."""
    for case in (case for case in cases if "n" not in case.labels):
        if not (dimensions and (source := case.synthetic)):
            yield case
            continue
        yield from (case.at({"d": d}, source=source.in_dimension(d)) for d in dimensions)


def by_curve(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Each curve's cases in ascending n, by the prefix of its metrics, such as `spiky.d2.`."""
    curves: dict[str, list[Case]] = {}
    is_labelled = any(case.name != "fit" for case in cases)
    for case in cases:
        dimension = f"d{case.labels['d']}." if "d" in case.labels else ""
        curves.setdefault(f"{case.name}." * is_labelled + dimension, []).append(case)
    return {prefix: sorted(curve, key=size_of) for prefix, curve in curves.items()}


def size_of(case: Case) -> int:
    return cast(int, case.labels["n"])


def fit_sizes(study: Study, measure: str | None, predict: bool) -> Records:
    """A row for each case and repeat.

    A default that jumped between two sizes of a file would bend its curve, so the smaller sizes
    hold what the largest chose on the same draw.
    """

    measured: list[tuple[Target, int, np.ndarray]] = []

    def energies_of(source: Synthetic) -> np.ndarray:
        """Those of the last target serve again, since measuring them takes longer than a fit."""
        target, d = source.target, source.dimension
        if not (measured and measured[0][1] == d and is_same(measured[0][0], target)):
            measured[:] = [(target, d, target_energies(target, d))]
        return measured[0][2]

    def columns(trial: Trial, case: Case) -> dict[str, Any]:
        require_number(trial, measure)
        if len(trial.data.train) != size_of(case):
            raise InputError(
                f"{type(case.source).__name__} gives {len(trial.data.train):,} training rows for "
                f"n={size_of(case):,}. Its argument n must be their number."
            )
        if not (predict and (source := case.synthetic)):
            return _columns(trial, case)
        method = case.method.method if isinstance(case.method, Decomposed) else case.method
        known = predictions_for(source, method, trial.data, trial.fit, partial(energies_of, source))
        return _columns(trial, case) | known

    def run(cases: list[Case]) -> Records:
        # Scaling warns of pseudo-inverses once for a whole curve, and not for each fit.
        with warnings.catch_warnings(action="ignore", category=PseudoInverseWarning):
            return replace(study, cases=cases).run(columns)

    subsampled = (case for case in study.cases if not case.source.training_size)
    largest = {case.name: case for case in sorted(subsampled, key=size_of)}
    first = run([case for case in study.cases if largest.get(case.name, case) is case])
    chosen = {(row["method"], row["repeat"]): row for row in first.rows}
    smaller = [
        replace(case, method=case.method.holding(chosen[case.name, draw.repeat]), draws=[draw])
        for case in study.cases
        if largest.get(case.name, case) is not case
        for draw in case.draws
    ]
    return replace(first, rows=run(smaller).rows + first.rows) if smaller else first


def _subsample(n: int, data: Dataset) -> Dataset:
    """The first n training rows in the draw's random order, in the units of all of them."""
    order = random_order(len(data.train), data.train.labels, data.draw.rng("training order"))
    return replace(data, train=data.train.take(order[:n]))


def _columns(trial: Trial, case: Case) -> dict[str, Any]:
    data, train = trial.data, trial.data.train
    known = {key: scaled.value for key, scaled in case.scaled.items()}
    if isinstance(held := case.method.arguments().get("bandwidth"), float):
        known["bandwidth"] = held
    row = dict.fromkeys(_PARTS_OF_RISK, math.nan) | known | trial.metrics
    row["train_noise"] = None if train.truth is None else data.task.error(train.truth, train)
    row["signal_train_mse"] = _signal_train_mse(trial)
    if changes_target(case.scaled) and (truth := data.test.truth) is not None and truth.ndim == 1:
        row["target_mean_square"] = float(truth.square().mean())
    return row


def _signal_train_mse(trial: Trial) -> float | None:
    """What a ridge, a spike or an early stop keeps the signal from fitting. None without those."""
    metrics, train = trial.metrics, trial.data.train
    if metrics["rho"]:
        some = train.take(slice(_SIGNAL_ROWS))
        return mean_square_error(trial.fit.model.split(some.inputs).signal, some.y)
    is_held_back = metrics.get("ridge") or not metrics["interpolates"]
    return mean_square_error(trial.fit.fitted, train.y) if is_held_back else None
