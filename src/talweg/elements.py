"""Array parameters and their elements, which have names such as ``a[3]``."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

ELEMENT = re.compile(r"([^\W\d]\w*)\[([0-9]+)\]")


def split(name: Any) -> tuple[Any, int | None]:
    """The array and the index that a name stands for, or the name itself and None."""
    found = ELEMENT.fullmatch(name) if isinstance(name, str) else None
    return (found[1], int(found[2])) if found else (name, None)


class Parameters(Mapping[str, Any]):
    """A number or a vector for each parameter. An element is found under its name too."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)
        self.arrays = tuple(name for name, entry in entries.items() if hasattr(entry, "__len__"))
        """The names of the vectors."""
        for name in self.arrays:
            entries[name].setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self._entries,)

    def __getitem__(self, name: str) -> Any:
        if name in self._entries:
            return self._entries[name]
        array, index = split(name)
        if index is None or array not in self.arrays or index >= len(self._entries[array]):
            raise KeyError(name)
        return self._entries[array].item(index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def elements(self) -> tuple[str, ...]:
        """The names of all numbers, in order."""
        names: list[str] = []
        for name, entry in self._entries.items():
            is_array = name in self.arrays
            names += [f"{name}[{j}]" for j in range(len(entry))] if is_array else [name]
        return tuple(names)
