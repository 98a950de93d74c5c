"""The one interface between solvers and what they minimise."""

import time
from typing import NamedTuple

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine


class Objective(NamedTuple):
    """A function of d variables, as three routines that fill ever more of one layout.

    ``out[0]`` is the value, ``out[1 : 1 + d]`` the gradient, and the next d * d numbers are the
    Hessian, row by row. A routine of higher order may stand in for one of lower order if ``out``
    has room, and one that a solver never calls may be any routine.
    """

    value: Routine
    gradient: Routine
    hessian: Routine


class Timed:
    """A routine in Python that keeps its time, and so can serve a compiled solver."""

    def __init__(self, routine: Routine) -> None:
        self.routine, self.seconds = routine, 0.0

    def __call__(self, x: Floats, out: Floats) -> None:
        began = time.perf_counter()
        self.routine(x, out)
        self.seconds += time.perf_counter() - began
