"""Data sets that differ only in some arrays, and the leaves of a graph that those replace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Cost, Expression
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.priors import Prior
from talweg.costs.unbinned import Unbinned
from talweg.data import inputs
from talweg.graph.nodes import Graph
from talweg.graph.tape import REDUCTIONS
from talweg.models.model import Model
from talweg.models.scope import Scope
from talweg.models.x_derivatives import is_pointwise


@dataclass(frozen=True)
class DataSets:
    """Some data sets for one part of a cost.

    An array is named as in `Expression.observed`, or ``"x 0"``, ``"yerr 1"`` and so on for a
    variable or a source of uncertainty. It has a row or a number for each data set. Events lie end
    to end, between neighbouring ``offsets``.
    """

    template: Cost
    arrays: Mapping[str, Floats] = field(default_factory=dict)
    offsets: Integers | None = None
    regular: Flags | None = None
    """Whether the template with these arrays is the data set's cost, if that is not always so."""
    build: Callable[[int], Cost] | None = None
    """Makes the cost of a data set that is yet to be checked."""

    @classmethod
    def of(cls, part: Cost) -> "DataSets":
        """A cost's own data as the only set."""
        if isinstance(part, Binned):
            variances = {} if part.variances is None else {"variances": part.variances[None]}
            return cls(part, {"counts": part.counts[None], **variances})
        if not isinstance(part, Unbinned):
            return cls(part, {"y": part.points.y[None]} if isinstance(part, Curve) else {})
        weights = {} if part.weights is None else {"weights": part.weights}
        return cls(part, {"events": part.events, **weights}, np.array([0, part.size]))

    def between(self, first: int, last: int) -> "DataSets":
        """Some consecutive ones, of data sets that need no check."""
        if self.offsets is not None:
            return replace(self, offsets=self.offsets[first : last + 1])
        return replace(self, arrays={name: rows[first:last] for name, rows in self.arrays.items()})

    def row(self, index: int) -> dict[str, Any]:
        place = index if self.offsets is None else slice(*self.offsets[index : index + 2])
        return {name: rows[place].copy() for name, rows in self.arrays.items()}

    def cost(self, index: int) -> Cost:
        if self.build is not None:
            return self.build(index)
        return _holding(self.template, self.row(index)) if self.arrays else self.template

    def real_arrays(self) -> dict[str, Floats]:
        """The arrays as a kernel reads them."""
        return {
            name: np.hstack([rows.real, rows.imag]) if rows.dtype.kind == "c" else rows
            for name, rows in self.arrays.items()
        }


def _holding(part: Cost, row: Mapping[str, Any]) -> Cost:
    if isinstance(part, Prior):
        return part.replaced(means=inputs.frozen(list(row.values())))
    row = {name: inputs.frozen(values) for name, values in row.items()}
    if isinstance(part, Binned):
        return part.with_counts(row["counts"], row.get("variances"))
    if isinstance(part, Unbinned):
        events, weights = row["events"], row.get("weights")
        total = float(len(events) if weights is None else weights.sum())
        # The seeds of the quadrature stay those of events that followed the same shape.
        return part.replaced(
            events=events, weights=weights, left_out=0, total=total, is_empty=False
        )
    assert isinstance(part, Curve)
    variables = [row.get(f"x {j}", x) for j, x in enumerate(inputs.variable_list(part.points.x))]
    y = row["y" if "y" in row else "counts"]
    points = replace(part.points, x=inputs.in_form_of(part.points.x, variables), y=y)
    sources = {
        side: tuple(
            source._replace(size=row.get(f"{side} {j}", source.size))
            for j, source in enumerate(getattr(part, side))
        )
        for side in ("yerr", "xerr")
        if isinstance(part, LeastSquares)
    }
    return part.replaced(points=points, **sources)


def replaceable_arrays(part: Curve) -> dict[str, Floats]:
    """The variables, and the uncertainties that are given point by point."""
    arrays = {f"x {j}": x for j, x in enumerate(inputs.variable_list(part.points.x))}
    for side in ("yerr", "xerr"):
        for j, source in enumerate(getattr(part, side, ())):
            if not isinstance(source.size, float):
                arrays[f"{side} {j}"] = source.size
    return arrays


def with_separate_variables(part: Curve) -> Curve:
    """The cost with an array of variables as a tuple, whose members a graph can tell apart."""
    x = part.points.x
    if isinstance(x, np.ndarray) and x.ndim > 1 and acts_pointwise(part.model, tuple(x)):
        return part.replaced(points=replace(part.points, x=tuple(x)))
    return part


def acts_pointwise(model: Model, x: inputs.Variables) -> bool:
    """Whether the model is one formula in each point's x, so that its graph serves any other x.

    Variables that are marked as varying refuse to give their values, so ``x - x[0]`` and
    ``np.interp`` end the trace and cannot slip in as constants.
    """
    scope, columns = Scope(model.names, {}, {}), inputs.variable_list(x)
    graph = scope.graph
    axis = graph.new_axis(len(columns[0]))
    variables = [scope.column(column, axis) for column in columns]
    for variable in variables:
        graph.varies[variable.index] = True
    node = scope.traced(model, x, axis, scope.arguments(model))
    return (
        node is not None
        and is_pointwise(node, variables)
        and not any(entry[0] in REDUCTIONS for entry in graph.entries)
    )


def find_leaves(
    part: Cost, expression: Expression, graph: Graph, names: Iterable[str]
) -> dict[str, list[int]] | None:
    """For each array, the leaves that hold it; or None if the graph holds it in other ways too."""
    axis, leaves = expression.terms[0].axis, {}
    if isinstance(part, Unbinned) and not all(
        acts_pointwise(shape, part.events[:16]) for shape in part.shapes
    ):
        return None
    for name in names:
        if name in expression.observed:
            leaves[name] = [expression.observed[name].index]
            continue
        assert isinstance(part, Curve)
        array = replaceable_arrays(part).get(name)
        leaves[name] = [
            index
            for index, held in graph.data.items()
            if held is array and graph.axes[index] == axis
        ]
        is_variable = name.startswith("x ")
        if not leaves[name] or (is_variable and not acts_pointwise(part.model, part.points.x)):
            return None
        if not is_variable and getattr(part, "factor", None) is not None:
            return None
    return leaves
