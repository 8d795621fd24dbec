"""The paper's networks: their model, their training, and their kernels at infinite width."""

from spikecli.networks.limit import LimitKernel
from spikecli.networks.losses import Softmax
from spikecli.networks.model import Network, Scaling
from spikecli.networks.schedules import GD, SGD, Adam, Schedule
from spikecli.networks.tangent import empirical_kernel, stability_limit
from spikecli.networks.trainer import Job
from spikecli.networks.training import train
from spikecli.networks.training_loop import Trained

__all__ = [
    "GD",
    "SGD",
    "Adam",
    "Job",
    "LimitKernel",
    "Network",
    "Scaling",
    "Schedule",
    "Softmax",
    "Trained",
    "empirical_kernel",
    "stability_limit",
    "train",
]
