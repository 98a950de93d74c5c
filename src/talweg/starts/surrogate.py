"""A cost redrawn as plain weighted least squares on few points.

Such a sketch has its minima near those of the cost, its linear parameters can be solved in one
step, and it has none of a likelihood's traps, such as a peak that shrinks onto one event.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Expression, Sum, Term
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.mixture import Mixture
from talweg.costs.priors import Lasso
from talweg.data.inputs import Variables, frozen, map_variables, variable_list
from talweg.graph.nodes import Node
from talweg.models.model import Model
from talweg.models.scope import Call, Scope
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts import weights
from talweg.starts.probing import may_oscillate
from talweg.starts.structure import PERIODIC
from talweg.starts.subsample import ThinnedCall, Thinning


@dataclass(kw_only=True)
class Outline(Expression):
    """A sketched part, with what the search reads of it."""

    fitted: Node
    """The weighted prediction, which should equal ``target``."""
    target: Floats
    heights: Floats
    """The data as a curve, whose features show where parameters might lie."""
    x: Variables
    models: Sequence[tuple[Model, Node | None]] = ()
    """Each model, and unless it is opaque its values at ``x``."""
    calibrated: bool = False
    """Whether the weights are true inverse errors, so that chi2 can be judged."""
    normalised: bool = False
    """Whether the models are shapes, whose height has no effect."""


class _Surrogate(Cost):
    """Stands in for a part of a cost. ``lift`` is added to counts, to keep a fit positive."""

    part: Cost
    setup: Setup
    most_rows: int
    lift: float

    def __init__(self, part: Cost, setup: Setup, most_rows: int, lift: float) -> None:
        self.__dict__.update(part=part, setup=setup, most_rows=most_rows, lift=lift)

    def express(self, scope: Scope) -> Expression:
        if isinstance(self.part, Mixture):
            return self._histogram(scope, self.part)
        part = self.part
        assert isinstance(part, Curve)
        if isinstance(part, LeastSquares) and part.points.y.dtype.kind == "c":
            part = part.as_real()
        return self._curve(scope, part)

    def _curve(self, scope: Scope, part: Curve) -> Outline:
        graph, x, y, model = scope.graph, part.points.x, part.points.y, part.model
        axis, arguments = graph.new_axis(len(y)), scope.arguments(model)
        traced = scope.traced(model, x, axis, arguments)
        call: Call | ThinnedCall = Call(model, x, len(y))
        errors, calibrated = weights.errors_of(part)
        if len(y) > self.most_rows:
            variables = variable_list(x)
            smooth = len(variables) == 1 and not (
                any(entry[0] in PERIODIC for entry in graph.entries)
                or (traced is None and may_oscillate(model, x, self.setup))
            )
            thin = Thinning.of(variables[0], self.most_rows, smooth).finer_at_lines(y, errors)
            call = ThinnedCall(Call(model, x, len(y)), thin) if traced is None else call
            # The trace saw all points, so x[0], x.mean() and arrays of a closure keep their sense.
            for index, entry in enumerate(graph.entries):
                if entry == ("column", axis):
                    graph.data[index] = thin(graph.data[index])
            graph.lengths[axis] = len(thin.sizes)
            x = map_variables(x, thin)
            y, errors = thin(y), thin(errors) / np.sqrt(thin.sizes)
        expected = scope.opaque_column(model, call, axis, arguments) if traced is None else traced
        lift = 0.0 if isinstance(part, LeastSquares) else self.lift
        outline = _compared(scope, axis, expected, x, y + lift, errors)
        return replace(outline, heights=y, models=[(model, traced)], calibrated=calibrated)

    def _histogram(self, scope: Scope, part: Mixture) -> Outline:
        binned = weights.as_histogram(part, self.most_rows)
        written = Binned.express(binned, scope)
        assert written.expected is not None
        edges, axis = weights.finite_edges(binned.edges), written.terms[0].axis
        centres, widths = frozen((edges[1:] + edges[:-1]) / 2), np.diff(edges)
        offset, _, scales, _ = binned.weighting or (0.0, 1.0, 1.0, 0.0)
        errors = weights.count_errors((binned.counts + offset) * scales, widths) / scales
        errors = errors if binned.used is None else errors / np.sqrt(binned.used)
        outline = _compared(
            scope, axis, written.expected, centres, binned.counts + self.lift, errors
        )
        models = [
            (shape, scope.traced(shape, centres, axis, scope.arguments(shape)))
            for shape in part.shapes
        ]
        heights = binned.counts / widths
        return replace(outline, heights=heights, models=models, calibrated=True, normalised=True)


def _compared(
    scope: Scope, axis: int, expected: Node, x: Variables, y: Floats, errors: Floats
) -> Outline:
    graph, target = scope.graph, frozen(y / errors)
    fitted = expected * graph.column(frozen(1 / errors), axis)
    pulls = graph.column(target, axis) - fitted
    terms = [Term.square(axis, pulls)]
    return Outline(terms, len(y), pulls=pulls, fitted=fitted, target=target, heights=y, x=x)


def surrogate_problem(setup: Setup, most_rows: int, lift: float = 0.0) -> Problem:
    """The problem of a cost's sketch. Priors, smooth penalties and custom costs are kept."""
    parts = [
        _Surrogate(part, setup, most_rows, lift) if part.size else part
        for part in setup.cost.parts
        if not isinstance(part, Lasso) or len(setup.cost.parts) == 1
    ]
    return Problem(replace(setup, cost=Sum(*parts)), {})


def outlines(problem: Problem) -> list[Outline]:
    return [each for each in problem.expressions if isinstance(each, Outline)]
