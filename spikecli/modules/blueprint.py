"""A module as plain data, from which it is rebuilt without calling any code that the data name.

Saving a constructor's name and arguments would let a file call anything. So a blueprint lists the
layers as they stand: each one's class, and its attributes. A value is a number, text, None or a
part, or else a list whose first item says what it is.
"""

import dataclasses
import pkgutil
from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn

from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.core.storage import class_name
from spikecli.core.trust import imported

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "size": torch.Size}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict}
_ARRAY_TYPES = ("bool", "uint8", "int32", "int64", "float32", "float64")
_ELEMENTWISE = ("relu", "tanh", "sigmoid", "gelu", "silu", "elu", "selu", "mish", "softplus")
# All that a file can name beside classes of layers and of parts.
_CONSTANTS = {
    f"{home.__name__}.{name}": getattr(home, name)
    for home in (torch, nn.functional)
    for name in (*_ELEMENTWISE, "leaky_relu", "sin", "cos", "float32", "float64")
    if hasattr(home, name)
}
# Torch's other modules, such as those of `fx` and `jit`, read files or compile their attributes.
_TORCH_LAYERS = (
    "torch.nn.modules.",
    "torch.nn.parallel.data_parallel",
    "torch.ao.nn.",
    "torch.ao.quantization.stubs",
)
_OF_EVERY_LAYER = set(vars(nn.Module())) - {"training"}
_NEEDED = {"_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks"}


class NotPlainError(InputError):
    """Something that no blueprint can hold."""


@dataclass(frozen=True, eq=False)
class Blueprint(Part):
    """A module's layers as text and numbers, beside its tensors.

    Args:
        layers: each layer's "class" and its coded "attributes", with the whole module first.
        tensors: those that the attributes refer to by their place.
        left_out: the attributes that are no plain data, such as functions.

    Example:
        >>> Blueprint.of(nn.Linear(2, 3)).build()
        Linear(in_features=2, out_features=3, bias=True)
    """

    layers: tuple[dict[str, Any], ...]
    tensors: tuple[Tensor, ...]
    left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, module: nn.Module) -> Self:
        """The blueprint of a module, whose tensors it shares.

        Raises:
            InputError: if a layer has a forward hook, or a class that cannot be imported.
        """
        writer = _Writer()
        writer.code(module)
        tensors = tuple(tensor.detach() for tensor in writer.tensors)
        return cls(tuple(writer.layers), tensors, tuple(dict.fromkeys(writer.left_out)))

    def build(self) -> nn.Module:
        """The module. This imports the layers' classes, and calls none of their constructors."""
        try:
            return _Reader(self).module()
        except (LookupError, TypeError) as error:
            raise InputError(f"The saved module is damaged: {error!r}.") from error


