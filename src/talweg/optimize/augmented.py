"""The augmented Lagrangian, as a routine that any solver can minimise.

With one sign for both kinds of constraint, L = F - Σ μ c, each adds -μ c + ρ c² / 2 while its next
multiplier μ - ρ c is above its floor, and the constant -μ² / 2ρ otherwise. Powell (1969), Hestenes
(1969) and Rockafellar (1973); Nocedal and Wright, Numerical Optimization, chapter 17.
"""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, interpreted_as, jittable
from talweg.optimize.objective import Objective
from talweg.optimize.task import Constraints
from talweg.optimize.vectors import combine, copy

_MOST_FOR_HESSIAN = 2000  # no method forms one for more variables


class Terms(NamedTuple):
    """The multipliers μ and penalties ρ of m constraints on d variables, and room to work."""

    multipliers: Floats
    penalties: Floats
    values: Floats  # (m + m * d,), what the constraints' routines write to: c comes first
    jacobian: Floats  # (m, d), a view of it
    inputs: Floats  # what the routine for their curvature reads: x comes first
    estimates: Floats  # (m,), a view of it: the next multipliers, for the last x
    curvature: Floats


def new_terms(m: int, d: int, inputs: int) -> Terms:
    """For constraints that read so many inputs, of which the first d are the variables."""
    written, read = np.zeros(m + m * d), np.zeros(inputs + m)
    views = written, written[m:].reshape(m, d), read, read[inputs:]
    return Terms(np.zeros(m), np.ones(m), *views, np.empty(d * d * (d <= _MOST_FOR_HESSIAN)))


@interpreted_as(lambda weight, row, out: np.add(out, np.outer(weight * row, row).ravel(), out))
def _add_outer(weight: float, row: Floats, out: Floats) -> None:
    """out += weight · row rowᵀ, flattened."""
    for i in range(row.size):
        for j in range(row.size):
            out[i * row.size + j] += weight * row[i] * row[j]


class Augmented(NamedTuple):
    """A routine that adds the constraints' terms, up to some order of derivative, to another."""

    base: Routine
    constraints: Constraints
    terms: Terms
    order: int

    @jittable
    def __call__(self, x: Floats, out: Floats) -> None:
        terms, (m, d) = self.terms, self.terms.jacobian.shape
        call(self.base, x, out)
        if self.order == 0:
            call(self.constraints.values, x, terms.values)
        else:
            call(self.constraints.jacobian, x, terms.values)
        gradient, hessian = out[1 : 1 + d], out[1 + d : 1 + d + d * d]
        for j in range(m):
            c, multiplier, penalty = terms.values[j], terms.multipliers[j], terms.penalties[j]
            estimate = multiplier - penalty * c
            if c > 0 and estimate <= self.constraints.least_multipliers[j] == 0:
                terms.estimates[j] = 0.0
                out[0] -= 0.5 * multiplier * multiplier / penalty
                continue
            terms.estimates[j] = estimate
            out[0] += c * (0.5 * penalty * c - multiplier)
            if self.order > 0:
                combine(1.0, gradient, -estimate, terms.jacobian[j], gradient)
            if self.order > 1:
                _add_outer(penalty, terms.jacobian[j], hessian)
        if self.order > 1:
            copy(x, terms.inputs[: x.size])
            call(self.constraints.curvature, terms.inputs, terms.curvature)
            combine(1.0, hessian, -1.0, terms.curvature, hessian)


def augmented(objective: Objective, constraints: Constraints, terms: Terms) -> Objective:
    """The objective that follows ``terms`` as they change."""
    return Objective(*(Augmented(base, constraints, terms, k) for k, base in enumerate(objective)))
