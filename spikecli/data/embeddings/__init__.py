"""Pictures, prose and lists of numbers as vectors: what `dataset.encoder` chooses."""

from spikecli.data.embeddings.base import Content, Embedding, Medium, Vectors
from spikecli.data.embeddings.choice import (
    PIXELS,
    Names,
    encoders_by_medium,
    fit_embedding,
    make_available,
)
from spikecli.data.embeddings.patches import Patches
from spikecli.data.embeddings.pictures import Resized
from spikecli.data.embeddings.pretrained import Pretrained

__all__ = [
    "PIXELS",
    "Content",
    "Embedding",
    "Medium",
    "Names",
    "Patches",
    "Pretrained",
    "Resized",
    "Vectors",
    "encoders_by_medium",
    "fit_embedding",
    "make_available",
]
