"""Kernel regression, from settings such as `rho=auto` to a fitted machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import torch

from spikecli.core.checks import BandwidthRule, Height, Positive, Width
from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.errors import InputError, SettingError, note
from spikecli.data import Classification, Dataset, Source, Synthetic
from spikecli.kernels import Kernel, Laplace, Learned, Modulated, Spectral, Spike, Transformed
from spikecli.kernels.features import drawn, feature_count
from spikecli.learning import Columns, Examples, learn_bandwidth, learn_kernel, learn_scales
from spikecli.methods.base import Scalar, warn_of_offset
from spikecli.methods.problem import DenseFactor, KernelEstimator, Problem
from spikecli.methods.workloads import solving_time, summing_time
from spikecli.solvers import (
    AutoSolver,
    DenseSolver,
    Filter,
    PreciseSolver,
    Ridge,
    Solver,
    System,
    Theory,
)
from spikecli.solvers.definiteness import require_definite_on_samples
from spikecli.solvers.tuning.bandwidths import (
    adaptive_bandwidth,
    median_bandwidth,
    thin_bandwidth,
    warn_if_too_narrow,
)
from spikecli.solvers.tuning.tuner import tune

Scales = tuple[Positive, ...] | Literal["auto"] | None
# The smooth kernel, rho, and the choices behind them by the names of their metrics.
_Chosen = tuple[Kernel, float | None, dict[str, Scalar]]

# About how many ridge fits the search for a ridge is worth, and a filter's Chebyshev series.
_FITS_PER_RIDGE, _FITS_PER_SERIES = 2, 10
# A table holds no larger count as a number.
_MOST_FEATURES_NOTED = 2**53


@dataclass(frozen=True)
class KernelMethod(KernelEstimator):
    """A filter of the kernel `smooth + rho * spike`, where the spike has the bandwidth `gamma`.

    `rho` is what lands on the diagonal: the spike's height or, with `rho_is_ridge`, the
    estimator's ridge. Targets are (n,) or (n, k), and several share one rho and one solve.

    Args:
        smooth: the smooth kernel, or `Learned()` for one that the training rows decide.
        spike: the spike's kernel, whose own bandwidth is replaced, or None.
        rho: a number, "theory", or "auto" for the best ridge of the smooth part alone.
        gamma: a number, "theory", or "auto" for a spike too thin to join two training inputs.
        estimator: the filter.
        rho_is_ridge: whether rho is the estimator's ridge.
        bandwidth: the smooth kernel's, or None for the one that it has. "auto" is learned, and
            "median" is the median rule's. "adaptive" is that for classes, and where the kernel's
            is too narrow.
        solver: the way to solve.
        theory: the constants behind "theory".
        device: where to compute, or "auto" for wherever each fit should be quicker.
        scales: what the smooth kernel divides each column by: numbers, "auto" to learn them, or
            None. The spike sees the columns as they are.

    Example:
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.kernels import Laplace
        >>> data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=50, n_test=5).load(Draw())
        >>> fit = KernelMethod(Laplace(), spike=Laplace(), rho=5.0).fit(data)
        >>> torch.allclose(fit.fitted, data.train.y)
        True
    """

    smooth: Kernel
    spike: Kernel | None = None
    rho: Height = "auto"
    gamma: Width = "auto"
    estimator: Filter = field(default_factory=Ridge)
    rho_is_ridge: bool = False
    bandwidth: Positive | BandwidthRule | None = None
    solver: Solver = field(default_factory=AutoSolver)
    theory: Theory = field(default_factory=Theory)
    device: Device = CPU
    scales: Scales = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rho_is_ridge and self.spike is not None:
            raise InputError(
                "estimator=ridge with a spiky kernel would count rho twice, as the spike's height "
                "and as the ridge. Choose a kernel without a spike, such as kernel=laplace, or "
                "give the ridge a number of its own as estimator.ridge."
            )
        if self.bandwidth and not has_bandwidth(self.smooth):
            raise SettingError("kernel.bandwidth", self.bandwidth, "left out: this kernel has none")
        if isinstance(self.bandwidth, int | float):
            object.__setattr__(self, "smooth", self.smooth.replace(bandwidth=self.bandwidth))
        if isinstance(self.smooth, Learned) and self.scales is not None:
            raise SettingError("kernel.scales", self.scales, "left out: this kernel learns its own")
        self.solver.check(self.estimator)

    @property
    def bandwidth_rule(self) -> str | None:
        """The word for `kernel.bandwidth`, if the data decide it."""
        return self.bandwidth if isinstance(self.bandwidth, str) else None

    @property
    def filter(self) -> Filter:
        return self.estimator

    @property
    def fixed_kernel(self) -> Kernel | None:
        return None if self.learns or self.scales is not None else self.smooth

    @property
    def learns(self) -> bool:
        """Whether the smooth kernel depends on the targets."""
        return isinstance(self.smooth, Learned) or "auto" in (self.bandwidth, self.scales)

    def risk_exponent(self, d: int) -> float | None:
        theory, order = self.theory, self.smooth.sobolev_order(d)
        is_plain = isinstance(self.estimator, Ridge) and not self.estimator.ridge
        if order is None or self.bandwidth == "auto" or not is_plain:
            return None
        if not self.uses_rho or self.rho == 0:
            return 0.0
        if self.rho != "theory":
            return None
        if theory.exponent is not None:
            return 0.0 if self.rho_is_ridge and theory.exponent >= 2 * order / d else None
        return theory.risk_exponent(self.smooth, d) if self.gamma in ("auto", "theory") else None

    def holding(self, details: Mapping[str, Scalar]) -> Self:
        held = details.get("bandwidth") if self.bandwidth == "adaptive" else None
        return self.replace(bandwidth=held) if held else self

    def with_smooth(self, smooth: Kernel) -> Self:
        """This method with a smooth part that is taken as it is."""
        return self.replace(smooth=smooth, scales=None, bandwidth=None)

    @property
    def uses_rho(self) -> bool:
        return self.spike is not None or self.rho_is_ridge

    @property
    def _parts(self) -> Kernel:
        """The smooth kernel and the spike, before their settings are chosen."""
        return self.smooth if self.spike is None else self.smooth + self.spike

    def check(self, source: Source) -> None:
        some_n, points = 2, source.n if isinstance(source, Synthetic) else 1
        self.solver.check_problem(self._parts, points)
        if isinstance(source, Synthetic):
            if isinstance(self.smooth, Spectral):
                self.smooth.details(len(source.domain.centre))
            if self._needs_full_rank and not source.domain.has_repeats:
                self._require_rank(source.domain.centre[None], points)
        if self.uses_rho and self.rho == "theory":
            self.theory.rho(some_n, self.smooth, source.dimension)
        if self.spike is not None and has_bandwidth(self.spike) and self.gamma == "theory":
            self.theory.gamma(some_n, self.spike, source.dimension)

    def pose(self, data: Dataset) -> Problem:
        """Settle rho, gamma and the bandwidth for these data."""
        warn_of_offset(data)
        system = System.of(data, self.device_for(data))
        self.solver.check_problem(self._parts, len(system.x))
        if self._needs_full_rank:
            self._require_rank(system.x, len(system.x))
        smooth, notes = drawn(self.smooth, system.x, data.draw)
        if isinstance(smooth, Learned):
            columns = Columns.of(data.units, system.x)
            if columns.are_features and len(system.x) > 1:
                note("The inputs are an encoder's, so the kernel is Laplace by the median rule.")
                smooth = Laplace(median_bandwidth(Laplace(), system.x))
            else:
                smooth = learn_kernel(_examples(system, data), columns, data.draw.rng("kernel"))
        method = self if smooth is self.smooth else self.replace(smooth=smooth)
        if isinstance(self.smooth, Learned) and self.uses_rho and self.rho == "theory":
            method = method.replace(rho=self.theory.rho(system.n, self.smooth, data.dimension))
        if self.bandwidth == "adaptive" and isinstance(data.task, Classification):
            method = method.replace(bandwidth="median")
        is_scaled = self.scales is not None
        choose = method._choose_with_scales if is_scaled else method._choose_smooth_and_rho
        smooth, rho, chosen = choose(system, data)
        gamma = self._choose_gamma(system, data.dimension)
        estimator = self.estimator.replace(ridge=rho) if self.rho_is_ridge else self.estimator
        choices = {"rho": rho, "gamma": gamma, "ridge": estimator.ridge, **chosen}
        kernel = _with_weighted_spike(spiky_smooth(smooth, self.spike, rho, gamma), system)
        if 0 < (features := feature_count(smooth, system.x) or 0) <= _MOST_FEATURES_NOTED:
            notes["features"] = features
        return Problem(data, system, kernel, estimator, choices, notes)

    def device_for(
        self, data: Dataset, factor: DenseFactor | None = None, fits: int = 1
    ) -> torch.device:
        """Where to make so many fits of these data, by `factor` if not by the method's solver."""
        solver = DenseSolver() if factor == "cholesky" else self.solver
        needs_spectrum = factor == "spectrum" or not isinstance(self.estimator, Ridge)
        if needs_spectrum and not (factor or self.factorises(len(data.train))):
            needs_spectrum, fits = False, fits * _FITS_PER_SERIES
        trials = _FITS_PER_RIDGE if self.uses_rho and self.rho == "auto" else 1

        def time_on(device: torch.device) -> float:
            if isinstance(self.solver, PreciseSolver):  # Balls are computed on the CPU.
                return 0.0
            system = System.of(data, device)
            smooth = drawn(self.smooth, system.x, data.draw)[0]
            if isinstance(smooth, Learned):  # Its terms are summed as this one is.
                smooth = Laplace(median_bandwidth(Laplace(), system.x) if len(system.x) > 1 else 1)
            if self.bandwidth_rule:
                smooth = smooth.replace(bandwidth=median_bandwidth(smooth, system.x))
            fit = solving_time(system, smooth, solver, needs_spectrum)
            fit += summing_time(smooth, system.x, system.targets.shape[1], len(data.test))
            trial = solving_time(system, smooth, AutoSolver(), False) if trials > 1 else 0.0
            return fits * fit + trials * trial

        return choose_device(self.device, time_on)

    @property
    def _needs_full_rank(self) -> bool:
        """Whether the smooth kernel stands alone, before a solver that has no least squares."""
        has_diagonal = self.estimator.ridge or (self.uses_rho and self.rho != 0)
        return self.estimator.is_inverse and not (has_diagonal or self.solver.has_spectrum)

    def _require_rank(self, x: torch.Tensor, points: int) -> None:
        """Refuse more distinct inputs, like the rows of x, than the kernel has features."""
        if (features := feature_count(self.smooth, x)) and features < points:
            raise InputError(
                f"The kernel has {features:,} features, so no function fits all {points:,} "
                f"distinct inputs, and solver={self.solver.option} can only interpolate. "
                "solver=auto gives least squares. A ridge or a spike would do too."
            )

    def _choose_with_scales(self, system: System, data: Dataset) -> _Chosen:
        columns = Columns.of(data.units, system.x)
        method, chosen = self, dict[str, Scalar]()
        if self.scales == "auto":
            # The scales take over the bandwidth's work, unless that is to be tuned after them.
            chosen |= self._bandwidth_from_inputs(system) if self.bandwidth == "median" else {}
            smooth = self.smooth.replace(**chosen)
            rule = "auto" if self.bandwidth == "auto" else None
            method = self.replace(smooth=smooth, bandwidth=rule)
            require_definite_on_samples(smooth, system.points)
            scales = learn_scales(_examples(system, data), columns, smooth, data.draw.rng("kernel"))
        else:
            scales = list(self.scales or ())
        transform = columns.divided_by(scales)
        scaled = replace(system, x=transform(system.x))
        smooth, rho, tuning = method._choose_smooth_and_rho(scaled, data)
        chosen |= {f"scales.{name}": at for name, at in zip(columns.names, scales, strict=True)}
        return Transformed(smooth, transform), rho, tuning | chosen

    def _bandwidth_from_inputs(self, system: System) -> dict[str, Scalar]:
        if self.bandwidth == "median":
            return {"bandwidth": median_bandwidth(self.smooth, system.x)}
        if self.bandwidth == "adaptive":
            return {"bandwidth": adaptive_bandwidth(self.smooth, system.points)}
        if has_bandwidth(self.smooth) and self.bandwidth != "auto":
            warn_if_too_narrow(self.smooth, system.points)
        return {}

    def _choose_smooth_and_rho(self, system: System, data: Dataset) -> _Chosen:
        chosen = self._bandwidth_from_inputs(system)
        smooth = self.smooth.replace(**chosen) if chosen else self.smooth
        if isinstance(smooth, Spectral):
            chosen |= smooth.details(system.x.shape[1])
        rho = self.rho if self.uses_rho else None
        if rho == "theory":
            rho = self.theory.rho(system.n, smooth, data.dimension)
        if rho != "auto" and self.bandwidth != "auto":
            return smooth, rho, chosen
        # The rows at an input share one spike, which stands for the noise of their mean.
        share = 1.0 if self.rho_is_ridge else float(system.rows.bincount().double().pow(-1).mean())
        if self.bandwidth == "auto":
            fixed = 0.0 if self.rho_is_ridge else self.estimator.ridge
            weight = system.n / len(system.x)
            ridge = None if rho == "auto" else ((rho or 0.0) / share + fixed) / weight
            rng = data.draw.rng("kernel")
            require_definite_on_samples(smooth, system.points)
            chosen["bandwidth"] = learn_bandwidth(_examples(system, data), smooth, ridge, rng)
            smooth = smooth.replace(bandwidth=chosen["bandwidth"])
        if rho == "auto":
            tuned = tune(system, smooth)
            rho, chosen["tuning"] = tuned.ridge * share, tuned.method
        return smooth, rho, chosen

    def _choose_gamma(self, system: System, d: int | None) -> float | None:
        if self.spike is None or not has_bandwidth(self.spike):
            return None
        if self.gamma == "auto":
            return thin_bandwidth(self.spike, system.points)
        return self.theory.gamma(system.n, self.spike, d) if self.gamma == "theory" else self.gamma


def _examples(system: System, data: Dataset) -> Examples:
    return Examples.of(system, isinstance(data.task, Classification))


def has_bandwidth(kernel: Kernel) -> bool:
    return "bandwidth" in kernel.arguments()


def _with_weighted_spike(kernel: Kernel, system: System) -> Kernel:
    """The spike's height over each input's mean weight. A thin one is then a weighted ridge."""
    if system.weights is None or (spike := kernel.spike_part()) is None:
        return kernel
    if ((means := system.counts / system.rows.bincount()) == 1).all():
        return kernel
    smooth, weighted = kernel.smooth_part(), Modulated(spike, system.x, means.rsqrt())
    return weighted if smooth is None else smooth + weighted


def spiky_smooth(
    smooth: Kernel, spike: Kernel | None, rho: float | None, gamma: float | None
) -> Kernel:
    """smooth + rho·spike, the spike with the bandwidth gamma if it has one (Definition 7)."""
    if spike is None or not rho:
        return smooth
    return smooth + rho * Spike(spike.replace(bandwidth=gamma) if has_bandwidth(spike) else spike)
