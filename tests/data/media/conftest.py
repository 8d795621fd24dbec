import socket

import numpy as np
import pytest
import torch
from PIL import Image

WORDS = [
    "the",
    "a",
    "film",
    "meal",
    "was",
    "is",
    "very",
    "good",
    "fine",
    "great",
    "bad",
    "poor",
    "awful",
    "and",
    "quite",
]


@pytest.fixture(autouse=True)
def _offline_with_empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("spikecli.data.embeddings.checkpoints._named", {})
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It went online."))


@pytest.fixture
def stripes():
    """Write noisy stripes, whose direction is their class, in mixed sizes and formats."""
    rng = np.random.default_rng(0)

    def write(folder, count=12, classes=("across", "down")):
        paths = []
        for name in classes:
            (folder / name).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                side = rng.integers(14, 19)
                wave = np.sin(np.linspace(0, 20, side) + rng.uniform(0, 7))
                levels = 128 + 80 * wave + rng.normal(0, 10, (side, side))
                pixels = (levels if name == "down" else levels.T).clip(0, 255).astype(np.uint8)
                paths.append(folder / name / f"{number:02}.{'jpg' if number % 2 else 'png'}")
                Image.fromarray(pixels).convert("RGB" if number % 3 else "L").save(paths[-1])
        return paths

    return write


@pytest.fixture(scope="session")
def vision_model(tmp_path_factory):
    """Saved with a head and no pooler, as classifiers on the hub are."""
    import transformers

    folder = tmp_path_factory.mktemp("vision")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=16, patch_size=4, intermediate_size=16, **sizes)
    torch.manual_seed(0)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("text")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(tokens), intermediate_size=16, max_position_embeddings=24, **sizes
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder
