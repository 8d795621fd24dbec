import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import spikecli
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Digits, Pretrained
from spikecli.data.embeddings import checkpoints, pretrained
from spikecli.data.embeddings.cache import cached

TEXTS = ["the film was good", "bad", "a meal is quite awful", "the meal was poor", "good " * 99]


@pytest.fixture
def embedded(monkeypatch):
    """How many contents each chunk has sent through a model."""
    counts, original = [], pretrained._unit_vectors

    def counting(inputs, forward):
        counts.append(len(inputs))
        return original(inputs, forward)

    monkeypatch.setattr(pretrained, "_unit_vectors", counting)
    return counts


def forget():
    """As on another machine, or another day."""
    checkpoints._named.clear()
    shutil.rmtree("cache")


def unit(vectors):
    return (vectors / vectors.norm(dim=1, keepdim=True)).detach()


@pytest.mark.slow
def test_a_text_is_the_mean_of_its_tokens_or_what_the_model_asks_for(text_model, tmp_path):
    from transformers import BertModel, BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(text_model)
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=24, return_tensors="pt")
    states = BertModel.from_pretrained(text_model)(**batch).last_hidden_state
    sums = (states * batch["attention_mask"][..., None]).sum(dim=1)
    found = Pretrained.fit(str(text_model), "prose", TEXTS)(TEXTS)
    np.testing.assert_allclose(found, unit(sums), rtol=0, atol=1e-6)

    other = shutil.copytree(text_model, tmp_path / "other")
    (other / "1_Pooling").mkdir()
    (other / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    found = Pretrained.fit(str(other), "prose", TEXTS)(TEXTS)
    np.testing.assert_allclose(found, unit(states[:, 0]), rtol=0, atol=1e-6)


def test_a_picture_is_its_class_token_where_no_pooler_was_trained(vision_model):
    from transformers import ViTForImageClassification

    images = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
    model = ViTForImageClassification.from_pretrained(vision_model).vit
    states = model(torch.tensor(images).permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state
    own = Pretrained.fit(str(vision_model), "picture", images)
    np.testing.assert_allclose(own(images), unit(states[:, 0]), rtol=0, atol=1e-6)
    assert own([images[0, :3, :1], np.zeros((1, 9000))]).shape == (2, 16)


@pytest.mark.slow
def test_a_sweep_embeds_each_content_once(cli, stripes, vision_model, embedded):
    paths = stripes(Path("set"), 5)
    line = f"dataset.path=set dataset.encoder={vision_model} dataset.test_fraction=0.2"
    assert cli(f"-m {line} rho=1,2 seed=0,1").status == 0
    assert sum(embedded) == 10
    paths[0].rename(paths[0].with_name("renamed.png"))
    Image.new("L", (9, 9), 7).save(paths[1])
    assert cli(f"{line} rho=1").status == 0
    assert sum(embedded) == 11


def test_arrays_are_embedded_only_as_far_as_they_are_used(vision_model, embedded):
    source = Digits(encoder=str(vision_model), n_train=20, n_test=10, task=Classification())
    data = source.load(Draw())
    assert (data.x_train.shape, data.x_test.shape, sum(embedded)) == ((20, 16), (10, 16), 30)


def test_parallel_jobs_wait_for_the_first():
    asked = []

    def compute(positions):
        asked.extend(positions)
        time.sleep(0.05)
        yield positions, np.array(positions)[:, None] + 0.5

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: cached("model", [b"a", b"b"], compute), range(4)))
    assert asked == [0, 1]
    assert all(vectors.tolist() == [[0.5], [1.5]] for vectors in found)


def test_a_stopped_job_keeps_its_batches_and_a_damaged_cache_is_named(tmp_path):
    def compute(positions):
        yield positions[:1], np.ones((1, 2))
        if positions[1:]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("model", [b"a", b"b"], compute)
    assert cached("model", [b"a", b"b"], compute).shape == (2, 2)
    (file,) = tmp_path.rglob("*.sqlite")
    file.write_text("no database" * 20)
    with pytest.raises(InputError, match=f"{file.name}, cannot be used.*Delete it"):
        cached("model", [b"a"], compute)


@pytest.mark.slow
def test_a_saved_model_takes_only_the_weights_that_it_had(cli, stripes, vision_model):
    shutil.copytree(vision_model, "encoder")
    stripes(Path("set"), 5)
    new = stripes(Path("new"), 2)
    fit = cli("dataset.path=set dataset.encoder=encoder rho=1")
    model = spikecli.load(fit.path).model
    expected = model.predict(new)
    arrays = [np.asarray(Image.open(path)) for path in new]
    np.testing.assert_allclose(model.predict(arrays), expected, rtol=0, atol=1e-5)
    forget()
    shutil.copytree("encoder", "moved")
    with Path("encoder/model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(bytes(4))
    line = f"experiment=predict source={fit.path} dataset.path=new"
    assert "has changed" in cli(line).err
    assert "not fitted with the encoder" in cli(f"{line} dataset.encoder=encoder").err
    table = cli(f"{line} dataset.encoder=moved").table("predictions")
    np.testing.assert_allclose(table[["score_across", "score_down"]], expected, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_only_a_name_that_the_user_types_is_downloaded(cli, stripes, vision_model, monkeypatch):
    downloads = []

    def download(name, revision, allow_patterns):
        downloads.append((name, revision))
        home = Path("hub/models--some--model").absolute()
        (home / "refs").mkdir(parents=True, exist_ok=True)
        (home / "refs" / "main").write_text("a" * 40)
        return shutil.copytree(vision_model, home / "snapshots" / ("a" * 40), dirs_exist_ok=True)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    stripes(Path("set"), 5)
    fit = cli("dataset.path=set dataset.encoder=some/model rho=1 repeats=2")
    assert cli(f"experiment=rerun source={fit.path}").metrics["reproduced"]
    forget()
    shutil.rmtree("hub")
    assert spikecli.load(fit.path).model.units.coding.columns[0].embedding.name == "some/model"
    assert cli(f"experiment=report source={fit.path}").status == 0
    assert "downloads nothing" in cli(f"experiment=rerun source={fit.path}").err
    line = f"experiment=predict source={fit.path} dataset.path=set"
    assert "dataset.encoder=" in cli(line).err
    assert downloads == [("some/model", None)]
    assert cli(f"{line} dataset.encoder=some/model").metrics["rows"] == 10
    assert downloads[1:] == [("some/model", "a" * 40)]
    forget()
    # The hub's cache may hold only what another program needed.
    assert cli("dataset.path=set dataset.encoder=some/model rho=1").status == 0
    assert downloads[2:] == [("some/model", "a" * 40)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}},
            "needs code of its own",
        ),
        ({"num_hidden_layers": 2}, "lacks weights"),
        ({"hidden_size": 8}, "cannot be used as an encoder"),
    ],
)
def test_a_model_that_is_not_all_there_is_refused(text_model, tmp_path, change, message):
    folder = shutil.copytree(text_model, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=message):
        Pretrained.fit(str(folder), "prose", TEXTS)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_encoder_of_pictures_is_refused(cli, text_model, monkeypatch):
    line = "dataset=digits dataset.encoder="
    assert "an encoder of pictures" in cli(f"{line}{text_model}").err
    assert "a model's folder" in cli(f"{line}./absent").err
    pickled = shutil.copytree(text_model, Path("pickled"))
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    assert "safetensors" in cli(f"{line}pickled").err
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "'.[pretrained]'" in cli(f"{line}some/model").err
