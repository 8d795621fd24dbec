"""A torch module as a fitted `Model`."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn

from spikecli.core.checks import Count, conform
from spikecli.core.errors import InputError, NumericalError, warn
from spikecli.core.model import Model, Split, SplitWithSum
from spikecli.core.parts import Part
from spikecli.core.precision import full_precision
from spikecli.geometry.tiles import slices
from spikecli.modules.blueprint import Blueprint
from spikecli.nn.surgery import set_spike, spiky_layers

# The rows of one pass, which bound the memory of a prediction.
_BLOCK_ROWS = 256
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Layout(Part):
    """How flat rows (m, D) become the inputs (m, *shape) of a module.

    Args:
        shape: that of one input. For an image it is (channels, height, width).
        channels_last: whether a row lists an image pixel by pixel, and not channel by channel.

    Example:
        >>> Layout((2, 1, 2), channels_last=True)(torch.tensor([[1, 2, 3, 4]])).tolist()
        [[[[1, 3]], [[2, 4]]]]
    """

    shape: tuple[Count, ...]
    channels_last: bool = False

    def __call__(self, rows: Tensor) -> Tensor:
        if not self.channels_last:
            return rows.reshape(len(rows), *self.shape)
        channels, *sides = self.shape
        return rows.reshape(len(rows), *sides, channels).movedim(-1, 1).contiguous()


@dataclass(frozen=True, eq=False)
class ModuleModel(Model):
    """The function that a torch module computes in evaluation mode.

    The signal is the same module with every `spikecli.nn.Spiky` layer switched off, and the spike
    is f minus the signal.

    Args:
        module: it maps (m, *layout.shape) to (m, k), or to (m,) for one output. It is put into
            evaluation mode. It is saved as a `Blueprint`, which may stand in its place here.
        layout: how rows (m, D) become its inputs.
        outputs: k for values of shape (m, k), or None for values of shape (m,).

    Example:
        >>> from spikecli.nn import SpikyReLU
        >>> model = ModuleModel(SpikyReLU(), Layout((1,)))
        >>> [round(float(part), 6) for part in model.split(torch.zeros(1, 1))]
        [0.0, 0.01]
    """

    module: nn.Module
    layout: Layout
    outputs: Count | None = None

    def __post_init__(self) -> None:
        # Part's own checks read `arguments`, which would make a blueprint of every copy.
        given: Any = self.module
        module = given.build() if isinstance(given, Blueprint) else given
        object.__setattr__(self, "module", conform("module", module, nn.Module).eval())

    def arguments(self) -> dict[str, Any]:
        """As for any part, but with the module as plain data, so that it can be saved."""
        return {"module": self._blueprint(), "layout": self.layout, "outputs": self.outputs}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    @property
    def like(self) -> Tensor:
        """A tensor with the dtype and the device that the module computes in."""
        tensors = chain(self.module.parameters(), self.module.buffers())
        return next(
            (tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0)
        ).detach()

    def forward(self, rows: Tensor) -> Tensor:
        """The outputs (m, k) at rows (m, D) that are `like` the module, in its present mode."""
        values, shape = self.module(self.layout(rows)), (len(rows), self.outputs or 1)
        is_tensor = isinstance(values, Tensor)
        # `squeeze()` drops the axis of one output, and that of a lone row too.
        squeezed = tuple(size for size in shape if size != 1)
        if not is_tensor or values.shape not in (shape, squeezed, shape[: 1 + (shape[1] > 1)]):
            found = f"the shape {tuple(values.shape)}" if is_tensor else type(values).__name__
            raise InputError(
                f"For {shape[0]} inputs it must return a tensor of shape {shape}, with a column "
                f"for each target or class, and not {found}."
            )
        return values.reshape(shape)

    @torch.no_grad()
    def predict(self, x: Tensor) -> Tensor:
        """f at x (m, D): float64 of shape (m,), or (m, k) where `outputs` is k."""
        like, values = self.like, x.new_empty(len(x), self.outputs or 1, dtype=torch.float64)
        self.module.eval()
        with full_precision():
            for rows in slices(len(x), _BLOCK_ROWS):
                # A copy, since a layer may work in place.
                values[rows] = self.forward(x[rows].to(like, copy=True)).to(values)
        if not values.isfinite().all():
            raise NumericalError("The module is NaN or infinite on these inputs.")
        return values[:, 0] if self.outputs is None else values

    def split(self, x: Tensor) -> Split:
        """The signal and the spike at x (m, D), each shaped like `predict(x)`."""
        signal = whole = self.predict(x)
        if any(layer.spike for layer in spiky_layers(self.module)):
            switched = set_spike(copy_of(self.module, shares_weights=True), False)
            signal = self.replace(module=switched).predict(x)
        return SplitWithSum(signal, whole - signal, whole)

    def example(self) -> Tensor:
        """Three rows of positive numbers to try the module on."""
        size = math.prod(self.layout.shape)
        return torch.arange(3 * size, dtype=torch.float64).cos().abs().view(3, size)

    def watch(self, layers: Iterable[nn.Module], note: Callable[[nn.Module, Any], None]) -> None:
        """Predict at one row, and tell `note` of each call of these layers, with its output."""
        hooks = [
            layer.register_forward_hook(lambda called, _, output: note(called, output))
            for layer in dict.fromkeys(layers)
        ]
        try:
            self.predict(self.example()[:1])
        finally:
            for hook in hooks:
                hook.remove()

    def products(self) -> int:
        """Roughly the multiplications for one row: a convolution's weights serve each position."""
        counts = [sum(weights.numel() for weights in self.module.parameters())]

        def note(layer: Any, output: Tensor) -> None:
            counts.append(output.numel() * layer.weight[0].numel())

        kinds = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
        self.watch((layer for layer in self.module.modules() if isinstance(layer, kinds)), note)
        return sum(counts)

    def _blueprint(self) -> Blueprint:
        """One that is seen to give the same function or, failing that, one of the weights alone."""
        if isinstance(self.module, WeightsAlone):
            return Blueprint.of(self.module)
        try:
            blueprint = Blueprint.of(self.module)
            if self._is_rebuilt_by(blueprint):
                return blueprint
            reason = f"it needs more than plain data, such as {', '.join(blueprint.left_out)}"
        except InputError as error:
            reason = str(error)
        alone = WeightsAlone(self.module, reason)
        warn(alone.message)
        return Blueprint.of(alone)

    def _is_rebuilt_by(self, blueprint: Blueprint) -> bool:
        try:
            expected = self.predict(self.example())
            found = self.replace(module=blueprint).predict(self.example())
        except Exception:  # A user's forward can fail in any way for want of an attribute.
            return False
        return agree(found, expected)


class WeightsAlone(nn.Module):
    """What is saved of a module that no blueprint describes: its `state_dict`, as `weights`."""

    def __init__(self, module: nn.Module, reason: str) -> None:
        super().__init__()
        state = module.state_dict().items()
        self.weights = {name: value for name, value in state if type(value) is Tensor}
        self.message = (
            f"Only the weights of {type(module).__name__} are saved, so the saved model cannot "
            f"predict: {reason}. The loaded module has its state_dict as `weights`."
        )

    def forward(self, x: Tensor) -> Tensor:
        raise InputError(self.message)


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether two passes gave the same values, but for sums that were taken in another order."""
    return bool((first - second).abs().max() <= _ROUNDING * second.abs().max())


def copy_of(module: nn.Module, shares_weights: bool = False) -> nn.Module:
    """A deep copy, even of a module that keeps results of its last pass, which torch refuses."""
    kept = (value for layer in module.modules() for value in vars(layer).values())
    memo = {id(t): t.detach() for t in kept if isinstance(t, Tensor) and not t.is_leaf}
    if shares_weights:
        memo |= {id(t): t for t in chain(module.parameters(), module.buffers())}
    return copy.deepcopy(module, memo)
