"""What the adapter assumes of Hydra's private names. A failure here names what an upgrade broke."""

import cloudpickle
import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import ConfigCompositionException
from hydra.experimental.callback import Callback
from omegaconf import OmegaConf

from spikecli.config.compose import compose
from spikecli.config.hydra_adapter import (
    HydraLoader,
    combinations,
    context_of,
    override_dirname,
    set_values,
)
from spikecli.config.loader import Loader
from spikecli.config.overrides import parse

VALUES = ["n=3", "+noise.more=[1,2]", "~rho", "++theory={alpha:2}"]


@pytest.fixture(scope="module")
def public():
    """What Hydra's public interface composes."""
    with hydra.initialize_config_module("spikecli.conf", version_base="1.3"):
        return hydra.compose("config", VALUES, return_hydra_config=True)


def without_hydra(config):
    return {key: node for key, node in OmegaConf.to_container(config).items() if key != "hydra"}


def test_the_loader_composes_without_a_global_hydra(public):
    config, _ = HydraLoader().compose_anew("config", VALUES)
    assert not GlobalHydra.instance().is_initialized()
    assert without_hydra(config) == without_hydra(public)


def test_values_can_be_set_after_the_composition(public):
    loader = HydraLoader()
    config, _ = loader.compose_anew("config", [])
    set_values(config, list(map(parse, VALUES)))
    assert without_hydra(config) == without_hydra(public)
    with pytest.raises(ConfigCompositionException, match="rh0"):
        set_values(config, [parse("rh0=1")])


def test_groups_are_told_from_keys():
    keys = "kernel", "hydra/launcher", "theory", "kernel.bandwidth"
    assert list(map(HydraLoader().has_group, keys)) == [True, True, False, False]


def test_every_file_that_is_sought_is_noted_with_its_provider(tmp_path):
    (tmp_path / "preset").mkdir()
    text = "# @package _global_\ndefaults: [{optional /local: here}]"
    (tmp_path / "preset/mine.yaml").write_text(text)
    overrides = ["preset=mine", f"hydra.searchpath=['file://{tmp_path}']"]
    _, sought = HydraLoader().compose_anew("config", overrides)
    assert sought["local/here"] is None
    assert sought["dataset/sphere"].provider == "main" != sought["preset/mine"].provider
    assert "dataset/ball" not in sought


def test_a_launchers_worker_composes_its_job_through_our_loader(monkeypatch):
    master, loader = compose([]), cloudpickle.loads(cloudpickle.dumps(Loader()))
    monkeypatch.setattr(
        "spikecli.config.loader.set_values", lambda config, values: config.update(n=len(values))
    )
    assert loader.load_sweep_config(master, ["d=2", "seed=1"]).n == 2


def test_the_dirname_of_the_overrides_is_hydras(public):
    found = override_dirname(public.hydra, list(map(parse, VALUES)))
    assert found == public.hydra.job.override_dirname


def test_a_sweep_is_every_combination_in_order():
    jobs = combinations([parse("a=range(1,3)"), parse("b=x"), parse("+c=[1,2],'p,q'")])
    assert jobs == [[f"a={a}", "b=x", f"+c={c}"] for a in (1, 2) for c in ("[1,2]", "'p,q'")]


def test_the_context_calls_the_configs_callbacks(monkeypatch):
    started = []
    monkeypatch.setattr(Callback, "on_run_start", lambda _, config: started.append(config.n))
    target = "hydra.experimental.callback.Callback"
    config, loader = compose(["n=7", f"+hydra.callbacks.mine._target_={target}"]), Loader()
    context = context_of(loader, config)
    context.callbacks.on_run_start(config=config)
    assert (started, context.config_loader) == ([7], loader)
