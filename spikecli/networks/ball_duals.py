"""The closed forms of `duals` in ball arithmetic, for `solver=precise`."""

import numpy as np
from flint import arb

from spikecli.activations import Sine
from spikecli.kernels.balls import Pairs, both_active, each


def relu_duals(pairs: Pairs, gain: arb) -> np.ndarray:
    """Both expectations for ReLU at the points times `gain`, stacked as (2, m, n)."""
    active = both_active(pairs.angles)
    values = pairs.scales * np.sin(pairs.angles) / arb.pi() + pairs.dots * active
    return np.stack([values * (gain * gain), active]) / 2


def sine_duals(sine: Sine, pairs: Pairs, gain: arb) -> np.ndarray:
    """Both expectations for the sine."""
    amplitude, frequency = _wave(sine)
    values = np.exp(pairs.squared_distances * (-gain * gain / sine.gamma)) * (amplitude**2 / 2)
    return np.stack([values, values * frequency**2])


def cross_duals(sine: Sine, pairs: Pairs, gain: arb) -> np.ndarray:
    """E[ReLU(u)·sine(v)] + E[sine(u)·ReLU(v)], and the same for the slopes."""
    (amplitude, frequency), pi = _wave(sine), arb.pi()
    cosines, sines = np.cos(pairs.angles), np.sin(pairs.angles)
    total = np.zeros((2, *cosines.shape), object)
    for relu_norm, sine_norm in (pairs.norms, pairs.norms[::-1]):
        t, across = (wave * (sine_norm * (gain * frequency)) for wave in (cosines, sines))
        turn = np.exp(t * t / -2) * (1 - each(arb.erfi, t / arb(2).sqrt())) / 2
        size = np.exp(across * across / -2) * (amplitude / arb(2).sqrt())
        total[0] += size * relu_norm * gain * (t * turn + (2 * pi).rsqrt())
        total[1] += size * each(arb.sgn, relu_norm) * frequency * turn
    return total


def _wave(sine: Sine) -> tuple[arb, arb]:
    """The amplitude and the frequency."""
    power = arb(sine.rho) * (sine.gamma if sine.limit == "ntk" else 2)
    return power.sqrt(), (2 / arb(sine.gamma)).sqrt()
