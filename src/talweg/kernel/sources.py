"""All that a jittable solver reaches, and a digest of it by which its machine code is cached.

Numba's own key does not notice a change in a file that a function only calls into.
"""

import hashlib
from collections.abc import Iterable, Iterator
from enum import EnumType
from types import FunctionType, ModuleType
from typing import Any


def reached_from(solvers: Iterable[Any]) -> list[Any]:
    """The jittable functions, constants, enumerations and named tuples that some solvers use."""
    found = list(solvers)
    seen = set(found)
    for function in found:
        for item in _named_in(function) if isinstance(function, FunctionType) else ():
            if isinstance(item, FunctionType) and hasattr(item, "allocates") and item not in seen:
                seen.add(item)
                found.append(item)
            elif isinstance(item, int | float | str | EnumType) or hasattr(item, "_fields"):
                found.append(item)
    return found


def _named_in(function: Any) -> Iterator[Any]:
    body = getattr(function, "loop", function)
    names = body.__code__.co_names
    items = [cell.cell_contents for cell in body.__closure__ or ()]
    items += [body.__globals__.get(name) for name in names]
    for item in items:
        if isinstance(item, ModuleType):
            if item.__name__.startswith("talweg"):
                items += [vars(item).get(name) for name in names]
            continue
        if isinstance(item, type) and "__call__" in vars(item):
            items.append(item.__call__)
        yield item


def digest(reached: Iterable[Any], files: Iterable[str], *words: str) -> str:
    """Of what `reached_from` found, with its source files, some other files and some words."""
    lines, paths = list(words), dict.fromkeys(files)
    for item in reached:
        if isinstance(item, FunctionType):
            lines.append(item.__qualname__)
            paths[item.__code__.co_filename] = None
        else:
            lines.append(repr(getattr(item, "__members__", getattr(item, "_fields", item))))
    total = hashlib.sha256("\n".join(lines).encode())
    for path in paths:
        with open(path, "rb") as file:
            total.update(file.read())
    return total.hexdigest()[:24]
