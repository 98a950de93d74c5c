"""The covariance that the curvature at a minimum gives, and what it leaves undetermined."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.solution import SolverResult
from talweg.optimize.linear_algebra import inverse_factor
from talweg.optimize.quadratic import Quadratic
from talweg.problem.problem import Problem, evaluate_once
lazy from talweg.fitting.projection import TangentSpace, linearised
lazy from talweg.problem.constraints import constraints_of

# A choice: the change of chi2 from a gradient alone, over one error, beyond which that counts.
_STEEP = 100.0


@dataclass(slots=True)
class ParameterCovariance:
    """That of the k free parameters. Without a null space, leading axes may count fits."""

    matrix: Floats
    """With a null space, it holds for every quantity that is constant along that."""
    curvature_matrix: Floats
    """What the curvature of the cost alone would give. Their ratio scales a profile."""
    null_space: Floats | None = None
    """The null space as columns, which are orthonormal once multiplied by ``scales``."""
    scales: Floats | None = None
    factor: Floats | None = None
    """W with W W' = matrix, where the matrix is too ill-conditioned to propagate errors with."""
    precision: float = 0.0
    """The relative precision of the derivatives that it was computed from."""
    removed: Any = 0
    """The number of directions that active constraints take away."""
    released: ParameterCovariance | None = None
    """The covariance without the active inequalities, which a profile is free to leave."""

    @classmethod
    def of_factor(cls, factor: Floats, **others: Any) -> ParameterCovariance:
        """For W whose W W' is the inverse of the curvature of -2 ln L."""
        factor = np.sqrt(2) * factor
        matrix = factor @ factor.swapaxes(-1, -2)
        return cls(matrix, matrix, factor=factor, **others)

    def undetermined(self, gradients: Floats) -> Flags:
        """For each row, whether a quantity with that gradient changes along the null space."""
        if self.null_space is None or self.scales is None:
            return np.zeros(gradients.shape[:-1], bool)
        scaled = np.linalg.norm(gradients / self.scales, axis=1)
        return (
            np.linalg.norm(gradients @ self.null_space, axis=1)
            > max(1e-6, 100 * self.precision) * scaled
        )

    def errors(self, gradients: Floats) -> Floats:
        """The standard deviation of each quantity whose gradient is a row."""
        with np.errstate(invalid="ignore"):
            if self.factor is not None:
                variances = np.sum((gradients @ self.factor) ** 2, axis=-1)
            else:
                variances = np.maximum(np.sum((gradients @ self.matrix) * gradients, axis=-1), 0.0)
        return np.where(self.undetermined(gradients), np.inf, np.sqrt(variances))

    def scaled(self, variance: Any) -> ParameterCovariance:
        """For data whose variance is so many times what the cost assumes."""
        return ParameterCovariance(
            self.matrix * variance,
            self.curvature_matrix,
            self.null_space,
            self.scales,
            None if self.factor is None else self.factor * variance**0.5,
            self.precision,
            self.removed,
            self.released and self.released.scaled(variance),
        )


def nothing_known(k: int) -> ParameterCovariance:
    return ParameterCovariance(np.zeros((k, k)), np.zeros((k, k)), np.eye(k), np.ones(k))


def covariance_at(problem: Problem, found: SolverResult) -> ParameterCovariance:
    """Twice the inverse of the curvature, for a cost on the scale of -2 ln L."""
    if problem.conditions:
        with np.errstate(all="ignore"):
            return _constrained(problem, found)
    if found.inverse is None or (
        problem.setup.bounds
        and not problem.only_squares
        and is_held_by_gradient(found.quadratic.gradient, found.inverse)
    ):
        with np.errstate(all="ignore"):
            return _by_qr(problem, found.point, found.idle)
    matrix = found.inverse + found.inverse  # a small fit would notice NumPy converting a 2
    return ParameterCovariance(matrix, matrix)


def is_held_by_gradient(gradients: Floats, inverses: Floats) -> Flags:
    """Whether a bound stops some parameter where the cost is steep and has next to no curvature.

    So it is for a yield with no event under its peak. Leading axes count fits.
    """
    changes = 2 * gradients * gradients * inverses.diagonal(axis1=-2, axis2=-1)
    return changes.max(axis=-1) > _STEEP**2


def dispersion(bread: Floats, meat: Floats) -> Any:
    """The variance of the gradient over what the curvature implies, as a mean over the parameters.

    For weighted events it is about Σw² / Σw, and without any it is 1. Leading axes count fits.
    """
    curved, varied = (each.diagonal(axis1=-2, axis2=-1) for each in (bread, meat))
    known = (curved > 0) & (varied > 0)
    total = np.divide(varied, curved, out=np.zeros(known.shape), where=known).sum(axis=-1)
    return np.where(known.any(axis=-1), total / np.maximum(known.sum(axis=-1), 1), 1.0)


