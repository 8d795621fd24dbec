"""The fused network against plain autograd, as ratios within one run.

Run it as `python -m benchmarks.networks`. Both sides get the same threads, data, initial weights
and order of points, and train for the paper's full 2,500 epochs. Compiling is not timed.
With 30 and 784 inputs they take a few steps, which are timed alone.
"""

import math
import sys
import time

import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from torch import nn

from spikecli.activations import ReLU, SpikyReLU
from spikecli.core.seeds import Draw
from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
from spikecli.methods import NetworkMethod
from spikecli.networks import GD, SGD, Adam, Network, Scaling
from spikecli.networks.trainer import Job
from spikecli.networks.training import trainer_for

WIDTH, EPOCHS, LR = 10_000, 2500, 0.04
# Name, activation, the same in plain torch, and the least ratios for training and prediction.
CASES = [
    ("spiky", SpikyReLU(), lambda z: z.relu() + 0.01 * ((100 * z).sin() + (100 * z).cos()), 40, 40),
    ("ReLU", ReLU(), torch.relu, 40, 15),
]
# The two sides must have learnt the same function, up to float32 rounding over 37,500 steps.
LARGEST_DIFFERENCE = 0.01
# Inputs, points, the schedule, and the least ratio. With 784 inputs a full batch is the same two
# matrix products on both sides, so that case is only a guard.
MANY_INPUTS = [
    (30, 512, SGD(1e-3, 1), 3),
    (30, 512, Adam(1e-4, 2), 3),
    (30, 512, GD(1e-3, 4), 3),
    (784, 32, SGD(1e-3, 1), 3),
    (784, 256, Adam(1e-4, 1), 3),
    (784, 256, GD(1e-3, 4), 0.8),
]
PAPER = SGD(LR, EPOCHS)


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

    def fit(self, data, schedule=PAPER):
        x, y, rng = data.x_train.float(), data.y_train.float(), data.draw.rng("shuffling")
        kind = torch.optim.Adam if isinstance(schedule, Adam) else torch.optim.SGD
        optimiser = kind(self.parameters(), lr=schedule.lr)
        for _ in range(schedule.epochs):
            for rows in torch.from_numpy(rng.permutation(len(x))).split(schedule.batch(len(x))):
                optimiser.zero_grad()
                nn.functional.mse_loss(self(x[rows]), y[rows]).backward()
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
    x = data.x_train
    return Network.initial(activation, Scaling.of(activation, x), [x.shape[1], WIDTH], Draw())


def many_inputs(inputs, n, schedule):
    """The times of the plain loop and of our trainer."""
    data = Synthetic(Sphere(inputs - 1), Linear(), GaussianNoise(0.25), n=n, n_test=1).load(Draw())
    _, activation, formula, *_ = CASES[0]
    job = Job(initial_network(activation, data), data.x_train, data.y_train, schedule.lr, Draw())
    ours = trainer_for([job], schedule, "all")
    orders = np.tile(np.arange(n), (1, schedule.epochs, 1))
    plain = Plain(formula, job.network)
    return timed(plain.fit, data, schedule, runs=3)[1], timed(ours.run, orders, runs=3)[1]


def main():
    data = paper_data()
    title = f"Networks of width 2 × {WIDTH:,}, {torch.get_num_threads()} threads"
    table, rows = Table("task", "plain", "spikecli", "ratio", "target", "", title=title), []
    for name, activation, formula, for_training, for_prediction in CASES:
        plain = Plain(formula, initial_network(activation, data))
        method = NetworkMethod(activation, PAPER, WIDTH, history=False)
        _, plain_training = timed(plain.fit, data, runs=1)
        fit, fused_training = timed(method.fit, data, runs=4)
        with torch.no_grad():
            expected, plain_prediction = timed(plain, data.x_test.float(), runs=3)
        found, fused_prediction = timed(fit.model.predict, data.test.inputs, runs=5)
        if (difference := (found - expected).abs().max()) > LARGEST_DIFFERENCE:
            sys.exit(f"The {name} networks differ by {difference:.2g}, so no ratio is shown.")
        rows += [
            (f"{name} training", plain_training, fused_training, for_training),
            (f"{name} 10,000 predictions", plain_prediction, fused_prediction, for_prediction),
        ]
    for inputs, n, schedule, target in MANY_INPUTS:
        task = f"{inputs} inputs, {type(schedule).__name__}"
        rows.append((task, *many_inputs(inputs, n, schedule), target))
    for task, slow, fast, target in rows:
        cells = f"{slow:.3g} s", f"{fast:.3g} s", f"{slow / fast:.3g}×", f"{target}×"
        table.add_row(task, *cells, "met" if slow / fast >= target else "MISSED")
    Console().print(table)
    return int(any(slow / fast < target for _, slow, fast, target in rows))


if __name__ == "__main__":
    sys.exit(main())
