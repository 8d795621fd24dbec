"""`experiment=features`: whether training turns a network's first layer towards the target."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from spikecli.analysis.intervals import mean_interval
from spikecli.analysis.risk import score
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.data import Dataset, MultiIndex, Synthetic
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.compare import compare
from spikecli.experiments.tables import intervals_by, trial_tables
from spikecli.experiments.trials import (
    Scores,
    check_trials,
    draw_groups,
    measures_of,
    require_different,
    require_test_rows,
    variants,
)
from spikecli.methods import NetworkMethod
from spikecli.methods.network import Watcher
from spikecli.networks import Network
from spikecli.networks.movement import relative_change

_SUMMARISED = ("alignment", "first_layer_movement", "weight_movement", "kernel_movement", "epochs")


@dataclass(frozen=True)
class FeatureExperiment(Experiment):
    """`experiment=compare` for networks, whose history also follows the first layer W.

    It has W's relative movement and, for `target=multi_index`, its `alignment`: the share of ‖W‖²
    in the target's directions. `methods` maps labels to overrides.
    """

    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        varied = variants(settings, self.methods)
        for variant in varied.values():
            network_of(variant, "experiment=features")
            check_trials(variant)
        measures_of(varied)
        require_different(varied)

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        each = {label: trial_tables(list(_followed(own))) for label, own in varied.items()}
        result = compare(each, measures_of(varied))
        repeats = result.tables["repeats"]
        names = [name for name in _SUMMARISED if name in repeats]
        summary = intervals_by(repeats, ["method"], dict.fromkeys(names, mean_interval))
        shown = "alignment" if "alignment" in names else "first_layer_movement"
        means = summary.set_index("method")[shown].dropna()
        metrics: dict[str, Scalar] = {f"{label}.{shown}": mean for label, mean in means.items()}
        tables = result.tables | {"features": summary}
        return replace(result, metrics=result.metrics | metrics, tables=tables)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.features import draw_features

        return draw_features(result)


def network_of(settings: Settings, who: str) -> NetworkMethod:
    """The settings' method, which must be a network, with its history."""
    method = method_of(settings)
    if not isinstance(method, NetworkMethod):
        raise InputError(
            f"{who} trains networks: choose an activation, such as activation=relu, and leave the "
            "estimator at network."
        )
    return method.replace(history=True)


def watched(settings: Settings, method: NetworkMethod, watcher: Watcher) -> Iterator[Scores]:
    """Each repeat's scores. What the watcher measured last counts among the metrics."""
    source = source_of(settings)
    for draws in draw_groups(settings, method):
        datasets = [source.load(draw) for draw in draws]
        for data, fit in zip(datasets, method.fit_all(datasets, watcher), strict=True):
            assert fit.history is not None
            metrics, last = score(fit, data).metrics, fit.history.iloc[-1].drop("epoch")
            added = {str(name): float(value) for name, value in last.items() if name not in metrics}
            yield Scores(metrics | added, fit.history)


def _followed(settings: Settings) -> Iterator[Scores]:
    source = source_of(settings)
    target = source.target if isinstance(source, Synthetic) else None

    def first_layer(data: Dataset, initial: Network, now: Network) -> dict[str, float]:
        require_test_rows(data, "experiment=features")
        found = {"first_layer_movement": relative_change(initial.weights[0], now.weights[0]) or 0.0}
        if isinstance(target, MultiIndex):
            found["alignment"] = target.alignment(now.weights[0])
        return found

    return watched(settings, network_of(settings, "experiment=features"), first_layer)
