"""From the names in `dataset.encoder` to embeddings."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from spikecli.core.errors import InputError, SettingError
from spikecli.data.embeddings import checkpoints
from spikecli.data.embeddings.base import Contents, Embedding, Medium
from spikecli.data.embeddings.patches import Patches
from spikecli.data.embeddings.pictures import Resized, common_shape
from spikecli.data.embeddings.pretrained import Pretrained

PIXELS, _PATCHES = "pixels", "patches"

Names = str | tuple[str, ...] | None


def encoders_by_medium(encoder: Names) -> dict[Medium, str]:
    """Which of the names embeds pictures, and which prose."""
    found: dict[Medium, str] = {}
    for name in _each(encoder):
        media = _media_of(name)
        if found.keys() >= set(media):
            allowed = "at most one encoder of pictures and one of prose"
            raise SettingError("dataset.encoder", list(_each(encoder)), allowed)
        found = dict.fromkeys(media, name) | found
    return found


def fit_embedding(name: str, medium: Literal["picture", "prose"], contents: Contents) -> Embedding:
    """The embedding of this name, for these training pictures or texts."""
    if name == PIXELS:
        return Resized(common_shape(contents))
    if name == _PATCHES:
        return Patches.fit(contents)
    return Pretrained.fit(name, medium, contents)


def make_available(encoder: Names, embeddings: Iterable[Embedding | None]) -> None:
    """Find or download the models that the user names for a saved model's embeddings."""
    needed = [one for one in embeddings if isinstance(one, Pretrained)]
    for name in set(_each(encoder)) - {PIXELS, _PATCHES}:
        revision = next((one.revision for one in needed if one.name == name), None)
        if not needed or checkpoints.named(name, revision).digest not in [n.digest for n in needed]:
            raise InputError(f"The model was not fitted with the encoder {name}. Leave that out.")


def _media_of(name: str) -> list[Medium]:
    if name in (PIXELS, _PATCHES):
        return ["picture"]
    # A typing error is no wish for a download.
    if get_close_matches(name, (PIXELS, _PATCHES), cutoff=0.8) and not Path(name).is_dir():
        raise SettingError("dataset.encoder", name, checkpoints.ALLOWED)
    if not (media := checkpoints.named(name).media):
        raise InputError(f"{name} holds neither a tokenizer nor a preprocessor_config.json.")
    return media


def _each(encoder: Names) -> tuple[str, ...]:
    return (encoder,) if isinstance(encoder, str) else encoder or ()
