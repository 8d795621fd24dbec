"""The one kind of fitted model that kernel machines, networks and baselines all return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.parts import Part


class Split(NamedTuple):
    """A prediction as the sum of its two parts, each of shape (m,), or (m, k) for k targets.

    Args:
        signal: the part of the smooth kernel or activation, which is what generalises.
        spike: the rest, which absorbs the noise. It is zero for a model without a spike.
    """

    signal: Tensor
    spike: Tensor

    @property
    def whole(self) -> Tensor:
        """The prediction itself."""
        return self.signal + self.spike

    def mapped(
        self, values: Callable[[Tensor], Tensor], differences: Callable[[Tensor], Tensor]
    ) -> "Split":
        """This split in other units. The spike is a difference of two values."""
        return Split(values(self.signal), differences(self.spike))


class SplitWithSum(Split):
    """A split that brings its own sum, since its parts may cancel beyond float64's digits."""

    _whole: Tensor

    def __new__(cls, signal: Tensor, spike: Tensor, whole: Tensor | None = None) -> "SplitWithSum":
        split = super().__new__(cls, signal, spike)
        split._whole = signal + spike if whole is None else whole
        return split

    @property
    def whole(self) -> Tensor:
        return self._whole

    def mapped(
        self, values: Callable[[Tensor], Tensor], differences: Callable[[Tensor], Tensor]
    ) -> Split:
        return SplitWithSum(values(self.signal), differences(self.spike), values(self.whole))


class Model(Part, ABC):
    """A fitted function f = signal + spike. Where there is no spike, that part is zero.

    Inputs are float64 of shape (m, D), on any device. Outputs are float64 of shape (m,), or (m, k)
    for k targets, on the inputs' device. Memory stays bounded however large m is. A run's model is
    a `Predictor`, which also takes arrays and DataFrames in the user's units.
    """

    #: Whether its outputs are the probabilities of classes.
    gives_probabilities: ClassVar[bool] = False

    @abstractmethod
    def split(self, x: Tensor) -> Split:
        """The signal and spike parts at x."""

    def predict(self, x: Tensor) -> Tensor:
        """f(x)."""
        return self.split(x).whole

    def require_deviation(self) -> None:
        """Refuse, before any work, if this model has no `deviation`."""
        if type(self).deviation is Model.deviation:
            raise self._no_deviation()

    def deviation(self, x: Tensor) -> Tensor:
        """The standard deviation of a new label at x, in the shape of `predict`."""
        raise self._no_deviation()

    def deviation_details(self, x: Tensor) -> Mapping[str, float | str | None]:
        """How `deviation` is computed, and how well at x, for a run's metrics."""
        return {}

    def _no_deviation(self) -> InputError:
        return InputError(
            f"This model, a {type(self).__name__}, has no predictive deviation. That needs "
            "estimator=ridgeless, ridge or network_limit, solved in float64 at full rank. "
            "experiment=rerun fits a stored run again."
        )
