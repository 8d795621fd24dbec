"""Figures I.15 and I.16: `experiment=grid` for two targets on the same inputs."""

from dataclasses import dataclass

import pandas as pd

from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.experiments.grid import GridExperiment, score_sources
from spikecli.paper.sharing import is_sharing, shared

_TARGETS = ("smooth_mix", "rough_mix")


@dataclass(frozen=True)
class Heatmaps(GridExperiment):
    """Made together, the two figures share every kernel matrix and its factorisation."""

    def scores(self, settings: Settings) -> pd.DataFrame:
        if not is_sharing():
            return super().scores(settings)
        sources = tuple(source_of(settings.vary(f"target={name}")) for name in _TARGETS)
        own, axes = source_of(settings), self.axes(settings)
        if own not in sources:
            return super().scores(settings)
        key = (sources, method_of(settings), axes, tuple(settings.draws()))
        return shared(key, lambda: score_sources(settings, axes, sources))[sources.index(own)]
