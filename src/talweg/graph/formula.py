"""Parse a formula such as ``a*exp(-x/tau) + c`` into a function. It never reaches ``eval``."""

import ast
import bisect
import inspect
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.errors import InputError, unknown_name
from talweg.graph.composites import COMPOSITES
from talweg.graph.operations import OPERATIONS, ufunc_named

LONGEST = 100_000
"""Characters in a formula. This and the next two limits are choices."""

DEEPEST = 100
"""Brackets inside each other."""

LONGEST_CHAIN = 2_000
"""Operations that each wait for the last, such as the terms of one sum."""

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>[^\W\d²³¹][^\W²³¹]*)|(?P<symbol>\*\*|[<>=!]=|[-+*/^%(),<>&|])|(?P<other>\S))""",
    re.VERBOSE,
)
_SPELLINGS = {
    "ln": "log",
    "abs": "absolute",
    "min": "minimum",
    "max": "maximum",
    "pow": "power",
    "mod": "remainder",
    "digamma": "psi",
    "lgamma": "gammaln",
}
_SPELLINGS |= {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
_ARITIES = {"where": 3, "clip": 3, "sinc": 1}
_USUAL = ("exp", "log", "sqrt", "sin", "cos", "tan", "arctan", "tanh", "erf", "abs", "where")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_HINTS = {
    "=": "Give only the right-hand side.",
    ".": "Write exp(x), not np.exp(x).",
    "²": "Write x^2.",
    "³": "Write x^3.",
    "−": "Write the minus sign as -.",
    "·": "Write a product with *.",
    "×": "Write a product with *.",
    "[": "Use round brackets.",
    "{": "Use round brackets.",
}

Step = str | np.float64 | tuple[Callable[..., Any], int]
"""Push a name's value, push a number, or apply a function to so many values."""


