"""The error f − f* in other norms than the mean square, for a fit and for its signal part."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import torch
from torch import Tensor

from spikecli.core.checks import Positive, at_most
from spikecli.core.errors import InputError, warn
from spikecli.core.model import Model
from spikecli.core.result import Scalar
from spikecli.data import Classification, Manifold, Synthetic, Units
from spikecli.data.synthetic.domains import log_sphere_area
from spikecli.networks import Network
from spikecli.study.case import Case, Measure
from spikecli.study.coordinates import Map, coordinates_of
from spikecli.study.integration import Quadrature, Space
from spikecli.study.perturbations import Neighbourhoods
from spikecli.study.scoring import Trial

_PARTS = ("", "signal_")
_LEAST_POINTS = 2048
# A mean with a larger relative standard error is taken again, from so many times the points.
_GOOD_ERROR, _MORE_POINTS = 0.08, 6
# With a larger one, it rests on fewer than about 16 points.
_MOST_ERROR = 0.25
# Each step of a finite difference is this share of the last, and the first of the gap to an anchor.
_REFINEMENT, _MOST_STEPS = 1 / 16, 8
# The share of H¹'s square that two steps may disagree by, or that may lie below the resolution.
_UNRESOLVED = 0.01
# Steps that test the target for jumps, as shares of the domain's width.
_LONG_AND_SHORT = (1e-2, 1e-8)
# The search for the supremum starts from the best points of a rule for this power of the error.
_SEARCH_POWER, _STARTS = 16, 16
_RADII = [4.0**power for power in range(-6, 2)]
_ATOMS_DRAWN = 2**17


class Estimate(NamedTuple):
    """A risk and any standard error, or the `obstacle` for which it is not known."""

    value: float = math.nan
    error: float | None = None
    obstacle: str = ""

    def exceeds(self, share: float) -> bool:
        """Whether the standard error is above this share of the value."""
        return (self.error or 0) > share * self.value


@dataclass(frozen=True, eq=False)
class Misses:
    """One fit's errors as a function on the test domain.

    Args:
        model: the fit, in the model's units.
        units: the way to the user's.
        source: it knows f*.
        space: the test domain.
        centres: its distinct points (n, k) nearest to the training inputs, where the spikes are.
        inside: the training inputs that lie in it, as the model sees them.
        points: how many to draw from it, and again around the centres.
    """

    model: Model
    units: Units
    source: Synthetic
    space: Space
    centres: Tensor
    inside: Tensor
    points: int

    def __call__(self, x: Tensor) -> Tensor:
        """f − f*, signal − f* and the spike (m, 3), at the space's points x (m, k)."""
        return self.at_inputs(self.space.to_model(x))

    def at_inputs(self, x: Tensor) -> Tensor:
        """The same at a model's inputs (m, D)."""
        parts = self.model.split(x).mapped(self.units.decode_target, self.units.decode_difference)
        truth = self.source.f_star(x)
        return torch.column_stack([parts.whole - truth, parts.signal - truth, parts.spike])

    def rule_for(self, power: float) -> Quadrature:
        """A rule for the mean of |error| to this power."""
        return self.space.quadrature(
            lambda x, _: self(x)[:, :2].abs() ** power, self.centres, self.points
        )


class Norm(Measure):
    """A size of f − f* under the test distribution, as `<name>_risk` and `signal_<name>_risk`.

    One that is estimated by sampling has its standard error beside it, with `_se`. One that cannot
    be computed for a fit is left empty, with a warning.
    """

    name: ClassVar[str]

    @abstractmethod
    def estimates(self, misses: Misses) -> list[Estimate]:
        """Of the whole fit, and of its signal part."""

    def check(self, case: Case) -> None:
        if isinstance(case.task, Classification):
            raise InputError(
                f"The measure {self.name} is a norm of f − f*, so it needs task=regress."
            )
        if (source := case.synthetic) is None:
            raise InputError(
                f"The measure {self.name} needs f* at any point, which only a synthetic dataset "
                "knows, such as dataset=sphere. A file has test_mae and test_rmse."
            )
        coordinates_of(source.tested)

    def __call__(self, trial: Trial, case: Case) -> dict[str, Scalar]:
        self.check(case)
        source, predictor = case.synthetic, trial.fit.model
        assert source is not None
        # Differences of float32 values would be all rounding.
        model = predictor.model
        model = model.to(torch.float64) if isinstance(model, Network) else model
        space, inputs = Space(source.tested, trial.data.draw.rng("risks")), trial.data.x_train
        centres, is_inside = space.locate(inputs)
        centres, inside = centres.unique(dim=0), inputs[is_inside]
        points = max(source.n_test, _LEAST_POINTS)
        misses = Misses(model, predictor.units, source, space, centres, inside, points)
        found = self.estimates(misses)
        if any(each.exceeds(_GOOD_ERROR) for each in found):
            found = self.estimates(replace(misses, points=_MORE_POINTS * points))
        metrics: dict[str, Scalar] = {}
        for part, estimate in zip(_PARTS, found, strict=True):
            name, (value, error, obstacle) = f"{part}{self.name}_risk", estimate
            if not (obstacle or math.isfinite(value)):
                obstacle = "it is beyond float64's range"
            if not obstacle and estimate.exceeds(_MOST_ERROR):
                obstacle = "a few points carry all of it. Raise n_test, unless it is infinite"
            if obstacle:
                whose = "" if case.name == "fit" else f" for {case.name}"
                warn(f"{name} is left empty{whose}: {obstacle}.")
            metrics[name] = None if obstacle else value
            metrics |= {} if error is None else {f"{name}_se": None if obstacle else error}
        return metrics

    def is_result(self, name: str) -> bool:
        return name.endswith("_risk")


