"""From the flags to the work. Nothing imports torch until a job composes."""

import argparse
import sys

from spikecli.cli import show
from spikecli.cli.flags import without_garbage_collection
from spikecli.cli.invocation import Invocation, read_invocation, with_params
from spikecli.cli.messages import message_for, show_note_once, shown_notes, warnings_in_terminal
from spikecli.config.compose import compose
from spikecli.config.grid import first_job
from spikecli.config.overrides import key_of
from spikecli.core.errors import InputError, hearing_notes
from spikecli.runs import terminal


def dispatch(flags: argparse.Namespace) -> int:
    """Carry out a command line, and return its exit status."""
    shown_notes.clear()
    try:
        with warnings_in_terminal(), hearing_notes(show_note_once):
            return _carry_out(flags)
    except Exception as error:
        if (message := message_for(error)) is None:
            sys.excepthook = terminal.show_traceback
            raise
        terminal.show_error(message)
        return 1


def _carry_out(flags: argparse.Namespace) -> int:
    if flags.experimental_rerun:
        raise InputError("In place of --experimental-rerun, use experiment=rerun source=<the run>.")
    if not flags.cfg and (flags.resolve or flags.package):
        raise InputError("--resolve and --package go with --cfg, as in --cfg job --resolve.")
    if flags.shell_completion:
        show.complete(flags.overrides)
        return 0
    invocation = read_invocation(flags.overrides, flags.config_dir, flags.config_name, flags.mode)
    _require_fitting_directory_key(invocation)
    if flags.cfg:
        show.show_config(invocation, flags.cfg, flags.package, flags.resolve)
        return 0
    if flags.info:
        show.show_info(invocation, flags.info)
        return 0
    overrides, folders, is_sweep = invocation
    if not invocation.is_resumed:  # Refuse an unknown key or option before torch is imported.
        job = first_job(with_params(overrides, folders), folders) if is_sweep else overrides
        compose(job, folders)
    with without_garbage_collection():
        from spikecli.cli import commands
    return (commands.run_sweep if is_sweep else commands.run_once)(overrides, folders)


def _require_fitting_directory_key(invocation: Invocation) -> None:
    """Hydra would ignore the other one, and save the results elsewhere."""
    right, wrong = ("sweep", "run") if invocation.is_sweep else ("run", "sweep")
    keys = list(map(key_of, invocation.overrides))
    if f"hydra.{wrong}.dir" in keys and f"hydra.{right}.dir" not in keys:
        raise InputError(f"The directory of a {right} is hydra.{right}.dir, not hydra.{wrong}.dir.")
