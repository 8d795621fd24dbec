"""The kernel, activation and method that a job's settings describe."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast, get_args

from spikecli.activations import Activation, RandomFeatures
from spikecli.config.build import build, class_of
from spikecli.config.groups import kernel_for
from spikecli.config.settings import Settings
from spikecli.core.checks import BandwidthRule, Height, Positive, Width, conform
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import Part, parameters
from spikecli.core.storage import class_name, find_class
from spikecli.data import Domain, Sobolev
from spikecli.kernels import Kernel, Learned
from spikecli.methods import (
    KernelMethod,
    Method,
    ModuleMethod,
    NetworkLimit,
    NetworkMethod,
    Singular,
)
from spikecli.methods.kernel import Scales, has_bandwidth, spiky_smooth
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


def method_of(settings: Settings) -> Method:
    kind = class_of("estimator", settings.read("estimator"))
    if issubclass(kind, Filter):
        return _kernel_method(settings)
    # A network only keeps its solver for its limit, and whoever asks for that takes the key.
    look = settings.read if kind is NetworkMethod else settings.take
    is_as_written = issubclass(kind, ModuleMethod) and not settings.read("activation")
    return build(
        settings,
        "estimator",
        Method,
        activation=lambda: None if is_as_written else activation_of(settings),
        interpolant=lambda: _kernel_method(settings.vary("estimator=ridgeless")),
        schedule=lambda: build(settings, "schedule", Part),
        solver=lambda: build(settings, "solver", Solver, look("solver")),
        device=lambda: settings.asked_device if kind in _CHOOSING_A_DEVICE else settings.device,
    )


def activation_of(settings: Settings) -> Activation:
    if not settings.read("activation"):
        raise InputError(
            "This run needs an activation: add activation=relu, spiky_relu or hermite."
        )
    by_theory: dict[Any, None] = {}

    def number(key: str) -> float:
        """The paper's value stands in for the theory's, which a method sets once it knows n."""
        if (value := settings.take(key)) == "theory":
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
        seed=lambda: settings.take("seed"),
    )
    if not by_theory:
        return activation
    return TheoryActivation(activation, tuple(by_theory), theory_of(settings))


def theory_of(settings: Settings) -> Theory:
    node = {"_target_": class_name(Theory), **settings.take("theory")}
    return build(settings, "theory", Theory, node, target_order=lambda: _target_order(settings))


def _target_order(settings: Settings) -> float | None:
    kinds = {group: settings.read(f"{group}._target_") for group in ("dataset", "target")}
    if kinds["target"] != class_name(Sobolev) or not issubclass(
        find_class(kinds["dataset"]), Domain
    ):
        return None
    return build(settings, "target", Sobolev).smoothness


def kernel_parts_of(settings: Settings) -> KernelParts:
    """The smooth kernel and the spike, the latter before it gets its height and bandwidth."""
    node: dict[str, Any] = settings.take("kernel") or {}
    own_spike, chosen_spike = node.pop("spike", None), settings.take("spike")
    if not _has_own_scales(node):
        node.pop("scales", None)
    if class_of("kernel", node) is Learned:
        node.pop("bandwidth", None)
    elif "learned_or_laplace" in settings.defaults.values.get("kernel._target_", ""):
        if "kernel" not in settings.defaults.options:
            raise InputError(
                "kernel=learned learns its own bandwidths and scales. Leave out kernel.bandwidth "
                "and kernel.scales, or choose kernel=spiky_laplace."
            )
        node["bandwidth"] = "adaptive" if node["bandwidth"] is None else node["bandwidth"]
    rule = node["bandwidth"] if node.get("bandwidth") in get_args(BandwidthRule) else None
    if rule:
        node["bandwidth"] = 1.0
    elif "bandwidth" in node:
        conform("kernel.bandwidth", node["bandwidth"], Positive | BandwidthRule)
    takes_activation = issubclass(class_of("kernel", node), RandomFeatures)
    has_activation = takes_activation and settings.take("activation")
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
    node = settings.take("kernel") or {}
    scales = None if _has_own_scales(node) else node.get("scales")
    return cast(Scales, conform("kernel.scales", scales, Scales))


def _has_own_scales(node: dict[str, Any]) -> bool:
    """Whether a user's kernel has an argument of that name, which is then its own business."""
    return "scales" in parameters(class_of("kernel", node))


def _kernel_method(settings: Settings) -> KernelMethod:
    smooth, spike, bandwidth_rule = kernel_parts_of(settings)
    node = settings.take("estimator")
    follows_rho = settings.as_written()["estimator"].get("ridge") == "${rho}"
    is_chosen = node.get("ridge") in ("auto", "theory")
    rho_is_ridge = follows_rho or is_chosen
    if rho_is_ridge and class_of("estimator", node) is not Ridgeless:
        node["ridge"] = 0.0  # The method sets it, once rho is known.
    if rho_is_ridge and isinstance(smooth, Learned) and not settings.read("spike"):
        spike = None  # The ridge takes its place, since this kernel has no twin without one.
    rho: Height = "auto"
    if spike is not None or follows_rho:
        _require_rho_unused(smooth)
        rho = settings.take("rho")
    elif is_chosen:
        rho = settings.read("estimator.ridge")
    gamma: Width = settings.take("gamma") if spike is not None and has_bandwidth(spike) else "auto"
    return KernelMethod(
        smooth,
        spike,
        rho,
        gamma,
        estimator=build(settings, "estimator", Filter, node),
        rho_is_ridge=rho_is_ridge,
        bandwidth=bandwidth_rule,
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
    if issubclass(class_of("kernel", settings.read("kernel")), RandomFeatures):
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
