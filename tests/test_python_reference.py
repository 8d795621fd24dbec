"""The site's Python reference covers all that is public."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import spikecli

PAGE = Path(__file__).parents[1] / "docs/reference/python.rst"
LISTED = re.findall(r"^   (spikecli[\w.]+)$", PAGE.read_text("utf-8"), re.MULTILINE)


def test_every_exported_name_is_listed():
    names = [each.name for each in pkgutil.iter_modules(spikecli.__path__) if each.ispkg]
    exporting = [name for name in names if hasattr(import_module(f"spikecli.{name}"), "__all__")]
    assert {f"spikecli.{name}" for name in [*exporting, *spikecli.__all__]} <= set(LISTED)


def test_every_public_name_has_a_docstring_of_its_own():
    public = []
    for listed in map(pkgutil.resolve_name, LISTED):
        is_package = inspect.ismodule(listed)
        public += [getattr(listed, name) for name in listed.__all__] if is_package else [listed]
    described = [each for each in public if inspect.isclass(each) or inspect.isfunction(each)]
    assert len(described) > 100
    # A dataclass or named tuple without a docstring is given its signature as one.
    signed = [each for each in described if f"{each.__doc__}".startswith(f"{each.__name__}(")]
    assert signed + [each for each in described if not each.__doc__] == []
