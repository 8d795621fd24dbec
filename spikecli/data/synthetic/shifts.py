"""Distributions for test inputs that are made from the training distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count, Positive
from spikecli.core.errors import InputError, SettingError
from spikecli.core.seeds import Draw
from spikecli.data.synthetic.domains import DerivedDomain
from spikecli.data.synthetic.high_dimension import for_each_coordinate
from spikecli.data.units import Identity

# Candidates come in blocks whose size does not depend on n, so a larger sample extends a smaller.
_BLOCK_ROWS, _BLOCK_VALUES = 4096, 2**22
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Tilted(DerivedDomain):
    """The domain's density times 1/(1 + exp(−strength·(xₖ − threshold))), normalised.

    The support stays the same. Well below the threshold this is the exponential tilt
    exp(strength·xₖ), and a great strength keeps just the side above it. Points are drawn exactly,
    by rejection.

    Args:
        domain: the distribution to tilt.
        strength: the slope. A negative one favours the side below the threshold.
        threshold: the xₖ at which half of the points are kept.
        coordinate: k, counted from 1.

    Example:
        >>> from spikecli.data import Ball
        >>> bool(Tilted(Ball(1), strength=1e6).sample(99, np.random.default_rng(0)).min() > 0)
        True
    """

    strength: float = 4.0
    threshold: float = 0.0
    coordinate: Count = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coordinate > (coordinates := len(self.centre)):
            allowed = f"at most the inputs' {coordinates} coordinates"
            raise SettingError("coordinate", self.coordinate, allowed)

    def weight(self, x: Tensor) -> Tensor:
        """The chance (m,) that each of the domain's points x (m, D) is kept."""
        return torch.sigmoid(self.strength * (x[:, self.coordinate - 1] - self.threshold))

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        rows = min(_BLOCK_ROWS, max(1, _BLOCK_VALUES // len(self.centre)))
        kept, count, chances = list[Tensor](), 0, 0.0
        while count < n or not kept:
            for_points, for_choices = rng.spawn(2)
            points = self.domain.sample(rows, for_points)
            weights = self.weight(self.encoder(points))
            kept.append(points[torch.from_numpy(for_choices.random(rows)) < weights])
            count, chances = count + len(kept[-1]), chances + float(weights.sum())
            if len(kept) * rows >= _BLOCK_ROWS and chances < _LEAST_SHARE * len(kept) * rows:
                raise InputError(
                    f"The tilt keeps fewer than 1 in {1 / _LEAST_SHARE:,.0f} of the domain's "
                    f"points. Bring shift.threshold={self.threshold:g} nearer to their "
                    f"x{self.coordinate}."
                )
        return torch.cat(kept)[:n]

    def log_density(self, x: Tensor) -> Tensor:
        return self.domain.log_density(x) + (self.weight(x) / self._share).log()

    @cached_property
    def _share(self) -> float:
        """The share of the domain's points that are kept, as a mean over a large sample."""
        rows = max(_BLOCK_ROWS, _BLOCK_VALUES // len(self.centre))
        points = self.domain.sample(rows, Draw().rng("tilt"))
        return float(self.weight(self.encoder(points)).mean())


@dataclass(frozen=True)
class Stretched(DerivedDomain):
    """The domain's points with other variances: xₖ becomes √factorsₖ·xₖ.

    Args:
        domain: the distribution to stretch.
        factors: one on all the variances, or one on each. The last stands for all further ones.

    Example:
        >>> from spikecli.data import Hypercube
        >>> Stretched(Hypercube(3), (9, 1)).sample(1, np.random.default_rng(0)).abs().tolist()
        [[3.0, 1.0, 1.0]]
    """

    factors: Positive | tuple[Positive, ...] = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder != Identity():
            raise InputError("shift=variances cannot stretch inputs that are projected.")
        _ = self.scales  # It refuses a list of the wrong length.

    @cached_property
    def scales(self) -> Tensor:
        """The factor on each coordinate, (D,)."""
        factors = self.factors if isinstance(self.factors, tuple) else (self.factors,)
        coordinates = len(self.domain.centre)
        return torch.from_numpy(for_each_coordinate("factors", factors, coordinates)).sqrt()

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        return self.scales * self.domain.sample(n, rng)

    @property
    def centre(self) -> Tensor:
        return self.scales * self.domain.centre

    def log_density(self, x: Tensor) -> Tensor:
        if self.has_repeats or self.dimension < len(self.centre):
            raise InputError(
                "With shift=variances, the density that is needed to integrate the spikes is known "
                "only on a solid domain, such as dataset=ball or gaussian."
            )
        return self.domain.log_density(x / self.scales) - self.scales.log().sum()

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        def moved(steps: Tensor) -> Tensor:
            return self.scales * self.domain.move(x / self.scales, steps / self.scales)

        return self._no_farther(x, steps, moved)
