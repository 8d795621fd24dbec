"""What a domain is, and the round ones, from which inputs are drawn uniformly.

A larger sample from the same stream begins with the smaller one, which pairs draws across n.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.core.checks import Count, Rule
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data.units import Encoder, Identity

CapHeight = Annotated[float, Rule("a number strictly between -1 and 1", lambda v: -1 < v < 1)]
# A point that was moved to a domain's edge may be this far beyond it.
_ROUNDING = 1e-14

# On a sphere, rounding moves the end of a step to the far pole by the root of float64's precision.
_ON_THE_DOMAIN = 1e-7
_BISECTIONS, _PROBES = 12, 1000


@dataclass(frozen=True)
class Domain(Part, ABC):
    """A set of dimension d, with a distribution on it.

    Args:
        d: the dimension of the set itself. Its points may have more coordinates, D.

    Example:
        >>> class Cube(Domain):
        ...     def sample(self, n, rng):
        ...         return torch.from_numpy(rng.random((n, self.d)))
        ...     @property
        ...     def centre(self):
        ...         return torch.full((self.d,), 0.5, dtype=torch.float64)
        >>> tuple(Cube(3).sample(5, np.random.default_rng(0)).shape)
        (5, 3)
    """

    d: Count = 1

    #: Whether the inputs stay within some distance of the centre.
    is_bounded: ClassVar[bool] = True

    @property
    def dimension(self) -> int:
        """That of the set which the points fill: d, unless noise takes them off a manifold."""
        return self.d

    @property
    def underlying(self) -> "Domain":
        """The domain that this one was made from by a rotation or a shift, or else itself."""
        return self

    @property
    def has_repeats(self) -> bool:
        """Whether two inputs may be equal."""
        return False

    @property
    def is_regular(self) -> bool:
        """Whether the inputs have a density between two positive bounds, as the theorems assume."""
        return self.is_bounded

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        """n inputs as the user sees them, float64, one in each row."""

    @property
    @abstractmethod
    def centre(self) -> Tensor:
        """A point (D,) well inside the domain, in the coordinates that models and targets see."""

    @property
    def encoder(self) -> Encoder:
        """The map from `sample`'s coordinates to those that models and targets see."""
        return Identity()

    def intrinsic(self, x: Tensor) -> Tensor:
        """A model's inputs (m, D) as targets and noise see them. Only a `Manifold` changes them."""
        return x

    def log_density(self, x: Tensor) -> Tensor:
        """The logarithm (m,) of the density at x (m, D), in the coordinates of `centre`.

        It is −∞ outside the domain. The density is per unit of volume if D = d, and of the unit
        sphere's area if D = d + 1. A domain of single points gives their probabilities. This is
        optional: only the measures that integrate the spikes need it.
        """
        raise InputError(
            f"The domain {type(self).__name__} does not know its density, which is needed to "
            "integrate the spikes. Give it a method log_density(x), as "
            "spikecli.data.Domain.log_density describes."
        )

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        """Where `steps` (m, D) lead from x (m, D) on the domain, in the coordinates of `centre`.

        No point goes farther than its step is long, and for any z of the domain the step z − x
        leads to z. This is optional: only `experiment=robustness` needs it.
        """
        raise InputError(
            f"The domain {type(self).__name__} cannot keep a perturbed point on itself. Give it a "
            "method move(x, steps), as spikecli.data.Domain.move describes."
        )

    def contains(self, x: Tensor) -> Tensor:
        """Which of the points (m, D) lie on the domain: those that `move` can reach."""
        centre = self.centre.expand_as(x)
        misses = (self.move(centre, x - centre) - x).norm(dim=1)
        return misses <= _ON_THE_DOMAIN * (x.norm(dim=1) + self.centre.norm())

    def covers(self, other: "Domain") -> bool:
        """Whether another domain is known to lie within this one, as a sample of it shows."""
        try:
            x = other.encoder(other.sample(_PROBES, Draw().rng("support")))
            return bool(self.contains(x).all())
        except InputError:  # This one cannot move a point.
            return False


