"""Coefficients as whole numbers that can be saved, and predictions from them in ball arithmetic."""

import numpy as np
import torch
from flint import arb
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError
from spikecli.core.progress import task
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.kernels.balls import Pairs, as_array, as_matrix, each, working_bits

_ENTRIES_AT_ONCE, _LEAST_ROWS = 2**15, 32
# Bits for the rounding of the kernel's values and of their sum, and how often they may double.
_GUARD_BITS, _DOUBLINGS = 16, 3


def as_floats(balls: np.ndarray) -> Tensor:
    """The midpoints, rounded to float64."""
    return torch.from_numpy(balls.astype(np.float64))


def exponent_below(value: arb) -> int:
    """The largest e with 2^e ≤ the midpoint, which is positive."""
    mantissa, exponent = value.mid().man_exp()
    return int(exponent) + int(mantissa).bit_length() - 1


def digits_of(coefficients: np.ndarray, exponents: tuple[int, ...]) -> Tensor:
    """The bytes (n, k, bytes) of the whole numbers nearest to midpoints (n, k) over 2^exponent."""

    def nearest(value: arb, unit: int) -> int:
        mantissa, exponent = map(int, value.mid().man_exp())
        shift = exponent - unit + 1
        return ((mantissa << shift if shift >= 0 else mantissa >> -shift) + 1) >> 1

    numbers = [nearest(*pair) for row in coefficients for pair in zip(row, exponents, strict=True)]
    width = max(number.bit_length() for number in numbers) // 8 + 1
    joined = bytearray().join(number.to_bytes(width, "little", signed=True) for number in numbers)
    return torch.frombuffer(joined, dtype=torch.uint8).reshape(*coefficients.shape, width)


def proved_split(
    kernel: Kernel,
    x: Tensor,
    centres: Tensor,
    digits: Tensor,
    exponents: tuple[int, ...],
    sizes: tuple[float, ...],
    tol: float,
) -> Tensor:
    """The signal, the spike and their sum (3, m, k) at x (m, D), of a `PreciseMachine`."""
    if not x.isfinite().all():
        raise InputError("The inputs to predict for contain NaN or infinity.")
    parts = kernel.smooth_part(), kernel.spike_part()
    # A coefficient's last place is about tol/n of a prediction, so its own bits nearly suffice.
    bits = 8 * digits.shape[2] + _GUARD_BITS
    with working_bits(bits):
        rows_of_digits = digits.numpy(force=True)
        coefficients = np.array(
            [list(map(_ball, row, exponents)) for row in rows_of_digits], object
        )

    def excess(value: arb, size: float) -> arb:
        return value.rad() - tol * value.abs_lower().max(arb(size))

    values = torch.empty(3, len(x), coefficients.shape[1], dtype=torch.float64)
    with task("Precise predictions", len(x)) as advance:
        for rows in slices(len(x), max(_LEAST_ROWS, _ENTRIES_AT_ONCE // len(centres))):
            for doublings in range(_DOUBLINGS + 1):
                with working_bits(bits << doublings):
                    pairs = Pairs.of(x[rows].to(centres), centres)
                    signal, spike = (_share(part, pairs, coefficients) for part in parts)
                    balls = np.stack([signal, spike, signal + spike])
                    if (each(excess, balls, np.array(sizes)) <= 0).all():
                        break
            else:
                raise NumericalError(
                    f"A prediction cannot be proved to solver.tol={tol:g}: the kernel is "
                    "far larger at this input than at any training input. Fit with a lower tol."
                )
            values[:, rows] = as_floats(balls)
            advance(balls.shape[1])
    return values


def _ball(digits: np.ndarray, exponent: int) -> arb:
    return arb((int.from_bytes(digits.tobytes(), "little", signed=True), exponent), (1, exponent))


def _share(part: Kernel | None, pairs: Pairs, coefficients: np.ndarray) -> np.ndarray:
    if part is None:
        return np.full((len(pairs.x), coefficients.shape[1]), arb(0))
    return as_array(as_matrix(part.enclose(pairs)) * as_matrix(coefficients))
