"""One method's fits at growing sizes of the same draws."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import cast

import numpy as np
import pandas as pd

from spikecli.analysis.bias_variance import Decomposed, KernelEstimator, LocalRule, Probed
from spikecli.analysis.eigenlearning import predicted_risk
from spikecli.analysis.harmonics import is_zonal, target_energies
from spikecli.analysis.known_risks import is_linear_model, predictions_for
from spikecli.config.parts import method_of, source_of, task_of
from spikecli.config.settings import Settings
from spikecli.core.errors import PseudoInverseWarning, SettingError, warn
from spikecli.core.progress import track
from spikecli.data import Dataset, Regression, Source, Sphere, Synthetic
from spikecli.data.measured import Measured
from spikecli.data.splitting import random_order
from spikecli.data.tasks import mean_square_error
from spikecli.experiments.joint_limits import changes_target
from spikecli.experiments.trials import (
    Trial,
    draw_groups,
    each_trial,
    require_test_rows,
    trials_on,
    with_deviation,
)
from spikecli.methods import KernelMethod, Method, NetworkLimit
from spikecli.solvers import KernelMachine, Ridge

# Up to this size cg would save little, so solver=auto solves densely for bias² and variance.
DENSE_UP_TO = 4096
_PARTS_OF_RISK = ("bias_squared", "variance", "predicted_risk")
_SIGNAL_ROWS = 500


def at_size(settings: Settings, n: int) -> Settings:
    """The settings for n training points. For a file, only the keys that follow n change."""
    return settings.vary(f"n={n}").following(n)


def fit_sizes(
    settings: Settings, sizes: Sequence[int], exact_points: int, predict: bool, probes: int = 0
) -> pd.DataFrame:
    """A row of metrics for each size and repeat."""
    source, task = source_of(at_size(settings, sizes[0])), task_of(settings)
    if not isinstance(source, Synthetic):
        return _table(_subsampled_rows(settings, source, sizes), task.measures.excess)
    predict = predict and is_predictable(source, method_of(settings))
    is_exact = exact_points and isinstance(task, Regression) and not source.doubts
    rows, left_out, energies = [], [], None
    for n in track(sizes, "Sizes"):
        sized = at_size(settings, n)
        source = cast(Synthetic, source_of(sized))
        fitted = method = method_of(sized)
        is_linear = predict and is_linear_model(source, method)
        is_new = energies is None or changes_target(sized.followed)
        if predict and is_new and is_uniform_sphere(source):
            source.truth(source.domain.centre[None])  # It refuses a target of the wrong shape.
            energies = target_energies(source.target, source.dimension)
        if is_exact and isinstance(method, KernelEstimator | LocalRule):
            if isinstance(method, LocalRule) or _factorises(method, n):
                fitted = Decomposed(method, exact_points)
            elif probes:
                fitted = Probed(method, exact_points, probes)
            else:
                left_out.append(n)
        with _quiet_pseudo_inverse():
            for trial in each_trial(sized, fitted):
                risk = math.nan if energies is None else _predicted(trial, source, energies)
                known = predictions_for(source, trial.data, trial.fit) if is_linear else {}
                rows.append(_row(trial, sized) | {"predicted_risk": risk} | known)
    if left_out:
        warn(
            f"Bias² and variance are left empty from n={left_out[0]:,} on, where they would need "
            "a dense factorisation. experiment.probes=8 estimates them without one, and "
            "experiment.exact_points=0 skips them."
        )
    return _table(rows, task.measures.excess)


def is_predictable(source: Source, method: Method) -> bool:
    """Whether this is ridge or ridgeless regression on the uniform sphere, or a linear model."""
    is_ridge = isinstance(method, KernelMethod) and isinstance(method.estimator, Ridge)
    is_regression = isinstance(source, Synthetic) and isinstance(source.task, Regression)
    return is_linear_model(source, method) or (
        is_regression
        and is_uniform_sphere(source)
        and (is_ridge or isinstance(method, NetworkLimit))
    )


def is_uniform_sphere(source: Source) -> bool:
    return isinstance(source, Synthetic) and type(source.domain) is Sphere


def _predicted(trial: Trial, source: Synthetic, energies: np.ndarray) -> float:
    machine, d = trial.fit.model.model, source.dimension
    if not isinstance(machine, KernelMachine) or not is_zonal(machine.kernel, d):
        return math.nan
    ridge, n = float(trial.metrics["ridge"] or 0), len(trial.data.train)
    return predicted_risk(machine.kernel, ridge, n, d, energies, source.noise_variance or 0.0)


def _factorises(method: KernelEstimator, n: int) -> bool:
    if method.solver.factorises == "where quicker":
        is_filter = isinstance(method, KernelMethod) and not isinstance(method.estimator, Ridge)
        return is_filter or n <= DENSE_UP_TO
    return method.solver.factorises == "always"


def _subsampled_rows(settings: Settings, source: Source, sizes: Sequence[int]) -> list[dict]:
    counts = []
    for data in map(source.load, settings.draws()):
        require_test_rows(data, "Scaling")
        counts.append(len(data.train))
    available = min(counts)
    if sizes[0] >= available:
        allowed = f"a list that starts below the {available:,} training rows"
        raise SettingError("experiment.sizes", list(sizes), allowed)
    if sizes[-1] > available:
        warn(f"There are {available:,} training rows, so the sizes end there.")
    descending = sorted({min(n, available) for n in sizes}, reverse=True)
    sized = {n: at_size(settings, n) for n in descending}
    methods = {n: method_of(own) for n, own in sized.items()}
    sources = {n: _on_same_rows(own, source) for n, own in sized.items()}
    rows: list[dict] = []
    for draws in draw_groups(settings, methods[descending[0]]):
        loaded, whole = None, []
        held: dict[str, object] = {}
        for n in track(descending, "Sizes"):
            if sources[n] is not loaded:
                loaded, whole = sources[n], [sources[n].load(draw) for draw in draws]
            fitted = methods[n]
            if held and isinstance(fitted, KernelMethod):
                fitted = fitted.replace(smooth=fitted.smooth.replace(**held), adapt_bandwidth=False)
            with _quiet_pseudo_inverse():
                trials = trials_on([_subsample(data, n) for data in whole], fitted)
            rows += (_row(trial, sized[n]) | held for trial in trials)
            # A default bandwidth that jumped between two sizes would bend the curve and its laws.
            bandwidth = trials[0].metrics.get("bandwidth")
            if isinstance(fitted, KernelMethod) and fitted.adapt_bandwidth and bandwidth:
                held = {"bandwidth": bandwidth}
    return sorted(rows, key=itemgetter("n"))


def _on_same_rows(settings: Settings, source: Source) -> Source:
    """`source`, or its rows with the test subset and the noise that follow the settings' n."""
    own = source_of(settings)
    if isinstance(own, Measured) and isinstance(source, Measured) and own != source:
        return own.on_rows_of(source)
    return source


