"""CUDA devices for a machine that has none.

A tensor on such a device is a CPU tensor whose storage bears a mark, which its views therefore
share. A torch function mode reports the mark as the tensor's device, passes it on to results, and
raises where CUDA would. Triton's programs can run in its interpreter. TF32 is simulated, and
otherwise this shows nothing of a real card's rounding, speed or use of memory.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import NamedTuple

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")


class Card(NamedTuple):
    """What `torch.cuda.get_device_properties` gives, and the error of a card that cannot work."""

    name: str
    major: int
    minor: int
    multi_processor_count: int
    total_memory: int
    fault: str | None = None


H100 = Card("Simulated H100", 9, 0, 132, 80 * 2**30)

_MOVES = {"to", "cpu", "cuda", "type_as"}
_COPYING_FACTORIES = {"as_tensor", "asarray"}
# These take data or a shape from a tensor on any device.
_ACROSS_DEVICES = {"copy_", "new_tensor", "view_as", "expand_as", "reshape_as", "tensor"}
_ACROSS_DEVICES |= {"_has_compatible_shallow_copy_type", "__set__"}  # As Module.to moves weights.
_INDEXING = {"__getitem__", "__setitem__"}
# Beside the operators and the pointwise functions, these take a CPU tensor of shape () as a number.
_TAKING_NUMBERS = {"fill_", "full", "full_like", "new_full", "masked_fill_", "linspace", "arange"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot"}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
# The switch that allows TF32 in a function, and the places of the arguments that it multiplies.
_TF32 = dict.fromkeys(["matmul", "__matmul__", "mm", "bmm", "linear"], ("matmul", (0, 1)))
_TF32 |= dict.fromkeys(["addmm", "baddbmm", "baddbmm_"], ("matmul", (1, 2)))
_TF32 |= dict.fromkeys(["conv1d", "conv2d", "conv3d"], ("conv", (0, 1)))


class SimulatedCuda(TorchFunctionMode):
    """Every call of a torch function or of a tensor's method or property comes through here."""

    def __init__(self, cards):
        super().__init__()
        self.cards = cards

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return _read_property(function, args[0])
        if name in _MOVES:
            return self._move(name, *args, **kwargs)
        if name in ("numpy", "__array__") and (device := device_of(args[0])) != CPU:
            if kwargs.get("force"):
                return args[0].detach().clone().numpy(force=True)
            raise TypeError(
                f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() to copy "
                "the tensor to host memory first."
            )
        inputs = list(_tensors_in([args, kwargs]))
        if kwargs.get("device") is None:
            device = _common_device(name, args, inputs)
        else:
            device, kwargs = self._indexed(kwargs["device"]), kwargs | {"device": CPU}
        if device != CPU:
            _require_an_implementation(name, inputs, kwargs)
            args = _rounded_to_tf32(name, args)
        result = function(*args, **kwargs)
        if device != CPU and name in _RECURRENT:
            _refuse_a_gradient_in_evaluation_mode(args, result)
        if name in _COPYING_FACTORIES and device_of(result) != device:
            result = result.clone()
        if device != CPU:
            given = [tensor.untyped_storage() for tensor in inputs]
            for tensor in _tensors_in(result):
                if not any(tensor.untyped_storage() is storage for storage in given):
                    _mark(tensor, device)
        return result

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        device = {"cpu": CPU, "cuda": "cuda"}.get(name, device_of(tensor))
        dtype = kwargs.pop("dtype", tensor.dtype)
        for target in (*args, kwargs.pop("device", None)):
            if isinstance(target, Tensor):
                device, dtype = device_of(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif target is not None and not isinstance(target, bool):  # That is non_blocking.
                device = target
        device = self._indexed(device)
        return _mark(tensor.to(dtype, copy=copy or device != device_of(tensor), **kwargs), device)

    def _indexed(self, name):
        """The device as a tensor on it would report it, if it can take one."""
        device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
        if device.type != "cuda":
            return device
        index = device.index or 0
        if index >= len(self.cards):
            raise RuntimeError("CUDA error: invalid device ordinal")
        if self.cards[index].fault:
            raise RuntimeError(self.cards[index].fault)
        return torch.device("cuda", index)


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "simulated_device", CPU)


def _mark(tensor, device):
    tensor.untyped_storage().simulated_device = device
    return tensor


def _tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)


def _read_property(getter, tensor):
    device = device_of(tensor)
    match getattr(getter.__self__, "__name__", None):
        case "device":
            return device
        case "is_cpu":
            return device == CPU
        case "is_cuda":
            return device != CPU
        case "grad" if tensor.grad is not None:
            return _mark(tensor.grad, device)
    return getter(tensor)


def _common_device(name, args, inputs):
    """The device that a call computes on."""
    if all(device_of(tensor) == CPU for tensor in inputs):
        return CPU
    if name in _ACROSS_DEVICES:
        return device_of(inputs[0])
    if name in _INDEXING:
        return _device_of_indexing(*args)
    if _takes_numbers(name):
        is_in_place = name.endswith("_") and not name.endswith("__")
        written, read = inputs[:is_in_place], inputs[is_in_place:]
        inputs = written + [tensor for tensor in read if tensor.ndim or device_of(tensor) != CPU]
    return _require_one_device(name, inputs)


