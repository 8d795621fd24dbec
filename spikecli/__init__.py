"""A laboratory for benign overfitting. docs/guide/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikecli.api import load, plot, run
    from spikecli.classifier import SpikeClassifier
    from spikecli.regressor import SpikeRegressor

__all__ = ["SpikeClassifier", "SpikeRegressor", "load", "plot", "run"]

# Imported on first use, so that `spikecli --help` does not wait for torch.
_HOMES = {
    "run": "spikecli.api",
    "load": "spikecli.api",
    "plot": "spikecli.api",
    "SpikeRegressor": "spikecli.regressor",
    "SpikeClassifier": "spikecli.classifier",
}


def __getattr__(name: str) -> Any:
    if name == "nn":  # As `torch.nn` does, it needs no import of its own.
        return import_module("spikecli.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'spikecli' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
