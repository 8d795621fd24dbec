"""`python -m spikecli.cli.paper`, which `make paper`, `make findings` and `make figI4` run."""

import argparse
import sys
import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from spikecli.cli.messages import message_for, warnings_in_terminal
from spikecli.core.errors import SpikeWarning
from spikecli.core.portable import escape_unprintable
from spikecli.core.progress import task
from spikecli.paper.build import Outcome, make
from spikecli.paper.catalogue import Entry, entries, finding_names, with_controls
from spikecli.paper.parallel import Processes
from spikecli.paper.report import FINDINGS, PAPER, Report, judge_some, tally, write_report
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory

# The exit statuses. 2 is argparse's, for a wrong command line.
_INCOMPLETE, _CLAIM_FAILS, _INTERRUPTED = 1, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """The status is 1 if a run failed or a claim is not measured, and else 3 if a claim fails.

    A call with names shows its claims, but its status is that of its runs alone.
    """
    escape_unprintable()
    flags = _parser().parse_intermixed_args(arguments)
    if flags.findings and (flags.names or flags.quick):
        _parser().error("--findings makes all findings at full size: leave out names and --quick")
    folder = flags.folder or Path("outputs", "paper-quick" if flags.quick else "paper")
    processes, findings = Processes(flags.processes), set[str]()
    try:
        names = finding_names() if flags.findings else with_controls(flags.names)
        with warnings_in_terminal():
            outcomes = _make_all(entries(names, flags.quick), folder, processes)
        if flags.names:
            _show_all(judge_some(outcomes, flags.quick))
        else:
            report = FINDINGS if flags.findings else PAPER
            findings = _report(report, outcomes, folder, flags.quick, processes)
    except KeyboardInterrupt:
        terminal.show_error("Interrupted. The same command continues from here.")
        return _INTERRUPTED
    except Exception as error:
        terminal.show_error(_message(error))
        return _INCOMPLETE
    if "not measured" in findings or any(outcome.error for outcome in outcomes):
        return _INCOMPLETE
    return _CLAIM_FAILS if "fails" in findings else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m spikecli.cli.paper",
        description="Make the paper's figures and theorem experiments that are missing or stale, "
        "or the findings, and judge their claims.",
        epilog="The exit status is 0 if every judged claim holds, 3 if one fails, and 1 if a run "
        "failed or a claim is not measured. With names, it is 1 if a run failed, and else 0.",
    )
    parser.add_argument("names", nargs="*", help="figures or presets; none means the whole report")
    parser.add_argument("--quick", action="store_true", help="reduced sizes, and fewer claims")
    parser.add_argument("--findings", action="store_true", help="the findings, not the paper")
    parser.add_argument("--folder", type=Path, help="outputs/paper, or outputs/paper-quick")
    parser.add_argument(
        "--processes",
        type=int,
        choices=range(1, 33),
        metavar="N",
        help="how many runs share the cores; by default one for each core, and 4 at most",
    )
    return parser


def _make_all(chosen: list[Entry], folder: Path, processes: Processes) -> list[Outcome]:
    """Only this process writes to the terminal, and never while its bars are shown."""
    outcomes: dict[Entry, Outcome] = {}
    made = processes.map(partial(_make, folder), chosen)

    def wait() -> tuple[Outcome, list[str], float] | None:
        with terminal.showing_progress(), task("Runs", len(chosen)) as advance:
            advance(len(outcomes))
            return next(made, None)

    for outcome, noted, seconds in iter(wait, None):
        outcomes[outcome.entry] = outcome
        for message in noted:
            terminal.show_warning(message)
        if outcome.error:
            terminal.show_error(f"{outcome.entry.name}: {outcome.error}")
        else:
            terminal.say(f"{outcome.run.path}: {outcome.status} ({seconds:.1f} s)")
    return [outcomes[entry] for entry in chosen]


def _make(folder: Path, entry: Entry, cores: int) -> tuple[Outcome, list[str], float]:
    """The outcome, the warnings and the time. A run that fails costs none of the others."""
    start = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always", category=SpikeWarning) as noted:
        try:
            outcome = make(entry, folder, cores)
        except Exception as error:
            outcome = Outcome(entry, RunDirectory(folder / entry.name), "failed", _message(error))
    return outcome, [str(each.message) for each in noted], time.perf_counter() - start


def _show_all(claims: pd.DataFrame) -> None:
    if claims.empty:
        return
    shown = claims[["claim", "expected", "measured", "interval", "finding", "note"]]
    terminal.show_table(shown.loc[:, (shown != "").any()])
    terminal.say(tally(claims))


def _report(
    report: Report, outcomes: list[Outcome], folder: Path, is_reduced: bool, processes: Processes
) -> set[str]:
    """Write the report, show the claims that need attention, and return the findings."""
    claims, facts = write_report(outcomes, folder, is_reduced, processes.others_bytes, report)
    for finding, heading, columns in (
        ("fails", "These claims fail:", ["expected", "measured", "interval"]),
        ("not measured", "These claims are not measured:", ["source", "note"]),
    ):
        if len(rows := claims[claims["finding"] == finding]):
            terminal.say(heading)
            terminal.show_table(rows[["claim", *columns]])
    terminal.say(tally(claims))
    cost = f"{facts['wall_seconds']:.0f} s, {facts['peak_memory_gb']:.2f} GB at the peak"
    terminal.say(f"The report is {folder / report.page} ({cost}).")
    return set(claims["finding"])


def _message(error: Exception) -> str:
    if (message := message_for(error)) is None:
        raise error
    return message


if __name__ == "__main__":
    sys.exit(main())
