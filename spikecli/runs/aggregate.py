"""aggregate.csv: each setting's metrics over all its draws, which are seeds times repeats."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from spikecli.core.errors import warn
from spikecli.runs.finished import FinishedJob, independent_values, size_behind
from spikecli.study.summary import is_count, pooled


def aggregate_row(jobs: Sequence[FinishedJob], measures: Mapping[str, str]) -> dict[str, Any]:
    """The counts, means and intervals of one setting's jobs, which differ in their seed alone.

    `measures` maps each column to its metric, whose name differs if it is also a swept key's.
    """
    row: dict[str, Any] = {"seeds": len(jobs), "draws": sum(job.repeats for job in jobs)}
    for count in dict.fromkeys(["substitutes", *filter(is_count, measures)]):
        row[count] = sum(job.substitutes(count) for job in jobs)
    intervals = {}
    for column, metric in measures.items():
        if not is_count(column):
            values = list(chain(*independent_values(jobs, metric).values()))
            size = size_behind(metric)
            if len({job.metrics.get(size) for job in jobs} - {None}) > 1:
                warn(f"Seeds differ in {size}, so the means that rest on it are left empty.")
                values = []
            intervals[column] = pooled(values).named(column)
            row |= intervals[column]
    # A job's own interval, such as exponent_low, has the name of the one over jobs. A lone job
    # keeps it, but a mean of several jobs' ends would be no interval.
    if len(jobs) > 1:
        for column, interval in intervals.items():
            row |= {} if column.endswith(("_low", "_high")) else interval
    return row
