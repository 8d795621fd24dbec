"""The `spikecli` command. This module imports little, so that --help answers at once."""

import sys
from collections.abc import Sequence
from importlib import metadata, resources

from spikecli.cli.flags import parser, without_garbage_collection
from spikecli.core.portable import escape_unprintable

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    escape_unprintable()
    flags = parser().parse_intermixed_args(arguments)
    if flags.help:
        print(resources.files(__name__).joinpath("help.txt").read_text("utf-8"), end="")
        return 0
    if flags.version:
        print(f"spikecli {metadata.version('spikecli')}")
        return 0
    try:
        with without_garbage_collection():
            from spikecli.cli.dispatch import dispatch
        return dispatch(flags)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
