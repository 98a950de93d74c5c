"""Notice that a model no longer does what it did in a fit, before a later analysis relies on it.

A loop over fits often leaves a global or an attribute that the model reads at its last value.
"""

import numpy as np

from talweg.errors import InputError
from talweg.fitting.estimate import Estimate, Note
from talweg.problem.problem import Problem

_CAUSE = (
    "The model no longer gives the values that it gave in the fit: a global, a closure or an "
    "attribute that it reads has changed."
)
CHANGED = Note(
    "model-changed", (), f"{_CAUSE} So the residuals and the profiles have not been checked."
)


def has_changed(estimate: Estimate) -> bool:
    """Whether an opaque function has changed. The fit's own graph keeps all that was traced."""
    return not all(repeats() for repeats in estimate.witnesses)


def require_unchanged(estimate: Estimate, traces_again: bool = True) -> Estimate:
    """Return the estimate, or raise `InputError` if its models now give other values."""
    if has_changed(estimate) or (traces_again and _traces_otherwise(estimate)):
        raise InputError(
            f"{_CAUSE} Ask for this right after the fit, or give each fit a model that holds its "
            "own value, as functools.partial(model, name=value) does."
        )
    return estimate


def _traces_otherwise(estimate: Estimate) -> bool:
    problem, found = estimate.problem, estimate.solution
    if not found.converged:
        return False
    cuts = problem.scope.cuts if problem.checks else ()
    near = dict(zip(problem.free, found.point.tolist(), strict=False))
    anew = Problem(problem.setup, near, cuts)
    with np.errstate(all="ignore"):
        value = anew.quadratic(found.point).value
    slack = 0.01 * found.unit + 100 * found.rounding + 1e-9 * abs(found.value)
    return not abs(value - found.value) <= slack
