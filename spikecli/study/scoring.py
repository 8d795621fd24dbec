"""How well a fit does, in the user's units."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import NumericalError, note, warn
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.core.scales import units_of
from spikecli.data import Classification, Dataset
from spikecli.methods import Fit
from spikecli.solvers import System
from spikecli.study.assessment import assess
from spikecli.study.suspects import flip_auc

INTERPOLATION_TOLERANCE = 1e-3
# On fewer test rows, a constant often wins by chance.
_LEAST_TEST_ROWS = 10


class Scores(NamedTuple):
    """A trial's metrics and history, which are small enough to keep for every repeat."""

    metrics: dict[str, Scalar]
    history: pd.DataFrame | None


class Trial(NamedTuple):
    """One draw's data, the fit on them, its metrics, and its predictions at the test points."""

    data: Dataset
    fit: Fit
    metrics: dict[str, Scalar]
    predictions: Split

    @property
    def history(self) -> pd.DataFrame | None:
        return self.fit.history

    @property
    def scores(self) -> Scores:
        return Scores(self.metrics, self.history)


def score(fit: Fit, data: Dataset) -> Trial:
    """The errors of the data's task, whether the fit interpolates, and the fit's own details."""
    start = time.perf_counter()
    predictions = fit.model.split(data.test.inputs)
    predict_seconds = time.perf_counter() - start
    if not (predictions.whole.isfinite().all() and fit.fitted.isfinite().all()):
        raise NumericalError("The fitted model predicts NaN or infinity.")
    task, is_exact = data.task, interpolates(fit.fitted, data)
    of_classes: dict[str, Scalar] = {}
    if isinstance(task, Classification):
        model, suspects, facts = assess(fit, data)
        of_classes |= task.probability_errors(model.probabilities_of(predictions.signal), data.test)
        of_classes |= {"flip_auc": flip_auc(suspects, data.train), **facts}
    metrics: dict[str, Scalar] = {
        **data.errors(fit.fitted, predictions.whole),
        **task.signal_errors(predictions.signal, data.test),
        **task.baselines(data.train, data.test),
        **task.further_errors(predictions.whole, data.test),
        **of_classes,
        "interpolates": is_exact,
        "substitute": False,
        **dict.fromkeys(["rkhs_norm", "rho", "gamma", "solver", "residual"]),
        **fit.details,
        "n_train": len(data.train),
        "fit_seconds": fit.seconds,
        "predict_seconds": predict_seconds,
    }
    return Trial(data, fit, metrics, predictions)


def warn_unless_better(metrics: Mapping[str, Scalar], data: Dataset) -> None:
    """Name each target on whose test rows a constant does as well as the fit with these metrics.

    Data whose f* is known get no warning: there a fit may overfit on purpose, or f* may be 0, and
    the excess error tells the rest.
    """
    if data.test.truth is not None or len(data.test) < _LEAST_TEST_ROWS:
        return
    task, targets = data.task, data.units.target_names
    constant = "the commonest class" if isinstance(task, Classification) else "the training mean"
    for target in targets:
        prefix = f"{target}." if len(targets) > 1 else ""
        names = prefix + task.measures.test, prefix + task.baseline
        ours, baseline = (metrics.get(name) for name in names)
        if isinstance(ours, float) and isinstance(baseline, float) and 0 < ours >= baseline:
            warn(
                f"The fit predicts {target} no better than {constant} does: on {len(data.test):,} "
                f"test rows {names[0]} is {ours:.4g}, and {names[1]} is {baseline:.4g}. Either the "
                "inputs say little about it, or the settings do not suit these data."
            )


def interpolates(fitted: Tensor, data: Dataset) -> bool:
    """Whether each target's train RMSE is below 1e-3 of its standard deviation.

    Its RMS would let any fit pass on a target with a large offset, so that serves only for a
    constant one. The one-hot columns of classes count together. A fit that falls short only
    because equal inputs have different targets gets a note.
    """
    units = units_of(data.train.y)
    y = as_columns(data.train.y / units)
    errors = (as_columns(fitted / units) - y).square().mean(dim=0)
    spreads = torch.where(y.amin(dim=0) == y.amax(dim=0), y, y - y.mean(dim=0)).square().mean(dim=0)
    if isinstance(data.task, Classification):
        errors, spreads = errors.mean(), spreads.mean()
    if (errors <= INTERPOLATION_TOLERANCE**2 * spreads).all():
        return True
    if fits_means(fitted, data):
        note(
            "The fit does not interpolate, because equal inputs have different targets and no "
            "spike separates them. It fits their means, which gives the least possible train MSE."
        )
    return False


def fits_means(fitted: Tensor, data: Dataset) -> bool:
    """Whether the train error is just what equal inputs with different targets force on any fit."""
    units = units_of(data.train.y)
    y = as_columns(data.train.y / units)
    system = System.merge(data.x_train, y, data.train.weights)
    fits = as_columns(fitted / units), system.y[system.rows]
    error, least = (float((values - y).square().mean()) for values in fits)
    return math.isclose(error, least, rel_tol=INTERPOLATION_TOLERANCE)
