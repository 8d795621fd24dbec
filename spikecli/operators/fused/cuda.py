"""Kernel matrices and products on CUDA, through Triton.

A residual is only as true as the product behind it. So some rows of every float64 result are
computed again by plain torch, and a difference beyond rounding is an error.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from torch import Tensor

from spikecli.core.errors import NumericalError, warn
from spikecli.core.memory import row_blocks
from spikecli.core.scales import units_of
from spikecli.core.series import arctangent_series
from spikecli.kernels import Kernel, Laplace
from spikecli.kernels.evaluation import evaluate, kernel_diagonal, require_finite
from spikecli.operators.base import Request
from spikecli.operators.fused import triton_tiles
from spikecli.operators.fused.base import Compiled, View
from spikecli.operators.fused.formulas import NNGP, NTK, Formula, closed_formula
from spikecli.operators.rates import FEW_COLUMNS

# A tile's rows and columns, and the tiles of a run and the runs of a share (see `multiply`).
HEIGHT, WIDTH, RUN, RUNS = 32, 32, 64, 8
_CHECKED_ROWS, _ROUNDING = 32, 1e-11


def build(kernel: Kernel, request: Request, views: list[View]) -> "FusedCuda | None":
    return FusedCuda(views[0].formula, request) if works_on(request.device) else None


class FusedCuda(Compiled):
    """A few columns of coefficients are summed within the loop, and more by cuBLAS."""

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        x, z = self.request.x.values[rows], self.request.z.values[columns]
        tile = x.new_zeros(len(x), len(z))
        add_matrix(self.formula, 1.0, x, z, tile)
        return tile.float() if self.is_single else tile

    def matmul(self, coefficients: Tensor) -> Tensor:
        if coefficients.shape[1] > FEW_COLUMNS["cuda"]:
            return super().matmul(coefficients)
        x, z, scales = self.request.x, self.request.z, units_of(coefficients)
        view = View(self.formula, self.request)
        points = view.working_copy(x), view.working_copy(z)
        columns = (coefficients / scales).to(points[0]).T
        sums = [product(self.formula, *points, column) for column in columns]
        return scales * torch.stack(sums, dim=1)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        x, z = self.request.x.values[index], self.request.z.values
        add_matrix(self.formula, weight, x, z, matrix)
        require_finite(self.kernel, matrix)


@cache
def works_on(device: torch.device) -> bool:
    """Whether Triton can run here. It needs a C compiler, and a GPU that it supports."""
    formula, x = closed_formula(Laplace()), torch.eye(3, dtype=torch.float64, device=device)
    assert formula is not None
    try:
        product(formula, x, x, x[0])
    except Exception as error:  # Triton's failures have no common class.
        warn(f"Triton fails on {device}, so kernel products use torch, which is slower: {error}")
        return False
    return True


def add_matrix(formula: Formula, weight: float, x: Tensor, z: Tensor, matrix: Tensor) -> None:
    """Add weight·k(x, z) to the contiguous `matrix` (m, n)."""
    rows = _checked_rows(x)
    before = matrix[rows]
    grid = (math.ceil(len(x) / HEIGHT) * math.ceil(len(z) / WIDTH),)
    with _current(x.device):
        triton_tiles.add[grid](
            *_arguments(formula, x, z), x.new_tensor([weight]), matrix, **_settings(formula, x)
        )
    expected = before + weight * evaluate(formula.kernel, x[rows], z)
    size = before.abs() + weight * _sizes(formula, x[rows])[:, None] * _sizes(formula, z)
    _compare(formula, matrix[rows], expected, size)


def product(formula: Formula, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·c (m,) in float64, computed in the precision of x, z and c (n,)."""
    share = WIDTH * RUN * RUNS
    shares = math.ceil(len(z) / share)
    missing = shares * share - len(z)
    padded = torch.nn.functional.pad(z, (0, 0, 0, missing))
    weights = torch.nn.functional.pad(coefficients, (0, missing)).contiguous()
    sums = x.new_empty(len(x), dtype=torch.float64)
    # The shares are added afterwards, since atomic sums would not repeat exactly.
    for rows in row_blocks(len(x), shares, x.device):
        points = x[rows]
        partial = sums.new_empty(shares, len(points))
        with _current(x.device):
            triton_tiles.multiply[math.ceil(len(points) / HEIGHT), shares](
                *_arguments(formula, points, padded),
                weights,
                partial,
                **_settings(formula, x),
                run=RUN,
                runs=RUNS,
            )
        sums[rows] = partial.sum(dim=0)
    if x.dtype == torch.float64:
        checked = _checked_rows(x)
        expected = evaluate(formula.kernel, x[checked], z) @ coefficients
        size = _sizes(formula, x[checked]) * (_sizes(formula, z) * coefficients).norm()
        _compare(formula, sums[checked], expected, size + expected.abs())
    return sums


def _arguments(
    formula: Formula, x: Tensor, z: Tensor
) -> tuple[Tensor, Tensor, int, int, Tensor, Tensor, int]:
    constants = list(formula.constants)
    if formula.family in (NTK, NNGP):
        series = arctangent_series(8 * x.element_size())
        constants += [1 / math.pi, *(2 * term / math.pi for term in series)]
    rows, columns = (formula.features(points).T.contiguous() for points in (x, z))
    table = torch.as_tensor(formula.table).to(x).contiguous()
    return rows, columns, len(x), len(z), x.new_tensor(constants), table, len(table)


def _settings(formula: Formula, x: Tensor) -> dict[str, int]:
    return {
        "family": formula.family,
        "order": formula.order,
        "dimensions": x.shape[1],
        "terms": len(arctangent_series(8 * x.element_size())),
        "height": HEIGHT,
        "width": WIDTH,
        "enable_fp_fusion": True,  # Triton 3.10 turns fused multiply-adds off by default.
    }


def _current(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current GPU. Its interpreter takes CPU tensors."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def _checked_rows(x: Tensor) -> Tensor:
    return torch.linspace(0, len(x) - 1, _CHECKED_ROWS, dtype=torch.float64).long().to(x.device)


def _sizes(formula: Formula, x: Tensor) -> Tensor:
    """√k(x, x), since |k(x, z)| ≤ √k(x, x)·√k(z, z)."""
    return kernel_diagonal(formula.kernel, x).sqrt()


def _compare(formula: Formula, found: Tensor, expected: Tensor, size: Tensor) -> None:
    misses = (require_finite(formula.kernel, found) - expected).abs()
    if (misses > _ROUNDING * size).any():
        raise NumericalError(
            f"Triton's values of {formula.kernel} differ from torch's by {misses.max():.3g} on "
            f"{found.device}, so they cannot be trusted. Use device=cpu, or uninstall Triton."
        )
