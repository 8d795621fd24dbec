"""Data with a known answer: y = f*(x) + ε."""

from dataclasses import dataclass

from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError
from spikecli.core.hardware import CPU
from spikecli.core.memory import require_bytes
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset, Sample, Source
from spikecli.data.domains import Domain
from spikecli.data.noise import Noise
from spikecli.data.targets import Target
from spikecli.data.units import Units


@dataclass(frozen=True)
class Synthetic(Source):
    """n training and n_test test points from a domain, labelled by a target plus noise."""

    domain: Domain
    target: Target
    noise: Noise
    n: Count = 200
    n_test: Count = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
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
    def dimension(self) -> int:
        return self.domain.d

    def load(self, draw: Draw) -> Dataset:
        train, test = self._sample(self.n, draw, "train"), self._sample(self.n_test, draw, "test")
        names = tuple(f"x{index + 1}" for index in range(train.inputs.shape[1]))
        return Dataset(train, test, Units(names, encoder=self.domain.encoder), draw, self.dimension)

    def truth(self, inputs: Tensor) -> Tensor:
        """f* at inputs (m, columns) in the user's coordinates."""
        values = self.target(self.domain.encoder(inputs))
        if values.shape != (len(inputs),) or not values.isfinite().all():
            raise InputError(
                f"The target {type(self.target).__name__} must give one finite number for each row."
            )
        return values.double()

    def _sample(self, size: int, draw: Draw, role: str) -> Sample:
        inputs = self.domain.sample(size, draw.rng(f"{role} inputs"))
        x, truth = self.domain.encoder(inputs), self.truth(inputs)
        y = truth + self.noise.sample(x, draw.rng(f"{role} noise"))
        return Sample(inputs, y, truth, self.noise.variance_at(x))