@dataclass(frozen=True)
class DerivedDomain(Domain):
    """A domain that is made from another, and is like it in all that a subclass leaves alone."""

    d: Count = field(init=False, repr=False)
    domain: Domain

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "d", self.domain.d)

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    def underlying(self) -> Domain:
        return self.domain.underlying

    @property
    def has_repeats(self) -> bool:
        return self.domain.has_repeats

    @property
    def is_regular(self) -> bool:
        return self.domain.is_regular

    @property
    def centre(self) -> Tensor:
        return self.domain.centre

    @property
    def encoder(self) -> Encoder:
        return self.domain.encoder

    def intrinsic(self, x: Tensor) -> Tensor:
        return self.domain.intrinsic(x)

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        return self.domain.move(x, steps)

    @staticmethod
    def _no_farther(x: Tensor, steps: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
        """`move(steps)`, with a step cut short by bisection where a bend carries it too far."""
        reach = steps.norm(dim=1, keepdim=True) * (1 + 1e-9) + 1e-14 * x.norm(dim=1, keepdim=True)
        best, share = x, torch.zeros_like(reach)
        for halving in range(_BISECTIONS):
            tried = (share + 0.5**halving).clamp(max=1)
            moved = move(tried * steps)
            is_near = (moved - x).norm(dim=1, keepdim=True) <= reach
            best, share = moved.where(is_near, best), tried.where(is_near, share)
            if (share == 1).all():
                break
        return best


@dataclass(frozen=True)
class Sphere(Domain):
    """S^d ⊂ R^(d+1); d = 1 is the circle. Its centre is the south pole.

    Args:
        d: the dimension. Points have d + 1 coordinates.

    Example:
        >>> x = Sphere(2).sample(2, np.random.default_rng(0))
        >>> tuple(x.shape), x.norm(dim=1).round(decimals=12).tolist()
        ((2, 3), [1.0, 1.0])
    """

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        return _directions(n, self.d + 1, rng)

    @property
    def centre(self) -> Tensor:
        return _south_pole(self.d)

    def log_density(self, x: Tensor) -> Tensor:
        return x.new_full((len(x),), -log_sphere_area(self.d))

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        heading, angle = _great_circle(x, steps)
        return angle.cos() * x + angle.sin() * heading


@dataclass(frozen=True)
class Ball(Domain):
    """The unit ball of R^d.

    Args:
        d: the dimension, which is also the number of coordinates.

    Example:
        >>> x = Ball(2).sample(100, np.random.default_rng(0))
        >>> tuple(x.shape), bool(x.norm(dim=1).max() < 1)
        ((100, 2), True)
    """

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        for_directions, for_radii = rng.spawn(2)
        radii = torch.from_numpy(for_radii.random((n, 1))) ** (1 / self.d)
        return radii * _directions(n, self.d, for_directions)

    @property
    def centre(self) -> Tensor:
        return torch.zeros(self.d, dtype=torch.float64)

    def log_density(self, x: Tensor) -> Tensor:
        is_inside = x.norm(dim=1) <= 1 + _ROUNDING
        return is_inside.double().log() + math.log(self.d) - log_sphere_area(self.d - 1)

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        moved = x + steps
        return moved / moved.norm(dim=1, keepdim=True).clamp(min=1)


@dataclass(frozen=True)
class Cap(Domain):
    """{x ∈ S^d : x_(d+1) < v}.

    With `project`, inputs are given as their stereographic images in the unit ball of R^d, and
    models and targets are pulled back from the cap (Lemma E.1).

    Args:
        d: the dimension. Points have d + 1 coordinates, or d with `project`.
        v: the height of the rim. 0 gives the southern hemisphere.
        project: whether to give the points in the ball.

    Example:
        >>> x = Cap(2, v=-0.5).sample(100, np.random.default_rng(0))
        >>> tuple(x.shape), bool(x[:, -1].max() < -0.5)
        ((100, 3), True)
    """

    v: CapHeight = 0.0
    project: bool = False

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        # (x_(d+1) + 1)/2 ~ Beta(d/2, d/2). Invert its CDF, since rejection stalls on small caps.
        for_directions, for_heights = rng.spawn(2)
        shape = self.d / 2
        mass = special.betainc(shape, shape, (1 + self.v) / 2)
        if mass < 1e-280:
            raise InputError(
                f"The cap with dataset.v={self.v} and d={self.d} is too small a share of the "
                "sphere for float64. Raise dataset.v or lower d."
            )
        level = torch.from_numpy(special.betaincinv(shape, shape, mass * for_heights.random(n)))
        radii = 2 * torch.sqrt(level * (1 - level))
        around = radii[:, None] * _directions(n, self.d, for_directions)
        points = torch.column_stack([around, 2 * level - 1])
        return BallToCap(self.v).inverse(points) if self.project else points

    @property
    def centre(self) -> Tensor:
        return _south_pole(self.d)

    @property
    def encoder(self) -> Encoder:
        return BallToCap(self.v) if self.project else Identity()

    def log_density(self, x: Tensor) -> Tensor:
        share = special.betainc(self.d / 2, self.d / 2, (1 + self.v) / 2)
        is_inside = x[:, -1] <= self.v + _ROUNDING
        return is_inside.double().log() - math.log(share) - log_sphere_area(self.d)

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        # Along a great circle the height is top·cos(angle − summit). A step that would end above
        # the rim stops where it first meets it.
        heading, angle = _great_circle(x, steps)
        height, climb = x[:, -1:], heading[:, -1:]
        top, summit = height.hypot(climb), climb.atan2(height) % math.tau
        to_rim = (summit - (self.v / top).clamp(-1, 1).acos()).clamp(min=0).minimum(angle)
        angle = torch.where(angle.cos() * height + angle.sin() * climb > self.v, to_rim, angle)
        return angle.cos() * x + angle.sin() * heading


@dataclass(frozen=True)
class BallToCap(Encoder):
    """p ↦ (2z, ‖z‖² − 1)/(‖z‖² + 1), with z = p/c and c = √((1 − v)/(1 + v)).

    It maps points (m, d) of the unit ball to points (m, d + 1) of the cap.

    Args:
        v: the height of the cap's rim.

    Example:
        >>> BallToCap()(torch.tensor([[0.0], [1.0]])).tolist()
        [[0.0, -1.0], [1.0, 0.0]]
    """

    v: CapHeight = 0.0

    def __call__(self, inputs: Tensor) -> Tensor:
        z = inputs / self._scale
        square = z.square().sum(dim=1, keepdim=True)
        return torch.cat([2 * z, square - 1], dim=1) / (square + 1)

    def inverse(self, x: Tensor) -> Tensor:
        """x ↦ c·x_(1..d)/(1 − x_(d+1)), from the cap (m, d + 1) to the ball (m, d)."""
        return self._scale * x[:, :-1] / (1 - x[:, -1:])

    @property
    def _scale(self) -> float:
        return math.sqrt((1 - self.v) / (1 + self.v))


def log_sphere_area(d: int) -> float:
    """The logarithm of the area of the unit sphere S^d, which is 2 for the two points of S⁰."""
    return math.log(2) + (d + 1) / 2 * math.log(math.pi) - math.lgamma((d + 1) / 2)


def _directions(n: int, coordinates: int, rng: np.random.Generator) -> Tensor:
    normal = torch.from_numpy(rng.standard_normal((n, coordinates)))
    return normal / normal.norm(dim=1, keepdim=True)


def _great_circle(x: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """The unit tangent (m, D) that each step leans to, and the angle (m, 1) of a chord as long."""
    tangent = steps
    for _ in range(2):  # Rounding leaves a nearly radial step far from tangent after one pass.
        tangent = tangent - (tangent * x).sum(dim=1, keepdim=True) * x
    size, length = tangent.norm(dim=1, keepdim=True), steps.norm(dim=1, keepdim=True)
    leans = size > 1e-12 * length
    angle = 2 * (length / 2).clamp(max=1).asin()
    return torch.where(leans, tangent / size, 0.0), torch.where(leans, angle, 0.0)


def _south_pole(d: int) -> Tensor:
    return torch.tensor([0.0] * d + [-1.0], dtype=torch.float64)
