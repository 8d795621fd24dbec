"""The simulated device refuses and allows what CUDA does. With a GPU, CUDA itself is asked."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from spikecli.kernels import Laplace
from tests.simulated_cuda import H100, simulated_cuda

MIXED = [
    "gpu + cpu",
    "cpu * gpu.sum()",
    "cpu.sum().add_(gpu.sum())",
    "gpu @ cpu",
    "gpu[1:].T.exp() - cpu[1:].T",
    "torch.cat([gpu, cpu])",
    "torch.stack([gpu.sum(), cpu.sum()])",
    "torch.where(cpu > 0, gpu, gpu)",
    "torch.exp(gpu, out=cpu)",
    "torch.linalg.solve(gpu, cpu)",
    "torch.linalg.eigh(gpu).eigenvalues + torch.ones(3)",
    "gpu.index_select(0, index)",
    "cpu[index.cuda()]",
    "gpu.__setitem__(index, cpu[:2])",
    "torch.from_numpy(np.ones(3)) + gpu",
]
# Each with the device of its result.
ALLOWED = {
    "gpu * cpu.sum()": "cuda",
    "cpu.sum() - gpu": "cuda",
    "torch.maximum(gpu, cpu.max())": "cuda",
    "gpu[index]": "cuda",
    "gpu[cpu > 0]": "cuda",
    "gpu.copy_(cpu)": "cuda",
    "gpu.__setitem__(slice(2), cpu[:2]) or gpu": "cuda",
    "gpu.new_zeros(2)": "cuda",
    "cpu.to(gpu)": "cuda",
    "torch.zeros_like(cpu, device='cuda')": "cuda",
    "torch.as_tensor(gpu, dtype=torch.float64)": "cuda",
    "torch.autograd.grad(gpu.requires_grad_().sum(), gpu)[0]": "cuda",
    "gpu.requires_grad_().sum().backward() or gpu.grad": "cuda",
    "gpu.to(torch.float64)": "cuda",
    "gpu.to(cpu)": "cpu",
    "cpu.view_as(gpu)": "cpu",
    "torch.as_tensor(gpu, device='cpu')": "cpu",
    "torch.from_numpy(gpu.cpu().numpy())": "cpu",
    "torch.from_numpy(gpu.numpy(force=True))": "cpu",
}


def evaluate(expression):
    tensors = {"cpu": torch.eye(3), "gpu": torch.eye(3, device="cuda"), "index": torch.arange(2)}
    return eval(expression, {"torch": torch, "np": np}, tensors)


@pytest.mark.cuda
@pytest.mark.parametrize("expression", MIXED)
def test_mixed_devices_are_refused(expression):
    with pytest.raises(RuntimeError, match=r"(?i)device|cuda"):
        evaluate(expression)


@pytest.mark.cuda
@pytest.mark.parametrize("expression", ["gpu.numpy()", "gpu[0].detach().numpy()", "np.sin(gpu)"])
def test_numpy_is_refused(expression):
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        evaluate(expression)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "expression",
    ["gpu.long() @ gpu.long()", "torch.rand(2, device='cuda', generator=torch.Generator())"],
)
def test_what_only_the_cpu_can_do_is_refused(expression):
    with pytest.raises(RuntimeError, match=r"not implemented|generator"):
        evaluate(expression)


@pytest.mark.cuda
@pytest.mark.parametrize(("expression", "device"), ALLOWED.items())
def test_results_lie_where_cuda_puts_them(expression, device):
    result = evaluate(expression)
    assert result.device.type == device
    assert (result.is_cuda, result.is_cpu) == (device == "cuda", device == "cpu")


@pytest.mark.cuda
def test_a_move_copies():
    array = np.zeros(2)
    host = torch.from_numpy(array)
    moved = [host.cuda(), host.to("cuda"), torch.as_tensor(array, device="cuda")]
    array += 1
    moved[0].cpu().add_(1)
    assert host.is_cpu
    assert [tensor.tolist() for tensor in moved] == [[0, 0]] * 3


@pytest.mark.cuda
def test_other_threads_see_the_device():
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match="to numpy"):
        pool.submit(torch.Tensor.numpy, torch.ones(2).cuda()).result()


def test_two_cards_do_not_mix():
    with simulated_cuda(H100, H100), pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        torch.ones(2, device="cuda") + torch.ones(2, device="cuda:1")


@pytest.mark.cuda(triton=True)
def test_triton_takes_no_cpu_tensor():
    pytest.importorskip("triton")
    from spikecli.operators.fused import cuda, formulas

    x = torch.eye(3, dtype=torch.float64)
    with pytest.raises(ValueError, match="cpu tensor"):
        cuda.product(formulas.closed_formula(Laplace()), x, x, x[0])
