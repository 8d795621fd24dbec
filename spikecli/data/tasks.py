"""What is predicted. A task owns the coding of its targets and the names of its metrics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import InputError, warn
from spikecli.core.model import Split
from spikecli.core.parts import Part
from spikecli.core.scales import column_norms, units_of
from spikecli.data.labels import in_order, require_class_count
from spikecli.data.names import listed
from spikecli.data.sample import Answers, Rows, Sample

Errors = dict[str, float | None]
Columns = dict[str, np.ndarray | None]
#: How sure predictions are, by name and in their shape: `probability`, or `std`, `lower`, `upper`.
Uncertainty = Mapping[str, Tensor]

# The sizes of targets whose squared errors float64 can hold.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 1e-150, 1e150
# As in scikit-learn, so that a class which the training rows lack leaves the log loss finite.
_LEAST_PROBABILITY = torch.finfo(torch.float64).eps
PROBABILITY_ERRORS = ("log_loss", "brier")


class Measures(NamedTuple):
    """The names of a task's errors: on the training rows, on the test rows, and over the best."""

    train: str
    test: str
    excess: str

    def headline(self, knows_truth: bool) -> str:
        """The one that sums up a fit. The excess is known for synthetic data only."""
        return self.excess if knows_truth else self.test


class Task(Part, ABC):
    """`Regression` or `Classification`. Predictions have the shape of a `Sample`'s `y`.

    Example:
        >>> Classification().measures.test, Regression().measures.test
        ('test_error', 'test_mse')
    """

    measures: ClassVar[Measures]
    #: The name of the test error of the best constant on the training rows.
    baseline: ClassVar[str]

    @abstractmethod
    def sample(self, rows: Rows) -> Sample:
        """Rows that have answers, with those coded as `y`."""

    @abstractmethod
    def error(self, predictions: Tensor, sample: Sample) -> float | None:
        """The error against the sample's own targets, or None if it is empty."""

    @abstractmethod
    def excess(self, predictions: Tensor, sample: Sample) -> float | None:
        """The error above that of the best possible rule, or None where that is not known."""

    @abstractmethod
    def signal_errors(self, signal: Tensor, test: Sample) -> Errors:
        """The errors of a fit's signal part, from its values at the test points."""

    @abstractmethod
    def columns(
        self, answers: Answers | None, parts: Split, std: Tensor | None = None, **further: Tensor
    ) -> Columns:
        """The columns of predictions.csv that follow the inputs, with any `Uncertainty`."""

    @abstractmethod
    def curves(self, values: Tensor) -> dict[str, Tensor]:
        """The series (m,) that a plot can show of these values. A lone target's name is ""."""

    def require_deviation(self) -> None:
        """Refuse labels that have no standard deviation."""

    def named_errors(self, name: str, predictions: Tensor, sample: Sample) -> Errors:
        """`error` as the metric `name`, with any metrics that break it down."""
        return {name: self.error(predictions, sample)}

    def errors(self, fitted: Tensor, train: Sample, predictions: Tensor, test: Sample) -> Errors:
        """The three `measures`, from the predictions at the training and at the test rows."""
        return (
            dict.fromkeys(self.measures)
            | self.named_errors(self.measures.train, fitted, train)
            | self.named_errors(self.measures.test, predictions, test)
            | {self.measures.excess: self.excess(predictions, test)}
            | self._unseen_errors(predictions, test)
        )

    def _unseen_errors(self, predictions: Tensor, test: Sample) -> Errors:
        """Where test rows repeat training rows: their count, and the error on the others."""
        if test.is_seen is None:
            return {}
        unseen = np.flatnonzero(~test.is_seen)
        error = self.error(predictions[unseen], test.take(unseen))
        return {"seen_test_rows": len(test) - len(unseen), f"unseen_{self.measures.test}": error}

    def baselines(self, train: Sample, test: Sample) -> Errors:
        """The errors that put a fit's into perspective, and that depend on the data alone."""
        return {}

    def further_errors(self, predictions: Tensor, test: Sample) -> Errors:
        """Other customary measures of the test error, which no experiment compares."""
        return {}


