"""Checks of a user's domain, target and noise for what the analysis assumes of them.

A fault that would make every excess risk wrong is an error. One that leaves single fits right, but
not their variance, intervals or verdict, is returned as a doubt. The draws are fixed, and a
statistic must be off by 6 standard errors, so that a valid part is not refused by chance.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy  # It loads `stats`, which is slow, on first use.
import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data.synthetic.domains import Domain
from spikecli.data.synthetic.noise import Noise
from spikecli.data.synthetic.targets import Target

_POINTS, _NOISE_CALLS, _ERRORS = 512, 200, 6
_LAGS = (1, 2, 3, 4)
_COORDINATES = 8
# A stated variance may be off by this share, as a rounded constant is.
_VARIANCE_SLACK = 0.02
# The largest 0.1% of the squares hold 1.3% of a normal variance. Above this share tails are heavy.
_HEAVY_SHARE = 0.1


def doubts_about(domain: Domain, target: Target, noise: Noise, has_classes: bool) -> list[str]:
    """What is doubtful in the parts that are not built in, one sentence for each.

    Raises:
        InputError: if a part gives malformed values, f* is no function of x, or the noise of a
            numeric label has a mean other than 0.
    """
    if all(map(_is_built_in, (domain, target, noise))):
        return []
    x = _checked_inputs(domain)
    _require_function(target, x, f"The target {type(target).__name__}")
    name = f"The variance_at of the noise {type(noise).__name__}"
    if (_require_function(noise.variance_at, x, name) < 0).any():
        raise InputError(f"{name} is negative at some inputs of {type(domain).__name__}.")
    faults = []
    if not _is_built_in(domain):
        faults += [f"the domain {type(domain).__name__} {f}" for f in domain_faults(domain)]
    if not _is_built_in(noise):
        found = noise_faults(noise, x, target(x).double() if has_classes else None)
        faults += [f"the noise {type(noise).__name__} {fault}" for fault in found]
    return faults


def domain_faults(domain: Domain) -> Iterator[str]:
    """How the inputs fall short of independent draws, made with the given generator."""
    first, again, other = (domain.sample(_POINTS, _stream(index)) for index in (0, 0, 1))
    if not torch.equal(first, again):
        yield "does not draw from the rng that it is given, so no two fits share their inputs"
    elif torch.equal(first, other):
        yield "gives the same inputs whatever the rng, so the repeats are not independent"
    else:
        ranks = scipy.stats.rankdata(first[:, :_COORDINATES].numpy(), axis=0)
        z = scipy.stats.zscore(ranks[:, ranks.std(axis=0) > 0])
        if any(
            _has_mean(products[:, None]) for lag in _LAGS for products in (z[lag:] * z[:-lag]).T
        ):
            yield "gives rows that are sorted or depend on each other"
    if domain.d > (coordinates := domain.encoder(first).shape[1]):
        yield f"has d={domain.d}, but its points have only {coordinates} coordinates"


def noise_faults(noise: Noise, x: Tensor, truth: Tensor | None = None) -> Iterator[str]:
    """How the noise at inputs (m, D) falls short of independent draws with the stated variance.

    Given f* (m,) as `truth`, the labels are the signs of f* + ε, and only their law matters.
    """
    # Each input comes twice in a call, which shows noise that is correlated in space.
    twice = torch.cat([x, x])
    name = f"The noise {type(noise).__name__}"
    draws = torch.stack(
        [
            _numbers(noise.sample(twice.clone(), _stream(index)), twice, name)
            for index in range(_NOISE_CALLS)
        ]
    )
    if not torch.equal(noise.sample(twice.clone(), _stream(0)).double(), draws[0]):
        yield "does not draw from the rng that it is given, so no two fits share their labels"
    if truth is None:
        deviation = noise.variance_at(twice).sqrt()
        if draws[:, deviation == 0].any():
            yield "is not 0 where its variance_at is"
        is_noisy = deviation > 0
        z, regions = (draws / deviation)[:, is_noisy].numpy(), _regions(twice[is_noisy])
        if not z.size:
            return
        if not (z == z[0]).all() or len(np.unique(z)) == 1:  # A fixed seed is named below.
            _require_no_mean(z, regions, name)
        yield from _variance_faults(z, regions)
    else:
        truth = torch.cat([truth, truth])
        z = 2 * ((truth + draws > 0).double() - noise.chance_positive(twice, truth)).numpy()
        if any(_has_mean(z[:, region]) for region in _regions(twice)):
            yield "gives classes at other rates than its chance_positive says"
            return
    lags = [lag for lag in (*_LAGS, z.shape[1] // 2) if lag < z.shape[1]]
    if _has_mean(z[1:] * z[:-1]):
        yield "repeats itself whatever the rng, so the repeats are not independent"
    elif any(_has_mean(z[:, lag:] * z[:, :-lag]) for lag in lags):
        yield "is correlated between points"


def _is_built_in(part: object) -> bool:
    return type(part).__module__.startswith("spikecli.")


def _stream(index: int) -> np.random.Generator:
    return Draw(repeat=index).rng("assumptions")


def _checked_inputs(domain: Domain) -> Tensor:
    """Some inputs, in the coordinates that models see."""
    name, inputs = f"The domain {type(domain).__name__}", domain.sample(_POINTS, _stream(0))
    is_table = isinstance(inputs, Tensor) and inputs.ndim == 2 and len(inputs) == _POINTS
    if not is_table or not inputs.isfinite().all():
        raise InputError(f"{name} must give a tensor of n rows of finite numbers.")
    return domain.encoder(inputs)


def _numbers(values: object, x: Tensor, name: str) -> Tensor:
    if not isinstance(values, Tensor) or values.shape != (len(x),) or not values.isfinite().all():
        raise InputError(f"{name} must give one finite number for each row, as a tensor.")
    return values.detach().double()


def _require_function(function: Callable[[Tensor], Tensor], x: Tensor, name: str) -> Tensor:
    """The values at x, if each depends on its own row alone."""
    given, some = x.clone(), x[1::5].flip(0)
    values = _numbers(function(given), x, name)
    # A function that computes in float32 rounds differently for another number of rows.
    slack = 1e-4 * values.std() + 1e-6 * values.abs().max()
    if not torch.equal(given, x):
        raise InputError(f"{name} changes the inputs that it is given. Let it work on a copy.")
    if (_numbers(function(x.clone()), x, name) - values).abs().max() > slack:
        raise InputError(
            f"{name} gives other values each time. It must be a fixed function of x: draw what is "
            "random in it once, from a fixed seed, and leave the labels' noise to noise=."
        )
    if (_numbers(function(some.clone()), some, name) - values[1::5].flip(0)).abs().max() > slack:
        raise InputError(
            f"{name} gives a row a value that depends on the other rows, so training and test "
            "points would not share one function."
        )
    return values


def _regions(x: Tensor) -> list[np.ndarray]:
    """Masks of all the rows, and of each quarter of them along the first coordinates."""
    order = scipy.stats.rankdata(x[:, :_COORDINATES].numpy(), "min", axis=0) - 1
    masks = [
        column == quarter for column in (4 * order // max(1, len(x))).T for quarter in range(4)
    ]
    return [np.ones(len(x), dtype=bool), *(mask for mask in masks if mask.any())]


def _has_mean(terms: np.ndarray) -> bool:
    """Whether terms that should have the mean 0, and a variance of 1 at most, have another mean.

    Each row of the terms is summed first, so that correlation within it is not taken for a mean.
    A sample of a skewed, heavy-tailed law mostly lacks the rare terms that balance it, and then
    its own variance is too small as well. So the larger of the two variances counts.
    """
    z = terms.sum(axis=1) / math.sqrt(terms.shape[1])
    return bool(abs(z.sum()) > _ERRORS * math.sqrt(max(z.size, np.square(z).sum())))


def _require_no_mean(z: np.ndarray, regions: list[np.ndarray], name: str) -> None:
    for region in regions:
        if _has_mean(z[:, region]):
            where = "" if region.all() else " on a part of the domain"
            raise InputError(
                f"{name} has a mean of {z[:, region].mean():.2g} stated standard deviations"
                f"{where}, and must have 0. Otherwise the target is not the best prediction, and "
                "no excess risk would be right. Subtract the mean, or add it to the target."
            )


def _variance_faults(z: np.ndarray, regions: list[np.ndarray]) -> Iterator[str]:
    """Heavy tails hide their variance from any sample, so they can only be shown to exceed it."""
    squares = np.square(z)
    cap = np.quantile(squares, 0.999)
    is_heavy = squares[squares > cap].sum() > _HEAVY_SHARE * squares.sum()
    for region in regions:
        within = squares[:, region]
        capped, whole = within.clip(max=cap).mean(axis=1), within.mean(axis=1)
        is_above = capped.mean() - _ERRORS * scipy.stats.sem(capped) > 1 + _VARIANCE_SLACK
        is_below = whole.mean() + _ERRORS * scipy.stats.sem(whole) < 1 - _VARIANCE_SLACK
        if is_above or (is_below and not is_heavy):
            where = "" if region.all() else " on a part of the domain"
            yield f"has {within.mean():.2g} times the variance that it states{where}"
            return
