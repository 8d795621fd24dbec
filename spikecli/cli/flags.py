"""The command's flags, which are Hydra's, and a quick way to import what they ask for."""

import argparse
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


def parser(exit_on_error: bool = True) -> argparse.ArgumentParser:
    usage = "spikecli [-m] [--config-name FILE] [key=value ...]    (spikecli --help explains)"
    flags = argparse.ArgumentParser(
        "spikecli", usage, add_help=False, allow_abbrev=False, exit_on_error=exit_on_error
    )
    flags.add_argument("overrides", nargs="*")
    flags.add_argument("-h", "--help", "--hydra-help", action="store_true")
    flags.add_argument("--version", action="store_true")
    flags.add_argument("-cn", "--config-name")
    folder_flags = ("-cd", "--config-dir", "-cp", "--config-path")
    flags.add_argument(*folder_flags, type=_folder, action="append", default=[])
    flags.add_argument("-p", "--package")
    flags.add_argument("--resolve", action="store_true")
    flags.add_argument("--experimental-rerun")
    mode = flags.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", dest="mode", action="store_const", const="MULTIRUN")
    mode.add_argument("-r", "--run", dest="mode", action="store_const", const="RUN")
    look = flags.add_mutually_exclusive_group()
    look.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    look.add_argument("-i", "--info", choices=_TOPICS, nargs="?", const="all")
    look.add_argument("-sc", "--shell-completion", action="store_true")
    return flags


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Importing makes some 400,000 objects, and hardly any garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _folder(name: str) -> Path:
    return Path(name).expanduser().absolute()
