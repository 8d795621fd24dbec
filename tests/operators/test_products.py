import math
import os
import subprocess
import sys
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest
import torch

from spikecli.core import memory
from spikecli.core.errors import InputError
from spikecli.core.hardware import use_threads
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Laplace,
    Matern,
    ReluNNGP,
    ReluNTK,
    Spike,
)
from spikecli.kernels.evaluation import group_matrices, kernel_diagonal
from spikecli.operators import (
    Request,
    choice,
    fused,
    matrix_of,
    offer_for,
    operator_for,
    product_of,
    sparse,
)


def sparse_matrix(kernel, x, z):
    offer = sparse.offer(kernel, Request(Points(x), Points(z)))
    operator = offer and offer.build()
    return operator and operator.matrix


def gram(kernel, x, c, single=False):
    points = Points(x)
    request = Request(points, points, single=single, accuracy=math.inf if single else 1e-7)
    return operator_for(kernel, request).matmul(c[:, None])[:, 0]


@dataclass(frozen=True)
class Doubled(Laplace):
    def __call__(self, x, z):
        return 2 * super().__call__(x, z)


FUSED = [
    Laplace(0.7),
    Gaussian(0.3),
    Matern(0.8, 0.5),
    Matern(0.8, 1.5),
    Matern(2.0, 7.5),
    ReluNTK(2, 1.0),
    ReluNTK(5, 0.0),
    ReluNNGP(4),
]
OTHERS = [Matern(1.0, 0.8), Doubled(), Dirac(), 0.3 * ReluNTK() + 2 * Spike(Laplace(1e-12))]


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def awkward_points(n, dimensions):
    """With the origin, an equal pair, a close pair and an opposite pair."""
    x = normal(n, dimensions)
    x[0], x[1], x[2], x[3] = 0, x[4], x[4] + 1e-12, -x[4]
    return x


def assert_close(found, expected, tolerance=1e-13):
    assert found.shape == expected.shape
    assert (found.cpu() - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("dimensions", [1, 3, 7])
@pytest.mark.parametrize("kernel", FUSED + OTHERS, ids=str)
def test_fast_paths_match_the_kernel(fast_paths, kernel, dimensions):
    x, c = awkward_points(531, dimensions), normal(531, 2, seed=1)
    expected, request = kernel(x[:70], x), Request(Points(x[:70]), Points(x))
    assert kernel not in FUSED or offer_for(kernel, request).name == "fused"
    assert_close(matrix_of(kernel, x[:70], x), expected)
    assert_close(product_of(kernel, x[:70], x, c), expected @ c)
    assert_close(product_of(kernel, x[:70], x, c[:, 0]), expected @ c[:, 0])
    assert_close(gram(kernel, x, c[:, 0])[-70:], kernel(x[-70:], x) @ c[:, 0])
    assert_close(gram(kernel, x, c[:, 0], single=True)[:70], expected @ c[:, 0], 1e-5)


def test_fused_exponential_keeps_its_relative_accuracy(fast_paths):
    z = torch.linspace(0, 40, 5001, dtype=torch.float64)[:, None]
    values = matrix_of(Laplace(), z[:1], z)[0]
    assert values[0] == 1
    assert ((values / torch.exp(-z[:, 0]) - 1).abs() <= 5e-16 * (1 + z[:, 0])).all()


@pytest.mark.parametrize("kernel", [Laplace(1e-12), Gaussian(1e-24), Matern(1e-12, 50.5)], ids=str)
def test_a_thin_spike_that_is_fused_is_still_exact(fast_paths, monkeypatch, kernel):
    monkeypatch.setattr(choice, "BACKENDS", [fused.offer])
    x = awkward_points(40, 3)
    matrix = matrix_of(kernel, x, x)
    assert (matrix.diagonal() == 1).all()
    assert_close(matrix, kernel(x, x))


@pytest.mark.parametrize(
    "kernel", [Laplace(1e-3), Gaussian(1e-5), Matern(1e-3, 0.3), Laplace(1e-200), Dirac()], ids=str
)
def test_a_thin_spike_is_sparse_and_loses_nothing(fast_paths, kernel):
    x = awkward_points(600, 3)
    x[5:30] = x[5] + 1e-3 * x[5:30]
    matrix = sparse_matrix(kernel, x, x)
    assert matrix.nnz < 3 * len(x)
    assert_close(torch.tensor(matrix.toarray()), kernel(x, x), 1e-15)


@pytest.mark.parametrize("needs_tree", [False, True])
def test_sorting_and_the_tree_find_every_close_pair(fast_paths, monkeypatch, needs_tree):
    kernel, z = Laplace(1e-6), normal(600, 3)
    z[:50] = z[50:100] + 1e-6 * z[100:150]
    z[150:160, 0] = z[160:170, 0]
    if needs_tree:
        z[:, 0] = z[:, 0].round()
    else:
        monkeypatch.delattr("spikecli.geometry.points.KDTree")
    x = torch.cat([z[:300] + 1e-6 * z[300:], z[:20], 10 * z[:20]])
    matrix = sparse_matrix(kernel, x, z)
    assert matrix.nnz == int((kernel(x, z) > 1e-20).sum())
    assert_close(torch.tensor(matrix.toarray()), kernel(x, z), 1e-15)


def test_a_wide_kernel_is_not_sparse(fast_paths):
    x = normal(600, 3)
    assert sparse_matrix(Laplace(0.1), x, x) is None
    assert sparse_matrix(Dirac(), 0 * x, 0 * x) is None


def test_blocks_and_threads_do_not_change_a_fused_product(fast_paths):
    x, c = normal(700, 3), normal(700, seed=1)
    expected = product_of(Laplace(), x, x, c)
    with patch.dict(memory._BLOCK_ENTRIES, cpu=1), use_threads(3):
        assert torch.equal(product_of(Laplace(), x, x, c), expected)


def test_blocks_do_not_change_a_torch_product():
    x, c = normal(50, 3), normal(50, seed=1)
    with patch.dict(memory._BLOCK_ENTRIES, cpu=1):
        assert_close(product_of(Doubled(), x, x, c), Doubled()(x, x) @ c)


@pytest.mark.parametrize("kernel", [Laplace(), Laplace(1e-9), ReluNTK(), Doubled()], ids=str)
def test_inputs_that_are_not_finite_are_refused(fast_paths, kernel):
    x = normal(20, 3)
    x[7, 1] = torch.nan
    with pytest.raises(InputError, match="NaN or infinite"):
        product_of(kernel, x, x[:5], normal(5))
    with pytest.raises(InputError, match="NaN or infinite"):
        matrix_of(kernel, x, x[:5])


def test_a_product_carries_the_gradient_of_its_points(fast_paths):
    z, c = normal(6, 3), normal(6, seed=1)
    x = normal(4, 3, seed=2).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: product_of(Gaussian(), x, z, c), x)


