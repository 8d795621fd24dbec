"""What `make findings` judges: the questions beyond the paper, in a module for each topic.

Every module here is a topic, and is found by itself. It defines

- `claims()`, which yields each `Claim`, whose `sources` name presets or controls;
- `CONTROLS`, if a claim needs a preset with other settings: each `Control` by its run's name;
- `PICTURES`, if a preset draws several plots: the one that becomes docs/images/<preset>.png, as in
  `{"depth": "compare"}`.
"""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

from spikecli.paper.claims import Claim, Control


def claims() -> list[Claim]:
    return [claim for topic in _topics() for claim in topic.claims()]


def controls() -> dict[str, Control]:
    return _merged("CONTROLS")


def pictures() -> dict[str, str]:
    return _merged("PICTURES")


def _topics() -> list[ModuleType]:
    return [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]


def _merged(table: str) -> dict[str, Any]:
    return {name: entry for topic in _topics() for name, entry in getattr(topic, table, {}).items()}
