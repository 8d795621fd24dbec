"""Figures I.15 and I.16: `experiment=grid` for two targets on the same inputs."""

from dataclasses import dataclass, replace

import pandas as pd

from spikecli.data import RoughMix, SmoothMix
from spikecli.experiments.grid import GridExperiment
from spikecli.paper.sharing import is_sharing, shared
from spikecli.study import Study
from spikecli.study.grid import score_grids

_TARGETS = (SmoothMix(), RoughMix())


@dataclass(frozen=True)
class Heatmaps(GridExperiment):
    """Made together, the two figures share every kernel matrix and its factorisation."""

    def scores(self, study: Study) -> pd.DataFrame:
        first, *others = (case.synthetic and case.synthetic.target for case in study.cases)
        if not (is_sharing() and first in _TARGETS and all(other == first for other in others)):
            return super().scores(study)
        studies = [
            replace(
                study,
                cases=[replace(c, source=c.source.replace(target=target)) for c in study.cases],
            )
            for target in _TARGETS
        ]
        key = tuple((c.source, c.method, c.draws, *c.labels.values()) for c in studies[0].cases)
        return shared(key, lambda: score_grids(studies))[_TARGETS.index(first)]
