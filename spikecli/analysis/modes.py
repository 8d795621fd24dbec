"""Every filter of one kernel on one data set, measured from a single eigendecomposition."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from spikecli.analysis.bias_variance import cross_blocks, noiseless_system
from spikecli.core.columns import shaped_like
from spikecli.core.errors import InputError
from spikecli.core.memory import require_bytes
from spikecli.data import Dataset, Regression
from spikecli.methods import KernelEstimator
from spikecli.methods.problem import Problem
from spikecli.solvers import Filter, Spectrum
from spikecli.solvers.filters import cutoff


@dataclass(frozen=True, eq=False)
class Modes:
    """A problem in the eigenbasis K = U diag(λ) Uᵀ, where a filter is the vector of its gains."""

    problem: Problem
    spectrum: Spectrum

    @classmethod
    def of(cls, method: KernelEstimator, data: Dataset) -> Self:
        problem = method.replace(device=method.device_for(data, "spectrum")).pose(data)
        spectrum = Spectrum.of(problem.system, problem.kernel)
        if not spectrum.values.any():
            raise InputError("The kernel is 0 on all training inputs, so it has no spectrum.")
        return cls(problem, spectrum)

    def ridge_range(self) -> tuple[float, float]:
        """From a ridge that all but interpolates, if float64 has one, to one that fits nothing."""
        values = self.spectrum.values
        least = values[-self.spectrum.rank if self.spectrum.rank else 0]
        return max(float(least) / 100, 100 * cutoff(values)), 100 * float(values[-1])

    @property
    def largest(self) -> float:
        """The largest eigenvalue."""
        return float(self.spectrum.values[-1])

    def along(self, filters: Sequence[Filter]) -> list[dict[str, float]]:
        """The `errors` of each filter. They are NaN for one that float64 cannot reach."""
        return [
            dict.fromkeys(self.errors(each), math.nan)
            if self.spectrum.dropped(each)
            else self.errors(each)
            for each in filters
        ]

    def errors(self, estimator: Filter) -> dict[str, float]:
        """What a fit would score, in the user's units. What the data cannot tell is NaN."""
        data, values, gains = self.problem.data, self.spectrum.values, self._gains(estimator)
        if data.task != Regression():
            return self._errors_of_columns(gains)
        scale, coefficients = float(data.units.target_scale), gains * self._targets
        missed = float((values * coefficients - self._targets).square().sum()) / len(data.train)
        errors = {
            "train_mse": scale**2 * (missed + self._least_train_mse),
            "rkhs_norm": scale * float((values @ coefficients.square()).sqrt()),
            "test_mse": self._test_error(coefficients, _LABELS),
            **dict.fromkeys(["excess_risk", "bias_squared", "variance"], math.nan),
        }
        if data.test.truth is not None:
            errors["excess_risk"] = self._test_error(coefficients, _TRUTH)
            errors["bias_squared"] = self._test_error(gains * self._truth, _TRUTH)
            errors["variance"] = self.variance(estimator)
        return errors

    def variance(self, estimator: Filter) -> float:
        """tr(A K* A·Var ε), with K* = E[k(X, x) k(x, X)]. Unknown noise counts as variance 1."""
        gains = self._gains(estimator)
        return float(gains @ self._variance_form @ gains)

    def variance_bound(self, estimator: Filter) -> float:
        """Proposition 5: σ² Σᵢ λᵢ(K*)·g(μᵢ)², with σ² the least variance at a training input.

        The largest λᵢ(K*) meets the smallest gain. For a falling g that is the order of the μᵢ,
        and for any g it keeps the sum below the variance.
        """
        squares = self._gains(estimator).square().sort().values
        return float(self._noise.min() * self._convolution_values @ squares)

    def _gains(self, estimator: Filter) -> Tensor:
        return self.spectrum.inverse(estimator, self.problem.system.n).gains

    def _errors_of_columns(self, gains: Tensor) -> dict[str, float]:
        """`errors` for classes and several targets, whose task needs each single prediction."""
        values, coefficients = self.spectrum.values, (gains * self._targets).T
        fitted = self.spectrum.vectors @ (values[:, None] * coefficients)
        fitted /= self.problem.system.root_counts[:, None]
        squared_norms = values @ coefficients.square()
        return errors_of(self.problem, fitted, self._features @ coefficients, squared_norms)

    @cached_property
    def _features(self) -> Tensor:
        """k(x, X) U at the m test points, (m, n)."""
        data, system = self.problem.data, self.problem.system
        what = f"A path with {len(data.test):,} test and {len(system.x):,} training points"
        require_bytes(16 * len(data.test) * len(system.x), system.x.device, what, "Use fewer.")
        blocks = cross_blocks(self.problem.kernel, data.x_test, system)
        return torch.cat([rows @ self.spectrum.vectors for rows in blocks])

    def _test_error(self, coefficients: Tensor, column: int) -> float:
        misses = self._test[:, :_LABELS] @ coefficients - self._test[:, column]
        return float(self.problem.data.units.target_scale) ** 2 * float(misses.square().sum())

    @cached_property
    def _test(self) -> Tensor:
        """R of the QR factorisation of [k(x, X) U, y, f*]/√m over the m test points.

        It has at most n + 2 rows, and gives the same mean squares as all m would.
        """
        data, system = self.problem.data, self.problem.system
        truth = data.test.y if data.test.truth is None else data.test.truth
        wanted = data.units.encode_target(torch.column_stack([data.test.y, truth])).to(system.x)
        factor = system.x.new_empty(0, len(system.x) + 2)
        for rows in cross_blocks(self.problem.kernel, data.x_test, system):
            block = torch.column_stack([rows @ self.spectrum.vectors, wanted[: len(rows)]])
            factor = torch.linalg.qr(torch.cat([factor, block]), mode="r").R
            wanted = wanted[len(rows) :]
        return factor / math.sqrt(len(data.test))

    @cached_property
    def _convolution_values(self) -> Tensor:
        """λ(K*), descending. Forming K* itself would round the small ones away."""
        values = torch.linalg.svdvals(self._test[:, :_LABELS]).square()
        return torch.nn.functional.pad(values, (0, len(self.spectrum.values) - len(values)))

    @cached_property
    def _variance_form(self) -> Tensor:
        features, vectors = self._test[:, :_LABELS], self.spectrum.vectors
        return (features.T @ features).mul_((vectors.T * self._noise) @ vectors)

    @cached_property
    def _targets(self) -> Tensor:
        """UᵀW^½y, as (n,) for a vector and otherwise as (k, n)."""
        system = self.problem.system
        return (system.root_counts * system.y.t()) @ self.spectrum.vectors

    @cached_property
    def _truth(self) -> Tensor:
        return noiseless_system(self.problem.data, self.problem.system)[0] @ self.spectrum.vectors

    @cached_property
    def _noise(self) -> Tensor:
        data, system = self.problem.data, self.problem.system
        is_known = data.train.noise_variance is not None
        return noiseless_system(data, system)[1] if is_known else torch.ones_like(system.y)

    @cached_property
    def _least_train_mse(self) -> float:
        """What equal inputs with different targets leave unfitted."""
        system = self.problem.system
        return float((system.y[system.rows].cpu() - self.problem.data.y_train).square().mean())


def errors_of(
    problem: Problem, fitted: Tensor, predictions: Tensor, squared_norms: Tensor
) -> dict[str, float]:
    """A fit's errors, from its values at the distinct inputs (m, k) and the test points (q, k)."""
    data, rows = problem.data, problem.system.rows
    values = (shaped_like(each.cpu(), data.y_train) for each in (fitted[rows], predictions))
    errors = data.errors(*map(data.units.decode_target, values))
    return {
        **{name: math.nan if error is None else error for name, error in errors.items()},
        "rkhs_norm": float(data.units.decode_difference(squared_norms.cpu().sqrt()).norm()),
        **dict.fromkeys(["bias_squared", "variance"], math.nan),
    }


# The last two columns of `Modes._test`.
_LABELS, _TRUTH = -2, -1
