"""Which training labels look wrong, judged by what the other rows predict in their place."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.data import Sample
from spikecli.data.probabilities import Link

# Before any evidence, so many labels count as wrong, and each is as likely to be as any other.
_PRIOR_ERRORS = 3
# The share of the rows, those with the highest scores, on which the fit is taken to be right.
_SURE = 0.5
# The count of wrong labels lies between once and so many times what random labelling explains.
_BEYOND_RANDOM = 3
# No residual within so many standard deviations is marked.
_LEAST_DEVIATIONS = 4
# A miss below this share of the labels' interdecile range is not marked, however exact the rest.
_LEAST_MISS = 0.05


class Suspects(NamedTuple):
    """What the other rows say of each training label.

    Args:
        suspicion: how wrong it looks, of shape (n,).
        suggested: (n, k): the signal there or, for classes, that with the row's label at −∞.
        is_wrong: (n,), true for as many of the most suspect as are estimated to be wrong.
    """

    suspicion: np.ndarray
    suggested: Tensor
    is_wrong: np.ndarray


def among_classes(scores: Tensor, y: Tensor, weights: Tensor) -> Suspects:
    """The suspicion is the margin of the other classes over the label, as the log-odds of an error.

    With p the probabilities of the true class, the label j has the odds fⱼ·(1 − pⱼ)/pⱼ, where fⱼ is
    the rate at which rows of other classes get that label. A rare class has a small pⱼ everywhere,
    but unless it collects wrong labels, its fⱼ is small too.

    Args:
        scores: of shape (n, classes), each made without its row's label.
        y: the one-hot labels, of the same shape.
        weights: the rows' weights (n,).
    """
    link, is_label = Link.fit(scores, y, weights, knots=()), y.bool()
    logs = link.logits(scores).log_softmax(dim=1)
    margins = logs.masked_fill(is_label, -torch.inf).logsumexp(dim=1) - logs[is_label]
    chance = link.floor / y.shape[1]
    wrong = (margins + np.log(chance / (1 - link.floor + chance))).sigmoid()
    rates = (wrong @ y + _PRIOR_ERRORS * y.mean(dim=0)) / (1 + (1 - logs.exp()).sum(dim=0))
    suspicion = margins + (y @ rates).log()

    # Where the fit is surest, a disagreement is the label's fault. Classes that merely overlap
    # disagree there too, but show no floor of random labels.
    rivals = scores.masked_fill(is_label, -torch.inf)
    disagrees, best = rivals.amax(dim=1) > scores[is_label], scores.amax(dim=1)
    estimate = len(y) * disagrees[best >= best.quantile(1 - _SURE)].double().mean()
    estimate = estimate.clamp(wrong.sum(), _BEYOND_RANDOM * wrong.sum())
    count = min(round(float(estimate)), int(disagrees.sum()))
    is_wrong = torch.zeros_like(disagrees)
    is_wrong[suspicion.argsort(descending=True, stable=True)[:count]] = True
    return Suspects(suspicion.numpy(), rivals, is_wrong.numpy())


def among_numbers(signal: Tensor, y: Tensor, scales: Tensor) -> Suspects:
    """The suspicion is the residual in local standard deviations, and the largest of a row's.

    Args:
        signal: of shape (n, k), each made without its row's label.
        y: the labels, of the same shape.
        scales: the size of the noise at each, up to a factor.
    """
    quartile, misses = NormalDist().inv_cdf(0.75), (y - signal).abs()
    ratios = (misses / scales).nan_to_num(0)
    usual = ratios.median(dim=0).values
    ratios = (ratios * quartile / usual.where(usual > 0, ratios.mean(dim=0))).nan_to_num(0)
    # Real noise has heavier tails than the normal law. Laplace's would put one label beyond this.
    is_far = ratios > max(quartile * np.log2(y.numel()), _LEAST_DEVIATIONS)
    is_large = misses > _LEAST_MISS * (y.quantile(0.9, dim=0) - y.quantile(0.1, dim=0))
    is_wrong = (is_far & is_large & (y != y[0]).any(dim=0)).any(dim=1)
    return Suspects(ratios.amax(dim=1).numpy(), signal, is_wrong.numpy())


def flip_auc(suspects: Suspects | None, train: Sample) -> float | None:
    """The chance that a flipped label is more suspect than a clean one.

    It is None unless some labels are known to be flipped, and others to be clean.
    """
    if suspects is None or (is_flipped := train.is_flipped) is None:
        return None
    return auc(suspects.suspicion, is_flipped)


def auc(scores: np.ndarray, is_positive: np.ndarray) -> float | None:
    """The chance that a positive scores above a negative, with ties counted half, if both occur."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not (positives and negatives):
        return None
    ranks = pd.Series(scores).rank().to_numpy()
    wins = float(ranks[is_positive].sum()) - positives * (positives + 1) / 2
    return wins / (positives * negatives)
