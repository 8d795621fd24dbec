"""`estimator=max_margin`: the hard-margin classifier with any kernel."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.errors import InputError, SettingError
from spikecli.data import Classification, Dataset, Predictor, Source, Task
from spikecli.kernels import Kernel
from spikecli.methods.base import Fit, Method, Scalar
from spikecli.methods.kernel import KernelMethod
from spikecli.solvers import PreciseSolver, System
from spikecli.solvers.left_out import Refit
from spikecli.solvers.margin import Margin, MarginMachine, MarginProblem


@dataclass(frozen=True)
class MaxMargin(Method):
    """For each class against the rest, the f of least RKHS norm with ±f ≥ 1 at all training rows.

    There is no intercept. A class's score is (1 + f)/2, so the fit is the one-hot interpolant
    exactly if every row is a support vector. With a thin spike of height ρ, the signal part
    minimises ‖f‖² + Σ slack²/ρ: it is the soft-margin machine with squared slacks.

    Args:
        interpolant: the method whose kernel, device and solver are used. So `rho="auto"` is the
            best height for least squares, and the solver's `tol` bounds the relative duality gap.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import Digits
        >>> from spikecli.kernels import Laplace
        >>> method = MaxMargin(KernelMethod(Laplace(), bandwidth="median"))
        >>> data = Digits(n_train=30, task=Classification()).load(Draw())
        >>> method.fit(data).details["duality_gap"] < 1e-6
        True
    """

    interpolant: KernelMethod

    takes_weights = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.interpolant.solver, PreciseSolver):
            raise SettingError("solver", "precise", "auto, dense or cg for estimator=max_margin")
        if self.interpolant.rho_is_ridge or self.interpolant.filter.ridge:
            raise InputError("A hard margin has no ridge. For the soft margin, give it a spike.")

    def holding(self, details: Mapping[str, Scalar]) -> Self:
        return self.replace(interpolant=self.interpolant.holding(details))

    def check(self, source: Source) -> None:
        if source.dimension is not None:  # A file's task may depend on its contents.
            _classes(source.known_task)
        self.interpolant.check(source)

    def fit(self, data: Dataset) -> Fit:
        start, classes = time.perf_counter(), _classes(data.task)
        _require_one_class_each(data)
        problem = self.interpolant.pose(data)
        system, kernel = problem.system, problem.kernel
        machine, margins = self._solve(system, kernel, classes)
        c, f = _by_class(margins, len(classes))
        norms = [float(margin.coefficients @ margin.fitted) ** 0.5 for margin in margins]
        # The rows at one input share its α.
        alphas = (c.abs() / system.rows.bincount()[:, None])[system.rows].cpu()
        table = _support_table(data, alphas, classes)
        details: dict[str, Scalar] = {
            "support_vectors": len(table),
            "support_share": float((alphas > 0).double().mean()),
            "margin": 1 / max(norms),
            "rkhs_norm": math.hypot(*((c * f).sum(dim=0).sqrt() / 2).tolist()),
            **problem.choices,
            "solver": "newton",
            "duality_gap": max(margin.gap for margin in margins),
            "iterations": sum(margin.steps for margin in margins),
            **problem.notes,
        }
        return Fit(
            Predictor(machine, data.units),
            (1 + f[system.rows].cpu()) / 2,
            time.perf_counter() - start,
            details,
            refit=Refit(system, lambda part: self._solve(part, kernel, classes)[0]),
            tables={"support_vectors": table},
        )

    def _solve(
        self, system: System, kernel: Kernel, classes: tuple[str, ...]
    ) -> tuple[MarginMachine, list[Margin]]:
        problem = MarginProblem(system, kernel, self.interpolant.solver)
        signs = 2 * system.targets.round() - 1
        margins = [
            problem.solve(signs[:, column], f"the class {classes[column]}")
            for column in range(1 if len(classes) == 2 else len(classes))
        ]
        c = _by_class(margins, len(classes))[0]
        is_used = c.any(dim=1)
        return MarginMachine(kernel, system.x[is_used], c[is_used] / 2), margins


def _by_class(margins: list[Margin], classes: int) -> tuple[Tensor, Tensor]:
    """The coefficients and f, each (m, classes). Of two classes, the second has −f."""
    both = torch.stack([torch.stack(margin[:2]) for margin in margins], dim=-1)
    c, f = torch.cat([both, -both], dim=-1)[..., :classes]
    return c, f


def _classes(task: Task) -> tuple[str, ...]:
    if not isinstance(task, Classification):
        raise InputError(
            "estimator=max_margin separates classes, and these targets are numbers. Add "
            "task=classify, or choose estimator=ridgeless."
        )
    return task.classes


def _require_one_class_each(data: Dataset) -> None:
    system, origins = System.of(data), data.train.rows.origins
    is_mixed = (system.targets > 0).sum(dim=1)[system.rows] > 1
    if is_mixed.any():
        rows = (system.rows == system.rows[is_mixed][0]).nonzero()[:, 0]
        other = rows[(data.y_train[rows] != data.y_train[rows[0]]).any(dim=1)][0]
        raise InputError(
            f"No function separates the classes: {int(is_mixed.sum()):,} training rows share their "
            f"inputs with a row of another class, such as {origins.name} {origins[int(rows[0])]} "
            f"and {origins[int(other)]}. Remove those, or choose estimator=ridgeless, which fits "
            "their mean."
        )


def _support_table(data: Dataset, alphas: Tensor, classes: tuple[str, ...]) -> pd.DataFrame:
    """The rows with some α > 0, from α (n, classes). A class's f is Σ ±α·k(·, row)."""
    table = data.train.rows.origins.to_frame(index=False).assign(label=data.train.labels)
    columns = pd.DataFrame(alphas.numpy(), columns=[f"alpha_{name}" for name in classes])
    return table.join(columns)[alphas.any(dim=1).numpy()].reset_index(drop=True)
