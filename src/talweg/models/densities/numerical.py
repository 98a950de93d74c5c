"""A product of Gauss rules in the kernel, for a shape whose variables do not separate."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.histogram_axes import Columns, outer
from talweg.data.inputs import frozen
from talweg.graph.logarithms import Scaled, take_apart
from talweg.models.base import Model
from talweg.models.densities.box import Box
from talweg.models.densities.conditional import Interpolation
from talweg.models.densities.cubature import Mapper, ProductRule, Side, unchanged
from talweg.models.densities.edges import Edges
from talweg.models.densities.normalisation import Integrator
from talweg.models.densities.quadrature import NoIntegralError
from talweg.models.densities.rules import refusal, shape_values
from talweg.models.scope import Numbers, Scope

# The error of an interpolated logarithm: at least this, and so many times that of the rule.
_INTERPOLATION_ERROR, _NOISE, _SLACK = 1e-8, 10, 30
# Choices: the nodes that are held at once where each event needs an integral of its own, and the
# events for which that rule is made.
_BLOCK, _TYPICAL = 2**17, 64
# Choices, as shares of the whole. The second is for bins that hold no data, as in a plot.
_ASIMOV_ERROR, _ROUGH_ERROR = 1e-6, 5e-6


def first_sides(box: Box, edges: Edges) -> dict[str, Side]:
    """The panels along each observable while nothing is known of the shape."""
    sides = {}
    for name, domain in box.domains.items():
        ends, seeds = domain.edges, domain.seeds
        if name in edges.breaks:
            ends = edges.breaks[name].segments.edges_in_t
            seeds = np.arange(len(domain.floors) * (edges.breaks[name].segments.count + 1) + 1.0)
        side = Side.first(ends, seeds, domain.skipped, domain.floors < 1, len(box.domains))
        sides[name] = replace(side, cuts=np.union1d(ends, seeds)) if name in edges.breaks else side
    return sides


@dataclass(frozen=True)
class _Rule:
    """A product rule for one shape: chosen on numbers at some values, and checked at others."""

    model: Model
    edges: Edges
    sample: Columns
    product: ProductRule
    interpolation: Interpolation | None
    slack: float = 0.0

    def _at(self, values: Floats) -> tuple[Any, Mapper]:
        integrand = partial(shape_values, self.model, values=values, needed=lambda _: False)
        mapper = partial(self.edges.mapped, values, np.asarray) if self.edges.breaks else unchanged
        return integrand, mapper

    def _rough(self, logs: Floats, slack: float = 1.0) -> list[str]:
        tolerance = slack * max(_INTERPOLATION_ERROR, _NOISE * self.product.tolerance)
        return self.interpolation.rough(logs, tolerance) if self.interpolation else []

    def with_interpolation(self, interpolation: Interpolation, given: Columns) -> _Rule:
        """If that has too many terms, the rule is for typical events and serves each in turn."""
        if interpolation.is_affordable:
            product = replace(self.product, rows=interpolation.rows)
            return replace(self, product=product, interpolation=interpolation)
        orders = [np.argsort(given[name]) for name in interpolation.bases]
        picked = np.unique([o[np.linspace(0, len(o) - 1, _TYPICAL).astype(int)] for o in orders])
        rows = {name: given[name][picked] for name in interpolation.bases}
        return replace(self, product=replace(self.product, rows=rows), interpolation=None)

    @np.errstate(all="ignore")
    def refined(self, values: Floats, given: Columns) -> _Rule:
        try:
            product, slack = self.product.refined(*self._at(values), self.sample)
        except NoIntegralError as problem:
            raise refusal(self.model, values, *problem.args) from None
        rule = replace(self, product=product, slack=slack)
        if rule.interpolation and (rough := rule._rough(product.log_wholes(*self._at(values)))):
            finer = rule.with_interpolation(rule.interpolation.refined(rough), given)
            return finer.refined(values, given)
        return rule

    @np.errstate(all="ignore")
    def holds(self, named: Mapping[str, float]) -> bool:
        """Whether it integrates the shape precisely at these values."""
        integrand, mapper = self._at(self.model.vector(named))
        try:
            found = self.product.measure(integrand, mapper)
        except NoIntegralError:
            return False
        slack = self.slack or _SLACK * self.product.tolerance
        is_precise = self.product.holds(found, integrand, self.sample, slack)
        return is_precise and not self._rough(found.log_wholes, _SLACK)

    @np.errstate(all="ignore")
    def at_each(self, given: Columns, values: Numbers) -> Floats:
        """The logarithm of the integral for each event, a block at a time."""
        step, logs = _BLOCK * self.product.count // self.product.size + 1, []
        for first in range(0, len(next(iter(given.values()))), step):
            rows = {name: given[name][first : first + step] for name in self.product.rows}
            block = replace(self.product, rows=rows)
            logs.append(block.log_wholes(*self._at(np.array(values, float))))
        return np.concatenate(logs)


def weighted_nodes(
    box: Box, rows: Columns, density: Callable[[Columns], Floats]
) -> tuple[Columns, Floats] | None:
    """Points for each of the given rows, and the integral of a density around each, if a rule of a
    modest size can be found.
    """
    rule = ProductRule(first_sides(box, Edges({}, False)), rows, _ASIMOV_ERROR)
    try:
        with np.errstate(all="ignore"):
            rule, _ = rule.refined(lambda x: (density(x), None), unchanged, box.sample)
    except NoIntegralError:
        return None
    points, weights, _ = rule.nodes()
    return points, (weights * density(points)).reshape(rule.count, -1)


class Cubature(Integrator):
    """The integrals of a shape over several observables, or for each value of what is given."""

    def __init__(self, scope: Scope, model: Model, box: Box) -> None:
        super().__init__(scope, model, box)
        self.rule = rule = self._chosen()
        self.checks = (rule.holds,)
        self.is_for_each = bool(model.given) and not (box.places or rule.interpolation)
        if self.is_for_each:
            return
        graph, (points, weights, _) = scope.graph, rule.product.nodes()
        self.axis = axis = graph.new_axis(len(weights))
        first = len(graph.entries)

        def column(rows: Floats) -> Any:
            return graph.column(frozen(rows), axis)

        if rule.edges.are_moving:
            x, slope = rule.edges.mapped(scope.arguments(model), column, points)
            heights = model.function(x, *scope.arguments(model)) * slope
        else:
            with np.errstate(all="ignore"):
                x, slope = rule.edges.mapped(np.zeros(len(model.names)), np.asarray, points)
            weights = weights * slope
            heights = scope.apply(model, {name: frozen(rows) for name, rows in x.items()}, axis)
        values = take_apart(heights)
        self.shift = None if values.exponent is None else graph.largest(values.exponent)
        self.weighted = values.times(Scaled(column(weights), None)).relative_to(self.shift)
        scope.constants.update(range(first, len(graph.entries)))

    def _chosen(self) -> _Rule:
        """A rule that keeps the scope's earlier cuts, and is precise at its values."""
        scope, model, box = self.scope, self.model, self.domain
        edges, levels = Edges.of(model, box, scope.near), {n: box.levels[n] for n in model.given}
        sides, interpolation = first_sides(box, edges), Interpolation.first(levels)
        for name, kept in zip(sides, scope.earlier_cuts[len(scope.cuts) :], strict=False):
            own = sides[name].cuts
            sides[name] = replace(sides[name], cuts=np.union1d(own, kept.clip(own[0], own[-1])))
        is_rough = bool(box.places) and not any((d.floors < 1).any() for d in box.domains.values())
        rule = _Rule(
            model, edges, box.sample, ProductRule(sides, levels, _ROUGH_ERROR * is_rough), None
        )
        if levels and not box.places:
            rule = rule.with_interpolation(interpolation, box.given)
        if model.is_known(scope.near):
            rule = rule.refined(model.vector(scope.near), box.given)
        scope.cuts.extend(side.cuts[np.isfinite(side.cuts)] for side in rule.product.sides.values())
        return rule

    def whole(self) -> Scaled:
        scope, model, box = self.scope, self.model, self.domain
        graph, product = scope.graph, self.rule.product
        if self.is_for_each:
            logs = partial(self.rule.at_each, box.given)
            return Scaled(None, scope.opaque_column(model, logs, box.axis, scope.arguments(model)))
        inside = outer(
            np.ones(len(each.floors)) if each.outside is None else ~each.outside
            for each in box.domains.values()
        )
        weighted, cells = self.weighted, product.cells()
        if not (is_inside := inside[cells % len(inside)]).all():
            weighted = weighted * graph.column(frozen(is_inside), self.axis)
        if not model.given:
            return Scaled(graph.total(weighted, self.axis), self.shift)
        rows = graph.column(frozen(1.0 * (cells // len(inside))), self.axis)
        wholes = Scaled(graph.scatter(weighted, rows, graph.new_axis(product.count)), self.shift)
        if self.rule.interpolation is None:
            return box.only(()).in_rows(wholes, box.axis, model.given)  # type: ignore[no-any-return]
        given = {name: scope.parameters[name] for name in model.given}
        return Scaled(None, self.rule.interpolation.at(wholes.log(), given))

    def by_bin(self, axis: int) -> Scaled:
        graph, product = self.scope.graph, self.rule.product
        count = product.count * math.prod(len(side.filled) for side in product.sides.values())
        cells = graph.column(frozen(1.0 * product.cells()), self.axis)
        own = Scaled(graph.scatter(self.weighted, cells, graph.new_axis(count)), self.shift)
        return self.domain.in_rows(own, axis, self.model.given)  # type: ignore[no-any-return]

    @property
    def has_breakpoints(self) -> bool:
        return self.rule.edges.are_moving

    def has_moving_kink(self, alone: bool) -> bool:
        """Judged along each observable, through the middle of the data."""
        scope = copy.copy(self.scope)
        scope.near = {**scope.near, **{n: np.median(x) for n, x in self.domain.probes().items()}}
        for name, breaks in self.rule.edges.breaks.items() if self.has_breakpoints else ():
            along = Integrator(scope, breaks.shape, self.domain.domains[name])
            along.breakpoints = breaks.solved
            if along.has_moving_kink(alone):
                return True
        return False