@dataclass(frozen=True)
class LpRisk(Norm):
    """E|f − f*|^p, with the spikes integrated. No root is taken, so p = 2 gives the excess risk.

    Args:
        p: the power.

    Example:
        >>> LpRisk(1.5).name
        'l1.5'
    """

    p: Annotated[Positive, at_most(64)]

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"l{self.p:.15g}"

    def estimates(self, misses: Misses) -> list[Estimate]:
        rule = misses.rule_for(self.p)
        means, errors = rule.mean(misses(rule.points)[:, :2].abs() ** self.p)
        return list(map(Estimate, means.tolist(), errors.tolist()))


@dataclass(frozen=True)
class SupRisk(Norm):
    """sup |f − f*| over the test domain, with the training points in it.

    It is the largest error that a search finds, and so can only be too low. The search climbs from
    the worst of the training points and of a sample.
    """

    name = "sup"

    def check(self, case: Case) -> None:
        super().check(case)
        assert case.synthetic is not None
        domain = case.synthetic.tested
        if not domain.underlying.is_bounded or domain.dimension > domain.d:
            raise InputError(
                "The measure sup needs a bounded domain. On this one the error may grow without "
                "end, where no point is ever drawn. A high power, such as l8, is the nearest thing."
            )
        if not domain.has_repeats:
            domain.move(domain.centre[None], torch.zeros_like(domain.centre[None]))

    def estimates(self, misses: Misses) -> list[Estimate]:
        space, domain = misses.space, misses.space.domain
        if domain.has_repeats:
            atoms = space.sample(min(_ATOMS_DRAWN, 2**24 // domain.d)).unique(dim=0)
            if not math.isclose(space.log_density(atoms).exp().sum(), 1):
                return [Estimate(obstacle="the domain has too many points to try them all")] * 2
            return list(map(Estimate, misses(atoms)[:, :2].abs().amax(dim=0).tolist()))
        points = torch.cat([misses.inside, space.to_model(misses.rule_for(_SEARCH_POWER).points)])
        sizes, extent = misses.at_inputs(points).abs(), float(points.std(dim=0).norm())

        # A step of the climb tries every axis, and a manifold has far fewer of its own.
        embed: Map = torch.clone
        if isinstance(domain, Manifold):
            embed, points, domain = domain.embed, points @ domain.basis, domain.domain

        def climbed(part: int) -> Estimate:
            best = sizes[:, part].topk(_STARTS)
            starts, zeros = points[best.indices], torch.zeros_like(best.values)
            around = Neighbourhoods(
                lambda u: misses.at_inputs(embed(u))[:, part], starts, zeros, starts, domain.move
            )
            worst = around.errors([extent * radius for radius in _RADII], space.rng).worst
            return Estimate(max(float(worst.max().sqrt()), float(best.values[0])))

        return [climbed(0), climbed(1)]


@dataclass(frozen=True)
class H1Risk(Norm):
    """E(f − f*)² + E‖∇(f − f*)‖², with the gradient along the domain and the spikes integrated.

    ‖∇e‖² is the mean of d·(∂ᵤe)² over directions u. Each point gets one direction, and a central
    difference whose step shrinks until two steps agree. A function is in H¹ just if its difference
    quotients stay bounded, so a jump or too rough a target leaves the risk empty.
    """

    name = "h1"

    def check(self, case: Case) -> None:
        super().check(case)
        assert case.synthetic is not None
        if case.synthetic.tested.has_repeats:
            raise InputError(
                "The measure h1 needs a gradient, and a domain of single points has none. For "
                "dataset=hypercube, use dataset.solid=true."
            )

    def estimates(self, misses: Misses) -> list[Estimate]:
        space = misses.space
        if _target_jumps(misses):
            return [Estimate(obstacle="the target jumps, so it is not in H¹")] * 2

        def roughly(x: Tensor, gaps: Tensor) -> Tensor:
            values, slopes = _differences(misses, x, space.directions(x), _REFINEMENT * gaps)
            return values.square() + slopes.square()

        rule = space.quadrature(roughly, misses.centres, misses.points)
        at = partial(_differences, misses, rule.points, space.directions(rule.points))
        jumps = "the error jumps, or is too rough for its slopes to settle, so it is not in H¹"
        found = [Estimate(obstacle=jumps)] * 3
        _, last = at(_REFINEMENT * rule.gaps)
        most = rule.mean(last.square())[0]
        for power in range(2, _MOST_STEPS):
            values, slopes = at(_REFINEMENT**power * rule.gaps)
            means, errors = rule.mean(values.square() + slopes.square())
            # Ever shorter steps straddle a jump ever more rarely, and would agree in the end.
            agrees = (rule.mean((slopes - last).square())[0] <= _UNRESOLVED * means) & (
                means >= most / 2
            )
            for part in agrees.nonzero()[:, 0].tolist():
                # A network's spike is a wave, which adds nothing to the whole until it is resolved.
                if found[part].obstacle and (part or agrees[2] or not found[2].obstacle):
                    found[part] = Estimate(float(means[part]), float(errors[part]))
            if not (found[0].obstacle or found[1].obstacle):
                break
            last, most = slopes, most.maximum(means)
        # Large spikes would hide that the signal's share is not known, and may be infinite.
        if found[1].obstacle or found[1].exceeds(_MOST_ERROR):
            return [found[1]] * 2
        thin = "the fit jumps at the training points, or its spike is too thin for float64"
        return [
            Estimate(obstacle=thin) if hidden > _UNRESOLVED * each.value else each
            for each, hidden in zip(found[:2], _below_resolution(misses).tolist(), strict=False)
        ]


def _differences(
    misses: Misses, x: Tensor, directions: Tensor, steps: Tensor
) -> tuple[Tensor, Tensor]:
    """The `misses` (m, 3) at x (m, k), and √d times their slopes (m, 3), by steps (m,) each way."""
    space = misses.space
    moves = steps.clamp(min=space.resolution)[:, None] * directions
    ends = space.to_model(space.step(x.repeat(2, 1), torch.cat([moves, -moves])))
    (ahead, behind), (first, second) = ends.chunk(2), misses.at_inputs(ends).chunk(2)
    lengths = (ahead - behind).norm(dim=1, keepdim=True).clamp(min=space.resolution)
    return (first + second) / 2, math.sqrt(space.d) * (first - second) / lengths


def _target_jumps(misses: Misses) -> bool:
    """Whether f* is far steeper over long steps than over short ones, as no function in H¹ is.

    Steps that are shorter than the gaps between training points would miss a lone jump.
    """
    space, x = misses.space, misses.space.sample(misses.points)
    moves, steps = space.tangents(x), x.new_tensor(_LONG_AND_SHORT) * x.std(dim=0).max()
    ends = torch.stack([space.step(x, step * moves) for step in steps])
    is_inside = space.log_density(ends[0]) > -math.inf
    start, *others = (misses.source.f_star(space.to_model(u[is_inside])) for u in (x, *ends))
    long, short = ((torch.stack(others) - start) / steps[:, None]).square().sum(dim=1)
    return bool(long > 2 * short)


def _below_resolution(misses: Misses) -> Tensor:
    """About how much (3,) of E‖∇e‖² lies nearer to the centres than the shortest step r.

    Where e changes by J over that step, a centre has J²·r^(d−2) times the density.
    """
    space, inputs = misses.space, misses.inside
    d, r, centres = space.d, space.resolution, space.from_model(inputs)
    changes = misses(space.step(centres, r * space.directions(centres))) - misses.at_inputs(inputs)
    log_volume = log_sphere_area(d - 1) + (d - 2) * math.log(r)
    return (space.log_density(centres) + log_volume).exp() @ changes.square()
