"""A domain as a manifold in more coordinates than it needs."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Dimension, NonNegative
from spikecli.core.devices import CPU
from spikecli.core.errors import SettingError
from spikecli.core.memory import require_bytes
from spikecli.core.seeds import Draw
from spikecli.data.synthetic.domains import DerivedDomain
from spikecli.data.units import Encoder, Identity


@dataclass(frozen=True)
class Manifold(DerivedDomain):
    """A domain's points u ∈ R^k as x = Q·u + (I − QQᵀ)·(curvature·g(u) + ambient_noise·z) ∈ R^D.

    Q is a fixed rotation's first k columns, z is standard normal, and gⱼ(u) is
    √(2/(D − k))·sin(π·wⱼ·u + φⱼ), with fixed random phases φⱼ and unit vectors wⱼ. Whatever is
    added is orthogonal to Q, so u = Qᵀx exactly. Targets and label noise see that u, and f* stays
    the best prediction from x.

    Args:
        domain: the manifold before it is rotated. `d` is its dimension.
        ambient: D.
        curvature: the typical length by which the manifold bends out of its k coordinates.
        ambient_noise: the standard deviation in each of the other D − k directions.

    Example:
        >>> from spikecli.data import Sphere
        >>> circle = Manifold(Sphere(1), ambient=20, curvature=1.0)
        >>> x = circle.sample(2, np.random.default_rng(0))
        >>> tuple(x.shape), circle.intrinsic(x).norm(dim=1).round(decimals=12).tolist()
        ((2, 20), [1.0, 1.0])
    """

    ambient: Dimension
    curvature: NonNegative = 0.0
    ambient_noise: NonNegative = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        least = len(self.domain.centre) + bool(self.curvature or self.ambient_noise)
        if self.ambient < least:
            room = " and one to leave them by" * (least > len(self.domain.centre))
            allowed = f"at least {least}, for the domain's own coordinates{room}"
            raise SettingError("ambient", self.ambient, allowed)
        what = f"A rotation into dataset.ambient={self.ambient:,} coordinates"
        require_bytes(32 * self.ambient * least, CPU, what, "Lower that or d.")

    @property
    def dimension(self) -> int:
        return self.domain.dimension + (self._spare if self.ambient_noise else 0)

    @property
    def has_repeats(self) -> bool:
        return self.domain.has_repeats and not self.ambient_noise

    @property
    def is_regular(self) -> bool:
        return self.domain.is_regular and not self.ambient_noise

    @property
    def encoder(self) -> Encoder:
        return Identity()

    @property
    def centre(self) -> Tensor:
        return self.embed(self.domain.centre[None])[0]

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        # The domain gets the stream itself, so that its points are the same for every D.
        for_noise = np.random.Generator(rng.bit_generator.jumped())  # type: ignore[attr-defined]
        x = self.embed(self.domain.encoder(self.domain.sample(n, rng)))
        if self.ambient_noise:
            z = torch.from_numpy(for_noise.standard_normal((n, self.ambient)))
            x.add_(self._across(z), alpha=self.ambient_noise)
        return x

    def embed(self, u: Tensor) -> Tensor:
        """The manifold's points (m, D) for the domain's (m, k), without noise."""
        x = u @ self.basis.T
        if not self.curvature:
            return x
        frequencies, phases = self._waves
        size = self.curvature * math.sqrt(2 / self._spare)
        return x + size * self._across(torch.addmm(phases, u, frequencies).sin())

    def intrinsic(self, x: Tensor) -> Tensor:
        return self.domain.intrinsic(x @ self.basis.to(x))

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        u = x @ self.basis

        def moved(steps: Tensor) -> Tensor:
            reached = self.domain.move(u, steps @ self.basis)
            if self.ambient_noise:  # The points fill all the other directions.
                return reached @ self.basis.T + self._across(x + steps)
            return self.embed(reached)

        return self._no_farther(x, steps, moved)

    @property
    def basis(self) -> Tensor:
        """Q, of shape (D, k). It is the same for every seed."""
        return _rotation(self.ambient, len(self.domain.centre))

    @cached_property
    def _waves(self) -> tuple[Tensor, Tensor]:
        """π·wⱼ as columns (k, D), and φ (D,)."""
        rng = Draw().rng("curvature")
        normal = torch.from_numpy(rng.standard_normal(self.basis.T.shape))
        phases = torch.from_numpy(rng.uniform(0, math.tau, self.ambient))
        return math.pi * normal / normal.norm(dim=0), phases

    @property
    def _spare(self) -> int:
        return self.ambient - len(self.domain.centre)

    def _across(self, vectors: Tensor) -> Tensor:
        """(I − QQᵀ)·v for each row v."""
        return torch.addmm(vectors, vectors @ self.basis, self.basis.T, alpha=-1)


@lru_cache(maxsize=2)
def _rotation(ambient: int, coordinates: int) -> Tensor:
    normal = Draw().rng("rotation").standard_normal((ambient, coordinates))
    q, r = torch.linalg.qr(torch.from_numpy(normal))
    return q * r.diagonal().sign()  # Libraries differ in these signs.
