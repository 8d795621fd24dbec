"""Means over a domain of functions with peaks that random points would miss.

Points are drawn from the domain's density q, and from a density p around *anchors*: the training
points, and the places where earlier rounds found the function largest. With m points of each kind,
the weight q/(m·q + m·p) makes a sum unbiased (Veach and Guibas's balance heuristic). No weight is
above the 1/m of a plain sample, so a poor p costs little.

p chooses an anchor and a width, takes a Gaussian step of that width, and drops the point if another
anchor is nearer. The widths run from the domain's own down to float64's resolution, so nothing
need be known of the model. Each round learns from the last which anchors and widths matter.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.data import Domain
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.study.coordinates import coordinates_of

#: From points (m, k) and their distances (m,) to the nearest anchor, to values (m, c) ≥ 0.
Integrand = Callable[[Tensor, Tensor], Tensor]

_PILOT_ROUNDS, _PILOT_POINTS = 2, 2048
# A round adds so many anchors for each function. They get this share of the centres' steps.
_NEW_ANCHORS, _NEW_SHARE = 8, 0.2
# The share of the steps whose width is chosen blindly, in case the pilots missed a scale.
_BLIND_SHARE = 0.25
# A Gaussian step's length varies by 1/√(2d), so widths lie closer in higher dimension, up to this.
_MOST_WIDTHS_PER_E = 8
# Within this share of the mean gap to an anchor, a peak is that anchor's.
_SAME_PEAK = 0.1
_ROUNDING = 4 * torch.finfo(torch.float64).eps
_OFF_DOMAIN = 1e-12


class Quadrature(NamedTuple):
    """`points` (m, k) with their `weights` (m,), and their `gaps` (m,) to the nearest anchor."""

    points: Tensor
    weights: Tensor
    gaps: Tensor

    def mean(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean (c,) of values (m, c) under q, and a bound (c,) on its standard error."""
        terms = self.weights[:, None] * values
        total = terms.sum(dim=0)
        # An anchor that is itself a point of the domain has its exact probability, and no error.
        shares = (self.gaps > 0)[:, None] * terms / total.where(total > 0, 1.0)
        return total, total * (shares - shares.mean(dim=0)).norm(dim=0)


