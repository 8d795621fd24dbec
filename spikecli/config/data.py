"""The source of data and the task that a job's settings describe."""

from spikecli.config.build import Keys, build, class_of
from spikecli.core.errors import InputError
from spikecli.core.parts import parameters
from spikecli.data import (
    Classification,
    Domain,
    FlipNoise,
    Noise,
    Regression,
    Source,
    Synthetic,
    Target,
    Task,
)
from spikecli.data.measured import Measured


def task_of(settings: Keys) -> Task:
    """The task that the settings name or, for task=auto, the one that the source finds."""
    return _named_task(settings) or source_of(settings).known_task


def _named_task(settings: Keys) -> Task | None:
    return build(settings, "task", Task) if settings.take("task") else None


def flips_labels(settings: Keys) -> bool:
    node = settings.read("noise")
    return bool(node) and issubclass(class_of("noise", node), FlipNoise)


def source_of(settings: Keys) -> Source:
    kind, task = class_of("dataset", settings.read("dataset")), _named_task(settings)
    flips = build(settings, "noise", FlipNoise) if flips_labels(settings) else None
    if issubclass(kind, Domain):
        domain = build(settings, "dataset", Domain, d=lambda: settings.take("d"))
        target = build(settings, "target", Target, domain=lambda: domain)
        noise = flips or build(settings, "noise", Noise)
        return Synthetic(
            domain, target, noise, settings.take("n"), settings.take("n_test"), task or Regression()
        )
    if issubclass(kind, Measured):
        return build(settings, "dataset", Source, task=lambda: task, noise=lambda: flips)
    if flips:
        raise InputError(f"noise=flip needs a file, images or a domain, and not {kind.__name__}.")
    if not isinstance(task, Classification):
        return build(settings, "dataset", Source)
    if "task" not in parameters(kind):
        raise InputError(f"{kind.__name__} has no field `task`, so it cannot give classes.")
    return build(settings, "dataset", Source, task=lambda: task)
