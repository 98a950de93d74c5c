"""The surrogate of a cost: weighted least squares with fixed errors, on few rows.

Its minima lie near those of the cost, its linear parameters can be solved in one step, and it has
none of a likelihood's singularities, such as a peak that shrinks onto one event.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.costs.expression import Expression, Term
from talweg.data.histogram_axes import thinned
from talweg.data.inputs import Variables, frozen, map_variables, variable_list
from talweg.graph.nodes import Node
from talweg.graph.operators import Multilinear
from talweg.models.given import plain
from talweg.models.model import Model
from talweg.models.outputs import along_x
from talweg.models.scope import Call, Scope
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.roles import probe_model
from talweg.starts.structure import PERIODIC
from talweg.starts.subsample import Subsample, SubsampledCall, edges_for

MOST_ROWS = 1024
"""A choice, for each part of a cost."""


@dataclass(kw_only=True)
class SurrogatePart(Expression):
    """The surrogate of one data set. All arrays have the shape (rows,)."""

    fitted: Node
    """The weighted prediction, which should equal ``target``."""
    target: Floats
    heights: Floats
    """The data as a curve, whose features show where parameters might lie."""
    x: Variables
    models: Sequence[tuple[Model, Node | None]] = ()
    """Each model, and if it is a traced formula its values at ``x``."""
    calibrated: bool = False
    """Whether the weights are true inverse errors, so that chi2 can be judged."""
    normalised: bool = False
    """Whether the models are shapes, whose height has no effect."""


class _Surrogate(Cost):
    part: Cost
    setup: Setup
    rows: int
    lift: float

    def __init__(self, part: Cost, setup: Setup, rows: int, lift: float) -> None:
        self.__dict__.update(part=part, setup=setup, rows=rows, lift=lift)

    def express(self, scope: Scope) -> Expression:
        return self._curve(scope) if self.part.points else self._histogram(scope)

    def _curve(self, scope: Scope) -> SurrogatePart:
        graph, part = scope.graph, self.part.as_real()
        assert part.points
        x, y, model = part.points.x, part.points.y, part.models[0]
        axis, arguments = graph.new_axis(len(y)), scope.arguments(model)
        traced = whole = scope.trace(model, x, axis, arguments)
        is_rowwise = whole is None or graph.is_elementwise(
            whole.index, {a.index for a in arguments}
        )
        for index, callee in graph.data.items():
            if hasattr(callee, "coarsened"):
                graph.data[index] = callee.coarsened()
        call: Call | SubsampledCall = Call(model, x, len(y))
        (errors, calibrated), (first, *others) = part.approximate_errors(), variable_list(x)
        if part.noise and part.noise.loss != "square":
            errors = errors * _outlier_factors(first, y, errors)
        if len(y) > self.rows:
            periodic = any(entry[0] in PERIODIC for entry in graph.entries)
            if others or periodic or (traced is None and self._may_oscillate(model, x)):
                subsample = Subsample.picking(first, self.rows)
            else:
                subsample = Subsample.averaging(first, y, errors, self.rows)
            call = SubsampledCall(Call(model, x, len(y)), subsample) if traced is None else call
            if whole is not None and not is_rowwise:
                axis, callee = (
                    graph.new_axis(len(subsample.sizes)),
                    Multilinear([len(y)], subsample),
                )
                operands = (
                    graph.callee(callee),
                    graph.stored(whole, whole.axis or graph.new_axis(len(y))),
                )
                traced = graph.structural("multilinear", (axis, 0), axis, *operands)
            else:
                # The trace saw all points, so x[0], x.mean() and closures keep their sense.
                for index, entry in enumerate(graph.entries):
                    if entry == ("column", axis):
                        graph.data[index] = subsample(graph.data[index])
                graph.lengths[axis] = len(subsample.sizes)
            x = map_variables(x, subsample)
            y, errors = subsample(y), subsample(errors) / np.sqrt(subsample.sizes)
        expected = scope.opaque_column(model, call, axis, arguments) if traced is None else traced
        if part.points.unpaired:
            model, x = along_x(plain(model), part.points.unpaired, x)  # type: ignore[arg-type]
        squares = _squares(axis, expected, x, y + (0.0 if part.noise else self.lift), errors)
        return replace(
            squares,
            models=[(model, traced if is_rowwise and not part.points.unpaired else None)],
            calibrated=calibrated,
        )

    def _may_oscillate(self, model: Model, x: Variables) -> bool:
        roles = probe_model(model, x, self.setup, None).roles
        return not roles or any(role.kind in ("wave", "phase") for role in roles.values())

    def _histogram(self, scope: Scope) -> SurrogatePart:
        part = self.part
        if events := part.event_list:
            part = part.rebinned(
                *thinned(
                    [edges_for(each) for each in events.observables],
                    self.rows // (1 + 3 * bool(events.given)),
                )
            )
        elif part.histogram and part.size > self.rows:
            part = part.rebinned(*thinned([axis.edges for axis in part.histogram.axes], self.rows))
        written, histogram = part.express(scope), part.histogram
        assert histogram
        assert part.mixture
        assert written.expected is not None
        x, axis, errors = histogram.centres, written.terms[0].axis, part.approximate_errors()[0]
        squares = _squares(axis, written.expected, x, histogram.counts + self.lift, errors)
        models = [(s, scope.traced(s, x, axis, scope.arguments(s))) for s in part.mixture.shapes]
        heights = histogram.counts / histogram.volumes
        return replace(squares, heights=heights, models=models, calibrated=True, normalised=True)


def _squares(axis: int, expected: Node, x: Variables, y: Floats, errors: Floats) -> SurrogatePart:
    graph, target = expected.graph, frozen(y / errors)
    fitted = expected * graph.column(frozen(1 / errors), axis)
    pulls = graph.column(target, axis) - fitted
    terms = [Term.square(axis, pulls)]
    return SurrogatePart(terms, len(y), pulls=pulls, fitted=fitted, target=target, heights=y, x=x)


def _outlier_factors(x: Floats, y: Floats, errors: Floats) -> Floats:
    """For a robust loss: widen the error of each point that is far from a running median."""
    order = np.argsort(x)
    padded = np.pad(y[order], 3, mode="reflect")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, 7), axis=1)
    distances = np.empty(len(y))
    distances[order] = abs(y[order] - medians) / errors[order]
    typical = max(float(np.quantile(distances, 0.7)), 1.0)
    return 1 + (distances / (4 * typical)) ** 2


@np.errstate(all="ignore")
def surrogate_problem(setup: Setup, rows: int = MOST_ROWS, lift: float = 0.0) -> Problem:
    """The problem of the surrogate. Priors, smooth penalties and custom costs stay as they are.

    ``lift`` is added to all counts, which keeps their fit positive.
    """
    parts = [
        _Surrogate(part, setup, rows, lift) if part.size and not part.channels else part
        for part in setup.cost.parts
        if not part.kinks or len(setup.cost.parts) == 1
    ]
    return Problem(replace(setup, cost=Sum(*parts)), {})


def surrogate_parts(problem: Problem) -> list[SurrogatePart]:
    return [each for each in problem.expressions if isinstance(each, SurrogatePart)]
