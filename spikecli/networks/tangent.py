"""A finite network's derivatives: its empirical tangent kernel, and the rates that it allows.

With δ = ∂f/∂(a layer's output) and h that layer's input, ∂f/∂W = gain·δhᵀ and ∂f/∂b = δ. So
neither the kernel nor a training step has to hold a gradient for each point.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.networks.model import Layers, Network

_CURVATURE_ROWS = 128


class Factors(NamedTuple):
    """δ (2r, rows, fan-out) and h (2r, rows, fan-in) of one trained layer."""

    layer: int
    delta: Tensor
    inputs: Tensor


def differentiate(network: Network, x: Tensor, trained: Layers) -> tuple[Tensor, list[Factors]]:
    """f (r, rows) at inputs (r, rows, D), and the factors of its gradient, by autograd."""
    last = len(network.weights) - 1
    layers = range(last + 1) if trained == "all" else [last]
    with torch.enable_grad():
        trace = network.forward(x.detach().requires_grad_())
        f = trace.f
        deltas = torch.autograd.grad(f, [trace.outputs[i] for i in layers], torch.ones_like(f))
    pairs = zip(layers, deltas, strict=True)
    return f.detach(), [Factors(i, delta, trace.inputs[i].detach()) for i, delta in pairs]


def empirical_kernel(network: Network, x: Tensor, trained: Layers = "all") -> Tensor:
    """⟨∇f(xᵢ), ∇f(xⱼ)⟩ over the trained parameters, from (n, D) to (n, n) in float64."""
    total = x.new_zeros(len(x), len(x), dtype=torch.float64)
    for delta, h in _scaled_factors(network, x, trained):
        total += (delta @ delta.mT * (h @ h.mT + network.scaling.has_biases)).sum(dim=0).to(total)
    return total


def stability_limit(network: Network, x: Tensor, batch_size: int, trained: Layers) -> float:
    """The rate beyond which gradient steps on the linearised network grow, as an estimate.

    It is 1/max K(xᵢ, xᵢ) for single points, and n/λ_max(K) for the full batch, with λ_max/n taken
    from at most 128 evenly spaced rows. In between, the two curvatures are mixed.
    """
    n, single, full = len(x), 0.0, 0.0
    share = (n - batch_size) / (batch_size * (n - 1)) if batch_size < n else 0.0
    if share > 0:
        blocks = row_blocks(n, 2 * network.width, network.weights[0].device)
        single = max(_largest_diagonal(network, x[rows], trained) for rows in blocks)
    if share < 1:
        sample = x[:: -(-n // _CURVATURE_ROWS)]
        kernel = empirical_kernel(network, sample, trained)
        full = float(torch.linalg.eigvalsh(kernel)[-1]) / len(sample)
    curvature = share * single + (1 - share) * full
    return 1 / curvature if curvature > 0 else torch.inf


def _largest_diagonal(network: Network, x: Tensor, trained: Layers) -> float:
    shares = [
        delta.square().sum(dim=2) * (h.square().sum(dim=2) + network.scaling.has_biases)
        for delta, h in _scaled_factors(network, x, trained)
    ]
    return float(torch.cat(shares).sum(dim=0).max())


def _scaled_factors(
    network: Network, x: Tensor, trained: Layers
) -> Iterator[tuple[Tensor, Tensor]]:
    _, factors = differentiate(network, x.to(network.weights[0])[None], trained)
    return ((delta, network.gains[layer] * h) for layer, delta, h in factors)
