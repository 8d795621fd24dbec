"""The expectations of `duals` for any activation, from Hermite coefficients found by quadrature."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.activations import Activation, Hermite, ReLU
from spikecli.activations.base import Elementwise, slope_of
from spikecli.activations.closed import relu_coefficients
from spikecli.activations.hermite import differentiate
from spikecli.activations.quadrature import Panels, expand_many, mean_squares
from spikecli.core.hardware import map_threads
from spikecli.core.parts import state_of
from spikecli.geometry.distances import CLOSE_SHARE
from spikecli.geometry.tiles import slices
from spikecli.networks.duals import Closed, Preactivations
from spikecli.networks.model import is_unit

# The coefficients of a block of points take at most this many numbers.
_COEFFICIENTS_AT_ONCE = 2**23
_ROWS_FOR_A_THREAD = 64
_DECAY = 40  # exp(−40) is below float64's rounding.
_RELU = Closed(has_relu=True, sine=None)


class Series(NamedTuple):
    """Both duals for any activation, by Mehler's formula Σ cᵢ(‖x‖)·cᵢ(‖z‖)·cosⁱθ.

    cᵢ(σ) are the Hermite coefficients of φ(σ·), or of φ′(σ·). A kink at 0 would make the series
    converge like order^(−½), so the tail of that multiple of ReLU is added in closed form.
    """

    activation: Activation
    signal_only: bool
    order: int

    def duals(self, pairs: Preactivations) -> Tensor:
        """E[φ(u)φ(v)] and E[φ′(u)φ′(v)], stacked as (2, m, n)."""
        return self._by_blocks(pairs, is_inner=False)

    def spike_duals(self, pairs: Preactivations) -> Tensor:
        """What the spike adds to the duals of the signal."""
        return self.duals(pairs) - self._replace(signal_only=True).duals(pairs)

    def through(self, pairs: Preactivations, variance: float) -> tuple[Tensor, Preactivations]:
        """The duals times `variance`, and the pre-activations of the next layer."""
        moments = variance * self._by_blocks(pairs, is_inner=True)
        a, b, gaps = moments[2, :, :1].sqrt(), moments[3, :1].sqrt(), moments[4]
        return moments[:2], Preactivations.after(a, b, gaps, gaps - (a - b).square())

    def mean_squares(self, norms: Tensor) -> Tensor:
        """E φ(u)², by quadrature alone, where u has each of these norms (s,)."""
        return mean_squares(self._function, norms, self.order)

    def dropped_mass(self, norm: float) -> Tensor:
        """The shares of E[φ²] and E[φ′²] that the series misses at an input of this norm, (2,)."""
        point = torch.tensor([[norm]], dtype=torch.float64)
        functions = self._function, slope_of(self._function)
        exact = torch.cat([mean_squares(function, point[0], self.order) for function in functions])
        found = self.duals(Preactivations.of(point, point)).flatten()
        return ((exact - found) / exact).nan_to_num().abs()

    @property
    def _whole(self) -> Activation:
        return self.activation.table if isinstance(self.activation, Hermite) else self.activation

    @property
    def _function(self) -> Elementwise:
        return self._whole.signal if self.signal_only else self._whole

    def _by_blocks(self, pairs: Preactivations, is_inner: bool) -> Tensor:
        """The duals, and for an inner layer E φ(u)², E φ(v)² and E(φ(u) − φ(v))², stacked."""
        (m, n), step = pairs.angles.shape, max(1, _COEFFICIENTS_AT_ONCE // self.order)
        on_cpu = Preactivations(*(part.cpu() for part in pairs))
        strips = [
            torch.cat([self._block(on_cpu.block(i, j), is_inner) for j in slices(n, step)], dim=2)
            for i in slices(m, step)
        ]
        return torch.cat(strips, dim=1).to(pairs.angles.device)

    def _block(self, pairs: Preactivations, is_inner: bool) -> Tensor:
        sums = self._mehler(pairs, is_inner)
        if isinstance(self.activation, Hermite):
            return sums
        left, right = slope_of(self._function)(sums.new_tensor([-1e-12, 1e-12]))
        if abs(right - left) > 1e-6 * max(1, abs(left)):
            relu = _relu_moments(pairs) if is_inner else _RELU.duals(pairs)
            relu_tail = relu - Series(ReLU(), False, self.order)._mehler(pairs, is_inner)
            sums += (right - left) ** 2 * relu_tail
        return sums

    def _mehler(self, pairs: Preactivations, is_inner: bool) -> Tensor:
        from spikecli.activations.sums import mehler_gaps, mehler_sum

        cosines = pairs.angles.cos()
        # Only close pairs need the whole series, since cosⁱθ ≤ exp(−i·(1 − |cos θ|)).
        enough = math.inf if is_inner else float(_DECAY / (1 - cosines.abs().max()))
        terms = math.ceil(min(self.order + 1, enough))
        (left, rows), (right, columns) = (
            self._coefficients(norms, terms) for norms in (pairs.x_norms, pairs.z_norms)
        )

        def block(some: slice) -> Tensor:
            operands = [(left[i], rows[some], right[i], columns, cosines[some]) for i in (0, 1)]
            duals = [_call(mehler_sum, *tensors) for tensors in operands]
            if not is_inner:
                return torch.stack(duals)
            squares = x_squares[some] + z_squares
            gaps = squares - 2 * duals[0]
            j, k = (gaps < CLOSE_SHARE * squares).nonzero(as_tuple=True)
            versines = 2 * (pairs.angles[some][j, k] / 2).sin().square()
            gaps[j, k] = _call(mehler_gaps, left[0], rows[some][j], right[0], columns[k], versines)
            return torch.stack(torch.broadcast_tensors(*duals, x_squares[some], z_squares, gaps))

        if is_inner:
            x_squares = left[0].square().sum(dim=1)[rows, None]
            z_squares = right[0].square().sum(dim=1)[None, columns]
        return torch.cat(map_threads(block, slices(len(rows), _ROWS_FOR_A_THREAD)), dim=1)

    def _coefficients(self, norms: Tensor, terms: int) -> tuple[Tensor, Tensor]:
        """Coefficients (2, distinct norms, terms), and each point's index among them."""
        norms = norms.flatten()
        if isinstance(self.activation, Hermite):
            norms = norms.where(~is_unit(norms), 1.0)
        # Points of a sphere share one expansion, although their norms differ in the last bits.
        distinct, index = norms.round(decimals=13).unique(return_inverse=True)
        is_shared = len(distinct) == 1 and not self._is_known(distinct).all()
        kept = _cache_slot((key, float(distinct))) if is_shared and (key := self._key) else []
        if not kept:
            kept.append(self._expand(distinct, self.order + 1 if is_shared else terms))
        return kept[0][..., :terms], index

    @property
    def _key(self) -> Hashable | None:
        """What the expansions depend on, or None for an activation that could change unseen."""
        with suppress(TypeError):
            is_table = isinstance(self.activation, Hermite)
            state = self._whole if is_table else state_of(self.activation)
            return state, self.signal_only, self.order
        return None

    def _is_known(self, scales: Tensor) -> Tensor:
        """Where a Hermite activation's own coefficients serve, and no table need be made."""
        return (scales == 1) & isinstance(self.activation, Hermite)

    def _expand(self, scales: Tensor, terms: int) -> Tensor:
        if type(self.activation) is ReLU:
            unit = relu_coefficients(self.order + 1)
            factors = torch.stack([scales, scales.sign()])[..., None]
            return factors * torch.stack([unit, differentiate(unit)])[:, None, :terms]
        if (is_known := self._is_known(scales)).all():
            both = scales.new_empty(2, len(scales), terms)
        else:
            functions, key = (self._function, slope_of(self._function)), self._key
            panels = _panels_of(key) if key else {}
            both = expand_many(functions, scales, self.order, terms, panels)
        if isinstance(hermite := self.activation, Hermite) and is_known.any():
            unit = hermite.signal_coefficients() if self.signal_only else hermite.coefficients()
            known = torch.stack([unit, differentiate(unit)])[:, None]
            both[:, is_known] = torch.nn.functional.pad(known, (0, terms - len(unit)))
        return both


def _relu_moments(pairs: Preactivations) -> Tensor:
    duals, (a, b, _, r) = _RELU.through(pairs, 1.0)
    return torch.stack(torch.broadcast_tensors(*duals, a.square(), b.square(), r.square()))


@lru_cache(maxsize=32)
def _cache_slot(key: Hashable) -> list[Tensor]:
    return []


@lru_cache(maxsize=2)  # For a whole activation and its signal.
def _panels_of(key: Hashable) -> Panels:
    return {}


def _call(compiled: Callable, *tensors: Tensor) -> Tensor:
    return torch.from_numpy(compiled(*(tensor.contiguous().numpy() for tensor in tensors)))
