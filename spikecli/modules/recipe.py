"""From what `estimator.module` names to an untrained model with the run's activation."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import nn

from spikecli.activations import Activation
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError, SettingError
from spikecli.core.seeds import Draw
from spikecli.core.trust import imported
from spikecli.modules.blueprint import is_layer_class
from spikecli.modules.layer import layer_of
from spikecli.modules.model import Layout, ModuleModel, agree, copy_of
from spikecli.modules.randomness import seeded
from spikecli.networks.model import Layers, precision
from spikecli.nn import MLP, ConvNet, SpikyReLU
from spikecli.nn.surgery import places_of, put_layer

BUILT_IN = {"cnn": ConvNet, "mlp": MLP}
# The arguments that a class or a function is given if it has them, with torch's usual synonyms.
_SUPPLIED = ("shape", "inputs", "outputs", "activation")
_SYNONYMS = ("in_features", "in_channels", "out_features", "num_classes")


class UnfitError(InputError):
    """A module cannot take inputs of this layout."""


@dataclass(frozen=True)
class Recipe:
    """The arguments of `ModuleMethod` that decide what is trained, which that class describes.

    The activation is as `Activation.for_network` gives it.
    """

    module: Any
    options: Mapping[str, Any]
    activation: Activation | None
    spike_layers: Layers

    def check(self) -> None:
        """Refuse a name that leads to no module, and arguments that do not fit it."""
        if self.spike_layers != "all" and self.activation is None:
            allowed = "'all' without an activation, which leaves the module as it is written"
            raise SettingError("estimator.spike_layers", self.spike_layers, allowed)
        if isinstance(self._maker, nn.Module):
            if self.options:
                raise InputError(f"{self.name} is already built, so it takes no estimator.options.")
            return
        try:
            self._signature.bind(**self._arguments(Layout((1,)), 1))
        except TypeError as error:
            raise InputError(
                f"{self.name}{self._signature} cannot be called: {error}. It is given those of "
                f"{', '.join(_SUPPLIED)} that it names, and +estimator.options.<name>=<value>."
            ) from error

    @property
    def name(self) -> str:
        if isinstance(self.module, str):
            return self.module
        return getattr(self.module, "__name__", type(self.module).__name__)

    def initial(self, layout: Layout, outputs: int | None, draw: Draw) -> ModuleModel:
        """A new model on the CPU, which is seen to map inputs of this layout to such outputs."""
        with seeded(draw.rng("initial weights"), CPU):
            model = ModuleModel(self._build(layout, outputs or 1).to(CPU), layout, outputs)
            model.module.to(self._precision(model))
            self._try(model)  # Lazy layers draw their weights now.
        if not any(weights.requires_grad for weights in model.module.parameters()):
            raise InputError(f"{self.name} has no parameters to train.")
        if self.activation is not None:
            self._give_activation(model, self.activation)
        with seeded(draw.rng("trial step"), CPU):
            self._try_gradient(model)
        return model

    @cached_property
    def _maker(self) -> Callable[..., Any]:
        maker = self.module
        if isinstance(maker, str):
            is_path = "." in maker or ":" in maker
            maker = imported(maker) if is_path else BUILT_IN.get(maker)
        if not (is_layer_class(maker) if isinstance(maker, type) else callable(maker)):
            allowed = (
                "auto, cnn, mlp, or a name such as my_nets.Net: of a torch.nn.Module, of its "
                "class, or of a function that returns one"
            )
            raise SettingError("estimator.module", self.module, allowed)
        return maker

    @cached_property
    def _signature(self) -> inspect.Signature:
        if isinstance(self._maker, nn.Module):
            return inspect.Signature()
        try:
            return inspect.signature(self._maker)
        except ValueError as error:
            raise InputError(f"{self.name} is no Python function that builds a module.") from error

    @property
    def _takes_layer(self) -> bool:
        """Whether the run's layer is passed as `activation`. A default like "relu" wants text."""
        argument = self._signature.parameters.get("activation")
        return not (
            argument is None or "activation" in self.options or isinstance(argument.default, str)
        )

    def _arguments(self, layout: Layout, outputs: int) -> dict[str, Any]:
        shape, takes = layout.shape, self._signature.parameters
        inputs = math.prod(shape)
        values = (shape, inputs, outputs, None, inputs, shape[0], outputs, outputs)
        known = dict(zip((*_SUPPLIED, *_SYNONYMS), values, strict=True))
        given: dict[str, Any] = {name: known[name] for name in takes if name in known}
        if "activation" in given:
            layer = nn.ReLU() if self.activation is None else layer_of(self.activation)
            default = takes["activation"].default
            if default is inspect.Parameter.empty:
                given["activation"] = layer
            elif self.activation is None or not self._takes_layer:
                del given["activation"]
            else:  # `activation=nn.ReLU` shows that it is to be called for each layer.
                given["activation"] = (
                    partial(copy_of, layer) if isinstance(default, type) else layer
                )
        return given | dict(self.options)

    def _build(self, layout: Layout, outputs: int) -> nn.Module:
        try:
            is_built = isinstance(self._maker, nn.Module)
            module = self._maker if is_built else self._maker(**self._arguments(layout, outputs))
            if isinstance(module, nn.Module):
                return copy_of(module)  # A function may return one that the user keeps.
        except SettingError as error:
            key = f"estimator.options.{error.key}" if error.key in self.options else error.key
            raise SettingError(key, error.value, error.allowed) from None
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.name} cannot be built: {_described(error)}") from error
        raise InputError(f"{self.name} must return a torch.nn.Module, not {type(module).__name__}.")

    def _precision(self, model: ModuleModel) -> torch.dtype:
        """float32, unless the module is in float64 already, or has a sine that needs it."""
        layers = model.module.modules()
        sines = [layer for layer in layers if isinstance(layer, SpikyReLU)]
        needs = map(precision, sines if self.activation is None else [self.activation])
        return torch.float64 if torch.float64 in (model.like.dtype, *needs) else torch.float32

    def _try(self, model: ModuleModel) -> None:
        rows = model.example()
        try:
            first, again, other = map(
                model.predict, (rows, rows, torch.cat([1 - rows[:1], rows[1:]]))
            )
        except Exception as error:
            raise UnfitError(
                f"{self.name} fails on inputs of shape {(3, *model.layout.shape)}. "
                f"{_described(error)}"
            ) from error
        if not agree(first, again):
            raise InputError(
                f"{self.name} gives other values on each call, even in evaluation mode. The "
                "function dropout, for one, needs training=self.training."
            )
        if not agree(first[1:], other[1:]):
            raise UnfitError(
                f"{self.name} gives an input a value that depends on the others in its batch, even "
                "in evaluation mode. Batch norm, for one, needs track_running_stats=True."
            )

    def _try_gradient(self, model: ModuleModel) -> None:
        trial = model.replace(module=copy_of(model.module))  # Batch norm's statistics would move.
        trial.module.train()
        try:
            with torch.enable_grad():
                trial.forward(trial.example().to(trial.like)).sum().backward()
        except Exception as error:
            raise InputError(
                f"{self.name} gives no gradient in training mode. {_described(error)}"
            ) from error

    def _give_activation(self, model: ModuleModel, activation: Activation) -> None:
        module, layer = model.module, layer_of(activation)
        if self._takes_layer:
            names = places_of(module, type(layer))
        else:
            names = places_of(module, SpikyReLU) or places_of(module, nn.ReLU)
        for name in names:
            put_layer(module, name, layer)
        places, calls = {module.get_submodule(name): name for name in names}, list[str]()
        model.watch(places, lambda called, _: calls.append(places[called]))
        if not calls:
            raise InputError(
                f"{self.name} has no place for the run's activation: it calls no torch.nn.ReLU or "
                "SpikyReLU layer. The function relu cannot be replaced. With activation=none the "
                "module is trained as it is written."
            )
        if self.spike_layers == "all":
            return
        if (count := calls.count(calls[-1])) > 1:
            raise InputError(
                f"estimator.spike_layers=last needs a layer of its own for the last activation, "
                f"and {self.name} calls its layer `{calls[-1]}` {count} times."
            )
        for name in set(places.values()) - {calls[-1]}:
            put_layer(module, name, layer_of(activation, spike=False))


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
