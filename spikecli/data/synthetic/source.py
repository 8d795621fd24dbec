"""Data with a known answer: y = f*(x) + ε, or its sign."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self, TypeVar, cast

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError, warn
from spikecli.core.memory import require_bytes
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Source
from spikecli.data.sample import Sample
from spikecli.data.synthetic.assumptions import doubts_about
from spikecli.data.synthetic.domains import Domain
from spikecli.data.synthetic.mixture import LogOdds, TwoGaussians
from spikecli.data.synthetic.noise import (
    FlipNoise,
    GaussianNoise,
    HeteroscedasticNoise,
    LogisticNoise,
    Noise,
)
from spikecli.data.synthetic.shifts import Tilted
from spikecli.data.synthetic.targets import Bump, Target
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Units

_SIGNS = Classification(("-1", "1"))
# Fewer points may miss a bump by chance.
_ENOUGH_FOR_A_BUMP = 1000

Kind = TypeVar("Kind", bound=Part)


@dataclass(frozen=True)
class Synthetic(Source):
    """Points from a domain, labelled by a target plus noise.

    Args:
        domain: where the inputs lie.
        target: f*.
        noise: ε, or for classes also `FlipNoise`.
        n: the number of training points.
        n_test: the number of test points.
        task: with `Classification`, the label is "1" where f* + ε is positive, and else "-1".
        test_domain: where the test inputs lie, if not in `domain`. They have the same
            coordinates, and their labels the same law given x.

    Example:
        >>> from spikecli.data import Linear, Sphere
        >>> data = Synthetic(Sphere(d=2), Linear(), GaussianNoise(), n=30).load(Draw())
        >>> tuple(data.x_train.shape), tuple(data.y_train.shape)
        ((30, 3), (30,))
    """

    domain: Domain
    target: Target
    noise: Noise | FlipNoise
    n: Count = 200
    n_test: Count = 10_000
    task: Task = field(default_factory=Regression)
    test_domain: Domain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.noise, FlipNoise):
            self.noise.check(self.task)
        for domain in (self.domain.underlying, self.tested.underlying):
            if type(self.noise) is HeteroscedasticNoise and not domain.is_bounded:
                raise InputError(
                    "noise=heteroscedastic has the factor 1 + x₁/2 in its variance, which is "
                    f"negative at some inputs of the unbounded domain {type(domain).__name__}."
                )
        points, d, centre = self.n + self.n_test, self.domain.d, self.domain.centre
        what = f"Drawing n={self.n:,} and n_test={self.n_test:,} points with d={d:,}"
        what += f" in {len(centre):,} coordinates" * (len(centre) > d + 1)
        require_bytes(24 * points * (len(centre) + 4), CPU, what, "Lower n, n_test or d.")
        if len(self.tested.centre) != len(centre) or self.tested.encoder != self.domain.encoder:
            raise InputError(
                f"The test inputs of {self.tested} do not have the coordinates of the training "
                f"inputs of {self.domain}."
            )
        coordinates, needed = len(self.domain.underlying.centre), self.target.least_coordinates
        if coordinates < needed:
            raise InputError(
                f"The target {type(self.target).__name__} needs {needed} coordinates, and with "
                f"d={d} the domain has {coordinates}. Use d={d + needed - coordinates} or more."
            )

    @classmethod
    def of_classes(
        cls,
        domain: Domain,
        n: int = 200,
        n_test: int = 10_000,
        flips: FlipNoise | None = None,
        test_domain: Domain | None = None,
    ) -> Self:
        """The points of `TwoGaussians`, or of a `Manifold` of them, each labelled by its class.

        Example:
            >>> Synthetic.of_classes(TwoGaussians(d=5), n=30).load(Draw()).task.classes
            ('-1', '1')
        """
        target = LogOdds(cast(TwoGaussians, domain.underlying))
        return cls(domain, target, flips or FlipNoise(0), n, n_test, Classification(), test_domain)

    @property
    def tested(self) -> Domain:
        """The domain of the test inputs, over which every risk is taken."""
        return self.test_domain or self.domain

    @property
    def is_shifted(self) -> bool:
        """Whether test and training inputs have different laws, which most theory rules out."""
        return self.test_domain is not None and self.test_domain != self.domain

    @cached_property
    def extrapolates(self) -> bool:
        """Whether test inputs may lie off the training domain, where no n tells a method f*."""
        is_tilted = isinstance(self.tested, Tilted) and self.tested.domain == self.domain
        return self.is_shifted and not (is_tilted or self.domain.covers(self.tested))

    @property
    def is_regular(self) -> bool:
        """Whether the theorems on rates apply: one law for all inputs, with a bounded density."""
        return self.domain.is_regular and not self.is_shifted

    @property
    def noise_variance(self) -> float | None:
        """σ², the least mean squared error that a rule can have.

        Classes have none. Nor is there one σ² if the inputs are shifted and the noise follows them.
        """
        noise = self._added_noise
        follows_shift = self.is_shifted and type(noise).variance_at is not Noise.variance_at
        return None if isinstance(self.task, Classification) or follows_shift else noise.variance

    @property
    def dimension(self) -> int:
        return self.domain.d

    def in_dimension(self, d: int) -> Self:
        """This source with the dimension d, which its target and its test domain follow."""
        parts = {name: getattr(self, name) for name in ("domain", "target", "test_domain")}
        more = d - self.domain.d
        return self.replace(**{name: _grown(part, more) for name, part in parts.items() if part})

    @cached_property
    def doubts(self) -> list[str]:
        """The assumptions that a user's own domain or noise was seen to break, in words."""
        has_classes, domains = isinstance(self.task, Classification), [self.domain.underlying]
        domains += [self.tested.underlying] * (self.tested.underlying is not self.domain.underlying)
        found = (doubts_about(one, self.target, self._added_noise, has_classes) for one in domains)
        return list(dict.fromkeys(chain.from_iterable(found)))

    def load(self, draw: Draw) -> Dataset:
        for doubt in self.doubts:
            warn(f"Variances, intervals and verdicts cannot be trusted, since {doubt}.")
        train = self._sample(self.domain, self.n, draw, "train")
        test = self._sample(self.tested, self.n_test, draw, "test")
        self._warn_of_missed_bump(train, test)
        names = tuple(f"x{index + 1}" for index in range(train.inputs.shape[1]))
        task = _SIGNS if isinstance(self.task, Classification) else self.task
        units = Units(names, encoder=self.domain.encoder, task=task)
        data = Dataset(train, test, units, draw, self.dimension)
        return self.noise.apply(data) if isinstance(self.noise, FlipNoise) else data

    def expected(self, inputs: Tensor) -> Tensor:
        """The mean of a test point's y: f* (m,), or the two classes' probabilities (m, 2)."""
        x = self._intrinsic(inputs)
        return self._expected(x, self._truth(x))

    def f_star(self, x: Tensor) -> Tensor:
        """f* at inputs (m, D) in a model's coordinates."""
        return self.target(self.domain.intrinsic(x))

    def truth(self, inputs: Tensor) -> Tensor:
        """f* at inputs (m, columns) in the user's coordinates."""
        return self._truth(self._intrinsic(inputs))

    def _expected(self, x: Tensor, truth: Tensor) -> Tensor:
        if not isinstance(self.task, Classification):
            return truth
        chance = self._added_noise.chance_positive(x, truth)
        return torch.column_stack([1 - chance, chance])

    def _truth(self, x: Tensor) -> Tensor:
        values = self.target(x)
        if values.shape != (len(x),) or not values.isfinite().all():
            raise InputError(
                f"The target {type(self.target).__name__} must give one finite number for each row."
            )
        return values.double()

    @property
    def _added_noise(self) -> Noise:
        """ε. Before any flips, classes are the sign of f*, unless f* gives only their odds."""
        if not isinstance(self.noise, FlipNoise):
            return self.noise
        return LogisticNoise() if isinstance(self.target, LogOdds) else GaussianNoise(0.0)

    def _intrinsic(self, inputs: Tensor) -> Tensor:
        return self.domain.intrinsic(self.domain.encoder(inputs))

    def _warn_of_missed_bump(self, *samples: Sample) -> None:
        """In high dimension all points are far from the centre."""
        if type(self.target) is not Bump or self.n + self.n_test < _ENOUGH_FOR_A_BUMP:
            return
        if not any(self.truth(sample.inputs).any() for sample in samples):
            warn(
                f"No input lies within target.radius={self.target.radius:g} of the domain's "
                "centre, so the bump is 0 at all of them, and the labels are pure noise."
            )

    def _sample(self, domain: Domain, size: int, draw: Draw, role: str) -> Sample:
        inputs = domain.sample(size, draw.rng(f"{role} inputs"))
        truth = self._truth(x := self._intrinsic(inputs))
        if ((variances := self._added_noise.variance_at(x)) < 0).any():
            raise InputError(f"The variance of {self.noise} is negative at some {role} inputs.")
        y = truth + self._added_noise.sample(x, draw.rng(f"{role} noise"))
        if not isinstance(self.task, Classification):
            return Sample(inputs, y, truth, variances)
        noisy, clean = (torch.column_stack([v <= 0, v > 0]).double() for v in (y, truth))
        labels, clean_labels = _SIGNS.decode(noisy), _SIGNS.decode(clean)
        return Sample(inputs, noisy, self._expected(x, truth), None, labels, clean_labels)


def _grown(part: Kind, more: int) -> Kind:
    """A domain with so many more dimensions, or a part whose `domain` has them."""
    if "domain" in (arguments := part.arguments()):
        return part.replace(domain=_grown(arguments["domain"], more))
    return part.replace(d=part.d + more) if isinstance(part, Domain) else part
