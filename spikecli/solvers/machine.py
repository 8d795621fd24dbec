"""The fitted model of every kernel estimator."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.model import Model, Split
from spikecli.core.scales import units_of
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.features import FeatureMap
from spikecli.operators import product_of


@dataclass(frozen=True, eq=False)
class KernelMachine(Model):
    """f(x) = k(x, centres)·coefficients.

    The signal is the smooth part's share of that sum, and the spike is the rest. Features with a
    spike of their own, as of a spiky activation, give that to the spike too. The centres' trees
    and the kernel's tables are kept from one prediction to the next.

    Args:
        kernel: k.
        centres: the training inputs, of shape (n, D).
        coefficients: of shape (n,), or (n, k) for predictions of shape (m, k).

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac, Laplace, Spike
        >>> x = torch.zeros(1, 2, dtype=torch.float64)
        >>> machine = KernelMachine(Laplace() + 3 * Spike(Dirac()), x, x.new_tensor([2.0]))
        >>> [part.tolist() for part in machine.split(x)]
        [[2.0], [6.0]]
    """

    kernel: Kernel
    centres: Tensor
    coefficients: Tensor

    def split(self, x: Tensor) -> Split:
        smooth, spike = self.kernel.smooth_part(), self.kernel.spike_part()
        if (features := self.spiky_features) is None:
            return Split(self._share(smooth, x), self._share(spike, x))
        split = features.split(
            x.to(self.centres), features.project(self.centres, self.coefficients)
        )
        return Split(split.signal.to(x.device), split.spike.to(x.device) + self._share(spike, x))

    @property
    def spiky_features(self) -> FeatureMap | None:
        """The smooth part's features, if they have a spike of their own."""
        features = FeatureMap.of(self.kernel.smooth_part())
        return features if features and features.has_spike else None

    @cached_property
    def spike_at_centres(self) -> Tensor:
        """The spike part at the training inputs, in the shape of the coefficients."""
        return self._share(self.kernel.spike_part(), self.centres)

    @cached_property
    def _points(self) -> Points:
        return Points(self.centres)

    def _share(self, part: Kernel | None, x: Tensor) -> Tensor:
        if part is None:
            return x.new_zeros(len(x), *self.coefficients.shape[1:])
        units = units_of(self.coefficients)  # A product judges its own error by norms.
        product = product_of(part, x.to(self.centres), self._points, self.coefficients / units)
        return (units * product).to(x.device)


@dataclass(frozen=True, eq=False)
class FeatureMachine(KernelMachine):
    """f(x) = φ(x)·weights, for a kernel with the features φ.

    The weights are Φ(centres)ᵀ·coefficients, but that sum would lose digits that they have.

    Args:
        kernel: k, which is made of `FeatureKernel` terms.
        centres: the training inputs, of shape (n, D).
        coefficients: of shape (n,) or (n, k). Predictions do not use them.
        weights: of shape (p,) or (p, k). For the linear kernel they are least squares' β.

    Example:
        >>> import torch
        >>> from spikecli.kernels import LinearKernel
        >>> x = torch.tensor([[1.0, 2.0]], dtype=torch.float64)
        >>> FeatureMachine(LinearKernel(), x, x.new_ones(1), x[0]).predict(x).tolist()
        [5.0]
    """

    weights: Tensor

    def split(self, x: Tensor) -> Split:
        features = FeatureMap.of(self.kernel)
        assert features is not None
        signal, spike = features.split(x.to(self.weights), self.weights)
        return Split(signal.to(x.device), spike.to(x.device))

    def _no_deviation(self) -> InputError:
        return InputError(
            "This fit is solved from the kernel's features, since its matrix is singular or nearly "
            "so, and has no predictive deviation. That needs a spike, or a larger ridge."
        )
