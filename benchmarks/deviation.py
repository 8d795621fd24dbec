"""The error of the predictive deviation from neighbours, which is taken here at any size.

python -m benchmarks.deviation [case ...]
"""

import sys
import warnings

from spikecli.config.settings import Settings
from spikecli.core.errors import SpikeWarning
from spikecli.experiments.trials import each_trial
from spikecli.solvers import process

CASES = {
    "sphere": "d=2 n=50000 rho=theory",
    "sphere-plain": "d=2 n=20000 kernel=laplace",
    "disc": "dataset=ball d=2 n=10000 rho=1",
    "ten": "d=10 n=6000 rho=1 kernel.bandwidth=median",
    "ten-smooth": "d=10 n=6000 kernel=spiky_gaussian rho=0.01 kernel.bandwidth=4",
}
_SHOWN = ("std_neighbours", "std_error", "std_scale_error", "coverage_95")


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore", SpikeWarning)  # The table shows the errors that they name.
    process.EXACT_UP_TO = 0
    print("case", *_SHOWN, sep="\t")
    for name in names or CASES:
        settings = Settings.compose(*CASES[name].split(), "solver=cg", "n_test=1000", "std=true")
        metrics = next(each_trial(settings)).metrics
        print(name, *(f"{metrics[key]:.3g}" for key in _SHOWN), sep="\t", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
