import copy
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch import nn
from torch.testing import assert_close

import spikecli
from spikecli import SpikeClassifier, activations
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Encoder, GaussianNoise, Images, Linear, Sphere, Synthetic
from spikecli.methods import ModuleMethod
from spikecli.networks import GD, SGD, Adam
from spikecli.nn import SpikyReLU, replace_relu, set_spike
from spikecli.plots.compare import draw_comparison

SPIKY = activations.SpikyReLU(2.0, 0.05)


@pytest.fixture(autouse=True)
def _fix_the_weights_of_built_modules():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def sphere(n=9, seed=0):
    return Synthetic(Sphere(2), Linear(), GaussianNoise(), n=n, n_test=6).load(Draw(seed))


def regularised(inputs, outputs):
    layers = nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5)
    return nn.Sequential(*layers, nn.LazyLinear(outputs))


def deep(first=nn.ReLU, second=nn.ReLU):
    return nn.Sequential(nn.Linear(3, 4), first(), nn.Linear(4, 4), second(), nn.Linear(4, 1))


class Functional(nn.Linear):
    def __init__(self, dropout=0.0):
        super().__init__(3, 1)
        self.unused, self.dropout = nn.ReLU(), dropout

    def forward(self, x):
        return super().forward(nn.functional.dropout(x, self.dropout).relu())


class Backwards(nn.Module):
    def __init__(self, shared=False):
        super().__init__()
        self.late, self.early, self.shared = nn.ReLU(), nn.ReLU(), shared
        self.linear = nn.Linear(3, 1)

    def forward(self, x):
        self.kept = self.linear((self.late if self.shared else self.early)(x))
        return self.late(self.kept)[:, 0]


class Ending(nn.Linear):
    def __init__(self, end):
        super().__init__(3, 1)
        self.end = end

    def forward(self, x):
        return self.end(super().forward(x))


def trained(module, activation=None, schedule=None, data=None, **more):
    method = ModuleMethod(module, activation, schedule or Adam(epochs=2), **more)
    return method.fit(data or sphere()).model.model.module


def kinds(module):
    return [type(own) for own in module.modules() if isinstance(own, nn.ReLU | SpikyReLU)]


def test_training_is_the_loop_that_a_torch_user_would_write():
    data, module = sphere(), nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU())
    module.append(nn.Linear(8, 1)).double()
    before = copy.deepcopy(module.state_dict())
    fit = ModuleMethod(module, SPIKY, Adam(0.01, 3, 4, weight_decay=0.1)).fit(data)
    assert kinds(module) == [nn.ReLU]
    assert_close(module.state_dict(), before, rtol=0, atol=0)

    replace_relu(module, SpikyReLU(2.0, 0.05))
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, weight_decay=0.1)
    rng, errors = data.draw.rng("shuffling"), []
    for _ in range(3):
        for rows in np.split(rng.permutation(9), [4]):  # The ninth row is not left alone.
            optimizer.zero_grad()
            outputs = module.train()(data.x_train[rows])[:, 0]
            nn.functional.mse_loss(outputs, data.y_train[rows]).backward()
            optimizer.step()
        errors.append((module.eval()(data.x_test)[:, 0] - data.test.y).square().mean().item())
    assert fit.history["test_mse"].tolist()[1:] == pytest.approx(errors, rel=1e-6, abs=0)
    parts = fit.model.split(data.x_test)
    assert_close(parts.whole, module(data.x_test)[:, 0], rtol=1e-6, atol=0)
    assert_close(parts.signal, set_spike(module, False)(data.x_test)[:, 0], rtol=1e-6, atol=0)
    assert fit.model.predict(data.x_test).equal(parts.whole)
    assert fit.details.items() >= {"rho": 2, "gamma": 0.05, "parameters": 57}.items()
    assert fit.details["spiky_layers"] == 1


def test_the_seed_alone_decides_and_the_global_generator_is_left_alone():
    def fitted(data, **options):
        torch.rand(1)
        before = torch.get_rng_state()
        fit = ModuleMethod(regularised, schedule=SGD(epochs=40, batch_size=9), **options).fit(data)
        assert torch.get_rng_state().equal(before)
        assert_close(fit.model.predict(data.x_train[:1]), fit.fitted[:1], rtol=0, atol=1e-6)
        return fit.fitted

    data = sphere()
    assert fitted(data).equal(fitted(data, history=False))
    other = type(data)(data.train, data.test, data.units, Draw(0, 1))
    assert not fitted(other).equal(fitted(data))


