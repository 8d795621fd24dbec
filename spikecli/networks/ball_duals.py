"""The closed forms of `duals` in ball arithmetic, for `solver=precise`."""

from typing import Any, NamedTuple, Self

import numpy as np
from flint import arb

from spikecli.activations import Sine
from spikecli.kernels.balls import Pairs, both_active, each, next_angles, root
from spikecli.networks.duals import Closed


class BallLayer(NamedTuple):
    """`Preactivations` as balls, with their covariances `dots`. A zero norm has the angle π."""

    norms: tuple[np.ndarray, np.ndarray]
    angles: np.ndarray
    dots: np.ndarray
    squared_distances: np.ndarray
    is_same: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs, input_gain: float) -> Self:
        gain, (a, b) = arb(input_gain), pairs.norms
        squares = pairs.dots * gain**2, pairs.squared_distances * gain**2
        return cls((a * gain, b * gain), pairs.angles, *squares, pairs.is_same)

    @classmethod
    def diagonal(cls, norms: np.ndarray) -> Self:
        """Each of these pre-activations against itself."""
        zeros = np.full(norms.shape, arb(0))
        return cls((norms, norms), zeros, norms * norms, zeros, np.ones(norms.shape, bool))


class BallForms(Closed):
    """`Closed` for a `BallLayer`. What cancels here only costs bits, which the solver adds."""

    def spike_duals(self, layer: Any) -> Any:
        if self.sine is None:
            return np.full((2, *layer.dots.shape), arb(0))
        of_sine = _sine_duals(self.sine, layer)
        return of_sine + _cross_duals(self.sine, layer) if self.has_relu else of_sine

    def duals(self, layer: Any) -> Any:
        spike = self.spike_duals(layer)
        return _relu_duals(layer) + spike if self.has_relu else spike

    def through(self, layer: Any, variance: float) -> tuple[Any, Any]:
        scaled, pi, zero = variance * self.duals(layer), arb.pi(), arb(0)
        a, b = (variance * self.duals(BallLayer.diagonal(norms))[0] for norms in layer.norms)
        if self.sine is None:
            angles = next_angles(layer.angles)
        else:
            crosses = each(root, a * b - scaled[0] * scaled[0])
            angles = np.subtract(pi / 2, each(arb.atan2, scaled[0], crosses))
        angles = np.where(a * b == 0, pi, np.where(layer.is_same, zero, angles))
        gaps = np.where(layer.is_same, zero, a + b - 2 * scaled[0])
        norms = each(root, a), each(root, b)
        return scaled, BallLayer(norms, angles, scaled[0], gaps, layer.is_same)


def _relu_duals(layer: BallLayer) -> np.ndarray:
    active, scales = both_active(layer.angles), np.multiply(*layer.norms)
    return np.stack([scales * np.sin(layer.angles) / arb.pi() + layer.dots * active, active]) / 2


def _sine_duals(sine: Sine, layer: BallLayer) -> np.ndarray:
    amplitude, frequency = _wave(sine)
    values = np.exp(layer.squared_distances / -sine.gamma) * (amplitude**2 / 2)
    return np.stack([values, values * frequency**2])


def _cross_duals(sine: Sine, layer: BallLayer) -> np.ndarray:
    """E[ReLU(u)·sine(v)] + E[sine(u)·ReLU(v)], and the same for the slopes."""
    (amplitude, frequency), pi = _wave(sine), arb.pi()
    cosines, sines = np.cos(layer.angles), np.sin(layer.angles)
    total = np.zeros((2, *cosines.shape), object)
    for relu_norm, sine_norm in (layer.norms, layer.norms[::-1]):
        t, across = (wave * (sine_norm * frequency) for wave in (cosines, sines))
        turn = np.exp(t * t / -2) * (1 - each(arb.erfi, t / arb(2).sqrt())) / 2
        size = np.exp(across * across / -2) * (amplitude / arb(2).sqrt())
        total[0] += size * relu_norm * (t * turn + (2 * pi).rsqrt())
        total[1] += size * each(arb.sgn, relu_norm) * frequency * turn
    return total


def _wave(sine: Sine) -> tuple[arb, arb]:
    """The amplitude and the frequency."""
    power = arb(sine.rho) * (sine.gamma if sine.limit == "ntk" else 2)
    return power.sqrt(), (2 / arb(sine.gamma)).sqrt()
