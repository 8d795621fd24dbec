"""The one loop that learns a kernel: Adam on the losses of small batches, under a prior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.hardware import serial_if
from spikecli.core.progress import task
from spikecli.learning.batches import Examples, Selection, neighbour_batch, random_batch
from spikecli.learning.loss import Batch, Loss, cross_entropy, squared_error

Parameters = dict[str, Tensor]

_RATE, _MOMENTUM, _MEMORY = 0.2, 0.8, 0.9
# Priors are Student's, of this degree: most columns are alike, and a few may be far from that.
_FREEDOM = 3
# The noise's variance at first, and its least share of the kernel's diagonal.
_FIRST_NOISE, _LEAST_NOISE = 0.1, 1e-6
# The first factor from left-out scores to logits.
_FIRST_SHARPNESS = 6.0
# The cross-entropy stops pulling once a batch's classes are apart, so this much squared error is
# added to it.
_SQUARES = 0.3
# The left-out loss overfits sooner than the likelihood, so its share rises with n: to the first
# number, of which it has half at the second.
_LEFT_OUT, _HALF_AT = 0.7, 1000
# This share of the steps has random batches, until the kernel can say what a neighbour is.
_WARM_UP = 0.25
# After this share of the steps the priors have their full strength and `Family.revive` is called.
_REVIVAL = 0.3
# The starts are compared on so many batches.
_START_BATCHES = 2
# Terms are left out while that adds less than this to the loss of a point, on so many batches. It
# is about the share by which the errors would grow.
_NEGLIGIBLE, _PRUNING_BATCHES = 0.002, 8
# The size of a batch and the number of steps for up to 1,500 points. Both grow up to 7 times that.
_BATCH, _STEPS, _FEW_POINTS, _MOST_GROWTH = 256, 80, 1500, 7


class Block(NamedTuple):
    """Parameters of one kind.

    Args:
        first: their values at the start.
        prior: the scale of their prior, whose centre is 0.
        rate: their share of the learning rate.
        jitter: the deviation of the noise that each step sees them with, over `prior`. Like
            dropout, it keeps descent from a narrow minimum that a few rows have made.
    """

    first: Tensor
    prior: float = math.inf
    rate: float = 1.0
    jitter: float = 0.0


class Family(ABC):
    """Kernels with parameters, on the examples that they are learned from.

    `blocks` are the parameters, of which a larger "range" narrows the kernel. `points` (n, D) are
    where neighbours are sought.
    """

    #: Whether its kernels have a constant term, which explains the targets' mean.
    has_constant: ClassVar[bool] = False
    #: Whether it is too narrow for the likelihood, so that the left-out loss alone judges it.
    is_validated: ClassVar[bool] = False
    blocks: dict[str, Block]
    points: Tensor
    #: The noise's variance, if it is not learned.
    ridge: float | None = None
    #: The terms that are left out if they do not help.
    optional_terms: Sequence[int] = ()

    @abstractmethod
    def matrix(self, parameters: Parameters, index: Tensor) -> Tensor:
        """The kernel matrix (m, m) of the examples at `index` (m,), for autograd."""

    @abstractmethod
    def metric(self, parameters: Parameters) -> Tensor:
        """About how much each coordinate's squared difference counts, (D,)."""

    def starts(self) -> list[Parameters]:
        """Other first values for some of the blocks. Descent starts from the best."""
        return []

    def revive(self, parameters: Parameters, noise: Tensor) -> None:  # noqa: B027
        """Change the parameters in place, to look for structure in what now seems to be noise."""

    def without(self, parameters: Parameters, term: int) -> tuple[Tensor, Parameters]:
        """The variance of one of the `optional_terms`, and the blocks' values that leave it out."""
        raise NotImplementedError


