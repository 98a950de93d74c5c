"""What the global methods share: points spread over the box, and descents from the best of them."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.optimize import constrained
from talweg.optimize.method import Method
from talweg.optimize.status import Status
from talweg.optimize.task import Basin, Outcome, Task

# A choice: descents that end this close, as a share of the box, found the same minimum.
_SAME = 1e-4


def latin_hypercube(task: Task, count: int) -> Floats:
    """Random points, one in each of ``count`` equal slices of every variable's range."""
    generator, d = task.chance.generator, task.lower.size
    slices = generator.permuted(np.tile(np.arange(count), (d, 1)), axis=1).T
    shares = (slices + generator.random((count, d))) / count
    return np.ascontiguousarray(task.clip(task.lower + shares * (task.upper - task.lower)))


def best_descent(method: Method, task: Task, starts: Floats) -> Outcome:
    """The lowest minimum that a local method reaches from the starts, with all the others."""
    values = np.array([task.value(x) for x in starts])
    outcomes = []
    for k in np.flatnonzero(values < np.inf):
        found = constrained.solve(method, task, starts[k])
        if task.record and k > 0:  # the caller's path leads only to the first start
            found = replace(found, path=(np.append(values[k], starts[k])[None], *found.path))
        outcomes.append(found)
    if not outcomes:
        return Outcome(starts[0], np.nan, Status.NOT_FINITE, evaluations=len(starts))
    minima = sorted((found for found in outcomes if found.converged), key=lambda found: found.value)
    # A failed descent that got clearly lower shows that the best minimum is not the global one.
    unmet = (Status.INFEASIBLE, Status.NOT_FINITE)
    failures = [found for found in outcomes if not found.converged]
    best = min(failures, key=lambda found: (found.status in unmet, found.value), default=None)
    if minima:
        depth = 1e-6 * (abs(minima[0].value) + abs(values.min() - minima[0].value))
        feasible = best is not None and best.status not in unmet and not best.violation > 0
        if best is None or not (feasible and best.value < minima[0].value - depth):
            best = minima[0]
    assert best is not None
    return replace(
        best,
        iterations=sum(found.iterations for found in outcomes),
        evaluations=sum(found.evaluations for found in outcomes) + len(starts),
        minima=_distinct(task, minima),
    )


def _distinct(task: Task, minima: list[Outcome]) -> tuple[Basin, ...]:
    """Group minima that are sorted by value, each group around its lowest."""
    reach = _SAME * np.minimum(task.upper - task.lower, 1e3 * task.typical)
    places, left, basins = np.array([found.x for found in minima]), np.arange(len(minima)), []
    while left.size:
        lowest = minima[left[0]]
        others = left[1:][(np.abs(places[left[1:]] - lowest.x) > reach).any(axis=1)]
        basins.append(Basin(lowest.x, lowest.value, left.size - others.size))
        left = others
    return tuple(basins)
