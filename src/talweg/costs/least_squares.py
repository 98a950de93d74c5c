"""Measurements with normal errors."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.linalg import solve_triangular

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Arrays, Cost, Experiment, Leaves
from talweg.costs.curve import Curve
from talweg.costs.expression import Expression, Term
from talweg.costs.losses import LOSSES, lagged_scatter, robust_term, shared_robust_term
from talweg.costs.sets.stacks import Arguments, Each, StackedArrays, as_numbers, for_each
from talweg.costs.whitening import whitened
from talweg.data import inputs
from talweg.data.matrices import cholesky, require_dense_size
from talweg.data.noise import Noise, arrays_in, dense_covariance, read_noise
from talweg.data.normal_errors import NormalErrors
from talweg.data.uncertainty import Uncertainty, as_source
from talweg.errors import InputError, unknown_name
from talweg.graph.nodes import Graph, Node
from talweg.models.base import BoundPair
from talweg.models.model import ModelLike
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope
from talweg.models.x_derivatives import Stencil, acts_pointwise
lazy from talweg.costs.complex_data import as_real
lazy from talweg.costs.restricted import Restriction
lazy from talweg.data import asymmetry
lazy from talweg.data.simulation import Errors, draw_points, draw_residuals

_SIDES = "yerr", "xerr"


class LeastSquares(Curve):
    """chi2 = r' V^-1 r, for the residuals r = y - model(x).

    ``yerr`` and ``xerr`` are each a number, an array of standard deviations, or a sum of
    `Uncertainty`, `Asymmetric` and `Covariance` sources. They are never rescaled. Without any, the
    scatter is estimated from the residuals.

    With errors in x it is orthogonal distance regression, corrected for the bias of curvature, and
    for a line York's solution. A relative error follows the fitted value: it is held fixed in a fit
    and then renewed, since letting it follow the data biases the fit low.

    ``loss`` may be ``"huber"``, ``"soft-l1"``, ``"cauchy"`` or ``"arctan"``, which weigh outliers
    down ever more. Complex ``y`` is fitted on both parts, each with the uncertainty ``yerr``.
    Masked points are left out.
    """

    noise: NormalErrors
    restriction: Restriction | None = None
    """For fitted sizes, once a fit has found the leverages."""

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
        Curve.__init__(self, model, x, y, arrays_in(yerr, "yerr") | arrays_in(xerr, "xerr"))
        if xerr is not None and self.points.unpaired:
            raise InputError(f"xerr needs an x for each y. {self.points.unpaired.mismatch}")
        in_y = read_noise(yerr, "yerr", self.points, xerr is None)
        in_x = read_noise(xerr, "xerr", self.points, False)
        noise, own = NormalErrors(in_y, in_x, loss), self.__dict__
        own["noise"], own["scatter_unknown"] = noise, not (in_y or in_x)
        if in_x or (in_y and type(yerr) is not np.ndarray and type(yerr) is not float):
            own["noise"] = noise.checked(self.points)
            if any(source.parameter for source in in_y):
                own["sizes"] = self._guessed_sizes()

    def _guessed_sizes(self) -> dict[str, float]:
        """For each fitted size, that which would explain the roughness of the data alone."""
        y, found = abs(self.points.y), {}
        roughness = Curve.approximate_errors(self.as_real())[0][0]
        for name, source in ((s.parameter, s) for s in self.noise.yerr if s.parameter):
            if name in self.model.names:
                raise InputError(
                    f"{name} is both a parameter of the model and the size of an uncertainty. "
                    "Give one of them another name."
                )
            found[name] = float(
                roughness / (np.mean(source.size * (y if source.relative else 1)) or 1)
            )
        return found

    @property
    def names(self) -> tuple[str, ...]:
        names = self.model.names  # of which `rename` can make two the same
        if self.sizes or len(set(names)) < len(names):
            return tuple(dict.fromkeys((*names, *self.sizes)))
        return names

    @property
    def starts(self) -> Mapping[str, float]:
        return {**self.model.starts, **self.sizes} if self.sizes else self.model.starts

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        if not self.sizes:
            return self.model.bounds
        return {**self.model.bounds, **dict.fromkeys(self.sizes, (0.0, math.inf))}

    @property
    def _x(self) -> Any:
        return inputs.variable_list(self.points.x)[0]

    @property
    def observations(self) -> tuple[Any, ...]:
        known = (source for source in self.noise.sources if not source.parameter)
        return (self.points.y, *(item for source in known for item in source[1:]))

    @property
    def description(self) -> str:
        kind = "Least-squares" if self.noise.loss == "square" else f"Robust ({self.noise.loss})"
        return f"{kind} fit of {self.model.label} to {self.size} points"

    def structure(self, arrays: list[Floats]) -> Hashable:
        yerr, xerr, loss, factor, pivots = self.noise
        structure: tuple[Any, ...] = (Curve.structure(self, arrays), loss, len(yerr))
        if factor is not None and pivots is not None:
            arrays += factor, pivots
        for _, size, relative, correlation, matrix, parameter, skew in yerr + xerr:
            if parameter or skew is not None:
                raise ImpureError
            if not isinstance(size, float):
                arrays.append(size)
            structure += isinstance(size, float) and size, relative, correlation, matrix is None
        return structure

    def express(self, scope: Scope) -> Expression:
        graph, y, loss = scope.graph, self.points.y, LOSSES.get(self.noise.loss)
        if y.dtype.kind == "c":
            return self.as_real().express(scope)
        axis = graph.new_axis(len(y))
        observed = graph.column(y, axis)
        expected = scope.apply(self.model, self.points.x, axis)
        if self.scatter_unknown:
            each = self._with_unknown_scatter(scope, observed, observed - expected)
        else:
            each = whitened(scope, self, self.noise, observed, expected, self._restriction(scope))
            if loss and each.pulls is not None:
                each.terms = [
                    robust_term(loss, each.pulls, each.terms[0].size, self._ndf(scope), True)
                ]
        each.expected, each.observed = expected, {"y": observed}
        each.goodness = "robust" if loss else each.goodness
        return each

    def _restriction(self, scope: Scope) -> Restriction | None:
        """None if the uncertainties are known, as those of a fixed size are."""
        if self.restriction or not any(scope.parameters[name].varies for name in self.sizes):
            return self.restriction
        return Restriction(self.size - scope.ndf_of(self.size, self.model.names))

    def _ndf(self, scope: Scope) -> Node:
        return scope.graph.number(scope.ndf_of(self.size, self.names))

    def _with_unknown_scatter(self, scope: Scope, observed: Node, residual: Node) -> Expression:
        """Alone, the plain sum of squares will do. Beside other data its scale must be right."""
        y, axis, loss = self.points.y, observed.axis, LOSSES.get(self.noise.loss)
        is_alone = scope.shares_of_parameters is None
        if is_alone and not loss:
            term = Term.square(axis, residual, observed)
            return Expression([term], self.size, "squares", pulls=residual)
        ndf, magnitude = self._ndf(scope), float(np.std(y) or abs(y[0]) or 1.0)
        scope.graph.looked_at = True
        scatter = lagged_scatter(scope, residual, ndf, magnitude, bool(loss))
        pulls, size = residual / scatter, observed / scatter
        if not loss:
            term = Term.square(axis, pulls, size)
        elif is_alone:
            term = robust_term(loss, pulls, size, ndf, floor=False)
        else:
            term = shared_robust_term(scope, loss, pulls, size, ndf)
        return Expression(
            [term], self.size, pulls=pulls, misfit=residual * residual, scatter=scatter
        )

    def explain(self, values: Mapping[str, float]) -> str | None:
        cause, (yerr, xerr, *_) = super().explain(values), self.noise
        if cause or xerr or not yerr or not all(source.relative for source in yerr):
            return cause
        predicted = self.predict(values)
        zero = self.first_bad(predicted != 0, predicted)
        return zero and f"{zero}, so its relative uncertainty is 0 and needs an absolute one added"

    def as_real(self) -> LeastSquares:
        if self.points.y.dtype.kind != "c":
            return self
        return self.replaced(**as_real(self.model, self.points, self.noise))

    def subsampled(self, rows: Integers) -> Cost | None:
        cost = None if self.noise.is_dense or self.sizes else super().subsampled(rows)
        return cost and cost.replaced(noise=self.noise.mapped(lambda _, source: source.at(rows)))

    def with_fixed_errors(
        self, expected: Floats, scatter: float | None, true_x: Floats | None = None
    ) -> Cost:
        if self.scatter_unknown and scatter is not None:
            noise = self.noise._replace(yerr=(Noise("scatter", scatter),))
            return self.replaced(noise=noise, scatter_unknown=False)
        if not self.noise.is_relative:
            return self
        noise = self.noise.absolute(self._x if true_x is None else true_x, expected)
        return self.replaced(noise=noise.checked(self.points))

    def error_bars(self, expected: Floats) -> tuple[Floats | None, Floats | None]:
        def total(sources: Sequence[Noise]) -> Floats | None:
            variances = sum((source.variances for source in sources), np.zeros(self.size))
            if not (cubes := [s.skew * s.size**3 for s in sources if s.skew is not None]):
                return np.sqrt(variances) if sources else None
            return asymmetry.arms(np.sqrt(variances), sum(cubes) / variances**1.5)

        noise = self.noise.sized(self.sizes).absolute(self._x, abs(expected))
        return total(noise.xerr), total(noise.yerr)

    def approximate_errors(self) -> tuple[Floats, bool]:
        """The independent part alone, since what all points share blurs no feature."""
        if self.scatter_unknown:
            return super().approximate_errors()
        y, noise, slope = self.points.y, self.noise.sized(self.sizes), 0.0
        if noise.is_relative:
            noise = noise.absolute(self._x, np.maximum(abs(y), 1e-6 * np.median(abs(y))))
        if noise.xerr:
            slope = float(np.std(y) / (np.std(self._x) or 1.0))
        in_y, in_x = (
            sum((s.variances * (1 - max(s.correlation, 0.0)) for s in sources), np.zeros(len(y)))
            for sources in (noise.yerr, noise.xerr)
        )
        errors = np.sqrt(in_y + slope**2 * in_x)
        errors[errors == 0] = errors.max() or 1.0
        is_true = not (noise.is_correlated or noise.xerr or self.sizes)
        return errors, is_true and noise.loss == "square"

    def log_determinant(self, expression: Expression, column: Callable[[Node], Floats]) -> float:
        """A shift that all points share is left out: it can absorb only one degree of freedom."""
        if not (self.noise.xerr or self.noise.is_relative) or expression.goodness == "mixed":
            return 0.0
        weights, *scales = (None if node is None else column(node) for node in expression.noise)
        if weights is not None:
            return float(-2 * np.log(abs(weights)).sum())
        return float(np.linalg.slogdet(dense_covariance(self.noise.sources, self.size, scales))[1])

    def variance_shares(
        self,
        expression: Expression,
        sensitivities: Sequence[Floats],
        column: Callable[[Node], Floats],
    ) -> dict[str, Floats]:
        sources, factor = self.noise.sources, self.noise.factor
        if len(sources) < 2 or self.points.y.dtype.kind == "c":
            (share,) = super().variance_shares(expression, sensitivities, column).values()
            return {"yerr" if sources[1:] else sources[0].name if sources else "scatter": share}
        weight, *scales = (None if node is None else column(node) for node in expression.noise)
        if weight is None:
            if factor is None:
                factor = cholesky(dense_covariance(sources, self.size, scales))
            by_point = solve_triangular(factor, sensitivities[0].T, 1, True, check_finite=False).T
        else:
            by_point = sensitivities[0] * weight
        shares: dict[str, Floats] = {}
        for source, scale in zip(sources, scales, strict=True):
            variance = source.variance_of(by_point if scale is None else by_point * scale)
            shares[source.name] = shares.get(source.name, 0.0) + variance
        if expression.goodness == "mixed":  # the sizes' own errors come from the last terms
            fitted = next(source.name for source in sources if source.parameter)
            shares[fitted] += (np.hstack(sensitivities[-1 - len(self.sizes) :]) ** 2).sum(axis=1)
        return shares

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        """The given x are the true ones. Errors in x move the reported x, and leave y alone."""
        x, y = self._x, self.predict(truth)
        if found := self.first_bad(np.isfinite(y), y):
            raise InputError(
                f"At the true values, {found}. Choose true values at which the model makes sense."
            )
        yerr = self.noise.sized(truth).yerr if scatter is None else (Noise("scatter", scatter),)
        xerr = [source.absolute(x) for source in self.noise.xerr]
        in_y, in_x = Errors.of(yerr, y.real, distribution), Errors.of(xerr, x, distribution)
        return Experiment(self, self.size, partial(draw_points, x, y, in_x if xerr else None, in_y))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        """Whole points if they are independent and may move; otherwise the residuals.

        Each residual is that of a fit without its point, since a fit leans toward high leverage.
        """
        pairs, noise, factor = super().resampling(values, leverages), self.noise.sized(values), None
        if not noise.is_correlated and acts_pointwise(self.model, pairs.template.points.x):  # type: ignore[union-attr]
            return pairs
        predicted, left = self.predict(values), np.maximum(1 - leverages(), 1e-6)
        residuals = (self.points.y - predicted) / left
        if noise.is_correlated:
            require_dense_size(self.size)
            scales: list[Floats | None] = [None] * len(noise.yerr)
            if noise.xerr:
                steps = np.full(self.size, 1e-4 * (np.ptp(self._x) or 1.0))
                point = self.model.vector(values)
                slope = Stencil(self.model, self.points.x, steps).derivative(1, point)
                scales += [slope] * len(noise.xerr)
            sources = noise.absolute(self._x, predicted).sources
            factor = np.tril(cholesky(dense_covariance(sources, self.size, scales)))
            residuals = solve_triangular(factor, self.points.y - predicted, lower=True)
            residuals /= math.sqrt(left.mean())
        return Experiment(self, self.size, partial(draw_residuals, predicted, residuals, factor))

    def columns(self) -> Arrays:
        found = super().columns()
        for side in _SIDES:
            for j, source in enumerate(getattr(self.noise, side)):
                found |= {f"{side} {j} {key}": each for key, each in source.arrays.items()}
        shares = self.restriction and self.restriction.shares
        return found if shares is None or len(shares) > self.size else found | {"shares": shares}

    def with_arrays(self, arrays: Arrays) -> Cost:
        def renewed(name: str, source: Noise) -> Noise:
            return source.with_arrays(lambda key, old: arrays.get(f"{name} {key}", old))

        cost = super().with_arrays(arrays).replaced(noise=self.noise.mapped(renewed))
        if self.restriction and "shares" in arrays:
            return cost.replaced(restriction=self.restriction._replace(shares=arrays["shares"]))
        return cost

    @property
    def suits_any_length(self) -> bool:  # type: ignore[override]
        noise, is_real = self.noise, self.points.y.dtype.kind != "c"
        is_plain = not (noise.xerr or noise.is_relative or self.sizes)
        return is_real and noise.loss == "square" and is_plain

    def kept_rows(self) -> Flags:
        if self.noise.is_correlated:
            raise InputError(
                "by: the errors are correlated between all points, so the data sets are not "
                "independent. Put the common shift into the model as a shared parameter with a "
                "tw.Prior, or give the data sets along the first axis of y, each with its own."
            )
        return super().kept_rows()

    def leaves(self, expression: Expression, graph: Graph, names: Iterable[str]) -> Leaves | None:
        if self.noise.factor is not None and any(name.startswith(_SIDES) for name in names):
            return None  # the factor was made of them
        return super().leaves(expression, graph, names)

    @classmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        if not (count := super().mark_sets(arguments)):
            return 0
        shape = arguments["y"].values.shape

        def marked(source: Any, side: str) -> Any:
            if not isinstance(source, Uncertainty):
                return source
            size = as_numbers(source.size, side)
            is_shared = size.size in (1, math.prod(shape[1:]))
            if is_shared and not (size.ndim == len(shape) and len(size) == count):
                return source
            skew = None if source.skew is None else for_each(source.skew, side, shape)
            return replace(source, size=for_each(size, side, shape), skew=skew)

        for side in _SIDES:
            if arguments[side] is not None:
                arguments[side] = tuple(marked(s, side) for s in as_source(arguments[side]).sources)
        return count

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        arrays, sound, _ = super().stacked_arrays(arguments)
        for side in _SIDES:
            for j, source in enumerate(arguments[side] or ()):
                if isinstance(size := getattr(source, "size", None), Each):
                    arrays[f"{side} {j} size"] = rows = size.rows()
                    if source.skew is not None:
                        arrays[f"{side} {j} skew"] = source.skew.rows()
                    sound &= rows.min(axis=1) > 0
        return StackedArrays(arrays, sound)
