"""The family behind `kernel=learned`: radial terms in a few views of the inputs, and a linear one.

A view takes each column through a monotone warp and a scale, and may add a low-rank mixing of the
columns. The linear term has such a view too, which makes it an additive model, and also sees the
columns as they are, which lets it follow a trend beyond the data.
"""

import math
import operator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.kernels import (
    EqualArea,
    Gaussian,
    Kernel,
    Laplace,
    LinearKernel,
    Radial,
    Ranges,
    Transformed,
    Warp,
)
from spikecli.learning.batches import Examples, rounded
from spikecli.learning.columns import Columns
from spikecli.learning.descent import Block, Family, Parameters, descend
from spikecli.learning.layout import MANY_POINTS, View, cycles_in, views_for, with_cycles
from spikecli.learning.matrices import radial_sum
from spikecli.learning.warps import Warps

_RANK = 8
# The linear term's first scale, and the first constant.
_LINEAR_SCALE, _CONSTANT = 0.3, 0.25
# A warp has at most so many pieces, and all together have about the last number at most.
_FEWEST_PIECES, _MOST_PIECES, _ALL_PIECES = 4, 16, 2048
# The priors narrow beyond this many columns.
_FEW_COLUMNS = 16
_JITTER = 0.7
# From this many numeric columns on, they may share one unit.
_MANY_COLUMNS = 32
# In a few coordinates the target may turn many times, so shorter ranges are tried as starts.
_FACTORS = (1, 4, 16)
# Outside its data, a warp goes on at its mean slope for so many times their range.
_REACH = 1e6
# The constant term is at most this many times the others, which would drown in its rounding.
_LARGEST_CONSTANT = 1e3
# A range must keep this correlation between neighbours.
_LEAST_CORRELATION = 0.3
_SAMPLE = 1000


@torch.inference_mode(False)
def learn_kernel(examples: Examples, columns: Columns, rng: np.random.Generator) -> Kernel:
    """The kernel of `kernel=learned`. But for its constant, its diagonal is about 1 on average."""
    if len(examples.x) == 1:  # All kernels are alike there.
        return Laplace()
    # Warped in space, a patch of the sphere would be a surface, which is far slower to sum.
    if flat := EqualArea.of_patch(examples.x):
        on_the_map = examples._replace(x=flat(examples.x))
        return Transformed(learn_kernel(on_the_map, Columns.plain(2), rng), flat)
    family = Mixture(examples, columns, rng)
    return family.kernel(descend(family, examples, rng))


