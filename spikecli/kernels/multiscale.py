"""One kernel with spikes at all scales, as Remark G.4 asks for."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.kernels.radial import Radial

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs

# The formula nears its peak so slowly that no table of it would end. So the scales below this
# share of the bandwidth are joined into one, with the height that they have together.
_FINEST = 1e-40
_FINEST_HEIGHT = 1 / (1 - math.log(_FINEST))


@dataclass(frozen=True)
class Multiscale(Radial):
    """1 − 1/(1 + log(1 + h/r)), which is 1 at r = 0. Nothing in it depends on n.

    It is a mixture of Laplace kernels of all bandwidths (see `rate_density`), and so strictly
    positive definite in every dimension. Those narrower than r have a height of about 1/log(h/r)
    together. Bandwidths below 1e-40·h are joined into one, which changes no float64 value at
    r = 0 or from r = 1e-27·h on.

    Args:
        bandwidth: h.

    Example:
        >>> import torch
        >>> r = torch.tensor([0, 1e-12, 1e-3, 1], dtype=torch.float64)
        >>> Multiscale().profile(r).round(decimals=3).tolist()
        [1.0, 0.965, 0.874, 0.409]
    """

    bandwidth: Positive = 1.0

    def profile(self, r: Tensor) -> Tensor:
        share = r / self.bandwidth
        logarithm = (share + _FINEST).reciprocal().log1p()
        # Beyond this clamp the term is far below rounding, and exp would be slow.
        finest = (share / -_FINEST).clamp(min=-700).exp()
        return logarithm / (1 + logarithm) + _FINEST_HEIGHT * finest

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        share = pairs.distances / self.bandwidth
        logarithm = np.log1p(1 / (share + _FINEST))
        return logarithm / (1 + logarithm) + _FINEST_HEIGHT * np.exp(share / -_FINEST)


def rate_density(logs: np.ndarray) -> np.ndarray:
    """The density p > 0 with 1 − 1/(1 + log(1 + 1/r)) = ∫ p(y)·exp(−r·e^y) dy, at each y of `logs`.

    The left side is a Stieltjes function. Its pole and its cut give, with t = 1/(1 + e^v),

        (1/(e − 1))·t₀/(r + t₀) + ∫ (1 − t)/(π² + (1 + v)²)·t/(r + t) dv,    t₀ = e/(e − 1),

    and t/(r + t) = ∫ st·exp(−st)·exp(−rs) dy for s = e^y.
    """
    step = 0.25
    v = np.arange(-40, logs.max() + 40, step)
    log_t = np.r_[-math.log1p(-1 / math.e), -np.logaddexp(0, v)]
    weights = np.r_[1 / (math.e - 1), -step * np.expm1(log_t[1:]) / (math.pi**2 + (1 + v) ** 2)]
    products = np.exp((logs[:, None] + log_t).clip(max=7))
    return (products * np.exp(-products)) @ weights
