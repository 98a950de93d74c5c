"""Products of Gauss rules, refined along each axis until they integrate a shape over each bin."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.polynomial.legendre import Legendre, leggauss

from talweg.arrays import Flags, Floats, Integers
from talweg.data.histogram_axes import Columns, outer
from talweg.models.densities.quadrature import NoIntegralError

Integrand = Callable[[Columns], tuple[Floats, Floats | None]]
"""Gives a factor and an exponent at some points, the value being factor * exp(exponent)."""

# Choices for 1 to 4 dimensions: the nodes along an axis at first, and the error of a panel as a
# share of the whole. A rule may become `_SLACK` times worse before it is replaced.
_FIRST_NODES = (64, 48, 24, 16)
_TOLERANCES, _SLACK = (1e-10, 1e-9, 3e-8, 3e-7), 30
# The error that is accepted when a rule can grow no more. It moves a result by about its product
# with sqrt(events) standard deviations.
_WORST_ERROR = 1e-5
MOST_NODES = 3_000_000
_HIGHEST_ORDER, _MOST_ROUNDS = 8, 60
# A filled bin is judged against so many times its own integral, within these shares of the whole.
_OWN, _LEAST, _MOST = 1e3, 1e-6, 1.0


@cache
def unit_rule(order: int, is_check: bool = False) -> tuple[Floats, Floats]:
    """Gauss's points and weights on [0, 1], or those of Lobatto's rule that is two degrees better.

    That has points at the ends, where it sees an edge that Gauss's would miss.
    """
    points, weights = leggauss(order)
    if is_check:
        basis = Legendre.basis(order + 1)
        points = np.concatenate([[-1.0], basis.deriv().roots().real, [1.0]])
        weights = 2 / ((order + 1) * (order + 2) * basis(points) ** 2)
        points[[0, -1]] *= 1 - 1e-12
    return (points + 1) / 2, weights / 2


@dataclass(frozen=True)
class Side:
    """The panels along one axis. An endless one is the image of [0, 1) under u / (1 - u)."""

    edges: Floats
    cuts: Floats
    order: int
    skipped: Flags
    filled: Flags
    """The bins whose integrals must be precise even if they are small."""

    @classmethod
    def first(
        cls, edges: Floats, seeds: Floats, skipped: Any, filled: Flags, dimensions: int
    ) -> Side:
        nodes = _FIRST_NODES[dimensions - 1]
        fewest, cuts = nodes // _HIGHEST_ORDER, edges
        if len(edges) <= fewest:
            inner = np.quantile(seeds, np.arange(1, fewest) / fewest)
            cuts = np.union1d(edges, inner[(edges[0] < inner) & (inner < edges[-1])])
        order = min(max(math.ceil(nodes / (len(cuts) - 1)), 2), _HIGHEST_ORDER)
        return cls(
            edges, cuts, order, np.zeros(len(filled), bool) if skipped is None else skipped, filled
        )

    @cached_property
    def _bins(self) -> Integers:
        return np.searchsorted(self.edges, self.cuts[:-1], "right") - 1

    @cached_property
    def bins(self) -> Integers:
        """The bin of each panel that is not skipped."""
        return self._bins[~self.skipped[self._bins]]

    @cached_property
    def ends(self) -> Floats:
        """Of those panels, shape (2, panels, 1)."""
        return np.array([self.cuts[:-1], self.cuts[1:]])[:, ~self.skipped[self._bins], None]

    def _mapped(self, u: Floats) -> tuple[Floats, Floats]:
        """x and dx/du, shape (panels, len(u))."""
        (low, high), finite = self.ends, self.cuts[np.isfinite(self.cuts)]
        reach = float(np.ptp(finite)) or abs(finite[0]) or 1.0
        with np.errstate(invalid="ignore"):
            x, slope = low + (high - low) * u, (high - low) + 0 * u
        if np.isinf(low[0]):
            x[0], slope[0] = high[0] - reach * (1 - u) / u, reach / u**2
        if np.isinf(high[-1]):
            x[-1], slope[-1] = low[-1] + reach * u / (1 - u), reach / (1 - u) ** 2
        return x, slope

    def nodes(self, is_check: bool = False) -> tuple[Floats, Floats]:
        """Points and weights, shape (panels, points in each)."""
        points, weights = unit_rule(self.order, is_check)
        x, slope = self._mapped(points)
        return x, slope * weights

    def refined(self, rough: Flags) -> Side:
        """With a higher order if many panels are rough, and otherwise with those halved."""
        if self.order < _HIGHEST_ORDER and rough.mean() > 0.3:
            return replace(self, order=min(self.order + 1 + self.order // 4, _HIGHEST_ORDER))
        middles = self._mapped(np.array([0.5]))[0][rough, 0]
        return replace(self, cuts=np.union1d(self.cuts, middles))


class Measured(NamedTuple):
    """What a rule gives, and how good that is."""

    log_wholes: Floats
    """For each row of the given variables."""
    errors: list[Floats]
    """For each panel of each side."""
    highest: float
    """The logarithm of the greatest value of the shape."""


Mapper = Callable[[dict[str, Any]], tuple[dict[str, Any], Any]]
"""A change of variables. It gives the shape's own, and the determinant of its Jacobian."""


