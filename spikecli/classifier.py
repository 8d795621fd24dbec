"""Any of spikecli's methods as a scikit-learn classifier. It needs the `sklearn` extra."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from spikecli.data import Classification
from spikecli.data.labels import require_class_count
from spikecli.scikit import SpikeEstimator, UnmaskedScore, checked_targets


class SpikeClassifier(UnmaskedScore, ClassifierMixin, SpikeEstimator):
    """Fits one-hot targets, and predicts the class with the largest score.

    By default it interpolates them with a learned kernel plus a spike. The loss is
    the squared one, and `predict_proba` calibrates its scores on left-out predictions. A network
    also takes the override "schedule.loss=cross_entropy", and its scores are then the softmax of
    its outputs.

    Args:
        kernel, bandwidth, spike, rho, gamma, activation, estimator: as for `SpikeRegressor`.
        seed, device, overrides, module, random_state: likewise.
        standardize: whether each input gets mean 0 and variance 1. Pass False for pixels.

    Attributes:
        classes_: the labels (classes,), of the type that they were given in.
        suspicion_, likely_wrong_: as for `SpikeRegressor`.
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
        self._fit(frame, numbers, sample_weight, task)
        self.classes_ = classes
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

    def predict_proba(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Give each class its probability.

        They come from the signal part. So at a training input, where `predict` repeats the label,
        another class may be the likeliest.

        Args:
            X: inputs, of shape (m, D).

        Returns:
            Probabilities of shape (m, classes), in the order of `classes_`.
        """
        rows = self._new_rows(X)
        return self.model_.probabilities(rows).numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Predict the classes.

        Args:
            X: inputs, of shape (m, D).

        Returns:
            The labels with the largest scores, of shape (m,).
        """
        winners = self._split(X).whole.numpy().argmax(axis=1)
        return self.classes_[winners]
