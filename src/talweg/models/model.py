"""Read a function's signature, or parse a formula, as a `Model`."""

from __future__ import annotations  # or a dataclass would load the parser of formulas

import functools
import inspect
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from talweg.elements import ELEMENT
from talweg.errors import InputError, unknown_name
from talweg.models.base import UNBOUNDED as UNBOUNDED
from talweg.models.base import BoundPair as BoundPair
from talweg.models.base import Model as Model
from talweg.models.purity import Pure, fingerprint
lazy from talweg.graph.formula import Formula, parse
lazy from talweg.models.shapes import IN_FORMULAS

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


ModelLike = Model | str | Callable[..., Any]


def as_model(
    model: ModelLike,
    variables: Sequence[str] = ("x",),
    place: str = "model",
    points: float = math.inf,
) -> Model:
    """Read a function's signature or parse a formula.

    An argument whose default is an array of floats is a parameter, unless it has an element for
    each of so many ``points`` or more, and so is data.
    With no ``variables`` it is a function of parameters alone, and ignores the x that it is given.
    """
    plain = model.__func__ if type(model) is MethodType else model
    if variables and type(plain) is FunctionType and not (plain.__defaults__ or plain.__dict__):
        # A closure or an object is not kept, since it may hold large arrays.
        read = _from_code.__wrapped__ if plain.__closure__ or plain is not model else _from_code
        if found := read(model, plain.__code__):
            return found
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return _from_formula(model, tuple(variables))
    if not callable(model):
        raise InputError(
            f"{place} must be a function such as f(x, a, b) or a formula such as 'a + b*x', "
            f"not {type(model).__name__}."
        )
    return _from_signature(model, bool(variables), place, points)


@functools.lru_cache(32)
def _from_code(function: Callable[..., Any], code: CodeType) -> Model | None:
    """A function of plain positional arguments, read from its code: quicker than a signature."""
    arguments = code.co_varnames[type(function) is MethodType : code.co_argcount]
    if arguments and not (code.co_kwonlyargcount or code.co_flags & _STARRED):
        return Model(function, arguments[1:], function.__name__)
    return None


def rename(model: ModelLike, **names: str) -> ModelLike:
    """A model with other names for some parameters, so that it can serve twice.

    ``rename(shapes.gauss, mu="mu2")`` is a second peak that shares the first one's ``sigma``.
    """
    found = as_model(model)
    if hasattr(found, "shares"):
        raise InputError("rename: a Template takes its names from the keys of shifts and scales.")
    for old, new in names.items():
        if old not in found.names:
            raise unknown_name(old, found.names, "parameter", "rename")
        if not isinstance(new, str) or not new.isidentifier():
            raise InputError(f"rename: the new name for {old} must be a word, not {new!r}.")
    if isinstance(model, str):  # it stays a formula, whose variables only the data can tell
        word = r"(?<![\w.])[^\W\d]\w*+(?!\s*\()"
        return re.sub(word, lambda match: names.get(match[0], match[0]), model)
    return replace(
        found,
        names=tuple(names.get(name, name) for name in found.names),
        starts={names.get(name, name): value for name, value in found.starts.items()},
        bounds={names.get(name, name): value for name, value in found.bounds.items()},
    )


@dataclass(frozen=True)
class _Partial(Pure):
    """A function with the arguments that are not parameters filled in."""

    function: Callable[..., Any]
    takes_x: bool
    settings: tuple[tuple[int, Any], ...]
    keywords: tuple[str, ...]
    keywords_from: int

    def fingerprint(self, depth: int = 0) -> Hashable:
        return fingerprint(tuple(vars(self).values()), depth)

    def __call__(self, x: Any, *values: Any) -> Any:
        first, last = self.keywords_from, self.keywords_from + len(self.keywords)
        positional = [*values[:first], *values[last:]]
        for position, setting in self.settings:
            positional.insert(position, setting)
        named = dict(zip(self.keywords, values[first:last], strict=True))
        return self.function(*[x] * self.takes_x, *positional, **named)


