"""From the scores of classes to their probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, softmax
from torch import Tensor

from spikecli.core.checks import NonNegative, Positive
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw

#: Scores estimate probabilities, so their logarithm bends most near 0.
KNOTS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# The penalty on the squared differences of neighbouring slopes' logarithms.
_STIFFNESS = 4.0
# Ten parameters need no more than so many scores, though of at least so many rows.
_MOST_SCORES, _LEAST_ROWS = 2**17, 1000
# The start of each log-slope and of the floor's logit, and their range.
_START, _FLOOR_START, _RANGE = 1.5, -3.0, (-12.0, 6.0)
# What `clipped` leaves for all the classes that the scores rule out.
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Link(Part):
    """P(class | scores s) = (1 − floor)·softmax(g(s)) + floor/classes.

    g rises, is piecewise linear and is the same for all classes, so they keep their order.

    Args:
        slopes: those of g below, between and above the knots.
        knots: where g bends.
        floor: the share of labels that are given at random.

    Example:
        >>> Link((1.0,), floor=0.2)(torch.tensor([[50.0, 0.0]], dtype=torch.float64)).tolist()
        [[0.9, 0.1]]
    """

    slopes: tuple[Positive, ...]
    knots: tuple[float, ...] = ()
    floor: NonNegative = 0.0

    def __call__(self, scores: Tensor) -> Tensor:
        """The probabilities (m, classes) of scores of that shape."""
        return (1 - self.floor) * self.logits(scores).softmax(dim=1) + self.floor / scores.shape[1]

    def logits(self, scores: Tensor) -> Tensor:
        """g(s), up to a constant."""
        logits = torch.zeros_like(scores)
        for slope, low, high in zip(self.slopes, *_ends(self.knots), strict=True):
            logits += slope * scores.clamp(low, high)
        return logits

    @classmethod
    def fit(
        cls, scores: Tensor, y: Tensor, weights: Tensor, knots: tuple[float, ...] = KNOTS
    ) -> Self:
        """The link of the greatest penalised likelihood.

        One more label is taken to be random, so n labels never justify odds far beyond n to 1.

        Args:
            scores: of shape (n, classes), each made without its row's label.
            y: the one-hot labels, of the same shape.
            weights: the rows' weights (n,). Their scale does not matter.
            knots: where g may bend.
        """
        classes = y.shape[1]
        rows = Draw().rng("link").permutation(len(y))[: max(_MOST_SCORES // classes, _LEAST_ROWS)]
        pieces = scores[rows].numpy()[..., None].clip(*_ends(knots))
        counts = (len(rows) * y[rows].numpy() + 1 / classes) / (len(rows) + 1)
        counts *= (weights[rows] / weights[rows].mean()).numpy()[:, None]

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            slopes, floor, bends = np.exp(theta[:-1]), expit(theta[-1]), np.diff(theta[:-1])
            clean = softmax(pieces @ slopes, axis=1)
            noisy = (1 - floor) * clean + floor / classes
            pull = counts / noisy
            by_logit = (1 - floor) * clean * ((pull * clean).sum(axis=1, keepdims=True) - pull)
            by_slope = slopes * np.tensordot(by_logit, pieces)
            by_slope -= _STIFFNESS * np.diff(bends, prepend=0, append=0)
            by_floor = floor * (1 - floor) * (pull * (clean - 1 / classes)).sum()
            value = _STIFFNESS * bends @ bends / 2 - (counts * np.log(noisy)).sum()
            return value, np.append(by_slope, by_floor)

        start = [_START] * pieces.shape[2] + [_FLOOR_START]
        theta = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[_RANGE] * len(start)).x
        return cls(tuple(np.exp(theta[:-1]).tolist()), knots, float(expit(theta[-1])))


def clipped(scores: Tensor) -> Tensor:
    """Least squares' scores (m, classes) as probabilities, where nothing can calibrate them."""
    shares = scores.clamp(min=_LEAST_SHARE / scores.shape[1])
    return shares / shares.sum(dim=1, keepdim=True)


def _ends(knots: tuple[float, ...]) -> tuple[list[float], list[float]]:
    return [-np.inf, *knots], [*knots, np.inf]
