"""Spell out the parameters whose start or fixed value is an array, element by element."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from talweg.data import inputs
from talweg.elements import Shapes, expanded, split
from talweg.errors import InputError


def shapes_of(start: Mapping[str, Any], fixed: Any, most: int) -> Shapes:
    """The shape of each array. There may be ``most`` elements."""
    shapes: dict[str, tuple[int, ...]] = {}
    for place, given in (("start", start), ("fixed", fixed if isinstance(fixed, Mapping) else {})):
        for name, value in given.items():
            if isinstance(value, list | tuple) or np.ndim(value):
                shape = shapes.setdefault(name, inputs.as_array(value, f"{place}[{name!r}]").shape)
                if not 0 < math.prod(shape) <= most:
                    raise InputError(
                        f"{place}[{name!r}] has {math.prod(shape):,} elements, and a fit may have "
                        f"from 1 to {most:,} parameters. For an element of each data set, use "
                        "tw.fit with shared=."
                    )
    return shapes


def by_element(given: Mapping[str, Any], shapes: Shapes, place: str) -> dict[str, Any]:
    """Entries for the elements in place of those for arrays. An element's own entry wins.

    Each element gets its own number of ``start`` or ``fixed``, and of ``bounds`` its own pair.
    """
    require_elements(given, shapes, place)
    found: dict[str, Any] = {}
    for name, value in given.items():
        if name not in shapes:
            continue
        if place == "tied":
            raise InputError(f"tied: {name} is an array. Tie its elements, as in '{name}[0]'.")
        is_pair = place == "bounds" and hasattr(value, "__len__") and len(value) == 2
        if is_pair and shapes[name] == (2,) and all(np.ndim(side) for side in value):
            raise InputError(
                f"bounds[{name!r}] may be a pair for each element, or the lower and the upper "
                f"bounds. Give a pair under each of '{name}[0]' and '{name}[1]'."
            )
        try:
            sides = [
                np.broadcast_to(side, shapes[name]).ravel()
                for side in (value if is_pair else [value])
            ]
        except ValueError:
            raise InputError(
                f"{place}[{name!r}] does not suit the shape {shapes[name]} of {name}. Give one "
                "number, or one for each element"
                f"{', on each side of the pair (lower, upper)' * (place == 'bounds')}."
            ) from None
        entries = zip(*sides, strict=True) if is_pair else sides[0].tolist()
        found.update(zip(expanded([name], shapes), entries, strict=True))
    return found | {name: value for name, value in given.items() if name not in shapes}


def require_elements(names: Iterable[str], shapes: Shapes, place: str) -> None:
    """Raise `InputError` for an index that its array does not have."""
    elements = set(expanded(shapes, shapes))
    for name in names:
        if name not in elements and (array := split(name)[0]) in shapes and name != array:
            known = expanded([array], shapes)
            raise InputError(
                f"{place}: there is no {name}, since {array} has the shape {shapes[array]}. "
                f"Write {known[0]} to {known[-1]}."
            )