class _Writer:
    def __init__(self) -> None:
        self.layers: list[dict[str, Any]] = []
        self.tensors: list[Tensor] = []
        self.left_out: list[str] = []
        self._places: dict[int, int] = {}  # By identity, so that what is shared stays so.

    def code(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str) or isinstance(value, Part):
            return value
        if isinstance(value, np.number | np.bool_):
            return self.code(value.item())
        if isinstance(value, nn.Module):
            return ["layer", self._layer(value)]
        if kind in (Tensor, nn.Parameter) and value.layout == torch.strided:
            if id(value) not in self._places:
                self._places[id(value)] = len(self.tensors)
                self.tensors.append(value)
            role = "parameter" if kind is nn.Parameter else "tensor"
            return [role, self._places[id(value)], value.requires_grad]
        if kind is np.ndarray and value.dtype.name in _ARRAY_TYPES:
            self.tensors.append(torch.from_numpy(value.astype(value.dtype.name, order="C")))
            return ["array", len(self.tensors) - 1]
        if kind is torch.device and value.type == "cpu":
            return ["cpu"]
        if tag := _name_of(kind, _COLLECTIONS):
            return [tag, *map(self.code, value)]
        if tag := _name_of(kind, _MAPPINGS):
            return [tag, *([self.code(key), self.code(item)] for key, item in value.items())]
        if kind is SimpleNamespace or dataclasses.is_dataclass(kind):
            return ["fields", self.code(dict(getattr(value, "__dict__", {})))]
        if name := _name_of(value, _CONSTANTS):
            return ["constant", name]
        raise NotPlainError(f"a {kind.__name__} is no plain data")

    def _layer(self, layer: nn.Module) -> int:
        if id(layer) in self._places:
            return self._places[id(layer)]
        kind, attributes = type(layer), dict[str, Any]()
        if not _is_importable(kind):
            raise InputError(f"the class {kind.__qualname__} cannot be imported by its name")
        if not is_layer_class(kind):
            raise InputError(f"{kind.__qualname__} is none of torch's plain layers")
        self._places[id(layer)] = len(self.layers)
        self.layers.append({"class": class_name(kind), "attributes": attributes})
        for name, value in vars(layer).items():
            try:
                if name not in _OF_EVERY_LAYER or value:
                    attributes[name] = self.code(value)
            except NotPlainError:
                self.left_out.append(f"{kind.__name__}.{name}")
                # The lack of any other attribute raises an error when it is used.
                if name in _NEEDED or hasattr(kind, name):
                    raise InputError(f"{kind.__name__}.{name} is no plain data") from None
        return self._places[id(layer)]


class _Reader:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._layers = [_empty_layer(layer["class"]) for layer in blueprint.layers]
        self._parameters: dict[int, nn.Parameter] = {}

    def module(self) -> nn.Module:
        for layer, stored in zip(self._layers, self._blueprint.layers, strict=True):
            state = {name: self._value(code) for name, code in stored["attributes"].items()}
            vars(layer).update(state)
        for layer in self._layers:
            # Torch's own layers fill in what its earlier versions lacked, and rebuild their caches.
            if (restore := type(layer).__setstate__).__module__.startswith("torch.nn.modules."):
                restore(layer, dict(vars(layer)))
        return self._layers[0]

    def _value(self, code: Any) -> Any:
        if not isinstance(code, list):
            return code
        match code:
            case ["layer", place]:
                return self._layers[place]
            case ["tensor", place, _]:
                return self._blueprint.tensors[place]
            case ["parameter", place, is_trained]:
                parameter = nn.Parameter(self._blueprint.tensors[place], is_trained)
                return self._parameters.setdefault(place, parameter)
            case ["array", place]:
                return self._blueprint.tensors[place].cpu().numpy()
            case ["cpu"]:
                return torch.device("cpu")
            case ["fields", fields]:
                return SimpleNamespace(**self._value(fields))
            case ["constant", name]:
                return _CONSTANTS[name]
            case [tag, *pairs] if tag in _MAPPINGS:
                return _MAPPINGS[tag](tuple(map(self._value, pair)) for pair in pairs)
        return _COLLECTIONS[code[0]](list(map(self._value, code[1:])))


def is_layer_class(kind: object) -> TypeGuard[type[nn.Module]]:
    """Whether this is a subclass of `torch.nn.Module` and, if it is torch's, a plain layer."""
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        return False
    return kind.__module__.partition(".")[0] != "torch" or kind.__module__.startswith(_TORCH_LAYERS)


def _empty_layer(name: str) -> nn.Module:
    if not is_layer_class(kind := imported(name)):
        raise InputError(
            f"The saved module names {name} as a layer, which is no torch.nn.Module that may be "
            "loaded: of torch's classes, only the plain layers are."
        )
    layer = object.__new__(kind)
    nn.Module.__init__(layer)
    return layer


def _name_of(value: object, table: dict[str, Any]) -> str | None:
    return next((name for name, known in table.items() if known is value), None)


def _is_importable(kind: type) -> bool:
    try:
        return pkgutil.resolve_name(class_name(kind)) is kind
    except (ImportError, AttributeError, KeyError, ValueError):
        return False
