"""What overfitting costs beside the best ridge regression, and the width that makes it small."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spikecli.data import Dataset, Sample
from spikecli.kernels import Kernel
from spikecli.operators import product_of
from spikecli.solvers import Spectrum, System

# In units of the kernel matrix's mean diagonal, 16 to a decade.
_RIDGES = torch.logspace(-8, 6, 14 * 16 + 1, dtype=torch.float64)


def expected_error(predictions: Tensor, test: Sample) -> Tensor:
    """The test MSE of predictions (…, m). Where f* is known, its mean over the labels' noise."""
    if test.truth is None or test.noise_variance is None:
        return (predictions - test.y).square().mean(dim=-1)
    return (predictions - test.truth).square().mean(dim=-1) + test.noise_variance.mean()


def best_ridge_error(kernel: Kernel, data: Dataset) -> float:
    """The least `expected_error` of ridge regression with this kernel.

    The ridge is chosen on the test points, so this is a yardstick and not a method.
    """
    system = System.of(data)
    spectrum, root = Spectrum.of(system, kernel), system.root_counts[:, None]
    ridges = spectrum.values.sum() / system.n * _RIDGES
    coefficients = root * spectrum.ridge_path(root * system.targets, ridges)[0]
    predictions = product_of(kernel, data.x_test, system.x, coefficients)
    return float(expected_error(data.units.decode_target(predictions.T), data.test).min())


def least_width(widths: ArrayLike, shortfalls: ArrayLike, tolerance: float) -> float | None:
    """The width from which on the shortfall stays within the tolerance, or None if it never does.

    `widths` increase. Between two of them the shortfall is taken as linear in 1/width, as a
    finite network's extra risk is. The answer is never below the first width.
    """
    width, excess = np.asarray(widths, float), np.asarray(shortfalls, float) - tolerance
    (failing,) = np.nonzero(~(excess <= 0))
    if not len(failing):
        return float(width[0])
    if (last := failing[-1]) == len(width) - 1:
        return None
    pair = [last + 1, last]
    return float(1 / np.interp(0, excess[pair], 1 / width[pair]))
