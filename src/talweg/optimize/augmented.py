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
    values: Floats  # c, and after it the Jacobian
    inputs: Floats  # x, and after it the next multipliers
    curvature: Floats


def new_terms(m: int, d: int, inputs: int) -> Terms:
    """For constraints that read so many inputs, of which the first d are the variables."""
    square = d * d if d <= _MOST_FOR_HESSIAN else 0
    return Terms(
        np.zeros(m), np.ones(m), np.zeros(m + m * d), np.zeros(inputs + m), np.empty(square)
    )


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
        terms, m = self.terms, self.terms.multipliers.size
        d = terms.values.size // m - 1
        call(self.base, x, out)
        if self.order == 0:
            call(self.constraints.values, x, terms.values)
        else:
            call(self.constraints.jacobian, x, terms.values)
        gradient, hessian = out[1 : 1 + d], out[1 + d : 1 + d + d * d]
        for j in range(m):
            c, multiplier, penalty = terms.values[j], terms.multipliers[j], terms.penalties[j]
            following = multiplier - penalty * c
            if c > 0 and following <= self.constraints.floors[j] == 0:
                terms.inputs[x.size + j] = 0.0
                out[0] -= 0.5 * multiplier * multiplier / penalty
                continue
            terms.inputs[x.size + j] = following
            out[0] += c * (0.5 * penalty * c - multiplier)
            row = terms.values[m + j * d : m + (j + 1) * d]
            if self.order > 0:
                combine(1.0, gradient, -following, row, gradient)
            if self.order > 1:
                _add_outer(penalty, row, hessian)
        if self.order > 1:
            copy(x, terms.inputs[: x.size])
            call(self.constraints.curvature, terms.inputs, terms.curvature)
            combine(1.0, hessian, -1.0, terms.curvature, hessian)


def augmented(objective: Objective, constraints: Constraints, terms: Terms) -> Objective:
    """The objective that follows ``terms`` as they change."""
    return Objective(*(Augmented(base, constraints, terms, k) for k, base in enumerate(objective)))
