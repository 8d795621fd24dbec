"""The fitted model of every kernel estimator."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from spikecli.core.model import Model, Split
from spikecli.core.scales import units_of
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.operators import product_of


@dataclass(frozen=True, eq=False)
class KernelMachine(Model):
    """f(x) = k(x, centres)·coefficients.

    The signal is the smooth part's share of that sum, and the spike is the rest. The centres' trees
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
        return Split(self._share(smooth, x), self._share(spike, x))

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
