"""What a model's coordinates were in the user's table."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from spikecli.core.errors import SettingError
from spikecli.core.scales import units_of
from spikecli.data import Identity, LatLon, Standardize, Units

_MOST_FEATURES = 2048


class Columns(NamedTuple):
    """The C columns behind D coordinates. A category's levels are one column, and so is a place.

    Args:
        names: each column's name.
        kinds: each column's kind, as in `data.Column`, or "place".
        owners: the column that each coordinate comes from, of shape (D,).
        units: how many of the user's units make one of each coordinate's, of shape (D,).
    """

    names: list[str]
    kinds: list[str]
    owners: Tensor
    units: Tensor

    @classmethod
    def of(cls, units: Units, x: Tensor) -> Self:
        """The columns behind a model's inputs x (n, D)."""
        coding, encoder = units.table_coding, units.encoder
        names, kinds = coding.names, [str(column.kind) for column in coding.columns]
        widths, first = [span.stop - span.start for span in coding.spans], 0
        if isinstance(encoder, LatLon):
            names[:2], kinds[:2], widths[:2] = ["latlon"], ["place"], [3]
            encoder, first = encoder.rest, 3
        if sum(widths) != x.shape[1]:  # A user's own encoder makes coordinates of its own.
            return cls.plain(x.shape[1])
        sizes = torch.ones(x.shape[1], dtype=torch.float64)
        if isinstance(encoder, Standardize):
            sizes[first:] = sizes.new_tensor(encoder.scale)
        elif not isinstance(encoder, Identity):  # Nothing says how long a day is.
            kinds = ["number" if kind == "date" else kind for kind in kinds]
        return cls(names, kinds, torch.repeat_interleave(torch.tensor(widths)), sizes)

    @classmethod
    def plain(cls, count: int) -> Self:
        """So many numbers, each a column."""
        names, sizes = [f"x{i + 1}" for i in range(count)], torch.ones(count, dtype=torch.float64)
        return cls(names, ["number"] * count, torch.arange(count), sizes)

    @property
    def are_features(self) -> bool:
        """Whether pictures and prose give all the coordinates, or too many to learn a map of."""
        count = int((self.is_of("picture") | self.is_of("prose")).sum())
        return count == len(self.owners) or count > _MOST_FEATURES

    def is_of(self, kind: str) -> Tensor:
        """Which coordinates (D,) come from a column of this kind."""
        return torch.tensor([each == kind for each in self.kinds])[self.owners]

    def spreads(self, x: Tensor) -> Tensor:
        """The root of each column's total variance (C,), in the points x (n, D)."""
        totals = x.new_zeros(len(self.names))
        units = totals.scatter_reduce(0, self.owners, units_of(x), "amax")  # Squares may overflow.
        variances = ((x - x[0]) / units[self.owners]).var(dim=0, correction=0)
        return units * totals.index_add_(0, self.owners, variances).sqrt()

    def divided_by(self, scales: list[float]) -> Standardize:
        """The map that divides each column by its scale."""
        if len(scales) != len(self.names):
            allowed = f"'auto', or one number for each of the columns {', '.join(self.names)}"
            raise SettingError("kernel.scales", scales, allowed)
        each = tuple(scales[owner] for owner in self.owners.tolist())
        return Standardize((0.0,) * len(each), each)
