"""One draw's errors at many heights and bandwidths of a spike, with the common work done once."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.analysis.risk import interpolates, score
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.memory import largest_order
from spikecli.core.progress import task, track
from spikecli.core.result import Scalar
from spikecli.data import Dataset
from spikecli.kernels import Kernel, distances, kernel_matrix, kernel_product
from spikecli.kernels.evaluation import require_finite
from spikecli.kernels.features import is_random
from spikecli.kernels.structure import radial_profile
from spikecli.methods import KernelMethod, Method
from spikecli.solvers import DenseSolver, Ridge, Solution, System
from spikecli.solvers.choice import costs
from spikecli.solvers.definiteness import require_definite
from spikecli.solvers.direct.dense import KernelMatrix
from spikecli.solvers.direct.inverses import SPECTRUM_COPIES
from spikecli.solvers.iterative.cg import Gram

Row = dict[str, Scalar]

# The distances, the smooth part and the spike stay in memory beside a solver's own matrices.
_COPIES = 3 + SPECTRUM_COPIES


class Axes(NamedTuple):
    rhos: tuple[float, ...]
    gammas: tuple[float, ...]

    @property
    def cells(self) -> list[tuple[float, float]]:
        """Every (γ, ρ), with ρ changing fastest."""
        return list(product(self.gammas, self.rhos))


def score_grid(
    methods: Mapping[tuple[float, float], Method], axes: Axes, datasets: Sequence[Dataset]
) -> list[list[Row]]:
    """For each data set, a row of errors for each cell. The data sets have the same inputs.

    Dense kernel solves share their distances, their matrices and their factorisations. Anything
    else, such as a network or a system for cg, is fitted cell by cell.
    """
    first: Method | None = methods[axes.cells[0]]
    if isinstance(first, KernelMethod) and first.spike is None:
        first = None  # The spike is in the features' activation, so the cells share nothing.
    if isinstance(first, KernelMethod) and (first.tune_bandwidth or first.scales == "auto"):
        # Once for each draw and target, so that the cells differ in the spike alone.
        tuning = first.replace(rho="auto")
        return [score_grid(_settled(tuning, axes, data), axes, [data])[0] for data in datasets]
    if isinstance(first, KernelMethod) and (
        first.bandwidth_rule or first.scales is not None or is_random(first.smooth)
    ):
        return score_grid(_settled(first, axes, datasets[0]), axes, datasets)
    if isinstance(first, KernelMethod):
        device = first.device_for(datasets[0], fits=len(axes.cells))
        first = first.replace(device=device)
        methods = {cell: method.replace(device=device) for cell, method in methods.items()}
    if isinstance(first, KernelMethod) and _is_dense(first, datasets[0]):
        scored = _score_densely(first, axes, datasets)
    else:
        scored = [
            [_score_alone(methods[cell], data) for cell in track(axes.cells, "Cells")]
            for data in datasets
        ]
    places = [{"gamma": gamma, "rho": rho} for gamma, rho in axes.cells]
    if isinstance(first, KernelMethod) and "bandwidth" in first.smooth.arguments():
        places = [place | {"bandwidth": first.smooth.arguments()["bandwidth"]} for place in places]
    return [[{**place, **row} for place, row in zip(places, rows, strict=True)] for rows in scored]


def _settled(method: KernelMethod, axes: Axes, data: Dataset) -> dict[tuple[float, float], Method]:
    """The method of each cell, with the smooth part that these data decide."""
    smooth = method.pose(data).kernel.smooth_part()
    assert smooth is not None
    settled = method.with_smooth(smooth)
    return {(gamma, rho): settled.replace(rho=rho, gamma=gamma) for gamma, rho in axes.cells}


def _is_dense(method: KernelMethod, data: Dataset) -> bool:
    system = System.merge(data.x_train.to(method.device), data.y_train)
    fits = len(system.x) <= largest_order(_COPIES, system.x.device)
    if not (method.solver.has_spectrum and fits):
        return False
    if method.solver.factorises == "always" or not isinstance(method.estimator, Ridge):
        return True
    cost = costs(Gram(system, method.smooth))
    return cost.dense <= cost.cg


def _score_alone(method: Method, data: Dataset) -> Row:
    fit = method.fit(data)
    metrics, predictions = score(fit, data)
    kept = {name: metrics[name] for name in ("interpolates", "substitute", "solver", "residual")}
    return {**data.errors(fit.fitted, predictions.whole), **kept}


def _score_densely(
    method: KernelMethod, axes: Axes, datasets: Sequence[Dataset]
) -> list[list[Row]]:
    assert method.spike is not None
    x = datasets[0].x_train.to(method.device)
    systems = [System.merge(x, data.y_train.to(x)) for data in datasets]
    spikes = [method.spike.replace(bandwidth=gamma) for gamma in axes.gammas]
    for kernel in (method.smooth, *spikes):
        require_definite(kernel, systems[0].points)
    solver, centres = DenseSolver(method.solver.tol), systems[0].x
    matrices = map(systems[0].weigh, _matrices([method.smooth, *spikes], centres))
    smooth, solved = next(matrices), []
    with task("Cells", len(axes.cells)) as advance:
        for part, spike in zip(spikes, matrices, strict=True):
            for rho in axes.rhos:
                matrix = KernelMatrix(
                    systems[0], partial(smooth.add, spike, alpha=rho), method.smooth + rho * part
                )
                factor = solver.factorize_matrix(matrix, method.estimator)
                solved += [factor.solution(system.y) for system in systems]
                advance()
    # Columns for each γ, ρ, data set and target, so that each part meets the test points once.
    coefficients = torch.cat([as_columns(solution.coefficients) for solution in solved], dim=1)
    targets = systems[0].targets.shape[1]
    heights = x.new_tensor(axes.rhos).repeat_interleave(len(datasets) * targets)
    x_test = datasets[0].x_test.to(x)
    spike_parts = [
        kernel_product(part, x_test, centres, heights * columns)
        for part, columns in zip(spikes, coefficients.split(len(heights), dim=1), strict=True)
    ]
    signals = kernel_product(method.smooth, x_test, centres, coefficients)
    predictions = (signals + torch.cat(spike_parts, dim=1)).cpu().split(targets, dim=1)
    step = len(datasets)
    return [
        [
            _row(data, system, solution, own)
            for solution, own in zip(solved[at::step], predictions[at::step], strict=True)
        ]
        for at, (data, system) in enumerate(zip(datasets, systems, strict=True))
    ]


def _matrices(kernels: Sequence[Kernel], x: Tensor) -> Iterator[Tensor]:
    """k(x, x) for each kernel in turn, the radial ones from one matrix of distances."""
    r = distances(x, x)
    for kernel in kernels:
        if profile := radial_profile(kernel):
            yield require_finite(kernel, profile(r))
        else:
            yield kernel_matrix(kernel, x, x)


def _row(data: Dataset, system: System, solution: Solution, at_test_points: Tensor) -> Row:
    fitted = data.units.decode_target(solution.fitted[system.rows].cpu())
    predictions = data.units.decode_target(shaped_like(at_test_points, fitted))
    return {
        **data.errors(fitted, predictions),
        "interpolates": interpolates(fitted, data),
        "substitute": bool(solution.details.get("substitute")),
        "solver": solution.solver,
        "residual": solution.residual,
    }