def _device_of_indexing(tensor, index, value=None):
    """Indices may be on the CPU. A value is copied into a slice from anywhere, but not gathered."""
    device, indices = device_of(tensor), [i for i in _tensors_in(index) if i.ndim]
    if any(device_of(i) not in (CPU, device) for i in indices):
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor "
            f"({device})"
        )
    parts = index if isinstance(index, tuple) else (index,)
    gathers = indices or any(isinstance(part, list) or getattr(part, "ndim", 0) for part in parts)
    if gathers and isinstance(value, Tensor) and value.ndim:
        _require_one_device("index_put_", [tensor, value])
    return device


@cache
def _takes_numbers(name):
    if name in _TAKING_NUMBERS or name.startswith("__"):
        return True
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return any(torch.Tag.pointwise in overload.tags for overload in overloads)


def _require_one_device(name, tensors):
    devices = sorted({device_of(tensor) for tensor in tensors}, key=str)
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{devices[0]} and {devices[1]}! (in {name})"
        )
    return devices[0]


def _require_an_implementation(name, inputs, kwargs):
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in _PRODUCTS and not (inputs[0].is_floating_point() or inputs[0].is_complex()):
        raise NotImplementedError(f"{name} is not implemented for {inputs[0].dtype} on CUDA")


def _rounded_to_tf32(name, args):
    switch, places = _TF32.get(name, (None, ()))
    owner = torch.backends.cudnn.conv if switch == "conv" else torch.backends.cuda.matmul
    if not switch or owner.fp32_precision != "tf32" or args[0].dtype != torch.float32:
        return args

    def rounded(tensor):
        kept = (tensor.detach().view(torch.int32) + 2**12 & -(2**13)).view(torch.float32)
        return tensor + (kept - tensor.detach())

    return [rounded(value) if place in places else value for place, value in enumerate(args)]


def _refuse_a_gradient_in_evaluation_mode(args, outputs):
    def refuse(gradient):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    is_packed = isinstance(args[4], bool)
    if torch.backends.cudnn.enabled and not args[7 if is_packed else 6]:
        for output in (output for output in outputs if output.requires_grad):
            output.register_hook(refuse)


@contextmanager
def simulated_cuda(*cards, triton=False):
    """Within this context torch finds these cards, on this thread and in its thread pools.

    Triton's interpreter is slow, so Triton seems to be missing unless `triton` asks for it.
    """
    submit = ThreadPoolExecutor.submit

    def card(device=None):
        index = device if isinstance(device, int) else torch.device(device or "cuda").index
        return cards[index or 0]

    def in_the_mode(work, *args, **kwargs):
        with SimulatedCuda(cards):
            return work(*args, **kwargs)

    stand_ins = {
        "is_available": lambda: bool(cards),
        "device_count": lambda: len(cards),
        "current_device": lambda: 0,
        "device": nullcontext,
        "synchronize": lambda device=None: None,
        # Random numbers come from the CPU's generator in any case.
        "manual_seed": lambda seed: None,
        "get_rng_state": lambda device=None: torch.empty(0),
        "set_rng_state": lambda state, device=None: None,
        "get_device_properties": card,
        "get_device_name": lambda device=None: card(device).name,
        "mem_get_info": lambda device=None: (card(device).total_memory,) * 2,
        "memory_reserved": lambda device=None: 0,
        "memory_allocated": lambda device=None: 0,
    }
    with pytest.MonkeyPatch.context() as patch, SimulatedCuda(cards):
        for name, stand_in in stand_ins.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(
            ThreadPoolExecutor, "submit", lambda pool, *a, **k: submit(pool, in_the_mode, *a, **k)
        )
        if triton:
            _interpret_triton(patch)
        else:
            patch.setattr("spikecli.operators.fused.find_spec", lambda name: None)
        yield


def _interpret_triton(patch):
    """TRITON_INTERPRET would have to be set before the import, and then for the whole process."""
    pytest.importorskip("triton")
    from triton.runtime import JITFunction, interpreter

    from spikecli.operators.fused import cuda

    def launch(program, *args, **kwargs):
        if CPU in map(device_of, _tensors_in([args, kwargs])):
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        with torch._C.DisableTorchFunction():
            interpreter.InterpretedFunction(program.fn).run(*args, **kwargs)

    def call(function, *args, **kwargs):
        # The interpreter's own call would leave Triton's language patched, and unfit to compile.
        with ExitStack() as stack:
            if function.fn.__module__.startswith("triton."):
                stack.callback(interpreter._patch_lang(function.fn).restore)
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)

    patch.setattr(JITFunction, "run", launch)
    patch.setattr(JITFunction, "__call__", call)
    # The interpreter's time goes by the number of tiles, and hardly by their size.
    for name, size in {"HEIGHT": 256, "WIDTH": 256, "RUN": 1, "RUNS": 1}.items():
        patch.setattr(cuda, name, size)
