import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from spikecli.activations import Sine
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.storage import load_part, save_part
from spikecli.modules import ActivationLayer, Layout, ModuleModel
from spikecli.nn import SpikyReLU

X = torch.linspace(-2, 2, 40, dtype=torch.float64).view(5, 8)


@dataclass
class Config:
    scale: float


class Varied(nn.Module):
    built = 0

    def __init__(self):
        super().__init__()
        Varied.built += 1
        self.config, self.sizes, self.gate = Config(3.0), {"rows": (np.int64(2), 4)}, torch.tanh
        self.order, self.device = np.arange(8)[::-1], torch.device("cpu")
        self.for_building = lambda: None
        self.memory = nn.LSTM(4, 4, batch_first=True)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.first, self.tied = nn.Linear(8, 8), nn.Linear(8, 8)
        self.tied.weight = self.first.weight
        self.rest = nn.Sequential(nn.BatchNorm1d(8), SpikyReLU(), ActivationLayer(Sine(gamma=0.5)))
        self.register_buffer("shift", torch.randn(8), persistent=False)

    def forward(self, x):
        h = self.attend(self.memory(x.view(-1, *self.sizes["rows"]))[0]).flatten(1)
        h = self.tied(self.gate(self.first(h))) + self.shift
        h = h[:, self.order.tolist()].to(self.device)
        return self.config.scale * (h + self.rest(h))


class NeedsAFunction(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.twice = lambda h: 2 * h

    def forward(self, x):
        return self.twice(super().forward(x))


def hooked():
    layer = nn.Linear(8, 8)
    # It changes none of the values that the check at saving sees.
    layer.register_forward_hook(lambda _, __, output: output.clamp(max=100))
    return layer


def local():
    class Local(nn.Linear):
        pass

    return Local(8, 8)


def saved(module, path):
    save_part(model := ModuleModel(module, Layout((8,)), 8), path)
    return model


def test_a_module_comes_back_whole_without_its_constructor(tmp_path):
    module = Varied()
    module(X.float())  # Batch norm's statistics move.
    model, built = saved(module, tmp_path / "model.npz"), Varied.built
    loaded = load_part(tmp_path / "model.npz", ModuleModel)
    assert Varied.built == built
    assert all(map(torch.equal, loaded.split(X), model.split(X)))
    assert loaded.split(X).spike.abs().max() > 0.1
    assert loaded.module.tied.weight is loaded.module.first.weight
    assert list(loaded.module.state_dict()) == list(module.state_dict())


@pytest.mark.parametrize(
    ("make", "reason"),
    [(NeedsAFunction, "NeedsAFunction.twice"), (hooked, "_forward_hooks"), (local, "imported")],
)
def test_what_is_no_plain_data_keeps_its_weights_and_says_why(tmp_path, make, reason):
    with pytest.warns(SpikeWarning, match=reason):
        model = saved(make(), tmp_path / "model.npz")
    loaded = load_part(tmp_path / "model.npz", ModuleModel)
    with pytest.raises(InputError, match=reason):
        loaded.predict(X)
    (fresh := make()).load_state_dict(loaded.module.weights)
    assert loaded.replace(module=fresh).predict(X).equal(model.predict(X))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("torch.nn.LSTM", "builtins.print", "may not call"),
        ("torch.nn.LSTM", "collections.Counter", "no torch.nn.Module"),
        ("torch.nn.LSTM", "torch.fx.GraphModule", "only the plain layers"),
        ("torch.nn.LSTM", "torch.jit.ScriptModule", "only the plain layers"),
        ("torch.tanh", "torch.load", "damaged"),
        ("torch.tanh", "builtins.print", "damaged"),
        ("torch.nn.LSTM", "gone.Net", "--config-dir"),
    ],
)
def test_a_file_can_name_nothing_else(tmp_path, old, new, message):
    saved(Varied(), path := tmp_path / "model.npz")
    arrays = dict(np.load(path, allow_pickle=False))
    description = str(arrays["description"]).replace(json.dumps(old), json.dumps(new))
    np.savez(path, **arrays | {"description": np.array(description)})
    with pytest.raises(InputError, match=message):
        load_part(path, ModuleModel)


def test_a_module_that_this_format_first_stored_still_opens():
    """Never regenerate the file. Its values are worked out here from its weights."""
    model = load_part(Path(__file__).parents[1] / "fixtures/format1_module.npz", ModuleModel)
    weights = {name: own.double() for name, own in model.module.state_dict().items()}
    h = X.view(5, 2, 2, 2).permute(0, 3, 1, 2)
    for name in ("hidden.0", "hidden.2"):
        h = nn.functional.conv2d(h, weights[f"{name}.weight"], weights[f"{name}.bias"], 2, 1)
        h = SpikyReLU(2.0, 0.1)(h)
    h = SpikyReLU(2.0, 0.1)(h.flatten(1) @ weights["hidden.5.weight"].T + weights["hidden.5.bias"])
    expected = h @ weights["output.weight"].T + weights["output.bias"]
    torch.testing.assert_close(model.predict(X), expected, rtol=0, atol=1e-5)
