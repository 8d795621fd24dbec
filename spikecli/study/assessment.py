"""A fit's left-out predictions, made once, and all that comes of them.

They calibrate the model's probabilities or intervals, and rank the training labels.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import SpikeError, note
from spikecli.core.result import Scalar
from spikecli.data import Classification, Dataset, Predictor
from spikecli.data.conformal import Conformal
from spikecli.data.probabilities import Link
from spikecli.methods import Fit
from spikecli.solvers.left_out import by_folds, left_out
from spikecli.study.suspects import Suspects, among_classes, among_numbers

# A signal this near to the labels, in the model's units, repeats them.
_REPEATS = 1e-3


class Assessment(NamedTuple):
    """The calibrated model, the suspects if the fit can tell any, and the metrics of both."""

    model: Predictor
    suspects: Suspects | None
    metrics: dict[str, Scalar]


# The scores, the measures and the tables of one fit all need it.
_known: WeakKeyDictionary[Fit, Assessment] = WeakKeyDictionary()


def assess(fit: Fit, data: Dataset) -> Assessment:
    """Calibrate a fit on its left-out predictions, and rank its training labels by them.

    A trained network has none. It stays as it is, and its signal at the training rows ranks them.

    Args:
        fit: what a method made of the data.
        data: its training rows are used, and no others.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.kernels import Laplace
        >>> from spikecli.methods import KernelMethod
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=50, n_test=5).load(Draw())
        >>> assess(KernelMethod(Laplace()).fit(data), data).metrics["left_out"]
        'exact'
    """
    if fit not in _known:
        _known[fit] = _assessment(fit, data)
    return _known[fit]


def _assessment(fit: Fit, data: Dataset) -> Assessment:
    metrics: dict[str, Scalar] = dict.fromkeys(["wrong_labels", "left_out", "left_out_error"])
    model, train, y = fit.model, data.train, as_columns(data.y_train).double()
    weights = y.new_ones(len(y)) if train.weights is None else train.weights / train.weights.mean()
    if fit.refit is None:
        signal = held = _training_signal(fit, data)
    else:
        is_forecast = fit.refit.system.times is not None
        try:
            found = left_out(model.model, fit.refit)
            # A forecast is harder than a gap among later and earlier rows.
            held = by_folds(fit.refit, every_row=False) if is_forecast else found.predictions
        except SpikeError as error:
            note(f"No row can be left out, so the fit is not calibrated. {error}")
            return Assessment(model, None, metrics)
        signal, held = found.predictions.cpu(), held.cpu()
        metrics |= {"left_out": found.method, "left_out_error": found.error}
    if signal is None or held is None or not signal.isfinite().all():
        return Assessment(model, None, metrics)

    calibration: Link | Conformal
    if isinstance(data.task, Classification):
        is_held = held.isfinite().all(dim=1)
        calibration = Link.fit(held[is_held], y[is_held], weights[is_held])
        suspects = among_classes(signal, y, weights)
    else:
        x, roots = data.x_train.double(), weights.sqrt()[:, None]
        keys = np.arange(len(y)) if train.groups is None else train.groups
        groups = torch.from_numpy(np.unique(keys, return_inverse=True)[1])
        calibration = Conformal.of(x, held, roots * (y - held), groups)
        suspects = among_numbers(signal, y, calibration.training_scales(x, signal, groups) / roots)
        suggested = data.units.decode_target(shaped_like(signal, data.y_train))
        suspects = suspects._replace(suggested=as_columns(suggested))
    metrics["wrong_labels"] = int(suspects.is_wrong.sum())
    model = model.replace(calibration=calibration) if fit.refit else model
    return Assessment(model, suspects, metrics)


def _training_signal(fit: Fit, data: Dataset) -> Tensor | None:
    """The signal part (n, k) at the training rows, or None if it only repeats their labels."""
    if fit.details.get("rho"):
        signal = fit.model.model.split(data.x_train).signal
    else:
        signal = data.units.encode_target(fit.fitted)
    return as_columns(signal) if (signal - data.y_train).square().mean() > _REPEATS**2 else None
