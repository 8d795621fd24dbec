"""Compiled sums of series with up to millions of terms. Import this module late."""

import numpy as np

from spikecli.core.jit import compiled

_POINTS_AT_ONCE = 256


@compiled(fastmath={"contract"})
def hermite_sum(coefficients: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Σ cᵢhᵢ(z) at points (m,), by the three-term recurrence."""
    roots = np.sqrt(np.arange(len(coefficients) + 1))
    sums = np.zeros_like(z)
    for start in range(0, len(z), _POINTS_AT_ONCE):
        points, total = z[start : start + _POINTS_AT_ONCE], sums[start : start + _POINTS_AT_ONCE]
        previous, current = np.zeros_like(points), np.ones_like(points)
        for i in range(len(coefficients)):
            coefficient, root, shrink = coefficients[i], roots[i], 1 / roots[i + 1]
            for j in range(len(points)):
                value = current[j]
                total[j] += coefficient * value
                current[j] = (points[j] * value - root * previous[j]) * shrink
                previous[j] = value
    return sums


@compiled(fastmath={"contract", "reassoc"})
def mehler_sum(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray, cosines: np.ndarray
) -> np.ndarray:
    """Σᵢ left[rows[j], i]·right[columns[k], i]·cosines[j, k]ⁱ for every pair (j, k)."""
    sums, powers = np.zeros_like(cosines), np.ones(32)
    for j in range(len(rows)):
        for k in range(len(columns)):
            first, second, cosine = left[rows[j]], right[columns[k]], cosines[j, k]
            for i in range(1, len(powers)):
                powers[i] = powers[i - 1] * cosine
            start, leading = 0, 1.0
            while start < len(first) and abs(leading) > 1e-17:
                partial_sum = 0.0
                for i in range(min(len(powers), len(first) - start)):
                    index = np.uint64(start + i)
                    partial_sum += first[index] * second[index] * powers[i]
                sums[j, k] += leading * partial_sum
                start, leading = start + len(powers), leading * powers[-1] * cosine
    return sums


@compiled(fastmath={"contract"})
def mehler_gaps(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray, versines: np.ndarray
) -> np.ndarray:
    """Σᵢ (aᵢ − bᵢ)² + 2aᵢbᵢ(1 − cosⁱθ) for a list of pairs, with all its digits where it is small.

    Pair j has a = left[rows[j]], b = right[columns[j]] and 1 − cos θ = versines[j].
    """
    gaps = np.zeros_like(versines)
    for j in range(len(versines)):
        first, second, total, lost = left[rows[j]], right[columns[j]], 0.0, 0.0
        for i in range(len(first)):
            total += (first[i] - second[i]) ** 2 + 2 * first[i] * second[i] * lost
            lost += versines[j] * (1 - lost)
        gaps[j] = total
    return gaps
