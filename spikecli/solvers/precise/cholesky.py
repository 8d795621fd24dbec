"""A Cholesky factor in many bits, which proves a lower bound on the matrix's least eigenvalue.

Elimination on balls would lose bits in every step. So L is a plain approximation, of the matrix
A − σI for a tiny σ, and only E = A − σI − LLᵀ is enclosed. As LLᵀ has no negative eigenvalue,
λ_min(A) ≥ σ − ‖E‖. Any approximate solution c is then within ‖y − Ac‖/λ_min of the exact one.
The shift σ is never part of the system that is solved: residuals are those of A itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import add
from typing import Self

import numpy as np
from flint import arb, arb_mat, ctx

from spikecli.core.progress import task
from spikecli.geometry.tiles import slices
from spikecli.kernels.balls import as_array, as_matrix, each

# Large blocks multiply more efficiently, but those on the diagonal are factored in Python.
_SMALL_BLOCK, _LARGE_BLOCK, _LARGE_FROM = 100, 200, 1000
# A residual of 2^−bits·‖c‖ is divided by σ, and ‖c‖ can near 1/σ. So σ takes half the bits, less
# these, which are left for the answer.
_SPARE_BITS = 40
# Refinement gains the factor λ_min/σ in a step. Below this, more bits are the quicker way.
_LEAST_GAIN = 2**8
# With a column for every this many rows, a second factor costs less than the steps that it saves.
_ROWS_FOR_A_COLUMN = 32

Blocks = list[list[arb_mat]]


class TooFewBitsError(Exception):
    """The working precision does not prove what is asked."""


@dataclass(frozen=True, eq=False)
class BallCholesky:
    """A symmetric matrix A and its factor, as the blocks of their lower triangles.

    Args:
        spans: the rows of each block.
        matrix: the blocks of A, as balls.
        lower: the blocks of L, with the inverse in place of each one on the diagonal.
        peak: an upper bound on the entries of A.
        floor: a lower bound on the eigenvalues of A, which is positive.
    """

    spans: list[slice]
    matrix: Blocks
    lower: Blocks
    peak: arb
    floor: arb

    @classmethod
    def of(cls, block: Callable[[slice, slice], np.ndarray], m: int) -> Self:
        """Factor the matrix (m, m) whose entries `block(rows, columns)` gives.

        Raises:
            TooFewBitsError: at the first rows that show an eigenvalue below σ.
        """
        spans = list(slices(m, _LARGE_BLOCK if m >= _LARGE_FROM else _SMALL_BLOCK))
        corners = [block(span, span) for span in spans]
        peak = max(entry.abs_upper() for corner in corners for entry in corner.diagonal())
        shift = (peak * arb(2) ** (_SPARE_BITS - ctx.prec // 2)).mid()

        @cache
        def entries(i: int, j: int) -> arb_mat:
            return _on_one_scale(
                as_matrix(corners[i] if i == j else block(spans[i], spans[j])), peak
            )

        lower, error = _factor(entries, len(spans), shift, peak)
        if not shift > 2 * error:
            raise TooFewBitsError
        matrix = [[entries(i, j) for j in range(i + 1)] for i in range(len(spans))]
        return cls(spans, matrix, lower, peak, (shift - error).lower())

    def solve(self, targets: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve A·C = Y by refinement.

        Args:
            targets: Y, as balls (m, k).
            goals: how far each column of C may be from the exact one, as balls (k,).

        Returns:
            C (m, k) as balls of radius 0, and bounds (k,) on its columns' errors, within `goals`.

        Raises:
            TooFewBitsError: if the bounds stop falling before that.
        """
        wanted = [as_matrix(targets[span]) for span in self.spans]
        is_wide = _ROWS_FOR_A_COLUMN * targets.shape[1] > len(targets)
        lower = self._unshifted if is_wide else self.lower
        found, before = _substitute(lower, wanted), None
        while True:
            residuals = [y - image for y, image in zip(wanted, self._times(found), strict=True)]
            errors = each(arb.upper, np.abs(_stacked(residuals)).sum(axis=0) / self.floor)
            is_open = ~(errors <= goals)
            if not is_open.any():
                return _stacked(found), errors
            if before is not None and not (errors * _LEAST_GAIN < before)[is_open].all():
                raise TooFewBitsError
            steps, before = _substitute(lower, residuals), errors
            found = [(piece + step).mid() for piece, step in zip(found, steps, strict=True)]

    def times(self, columns: np.ndarray) -> np.ndarray:
        """A·C for balls (m, k)."""
        return _stacked(self._times([as_matrix(columns[span]) for span in self.spans]))

    def _times(self, pieces: list[arb_mat]) -> list[arb_mat]:
        def block(i: int, j: int) -> arb_mat:
            return self.matrix[i][j] if j <= i else self.matrix[j][i].transpose()

        places = range(len(pieces))
        return [reduce(add, (block(i, j) * pieces[j] for j in places)) for i in places]

    @cached_property
    def _unshifted(self) -> Blocks:
        """The factor of A itself, which proves nothing, but seldom needs a step of refinement."""
        return _factor(lambda i, j: self.matrix[i][j], len(self.spans), arb(0), self.peak)[0]


