"""A page, a table of claims and the facts of a call: the paper or the findings, as last made."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

from spikecli.core.hardware import usable_cores
from spikecli.core.portable import peak_bytes
from spikecli.paper import claims as of_paper
from spikecli.paper import findings
from spikecli.paper.build import Outcome
from spikecli.paper.claims import Claim, judge
from spikecli.runs import files, record
from spikecli.runs.pages import render

INDEX, CLAIMS, FACTS = "index.html", "claims.csv", "paper.json"


class Report(NamedTuple):
    """A report's words, its claims, and the names of its three files."""

    title: str
    subject: str
    claims: Callable[[], list[Claim]]
    page: str
    table: str
    facts: str


PAPER = Report(
    "Mind the spikes, reproduced",
    "The figures of Haas, Holzmüller, von Luxburg and Steinwart (2023), and experiments on its "
    "theorems.",
    lambda: of_paper.claims(),
    INDEX,
    CLAIMS,
    FACTS,
)
FINDINGS = Report(
    "Findings",
    "Neighbouring results on benign overfitting, and questions that the paper leaves open.",
    lambda: findings.claims(),
    "findings.html",
    "findings.csv",
    "findings.json",
)


def judge_some(outcomes: list[Outcome], is_reduced: bool) -> pd.DataFrame:
    """The claims, of the paper and of the findings, that rest on these runs alone."""
    names = {made.entry.name for made in outcomes}
    every = [*PAPER.claims(), *FINDINGS.claims()]
    listed = [claim for claim in every if names.issuperset(claim.sources.split())]
    results = {made.entry.name: made.run.result() for made in outcomes if made.status != "failed"}
    return judge(results, is_reduced, listed)


def write_report(
    outcomes: list[Outcome],
    folder: Path,
    is_reduced: bool,
    others_bytes: int = 0,
    report: Report = PAPER,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Judge the claims on the saved tables, write the three files, and return claims and facts.

    `others_bytes` is the peak memory of the other processes that made runs.
    """
    finished = {made.entry.name: made.run for made in outcomes if made.status != "failed"}
    results = {name: run.result() for name, run in finished.items()}
    claims = judge(results, is_reduced, report.claims())
    records = {name: run.record() for name, run in finished.items()}
    facts = {
        "reduced": is_reduced,
        "claims": len(claims),
        "claims_that_hold": int((claims["finding"] == "holds").sum()),
        "findings": dict(Counter(claims["finding"])),
        "statuses": dict(Counter(outcome.status for outcome in outcomes)),
        "wall_seconds": time.time() - psutil.Process().create_time(),
        "peak_memory_gb": (peak_bytes() + others_bytes) / 1e9,
        "cores": usable_cores(),
        "run_seconds": {name: made["seconds"] for name, made in records.items()},
        "versions": record.versions(),
    }
    commands = {made.entry.name: record.command_line(made.entry.overrides, []) for made in outcomes}
    folder.mkdir(parents=True, exist_ok=True)
    files.write_table(folder / report.table, claims)
    files.write_json(folder / report.facts, facts)
    page = render(
        "paper.html.jinja",
        report=report,
        opening=1 if report is PAPER else 0,
        outcomes=outcomes,
        records=records,
        commands=commands,
        facts=facts,
        claims=claims.to_dict("records"),
        tally=tally(claims),
        metrics={name: result.metrics for name, result in results.items()},
    )
    files.write_text(folder / report.page, page)
    return claims, facts


def tally(claims: pd.DataFrame) -> str:
    """One sentence that counts the claims by their finding."""
    counts = Counter(claims["finding"])
    words = {"fails": "failing", "not measured": "not measured", "not judged": "not judged"}
    others = ", ".join(
        f"{counts[finding]} {word}" for finding, word in words.items() if counts[finding]
    )
    return f"{counts['holds']} of {len(claims)} claims hold{f' ({others})' if others else ''}."
