"""What a fit tells of who was in its training set."""

from dataclasses import dataclass

import numpy as np
import torch

from spikecli.core.columns import as_columns
from spikecli.core.result import Scalar
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Sample
from spikecli.study.case import Case, Measure
from spikecli.study.scoring import Trial
from spikecli.study.suspects import auc

# So many rows of each kind give the AUC a standard error of 0.004.
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Membership(Measure):
    """`membership_auc`: the chance that a training row has a smaller loss than a new row.

    The loss is the squared error, over all targets or classes' scores. At ½ it tells nothing, and
    at 1 it gives every training row away. `signal_membership_auc` is the signal part's. This is
    one attack, so a value of ½ does not prove a fit private.
    """

    def __call__(self, trial: Trial, case: Case) -> dict[str, Scalar]:
        rng, model = trial.data.draw.rng("membership"), trial.fit.model
        members, others = (
            sample.take(rng.permutation(len(sample))[:_MOST_ROWS])
            for sample in _alike(trial.data, case, Draw(int(rng.integers(2**63))))
        )
        names = "membership_auc", "signal_membership_auc"
        if not (len(members) and len(others)):
            return dict.fromkeys(names)
        y, splits = (
            torch.cat([members.y, others.y]),
            [model.split(s.inputs) for s in (members, others)],
        )
        parts = [split.whole for split in splits], [split.signal for split in splits]
        is_new = np.arange(len(y)) >= len(members)
        return {
            name: auc(as_columns(torch.cat(part) - y).norm(dim=1).numpy(), is_new)
            for name, part in zip(names, parts, strict=True)
        }


def _alike(data: Dataset, case: Case, fresh: Draw) -> tuple[Sample, Sample]:
    """Training rows and new rows that differ in nothing else, or the AUC would measure that too."""
    if source := case.synthetic:  # Its test rows may be shifted, and their labels are not flipped.
        new = source.replace(n=min(source.n_test, _MOST_ROWS), n_test=1).load(fresh)
        return data.train, (case.transform(new) if case.transform else new).train
    train, test = data.train, data.test
    if train.is_flipped is not None:
        train = train.take(np.flatnonzero(~train.is_flipped))
    return train, test if test.is_seen is None else test.take(np.flatnonzero(~test.is_seen))
