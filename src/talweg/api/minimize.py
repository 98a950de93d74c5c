"""Minimise any function of one vector."""

import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.api.arguments import count, region
from talweg.api.constraints import Constraint, listed
from talweg.api.functions import Function, brief, make_task
from talweg.api.minimum import Minimum
from talweg.arrays import Floats
from talweg.errors import FitError, InputError, warn
from talweg.optimize import methods
from talweg.optimize.method import Method
from talweg.optimize.scales import solve_at_scale
from talweg.optimize.status import Status
from talweg.optimize.task import Chance, Outcome, Task

# Choices: a tolerance of 0 stands for the first, and beyond the second a check means nothing.
_FINEST, _COARSEST = 1e-15, 1e-2

_RANDOM = (
    "f gives other values each time that it is called with the same x, so its minimum is blurred. "
    "If it draws random numbers, draw them once outside it, or seed the generator inside it."
)


def minimize(
    f: Callable[[Any], Any],
    x0: Any = None,
    *,
    method: str | Method = "auto",
    bounds: Any = None,
    constraints: Constraint | Sequence[Constraint] = (),
    gradient: Callable[[Floats], Any] | None = None,
    seed: Any = None,
    record: bool = False,
    tolerance: float = 1e-8,
    max_iterations: int | None = None,
) -> Minimum:
    """Find a minimum of ``f(x)``, and check that it is one.

    A function in plain NumPy is compiled, with exact derivatives. Any other is called as it is,
    with its ``gradient`` if one is given and else with differences.

    Args:
        f: Takes one vector and returns one number. NaN marks a point to be avoided.
        x0: The start. Without one, ``bounds`` must be finite, and ``"auto"`` is annealing.
        method: A name, or an object from `talweg.methods`.
        bounds: One ``(low, high)`` for each variable, with None for an open side.
        constraints: `Equality` and `Inequality` objects.
        gradient: Takes the vector and returns the derivatives of ``f``.
        seed: For the methods that draw random numbers.
        record: Whether to keep the path.
        tolerance: The relative distance from the minimum at which to stop; 0 is rounding.
        max_iterations: By default, a number that suits the method.

    Raises:
        FitError: No minimum was reached. It says why, and its ``result`` is the last state.
    """
    chosen = methods.resolve("annealing" if x0 is None and method == "auto" else method)
    if x0 is None and bounds is None and chosen.is_global:
        raise InputError(
            f"bounds: method {chosen.name!r} searches a whole box. Give finite bounds for every "
            "variable" + (", or a start x0." if method == "auto" else ".")
        )
    if not (isinstance(tolerance, numbers.Real) and 0 <= tolerance <= _COARSEST):
        raise InputError(f"tolerance: give a number from 0 to {_COARSEST}, not {tolerance!r}.")
    place, function = region(x0, bounds), Function(f, "f")
    function.is_at_start = x0 is not None
    prepare = partial(
        make_task,
        function,
        gradient,
        listed(constraints),
        place,
        must_start=not chosen.is_global,
        tolerance=max(float(tolerance), _FINEST),
        max_iterations=None
        if max_iterations is None
        else count(max_iterations, "max_iterations", 1),
        record=bool(record),
        chance=Chance(seed),
    )
    with np.errstate(all="ignore"):
        outcome = solve_at_scale(chosen, task := prepare(), place.start)
        if not function.traces_hold(outcome.x):
            outcome = solve_at_scale(chosen, task := prepare(), place.start)
        if function.error and not np.isfinite(outcome.value):
            raise function.error
        if not function.repeats(outcome.x, outcome.value):
            warn(_RANDOM)
        calls = outcome.evaluations if hasattr(task.objective.value, "native") else function.calls
        message = _message(chosen.name, outcome)
        if gradient is not None and not outcome.converged:
            message += _doubt_about_gradient(task, outcome.x)
        minimum = Minimum.of(outcome, task, place.start, f, chosen.name, message, calls)
    if not outcome.converged:
        raise FitError(message, minimum) from function.error
    if outcome.ignored:
        warn(
            f"f does not change with the variables at {list(outcome.ignored)} near x = "
            f"{brief(outcome.x)}, so their values mean nothing. If it should, they are on a "
            "plateau: start elsewhere."
        )
    if np.isinf(minimum.multipliers).any():
        warn(
            f"The constraints at {np.flatnonzero(np.isinf(minimum.multipliers)).tolist()} have no "
            "slope at the minimum, and so no finite multiplier. Restate them, as g = 0 for g² = 0."
        )
    return minimum


def _message(name: str, outcome: Outcome) -> str:
    if outcome.converged:
        plural = "s" * (outcome.iterations != 1)
        return f"Method {name!r} converged in {outcome.iterations} iteration{plural}."
    saddle = outcome.left_saddle and outcome.status != Status.SADDLE
    violation = f", violating a constraint by {outcome.violation:.3g}" * (outcome.violation > 0)
    return (
        f"Method {name!r} {'left a saddle point, and then ' * saddle}"
        f"{outcome.status.reason}. At iteration {outcome.iterations} it had "
        f"f = {outcome.value:.6g} at x = {brief(outcome.x)}{violation}."
    )


def _doubt_about_gradient(task: Task, x: Floats) -> str:
    """A wrong gradient is the commonest cause of failure, so compare it with the values."""
    out = np.empty(1 + x.size)
    task.objective.gradient(x, out)
    direction = np.random.default_rng(0).uniform(-1, 1, x.size) * task.size(x)
    errors = []
    for length in (1e-4, 1e-6, 1e-8):
        ahead, behind = task.clip(x + length * direction), task.clip(x - length * direction)
        seen, promised = task.value(ahead) - task.value(behind), out[1:] @ (ahead - behind)
        curvature = abs(task.value(ahead) + task.value(behind) - 2 * out[0]) + 1e-13 * abs(out[0])
        errors.append(abs(seen - promised) / (abs(seen) + abs(promised) + 10 * curvature))
    if min(errors) > 0.01:
        return " The given gradient does not match the differences of f there: check it first."
    return ""
