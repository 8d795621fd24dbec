"""`estimator=min_norm_relu`: the interpolating ReLU network of least norm, on one input."""

import math
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError
from spikecli.data import Classification, Dataset, Predictor, Source, Synthetic
from spikecli.methods.base import Fit, Method, Scalar
from spikecli.solvers import System
from spikecli.solvers.left_out import Refit
from spikecli.solvers.relu_spline import ReluSpline


@dataclass(frozen=True)
class MinNormRelu(Method):
    """The interpolant Σ aⱼ·(wⱼx + bⱼ)₊ + a₀x + b₀ with the least Σ aⱼ² + wⱼ² + bⱼ², of any width.

    The biases count, as for Boursier and Flammarion (2023) and Joshi, Vardi and Srebro (2024). So
    the fit depends on the origin and the unit of x. Each target or class has its own network.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import Ball, GaussianNoise, Linear
        >>> data = Synthetic(Ball(1), Linear(), GaussianNoise(), n=50, n_test=5).load(Draw())
        >>> MinNormRelu().fit(data).model.predict(data.train.inputs).allclose(data.train.y)
        True
    """

    takes_weights = True

    def check(self, source: Source) -> None:
        if isinstance(source, Synthetic):
            _require_one_input(len(source.domain.centre))

    def fit(self, data: Dataset) -> Fit:
        start = time.perf_counter()
        _require_one_input(data.x_train.shape[1])
        system = System.of(data)
        spline = _spline(system)
        table = _neuron_table(spline, data)
        details: dict[str, Scalar] = {
            "neurons": len(table),
            "weight_norm": math.hypot(*np.linalg.norm(table[["a", "w", "b"]], axis=0)),
        }
        fitted = data.units.decode_target(spline.predict(data.x_train))
        model, seconds = Predictor(spline, data.units), time.perf_counter() - start
        tables = {"neurons": table} if len(table) else {}
        return Fit(model, fitted, seconds, details, refit=Refit(system, _spline), tables=tables)


def _spline(system: System) -> ReluSpline:
    return ReluSpline.of(system.x[:, 0], system.y)


def _neuron_table(spline: ReluSpline, data: Dataset) -> pd.DataFrame:
    """The hidden units a·(w·x + b)₊ in the model's units, balanced so that a² = w² + b²."""
    task, tables = data.task, []
    names = task.classes if isinstance(task, Classification) else data.units.target_names
    for target, name in enumerate(names):
        kinks, changes = spline.kinks(target)
        w = np.sqrt(np.abs(changes) / np.hypot(1, kinks))
        columns = {"target": name, "kink": kinks, "a": changes / w, "w": w, "b": -w * kinks}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _require_one_input(coordinates: int) -> None:
    if coordinates != 1:
        raise InputError(
            f"estimator=min_norm_relu is exact on one input only, and these data have "
            f"{coordinates:,} coordinates. The default, dataset=sphere d=1, is the circle in the "
            "plane. Choose dataset=ball d=1, which is the interval [−1, 1], or one numeric column "
            "of a file. estimator=network trains a network on any data."
        )
