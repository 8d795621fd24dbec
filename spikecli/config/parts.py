"""The data, kernel, activation and method that a job's settings describe."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast, get_args

from spikecli.activations import Activation, RandomFeatures
from spikecli.config.build import build, class_of
from spikecli.config.groups import kernel_for
from spikecli.config.settings import Settings
from spikecli.core.checks import BandwidthRule, Height, Positive, Width, conform
from spikecli.core.errors import InputError, SettingError, SpikeWarning
from spikecli.core.parts import Part, parameters
from spikecli.core.seeds import Draw
from spikecli.core.storage import class_name, find_class
from spikecli.data import (
    Classification,
    Domain,
    FlipNoise,
    Noise,
    Regression,
    Sobolev,
    Source,
    Synthetic,
    Target,
    Task,
)
from spikecli.data.measured import Measured
from spikecli.kernels import Kernel
from spikecli.methods import (
    KernelMethod,
    Method,
    ModuleMethod,
    NetworkLimit,
    NetworkMethod,
    Singular,
)
from spikecli.methods.kernel import has_bandwidth, spiky_smooth
from spikecli.methods.scales import Scales
from spikecli.methods.theory import TheoryActivation
from spikecli.solvers import Filter, Ridgeless, Solver, Theory

# What `auto` means for an activation: the paper's values.
ACTIVATION_RHO, ACTIVATION_GAMMA = 1.0, 1 / 5000
# These take device="auto". A user's method is given a torch device.
_CHOOSING_A_DEVICE = (ModuleMethod, NetworkLimit, NetworkMethod, Singular)


class KernelParts(NamedTuple):
    smooth: Kernel
    spike: Kernel | None
    bandwidth_rule: BandwidthRule | None


def task_of(settings: Settings) -> Task:
    """The task that the settings name or, for task=auto, the one that the source finds."""
    return _named_task(settings) or source_of(settings).known_task


def _named_task(settings: Settings) -> Task | None:
    return build(settings, "task", Task) if settings.read("task") else None


def flips_labels(settings: Settings) -> bool:
    node = settings.peek("noise")
    return bool(node) and issubclass(class_of("noise", node), FlipNoise)


def source_of(settings: Settings) -> Source:
    kind, task = class_of("dataset", settings.peek("dataset")), _named_task(settings)
    flips = build(settings, "noise", FlipNoise) if flips_labels(settings) else None
    if issubclass(kind, Domain):
        domain = build(settings, "dataset", Domain, d=lambda: settings.d)
        target = build(settings, "target", Target, domain=lambda: domain)
        noise = flips or build(settings, "noise", Noise)
        return Synthetic(domain, target, noise, settings.n, settings.n_test, task or Regression())
    if issubclass(kind, Measured):
        return build(settings, "dataset", Source, task=lambda: task, noise=lambda: flips)
    if flips:
        raise InputError(f"noise=flip needs a file, images or a domain, and not {kind.__name__}.")
    if not isinstance(task, Classification):
        return build(settings, "dataset", Source)
    if "task" not in parameters(kind):
        raise InputError(f"{kind.__name__} has no field `task`, so it cannot give classes.")
    return build(settings, "dataset", Source, task=lambda: task)


def training_rows(settings: Settings, counted: dict[str, int]) -> int:
    """The n that keys follow. Unless the settings tell it, the first draw's rows are counted.

    `counted` keeps the counts, so that variants on the same rows do not read them again.
    """
    if issubclass(class_of("dataset", {"_target_": settings.peek("dataset._target_")}), Domain):
        return settings.n
    for key, rule in settings.rules.items():
        if key.startswith("dataset.") and key != "dataset.n_test":
            allowed = "a number: n is the number of these rows, so their keys cannot follow it"
            raise SettingError(key, rule.text, allowed)
    # Neither of these changes the training rows, and either may follow n.
    without_rules = "noise=gaussian" + " dataset.n_test=null" * ("dataset.n_test" in settings.rules)
    stock = settings.vary(without_rules).following(1)
    source = source_of(stock)
    if isinstance(source, Measured) and source.n_train:
        return source.n_train
    seed = settings.peek("seed")
    if (name := repr([stock.peek("dataset"), stock.peek("task"), seed])) not in counted:
        with warnings.catch_warnings(action="ignore", category=SpikeWarning):  # The fit gives them.
            counted[name] = len(source.load(Draw(int(seed))).train)
    return counted[name]


def method_of(settings: Settings) -> Method:
    kind = class_of("estimator", settings.peek("estimator"))
    if issubclass(kind, Filter):
        return _kernel_method(settings)
    # A network only keeps its solver for its limit, and whoever asks for that reads the key.
    look = settings.peek if kind is NetworkMethod else settings.read
    is_as_written = issubclass(kind, ModuleMethod) and not settings.peek("activation")
    return build(
        settings,
        "estimator",
        Method,
        activation=lambda: None if is_as_written else activation_of(settings),
        schedule=lambda: build(settings, "schedule", Part),
        solver=lambda: build(settings, "solver", Solver, look("solver")),
        device=lambda: settings.asked_device if kind in _CHOOSING_A_DEVICE else settings.device,
    )


def activation_of(settings: Settings) -> Activation:
    if not settings.peek("activation"):
        raise InputError(
            "This run needs an activation: add activation=relu, spiky_relu or hermite."
        )
    by_theory: dict[Any, None] = {}

    def number(key: str) -> float:
        """The paper's value stands in for the theory's, which a method sets once it knows n."""
        if (value := getattr(settings, key)) == "theory":
            by_theory[key] = None
        automatic = ACTIVATION_RHO if key == "rho" else ACTIVATION_GAMMA
        return automatic if value in ("auto", "theory") else value

    activation = build(
        settings,
        "activation",
        Activation,
        rho=lambda: number("rho"),
        gamma=lambda: number("gamma"),
        kernel=lambda: _inducing_kernel(settings, number),
        seed=lambda: settings.seed,
    )
    if not by_theory:
        return activation
    return TheoryActivation(activation, tuple(by_theory), theory_of(settings))


def theory_of(settings: Settings) -> Theory:
    node = {"_target_": class_name(Theory), **settings.read("theory")}
    return build(settings, "theory", Theory, node, target_order=lambda: _target_order(settings))


def _target_order(settings: Settings) -> float | None:
    kinds = {group: settings.peek(f"{group}._target_") for group in ("dataset", "target")}
    if kinds["target"] != class_name(Sobolev) or not issubclass(
        find_class(kinds["dataset"]), Domain
    ):
        return None
    return build(settings, "target", Sobolev).smoothness


def kernel_parts_of(settings: Settings) -> KernelParts:
    """The smooth kernel and the spike, the latter before it gets its height and bandwidth."""
    node: dict[str, Any] = settings.read("kernel") or {}
    own_spike, chosen_spike = node.pop("spike", None), settings.read("spike")
    if not _has_own_scales(node):
        node.pop("scales", None)
    rule = node["bandwidth"] if node.get("bandwidth") in get_args(BandwidthRule) else None
    if rule:
        node["bandwidth"] = 1.0
    elif "bandwidth" in node:
        conform("kernel.bandwidth", node["bandwidth"], Positive | BandwidthRule)
    takes_activation = issubclass(class_of("kernel", node), RandomFeatures)
    has_activation = takes_activation and settings.read("activation")
    supplies = {"activation": lambda: _feature_activation(settings)} if has_activation else {}
    smooth = build(settings, "kernel", Kernel, node, **supplies)
    key, spike_node = ("spike", chosen_spike) if chosen_spike else ("kernel.spike", own_spike)
    if not spike_node or not spike_node.get("_target_"):
        return KernelParts(smooth, None, rule)
    if "bandwidth" in spike_node:
        raise SettingError(f"{key}.bandwidth", spike_node["bandwidth"], "given as gamma instead")
    spike = build(settings, key, Kernel, spike_node, bandwidth=lambda: 1.0)
    return KernelParts(smooth, spike, rule)


def scales_of(settings: Settings) -> Scales:
    node = settings.read("kernel") or {}
    scales = None if _has_own_scales(node) else node.get("scales")
    return cast(Scales, conform("kernel.scales", scales, Scales))


def _has_own_scales(node: dict[str, Any]) -> bool:
    """Whether a user's kernel has an argument of that name, which is then its own business."""
    return "scales" in parameters(class_of("kernel", node))


