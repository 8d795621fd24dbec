"""Which training labels look wrong: those that the signal part does not explain.

A thin spike of height ρ adds ρ·cᵢ at the training point i, and that is the residual of ridge
regression there. So ‖yᵢ − signal(xᵢ)‖ ranks the labels by their spike coefficients.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.data import Dataset
from spikecli.methods import Fit
from spikecli.solvers import KernelMachine, System

# Fitted values this near to one-hot targets differ from them by the solver's tolerance alone.
_SOLVED = 1e-3


def training_signal(fit: Fit, data: Dataset, interpolates: bool) -> Tensor | None:
    """The signal part (n, k) at the training rows, or None if it explains every label.

    For a kernel machine it is the fitted values less the spike part, which is the cheaper to sum.
    """
    model = fit.model.model
    if isinstance(model, KernelMachine) and model.kernel.spike_part() is not None:
        spikes = model.spike_at_centres.cpu()
        system = System.merge(data.x_train, data.train.y, data.train.weights)
        # An interpolant's residual can outweigh a low spike, so its exact values stand in.
        means = system.y[system.rows]
        fitted = means if (fit.fitted - means).abs().max() < _SOLVED else fit.fitted
        return fitted - data.units.decode_difference(spikes[system.rows])
    is_neural = not isinstance(model, KernelMachine) or model.spiky_features
    if is_neural and fit.details.get("rho"):
        return data.units.decode_target(model.split(data.x_train).signal)
    is_local = "solver" not in fit.details  # Such a rule repeats the labels of equal inputs.
    return None if interpolates or is_local else fit.fitted


def suspicion(signal: Tensor, data: Dataset) -> np.ndarray:
    """‖yᵢ − signal(xᵢ)‖, of shape (n,)."""
    return (data.train.y - signal).norm(dim=1).numpy()


def rival_scores(signal: Tensor, data: Dataset) -> Tensor:
    """The signal's scores (n, classes), with each row's own class ruled out.

    The signal was fitted to that label too, and with a low spike it would always repeat it.
    """
    return signal.masked_fill(data.train.y.bool(), -torch.inf)


def flip_auc(fit: Fit, data: Dataset, interpolates: bool) -> float | None:
    """The chance that a flipped label is more suspect than a clean one, with ties counted half.

    It is None unless some labels are known to be flipped, and others to be clean.
    """
    if (is_flipped := data.train.is_flipped) is None:
        return None
    flipped, clean = int(is_flipped.sum()), int((~is_flipped).sum())
    if not (flipped and clean) or (signal := training_signal(fit, data, interpolates)) is None:
        return None
    ranks = pd.Series(suspicion(signal, data)).rank().to_numpy()
    return float(ranks[is_flipped].sum() - flipped * (flipped + 1) / 2) / (flipped * clean)
