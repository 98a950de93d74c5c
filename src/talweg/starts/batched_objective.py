"""The value, gradient and curvature of a sketch at many points at once."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.graph.linearity import linear_parameters
from talweg.kernel.routine import BoundKernel, bind_nodes
from talweg.optimize.levenberg_marquardt import LOWER, UPPER
from talweg.problem.problem import Problem
from talweg.starts.budget import BATCH, Budget
from talweg.starts.roles import Role
from talweg.starts.subsample import Rows
from talweg.starts.surrogate import Outline, outlines

# Long enough to stand above the noise of single precision or of an ODE solver.
_RELATIVE_STEP = 3e-5


class Survey(NamedTuple):
    """One row for each point. The value is infinite wherever anything is not finite."""

    values: Floats
    gradients: Floats
    curvatures: Floats

    @classmethod
    def of(cls, values: Floats, gradients: Floats, curvatures: Floats) -> "Survey":
        bad = ~np.isfinite(values + gradients.sum(axis=1) + curvatures.sum(axis=(1, 2)))
        values[bad], gradients[bad], curvatures[bad] = np.inf, 0.0, 0.0
        return cls(values, gradients, curvatures)

    def rows(self, chosen: Rows) -> "Survey":
        return Survey(*(array[chosen] for array in self))


class BatchedObjective:
    """By the sketch's kernel. Each evaluation is paid from the budget."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.outlines = problem, outlines(problem)
        self.lower, self.upper = problem.box[LOWER], problem.box[UPPER]
        self.count, self.budget, self.price = len(problem.free), budget, budget.price(problem)
        inner = [term.inner.index for term in problem.terms if term.inner is not None]
        found = linear_parameters(problem.graph, inner, self.count) if problem.only_squares else ()
        self.linear: Rows = np.array(found, np.intp)
        self.ndf = max(problem.measurements - self.count, 1.0)
        self.total = sum(float(np.sum(np.square(each.target))) for each in self.outlines)
        """The value of a prediction that is zero, which sets the scale of rounding."""

    @property
    def nonlinear(self) -> list[int]:
        return [j for j in range(self.count) if j not in self.linear]

    def pay(self, evaluations: int) -> None:
        self.budget.left -= BATCH + evaluations * self.price

    def affordable(self, count: int) -> int:
        """As many of so many candidates as leave most of the budget for polishing them."""
        each = self.price * (1 + len(self.linear) if self.problem.scope.opaque else 2)
        return max(min(count, int(0.3 * self.budget.left / each)), 2)

    def unit(self, values: Floats) -> Floats:
        """The change of the value that amounts to one standard deviation."""
        if not self.problem.only_squares:
            return np.maximum(1.0, 1e-9 * abs(values))
        return np.maximum(values / self.ndf, 1e-22 * self.total + 1e-300)

    def values(self, points: Floats) -> Floats:
        """For a cost without linear parameters."""
        if not self.problem.scope.opaque:
            return self.survey(points).values
        self.pay(len(points))
        values = each_of(self.problem.form("value"), points)[:, 0]
        return np.where(np.isfinite(values), values, np.inf)

    def survey(self, points: Floats) -> Survey:
        k, routine = self.count, self.problem.model("steps")
        self.pay(len(points) * (k * (k + 6) if self.problem.scope.opaque else 1))
        out = each_of(routine, points, 2 + k + k * k)
        return Survey.of(out[:, 0], out[:, 1 : 1 + k], out[:, 1 + k : -1].reshape(-1, k, k))

    def along_linear(self, points: Floats) -> Callable[[Floats], Survey]:
        """A survey that need only hold for the linear parameters, and where only they differ."""
        return self.survey

    def amplitudes(self, point: Floats) -> list[int]:
        """The linear parameters that multiply a nonlinear piece, as a baseline does not."""
        points = np.tile(point, (len(self.linear) + 1, 1))
        points[:, self.linear] = np.eye(len(points), len(self.linear)) * point[self.linear]
        points = np.clip(points, self.lower, self.upper)
        effects = self.survey(points).curvatures[:, self.nonlinear, self.nonlinear]
        differs = abs(effects[:-1] - effects[-1]) > 1e-6 * effects[:-1]
        return self.linear[differs.any(axis=1)].tolist()  # type: ignore[no-any-return]

    def allows(self, points: Floats) -> Flags:
        """For each point, whether it meets the inequality constraints."""
        problem = self.problem
        pairs = zip(problem.conditions, problem.setup.constraints, strict=True)
        nodes = [node for node, (_, least_multiplier) in pairs if least_multiplier == 0]
        if not nodes:
            return np.ones(len(points), bool)
        return np.all(each_of(bind_nodes(nodes), points) >= 0, axis=1)  # type: ignore[no-any-return]

    def pulls(self, point: Floats) -> list[Floats]:
        """The weighted residuals of each outline."""
        self.pay(1)
        return [
            self.problem.column(each.pulls, each.terms[0].axis, point)
            for each in self.outlines
            if each.pulls is not None
        ]

    def all_pulls(self, points: Floats) -> Floats:
        """The same in one row for each point, which is NaN if the model refuses that point."""

        def fill(point: Floats, row: Floats) -> None:
            row[:] = np.concatenate([np.zeros(0), *self.pulls(point)])

        return each_of(fill, points, sum(len(each.target) for each in self.outlines))


