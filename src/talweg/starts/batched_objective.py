"""The value, gradient and curvature of a surrogate at many points at once.

Points have the shape (count, k), for k free parameters.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.graph.linearity import linear_parameters
from talweg.kernel.routine import BoundKernel, bind_nodes
from talweg.optimize.quadratic import Quadratic
from talweg.problem.problem import Problem
from talweg.starts.budget import BATCH, Budget
from talweg.starts.roles import Role
from talweg.starts.surrogate import SurrogatePart, surrogate_parts

# Long enough to stand above the noise of single precision or of an ODE solver.
_RELATIVE_STEP = 3e-5


class Quadratics(NamedTuple):
    """Values (count,), gradients (count, k) and curvatures (count, k, k).

    The value is infinite wherever anything is not finite.
    """

    values: Floats
    gradients: Floats
    curvatures: Floats

    @classmethod
    def of(cls, values: Floats, gradients: Floats, curvatures: Floats) -> Quadratics:
        bad = ~np.isfinite(values + gradients.sum(axis=1) + curvatures.sum(axis=(1, 2)))
        values[bad], gradients[bad], curvatures[bad] = np.inf, 0.0, 0.0
        return cls(values, gradients, curvatures)

    def rows(self, chosen: Integers) -> Quadratics:
        return Quadratics(*(array[chosen] for array in self))


class BatchedObjective:
    """Evaluates the surrogate by its kernel, and pays for each evaluation from the budget."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.parts = problem, surrogate_parts(problem)
        self.bounds = problem.bounds
        self.count, self.budget, self.price = len(problem.free), budget, budget.price(problem)
        inner = [term.inner.index for term in problem.terms if term.inner is not None]
        found = linear_parameters(problem.graph, inner, self.count) if problem.only_squares else ()
        self.linear: Integers = np.array(found, np.intp)
        self.ndf = max(problem.measurements - self.count, 1.0)
        self.total = sum(float(np.sum(np.square(each.target))) for each in self.parts)
        """The value of a prediction that is zero, which sets the scale of rounding."""

    @property
    def nonlinear(self) -> list[int]:
        return [j for j in range(self.count) if j not in self.linear]

    def pay(self, evaluations: int) -> None:
        self.budget.left -= BATCH + evaluations * self.price

    def affordable(self, count: int) -> int:
        """As many of so many candidates as leave most of the budget for their descents."""
        each = self.price * (1 + len(self.linear) if self.problem.is_opaque else 2)
        return max(min(count, int(0.3 * self.budget.left / each)), 2)

    def unit(self, values: Floats) -> Floats:
        """The change of the value that amounts to one standard deviation."""
        if not self.problem.only_squares:
            return np.maximum(1.0, 1e-9 * abs(values))
        return np.maximum(values / self.ndf, 1e-22 * self.total + 1e-300)

    def values(self, points: Floats) -> Floats:
        """The values (count,) alone, which are infinite where they are not finite."""
        if not self.problem.is_opaque:
            return self.quadratics(points).values
        self.pay(len(points))
        values = each_of(self.problem.form("value"), points, 1)[:, 0]
        return np.where(np.isfinite(values), values, np.inf)

    def quadratics(self, points: Floats) -> Quadratics:
        k, routine = self.count, self.problem.model("steps", calls=10_000)
        self.pay(len(points) * (k * (k + 6) if self.problem.is_opaque else 1))
        found = Quadratic(each_of(routine, points, len(Quadratic.empty(k).buffer)), k)
        return Quadratics.of(found.value, found.gradient, found.curvature)

    def along_linear(self, points: Floats) -> Callable[[Floats], Quadratics]:
        """A cheaper `quadratics` for points that differ from these in linear parameters only."""
        return self.quadratics

    def amplitudes(self, point: Floats) -> list[int]:
        """The linear parameters that multiply a nonlinear component, as a baseline does not."""
        points = np.tile(point, (len(self.linear) + 1, 1))
        points[:, self.linear] = np.eye(len(points), len(self.linear)) * point[self.linear]
        points = self.bounds.clip(points)
        effects = self.quadratics(points).curvatures[:, self.nonlinear, self.nonlinear]
        differs = abs(effects[:-1] - effects[-1]) > 1e-6 * effects[:-1]
        return self.linear[differs.any(axis=1)].tolist()  # type: ignore[no-any-return]

    def allows(self, points: Floats) -> Flags:
        """For each point, whether it meets the inequality constraints."""
        problem = self.problem
        pairs = zip(problem.conditions, problem.setup.constraints, strict=True)
        nodes = [node for node, (_, least_multiplier) in pairs if least_multiplier == 0]
        if not nodes:
            return np.ones(len(points), bool)
        return np.all(each_of(bind_nodes(nodes), points) >= 0, axis=1)

    def residuals(self, point: Floats) -> list[Floats]:
        """The weighted residuals of each part, which are NaN if its model refuses the point."""
        self.pay(1)
        try:
            return [
                self.problem.column(e.pulls, e.terms[0].axis, point)
                for e in self.parts
                if e.pulls is not None
            ]
        except Exception:
            return [np.full(len(each.target), np.nan) for each in self.parts]

    def all_residuals(self, points: Floats) -> Floats:
        """The residuals of all parts, with a row for each point."""
        return np.array([np.concatenate([[], *self.residuals(point)]) for point in points])


