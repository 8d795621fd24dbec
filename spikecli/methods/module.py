"""Training a user's own torch module, or a built-in one, as the paper's network is trained."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from spikecli.activations import Activation
from spikecli.core.checks import Count
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.errors import InputError, SettingError
from spikecli.core.memory import require_bytes
from spikecli.core.progress import task
from spikecli.data import Dataset, Embedded, Pixels, Source
from spikecli.methods.base import Fit, Method, Scalar
from spikecli.methods.theory import check_theory, settled
from spikecli.methods.training import Training, check_schedule, fit_repeated
from spikecli.methods.workloads import module_time
from spikecli.modules import Layout, ModuleModel
from spikecli.modules.recipe import Recipe, UnfitError
from spikecli.modules.tangent import automatic_rate, module_movement
from spikecli.modules.trainer import ModuleTrainer, batch_sizes, trained_parameters
from spikecli.networks import Adam, Schedule
from spikecli.networks.model import Layers
from spikecli.networks.training_loop import TrainingLoop
from spikecli.nn import SpikyReLU
from spikecli.nn.surgery import spiky_layers

# The weights that move, their gradient, two moments of it, and the copies that are scored.
_COPIES = 6


@dataclass(frozen=True)
class ModuleMethod(Method):
    """Any `torch.nn.Module`, trained by `schedule`. The model is a `ModuleModel`.

    The module maps inputs (m, D), or images (m, channels, height, width), to (m, k) for k targets
    or classes. Its initial weights and its dropout follow from the draw, and torch's global
    generator is left as it was.

    Args:
        module: a module, which is copied with its weights; its class; a function that returns one;
            or the dotted name of any of these. "cnn" and "mlp" are `spikecli.nn.ConvNet` and `MLP`,
            and "auto" is the first for images. A class or a function is given those of `shape`,
            `inputs`, `outputs` and `activation` that it names.
        activation: it takes the place of the module's `SpikyReLU` layers or, without any, of its
            `torch.nn.ReLU` layers. None leaves the module as it is written.
        schedule: the loss, the kind of step, the rate and the epochs.
        options: further arguments of the class or the function.
        shape: that of one input, where the data do not tell it.
        spike_layers: whether all of the activation's layers keep the spike, or the last one called.
        history: whether to measure the errors along the way, for `Fit.history`.
        device: where to train, or "auto" for wherever that should be quicker.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=5, n_test=9).load(Draw())
        >>> ModuleMethod(torch.nn.Linear, schedule=Adam(epochs=2)).fit(data).model.model.module
        Linear(in_features=3, out_features=1, bias=True)
    """

    module: str | Callable = "auto"
    activation: Activation | None = None
    schedule: Schedule = field(default_factory=Adam)
    options: dict[str, Any] = field(default_factory=dict)
    shape: tuple[Count, ...] | None = None
    spike_layers: Layers = "all"
    history: bool = True
    device: Device = CPU

    takes_weights = True

    def check(self, source: Source) -> None:
        check_schedule(self.schedule, source)
        if self.activation is not None:
            check_theory(self.activation, source)
        if self.module != "auto":
            Recipe(self.module, self.options, self.activation, self.spike_layers).check()

    def fit(self, data: Dataset) -> Fit:
        if data.train.weights is not None:
            return fit_repeated(self, data)
        schedule, x = self.schedule, data.x_train
        activation = self.activation and settled(self.activation, data)
        training, initial = Training(data, schedule, self.history), self._initial(data, activation)
        steps = len(batch_sizes(initial.module, len(x), schedule))
        work = schedule.epochs * len(x), schedule.epochs * steps
        device = choose_device(self.device, lambda on: module_time(initial, on, *work))
        size = sum(weights.nbytes for weights in initial.module.parameters())
        require_bytes(_COPIES * size, device, "Training this module", "Make it smaller.")
        initial.module.to(device)
        rate = partial(automatic_rate, initial, x, schedule, data.draw)
        job = training.job(initial, rate() if schedule.lr == "auto" else schedule.lr)
        with task("Training", schedule.epochs) as advance:
            loop = TrainingLoop[ModuleModel](schedule, advance, lambda _: rate())
            (outcome,) = loop.run(ModuleTrainer(job, schedule), [job])
        details = _details(initial.module, activation) | module_movement(job, outcome.network)
        return training.fit(job, outcome, details)

    def _initial(self, data: Dataset, activation: Activation | None) -> ModuleModel:
        """The untrained model, for the first of the inputs' layouts that it takes."""
        layouts, y = self._layouts(data), data.y_train
        automatic = "cnn" if len(layouts[0].shape) == 3 else "mlp"
        module = automatic if self.module == "auto" else self.module
        activation = activation and activation.for_network()
        recipe = Recipe(module, self.options, activation, self.spike_layers)
        recipe.check()
        errors = []
        for layout in layouts:
            try:
                return recipe.initial(layout, y.shape[1] if y.ndim == 2 else None, data.draw)
            except UnfitError as error:
                errors.append(error)
        raise InputError(" As flat rows: ".join(map(str, errors))) from errors[0]

    def _layouts(self, data: Dataset) -> list[Layout]:
        """Images go in their own shape, or else as flat rows."""
        encoder, size = data.units.encoder, data.x_train.shape[1]
        if self.shape is not None:
            if not self.shape or math.prod(self.shape) != size:
                allowed = f"a shape that holds the {size:,} numbers of one input"
                raise SettingError("estimator.shape", list(self.shape), allowed)
            return [Layout(self.shape)]
        if (
            not isinstance(encoder, Pixels)
            or isinstance(encoder, Embedded)
            or len(encoder.shape) == 1
        ):
            return [Layout((size,))]
        return [Layout(*encoder.planes), Layout((size,))]


def _details(module: torch.nn.Module, activation: Activation | None) -> dict[str, Scalar]:
    details: dict[str, Scalar] = dict(activation.details()) if activation else {}
    layers = [part for part in module.modules() if isinstance(part, SpikyReLU) and part.spike]
    for name in ("rho", "gamma"):
        if len(values := {getattr(layer, name) for layer in layers}) == 1:
            details[name] = values.pop()
    details["spiky_layers"] = sum(layer.spike for layer in spiky_layers(module))
    return details | {"parameters": sum(weights.numel() for weights in trained_parameters(module))}
