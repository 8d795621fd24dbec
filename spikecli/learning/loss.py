"""How badly a batch's covariance A = K + noise explains its targets, with the slope in A.

Two losses are mixed, both as negative log likelihoods. The marginal likelihood wastes no data, but
trusts the model. The left-out loss asks only for good predictions, and so serves where the
targets are no Gaussian process, as classes never are. The slopes are written out, since autograd
through a Cholesky factor takes several times as long.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Loss(NamedTuple):
    """A loss's `value`, and its `slope` in what it was computed from."""

    value: float
    slope: Tensor


class Batch:
    """The solve that both losses share.

    Args:
        lower: the Cholesky factor of A, of shape (m, m).
        targets: Y, of shape (m, k).
        sets: whether each two points are left out together, (m, m), or None if each is alone.
    """

    def __init__(self, lower: Tensor, targets: Tensor, sets: Tensor | None) -> None:
        self._lower, self._targets, self._sets = lower, targets, sets
        self._inverse = torch.cholesky_inverse(lower)
        self._coefficients = self._inverse @ targets
        if sets is not None:
            blocks = self._inverse * sets + torch.diag(~sets.diagonal())
            self._blocks = torch.linalg.lu_factor_ex(blocks)[:2]
        #: Each target less its prediction from outside its set, (m, k), or 0 if it is in none.
        self.residuals = self._over_blocks(self._coefficients)

    def likelihood(self) -> Loss:
        """½·(tr(YᵀA⁻¹Y)/k + ln det A), and its slope in A."""
        c, k = self._coefficients, self._targets.shape[1]
        value = (c * self._targets).sum() / (2 * k) + self._lower.diagonal().log().sum()
        return Loss(float(value), torch.addmm(self._inverse, c, c.T, beta=0.5, alpha=-0.5 / k))

    def left_out(self, loss: Loss) -> Loss:
        """A loss with its slope in A, from its slope in the `residuals`.

        With B = A⁻¹ and S its blocks on the sets, the residuals are E = S⁻¹BY, and dB = −B·dA·B.
        """
        pulls, inverse = self._over_blocks(loss.slope), self._inverse
        if self._sets is None:
            left = inverse * (pulls * self.residuals).sum(dim=1)
        else:
            left = inverse @ (pulls @ self.residuals.T * self._sets)
        slope = (left @ inverse).addmm_(inverse @ pulls, self._coefficients.T, alpha=-1)
        return Loss(loss.value, (slope + slope.T).div_(2))

    def _over_blocks(self, columns: Tensor) -> Tensor:
        if self._sets is None:
            return columns / self._inverse.diagonal()[:, None]
        return torch.linalg.lu_solve(*self._blocks, columns * self._sets.diagonal()[:, None])


def squared_error(residuals: Tensor, weights: Tensor) -> Loss:
    """½·Σw·ln(Σw‖e‖²), for residuals e (m, k) and weights w (m,): the best normal law's."""
    weighted, count = weights[:, None] * residuals, weights.sum()
    total = (weighted * residuals).sum().clamp(min=1e-30)
    return Loss(float(count * total.log() / 2), weighted * (count / total))


def cross_entropy(logits: Tensor, shares: Tensor, weights: Tensor) -> Loss:
    """−Σw·yᵀln softmax(s), for logits s (m, k), the classes' shares y (m, k) and weights w (m,)."""
    logs = logits.log_softmax(dim=1)
    value = -weights @ (shares * logs).sum(dim=1)
    return Loss(float(value), weights[:, None] * (logs.exp() - shares))
