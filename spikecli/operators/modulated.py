"""A `Modulated` kernel is summed as quickly as the kernel within it."""

from torch import Tensor

from spikecli.kernels import Modulated
from spikecli.operators.base import Offer, Operator, Request


def offer_from(inner: Offer, kernel: Modulated, request: Request) -> Offer:
    """The offer for `kernel`, from the one for `kernel.kernel`."""

    def build() -> Operator | None:
        built = inner.build()
        return built and _Modulated(kernel, request, built)

    return inner._replace(build=build)


class _Modulated(Operator):
    """diag(a(x))·K·diag(a(z))."""

    def __init__(self, kernel: Modulated, request: Request, inner: Operator) -> None:
        super().__init__(kernel, request)
        self._inner, self.is_single = inner, inner.is_single
        self._left = kernel.amplitudes_at(request.x.values)[:, None]
        self._right = kernel.amplitudes_at(request.z.values)[:, None]

    def matmul(self, coefficients: Tensor) -> Tensor:
        return self._left * self._inner.matmul(self._right * coefficients)

    def error(self, coefficients: Tensor) -> Tensor:
        return self._left.max() * self._inner.error(self._right * coefficients)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        # In place, so that there is no second matrix.
        left, right = self._left[index], self._right.T
        self._inner.add_rows(index, weight, matrix.div_(left).div_(right))
        matrix.mul_(left).mul_(right)
