"""How well a fit does, in the user's units."""

import math
import time
from typing import NamedTuple

from torch import Tensor

from spikecli.core.errors import NumericalError, warn
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.data import Dataset
from spikecli.methods import Fit
from spikecli.solvers import System

INTERPOLATION_TOLERANCE = 1e-3
ERRORS = ("train_mse", "test_mse", "excess_risk")


class Score(NamedTuple):
    """A fit's metrics, and its predictions at the test points."""

    metrics: dict[str, Scalar]
    predictions: Split


def score(fit: Fit, data: Dataset) -> Score:
    """Train and test error, and the excess risk E(f − f*)².

    The excess risk is measured against f*. Test error minus σ² is noisy, and can be negative.
    """
    start = time.perf_counter()
    predictions = fit.model.split(data.test.inputs)
    predict_seconds = time.perf_counter() - start
    if not (predictions.whole.isfinite().all() and fit.fitted.isfinite().all()):
        raise NumericalError("The fitted model predicts NaN or infinity.")
    metrics: dict[str, Scalar] = {
        "train_mse": mean_square_error(fit.fitted, data.train.y),
        "test_mse": mean_square_error(predictions.whole, data.test.y),
        "excess_risk": mean_square_error(predictions.whole, data.test.truth),
        "signal_excess_risk": mean_square_error(predictions.signal, data.test.truth),
        "interpolates": interpolates(fit.fitted, data),
        **dict.fromkeys(["rkhs_norm", "rho", "gamma", "solver", "residual"]),
        **fit.details,
        "n_train": len(data.train),
        "fit_seconds": fit.seconds,
        "predict_seconds": predict_seconds,
    }
    return Score(metrics, predictions)


def mean_square_error(prediction: Tensor, reference: Tensor | None) -> float | None:
    """None where there is nothing to compare with."""
    if reference is None or not len(reference):
        return None
    return float((prediction - reference).square().mean())


def interpolates(fitted: Tensor, data: Dataset) -> bool:
    """Whether the train RMSE is below 1e-3 of the targets' standard deviation.

    Their RMS would let any fit pass on targets with a large offset, so it serves only for
    constant ones. A fit that falls short only because equal inputs have different targets gets a
    warning.
    """
    y = data.train.y
    error = float((fitted - y).square().mean())
    spread = y if y.min() == y.max() else y - y.mean()
    if error <= INTERPOLATION_TOLERANCE**2 * float(spread.square().mean()):
        return True
    system = System.merge(data.x_train, y)
    least = float((system.y[system.rows] - y).square().mean())
    if math.isclose(error, least, rel_tol=INTERPOLATION_TOLERANCE):
        warn(
            "The fit does not interpolate, because equal inputs have different targets and no "
            "spike separates them. It fits their means, which gives the least possible train MSE."
        )
    return False