def test_the_seed_decides_the_draws_of_numpy_and_python_too():
    def drawn():
        layer = nn.Linear(3, 1)
        layer.weight.data = torch.tensor([[np.random.rand(), random.random(), 0.0]])
        return layer

    def states():
        return np.random.get_state()[2], random.getstate()

    first, _, before = trained(drawn).weight, drawn(), states()
    assert trained(drawn).weight.equal(first)
    assert states() == before


def test_a_module_may_squeeze_a_lone_row():
    ends = (torch.squeeze, torch.clone)
    squeezed, plain = (trained(Ending, None, SGD(epochs=1), options={"end": end}) for end in ends)
    assert squeezed.weight.equal(plain.weight)


def test_dropout_acts_in_training():
    module = nn.Sequential(nn.Linear(3, 4), nn.Dropout(1.0), nn.Linear(4, 1)).eval()
    moved = trained(module)
    assert moved[0].weight.equal(module[0].weight)
    assert not moved[2].bias.equal(module[2].bias)


@pytest.mark.parametrize(("schedule", "batch"), [(GD, 9), (SGD, 1)])
def test_the_automatic_rate_of_a_linear_module_is_half_its_stability_limit(schedule, batch):
    data = sphere()
    data = type(data)(data.train, data.test, data.units.replace(encoder=Scaled()))
    x = torch.cat([data.x_train, torch.ones(9, 1)], dim=1)
    curvature = torch.linalg.eigvalsh(x.T @ x / 9)[-1] if batch == 9 else 101
    details = ModuleMethod(nn.Linear, schedule=schedule(epochs=2)).fit(data).details
    assert details["lr"] == float(f"{0.5 / curvature:.2g}")
    assert (details["kernel_movement"], details["weight_movement"] > 0) == (0, True)
    with pytest.raises(NumericalError, match=f"which is {details['lr']:g} here"):
        ModuleMethod(nn.Linear, schedule=schedule(10 * details["lr"], 20)).fit(data)


class Scaled(Encoder):
    def __call__(self, inputs):
        return 10 * inputs


@pytest.mark.parametrize(
    ("module", "activation", "layers", "expected"),
    [
        (deep, None, "all", [nn.ReLU, nn.ReLU]),
        (deep, SPIKY, "all", [SpikyReLU, SpikyReLU]),
        (deep, SPIKY, "last", [nn.ReLU, SpikyReLU]),
        (Backwards, SPIKY, "last", [SpikyReLU, nn.ReLU]),
        (lambda: deep(SpikyReLU), SPIKY, "all", [SpikyReLU, nn.ReLU]),
        (lambda: deep(SpikyReLU), activations.ReLU(), "all", [nn.ReLU, nn.ReLU]),
        (lambda activation: deep(second=lambda: activation), SPIKY, "all", [nn.ReLU, SpikyReLU]),
        (lambda activation=nn.Tanh: deep(activation), SPIKY, "all", [SpikyReLU, nn.ReLU]),
        (lambda activation="ReLU": deep(getattr(nn, activation)), SPIKY, "all", [SpikyReLU] * 2),
        (lambda activation=nn.Tanh: deep(activation), None, "all", [nn.ReLU]),
    ],
)
def test_where_the_activation_goes(module, activation, layers, expected):
    found = trained(module, activation, spike_layers=layers)
    assert kinds(found) == expected
    assert all(own.gamma == 0.05 for own in found.modules() if isinstance(own, SpikyReLU))


def test_any_activation_splits_and_a_fast_sine_gets_float64():
    data = sphere()
    fit = ModuleMethod(deep, activations.Sine(gamma=1e-8), Adam(epochs=1)).fit(data)
    last = fit.model.model.module[-1]
    assert last.weight.dtype == torch.float64
    assert fit.model.split(data.x_test).signal.equal(last.bias.expand(6))
    assert trained(lambda: deep(lambda: SpikyReLU(gamma=1e-8)))[0].weight.dtype == torch.float64


