"""Array parameters and their elements, which have names such as ``a[3]`` or ``m[0,2]``."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

ELEMENT = re.compile(r"([^\W\d]\w*)\[([0-9]+(?:,[0-9]+)*)\]")

type Shapes = Mapping[str, tuple[int, ...]]


def split(name: Any) -> tuple[Any, Any]:
    """The array and the index that a name stands for, or the name itself and None.

    The index is a number, or a tuple if it has several.
    """
    if not (found := ELEMENT.fullmatch(name) if isinstance(name, str) else None):
        return name, None
    index = tuple(map(int, found[2].split(",")))
    return found[1], index if len(index) > 1 else index[0]


def expanded(names: Iterable[str], shapes: Shapes) -> tuple[str, ...]:
    """The names, with those of its elements in place of each that has a shape."""
    found: list[str] = []
    for name in names:
        indices = itertools.product(*(map(str, range(n)) for n in shapes.get(name, ())))
        found += [f"{name}[{','.join(index)}]" for index in indices] if name in shapes else [name]
    return tuple(found)


class Parameters(Mapping[str, Any]):
    """A number or an array for each parameter. An element is found under its name too."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)
        self.shapes = {name: each.shape for name, each in entries.items() if np.ndim(each)}
        for name in self.shapes:
            entries[name].setflags(write=False)

    @classmethod
    def gathered(cls, numbers: Mapping[str, float], shapes: Shapes) -> Parameters:
        """From a number for each scalar and element. An array stands where its first one did."""
        names = dict.fromkeys(a if (a := split(name)[0]) in shapes else name for name in numbers)

        def entry(name: str) -> Any:
            if name not in shapes:
                return numbers[name]
            return np.reshape([numbers[each] for each in expanded([name], shapes)], shapes[name])

        return cls({name: entry(name) for name in names})

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self._entries,)

    def __getitem__(self, name: str) -> Any:
        if name in self._entries:
            return self._entries[name]
        position = self.position(name)
        return self._entries[split(name)[0]].item(position)

    def position(self, element: str) -> int:
        """Where an element lies in its flattened array. It raises `KeyError` if there is none."""
        array, index = split(element)
        try:
            return int(np.ravel_multi_index(np.atleast_1d(index), self.shapes[array]))
        except KeyError, ValueError, TypeError:
            raise KeyError(element) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def elements(self) -> tuple[str, ...]:
        """The names of all numbers, in order."""
        return expanded(self._entries, self.shapes)
