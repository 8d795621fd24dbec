"""The matrix, or its triangle, kept in float32, where making its entries is most of a product."""

from torch import Tensor

from spikecli.core.memory import free_bytes
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.rates import tile_time
from spikecli.operators.tiled import Tiled

# The rest of the free memory is left to the preconditioner, and to other programs.
_SHARE_OF_MEMORY = 0.5
# Memory in n² is not spent on a smaller gain in the time of a product.
_LEAST_GAIN = 2.5


def offer_from(source: Offer, request: Request) -> Offer | None:
    """To keep the tiles of another offer, as many as fit, and to make the others anew each time."""
    reading = tile_time(request)
    if not request.single or request.products < 2 or source.product < _LEAST_GAIN * reading:
        return None
    whole = 4 * request.pairs
    memory = min(whole, _SHARE_OF_MEMORY * free_bytes(request.device))
    kept = memory / whole

    def build() -> Operator | None:
        operator = source.build()
        return Stored(operator, kept) if isinstance(operator, Tiled) else None

    setup = source.setup + kept * source.product
    return Offer("stored", setup, kept * reading + (1 - kept) * source.product, build, memory)


class Stored(Tiled):
    """The given `share` of the source's tiles is kept. Products do not depend on that share."""

    is_single = True

    def __init__(self, source: Tiled, share: float = 1.0) -> None:
        super().__init__(source.kernel, source.request)
        self._source, tiles = source, source.tiles[: round(share * len(source.tiles))]
        self.is_threaded = source.is_threaded or len(tiles) == len(source.tiles)
        made = source.map_tiles(self._make, tiles)
        self._kept = {(r.start, c.start): tile for (r, c), tile in zip(tiles, made, strict=True)}

    @property
    def size(self) -> int:
        return self._source.size

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        kept = self._kept.get((rows.start, columns.start)) if isinstance(rows, slice) else None
        return self._make(rows, columns) if kept is None else kept

    @property
    def entry_error(self) -> float:
        return self._source.entry_error

    def _make(self, rows: slice | Tensor, columns: slice) -> Tensor:
        return self._source.tile(rows, columns).float()
