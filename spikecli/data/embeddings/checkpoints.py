"""The files of a Hugging Face model: finding them, and telling that they are the same ones."""

import hashlib
import importlib
import re
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from spikecli.core.errors import InputError, SettingError
from spikecli.core.trust import stored_origin
from spikecli.data.embeddings.base import Medium, digest_of
from spikecli.data.names import option

ALLOWED = "pixels, patches, a model's folder, or its name on Hugging Face"

# All that is fetched or read: no code, and no pickle.
_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors", "1_Pooling/config.json")
_MARKS: dict[Medium, tuple[str, ...]] = {
    "picture": ("preprocessor_config.json", "processor_config.json"),
    "prose": ("tokenizer.json", "tokenizer_config.json", "vocab.txt"),
}
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Checkpoint(NamedTuple):
    """A model's `name` on the hub with its `revision`, or its folder's path with none."""

    name: str
    revision: str | None
    folder: Path

    @property
    def digest(self) -> str:
        """The SHA-256 of its files."""
        files = sorted(file for pattern in _FILES for file in self.folder.glob(pattern))
        stamps = ((file, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
        return _digest(tuple(stamps))

    @property
    def media(self) -> list[Medium]:
        """What it can embed."""
        return [medium for medium, names in _MARKS.items() if any(map(self._has, names))]

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file()


# What the user has named in this process, where a saved model may find its encoder.
_named: dict[Path, Checkpoint] = {}


def named(name: str, revision: str | None = None) -> Checkpoint:
    """The model that the user names. It is downloaded if need be, but not for a stored run."""
    if (found := _on_disk(name, revision)) is None:
        if Path(name).expanduser().is_dir():
            raise InputError(f"{name} holds no config.json with weights in model.safetensors.")
        if not _HUB_NAME.fullmatch(name):
            raise SettingError("dataset.encoder", name, ALLOWED)
        if stored_origin():
            raise InputError(
                f"{stored_origin()} needs the model {name}, and a stored run downloads nothing. "
                f"If you want it, fetch it with: hf download {name}"
            )
        found = _downloaded(name, revision)
    elif found.revision and found.folder not in _named and not stored_origin():
        # Another program may have fetched only some of its files.
        with library("huggingface_hub.utils").disable_progress_bars():
            found = _downloaded(name, found.revision)
    _named[found.folder] = found
    return found


def saved(name: str, revision: str | None, digest: str) -> Checkpoint:
    """The very files that a model was fitted with. Nothing is downloaded."""
    for found in filter(None, [*_named.values(), _on_disk(name, revision)]):
        if found.digest == digest:
            return found
    remedy = f"{option('encoder', name)} downloads it, or " * bool(revision)
    raise InputError(
        f"This model's encoder {name} is not on this machine, or has changed. With "
        f"experiment=predict, {remedy}dataset.encoder=<folder> says where the original is."
    )


def library(name: str) -> ModuleType:
    """A module of the extra `pretrained`."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            "A dataset.encoder other than pixels or patches is a pretrained model, which needs "
            "transformers: in the clone, pip install '.[pretrained]'"
        ) from error


def _on_disk(name: str, revision: str | None) -> Checkpoint | None:
    folder = Path(name).expanduser().absolute()
    if folder.is_dir() and not revision:
        found = Checkpoint(str(folder), None, folder)
    elif _HUB_NAME.fullmatch(name):
        hub = library("huggingface_hub")
        try:
            config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        except ValueError:  # The hub allows no such name, as a download will say.
            return None
        if not isinstance(config, str):
            return None
        found = Checkpoint(name, Path(config).parent.name, Path(config).parent)
    else:
        return None
    is_whole = (found.folder / "config.json").is_file() and (found.media or not found.revision)
    return found if is_whole and any(found.folder.glob("model*.safetensors")) else None


def _downloaded(name: str, revision: str | None) -> Checkpoint:
    hub = library("huggingface_hub")
    try:
        folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The client and the network fail in ways of their own.
        raise InputError(
            f"dataset.encoder={name} is not pixels, patches or a folder, and no such model can be "
            f"downloaded from Hugging Face: {str(error).strip().partition(chr(10))[0]}"
        ) from error
    if (found := _on_disk(name, folder.name)) is None:
        raise InputError(
            f"{name} lacks what an encoder needs: a tokenizer or a preprocessor_config.json, and "
            "weights as safetensors."
        )
    return found


@cache
def _digest(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    listing = b"".join(digest_of(file.name) + digest_of(file) for file, *_ in stamps)
    return hashlib.sha256(listing).hexdigest()
