"""Training a network, from its settings to a fitted model with its history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, cast

import torch

from spikecli.activations import Activation
from spikecli.core.checks import Count, Depth
from spikecli.core.columns import as_columns
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.errors import SettingError, warn
from spikecli.core.memory import free_bytes, require_bytes
from spikecli.core.model import Model
from spikecli.data import Dataset, Source
from spikecli.methods.base import Fit, Method
from spikecli.methods.limit import NetworkLimit, warn_of_mismatch
from spikecli.methods.theory import TheoryActivation, check_theory, fit_settled
from spikecli.methods.training import Training, check_schedule, fit_repeated
from spikecli.methods.workloads import network_time
from spikecli.networks import SGD, Job, Network, Scaling, Schedule, Trained, train
from spikecli.networks.model import Layers, can_fuse, precision
from spikecli.networks.movement import movement, probe_rows
from spikecli.networks.parametrizations import Parametrization
from spikecli.networks.tangent import first_output_kernel
from spikecli.networks.training import training_bytes
from spikecli.solvers import AutoSolver, Solver

SHALLOW_WIDTH = 10_000
DEEP_WIDTH = 512

_FITS_ON_A_GPU = 128
# Below this many rounding units, lr·λ is applied with an error that can pass 10%.
_LEAST_DECAY = 5

#: Further columns of a history, from the data, the initial network and the network as it is now.
Watcher = Callable[[Dataset, Network, Network], Mapping[str, float]]


@dataclass(frozen=True)
class NetworkMethod(Method):
    """A network with `depth` layers, trained by `schedule`. By default it is the paper's.

    Targets (n, k) are fitted by one network with k outputs.

    Args:
        activation: φ.
        schedule: the kind of step, the rate and the epochs.
        width: the units of each half in a hidden layer. "auto" is 10,000, or 512 when deeper.
        depth: the layers, where 2 is one hidden layer.
        spike_layers: the hidden layers whose activation keeps its spike.
        train: the layers that are trained.
        history: whether to measure the errors along the way, for `Fit.history`, and how far the
            weights and the tangent kernel have moved in the end, for `Fit.details`.
        solver: the solver of `limit`. Training does not use it.
        device: where to train, or "auto" for wherever one network should train quicker.
        parametrization: "ntk", under which a wide network is lazy; "standard", in which the
            factors are part of the weights; or "mup", under which features move at any width.
        twin: whether f is the difference of two equal halves, and so starts at 0.

    Example:
        >>> from spikecli.activations import SpikyReLU
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> data = Synthetic(Sphere(20), Linear(), GaussianNoise(), n=5, n_test=9).load(Draw())
        >>> fit = NetworkMethod(SpikyReLU(), SGD(epochs=40), width=500).fit(data)
        >>> bool((fit.fitted - data.train.y).abs().max() < 0.01)
        True
    """

    activation: Activation
    schedule: Schedule = field(default_factory=SGD)
    width: Count | Literal["auto"] = "auto"
    depth: Depth = 2
    spike_layers: Layers = "all"
    train: Layers = "all"
    history: bool = True
    solver: Solver = field(default_factory=AutoSolver)
    device: Device = CPU
    parametrization: Parametrization = "ntk"
    twin: bool = True

    takes_weights = True

    @property
    def units(self) -> int:
        """The width that is really used."""
        if self.width != "auto":
            return self.width
        return SHALLOW_WIDTH if self.depth == 2 else DEEP_WIDTH

    @property
    def side_by_side(self) -> int:
        return super().side_by_side if self.device in (CPU, "auto") else _FITS_ON_A_GPU

    def limit(self) -> NetworkLimit:
        """The method that this one tends to as the width and the epochs grow."""
        purpose = "for the lazy limit, which is kernel regression from f = 0"
        if self.parametrization != "ntk":
            raise SettingError("estimator.parametrization", self.parametrization, f"ntk {purpose}")
        if not self.twin:
            raise SettingError("estimator.twin", "false", f"true {purpose}")
        self.schedule.require_lazy(purpose)
        shared = ("activation", "train", "solver", "device", "depth", "spike_layers")
        return NetworkLimit(**{name: getattr(self, name) for name in shared})

    def check(self, source: Source) -> None:
        check_schedule(self.schedule, source)
        check_theory(self.activation, source, self.depth, self.spike_layers)

    def fit(self, data: Dataset) -> Fit:
        return self.fit_all([data])[0]

    def fit_all(self, datasets: Sequence[Dataset], watcher: Watcher | None = None) -> list[Fit]:
        """One fit for each data set. What `watcher` measures goes into each one's history."""
        if not datasets:
            return []
        if any(data.train.weights is not None for data in datasets):
            return [
                self.fit_all([data], watcher)[0]
                if data.train.weights is None
                else fit_repeated(self, data, watcher=watcher)
                for data in datasets
            ]
        if isinstance(self.activation, TheoryActivation):
            return fit_settled(self, datasets, self.depth, self.spike_layers, watcher=watcher)
        activation = self.activation.for_network()
        device = choose_device(self.device, partial(self._time, activation, datasets[0]))
        starts = [
            self._start(activation, data, len(datasets), device, watcher) for data in datasets
        ]
        trainings, jobs = zip(*starts, strict=True)
        outcomes = train(jobs, self.schedule, self.train)
        return list(map(self._finish, trainings, jobs, outcomes))

    def _sizes(self, data: Dataset) -> list[int]:
        """Those of the input, the hidden layers and the output."""
        outputs = as_columns(data.y_train).shape[1]
        return [data.x_train.shape[1], *[self.units] * (self.depth - 1), outputs]

    def _time(self, activation: Activation, data: Dataset, device: torch.device) -> float:
        """The nominal time of training one network, or ∞ if it does not fit."""
        if self._bytes(activation, data, 1, device) > free_bytes(device):
            return math.inf
        sizes, dtype, n = self._sizes(data), precision(activation), len(data.train)
        is_fused = can_fuse(activation, sizes[:-1], sizes[-1], device, dtype)
        epochs, steps = self.schedule.epochs, math.ceil(n / max(1, self.schedule.batch(n)))
        return network_time(sizes, dtype, is_fused, device, epochs * n, epochs * steps)

    def _start(
        self,
        activation: Activation,
        data: Dataset,
        repeats: int,
        device: torch.device,
        watcher: Watcher | None,
    ) -> tuple[Training, Job[Network]]:
        def probe(now: Model) -> Mapping[str, float]:
            return watcher(data, network, cast(Network, now)) if watcher else {}

        training = Training(data, self.schedule, self.history, self.twin, probe)
        x, y = data.x_train, data.y_train
        warn_of_mismatch(self.activation, self.train, data)
        sizes, outputs = self._sizes(data)[:-1], y.shape[1] if y.ndim == 2 else None
        what = f"Training a network of width {self.units:,} and depth {self.depth}"
        advice = "Lower estimator.width, estimator.depth, schedule.batch_size or repeats."
        require_bytes(self._bytes(activation, data, repeats, device), device, what, advice)
        scaling = Scaling.of(activation, x)
        form = self.spike_layers, outputs, self.parametrization, self.twin
        network = Network.initial(activation, scaling, sizes, data.draw, *form).to(device)
        lr, dtype = self.schedule.rate(network, x, self.train), precision(activation)
        if 0 < (decay := lr * self.schedule.weight_decay) < _LEAST_DECAY * torch.finfo(dtype).eps:
            warn(
                f"schedule.weight_decay takes {decay:.2g} of a weight in one step, which is near "
                "the weights' rounding error or below it, so the decay is inexact or absent. Raise "
                "schedule.weight_decay."
            )
        return training, training.job(network, lr)

    def _bytes(
        self, activation: Activation, data: Dataset, repeats: int, device: torch.device
    ) -> float:
        sizes, dtype = self._sizes(data), precision(activation)
        # The fused loops keep nothing for each point of a batch.
        is_fused = can_fuse(activation, sizes[:-1], sizes[-1], device, dtype)
        batch = 1 if is_fused else self.schedule.batch(len(data.train))
        kept = repeats * training_bytes(sizes, 0, dtype.itemsize) / 3
        return kept + training_bytes(sizes, batch, dtype.itemsize)

    def _finish(self, training: Training, job: Job[Network], outcome: Trained[Network]) -> Fit:
        initial, final = job.network, outcome.network
        details = {**self.activation.details(), **final.activation.details(), "width": self.units}
        if self.history:
            x = probe_rows(job.x)
            kernels = (first_output_kernel(network, x, self.train) for network in (initial, final))
            details |= movement(initial.weights, final.weights, kernels)
        return training.fit(job, outcome, details)
