"""`kernel.scales`: a scale for each of the user's columns, which may be several coordinates."""

from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.errors import SettingError
from spikecli.data import LatLon, Standardize, Units

Scales = tuple[Positive, ...] | Literal["auto"] | None


class Columns(NamedTuple):
    """The columns' `names`, and in `owners` (D,) the column that each coordinate comes from.

    The levels of a category are one column, and so is a place on the globe.
    """

    names: list[str]
    owners: Tensor

    @classmethod
    def of(cls, units: Units, x: Tensor) -> Self:
        """The columns behind a model's inputs x (n, D)."""
        coding = units.table_coding
        names = [column.name for column in coding.columns]
        widths = [span.stop - span.start for span in coding.spans]
        if isinstance(units.encoder, LatLon):
            names[:2], widths[:2] = ["latlon"], [3]
        if sum(widths) != x.shape[1]:  # A user's own encoder makes coordinates of its own.
            names, widths = [f"x{i + 1}" for i in range(x.shape[1])], [1] * x.shape[1]
        return cls(names, torch.repeat_interleave(torch.tensor(widths)).to(x.device))

    def divided_by(self, scales: list[float]) -> Standardize:
        """The map that divides each column by its scale."""
        if len(scales) != len(self.names):
            allowed = f"'auto', or one number for each of the columns {', '.join(self.names)}"
            raise SettingError("kernel.scales", scales, allowed)
        each = tuple(scales[owner] for owner in self.owners.tolist())
        return Standardize((0.0,) * len(each), each)
