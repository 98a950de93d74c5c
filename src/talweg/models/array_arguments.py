"""Let a model take whole arrays, while a fit knows each element as a parameter of its own."""

import itertools
import math
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.elements import Shapes, expanded
from talweg.errors import InputError
from talweg.graph.arrays.traced import TracedArray
from talweg.graph.nodes import Node
from talweg.graph.watch import is_users
from talweg.models.base import Model
from talweg.models.given import plain
from talweg.models.purity import Pure, fingerprint_of_calls

_MISMATCH = re.compile("shape|dimension|length")  # in NumPy's messages


@dataclass(frozen=True)
class _Gathering(Pure):
    """A function of arrays as one of their elements. A scalar has the shape ()."""

    function: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]
    names: tuple[str, ...]

    def fingerprint(self, depth: int = 0) -> Hashable:
        return fingerprint_of_calls(self.function, depth), self.shapes

    def __call__(self, x: Any, *values: Any) -> Any:
        node = next((value for value in values if type(value) is Node), None)
        arrays = None if node is None else node.graph.watch.arrays
        rest = iter(values)

        def argument(shape: tuple[int, ...]) -> Any:
            if not shape:
                return next(rest)
            items = itertools.islice(rest, math.prod(shape))
            array = np.fromiter(items, float if arrays is None else object).reshape(shape)
            return array if arrays is None else TracedArray(arrays, array, shape)

        try:
            return self.function(x, *map(argument, self.shapes))
        except (IndexError, ValueError) as error:
            if arrays or not (type(error) is IndexError or _MISMATCH.search(str(error))):
                raise
            raise self._mismatch(error) from error

    def _mismatch(self, error: Exception) -> InputError:
        entry, line = error.__traceback__, 0
        while entry:
            line, entry = entry.tb_lineno if is_users(entry.tb_frame) else line, entry.tb_next
        pairs = zip(self.names, self.shapes, strict=True)
        sizes = ", ".join(f"{name} has the shape {shape}" for name, shape in pairs if shape)
        return InputError(
            f"The model fails in line {line}: {str(error).strip()}. There {sizes}, as the start "
            "values say. Give starts of the shape that it needs, or line an array up with the "
            "points, as a[:, None] or a[group] does."
        )


def with_array_arguments(model: Model, shapes: Shapes) -> Model:
    """The model in the elements of those of its parameters that have a shape."""
    if shapes.keys().isdisjoint(model.names):
        return model
    function = _Gathering(
        plain(model).function, tuple(shapes.get(n, ()) for n in model.names), model.names
    )

    def by_element[T](given: Mapping[str, T]) -> dict[str, T]:
        return {each: entry for name, entry in given.items() for each in expanded([name], shapes)}

    starts = by_element({name: each for name, each in model.starts.items() if not np.ndim(each)})
    for name, default in model.starts.items():
        if np.ndim(default) and np.shape(default) == shapes.get(name):
            starts.update(zip(expanded([name], shapes), np.ravel(default).tolist(), strict=True))
    return replace(
        model,
        function=function,
        names=expanded(model.names, shapes),
        starts=starts,
        bounds=by_element(model.bounds),
        integral=None,
        is_formula=False,
    )
