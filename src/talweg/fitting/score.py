"""Bartlett's score test, for data sets that each estimate their own scatter.

A small set that looks quiet by chance takes all the weight, and the usual error is then far too
small. So a value of a parameter is tested with the scatters that the sets would have at that value.
Given those, the score has the mean 0 and a known variance (Bartlett, Proc. Camb. Phil. Soc. 32,
1936). For one set it is Student's test.

All is written for the linearised model, along the direction of the parameter's profile. Distances
are in the errors that the curvature gives. Leading axes of the arrays count fits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtr

from talweg.arrays import Floats, Integers
from talweg.problem.problem import Problem

_DISTANCES = np.concatenate([[0.0], 0.25 * 1.15 ** np.arange(45)])
# A choice: an error is the longer arm of the interval of so many standard errors, divided by that.
_SIGMAS = 2.0


def effective_count(shares: Floats, counts: Floats) -> Any:
    """Satterthwaite's degrees of freedom, for sets along the last axis with shares of a variance.

    What the shares leave of 1 comes from data with known uncertainties.
    """
    reciprocal = np.sum(shares**2 / counts, axis=-1)
    return np.where(reciprocal > 1e-9, 1 / np.maximum(reciprocal, 1e-9), np.inf)


def studentised(score_squared: Any, count: Any, added: int = 1) -> Any:
    """The t^2 (or F times ``added``) for a score that so many degrees of freedom have scaled."""
    return score_squared * (1 - added / count) / np.maximum(1 - score_squared / count, 1e-30)


class Score(NamedTuple):
    """For one parameter, sums over the pulls r of each set and their slopes J along the profile."""

    squares: Floats
    """r'r"""
    gradients: Floats
    """r'J"""
    informations: Floats
    """J'J, which is the set's share of the parameter's weight."""
    counts: Floats
    """The degrees of freedom that a set has if the parameter is known."""

    @classmethod
    def of(
        cls, problem: Problem, j: int, pulls: Floats, slopes: Floats, covariance: Floats
    ) -> Score:
        """``pulls`` and ``slopes`` are the forms ``"residuals"`` and ``"rows"`` of `scattered`."""
        groups = _rows_by_scatter(problem)
        sizes, rows = [len(each) for each in groups], np.concatenate(groups)
        pulls, slopes = pulls[..., rows], slopes[..., rows]
        tangent = covariance[..., j, :] / np.sqrt(covariance[..., j, j, None] + 1e-300)
        along = np.einsum("...k,...kn->...n", tangent, slopes)
        begins = np.cumsum([0, *sizes[:-1]])
        sums = (
            np.add.reduceat(a * b, begins, axis=-1)
            for a, b in ((pulls, pulls), (pulls, along), (along, along))
        )
        squares, gradients, informations = sums
        leverages = np.add.reduceat((covariance @ slopes * slopes).sum(axis=-2), begins, axis=-1)
        counts = np.maximum(sizes - leverages + informations, 1.0)
        return cls(squares, gradients, informations, counts)

    def at(self, distances: Floats) -> tuple[Floats, Floats]:
        """|t| and its degrees of freedom, with a last axis for the signed distances."""
        squares, gradients, informations, counts = (each[..., None, :] for each in self)
        moved = gradients + distances[:, None] * informations
        weights = counts / (squares + distances[:, None] * (gradients + moved) + 1e-300)
        known = np.maximum(1 - informations.sum(axis=-1), 0.0)
        score = (weights * moved - gradients).sum(axis=-1) + distances * known
        variance = (weights * informations).sum(axis=-1) + known
        count = effective_count(weights * informations / variance[..., None], counts)
        count = np.clip(count, 2.0, 1e12)
        return np.sqrt(studentised(score**2 / variance, count)), count - 1

    def beyond(self, distance: float) -> tuple[float, float]:
        """|t| and its freedom there, or at a greater distance that is less firmly rejected."""
        further = _DISTANCES[abs(distance) < _DISTANCES] * np.sign(distance)
        statistic, ndf = self.at(np.append(distance, further))
        least = np.argmax(stdtr(ndf, -statistic))
        return float(statistic[least]), float(ndf[least])

    def arm(self, sign: int, critical: Callable[[Floats], Any]) -> Floats:
        """The greatest distance on one side at which |t| is below a function of its freedom."""
        statistic, ndf = self.at(sign * _DISTANCES)
        statistic[..., 0] = 0.0
        ratios = statistic / critical(ndf)
        last = len(_DISTANCES) - 2 - np.argmax(ratios[..., -2::-1] < 1, axis=-1)
        near, far = (np.take_along_axis(ratios, (last + j)[..., None], -1)[..., 0] for j in (0, 1))
        step = _DISTANCES[last + 1] - _DISTANCES[last]
        with np.errstate(divide="ignore"):
            return _DISTANCES[last] + step * (1 - near) / np.maximum(far - near, 0.0)  # type: ignore[no-any-return]


def scattered(problem: Problem) -> list[int]:
    """The parts that estimate their scatter beside other data, if the score test applies."""
    is_plain = problem.inputs == len(problem.free) and "mixed" not in problem.goodness
    return [] if is_plain or problem.sandwiched else list(_scatters(problem))


def _scatters(problem: Problem) -> dict[int, int | str]:
    """By part, what its scatter is known by: its position, or the name of a pooled size."""
    found: dict[int, int | str] = {}
    for j, (part, each) in enumerate(zip(problem.parts, problem.expressions, strict=True)):
        names = {source.parameter for source in part.noise.sources} if part.noise else {None}
        if each.scatter is not None:
            found[j] = j
        elif len(names) == 1 and (name := names.pop()) in problem.free:
            found[j] = name
    others = [
        part for j, part in enumerate(problem.parts) if j not in found and not part.is_penalty
    ]
    if not others and len(set(found.values())) == 1 and "mixed" in problem.goodness:
        return {}  # one pooled scatter, for which Student's t is exact
    known = {name for part in others for name in part.names}
    return {j: key for j, key in found.items() if key not in known}


def _rows_by_scatter(problem: Problem) -> list[Integers]:
    """For each scatter, where the pulls of its points stand among the rows of `scattered`."""
    groups, first = dict[int | str, list[int]](), 0
    for j, key in _scatters(problem).items():
        terms = (term for term in problem.expressions[j].terms if term.inner is not None)
        lengths = [problem.graph.lengths[term.axis] for term in terms]
        groups.setdefault(key, []).extend(range(first, first + lengths[0]))
        first += sum(lengths)
    return [np.array(rows) for rows in groups.values()]


def error_factors(problem: Problem, pulls: Floats, slopes: Floats, covariance: Floats) -> Floats:
    """By how much the error of each free parameter exceeds what the curvature gives."""
    factors = []
    for j in range(len(problem.free)):
        score = Score.of(problem, j, pulls, slopes, covariance)
        factors.append(np.maximum(*(score.arm(sign, lambda _: _SIGMAS) for sign in (-1, 1))))
    return np.clip(np.stack(factors, axis=-1) / _SIGMAS, 1.0, _DISTANCES[-1])  # type: ignore[no-any-return]
