"""What the data could hide from a fit: a feature in its residuals, or an alias of its wave."""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Expression
from talweg.costs.curve import Curve
from talweg.costs.unbinned import Unbinned
from talweg.data.inputs import variable_list
from talweg.problem.problem import Problem
from talweg.starts.features import periodogram, side_lobe
from talweg.starts.structure import may_repeat

# Choices: the share of a feature's chi2 that the nearest box or sine takes up, and by how much that
# must exceed 2 ln n, which is about the most that n places give in noise.
_MATCH, _MARGIN = 0.6, 12.0
_DEPTH = 0.25  # a choice: uneven points are looked at up to about their mean rate


class Leftover(NamedTuple):
    gain: float
    """The chi2 that one more piece of a model could take from the residuals."""
    is_real: bool
    """Whether that is more than noise of the residuals' own size would allow."""


@np.errstate(all="ignore")
def leftover(problem: Problem, point: Floats, misfit: float) -> Leftover:
    """The strongest bump, wave or smooth pattern in the residuals. ``misfit`` is their chi2/ndf."""
    found = [Leftover(0.0, False)]
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        if not part.size:
            continue
        pulls, variables = _pulls(problem, part, each, point)
        count, variance = len(pulls), float(pulls @ pulls) / max(len(pulls), 1)
        if not 0 < variance < math.inf:
            continue
        gain = _in_neighbours(pulls[np.lexsort(variables)] if variables else pulls)
        for variable in variables if may_repeat(problem) else ():
            if np.ptp(variable):
                gain = max(gain, 2 * periodogram(variable, pulls, _DEPTH)[0].max() / count)
        is_real = gain > (2 * math.log(count) + _MARGIN) * variance
        found.append(Leftover(float(gain / variance * misfit / _MATCH), bool(is_real)))
    return max(found)


def _pulls(
    problem: Problem, part: Cost, each: Expression, point: Floats
) -> tuple[Floats, list[Floats]]:
    """Residuals that are noise if the model is right, and their x unless they are in order."""
    node = each.expected if isinstance(part, Unbinned) else each.pulls
    if node is None:
        return np.zeros(0), []
    column = problem.column(node, each.terms[0].axis, point)
    if isinstance(part, Unbinned):
        # The gaps between events, times their density, are exponential: nearly normal cubes.
        order = np.argsort(part.events)
        roots = np.cbrt(np.diff(part.events[order]) * column[order][1:])
        return roots - roots.sum() / max(len(roots), 1), []
    if isinstance(part, Curve) and len(column) == part.size:  # complex y has twice as many
        return column, variable_list(part.points.x)
    return column, []


def _in_neighbours(pulls: Floats) -> float:
    """The chi2 of the best run of 1, 2, 4, ... rows, or what all neighbours have in common."""
    sums, count = np.concatenate([[0.0], np.cumsum(pulls)]), len(pulls)
    widths = (2**power for power in range(count.bit_length()))
    in_a_run = max(abs(sums[width:] - sums[:-width]).max() ** 2 / width for width in widths)
    return float(max(in_a_run, pulls[1:] @ pulls[:-1] - 2 * (pulls @ pulls) / math.sqrt(count)))


def aliasing(problem: Problem) -> float:
    """The `side_lobe` of the points, if a model may be periodic, and otherwise 0."""
    curves = (
        [part for part in problem.parts if isinstance(part, Curve)] if may_repeat(problem) else []
    )
    x = [variable_list(part.points.x)[0] for part in curves]
    return side_lobe(np.concatenate(x)) if x else 0.0
