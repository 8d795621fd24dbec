"""A finite network's derivatives: its empirical tangent kernel, and the rates that it allows.

With δ = ∂f/∂(a layer's output) and h that layer's input, ∂f/∂W = gain·δhᵀ and ∂f/∂b = δ. So
neither the kernel nor a training step has to hold a gradient for each point.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy  # Its subpackages load on first use.
import torch
from torch import Tensor

from spikecli.core.precision import full_precision
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.tiles import slices
from spikecli.networks.model import Layers, Network

_CURVATURE_ROWS, _CURVATURE_ORDER = 128, 512
_UNITS_IN_A_BLOCK = 4096


class Factors(NamedTuple):
    """δ (halves·r, rows, fan-out) and h (halves·r, rows, fan-in) of one trained layer."""

    layer: int
    delta: Tensor
    inputs: Tensor


def linearise(
    network: Network, x: Tensor, trained: Layers
) -> tuple[Tensor, Callable[[Tensor], list[Factors]]]:
    """f at inputs (r, rows, D), and a function from v to the factors of ∇⟨v, f⟩, by autograd.

    f and v are (r, rows) with one output, and (r, rows, k) with more.
    """
    last = len(network.weights) - 1
    layers = range(last + 1) if trained == "all" else [last]
    with torch.enable_grad():
        trace = network.forward(x.detach().requires_grad_())
        f = trace.f

    def factors_of(v: Tensor) -> list[Factors]:
        deltas = torch.autograd.grad(f, [trace.outputs[i] for i in layers], v, retain_graph=True)
        pairs = zip(layers, deltas, strict=True)
        return [Factors(i, delta, trace.inputs[i].detach()) for i, delta in pairs]

    return f.detach(), factors_of


@full_precision()
def empirical_kernel(network: Network, x: Tensor, trained: Layers = "all") -> Tensor:
    """The tangent kernel ⟨∇f(xᵢ), ∇f(xⱼ)⟩ of a finite network.

    Each parameter's term is weighted by the factor on its rate, which is 1 under "ntk". So in every
    parametrisation a small gradient step moves f by −lr·K·∂loss/∂f.

    Args:
        network: the network, at any point of its training.
        x: inputs (n, D).
        trained: the layers whose parameters the gradients are taken in.

    Returns:
        Float64 of shape (n, n), or (n, k, n, k) for k outputs. As the width grows, the latter tends
        to the kernel of a single output between equal outputs, and to 0 between different ones.

    Example:
        >>> from spikecli.activations import ReLU
        >>> from spikecli.networks import Scaling
        >>> x = torch.eye(2)
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [2, 20_000], Draw())
        >>> empirical_kernel(network, x).round().diagonal().tolist()
        [4.0, 4.0]
    """
    n, k = len(x), network.columns
    total = x.new_zeros(n, k, n, k, dtype=torch.float64)
    for delta, h, of_bias in _scaled_factors(network, x, trained):
        delta = delta.flatten(1, 2)
        of_deltas = (delta @ delta.mT).view(-1, n, k, n, k)
        of_inputs = (h @ h.mT + of_bias).view(-1, n, 1, n, 1)
        total += (of_deltas * of_inputs).sum(dim=0).to(total)
    return total.view(n, n) if network.outputs is None else total


@full_precision()
def first_output_kernel(network: Network, x: Tensor, trained: Layers) -> Tensor:
    """`empirical_kernel` (n, n) of the first output, in little memory however wide the network."""
    if len(network.weights) > 2:
        weights = *network.weights[:-1], network.weights[-1][:, :1]
        biases = *network.biases[:-1], *(offsets[:, :1] for offsets in network.biases[-1:])
        lone = network.replace(weights=weights, biases=biases, outputs=None)
        return empirical_kernel(lone, x, trained)
    # With one hidden layer the kernel is a sum over the units, which can be taken in blocks.
    inner, outer = network.weights[0].flatten(0, 1), network.weights[1][:, 0].flatten()
    (first, last), gains, has_biases = network.rates, network.gains, network.scaling.has_biases
    points = gains[0] * x.to(inner)
    values, slopes = points.new_zeros(2, len(x), len(x), dtype=torch.float64)
    for units in slices(len(inner), _UNITS_IN_A_BLOCK):
        z = points @ inner[units].T + (network.biases[0].flatten()[units] if has_biases else 0)
        with torch.enable_grad():
            h = network.activation(z.requires_grad_())
        if trained == "all":
            (delta,) = torch.autograd.grad(h, z, outer[units].expand_as(h))
            slopes += delta @ delta.T
        values += h.detach() @ h.detach().T
    of_inputs = first.weights.gradient * points @ points.T + first.biases.gradient * has_biases
    of_units = last.weights.gradient * values + of_inputs * slopes
    kernel = gains[1] ** 2 / network.halves * of_units + last.biases.gradient * has_biases
    return kernel.to(x.device)


@full_precision()
def stability_limit(network: Network, x: Tensor, batch_size: int, trained: Layers) -> float:
    """The rate beyond which gradient steps on the linearised network grow, as an estimate.

    It is 1/max λ_max(K(xᵢ, xᵢ)) for single points, where that block is k × k, and n/λ_max(K) for
    the full batch. In between, the two curvatures are mixed. λ_max(K)/n is taken from at most 128
    evenly spaced rows, and from fewer beyond 4 outputs.

    Args:
        network: the network, usually at the start of its training.
        x: the training inputs (n, D).
        batch_size: the points in one step.
        trained: the layers that are trained.

    Returns:
        The rate, or infinity where the kernel is zero.

    Example:
        >>> from spikecli.activations import ReLU
        >>> from spikecli.networks import Scaling
        >>> x = torch.eye(2)
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [2, 20_000], Draw())
        >>> round(1 / stability_limit(network, x, 1, "all"))
        4
    """
    n, k = len(x), network.columns

    def of_one_row() -> float:
        return max(
            _largest_on_diagonal(network, x[rows], trained) for rows in network.row_blocks(n)
        )

    def of_all_rows() -> float:
        sample = evenly_spaced(x, max(1, min(_CURVATURE_ROWS, _CURVATURE_ORDER // k)))
        kernel = empirical_kernel(network, sample, trained).view(len(sample) * k, -1)
        return largest_eigenvalue(kernel) / len(sample)

    return batch_limit(n, batch_size, of_one_row, of_all_rows)


def batch_limit(
    n: int, batch: int, of_one_row: Callable[[], float], of_all_rows: Callable[[], float]
) -> float:
    """1 over the curvature of a step on `batch` of n rows, which lies between these two."""
    share = (n - batch) / (batch * (n - 1)) if batch < n else 0.0
    weighted = (share, of_one_row), (1 - share, of_all_rows)
    curvature = sum(weight * compute() for weight, compute in weighted if weight)
    return 1 / curvature if curvature > 0 else torch.inf


def _largest_on_diagonal(network: Network, x: Tensor, trained: Layers) -> float:
    """The largest eigenvalue among the k × k blocks K(xᵢ, xᵢ)."""
    shares = []
    for delta, h, of_bias in _scaled_factors(network, x, trained):
        of_inputs = h.square().sum(dim=2) + of_bias
        shares.append(delta @ delta.mT * of_inputs[..., None, None])
    return largest_eigenvalue(torch.cat(shares).sum(dim=0))


def largest_eigenvalue(matrices: Tensor) -> float:
    """That of any of the positive semi-definite matrices (…, m, m).

    Large ones go to Lanczos's method, since torch's eigensolvers crash from an order of 25,000.
    """
    order = matrices.shape[-1]
    stack = matrices.numpy(force=True).reshape(-1, order, order)
    if order <= _CURVATURE_ORDER:
        return float(np.linalg.eigvalsh(stack).max())
    start = Draw().rng("lanczos").normal(size=order)
    found = (scipy.sparse.linalg.eigsh(m, 1, v0=start, tol=1e-6)[0] for m in stack if m.any())
    return float(max((value for (value,) in found), default=0))


def _scaled_factors(
    network: Network, x: Tensor, trained: Layers
) -> Iterator[tuple[Tensor, Tensor, float]]:
    """For each trained layer, δ (halves, rows, k, fan-out), gain·√rate·h, and the biases' rate."""
    f, factors_of = linearise(network, x.to(network.weights[0])[None], trained)
    of_outputs = [factors_of(unit.expand_as(f)) for unit in torch.eye(network.columns).to(f)]
    for alike in zip(*of_outputs, strict=True):
        layer, _, h = alike[0]
        deltas, rates = [factors.delta for factors in alike], network.rates[layer]
        gain = network.gains[layer] * math.sqrt(rates.weights.gradient)
        of_bias = rates.biases.gradient * network.scaling.has_biases
        yield torch.stack(deltas, dim=2), gain * h, of_bias
