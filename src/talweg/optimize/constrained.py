"""Meet a task's constraints with a method that knows only of bounds."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.augmented import Terms, augmented, new_terms
from talweg.optimize.leap import leap
from talweg.optimize.method import Method
from talweg.optimize.multipliers import new_course, outer_loop, scale_of
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Constraints, Outcome, Task

# A choice: rounding keeps a constraint from being met much more closely than this.
_LEAST_TOLERANCE = 1e-11
_TOUCHING = 1e-7  # a choice: the relative distance within which a constraint may be active
_STIFFER = (1e3, 1e6, 1e9, 1e12)  # choices: factors on the first penalties


def solve(method: Method, task: Task, x: Floats) -> Outcome:
    """Run any method on any task."""
    if task.constraints is None or method.takes_constraints:
        return method.minimise(task, x)
    return in_rounds(method, task, x, keeps_multipliers=True)


def in_rounds(method: Method, task: Task, x: Floats, keeps_multipliers: bool) -> Outcome:
    """The method of multipliers, or without them a quadratic penalty that grows."""
    assert task.constraints is not None
    found = _from_start(method, task, x, keeps_multipliers, 1.0)
    # Under mild penalties the function can drag x to where a constraint has no slope to lead back.
    for stiffness in _STIFFER:
        if found.stop != Status.INFEASIBLE or found.violation <= violation(task.constraints, x):
            break
        again = _from_start(method, task.remaining_after(found), x, keeps_multipliers, stiffness)
        found = again.after(found)
    return found


def _from_start(
    method: Method, task: Task, x: Floats, keeps_multipliers: bool, stiffness: float
) -> Outcome:
    assert task.constraints is not None
    terms, spread = first_terms(task, x)
    terms.penalties[:] *= stiffness
    tolerance = min(max(task.tolerance, _LEAST_TOLERANCE), 1e-6)
    course = new_course(tolerance, keeps_multipliers, task.typical, terms.multipliers.size)
    inner, stages, point = penalised(task, terms), [Outcome(x, np.nan, Status.RUNNING)], x.copy()

    def minimise(_: None, constraints: Constraints, __: Terms, x: Floats, ___: None) -> Status:
        if stages[0].converged and keeps_multipliers and x.size <= DENSE_LIMIT:
            leap(inner, terms, constraints.floors, x)
        latest = method.minimise(inner.remaining_after(stages[0]), x.copy())
        stages[0], x[:] = latest.after(stages[0]), latest.x
        return latest.stop

    with np.errstate(all="ignore"):
        stop = outer_loop(minimise)(None, task.constraints, terms, course, point, None)
    if stop in (Status.STALLED, Status.IRREGULAR) and task.is_far(point):
        # Far out along the constraints, their rounding halts a runaway.
        stop = Status.UNBOUNDED if task.value(point) < task.value(x) - 1e3 * spread else stop
    elif stop in (Status.CONVERGED, Status.STALLED) and _is_irregular(task, terms, point, spread):
        stop = Status.IRREGULAR
    ended = stages[0].x
    if stop == Status.CONVERGED:
        ended = _onto_constraints(task, terms, point)
        _refine_multipliers(task, terms, ended)
    return conclude(task, terms, replace(stages[0], x=ended, stop=stop))


def _onto_constraints(task: Task, terms: Terms, x: Floats) -> Floats:
    """Remove what is left of the violation by the shortest step, which is within the tolerance."""
    assert task.constraints is not None
    m = terms.multipliers.size
    values, jacobian = terms.values[:m], terms.values[m:].reshape(m, -1)
    active = (task.constraints.floors < 0) | (terms.inputs[x.size :] > 0)
    size = task.size(x) * ((task.lower < x) & (x < task.upper))
    rows = np.nan_to_num(jacobian[active], posinf=0, neginf=0) * size
    norms = np.abs(rows).sum(axis=1) + 1e-300
    step = np.linalg.lstsq(rows / norms[:, None], -values[active] / norms, rcond=1e-8)[0]
    if not np.abs(step).max() < 1e-6:
        return x
    moved, before = task.clip(x + step * size), violation(task.constraints, x)
    better = violation(task.constraints, moved) < before and task.value(moved) < np.inf
    return moved if better else x


def _refine_multipliers(task: Task, terms: Terms, x: Floats) -> None:
    """Solve ∇F = Σ μ ∇c at x, since the penalty has multiplied the error of x into each μ.

    A constraint whose slope has shrunk with the last tiny step has none at the minimum, and no
    finite multiplier. At a kink the gradient is not to be trusted, and the μ are left as they are.
    """
    assert task.constraints is not None
    m, multipliers, size = terms.multipliers.size, terms.inputs[x.size :], task.size(x)
    before, slopes = np.abs(terms.values[m:]).reshape(m, -1) @ size, np.empty(1 + x.size)
    task.constraints.jacobian(x, terms.values)
    task.objective.gradient(x, slopes)
    rows, free = terms.values[m:].reshape(m, -1) * size, (task.lower < x) & (x < task.upper)
    scales, signed = np.abs(rows).sum(axis=1), task.constraints.floors == 0
    vanishing = (multipliers != 0) & (scales < 0.9 * before)
    touching = (multipliers != 0) | (np.abs(terms.values[:m]) <= _TOUCHING * scales)
    active = touching & (scales > 0) & (scales < np.inf)
    for _ in range(m + 1):
        normals, refined = (rows[active] / scales[active, None])[:, free].T, multipliers * active
        left = (slopes[1:] * size - refined[active] @ rows[active])[free]
        if not np.isfinite(left).all():
            break
        refined[active] += np.linalg.lstsq(normals, left, rcond=1e-8)[0] / scales[active]
        pulling = np.where(signed & active, refined * scales, 0.0)
        if pulling.min() < 0:
            active[pulling.argmin()] = False
            continue
        slight = (np.abs(refined - multipliers) <= 1e-3 * np.abs(multipliers)).all()
        if slight or _is_smooth(task, refined, x):
            multipliers[~vanishing] = refined[~vanishing]
        break
    multipliers[vanishing] *= np.inf


def _is_smooth(task: Task, multipliers: Floats, x: Floats) -> bool:
    """Whether the function and the constraints that have multipliers are free of kinks at x."""
    from talweg.optimize.verification.kinks import has_kink
    from talweg.optimize.verification.neighbourhood import Neighbourhood

    constraints, values = task.constraints, np.empty(multipliers.size)
    assert constraints is not None

    def weighted(x: Floats, out: Floats) -> None:
        constraints.values(x, values)
        out[0] = multipliers[multipliers != 0] @ values[multipliers != 0]

    parts = (task, replace(task, objective=task.objective._replace(value=weighted)))
    return not any(has_kink(Neighbourhood(part, x)) for part in parts)


def violation(constraints: Constraints, x: Floats) -> float:
    """The largest of any constraint."""
    values = np.empty(constraints.floors.size)
    constraints.values(x, values)
    return float(np.where(constraints.floors == 0, np.maximum(-values, 0), np.abs(values)).max())


def penalised(task: Task, terms: Terms) -> Task:
    """The task of minimising the augmented Lagrangian."""
    assert task.constraints is not None
    objective = augmented(task.objective, task.constraints, terms)
    return replace(task, objective=objective, constraints=None)


def first_terms(task: Task, x: Floats) -> tuple[Terms, float]:
    """Penalties that make each constraint matter about as much as the function, and that much."""
    assert task.constraints is not None
    d, m = x.size, task.constraints.floors.size
    terms = new_terms(m, d, d)
    task.calibrate(x)
    task.constraints.jacobian(x, terms.values)
    spread = _spread(task, x) or abs(task.value(x))
    spread = spread if 0 < spread < np.inf else 1.0
    with np.errstate(all="ignore"):
        for j in range(m):
            scale = np.fmax(scale_of(terms, j, x, task.typical), abs(terms.values[j]))
            terms.penalties[j] = 10 * spread / (scale if 0 < scale < np.inf else 1.0) ** 2
    return terms, spread


def _spread(task: Task, x: Floats) -> float:
    """How much the function changes when each variable changes by its own size."""
    d, size = x.size, task.size(x)
    dense = d <= DENSE_LIMIT
    out = np.zeros(1 + d + d * d * dense)
    (task.objective.hessian if dense else task.objective.gradient)(x, out)
    changes = np.abs(out[1 : 1 + d]) * size
    if dense:
        changes += 0.5 * np.abs(out[1 + d :: d + 1]) * size**2
    return float(changes[np.isfinite(changes)].sum())


def conclude(task: Task, terms: Terms, outcome: Outcome) -> Outcome:
    """An outcome for the augmented Lagrangian, restated for the function itself."""
    assert task.constraints is not None
    floors, x = task.constraints.floors, outcome.x
    for block in outcome.path:
        block[:, 0] = [task.value(np.ascontiguousarray(row[1:])) for row in block]
    # The textbook's signs: L = F + Σ λ G for equalities, and L = F - Σ λ H for inequalities.
    multipliers = np.where(floors == 0, 1.0, -1.0) * terms.inputs[x.size :] + 0.0
    value, left = task.value(x), violation(task.constraints, x)
    return replace(outcome, remaining=0.0, value=value, multipliers=multipliers, violation=left)


def _is_irregular(task: Task, terms: Terms, x: Floats, first_spread: float) -> bool:
    """Whether the little that is left of a violation still buys a visible gain, Σ |μ c|."""
    m = terms.multipliers.size
    bought = np.abs(terms.inputs[x.size :]) @ np.abs(np.nan_to_num(terms.values[:m], posinf=0))
    return bool(bought > 1e-6 * first_spread and bought > 1e-6 * _spread(task, x))
