"""The spiky activation as a layer for any torch network. It imports torch and nothing heavier."""

from spikecli.nn.architectures import MLP, ConvNet
from spikecli.nn.layers import Spiky, SpikyReLU
from spikecli.nn.surgery import replace_relu, set_spike, signal_only

__all__ = ["MLP", "ConvNet", "Spiky", "SpikyReLU", "replace_relu", "set_spike", "signal_only"]
