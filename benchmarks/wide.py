"""Every estimator and experiment, through each interface, at a usual size and at ten times that.

    python -m benchmarks.wide [--through command|run|sklearn] [CASE ...]

The command and `spikecli.run` read the data, score, write the tables and draw the plots.
scikit-learn fits, and predicts 10,000 rows. Each case has a process of its own, in which a run at
the usual size comes first, so imports and most compiling are not timed. Memory is what the larger
run adds to that process. The target is a growth of at most twice what the work needs.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import spikecli
from benchmarks.timing import conclude, parse_cases
from spikecli.cli import main as command
from spikecli.core.portable import peak_bytes

INTERFACES = ("command", "run", "sklearn")
LEEWAY = 2
_PRELOADED = ["spikecli.api", "spikecli.regressor", "spikecli.plots.style", "numba"]


class Case(NamedTuple):
    """Overrides in which {n} is the size, {csv} a table of n rows, and {run} a fit of n points.

    Args:
        line: the overrides.
        size: the usual size.
        power: the work grows like the size to this power.
        columns: the inputs of the table, and of scikit-learn's data. 0 leaves scikit-learn out.
    """

    line: str
    size: int
    power: int = 1
    columns: int = 0


_TABLE = "dataset.path={csv} dataset.target=y"
_NETWORK = "activation=spiky_relu estimator.width=1000 schedule.epochs=20"
CASES = {
    "ridgeless": Case("d=2 n={n} kernel=spiky_laplace", 5000, columns=2),
    "ridge": Case("d=10 n={n} kernel=laplace estimator=ridge", 1500, 2, 10),
    "gradient_flow": Case("d=2 n={n} kernel=laplace estimator=gradient_flow", 3000, columns=2),
    "gradient_descent": Case("d=2 n={n} kernel=laplace estimator=gradient_descent", 3000, 1, 2),
    "network": Case("d=10 n={n} " + _NETWORK, 1000, columns=10),
    "network_limit": Case("d=10 n={n} activation=spiky_relu estimator=network_limit", 300, 2, 10),
    "module": Case("d=10 n={n} estimator=module schedule=adam schedule.epochs=2", 1000, 1, 10),
    "max_margin": Case("dataset=two_gaussians d=10 n={n} estimator=max_margin", 300, 3),
    "min_norm_relu": Case("dataset=ball n={n} estimator=min_norm_relu", 10_000, columns=1),
    "singular": Case("d=10 n={n} estimator=singular", 1000, 2, 10),
    "nearest": Case("d=2 n={n} estimator=nearest", 10_000, columns=2),
    "learned": Case(_TABLE, 800, 2, 10),
    "csv": Case(_TABLE + " kernel=spiky_laplace", 30_000, columns=2),
    "measures": Case("d=2 n={n} measures=[l1,sup,h1,membership]", 1000),
    "compare": Case("experiment=compare d=2 n={n} repeats=3", 1000),
    "grid": Case("experiment=grid d=2 n={n}", 100, 3),
    "scaling": Case("experiment=scaling d=2 repeats=2 experiment.sizes=[25,50,{n}]", 300, 3),
    "forecast": Case("experiment=forecast d=2 rho=theory experiment.sizes=[10,{n}]", 10**6, 0),
    "path": Case("experiment=path d=2 n={n} kernel=laplace", 200, 3),
    "spectrum": Case("experiment=spectrum d=2 n={n}", 150, 3),
    "activation": Case("experiment=activation activation=hermite experiment.points={n}", 2000),
    "width": Case("experiment=width n=15 activation=spiky_relu experiment.widths=[16,{n}]", 1000),
    "coordinates": Case("experiment=coordinates activation=relu experiment.widths=[16,{n}]", 500),
    "features": Case("experiment=features d=10 n={n} " + _NETWORK, 100, 2),
    "robustness": Case("experiment=robustness d=2 n=200 repeats={n}", 1),
    "noise_profile": Case("experiment=noise_profile dataset=two_gaussians repeats=1 n={n}", 100, 3),
    "predict": Case("experiment=predict source={run} dataset.path={csv}", 10_000, columns=2),
    "rerun": Case("experiment=rerun source={run}", 5000, columns=2),
    "report": Case("experiment=report source={run}", 5000, columns=2),
    "plot": Case("experiment=plot source=repeated experiment.x=n", 20),
}


def table(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    x = rng.random((rows, columns))
    frame = pd.DataFrame(x, columns=[f"x{i + 1}" for i in range(columns)])
    return frame.assign(y=np.sin(3 * x[:, 0]) + x[:, -1] ** 2 + 0.3 * rng.normal(size=rows))


def seconds_of(case: Case, size: int, interface: str) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if "{csv}" in case.line or "{run}" in case.line:
            table(size, case.columns).to_csv("table.csv", index=False)
        if "{run}" in case.line:
            keys = _TABLE.format(csv="table.csv") + " kernel=spiky_laplace plots=false"
            spikecli.run(*keys.split(), directory=Path("fitted"))
        if "source=repeated" in case.line:
            spikecli.run("n=20", "n_test=20", f"repeats={size}", directory=Path("repeated"))
        words = case.line.format(n=size, csv="table.csv", run="fitted").split()
        if interface == "sklearn":
            kept = [word for word in words if not word.startswith(("d=", "n=", "dataset"))]
            train, test = table(size, case.columns), table(10_000, case.columns).drop(columns="y")
        start = time.perf_counter()
        if interface == "sklearn":
            spikecli.SpikeRegressor(overrides=kept).fit(train, train.pop("y")).predict(test)
        elif interface == "run":
            spikecli.run(*words, directory=Path("out"))
        elif command(words):
            raise RuntimeError(f"spikecli {' '.join(words)} failed")
        return time.perf_counter() - start


def measured(case: Case, interface: str) -> list[tuple[float, float]]:
    """The seconds and the added gigabytes at both sizes."""
    found, said = [], io.StringIO()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(said):
        seconds_of(case, case.size, interface)
        before = peak_bytes()
        for size in (case.size, 10 * case.size):
            found.append((seconds_of(case, size, interface), (peak_bytes() - before) / 1e9))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--through", choices=INTERFACES, help="one interface alone")
    flags, missed, context = parse_cases(parser, CASES), [], get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    print(f"{'':26}{'size':>10}{'time':>9}{'at 10×':>9}{'memory':>10}{'growth':>8}{'needed':>8}")
    for name in flags.cases or CASES:
        case = CASES[name]
        for interface in [flags.through] if flags.through else INTERFACES:
            if interface == "sklearn" and (not case.columns or "experiment=" in case.line):
                continue
            with ProcessPoolExecutor(1, mp_context=context) as pool:
                (usual, _), (large, memory) = pool.submit(measured, case, interface).result()
            growth, needed = large / usual, 10**case.power
            missed += [f"{name} through {interface}"] * (growth > LEEWAY * needed)
            print(
                f"{name:18}{interface:8}{case.size:10,}{usual:7.2f} s{large:7.2f} s{memory:7.2f} GB"
                f"{growth:7.1f}×{needed:7,}×",
                flush=True,
            )
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
