"""Measurements with normal errors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.base import Cost, Expression, Term, stackable
from talweg.costs.curve import Curve
from talweg.costs.errors_in_x import linearised, pull_variances
from talweg.costs.losses import LOSSES, held_scatter, robust_term
from talweg.costs.whitening import Deviations, without_shifts
from talweg.data import inputs
from talweg.data.matrices import cholesky
from talweg.data.noise import (
    Noise,
    NormalErrors,
    arrays_in,
    dense_covariance,
    read_noise,
    require_independent_part,
)
from talweg.data.points import read_model, read_points
from talweg.errors import InputError, unknown_name
from talweg.graph.nodes import Node
from talweg.models.collapse import collapsed
from talweg.models.model import ModelLike
from talweg.models.scope import Scope
from talweg.models.x_derivatives import derivatives_by_x


class _Sources(NamedTuple):
    absolute: Deviations
    relative: Deviations
    in_x: Deviations


class LeastSquares(Curve):
    """chi2 = r' V^-1 r, for the residuals r = y - model(x).

    ``yerr`` and ``xerr`` are each a number, an array of standard deviations, or a sum of
    `Uncertainty` and `Covariance` sources. They are never rescaled. Without any, the scatter is
    estimated from the residuals.

    With errors in x it is orthogonal distance regression, corrected for the bias of curvature, and
    for a line York's solution. A relative error follows the prediction: it is held fixed in a fit
    and then renewed, since letting it follow the data biases the fit low.

    ``loss`` may be ``"huber"``, ``"soft-l1"``, ``"cauchy"`` or ``"arctan"``, which weigh outliers
    down ever more. Complex ``y`` is fitted on both parts, each with the uncertainty ``yerr``.
    Masked points are left out.
    """

    yerr: tuple[Noise, ...]
    xerr: tuple[Noise, ...]
    loss: str
    factor: Floats | None = None
    """The Cholesky factor of a dense covariance, if that does not depend on the parameters."""
    pivots: Floats
    """Its diagonal."""

    @stackable
    def __init__(
        self,
        model: ModelLike,
        x: Any,
        y: Any,
        yerr: Any = None,
        xerr: Any = None,
        loss: str = "square",
    ) -> None:
        if loss != "square" and loss not in LOSSES:
            raise unknown_name(loss, ["square", *LOSSES], "loss", "LeastSquares")
        found, x = read_model(model, x)
        points = read_points(found, x, y, "y", arrays_in(yerr, "yerr") | arrays_in(xerr, "xerr"))
        in_y = read_noise(yerr, "yerr", points, xerr is None)
        in_x = read_noise(xerr, "xerr", points, False)
        own = self.__dict__
        own["model"], own["points"], own["yerr"], own["xerr"] = found, points, in_y, in_x
        own["model"] = points.attached(found)
        own["loss"], own["scatter_unknown"] = loss, not (in_y or in_x)
        if len(in_y) > 1 or in_x or (in_y and (in_y[0].correlation or in_y[0].matrix is not None)):
            self._check_sources()

    def _check_sources(self) -> None:
        noise = (*self.yerr, *self.xerr)
        correlated = any(source.is_dense or source.correlation for source in noise)
        if self.xerr and len(inputs.variable_list(self.points.x)) > 1:
            raise InputError(
                "xerr works with one variable, and x has several. Fold those errors into yerr."
            )
        if self.points.y.dtype.kind == "c" and (correlated or self.xerr):
            raise InputError(
                "Complex y takes independent errors in y only. Stack its two parts as real data "
                "for more."
            )
        if correlated and self.loss != "square":
            raise InputError(
                f"loss={self.loss!r} judges each point alone, so the errors must be independent. "
                "Put a shared error into the model as a parameter with a tw.Prior."
            )
        if not any(source.is_dense for source in noise):
            require_independent_part(noise, self.points)
        elif not self._dense_varies():
            fixed = [source for source in self.yerr if not source.relative]
            if len(fixed) == 1 and fixed[0].matrix is not None:
                factor = fixed[0].matrix.factor()
            else:
                factor = cholesky(dense_covariance(fixed, self.size, [None] * len(fixed)))
            self.__dict__.update(factor=factor, pivots=inputs.frozen(factor.diagonal().copy()))

    def _varying(self) -> list[Noise]:
        return [*(source for source in self.yerr if source.relative), *self.xerr]

    def _dense_varies(self) -> bool:
        """Whether the parameters change the covariance by more than some common shifts."""
        return any(source.correlation < 1 for source in self._varying())

    def structure(self, arrays: list[Floats]) -> Hashable:
        structure: tuple[Any, ...] = (Curve.structure(self, arrays), self.loss, len(self.yerr))
        if self.factor is not None:
            arrays += self.factor, self.pivots
        for _, size, relative, correlation, matrix in self.yerr + self.xerr:
            if relative or matrix is not None:
                structure += (self._stand_in() if relative else "matrix",)
            if isinstance(size, float):
                structure += size, relative, correlation
            else:
                arrays.append(size)
                structure += None, relative, correlation
        return structure

    def express(self, scope: Scope) -> Expression:
        graph, y = scope.graph, self.points.y
        if y.dtype.kind == "c":
            return self.as_real().express(scope)
        axis = graph.new_axis(len(y))
        observed = graph.column(y, axis)
        expected = scope.apply(self.model, self.points.x, axis)
        if self.scatter_unknown:
            expression = self._with_unknown_scatter(scope, axis, observed, observed - expected)
        else:
            expression = self._with_uncertainties(scope, axis, observed, expected)
        expression.expected, expression.observed = expected, {"y": observed}
        return expression

    @property
    def observations(self) -> tuple[Any, ...]:
        return (
            self.points.y,
            *(item for source in (*self.yerr, *self.xerr) for item in source[1:]),
        )

    @property
    def description(self) -> str:
        kind = "Least-squares" if self.loss == "square" else f"Robust ({self.loss})"
        return f"{kind} fit of {self.model.label} to {self.size} points"

    def variance_shares(
        self,
        expression: Expression,
        sensitivities: Sequence[Floats],
        column: Callable[[Node], Floats],
    ) -> dict[str, Floats]:
        noise = (*self.yerr, *self.xerr)
        if len(noise) < 2 or self.points.y.dtype.kind == "c":
            (share,) = super().variance_shares(expression, sensitivities, column).values()
            return {noise[0].name if len(noise) == 1 else "scatter" if not noise else "yerr": share}
        weight, *scales = (None if node is None else column(node) for node in expression.noise)
        if weight is None:
            from scipy.linalg import solve_triangular

            factor = (
                cholesky(dense_covariance(noise, self.size, scales))
                if self.factor is None
                else self.factor
            )
            by_point = solve_triangular(
                factor, sensitivities[0].T, lower=True, trans=1, check_finite=False
            ).T
        else:
            by_point = sensitivities[0] * weight
        shares: dict[str, Floats] = {}
        for source, scale in zip(noise, scales, strict=True):
            shares[source.name] = shares.get(source.name, 0.0) + source.variance_of(
                by_point if scale is None else by_point * scale
            )
        return shares

    def explain(self, values: Mapping[str, float]) -> str | None:
        cause = super().explain(values)
        if cause or self.xerr or not self.yerr or not all(each.relative for each in self.yerr):
            return cause
        predicted = self.call(values)
        zero = self.first_bad(predicted != 0, predicted)
        return zero and f"{zero}, so its relative uncertainty is 0 and needs an absolute one added"

    def subsampled(self, rows: Integers) -> Cost | None:
        cost = super().subsampled(rows)
        if cost is None or any(source.is_dense for source in (*self.yerr, *self.xerr)):
            return None
        yerr, xerr = (
            tuple(source.at(rows) for source in noise) for noise in (self.yerr, self.xerr)
        )
        return cost.replaced(yerr=yerr, xerr=xerr)

    @property
    def noise(self) -> NormalErrors:  # type: ignore[override]
        return NormalErrors(self.yerr, self.xerr, self.loss)

    def error_bars(self, expected: Floats) -> tuple[Floats | None, Floats | None]:
        def total(sources: Sequence[Noise], scale: Floats) -> Floats | None:
            variances = (s.variances * (abs(scale) ** 2 if s.relative else 1.0) for s in sources)
            return np.sqrt(sum(variances, np.zeros(self.size))) if sources else None

        return total(self.xerr, expected), total(self.yerr, expected)

    def approximate_errors(self) -> tuple[Floats, bool]:
        """Without what all points share, which blurs no feature."""
        if self.scatter_unknown:
            return super().approximate_errors()
        y, x, noise = self.points.y, inputs.variable_list(self.points.x)[0], self.noise
        slope = np.std(y) / (np.std(x) or 1.0) if self.xerr else 0.0
        level = np.maximum(abs(y), 1e-6 * np.median(abs(y))) if noise.is_relative else 1.0
        scales = [level if each.relative else 1.0 for each in self.yerr] + [slope] * len(self.xerr)
        variances = (
            source.variances * np.square(scale) * (1 - max(source.correlation, 0.0))
            for source, scale in zip(self.yerr + self.xerr, scales, strict=True)
        )
        errors = np.sqrt(sum(variances, np.zeros(len(y))))
        errors[errors == 0] = errors.max() or 1.0
        return errors, not (noise.is_correlated or self.xerr) and self.loss == "square"

    def with_fixed_errors(self, expected: Floats, scatter: float | None) -> Cost:
        if self.scatter_unknown and scatter is not None:
            return self.with_scatter(scatter)
        return self.relative_to(expected) if self.noise.is_relative else self

    def log_determinant(self, expression: Expression, column: Callable[[Node], Floats]) -> float:
        """A shift that all points share is left out: it can absorb only one degree of freedom."""
        if not (self.xerr or self.noise.is_relative):
            return 0.0
        weights, *scales = (None if node is None else column(node) for node in expression.noise)
        if weights is not None:
            return float(-2 * np.log(weights).sum())
        covariance = dense_covariance(self.yerr + self.xerr, self.size, scales)
        return float(np.linalg.slogdet(covariance)[1])

    def relative_to(self, curve: Floats) -> "LeastSquares":
        """The same cost, with each relative error fixed at its share of a given prediction."""
        real = self.as_real() if self.points.y.dtype.kind == "c" else self
        yerr = tuple(
            source._replace(size=inputs.frozen(source.size * curve), relative=False)
            if source.relative
            else source
            for source in real.yerr
        )
        cost = real.replaced(yerr=yerr)
        cost._check_sources()
        return cost

    def with_scatter(self, scatter: float) -> "LeastSquares":
        """The same cost, with an estimated scatter taken as known."""
        return self.replaced(yerr=(Noise("scatter", scatter),), scatter_unknown=False)

    def as_real(self) -> "LeastSquares":
        """The same cost on real data: all real parts, then all imaginary parts."""
        if self.points.y.dtype.kind != "c":
            return self
        from talweg.costs.complex_data import stacked

        return self.replaced(**stacked(self.model, self.points, self.yerr))

    def _derivatives(
        self, scope: Scope, axis: int, prediction: Node, arguments: Sequence[Node], order: int
    ) -> list[Node]:
        deviation = np.sqrt(sum((source.variances for source in self.xerr), np.zeros(self.size)))
        return derivatives_by_x(
            scope, self.model, self.points, prediction, axis, deviation, arguments, order
        )

    def _reference(
        self, scope: Scope, axis: int, observed: Node, expected: Node, sources: _Sources | None
    ) -> Node:
        """The last round's prediction. The first round has none, and takes the data."""
        graph = scope.graph
        anchors = [
            scope.hold(None, lambda _, node=node: node) if node.varies else node  # type: ignore[misc]
            for node in scope.arguments(self.model)
        ]
        begun = scope.hold(0.0, lambda _: graph.constant(1.0))
        held = scope.apply(self.model, self.points.x, axis, anchors)
        moved = graph.total(abs(expected - held), axis) / graph.total(abs(held), axis)
        scope.changes.append(graph.apply("where", begun, moved, 1.0))
        if sources is not None and sources.in_x.own:
            # At the estimated true x. The error of the measured one is also in the residual.
            (slope,) = self._derivatives(scope, axis, held, anchors, 1)
            from_x = sources.in_x.variance * slope * slope
            from_y = sources.absolute.plus(sources.relative, held).variance
            held = held + (observed - held) * from_x / (from_x + from_y)
        stand_in = np.where(observed == 0, graph.number(self._stand_in()), observed)
        return graph.apply("where", begun, held, stand_in)

    def _stand_in(self) -> float:
        """What a relative error is a share of in the first round, where a measurement is 0."""
        y = self.points.y
        return 1.0 if y.all() else float(abs(y).max()) or 1.0

    def _with_uncertainties(
        self, scope: Scope, axis: int, observed: Node, expected: Node
    ) -> Expression:
        graph, noise, residual = scope.graph, (*self.yerr, *self.xerr), observed - expected
        relative = [source for source in self.yerr if source.relative]
        sources = reference = slope = roughness = weight = None
        if self.factor is not None or not any(source.is_dense for source in noise):
            absolute = [s for s in self.yerr if not s.relative and self.factor is None]
            groups = (absolute, relative, self.xerr)
            sources = _Sources(*(Deviations.of(graph, axis, group) for group in groups))
        if relative:
            reference = self._reference(scope, axis, observed, expected, sources)
        derivatives = []
        if self.xerr:
            order = 3 if sources is None or sources.in_x.own else 1
            derivatives = self._derivatives(
                scope, axis, expected, scope.arguments(self.model), order
            )
            slope = derivatives[0]
        if sources is None:
            from talweg.costs.dense import DenseWhitening  # it loads SciPy

            scope.opaque.append("a dense covariance that depends on the parameters")
            rows = [residual, observed if reference is None else reference, *derivatives]
            pulls = collapsed(scope, rows, axis, DenseWhitening(self.yerr, self.xerr))
            terms = [Term.square(axis, pulls)]
        else:
            in_y = sources.absolute.plus(sources.relative, reference)
            if len(derivatives) > 1:
                regression = partial(in_y.regression, sources.in_x, axis)
                residual, slope, roughness = linearised(
                    residual, derivatives, sources.in_x.variance, regression
                )
            deviations = in_y if slope is None else in_y.with_x(sources.in_x, slope, roughness)
            pulls, amounts, size, weight = self._whitened(axis, observed, residual, deviations)
            if roughness is not None and derivatives[0].operation == "opaque":
                # Differences of third differences would be all noise, unlike those of the pulls.
                pulls = collapsed(scope, [pulls], axis)
                one = graph.new_axis(1)
                amounts = [graph.total(collapsed(scope, [each], one), one) for each in amounts]
            terms = [Term.square(axis, pulls, size), *(Term.square(0, each) for each in amounts)]
            if self.loss != "square":
                terms = [robust_term(LOSSES[self.loss], pulls, axis, size, self._ndf(scope), True)]
        scales = [reference if each.relative else None for each in self.yerr]
        true_x = None
        if weight is not None and sources is not None and sources.in_x.own:
            x = scope.column(inputs.variable_list(self.points.x)[0], axis)
            true_x = x + sources.in_x.variance * weight * slope * pulls
        return Expression(
            terms,
            self.size,
            "chi2" if self.loss == "square" else "robust",
            pulls=pulls,
            pull_variances=None if roughness is None else pull_variances(roughness * weight),
            noise=(weight, *scales, *[slope] * len(self.xerr)),
            true_x=true_x,
        )

    def _whitened(
        self, axis: int, observed: Node, residual: Node, deviations: Deviations
    ) -> tuple[Node, list[Node], Node, Node | None]:
        """The pulls, the amounts of the shifts, the whitened data, and any weights."""
        if self.factor is None:
            pulls, amounts, weight = deviations.whitened(residual, axis)
            return pulls, amounts, observed * weight, weight
        graph = residual.graph
        block = graph.block(self.factor)
        pulls, *shifts = (
            graph.mapped("whiten", column, block, axis, axis)
            for column in (residual, *deviations.shifts)
        )
        size = observed / graph.column(self.pivots, axis)
        return *without_shifts(pulls, shifts, axis), size, None

    def _ndf(self, scope: Scope) -> Node:
        return scope.graph.number(scope.ndf_of(len(self.points.y), self.names))

    def _with_unknown_scatter(
        self, scope: Scope, axis: int, observed: Node, residual: Node
    ) -> Expression:
        """Alone, the plain sum of squares will do. Beside other data its scale must be right."""
        count, robust = len(self.points.y), self.loss != "square"
        if scope.shares_of_parameters is None and not robust:
            return Expression(
                [Term.square(axis, residual, observed)], count, "squares", pulls=residual
            )
        ndf, magnitude = (
            self._ndf(scope),
            float(np.std(self.points.y) or abs(self.points.y[0]) or 1.0),
        )
        scope.graph.looked_at = True
        scatter = held_scatter(scope, residual, axis, ndf, magnitude, robust)
        pulls, size = residual / scatter, observed / scatter
        term = (
            robust_term(LOSSES[self.loss], pulls, axis, size, ndf, floor=False)
            if robust
            else Term.square(axis, pulls, size)
        )
        return Expression(
            [term],
            count,
            "robust" if robust else "chi2",
            pulls=pulls,
            misfit=residual * residual,
            scatter=scatter,
        )