class Space:
    """A domain in its `Coordinates`, which all points here are given in, with steps along it.

    Args:
        domain: q.
        rng: the stream of all points and steps.
    """

    def __init__(self, domain: Domain, rng: np.random.Generator) -> None:
        self.domain, self.rng, found = domain, rng, coordinates_of(domain)
        self.d, self.spherical, self.log_density = found.d, found.spherical, found.log_density
        self.to_model, self.from_model = found.to_model, found.from_model
        self._is_isometric = found.is_isometric

    def sample(self, count: int) -> Tensor:
        return self.from_model(self.domain.encoder(self.domain.sample(count, self.rng)))

    @cached_property
    def resolution(self) -> float:
        """The shortest step that float64 can take from a typical point."""
        return _ROUNDING * float(self._usual.norm(dim=1).median())

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest points (m, k) to a model's inputs (m, D), and which inputs are in the domain.

        Under a shift, training points may lie off the test domain, and their spikes still reach it.
        """
        x = self.from_model(inputs)
        x = self.step(x, torch.zeros_like(x)).nan_to_num(1)
        is_on = (self.to_model(x) - inputs).norm(dim=1) <= _OFF_DOMAIN * inputs.norm(dim=1)
        return x, is_on & (self.log_density(x) > -math.inf)

    def tangents(self, x: Tensor) -> Tensor:
        """Standard normal vectors (m, k) along the domain at x (m, k)."""
        return self._along(x, torch.from_numpy(self.rng.standard_normal(x.shape)))

    def directions(self, x: Tensor) -> Tensor:
        """Unit tangents (m, k) whose images among a model's inputs point uniformly all ways."""
        tangents = self.tangents(x)
        if not self._is_isometric:
            axes = math.sqrt(self.resolution) * torch.eye(x.shape[1], dtype=x.dtype)
            for rows in row_blocks(len(x), len(axes) * len(self.domain.centre), x.device):
                # With J the Jacobian of `to_model`, J·(JᵀJ)^(−½) keeps the lengths of tangents.
                ends = [self.to_model(x[rows] + self._along(x[rows], axis)) for axis in axes]
                images = torch.stack(ends, dim=1) - self.to_model(x[rows])[:, None]
                squares, frames = (v[..., -self.d :] for v in torch.linalg.eigh(images @ images.mT))
                shares = (tangents[rows, None] @ frames) / squares[:, None].sqrt()
                tangents[rows] = (shares @ frames.mT)[:, 0]
        return tangents / tangents.norm(dim=1, keepdim=True)

    def _along(self, x: Tensor, vectors: Tensor) -> Tensor:
        pole = x * (torch.arange(x.shape[1]) < self.spherical)
        return vectors - (vectors * pole).sum(dim=1, keepdim=True) * pole

    def step(self, x: Tensor, tangents: Tensor) -> Tensor:
        """x + tangents, scaled back onto the sphere."""
        moved = x + tangents
        moved[:, : self.spherical] /= moved[:, : self.spherical].norm(dim=1, keepdim=True)
        return moved

    def quadrature(self, integrand: Integrand, centres: Tensor, count: int) -> Quadrature:
        """A rule that suits this integrand, from `count` points of each kind.

        Args:
            integrand: the functions whose means are sought.
            centres: the distinct points (n, k) at which they may have spikes.
            count: m.
        """
        if self.domain.has_repeats:
            return self._on_atoms(centres, count)
        anchors, shares = centres, self._shares(integrand, centres)
        chances = blind = torch.full_like(self._widths, 1 / len(self._widths))
        for _ in range(_PILOT_ROUNDS):
            rule, origins = self._draw(anchors, shares, chances, _PILOT_POINTS)
            values = integrand(rule.points, rule.gaps).nan_to_num(0, 0)
            terms = rule.weights[:, None] * values
            useful = (terms / terms.sum(dim=0)).nan_to_num(0).sum(dim=1) @ origins
            learned = useful / useful.sum() if useful.sum() > 0 else blind
            chances = _BLIND_SHARE * blind + (1 - _BLIND_SHARE) * learned
            found = values.log() + self.log_density(rule.points)[:, None]
            # A second anchor within a thin spike would only take steps from the first.
            found[rule.gaps < _SAME_PEAK * (rule.weights @ rule.gaps)] = -math.inf
            peaks = found.topk(_NEW_ANCHORS, dim=0).indices.unique()
            anchors = torch.cat([anchors, rule.points[peaks]])
            shares = torch.cat([shares, shares.new_full((len(peaks),), _NEW_SHARE / len(peaks))])
        return self._draw(anchors, shares, chances, count)[0]

    def _shares(self, integrand: Integrand, centres: Tensor) -> Tensor:
        """How often (n,) to choose each centre: all alike, by height, and by nearness to the next.

        An interpolant is steepest between its closest points.
        """
        values = integrand(centres, centres.new_zeros(len(centres)))
        heights = values.log() + self.log_density(centres)[:, None]
        shares = 1 / len(centres) + heights.softmax(dim=0).nan_to_num(0).mean(dim=1)
        if len(centres) > 1:
            gaps = nearest(centres, Points(centres), 2)[0][:, 1]
            shares += (-gaps.log()).softmax(dim=0).nan_to_num(0)
        return shares / shares.sum()

    def _on_atoms(self, centres: Tensor, count: int) -> Quadrature:
        """Each centre with its own probability, and a plain sample for the rest."""
        plain = self.sample(count)
        gaps = nearest(plain, Points(centres), 1)[0][:, 0]
        weights = torch.cat([self.log_density(centres).exp(), (gaps > 0).double() / count])
        gaps = torch.cat([gaps.new_zeros(len(centres)), gaps])
        return Quadrature(torch.cat([centres, plain]), weights, gaps)

    def _draw(
        self, anchors: Tensor, shares: Tensor, chances: Tensor, count: int
    ) -> tuple[Quadrature, Tensor]:
        """A rule, and for each point the probabilities (m, widths) that each width led to it.

        The anchors are chosen in proportion to `shares` (n,), and the widths by their `chances`.
        """
        tree, shares = Points(anchors), shares / shares.sum()
        chosen = torch.from_numpy(self.rng.choice(len(anchors), count, p=shares.numpy()))
        widths = torch.from_numpy(self.rng.choice(self._widths.numpy(), count, p=chances.numpy()))
        starts, variances = anchors[chosen], self._variances(widths)
        drift = -variances * self._precisions * (starts - self._mean)
        near = self.step(starts, drift + variances.sqrt() * self.tangents(starts))
        points = torch.cat([self.sample(count), near])
        gaps, owners = (found[:, 0] for found in nearest(points, tree, 1))
        log_q = self.log_density(points)
        # A point that rounds onto its anchor would give a spike of no width a volume.
        is_kept = (gaps > 0) & (log_q > -math.inf)
        is_kept[count:] &= owners[count:] == chosen
        points, gaps, owners, log_q = (each[is_kept] for each in (points, gaps, owners, log_q))
        by_width = chances.log() + torch.cat(
            [
                self._log_steps(anchors[owners[rows]], points[rows])
                for rows in row_blocks(len(points), len(chances) + points.shape[1], points.device)
            ]
        )
        log_p = shares[owners].log() + by_width.logsumexp(dim=1)
        rule = Quadrature(points, (log_q - log_p).sigmoid() / count, gaps)
        return rule, by_width.softmax(dim=1).nan_to_num(0)

    def _log_steps(self, starts: Tensor, ends: Tensor) -> Tensor:
        """The log density (m, widths) of a step of each width from `starts` to `ends` (m, k)."""
        moves, offsets = (ends - starts).square(), (starts - self._mean).square()
        chords, free = (part.sum(dim=1) for part in moves.tensor_split([self.spherical], dim=1))
        # On the sphere S^d a tangent of the length tan θ ends at the angle θ, and dA = cos^(d+1) θ.
        cosines = 1 - chords / 2
        lengths = free + chords * (1 - chords / 4) / cosines.square()
        variances, precisions = self._variances(self._widths), self._precisions
        volumes = (math.tau * variances[:, bool(self.spherical) :]).log().sum(dim=1)
        pulls = ((ends - self._mean).square() - offsets) @ precisions
        exponents = lengths[:, None] / self._widths.square() + pulls[:, None] + volumes
        exponents += offsets @ (variances * precisions.square()).T
        logs = -exponents / 2 - self.spherical * cosines.log()[:, None]
        return logs.where(cosines[:, None] > 0, -math.inf)

    def _variances(self, widths: Tensor) -> Tensor:
        return 1 / (widths[:, None] ** -2 + self._precisions)

    @cached_property
    def _usual(self) -> Tensor:
        return self.sample(_PILOT_POINTS)

    @cached_property
    def _mean(self) -> Tensor:
        return self._usual.mean(dim=0)

    @cached_property
    def _precisions(self) -> Tensor:
        """1/variance (k,) of the coordinates in which the domain is thin, and 0 for the others.

        A step is multiplied by the normal law with these, or most long steps would leave it.
        """
        spreads = self._usual.std(dim=0)
        is_thin = (spreads < spreads.max() / 2) & (torch.arange(len(spreads)) >= self.spherical)
        return torch.where(is_thin, spreads.clamp(min=self.resolution) ** -2, 0.0)

    @cached_property
    def _widths(self) -> Tensor:
        span = math.log(float(self._usual.std(dim=0).max()) / self.resolution)
        if not span > 0:
            raise InputError("The test inputs lie closer together than float64 resolves.")
        count = math.ceil(span * min(math.sqrt(self.d), _MOST_WIDTHS_PER_E)) + 1
        return self.resolution * torch.linspace(0, span, count, dtype=torch.float64).exp()
