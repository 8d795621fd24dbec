"""Any of spikecli's methods as a scikit-learn regressor. It needs the `sklearn` extra."""

from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from spikecli.data import Regression
from spikecli.data.conformal import DEFAULT_LEVEL
from spikecli.scikit import SpikeEstimator, UnmaskedScore, checked_targets

_Pair = tuple[np.ndarray, np.ndarray]


class SpikeRegressor(UnmaskedScore, MultiOutputMixin, RegressorMixin, SpikeEstimator):
    """By default, the interpolant of a learned kernel plus a spike, with `rho` and `gamma` tuned.

    Several targets share one solve. The arguments mean what the command line's keys mean, and None
    leaves a key at its default.

    Args:
        kernel: an option of `kernel`, or a `Kernel`, which is the smooth part.
        bandwidth: `kernel.bandwidth`: a number, "auto" or "median".
        spike: adds a spike to the kernel, or replaces its own.
        rho: the spike's height, or the ridge.
        gamma: the spike's bandwidth.
        activation: chooses a network.
        estimator: such as "ridge" or "nearest".
        standardize: whether inputs and targets get mean 0 and variance 1 for the fit.
        seed: fixes a network's initial weights.
        device: "auto", "cpu" or "cuda".
        overrides: any other keys, as in `["kernel.nu=2.5"]`.
        module: `estimator.module`: a `torch.nn.Module`, its class, a function that returns one, or
            a name.
        random_state: takes the place of `seed`, as scikit-learn's ensembles set it.

    Attributes:
        suspicion_: how wrong each training label looks (n,), or None if the fit cannot tell. It is
            NaN for a row that was not fitted.
        likely_wrong_: which of them (n,) are estimated to be wrong, or None likewise.
        model_: the fitted `Predictor`.
        details_: the fit's metrics, with the `rho` and `gamma` that were used.

    Example:
        >>> X, y = [[0.0], [1.0], [2.0]], [[5.0, 1.0], [7.0, 2.0], [6.0, 3.0]]
        >>> SpikeRegressor(bandwidth=2, rho=1).fit(X, y).predict([[1.0]]).round(6).tolist()
        [[7.0, 2.0]]
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # noqa: N803
        """Fit the model.

        Args:
            X: inputs, of shape (n, D): numbers, text, dates and missing cells, as in a file.
            y: targets, of shape (n,) or (n, k). One column counts as a vector, with a warning.
            sample_weight: of shape (n,). A row of weight w counts w times, with 1/w of the spike.

        Returns:
            This regressor.
        """
        self._fit(self._frame(X, is_training=True), checked_targets(y), sample_weight, Regression())
        return self

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> np.ndarray: ...  # noqa: N803

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> _Pair: ...  # noqa: N803

    def predict(self, X: ArrayLike, return_std: bool = False) -> np.ndarray | _Pair:  # noqa: N803
        """Predict the targets.

        Args:
            X: inputs, of shape (m, D).
            return_std: whether to give the standard deviation of a new label of the mean weight.

        Returns:
            Predictions, of shape (m,) or (m, k), and with `return_std` deviations of that shape.
        """
        rows = self._new_rows(X)
        if not return_std:
            return self.model_.predict(rows).numpy()
        predictions, std = self.model_.predict(rows, return_std=True)
        return predictions.numpy(), std.numpy()

    def predict_interval(self, X: ArrayLike, level: float = DEFAULT_LEVEL) -> _Pair:  # noqa: N803
        """Bound new labels, by conformal prediction from the left-out residuals.

        Args:
            X: inputs, of shape (m, D).
            level: the share of new labels, of the mean weight, that the bounds should hold.

        Returns:
            The lower and the upper bounds, each of shape (m,) or (m, k).
        """
        rows = self._new_rows(X)
        lower, upper = self.model_.interval(rows, level)
        return lower.numpy(), upper.numpy()
