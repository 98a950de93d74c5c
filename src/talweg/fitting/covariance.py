"""The covariance at a minimum, and the directions in which the data say nothing."""

from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.score import error_factors, scattered
from talweg.fitting.solution import SolverResult
from talweg.optimize.levenberg_marquardt import LOWER, UPPER
from talweg.optimize.linear_algebra import pseudo_inverse_root
from talweg.problem.problem import Problem

# A choice: the rise in chi2 from a slope alone, over one error, beyond which the slope counts.
_STEEP = 100.0


@dataclass(slots=True)
class ParameterCovariance:
    """How far the free parameters may lie from their estimates."""

    matrix: Floats
    """The covariance. With flat directions, it holds for all that does not change along them."""
    curvature_matrix: Floats
    """What the curvature of the cost alone would give. Their ratio scales a profile."""
    flat: Floats | None = None
    """The undetermined directions as columns, orthonormal once multiplied by ``lengths``."""
    lengths: Floats | None = None
    root: Floats | None = None
    """W with W W' = matrix, where the matrix is too ill-conditioned to propagate errors with."""
    precision: float = 0.0
    removed: int = 0
    """The directions that active constraints take away."""
    released: "ParameterCovariance | None" = None
    """The same without the active inequalities, which a profile is free to leave."""

    def undetermined(self, gradients: Floats) -> Flags:
        """For each row, whether a quantity with that gradient changes along a flat direction."""
        if self.flat is None or self.lengths is None:
            return np.zeros(len(gradients), bool)
        scaled = np.linalg.norm(gradients / self.lengths, axis=1)
        return (  # type: ignore[no-any-return]
            np.linalg.norm(gradients @ self.flat, axis=1) > max(1e-6, 100 * self.precision) * scaled
        )

    def errors(self, gradients: Floats) -> Floats:
        """The standard deviation of each quantity whose gradient is a row."""
        with np.errstate(invalid="ignore"):
            if self.root is not None:
                variances = np.sum((gradients @ self.root) ** 2, axis=1)
            else:
                variances = np.maximum(np.sum((gradients @ self.matrix) * gradients, axis=1), 0.0)
        return np.where(self.undetermined(gradients), np.inf, np.sqrt(variances))

    def scaled(self, variance: float) -> "ParameterCovariance":
        root = None if self.root is None else self.root * variance**0.5
        return ParameterCovariance(
            self.matrix * variance,
            self.curvature_matrix,
            self.flat,
            self.lengths,
            root,
            self.precision,
            self.removed,
            self.released and self.released.scaled(variance),
        )


def covariance_at(
    problem: Problem, found: SolverResult, sandwich: bool = True
) -> ParameterCovariance:
    """The covariance for a cost on the scale of -2 ln L."""
    if problem.conditions:
        from talweg.fitting.constrained import projected_covariance

        spread = projected_covariance(problem, found)
    elif found.inverse is not None and not _leans_on_bound(problem, found):
        matrix = 2 * found.inverse
        spread = ParameterCovariance(matrix, matrix)
    else:
        with np.errstate(all="ignore"):
            spread = _carefully(problem, found.point)
    if parts := scattered(problem):
        return _with_uncertain_weights(problem, found.point, parts, spread)
    if sandwich and problem.sandwiched:
        return _sandwiched(problem, found.point, spread)
    return spread


def _leans_on_bound(problem: Problem, found: SolverResult) -> bool:
    if problem.only_squares or not problem.setup.bounds or found.inverse is None:
        return False
    return bool(is_held_by_slope(found.model, found.inverse))


def is_held_by_slope(models: Floats, inverses: Floats) -> Flags:
    """With no event under its peak a yield has no curvature to speak of, and only a slope.

    It takes one model and the inverse of its curvature, or a stack of each.
    """
    slopes = models[..., 1 : 1 + inverses.shape[-1]]
    rises = 2 * slopes * slopes * inverses.diagonal(axis1=-2, axis2=-1)
    return rises.max(axis=-1) > _STEEP**2  # type: ignore[no-any-return]


