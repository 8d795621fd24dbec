"""How far apart points usually are."""

import torch
from torch import Tensor

from spikecli.core.seeds import Draw
from spikecli.geometry.distances import distances

_MEDIAN_SAMPLE = 1000


def typical_distance(x: Tensor) -> float:
    """The root mean square distance between two rows of x (n, D)."""
    return float((2 * x.var(dim=0).sum()).sqrt())


def median_distance(x: Tensor) -> float:
    """The median distance between two rows of x (n ≥ 2, D), among 1,000 random rows at most."""
    rows = Draw().rng("median").permutation(len(x))[:_MEDIAN_SAMPLE]
    sample = x[torch.as_tensor(rows, device=x.device)]
    above = torch.triu_indices(len(rows), len(rows), 1, device=x.device)
    return float(distances(sample, sample)[above[0], above[1]].quantile(0.5))
