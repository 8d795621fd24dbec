"""Regression with the kernel of an infinitely wide network."""

import dataclasses
import time
from dataclasses import dataclass, field

import torch

from spikecli.activations import Activation
from spikecli.core.checks import NonNegative
from spikecli.core.errors import warn
from spikecli.core.hardware import CPU
from spikecli.data import Dataset
from spikecli.methods.base import Fit, Method
from spikecli.methods.kernel import KernelMethod
from spikecli.networks import LimitKernel
from spikecli.networks.model import Layers, is_unit
from spikecli.solvers import AutoSolver, Ridge, Solver

_NOTABLE_MASS = 1e-4


@dataclass(frozen=True)
class NetworkLimit(Method):
    """What a two-layer network tends to as its width and its training time grow.

    `train` names the trained layers: "all" gives the NTK, and "last" the NNGP kernel, plus 1 where
    the output has a bias.
    """

    activation: Activation
    train: Layers = "all"
    ridge: NonNegative = 0.0
    solver: Solver = field(default_factory=AutoSolver)
    device: torch.device = CPU

    def kernel(self, data: Dataset) -> LimitKernel:
        """The whole kernel, with its spike, for the network that would be trained on `data`."""
        return LimitKernel.of(self.activation, data.x_train, self.train)

    def fit(self, data: Dataset) -> Fit:
        start = time.perf_counter()
        if not self.activation.bias_free:
            self.activation.for_network()
        warn_off_sphere(self.activation, data)
        kernel, estimator = self.kernel(data), Ridge(self.ridge)
        dropped = kernel.dropped_mass(data.x_train)
        if dropped > _NOTABLE_MASS:
            warn(
                f"The limit kernel of {type(self.activation).__name__} is a series of order "
                f"{kernel.order:,}, which misses {dropped:.2g} of its value on the diagonal. The "
                "activation has a kink away from 0, a jump, or a very fast oscillation."
            )
        method = KernelMethod(kernel, estimator=estimator, solver=self.solver, device=self.device)
        fit = method.fit(data)
        details = fit.details | self.activation.details()
        if not kernel.has_closed_form:
            details |= {"limit_order": kernel.order, "limit_dropped_mass": dropped}
        return dataclasses.replace(fit, details=details, seconds=time.perf_counter() - start)


def warn_off_sphere(activation: Activation, data: Dataset) -> None:
    """Say so if a kernel's activation meets inputs that Theorem 11 does not cover."""
    if activation.bias_free and not is_unit(data.x_train.norm(dim=1)).all():
        warn(
            "The inputs do not lie on the unit sphere, so the limit of this network is not the "
            "kernel that induced its activation. Inputs longer than 1 are all shrunk by one "
            "factor, so that the training set fits the unit ball."
        )
