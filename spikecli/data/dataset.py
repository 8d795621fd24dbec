"""Training and test data, and the sources that draw them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data.units import Units


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled points in the user's units, as float64 on the CPU.

    `inputs` is (m, columns). `y`, the noiseless `truth` f* and `noise_variance` are (m,); the
    last two are known for synthetic data only.
    """

    inputs: Tensor
    y: Tensor
    truth: Tensor | None = None
    noise_variance: Tensor | None = None

    def __len__(self) -> int:
        return len(self.y)


@dataclass(frozen=True, eq=False)
class Dataset:
    """One draw of training and test points. The test sample may be empty.

    `dimension` is the domain's own dimension d, where it is known. `x_train`, `y_train` and
    `x_test` are what a model sees.
    """

    train: Sample
    test: Sample
    units: Units
    draw: Draw = field(default_factory=Draw)
    dimension: int | None = None

    @cached_property
    def x_train(self) -> Tensor:
        return self.units.encoder(self.train.inputs)

    @cached_property
    def y_train(self) -> Tensor:
        return self.units.encode_target(self.train.y)

    @cached_property
    def x_test(self) -> Tensor:
        return self.units.encoder(self.test.inputs)


class Source(Part, ABC):
    """Something that data can be drawn from."""

    @abstractmethod
    def load(self, draw: Draw) -> Dataset:
        """The data of this draw, which depend on nothing but the draw and the source."""

    @property
    def dimension(self) -> int | None:
        """The domain's own dimension d, where the settings alone tell it."""
        return None
