"""What a study is made of: the cases that it fits, and the measures that it takes of each fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from spikecli.core.parts import Part
from spikecli.core.result import Scalar
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Source, Synthetic, Task
from spikecli.methods import Method
from spikecli.study.scoring import Trial


class Measure(Part, ABC):
    """Named numbers of one fit, beside those that every fit has. A subclass defines `__call__`.

    The end of a name tells the number's range, to which its intervals are cut: `_risk` is at least
    0, and `_auc` lies in [0, 1]. A learning curve of a `_risk` can get a verdict.

    Example:
        >>> class MeanMiss(Measure):
        ...     def __call__(self, trial, case):
        ...         misses = trial.predictions.whole - trial.data.test.truth
        ...         return {"absolute_risk": misses.abs().mean()}
    """

    def check(self, case: "Case") -> None:
        """Refuse, before any work, data or a method that this cannot measure."""

    @abstractmethod
    def __call__(self, trial: Trial, case: "Case") -> Mapping[str, Any]:
        """The numbers by name, each None where it is not known.

        Args:
            trial: the draw's data, the fit, its metrics so far, and its test predictions.
            case: what was fitted. A synthetic `source` has the domain and f*.
        """

    def is_result(self, name: str) -> bool:
        """Whether summaries and plots show this number. Others only say how it was computed."""
        return True


class Scaled(NamedTuple):
    """A setting that is a power of n: its `value` in one case, its `exponent` and its `formula`."""

    value: float
    exponent: float
    formula: str


@dataclass(frozen=True, eq=False)
class Case:
    """One method on one source of data.

    Args:
        source: where the data come from.
        method: how they are fitted.
        labels: what tells this case's rows from others', such as `method` and `n`.
        measures: those to take beside the study's.
        draws: those to fit, if not the study's.
        transform: changes each draw's data for this case alone, as by flipping labels.
        scaled: the settings of the source and the method that follow n, by key.
    """

    source: Source
    method: Method
    labels: Mapping[str, Scalar] = field(default_factory=dict)
    measures: Sequence[Measure] = ()
    draws: Sequence[Draw] = ()
    transform: Callable[[Dataset], Dataset] | None = None
    scaled: Mapping[str, Scaled] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The label `method`."""
        return str(self.labels.get("method", "fit"))

    @property
    def task(self) -> Task:
        return self.source.known_task

    @property
    def synthetic(self) -> Synthetic | None:
        """The source, if it knows f* and the noise."""
        return self.source if isinstance(self.source, Synthetic) else None

    def at(self, labels: Mapping[str, Scalar], /, **changes: Any) -> "Case":
        """This case at a point of an axis: with further labels, and some fields changed."""
        return replace(self, labels={**self.labels, **labels}, **changes)

    def check(self) -> None:
        """Refuse, before any work, a method or a measure that does not suit the data."""
        self.method.check(self.source)
        for measure in self.measures:
            measure.check(self)


def is_same(first: object, second: object) -> bool:
    """Whether two parts have equal arguments. An array or a table equals only itself."""
    if first is second:
        return True
    if isinstance(first, Part) and isinstance(second, Part):
        pairs = zip(first.arguments().values(), second.arguments().values(), strict=False)
        return type(first) is type(second) and all(is_same(*pair) for pair in pairs)
    return not (hasattr(first, "shape") or hasattr(second, "shape")) and first == second
