"""Turn residuals into independent ones of unit variance, as nodes of the graph."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import cho_solve, solve_triangular

from talweg.arrays import Floats
from talweg.costs.curve import Curve
from talweg.costs.errors_in_x import FARTHEST, Regression, linearised, pull_variances
from talweg.costs.expression import Expression, Term
from talweg.data import inputs
from talweg.data.matrices import cholesky
from talweg.data.noise import Noise, dense_covariance
from talweg.data.normal_errors import NormalErrors
from talweg.graph.nodes import Node
from talweg.models.collapse import collapsed
from talweg.models.scope import Scope
from talweg.models.x_derivatives import NOISE_GAIN, derivatives_by_x
lazy from talweg.costs.restricted import Restriction, add_likelihood
lazy from talweg.data import asymmetry


class Deviations(NamedTuple):
    """Sources of uncertainty as standard deviations: independent ones, and common shifts."""

    own: list[Any]
    shifts: list[Any]

    @classmethod
    def of(cls, scope: Scope, axis: int, sources: Sequence[Noise], true: Any) -> Deviations:
        """Relative sources are shares of the column ``true``. A matrix gives only its diagonal."""
        found, number = cls([], []), scope.graph.number
        for source in sources:
            given = source.size if source.matrix is None else np.sqrt(source.variances)
            size = _leaf(scope, given, axis)
            size = size * scope.parameters[source.parameter] if source.parameter else size
            size, shared = size * true if source.relative else size, max(source.correlation, 0.0)
            for share, sizes in ((1 - shared, found.own), (shared, found.shifts)):
                if share > 0:
                    sizes.append(size if share == 1 else size * number(math.sqrt(share)))
        return found

    def with_x(self, in_x: Deviations, slope: Node, *more: Node) -> Deviations:
        """With errors in x carried along a slope, and ``more`` independent ones."""
        own, shifts = ([size * slope for size in sizes] for sizes in in_x)
        return Deviations([*self.own, *own, *more], self.shifts + shifts)

    @property
    def variance(self) -> Any:
        """The sum over the independent parts."""
        return sum((size * size for size in self.own), 0.0)

    def weight(self, added_variance: Any = None) -> Any:
        """1 over each point's independent deviation."""
        if added_variance is not None:
            return np.reciprocal(np.sqrt(self.variance + added_variance))
        return np.reciprocal(self.own[0] if len(self.own) == 1 else np.sqrt(self.variance))

    def regression(self, in_x: Deviations, slope: Node, roughness: Node) -> Regression:
        """That of the independent part of the errors in x."""
        both, coupling = self.with_x(in_x, slope, roughness), in_x.variance * slope
        precision = np.reciprocal(both.variance)

        def solve(residual: Node) -> Any:
            if not both.shifts:
                return precision * residual
            columns = [column * both.weight() for column in (residual, *both.shifts)]
            return both.weight() * without_shifts(columns, residual.axis)[0]

        remaining = in_x.variance - coupling * coupling * precision
        return Regression(solve, coupling.__mul__, remaining, precision)


def _leaf(scope: Scope, given: float | Floats, axis: int) -> Node:
    return scope.graph.number(given) if isinstance(given, float) else scope.column(given, axis)


