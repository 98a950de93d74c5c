"""The one interface between solvers and what they minimise."""

from typing import NamedTuple

from talweg.kernel.portable import Routine


class Objective(NamedTuple):
    """A function of d variables, as three routines that fill ever more of one layout.

    ``out[0]`` is the value, ``out[1 : 1 + d]`` the gradient, and the next d * d numbers are the
    Hessian, row by row. A routine of higher order may stand in for one of lower order if ``out``
    has room, and one that a solver never calls may be any routine.
    """

    value: Routine
    gradient: Routine
    hessian: Routine
