"""Triton's interpreter runs our programs as Python. Here its real compiler gets them."""

from types import SimpleNamespace

import pytest
import torch

from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Matern, ReluNNGP, ReluNTK
from spikecli.operators import Request
from spikecli.operators.fused.formulas import formula_for

triton = pytest.importorskip("triton")


@pytest.fixture
def h100(monkeypatch):
    """A driver that only names the target, which is all that compiling needs."""
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: "absent H100",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        (Gaussian(), torch.float32),
        (Matern(1.0, 2.5), torch.float64),
        (ReluNTK(), torch.float64),
        (Matern(1.0, 0.8), torch.float32),
        (ReluNNGP() * ReluNNGP(), torch.float64),
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_programs_compile_for_an_h100(h100, kernel, dtype):
    from spikecli.operators.fused import cuda as fused_cuda
    from spikecli.operators.fused import triton_tiles

    points, x = Points(torch.eye(3, dtype=torch.float64)), torch.eye(3, dtype=dtype)
    formula = formula_for(kernel, Request(points, points))
    arguments = (*fused_cuda._arguments(formula, x, x), x[0], x.double())
    settings = fused_cuda._settings(formula, x) | {"grid": (1,)}
    runs = {"run": fused_cuda.RUN, "runs": fused_cuda.RUNS}
    assert triton_tiles.multiply.warmup(*arguments, **settings, **runs).asm["cubin"]
    assert triton_tiles.add.warmup(*arguments, **settings).asm["cubin"]
