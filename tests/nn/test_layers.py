import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import spikecli
from spikecli import activations
from spikecli.core.errors import InputError, SettingError
from spikecli.nn import ConvNet, SpikyReLU, replace_relu, set_spike, signal_only

Z = torch.linspace(-3, 3, 601, dtype=torch.float64)


def paper(z):
    return z.relu() + 0.01 * (torch.sin(100 * z) + torch.cos(100 * z))


def plain_network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        shared = nn.ReLU(inplace=True)
        return nn.Sequential(nn.Linear(3, 8), shared, nn.Sequential(nn.Linear(8, 2), shared))


def test_the_default_is_the_papers_activation_with_its_derivative():
    z = Z.clone().requires_grad_()
    assert_close(SpikyReLU()(z), paper(z), rtol=0, atol=1e-14)
    (slope,) = torch.autograd.grad(SpikyReLU()(z).sum(), z)
    assert_close(slope, (Z > 0) + torch.cos(100 * Z) - torch.sin(100 * Z), rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("arguments", [(), (3.0, 0.02), (0.5, 1e-3, "nngp"), (0.0,)])
def test_it_has_the_very_values_of_the_commands_activation(arguments, dtype):
    z = Z.to(dtype)
    assert SpikyReLU(*arguments)(z).equal(activations.SpikyReLU(*arguments)(z))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_the_result_and_not_the_phase(dtype):
    z = torch.cat([Z, Z.new_tensor([1000])]).to(dtype)  # 100·1000 is past float16's range.
    with torch.autocast("cpu", dtype):
        found = SpikyReLU()(z)
    assert found.dtype == dtype
    assert_close(found.double(), paper(z.double()), rtol=torch.finfo(dtype).eps, atol=1e-6)


def test_whole_numbers_give_floats():
    assert_close(SpikyReLU()(torch.arange(3)), paper(torch.arange(3.0)), rtol=0, atol=1e-6)


def test_a_whole_network_gains_spikes_and_loses_them_again():
    plain, x = plain_network(), Z[:30].view(10, 3).float()
    spiky = replace_relu(copy.deepcopy(plain))
    spiky.load_state_dict(plain.state_dict(), strict=True)
    whole = paper(plain[2][0](paper(plain[0](x))))
    assert_close(spiky(x), whole, rtol=0, atol=1e-5)
    spiky[1].spike = False
    with pytest.raises(ZeroDivisionError), signal_only(spiky):
        _ = 1 / (not spiky(x).equal(plain(x)))
    assert (spiky[1].spike, spiky[2][1].spike) == (False, True)
    assert set_spike(spiky, False)(x).equal(plain(x))
    assert_close(set_spike(spiky, True)(x), whole, rtol=0, atol=1e-5)


def test_a_transformers_fused_inference_does_not_skip_the_spike():
    layer = nn.TransformerEncoderLayer(4, 2, 8, 0.0, nn.ReLU(), batch_first=True)
    x = Z[::25][:24].view(2, 3, 4).float()
    expected = replace_relu(layer, SpikyReLU(rho=100, gamma=0.1))(x)
    with torch.no_grad():
        assert_close(layer.eval()(x), expected, rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "transform",
    [
        copy.deepcopy,
        lambda layer: pickle.loads(pickle.dumps(layer)),
        lambda layer: eval(repr(layer)),
        torch.vmap,
        torch.fx.symbolic_trace,
        torch.jit.script,
        lambda layer: torch.export.export(layer, (Z,)).module(),
    ],
)
def test_torchs_transforms_keep_its_values(transform):
    layer = SpikyReLU(2.0, 0.01)
    assert_close(transform(layer)(Z), layer(Z), rtol=0, atol=1e-14)


def test_a_compiled_layer_is_one_graph_and_heeds_the_switch():
    layer = SpikyReLU()
    compiled = torch.compile(layer, backend="eager", fullgraph=True)
    assert_close(compiled(Z), paper(Z), rtol=0, atol=1e-14)
    with signal_only(compiled):
        assert compiled(Z).equal(Z.relu())


@pytest.mark.cuda
def test_it_stays_on_its_inputs_device():
    assert_close(SpikyReLU()(Z.cuda()), paper(Z).cuda(), rtol=0, atol=1e-13)


@pytest.mark.parametrize("bad", [{"rho": -1}, {"gamma": 0}, {"limit": "mf"}, {"spike": "off"}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(SettingError, match=f"^{next(iter(bad))}="):
        SpikyReLU(**bad)


def test_a_network_without_relu_layers_is_not_left_plain_in_silence():
    with pytest.raises(InputError, match=r"no torch\.nn\.ReLU"):
        replace_relu(nn.Sequential(nn.Tanh()))


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 14)])
def test_the_convolutional_network_takes_any_size(shape):
    assert ConvNet(shape, 4, 2, 3)(torch.zeros(2, *shape)).shape == (2, 4)


@pytest.mark.slow
def test_the_import_needs_nothing_but_torch():
    code = (
        "import sys, torch; before = set(sys.modules); import spikecli.nn; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(found.stdout.split()) - sys.stdlib_module_names == {"spikecli"}


def test_a_traced_network_is_not_taken_for_its_own_signal():
    traced = torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2), SpikyReLU()))
    with pytest.raises(InputError, match="no layer left to switch"), signal_only(traced):
        pass


def test_the_package_alone_reaches_the_layer(monkeypatch):
    monkeypatch.delattr(spikecli, "nn")  # As before anything has imported it.
    assert spikecli.nn.SpikyReLU is SpikyReLU