@dataclass(frozen=True)
class Regression(Task):
    """Numbers, measured by the mean squared error. With several targets, that is their mean.

    Args:
        targets: the names of the k columns of targets (m, k); empty for a vector (m,).

    Example:
        >>> sample = Sample(torch.zeros(1, 1), torch.tensor([[1.0, 3.0]]))
        >>> Regression(("power", "heat")).named_errors("test_mse", torch.zeros(1, 2), sample)
        {'test_mse': 5.0, 'power.test_mse': 1.0, 'heat.test_mse': 9.0}
    """

    targets: tuple[str, ...] = ()

    measures = Measures("train_mse", "test_mse", "excess_risk")
    baseline = "baseline_mse"

    def sample(self, rows: Rows) -> Sample:
        assert isinstance(rows.y, Tensor)
        return rows.labelled(rows.y)

    def error(self, predictions: Tensor, sample: Sample) -> float | None:
        return mean_square_error(predictions, sample.y)

    def excess(self, predictions: Tensor, sample: Sample) -> float | None:
        """E(f − f*)². Test error minus σ² would be noisy, and could be negative."""
        return mean_square_error(predictions, sample.truth)

    def named_errors(self, name: str, predictions: Tensor, sample: Sample) -> Errors:
        each = {
            f"{target}.{name}": mean_square_error(predictions[:, column], sample.y[:, column])
            for column, target in enumerate(self.targets)
        }
        return super().named_errors(name, predictions, sample) | each

    def signal_errors(self, signal: Tensor, test: Sample) -> Errors:
        return {"signal_excess_risk": self.excess(signal, test)}

    def baselines(self, train: Sample, test: Sample) -> Errors:
        return self.named_errors(self.baseline, _mean(train.y).expand_as(test.y), test)

    def further_errors(self, predictions: Tensor, test: Sample) -> Errors:
        """RMSE, mean absolute error, and R² = 1 − MSE/Var(y), which a constant target lacks."""
        names = ("test_rmse", "test_mae", "test_r2")
        if not len(test):
            return dict.fromkeys(names)
        y = as_columns(test.y)
        misses = as_columns(predictions) - y
        missed, varies = column_norms(misses), y.amin(dim=0) < y.amax(dim=0)
        r2 = (1 - (missed / column_norms(y - _mean(y))).square()).where(varies, math.nan)
        values = (missed / math.sqrt(len(y)), _mean(misses.abs()), r2)
        return self.by_target(dict(zip(names, values, strict=True)))

    def by_target(self, metrics: dict[str, Tensor]) -> Errors:
        """From values (k,), each metric's mean, and `<target>.<name>` for several. NaN is None."""
        found = {}
        for name, values in metrics.items():
            found[name] = values.mean()
            found |= {f"{target}.{name}": values[at] for at, target in enumerate(self.targets)}
        return {name: None if value.isnan() else float(value) for name, value in found.items()}

    def columns(
        self, answers: Answers | None, parts: Split, std: Tensor | None = None, **further: Tensor
    ) -> Columns:
        roles = {"y": answers, "prediction": parts.whole, **parts._asdict()}
        roles |= further if std is None else {"std": std, **further}
        arrays = {role: None if v is None else np.asarray(v) for role, v in roles.items()}
        if not self.targets:
            return arrays
        return {
            f"{role}_{target}": None if values is None else values[:, column]
            for column, target in enumerate(self.targets)
            for role, values in arrays.items()
        }

    def curves(self, values: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.targets, values.T, strict=True)) if self.targets else {"": values}


