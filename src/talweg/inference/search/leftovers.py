"""What the data could hide from a fit: a feature in its residuals, or an alias of its wave."""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.curve import Curve
from talweg.costs.data import variable_list
from talweg.inference.problem import Problem
from talweg.inference.search.clues import periodogram, side_lobe
from talweg.inference.search.sketch import outlines, sketched
from talweg.inference.search.structure import may_repeat

# Choices: the rows that are looked at, the share of a feature's chi2 that the nearest box or sine
# takes up, and by how much that must exceed 2 ln n, which is about the most that n places give in
# noise.
_ROWS, _MATCH, _MARGIN = 4096, 0.6, 12.0
_DEPTH = 0.25  # a choice: uneven points are looked at up to about their mean rate


class Leftover(NamedTuple):
    gain: float
    """The chi2 that one more piece of a model could take from the residuals."""
    is_real: bool
    """Whether that is more than noise of the residuals' own size would allow."""


@np.errstate(all="ignore")
def leftover(problem: Problem, point: Floats, misfit: float) -> Leftover:
    """The strongest bump, wave or smooth pattern in the residuals. ``misfit`` is their chi2/ndf."""
    sketch, found = sketched(problem.setup, _ROWS), [Leftover(0.0, False)]
    for each in outlines(sketch):
        assert each.pulls is not None
        variables = variable_list(each.x)
        pulls = sketch.column(each.pulls, each.terms[0].axis, point[: len(problem.free)])
        count, variance = len(pulls), float(np.mean(pulls**2))
        if not 0 < variance < math.inf:
            continue
        gain = _in_neighbours(pulls[np.lexsort(variables)])
        for variable in variables if may_repeat(problem) else ():
            if np.ptp(variable):
                gain = max(gain, 2 * periodogram(variable, pulls, _DEPTH)[0].max() / count)
        is_real = gain > (2 * math.log(count) + _MARGIN) * variance
        scale = 1.0 if each.calibrated else misfit / variance
        found.append(Leftover(gain * scale / _MATCH, is_real))
    return max(found)


def _in_neighbours(pulls: Floats) -> float:
    """The chi2 of the best run of 1, 2, 4, ... rows, or what all neighbours have in common."""
    sums, count = np.concatenate([[0.0], np.cumsum(pulls)]), len(pulls)
    widths = (2**power for power in range(count.bit_length()))
    in_a_run = max(abs(sums[width:] - sums[:-width]).max() ** 2 / width for width in widths)
    return float(max(in_a_run, pulls[1:] @ pulls[:-1] - 2 * (pulls @ pulls) / math.sqrt(count)))


def aliasing(problem: Problem) -> float:
    """The `side_lobe` of the points, if a model may be periodic, and otherwise 0."""
    curves = [variable_list(part.points.x) for part in problem.parts if isinstance(part, Curve)]
    if not curves or not may_repeat(problem):
        return 0.0
    return side_lobe(np.concatenate([variables[0] for variables in curves]))
