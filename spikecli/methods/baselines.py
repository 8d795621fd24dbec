"""The local interpolating rules, as methods."""

import time
from dataclasses import dataclass

from spikecli.core.checks import Positive
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.model import Model
from spikecli.data import Dataset, Predictor
from spikecli.methods.base import Fit, Method, Scalar
from spikecli.methods.workloads import averaging_time
from spikecli.solvers import NearestNeighbour, SingularAverage, System


@dataclass(frozen=True)
class Nearest(Method):
    """The 1-nearest-neighbour rule. Its excess risk tends to σ².

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=50, n_test=5).load(Draw())
        >>> Nearest().fit(data).model.predict(data.train.inputs).equal(data.train.y)
        True
    """

    takes_weights = True

    def fit(self, data: Dataset) -> Fit:
        start = time.perf_counter()
        system = System.of(data)
        return _local_fit(NearestNeighbour(system.x, system.y), system, data, start, {})


@dataclass(frozen=True)
class Singular(Method):
    """The average of the targets, weighted by r^(−β).

    Args:
        beta: β. None is the domain's dimension, or for a file the number of coordinates. That is
            the Hilbert kernel, which is consistent, but only logarithmically fast.
        device: where to compute, or "auto" for wherever the predictions should be quicker.
    """

    beta: Positive | None = None
    device: Device = CPU

    takes_weights = True

    def fit(self, data: Dataset) -> Fit:
        start = time.perf_counter()
        x, rows = data.x_train, len(data.test)
        device = choose_device(self.device, lambda device: averaging_time(x.to(device), rows))
        system = System.of(data, device)
        beta = self.beta or float(data.dimension or system.x.shape[1])
        model = SingularAverage(system.x, system.y, system.counts, beta)
        return _local_fit(model, system, data, start, {"beta": beta})


def _local_fit(
    model: Model, system: System, data: Dataset, start: float, details: dict[str, Scalar]
) -> Fit:
    fitted = data.units.decode_target(system.y[system.rows].cpu())
    return Fit(Predictor(model, data.units), fitted, time.perf_counter() - start, details)