def whitened(
    scope: Scope,
    curve: Curve,
    noise: NormalErrors,
    observed: Node,
    expected: Node,
    restriction: Restriction | None = None,
) -> Expression:
    """chi2 = r' V^-1 r as a sum of squares, whose first term holds the pulls.

    With a ``restriction`` it is the likelihood, which can also tell the sizes of the errors.
    """
    graph, axis, residual = scope.graph, observed.axis, observed - expected
    x = scope.column(inputs.variable_list(curve.points.x)[0], axis) if noise.xerr else None
    x_moves = any(source.correlation < 1 for source in noise.xerr)
    true_x, true_y = x, observed
    if any(source.relative for source in (noise.sources if x_moves else noise.yerr)):
        true_x, true_y = _lagged_truth(scope, curve, noise, x, observed, expected)
    derivatives, order = [], 3 if x_moves else 1
    if noise.xerr:
        derivatives = _derivatives(scope, curve, noise, expected, axis, None, order)
    slope, weight, each = derivatives[0] if derivatives else None, None, Expression([], curve.size)

    if noise.is_dense and noise.factor is None:
        scope.opaque.append("a dense covariance that depends on the parameters")
        rows = [residual, true_y, *([] if true_x is None else [true_x]), *derivatives]
        pulls = collapsed(scope, rows, axis, partial(_dense_pulls, noise))
        each.terms = [Term.square(axis, pulls)]
    else:
        unfactorised = [s for s in noise.yerr if s.relative or noise.factor is None]
        in_y = Deviations.of(scope, axis, unfactorised, true_y)
        in_x, curved = Deviations.of(scope, axis, noise.xerr, true_x), None
        if len(derivatives) > 1:
            regress = partial(in_y.regression, in_x)
            curved = linearised(residual, derivatives, in_x.variance, regress)
            residual, slope = curved.residual, curved.slope
        total = in_y if slope is None else in_y.with_x(in_x, slope)
        if noise.factor is None or noise.pivots is None:
            weight = total.weight(curved and curved.added_variance)
            columns, size = [c * weight for c in (residual, *total.shifts)], observed * weight
        else:
            block, size = graph.block(noise.factor), observed / graph.column(noise.pivots, axis)
            columns = [
                graph.mapped("whiten", c, block, axis, axis) for c in (residual, *total.shifts)
            ]
        pulls, amounts = without_shifts(columns, axis)
        if weight is not None and any(source.skew is not None for source in noise.sources):
            # Independent sources add their third cumulants.
            skews = zip(noise.sources, total.own, strict=True)
            cubes = (
                _leaf(scope, source.skew, axis) * size**3 * (1 if j < len(noise.yerr) else -1)
                for j, (source, size) in enumerate(skews)
                if source.skew is not None
            )
            pulls = asymmetry.pull_of(pulls, sum(cubes) * weight**3)
        if curved and derivatives[0].operation == "opaque":
            # Differences of third differences would be all noise, unlike those of the pulls. An
            # amount alone hardly follows some parameters, so it is differenced on top of them.
            # Its noise is the same in every row, which no difference can tell from curvature.
            level = float(np.mean(abs(curve.points.y) / curve.approximate_errors()[0]))
            floor = NOISE_GAIN * level if amounts else 0.0
            pulls, *sums = (collapsed(scope, [pulls + b], axis, floor=floor) for b in (0, *amounts))
            amounts = [graph.total(each - pulls, axis) / graph.number(curve.size) for each in sums]
        each.terms = [Term.square(axis, pulls, size), *(Term.square(0, b) for b in amounts)]
        each.pull_variances = curved and pull_variances(curved.roughness * weight)
        each.true_x = x + in_x.variance * weight * slope * pulls if x_moves else None

        if restriction:
            variance, slopes = in_y.variance, dict[str, Any]()
            if x_moves:  # if ln V followed the slope, it would flatten the curve
                lagged, predicted, _ = _lagged_curve(scope, curve, expected, axis)
                (earlier,) = _derivatives(scope, curve, noise, predicted, axis, lagged, 1)
                variance += in_x.variance * earlier**2
            for name, source in ((s.parameter, s) for s in noise.yerr if s.parameter):
                unit = Deviations.of(scope, axis, [source.sized({name: 1.0})], true_y)
                slopes[name] = slopes.get(name, 0.0) + unit.variance

            def rescaled(factor: Node) -> list[Node]:
                rows, others = without_shifts([column * factor for column in columns], axis)
                return [rows, *others]

            add_likelihood(scope, each, variance, slopes, rescaled, restriction)

    in_y_scales = [true_y if source.relative else None for source in noise.yerr]
    for j, source in enumerate(noise.yerr):
        if source.parameter:
            in_y_scales[j] = scope.parameters[source.parameter] * (true_y if source.relative else 1)
    in_x_scales = [slope * true_x if s.relative else slope for s in noise.xerr]  # type: ignore[operator]
    each.pulls, each.noise = pulls, (weight, *in_y_scales, *in_x_scales)
    return each


def _derivatives(
    scope: Scope,
    curve: Curve,
    noise: NormalErrors,
    prediction: Node,
    axis: int,
    arguments: Sequence[Node] | None,
    order: int,
) -> list[Node]:
    (x,) = inputs.variable_list(curve.points.x)
    deviation = np.sqrt(sum((source.absolute(x).variances for source in noise.xerr), 0 * x))
    arguments = scope.arguments(curve.model) if arguments is None else arguments
    return derivatives_by_x(
        scope, curve.model, curve.points, prediction, axis, deviation, arguments, order
    )


