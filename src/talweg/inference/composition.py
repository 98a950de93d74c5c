"""What the errors are made of: sources of uncertainty, and uncorrelated combinations."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.data import inputs
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.inference.propagation import predict
from talweg.problem.jacobian import jacobian
from talweg.spelling import printable


def budget(estimate: Estimate) -> dict[str, dict[str, float]]:
    """For each parameter, the error from each source. They add in quadrature to its error.

    Each is how far the estimate moves with that source, in the fit as it is weighted. That is not
    the change in the error when the source is left out, which would weight the points otherwise.
    """
    problem, point = estimate.problem, estimate.point
    if not problem.free:
        return {name: {} for name in estimate.errors}
    influence = estimate.gradients @ estimate.free_covariance.curvature_matrix
    moves, first = influence @ jacobian(problem, point), 0
    shares: dict[str, Floats] = {}
    for j, (part, expression) in enumerate(zip(problem.parts, problem.expressions, strict=True)):
        sensitivities, axis = [], expression.terms[0].axis
        for term in expression.terms:
            if term.inner is not None:
                sensitivities.append(moves[:, first : first + problem.graph.lengths[term.axis]])
                first += sensitivities[-1].shape[1]
        found = part.variance_shares(
            expression, sensitivities, partial(problem.column, axis=axis, point=point)
        )
        if not sensitivities and not part.is_penalty:
            curvature = problem.form("rest", [j]).at(point).reshape(len(problem.free), -1)
            found = {
                part.description: np.maximum(
                    ((influence @ curvature) * influence).sum(axis=1) / 2, 0.0
                )
            }
        for label, variances in found.items():
            shares[label] = shares.get(label, 0.0) + variances
    # The shares come from the expected curvature, and a likelihood's errors from the observed one.
    total = np.sum(list(shares.values()), axis=0)
    return {
        name: {
            label: error * float(np.sqrt(share[i] / total[i])) if total[i] and share[i] else 0.0
            for label, share in shares.items()
        }
        for i, (name, error) in enumerate(estimate.errors.items())
    }


@dataclass(frozen=True)
class Decorrelation:
    """Combinations of the free parameters whose estimates are uncorrelated."""

    names: tuple[str, ...]
    combinations: Floats
    """A row of coefficients for each, of unit length. The best determined comes first."""
    values: Floats
    errors: Floats
    pivot: float | None
    """The x at which the error band of a curve is narrowest. Measured from it, a line's intercept
    and slope are uncorrelated."""

    def __str__(self) -> str:
        lines = []
        for row, value, error in zip(self.combinations, self.values, self.errors, strict=True):
            terms = " ".join(
                f"{factor:+.4g}*{name}" for factor, name in zip(row, self.names, strict=True)
            )
            lines.append(f"{terms} = {value:.6g} ± {error:.2g}")
        if self.pivot is not None:
            lines.append(f"The error band is narrowest at x = {self.pivot:.8g}.")
        return printable("\n".join(lines))


def decorrelate(estimate: Estimate) -> Decorrelation:
    """The principal axes of the correlation matrix, so that no unit of a parameter matters."""
    free, covariance = estimate.problem.free, estimate.free_covariance
    scales = np.sqrt(np.diagonal(covariance.matrix))
    if covariance.null_space is not None or not scales.all():
        raise InputError(
            "decorrelate needs every free parameter to have a finite error above 0. See the "
            "notes of the fit."
        )
    if covariance.factor is None:
        axes = np.linalg.eigh(covariance.matrix / np.outer(scales, scales))[1]
    else:
        axes = np.linalg.svd(covariance.factor / scales[:, None])[0][:, ::-1]
    rows = axes.T / scales
    largest = rows[np.arange(len(free)), abs(axes).argmax(axis=0)]
    rows *= (np.sign(largest) / np.linalg.norm(rows, axis=1))[:, None]
    return Decorrelation(
        free, rows, rows @ estimate.point[: len(free)], covariance.errors(rows), pivot(estimate)
    )


def only_variable(part: Cost) -> Floats | None:
    """The x (n,) of a real curve in one variable, if not all are equal."""
    if not part.points or part.points.y.dtype.kind == "c":
        return None
    x, *others = inputs.variable_list(part.points.x)
    return None if others or part.points.unpaired or not np.ptp(x) else x


def pivot(estimate: Estimate) -> float | None:
    """Where within the data the band is narrowest, for one real curve in one variable."""
    parts = estimate.problem.parts
    curves = [j for j, part in enumerate(parts) if part.size]
    if len(curves) != 1 or (x := only_variable(parts[curves[0]])) is None:
        return None
    low, high = x.min(), x.max()
    for _ in range(2):  # a grid, a finer one around its best point, and a parabola through that
        grid = np.linspace(low, high, 201)
        try:
            variances = predict(estimate, grid, curves[0])[1] ** 2
        except InputError:
            return None
        if not np.isfinite(variances).any():
            return None
        best = int(np.nanargmin(variances))
        low, high = grid[max(best - 10, 0)], grid[min(best + 10, 200)]
    if best in (0, 200):
        return float(grid[best])
    left, middle, right = variances[best - 1 : best + 2]
    curvature = left - 2 * middle + right
    return float(
        grid[best]
        + (0.5 * (left - right) / curvature * (grid[1] - grid[0]) if curvature > 0 else 0.0)
    )
