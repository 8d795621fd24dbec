"""The local interpolating rules, as methods."""

import time
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import cast

from spikecli.core.checks import Positive
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.data import Dataset, Predictor
from spikecli.methods.base import Fit, LinearFit, Method, Scalar
from spikecli.methods.workloads import averaging_time
from spikecli.solvers import NearestNeighbour, SingularAverage, System
from spikecli.solvers.baselines import LocalAverage
from spikecli.solvers.left_out import Refit


class LocalRule(Method):
    """An average of the labels, with weights that depend on the inputs alone."""

    takes_weights = is_linear = True

    @abstractmethod
    def _rule(self, data: Dataset) -> tuple[Refit, dict[str, Scalar]]:
        """The merged training rows with the way to a `LocalAverage`, and the fit's details."""

    def fit(self, data: Dataset) -> Fit:
        return self.fit_linear(data).fit

    def fit_linear(self, data: Dataset, dense: bool = True) -> LinearFit:
        start = time.perf_counter()
        refit, details = self._rule(data)
        system, model = refit.system, cast(LocalAverage, refit.fit(refit.system))
        fitted = data.units.decode_target(system.y[system.rows].cpu())
        seconds = time.perf_counter() - start
        return LinearFit(
            Fit(Predictor(model, data.units), fitted, seconds, details, refit=refit),
            system,
            lambda x: model.weights(x.to(system.x)).T,
            lambda y: model.replace(targets=y),
        )


@dataclass(frozen=True)
class Nearest(LocalRule):
    """The 1-nearest-neighbour rule. Its excess risk tends to σ².

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=50, n_test=5).load(Draw())
        >>> Nearest().fit(data).model.predict(data.train.inputs).equal(data.train.y)
        True
    """

    def risk_exponent(self, d: int) -> float:
        return 0.0

    def _rule(self, data: Dataset) -> tuple[Refit, dict[str, Scalar]]:
        return Refit(System.of(data), _nearest), {}


@dataclass(frozen=True)
class Singular(LocalRule):
    """The average of the targets, weighted by r^(−β).

    Args:
        beta: β. None is the domain's dimension, or for a file the number of coordinates. That is
            the Hilbert kernel, which is consistent, but only logarithmically fast.
        device: where to compute, or "auto" for wherever the predictions should be quicker.
    """

    beta: Positive | None = None
    device: Device = CPU

    def _rule(self, data: Dataset) -> tuple[Refit, dict[str, Scalar]]:
        x, rows = data.x_train, len(data.test)
        device = choose_device(self.device, lambda device: averaging_time(x.to(device), rows))
        system = System.of(data, device)
        beta = self.beta or float(data.dimension or system.x.shape[1])
        return Refit(system, partial(_singular, beta)), {"beta": beta}


def _nearest(system: System) -> NearestNeighbour:
    return NearestNeighbour(system.x, system.y)


def _singular(beta: float, system: System) -> SingularAverage:
    return SingularAverage(system.x, system.y, system.counts, beta)
