"""What the experiments that work on a kernel matrix's whole spectrum share."""

from collections.abc import Iterator

from spikecli.analysis.bias_variance import KernelEstimator
from spikecli.analysis.modes import Modes
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SettingError
from spikecli.core.progress import track
from spikecli.experiments.trials import check_trials, require_test_rows


def kernel_estimator_of(settings: Settings, experiment: str) -> KernelEstimator:
    """The settings' method, if it is a filter of a spectrum that may be computed."""
    check_trials(settings)
    method = method_of(settings)
    if not isinstance(method, KernelEstimator):
        raise InputError(
            f"experiment={experiment} works on a kernel matrix's spectrum, and "
            f"{type(method).__name__} has none. Choose estimator=ridgeless, ridge, gradient_flow "
            "or gradient_descent, or for an activation, estimator=network_limit."
        )
    if not method.solver.has_spectrum:
        allowed = f"auto or dense, since experiment={experiment} needs the whole spectrum"
        raise SettingError("solver", method.solver.option, allowed)
    return method


def modes_of(settings: Settings, experiment: str) -> Iterator[Modes]:
    """Each repeat's decomposition, one at a time."""
    source, method = source_of(settings), kernel_estimator_of(settings, experiment)
    for draw in track(settings.draws(), "Repeats"):
        data = source.load(draw)
        require_test_rows(data, f"experiment={experiment}")
        modes = Modes.of(method, data)
        if not modes.spectrum.values.any():
            raise InputError("The kernel is 0 on all training inputs, so it has no spectrum.")
        yield modes
