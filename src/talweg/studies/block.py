"""Data sets that are fitted together, and the sources that they come from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Cost, Sum
from talweg.costs.sets.data_sets import DataSets
from talweg.errors import InputError
from talweg.problem.setup import Setup

# A choice: the numbers in a block. They stay in the cache, and outweigh the Python around them.
_NUMBERS = 2**16
_MOST_SETS = 4096


def sets_in_block(size: int) -> int:
    """How many data sets of so many numbers make a block."""
    return min(max(_NUMBERS // max(size, 1), 1), _MOST_SETS)


@dataclass(frozen=True)
class Block:
    """Some data sets for each part of a cost."""

    count: int
    parts: tuple[DataSets, ...]
    starts: Mapping[str, Floats] = field(default_factory=dict)
    """Those start values that differ between the data sets; and likewise the fixed values."""
    fixed: Mapping[str, Floats] = field(default_factory=dict)

    def regular(self, fewest_events: int) -> Flags:
        """The data sets that differ from the template in nothing but their arrays."""
        flags = np.ones(self.count, bool)
        for sets in self.parts:
            if sets.regular is not None:
                flags &= sets.regular
            if sets.offsets is not None:
                flags &= np.diff(sets.offsets) >= fewest_events
        for values in self.fixed.values():
            flags &= np.isfinite(values)
        return flags

    @property
    def surplus(self) -> Any:
        """By how many points or events each data set is longer than the templates."""
        return sum(
            np.diff(sets.offsets) - sets.template.size
            for sets in self.parts
            if sets.offsets is not None
        )

    def cost(self, row: int) -> Cost:
        parts = [sets.cost(row) for sets in self.parts]
        return parts[0] if len(parts) == 1 else Sum(*parts)

    def setup(self, shared: Setup, row: int) -> Setup:
        """The fit of one data set on its own."""
        starts, fixed = (
            {name: float(values[row]) for name, values in given.items()}
            for given in (self.starts, self.fixed)
        )
        for name, value in fixed.items():
            if not np.isfinite(value):
                raise InputError(f"fixed[{name!r}] is {value} for this data set. Give a number.")
        starts = {name: value for name, value in starts.items() if name in shared.free}
        starts = {
            name: value for name, value in {**shared.starts, **starts}.items() if np.isfinite(value)
        }
        return replace(shared, cost=self.cost(row), starts=starts, fixed={**shared.fixed, **fixed})


class DataSource(Protocol):
    """Data sets that can be cut into pieces, each of which can be sent to another machine."""

    @property
    def count(self) -> int: ...

    @property
    def grain(self) -> int:
        """The number of data sets in a block."""

    def between(self, first: int, last: int) -> DataSource: ...

    def blocks(self) -> Iterator[Block]: ...
