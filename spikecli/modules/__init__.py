"""A user's own `torch.nn.Module` as a model: building it, training it and saving it."""

from spikecli.modules.blueprint import Blueprint
from spikecli.modules.layer import ActivationLayer
from spikecli.modules.model import Layout, ModuleModel

__all__ = ["ActivationLayer", "Blueprint", "Layout", "ModuleModel"]
