"""The fitted model of every kernel estimator."""

from dataclasses import dataclass

from torch import Tensor

from spikecli.core.model import Model, Split
from spikecli.kernels import Kernel, kernel_product


@dataclass(frozen=True, eq=False)
class KernelMachine(Model):
    """f(x) = k(x, centres)·coefficients, with centres (n, D) and coefficients (n,).

    The signal is the smooth part's share of that sum, and the spike is the rest.
    """

    kernel: Kernel
    centres: Tensor
    coefficients: Tensor

    def split(self, x: Tensor) -> Split:
        smooth, spike = self.kernel.smooth_part(), self.kernel.spike_part()
        return Split(self._share(smooth, x), self._share(spike, x))

    def _share(self, part: Kernel | None, x: Tensor) -> Tensor:
        if part is None:
            return x.new_zeros(len(x), *self.coefficients.shape[1:])
        values = kernel_product(part, x.to(self.centres), self.centres, self.coefficients)
        return values.to(x.device)
