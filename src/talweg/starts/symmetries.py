"""Among minima that are the same fit, choose the one that a person would write.

No symmetry is assumed. Each rewriting is tried, and kept only if the value stays as it is.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.starts.features import grid_step
from talweg.starts.periods import sine_period
from talweg.starts.population import polished, projected
from talweg.starts.proposals import Proposals
from talweg.starts.structure import Block, may_repeat

_TURN = 2 * math.pi
_MOST_TWINS = 5  # a choice


def preferred(proposals: Proposals, twins: Sequence[Floats], given: Mapping[int, float]) -> Floats:
    """The most natural way to write a fit, from some points that all are that fit."""
    by_signs = {np.signbit(point).tobytes(): point for point in reversed(twins[1:])}
    ways = []
    for point in [twins[0], *by_signs.values()][:_MOST_TWINS]:
        rewriter = _Rewriter(proposals, point, given)
        point = rewriter.rewritten()
        ways.append((rewriter.oddity(point), point))
        if not any(ways[-1][0]):
            break
    return min(ways, key=lambda way: way[0])[1]


def rival(
    proposals: Proposals, twins: Sequence[Floats], chosen: Floats, given: Mapping[int, float]
) -> Floats | None:
    """As natural a way to write the same fit, in which the linear parameters have other sizes.

    Exchanging the two rates of a decay chain gives one. That is no matter of labels or signs.
    """
    linear = proposals.objective.linear

    def differs(point: Floats) -> bool:
        ours, theirs = np.sort(abs(chosen[linear])), np.sort(abs(point[linear]))
        return bool((abs(ours - theirs) > 0.05 * (ours + theirs)).any())

    for point in itertools.islice(filter(differs, twins), 2):
        rewriter = _Rewriter(proposals, point, given)
        point = rewriter.rewritten(sort=False)
        if differs(point) and sum(rewriter.oddity(point)) <= sum(rewriter.oddity(chosen)):
            return point
    return None


def in_order(
    proposals: Proposals, point: Floats, given: Mapping[int, float], weights: Floats
) -> Floats:
    """The fit with its pieces nearest to some given values: ``point`` itself if they are."""
    rewriter = _Rewriter(proposals, point, given)
    rewriter.sort_blocks(weights)
    return rewriter.point


def like_pairs(blocks: Sequence[Block]) -> list[tuple[Block, Block]]:
    """The blocks that have as many parameters and share none, the largest first."""
    pairs = itertools.combinations(sorted(blocks, key=lambda block: -len(block)), 2)
    return [(a, b) for a, b in pairs if len(a) == len(b) and not set(a) & set(b)]


def gain_of_swap(
    point: Floats, given: Mapping[int, float], weights: Floats, a: Block, b: Block
) -> float:
    """How much nearer to the given values two pieces come by being exchanged.

    ``weights[i, j]`` is that of the squared distance from ``given[i]``, where parameters i and j
    are compared. If it is symmetric, the order of the given values decides.
    """
    return sum(
        weights[i, j] * (point[i] - point[j]) * (point[i] + point[j] - 2 * given[i])
        for i, j in (*zip(a, b, strict=True), *zip(b, a, strict=True))
        if i in given and given[i] != given.get(j)
    )


def shared_weights(curvatures: Floats) -> Floats:
    """Distances in errors: positions decide between distant peaks, and widths in one place."""
    return np.add.outer(abs(curvatures), abs(curvatures))


class _Rewriter:
    """Rewrites one point. Where the user gave starts, they decide which piece is which."""

    def __init__(self, proposals: Proposals, point: Floats, given: Mapping[int, float]) -> None:
        self.objective, self.roles, self.given = proposals.objective, proposals.roles, given
        self.blocks, self.point = proposals.blocks, point
        self.may_repeat = may_repeat(self.objective.problem)
        self.value = projected(self.objective, point[None, :])[1][0]
        self.unit = float(self.objective.unit(self.value))

    def rewritten(self, sort: bool = True) -> Floats:
        nonlinear = self.objective.nonlinear
        for j in nonlinear:
            if self._kind(j) == "wave":
                self._lower_alias(j)
        for j in nonlinear:
            if self._is_negative(self.point, j):
                self._take(self._mirrored(j))
        for j in nonlinear:
            if self._kind(j) not in ("wave", "scale"):
                self._wrap(j)
        if sort:
            self.sort_blocks()
        return self.point

    @cached_property
    def amplitudes(self) -> list[int]:
        return self.objective.amplitudes(self.point)

    def _kind(self, j: int) -> str | None:
        return self.roles[j].kind if j in self.roles else None

    def _with(self, changes: Mapping[int, float]) -> Floats:
        point = self.point.copy()
        point[list(changes)] = list(changes.values())
        return point

    def _equal(self, candidates: Iterator[Floats]) -> list[Floats]:
        """Those that fit as well, once the linear parameters have followed."""
        objective = self.objective
        inside = [p for p in candidates if ((objective.lower <= p) & (p <= objective.upper)).all()]
        if not inside:
            return []
        points, values = projected(objective, np.array(inside))
        values[objective.allows(self.point[None, :]) & ~objective.allows(points)] = np.inf
        slack = 1e-4 * self.unit + 1e-14 * math.sqrt(abs(self.value) * objective.total)
        return list(points[abs(values - self.value) <= slack])

    def _take(self, candidates: Iterator[Floats]) -> bool:
        equal = self._equal(candidates)
        self.point = equal[0] if equal else self.point
        return bool(equal)

    def _partners(self, j: int) -> list[int]:
        together = {i for block in self.blocks if j in block for i in block}
        return sorted((together or set(self.objective.nonlinear)) - {j})[:12]

    def _mirrored(self, j: int) -> Iterator[Floats]:
        """A width may change sign alone, a frequency with its phases, and a gap with its origin."""
        point, partners = self.point, self._partners(j)
        yield self._with({j: -point[j]})
        phases = [i for i in partners if self._kind(i) == "phase"]
        others = [[i] for i in partners if point[i] < 0 or self._kind(i) in ("phase", None)]
        for group in [phases, *others]:
            for sign, shift in ((-1, 0.0), (-1, math.pi), (1, math.pi)):
                yield self._with({j: -point[j], **{i: sign * point[i] + shift for i in group}})
        for i in partners:
            if self._kind(i) == "position":
                yield from (self._with({j: -point[j], i: point[i] + s * point[j]}) for s in (1, -1))

    def _wrap(self, j: int) -> None:
        """Bring a phase or a delay within half a period of its origin, with positive amplitudes."""
        origin, waves = 0.0, [i for i in self._partners(j) if self._kind(i) == "wave"]
        if self._kind(j) == "position" and waves:  # near the data it does not follow the frequency
            variable = self.roles[j].variable
            origin = float(np.clip(0.0, variable.min(), variable.max()))
        origin = self.given.get(j, origin)
        for period in self._periods(j, waves):
            if self._equal(self._with({j: self.point[j] + turns * period}) for turns in (1, -1)):
                shifted = self.point[j] - origin + period * np.arange(4) / 4
                offsets = sorted((math.remainder(shift, period) for shift in shifted), key=abs)
                equal = self._equal(self._with({j: origin + offset}) for offset in offsets)
                self.point = min(equal or [self.point], key=self.oddity)
                return

    def _periods(self, j: int, waves: list[int]) -> Iterator[float]:
        """What the period of a parameter might be."""
        if self.may_repeat and (period := sine_period(self.objective, self.point, j, self.unit)):
            yield period
        if self._kind(j) == "position":
            lengths = [
                abs(self.point[i]) ** (1 / self.roles[i].power) for i in waves if self.point[i]
            ]
            yield from (length * factor for length in lengths for factor in (_TURN, 1.0, 2.0))
        elif waves or self._kind(j) == "phase":
            yield from (_TURN, 360.0, 1.0, 2.0)

    def _is_negative(self, point: Floats, j: int) -> bool:
        """Of the other sign than its start, or else below zero, which a phase may be."""
        return bool(point[j] * self.given.get(j, 1.0) < 0) and self._kind(j) != "phase"

    def oddity(self, point: Floats) -> tuple[int, int]:
        """How many nonlinear parameters and how many amplitudes are negative."""
        objective = self.objective
        linear = [j for j in objective.linear.tolist() if self._is_negative(point, j)]
        sizes = [j for j in objective.nonlinear if self._kind(j) != "position"]
        return (
            sum(self._is_negative(point, j) for j in sizes),
            sum(j in self.amplitudes for j in linear),
        )

    def _lower_alias(self, j: int) -> None:
        """On an even grid, frequencies that differ by the sampling rate fit alike."""
        role, objective = self.roles[j], self.objective
        step = grid_step(role.variable)
        if step is None or not self.point[j]:
            return
        frequency = abs(self.point[j]) ** (-1 / role.power)
        for rate in (_TURN / step, 1 / step):
            folded = abs(math.remainder(frequency, rate))
            if not 0 < folded < 0.999 * frequency:
                continue
            phases = [i for i in self._partners(j) if self._kind(i) == "phase"]
            starts = np.array(
                [
                    self._with(
                        {j: folded**-role.power, **{i: self.point[i] + turn for i in phases}}
                    )
                    for turn in (0.0, 0.8, 1.6, 2.4)
                ]
            )
            starts = projected(objective, np.clip(starts, objective.lower, objective.upper))[0]
            best = polished(objective, starts, 20).best(1)
            if len(best.values) and best.values[0] < self.value + self.unit:
                self.point, self.value = best.points[0], best.values[0]
                return

    def sort_blocks(self, weights: Floats | None = None) -> None:
        """Put pieces that can be exchanged in the order of their starts, or else rising."""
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
        if self.given.keys() & {*a, *b}:
            if weights is None:
                weights = shared_weights(
                    self.objective.survey(point[None]).curvatures[0].diagonal()
                )
            if gain := gain_of_swap(point, self.given, weights, a, b):
                return gain > 0
        kinds = [self._kind(j) for j in a]
        i = next((kinds.index(kind) for kind in ("wave", "position") if kind in kinds), 0)
        by_period = kinds[i] == "wave" and self.roles[a[i]].power > 0
        return bool((point[a[i]] - point[b[i]]) * (-1 if by_period else 1) > 0)