@dataclass(frozen=True)
class Formula:
    """A parsed formula. It computes with arrays or with nodes alike."""

    text: str
    names: tuple[str, ...]
    """Every name that is not a function or ``pi``, in order of appearance."""
    steps: tuple[Step, ...]
    calls: tuple[tuple[str, tuple[str | None, ...]], ...]
    """Each call of an extra function, with those arguments that are bare names."""

    def __call__(self, values: Mapping[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, tuple):
                function, count = step
                stack[-count:] = [function(*stack[-count:])]
            else:
                stack.append(values[step] if isinstance(step, str) else step)
        return stack[0]


def parse(text: str, functions: Mapping[str, Callable[..., Any]] | None = None) -> Formula:
    """Read a formula, which may call these ``functions`` beside NumPy's and SciPy's."""
    if len(text) > LONGEST:
        raise InputError(
            f"The formula has {len(text):,} characters and the limit is {LONGEST:,}. "
            "Write the model as a Python function."
        )
    return _Parser(text, functions or {}).formula()


class _Parser:
    """Python's parser gives the grammar, and sees a placeholder for each name and number.

    That is how ``lambda`` can be a parameter, and ``µ`` stays the letter that was typed.
    """

    def __init__(self, text: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.text, self.functions = text, functions
        self.tokens = list(_TOKEN.finditer(text.rstrip()))
        self.columns: list[int] = []
        self.calls: list[tuple[str, tuple[str | None, ...]]] = []

    def formula(self) -> Formula:
        try:
            tree = ast.parse(self._source(), mode="eval").body
        except SyntaxError as error:
            column = error.offset - 1 if error.offset else len(self.text) * 3
            raise self._error(column, "something is missing or out of place here.") from None
        except (RecursionError, MemoryError):
            raise self._too_long() from None
        steps: list[Step] = []
        pending: list[tuple[ast.expr, int]] = [(tree, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > LONGEST_CHAIN:
                raise self._too_long()
            step, children = self._step(node)
            steps.append(step)
            pending += [(child, depth + 1) for child in children]
        steps.reverse()
        names = tuple(dict.fromkeys(step for step in steps if isinstance(step, str)))
        return Formula(self.text, names, tuple(steps), tuple(self.calls))

    def _too_long(self) -> InputError:
        problem = f"more than {LONGEST_CHAIN:,} terms in a row. Write it as a Python function."
        return self._error(0, problem)

    def _source(self) -> str:
        if not self.tokens:
            raise InputError("The formula is empty. Write one such as 'a + b*x'.")
        source, before = "", ""
        brackets: list[int] = []
        for token in self.tokens:
            kind, word = token.lastgroup, token[0].lstrip()
            self.columns.append(len(source))
            if kind == "other":
                hint = _HINTS.get(word, "Use numbers, names, + - * / ^ and functions such as exp.")
                raise self._error(len(source), f"{word!r} is not arithmetic. {hint}")
            starts_value = kind != "symbol" or (word == "(" and before != "name")
            if starts_value and before in ("name", "number", ")"):
                raise self._error(len(source), "an operator is missing. Write a product with *.")
            if word == "(":
                brackets.append(len(source))
                if len(brackets) > DEEPEST:
                    raise self._error(len(source), f"brackets nest more than {DEEPEST} deep.")
            elif word == ")":
                if not brackets:
                    raise self._error(len(source), "this bracket was never opened.")
                brackets.pop()
            before = word if kind == "symbol" else str(kind)
            source += (word.replace("^", "**") if kind == "symbol" else "_") + " "
        if brackets:
            raise self._error(brackets[-1], "this bracket is never closed.")
        return source

    def _token(self, column: int) -> re.Match[str]:
        return self.tokens[max(bisect.bisect_right(self.columns, column) - 1, 0)]

    def _word(self, node: ast.expr) -> str | None:
        return self._token(node.col_offset)["name"] if isinstance(node, ast.Name) else None

    def _step(self, node: ast.expr) -> tuple[Step, list[ast.expr]]:
        match node:
            case ast.Name():
                name = self._word(node)
                if name in ("pi", "π"):
                    return np.float64(math.pi), []
                return name or np.float64(self._token(node.col_offset)["number"]), []
            case ast.UnaryOp(op=sign, operand=operand):
                return (_OPERATORS[type(sign)], 1), [operand]
            case ast.BinOp(left=left, op=ast.BitAnd() | ast.BitOr() as sign, right=right):
                return (_Comparison(_OPERATORS[type(sign)]), 2), [left, right]
            case ast.BinOp(left=left, op=sign, right=right):
                return (_OPERATORS[type(sign)], 2), [left, right]
            case ast.Compare(left=left, ops=[relation], comparators=[right]):
                return (_Comparison(_OPERATORS[type(relation)]), 2), [left, right]
            case ast.Compare():
                raise self._error(node.col_offset, "write a < x < b as (a < x) & (x < b).")
            case ast.Call(func=ast.Name(), args=arguments, keywords=[]):
                return (self._function(node), len(arguments)), arguments
            case ast.Tuple():
                problem = "a comma only separates a function's arguments. Write 1.5, not 1,5."
                raise self._error(node.col_offset, problem)
        raise self._error(node.col_offset, "this is not arithmetic.")

    def _function(self, call: ast.Call) -> Callable[..., Any]:
        word = str(self._word(call.func))
        name = _SPELLINGS.get(word, word)
        if word in self.functions:
            function = self.functions[word]
            arity = len(inspect.signature(function).parameters)
            self.calls.append((word, tuple(map(self._word, call.args))))
        elif (found := _elementwise(name)) is not None:
            function, arity = found, _ARITIES.get(name) or found.nin
        else:
            known = [*_USUAL, *self.functions]
            error = unknown_name(word, known, "function", f"formula {self._shown(0)!r}")
            raise InputError(f"{error} For a product, write {word}*(...).")
        if len(call.args) != arity:
            problem = f"{word} takes {arity} argument{'s' * (arity > 1)}, not {len(call.args)}."
            raise self._error(call.col_offset, problem)
        return function

    def _shown(self, position: int) -> str:
        first = max(position - 40, 0)
        return (
            "..." * (first > 0)
            + self.text[first : first + 80]
            + "..." * (len(self.text) > first + 80)
        )

    def _error(self, column: int, problem: str) -> InputError:
        token = self._token(column)
        word = token[0].lstrip()
        position = token.end() - len(word)
        place = f"character {position + 1} ({word[:20]!r})"
        return InputError(f"formula {self._shown(position)!r}, {place}: {problem}")


@dataclass(frozen=True)
class _Comparison:
    """A comparison that gives 0 or 1, so that it can be added, subtracted and negated."""

    relation: Callable[[Any, Any], Any]

    def __call__(self, a: Any, b: Any) -> Any:
        return self.relation(a, b) * 1.0


def _elementwise(name: str) -> Any:
    """The function of NumPy or ``scipy.special`` of that name, if a formula may call it."""
    if name in _ARITIES:
        return getattr(np, name)
    if (
        name not in OPERATIONS
        and name not in COMPOSITES
        and not isinstance(vars(np).get(name), np.ufunc)
    ):
        return None
    found = ufunc_named(name)
    usable = isinstance(found, np.ufunc) and found.nout == 1 and not found.signature
    return found if usable and "d" * found.nin + "->d" in found.types else None
