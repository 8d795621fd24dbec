"""How much of a fitted signal each of the user's columns accounts for."""

import pandas as pd
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.progress import track
from spikecli.data import Dataset
from spikecli.geometry.points import Points
from spikecli.learning import Columns
from spikecli.operators import product_of
from spikecli.solvers import KernelMachine

# So many rows are probed: as many as keep the products of coordinates below the last number.
_FEWEST_ROWS, _MOST_ROWS, _MOST_PRODUCTS = 16, 400, 2e9


def importance_table(machine: KernelMachine, data: Dataset) -> pd.DataFrame:
    """Each `column` with its `share`, from the largest down. The shares sum to 1, or are all 0.

    A column's total effect is ½·E(f(x) − f(x′))², where x and x′ are a training row with that
    column taken from two other rows (Jansen's form of Sobol's total index). f is the signal.
    Neither point is the row itself, whose noise a short range may have memorised.
    """
    x, smooth = data.x_train.to(machine.centres), machine.kernel.smooth_part()
    assert smooth is not None
    columns, centres = Columns.of(data.units, x), Points(machine.centres)
    affordable = _MOST_PRODUCTS / (2 * len(columns.names) * machine.centres.numel())
    count = int(min(max(affordable, _FEWEST_ROWS), _MOST_ROWS))
    drawn = data.draw.rng("importances").integers(len(x), size=(3, count))
    rows, *donors = x[torch.as_tensor(drawn, device=x.device)]

    def effects(some: Tensor) -> Tensor:
        is_taken = (columns.owners == some[:, None]).to(x.device)[:, None]
        points = torch.stack([donor.where(is_taken, rows) for donor in donors])
        values = product_of(smooth, points.flatten(0, 2), centres, as_columns(machine.coefficients))
        first, second = values.cpu().unflatten(0, (2, len(some), count))
        return (first - second).flatten(1)

    pieces = torch.arange(len(columns.names)).split(max(1, 2**22 // rows.numel()))
    changes = torch.cat([effects(some) for some in track(pieces, "Importances")])
    totals = (changes / (changes.abs().max() or 1)).square().sum(dim=1)
    table = pd.DataFrame({"column": columns.names, "share": (totals / (totals.sum() or 1)).numpy()})
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)
