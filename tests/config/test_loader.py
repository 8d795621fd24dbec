from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf, open_dict

from spikecli.config.compose import compose
from spikecli.config.hydra_adapter import HydraLoader
from spikecli.config.loader import ORIGIN
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError


@pytest.fixture
def mine(cli, tmp_path):
    """A folder whose preset draws on a group of its own, and on a file that is in no group."""
    files = {
        "preset/mine": "# @package _global_\ndefaults: [/common, {/size: small}]",
        "common": "# @package _global_\nseed: 3",
        "size/small": "# @package _global_\nn: 5",
        "size/large": "# @package _global_\nn: 50",
    }
    for name, text in files.items():
        path = tmp_path / "mine" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "mine"


@pytest.mark.parametrize(
    "line",
    [
        "rho=1 kernel=laplace kernel.bandwidth=${rho} seed=1 seed=2",
        "kernel=laplace +kernel.nu=2 kernel.nu=3 ~kernel.bandwidth ++theory={alpha:2}",
        "activation=hermite experiment=scaling experiment.sizes=[4,8] ~launcher",
        "hydra.launcher.n_jobs=3 launcher=joblib hydra.job.env_copy=[PATH] hydra.run.dir=x",
        "hydra/launcher=submitit_local hydra.job.config.override_dirname.kv_sep=_ n=3",
        "preset=mine size=large d=2",
    ],
)
def test_a_reused_composition_is_what_hydra_composes(mine, monkeypatch, line):
    overrides = line.split()
    earlier = compose([*overrides, "n_test=7"], [mine])
    earlier.theory.constant = 99
    monkeypatch.chdir(mine)
    with hydra.initialize_config_module("spikecli.conf", version_base="1.3"):
        search_path = f"hydra.searchpath=['file://{mine}']"
        expected = hydra.compose("config", [*overrides, search_path], return_hydra_config=True)
    monkeypatch.delattr(HydraLoader, "compose_anew")  # Nothing can be composed anew.
    config = compose(overrides, [mine])
    with open_dict(config.hydra):
        del config.hydra[ORIGIN]
    # Hydra is given the folder by an override, and the loader directly.
    expected.hydra.overrides.hydra.remove(search_path)
    expected.hydra.runtime.config_sources[2].provider = "--config-dir"
    assert OmegaConf.to_yaml(config) == OmegaConf.to_yaml(expected)
    assert OmegaConf.is_struct(config)


@pytest.mark.parametrize(("name", "key"), [("common", "seed"), ("size/small", "n")])
def test_an_edited_file_is_read_again(mine, name, key):
    assert compose(["preset=mine"], [mine])[key] != 8
    (mine / f"{name}.yaml").write_text(f"# @package _global_\n{key}: 8")
    assert compose(["preset=mine"], [mine])[key] == 8


def test_a_relative_folder_is_read_from_the_working_directory(mine, monkeypatch):
    assert compose(["preset=mine"], [Path("mine")]).seed == 3
    Path("elsewhere").mkdir()
    mine.rename("elsewhere/mine")
    monkeypatch.chdir("elsewhere")
    Path("mine/common.yaml").write_text("# @package _global_\nseed: 4")
    assert compose(["preset=mine"], [Path("mine")]).seed == 4


def test_each_composition_has_its_own_timestamp():
    assert compose([]).hydra.run.dir != compose([]).hydra.run.dir


def test_a_program_keeps_its_own_hydra(tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert Settings.compose("n=3").n == 3
        assert hydra.compose("theirs").answer == 42


def test_folders_are_given_in_one_way(tmp_path):
    with pytest.raises(InputError, match="--config-dir"):
        compose([f"hydra.searchpath=['{tmp_path}']"])


def test_an_optional_file_is_found_once_it_exists(mine):
    (mine / "common.yaml").write_text("# @package _global_\ndefaults: [{optional local: here}]")
    assert compose(["preset=mine"], [mine]).seed == 0
    (mine / "local").mkdir()
    (mine / "local/here.yaml").write_text("# @package _global_\nseed: 7")
    assert compose(["preset=mine"], [mine]).seed == 7


@pytest.mark.parametrize("is_typed", [False, True])
def test_an_option_named_by_the_environment_follows_it(mine, monkeypatch, is_typed):
    overrides = ["preset=mine", "size=${oc.env:SIZE}"] if is_typed else ["preset=mine"]
    if not is_typed:
        text = "# @package _global_\ndefaults: [{/size: '${oc.env:SIZE}'}]"
        (mine / "preset/mine.yaml").write_text(text)
    for size, n in [("small", 5), ("large", 50)]:
        monkeypatch.setenv("SIZE", size)
        assert compose(overrides, [mine]).n == n


@pytest.mark.slow
def test_a_group_of_ones_own_is_swept_like_any_other(cli, mine):
    run = cli(f"--config-dir {mine} -m preset=mine size=small,large n_test=9")
    summary = run.table("summary")
    assert dict(zip(summary["size"], summary["n_train"], strict=True)) == {"small": 5, "large": 50}
    assert "no effect" not in run.err


def test_a_slip_in_a_group_of_ones_own_gets_its_options(mine):
    with pytest.raises(InputError, match=r"size/larg'.* large small"):
        compose(["preset=mine", "size=larg"], [mine])
