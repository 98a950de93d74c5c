"""What the steps of an integration share.

For n states and m inputs, a vector Y has N = n (m + 1) elements: the states, and then their
derivatives by each input. The routines read x = (t, inputs, Y, modes).
"""

from typing import Any, NamedTuple

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable

EXPLODED = 1e40
"""A choice: the growth at which a solution is given up."""
FEWEST_STEPS = 50
"""A choice, so that no pulse of an input is stepped over."""


class Equations(NamedTuple):
    initial: Routine
    """Y at the start."""
    rates: Routine
    """dY/dt."""
    jacobian: Routine
    """The derivative of each state's rate by each state, (n, n)."""
    switches: Routine
    """The value that each mode should have; then for each, the derivatives by the inputs of the
    time at which it changes."""


class Settings(NamedTuple):
    states: int
    band: int
    """How far from the diagonal the Jacobian has elements."""
    modes: int
    start: float
    relative: float
    absolute: float
    longest_step: float
    most_steps: int


class Work(NamedTuple):
    x: Floats
    trial: Floats
    """The part of x that holds Y."""
    y: Floats
    slopes: Floats
    """(7, N); the first is that at y."""
    weights: Floats
    """The reciprocal of the error that is allowed in each element."""
    curve: Floats
    """(5, N): the last step as a polynomial, for `interpolate`."""
    increments: Floats
    """(3, N), of an implicit step's stages."""
    jacobian: Floats
    factors: Any
    """(2, n, n), complex: L and U of an implicit step's matrices."""
    residuals: Any
    """(2, n), complex."""


@jittable
def rates_at(equations: Equations, work: Work, t: float, out: Floats) -> None:
    """At the trial state."""
    work.x[0] = t
    call(equations.rates, work.x, out)


@jittable
def interpolate(curve: Floats, share: float, i: int) -> float:
    """One element at a share of the last step."""
    rest = 1 - share
    inner = curve[2, i] + share * (curve[3, i] + rest * curve[4, i])
    return curve[0, i] + share * (curve[1, i] + rest * inner)  # type: ignore[no-any-return]


@jittable
def larger(norm: float, error: float) -> float:
    """The maximum norm so far, which keeps a NaN."""
    return abs(error) if abs(error) > norm or error != error else norm
