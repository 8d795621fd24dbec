"""The nominal times that several back ends build their offers from. No clock is ever read."""

from typing import NamedTuple

from spikecli.core.cards import slowdown
from spikecli.geometry.distances import FEW_COORDINATES
from spikecli.kernels import FeatureKernel, Kernel, Matern, Product, ReluNNGP, ReluNTK, Sum, Zonal
from spikecli.operators.base import Request


class Rates(NamedTuple):
    """Nanoseconds for one pair of points in float64, on one core with AVX-512 or on an H100."""

    torch_value: float
    fused_value: float
    difference: float  # For each coordinate, in fused code.
    dot: float  # For each coordinate, in a matrix product.
    column: float  # For each column of coefficients that a tile is multiplied by.
    memory: float  # To read or to write the entry.
    single: float  # No time, but float32's share of float64's time in fused code.


RATES = {
    "cpu": Rates(10.0, 0.6, 0.022, 1 / 32, 0.03, 0.15, 0.4),
    "cuda": Rates(0.2, 4e-3, 2.5e-4, 5e-5, 5e-5, 3e-3, 2 / 3),
}
# What is spent before the first value: on a search for close pairs, on loading numba, and on
# compiling with Triton.
STARTUP = {"sparse": 2.5e6, "cpu": 2.2e7, "cuda": 1.4e7}
# Up to this many columns of coefficients, our own loops are quicker than BLAS.
FEW_COLUMNS = {"cpu": 24, "cuda": 3}
# Plain torch makes a point's features anew for about every so many of its pairs.
_PAIRS_PER_FEATURE = 128


def rates_for(request: Request) -> Rates:
    """The rates of the request's device. Most cards are far slower in float64 than an H100."""
    rates, slower = RATES[request.device.type], slowdown(request.device)
    arithmetic = slower.single if request.single else slower.double
    return Rates(
        # Plain torch waits for the memory, unless float64's arithmetic is slower still.
        max(rates.torch_value * slower.single, rates.fused_value * slower.double),
        rates.fused_value * arithmetic,
        rates.difference * arithmetic,
        rates.dot * slower.double,
        rates.column * arithmetic,
        rates.memory * slower.single,
        rates.single,
    )


def effort(term: Kernel) -> float:
    """Roughly the work for one value, where the Laplace kernel takes 1."""
    if isinstance(term, ReluNTK | ReluNNGP):
        return 4 * term.depth - 3
    if isinstance(term, Matern):
        return term.nu + (0.5 if term.nu % 1 == 0.5 else 30)
    if isinstance(term, Sum | Product):
        return effort(term.first) + effort(term.second)
    return 3 if isinstance(term, Zonal) else 1


def torch_time(term: Kernel, request: Request) -> float:
    """The time that plain torch takes for all the entries."""
    rates, coordinates = rates_for(request), request.coordinates
    differences = 1 + min(coordinates, FEW_COORDINATES) / 16
    each = rates.torch_value * effort(term) * term.torch_passes * differences
    each += 2 * rates.dot * coordinates
    if isinstance(term, FeatureKernel) and type(term).__call__ is FeatureKernel.__call__:
        width = term.feature_count(request.z.values)
        each += width * (2 * rates.dot + rates.torch_value / _PAIRS_PER_FEATURE)
    return len(request.x) * len(request.z) * each


def tile_time(request: Request) -> float:
    """The time that it takes to multiply tiles by the coefficients, or to put them in a matrix."""
    rates = rates_for(request)
    each = rates.memory + rates.column * request.columns
    return len(request.x) * len(request.z) * each / (2 if request.single else 1)


def pays_to_start(what: str, term: Kernel, request: Request) -> bool:
    """Whether plain torch would take longer than `STARTUP[what]` alone."""
    return request.products * torch_time(term, request) > STARTUP[what] and request.is_plain
