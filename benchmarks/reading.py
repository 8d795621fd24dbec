"""How quickly tables are read, from the file to a split and standardised `Dataset`.

python -m benchmarks.reading [CASE ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.timing import Timing, conclude, in_new_process, judge, parse_cases, show, timed
from spikecli.core.seeds import Draw
from spikecli.data import File, measured

RNG = np.random.default_rng(0)
WORDS = np.array(["north", "south", "east", "west", "centre"])


def numbers(rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(RNG.normal(size=(rows, columns)).round(6)).add_prefix("x")


def words(rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(RNG.choice(WORDS, (rows, columns))).add_prefix("x")


def moments(form: str) -> Callable[[int, int], pd.DataFrame]:
    def written(rows: int, columns: int) -> pd.DataFrame:
        stamps = pd.to_datetime(1.4e9 + RNG.integers(3e8, size=rows), unit="s")
        return numbers(rows, columns).assign(x0=stamps.strftime(form))

    return written


def prices(rows: int, columns: int) -> pd.DataFrame:
    table = numbers(rows, columns)
    return table.assign(x0=(1000 * np.exp(table["x0"])).map("${:,.2f}".format))


# The cells, and the rows and input columns.
CASES = {
    "numbers": (numbers, 1_000_000, 2),
    "wide-numbers": (numbers, 20_000, 200),
    "categories": (words, 1_000_000, 2),
    "wide-categories": (words, 200, 500),
    "iso-dates": (moments("%Y-%m-%d %H:%M:%S"), 1_000_000, 2),
    "am-pm": (moments("%m/%d/%Y %I:%M:%S %p"), 50_000, 2),
    "prices": (prices, 500_000, 2),
}


def read(path: Path, warm_up: Path) -> Timing:
    """Its answer is the memory that reading adds, in bytes."""

    def work(file: Path) -> None:
        measured._last_reading.clear()
        File(file, "y").load(Draw())

    work(warm_up)
    before = psutil.Process().memory_info().rss
    memory = 1e9 * timed(lambda: work(path), repeats=1).gigabytes - before
    return timed(lambda: work(path), repeats=3)._replace(answer=memory)


def written(table: pd.DataFrame, path: Path) -> tuple[Path, Path]:
    table = table.assign(y=RNG.normal(size=len(table)).round(6))
    table.to_csv(path, index=False)
    table.head(100).to_csv(head := path.with_stem("head"), index=False)
    return path, head


def compare(name: str, folder: Path) -> bool:
    make, *shape = CASES[name]
    print(f"{name}: {shape[0]:,} rows of {shape[1]} inputs")
    ours = in_new_process(read, *written(make(*shape), path := folder / "table.csv"))
    show("spikecli", ours)
    if make is not numbers:
        plain = in_new_process(read, *written(numbers(*shape), folder / "numbers.csv"))
        show("the same table as numbers", plain)
        return judge("time over that of numbers", ours.seconds / plain.seconds, most=5)
    theirs = timed(lambda: pd.read_csv(path), repeats=3)
    show("pandas.read_csv", theirs)
    is_quick = judge("time over that of pandas", ours.seconds / theirs.seconds, most=5)
    return (
        judge("memory over the file's size", ours.answer / path.stat().st_size, most=8) and is_quick
    )


def main() -> int:
    flags = parse_cases(argparse.ArgumentParser(description=__doc__), CASES)
    with tempfile.TemporaryDirectory() as folder:
        return conclude([name for name in flags.cases or CASES if not compare(name, Path(folder))])


if __name__ == "__main__":
    sys.exit(main())
