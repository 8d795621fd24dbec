"""Regression with the kernel of an infinitely wide network."""

import dataclasses
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor

from spikecli.activations import Activation, Hermite, SpikyReLU
from spikecli.core.checks import Depth, NonNegative
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.errors import warn
from spikecli.data import Dataset, Source
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.kernels import ReluNTK
from spikecli.methods.kernel import KernelMethod
from spikecli.methods.problem import DenseFactor, KernelEstimator, Problem
from spikecli.methods.theory import TheoryActivation, check_theory, settled
from spikecli.networks import LimitKernel
from spikecli.networks.model import Layers, is_unit
from spikecli.solvers import AutoSolver, Ridge, Solver

_NOTABLE_MASS, _CROWDED_SHARE = 1e-4, 1 / 3


@dataclass(frozen=True)
class NetworkLimit(KernelEstimator):
    """What a network tends to as its width and its training time grow.

    That is kernel regression with its `LimitKernel`, for targets (n,) or (n, k).

    Args:
        activation: the network's activation.
        train: the trained layers. "all" gives the NTK, and "last" the NNGP kernel, plus 1 where
            the output has a bias.
        ridge: what is added to the kernel matrix's diagonal.
        solver: the way to solve.
        device: where to compute, or "auto" for wherever each fit should be quicker.
        depth: the layers, where 2 is one hidden layer.
        spike_layers: the hidden layers whose activation keeps its spike.

    Example:
        >>> from spikecli.activations import ReLU
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=20, n_test=5).load(Draw())
        >>> torch.allclose(NetworkLimit(ReLU()).fit(data).fitted, data.train.y)
        True
    """

    activation: Activation
    train: Layers = "all"
    ridge: NonNegative = 0.0
    solver: Solver = field(default_factory=AutoSolver)
    device: Device = CPU
    depth: Depth = 2
    spike_layers: Layers = "all"

    @property
    def filter(self) -> Ridge:
        return Ridge(self.ridge)

    def risk_exponent(self, d: int) -> float | None:
        """Theorem G.5's, for the NTK of a ReLU network whose sine follows the theorem."""
        rule = self.activation
        if not isinstance(rule, TheoryActivation) or set(rule.keys) != {"rho", "gamma"}:
            return None
        smooth = rule.smooth(self.depth)
        is_covered = isinstance(smooth, ReluNTK) and self.train == "all" and not self.ridge
        is_covered &= rule.theory.exponent is None
        return rule.theory.risk_exponent(smooth, d) if is_covered else None

    def check(self, source: Source) -> None:
        check_theory(self.activation, source, self.depth, self.spike_layers)

    def kernel(self, data: Dataset) -> LimitKernel:
        """The whole kernel, with its spike, for the network that would be trained on `data`."""
        layers = self.depth, self.spike_layers
        activation = settled(self.activation, data, *layers)
        return LimitKernel.of(activation, data.x_train, self.train, *layers)

    def regression(self, data: Dataset) -> KernelMethod:
        """The same method as kernel regression, after warnings of what may mislead in it."""
        activation = settled(self.activation, data, self.depth, self.spike_layers)
        if not activation.bias_free:
            activation.for_network()
        warn_of_mismatch(activation, self.train, data)
        kernel = self.replace(activation=activation).kernel(data)
        if (dropped := kernel.dropped_mass(data.x_train)) > _NOTABLE_MASS:
            warn(
                f"The limit kernel of {type(activation).__name__} is a series of order "
                f"{kernel.order:,}, which misses {dropped:.2g} of its value on the diagonal. The "
                "activation has a kink away from 0, a jump, or a very fast oscillation."
            )
        self._warn_of_close_inputs(activation, data.x_train, kernel.scaling.input_gain)
        return self._with_kernel(kernel)

    def device_for(self, data: Dataset, factor: DenseFactor | None = None) -> torch.device:
        """As `KernelMethod.device_for`."""
        if self.device != "auto":  # Making the kernel can take as long as a small fit.
            return choose_device(self.device)
        return self._with_kernel(self.kernel(data)).device_for(data, factor)

    def pose(self, data: Dataset) -> Problem:
        """The kernel regression that this is on `data`."""
        method = self.regression(data)
        kernel = cast(LimitKernel, method.smooth)
        notes = dict(kernel.activation.details())
        if not kernel.has_closed_form:
            dropped = kernel.dropped_mass(data.x_train)
            notes |= {"limit_order": kernel.order, "limit_dropped_mass": dropped}
        problem = method.pose(data)
        choices = {name: notes.pop(name, value) for name, value in problem.choices.items()}
        # Weights on a network's loss leave its kernel as it is, with the spike.
        return dataclasses.replace(problem, kernel=kernel, choices=choices, notes=notes)

    def _with_kernel(self, kernel: LimitKernel) -> KernelMethod:
        return KernelMethod(kernel, estimator=self.filter, solver=self.solver, device=self.device)

    def _warn_of_close_inputs(self, activation: Activation, x: Tensor, gain: float) -> None:
        details = activation.details()
        relies_on_spike = details.get("rho") and not self.ridge
        if not (relies_on_spike or isinstance(activation, Hermite)):
            return
        x = x.unique(dim=0)
        if len(x) < 2:
            return
        gaps, neighbours = (found[:, 1] for found in nearest(x, Points(x), 2))
        if relies_on_spike:
            crowded = ((gain * gaps) ** 2 < float(details.get("gamma") or 0)).double().mean()
            if crowded > _CROWDED_SHARE:
                warn(
                    f"The spike at gamma={details['gamma']:g} is wider than the gap to the next "
                    "input for many training points, so it cannot absorb their noise. Lower gamma."
                )
        if isinstance(activation, Hermite) and self.depth == 2 and is_unit(x.norm(dim=1)).all():
            pair = x[[int(gaps.argmin()), int(neighbours[gaps.argmin()])]]
            peak, across = activation.kernel(pair[:1], pair)[0].tolist()
            # The lost terms are a thin peak, and that is all that tells close inputs apart.
            if activation.dropped_mass * peak > 0.1 * (peak - across + self.ridge) > 0:
                warn(
                    f"The Hermite series ends at order {activation.degree:,}, which rounds off the "
                    "kernel's peak over the gap between the closest training inputs. This is the "
                    "limit of that network, and can be far from the inducing kernel's own fit."
                )


def warn_of_mismatch(activation: Activation, trained: Layers, data: Dataset) -> None:
    """Say so if an activation was made for other trained layers, or for other inputs."""
    limit = activation.limit if isinstance(activation, Hermite | SpikyReLU) else None
    if (limit, trained) in (("nngp", "all"), ("ntk", "last")):
        warn(
            f"activation.limit={limit} does not suit estimator.train={trained}, so the spike does "
            "not have the height rho. The NTK goes with all layers, and the NNGP with the last."
        )
    if activation.bias_free and not is_unit(data.x_train.norm(dim=1)).all():
        warn(
            "The inputs do not lie on the unit sphere, so the limit of this network is not the "
            "kernel that induced its activation. Inputs longer than 1 are all shrunk by one "
            "factor, so that the training set fits the unit ball."
        )
