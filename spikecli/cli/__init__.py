"""The `spikecli` command. This module imports little, so that --help answers at once."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path

from spikecli.core.portable import escape_unprintable

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    escape_unprintable()
    flags = _parser().parse_intermixed_args(arguments)
    if flags.help:
        print(resources.files(__name__).joinpath("help.txt").read_text("utf-8"), end="")
        return 0
    if flags.version:
        print(f"spikecli {metadata.version('spikecli')}")
        return 0
    try:
        gc.disable()  # Importing makes some 400,000 objects, and hardly any garbage.
        try:
            from spikecli.cli.commands import dispatch
        finally:
            gc.enable()

        folders = [folder.expanduser().absolute() for folder in flags.config_dir]
        return dispatch(flags.overrides, folders, flags.multirun, flags.cfg)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    usage = "spikecli [-m] [--config-dir DIR] [key=value ...]    (spikecli --help explains)"
    parser = argparse.ArgumentParser("spikecli", usage, add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[])
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    return parser