def descend(family: Family, examples: Examples, rng: np.random.Generator) -> Parameters:
    """The family's most probable parameters, for targets with the mean square 1.

    Beyond 10,000 points only the search for neighbours grows with n, and at most linearly.
    """
    n, objective = len(examples.x), Objective(family, examples)
    size, steps = _effort(n)
    priors, rates, jitters = (objective.each(name) for name in ("prior", "rate", "jitter"))
    shakes = (jitters * priors).nan_to_num()
    with serial_if(True), torch.enable_grad(), task("Learning the kernel", steps) as advance:
        position = _best_start(objective, size, rng)
        mean, square = torch.zeros_like(position), torch.zeros_like(position)
        for step in range(steps):
            if step == round(_REVIVAL * steps):
                family.revive(objective.named(position), _noise(objective.named(position)))
            if step >= _WARM_UP * steps:
                metric = family.metric(objective.named(position))
                batch = neighbour_batch(family.points, metric, size, rng)
            else:
                batch = random_batch(n, size, rng)
            cooling = min(1, 2 * (1 - step / steps))
            shake = cooling * shakes * torch.from_numpy(rng.standard_normal(len(position)))
            slope = objective.slope(position + shake, batch)
            # At full strength from the start, a prior would hold a mixing at 0.
            strength = size / n * min(1, step / steps / _REVIVAL)
            slope += strength * (_FREEDOM + 1) * position / (_FREEDOM * priors**2 + position**2)
            # Adam. torch.optim's would take longer to import than a small table takes to learn.
            mean.lerp_(slope, (1 - _MOMENTUM) / (1 - _MOMENTUM ** (step + 1)))
            square.lerp_(slope.square(), (1 - _MEMORY) / (1 - _MEMORY ** (step + 1)))
            position -= _RATE * cooling * rates * mean / (square.sqrt() + 1e-6)
            advance()
        return _pruned(objective, objective.named(position), size, rng)


def _pruned(
    objective: "Objective", parameters: Parameters, size: int, rng: np.random.Generator
) -> Parameters:
    """The parameters without the terms that hardly lower the loss. Each slows the solve."""
    family = objective.family
    if not family.optional_terms:
        return parameters
    metric = family.metric(parameters)
    batches = [neighbour_batch(family.points, metric, size, rng) for _ in range(_PRUNING_BATCHES)]

    def loss(trial: Parameters) -> float:
        return sum(objective.value(objective.flat(trial), batch) for batch in batches)

    most = loss(parameters) + _NEGLIGIBLE * size * len(batches)
    for term in family.optional_terms:
        variance, changes = family.without(parameters, term)
        without = parameters | changes
        # A term that joins no neighbours stands for noise, which then has to take its variance.
        noisier = without | {"noise": ((_noise(parameters) + variance) / _FIRST_NOISE).log() / 2}
        parameters = next((each for each in (without, noisier) if loss(each) <= most), parameters)
    return parameters


def _noise(parameters: Parameters) -> Tensor:
    return _FIRST_NOISE * (2 * parameters["noise"]).exp()


def _effort(n: int) -> tuple[int, int]:
    """The size of a batch and the number of steps."""
    growth = min(max(n / _FEW_POINTS, 1), _MOST_GROWTH)
    return min(n, round(_BATCH * growth**0.15)), round(_STEPS * growth**0.35)


def _best_start(objective: "Objective", size: int, rng: np.random.Generator) -> Tensor:
    family, n = objective.family, len(objective.examples.x)
    starts = [objective.flat(start) for start in ({}, *family.starts())]
    if len(starts) == 1:
        return starts[0]
    metric = family.metric(objective.named(starts[0]))
    count = _START_BATCHES if size < n else 1
    batches = [neighbour_batch(family.points, metric, size, rng) for _ in range(count)]
    return min(starts, key=lambda start: sum(objective.value(start, batch) for batch in batches))


