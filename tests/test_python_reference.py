"""The Python reference is current, and describes all that is public."""

import inspect
import pkgutil
import re
from importlib import import_module

import spikecli
from docs.python import generate


def described():
    """What each entry of the written pages names, imported by that name."""
    text = "".join(page.read_text("utf-8") for page in generate.FOLDER.glob("*.md"))
    names = re.findall(r"^## \w+\n\n```python\n([\w.]+)", text, re.MULTILINE)
    return {name: pkgutil.resolve_name(name) for name in names}


def test_the_pages_are_those_of_the_docstrings():
    written = {page: page.read_text("utf-8") for page in generate.FOLDER.glob("*.md")}
    assert written == generate.pages(), "Run `make docs`."


def test_every_exported_name_has_an_entry():
    names = [each.name for each in pkgutil.iter_modules(spikecli.__path__) if each.ispkg]
    packages = [spikecli, *(import_module(f"spikecli.{name}") for name in names)]
    exported = {
        f"{package.__name__}.{name}"
        for package in packages
        for name in getattr(package, "__all__", ())
    }
    assert exported | {"spikecli.core.model.Model"} <= set(described())


def test_every_public_class_has_a_docstring_of_its_own():
    classes = [name for name, thing in described().items() if inspect.isclass(thing)]
    assert len(classes) > 80
    assert [name for name in classes if not generate.find(name).docstring] == []
