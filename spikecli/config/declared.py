"""The annotations of the built-in parts, read from their source.

Importing a part imports torch, which takes seconds. A mistyped value is refused sooner, and by the
same rule, since nothing here repeats one. tests/config/test_early.py compares the two.
"""

import ast
import builtins
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]
_QUICK_TO_IMPORT = {*sys.stdlib_module_names, "collections.abc", "spikecli.core.checks"}


def declared_fields(target: str) -> dict[str, Any] | None:
    """The annotation of each argument of a built-in class, or None for any other class.

    An annotation that needs a class or a library is given as `Any`.

    Example:
        >>> list(declared_fields("spikecli.kernels.Matern"))
        ['bandwidth', 'nu']
    """
    module, _, name = target.rpartition(".")
    with suppress(LookupError):
        return _fields(module, name)
    return None


def _fields(module: str, name: str) -> dict[str, Any]:
    module, node = _definition(module, name)
    if module in _QUICK_TO_IMPORT:  # A base such as ABC.
        return {}
    if not isinstance(node, ast.ClassDef):
        raise LookupError(name)
    fields: dict[str, Any] = {}
    for base in reversed(node.bases):
        fields |= _fields(module, ast.unparse(base))
    for line in node.body:
        if isinstance(line, ast.FunctionDef) and line.name == "__init__":
            raise LookupError(name)
        if isinstance(line, ast.AnnAssign) and node.decorator_list:
            try:
                fields[ast.unparse(line.target)] = _evaluate(module, line.annotation)
            except LookupError:
                fields[ast.unparse(line.target)] = Any
    return fields


def _evaluate(module: str, expression: ast.expr) -> Any:
    arguments = {node.arg for node in ast.walk(expression) if isinstance(node, ast.arg)}
    names = set(_names_in(expression)) - arguments - set(vars(builtins))
    scope = {name: _constant(module, name) for name in names}
    return eval(compile(ast.Expression(expression), module, "eval"), scope)


def _constant(module: str, name: str) -> Any:
    module, node = _definition(module, name)
    if module in _QUICK_TO_IMPORT:
        return getattr(import_module(module), name)
    if not isinstance(node, ast.Assign):
        raise LookupError(name)
    value, target = _evaluate(module, node.value), node.targets[0]
    is_one_of_several = isinstance(target, ast.Tuple)
    return value[_names_in(target).index(name)] if is_one_of_several else value


def _names_in(node: ast.AST) -> list[str]:
    return [item.id for item in ast.walk(node) if isinstance(item, ast.Name)]


def _definition(module: str, name: str) -> tuple[str, ast.stmt | None]:
    """The module that defines a name, and the statement there, unless that module is quick."""
    if module in _QUICK_TO_IMPORT:
        return module, None
    node = _statements(module)[name]
    return (
        _definition(str(node.module), name) if isinstance(node, ast.ImportFrom) else (module, node)
    )


@cache
def _statements(module: str) -> dict[str, ast.stmt]:
    """The classes, constants and imported names of one of our modules."""
    stem = _ROOT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not module.startswith("spikecli.") or not path.is_file():
        return {}
    named: dict[str, ast.stmt] = {}
    for node in ast.parse(path.read_bytes()).body:
        match node:
            case ast.ClassDef(name=name):
                named[name] = node
            case ast.Assign(targets=[target]):
                named |= dict.fromkeys(_names_in(target), node)
            case ast.ImportFrom(names=aliases):
                named |= {alias.name: node for alias in aliases if not alias.asname}
    return named
