"""Whether the spike helps an ordinary convolutional network that fits flipped labels."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below
from spikecli.paper.readings import draws, table
from spikecli.paper.uncertainty import paired_ratio

PICTURES = {"convolutional": "compare"}

_SPIKES = {"last": "in the last hidden layer", "all": "in all layers"}


def claims() -> Iterator[Claim]:
    """The bounds are those of no effect: a ratio of 1, and the AUC of a random ranking."""
    claim = partial(Claim, "convolutional")
    yield claim("Convolutional: the largest train error of any fit", below(0.01), _train_error)
    for method, where in _SPIKES.items():
        start = f"Convolutional, with the spike {where}:"
        ratio = partial(_error_ratio, method=method, measure="test_error", other="relu")
        yield claim(f"{start} the test error over ReLU's", below(1), ratio)
        ratio = partial(_error_ratio, method=method, measure="signal_test_error", other=method)
        yield claim(f"{start} the signal part's test error over the whole's", below(1), ratio)
        ranking = partial(_flip_auc, method=method)
        yield claim(f"{start} the AUC with which it finds the flipped labels", above(0.5), ranking)


def _train_error(run: Result) -> float:
    return float(table(run, "repeats", "train_error")["train_error"].max())


def _error_ratio(run: Result, method: str, measure: str, other: str) -> Interval:
    top = draws(run, "repeats", measure, method=method)
    return paired_ratio(top, draws(run, "repeats", "test_error", method=other))


def _flip_auc(run: Result, method: str) -> Interval:
    return mean_interval(draws(run, "repeats", "flip_auc", method=method))