def _by_qr(problem: Problem, point: Floats, idle: tuple[int, ...] = ()) -> ParameterCovariance:
    """From a QR factor, whose singular values show the null space. No matrix is ever repaired."""
    quadratic = problem.quadratic(point, "qr")
    precision, qr_factor, gradient = (
        float(quadratic.precision),
        quadratic.qr_factor,
        quadratic.gradient,
    )
    if not np.isfinite(qr_factor).all():
        return nothing_known(quadratic.k)
    qr_factor[:, idle] = 0.0
    if problem.sandwiched and problem.two_curvatures:  # the cost is so many times -2 ln L
        halves = problem.form("sandwich").at(point).reshape(2, *qr_factor.shape)
        gradient = gradient / np.sqrt(dispersion(*halves))
    factor, null = inverse_factor(qr_factor, precision)
    steep = abs(gradient) * np.linalg.norm(factor, axis=1) > _STEEP / np.sqrt(2)
    if null.size or (steep.any() and not problem.only_squares):
        # On a bound, a kink or a wall, a gradient holds a parameter as a curvature does elsewhere.
        holding = np.diag(_holding_gradient(problem, point, gradient) * (steep | bool(null.size)))
        qr_factor = np.vstack(
            [qr_factor, np.sqrt(2) * holding, np.sqrt(2) * problem.is_without_wall * gradient]
        )
        factor, null = inverse_factor(qr_factor, precision)
    if problem.two_curvatures:
        factor = _with_hessian(problem, point, factor)
    if not null.size:
        return ParameterCovariance.of_factor(factor)
    lengths = np.linalg.norm(qr_factor, axis=0)
    lengths[lengths == 0] = 1.0
    return ParameterCovariance.of_factor(
        factor, null_space=null / lengths[:, None], scales=lengths, precision=precision
    )


def _holding_gradient(problem: Problem, point: Floats, gradient: Floats) -> Floats:
    """The size of the gradient that presses each parameter against a bound or into a kink."""
    values = point[: len(gradient)]
    on_kink = np.where(values == 0, np.maximum(problem.bounds.kinks - abs(gradient), 0.0), 0.0)
    sizes = np.where(problem.bounds.active(point), abs(gradient), on_kink)
    # What is left of a gradient that should vanish holds nothing.
    return np.where((sizes * abs(values) > 1e-3) | (values == 0), sizes, 0.0)


def _with_hessian(problem: Problem, point: Floats, factor: Floats, added: Any = 0.0) -> Floats:
    """Replace the Gauss-Newton curvature by the Hessian, within the columns of its inverse factor.

    On a bound the Hessian need not be positive, and far along a narrow valley it has no digits
    left. The expected curvature, which is an estimate in its own right, then stays.
    """
    hessian = problem.quadratic(point, "errors").curvature + added
    rounding = 1e-16 * np.max(abs(factor.T) @ abs(hessian) @ abs(factor), initial=0.0)
    if not rounding < 1e-3:
        return factor
    values, vectors = np.linalg.eigh(factor.T @ hessian @ factor)
    if (values <= (1e-2 if problem.bounds.active(point).any() else 0.0)).any():
        return factor
    return factor @ (vectors / np.sqrt(values))  # type: ignore[no-any-return]


def _constrained(problem: Problem, found: SolverResult) -> ParameterCovariance:
    """Within the active constraints, and as ``released`` within the equalities alone."""
    constraints, point = constraints_of(problem), found.point
    assert constraints is not None
    equal, quadratic = constraints.least_multipliers < 0, problem.quadratic(point, "errors")
    multipliers = np.where(equal, -1.0, 1.0) * (
        0 if found.multipliers is None else found.multipliers
    )
    normals, added = linearised(problem, constraints, evaluate_once, point, multipliers)
    if not (np.isfinite(quadratic.diagonal).all() and np.isfinite(normals).all()):
        return nothing_known(quadratic.k)

    def within(normals: Floats) -> ParameterCovariance:
        space = TangentSpace.of(quadratic.diagonal, normals)
        factor, holds = space.inverse_factor(quadratic.curvature + added)
        if holds:
            return ParameterCovariance.of_factor(factor, removed=int(space.removed))
        return _within_by_qr(problem, point, problem.quadratic(point, "qr"), space, added)

    if not normals[~equal].any():
        return within(normals)
    return replace(within(normals), released=within(normals[equal]))


def _within_by_qr(
    problem: Problem, point: Floats, quadratic: Quadratic, space: Any, added: Floats
) -> ParameterCovariance:
    """From the singular values of R Z, where the columns of Z span a `TangentSpace`."""
    precision, removed = float(quadratic.precision), int(space.removed)
    if not np.isfinite(quadratic.qr_factor).all():
        return nothing_known(quadratic.k)
    basis = (
        space.projector @ np.linalg.eigh(space.projector)[1][:, removed:] / space.scales[:, None]
    )
    _, singular, directions = np.linalg.svd(quadratic.qr_factor @ basis)
    rank = int(np.count_nonzero(singular > precision))
    factor, null = basis @ (directions[:rank].T / singular[:rank]), basis @ directions[rank:].T
    if problem.two_curvatures:
        factor = _with_hessian(problem, point, factor, added)
    return ParameterCovariance.of_factor(
        factor,
        null_space=null if null.size else None,
        scales=space.scales,
        precision=precision,
        removed=removed,
    )
