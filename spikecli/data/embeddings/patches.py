"""Convolutional features that need no training: the images' own patches are the filters.

The recipe is that of Coates, Lee and Ng (2011), with smooth pooling, a square root, and principal
components that keep a kernel's sums short.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spikecli.core.checks import Count, NonNegative, Positive
from spikecli.core.precision import full_precision
from spikecli.core.progress import track
from spikecli.core.seeds import Draw
from spikecli.data.duplicates import distinct_rows
from spikecli.data.embeddings.base import Contents, Embedding
from spikecli.data.embeddings.pictures import LONGEST_SIDE, common_shape, stacked

_PATCH_SIDE, _FILTERS, _CELLS, _CELL_COMPONENTS, _COMPONENTS = 5, 128, 6, 48, 768
# Shares of the mean variance that are added to a patch's own, and to each whitened direction's.
_CONTRAST_FLOOR, _WHITENING_FLOOR = 0.01, 0.1
# In units of the responses' standard deviation.
_THRESHOLD = 0.25
# A component of variance v is divided by v to this power. Whitening would be 1/2.
_FLATTENING = 0.15
# The spread of the cells' mean colours, which patches lack, over that of their responses.
_COLOUR_WEIGHT = 0.2
# So many images, evenly spread, give the patches, the cells' components, and the last components.
_PATCH_IMAGES, _CELL_IMAGES, _COMPONENT_IMAGES = 300, 1000, 10_000
# The responses of a batch should stay in cache.
_BATCH_POSITIONS, _BLOCK = 3000, 64


@dataclass(frozen=True, eq=False)
class Patches(Embedding):
    """The principal components of pooled responses to whitened patches. `fit` makes one.

    Each patch p is centred, and divided by √(var p + floor). Its responses z = p·filters − offsets
    give max(z − threshold, 0) and max(−z − threshold, 0). Those are averaged in Gaussian windows
    on a grid of cells. The square roots of the averages and the cell's mean colour are projected
    within each cell, and then all cells together.

    Args:
        shape: (height, width, channels), to which other pictures are stretched.
        side: the side of a patch.
        cells: the side of the grid.
        floor: what keeps a flat patch from being magnified.
        threshold: the least response that counts.
        filters: (channels·side², f), with the whitening in them.
        offsets: (f,).
        within: the projection (2f + channels, c) of one cell.
        centre: the mean (cells²·c,) of what that gives.
        across: the projection (cells²·c, width) of all cells.

    Example:
        >>> images = np.random.default_rng(0).integers(256, size=(20, 8, 8, 1), dtype=np.uint8)
        >>> tuple(Patches.fit(images)(images[:3]).shape)
        (3, 19)
    """

    shape: tuple[Count, ...]
    side: Count
    cells: Count
    floor: Positive
    threshold: NonNegative
    filters: Tensor
    offsets: Tensor
    within: Tensor
    centre: Tensor
    across: Tensor

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.arguments().items():
            if isinstance(value, Tensor):  # A model may be loaded onto a GPU.
                object.__setattr__(self, name, value.cpu())

    @classmethod
    @full_precision()
    def fit(cls, pictures: Contents) -> Self:
        """The features of these training pictures, whose mean square length is about 1.

        Args:
            pictures: files, or arrays (height, width, channels) of bytes or floats.
        """
        shape = pictures.shape[1:] if isinstance(pictures, np.ndarray) else ()
        if len(shape) != 3 or max(shape[:2]) > LONGEST_SIDE:
            shape = common_shape(pictures)
        images = _as_images(_spread(pictures, _COMPONENT_IMAGES), shape)
        few = _as_floats(_spread(images, _PATCH_IMAGES))
        floor = _CONTRAST_FLOOR * float(few.var(correction=0)) or 1.0
        filters, offsets = _filters(_patches(few, _PATCH_SIDE, floor).flatten(0, 1))
        # Each projection is fitted to what the steps before it give.
        later = torch.empty(0)
        draft = cls(shape, _PATCH_SIDE, _CELLS, floor, _THRESHOLD, filters, offsets, *[later] * 3)
        within = _cell_projection(draft._pooled(_spread(images, _CELL_IMAGES)), shape[2])
        blocks = track(range(0, len(images), _BLOCK), "Fitting patches")
        cells = torch.cat([draft._pooled(images[at : at + _BLOCK]) @ within for at in blocks])
        centre = cells.flatten(1).mean(dim=0)
        variances, directions = _components(cells.flatten(1) - centre, _COMPONENTS)
        weights = variances**-_FLATTENING
        weights /= (variances * weights**2).sum().sqrt()
        return draft.replace(within=within, centre=centre, across=directions * weights)

    @full_precision()
    def __call__(self, contents: Contents) -> Tensor:
        images = _as_images(contents, self.shape)
        # Copies must get the very same features, and rounding depends on a batch's size.
        first, places = distinct_rows(images.reshape(len(images), -1))
        features = torch.empty(len(first), self.width)
        for start in track(range(0, len(first), _BLOCK), "Convolving"):
            rows = first[start : start + _BLOCK]
            cells = self._pooled(images[np.resize(rows, _BLOCK)]) @ self.within
            projected = (cells.flatten(1) - self.centre) @ self.across
            features[start : start + _BLOCK] = projected[: len(rows)]
        return features[places].double()

    @property
    def width(self) -> int:
        return self.across.shape[1]

    def _pooled(self, images: Contents) -> Tensor:
        """From images (m, height, width, channels) to (m, cells², 2f + channels)."""
        windows = torch.kron(*(_windows(length, self.cells) for length in self.shape[:2]))
        pooled = []
        for batch in _as_floats(images).split(1 + _BATCH_POSITIONS // windows.shape[1]):
            responses = (_patches(batch, self.side, self.floor) @ self.filters).sub_(self.offsets)
            above = windows @ (responses - self.threshold).relu_()
            below = windows @ responses.neg_().sub_(self.threshold).relu_()
            colours = windows @ batch.flatten(1, 2)
            pooled.append(torch.cat([above.sqrt_(), below.sqrt_(), colours], dim=2))
        return torch.cat(pooled)


def _spread(items: Contents, most: int) -> Contents:
    return items[:: math.ceil(len(items) / most)]


def _as_images(pictures: Contents, shape: tuple[int, ...]) -> np.ndarray:
    """An array of the right shape stays as it is, and so may have any range and any channels."""
    is_ready = isinstance(pictures, np.ndarray) and pictures.shape[1:] == shape
    return np.asarray(pictures) if is_ready else stacked(pictures, shape)


def _as_floats(images: Contents) -> Tensor:
    images = np.asarray(images)
    return torch.from_numpy(images.astype(np.float32)) / (255 if images.dtype == np.uint8 else 1)


def _patches(images: Tensor, side: int, floor: float) -> Tensor:
    """The normalised patch around each pixel: (m, height·width, channels·side²)."""
    padded = functional.pad(images.permute(0, 3, 1, 2), (side // 2,) * 4, mode="replicate")
    patches = padded.unfold(2, side, 1).unfold(3, side, 1).permute(0, 2, 3, 1, 4, 5)
    patches = patches.flatten(3).flatten(1, 2)
    patches = patches - patches.mean(dim=2, keepdim=True)
    return patches.mul_(patches.square().mean(dim=2, keepdim=True).add_(floor).rsqrt_())


def _filters(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Whitened patches, drawn by their contrast, as filters and offsets for unwhitened ones."""
    mean, contrasts = patches.mean(dim=0), patches.square().sum(dim=1).double().numpy()
    if not contrasts.any():  # Each image is of one grey.
        return torch.zeros(len(mean), _FILTERS), torch.zeros(_FILTERS)
    variances, directions = _components(patches - mean, len(mean))
    floored = variances + _WHITENING_FLOOR * variances.mean()
    whitening = directions * floored.rsqrt() @ directions.T
    drawn = Draw().rng("patches").choice(len(patches), _FILTERS, p=contrasts / contrasts.sum())
    filters = whitening @ functional.normalize((patches[drawn] - mean) @ whitening).T
    spread = (variances[:, None] * (directions.T @ filters) ** 2).sum(dim=0).mean().sqrt()
    filters /= float(spread) or 1
    return filters, mean @ filters