def _is_array(default: Any) -> bool:
    return type(default) is np.ndarray and default.dtype.kind == "f" and default.ndim > 0


def _from_signature(
    function: Callable[..., Any], takes_x: bool, place: str, points: float
) -> Model:
    """An argument with any other default, or that ``partial`` has set, is not a parameter."""
    label = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:
        raise InputError(
            f"{place}: the parameters of {label} cannot be read. Wrap it, as in "
            f"lambda x, a, b: {label}(x, a, b)."
        ) from None
    if takes_x and not arguments:
        raise InputError(f"{place}: {label} takes no argument. Write it as {label}(x, a, b).")
    open_ended = any(argument.kind is argument.VAR_POSITIONAL for argument in arguments)
    already_set = function.keywords if isinstance(function, functools.partial) else {}
    positional, keywords, settings, starts = list[str](), list[str](), [], dict[str, Any]()
    for position, argument in enumerate(arguments[takes_x:]):
        is_starred = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        if is_starred or argument.name in already_set:
            continue
        by_keyword = argument.kind is argument.KEYWORD_ONLY
        if isinstance(argument.default, Real) and not isinstance(argument.default, bool):
            starts[argument.name] = float(argument.default)
        elif takes_x and _is_array(argument.default) and 0 < argument.default.size < points:
            starts[argument.name] = argument.default.copy()
        elif argument.default is not argument.empty:
            settings += [] if by_keyword else [(position, argument.default)]
            continue
        (keywords if by_keyword else positional).append(argument.name)
    by_mapping = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    if by_mapping and not (positional or keywords or open_ended or already_set):
        raise InputError(f"{place}: {label} names no parameter. Write it as {label}(x, a, b).")
    if keywords or settings or not takes_x:
        function = _Partial(function, takes_x, tuple(settings), tuple(keywords), len(positional))
    return Model(function, (*positional, *keywords), label, starts, open_ended=open_ended)


@dataclass(frozen=True, eq=False)
class FormulaFunction(Pure):
    """A formula as a function of its variables and then its parameters."""

    formula: Formula
    variables: tuple[str, ...]
    names: tuple[str, ...]

    def __call__(self, x: Any, *values: Any) -> Any:
        known = dict(x) if isinstance(x, Mapping) else dict.fromkeys(self.variables, x)
        return self.formula(known | dict(zip(self.names, values, strict=True)))


def formula_model(formula: Formula, label: str, variables: Sequence[str] = ("x",)) -> Model:
    """A name that is passed to a built-in shape takes on the natural bounds that it has there."""
    used = tuple(name for name in variables if name in formula.names)
    names = tuple(name for name in formula.names if name not in variables)
    bounds = {}

    def note_bounds(function: Any, *arguments: Any) -> None:
        if isinstance(function, Model):
            for argument, own in zip(arguments[1:], function.names, strict=True):
                if argument in names and own in function.bounds:
                    bounds[argument] = function.bounds[own]

    formula.folded(lambda steps: str(steps[0]), note_bounds)
    function = FormulaFunction(formula, used, names)
    return Model(function, names, label, bounds=bounds, variables=used, is_formula=True)


def _as_word(element: re.Match[str]) -> str:
    return f"{element[1]}__{element[2].replace(',', '_')}"


@functools.lru_cache(256)
def _from_formula(text: str, variables: tuple[str, ...]) -> Model:
    """A formula of parameters alone may name elements of arrays, as in ``a[1] / a[0]``."""
    elements = {} if variables else {_as_word(m): m[0] for m in ELEMENT.finditer(text)}
    plain = ELEMENT.sub(_as_word, text) if elements else text
    model = formula_model(parse(plain, IN_FORMULAS), text, variables)
    return replace(model, names=tuple(elements.get(name, name) for name in model.names))
