"""index.html, claims.csv and paper.json: the whole paper as it was last made."""

import resource
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from spikecli.core.hardware import usable_cores
from spikecli.paper.build import Outcome
from spikecli.paper.claims import judge
from spikecli.runs import files, record
from spikecli.runs.pages import render

INDEX, CLAIMS, FACTS = "index.html", "claims.csv", "paper.json"


def write_report(
    outcomes: list[Outcome], folder: Path, is_reduced: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Judge the claims on the saved tables, write the three files, and return claims and facts."""
    finished = {own.entry.name: own.run for own in outcomes if own.status != "failed"}
    claims = judge({name: run.result() for name, run in finished.items()})
    records = {name: run.record() for name, run in finished.items()}
    facts = {
        "reduced": is_reduced,
        "claims": len(claims),
        "claims_that_hold": int(claims["holds"].sum()),
        "statuses": dict(Counter(outcome.status for outcome in outcomes)),
        "wall_seconds": time.time() - psutil.Process().create_time(),
        "peak_memory_gb": _peak_bytes() / 1e9,
        "cores": usable_cores(),
        "run_seconds": {name: own["seconds"] for name, own in records.items()},
        "versions": record.versions(),
    }
    commands = {own.entry.name: record.command_line(own.entry.overrides, []) for own in outcomes}
    context = {"outcomes": outcomes, "records": records, "commands": commands, "facts": facts}
    folder.mkdir(parents=True, exist_ok=True)
    files.write_table(folder / CLAIMS, claims)
    files.write_json(folder / FACTS, facts)
    page = render("paper.html.jinja", claims=claims.to_dict("records"), **context)
    files.write_text(folder / INDEX, page)
    return claims, facts


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
