"""The fused network against plain autograd, as ratios within one run.

Run it as `python -m benchmarks.networks`. Both sides get the same threads, data, initial weights
and order of points, and train for the paper's full 2,500 epochs. Compiling is not timed.
"""

import math
import sys
import time

import torch
from rich.console import Console
from rich.table import Table
from torch import nn

from spikecli.activations import ReLU, SpikyReLU
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.methods import NetworkMethod
from spikecli.networks import SGD, Network, Scaling

WIDTH, EPOCHS, LR = 10_000, 2500, 0.04
# Name, activation, the same in plain torch, and the least ratios for training and prediction.
CASES = [
    ("spiky", SpikyReLU(), lambda z: z.relu() + 0.01 * ((100 * z).sin() + (100 * z).cos()), 40, 40),
    ("ReLU", ReLU(), torch.relu, 40, 15),
]
# The two sides must have learnt the same function, up to float32 rounding over 37,500 steps.
LARGEST_DIFFERENCE = 0.01


class Half(nn.Module):
    def __init__(self, activation, start):
        super().__init__()
        self.activation = activation
        self.inner, self.outer = (nn.Parameter(layer[0].clone()) for layer in start.weights)
        self.b, self.c = (nn.Parameter(layer[0].clone()) for layer in start.biases)

    def forward(self, x):
        z = nn.functional.linear(math.sqrt(2 / x.shape[1]) * x, self.inner, self.b)
        return math.sqrt(2 / WIDTH) * (self.activation(z) @ self.outer[0]) + self.c


class Plain(nn.Module):
    def __init__(self, activation, start):
        super().__init__()
        self.first, self.second = Half(activation, start), Half(activation, start)

    def forward(self, x):
        return (self.first(x) - self.second(x)) / math.sqrt(2)

    def fit(self, data):
        x, y, rng = data.x_train.float(), data.y_train.float(), data.draw.rng("shuffling")
        optimiser = torch.optim.SGD(self.parameters(), lr=LR)
        for _ in range(EPOCHS):
            for i in rng.permutation(len(x)).tolist():
                optimiser.zero_grad()
                nn.functional.mse_loss(self(x[i : i + 1]), y[i : i + 1]).backward()
                optimiser.step()


def timed(work, *arguments, runs):
    """The outcome of `work`, and its least time."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        outcome = work(*arguments)
        times.append(time.perf_counter() - start)
    return outcome, min(times)


def paper_data():
    return Synthetic(Sphere(1), Linear(), GaussianNoise(0.25), n=15).load(Draw())


def initial_network(activation, data):
    return Network.initial(activation, Scaling.of(activation, data.x_train), [2, WIDTH], Draw())


def main():
    data = paper_data()
    title = f"Networks of width 2 × {WIDTH:,}, {torch.get_num_threads()} threads"
    table, misses = Table("task", "plain", "fused", "ratio", "target", "", title=title), 0
    for name, activation, formula, *targets in CASES:
        plain = Plain(formula, initial_network(activation, data))
        method = NetworkMethod(activation, SGD(LR, EPOCHS), WIDTH, history=False)
        _, plain_training = timed(plain.fit, data, runs=1)
        fit, fused_training = timed(method.fit, data, runs=4)
        with torch.no_grad():
            expected, plain_prediction = timed(plain, data.x_test.float(), runs=3)
        found, fused_prediction = timed(fit.model.predict, data.test.inputs, runs=5)
        if (difference := (found - expected).abs().max()) > LARGEST_DIFFERENCE:
            sys.exit(f"The {name} networks differ by {difference:.2g}, so no ratio is shown.")
        rows = [
            ("training", plain_training, fused_training),
            ("10,000 predictions", plain_prediction, fused_prediction),
        ]
        for (task, slow, fast), target in zip(rows, targets, strict=True):
            is_met = slow / fast >= target
            misses += not is_met
            cells = f"{slow:.3g} s", f"{fast:.3g} s", f"{slow / fast:.0f}×", f"{target}×"
            table.add_row(f"{name} {task}", *cells, "met" if is_met else "MISSED")
    Console().print(table)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
