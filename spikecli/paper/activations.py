"""Figures 3 and I.5 to I.14: the activations that spiky-smooth kernels induce, as γ falls."""

from dataclasses import dataclass
from typing import Annotated, Literal

import pandas as pd
import torch
from torch import Tensor

from spikecli.activations import Hermite, Sine
from spikecli.activations.signs import Signs
from spikecli.config.parts import activation_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, CurvePoints, Positive, at_most
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Result, Scalar
from spikecli.experiments.activation import listed_degrees
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.grid import listed


@dataclass(frozen=True)
class Family(Experiment):
    """The settings' Hermite activation at each of `gammas`, on `points` points within ±x_max."""

    gammas: tuple[Positive, ...] = (0.1, 0.05, 0.01, 0.005)
    x_max: Positive = 3.0
    points: CurvePoints = 1201

    @property
    def x(self) -> Tensor:
        return torch.linspace(-self.x_max, self.x_max, self.points, dtype=torch.float64)

    def check(self, settings: Settings) -> None:
        self.members(settings)

    def members(self, settings: Settings) -> dict[float, Hermite]:
        members = {}
        for gamma in listed("gamma", settings.take("gamma"), self.gammas):
            activation = activation_of(settings.vary(f"gamma={gamma}"))
            if not isinstance(activation, Hermite) or activation.kernel.spike_part() is None:
                raise InputError(
                    "This figure needs activation=hermite and a kernel with a spike, such as "
                    "kernel=spiky_gaussian with rho above 0."
                )
            members[gamma] = activation
        return members


@dataclass(frozen=True)
class SignRows(Family):
    """Figures I.5 to I.7 and I.9 to I.11: the whole activation, or that of the spike alone.

    There is a row for each rule in `signs`, and random signs are drawn `draws` times.
    """

    part: Literal["whole", "spike"] = "whole"
    signs: tuple[Signs, ...] = ("plus", "bialternating", "random")
    draws: Annotated[Count, at_most(1000)] = 3

    def check(self, settings: Settings) -> None:
        if not self.signs:
            raise SettingError("experiment.signs", "[]", "a list of one rule or more")
        super().check(settings)

    def members(self, settings: Settings) -> dict[float, Hermite]:
        # The rows choose the signs, so a typed activation.signs must not count as read.
        members = super().members(settings.vary("activation.signs=bialternating"))
        if self.part == "whole":
            return members
        return {gamma: _spike_alone(whole) for gamma, whole in members.items()}

    def run(self, settings: Settings) -> Result:
        members, curves, series = self.members(settings), [], []
        metrics: dict[str, Scalar] = {}
        for gamma, member in members.items():
            for signs in dict.fromkeys(self.signs):
                for draw in range(self.draws if signs == "random" else 1):
                    values = member.replace(signs=signs, seed=member.seed + draw)(self.x)
                    curves.append(
                        _table(gamma=gamma, signs=signs, draw=draw, x=self.x, value=values)
                    )
            sizes = member.coefficients().abs()
            degrees = listed_degrees(sizes)
            series.append(_table(gamma=gamma, index=degrees, size=sizes[degrees]))
            metrics[f"squared_norm_at_{gamma:g}"] = float(sizes.square().sum())
        tables = {"activation": _stacked(curves), "coefficients": _stacked(series)}
        return Result(metrics, tables, {"limit": member.limit})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation_families import draw_sign_rows

        return {"activations": draw_sign_rows(result)}


@dataclass(frozen=True)
class Components(SignRows):
    """Figures 3 and I.8: a panel for each rule of signs, and one for the Hermite coefficients."""

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation_families import draw_components

        return {"components": draw_components(result)}


@dataclass(frozen=True)
class Decomposition(Family):
    """Figures I.12 and I.13: the spike's own activation and two approximations, or their errors.

    `difference` is φ(smooth + ρ·spike) − φ(smooth), and `sine` is √ρ·ω.
    """

    show: Literal["curves", "errors"] = "curves"

    def run(self, settings: Settings) -> Result:
        pieces, metrics = [], dict[str, Scalar]()
        for gamma, whole in self.members(settings).items():
            table = _against_sine(whole, gamma, self.x)
            table["difference"] = whole.split(self.x).spike.numpy()
            table["additive_error"] = (table["difference"] - table["spike"]).abs()
            pieces.append(table)
            for name in ("additive_error", "sine_error"):
                metrics[f"{name}_at_{gamma:g}"] = float(table[name].max())
        return Result(metrics, {"decomposition": _stacked(pieces)})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation_families import draw_decomposition

        return {self.show: draw_decomposition(result, self.show == "errors")}


@dataclass(frozen=True)
class SineErrors(Family):
    """Figure I.14: how far the spike's activation is from its sine, in both limits.

    `gammas` are those of the NTK, and `nngp_gammas` those of the NNGP.
    """

    nngp_gammas: tuple[Positive, ...] = (0.08, 0.05, 0.025)

    def check(self, settings: Settings) -> None:
        if not self.nngp_gammas:
            raise SettingError("experiment.nngp_gammas", "[]", "a list of one number or more")
        self._limits(settings)

    def run(self, settings: Settings) -> Result:
        pieces, metrics = [], dict[str, Scalar]()
        for limit, members in self._limits(settings).items():
            for gamma, whole in members.items():
                pieces.append(_against_sine(whole, gamma, self.x).assign(limit=limit))
                metrics[f"{limit}_error_at_{gamma:g}"] = float(pieces[-1]["sine_error"].max())
        return Result(metrics, {"errors": _stacked(pieces)})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation_families import draw_sine_errors

        return {"errors": draw_sine_errors(result)}

    def _limits(self, settings: Settings) -> dict[str, dict[float, Hermite]]:
        return {
            limit: self.replace(gammas=gammas).members(settings.vary(f"activation.limit={limit}"))
            for limit, gammas in (("nngp", self.nngp_gammas), ("ntk", self.gammas))
        }


def _spike_alone(whole: Hermite) -> Hermite:
    return whole.replace(kernel=whole.kernel.spike_part())


def _against_sine(whole: Hermite, gamma: float, x: Tensor) -> pd.DataFrame:
    rho = sum(term.weight for term in whole.kernel.terms() if term.is_spike)
    spike, sine = _spike_alone(whole)(x), Sine(rho, gamma, whole.limit)(x)
    return _table(gamma=gamma, x=x, spike=spike, sine=sine, sine_error=(sine - spike).abs())


def _table(**columns: object) -> pd.DataFrame:
    return pd.DataFrame({k: v.numpy() if isinstance(v, Tensor) else v for k, v in columns.items()})


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