def _lagged_curve(
    scope: Scope, curve: Curve, expected: Node, axis: int
) -> tuple[list[Node], Node, Node]:
    """The last round's arguments of the model, its values there, and whether there was a round."""
    graph = scope.graph
    lagged = [
        scope.lag(None, lambda _, node=node: node) if node.varies else node  # type: ignore[misc]
        for node in scope.arguments(curve.model)
    ]
    begun = scope.lag(0.0, lambda _: graph.constant(1.0))
    predicted = scope.apply(curve.model, curve.points.x, axis, lagged)
    moved = graph.total(abs(expected - predicted), axis) / graph.total(abs(predicted), axis)
    scope.changes.append(graph.apply("where", begun, moved, 1.0))
    return lagged, predicted, begun


def _lagged_truth(
    scope: Scope, curve: Curve, noise: NormalErrors, x: Any, observed: Node, expected: Node
) -> tuple[Any, Node]:
    """The true x and y that relative errors are shares of, from the last round's parameters.

    Measured values would not do, since their errors are in the residual too and would bias the
    fit. Only the first round takes them.
    """
    graph, axis = scope.graph, observed.axis
    lagged, predicted, begun = _lagged_curve(scope, curve, expected, axis)
    true_x, true_y = x, predicted
    if any(source.correlation < 1 for source in noise.xerr):
        (slope,) = _derivatives(scope, curve, noise, predicted, axis, lagged, 1)
        # The second step has the variance in x that the first one's true x gives.
        for _ in range(1 + any(source.relative for source in noise.xerr)):
            in_x = Deviations.of(scope, axis, noise.xerr, true_x).variance
            in_y = Deviations.of(scope, axis, noise.yerr, true_y).variance
            shift = (observed - predicted) * in_x * slope / (in_x * slope * slope + in_y)
            reach = FARTHEST * np.sqrt(in_x)
            true_x, true_y = x + np.clip(shift, -reach, reach), predicted + slope * shift
        true_x = graph.apply("where", begun, true_x, x)
    largest = graph.largest(abs(observed))  # it stands in for a measurement of 0
    first = np.where(observed == 0, np.where(largest > 0, largest, 1.0), observed)
    return true_x, graph.apply("where", begun, true_y, first)


def _dense_pulls(noise: NormalErrors, rows: Floats) -> Floats:
    """Whiten by a dense covariance that changes with the parameters, factorising it anew.

    The rows are the residual and the true y; with errors in x, the true x and the derivatives too.
    """
    residual, true_y, *others = rows
    true_x, *derivatives = others or [true_y]
    noise, count = noise.absolute(true_x, true_y), len(residual)
    total = in_y = dense_covariance(noise.yerr, count)
    if noise.xerr:
        in_x, slope, added = dense_covariance(noise.xerr, count), derivatives[0], np.zeros(count)

        def covariance(slope: Floats, added: Floats) -> Floats:
            return in_y + in_x * np.outer(slope, slope) + np.diag(added)

        def regress(slope: Floats, roughness: Floats) -> Regression:
            factor = cholesky(covariance(slope, roughness**2))
            inverse, coupling = cho_solve((factor, True), np.eye(count)), in_x * slope
            remaining = in_x.diagonal() - (coupling @ inverse * coupling).sum(axis=1)
            return Regression(
                inverse.__matmul__, coupling.__matmul__, remaining, inverse.diagonal()
            )

        if len(derivatives) > 1:
            residual, slope, _, added = linearised(residual, derivatives, in_x.diagonal(), regress)
        total = covariance(slope, added)
    return solve_triangular(cholesky(total), residual, lower=True, check_finite=False)  # type: ignore[no-any-return]


def without_shifts(columns: Sequence[Node], axis: int) -> tuple[Node, list[Node]]:
    """Take fully correlated sources out of whitened residuals, in time linear in the points.

    ``columns`` are the residual r, then the shifts U. r' (1 + U U')^-1 r is the least value of
    |r - U b|^2 + |b|^2, and this gives r - U b and b there. Unlike Woodbury's form, it subtracts no
    two large sums.
    """
    residual, *shifts = columns
    total, count = residual.graph.total, len(shifts)
    system: list[list[Any]] = [
        [total(shifts[min(i, j)] * shifts[max(i, j)], axis) + float(i == j) for j in range(count)]
        + [total(shifts[i] * residual, axis)]
        for i in range(count)
    ]
    for pivot, row in enumerate(system):  # Gauss-Jordan; the matrix is positive definite
        row[:] = [element / row[pivot] for element in row]
        for other in system:
            if other is not row:
                other[:] = [a - other[pivot] * b for a, b in zip(other, row, strict=True)]
    amounts = [row[-1] for row in system]
    for amount, shift in zip(amounts, shifts, strict=True):
        residual = residual - amount * shift
    return residual, amounts