def _factor(
    entries: Callable[[int, int], arb_mat], count: int, shift: arb, peak: arb
) -> tuple[Blocks, arb]:
    """L for count × count blocks of A − σI, and a bound on ‖E‖. Row by row, to fail early."""
    lower: Blocks = []
    diagonal, error = [], arb(0)
    with task(f"Cholesky in {ctx.prec} bits", count * (count + 1) / 2) as advance:
        for i in range(count):
            lower.append([])
            for j in range(i + 1):
                rest = entries(i, j)
                for left, right in zip(lower[i], lower[j][:j], strict=True):
                    rest = rest - left * right.transpose()
                if i == j:
                    rest = rest - shift  # A number is taken from the diagonal.
                    diagonal.append(piece := _cholesky(rest, peak))
                    lower[i].append(_inverse(piece, peak))
                else:
                    piece = _on_one_scale(rest * lower[j][j].transpose(), peak.sqrt()).mid()
                    lower[i].append(piece)
                missed = rest - piece * diagonal[j].transpose()
                error += 2 * sum(map(abs, missed.entries()))
                advance()
    return lower, error


def _substitute(lower: Blocks, pieces: list[arb_mat]) -> list[arb_mat]:
    """About (LLᵀ)⁻¹ times the pieces' midpoints."""
    pieces = list(pieces)
    for i, rest in enumerate(pieces):
        for j in range(i):
            rest = rest - lower[i][j] * pieces[j]
        pieces[i] = (lower[i][i] * rest.mid()).mid()
    for i in reversed(range(len(pieces))):
        rest = pieces[i]
        for j in range(i + 1, len(pieces)):
            rest = rest - lower[j][i].transpose() * pieces[j]
        pieces[i] = (lower[i][i].transpose() * rest.mid()).mid()
    return pieces


def _cholesky(block: arb_mat, peak: arb) -> arb_mat:
    """The approximate factor of one block."""
    rest = as_array(block.mid())
    lower = np.zeros_like(rest)
    for j in range(len(rest)):
        column = rest[j:, j]
        if j:
            column = (
                column - as_array(as_matrix(lower[j:, :j]) * as_matrix(lower[j, :j, None]))[:, 0]
            )
        if not (pivot := column[0].mid()) > 0:
            raise TooFewBitsError
        lower[j:, j] = each(arb.mid, column / pivot.sqrt())
    return _on_one_scale(as_matrix(lower), peak.sqrt()).mid()


def _inverse(lower: arb_mat, peak: arb) -> arb_mat:
    identity = arb_mat(lower.nrows(), lower.nrows()) + 1
    # Without pivoting on its zeros, the transpose is solved by substitution alone.
    inverse = lower.transpose().solve(identity, algorithm="approx").transpose()
    return _on_one_scale(inverse, peak.rsqrt()).mid()


def _on_one_scale(block: arb_mat, scale: arb) -> arb_mat:
    """The same balls, rounded to the last place of `scale`.

    Matrix products go through integers, and slow down on entries such as exp(−1000) beside 1.
    """
    shape = block.nrows(), block.ncols()
    offset = arb_mat(*shape, [scale.mid()] * (shape[0] * shape[1]))
    return block + offset - offset


def _stacked(pieces: list[arb_mat]) -> np.ndarray:
    return np.concatenate([as_array(piece) for piece in pieces])
