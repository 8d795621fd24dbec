"""Probabilities beside CatBoost's, and the search for wrong labels beside cleanlab's.

    python -m benchmarks.labels [--tables FOLDER] [--features FILE] [--cache FOLDER]

FOLDER has CSV files with the target y, and an index.csv with each one's `name` and `task`. FILE is
an .npz with the `path` and `features` of CIFAR-10N's images, and the labels `clean`, `majority`,
`single` and `worst`. It needs catboost and cleanlab, whose results the cache keeps. The exit status
is 1 if our log loss is above CatBoost's in the geometric mean, or our average precision is not 0.02
above cleanlab's best: on each set of CIFAR-10N's labels, and in the mean over the tables.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

import spikecli
from benchmarks.timing import conclude
from spikecli.core.result import Result

MOST_TRAINING_ROWS, MOST_TEST_ROWS, FLIPPED, LEAD = 1500, 2000, 0.2, 0.02
PENALTIES = 10.0 ** np.arange(-3, 2.1, 0.5)
CLEANLAB_SCORES = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def split(path: Path) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]:
    """The inputs and class numbers of the training rows, and of the test rows. None is in both."""
    frame = pd.read_csv(path).drop_duplicates().sample(frac=1, random_state=0)
    y, cut = pd.factorize(frame.pop("y"), sort=True)[0], int(0.8 * len(frame))
    train, test = slice(min(cut, MOST_TRAINING_ROWS)), slice(cut, cut + MOST_TEST_ROWS)
    return frame[train], y[train], frame[test], y[test]


def flipped(y: np.ndarray) -> np.ndarray:
    rng, classes = np.random.default_rng(0), y.max() + 1
    is_flipped = rng.permutation(len(y)) < FLIPPED * len(y)
    return (y + is_flipped * rng.integers(1, classes, len(y))) % classes


def catboost(x: pd.DataFrame, y: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    """Its probabilities at the test rows, with its defaults."""
    from catboost import CatBoostClassifier

    categories = list(x.select_dtypes(exclude="number"))
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, thread_count=1)
    return model.fit(x, y, cat_features=categories).predict_proba(test)


def cleanlab(x: np.ndarray, y: np.ndarray) -> tuple[list[np.ndarray], int]:
    """Its three rankings and its count, from logistic regression of the least 5-fold log loss."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    folds, best = StratifiedKFold(5, shuffle=True, random_state=0), None
    for c in PENALTIES:
        model = LogisticRegression(C=c, max_iter=300)
        found = cross_val_predict(model, x, y, cv=folds, method="predict_proba")
        if best is not None and log_loss(y, found) > log_loss(y, best):
            break
        best = found
    rankings = [-get_label_quality_scores(y, best, method=name) for name in CLEANLAB_SCORES]
    return rankings, int(find_label_issues(y, best, n_jobs=1).sum())


def as_numbers(x: pd.DataFrame) -> np.ndarray:
    return scale(pd.get_dummies(x).to_numpy(float))


def search(
    ours: pd.DataFrame, x: np.ndarray, y: np.ndarray, is_wrong: np.ndarray, memory: Memory
) -> dict[str, float]:
    """Both searches' average precisions and counts. `ours` has the rows of x, in their order."""
    rankings, count = memory.cache(cleanlab)(x, y)
    return {
        "precision": average_precision_score(is_wrong, ours["suspicion"]),
        "cleanlab's": max(average_precision_score(is_wrong, ranking) for ranking in rankings),
        "wrong": is_wrong.sum(),
        "marked": ours["likely_wrong"].sum(),
        "rightly": ours["likely_wrong"][is_wrong].sum(),
        "by cleanlab": count,
    }


def fitted(x: pd.DataFrame, y: np.ndarray, *further: str) -> Result:
    """With the defaults, on all the rows."""
    words = "dataset.target=y task=classify dataset.test_fraction=0 device=cpu"
    return spikecli.run(*words.split(), *further, data=x.assign(y=y).reset_index(drop=True))


def suspects_of(result: Result) -> pd.DataFrame:
    return result.tables["suspects"].sort_values("index")


def on_table(path: Path, memory: Memory) -> dict[str, float]:
    x, y, test, labels = split(path)
    clean, noisy = fitted(x, y), flipped(y)
    return {
        "log loss": log_loss(labels, clean.model.probabilities(test)),
        "CatBoost's": log_loss(labels, memory.cache(catboost)(x, y, test)),
        "marked if clean": clean.metrics["wrong_labels"],
        **search(suspects_of(fitted(x, noisy)), as_numbers(x), noisy, noisy != y, memory),
    }


def on_features(path: Path, labels: str, memory: Memory) -> dict[str, float]:
    """As for a folder with an encoder: vectors of length 1, and the default kernel of images."""
    arrays = np.load(path)
    is_train = np.char.startswith(arrays["path"], "train/")
    x, given = arrays["features"][is_train], arrays[labels][is_train]
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    y = np.unique(given, return_inverse=True)[1]
    ours = suspects_of(fitted(pd.DataFrame({"features": list(x)}), y, "kernel=spiky_laplace"))
    return search(ours, scale(x.astype(float)), y, given != arrays["clean"][is_train], memory)


def shown(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(3).to_string(), end="\n\n", flush=True)
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for flag in ("--tables", "--features", "--cache"):
        parser.add_argument(flag, type=Path)
    flags, missed = parser.parse_args(), []
    if not (flags.tables or flags.features):
        parser.error("give --tables, --features or both")
    memory = Memory(flags.cache, verbose=0)
    warnings.simplefilter("ignore")
    if flags.tables:
        names = pd.read_csv(flags.tables / "index.csv").query("task == 'classification'")["name"]
        table = shown({name: on_table(flags.tables / f"{name}.csv", memory) for name in names})
        ratio = gmean(table["log loss"] / table["CatBoost's"])
        lead = (table["precision"] - table["cleanlab's"]).mean()
        print(f"log loss over CatBoost's {ratio:.3f}, precision less cleanlab's {lead:.3f}\n")
        missed += ["log loss"] * int(ratio > 1) + ["flipped tables"] * int(lead < LEAD)
    if flags.features:
        names = "majority", "single", "worst"
        table = shown({name: on_features(flags.features, name, memory) for name in names})
        missed += list(table.index[table["precision"] < table["cleanlab's"] + LEAD])
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
