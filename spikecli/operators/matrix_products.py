"""With many coordinates: dot products from BLAS, which a compiled loop turns into kernel values.

On CUDA, torch's blocks do the same through `geometry.distances`.
"""

from spikecli.kernels import Kernel
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.fused.formulas import formula_for
from spikecli.operators.rates import STARTUP, pays_to_start, rates_for, tile_time


def offer(term: Kernel, request: Request) -> Offer | None:
    if request.device.type != "cpu" or request.z.has_few_coordinates:
        return None
    if not pays_to_start("cpu", term, request) or (formula := formula_for(term, request)) is None:
        return None
    rates = rates_for(request)
    each = rates.fused_value * (formula.cost + 2) + rates.dot * request.coordinates
    time = request.pairs * each / (2 if request.single else 1) + tile_time(request)

    def build() -> Operator:
        from spikecli.operators.fused.dots import MatrixProducts  # It imports numba.

        return MatrixProducts(formula, request)

    return Offer("matrix products", STARTUP["cpu"], time, build)
