"""Tell, without calling it, whether a function can be seen to reach some routine of a library."""

import functools
import sys
from collections.abc import Set
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from talweg.graph.leaks import names_in

LEFT_ALONE = {*sys.stdlib_module_names, "matplotlib", "numba", "numpy", "pandas", "scipy"}
"""The libraries whose code is never read or copied."""

_names_in = functools.lru_cache(256)(names_in)


def library_of(value: Any) -> str:
    """The package that defines a function or an object, to its second level."""
    named = value if callable(value) and hasattr(value, "__name__") else type(value)
    return ".".join(str(getattr(named, "__module__", "")).split(".")[:2])


def _is_left_alone(value: Any) -> bool:
    package = library_of(value).partition(".")[0]
    return package in LEFT_ALONE or package == "talweg"


def reaches(function: Any, routines: Set[str]) -> bool:
    """Whether it, or anything that it may call, names one of these routines."""
    pending, seen = [function], set()
    while pending:
        if id(value := pending.pop()) in seen or not callable(value):
            continue
        seen.add(id(value))
        if type(value) is not FunctionType:
            pending += _parts(value)
        elif _is_left_alone(value):
            if value.__name__ in routines:
                return True
        elif not routines.isdisjoint(names := _names_in(value.__code__)):
            return True
        else:
            found = [value.__globals__.get(name) for name in names]
            modules = [each for each in found if type(each) is ModuleType and each is not np]
            pending += found + [vars(module).get(name) for module in modules for name in names]
            with suppress(ValueError):  # a variable that has no value yet
                pending += [cell.cell_contents for cell in value.__closure__ or ()]
    return False


def _parts(value: Any) -> list[Any]:
    """What an object may call in its turn."""
    kind = type(value)
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is MethodType:
        return [value.__func__, *_parts(value.__self__)]
    own = list(getattr(value, "__dict__", {}).values())
    if kind.__module__.startswith("talweg"):
        return own
    if isinstance(value, type) or _is_left_alone(kind):
        return []
    return own + [each for base in kind.__mro__[:-1] for each in vars(base).values()]
