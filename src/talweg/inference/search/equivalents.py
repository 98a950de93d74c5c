"""Among minima that are the same fit, choose the one that a person would write.

No symmetry is assumed. Each rewriting is tried, and kept only if the value stays as it is.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from talweg.arrays import Floats
from talweg.inference.search.clues import grid_step
from talweg.inference.search.population import polished, projected
from talweg.inference.search.proposals import Proposals
from talweg.inference.search.structure import Block

_TURN = 2 * math.pi


class Rewriter:
    """Rewrites one point. Where the user gave starts, they decide which piece is which."""

    def __init__(self, proposals: Proposals, point: Floats, given: Mapping[int, float]) -> None:
        self.terrain, self.roles, self.given = proposals.terrain, proposals.roles, given
        self.blocks, self.point = proposals.blocks, point
        self.value = projected(self.terrain, point[None, :])[1][0]
        self.unit = float(self.terrain.unit(self.value))

    def preferred(self) -> Floats:
        nonlinear = self.terrain.nonlinear
        for j in nonlinear:
            if self._kind(j) == "wave":
                self._lower_alias(j)
        for j in nonlinear:
            if self.point[j] * self.given.get(j, 1.0) < 0 and self._kind(j) not in (
                "phase",
                "position",
            ):
                self._take(self._mirrored(j))
        for j in nonlinear:
            if self._kind(j) not in ("wave", "scale"):
                self._wrap(j)
        self._sort_blocks()
        return self.point

    def _kind(self, j: int) -> str | None:
        return self.roles[j].kind if j in self.roles else None

    def _with(self, changes: Mapping[int, float]) -> Floats:
        point = self.point.copy()
        point[list(changes)] = list(changes.values())
        return point

    def _equal(self, candidates: Iterator[Floats]) -> list[Floats]:
        """Those that fit as well, once the linear parameters have followed."""
        terrain = self.terrain
        inside = [p for p in candidates if ((terrain.lower <= p) & (p <= terrain.upper)).all()]
        if not inside:
            return []
        points, values = projected(terrain, np.array(inside))
        slack = 1e-4 * self.unit + 1e-14 * math.sqrt(abs(self.value) * terrain.total)
        return list(points[abs(values - self.value) <= slack])

    def _take(self, candidates: Iterator[Floats]) -> bool:
        equal = self._equal(candidates)
        self.point = equal[0] if equal else self.point
        return bool(equal)

    def _partners(self, j: int) -> list[int]:
        together = {i for block in self.blocks if j in block for i in block}
        return sorted((together or set(self.terrain.nonlinear)) - {j})[:12]

    def _mirrored(self, j: int) -> Iterator[Floats]:
        """A width may change sign alone, and a frequency together with its phase."""
        yield self._with({j: -self.point[j]})
        for i in self._partners(j):
            if self.point[i] < 0 or self._kind(i) in ("phase", None):
                yield self._with({j: -self.point[j], i: -self.point[i]})
                yield self._with({j: -self.point[j], i: math.pi - self.point[i]})

    def _wrap(self, j: int) -> None:
        """Bring a phase or a delay within half a period of its origin, with a positive amplitude."""
        waves = [i for i in self._partners(j) if self._kind(i) == "wave" and self.point[i]]
        if not waves and self._kind(j) != "phase":
            return
        origin, periods = 0.0, [_TURN, 360.0, 1.0, 2.0]
        if self._kind(j) == "position":
            variable = self.roles[j].variable
            origin = float(np.clip(0.0, variable.min(), variable.max()))
            lengths = [abs(self.point[i]) ** (1 / self.roles[i].power) for i in waves]
            periods = [length * factor for length in lengths for factor in (_TURN, 1.0, 2.0)]
        origin = self.given.get(j, origin)
        for period in periods:
            if self._equal(self._with({j: self.point[j] + turns * period}) for turns in (1, -1)):
                shifted = [self.point[j] - origin + half for half in (0.0, period / 2)]
                places = [origin + math.remainder(shift, period) for shift in shifted]
                equal = self._equal(
                    self._with({j: place})
                    for place in sorted(places, key=lambda place: abs(place - origin))
                )
                self.point = min(equal or [self.point], key=self._negative_amplitudes)
                return

    def _negative_amplitudes(self, point: Floats) -> int:
        return sum(point[j] * self.given.get(j, 1.0) < 0 for j in self.terrain.linear.tolist())

    def _lower_alias(self, j: int) -> None:
        """On an even grid, frequencies that differ by the sampling rate fit alike."""
        role, terrain = self.roles[j], self.terrain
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
            starts = projected(terrain, np.clip(starts, terrain.lower, terrain.upper))[0]
            best = polished(terrain, starts, 20).best(1)
            if len(best.values) and best.values[0] < self.value + self.unit:
                self.point, self.value = best.points[0], best.values[0]
                return

    def _sort_blocks(self) -> None:
        """Put pieces that can be exchanged in rising order of position, frequency or value."""
        pairs = [
            (a, b)
            for a, b in itertools.combinations(self.blocks, 2)
            if len(a) == len(b) and not set(a) & set(b)
        ]
        pairs.sort(key=lambda pair: -len(pair[0]))
        for _ in range(len(self.blocks)):
            changed = False
            for a, b in list(pairs):
                swapped = self._with(dict(zip((*a, *b), self.point[[*b, *a]], strict=True)))
                if self._disorder(swapped, a, b) < self._disorder(self.point, a, b):
                    if self._take(iter([swapped])):
                        changed = True
                    else:
                        pairs.remove((a, b))
            if not changed:
                return

    def _disorder(self, point: Floats, a: Block, b: Block) -> tuple[float, float]:
        telling = [i for i, j in enumerate(a) if self._kind(j) in ("position", "wave")]
        telling.sort(key=lambda i: self._kind(a[i]) != "wave")
        places = [*telling, *range(len(a))]
        for i in places:
            if named := [j for j in (a[i], b[i]) if j in self.given]:
                away = sum((point[j] - self.given[j]) ** 2 for j in named)
                break
        else:
            away = 0.0
        first, second = a[places[0]], b[places[0]]
        by_period = self._kind(first) == "wave" and self.roles[first].power > 0
        return away, (point[first] - point[second]) * (-1 if by_period else 1)
