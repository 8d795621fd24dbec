"""How far training has moved a network's weights and its tangent kernel."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from spikecli.core.errors import warn
from spikecli.geometry.distances import evenly_spaced

PROBE_ROWS = 16


@contextmanager
def optional(diagnostic: str) -> Iterator[None]:
    """A failure within this context is a warning, so that it does not cost the trained model."""
    try:
        yield
    except Exception as error:  # A user's layers and a device can fail in any way.
        warn(f"{diagnostic} is left empty, as it failed with {type(error).__name__}: {error}")


def probe_rows(x: Tensor) -> Tensor:
    """The training inputs on which the kernel is compared: at most 16, evenly spaced."""
    return evenly_spaced(x, PROBE_ROWS)


def movement(
    initial: Sequence[Tensor], final: Sequence[Tensor], kernels: Iterable[Tensor]
) -> dict[str, float | None]:
    """The metrics of movement, each a relative change ‖A − A₀‖/‖A₀‖ in the Frobenius norm.

    `weight_movement` is the root mean square over the layers of their own changes, so that it does
    not depend on which factors a parametrisation keeps outside the weights. What starts at 0 has
    no relative change, and is left out.

    Args:
        initial: each layer's weights before training, without biases, from the input on.
        final: the same after training.
        kernels: the first output's tangent kernel on `probe_rows`, before and after. They should
            be computed lazily, so that a failure only leaves `kernel_movement` empty.
    """
    layers = list(map(relative_change, initial, final))
    known = [change for change in layers if change is not None]
    metrics = {
        "weight_movement": math.hypot(*known) / math.sqrt(len(known)) if known else None,
        "first_layer_movement": layers[0] if layers else None,
        "kernel_movement": None,
    }
    with optional("kernel_movement"):
        metrics["kernel_movement"] = relative_change(*kernels)
    return metrics


def relative_change(before: Tensor, after: Tensor) -> float | None:
    size, change = (
        float(torch.linalg.vector_norm(values, dtype=torch.float64))
        for values in (before, after - before)
    )
    return change / size if size else None