def _kernel_method(settings: Settings) -> KernelMethod:
    smooth, spike, bandwidth_rule = kernel_parts_of(settings)
    node = settings.read("estimator")
    follows_rho = settings.as_written()["estimator"].get("ridge") == "${rho}"
    is_chosen = node.get("ridge") in ("auto", "theory")
    rho_is_ridge = follows_rho or is_chosen
    if rho_is_ridge and class_of("estimator", node) is not Ridgeless:
        node["ridge"] = 0.0  # The method sets it, once rho is known.
    rho: Height = "auto"
    if spike is not None or follows_rho:
        _require_rho_unused(smooth)
        rho = settings.rho
    elif is_chosen:
        rho = settings.peek("estimator.ridge")
    gamma: Width = settings.gamma if spike is not None and has_bandwidth(spike) else "auto"
    return KernelMethod(
        smooth,
        spike,
        rho,
        gamma,
        estimator=build(settings, "estimator", Filter, node),
        rho_is_ridge=rho_is_ridge,
        tune_bandwidth=bandwidth_rule == "auto",
        median_bandwidth=bandwidth_rule == "median",
        adapt_bandwidth=bandwidth_rule == "adaptive",
        scales=scales_of(settings),
        solver=build(settings, "solver", Solver),
        theory=theory_of(settings) if "theory" in (rho, gamma) else Theory(),
        device=settings.asked_device,
    )


def _feature_activation(settings: Settings) -> Activation:
    if isinstance(activation := activation_of(settings), TheoryActivation):
        allowed = "a number or a power of n for random features, which have no Sobolev order"
        raise SettingError(activation.keys[0], "theory", allowed)
    return activation


def _require_rho_unused(smooth: Kernel) -> None:
    if isinstance(smooth, RandomFeatures) and smooth.activation.details().get("rho"):
        raise InputError(
            "rho is the height of the activation's spike, so a further spike or estimator=ridge "
            "would count it twice. Choose activation=relu, or give a ridge a number of its own as "
            "estimator.ridge."
        )


def _inducing_kernel(settings: Settings, number: Callable[[str], float]) -> Kernel:
    if issubclass(class_of("kernel", settings.peek("kernel")), RandomFeatures):
        # That kernel is made from the activation, so the activation comes from its default one.
        settings = settings.vary(f"kernel={kernel_for('hermite')} spike=own")
    smooth, spike, rule = kernel_parts_of(settings)
    if rule in ("auto", "median"):  # With no data to adapt to, the default stays 1.
        raise SettingError("kernel.bandwidth", rule, "a number for an activation")
    if (scales := scales_of(settings)) is not None:
        raise SettingError("kernel.scales", scales, "null for an activation")
    if spike is None:
        return smooth
    return spiky_smooth(smooth, spike, number("rho"), number("gamma"))