@pytest.mark.parametrize(
    ("shape", "axes"), [((4, 5), None), ((4, 5, 3), (0, 3, 1, 2)), ((3, 4, 5), (0, 1, 2, 3))]
)
def test_images_reach_the_module_in_torchs_layout(tmp_path, shape, axes):
    images = np.random.default_rng(0).integers(0, 256, (6, *shape), np.uint8)
    np.savez(tmp_path / "set.npz", x=images, y=np.arange(6) % 2)
    data = Images(tmp_path / "set.npz", test_fraction=0, task=Classification()).load(Draw())
    x = torch.from_numpy(images[:, None] if axes is None else images.transpose(axes)) / 255
    model = ModuleMethod(schedule=Adam(epochs=1), options={"width": 4}).fit(data).model
    assert_close(model.predict(images).float(), model.model.module(x), rtol=0, atol=1e-6)
    assert trained(nn.Linear, data=data).in_features == images[0].size


@pytest.mark.parametrize(
    ("module", "keys", "message"),
    [
        ("resnet", {}, "estimator.module=resnet is not allowed"),
        ("nowhere.Net", {}, "cannot be imported"),
        ("torch.fx.GraphModule", {}, "is not allowed"),
        ("pathlib.Path", {}, "is not allowed"),
        (lambda: 3, {}, "must return a torch.nn.Module, not int"),
        (lambda depth: deep(), {}, "missing a required argument: 'depth'"),
        ("mlp", {"options": {"wdth": 3}}, "unexpected keyword argument 'wdth'"),
        ("mlp", {"options": {"width": 1e9}}, "estimator.options.width=.* at most 16,384"),
        (deep(), {"options": {"width": 3}}, "already built"),
        ("cnn", {}, "takes images"),
        ("cnn", {"shape": (1, 2, 2)}, "holds the 3 numbers"),
        (nn.Linear(4, 1), {}, r"fails on inputs of shape \(3, 3\)"),
        (nn.Linear(3, 2), {}, r"shape \(3, 1\).* not the shape \(3, 2\)"),
        (nn.AdaptiveAvgPool1d(1), {}, "no parameters"),
        (Functional, {"activation": SPIKY}, "no place for the run's activation"),
        (Ending(torch.detach), {}, "no gradient in training mode"),
        (Functional(dropout=0.5), {}, "training=self.training"),
        (lambda: deep(lambda: nn.BatchNorm1d(4, track_running_stats=False)), {}, "others in its"),
        (Backwards(True), {"activation": SPIKY, "spike_layers": "last"}, "`late` 2 times"),
        (deep, {"spike_layers": "last"}, "without an activation"),
        (regularised, {"schedule": SGD()}, "Raise schedule.batch_size"),
    ],
)
def test_what_cannot_work_is_refused_by_name(module, keys, message):
    with pytest.raises(InputError, match=message):
        trained(module, **keys)


@pytest.mark.parametrize(
    ("typed", "varied", "expected"),
    [
        ("estimator.module=mlp", "", (None, Adam)),
        ("activation=relu estimator=network estimator.module=mlp", "", ("ReLU", Adam)),
        ("estimator.module=mlp schedule=gd", "activation=relu", ("ReLU", GD)),
        ("activation=relu estimator.module=mlp", "activation=none", (None, Adam)),
        ("activation=relu", "estimator.module=mlp", ("ReLU", Adam)),
        ("estimator=module estimator.spike_layers=last", "estimator.module=mlp", (None, Adam)),
    ],
)
def test_the_key_chooses_the_estimator_and_its_schedule(typed, varied, expected):
    method = method_of(Settings.compose(*typed.split(), "schedule.epochs=7").vary(varied))
    activation = method.activation and type(method.activation).__name__
    assert (method.module, activation, type(method.schedule)) == ("mlp", *expected)
    assert (method.schedule.epochs, method.spike_layers == "last") == (7, "last" in typed)


