"""What every method that trains by a `Schedule` shares: its checks, its history and its `Fit`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.model import Model
from spikecli.data import Classification, Dataset, Predictor, Source, Task
from spikecli.methods.base import Fit, Method, Scalar, warn_of_offset
from spikecli.networks import Job, Schedule, Trained
from spikecli.networks.movement import optional
from spikecli.networks.trainer import M

# SGD on pure noise can end somewhat above its starting error, but not this many times.
_UNSETTLED = 10
# Weights may make the training set at most this many times as long.
_MOST_REPEATS = 100

#: Further columns of a history, from the model at a recorded epoch.
Probe = Callable[[Model], Mapping[str, float]]


def check_schedule(schedule: Schedule, source: Source) -> None:
    """Refuse a loss that does not suit the source's task, where the source tells it."""
    if isinstance(task := getattr(source, "task", None), Task):
        _require_suited(schedule, task)


def _require_suited(schedule: Schedule, task: Task) -> None:
    if schedule.loss == "cross_entropy" and not isinstance(task, Classification):
        allowed = "mse for a numeric target. Cross-entropy needs task=classify"
        raise SettingError("schedule.loss", schedule.loss, allowed)


def fit_repeated(method: Method, data: Dataset, **options: object) -> Fit:
    """The fit to weighted rows, each repeated in proportion to its weight."""
    assert data.train.weights is not None
    weights = data.train.weights.numpy()
    is_whole = (weights == weights.round()).all() and weights.max() < 2**53
    counts = weights / (np.gcd.reduce(weights.astype(np.int64)) if is_whole else weights.min())
    if counts.mean() > _MOST_REPEATS or not np.allclose(counts, counts.round(), rtol=1e-6):
        raise InputError(
            f"{type(method).__name__} takes a sample_weight by repeating the row, so the weights "
            f"must be whole multiples of one number, and {_MOST_REPEATS} times it at most on "
            "average. The kernel estimators, network_limit, nearest and singular take any weights."
        )
    counts = counts.round().astype(np.int64)
    train = replace(data.train.take(np.arange(len(counts)).repeat(counts)), weights=None)
    (fit,) = method.fit_all([replace(data, train=train)], **options)
    return replace(fit, fitted=fit.fitted[counts.cumsum() - 1])


@dataclass(frozen=True)
class Training:
    """One model's training on one data set. It makes the `Job`, and the `Fit` from the outcome.

    Args:
        data: the data, whose training rows must be finite in float32.
        schedule: the steps, the loss and the stopping rule.
        keeps_history: whether to measure the task's errors by epoch, in the user's units.
        starts_at_zero: whether the initial outputs are 0 but for rounding, as a twin's are.
        probe: what else the history records.
    """

    data: Dataset
    schedule: Schedule
    keeps_history: bool = True
    starts_at_zero: bool = False
    probe: Probe | None = None
    _rows: list[dict[str, float]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        x, y = self.data.x_train, self.data.y_train
        if not (len(x) and x.float().isfinite().all() and y.float().isfinite().all()):
            raise InputError("A network needs training points, all of them finite in float32.")
        _require_suited(self.schedule, self.data.task)
        warn_of_offset(self.data)

    def job(self, initial: M, lr: float) -> Job[M]:
        """The job of a model whose values are the outputs f, which are logits for cross-entropy."""
        data, observe = self.data, self._record if self.keeps_history else None
        return Job(initial, data.x_train, data.y_train, lr, data.draw, observe, self._train_mse)

    def fit(self, job: Job[M], outcome: Trained[M], details: Mapping[str, Scalar]) -> Fit:
        """The fit, whose details are the method's own and those of the schedule."""
        loss, units = self.schedule.objective, self.data.units
        outputs = outcome.network.predict(job.x)
        scores, final = loss.scores(outputs), float(loss(outputs, job.y))
        self._warn_unless_settled(job, final)
        facts: dict[str, Scalar] = {"solver": outcome.solver, "lr": job.lr}
        facts["epochs"] = outcome.epochs
        if self.schedule.loss == "cross_entropy":
            facts["train_cross_entropy"] = final
        if isinstance(self.data.task, Classification):
            facts["train_score_mse"] = self._train_mse(scores)
        if (goal := self.schedule.until_train_mse) is not None:
            facts["reached_train_mse"] = (reached := self._train_mse(scores)) <= goal
            if not reached <= goal:
                other = ", or lower schedule.weight_decay" if self.schedule.weight_decay else ""
                warn(
                    f"Training did not reach schedule.until_train_mse={goal:g}: after "
                    f"{outcome.epochs:,} epochs the train MSE is {reached:.3g}. Raise "
                    f"schedule.epochs{other}."
                )
        model = Predictor(loss.scorer(outcome.network), units)
        table = pd.DataFrame(self._rows) if self.keeps_history else None
        facts = {"rho": None, "gamma": None, **details, **facts}
        return Fit(model, units.decode_target(scores), outcome.seconds, facts, table)

    def _train_mse(self, scores: Tensor) -> float:
        """As the metric `train_mse`: in the user's units, and the mean over the columns."""
        misses = self.data.units.decode_target(scores) - self.data.train.y
        return float(misses.square().mean())

    def _warn_unless_settled(self, job: Job[M], final: float) -> None:
        loss = self.schedule.objective
        start = float(loss(torch.zeros_like(job.y), job.y))
        if final > _UNSETTLED * start and not self.starts_at_zero:
            start = float(loss(job.network.predict(job.x), job.y))
        if final > _UNSETTLED * start > 0:
            warn(
                f"Training did not settle at the rate schedule.lr={job.lr:g}: the training error "
                f"ended at {final / start:.3g} times its starting value. Lower schedule.lr."
            )

    def _record(self, epoch: int, network: Model) -> None:
        """Add a row to the history. Without test points, their errors are NaN."""
        data, is_zero = self.data, self.starts_at_zero and not epoch

        def predict(x: Tensor) -> Tensor:
            f = x.new_zeros(len(x), *data.y_train.shape[1:]) if is_zero else network.predict(x)
            return data.units.decode_target(self.schedule.objective.scores(f))

        row: dict[str, float] = {"epoch": epoch}
        with optional(f"The history at epoch {epoch:,}"):
            errors = data.errors(predict(data.x_train), predict(data.x_test))
            if data.test.truth is None:
                del errors[data.task.measures.excess]
            row |= {name: math.nan if error is None else error for name, error in errors.items()}
            row |= self.probe(network) if self.probe else {}
        self._rows.append(row)
