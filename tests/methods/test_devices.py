"""Where `device=auto` computes, on simulated cards, and whole jobs on a card against the CPU."""

import multiprocessing
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch
from joblib.externals.loky import ProcessPoolExecutor

import spikecli
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core import devices
from spikecli.core.cards import cards_in_turn, slowdown
from spikecli.core.devices import CPU, choose_device
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.hardware import use_threads
from spikecli.kernels import Laplace
from spikecli.methods import Nearest
from spikecli.methods.workloads import predicting_time
from spikecli.solvers import KernelMachine
from tests.simulated_cuda import H100, Card, simulated_cuda

A100 = Card("Simulated A100", 8, 0, 108, 40 * 2**30)
RTX_4090 = Card("Simulated RTX 4090", 8, 9, 128, 24 * 2**30)
LAPTOP = Card("Simulated GTX 1650", 7, 5, 14, 4 * 2**30)
NO_CODE = "CUDA error: no kernel image is available for execution on the device"
TOO_OLD = H100._replace(fault=f"{NO_CODE}\nCompile with `TORCH_USE_CUDA_DSA`")
SMALL = "n=12 n_test=5 rho=1"


class ChosenError(Exception):
    """Ends a fit once its device is known."""


@contextmanager
def machine(*cards, threads=2):
    """The cards' offers include Triton's, which no test here takes."""
    with simulated_cuda(*cards), use_threads(threads), pytest.MonkeyPatch.context() as patch:
        patch.setattr("spikecli.operators.fused.find_spec", lambda name: True)
        patch.setattr(
            "spikecli.core.memory.free_bytes",
            lambda device: cards[0].total_memory if device.type == "cuda" else 16 * 2**30,
        )
        yield patch


def device_of(line, *cards, threads=2):
    """The kind of device that this command's first fit takes."""
    quicker = devices._quicker

    def stop(time_on):
        raise ChosenError(quicker(time_on).type)

    with machine(*cards, threads=threads) as patch:
        patch.setattr(devices, "_quicker", stop)
        with pytest.raises(ChosenError) as chosen:
            spikecli.run("n_test=100", f"threads={threads}", *line.split())
    return str(chosen.value)


@pytest.fixture
def eager(monkeypatch):
    """A card that starts at once, and so repays a fit of some hundred points."""
    monkeypatch.setattr(devices, "CARD_STARTUP", 1e6)


@pytest.mark.parametrize(
    ("line", "card", "expected"),
    [
        ("n=1000", H100, "cpu"),
        ("d=2 n=30000 rho=auto", H100, "cpu"),
        ("d=2 n=100000 rho=theory", H100, "cpu"),
        ("d=10 n=60000 rho=1", H100, "cuda"),
        ("d=4 n=50000 kernel=relu_ntk", H100, "cuda"),
        ("d=10 n=5000 rho=1", H100, "cpu"),
        ("d=10 n=5000 rho=1 estimator=gradient_flow solver=dense", H100, "cuda"),
        ("d=10 n=5000 kernel=laplace experiment=path solver=dense", H100, "cuda"),
        ("d=10 n=10000 rho=1", H100, "cpu"),
        ("d=10 n=15000 experiment=grid", H100, "cuda"),
        ("d=10 n=15000 rho=1 solver=dense", H100, "cuda"),
        ("d=10 n=15000 rho=1 solver=dense", LAPTOP, "cpu"),
        ("d=10 n=30000 rho=1 solver=dense", H100._replace(total_memory=2**30), "cpu"),
        ("n=200 n_test=5 rho=1 solver=precise", H100, "cpu"),
        ("d=10 n=30000 activation=relu estimator=network_limit", H100, "cuda"),
        ("n=15 activation=spiky_relu", H100, "cpu"),
        ("n=1000 activation=spiky_relu", H100, "cpu"),
        ("n=1000 activation=spiky_relu estimator.depth=3 schedule=gd", H100, "cuda"),
        ("n=15 activation=spiky_relu estimator.depth=3 estimator.width=16", H100, "cpu"),
        ("n=1000 estimator=singular", H100, "cpu"),
        ("n=30000 n_test=30000 estimator=singular", H100, "cuda"),
    ],
)
def test_auto_takes_the_quicker_device(line, card, expected):
    assert device_of(line, card) == expected


def test_more_threads_keep_more_work_on_the_cpu():
    line = "d=10 n=10000 rho=1 solver=dense"
    assert [device_of(line, H100, threads=threads) for threads in (1, 16)] == ["cuda", "cpu"]


@pytest.mark.parametrize(
    ("card", "single", "double"), [(H100, 1, 1), (A100, 1.22, 2.44), (RTX_4090, 1.03, 33)]
)
def test_a_card_is_as_slow_as_its_units_are_few(card, single, double):
    with simulated_cuda(card):
        assert slowdown(torch.device("cuda")) == pytest.approx((single, double), rel=0.01, abs=0)


def test_slow_float64_enters_the_offers():
    x = torch.linspace(0, 1, 20_000 * 9, dtype=torch.float64).reshape(-1, 9).sin()
    model, times = KernelMachine(Laplace(), x, x[:, 0]), []
    for card in H100, RTX_4090:
        with machine(card):
            times.append(predicting_time(model, torch.device("cuda")))
    assert times[1] / times[0] == pytest.approx(33)


def test_a_small_job_starts_no_card(cli):
    with simulated_cuda(TOO_OLD):
        record = cli(SMALL).json("run.json")
    assert (record["device"], record["warnings"]) == ("cpu", [])


