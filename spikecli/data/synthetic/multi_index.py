"""A target that depends on a few directions of its many inputs."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from spikecli.core.checks import Dimension, Positive
from spikecli.data.synthetic.domains import Domain
from spikecli.data.synthetic.targets import Target

_MEAN_SIZE = math.sqrt(2 / math.pi)
_LINKS = {
    "abs": lambda u: (u.abs() - _MEAN_SIZE) / math.sqrt(1 - _MEAN_SIZE**2),
    "square": lambda u: (u**2 - 1) / math.sqrt(2),
    "cubic": lambda u: (u**3 - 3 * u) / math.sqrt(6),
}


@dataclass(frozen=True)
class MultiIndex(Target):
    """Σ g(gain·xⱼ)/√k over the first k coordinates, where the link g has no linear part.

    On standard normal inputs it has mean 0 and variance 1. A kernel that treats all D directions
    alike needs of the order of D² points for it, or D³ for "cubic".

    Args:
        directions: k.
        link: g, which is |u|, u² or u³ − 3u, standardised.
        gain: the factor that gives a coordinate the variance 1, which is √D on the sphere.

    Example:
        >>> import torch
        >>> MultiIndex(2, "square")(torch.tensor([[1.0, 3.0, 9.0]])).round(decimals=4).tolist()
        [4.0]
    """

    directions: Dimension = 2
    link: Literal["abs", "square", "cubic"] = "abs"
    gain: Positive = 1.0

    @property
    def least_coordinates(self) -> int:  # type: ignore[override]
        return self.directions

    def __call__(self, x: Tensor) -> Tensor:
        terms = _LINKS[self.link](self.gain * x[:, : self.directions])
        return terms.sum(dim=1) / math.sqrt(self.directions)

    def alignment(self, weights: Tensor, domain: Domain | None = None) -> float:
        """The share of ‖W‖² that lies in the target's directions, for weights (…, D).

        It is about k/D for random weights, and 1 for those that see nothing else. A `domain`
        that is rotated has rotated the directions with it.
        """
        weights = weights.double()
        along = domain.intrinsic(weights) if domain else weights
        return float(along[..., : self.directions].square().sum() / weights.square().sum())
