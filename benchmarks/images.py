"""Fashion-MNIST with half its labels flipped: against BLAS, scikit-learn, and patch features.

    python -m benchmarks.images [--path FOLDER] [CASE ...]

The images are those of Debian's package dataset-fashion-mnist. Each contender runs in a process of
its own, after a small fit that keeps compilation out of its time. The cases on all 60,000 images
run only if they are named. The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

from benchmarks.timing import Timing, conclude, in_new_process, judge, parse_cases, show, timed
from spikecli import run
from spikecli.config.data import source_of
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.seeds import Draw
from spikecli.data import Dataset
from spikecli.methods import Method

RHO, BANDWIDTH, TOLERANCE, AGREEMENT = 3.0, 11.5, 1e-6, 1e-4
FLIPS, PATCHES = ("noise=flip", "noise.rate=0.5"), "dataset.encoder=patches"
_BLOCK, _SAMPLED_ROWS = 4000, 200


class Answer(NamedTuple):
    """The scores of the test images, their time, and what else is known of the fit."""

    scores: np.ndarray
    predict_seconds: float
    facts: dict


def problem(path: Path, *overrides: str) -> tuple[Dataset, Method]:
    flips = ("dataset=images", f"dataset.path={path}", *FLIPS, "device=cpu")
    settings = Settings.compose(*flips, *overrides)
    return source_of(settings).load(Draw()), method_of(settings)


def spikecli(path: Path, *overrides: str) -> Timing:
    """A fit from the pixels on, with gamma=auto."""
    data, method = problem(path, "dataset.n_train=1500", "solver=cg", f"rho={RHO}")
    method.fit(data).model.predict(data.test.inputs)
    data, method = problem(path, *overrides)
    x, y = data.x_train, data.y_train

    fit, seconds, _ = timed(lambda: method.fit(data), patience=5)
    scores, predict_seconds, _ = timed(lambda: fit.model.predict(data.test.inputs), repeats=1)
    machine, rows = fit.model.model, np.random.default_rng(0).choice(len(x), _SAMPLED_ROWS)
    r, facts = cdist(x[rows], machine.centres), dict(fit.details)
    values = np.exp(-r / machine.kernel.smooth_part().bandwidth)
    values += facts["rho"] * np.exp(-r / facts["gamma"])
    misses = values @ machine.coefficients.numpy() - y[rows].numpy()
    facts["sampled"] = np.linalg.norm(misses) / np.linalg.norm(y[rows])
    facts["train_error"] = _error(fit.fitted, y)
    facts["test_error"] = _error(scores, data.test.y)
    return Timing(
        Answer(scores.numpy(), predict_seconds, facts), seconds, timed(lambda: None).gigabytes
    )


def kernel_ridge(path: Path, n: int) -> Timing:
    """The matrix comes from BLAS, and is finished in place on all cores. The spike is a ridge."""
    from sklearn.kernel_ridge import KernelRidge

    data, _ = problem(path, f"dataset.n_train={n}")
    x, y, test = (array.numpy() for array in (data.x_train, data.y_train, data.x_test))

    def laplace(points: np.ndarray) -> np.ndarray:
        matrix = points @ x.T
        squares, own = torch.tensor((x * x).sum(axis=1)), torch.tensor((points**2).sum(axis=1))
        for block, sizes in zip(torch.from_numpy(matrix).split(16), own.split(16), strict=True):
            block.mul_(-2).add_(squares).add_(sizes[:, None]).clamp_(min=0)
            block.sqrt_().div_(-BANDWIDTH).exp_()
        return matrix

    model = KernelRidge(alpha=RHO, kernel="precomputed")
    fit = timed(lambda: model.fit(laplace(x), y), patience=5)
    scores, predict_seconds, _ = timed(lambda: model.predict(laplace(test)), repeats=1)
    return fit._replace(answer=Answer(scores, predict_seconds, {}))


def one_product(path: Path) -> Timing:
    """All of x @ x.T in float32, block by block, by whichever BLAS is quicker on one block."""
    x = problem(path)[0].x_train.float()
    blocks, out = x.split(_BLOCK), torch.empty(_BLOCK**2)

    def by_torch(a, b):
        torch.mm(a, b.T, out=out[: len(a) * len(b)].view(len(a), -1))

    def by_numpy(a, b):
        np.matmul(a.numpy(), b.numpy().T, out=out[: len(a) * len(b)].view(len(a), -1).numpy())

    quicker = min(by_torch, by_numpy, key=lambda way: timed(lambda: way(*blocks[:2])).seconds)
    timing = timed(lambda: [quicker(a, b) for a in blocks for b in blocks], repeats=1)
    return timing._replace(answer=quicker.__name__.replace("_", " "))


def against_kernel_ridge(path: Path, n: int = 15_000) -> bool:
    print(f"n={n:,}, rho={RHO:g}")
    given = (f"dataset.n_train={n}", f"rho={RHO}", f"kernel.bandwidth={BANDWIDTH}")
    ours = in_new_process(spikecli, path, *given)
    verdicts = _judge_fit("spikecli", ours)
    theirs = in_new_process(kernel_ridge, path, n)
    show("scikit-learn KernelRidge", theirs, f"predictions {theirs.answer.predict_seconds:.1f} s")
    ours_scores, their_scores = ours.answer.scores, theirs.answer.scores
    differing = (ours_scores.argmax(axis=1) != their_scores.argmax(axis=1)).sum()
    verdicts += [
        judge("test images that are classed otherwise", differing, most=0),
        judge(
            "largest difference in a score", abs(ours_scores - their_scores).max(), most=AGREEMENT
        ),
        judge("speed-up of the fit", theirs.seconds / ours.seconds, least=3),
    ]
    return all(verdicts)


def at_full_size(path: Path) -> bool:
    print("all 60,000 images, with the default settings")
    unit, verdicts = in_new_process(one_product, path), []
    show("x @ x.T in float32", unit, unit.answer)
    for rho, most in ((RHO, 4), ("auto", 8)):
        ours = in_new_process(spikecli, path, f"rho={rho}")
        verdicts += _judge_fit(f"the fit at rho={rho}", ours)
        verdicts.append(judge("peak memory in GB", ours.gigabytes, most=12))
        verdicts.append(judge("time over x @ x.T", ours.seconds / unit.seconds, most=most))
    return all(verdicts)


def _judge_fit(name: str, timing: Timing) -> list[bool]:
    facts = timing.answer.facts
    shown = ("rho", "gamma", "test_error", "iterations", "preconditioner_rank")
    notes = " ".join(f"{key}={facts[key]:.4g}" for key in shown if key in facts)
    show(name, timing, f"predictions {timing.answer.predict_seconds:.1f} s, {notes}")
    return [
        judge("train error", facts["train_error"], most=0),
        judge("relative residual", facts["residual"], most=TOLERANCE),
        # A sample's mean square scatters about the whole one's.
        judge("residual on sampled rows, by SciPy", facts["sampled"], most=3 * TOLERANCE),
    ]


def _error(scores: torch.Tensor, one_hot: torch.Tensor) -> float:
    return float((scores.argmax(dim=1) != one_hot.argmax(dim=1)).double().mean())


def whole_run(path: Path, *overrides: str) -> Timing:
    """The metrics of one command, whose time runs from the files to the test error."""
    given = ("dataset=images", f"dataset.path={path}", "device=cpu", *overrides)
    run(*given, "dataset.n_train=1500", "dataset.n_test=10", "solver=cg", f"rho={RHO}")
    start = time.process_time()
    timing = timed(lambda: dict(run(*given).metrics), repeats=1)
    return timing._replace(answer=timing.answer | {"cpu_seconds": time.process_time() - start})


def with_patches(path: Path) -> bool:
    print("all 60,000 images, with the default settings but for dataset.encoder")
    pixels = _judge_run("pixels, half flipped", path, *FLIPS)
    flipped = _judge_run("patches, half flipped", path, PATCHES, *FLIPS, most_error=0.10)
    clean = _judge_run("patches, clean", path, PATCHES, most_error=0.085)
    verdicts = [
        judge("patches over pixels", flipped / pixels, most=2),
        judge("clean over flipped", clean / flipped, most=2),
    ]
    return all(verdicts)


def with_clean_labels(path: Path, n: int = 15_000) -> bool:
    """Clean labels want almost no ridge, which makes the hardest system."""
    print(f"n={n:,} as patch features, with rho=auto")
    given = (PATCHES, f"dataset.n_train={n}", "dataset.n_test=1000")
    flipped = _judge_run("half flipped", path, *given, *FLIPS)
    clean = _judge_run("clean", path, *given)
    dense = _judge_run("clean, dense, rho=0.05", path, *given, "solver=dense", "rho=0.05")
    verdicts = [
        judge("clean over flipped", clean / flipped, most=2),
        judge("clean over dense", clean / dense, most=1),
    ]
    return all(verdicts)


def _judge_run(name: str, path: Path, *overrides: str, most_error: float | None = None) -> float:
    """The seconds of a run, or NaN, which meets no target, if its results miss theirs."""
    timing = in_new_process(whole_run, path, *overrides)
    facts, shown = timing.answer, ("rho", "iterations", "test_error", "fit_seconds", "cpu_seconds")
    show(name, timing, " ".join(f"{key}={facts[key]:.4g}" for key in shown if key in facts))
    verdicts = [judge("interpolates", facts["interpolates"], least=1)]
    verdicts += [judge("test error", facts["test_error"], most=most_error)] if most_error else []
    return timing.seconds if all(verdicts) else math.nan


USUAL = {"15k": against_kernel_ridge, "clean-15k": with_clean_labels}
CASES = USUAL | {"60k": at_full_size, "patches": with_patches}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--path", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    flags, missed = parse_cases(parser, CASES), []
    for name in flags.cases or USUAL:
        print(f"\n{name}: ", end="")
        if not flags.path.is_dir():
            print(f"not run, since there are no images in {flags.path}")
            missed += [name] if flags.cases else []
        elif not CASES[name](flags.path):
            missed.append(name)
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
