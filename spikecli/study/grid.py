"""One draw's errors at many heights and bandwidths of a spike, with the common work done once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.memory import largest_order
from spikecli.core.progress import task, track
from spikecli.core.result import Scalar
from spikecli.data import Dataset
from spikecli.kernels import Kernel, distances
from spikecli.kernels.evaluation import require_finite
from spikecli.kernels.features import is_random
from spikecli.kernels.structure import radial_profile
from spikecli.methods import KernelMethod, Method
from spikecli.operators import matrix_of, product_of
from spikecli.solvers import DenseSolver, Ridge, Solution, System
from spikecli.solvers.choice import costs
from spikecli.solvers.definiteness import require_definite
from spikecli.solvers.direct.dense import KernelMatrix
from spikecli.solvers.direct.inverses import SPECTRUM_COPIES
from spikecli.solvers.iterative.cg import Gram
from spikecli.study.loop import Row, Study
from spikecli.study.scoring import interpolates, score

# The distances, the smooth part and the spike stay in memory beside a solver's own matrices.
_COPIES = 3 + SPECTRUM_COPIES


Cell = tuple[Any, Any]


def score_grids(studies: Sequence[Study]) -> list[pd.DataFrame]:
    """For each study, a row for each method, repeat and cell. They differ in the target alone."""
    rows: list[dict[str, list[Row]]] = [
        {case.name: [] for case in studies[0].cases} for _ in studies
    ]
    for loaded in zip(*(study.datasets() for study in studies), strict=True):
        cases, datasets = loaded[0][0], [data for _, data in loaded]
        for name in dict.fromkeys(case.name for case in cases):
            methods = {
                (case.labels["gamma"], case.labels["rho"]): case.method
                for case in cases
                if case.name == name
            }
            first = {"method": name, "repeat": datasets[0].draw.repeat}
            for found, scored in zip(rows, score_grid(methods, datasets), strict=True):
                found[name] += [first | row for row in scored]
    return [pd.DataFrame(chain(*found.values())) for found in rows]


def score_grid(methods: Mapping[Cell, Method], datasets: Sequence[Dataset]) -> list[list[Row]]:
    """For each data set, a row of errors for each (γ, ρ). The data sets have the same inputs.

    Dense kernel solves share their distances, their matrices and their factorisations. Anything
    else, such as a network or a system for cg, is fitted cell by cell.
    """
    first, cells, shared = next(iter(methods.values())), list(methods), dict[str, Scalar]()
    scored: list[list[Row]] = []
    # Where the spike is in an activation, the cells share nothing.
    if isinstance(first, KernelMethod) and first.spike is not None:
        if first.learns:
            # Once for each draw and target, so that the cells differ in the spike alone.
            tuned = first.replace(rho="auto")
            return [score_grid(_settled(tuned, cells, data), [data])[0] for data in datasets]
        if first.bandwidth_rule or first.scales is not None or is_random(first.smooth):
            return score_grid(_settled(first, cells, datasets[0]), datasets)
        first = first.replace(device=first.device_for(datasets[0], fits=len(cells)))
        methods = {cell: method.replace(device=first.device) for cell, method in methods.items()}
        shared = {
            key: value for key, value in first.smooth.arguments().items() if key == "bandwidth"
        }
        if _is_dense(first, datasets[0]):
            scored = _score_densely(first, cells, datasets)
    scored = scored or [
        [_score_alone(methods[cell], data) for cell in track(cells, "Cells")] for data in datasets
    ]
    places = [{"gamma": gamma, "rho": rho, **shared} for gamma, rho in cells]
    return [[place | row for place, row in zip(places, rows, strict=True)] for rows in scored]


def _settled(method: KernelMethod, cells: list[Cell], data: Dataset) -> dict[Cell, Method]:
    """The method of each cell, with the smooth part that these data decide."""
    smooth = method.pose(data).kernel.smooth_part()
    assert smooth is not None
    settled = method.with_smooth(smooth)
    return {(gamma, rho): settled.replace(rho=rho, gamma=gamma) for gamma, rho in cells}


def _is_dense(method: KernelMethod, data: Dataset) -> bool:
    system = System.merge(data.x_train.to(method.device), data.y_train)
    fits = len(system.x) <= largest_order(_COPIES, system.x.device)
    if not (method.solver.has_spectrum and fits):
        return False
    if method.solver.factorises == "always" or not isinstance(method.estimator, Ridge):
        return method.factorises(len(system.x))
    cost = costs(Gram(system, method.smooth))
    return cost.dense <= cost.cg


def _score_alone(method: Method, data: Dataset) -> Row:
    fit = method.fit(data)
    _, _, metrics, predictions = score(replace(fit, refit=None), data)  # No row is left out.
    kept = {name: metrics[name] for name in ("interpolates", "substitute", "solver", "residual")}
    return {**data.errors(fit.fitted, predictions.whole), **kept}


def _score_densely(
    method: KernelMethod, cells: list[Cell], datasets: Sequence[Dataset]
) -> list[list[Row]]:
    assert method.spike is not None
    x = datasets[0].x_train.to(method.device)
    systems = [System.merge(x, data.y_train.to(x)) for data in datasets]
    rows = [(gamma, [rho for _, rho in row]) for gamma, row in groupby(cells, itemgetter(0))]
    spikes = [method.spike.replace(bandwidth=gamma) for gamma, _ in rows]
    for kernel in (method.smooth, *spikes):
        require_definite(kernel, systems[0].points)
    solver, centres = DenseSolver(method.solver.tol), systems[0].x
    matrices = map(systems[0].weigh, _matrices([method.smooth, *spikes], centres))
    smooth, solved = next(matrices), []
    with task("Cells", len(cells)) as advance:
        for (_, rhos), part, spike in zip(rows, spikes, matrices, strict=True):
            for rho in rhos:
                matrix = KernelMatrix(
                    systems[0], partial(smooth.add, spike, alpha=rho), method.smooth + rho * part
                )
                factor = solver.factorize_matrix(matrix, method.estimator)
                solved += [factor.solution(system.y) for system in systems]
                advance()
    # Columns for each γ, ρ, data set and target, so that each part meets the test points once.
    coefficients = torch.cat([as_columns(solution.coefficients) for solution in solved], dim=1)
    targets = systems[0].targets.shape[1]
    heights = x.new_tensor([rho for _, rho in cells]).repeat_interleave(len(datasets) * targets)
    widths = [len(rhos) * len(datasets) * targets for _, rhos in rows]
    x_test = datasets[0].x_test.to(x)
    spike_parts = [
        product_of(part, x_test, centres, columns)
        for part, columns in zip(spikes, (heights * coefficients).split(widths, dim=1), strict=True)
    ]
    signals = product_of(method.smooth, x_test, centres, coefficients)
    predictions = (signals + torch.cat(spike_parts, dim=1)).cpu().split(targets, dim=1)
    step = len(datasets)
    return [
        [
            _row(data, system, solution, values)
            for solution, values in zip(solved[at::step], predictions[at::step], strict=True)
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
            yield matrix_of(kernel, x, x)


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