def _subsample(data: Dataset, n: int) -> Dataset:
    """The first n training rows in the draw's random order, in the units of all of them."""
    order = random_order(len(data.train), data.train.labels, data.draw.rng("training order"))
    return replace(data, train=data.train.take(order[:n]))


def _quiet_pseudo_inverse() -> warnings.catch_warnings:
    """Scaling warns of pseudo-inverses once for a whole curve, and not for each fit."""
    return warnings.catch_warnings(action="ignore", category=PseudoInverseWarning)


def _row(trial: Trial, settings: Settings) -> dict:
    metrics, train = dict(with_deviation(trial, settings)[0].metrics), trial.data.train
    noise = None if train.truth is None else trial.data.task.error(train.truth, train)
    row = {
        "n": metrics.pop("n_train"),
        "repeat": trial.data.draw.repeat,
        **{key: followed.value for key, followed in settings.followed.items()},
        **metrics,
        "train_noise": noise,
        "signal_train_mse": _signal_train_mse(trial),
    }
    truth = trial.data.test.truth
    if changes_target(settings.followed) and truth is not None and truth.ndim == 1:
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


def _table(rows: list[dict], excess: str) -> pd.DataFrame:
    first = dict.fromkeys(["n", "repeat", excess, *_PARTS_OF_RISK], math.nan)
    return pd.DataFrame([first | row for row in rows])
