"""Figures I.15 and I.16: `experiment=grid` for two targets on the same inputs."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import pandas as pd

from spikecli.data import RoughMix, SmoothMix
from spikecli.experiments.grid import GridExperiment
from spikecli.study import Study
from spikecli.study.grid import score_grids

_TARGETS = (SmoothMix(), RoughMix())
_scores: ContextVar[dict[Hashable, list[pd.DataFrame]] | None] = ContextVar("scores", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Within this context, the first of the two figures also scores the other's target."""
    token = _scores.set({})
    try:
        yield
    finally:
        _scores.reset(token)


@dataclass(frozen=True)
class Heatmaps(GridExperiment):
    """Made together, the two figures share every kernel matrix and its factorisation."""

    def scores(self, study: Study) -> pd.DataFrame:
        first, *others = (case.synthetic and case.synthetic.target for case in study.cases)
        known = _scores.get()
        if known is None or first not in _TARGETS or any(other != first for other in others):
            return super().scores(study)
        studies = [
            replace(
                study,
                cases=[replace(c, source=c.source.replace(target=target)) for c in study.cases],
            )
            for target in _TARGETS
        ]
        key = tuple((c.source, c.method, c.draws, *c.labels.values()) for c in studies[0].cases)
        if key not in known:
            known[key] = score_grids(studies)
        return known[key][_TARGETS.index(first)]