class Mixture(Family):
    """V views of D coordinates, of which the last is the linear term's, and T radial terms.

    A column's scale in a view is the product of its `relevance` and of a `deviation` for that pair.
    The priors draw both towards 1, and each warp towards its first shape.
    """

    has_constant = True

    def __init__(self, examples: Examples, columns: Columns, rng: np.random.Generator) -> None:
        self._examples, (n, given) = examples, examples.x.shape
        self._cycles = cycles_in(examples.x, columns)
        x, columns = self._cycles(examples.x), with_cycles(columns, self._cycles)
        self._owners, self._centre, spreads = columns.owners, x.mean(dim=0), columns.spreads(x)
        self._spreads = spreads.where(spreads > 0, 1.0)[columns.owners]
        self.points = rounded((x - self._centre) / self._spreads)
        deviations = self.points.std(dim=0, correction=0)
        is_number = columns.is_of("number") & (deviations > 0)
        self._log_units = _relative_logs(columns.units * self._spreads, is_number)

        most = min(max(_ALL_PIECES // len(is_number), _FEWEST_PIECES), _MOST_PIECES)
        self._warps = Warps.of(self.points, torch.where(is_number, most, 1))
        self._mean_ramps = self._warps.ramps(evenly_spaced(self.points, _SAMPLE)).mean(1, True)

        self._views = [*views_for(given, len(self._cycles.periods), n), View((), "scores")]
        self._terms = [(v, term) for v, view in enumerate(self._views) for term in view.ranges]
        self._mixed = [v for v, view in enumerate(self._views) if view.is_mixed]
        self._sees = torch.zeros(len(self._views), len(is_number), dtype=torch.bool)
        for sees, view in zip(self._sees, self._views, strict=True):
            sees[view.coordinates] = deviations[view.coordinates] > 0
        sizes = self._sees * deviations
        sizes /= sizes.norm(dim=1, keepdim=True).clamp(min=1)  # A view's total variance is 1.
        self._rises = torch.stack([self._warps.rises[view.shape] for view in self._views], dim=2)
        self._rises *= sizes.T[:, None]
        self._straight = (sizes[-1] / deviations).nan_to_num()

        # A field looks alike everywhere, so its warps only move between the values and the ranks.
        self._is_spatial = len(self._views[0].ranges) > 1
        ratios = self._warps.rises["ranks"] / self._warps.rises["values"]
        self._bends = ratios.log().nan_to_num(0, 0, 0)[:, :, None] if self._is_spatial else 1.0
        shares = deviations.square().where(columns.is_of("category"), deviations.sign())
        self.blocks = self._blocks(len(spreads), math.sqrt(shares.sum()), rng)
        if n >= MANY_POINTS and not self._is_spatial:  # The first term keeps the kernel rough.
            self.optional_terms = range(len(self._terms) - len(self._cycles.periods) - 1, 0, -1)

    def _blocks(self, columns: int, extent: float, rng: np.random.Generator) -> dict[str, Block]:
        """For so many columns, with extent² coordinates that vary. A category counts once."""
        zeros, terms, views = self.points.new_zeros, len(self._terms) + 1, len(self._views)
        coordinates, pieces, _ = self._rises.shape
        mixing = rng.normal(size=(len(self._mixed), coordinates, min(_RANK, coordinates)))
        # The more columns there are, the less the rows can say of each one.
        detail = min(1, math.sqrt(_FEW_COLUMNS) / extent)
        jitter = _JITTER / (2 if self._examples.has_classes else 1)
        warps = zeros(coordinates, 1 if self._is_spatial else pieces, views)
        return {
            "weight": Block(zeros(terms), prior=3.0),
            "range": Block(zeros(terms), prior=3.0),
            "relevance": Block(zeros(columns), prior=0.4 * detail, jitter=jitter),
            "deviation": Block(zeros(views + 1, columns), prior=0.3 * detail, jitter=jitter),
            "warp": Block(warps, prior=0.3 * detail, jitter=jitter),
            "mixing": Block(
                0.1 * self.points.new_tensor(mixing),
                prior=0.5 if self._is_spatial else 0.15 * detail,
                rate=0.2 * extent,
                jitter=0.0 if self._is_spatial else jitter,
            ),
            "one unit": Block(zeros(()), rate=0.0),  # 0 or 1, as the choice of a start decides.
        }

    def matrix(self, parameters: Parameters, index: Tensor) -> Tensor:
        x, scales = self.points[index], self._scales(parameters)
        ramps = self._warps.ramps(x).sub_(self._mean_ramps)
        warped = torch.bmm(ramps, self._heights(parameters)).permute(2, 1, 0).contiguous()
        views = list((warped * scales[:-1, None]).unbind())
        for v, mixing in zip(self._mixed, parameters["mixing"], strict=True):
            views[v] = torch.cat([views[v], warped[v] @ mixing], dim=1)
        weights, factors = self._weights(parameters), self._factors(parameters).unbind()
        points = [factor * views[v] for (v, _), factor in zip(self._terms, factors, strict=False)]
        radial = radial_sum([term.kernel for _, term in self._terms], weights[:-1], points)
        linear = factors[-1] * torch.cat([views[-1], x * self._slopes(parameters, scales)], dim=1)
        return torch.addmm(radial + weights[-1], linear, linear.T)

    def metric(self, parameters: Parameters) -> Tensor:
        squares = self._scales(parameters)[:-1].square()
        squares[self._mixed] += parameters["mixing"].square().sum(dim=2)
        squares *= (self._sees * self._units(parameters)).square()
        heights = (self._weights(parameters) * self._factors(parameters).square())[:-1]
        return heights @ squares[[v for v, _ in self._terms]]

    def starts(self) -> list[Parameters]:
        if self._log_units.any():
            return [{"one unit": self.points.new_ones(())}]
        if not self._is_spatial:
            return []
        first = self.blocks["range"].first
        # With little noise alone, the shortest start would win by standing in for more.
        noises = first.new_tensor([0.0, 1.0])
        return [
            {"range": first + math.log(f), "noise": noise} for f in _FACTORS for noise in noises
        ]

    def revive(self, parameters: Parameters, noise: Tensor) -> None:
        """Start the short range anew, on all columns alike, with the noise's variance.

        The first steps see only the largest effects, and silence the columns of the small ones.
        Classes have no likelihood, and so no noise that says how much is left.
        """
        if not (self._is_spatial or self._examples.has_classes):
            t = len(self._terms) - len(self._cycles.periods) - 1
            view, term = self._terms[t]
            parameters["weight"][t], parameters["range"][t] = (noise / term.weight).log(), 0
            parameters["deviation"][view] = -parameters["relevance"]

    def without(self, parameters: Parameters, term: int) -> tuple[Tensor, Parameters]:
        weights = parameters["weight"].clone()
        weights[term] = -math.inf
        return self._weights(parameters)[term], {"weight": weights}

    def kernel(self, parameters: Parameters) -> Kernel:
        """The same kernel in the algebra, over its mean diagonal, and with the targets' mean."""
        *views, linear = self._maps(parameters)
        *weights, constant = self._weights(parameters).tolist()
        sample = self._cycles(evenly_spaced(self._examples.x, _SAMPLE))
        total = sum(weights) + float(linear(sample).square().sum(dim=1).mean())
        y = self._examples.y
        constant += float(y.mean(dim=0).square().sum() / y.var(dim=0).sum().clamp(min=1e-30))
        offset = min(constant, _LARGEST_CONSTANT * total)

        ranges: list[list[tuple[float, Radial]]] = [[] for _ in views]
        factors = self._factors(parameters).tolist()[:-1]
        for (v, term), weight, factor in zip(self._terms, weights, factors, strict=True):
            ranges[v] += [(weight / total, _narrowed(term.kernel, factor))] if weight else []
        if self._is_spatial:
            ranges[0] = _resolved(ranges[0], views[0](self._cycles(self._examples.x)))
        pairs = zip(ranges, views, strict=True)
        terms = [Transformed(_sum(each), view) for each, view in pairs if each]
        terms.append(Transformed(1 / total * LinearKernel(offset), linear))
        kernel: Kernel = reduce(operator.add, terms)
        return Transformed(kernel, self._cycles) if self._cycles.periods else kernel

    def _maps(self, parameters: Parameters) -> list[Warp]:
        """Each view as a map of the inputs and their cycles. The linear one has its factor too."""
        heights, scales = self._heights(parameters), self._scales(parameters)
        knots = _extended(self._centre[:, None] + self._spreads[:, None] * self._warps.knots)
        starts = -(self._mean_ramps.mT * heights).sum(dim=1, keepdim=True)
        values = torch.cat([starts, starts + heights.cumsum(dim=1)], dim=1) * scales[:-1].T[:, None]
        mixings, unmixed = dict(zip(self._mixed, parameters["mixing"], strict=True)), knots[:, :0]
        *radial, linear = (sees.nonzero()[:, 0] for sees in self._sees)
        found = []
        for v, seen in enumerate(radial):
            mixing = _folded(mixings.get(v, unmixed)[seen] / scales[v, seen, None])
            found.append(Warp(seen, knots[seen], _extended(values[seen, :, v]), mixing))
        # A warp has tamed a heavy tail, so only the straight features go on beyond the data.
        straight = self._warps.knots * self._slopes(parameters, scales)[:, None]
        both = torch.cat([_extended(values[linear, :, -1], reach=0), _extended(straight[linear])])
        both, twice = self._factors(parameters)[-1] * both, linear.repeat(2)
        return [*found, Warp(twice, knots[twice], both, unmixed[twice])]

    def _heights(self, parameters: Parameters) -> Tensor:
        """How much each piece of each coordinate's warp rises in each view, (D, q, V)."""
        changes = (parameters["warp"] * self._bends).exp()
        return changes * (self._rises * self._units(parameters)[:, None, None])

    def _scales(self, parameters: Parameters) -> Tensor:
        """Each view's factor on each coordinate, and then the straight features', (V + 1, D)."""
        return (parameters["relevance"] + parameters["deviation"]).exp()[:, self._owners]

    def _slopes(self, parameters: Parameters, scales: Tensor) -> Tensor:
        """The factors (D,) that make straight features of the `points`."""
        return scales[-1] * (self._straight * self._units(parameters))

    def _units(self, parameters: Parameters) -> Tensor:
        """The factors (D,) that undo standardising, if the columns share one unit."""
        return (parameters["one unit"].detach() * self._log_units).exp()

    def _factors(self, parameters: Parameters) -> Tensor:
        """Each radial term's factor on its view, and then the linear term's, (T + 1,)."""
        first = [term.scale for _, term in self._terms] + [_LINEAR_SCALE]
        return self.points.new_tensor(first) * parameters["range"].exp()

    def _weights(self, parameters: Parameters) -> Tensor:
        """The radial terms' weights, and then the constant, (T + 1,)."""
        first = [term.weight for _, term in self._terms] + [_CONSTANT]
        return self.points.new_tensor(first) * parameters["weight"].exp()


def _narrowed(kernel: Radial, factor: float) -> Radial:
    """k(factor·x, factor·z). The Gaussian's bandwidth is a squared distance."""
    power = 2 if isinstance(kernel, Gaussian) else 1
    return kernel.replace(bandwidth=kernel.arguments()["bandwidth"] / factor**power)


def _resolved(ranges: list[tuple[float, Radial]], z: Tensor) -> list[tuple[float, Radial]]:
    """The ranges that join the points z (n, p) to their neighbours, or else the widest one.

    On a grid no loss can tell a shorter one from noise, and it would spread that noise between
    the points. It is left to the spike.
    """
    gap = nearest(evenly_spaced(z, _SAMPLE), Points(z), 2)[0][:, 1].median()
    correlations = [float(kernel.profile(gap)) for _, kernel in ranges]
    least = min(_LEAST_CORRELATION, max(correlations))
    return [term for term, found in zip(ranges, correlations, strict=True) if found >= least]


def _sum(ranges: list[tuple[float, Radial]]) -> Kernel:
    """One term for kernels with their weights."""
    weights, kernels = zip(*ranges, strict=True)
    return Ranges(weights, kernels) if len(ranges) > 1 else weights[0] * kernels[0]


def _extended(rows: Tensor, reach: float = _REACH) -> Tensor:
    """Knots or values (p, q) with one more on either side, at `reach` times their range."""
    beyond = reach * (rows[:, -1:] - rows[:, :1])
    return torch.cat([rows[:, :1] - beyond, rows, rows[:, -1:] + beyond], dim=1)


def _folded(mixing: Tensor) -> Tensor:
    """V with ‖u + uVVᵀ‖² = ‖u‖² + ‖uM‖², for M (p, rank): a mixing then adds no coordinates."""
    directions, sizes, _ = torch.linalg.svd(mixing, full_matrices=False)
    return directions * ((1 + sizes.square()).sqrt() - 1).sqrt()


def _relative_logs(sizes: Tensor, is_number: Tensor) -> Tensor:
    """The logarithms (D,) of many numbers' sizes, over their root mean square. Otherwise 0."""
    if is_number.sum() < _MANY_COLUMNS:
        return torch.zeros_like(sizes)
    sizes = sizes / sizes[is_number].max()
    logs = (sizes / sizes[is_number].square().mean().sqrt()).log().clamp(min=-30)
    return rounded(logs.where(is_number, 0.0))
