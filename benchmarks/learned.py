"""The learned kernel beside CatBoost, xRFM and scikit-learn's boosting, and beside GPBoost.

Run it as `python -m benchmarks.learned --tables FOLDER [--pixels TRAIN TEST] [CASE ...]`, after
`pip install catboost xrfm gpboost`. Every learner has its defaults.

FOLDER holds shuffled CSV files with the target `y`, and an index.csv with each one's `name` and
`task`. A learner trains on the first rows, at most 80%, and is tested on the last 2,000 of the
others. A ratio is its RMSE over CatBoost's or, for classes, its share of errors plus 0.005 over
CatBoost's. The score is the ratios' geometric mean, with those below 0.5 taken as 0.5.

TRAIN and TEST hold two coordinates and then a target.
"""

import argparse
import contextlib
import io
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks.timing import conclude, in_new_process, judge, parse_cases, show, timed
from spikecli import SpikeClassifier, SpikeRegressor
from spikecli.plots.style import BLUE, ORANGE, REFERENCE, panels, styled

# For each number of training rows: the most that the score and the time over CatBoost's may be.
TARGETS = {"1500": (1500, 0.88, 1.0), "all": (sys.maxsize, 0.90, 2.0)}
WORST_RATIO, LEAST_RATIO, CLASS_SLACK, TEST_ROWS = 1.25, 0.5, 0.005, 2000
PIXELS_RMSE, PIXELS_SPEEDUP = 1.25, 10
# 100,000 rows of 10 columns would take 80 GB as a matrix.
LARGE_GIGABYTES, LARGE_SECONDS = 4, 120


