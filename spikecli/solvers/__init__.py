"""Kernel estimators: what to compute (a filter), and how (a solver)."""

from spikecli.solvers.base import Factor, Solver
from spikecli.solvers.baselines import NearestNeighbour, SingularAverage
from spikecli.solvers.choice import AutoSolver
from spikecli.solvers.direct.dense import DenseSolver
from spikecli.solvers.direct.inverses import Spectrum
from spikecli.solvers.filters import Filter, GradientDescent, GradientFlow, Ridge, Ridgeless
from spikecli.solvers.iterative.cg import ConjugateGradients
from spikecli.solvers.machine import FeatureMachine, KernelMachine
from spikecli.solvers.precise.machine import PreciseMachine
from spikecli.solvers.precise.solver import PreciseSolver
from spikecli.solvers.process import GaussianProcess
from spikecli.solvers.system import Solution, System
from spikecli.solvers.theory import Theory

__all__ = [
    "AutoSolver",
    "ConjugateGradients",
    "DenseSolver",
    "Factor",
    "FeatureMachine",
    "Filter",
    "GaussianProcess",
    "GradientDescent",
    "GradientFlow",
    "KernelMachine",
    "NearestNeighbour",
    "PreciseMachine",
    "PreciseSolver",
    "Ridge",
    "Ridgeless",
    "SingularAverage",
    "Solution",
    "Solver",
    "Spectrum",
    "System",
    "Theory",
]