@pytest.mark.filterwarnings("ignore:The fit predicts")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.slow
def test_a_users_classifier_is_trained_saved_and_used_again(cli, monkeypatch, device):
    Path("mine").mkdir()
    Path("mine/nets.py").write_text(
        "from torch import nn\n"
        "def small(in_channels, num_classes, channels):\n"
        "    return nn.Sequential(nn.Conv2d(in_channels, channels, 8), nn.BatchNorm2d(channels),\n"
        "        nn.ReLU(), nn.Dropout(0.1), nn.Flatten(), nn.Linear(channels, num_classes))\n"
    )
    monkeypatch.delitem(sys.modules, "nets", raising=False)
    data = f"dataset=digits device={device}"
    run = cli(
        f"--config-dir mine {data} dataset.n_train=40 noise=flip activation=spiky_relu gamma=0.1 "
        "estimator.module=nets.small +estimator.options.channels=32 schedule.loss=cross_entropy "
        "schedule.lr=0.05 schedule.until_train_mse=0.01"
    )
    assert run.metrics["reached_train_mse"]
    assert 0 < run.metrics["epochs"] == run.table("history")["epoch"].max() < 200
    assert run.metrics["flip_auc"] is not None
    Path("mine/nets.py").unlink()  # The layers are all torch's own.
    del sys.modules["nets"]
    again = cli(f"experiment=predict source={run.path} {data}")
    assert again.status == 0, again.err
    first, second = (own.table("predictions").set_index("index") for own in (run, again))
    scores = first.filter(like="score_")
    np.testing.assert_allclose(second.loc[first.index, scores.columns], scores, rtol=0, atol=1e-4)
    assert (first["signal_prediction"] != first["prediction"]).any()
    assert spikecli.load(run.path, device).model.model.logits.like.device.type == device


def test_scikit_learn_takes_a_module():
    x = np.random.default_rng(0).normal(size=(12, 3))
    labels = np.where(x[:, 0] > 0, "up", "down")
    classifier = SpikeClassifier(
        module=nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 2)),
        activation="spiky_relu",
        gamma=0.1,
        overrides=["schedule.lr=0.02", "schedule.until_train_mse=0.01"],
    )
    fitted = pickle.loads(pickle.dumps(clone(classifier).fit(x, labels)))
    assert fitted.predict(x).tolist() == labels.tolist()
    assert fitted.details_["parameters"] == 194
    assert fitted.predict_split(x)[1].any()


def test_the_preset_draws_the_signal_part_beside_each_spiky_network():
    small = "dataset.n_train=20 repeats=2 estimator.options.width=8 schedule.epochs=1 rho=400"
    dropped = [f"experiment.methods.{name}=null" for name in ("paper", "last")]
    result = spikecli.run(
        "preset=convolutional", *small.split(), "schedule.until_train_mse=null", *dropped
    )
    lines = draw_comparison(result)["compare"].axes[0].lines
    (signal,) = (line for line in lines if line.get_label() == "its signal part")
    expected = result.tables["compare"].set_index("method")["signal_test_error"]["all"]
    assert signal.get_xydata().tolist() == [[expected, 1 - 0.22]]


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.memory, self.last = kind(1, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.last(self.memory(x[..., None])[0][:, -1])


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_module_has_its_movement_on_a_gpu(kind):
    module, card = Recurrent(kind), torch.device("cuda")
    with pytest.raises(RuntimeError, match="only be called in training mode"):
        copy.deepcopy(module).to(card).eval()(torch.ones(2, 3, device=card)).sum().backward()
    on_cpu, on_gpu = (
        ModuleMethod(module, schedule=GD(epochs=3), device=device).fit(sphere()).details
        for device in (torch.device("cpu"), card)
    )
    assert on_gpu["kernel_movement"] == pytest.approx(on_cpu["kernel_movement"], rel=1e-2, abs=0)
    assert torch.backends.cudnn.enabled


def test_a_failed_diagnostic_does_not_cost_the_trained_model():
    class Frozen(nn.Linear):
        def forward(self, x):
            return super().forward(x) if self.training else super().forward(x).detach()

    with pytest.warns(SpikeWarning, match="kernel_movement is left empty.*RuntimeError"):
        fit = ModuleMethod(Frozen, schedule=Adam(epochs=2)).fit(sphere())
    assert fit.details["kernel_movement"] is None
    assert fit.details["weight_movement"] > 0


@pytest.mark.parametrize("name", ["os.mkdir", "torch.load", "pandas.read_pickle", "spikecli.run"])
def test_a_stored_run_may_name_no_function_of_a_library(cli, name):
    run = cli("estimator.module=mlp +estimator.options.width=4 n=5 n_test=5 schedule.epochs=1")
    record = run.path / "run.json"
    record.write_text(record.read_text().replace("mlp", name).replace('"width"', '"path"'))
    again = cli(f"experiment=rerun source={run.path}")
    assert again.status
    assert "may not call" in " ".join(again.err.split())