def test_auto_leaves_out_a_card_that_cannot_compute():
    for cards, expected in ([TOO_OLD], "cpu"), ([TOO_OLD, H100], "cuda:1"):
        with simulated_cuda(*cards), pytest.warns(SpikeWarning, match=f"out cuda.*{NO_CODE}$"):
            assert str(choose_device("auto")) == expected


def test_a_card_that_was_asked_for_is_refused_with_the_cause(cli, monkeypatch):
    with simulated_cuda(TOO_OLD):
        run = cli(f"{SMALL} device=cuda")
    assert run.status != 0
    assert NO_CODE in " ".join(run.err.split())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for is_built, cause in (False, "a build without CUDA"), (True, "CUDA_VISIBLE_DEVICES=''"):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda answer=is_built: answer)
        with simulated_cuda(), pytest.raises(InputError, match=cause):
            spikecli.run("device=cuda")


def test_a_card_that_computes_wrongly_is_refused(monkeypatch):
    monkeypatch.setattr(torch.linalg, "cholesky", torch.zeros_like)
    with simulated_cuda(H100), pytest.raises(InputError, match="wrong by 3"):
        choose_device(torch.device("cuda"))


@pytest.mark.slow
def test_joblibs_workers_take_the_cards_in_turn(monkeypatch):
    # Real workers give their names alone, since importing torch there would take seconds.
    with ProcessPoolExecutor(1) as one, ProcessPoolExecutor(1) as other:
        name = "__import__('multiprocessing').current_process().name"
        names = [pool.submit(eval, name).result() for pool in (one, other)]
    taken = set()
    with simulated_cuda(H100, H100):
        assert cards_in_turn()[0] == torch.device("cuda:0")
        for name in names:
            monkeypatch.setattr(multiprocessing.current_process(), "name", name)
            assert choose_device(torch.device("cuda:0")) == torch.device("cuda:0")
            assert choose_device(torch.device("cuda")) == choose_device("auto")
            taken.add(str(choose_device("auto")))
    assert taken == {"cuda:0", "cuda:1"}


@pytest.mark.slow
def test_a_run_records_where_it_computed_and_reruns_there(cli, eager):
    line = "d=10 n_test=5 rho=1 threads=1"
    sizes = "experiment=scaling experiment.sizes=[10,20,30,400] repeats=1"
    jobs = {"n=10": ("cpu", False), "n=400": ("cuda:0", False), sizes: ("cuda:0", True)}
    with simulated_cuda(H100, H100):
        for job, expected in jobs.items():
            run = cli(f"{line} {job}")
            again = cli(f"experiment=rerun source={run.path}")
            assert again.metrics["reproduced"]
            for record in run.json("run.json"), again.json("run.json"):
                assert (record["device"], record["partly_on_cpu"]) == expected
                assert (record["device_name"] == H100.name) == (record["device"] != "cpu")


def test_a_saved_model_goes_where_it_predicts_quicker(cli, monkeypatch):
    path = cli(SMALL).path
    with simulated_cuda(H100):
        assert spikecli.load(path).model.model.centres.is_cpu
        assert spikecli.load(path, "cuda").model.model.centres.is_cuda
        monkeypatch.setattr(devices, "CARD_STARTUP", 0)
        assert spikecli.load(path).model.model.centres.is_cuda


@dataclass(frozen=True)
class Own(Nearest):
    device: torch.device = CPU


def test_a_users_method_is_given_a_torch_device(monkeypatch):
    monkeypatch.setattr("spikecli.config.build.find_class", lambda name: Own)
    with simulated_cuda(H100):
        assert method_of(Settings.compose("estimator=nearest")).device == torch.device("cuda")


NETWORK = "activation=spiky_relu estimator.width=20 schedule.epochs=2"


@pytest.mark.cuda
@pytest.mark.parametrize(
    "line",
    [
        "rho=auto kernel.bandwidth=auto",
        "rho=1 solver=cg task=classify",
        "rho=1 solver=precise",
        "kernel=gaussian estimator=gradient_flow",
        "estimator=singular",
        f"{NETWORK} schedule=adam repeats=2",
        "experiment=grid experiment.rhos=[1,2] experiment.gammas=[0.01]",
        "experiment=path kernel=laplace experiment.points=3",
        "experiment=spectrum kernel=laplace",
        "experiment=robustness rho=1 experiment.radii=[0.1]",
    ],
)
@pytest.mark.slow
def test_a_job_on_the_card_gives_the_numbers_of_the_cpu(cli, line):
    cpu, card = (cli(f"n=30 n_test=10 d=3 {line} device={device}") for device in ("cpu", "cuda"))
    assert card.status == 0, card.err
    assert card.json("run.json")["device"].startswith("cuda")
    assert card.metrics.keys() == cpu.metrics.keys()
    for name, value in cpu.metrics.items():
        if isinstance(value, float) and not name.endswith("seconds"):
            assert card.metrics[name] == pytest.approx(value, rel=1e-3, abs=1e-5), name
    if (card.path / "model.npz").exists():
        x = torch.eye(4, dtype=torch.float64)
        on_card = spikecli.load(card.path, "cuda").model.predict(x)
        on_cpu = spikecli.load(cpu.path, "cpu").model.predict(x)
        torch.testing.assert_close(on_card, on_cpu, rtol=1e-3, atol=1e-5)