def unchanged(points: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    return points, 1.0


@dataclass(frozen=True)
class ProductRule:
    """The product of a rule along each observable, once for each row of the given variables."""

    sides: Mapping[str, Side]
    rows: Columns
    own_tolerance: float = 0.0

    @property
    def count(self) -> int:
        """Of the rows."""
        return max(map(len, self.rows.values()), default=1)

    @property
    def size(self) -> int:
        return self.count * math.prod(len(side.bins) * side.order for side in self.sides.values())

    @property
    def tolerance(self) -> float:
        return self.own_tolerance or _TOLERANCES[len(self.sides) - 1]

    def nodes(self, checked: str | None = None) -> tuple[dict[str, Floats], Floats, list[int]]:
        """Flat points and weights, and their shape (rows, panels, points, panels, points, ...)."""
        rules = [side.nodes(name == checked) for name, side in self.sides.items()]
        along: list[Any] = [np.arange(self.count), *(x for x, _ in rules)]
        rows, *grids = np.meshgrid(*along, indexing="ij")
        points = {name: grid.ravel() for name, grid in zip(self.sides, grids, strict=True)}
        points |= {name: values[rows.ravel()] for name, values in self.rows.items()}
        weights = outer([np.ones(self.count), *(weights.ravel() for _, weights in rules)])
        return points, weights, [self.count, *(n for x, _ in rules for n in x.shape)]

    def cells(self) -> Integers:
        """The flat bin of each node, with the rows first."""
        sides = self.sides.values()
        places = np.ix_(np.arange(self.count), *(np.repeat(s.bins, s.order) for s in sides))
        return np.ravel_multi_index(places, (self.count, *(len(s.filled) for s in sides))).ravel()

    def _by_panel(
        self, integrand: Integrand, mapper: Mapper, checked: str | None, shift: Any = None
    ) -> tuple[Floats, Any, float]:
        """Integrals (rows, panels, ...) over exp(shift), that shift, and the log of the peak."""
        points, weights, shape = self.nodes(checked)
        points, slope = mapper(points)
        factor, exponent = integrand(points)
        exponent = np.zeros(1) if exponent is None else exponent.reshape(self.count, -1)
        shift = exponent.max(axis=-1, keepdims=True) if shift is None else shift
        heights = factor.reshape(self.count, -1) * np.exp(np.minimum(exponent - shift, 700))
        values = heights.ravel() * (weights * slope)
        if not math.isfinite(values.sum()):
            bad = ~np.isfinite(values)
            if checked is None:
                place = ", ".join(f"{name} = {x[bad][0]:g}" for name, x in points.items())
                raise NoIntegralError(f"is {heights.ravel()[bad][0]:g} at {place}")
            values[bad] = 0.0  # Lobatto's points can lie on a pole
        labels = list(range(len(shape)))
        table = np.einsum(values.reshape(shape), labels, [0, *labels[1::2]])
        return table, shift, float(np.max(np.log(abs(heights).max(axis=1)) + np.ravel(shift)))

    def _by_bin(self, table: Floats, but: str | None = None) -> Floats:
        for axis, (name, side) in enumerate(self.sides.items(), 1):
            if name != but:
                table = np.add.reduceat(table, np.unique(side.bins, True)[1], axis)
        return table

    def log_wholes(self, integrand: Integrand, mapper: Mapper = unchanged) -> Floats:
        table, shift, _ = self._by_panel(integrand, mapper, None)
        return np.log(table.reshape(self.count, -1).sum(axis=1)) + np.ravel(shift)

    def measure(self, integrand: Integrand, mapper: Mapper) -> Measured:
        """Apply the rule, and along each axis in turn a better one."""
        table, shift, highest = self._by_panel(integrand, mapper, None)
        axes, sides = tuple(range(1, table.ndim)), self.sides.values()
        wholes = abs(table).sum(axis=axes, keepdims=True) + 1e-300
        shares = abs(self._by_bin(table)) / wholes
        filled = outer(side.filled[np.unique(side.bins)] for side in sides).reshape(
            shares.shape[1:]
        )
        yardsticks = wholes * np.where(filled, np.clip(_OWN * shares, _LEAST, _MOST), 1.0)
        errors = []
        for axis, (name, side) in enumerate(self.sides.items(), 1):
            changes = self._by_bin(self._by_panel(integrand, mapper, name, shift)[0] - table, name)
            changes = abs(changes) / yardsticks.take(np.unique(side.bins, False, True)[1], axis)
            errors.append(changes.sum(axis=tuple({*axes} - {axis})).max(axis=0))
        return Measured(np.log(table.sum(axis=axes)) + np.ravel(shift), errors, highest)

    def refined(
        self, integrand: Integrand, mapper: Mapper, sample: Columns
    ) -> tuple[ProductRule, float]:
        """A rule that is precise, and the error that it may come to have."""
        rule, peak = self, _Peak.among(sample, integrand)
        for _ in range(_MOST_ROUNDS):
            found = rule.measure(integrand, mapper)
            rough = [errors > self.tolerance for errors in found.errors]
            if is_missed := peak.is_missed(found):
                rough = peak.panels(rule.sides, mapper is unchanged)
            worst = math.inf if is_missed else max(errors.max() for errors in found.errors)
            pairs = zip(rule.sides.items(), rough, strict=True)
            finer = replace(rule, sides={name: side.refined(own) for (name, side), own in pairs})
            if worst <= self.tolerance or finer.size > MOST_NODES:
                break
            rule = finer
        else:
            worst = math.inf
        if not worst <= _WORST_ERROR:
            name = list(self.sides)[int(np.argmax([errors.max() for errors in found.errors]))]
            raise NoIntegralError(
                f"cannot be integrated along {name} with {MOST_NODES:,} points, as it has no "
                "finite integral, a narrow ridge, or an edge that its graph does not show"
            )
        return rule, max(_SLACK * self.tolerance, 3 * worst)

    def holds(self, found: Measured, integrand: Integrand, sample: Columns, slack: float) -> bool:
        is_precise = all((errors <= slack).all() for errors in found.errors)
        return is_precise and not _Peak.among(sample, integrand).is_missed(found)


class _Peak(NamedTuple):
    """The highest of a shape's values at some data."""

    log_height: float
    place: Mapping[str, float]

    @classmethod
    def among(cls, sample: Columns, integrand: Integrand) -> _Peak:
        if not len(next(iter(sample.values()), ())):
            return cls(-math.inf, {})
        factor, exponent = integrand(sample)
        logs = np.log(abs(factor)) + (0.0 if exponent is None else exponent)
        row = int(np.argmax(logs := np.where(np.isfinite(logs), logs, -np.inf)))
        return cls(logs[row], {name: values[row] for name, values in sample.items()})

    def is_missed(self, found: Measured) -> bool:
        return self.log_height > found.highest + math.log(3)

    def panels(self, sides: Mapping[str, Side], is_in_x: bool) -> list[Flags]:
        """Along each side, those in which it may lie."""
        return [
            (
                (side.ends[0] <= self.place[name]) & (self.place[name] <= side.ends[1])
                | (not is_in_x)
            )[:, 0]
            for name, side in sides.items()
        ]
