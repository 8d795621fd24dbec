"""A target that is typed as a formula. simpleeval walks its syntax tree, and no code is run."""

import ast
import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from simpleeval import SimpleEval  # type: ignore[import-untyped]
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.data.synthetic.targets import Target

MOST_CHARACTERS, MOST_DEPTH = 2000, 100

_OF_ONE = (
    "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 sqrt abs erf relu sigmoid sign "
    "floor ceil"
)
_OF_TWO = {"min": torch.minimum, "max": torch.maximum, "atan2": torch.atan2}
_FUNCTIONS = {name: getattr(torch, name) for name in _OF_ONE.split()} | _OF_TWO
_OPERATORS: dict[type, Callable[..., Tensor]] = {
    ast.Add: torch.add,
    ast.Sub: torch.sub,
    ast.Mult: torch.mul,
    ast.Div: torch.div,
    ast.Pow: torch.pow,
    ast.USub: torch.neg,
    ast.UAdd: torch.positive,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_COORDINATE = re.compile(r"x[1-9][0-9]{0,5}")
_GRAMMAR = (
    "A formula has numbers, pi, e, the coordinates x1, x2, …, their norm r, + - * / and ** or ^, "
    f"brackets, and the functions {', '.join(_FUNCTIONS)}."
)


@dataclass(frozen=True)
class Formula(Target):
    """f* as a formula in the coordinates x1, x2, … and their norm r.

    Every number is a float64 tensor, so torch can differentiate it, and a huge power overflows
    at once. A formula has at most 2,000 characters and 100 nested operations.

    Args:
        expression: numbers, pi and e, + - * / and ** or ^, and functions such as sin, exp, abs
            and max.

    Example:
        >>> Formula("x1^2 + max(x2, 0)")(torch.tensor([[3.0, 4.0]])).tolist()
        [13.0]
    """

    expression: str | float = "sin(3*x1)"

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._names  # It refuses what is no formula.

    @property
    def least_coordinates(self) -> int:  # type: ignore[override]
        return max(self._columns.values(), default=0) + 1

    def __call__(self, x: Tensor) -> Tensor:
        names = {name: x.new_tensor(value) for name, value in _CONSTANTS.items()}
        names |= {name: x[:, column] for name, column in self._columns.items()}
        if "r" in self._names:
            names["r"] = x.norm(dim=1)
        evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, names)
        evaluator.nodes[ast.Constant] = lambda node: x.new_tensor(float(node.value))
        # The empty sum gives a constant its rows, and a gradient.
        values: Tensor = evaluator.eval("", self._tree) + x[:, :0].sum(dim=1)
        if not values.isfinite().all():
            row = int((~values.isfinite()).nonzero()[0])
            place = ", ".join(f"{name}={x[row, at]:.3g}" for name, at in self._columns.items())
            raise self._error(f"is {values[row]:g}" + f" at {place}" * bool(place))
        return values

    @cached_property
    def _tree(self) -> ast.expr:
        if len(str(self.expression)) > MOST_CHARACTERS:
            raise self._error(f"has more than {MOST_CHARACTERS:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):  # Of Python's syntax, as in 1if.
                return ast.parse(self._text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise self._error(f"cannot be read: {error.args[0]}", _GRAMMAR) from None
        except (RecursionError, MemoryError):
            raise self._error(f"nests more than {MOST_DEPTH} operations") from None

    @cached_property
    def _names(self) -> frozenset[str]:
        """The variables and constants in it. Any other syntax is refused."""
        names, pending = set[str](), [(self._tree, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > MOST_DEPTH:
                raise self._error(f"nests more than {MOST_DEPTH} operations")
            operands: list[ast.expr] = []
            match node:
                case ast.Constant(int() | float() as value) if (
                    type(value) is not bool and value < 1e308
                ):
                    pass
                case ast.Name(name) if name in (*_CONSTANTS, "r") or _COORDINATE.fullmatch(name):
                    names.add(name)
                case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                    operands = [operand]
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    operands = [left, right]
                case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
                    if len(operands) != (count := 1 + (name in _OF_TWO)):
                        raise self._error(f"must give {name} {count} value" + "s" * (count > 1))
                case _:
                    part = ast.get_source_segment(self._text, node)
                    raise self._error(f"cannot have {_shortened(str(part))}", _GRAMMAR)
            pending += [(operand, depth + 1) for operand in operands]
        return frozenset(names)

    @property
    def _text(self) -> str:
        return str(self.expression).strip().replace("^", "**")

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {
            name: int(name[1:]) - 1 for name in sorted(self._names) if _COORDINATE.fullmatch(name)
        }

    def _error(self, fault: str, advice: str = "") -> InputError:
        shown = _shortened(str(self.expression))
        return InputError(f"target.expression={shown} {fault}. {advice}".strip())


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "…")