def _carefully(problem: Problem, point: Floats) -> ParameterCovariance:
    """From a QR factor, which also shows what is undetermined. No matrix is ever repaired."""
    from talweg.problem.jacobian import ByJacobian

    k = len(problem.free)
    model = np.full(3 + k + 2 * k * k, np.nan)
    ByJacobian(problem, with_qr=True)(point, model)
    precision, root = model[2 + k + k * k], model[3 + k + k * k :].reshape(k, k)
    if not np.isfinite(root).all():
        return nothing_known(k)
    inverse_root, flat = pseudo_inverse_root(root, precision)
    gradient = model[1 : 1 + k]
    steep = abs(gradient) * np.linalg.norm(inverse_root, axis=1) > _STEEP / np.sqrt(2)
    if flat.size or (steep.any() and not problem.only_squares):
        # On a bound, a kink or a wall, a slope holds a parameter as a curvature does elsewhere.
        slopes = np.diag(_holding_slopes(problem, point[:k], gradient) * (steep | bool(flat.size)))
        root = np.vstack([root, np.sqrt(2) * slopes, np.sqrt(2) * problem.leans * gradient])
        inverse_root, flat = pseudo_inverse_root(root, precision)
    lengths = np.linalg.norm(root, axis=0)
    lengths[lengths == 0] = 1.0
    if problem.two_curvatures:
        inverse_root = _with_hessian(problem, point, inverse_root)
    inverse_root = inverse_root * np.sqrt(2)
    matrix = inverse_root @ inverse_root.T
    if not flat.size:
        return ParameterCovariance(matrix, matrix, root=inverse_root)
    return ParameterCovariance(
        matrix, matrix, flat / lengths[:, None], lengths, inverse_root, precision
    )


def _holding_slopes(problem: Problem, values: Floats, gradient: Floats) -> Floats:
    lower, upper, kinks = problem.box
    on_kink = np.where(values == 0, np.maximum(kinks - abs(gradient), 0.0), 0.0)
    slopes = np.where((values <= lower) | (values >= upper), abs(gradient), on_kink)
    # What is left of a gradient that should vanish is no slope.
    return np.where(slopes * abs(values) > 1e-3, slopes, np.where(values == 0, slopes, 0.0))


def _with_hessian(problem: Problem, point: Floats, inverse_root: Floats) -> Floats:
    """Replace the approximate curvature by the exact one, within the determined directions.

    On a bound the Hessian need not be positive, and far along a narrow valley it has no digits
    left. The expected curvature, which is an estimate in its own right, then stays.
    """
    k = len(inverse_root)
    hessian = problem.curvature("errors", point)
    rounding = 1e-16 * np.max(abs(inverse_root.T) @ abs(hessian) @ abs(inverse_root), initial=0.0)
    if not rounding < 1e-3:
        return inverse_root
    values, vectors = np.linalg.eigh(inverse_root.T @ hessian @ inverse_root)
    on_bound = ((point[:k] <= problem.box[LOWER]) | (point[:k] >= problem.box[UPPER])).any()
    if (values <= (1e-2 if on_bound else 0.0)).any():
        return inverse_root
    return inverse_root @ (vectors / np.sqrt(values))  # type: ignore[no-any-return]


def _sandwiched(
    problem: Problem, point: Floats, spread: ParameterCovariance
) -> ParameterCovariance:
    """H^-1 M H^-1, for a cost whose gradient varies by M and not by its curvature H."""
    k = len(spread.matrix)
    bread, meat = problem.form("sandwich").at(point).reshape(2, k, k)
    basis = spread.root if spread.root is not None else np.linalg.cholesky(spread.matrix)
    if not np.isfinite(bread + meat).all():
        return nothing_known(k)
    inverse = basis @ np.linalg.pinv(basis.T @ bread @ basis, hermitian=True) @ basis.T
    return ParameterCovariance(
        2 * inverse @ meat @ inverse,
        2 * inverse,
        spread.flat,
        spread.lengths,
        None,
        spread.precision,
        spread.removed,
        spread.released and _sandwiched(problem, point, spread.released),
    )


def _with_uncertain_weights(
    problem: Problem, point: Floats, parts: list[int], spread: ParameterCovariance
) -> ParameterCovariance:
    """With errors that allow for the chance in estimated scatters. The correlations stay."""
    pulls, slopes = (problem.form(name, parts).at(point) for name in ("residuals", "rows"))
    with np.errstate(all="ignore"):
        factors = error_factors(problem, pulls, slopes.reshape(-1, len(pulls)), spread.matrix)
    factors = np.nan_to_num(factors, nan=1.0)[:, None]
    root = None if spread.root is None else spread.root * factors
    return replace(spread, matrix=spread.matrix * factors * factors.T, root=root)


def nothing_known(k: int) -> ParameterCovariance:
    return ParameterCovariance(np.zeros((k, k)), np.zeros((k, k)), np.eye(k), np.ones(k))
