"""Plain torch calls, a block at a time: the way that suits every kernel, and carries gradients."""

from functools import partial

from torch import Tensor

from spikecli.geometry.distances import pair_blocks
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import evaluate
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.rates import tile_time, torch_time
from spikecli.operators.tiled import Tiled


def offer(term: Kernel, request: Request) -> Offer:
    time = torch_time(term, request) + tile_time(request)
    return Offer("blocks", 0.0, time, partial(Blocks, term, request))


class Blocks(Tiled):
    """It visits both orders of each pair, from one thread: a user's code may rely on that."""

    is_threaded = False
    add_rows = Operator.add_rows

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        return evaluate(self.kernel, self.request.x.values[rows], self.request.z.values[columns])

    def matmul(self, coefficients: Tensor) -> Tensor:
        x, z = self.request.x.values, self.request.z.values
        product = x.new_zeros(len(x), coefficients.shape[1])
        for rows, columns in pair_blocks(x, z):
            product[rows] += self.tile(rows, columns) @ coefficients[columns]
        return product
