"""A sweep at a glance: a row for each setting and method, with its verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from spikecli.core.result import Result, Summary, or_none
from spikecli.core.words import counted, joined, split_metric
from spikecli.runs.audit import FINISHED
from spikecli.runs.finished import FinishedJob
from spikecli.runs.summaries import by_prefix, extremes, summary_of
from spikecli.runs.typeset import as_key


def headlines_of(jobs: Iterable[FinishedJob]) -> list[str]:
    """The metrics that these jobs' summaries put first or, if they name none, the verdicts."""
    listed = (job.record["labels"].get("headlines", "").splitlines() for job in jobs)
    return list(dict.fromkeys(name for names in listed for name in names)) or ["verdict"]


def summarise_sweep(sweep: Result, headlines: Sequence[str]) -> Summary:
    jobs, measure = sweep.tables["summary"], sweep.labels["measure"]
    keys = [key for key in sweep.labels["keys"].split() if key != "seed"]
    (method, main), rows = split_metric(measure), []
    names = list(dict.fromkeys([*filter(None, [main]), *headlines]))
    means = {_setting(row, keys): row for row in _records(sweep.tables.get("aggregate"))}
    settings: dict[tuple[Any, ...], list[dict]] = {}
    for job in _records(jobs):
        settings.setdefault(_setting(job, keys), []).append(job)
    for setting, group in settings.items():
        words = (name for name in group[0] if any(type(job[name]) in (bool, str) for job in group))
        row = {name: _tally(job[name] for job in group) for name in words} | means.get(setting, {})
        shared = {key: group[0][key] for key in keys} | {"draws": row.get("draws")}
        shared["status"] = row["status"] if (jobs["status"] != FINISHED).any() else None
        methods = _records(by_prefix(row, main)) if method else []
        rows += [row | of_method | shared for of_method in methods or [{"method": ""}]]
    table, keys = pd.DataFrame(rows, dtype=object), [*keys, "method"]
    counts = [f"{count:,} {name}" for name, count in list(sweep.metrics.items())[1:] if count]
    sentences = [f"{counted(len(jobs), 'job')}: {', '.join(counts)}."]
    sentences += [extremes(table, main, keys)] if main else []
    verdicts = jobs.filter(regex=r"(^|\.)verdict$").stack().dropna()
    if len(verdicts):
        tally = [f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common()]
        sentences.append(f"The verdicts on {counted(len(verdicts), 'curve')}: {joined(tally)}.")
    if "fitted_to" in table and table["fitted_to"].nunique() > 1:  # The curves end at different n.
        names.append("fitted_to")
    return summary_of(" ".join(sentences), table, [*names, "status"], keys)


def _records(table: pd.DataFrame | None) -> list[dict[Any, Any]]:
    return [] if table is None else table.to_dict("records")


def _setting(row: dict[str, Any], keys: list[str]) -> tuple[Any, ...]:
    return tuple(or_none(row[key]) for key in keys)


def _tally(values: Iterable[Any]) -> str | None:
    """A word that all the seeds have, or how many have each."""
    counts = Counter(as_key(value) for value in values if pd.notna(value))
    if len(counts) < 2:
        return next(iter(counts), None)
    return ", ".join(f"{count} {word}" for word, count in counts.most_common())