class OpaqueTerrain(BatchedObjective):
    """For a sum of squares with an opaque model, in as few calls as will do.

    The fit's own differences calibrate their steps at each new place, which would take most of
    the calls. Here the steps are plain shares of each value, or of less if its role says so.
    """

    def __init__(
        self, problem: Problem, budget: Budget, linear: Rows, roles: Mapping[int, Role]
    ) -> None:
        super().__init__(problem, budget)
        self.linear, self.roles = linear, roles
        nodes, targets = [], []
        for each in problem.expressions:
            if isinstance(each, Outline):
                nodes.append(each.fitted)
                targets.append(each.target)
            else:
                nodes += [-term.inner for term in each.terms if term.inner is not None]
                targets.append(np.zeros(len(each.terms)))
        self.routine, self.target = bind_nodes(nodes), np.hstack(targets)

    def _fitted(self, points: Floats) -> Floats:
        self.pay(len(points))
        return each_of(self.routine, points)

    def _slopes(self, points: Floats, centre: Floats, j: int, steps: Floats) -> Floats:
        moved = points.copy()
        above, below = self.upper[j] - points[:, j], points[:, j] - self.lower[j]
        upward = (steps <= above) | (above >= below)
        moved[:, j] += np.where(upward, np.minimum(steps, above), -np.minimum(steps, below))
        return (self._fitted(moved) - centre) / (moved - points)[:, j, None]

    def _jacobian(self, points: Floats, columns: Rows) -> tuple[Floats, Floats]:
        """The residuals, and the slopes of the prediction by some parameters."""
        centre = self._fitted(points)
        slopes = np.zeros((len(points), self.count, centre.shape[1]))
        alive = np.flatnonzero(np.isfinite(centre).all(axis=1))
        for j in columns:
            size, rows = abs(points[:, j]), alive
            if j not in self.linear:
                reach = self.roles[j].reach(size) if j in self.roles else size
                size = np.maximum(_RELATIVE_STEP * reach, 1e-14 * size)
            steps = np.where(size > 0, size, 1.0 if j in self.linear else 1e-9)
            for _ in range(3 if j in self.linear else 1):  # a linear step may drown in the rest
                slopes[rows, j] = self._slopes(points[rows], centre[rows], j, steps[rows])
                effect = abs(slopes[rows, j]).max(axis=1, initial=0.0) * steps[rows]
                rows = rows[effect < 1e-5 * abs(centre[rows]).max(axis=1, initial=0.0)]
                steps = steps * 1e9
        return self.target - centre, slopes

    def values(self, points: Floats) -> Floats:
        return _squared(*self._jacobian(points, self.linear[:0])).values

    def survey(self, points: Floats) -> Survey:
        return _squared(*self._jacobian(points, np.arange(self.count)))

    def along_linear(self, points: Floats) -> Callable[[Floats], Survey]:
        residuals, slopes = self._jacobian(points, self.linear)
        return lambda moved: _squared(
            residuals - ((moved - points)[:, None, :] @ slopes)[:, 0], slopes
        )


def _squared(residuals: Floats, slopes: Floats) -> Survey:
    return Survey.of(
        np.einsum("ij,ij->i", residuals, residuals),
        -2 * (slopes @ residuals[:, :, None])[:, :, 0],
        2 * slopes @ slopes.transpose(0, 2, 1),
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
