"""From settings to the cases of a study. Whatever an experiment fits is built here, once."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from omegaconf import OmegaConf

from spikecli.config.build import build
from spikecli.config.data import flips_labels, source_of, task_of
from spikecli.config.groups import options
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.checks import one_of
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Scalar
from spikecli.core.storage import class_name
from spikecli.data import Classification
from spikecli.methods import Method
from spikecli.study import Calibration, Case, LpRisk, Measure, Membership
from spikecli.study.case import Scaled
from spikecli.study.risks import Norm

#: `experiment.methods`: by label, the overrides that make each method from the run's settings.
Methods = dict[str, str | None]

_FOR_THE_WHOLE_CURVE = ("repeats", "threads", "experiment.")
_LP = r"l\d+(?:\.\d+)?"
_OUR_NUMBER = re.compile(rf"(?:signal_)?(?:({_LP}|sup|h1)_risk|(membership)_auc)")


def case_of(
    settings: Settings,
    labels: Mapping[str, Scalar] | None = None,
    is_measured: bool = False,
    method: Method | None = None,
) -> Case:
    """The settings' data, method and draws and, if it `is_measured`, their `measures`.

    A `method` that is given takes the place of the settings' own.
    """
    source, method = source_of(settings), method or method_of(settings)
    scaled = {
        key: Scaled(value, rule.exponent, rule.formula)
        for key, (rule, value) in settings.followed.items()
    }
    measures = measures_of(settings) if is_measured else ()
    return Case(source, method, labels or {}, measures, settings.draws(), scaled=scaled)


def measures_of(settings: Settings) -> list[Measure]:
    """Those that the key `measures` lists by name or by `_target_`, and that of `std=true`.

    One of ours that `experiment.measure` names need not be listed.
    """
    measures: list[Measure] = [Calibration(settings.take("level"))] if settings.take("std") else []
    measures += [_measure(settings, entry) for entry in settings.take("measures")]
    judged = _OUR_NUMBER.fullmatch(str(settings.read("experiment.measure")))
    # A user's own measure may give a number of the same name.
    if judged and all(isinstance(each, Calibration | Membership | Norm) for each in measures):
        measures.append(_measure(settings, judged[1] or judged[2]))
    return [measure for place, measure in enumerate(measures) if measure not in measures[:place]]


def _measure(settings: Settings, entry: Any) -> Measure:
    if isinstance(entry, str):
        files = options("measure", settings.folders)
        if entry in files:
            entry = OmegaConf.to_container(OmegaConf.load(files[entry]))
        elif re.fullmatch(_LP, entry):
            entry = {"_target_": class_name(LpRisk), "p": float(entry[1:])}
        else:
            raise SettingError("measure", entry, f"{one_of(list(files))}, or l<p> as in l1 or l2.5")
    return build(settings, "measure", Measure, entry)


def variants(settings: Settings, methods: Methods) -> dict[str, Settings]:
    """The settings of each method that is not null. Without any, the run's own are the one."""
    varied = {}
    for label, overrides in methods.items():
        try:
            if overrides is not None:
                varied[label] = settings.vary(overrides, label)
        except InputError as error:
            raise InputError(f"In experiment.methods.{label}: {error}") from error
    return varied or {"fit": settings}


def cases_of(
    settings: Settings,
    methods: Methods,
    is_measured: bool = False,
    fixed: Callable[[Settings], str] | None = None,
) -> list[Case]:
    """A case for each method.

    `fixed` gives the overrides of the keys that the experiment sets itself, so that the user's
    values of them are reported as idle.
    """
    return [
        case_of(variant.vary(fixed(variant)) if fixed else variant, {"method": label}, is_measured)
        for label, variant in variants(settings, methods).items()
    ]


def without_flips(settings: Settings) -> str:
    """The overrides for clean class labels, which an experiment then flips itself."""
    is_classified = isinstance(task_of(settings), Classification)
    choice = "" if flips_labels(settings) else "noise=flip"
    return f"{choice} noise.rate=0" if is_classified else ""


def of_networks(overrides: str) -> Callable[[Settings], str]:
    """These overrides, for settings whose estimator has a width."""
    return lambda settings: overrides if "width" in settings.read("estimator") else ""


def curves_of(
    settings: Settings, methods: Methods, dimensions: Sequence[int]
) -> Iterator[tuple[Mapping[str, Scalar], Settings]]:
    """The labels and the settings of each method in each dimension."""
    for label, variant in variants(settings, methods).items():
        for d in dimensions:
            yield {"method": label, "d": d}, variant.vary(f"d={d}")
        if not dimensions:
            yield {"method": label}, variant


def at_size(settings: Settings, n: int) -> Settings:
    """The settings for n training points. For a file, only the keys that follow n change."""
    sized = settings.vary(f"n={n}").following(n)
    for key, rule in sized.rules.items():
        if key.startswith(_FOR_THE_WHOLE_CURVE):
            allowed = "a number in experiment=scaling, where it holds for all sizes"
            raise SettingError(key, rule.text, allowed)
    return sized


def without_rows(settings: Settings, n: int) -> Settings:
    """The settings whose keys follow this n, for work that draws and solves nothing."""
    return settings.vary("n=16 n_test=1 solver=auto").following(n)
