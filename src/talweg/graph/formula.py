"""Parse a formula such as ``a*exp(-x/tau) + c`` into a function. It never reaches ``eval``."""

import ast
import bisect
import inspect
import math
import operator
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from itertools import chain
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


Steps = tuple[Step, ...]
ONE: Steps = (np.float64(1.0),)


@dataclass(frozen=True)
class Formula:
    """A parsed formula. It computes with arrays or with nodes alike."""

    steps: Steps

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that is not a function or ``pi``, in order of appearance."""
        return tuple(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, tuple):
                function, count = step
                stack[-count:] = [function(*stack[-count:])]
            else:
                stack.append(values[step] if isinstance(step, str) else step)
        return stack[0]

    def folded(self, leaf: Callable[[Steps], Any], combine: Callable[..., Any]) -> Any:
        """Evaluate with ``leaf`` for names and numbers, and ``combine(function, *operands)``."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, tuple):
                stack[-step[1] :] = [combine(step[0], *stack[-step[1] :])]
            else:
                stack.append(leaf((step,)))
        return stack[0]

    def rewritten(self, rule: Callable[[Any, list[Formula]], Steps | None]) -> Formula:
        """With the outermost calls replaced for which ``rule(function, arguments)`` gives steps."""

        def combine(function: Any, *operands: tuple[Steps, Steps]) -> tuple[Steps, Steps]:
            old, new = zip(*operands, strict=True)
            replacement = rule(function, list(map(Formula, old)))
            return applied(function, *old), replacement or applied(function, *new)

        return Formula(self.folded(lambda steps: (steps, steps), combine)[1])

    def operands(self) -> list[Formula]:
        """Those of the last call."""
        stack: list[Steps] = []
        for step in self.steps[:-1]:
            first = len(stack) - (step[1] if isinstance(step, tuple) else 0)
            stack[first:] = [(*chain(*stack[first:]), step)]
        return list(map(Formula, stack))

    def factors(self) -> list[tuple[Formula, int]]:
        """What it multiplies, each with 1, and divides by, each with -1."""
        found, pending = [], [(self, 1)]
        while pending:
            formula, sign = pending.pop()
            if isinstance(last := formula.steps[-1], tuple) and last in (
                (operator.mul, 2),
                (operator.truediv, 2),
            ):
                first, second = formula.operands()
                pending += (second, sign if last == (operator.mul, 2) else -sign), (first, sign)
            else:
                found.append((formula, sign))
        return found

    def coefficients(self, names: Container[str]) -> dict[str | None, Formula] | None:
        """The factor of each of some names, and under None the rest. None if it is not linear."""

        def leaf(steps: Steps) -> dict[Any, Steps]:
            return (
                {steps[0]: ONE}
                if isinstance(steps[0], str) and steps[0] in names
                else {None: steps}
            )

        terms = self.folded(leaf, _linear)
        return terms and {name: Formula(steps) for name, steps in terms.items()}


def applied(function: Callable[..., Any], *operands: Steps) -> Steps:
    """The steps of a call."""
    return (*chain(*operands), (function, len(operands)))


def _linear(function: Any, *operands: Any) -> dict[str | None, Steps] | None:
    """One operation on linear forms, each of which maps names to their coefficients."""
    if None in operands:
        return None
    first, last = operands[0], operands[-1]
    constant = [list(operand) == [None] for operand in operands]
    if all(constant):
        return {None: applied(function, *(operand[None] for operand in operands))}
    if function in (operator.neg, operator.pos):
        return {name: applied(function, steps) for name, steps in first.items()}
    if function in (operator.add, operator.sub):
        sign = operator.neg if function is operator.sub else None
        added = {name: applied(sign, steps) if sign else steps for name, steps in last.items()}
        both = first.keys() & last.keys()
        return {**first, **added, **{n: applied(function, first[n], last[n]) for n in both}}
    if function is operator.mul and constant[0]:
        first, last, constant = last, first, constant[::-1]
    if function in (operator.mul, operator.truediv) and constant[1]:
        return {
            name: last[None]
            if steps is ONE and function is operator.mul
            else applied(function, steps, last[None])
            for name, steps in first.items()
        }
    return None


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

    def formula(self) -> Formula:
        try:
            tree = ast.parse(self._source(), mode="eval").body
        except SyntaxError as error:
            column = error.offset - 1 if error.offset else len(self.text) * 3
            raise self._error(column, "something is missing or out of place here.") from None
        except RecursionError, MemoryError:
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
        return Formula(tuple(steps[::-1]))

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
