"""How far training has moved a network's weights and its tangent kernel."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

PROBE_ROWS = 16


def probe_rows(x: Tensor) -> Tensor:
    """The training inputs on which the kernel is compared: at most 16, evenly spaced."""
    return x[:: math.ceil(len(x) / PROBE_ROWS)]


def movement(
    initial: Sequence[Tensor], final: Sequence[Tensor], kernels: tuple[Tensor, Tensor]
) -> dict[str, float | None]:
    """The metrics of movement, each a relative change ‖A − A₀‖/‖A₀‖ in the Frobenius norm.

    `weight_movement` is the root mean square over the layers of their own changes, so that it does
    not depend on which factors a parametrisation keeps outside the weights. What starts at 0 has
    no relative change, and is left out.

    Args:
        initial: each layer's weights before training, without biases, from the input on.
        final: the same after training.
        kernels: the first output's tangent kernel on `probe_rows`, before and after.
    """
    layers = list(map(relative_change, initial, final))
    known = [change for change in layers if change is not None]
    return {
        "weight_movement": math.hypot(*known) / math.sqrt(len(known)) if known else None,
        "first_layer_movement": layers[0] if layers else None,
        "kernel_movement": relative_change(*kernels),
    }


def relative_change(before: Tensor, after: Tensor) -> float | None:
    size, change = (
        float(torch.linalg.vector_norm(values, dtype=torch.float64))
        for values in (before, after - before)
    )
    return change / size if size else None
