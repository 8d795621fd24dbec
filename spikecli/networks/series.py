"""The expectations of `duals` for any activation, from Hermite coefficients found by quadrature."""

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
from spikecli.activations.quadrature import expand, mean_squares
from spikecli.core.hardware import map_threads
from spikecli.core.parts import state_of
from spikecli.geometry.distances import CLOSE_SHARE
from spikecli.geometry.tiles import slices
from spikecli.networks.duals import Closed, Preactivations
from spikecli.networks.model import is_unit

# The coefficients of a block of points take at most this many numbers.
_COEFFICIENTS_AT_ONCE = 2**23
_ROWS_FOR_A_THREAD = 64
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

        (left, rows), (right, columns) = map(self._coefficients, (pairs.x_norms, pairs.z_norms))
        cosines = pairs.angles.cos()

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

        x_squares = left[0].square().sum(dim=1)[rows, None]
        z_squares = right[0].square().sum(dim=1)[None, columns]
        return torch.cat(map_threads(block, slices(len(rows), _ROWS_FOR_A_THREAD)), dim=1)

    def _coefficients(self, norms: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (2, distinct norms, order + 1), and each point's index among them."""
        norms = norms.flatten()
        if isinstance(self.activation, Hermite):
            norms = norms.where(~is_unit(norms), 1.0)
        # Points of a sphere share one expansion, although their norms differ in the last bits.
        distinct, index = norms.round(decimals=13).unique(return_inverse=True)
        kept = self._slot_for(float(distinct)) if len(distinct) == 1 else []
        if not kept:
            kept.append(self._expand(distinct))
        return kept[0], index

    def _slot_for(self, norm: float) -> list[Tensor]:
        """Where the expansion is kept that every block of a sphere's points asks for again."""
        with suppress(TypeError):  # An activation that could change unseen is expanded anew.
            if not isinstance(self.activation, Hermite):
                return _cache_slot((state_of(self.activation), self.signal_only, self.order, norm))
            if norm != 1:  # Its own coefficients serve there, and no table need be made.
                return _cache_slot((self._whole, self.signal_only, self.order, norm))
        return []

    def _expand(self, scales: Tensor) -> Tensor:
        if type(self.activation) is ReLU:
            unit = relu_coefficients(self.order + 1)
            factors = torch.stack([scales, scales.sign()])[..., None]
            return factors * torch.stack([unit, differentiate(unit)])[:, None, :-1]
        both = scales.new_zeros(2, len(scales), self.order + 1)
        is_known = torch.zeros(len(scales), dtype=torch.bool)
        if isinstance(hermite := self.activation, Hermite):
            is_known = scales == 1
            unit = hermite.signal_coefficients() if self.signal_only else hermite.coefficients()
            known = torch.stack([unit, differentiate(unit)])[:, None, : self.order + 1]
            both[:, is_known, : known.shape[2]] = known
        if not is_known.all():
            for i, function in enumerate([self._function, slope_of(self._function)]):
                both[i, ~is_known] = expand(function, scales[~is_known], self.order)[0]
        return both


def _relu_moments(pairs: Preactivations) -> Tensor:
    duals, (a, b, _, r) = _RELU.through(pairs, 1.0)
    return torch.stack(torch.broadcast_tensors(*duals, a.square(), b.square(), r.square()))


@lru_cache(maxsize=32)
def _cache_slot(key: Hashable) -> list[Tensor]:
    return []


def _call(compiled: Callable, *tensors: Tensor) -> Tensor:
    return torch.from_numpy(compiled(*(tensor.contiguous().numpy() for tensor in tensors)))