class OpaqueObjective(BatchedObjective):
    """Forward differences of a sum of squares with an opaque model, in as few calls as will do.

    The fit's own differences calibrate their steps at each new place, which would take most of
    the calls. Here the steps are plain shares of each value, or of less if its role says so.
    """

    def __init__(
        self, problem: Problem, budget: Budget, linear: Integers, roles: Mapping[int, Role]
    ) -> None:
        super().__init__(problem, budget)
        self.linear, self.roles = linear, roles
        nodes, targets = [], []
        for each in problem.expressions:
            if isinstance(each, SurrogatePart):
                nodes.append(each.fitted)
                targets.append(each.target)
            else:
                nodes += [-term.inner for term in each.terms if term.inner is not None]
                targets.append(np.zeros(len(each.terms)))
        self.routine, self.target = bind_nodes(nodes), np.hstack(targets)

    def _fitted(self, points: Floats) -> Floats:
        self.pay(len(points))
        return each_of(self.routine, points)

    def _derivative(self, points: Floats, centre: Floats, j: int, steps: Floats) -> Floats:
        moved = points.copy()
        above, below = self.bounds.upper[j] - points[:, j], points[:, j] - self.bounds.lower[j]
        upward = (steps <= above) | (above >= below)
        moved[:, j] += np.where(upward, np.minimum(steps, above), -np.minimum(steps, below))
        return (self._fitted(moved) - centre) / (moved - points)[:, j, None]

    def _jacobian(self, points: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """The residuals (count, rows), and the Jacobian (count, k, rows) in some columns."""
        centre = self._fitted(points)
        jacobian = np.zeros((len(points), self.count, centre.shape[1]))
        alive = np.flatnonzero(np.isfinite(centre).all(axis=1))
        for j in columns:
            size, rows = abs(points[:, j]), alive
            if j not in self.linear:
                size = np.maximum(_RELATIVE_STEP * _reach(self.roles.get(j), size), 1e-14 * size)
            steps = np.where(size > 0, size, 1.0 if j in self.linear else 1e-9)
            for _ in range(3 if j in self.linear else 1):  # a linear step may drown in the rest
                jacobian[rows, j] = self._derivative(points[rows], centre[rows], j, steps[rows])
                effect = abs(jacobian[rows, j]).max(axis=1, initial=0.0) * steps[rows]
                rows = rows[effect < 1e-5 * abs(centre[rows]).max(axis=1, initial=0.0)]
                steps = steps * 1e9
        return self.target - centre, jacobian

    def values(self, points: Floats) -> Floats:
        return _squared(*self._jacobian(points, self.linear[:0])).values

    def quadratics(self, points: Floats) -> Quadratics:
        return _squared(*self._jacobian(points, np.arange(self.count)))

    def along_linear(self, points: Floats) -> Callable[[Floats], Quadratics]:
        residuals, jacobian = self._jacobian(points, self.linear)
        return lambda moved: _squared(
            residuals - ((moved - points)[:, None, :] @ jacobian)[:, 0], jacobian
        )


def _reach(role: Role | None, sizes: Floats) -> Floats:
    """How far values of these sizes can move before the model is quite another."""
    if role is None or role.kind == "scale":
        return sizes
    if role.kind == "wave":
        radians = role.frequency(sizes) * abs(role.variable).max()
        return sizes / np.clip(radians / 30, 1.0, 1e6)  # type: ignore[no-any-return]
    return sizes.clip(max=float(np.ptp(role.variable)) if role.kind == "position" else 10.0)


def _squared(residuals: Floats, jacobian: Floats) -> Quadratics:
    return Quadratics.of(
        np.einsum("ij,ij->i", residuals, residuals),
        -2 * (jacobian @ residuals[:, :, None])[:, :, 0],
        2 * jacobian @ jacobian.transpose(0, 2, 1),
    )


def each_of(routine: Callable[[Floats, Floats], None], points: Floats, size: int = 0) -> Floats:
    """A routine's outputs at each point, and NaN where the model refuses one."""
    points = np.ascontiguousarray(points)
    out = np.zeros((len(points), routine.size if isinstance(routine, BoundKernel) else size))
    if isinstance(routine, BoundKernel) and routine.native:
        routine.on_rows(points, out)
        return out
    for point, row in zip(points, out, strict=True):
        try:
            routine(point, row)
        except Exception:  # no author has thought of all the values that a search tries
            row[:] = np.nan
    return out
