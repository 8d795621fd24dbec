"""`experiment=features`: whether training turns a network's first layer towards the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from spikecli.config.cases import Methods
from spikecli.core.result import Result, Scalar, Summary
from spikecli.data import Dataset, MultiIndex, Source, Synthetic
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.compare import compared
from spikecli.experiments.requirements import network_of, require_different
from spikecli.methods import Fit, Method, NetworkMethod
from spikecli.networks import Network
from spikecli.networks.movement import relative_change
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Study, Trial, summarise
from spikecli.study.summary import by_method

_SUMMARISED = ("alignment", "first_layer_movement", "weight_movement", "kernel_movement", "epochs")


@dataclass(frozen=True)
class FeatureExperiment(StudyExperiment):
    """`experiment=compare` for networks, whose history also follows the first layer W.

    It has W's relative movement and, for `target=multi_index`, its `alignment`: the share of ‖W‖²
    in the target's directions. `methods` maps labels to overrides.
    """

    methods: Methods = field(default_factory=dict)

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        planned = []
        for case in cases:
            watcher = partial(_first_layer, case.synthetic)
            network = network_of(case, "experiment=features")
            planned.append(replace(case, method=Watched(network, watcher)))
        require_different(cases)
        return planned

    def analyse(self, study: Study) -> Result:
        records = study.run(last_watched)
        result, names = compared(study, records), [n for n in _SUMMARISED if n in records.table]
        summary = summarise(records.table, ["method"], names)
        metrics = result.metrics | by_method(summary.dropna(subset=names[0]), names[:1])
        return replace(result, metrics=metrics, tables=result.tables | {"features": summary})

    def summarise(self, result: Result) -> Summary:
        measure, tables = result.labels["measure"], result.tables
        table = tables["compare"].merge(tables["features"], on="method", suffixes=("", "_again"))
        main = next(name for name in _SUMMARISED if name in table)
        sentence = " ".join(extremes(table, name, ["method"]) for name in (main, measure))
        names = [measure, *_SUMMARISED[:2], *result.measured]
        return summary_of(sentence, table, names, ["method"], names)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.networks import draw_features

        return draw_features(result)


@dataclass(frozen=True)
class Watched(Method):
    """A network whose history also has what a `methods.network.Watcher` measures."""

    network: NetworkMethod
    watcher: Any

    @property
    def side_by_side(self) -> int:
        return self.network.side_by_side

    def check(self, source: Source) -> None:
        self.network.check(source)

    def fit(self, data: Dataset) -> Fit:
        return self.fit_all([data])[0]

    def fit_all(self, datasets: Sequence[Dataset]) -> list[Fit]:
        return self.network.with_history(True).fit_all(datasets, self.watcher)


def last_watched(trial: Trial, _: Case) -> dict[str, Scalar]:
    """What the watcher of a `Watched` network measured last."""
    assert trial.history is not None
    last = trial.history.iloc[-1].drop(["epoch", *trial.metrics], errors="ignore")
    return {str(name): float(value) for name, value in last.items()}


def _first_layer(
    source: Synthetic | None, _: Dataset, initial: Network, now: Network
) -> dict[str, float]:
    found = {"first_layer_movement": relative_change(initial.weights[0], now.weights[0]) or 0.0}
    if source and isinstance(source.target, MultiIndex):
        found["alignment"] = source.target.alignment(now.weights[0], source.domain)
    return found
