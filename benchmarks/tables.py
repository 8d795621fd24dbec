"""Our defaults on public tables, beside scikit-learn's tuned KernelRidge and its gradient boosting.

    python -m benchmarks.tables [--path FOLDER] [SET ...]

The tables are those of scikit-learn and of R's package mlbench, which Debian has as
r-cran-mlbench. A FOLDER may add concrete.csv, ccpp.csv and earthquakes-23k.csv. All contenders see
the same splits and the same standardised inputs. The exit status is 1 if our error is more than 5%
above KernelRidge's on some set.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks.timing import conclude, parse_cases
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Dataset

# KernelRidge's search makes 126 fits of each split, which is what bounds the rows.
SPLITS, MOST_ROWS, WITHIN = 5, 1000, 1.05
ALPHAS, GAMMAS = 10.0 ** np.arange(-4, 2), 4.0 ** np.arange(-4, 3)
OPTIONS = {
    "Gaussian": "kernel=spiky_gaussian kernel.bandwidth=auto",
    "scales": "kernel.scales=auto",
}


class Table(NamedTuple):
    """How to get a table, and the column to predict."""

    read: Callable[[], pd.DataFrame]
    target: str
    has_classes: bool = False


def from_r(name: str, *ignored: str) -> pd.DataFrame:
    script = f"data({name}, package='mlbench'); write.csv({name}, row.names=FALSE)"
    text = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return pd.read_csv(io.StringIO(text.stdout)).drop(columns=list(ignored))


def from_scikit(name: str) -> pd.DataFrame:
    return getattr(datasets, f"load_{name}")(as_frame=True).frame


def tables(folder: Path | None) -> dict[str, Table]:
    found = {
        # The column b was constructed from the share of Black residents.
        "boston": Table(partial(from_r, "BostonHousing", "b"), "medv"),
        "ozone": Table(partial(from_r, "Ozone"), "V4"),
        "servo": Table(partial(from_r, "Servo"), "Class"),
        "diabetes": Table(partial(from_scikit, "diabetes"), "target"),
        "sonar": Table(partial(from_r, "Sonar"), "Class", True),
        "vehicle": Table(partial(from_r, "Vehicle"), "Class", True),
        "cancer": Table(partial(from_scikit, "breast_cancer"), "target", True),
    }
    if folder is None:
        return found
    quakes = partial(pd.read_csv, folder / "earthquakes-23k.csv", usecols=[1, 2, 3])
    return found | {
        "concrete": Table(partial(pd.read_csv, folder / "concrete.csv"), "strength"),
        "power": Table(partial(pd.read_csv, folder / "ccpp.csv", skiprows=[1]), "PE"),
        "earthquakes": Table(quakes, "Magnitude"),
    }


def ours(settings: Settings, data: Dataset) -> np.ndarray:
    """Each contender gives its predictions or scores at the test rows, in the model's units."""
    return method_of(settings).fit(data).model.model.predict(data.x_test).numpy()


def kernel_ridge(data: Dataset) -> np.ndarray:
    x, y = data.x_train.numpy(), data.y_train.numpy()
    grid = {"alpha": ALPHAS, "gamma": GAMMAS / x.var(axis=0).sum()}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=folds
    )
    return search.fit(x, y).predict(data.x_test.numpy())


def boosting(data: Dataset) -> np.ndarray:
    x, y, test = data.x_train.numpy(), data.y_train.numpy(), data.x_test.numpy()
    if y.ndim == 1:
        return HistGradientBoostingRegressor(random_state=0).fit(x, y).predict(test)
    classifier = HistGradientBoostingClassifier(random_state=0)
    return classifier.fit(x, y.argmax(axis=1)).predict_proba(test)


def score(contender: Callable[[Dataset], np.ndarray], splits: list[Dataset]) -> tuple[float, float]:
    """The test MSE or the share of wrong classes, and the time to fit and predict, as means."""
    start, errors = time.perf_counter(), []
    for data in splits:
        predicted, y = contender(data), data.units.encode_target(data.test.y).numpy()
        if y.ndim == 1:
            errors.append(np.mean((predicted - y) ** 2) * data.units.target_scale**2)
        else:
            errors.append(np.mean(predicted.argmax(axis=1) != y.argmax(axis=1)))
    return float(np.mean(errors)), (time.perf_counter() - start) / len(splits)


def compare(name: str, table: Table, folder: Path) -> bool:
    """Print one row of the table, and say whether it meets the target."""
    frame, path = table.read().dropna(), folder / f"{name}.csv"
    frame.sample(min(len(frame), MOST_ROWS), random_state=0).to_csv(path, index=False)
    words = [f"dataset.path={path}", f"dataset.target={table.target}", "device=cpu"]
    words += ["task=classify"] * table.has_classes
    defaults = Settings.compose(*words)
    others = [partial(ours, Settings.compose(*words, *more.split())) for more in OPTIONS.values()]
    source = source_of(defaults)
    splits = [source.load(Draw(0, repeat)) for repeat in range(SPLITS)]
    ours(defaults, splits[0])  # Compilation stays out of the times.
    contenders = partial(ours, defaults), kernel_ridge, boosting, *others
    scores = [score(contender, splits) for contender in contenders]
    cells = [f"{error:.4g} ({seconds:.2f} s)" for error, seconds in scores]
    ratio, shape = scores[0][0] / scores[1][0], f"{len(splits[0].train)} × {frame.shape[1] - 1}"
    row = [name, shape, *cells[:2], f"{ratio:.2f}", *cells[2:]]
    print(f"| {' | '.join(row)} |", flush=True)
    return ratio <= WITHIN


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--path", type=Path, help="a folder with three further tables")
    flags = parse_cases(parser, tables(Path()))
    available = tables(flags.path)
    if missing := set(flags.cases) - set(available):
        parser.error(f"{missing.pop()} needs --path")
    warnings.simplefilter("ignore", SpikeWarning)
    heads = "set", "training rows × columns", "defaults", "KernelRidge", "ratio", "boosting"
    print(f"| {' | '.join([*heads, *OPTIONS])} |")
    with tempfile.TemporaryDirectory() as folder:
        names = flags.cases or available
        return conclude([n for n in names if not compare(n, available[n], Path(folder))])


if __name__ == "__main__":
    sys.exit(main())
