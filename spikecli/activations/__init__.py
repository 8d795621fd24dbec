"""Activations in torch: ReLU, ReLU plus a sine, and the Hermite series that a kernel induces."""

from spikecli.activations.base import Activation
from spikecli.activations.closed import ReLU, Sine, SpikyReLU
from spikecli.activations.hermite import Hermite
from spikecli.activations.random_features import HiddenLayer, RandomFeatures
from spikecli.activations.table import Tabulated

__all__ = [
    "Activation",
    "Hermite",
    "HiddenLayer",
    "RandomFeatures",
    "ReLU",
    "Sine",
    "SpikyReLU",
    "Tabulated",
]
