"""Data with a known answer: y = f*(x) + ε, or its sign."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import CPU
from spikecli.core.memory import require_bytes
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Source
from spikecli.data.sample import Sample
from spikecli.data.synthetic.assumptions import doubts_about
from spikecli.data.synthetic.domains import Domain
from spikecli.data.synthetic.noise import FlipNoise, GaussianNoise, HeteroscedasticNoise, Noise
from spikecli.data.synthetic.targets import Bump, Target
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Units

_SIGNS = Classification(("-1", "1"))
# Fewer points may miss a bump by chance.
_ENOUGH_FOR_A_BUMP = 1000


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.noise, FlipNoise):
            self.noise.check(self.task)
        if type(self.noise) is HeteroscedasticNoise and not self.domain.is_bounded:
            raise InputError(
                "noise=heteroscedastic has the factor 1 + x₁/2 in its variance, which is negative "
                f"at some inputs of the unbounded domain {type(self.domain).__name__}."
            )
        points, d = self.n + self.n_test, self.domain.d
        what = f"Drawing n={self.n:,} and n_test={self.n_test:,} points with d={d:,}"
        require_bytes(24 * points * (d + 4), CPU, what, "Lower n, n_test or d.")
        coordinates, needed = len(self.domain.centre), self.target.least_coordinates
        if coordinates < needed:
            raise InputError(
                f"The target {type(self.target).__name__} needs {needed} coordinates, and with "
                f"d={d} the inputs have {coordinates}. Use d={d + needed - coordinates} or more."
            )

    @property
    def noise_variance(self) -> float | None:
        """σ², the least mean squared error that a rule can have. Classes have none."""
        return None if isinstance(self.task, Classification) else self._added_noise.variance

    @property
    def dimension(self) -> int:
        return self.domain.d

    @cached_property
    def doubts(self) -> list[str]:
        """The assumptions that a user's own domain or noise was seen to break, in words."""
        has_classes = isinstance(self.task, Classification)
        return doubts_about(self.domain, self.target, self._added_noise, has_classes)

    def load(self, draw: Draw) -> Dataset:
        for doubt in self.doubts:
            warn(f"Variances, intervals and verdicts cannot be trusted, since {doubt}.")
        train, test = self._sample(self.n, draw, "train"), self._sample(self.n_test, draw, "test")
        self._warn_of_missed_bump(train, test)
        names = tuple(f"x{index + 1}" for index in range(train.inputs.shape[1]))
        task = _SIGNS if isinstance(self.task, Classification) else self.task
        units = Units(names, encoder=self.domain.encoder, task=task)
        data = Dataset(train, test, units, draw, self.dimension)
        return self.noise.apply(data) if isinstance(self.noise, FlipNoise) else data

    def expected(self, inputs: Tensor) -> Tensor:
        """The mean of a test point's y: f* (m,), or the two classes' probabilities (m, 2)."""
        truth = self.truth(inputs)
        if not isinstance(self.task, Classification):
            return truth
        chance = self._added_noise.chance_positive(self.domain.encoder(inputs), truth)
        return torch.column_stack([1 - chance, chance])

    def truth(self, inputs: Tensor) -> Tensor:
        """f* at inputs (m, columns) in the user's coordinates."""
        values = self.target(self.domain.encoder(inputs))
        if values.shape != (len(inputs),) or not values.isfinite().all():
            raise InputError(
                f"The target {type(self.target).__name__} must give one finite number for each row."
            )
        return values.double()

    @property
    def _added_noise(self) -> Noise:
        return GaussianNoise(0.0) if isinstance(self.noise, FlipNoise) else self.noise

    def _warn_of_missed_bump(self, *samples: Sample) -> None:
        """In high dimension all points are far from the centre."""
        if type(self.target) is not Bump or self.n + self.n_test < _ENOUGH_FOR_A_BUMP:
            return
        if not any(self.truth(sample.inputs).any() for sample in samples):
            warn(
                f"No input lies within target.radius={self.target.radius:g} of the domain's "
                "centre, so the bump is 0 at all of them, and the labels are pure noise."
            )

    def _sample(self, size: int, draw: Draw, role: str) -> Sample:
        inputs = self.domain.sample(size, draw.rng(f"{role} inputs"))
        x, truth = self.domain.encoder(inputs), self.truth(inputs)
        y = truth + self._added_noise.sample(x, draw.rng(f"{role} noise"))
        if not isinstance(self.task, Classification):
            return Sample(inputs, y, truth, self._added_noise.variance_at(x))
        noisy, clean = (torch.column_stack([v <= 0, v > 0]).double() for v in (y, truth))
        labels, clean_labels = _SIGNS.decode(noisy), _SIGNS.decode(clean)
        return Sample(inputs, noisy, self.expected(inputs), None, labels, clean_labels)
