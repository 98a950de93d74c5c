"""A change of variables under which a product rule follows the edges that a shape's graph shows.

Along each observable in turn, the breakpoints are solved as functions of the parameters, of what is
given and of the observables before it. So an iterated integral covers a disc or a Dalitz plot.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from talweg.arrays import Floats
from talweg.models.base import Model
from talweg.models.densities.box import Box
from talweg.models.densities.breakpoints import Solved
from talweg.models.densities.factors import Replay
from talweg.models.densities.segments import Segments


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
                entries = map(graph.entries.__getitem__, graph.ancestors([node.index]))
                used = {shape.names[entry[1]] for entry in entries if entry[0] == "parameter"}
                if not used & inner:  # otherwise it is an edge of an inner integral
                    places.append(Replay(graph, node.index, {}, range(len(shape.names))))
                    are_moving |= not used.isdisjoint(model.names)
            inner.remove(name)
            if places:
                segments = Segments(domain.edges, len(places), domain.extent)
                breaks[name] = Breaks(shape, solved, places, segments)
        return cls(breaks, are_moving)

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