def test_no_points_give_no_values(fast_paths):
    x = normal(20, 3)
    assert product_of(Laplace(), x[:0], x, normal(20)).shape == (0,)
    assert matrix_of(Laplace(), x[:0], x).shape == (0, 20)


@pytest.mark.parametrize("kernel", FUSED[-3:] + OTHERS, ids=str)
def test_diagonals_and_groups_match_the_kernel(kernel):
    x = awkward_points(150, 3)
    groups = x.view(30, 5, 3)
    assert_close(kernel_diagonal(kernel, x), kernel(x, x).diagonal())
    assert_close(group_matrices(kernel, groups), torch.stack([kernel(g, g) for g in groups]))


@pytest.mark.slow
def test_a_small_problem_does_not_import_numba():
    script = """
import sys, torch
from spikecli.kernels import Laplace, Spike
from spikecli.solvers import AutoSolver, KernelMachine, Ridge, System
x, kernel = torch.rand(10_000, 2).double(), Laplace() + Spike(Laplace(1e-6))
solution = AutoSolver().solve(System.merge(x[:200], x[:200, 0]), kernel, Ridge())
KernelMachine(kernel, x[:200], solution.coefficients).predict(x)
assert not {"numba", "triton"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def check_triton_in_its_interpreter():
    from spikecli.core.errors import NumericalError
    from spikecli.operators.fused import cuda as fused_cuda
    from spikecli.operators.fused.formulas import closed_formula, formula_for

    fused_cuda.RUN = fused_cuda.RUNS = 2  # So that 150 columns make several runs and shares.
    kernels = [Laplace(0.7), Gaussian(0.3), Matern(2.0, 3.5), ReluNTK(3, 0.3), ReluNNGP(2)]
    kernels += [Matern(1.0, 0.8), ReluNNGP(2) * ReluNNGP(3)]
    for kernel, dimensions in zip(kernels, [3, 1, 9, 2, 4, 2, 3], strict=True):
        x, c = awkward_points(150, dimensions), normal(150, seed=1)
        request = Request(Points(x[:40]), Points(x))
        formula = formula_for(kernel, request)
        operator = fused_cuda.FusedCuda(formula, request)
        expected, matrix = kernel(x[:40], x), torch.ones(40, 150, dtype=torch.float64)
        fused_cuda.add_matrix(formula, 0.1, x[:40], x, matrix)
        assert_close(matrix, 1 + 0.1 * expected)
        assert_close(operator.matmul(c[:, None])[:, 0], expected @ c)
        single = fused_cuda.product(formula, x[:40].float(), x.float(), c.float())
        assert_close(single, expected @ c, 1e-5)
    assert_close(operator.matmul(normal(150, 5)), expected @ normal(150, 5))
    assert fused_cuda.works_on(x.device)
    slightly_wrong = closed_formula(Laplace())._replace(constants=(1 + 1e-8,))
    with pytest.raises(NumericalError, match="cannot be trusted"):
        fused_cuda.product(slightly_wrong, x[:40], x, c)
    with pytest.raises(NumericalError, match="cannot be trusted"):
        fused_cuda.add_matrix(slightly_wrong, 1.0, x[:40], x, matrix)


@pytest.mark.slow
def test_triton_matches_the_kernel_in_its_interpreter():
    pytest.importorskip("triton")
    # Triton reads this variable on import, so the check needs a process of its own.
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.cuda(triton=True)
@pytest.mark.parametrize("has_triton", [True, False])
@pytest.mark.parametrize("kernel", FUSED + OTHERS, ids=str)
def test_cuda_matches_the_cpu(fast_paths, monkeypatch, kernel, has_triton):
    if not has_triton:
        monkeypatch.setattr(fused, "find_spec", lambda name: None)
    # Either count makes more than one share of Triton's columns.
    n = 257 if torch.cuda.get_device_name().startswith("Simulated") else 20_001
    x, c = awkward_points(n, 3), normal(n, seed=1)
    expected, gpu = kernel(x[:70], x), x.cuda()
    assert_close(matrix_of(kernel, gpu[:70], gpu), expected)
    assert_close(product_of(kernel, gpu[:70], gpu, c.cuda()), expected @ c, 1e-12)
    some = slice(n // 20 + 70)
    single = gram(kernel, gpu[some], c[some].cuda(), single=True)
    assert_close(single[:70], expected[:, some] @ c[some], 1e-4)


if __name__ == "__main__":
    check_triton_in_its_interpreter()
