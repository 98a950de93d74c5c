"""The canonical form of a fit: of the points that a symmetry joins, the one a person would write.

No symmetry is assumed. Each rewriting is tried on the surrogate, and kept if the value stays.
``given`` (k,) holds the user's start values, or NaN. They decide the signs and the order.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.starts.candidates import Candidates
from talweg.starts.periodogram import grid_step
from talweg.starts.population import descended, projected
from talweg.starts.structure import Block, may_repeat

_MOST_COPIES = 5  # a choice


def canonical(candidates: Candidates, copies: Sequence[Floats], given: Floats) -> Floats:
    """The canonical form of a fit, from some points that all give its curve.

    Parameters without a role cannot be rewritten, so the copy with the smallest of them goes first.
    That is the lowest alias of a frequency which enters as sqrt(k + 1), say.
    """
    unknown = [j for j in candidates.objective.nonlinear if j not in candidates.roles]
    origin = np.nan_to_num(given[unknown])
    copies = sorted(copies, key=lambda point: np.log(abs(point[unknown] - origin)).sum())
    by_signs = {np.signbit(point).tobytes(): point for point in reversed(copies[1:])}
    ways = []
    for point in [copies[0], *by_signs.values()][:_MOST_COPIES]:
        rewriter = _Rewriter(candidates, point, given)
        point = rewriter.rewritten()
        ways.append((rewriter.negatives(point), point))
        if not any(ways[-1][0]):
            break
    return min(ways, key=lambda way: way[0])[1]


def second_solution(
    candidates: Candidates, copies: Sequence[Floats], chosen: Floats, given: Floats
) -> Floats | None:
    """A point with the curve of ``chosen`` and signs as natural, but other sizes of amplitudes.

    Exchanging the two rates of a decay chain gives one. That is no matter of labels or signs.
    """
    linear = candidates.objective.linear

    def differs(point: Floats) -> bool:
        ours, theirs = np.sort(abs(chosen[linear])), np.sort(abs(point[linear]))
        return bool((abs(ours - theirs) > 0.05 * (ours + theirs)).any())

    for point in itertools.islice(filter(differs, copies), 2):
        rewriter = _Rewriter(candidates, point, given)
        point = rewriter.rewritten(sort=False)
        if differs(point) and sum(rewriter.negatives(point)) <= sum(rewriter.negatives(chosen)):
            return point
    return None


def in_order(candidates: Candidates, point: Floats, given: Floats, weights: Floats) -> Floats:
    """The fit with its components nearest to some given values: ``point`` itself if they are."""
    rewriter = _Rewriter(candidates, point, given)
    rewriter.sort_blocks(weights)
    return rewriter.point


def like_pairs(blocks: Sequence[Block]) -> list[tuple[Block, Block]]:
    """The blocks that have as many parameters and share none, the largest first."""
    pairs = itertools.combinations(sorted(blocks, key=lambda block: -len(block)), 2)
    return [(a, b) for a, b in pairs if len(a) == len(b) and not set(a) & set(b)]


def gain_of_swap(points: Floats, given: Floats, weights: Floats, a: Block, b: Block) -> Floats:
    """How much nearer to the given values two blocks come by being exchanged.

    ``points`` and ``given`` have the shape (..., k). ``weights[..., i, j]`` is that of the squared
    distance from ``given[i]``, where i and j are compared. If it is symmetric, the order decides.
    """
    i, j = [*a, *b], [*b, *a]
    own, other, wanted = points[..., i], points[..., j], given[..., i]
    gains = weights[..., i, j] * (own - other) * (own + other - 2 * wanted)
    return np.nansum(gains * (wanted != given[..., j]), axis=-1)


def shared_weights(curvatures: Floats) -> Floats:
    """Distances in errors: positions decide between distant peaks, and widths in one place."""
    return abs(curvatures[..., None]) + abs(curvatures[..., None, :])


class _Rewriter:
    """Rewrites one point. Where the user gave starts, they decide which component is which."""

    def __init__(self, candidates: Candidates, point: Floats, given: Floats) -> None:
        self.candidates, self.objective, self.given = candidates, candidates.objective, given
        self.blocks, self.kind, self.point = candidates.blocks, candidates.kind, point
        self.may_repeat = may_repeat(self.objective.problem)
        self.value = projected(self.objective, point[None, :])[1][0]
        self.unit = float(self.objective.unit(self.value))

    def rewritten(self, sort: bool = True) -> Floats:
        nonlinear = self.objective.nonlinear
        for j in nonlinear:
            if self.kind(j) == "wave":
                self._lower_alias(j)
        for j in nonlinear:
            if self._is_negative(self.point, j):
                self._take(self._negated(j))
        for j in nonlinear:
            if self.kind(j) not in ("wave", "scale"):
                self._wrap(j)
        if sort:
            self.sort_blocks()
        return self.point

    @cached_property
    def amplitudes(self) -> list[int]:
        return self.objective.amplitudes(self.point)

    def _with(self, changes: Mapping[int, float]) -> Floats:
        point = self.point.copy()
        point[list(changes)] = list(changes.values())
        return point

    def _equal(self, trials: Iterator[Floats]) -> list[Floats]:
        """The trial points that fit as well, once the linear parameters have followed."""
        objective = self.objective
        inside = [p for p in trials if objective.bounds.contain(p)]
        if not inside:
            return []
        points, values = projected(objective, np.array(inside))
        values[objective.allows(self.point[None, :]) & ~objective.allows(points)] = np.inf
        slack = 1e-4 * self.unit + 1e-14 * math.sqrt(abs(self.value) * objective.total)
        return list(points[abs(values - self.value) <= slack])

    def _take(self, trials: Iterator[Floats]) -> bool:
        equal = self._equal(trials)
        self.point = equal[0] if equal else self.point
        return bool(equal)

    def _partners(self, j: int) -> list[int]:
        together = {i for block in self.blocks if j in block for i in block}
        return sorted((together or set(self.objective.nonlinear)) - {j})[:12]

    def _negated(self, j: int) -> Iterator[Floats]:
        """A width may change sign alone, a frequency with its phases, and a gap with its origin."""
        point, partners = self.point, self._partners(j)
        yield self._with({j: -point[j]})
        phases = [i for i in partners if self.kind(i) == "phase"]
        others = [[i] for i in partners if point[i] < 0 or self.kind(i) in ("phase", None)]
        for group in [phases, *others]:
            for sign, shift in ((-1, 0.0), (-1, math.pi), (1, math.pi)):
                yield self._with({j: -point[j], **{i: sign * point[i] + shift for i in group}})
        for i in partners:
            if self.kind(i) == "position":
                yield from (self._with({j: -point[j], i: point[i] + s * point[j]}) for s in (1, -1))

    def _wrap(self, j: int) -> None:
        """Bring a phase or a delay within half a period of its origin, with positive amplitudes."""
        origin, waves = 0.0, [i for i in self._partners(j) if self.kind(i) == "wave"]
        if self.kind(j) == "position" and waves:  # near the data it does not follow the frequency
            variable = self.candidates.roles[j].variable
            origin = float(np.clip(0.0, variable.min(), variable.max()))
        origin = origin if np.isnan(self.given[j]) else self.given[j]
        for period in self._periods(j, waves):
            if self._equal(self._with({j: self.point[j] + turns * period}) for turns in (1, -1)):
                shifted = self.point[j] - origin + period * np.arange(4) / 4
                offsets = sorted((math.remainder(shift, period) for shift in shifted), key=abs)
                equal = self._equal(self._with({j: origin + offset}) for offset in offsets)
                self.point = min(equal or [self.point], key=self.negatives)
                return

    def _periods(self, j: int, waves: list[int]) -> Iterator[float]:
        """What the period of a parameter might be."""
        if self.may_repeat and (period := self._sine_period(j)):
            yield period
        if self.kind(j) == "position":
            lengths = [
                1 / self.candidates.roles[i].frequency(self.point[i])
                for i in waves
                if self.point[i]
            ]
            yield from (length * factor for length in lengths for factor in (math.tau, 1.0, 2.0))
        elif waves or self.kind(j) == "phase":
            yield from (math.tau, 360.0, 1.0, 2.0)

    def _sine_period(self, j: int) -> float | None:
        """The period, if the prediction is a constant plus a sine of parameter j.

        With D(h) = f(p + h) - f(p - h), a sine of k p has D(2 h) = 2 cos(k h) D(h). The step h
        begins near the error, and grows until the cosine is far enough from 1 to give k precisely.
        """
        objective, point = self.objective, self.point
        curvature = objective.quadratics(point[None, :]).curvatures[0, j, j]
        step = np.sqrt(max(self.unit, 1e-14 * objective.total) / curvature)
        low, high = objective.bounds.of(j)
        for _ in range(6):
            if not low <= point[j] - 2 * step < point[j] + 2 * step <= high:
                break
            points = [self._with({j: point[j] + times * step}) for times in (-2, -1, 1, 2)]
            residuals = objective.all_residuals(np.array(points))
            near, far = residuals[2] - residuals[1], residuals[3] - residuals[0]
            cosine = (near @ far) / (2 * near @ near)
            miss = np.linalg.norm(far - 2 * cosine * near) / np.linalg.norm(near)
            if not (miss < 1e-4 and -1 < cosine < 1 + 1e-4):
                break
            if (angle := math.acos(min(cosine, 1.0))) > 0.5:
                return float(math.tau * step / angle)
            step /= max(angle, 0.03)
        return None

    def _is_negative(self, point: Floats, j: int) -> bool:
        """Whether a parameter other than a phase lacks the sign of its start, or else is < 0."""
        return (
            bool(point[j] * (1.0 if np.isnan(self.given[j]) else self.given[j]) < 0)
            and self.kind(j) != "phase"
        )

    def negatives(self, point: Floats) -> tuple[int, int]:
        """How many nonlinear parameters and how many amplitudes are negative."""
        objective = self.objective
        linear = [j for j in objective.linear.tolist() if self._is_negative(point, j)]
        sizes = [j for j in objective.nonlinear if self.kind(j) != "position"]
        return (
            sum(self._is_negative(point, j) for j in sizes),
            sum(j in self.amplitudes for j in linear),
        )

    def _lower_alias(self, j: int) -> None:
        """On an even grid, frequencies that differ by the sampling rate fit alike."""
        role, objective = self.candidates.roles[j], self.objective
        step = grid_step(role.variable)
        if step is None or not self.point[j]:
            return
        frequency = role.frequency(self.point[j])
        for rate in (math.tau / step, 1 / step):
            folded = abs(math.remainder(frequency, rate))
            if not 0 < folded < 0.999 * frequency:
                continue
            phases = [i for i in self._partners(j) if self.kind(i) == "phase"]
            starts = np.array(
                [
                    self._with({j: role.value(folded), **{i: self.point[i] + turn for i in phases}})
                    for turn in (0.0, 0.8, 1.6, 2.4)
                ]
            )
            starts = projected(objective, objective.bounds.clip(starts))[0]
            best = descended(objective, starts, 20).best(1)
            if len(best.values) and best.values[0] < self.value + self.unit:
                self.point, self.value = best.points[0], best.values[0]
                return

    def sort_blocks(self, weights: Floats | None = None) -> None:
        """Put components that can be exchanged in the order of their starts, or else rising."""
        pairs = like_pairs(self.blocks)
        for _ in range(len(self.blocks)):
            changed = False
            for a, b in list(pairs):
                if self._are_reversed(a, b, weights):
                    swapped = self._with(dict(zip((*a, *b), self.point[[*b, *a]], strict=True)))
                    if self._take(iter([swapped])):
                        changed = True
                    else:
                        pairs.remove((a, b))
            if not changed:
                return

    def _are_reversed(self, a: Block, b: Block, weights: Floats | None) -> bool:
        """Without starts, the order is that of frequency, position, or the first parameter."""
        point = self.point
        if not np.isnan(self.given[[*a, *b]]).all():
            if weights is None:
                weights = shared_weights(
                    self.objective.quadratics(point[None]).curvatures[0].diagonal()
                )
            if gain := gain_of_swap(point, self.given, weights, a, b):
                return bool(gain > 0)
        kinds = [self.kind(j) for j in a]
        i = next((kinds.index(kind) for kind in ("wave", "position") if kind in kinds), 0)
        by_period = kinds[i] == "wave" and self.candidates.roles[a[i]].power > 0
        return bool((point[a[i]] - point[b[i]]) * (-1 if by_period else 1) > 0)
