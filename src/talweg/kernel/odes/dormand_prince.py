"""The explicit Runge-Kutta pair of orders 5 and 4 by Dormand and Prince.

Its coefficients, dense output and test for stiffness are in Hairer, Nørsett and Wanner, Solving
Ordinary Differential Equations I, II.5 and II.6, and in volume II, IV.2.
"""

import math

import numpy as np

from talweg.kernel.jittable import jittable
from talweg.kernel.odes.state import Equations, Work, larger, rates_at

_A = np.array([
    [0, 0, 0, 0, 0, 0],
    [1 / 5, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
])  # fmt: skip
_C = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_DENSE = np.array([
    -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
])  # fmt: skip


@jittable
def explicit_step(equations: Equations, work: Work, t: float, h: float) -> float:
    """Leave the new state in ``trial`` and its slope last in ``slopes``; return the error."""
    y, trial, slopes, error = work.y, work.trial, work.slopes, 0.0
    for stage in range(1, 7):
        for i in range(len(y)):
            total = 0.0
            for j in range(stage):
                total += _A[stage, j] * slopes[j, i]
            trial[i] = y[i] + h * total
        rates_at(equations, work, t + _C[stage] * h, slopes[stage])
    for i in range(len(y)):
        total = 0.0
        for j in range(7):
            total += _ERROR[j] * slopes[j, i]
        error = larger(error, h * total * work.weights[i])
    return error


@jittable
def explicit_curve(work: Work, h: float) -> None:
    slopes, curve = work.slopes, work.curve
    for i in range(len(work.y)):
        total, change = 0.0, work.trial[i] - work.y[i]
        for j in range(7):
            total += _DENSE[j] * slopes[j, i]
        curve[0, i], curve[1, i], curve[2, i] = work.y[i], change, h * slopes[0, i] - change
        curve[3, i], curve[4, i] = change - h * slopes[6, i] - curve[2, i], h * total


@jittable
def stiffness(work: Work, states: int) -> float:
    """The last step times the largest eigenvalue, from its last two stages, which share a time."""
    slopes, above, below = work.slopes, 0.0, 0.0
    for i in range(states):
        apart = _A[6, 5] * slopes[5, i]
        for j in range(5):
            apart += (_A[6, j] - _A[5, j]) * slopes[j, i]
        above += (slopes[6, i] - slopes[5, i]) ** 2
        below += apart * apart
    return math.sqrt(above / below) if below > 0 else 0.0
