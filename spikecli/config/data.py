"""The source of data and the task that a job's settings describe."""

import inspect
from functools import partial
from typing import Any

from spikecli.config.build import Keys, build, class_of
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import parameters
from spikecli.core.storage import class_name
from spikecli.data import (
    Classification,
    Domain,
    FlipNoise,
    Manifold,
    Noise,
    Regression,
    Source,
    Synthetic,
    Target,
    Task,
    TwoGaussians,
)
from spikecli.data.measured import Measured

_MANIFOLD_KEYS = ("ambient", "curvature", "ambient_noise")


def task_of(settings: Keys) -> Task:
    """The task that the settings name or, for task=auto, the one that the source finds."""
    return _named_task(settings) or source_of(settings).known_task


def _named_task(settings: Keys) -> Task | None:
    return build(settings, "task", Task) if settings.take("task") else None


def flips_labels(settings: Keys) -> bool:
    node = settings.read("noise")
    return bool(node) and issubclass(class_of("noise", node), FlipNoise)


def source_of(settings: Keys) -> Source:
    node, task = settings.take("dataset"), _named_task(settings)
    kind = class_of("dataset", node)
    flips = build(settings, "noise", FlipNoise) if flips_labels(settings) else None
    of_manifold = [key for key in _MANIFOLD_KEYS if key in node and key not in parameters(kind)]
    embedding = {key: node.pop(key) for key in of_manifold}
    if issubclass(kind, Domain):
        domain = build(settings, "dataset", Domain, node, d=lambda: settings.take("d"))
        return _synthetic(settings, domain, embedding, task, flips)
    if any(embedding.values()):
        raise InputError(f"dataset.ambient rotates a domain, and {kind.__name__} is none.")
    if settings.read("shift"):
        raise InputError(
            f"shift= draws synthetic test inputs, so it needs a domain, and not {kind.__name__}. A "
            "file takes other test rows as dataset.test_path."
        )
    if issubclass(kind, Measured):
        return build(settings, "dataset", Source, node, task=lambda: task, noise=lambda: flips)
    if flips:
        raise InputError(f"noise=flip needs a file, images or a domain, and not {kind.__name__}.")
    # A size that has a default keeps it, unless the option's file says otherwise.
    arguments = inspect.signature(kind).parameters
    supplies = {
        key: partial(settings.take, key)
        for key in ("n", "n_test", "d")
        if key in arguments and arguments[key].default is inspect.Parameter.empty
    }
    if not isinstance(task, Classification):
        return build(settings, "dataset", Source, node, **supplies)
    if "task" not in arguments:
        raise InputError(f"{kind.__name__} has no field `task`, so it cannot give classes.")
    return build(settings, "dataset", Source, node, task=lambda: task, **supplies)


def _synthetic(
    settings: Keys,
    base: Domain,
    embedding: dict[str, Any],
    task: Task | None,
    flips: FlipNoise | None,
) -> Synthetic:
    domain, shifted = _embedded(settings, base, embedding), _shifted(settings, base)
    test_domain = shifted and _embedded(settings, shifted, embedding)
    n, n_test = settings.take("n"), settings.take("n_test")
    if isinstance(base, TwoGaussians):
        if isinstance(task, Regression):
            raise InputError("dataset=two_gaussians has classes, so it needs task=classify.")
        return Synthetic.of_classes(domain, n, n_test, flips, test_domain)
    target = build(settings, "target", Target, domain=lambda: base)
    noise = flips or build(settings, "noise", Noise)
    return Synthetic(domain, target, noise, n, n_test, task or Regression(), test_domain)


def _embedded(settings: Keys, domain: Domain, keys: dict[str, Any]) -> Domain:
    if keys.get("ambient") is not None:
        node = {"_target_": class_name(Manifold), **keys}
        return build(settings, "dataset", Manifold, node, domain=lambda: domain)
    for key, value in keys.items():
        if value:
            allowed = "0 without dataset.ambient, which adds the directions that it needs"
            raise SettingError(f"dataset.{key}", value, allowed)
    return domain


def _shifted(settings: Keys, domain: Domain) -> Domain | None:
    """The domain of the test inputs: one made from `domain`, or another with its coordinates."""
    if not settings.take("shift"):
        return None
    coordinates = len(domain.centre)
    shifted = build(settings, "shift", Domain, domain=lambda: domain, d=lambda: coordinates)
    d = shifted.d - (len(shifted.centre) - coordinates)  # A sphere has one coordinate more.
    return shifted.replace(d=d) if 0 < d != shifted.d and "d" in shifted.arguments() else shifted