def _windows(length: int, cells: int) -> Tensor:
    """Weights (cells, length) that sum to 1: Gaussians of half a cell's standard deviation."""
    distances = (torch.arange(length) + 0.5) * cells / length - (torch.arange(cells)[:, None] + 0.5)
    weights = torch.softmax(-2 * distances**2, dim=1)
    return weights * (weights > 1e-6)  # Their products would be subnormal, which is slow.


def _cell_projection(pooled: Tensor, channels: int) -> Tensor:
    """The weighted principal directions (2f + channels, c) of cells (m, cells², 2f + channels)."""
    centred = (pooled - pooled.mean(dim=0)).flatten(0, 1)
    responses, colours = float(centred[:, :-channels].norm()), float(centred[:, -channels:].norm())
    weights = torch.ones(centred.shape[1])
    if responses and colours:
        weights[-channels:] = _COLOUR_WEIGHT * responses / colours
    return weights[:, None] * _components(centred * weights, _CELL_COMPONENTS)[1]


def _components(centred: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The largest variances (k,) of rows (n, D) and their directions (D, k), with 1 ≤ k ≤ most."""
    if not centred.any():  # All rows are equal, so any direction will do.
        return torch.ones(1), torch.eye(centred.shape[1], 1)
    is_wide = len(centred) < centred.shape[1]
    products = centred @ centred.T if is_wide else centred.T @ centred
    variances, directions = torch.linalg.eigh(products.double() / len(centred))
    if is_wide:
        directions = functional.normalize(centred.double().T @ directions, dim=0)
    is_real = variances > 1e-6 * variances[-1]  # The others are float32's rounding.
    count = max(1, min(most, len(centred) - 1, int(is_real.sum())))
    return variances[-count:].flip(0).float(), directions[:, -count:].flip(1).float()
