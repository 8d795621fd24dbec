"""`make paper` from nothing, in units of one plain-autograd training of the spiky network.

Run it as `python -m benchmarks.paper`. Both are timed in this run, on the same cores. A reduced
paper comes first, so that most compiling is not timed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.networks import CASES, Plain, initial_network, paper_data
from benchmarks.timing import Timing, conclude, judge, show, timed
from spikecli.paper.report import FACTS

# A guard against a slowdown: it takes 5 or 6, and times vary.
# Figure I.4 alone takes longer than two plain trainings.
TARGET = 7
SHOWN_RUNS = 8


def make_paper(*flags: str) -> Timing:
    """The answer is paper.json. A run or a claim that fails ends the benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "spikecli.cli.paper", "--folder", folder, *flags]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, facts = time.perf_counter() - start, json.loads(Path(folder, FACTS).read_bytes())
    return Timing(facts, seconds, facts["peak_memory_gb"])


def main() -> int:
    make_paper("--quick")
    paper, data, (_, activation, formula, *_) = make_paper(), paper_data(), CASES[0]
    plain = Plain(formula, initial_network(activation, data))
    training = timed(lambda: plain.fit(data), repeats=1)
    show("plain spiky training", training)
    show("make paper", paper, f"{paper.answer['claims_that_hold']} claims hold")
    runs = sorted(paper.answer["run_seconds"].items(), key=lambda run: -run[1])[:SHOWN_RUNS]
    print("  the longest runs:", ", ".join(f"{name} {seconds:.0f} s" for name, seconds in runs))
    is_met = judge("plain trainings", paper.seconds / training.seconds, most=TARGET)
    return conclude([] if is_met else ["paper"])


if __name__ == "__main__":
    sys.exit(main())
