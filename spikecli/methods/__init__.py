"""Whole learning methods: a data set goes in, and a fitted model in the user's units comes out."""

from spikecli.methods.base import Fit, LinearFit, Method, Scalar
from spikecli.methods.baselines import Nearest, Singular
from spikecli.methods.kernel import KernelMethod
from spikecli.methods.limit import NetworkLimit
from spikecli.methods.margin import MaxMargin
from spikecli.methods.min_norm_relu import MinNormRelu
from spikecli.methods.module import ModuleMethod
from spikecli.methods.network import NetworkMethod
from spikecli.methods.problem import KernelEstimator
from spikecli.methods.theory import TheoryActivation, settled

__all__ = [
    "Fit",
    "KernelEstimator",
    "KernelMethod",
    "LinearFit",
    "MaxMargin",
    "Method",
    "MinNormRelu",
    "ModuleMethod",
    "Nearest",
    "NetworkLimit",
    "NetworkMethod",
    "Scalar",
    "Singular",
    "TheoryActivation",
    "settled",
]
