import math

import pytest
import torch

from spikecli.kernels import ReluNNGP, ReluNTK

X = torch.tensor([[0.6, 0.8], [1.0, 0.0], [-0.9, 0.3], [0.2, -1.3]], dtype=torch.float64)


def finite_kernels(depth, bias, width, generator):
    """The NTK by autograd, and the covariance of the output, for one random ReLU network."""
    sizes = [2, *[width] * (depth - 1), 1]
    weights = [torch.randn(sizes[i + 1], sizes[i], generator=generator) for i in range(depth)]
    biases = [torch.zeros(size) for size in sizes[1:]]
    parameters = [parameter.requires_grad_() for parameter in weights + biases]
    hidden = X.float()
    for weight, offset in zip(weights, biases, strict=True):
        features, output = hidden, hidden @ weight.T + bias * offset
        hidden = math.sqrt(2 / width) * output.relu()
    rows = [torch.autograd.grad(value, parameters, retain_graph=True) for value in output[:, 0]]
    jacobian = torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])
    return torch.stack([jacobian @ jacobian.T, features @ features.T]).detach().double()


@pytest.mark.parametrize(
    ("depth", "bias", "width"), [(2, 1.0, 20_000), (3, 0.0, 400), (4, 0.5, 400)]
)
def test_wide_networks_approach_the_kernels(depth, bias, width):
    generator = torch.Generator().manual_seed(0)
    draws = torch.stack([finite_kernels(depth, bias, width, generator) for _ in range(60)])
    expected = torch.stack([ReluNTK(depth, bias)(X, X), ReluNNGP(depth)(X, X)])
    standard_error = draws.std(dim=0) / math.sqrt(len(draws))
    assert ((draws.mean(dim=0) - expected).abs() < 4 * standard_error).all()
    assert (standard_error < 0.03 * expected.abs().amax()).all()


def test_a_point_against_itself_loses_no_digits():
    x = torch.ones(1, 3, dtype=torch.float64) / math.sqrt(3)
    square = x.norm().item() ** 2
    assert ReluNTK(2, bias=0)(x, x).item() == 2 * square  # So κ₀ is exactly 1.
    assert ReluNTK(5, bias=1)(x, x).item() == pytest.approx(10, abs=1e-14)
    assert ReluNNGP(5)(x, x).item() == square


@pytest.mark.parametrize("depth", [2, 4])
def test_a_tiny_angle_is_resolved(depth):
    x = torch.tensor([[1.0, 0.0], [1.0, 1e-10]], dtype=torch.float64)
    # To first order each layer l multiplies the l terms so far by 1 − θ/π.
    drop = depth * (depth - 1) / 2 * 1e-10 / math.pi
    assert depth - ReluNTK(depth, bias=0)(x, x)[0, 1].item() == pytest.approx(drop, rel=1e-4, abs=0)


def test_the_origin_sees_only_the_last_bias():
    origin = torch.zeros(1, 2, dtype=torch.float64)
    points = torch.cat([origin, X])
    assert ReluNTK(3, bias=2)(origin, points).tolist() == [[4.0] * 5]
    assert ReluNNGP(3)(origin, points).tolist() == [[0.0] * 5]
