"""What several experiments ask of their cases, before any work."""

from collections.abc import Sequence
from itertools import combinations

from spikecli.activations import Activation
from spikecli.core.errors import InputError, SettingError
from spikecli.data import Classification, File, Images
from spikecli.experiments.summaries.titles import name_of
from spikecli.methods import KernelEstimator, Method, MinNormRelu, Nearest, NetworkMethod, Singular
from spikecli.study import Case, Trial
from spikecli.study.case import is_same


def only_case(cases: Sequence[Case], who: str) -> Case:
    if len(cases) > 1:
        raise InputError(f"{who} takes one case, and this study has {len(cases)}.")
    return cases[0]


def activation_in(method: Method) -> Activation | None:
    """A network's activation, or that of a kernel of random features without a further spike."""
    arguments = method.arguments()
    if "smooth" in arguments and arguments.get("spike") is None:
        arguments = arguments["smooth"].arguments()
    return arguments.get("activation")


def network_of(case: Case, who: str) -> NetworkMethod:
    """The case's method, which must be a network."""
    if not isinstance(case.method, NetworkMethod):
        raise InputError(
            f"{who} trains networks: choose an activation, such as activation=spiky_relu, and "
            "leave the estimator at network."
        )
    return case.method


def kernel_estimator_of(cases: Sequence[Case], who: str, iterates: bool = False) -> KernelEstimator:
    """The one case's method, if it is a filter of a spectrum that may be computed.

    An experiment that `iterates` can do without that spectrum, for a smooth filter under cg.
    """
    method = only_case(cases, who).method
    if not isinstance(method, KernelEstimator):
        raise InputError(
            f"{who} works on a kernel matrix's spectrum, and {type(method).__name__} has none. "
            "Choose estimator=ridgeless, ridge, gradient_flow or gradient_descent, or for an "
            "activation, estimator=network_limit."
        )
    is_solved = iterates and method.filter.is_smooth and method.solver.option == "cg"
    if not (method.solver.has_spectrum or is_solved):
        allowed = f"auto or dense, since {who} needs the whole spectrum"
        raise SettingError("solver", method.solver.option, allowed)
    return method


def require_different(cases: Sequence[Case]) -> None:
    """Refuse two labels for the same method on the same data."""
    for first, second in combinations(cases, 2):
        parts = ("method", "source", "draws", "transform")
        if all(is_same(getattr(first, part), getattr(second, part)) for part in parts):
            remedy = "If the kernel has no spike, add spike=laplace"
            if activation_in(first.method):
                remedy = (
                    "An activation loses its spike at rho=0, so write "
                    "experiment.methods.ridge=null \"experiment.methods.plain='rho=0'\""
                )
            elif isinstance(first.method, MinNormRelu | Nearest | Singular):
                name = name_of(first.method).lower().replace(" ", "_")
                remedy = (
                    f"estimator={name} has no spike. To set it beside the kernels, write "
                    f"""'+experiment.methods={{{name}:"estimator={name}"}}' in its place"""
                )
            raise InputError(
                f"The methods {first.name} and {second.name} are the same here. {remedy}; or drop "
                f"one with experiment.methods.{second.name}=null."
            )


def require_one_target(case: Case, who: str) -> None:
    """Refuse classes and several targets, for an experiment that measures one real function."""
    source = case.source
    if isinstance(case.task, Classification):
        raise InputError(f"{who} works on one numeric target, so it cannot take task=classify.")
    if isinstance(source, File) and len(source.targets) > 1:
        raise InputError(
            f"{who} works on one numeric target, so it cannot take several in dataset.target."
        )
    if isinstance(source, Images) and source.count_targets() > 1:
        raise InputError(f"{who} works on one numeric target, and {source.path} has several.")


def require_number(trial: Trial, measure: str | None) -> None:
    """Refuse, at the first fit, an `experiment.measure` that the fits do not have."""
    numbers = [name for name, value in trial.metrics.items() if type(value) in (int, float)]
    # Where f* is known, a risk that this fit left empty has had its warning.
    if trial.data.test.truth is not None:
        empty = (name for name, value in trial.metrics.items() if value is None)
        numbers += [name for name in empty if name.endswith("_risk")]
    if measure is not None and measure not in numbers:
        allowed = f"one of the fits' numbers, to which the key measures adds: {', '.join(numbers)}"
        raise SettingError("experiment.measure", measure, allowed)


def require_two(key: str, values: Sequence[float]) -> None:
    if len(set(values)) < 2:
        raise SettingError(key, list(values), f"a list of two different {key} or more")


def require_ascending(key: str, values: Sequence[float], least: int = 0) -> None:
    if len(values) < least or list(values) != sorted(set(values)):
        count = ("", f"one or more {key} ", f"two or more {key} ")[least]
        raise SettingError(key, list(values), f"{count}in ascending order")
