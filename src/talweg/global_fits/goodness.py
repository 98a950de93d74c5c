"""How well a global fit describes its data: all of them together, and each data set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from scipy import special

from talweg.arrays import Floats, Integers
from talweg.fitting.estimate import Estimate, Note
from talweg.global_fits.conclusion import GlobalEstimate, projected_part
from talweg.global_fits.projection import Projected
from talweg.graph.algebra import Algebra
from talweg.graph.evaluation import evaluate
from talweg.inference.goodness import Goodness, goodness, goodness_at, is_testable, kind_of
from talweg.problem.problem import Problem
lazy from talweg.inference.residuals import FittedPart

# A choice: the chance that a correct model has any data set named.
_UNLIKELY = 0.01


def global_goodness(outer: Estimate) -> Goodness:
    """That of the outer fit, with the data sets' own chi2 and its moments for their cost."""
    whole, found = goodness(outer), projected_part(outer).at(outer.values)
    if whole.chi2 is None:
        return whole
    chi2, more_mean, more_variance, sparse = _by_set(found).sum(axis=1).tolist()
    rest = whole.chi2 - found.value
    if found.value < 0:  # as a likelihood can be, and then the outer chi2 has been cut off at 0
        rest = sum(each.value for each in FittedPart.each_of(outer)[1:] if not each.cost.is_penalty)
    whole = whole._replace(chi2=rest + chi2)
    if whole.mean is None:
        return whole
    share = whole.ndf / max(found.sets.measurements.sum(), 1)
    mean, variance = whole.mean + share * more_mean, whole.variance + share * more_variance
    return whole._replace(mean=mean, variance=variance, sparse=whole.sparse or sparse > 0)


def _by_set(found: Projected) -> Floats:
    """Rows (4, count): chi2, what few counts add to its mean and its variance, and if too few."""
    sets, values = found.sets, found.quadratics.value
    table = np.zeros((4, sets.count))

    def fill(rows: Any, problem: Problem, at_minimum: Any) -> None:
        count = problem.measurements
        each = goodness_at(problem, values[rows], count, at_minimum)
        table[0, rows], table[3, rows] = each.chi2, each.sparse
        if each.mean is not None:
            table[1, rows], table[2, rows] = each.mean - count, each.variance - 2 * count

    if (loop := sets.loop) is not None:
        at = loop.evaluator(sets.data, sets.looped)
        fill(slice(None), sets.problem, lambda build: at(loop.routine(build), found.points).T)
    for row, problem in sets.alone.items():

        def at_minimum(build: Any, row: int = row) -> Any:
            graph = Algebra(sets.alone[row].graph)
            return evaluate(graph, [node.index for node in build(graph)], found.points[row])

        fill(row, problem, at_minimum)
    return table


def misfits(found: Projected) -> tuple[Floats, Floats]:
    """Each data set's cost for one degree of freedom, over the median of those; and its freedom.

    For events the cost has no scale, and the misfit is 1.
    """
    ndf = found.sets.measurements - np.count_nonzero(~found.layout.held, axis=1)
    if kind_of(found.sets.problem) == "nothing":
        return np.ones(len(ndf)), ndf
    ratios = np.where(ndf > 0, found.quadratics.value / np.maximum(ndf, 1), 0.0)
    # The median of chi2 / ndf is about (1 - 2 / 9 ndf)^3 (Wilson and Hilferty, 1931).
    usual = np.sort(ratios / (1 - 2 / (9 * np.maximum(ndf, 1))) ** 3)[(len(ndf) - 1) // 2]
    usual = max(usual, 1.0 if is_testable(found.sets.problem) else 0.0)
    return ratios / max(
        usual, 1e6 * np.finfo(float).eps ** 2 * found.quadratics.size.max(), 1e-300
    ), ndf


def set_notes(estimate: GlobalEstimate) -> Iterator[Note]:
    """Name the data sets that fit far worse than the others, and the elements on a bound."""
    found, problem = estimate.found, estimate.sets.problem
    ratios, ndf = misfits(found)
    # A scale from the median has about 40 % of the degrees of freedom of all other data sets.
    others = 1e9 if is_testable(problem) else np.maximum(0.4 * (ndf.sum() - ndf), 1.0)
    chances = np.where(ndf > 0, special.fdtrc(np.maximum(ndf, 1), others, ratios), 1.0)
    if kind_of(problem) in ("chi2", "deviance", "squares"):
        rows: Integers = np.flatnonzero(chances < _UNLIKELY / len(ndf))
        if len(rows := rows[np.argsort(-ratios[rows])]):
            mend = "Give yerr if" if problem.scaled_afterwards else "Enlarge its errors if"
            message = (
                f"The residuals of {estimate.listed(rows.tolist())} scatter "
                f"{'up to ' * (len(rows) > 1)}{ratios[rows[0]] ** 0.5:.3g} times as much as those "
                f"of a typical one, which bears on the shared parameters too. {mend} that is "
                "noise, or else leave it out or share less."
            )
            yield Note("poor-set", (), message)
    for j in np.flatnonzero(found.on_bound.any(axis=0)).tolist():
        name, held = problem.free[j], np.flatnonzero(found.on_bound[:, j]).tolist()
        message = (
            f"{name} is at its bound in {estimate.listed(held)}. Its error is that of the "
            "curvature there; quote its interval."
        )
        yield Note("at-bound", tuple(f"{name}[{row}]" for row in held), message)
