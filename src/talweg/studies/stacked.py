"""The user's data sets as a source of blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from talweg.arrays import Floats, Integers
from talweg.costs.base import Cost
from talweg.costs.sets.data_sets import DataSets
from talweg.costs.sets.groups import Groups
from talweg.costs.sets.stacks import Stack
from talweg.studies.block import Block, sets_in_block


@dataclass(frozen=True)
class Stacked:
    """For each part of a cost, a template and its data sets, or None if all share the part."""

    count: int
    templates: tuple[Cost, ...]
    stacks: tuple[Stack | Groups | None, ...]
    starts: Mapping[str, Floats]
    fixed: Mapping[str, Floats]
    given: frozenset[str]
    """The parameters whose start values come from the user."""

    @property
    def grain(self) -> int:
        return sets_in_block(sum(part.size for part in self.templates))

    def between(self, first: int, last: int) -> Stacked:
        return self.chosen(slice(first, last), last - first)

    def chosen(self, rows: slice | Integers, count: int) -> Stacked:
        return replace(
            self,
            count=count,
            stacks=tuple(stack and stack.chosen(rows, count) for stack in self.stacks),
            starts={name: values[rows] for name, values in self.starts.items()},
            fixed={name: values[rows] for name, values in self.fixed.items()},
        )

    def blocks(self) -> Iterator[Block]:
        for first in range(0, self.count, self.grain):
            yield self.between(first, min(first + self.grain, self.count)).block()

    def block(self) -> Block:
        parts, starts = [], dict[str, Floats]()
        for template, stack in zip(self.templates, self.stacks, strict=True):
            parts.append(DataSets(template) if stack is None else stack.data_sets(template))
            starts = ({} if stack is None else parts[-1].yield_starts()) | starts
        starts = {name: values for name, values in starts.items() if name not in self.given}
        return Block(self.count, tuple(parts), {**starts, **self.starts}, self.fixed)
