"""A change of variables under which a product rule follows the edges that a shape's graph shows.

Along each observable in turn, the breakpoints are solved as functions of the parameters, of what is
given and of the observables before it. So an iterated integral covers a disc or a Dalitz plot.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.models.base import Model
from talweg.models.densities.box import Box
from talweg.models.densities.breakpoints import Solved
from talweg.models.densities.factors import Replay
from talweg.models.densities.segments import Segments

_JUMP = 0.25  # the `orders` below this are those of jumps and poles


@dataclass(frozen=True)
class _Slice:
    """A shape along one variable, with the others among its parameters."""

    model: Model
    others: tuple[str, ...]
    name: str

    def __call__(self, x: Any, *values: Any) -> Any:
        known = dict(zip(self.others, values, strict=False)) | {self.name: x}
        return self.model.function(known, *values[len(self.others) :])


class Breaks(NamedTuple):
    """The breakpoints along one observable."""

    shape: Model
    """The `_Slice` along it."""
    solved: Solved
    places: list[Replay]
    """Each takes the parameters of that slice."""
    segments: Segments


@dataclass(frozen=True)
class Edges:
    """The breakpoints along each observable that has any, from the outermost integral inward."""

    breaks: Mapping[str, Breaks]
    are_moving: bool
    """Whether a parameter moves any."""

    @classmethod
    def of(cls, model: Model, box: Box, near: Mapping[str, float]) -> Edges:
        breaks, are_moving, slices = {}, False, {}
        for name, domain in box.domains.items() if isinstance(model.function, Replay) else ():
            others = tuple(each for each in model.variables if each != name)
            shape = Model(_Slice(model, others, name), (*others, *model.names), model.label)
            if (solved := Solved.of(shape, domain.seeds, near)) and solved.nodes:
                slices[name] = shape, solved
        inner = set(slices)
        for name, (shape, solved) in slices.items():
            graph, places, domain = solved.model.graph, [], box.domains[name]
            for node in solved.nodes:
                place = Replay(graph, node.index, {}, range(len(shape.names)))
                used = {shape.names[j] for j in place.parameters}
                if not used & inner:  # otherwise it is an edge of an inner integral
                    places.append(place)
                    are_moving |= not used.isdisjoint(model.names)
            inner.remove(name)
            if places:
                segments = Segments(domain.edges, len(places), domain.extent)
                breaks[name] = Breaks(shape, solved, places, segments)
        return cls(breaks, are_moving)

    def slanted_jumps(self, middle: Mapping[str, float], box: Box) -> Iterator[str]:
        """The parameters that move a jump whose place depends on another variable too.

        ``middle`` has their values, and a typical one of each variable.
        """
        for name, (shape, _, places, _) in self.breaks.items():
            values, heights = shape.vector(middle), box.domains[name].heights(shape)
            for place in places:
                used = [shape.names[j] for j in place.parameters]
                own = [each for each in used if each not in box.sample]
                at = np.array([place(None, *values)], float)
                if len(own) < len(used) and heights.orders(values, at)[0] < _JUMP:
                    yield from own

    def mapped(
        self, values: Any, column: Callable[[Floats], Any], points: Mapping[str, Floats]
    ) -> tuple[dict[str, Any], Any]:
        """The variables at some points of the rule, and the Jacobian's determinant.

        For ``values`` that are nodes, ``column`` makes a node of an array.
        """
        x = {name: column(rows) for name, rows in points.items() if name not in self.breaks}
        determinant: Any = 1.0
        for name, (shape, _, places, segments) in self.breaks.items():
            others = [x.get(each) for each in shape.names[: len(shape.names) - len(values)]]
            where = [place(None, *others, *values) for place in places]
            x[name], slope = segments.in_x(points[name], where, column)
            determinant = determinant * slope
        return x, determinant
