"""What a fit predicts for each training row when it is made without that row."""

from dataclasses import replace

import torch
from torch import Tensor

from spikecli.core.memory import largest_order
from spikecli.core.scales import units_of
from spikecli.kernels import Kernel
from spikecli.solvers.choice import AutoSolver
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES
from spikecli.solvers.filters import Ridge
from spikecli.solvers.folds import Replicates, folds, needs_folds
from spikecli.solvers.system import System
from spikecli.solvers.variances import Prior

#: Up to this many distinct inputs, each row or group is left out alone.
LEAVE_ONE_OUT_UP_TO = 8192
# A fifth of the rows changes a prediction by far more than this residual does.
_FOLD_TOL = 1e-4


def left_out_predictions(system: System, kernel: Kernel, ridge: float = 0.0) -> Tensor:
    """Each original row's prediction from the rows of all other groups, whatever their times.

    A thin spike counts as the ridge that it stands for, so these are the signal part's. They are
    exact where a dense factor serves and no group has several inputs. Otherwise each comes from
    four fifths of the groups.

    Args:
        system: the training rows.
        kernel: k, with its spike.
        ridge: what is added to the diagonal for a row of weight 1.

    Returns:
        The predictions in the system's units, of shape (n, k).

    Example:
        >>> from spikecli.kernels import Laplace
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> left_out_predictions(System.merge(x, 1 + x), Laplace()).log().round(decimals=3).tolist()
        [[-0.307], [-1.0]]
    """
    prior = Prior(system, kernel, ridge)
    kernel, ridge = prior.function, float(prior.training_noise.sum() / (1 / system.counts).sum())
    most = min(LEAVE_ONE_OUT_UP_TO, largest_order(CHOLESKY_COPIES, system.x.device))
    is_exact = len(system.x) <= most and not needs_folds(replace(system, times=None))
    if is_exact and (factor := CholeskyFactor.of(system, system.matrix(kernel), ridge)):
        replicates, inverse = Replicates.of(system), factor.inverse
        unit = units_of(system.targets)
        replicates = replicates._replace(offsets=replicates.offsets / unit)
        solved = inverse(system.root_counts[:, None] * system.targets / unit)
        residuals = replicates.residuals(
            solved, inverse.diagonal()[:, None], unit.new_tensor(ridge)
        )
        misses = unit * (residuals / replicates.weights.sqrt() - replicates.offsets)
        return (system.targets[replicates.inputs] - misses)[replicates.rows]
    predictions = torch.empty_like(system.row_targets)
    for kept, _, held, _, is_held in folds(system, every_row=True):
        model = AutoSolver(_FOLD_TOL).solve(kept, kernel, Ridge(ridge)).model(kernel, kept.x)
        predictions[is_held] = model.predict(held.x).reshape(len(held.x), -1)[held.rows]
    return predictions
