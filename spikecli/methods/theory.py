"""`rho=theory` and `gamma=theory` for an activation, which become numbers once n is known.

A method with a field `activation` calls `check_theory` before any work. It then takes
`settled(activation, data)` in place of its own, or hands its data sets to `fit_settled`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from torch import Tensor

from spikecli.activations import Activation, Hermite, SpikyReLU
from spikecli.core.errors import InputError, SettingError
from spikecli.data import Dataset, Source, Synthetic
from spikecli.kernels import Gaussian, Kernel, ReluNNGP, ReluNTK, Term
from spikecli.methods.base import Fit, Method
from spikecli.methods.kernel import spiky_smooth
from spikecli.networks.model import Layers
from spikecli.solvers import Theory


@dataclass(frozen=True)
class TheoryActivation(Activation):
    """An activation whose spike follows Theorem G.5: a sequence of activations, one for each n.

    ρ is `theory.rho` for the limit kernel of the signal, and γ is `theory.gamma` for the spike,
    which is Gaussian unless an inducing kernel has another. Each layer with the NTK's sine
    multiplies the diagonal by 1 + 2ρ. So k such layers get ((1 + 2ρ)^(1/k) − 1)/2 each, and the
    kernel's spike grows with n as the theorem asks.

    Args:
        activation: one with the arguments `rho` and `gamma`, or with a spiky `kernel`.
        keys: which of the two the theory sets. The other stays as `activation` has it.
        theory: the constants.

    Example:
        >>> round(TheoryActivation(SpikyReLU()).at(n=100_000, d=2).rho)
        100
    """

    activation: Activation
    keys: tuple[Literal["rho", "gamma"], ...] = ("rho", "gamma")
    theory: Theory = field(default_factory=Theory)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.keys:
            raise SettingError("keys", [], "rho, gamma or both")
        taken = self.activation.arguments().keys()
        if not (set(self.keys) <= taken or ("kernel" in taken and len(self._spikes) <= 1)):
            raise InputError(
                f"{self.keys[0]}=theory needs an activation with that argument, or with a kernel "
                f"of at most one spike, and {type(self.activation).__name__} has neither."
            )

    def __call__(self, z: Tensor) -> Tensor:
        raise InputError(
            f"{self.keys[0]}=theory is a number only once n is known, and this use of the "
            "activation gives none. Give a number, or in a method of your own, take "
            "spikecli.methods.settled(activation, data)."
        )

    def at(
        self, n: float, d: int | None, depth: int = 2, spike_layers: Layers = "last"
    ) -> Activation:
        """The activation for n points of a d-dimensional domain, in a network of this depth."""
        spikes, values = self._spikes, dict[str, float]()
        if "rho" in self.keys:
            layers = depth - 1 if spike_layers == "all" else 1
            values["rho"] = self._shared(self.theory.rho(n, self.smooth(depth), d), layers)
        if "gamma" in self.keys:
            values["gamma"] = self.theory.gamma(n, spikes[0].kernel if spikes else Gaussian(), d)
        arguments = self.activation.arguments()
        changes: dict[str, object] = {key: values[key] for key in values.keys() & arguments}
        if len(spikes) == 1:
            (height, spike, _), smooth = spikes[0], arguments["kernel"].smooth_part()
            gamma = values.get("gamma", spike.arguments().get("bandwidth"))
            changes["kernel"] = spiky_smooth(smooth, spike, values.get("rho", height), gamma)
        return self.activation.replace(**changes)

    def smooth(self, depth: int) -> Kernel | None:
        """A kernel with the Sobolev order of the signal's limit at this depth, if one is known."""
        if type(self.activation) is SpikyReLU:
            return ReluNTK(depth) if self.activation.limit == "ntk" else ReluNNGP(depth)
        if isinstance(self.activation, Hermite) and depth == 2:
            return self.activation.kernel.smooth_part()
        return None

    @property
    def _spikes(self) -> list[Term]:
        """Those beside the smooth part of the kernel that induces the activation, if one does."""
        kernel = self.activation.arguments().get("kernel")
        if not isinstance(kernel, Kernel) or kernel.smooth_part() is None:
            return []
        return [term for term in kernel.terms() if term.is_spike]

    def _shared(self, rho: float, layers: int) -> float:
        if layers == 1:
            return rho
        if type(self.activation) is not SpikyReLU or self.activation.limit != "ntk":
            allowed = (
                "last for rho=theory: a spike in several layers has a known height only for "
                "spiky_relu with limit=ntk"
            )
            raise SettingError("estimator.spike_layers", "all", allowed)
        return ((1 + 2 * rho) ** (1 / layers) - 1) / 2


def settled(
    activation: Activation, data: Dataset, depth: int = 2, spike_layers: Layers = "last"
) -> Activation:
    """The activation to use on these data: itself, unless it follows the theory.

    Args:
        activation: any activation.
        data: the training rows give n, or their total weight does, and the domain gives d.
        depth: the network's layers.
        spike_layers: the hidden layers that keep the spike.
    """
    if not isinstance(activation, TheoryActivation):
        return activation
    return activation.at(*_size(data), depth, spike_layers)


def check_theory(
    activation: Activation, source: Source, depth: int = 2, spike_layers: Layers = "last"
) -> None:
    """Refuse, before any work, a theory that lacks the smoothness or the dimension."""
    if isinstance(activation, TheoryActivation):
        n = source.n if isinstance(source, Synthetic) else 2
        activation.at(n, source.dimension, depth, spike_layers)


def fit_settled(
    method: Method,
    datasets: Sequence[Dataset],
    depth: int = 2,
    spike_layers: Layers = "last",
    **options: object,
) -> list[Fit]:
    """`fit_all` with the method's `activation` settled. Data sets of one size stay side by side."""
    fits: list[Fit] = []
    for _, (first, *others) in groupby(datasets, _size):
        activation = settled(method.arguments()["activation"], first, depth, spike_layers)
        fits += method.replace(activation=activation).fit_all([first, *others], **options)
    return fits


def _size(data: Dataset) -> tuple[float, int | None]:
    weights = data.train.weights
    return len(data.train) if weights is None else float(weights.sum()), data.dimension
