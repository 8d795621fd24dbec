"""`experiment=report`: a run or a sweep as one self-contained HTML page, with nothing computed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from spikecli.config.settings import Settings
from spikecli.core.checks import flattened
from spikecli.core.errors import InputError
from spikecli.core.result import Result
from spikecli.core.trust import stored_names
from spikecli.core.words import counted
from spikecli.experiments.base import Experiment, experiment_of
from spikecli.experiments.rerun import restored
from spikecli.runs.directory import RECORD, RunDirectory
from spikecli.runs.record import command_line
from spikecli.runs.sweep import SweepDirectory
from spikecli.runs.typeset import as_text
from spikecli.study.summary import EXPLANATION, is_count, is_substitute

# In characters.
_PAGE_WIDTH = 110


@dataclass(frozen=True)
class ReportExperiment(Experiment):
    source: Path | None = None

    def check(self, settings: Settings) -> None:
        if self._sweep() is None:
            RunDirectory.finished(self.source)

    def run(self, settings: Settings) -> Result:
        from spikecli.plots.style import styled
        from spikecli.runs.pages import embedded, render

        sweep = self._sweep()
        with styled():
            page = (
                _of_sweep(sweep) if sweep else _of_run(RunDirectory.finished(self.source), settings)
            )
            page["images"] = {
                name: embedded(figure.savefig) for name, figure in page.pop("figures").items()
            }
        marked = {name: _marked_rows(table) for name, table in page["result"].tables.items()}
        if page["result"].metrics.get("substitute") or any(map(any, marked.values())):
            page["warnings"] = [f"There are substitutes here. {EXPLANATION}", *page["warnings"]]
        summary, figures = page.pop("summary"), len(page["images"])
        page |= {"sentence": summary.sentence, "glance": "\n".join(as_text(summary, _PAGE_WIDTH))}
        html = render("report.html.jinja", source=str(self.source), marked=marked, **page)
        sentence = f"{summary.sentence}\nThe report has {counted(figures, 'plot')}.".strip()
        return Result(
            {"page": "report.html", "figures": figures},
            pages={"report.html": html},
            summary=replace(summary, sentence=sentence, headlines=()),
        )

    def _sweep(self) -> SweepDirectory | None:
        sweep = SweepDirectory(self.source) if self.source else None
        return sweep if sweep and sweep.exists else None


def _marked_rows(table: pd.DataFrame) -> list[bool]:
    """Whether each row is a substitute, or counts some."""
    if "prediction" in table or any(name.startswith("prediction_") for name in table.columns):
        return [False] * len(table)  # Its columns are the user's, whatever their names.
    counts = table[[name for name in table.columns if is_count(name)]]
    return list(is_substitute(table) | (counts.fillna(0) != 0).any(axis=1))


def _of_run(run: RunDirectory, settings: Settings) -> dict[str, Any]:
    record, result = run.record(), run.result()
    # Where the experiment's own keys follow n, the data that would tell it may be gone.
    written = flattened({"experiment": record["settings"].get("experiment")})
    used = {key: result.metrics[key] for key in written.keys() & result.metrics.keys()}
    with stored_names(run.path / RECORD, settings.folders):
        experiment = experiment_of(restored(run, {"device": "cpu", **used}, settings.folders))
    try:
        figures, summary = experiment.figures(result), experiment.summary(result)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The tables in {run.path} cannot be drawn ({error!r}). Were they edited? "
            "experiment=rerun makes them again."
        ) from error
    machine = {name: record[name] for name in ("device", "device_name", "threads")}
    return {
        "command": record["command"],
        "warnings": record["warnings"],
        "notes": record["notes"],
        "result": result,
        "summary": summary,
        "figures": figures,
        "most_rows": 20,
        "details": {
            "Settings": yaml.safe_dump(record["settings"], sort_keys=False, allow_unicode=True),
            "Environment": yaml.safe_dump(record["versions"] | machine, sort_keys=False),
        },
    }


def _of_sweep(sweep: SweepDirectory) -> dict[str, Any]:
    from spikecli.plots.sweep import draw_sweep

    manifest, audit = sweep.manifest(), sweep.audit()
    summary = sweep.summarise(audit)
    return {
        "command": command_line(manifest["overrides"], manifest["config_dirs"], is_sweep=True),
        "warnings": audit.warnings(),
        "notes": list(
            dict.fromkeys(note for job in audit.jobs.values() for note in job.record["notes"])
        ),
        "result": replace(summary, tables=dict(sorted(summary.tables.items()))),  # Means first.
        "summary": summary.summary,
        "figures": draw_sweep(summary),
        "most_rows": len(summary.tables["summary"]),
        "details": {},
    }
