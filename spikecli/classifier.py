"""Any of spikecli's methods as a scikit-learn classifier. It needs the `sklearn` extra."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from spikecli.data import Classification, Sample
from spikecli.data.labels import require_class_count
from spikecli.data.units import float64_tensor
from spikecli.scikit import SpikeEstimator, UnmaskedScore, checked_targets
from spikecli.study.scoring import interpolates
from spikecli.study.suspects import suspicion, training_signal


class SpikeClassifier(UnmaskedScore, ClassifierMixin, SpikeEstimator):
    """Fits one-hot targets, and predicts the class with the largest score.

    By default it interpolates them with a spiky Laplace kernel of the median bandwidth. The loss is
    the squared one, whose scores are not probabilities; `CalibratedClassifierCV` makes those from
    them. A network also takes the override "schedule.loss=cross_entropy", and its scores are then
    the softmax of its outputs.

    Args:
        kernel, bandwidth, spike, rho, gamma, activation, estimator, seed, device, overrides,
            module, random_state: as for `SpikeRegressor`.
        standardize: whether each input gets mean 0 and variance 1. Pass False for pixels.

    Attributes:
        classes_: the labels (classes,), of the type that they were given in.
        suspicion_: how wrong each training label looks (n,), or None if the fit cannot tell.
        model_: the fitted `Predictor`.
        details_: the fit's metrics, with the `rho`, `gamma` and `bandwidth` that were used.

    Example:
        >>> X, y = [[0.0], [1.0], [5.0], [6.0]], ["low", "low", "high", "high"]
        >>> SpikeClassifier(rho=0.1).fit(X, y).predict([[0.5], [7.0]]).tolist()
        ['low', 'high']
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # noqa: N803
        """Fit the model.

        Args:
            X: inputs, of shape (n, D): numbers, text, dates and missing cells, as in a file.
            y: labels, of shape (n,): text, whole numbers or booleans.
            sample_weight: of shape (n,). A row of weight w counts w times, with 1/w of the spike.

        Returns:
            This classifier.
        """
        frame, labels = self._frame(X, is_training=True), column_or_1d(checked_targets(y))
        is_known = ~pd.isna(labels)
        known = pd.Series(labels[is_known]).infer_objects().to_numpy()
        check_classification_targets(known)
        classes, numbers = np.unique(known), np.full(len(labels), np.nan)
        numbers[is_known] = classes.searchsorted(known)
        task = Classification(tuple(map(str, classes)))
        require_class_count(task.classes, "y")
        data, fit = self._fit(frame, numbers, sample_weight, task)
        self.classes_, self.suspicion_ = classes, None
        if (fitted := training_signal(fit, data, interpolates(fit.fitted, data))) is not None:
            one_hot = float64_tensor(numbers[:, None] == np.arange(len(classes)))
            signal, used = np.full(one_hot.shape, np.nan), frame.index.isin(data.train.rows.lines)
            others = ~used & is_known
            signal[used], signal[others] = fitted, fit.model.split(frame[others]).signal
            every_row = replace(data, train=Sample(torch.empty(len(frame), 0), one_hot))
            self.suspicion_ = suspicion(torch.from_numpy(signal), every_row)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Score each class.

        Args:
            X: inputs, of shape (m, D).

        Returns:
            Scores of shape (m, classes). For two classes, the second's less the first's, (m,).
        """
        scores = self._split(X).whole.numpy()
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Predict the classes.

        Args:
            X: inputs, of shape (m, D).

        Returns:
            The labels with the largest scores, of shape (m,).
        """
        winners = self._split(X).whole.numpy().argmax(axis=1)
        return self.classes_[winners]
