"""Training and test data, and the sources that draw them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from spikecli.core.parts import Part, parameters
from spikecli.core.seeds import Draw
from spikecli.data.sample import Rows, Sample
from spikecli.data.tasks import Errors, Regression, Task
from spikecli.data.units import Units


@dataclass(frozen=True, eq=False)
class Dataset:
    """One draw of training and test points. A model sees `x_train`, `y_train` and `x_test`.

    Args:
        train: the n training points, in the user's units.
        test: the test points, of which there may be none.
        units: the task, and the map from the user's units to the model's.
        draw: the seed and the repeat, for whatever else is random in a fit.
        dimension: the domain's own dimension d, where it is known.
        unlabelled: rows to predict that have no answers, in place of test points.

    Example:
        >>> import torch
        >>> train = Sample(torch.tensor([[0.0], [1.0]]), torch.tensor([10.0, 14.0]))
        >>> units = Units(("x",), target_mean=12.0, target_scale=2.0)
        >>> Dataset(train, train.take(slice(0)), units).y_train.tolist()
        [-1.0, 1.0]
    """

    train: Sample
    test: Sample
    units: Units
    draw: Draw = field(default_factory=Draw)
    dimension: int | None = None
    unlabelled: Rows | None = None

    @property
    def task(self) -> Task:
        return self.units.task

    @cached_property
    def x_train(self) -> Tensor:
        """The training inputs (n, D), in the model's units."""
        return self.units.encoder(self.train.inputs)

    @cached_property
    def y_train(self) -> Tensor:
        """The training targets (n,) or (n, k), in the model's units."""
        return self.units.encode_target(self.train.y)

    @cached_property
    def x_test(self) -> Tensor:
        """The test inputs (m, D), in the model's units."""
        return self.units.encoder(self.test.inputs)

    def errors(self, fitted: Tensor, predictions: Tensor) -> Errors:
        """The task's errors by name, from values in the user's units at training and test rows."""
        return self.task.errors(fitted, self.train, predictions, self.test)


class Source(Part, ABC):
    """Something that data can be drawn from. A subclass defines `load`.

    If it has an argument `n` for the number of its training rows, `experiment=scaling` sets that.

    Example:
        >>> import torch
        >>> class Squares(Source):
        ...     def load(self, draw):
        ...         x = torch.from_numpy(draw.rng("inputs").random((30, 1)))
        ...         rows = Sample(x, x[:, 0] ** 2)
        ...         return Dataset(rows.take(slice(20)), rows.take(slice(20, 30)), Units(("x",)))
        >>> len(Squares().load(Draw()).test)
        10
    """

    @abstractmethod
    def load(self, draw: Draw) -> Dataset:
        """The data of this draw, which depend on nothing but the draw and the source."""

    @property
    def known_task(self) -> Task:
        """Whether the draws will have numbers or classes, told without making one."""
        return getattr(self, "task", None) or Regression()

    @property
    def dimension(self) -> int | None:
        """The domain's own dimension d, where the settings alone tell it."""
        return None

    @property
    def training_size(self) -> int | None:
        """The number of training rows, if `replace(n=…)` can choose it."""
        return getattr(self, "n", None) if "n" in parameters(type(self)) else None
