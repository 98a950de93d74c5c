"""A change of variables in which the position of each jump takes the place of one parameter."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.fitting.jumps.breakpoints import Breakpoint
from talweg.fitting.jumps.scan import clearance
from talweg.problem.problem import Problem

_MOST_STEPS = 20


@dataclass(frozen=True)
class Positions:
    """The places of m breakpoints as coordinates, beside k - m of the free parameters."""

    problem: Problem
    breakpoints: list[Breakpoint]
    jacobian: Floats
    """The gradients of their places, of the shape (m, k)."""
    pivots: list[int]
    """The parameters that they replace."""

    @classmethod
    def of(cls, problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> Positions:
        """Choose the pivots by Gaussian elimination.

        A breakpoint that moves in step with an earlier one is dropped, and adds its walls to that.
        """
        kept, pivots = list[Breakpoint](), list[int]()
        jacobian, reduced = list[Floats](), list[Floats]()
        sizes = np.where(point == 0, 1.0, abs(point))[: len(problem.free)]
        gradients = [(each.gradient(point, len(sizes)) * sizes, each) for each in breakpoints]
        for gradient, each in sorted(gradients, key=lambda pair: np.count_nonzero(pair[0])):
            rest = gradient
            for j, row in zip(pivots, reduced, strict=True):
                rest = rest - rest[j] / row[j] * row
            if abs(rest).max() > 1e-6 * abs(gradient).max():
                kept.append(each)
                pivots.append(int(np.argmax(abs(rest))))
                jacobian.append(gradient)
                reduced.append(rest)
                continue
            for i, other in enumerate(jacobian):
                ratio = gradient[pivots[i]] / other[pivots[i]] if other[pivots[i]] else 0.0
                if ratio and abs(gradient - ratio * other).max() < 1e-6 * abs(gradient).max():
                    own = (each.cell_edges[1:-1] - each.place(point)) / round(ratio, 6)
                    cell_edges = np.union1d(kept[i].cell_edges, own + kept[i].place(point))
                    distinct = np.diff(cell_edges, prepend=-np.inf) > clearance(cell_edges)
                    kept[i] = replace(kept[i], cell_edges=cell_edges[distinct])
        for i, gradient in enumerate(jacobian):
            if np.count_nonzero(gradient) == 1:
                cell_edges = _within_bounds(
                    problem, kept[i], point, pivots[i], gradient[pivots[i]] > 0
                )
                kept[i] = replace(kept[i], cell_edges=cell_edges)
        return cls(problem, kept, np.reshape(jacobian, (-1, len(sizes))) / sizes, pivots)

    def at(self, point: Floats) -> Floats:
        return np.array([each.place(point) for each in self.breakpoints])

    def cells(self, point: Floats) -> list[int]:
        """For each breakpoint, the index of the first wall above it."""
        return [
            int(np.searchsorted(each.cell_edges, each.place(point))) for each in self.breakpoints
        ]

    def linearised(self, point: Floats) -> Positions:
        """These coordinates with the gradients at another point."""
        gradients = [each.gradient(point, self.jacobian.shape[1]) for each in self.breakpoints]
        return replace(self, jacobian=np.array(gradients))

    def placed(self, point: Floats, targets: Floats) -> Floats:
        """The point whose pivots put the breakpoints on the targets, by Broyden's method."""
        point, inverse = point.copy(), self._inverse
        misses, least = targets - self.at(point), 4 * np.spacing(abs(targets))
        for _ in range(_MOST_STEPS):
            if not (abs(misses) > least).any():
                break
            point[self.pivots] += (step := inverse @ misses)
            before, misses = misses, targets - self.at(point)
            least = np.where(abs(misses) > abs(before) / 2, self._precision, least)
            if scale := step @ (guess := inverse @ (before - misses)):
                inverse = inverse + np.outer(step - guess, step @ inverse) / scale
        return point

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.jacobian[:, self.pivots], 0.0), float)

    @cached_property
    def _precision(self) -> Floats:
        return np.array([clearance(each.cell_edges) / 2 for each in self.breakpoints])

    @cached_property
    def others(self) -> Integers:
        """The free parameters that are no pivots."""
        return np.delete(np.arange(self.jacobian.shape[1]), self.pivots)

    @cached_property
    def along(self) -> Floats:
        """How all parameters follow each of the `others` if the breakpoints stay: (k, k - m)."""
        others = np.delete(np.eye(self.jacobian.shape[1]), self.pivots, axis=1)
        moves = -self._inverse @ self.jacobian @ others
        steepest = abs(self.jacobian).max(axis=0)
        is_rounding = abs(moves) * steepest[self.pivots, None] <= 1e-7 * steepest @ others
        others[self.pivots] = np.where(is_rounding, 0.0, moves)
        return others


def _within_bounds(
    problem: Problem, each: Breakpoint, point: Floats, j: int, increases: bool
) -> Floats:
    """The walls, cut to what the bounds allow of parameter j, which alone moves the breakpoint."""
    cell_edges, moved = each.cell_edges, point.copy()
    for bound, is_upper in zip(problem.bounds.of(j), (not increases, increases), strict=True):
        moved[j] = bound
        if math.isfinite(bound) and cell_edges[0] < (end := each.place(moved)) < cell_edges[-1]:
            cell_edges = np.union1d(
                cell_edges[cell_edges < end if is_upper else cell_edges > end], end
            )
    return cell_edges
