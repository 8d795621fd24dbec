"""Write the Python reference from the docstrings. `make docs` runs this."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

FOLDER = Path(__file__).parent
PACKAGE = griffe.load("spikecli", search_paths=[FOLDER.parents[1]], docstring_parser="google")
LINE = 100

# The packages whose `__all__` is public, and the public names of those that have none. These
# import nothing on their own, so that a mistyped key is refused before torch loads.
EXPORTING = "data kernels activations methods solvers networks nn modules operators study learning"
LISTED = {
    "core": """model.Model model.Split result.Result parts.Part seeds.Draw errors.SpikeError
        errors.InputError errors.SettingError errors.NumericalError errors.CapacityError
        errors.SpikeWarning errors.PseudoInverseWarning""",
    "experiments": """base.Experiment base.StudyExperiment trials.Trial trials.each_trial
        trials.run_trials""",
    "config": "settings.Settings",
}


def public_names() -> dict[str, list[str]]:
    """For each page, the dotted names that it covers, as they are imported."""
    exporting = [PACKAGE, *(PACKAGE[name] for name in EXPORTING.split())]
    exported = {each.name: [f"{each.path}.{name}" for name in each.exports] for each in exporting}
    return exported | {
        page: [f"spikecli.{page}.{name}" for name in names.split()]
        for page, names in LISTED.items()
    }


def find(name: str) -> griffe.Object:
    found = PACKAGE[name.removeprefix("spikecli.")]
    return found.final_target if found.is_alias else found


def pages() -> dict[Path, str]:
    names = public_names()
    links = {
        find(name).path: f"[`{find(name).name}`]({page}.md#{find(name).name.lower()})"
        for page, listed in names.items()
        for name in listed
    }
    texts = {}
    for page, listed in names.items():
        module = PACKAGE if page == PACKAGE.name else PACKAGE[page]
        paragraphs = [
            "<!-- `make docs` writes this page from the docstrings. -->",
            f"# `{module.path}`",
            *_described(module),
            " · ".join(links[find(name).path] for name in listed),
            *(paragraph for name in listed for paragraph in _entry(name, links)),
        ]
        texts[FOLDER / f"{page}.md"] = "\n\n".join(paragraphs) + "\n"
    return texts


def _entry(name: str, links: dict[str, str]) -> Iterator[str]:
    thing = find(name)
    yield f"## {thing.name}"
    yield _code(_signature(name, thing), "python")
    bases = thing.mro() if thing.is_class else []
    if public := [links[base.path] for base in bases if base.path in links]:
        yield f"Derives from {public[0]}."
    yield from _described(thing)
    if thing.is_class:
        for owner in (thing, *(base for base in bases if base.path not in links)):
            yield from _members(thing, owner)


def _members(thing: griffe.Class, owner: griffe.Class) -> Iterator[str]:
    """The methods and properties that `thing` takes from `owner`.

    An override without a docstring does what its base says, and is described there.
    """
    for name, member in owner.members.items():
        definers = [each for each in (thing, *thing.mro()) if name in each.members]
        is_public = not name.startswith("_") or name in ("__call__", "__init__")
        is_new = len(definers) == 1 and (member.is_function or "property" in member.labels)
        if is_public and definers[0] is owner and (member.docstring or is_new):
            duty = ", which a subclass defines" * ("abstractmethod" in member.labels)
            if name != "__init__":
                yield f"**`{_signature(name, member)}`**{duty}"
            yield from _described(member)


def _signature(name: str, thing: griffe.Object) -> str:
    if thing.is_attribute:
        return f"{name}: {thing.annotation}" if thing.annotation else name
    parameters = [each for each in _parameters(thing) if each.name not in ("self", "cls")]
    words, kinds = list(map(_parameter, parameters)), [each.kind.value for each in parameters]
    if "keyword-only" in kinds and "variadic positional" not in kinds:
        words.insert(kinds.index("keyword-only"), "*")
    result = f" -> {thing.returns}" if thing.is_function and thing.returns else ""
    line = f"{name}({', '.join(words)}){result}"
    if len(line) <= LINE or thing.parent.is_class:
        return line
    return f"{name}(\n" + "".join(f"    {word},\n" for word in words) + f"){result}"


def _parameters(thing: griffe.Object) -> list[griffe.Parameter]:
    if thing.is_class and "NamedTuple" in map(str, thing.bases):
        fields = [each for each in thing.attributes.values() if "property" not in each.labels]
        kind = griffe.ParameterKind.positional_or_keyword
        return [
            griffe.Parameter(each.name, annotation=each.annotation, kind=kind, default=each.value)
            for each in fields
        ]
    return list(thing.parameters)


def _parameter(parameter: griffe.Parameter) -> str:
    stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
    annotation = f": {parameter.annotation}" if parameter.annotation else ""
    default = f" = {parameter.default}" if parameter.default is not None and not stars else ""
    return f"{stars}{parameter.name}{annotation}{default}"


def _described(thing: griffe.Object) -> Iterator[str]:
    if thing.docstring is None:
        return
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in thing.docstring.parse(**options):
        match section.kind.value:
            case "text":
                yield from map(_prose, section.value.split("\n\n"))
            case "parameters" | "attributes":
                if section.kind.value == "attributes":
                    yield "Attributes:"
                yield "\n".join(
                    f"- `{each.name}`: {_prose(each.description)}" for each in section.value
                )
            case "returns" | "yields" as kind:
                yield f"{kind.capitalize()}: {_prose(section.value[0].description)}"
            case "raises":
                for each in section.value:
                    yield f"Raises `{each.annotation}` {_prose(each.description)}"
            case "admonition":
                yield _code(section.value.description, "pycon")
            case kind:
                raise ValueError(f"{thing.path} has a section '{kind}', which has no form here.")


def _prose(text: str) -> str:
    """An indented paragraph is a formula. Elsewhere, a formula's * and < are no markup."""
    if text.startswith("    "):
        return _code(textwrap.dedent(text), "text")
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or f"\\{found[2]}", text)


def _code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, "utf-8")
