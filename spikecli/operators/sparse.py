"""A thin radial kernel as a sparse matrix of its close pairs."""

import math
from functools import partial

import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from spikecli.geometry.neighbours import close_pairs, search_time
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import require_values
from spikecli.kernels.structure import NEGLIGIBLE, Profile, peak_of, probe, radial_profile, reach_of
from spikecli.operators.base import ALL, Offer, Operator, Request
from spikecli.operators.rates import STARTUP, pays_to_start, rates_for

# Nominal times on the CPU: to place a point in the search, to find an entry, to multiply by one.
_POINT, _FINDING, _MULTIPLYING = 100.0, 200.0, 2.0
# This keeps memory linear in the number of points.
_ENTRIES_PER_POINT = 32


def offer(term: Kernel, request: Request) -> Offer | None:
    profile = radial_profile(term)
    if profile is None or not request.accuracy or not pays_to_start("sparse", term, request):
        return None
    if (reach := reach_for(term, profile, request)) == math.inf:
        return None
    m, n, gaps = len(request.x), len(request.z), request.sampled_distances
    entries = m * n * float(((gaps > 0) & (gaps < reach)).double().mean())
    if entries > _ENTRIES_PER_POINT * (m + n):
        return None
    setup = STARTUP["sparse"] + _POINT * (m + n) + entries * (_FINDING + request.coordinates)
    if request.device.type == "cpu" or request.z.has_few_coordinates:
        setup += search_time(request.x, request.z, reach)
    else:
        setup += request.pairs * rates_for(request).dot * request.coordinates / 4
    product = _MULTIPLYING * (entries + m) * max(1, request.columns)
    return Offer("sparse", setup, product, partial(_build, term, profile, reach, request))


def reach_for(term: Kernel, profile: Profile, request: Request) -> float:
    """`reach_of` for these points, if a sample of their distances confirms it."""
    extent = rounded_extent(request)
    reach = request.z.derived(("reach", term, extent), lambda: reach_of(profile, extent))
    if reach == math.inf:
        return reach

    def is_confirmed() -> bool:
        gaps = request.sampled_distances[::7]
        beyond = probe(profile, gaps[gaps >= reach]).abs()
        return bool((beyond <= 2 * NEGLIGIBLE * peak_of(profile)).all())

    if request.is_symmetric:
        return reach if request.z.derived(("reach confirmed", term), is_confirmed) else math.inf
    return reach if is_confirmed() else math.inf


def rounded_extent(request: Request) -> float:
    """A power of 2 above all the distances, so that similar requests share what depends on it."""
    extent = 1.001 * request.x.extent(request.z)
    return math.ldexp(1.0, math.frexp(extent)[1]) if extent < 1e150 else math.inf


def sparse_product(matrix: csr_array | csc_array, columns: Tensor) -> Tensor:
    """matrix·columns, on the device of `columns`. SciPy adds in a fixed order; CUDA would not."""
    return torch.from_numpy(matrix @ columns.cpu().numpy()).to(columns.device)


class Sparse(Operator):
    """It leaves out the entries below 1e-20 of the kernel's peak, and is always float64."""

    def __init__(self, kernel: Kernel, request: Request, matrix: csr_array) -> None:
        super().__init__(kernel, request)
        self.matrix = matrix

    def matmul(self, coefficients: Tensor) -> Tensor:
        return sparse_product(self.matrix, coefficients)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        rows = self.matrix if index is ALL else self.matrix[torch.as_tensor(index).cpu().numpy()]
        entries = rows.tocoo()
        places = tuple(
            torch.as_tensor(axis, device=matrix.device).long() for axis in entries.coords
        )
        matrix[places] += weight * torch.as_tensor(entries.data, device=matrix.device)


def _build(term: Kernel, profile: Profile, reach: float, request: Request) -> Sparse | None:
    x, z = request.x, request.z

    def search() -> csr_array | None:
        pairs = close_pairs(x, z, reach, most=_ENTRIES_PER_POINT * (len(x) + len(z)))
        if pairs is None:
            return None
        values = require_values(term, profile(torch.from_numpy(pairs.r)), pairs.r.shape)
        return csr_array((values.numpy(), (pairs.rows, pairs.columns)), shape=(len(x), len(z)))

    matrix = z.derived(("sparse", term), search) if request.is_symmetric else search()
    return None if matrix is None else Sparse(term, request, matrix)
