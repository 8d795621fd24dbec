"""Whatever a user has asked of torch, float32 is multiplied with all its digits."""

import threading
from contextlib import nullcontext

import pytest
import torch
from torch import backends, nn

from spikecli.activations import SpikyReLU
from spikecli.core.precision import full_precision, switched
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.methods import ModuleMethod, NetworkMethod
from spikecli.networks import GD

OWNERS = [backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv]
OWNERS += [backends.cudnn.rnn, backends.mkldnn.matmul]


def switches():
    return [owner.fp32_precision for owner in OWNERS]


def convolutional():
    layers = nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 8, 3), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 1))


@pytest.mark.cuda
@pytest.mark.parametrize("owner", [backends, backends.cuda.matmul], ids=["all", "matmul"])
@pytest.mark.parametrize(
    "method",
    [
        NetworkMethod(SpikyReLU(), GD(epochs=2), width=32, depth=3),
        ModuleMethod(convolutional, SpikyReLU(), GD(epochs=2)),
    ],
    ids=["network", "module"],
)
def test_a_fit_is_the_same_where_the_user_allows_tf32(method, owner):
    data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=9, n_test=6).load(Draw())
    square, found = torch.linspace(1, 2, 64**2, device="cuda").view(64, 64), []
    for context in (nullcontext(), switched(owner, "fp32_precision", "tf32")):
        with context:
            before, fit = switches(), method.replace(device=torch.device("cuda")).fit(data)
            values = fit.model.predict(data.x_test).tolist(), fit.details["kernel_movement"]
            found.append((values, (square @ square).tolist()))
            assert switches() == before
    assert found[0][0] == found[1][0]
    assert found[0][1] != found[1][1] or torch.cuda.get_device_properties(0).major < 8


def test_a_switch_that_inherited_its_value_still_does():
    before = switches()
    with switched(backends, "fp32_precision", "tf32"), full_precision():
        assert set(switches()) == {"ieee"}
    assert switches() == before


def test_the_last_thread_to_leave_restores_the_switches():
    before, entered, may_leave = switches(), threading.Event(), threading.Event()

    def hold():
        with full_precision():
            entered.set()
            may_leave.wait()

    with full_precision():
        (thread := threading.Thread(target=hold)).start()
        entered.wait()
    during = switches()
    may_leave.set()
    thread.join()
    assert (set(during), switches()) == ({"ieee"}, before)