@dataclass(frozen=True)
class Classification(Task):
    """Classes, fitted as one-hot targets. The largest score wins, and the first among equals.

    Args:
        classes: the labels, as text, in the order of the columns of targets and scores. A source
            of data fills them in from its training rows.

    Example:
        >>> task = Classification(("cat", "dog"))
        >>> task.encode(np.array(["dog", "fox"])).tolist()
        [[0.0, 1.0], [0.0, 0.0]]
        >>> task.decode(torch.tensor([[0.7, 0.2]])).tolist()
        ['cat']
    """

    classes: tuple[str, ...] = ()

    measures = Measures("train_error", "test_error", "excess_error")
    baseline = "baseline_error"

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """The task of these training labels (n,)."""
        classes = in_order(labels)
        require_class_count(classes, "The sample of training rows")
        return cls(classes)

    def encode(self, labels: np.ndarray) -> Tensor:
        """Labels (m,) as one-hot rows (m, classes). An unknown label gives a row of zeros."""
        codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
        return torch.from_numpy(codes[:, None] == np.arange(len(self.classes))).double()

    def decode(self, scores: Tensor) -> np.ndarray:
        """The winning labels (m,) of scores (m, classes)."""
        return np.array(self.classes, dtype=object)[scores.argmax(dim=1).numpy(force=True)]

    def sample(self, rows: Rows) -> Sample:
        assert isinstance(rows.y, np.ndarray)
        y = self.encode(rows.y)
        if len(unseen := rows.y[~y.any(dim=1).numpy()]):
            warn(
                f"No training row has the class {listed(in_order(unseen))}, so {len(unseen):,} of "
                f"the {len(y):,} test rows count as errors whatever is predicted."
            )
        return rows.labelled(y, rows.y)

    def error(self, predictions: Tensor, sample: Sample) -> float | None:
        return float((1 - _at_winner(sample.y, predictions)).mean()) if len(sample) else None

    def excess(self, predictions: Tensor, sample: Sample) -> float | None:
        """E[max P(class | x) − P(predicted class | x)]: the error less the Bayes error."""
        if sample.truth is None or not len(sample):
            return None
        return float((sample.truth.amax(dim=1) - _at_winner(sample.truth, predictions)).mean())

    def signal_errors(self, signal: Tensor, test: Sample) -> Errors:
        return {
            "signal_test_error": self.error(signal, test),
            "signal_excess_error": self.excess(signal, test),
        }

    def baselines(self, train: Sample, test: Sample) -> Errors:
        commonest = train.y.sum(dim=0).expand(len(test), -1)
        bayes = None if test.truth is None else float((1 - test.truth.amax(dim=1)).mean())
        return {self.baseline: self.error(commonest, test), "bayes_error": bayes}

    def probability_errors(self, probabilities: Tensor, test: Sample) -> Errors:
        """`log_loss`, the mean of −ln P(label), and `brier`, that of ‖P − one-hot label‖²."""
        if not len(test):
            return dict.fromkeys(PROBABILITY_ERRORS)
        of_label = (probabilities * test.y).sum(dim=1).clamp(min=_LEAST_PROBABILITY)
        is_unknown = 1 - test.y.sum(dim=1)
        losses = -of_label.log(), (probabilities - test.y).square().sum(dim=1) + is_unknown
        return {
            name: float(loss.mean()) for name, loss in zip(PROBABILITY_ERRORS, losses, strict=True)
        }

    def require_deviation(self) -> None:
        raise InputError(
            "The predictive deviation (std) is that of a number, so task=classify has none. The "
            "probabilities of the classes, which every fit gives, tell how sure it is."
        )

    def columns(
        self, answers: Answers | None, parts: Split, std: Tensor | None = None, **further: Tensor
    ) -> Columns:
        return {
            "y": None if answers is None else np.asarray(answers),
            "prediction": self.decode(parts.whole),
            "signal_prediction": self.decode(parts.signal),
            **{
                f"{role}_{label}": column
                for role, values in {"score": parts.whole, **further}.items()
                for label, column in zip(self.classes, values.numpy().T, strict=True)
            },
        }

    def curves(self, values: Tensor) -> dict[str, Tensor]:
        """Two classes have one curve, whose sign decides. More have none."""
        if len(self.classes) != 2:
            return {}
        first, second = self.classes
        return {f"score({second}) − score({first})": values[:, 1] - values[:, 0]}


MEASURES = (Regression.measures, Classification.measures)


def measures_with(name: str) -> Measures:
    """The measures of the task that has one of this name, such as a stored result's `measure`."""
    return next(measures for measures in MEASURES if name in measures)


def mean_square_error(prediction: Tensor, reference: Tensor | None) -> float | None:
    """None where there is nothing to compare with, and NaN where float64 cannot hold the square."""
    if reference is None or not len(reference):
        return None
    misses = (prediction - reference).ravel()
    unit = float(units_of(misses))
    error = float((misses / unit).square().mean()) * unit * unit
    is_lost = math.isinf(error) or (error < torch.finfo(torch.float64).tiny and misses.any())
    if is_lost and not _is_squarable(reference):
        warn(
            "The targets are so large or so small that float64 cannot hold their squared errors, "
            "which are left empty. The fit and its predictions stand. Give them in other units."
        )
        return math.nan
    return error


def require_squarable(targets: Tensor) -> None:
    """Refuse targets whose squared errors float64 cannot hold, where those are the whole result."""
    if not _is_squarable(targets):
        raise InputError(
            "The targets are so large or so small that float64 cannot hold their squared errors, "
            "which this experiment compares. Give them in other units."
        )


def _mean(columns: Tensor) -> Tensor:
    """The mean of each column, whose sum may be beyond float64's range."""
    units = units_of(columns)
    return units * (columns / units).mean(dim=0)


def _is_squarable(targets: Tensor) -> bool:
    size = float(targets.abs().max())
    return size == 0 or _LEAST_SQUARABLE < size < _MOST_SQUARABLE


def _at_winner(values: Tensor, scores: Tensor) -> Tensor:
    """Each row's entry of `values` (m, classes) in the class with the largest score."""
    return values.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0]