class Objective:
    """A batch's loss as a function of one vector: the family's parameters, and then its own."""

    def __init__(self, family: Family, examples: Examples) -> None:
        self.family, self.examples, n = family, examples, len(examples.x)
        zero = examples.x.new_zeros(())
        self._blocks = family.blocks | dict.fromkeys(("noise", "group", "sharpness"), Block(zero))
        targets = examples.y - examples.weights @ examples.y / n * family.has_constant
        self._unit = float(targets.square().mean().sqrt()) or 1.0
        self._targets = targets / self._unit
        count = n if examples.groups is None else len(examples.groups.unique())
        self._left_out = _LEFT_OUT * count / (count + _HALF_AT)
        if examples.has_classes or family.is_validated:
            self._left_out = 1.0

    def flat(self, changes: Parameters) -> Tensor:
        """The first values as one vector, with some blocks changed."""
        blocks = self._blocks.items()
        return torch.cat([changes.get(name, block.first).ravel() for name, block in blocks])

    def each(self, field: str) -> Tensor:
        """A field of the blocks, for each parameter."""
        blocks = self._blocks.items()
        return self.flat({name: torch.full_like(b.first, getattr(b, field)) for name, b in blocks})

    def named(self, position: Tensor) -> Parameters:
        """A vector's blocks."""
        pieces = position.split([block.first.numel() for block in self._blocks.values()])
        blocks = zip(self._blocks.items(), pieces, strict=True)
        return {name: piece.view(block.first.shape) for (name, block), piece in blocks}

    def value(self, position: Tensor, batch: Selection) -> float:
        """The loss of a batch, or ∞ if its covariance is singular."""
        found = self._evaluate(self.named(position), batch)
        return math.inf if found is None else found[0]

    def slope(self, position: Tensor, batch: Selection) -> Tensor:
        """The loss's slope. A singular covariance sends descent to more noise and less range."""
        leaf = position.detach().requires_grad_()
        if (found := self._evaluate(self.named(leaf), batch)) is None:
            safer = {
                name: self._blocks[name].first - len(batch.positions) for name in ("noise", "range")
            }
            return self.flat(safer) - self.flat({})
        return torch.autograd.grad(found[1], leaf, found[2])[0]

    def _evaluate(
        self, parameters: Parameters, selection: Selection
    ) -> tuple[float, list[Tensor], list[Tensor]] | None:
        """The loss, what it was computed from, and its slopes in those."""
        index = selection.positions
        examples, matrix = self.examples, self.family.matrix(parameters, index)
        weights, sets = examples.weights[index], examples.left_out_sets(index)
        if sets is not None and examples.groups is not None and self._left_out < 1:
            # A group's rows share a random effect, or the likelihood would learn to recognise them.
            matrix = matrix + _FIRST_NOISE * (2 * parameters["group"]).exp() * sets
        noise = _noise(parameters) / weights
        noise = noise + _LEAST_NOISE * matrix.diagonal().mean().detach()
        if (ridge := self.family.ridge) is not None:
            noise = 0 * noise + ridge / weights  # Autograd must still reach it.
        covariance = matrix.detach().clone()
        covariance.diagonal().add_(noise.detach())
        lower, failure = torch.linalg.cholesky_ex(covariance)
        if failure:
            return None
        batch = Batch(lower, self._targets[index], sets)
        scored = weights if sets is None else weights * sets.diagonal()
        if sets is not None and examples.groups is not None:  # Each counts as one point.
            scored = scored / sets.sum(dim=1)
        if sets is None and self.family.is_validated:  # The far points have lost their neighbours.
            scored = scored * (torch.arange(len(index)) < selection.near)
        sharpness, by_sharpness = parameters["sharpness"], matrix.new_zeros(())
        loss = squared_error(batch.residuals, scored)
        if examples.has_classes:
            factor = _FIRST_SHARPNESS * math.exp(2 * float(sharpness.detach()))
            factor /= 2 if examples.y.shape[1] == 2 else 1  # One score falls as the other rises.
            logits = factor * (examples.y[index] - self._unit * batch.residuals)
            value, by_logits = cross_entropy(logits, examples.y[index], scored)
            by_residuals = _SQUARES * loss.slope - factor * self._unit * by_logits
            loss = Loss(_SQUARES * loss.value + value, by_residuals)
            by_sharpness = 2 * self._left_out * (by_logits * logits).sum()
        value, slope = batch.left_out(loss)
        if (rest := 1 - self._left_out) > 0:
            likelihood = batch.likelihood()
            value += rest * (likelihood.value - value)
            slope.lerp_(likelihood.slope, rest)
        return value, [matrix, noise, sharpness], [slope, slope.diagonal(), by_sharpness]
