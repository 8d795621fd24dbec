from pathlib import Path

import pytest

from spikecli.config.settings import Settings
from spikecli.core.errors import InputError


@pytest.mark.parametrize(
    ("base", "more"),
    [
        ("", "activation=hermite"),
        ("kernel.bandwidth=2", "activation=hermite"),
        ("activation=hermite", "activation=none"),
        ("kernel=laplace", "activation=hermite"),
        ("activation=hermite estimator.width=9", "activation=relu"),
        ("estimator=network_limit", "activation=hermite"),
        ("", "dataset=digits"),
        ("dataset=digits", "activation=hermite"),
        ("dataset.path=a.csv dataset.target=y", "dataset.path=b.csv"),
        ("", "theory={alpha:2} ~kernel.bandwidth n=${oc.env:NO_SUCH_VARIABLE,7}"),
    ],
)
def test_a_variant_is_what_the_command_line_composes(base, more):
    varied = Settings.compose(*base.split()).vary(more)
    assert varied.as_written() == Settings.compose(*base.split(), *more.split()).as_written()


def test_an_estimator_that_would_ignore_the_activation_gives_way():
    varied = Settings.compose("estimator=ridge").vary("activation=relu")
    assert varied.read("estimator._target_") == "spikecli.methods.NetworkMethod"


def test_a_users_option_may_build_on_another(cli, tmp_path):
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/smooth.yaml").write_text("defaults: [matern]\nnu: 4.5")
    kernel = Settings.compose(folders=[tmp_path / "mine"]).vary("kernel=smooth").read("kernel")
    assert kernel == Settings.compose("kernel=matern", "kernel.nu=4.5").read("kernel")


def test_a_stored_run_varies_as_it_did(cli):
    record = cli("n=5 n_test=5 rho=1").json("run.json")
    spike = "kernel.spike._target_"
    assert "Gaussian" in Settings.restore(record, {}, []).vary("activation=hermite").read(spike)
    record["defaults"]["options"].clear()  # As if the kernel had been chosen.
    assert "Laplace" in Settings.restore(record, {}, []).vary("activation=hermite").read(spike)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("preset=path", "outside its group"),
        ("rho=1,2", "takes one"),
        ("~kernel.nu", "does not exist"),
    ],
)
def test_what_a_variant_cannot_take_is_refused(more, words):
    with pytest.raises(InputError, match=words):
        Settings.compose().vary(more)
