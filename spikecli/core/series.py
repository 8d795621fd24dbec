"""Series that both numba's and Triton's code sum."""


def arctangent_series(bits: int) -> list[float]:
    """The Taylor coefficients of arctan(t)/t in t², highest first, for t ≤ tan(π/8)."""
    return [(-1) ** k / (2 * k + 1) for k in reversed(range(20 if bits == 64 else 10))]
