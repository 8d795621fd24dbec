"""index.html, claims.csv and paper.json: the whole paper as it was last made."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from spikecli.core.hardware import usable_cores
from spikecli.core.portable import peak_bytes
from spikecli.paper.build import Outcome
from spikecli.paper.claims import judge
from spikecli.runs import files, record
from spikecli.runs.pages import render

INDEX, CLAIMS, FACTS = "index.html", "claims.csv", "paper.json"


def write_report(
    outcomes: list[Outcome], folder: Path, is_reduced: bool, others_bytes: int = 0
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Judge the claims on the saved tables, write the three files, and return claims and facts.

    `others_bytes` is the peak memory of the other processes that made runs.
    """
    finished = {own.entry.name: own.run for own in outcomes if own.status != "failed"}
    results = {name: run.result() for name, run in finished.items()}
    claims = judge(results, is_reduced)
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
        "run_seconds": {name: own["seconds"] for name, own in records.items()},
        "versions": record.versions(),
    }
    commands = {own.entry.name: record.command_line(own.entry.overrides, []) for own in outcomes}
    folder.mkdir(parents=True, exist_ok=True)
    files.write_table(folder / CLAIMS, claims)
    files.write_json(folder / FACTS, facts)
    page = render(
        "paper.html.jinja",
        outcomes=outcomes,
        records=records,
        commands=commands,
        facts=facts,
        claims=claims.to_dict("records"),
        tally=tally(claims),
        metrics={name: result.metrics for name, result in results.items()},
    )
    files.write_text(folder / INDEX, page)
    return claims, facts


def tally(claims: pd.DataFrame) -> str:
    """One sentence that counts the claims by their finding."""
    counts = Counter(claims["finding"])
    words = {"fails": "failing", "not measured": "not measured", "not judged": "not judged"}
    others = ", ".join(f"{counts[own]} {word}" for own, word in words.items() if counts[own])
    return f"{counts['holds']} of {len(claims)} claims hold{f' ({others})' if others else ''}."
