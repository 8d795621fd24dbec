"""Pictures and prose as a pretrained model of transformers sees them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, NumericalError, note
from spikecli.core.precision import full_precision
from spikecli.core.progress import task
from spikecli.data.embeddings import checkpoints
from spikecli.data.embeddings.base import Contents, Embedding, digest_of
from spikecli.data.embeddings.cache import cached
from spikecli.data.embeddings.pictures import for_each, open_picture, picture_digest

# A change to how a content becomes a vector needs a new number, or old vectors would be reused.
_RECIPE = 1
# So many are prepared and stored at a time, and so many go through the model together.
_CHUNKS, _BATCH = {"picture": 16, "prose": 256}, 16
# A processor enlarges the shorter side, so a thin strip would fill the memory.
_MOST_OBLONG = 8
_DECODED_SIDE, _MOST_TOKENS = 512, 512


@dataclass(frozen=True)
class Pretrained(Embedding):
    """A pretrained model's vector for each picture or text, scaled to length 1. `fit` makes one.

    A picture gets the model's pooled output, or else its class token. A text gets the mean over
    its tokens, unless a sentence-transformers model asks for the first or the last one. The
    weights are not saved with this, and using it downloads nothing.

    Args:
        name: the model's name on Hugging Face, or its folder.
        revision: its commit on Hugging Face; None for a folder.
        digest: the SHA-256 of its files.
        medium: whether it embeds pictures or prose.
        length: the length of its vectors.

    Example:
        >>> Pretrained("facebook/dinov2-small", "ed25f3a", "…", "picture", 384).width
        384
    """

    name: str
    revision: str | None
    digest: str
    medium: Literal["picture", "prose"]
    length: Count

    @classmethod
    def fit(cls, name: str, medium: Literal["picture", "prose"], contents: Contents) -> Self:
        """The model that the user names, which is downloaded if need be."""
        found = checkpoints.named(name)
        unmeasured = cls(found.name, found.revision, found.digest, medium, 1)
        return unmeasured.replace(length=unmeasured(contents[:1]).shape[1])

    def __call__(self, contents: Contents) -> Tensor:
        is_prose, model = self.medium == "prose", f"{_RECIPE} {self.medium} {self.digest}"
        keys = list(map(digest_of, contents)) if is_prose else for_each(contents, picture_digest)
        return torch.from_numpy(cached(model, keys, partial(self._compute, contents))).double()

    @property
    def width(self) -> int:
        return self.length

    def _compute(
        self, contents: Contents, positions: list[int]
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        found = checkpoints.saved(self.name, self.revision, self.digest)
        with self._naming_faults():
            prepare, forward = _load(found.folder, self.digest, self.medium)
        if self.medium == "prose":
            positions = sorted(positions, key=lambda at: len(contents[at]))
        size = _CHUNKS[self.medium]
        with task(f"Embedding with {Path(self.name).name}", len(positions)) as advance:
            for start in range(0, len(positions), size):
                chunk = positions[start : start + size]
                with self._naming_faults():
                    vectors = _unit_vectors([prepare(contents[at]) for at in chunk], forward)
                if not np.isfinite(vectors).all():
                    raise NumericalError(f"The encoder {self.name} gives NaN or infinity.")
                yield chunk, vectors
                advance(len(chunk))

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # Each architecture fails in ways of its own.
            reason = " ".join(str(error).split())
            if "trust_remote_code" in reason:
                reason = "it needs code of its own, and none is run."
            raise InputError(f"{self.name} cannot be used as an encoder: {reason}") from error


Prepare = Callable[[Any], dict[str, Tensor]]
Forward = Callable[[dict[str, Tensor]], Tensor]


@full_precision()
@torch.no_grad()
def _unit_vectors(inputs: list[dict[str, Tensor]], forward: Forward) -> np.ndarray:
    """Only inputs of one shape share a batch, so there is no padding to influence a vector."""
    alike, vectors = defaultdict(list), dict[int, Tensor]()
    for at, tensors in enumerate(inputs):
        alike[tuple(tensor.shape for tensor in tensors.values())].append(at)
    for group in alike.values():
        for start in range(0, len(group), _BATCH):
            some = group[start : start + _BATCH]
            batch = {name: torch.cat([inputs[at][name] for at in some]) for name in inputs[some[0]]}
            vectors |= dict(zip(some, forward(batch), strict=True))
    ordered = torch.stack([vectors[at] for at in range(len(inputs))])
    return torch.nn.functional.normalize(ordered).numpy()


@lru_cache(maxsize=2)
def _load(folder: Path, digest: str, medium: str) -> tuple[Prepare, Forward]:
    """From one content to the model's inputs, and from a batch of those to vectors."""
    transformers = checkpoints.library("transformers")
    options = {"local_files_only": True, "trust_remote_code": False}
    with _quiet(transformers.logging):
        # A config.json could otherwise name an attention kernel that is fetched from the hub.
        model, report = transformers.AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
            **options,
        )
        kind = "AutoImageProcessor" if medium == "picture" else "AutoTokenizer"
        backend = {"backend": "pil"} if medium == "picture" else {}
        processor = getattr(transformers, kind).from_pretrained(folder, **options, **backend)
    # transformers fills in missing weights at random.
    missing = {name for name in report["missing_keys"] if "mask_token" not in name}
    if lacking := sorted(name for name in missing if "pooler" not in name):
        raise ValueError(f"it lacks weights, such as {lacking[0]}.")
    if medium == "picture":
        return partial(_picture_inputs, processor), partial(_picture_vectors, model, not missing)
    limits = [processor.model_max_length, _MOST_TOKENS]
    limits += [_settings(folder / "sentence_bert_config.json").get("max_seq_length")]
    limits += [getattr(model.config.get_text_config(), "max_position_embeddings", None)]
    pooling = _settings(folder / "1_Pooling" / "config.json")
    limit = min(limit for limit in limits if limit and limit > 0)
    return partial(_text_inputs, processor, limit), partial(_text_vectors, model, pooling)


def _picture_inputs(processor: Any, picture: Any) -> dict[str, Tensor]:
    image = open_picture(picture, _DECODED_SIDE).convert("RGB")
    image = image.resize([min(side, _MOST_OBLONG * min(image.size)) for side in image.size])
    planes = np.asarray(image).transpose(2, 0, 1)
    return dict(processor(planes, input_data_format="channels_first", return_tensors="pt"))


def _picture_vectors(model: Any, has_pooler: bool, batch: dict[str, Tensor]) -> Tensor:
    output = getattr(model, "get_image_features", model)(**batch)
    if has_pooler and output.get("pooler_output") is not None:
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def _text_inputs(tokenizer: Any, limit: int, text: str) -> dict[str, Tensor]:
    inputs = dict(tokenizer(text, truncation=True, max_length=limit, return_tensors="pt"))
    if inputs["input_ids"].shape[1] == limit:
        note(f"The encoder reads only the first {limit} tokens of a long text.")
    return inputs


def _text_vectors(model: Any, pooling: dict[str, Any], batch: dict[str, Tensor]) -> Tensor:
    if hasattr(model, "get_text_features"):  # A model of both media, such as CLIP.
        return model.get_text_features(**batch).pooler_output
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    states = encoder(**batch).last_hidden_state
    if pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls":
        return states[:, 0]
    if pooling.get("pooling_mode_lasttoken") or pooling.get("pooling_mode") == "lasttoken":
        return states[:, -1]
    return states.mean(dim=1)


def _settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Without transformers' own progress bar, and its report on the weights of unused heads."""
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
