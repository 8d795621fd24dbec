"""The matrix, or its triangle, kept in memory, where making its entries is most of a product."""

from torch import Tensor

from spikecli.core.memory import free_bytes
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.rates import STARTUP, tile_time
from spikecli.operators.tiled import Tiled

# The rest of the free memory is left to the preconditioner, and to other programs.
_SHARE_OF_MEMORY = 0.5
# A larger matrix is kept in float32 alone.
_MOST_FLOAT64_BYTES = 2**31
# Memory in n² is not spent on a smaller gain in the time of a product. Small tiles, as of fused
# code, are also read more slowly than their nominal time says.
_LEAST_GAIN = 12


def allowance(request: Request) -> float:
    """The bytes that the kept tiles of all a kernel's terms may take together."""
    return _SHARE_OF_MEMORY * free_bytes(request.device)


def offer_from(source: Offer, request: Request) -> Offer | None:
    """To keep the tiles of another offer, as many as fit, and to make the others anew each time."""
    reading, whole = tile_time(request), (4 if request.single else 8) * request.pairs
    if request.products < 3 or source.product <= _LEAST_GAIN * reading:
        return None
    if not request.single and whole > _MOST_FLOAT64_BYTES:
        return None
    memory = min(whole, allowance(request))
    kept = memory / whole

    def build() -> Operator | None:
        operator = source.build()
        return Stored(operator, request.single, kept) if isinstance(operator, Tiled) else None

    setup = max(source.setup, STARTUP["cpu"]) + kept * source.product
    return Offer("stored", setup, kept * reading + (1 - kept) * source.product, build, memory)


class Stored(Tiled):
    """The given `share` of the source's tiles is kept. Products do not depend on that share."""

    def __init__(self, source: Tiled, is_single: bool, share: float = 1.0) -> None:
        super().__init__(source.kernel, source.request)
        self._source, self.is_single = source, is_single
        tiles = source.tiles[: round(share * len(source.tiles))]
        self.is_threaded = source.is_threaded or len(tiles) == len(source.tiles)
        made = source.map_tiles(self._make, tiles)
        self._kept = {(r.start, c.start): tile for (r, c), tile in zip(tiles, made, strict=True)}

    @property
    def size(self) -> int:
        return self._source.size

    @property
    def entry_error(self) -> float:
        return self._source.entry_error

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        kept = self._kept.get((rows.start, columns.start)) if isinstance(rows, slice) else None
        return self._make(rows, columns) if kept is None else kept

    def _make(self, rows: slice | Tensor, columns: slice) -> Tensor:
        tile = self._source.tile(rows, columns).contiguous()
        return tile.float() if self.is_single else tile