class Split(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray
    x_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool

    def error(self, predictions: np.ndarray) -> float:
        if self.has_classes:
            return float((predictions.ravel() != self.y_test).mean())
        return float(np.sqrt(((predictions.ravel() - self.y_test) ** 2).mean()))

    @property
    def categories(self) -> list[str]:
        return list(self.x.select_dtypes(exclude="number"))


def splits(folder: Path, rows: int) -> dict[str, Split]:
    found = {}
    for name, task in pd.read_csv(folder / "index.csv")[["name", "task"]].to_numpy():
        frame, has_classes = pd.read_csv(folder / f"{name}.csv"), task == "classification"
        y = frame.pop("y")
        y = pd.factorize(y, sort=True)[0] if has_classes else y.to_numpy(float)
        n = min(rows, len(frame) * 4 // 5)
        test = slice(max(n, len(frame) - TEST_ROWS), None)
        found[name] = Split(frame[:n], y[:n], frame[test], y[test], has_classes)
    return found


def ours(split: Split) -> np.ndarray:
    model = (SpikeClassifier if split.has_classes else SpikeRegressor)()
    return model.fit(split.x, split.y).predict(split.x_test)


def catboost(split: Split) -> np.ndarray:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if split.has_classes else CatBoostRegressor
    model = kind(verbose=0, allow_writing_files=False, cat_features=split.categories)
    return model.fit(split.x, split.y).predict(split.x_test)


def boosting(split: Split) -> np.ndarray:
    kind = HistGradientBoostingClassifier if split.has_classes else HistGradientBoostingRegressor
    both = pd.concat([split.x, split.x_test]).astype(dict.fromkeys(split.categories, "category"))
    n = len(split.x)
    return kind(random_state=0).fit(both[:n], split.y).predict(both[n:])


def xrfm(split: Split) -> np.ndarray:
    """It needs numbers on one scale, and keeps a fifth of the rows to validate on."""
    from xrfm import xRFM

    n, fitted = len(split.x), len(split.x) * 4 // 5
    x = pd.get_dummies(pd.concat([split.x, split.x_test]), dtype=float)
    numbers = list(split.x.select_dtypes("number"))
    x[numbers] = (x[numbers] - x[numbers][:n].mean()) / x[numbers][:n].std().replace(0, 1)
    x = x.to_numpy(np.float32)
    mean, scale = (0, 1) if split.has_classes else (split.y.mean(), split.y.std())
    y = split.y if split.has_classes else ((split.y - mean) / scale).astype(np.float32)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = xRFM(device="cpu", random_state=0)
        model.fit(x[:fitted], y[:fitted], x[fitted:n], y[fitted:])
        return mean + scale * np.asarray(model.predict(x[n:]))


def gpboost(split: Split) -> np.ndarray:
    from gpboost import GPModel

    x, new = split.x.to_numpy(), split.x_test.to_numpy()
    model = GPModel(gp_coords=x, cov_function="exponential", gp_approx="vecchia")
    model.fit(y=split.y, X=np.ones((len(x), 1)))
    return model.predict(gp_coords_pred=new, X_pred=np.ones((len(new), 1)))["mu"]


PEERS = {"xrfm": xrfm, "boosting": boosting, "gpboost": gpboost}


def run(learner: Callable[[Split], np.ndarray], split: Split) -> tuple[float, float]:
    """The test error, and the seconds for fitting and predicting."""
    start = time.perf_counter()
    predictions = learner(split)
    return split.error(predictions), time.perf_counter() - start


def compare_tables(case: str, flags: argparse.Namespace) -> bool:
    rows, most_score, most_time = TARGETS[case]
    learners = {"spikecli": ours, "catboost": catboost}
    learners |= {name: PEERS[name] for name in ("xrfm", "boosting") if name not in flags.without}
    print(f"  {'error, and seconds':<20}" + "".join(f"{name:>18}" for name in learners))
    errors, seconds = {}, {}
    for name, split in splits(flags.tables, rows).items():
        results = [run(learner, split) for learner in learners.values()]
        print(f"  {name:<20}" + "".join(f"{e:>11.4g}{t:>7.1f}" for e, t in results), flush=True)
        errors[name] = [error + CLASS_SLACK * split.has_classes for error, _ in results]
        seconds[name] = [taken for _, taken in results]
    table, totals = (pd.DataFrame(each, index=list(learners)).T for each in (errors, seconds))
    ratios, totals = table.div(table["catboost"], axis=0), totals.sum()
    scores = np.exp(np.log(ratios.clip(lower=LEAST_RATIO)).mean())
    summary = {"score": scores, "worst": ratios.max(), "on": ratios.idxmax(), "seconds": totals}
    print(pd.DataFrame(summary).round(3).to_string())
    verdicts = [
        judge("score", scores["spikecli"], most=most_score),
        judge("worst ratio", ratios["spikecli"].max(), most=WORST_RATIO),
        judge("time over CatBoost's", totals["spikecli"] / totals["catboost"], most=most_time),
    ]
    return all(verdicts)


def price_interpolation(_: str, flags: argparse.Namespace) -> bool:
    """One learned kernel for each table, with a spike, with a ridge and with neither."""
    errors, residuals = {}, {}
    print(f"  {'error':<20}" + "".join(f"{way:>11}" for way in ("spike", "ridge", "neither")))
    for name, split in splits(flags.tables, TARGETS["1500"][0]).items():
        kind = SpikeClassifier if split.has_classes else SpikeRegressor
        spiky = kind().fit(split.x, split.y)
        smooth = spiky.model_.model.kernel.smooth_part()
        models = {
            "spike": spiky,
            "ridge": kind(smooth, estimator="ridge").fit(split.x, split.y),
            "neither": kind(smooth).fit(split.x, split.y),
        }
        errors[name] = {
            way: split.error(model.predict(split.x_test)) + CLASS_SLACK * split.has_classes
            for way, model in models.items()
        }
        residuals[name] = max(models[way].details_["residual"] for way in ("spike", "neither"))
        print(f"  {name:<20}" + "".join(f"{e:>11.4g}" for e in errors[name].values()), flush=True)
    table = pd.DataFrame(errors).T
    ratios = table.div(table["ridge"], axis=0)[["spike", "neither"]].sort_values("neither")
    print(ratios.assign(residual=pd.Series(residuals)).to_string(float_format="{:.4g}".format))
    print("  geometric means:", np.exp(np.log(ratios).mean()).round(3).to_dict())
    if flags.picture:
        draw_price(ratios, flags.picture)
    return True


def draw_price(ratios: pd.DataFrame, path: Path) -> None:
    with styled():
        figure, (ax,) = panels(height=0.7 + 0.13 * len(ratios))
        ax.axvline(1, label="with a ridge, which does not interpolate", **REFERENCE)
        ax.plot(ratios["neither"], ratios.index, "x", color=ORANGE, label="with neither")
        ax.plot(ratios["spike"], ratios.index, "o", color=BLUE, ms=3, label="with a spike")
        ax.set_xlabel("test error of the learned kernel, over that with a ridge")
        ax.legend(loc="lower right")
        figure.savefig(path, dpi=150)


def compare_pixels(_: str, flags: argparse.Namespace) -> bool:
    train, test = (pd.read_csv(path) for path in flags.pixels)
    parts = [(frame.iloc[:, :2], frame.iloc[:, 2].to_numpy()) for frame in (train, test)]
    split = Split(*parts[0], *parts[1], has_classes=False)
    error, seconds = run(ours, split)
    print(f"  spikecli: RMSE {error:.3f} in {seconds:.1f} s", flush=True)
    verdicts = [judge("RMSE", error, most=PIXELS_RMSE)]
    if "gpboost" not in flags.without:
        theirs, slower = run(gpboost, split)
        print(f"  GPBoost: RMSE {theirs:.3f} in {slower:.1f} s")
        verdicts.append(judge("times quicker than GPBoost", slower / seconds, least=PIXELS_SPEEDUP))
    return all(verdicts)


def friedman(n: int) -> Split:
    """Friedman's first function of 5 among 10 columns. The test targets have no noise."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(size=(n + TEST_ROWS, 10))).add_prefix("x")
    y = 10 * np.sin(np.pi * x.x0 * x.x1) + 20 * (x.x2 - 0.5) ** 2 + 10 * x.x3 + 5 * x.x4
    return Split(x[:n], y[:n].to_numpy() + rng.normal(size=n), x[n:], y[n:].to_numpy(), False)


def measure_large(*_: object) -> bool:
    timing = in_new_process(timed, partial(run, ours, friedman(100_000)), 1)
    show("100,000 rows of 10 columns", timing, f"RMSE against the truth {timing.answer[0]:.3f}")
    verdicts = [
        judge("gigabytes", timing.gigabytes, most=LARGE_GIGABYTES),
        judge("seconds", timing.seconds, most=LARGE_SECONDS),
    ]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=Path, metavar="FOLDER")
    parser.add_argument("--pixels", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    parser.add_argument("--without", nargs="*", default=[], choices=PEERS, help="peers to skip")
    parser.add_argument("--picture", type=Path, help="where the case interpolation draws")
    cases = dict.fromkeys(TARGETS, compare_tables)
    cases |= {"interpolation": price_interpolation, "pixels": compare_pixels}
    cases |= {"large": measure_large}
    flags = parse_cases(parser, cases)
    needs = {**dict.fromkeys([*TARGETS, "interpolation"], "tables"), "pixels": "pixels"}
    lacking = [name for name, flag in needs.items() if not getattr(flags, flag)]
    for name in set(lacking) & set(flags.cases):
        parser.error(f"the case {name} needs --{needs[name]}")
    warnings.simplefilter("ignore")
    for n in 2000, 3000:  # Imports and compilation stay out of the times.
        ours(friedman(n))
    missed = []
    for name in flags.cases or [name for name in cases if name not in lacking]:
        print(name, flush=True)
        missed += [] if cases[name](name, flags) else [name]
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
