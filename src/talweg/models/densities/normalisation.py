"""The integrals of one shape over a range and over bins, as nodes with exact derivatives."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import frozen
from talweg.errors import InputError
from talweg.graph.breakpoints import copied
from talweg.graph.logarithms import Scaled, scaled_sum, take_apart
from talweg.models.base import Model
from talweg.models.densities.breakpoints import KINK, Located, Solved
from talweg.models.densities.combinations import Combination, combination
from talweg.models.densities.quadrature import ORDER, Panels
from talweg.models.densities.rules import AdaptiveRule, Domain, FixedRule, shape_values
from talweg.models.scope import Scope

Check = Callable[[Mapping[str, float]], bool]

type Choice = Callable[[Scope, Model, Any], Integrator]
"""Makes the integrator of a shape on a `Domain`, or on a `Box` for several variables."""


class Integrator:
    """A shape on a graph, with its integrals."""

    checks: tuple[Check, ...] = ()
    """Each says whether a quadrature rule, chosen at the scope's values, is precise at others."""
    breakpoints: Callable[[Floats], Floats] | None = None

    def __init__(self, scope: Scope, model: Model, domain: Any) -> None:
        self.scope, self.model, self.domain = scope, model, domain

    def at(self, x: Any, axis: int) -> Scaled:
        return take_apart(self.scope.apply(self.model, x, axis))

    def whole(self) -> Scaled:
        """The integral over the range."""
        raise NotImplementedError

    def by_bin(self, axis: int) -> Scaled:
        """The integral over each bin, as a column along ``axis``."""
        raise NotImplementedError

    @property
    def has_breakpoints(self) -> bool:
        return self.breakpoints is not None

    def has_moving_kink(self, alone: bool) -> bool:
        """Whether the logarithm of the density has a kink or a jump that the parameters move.

        A shape that is ``alone`` has no logarithm where it is 0, so its ends do not count.
        """
        if self.breakpoints is None or not self.model.is_known(self.scope.near):
            return False
        values = self.model.vector(self.scope.near)
        heights, places = self.domain.heights(self.model), self.breakpoints(values)
        places = places[np.isfinite(places)]
        beside = places[:, None] + np.array([-1e-7, 1e-7]) * heights.span
        if not len(places):
            return False
        has_logarithm = heights(beside, values).all(axis=1) | (not alone)
        return bool((has_logarithm & (heights.orders(values, places) < KINK)).any())


def integrator(scope: Scope, model: Model, domain: Domain) -> Integrator:
    """Choose a closed form, a sum of integrators, fixed panels or adaptive ones for a shape."""
    if model.integral:
        return ClosedForm(scope, model, domain)
    if (parts := combination(model)) is not None:
        if parts.coefficients:
            return WeightedSum(scope, model, domain, parts, integrator)
        return with_areas(scope, parts, domain, _area, _numerical)
    return _numerical(scope, model, domain)


def _numerical(scope: Scope, model: Model, domain: Domain) -> Integrator:
    solved = Solved.of(model, domain.seeds, scope.near)
    if solved is not None and not solved.nodes:
        return Quadrature(scope, model, domain, None)
    if solved is not None and solved.is_pointwise(domain.seeds):
        return Quadrature(scope, model, domain, solved)
    if model.is_known(scope.near) and (located := domain.located(model, model.vector(scope.near))):
        return Adaptive(scope, model, domain, located)
    return Quadrature(scope, model, domain, None)


class ClosedForm(Integrator):
    """The integrals of a shape that has them in closed form."""

    def _between(self, low: Any, high: Any) -> Scaled:
        assert self.model.integral is not None
        given = map(self.scope.parameters.__getitem__, self.model.given)
        return take_apart(self.model.integral(low, high, *self.scope.arguments(self.model), *given))

    def whole(self) -> Scaled:
        number, windows = self.scope.graph.number, self.domain.windows
        return scaled_sum([self._between(number(low), number(high)) for low, high in windows])

    def by_bin(self, axis: int) -> Scaled:
        column, edges = self.scope.graph.column, self.domain.edges
        return self._between(column(edges[:-1], axis), column(edges[1:], axis))


class WeightedSum(Integrator):
    """The integrals of a formula that adds up built-in shapes, each normalised on its own."""

    def __init__(
        self, scope: Scope, model: Model, domain: Any, parts: Combination, choose: Choice
    ) -> None:
        super().__init__(scope, model, domain)
        domain = domain.covered() if len(parts.shapes) > 1 else domain
        self.terms = [choose(scope, shape, domain) for shape in parts.shapes.values()]
        self.checks = sum((term.checks for term in self.terms), ())
        amounts = [scope.graph.lift(each(scope.parameters)) for each in parts.coefficients]
        self.total = None if parts.adds_to_one else sum(amounts[1:], amounts[0])
        self.weights = [
            Scaled(amount, None).times(term.whole().inverse())
            for amount, term in zip(amounts, self.terms, strict=True)
        ]

    def _sum(self, values: list[Scaled]) -> Scaled:
        return scaled_sum(list(map(Scaled.times, values, self.weights)))

    def at(self, x: Any, axis: int) -> Scaled:
        return self._sum([term.at(x, axis) for term in self.terms])

    def whole(self) -> Scaled:
        return Scaled(self.total, None)

    def by_bin(self, axis: int) -> Scaled:
        return self._sum([term.by_bin(axis) for term in self.terms])

    @property
    def has_breakpoints(self) -> bool:
        return any(term.has_breakpoints for term in self.terms)

    def has_moving_kink(self, alone: bool) -> bool:
        return any(term.has_moving_kink(False) for term in self.terms)


def _area(scope: Scope, model: Model, domain: Domain) -> Integrator:
    return integrator(scope, model, domain.as_one())


def with_areas(
    scope: Scope, parts: Combination, domain: Any, area: Choice, numerical: Choice
) -> Integrator:
    """Quadrature of any other formula of built-in shapes. Their log areas become its inputs."""
    terms = {name: area(scope, each, domain) for name, each in parts.shapes.items()}
    inner = copy.copy(scope)
    inner.parameters = scope.parameters | {name: each.whole().log() for name, each in terms.items()}
    extended = functools.partial(with_log_areas, parts, domain, area)
    if all(each.is_known(scope.near) for each in parts.shapes.values()):
        inner.near = extended(scope.near)
    found = numerical(inner, parts.scaled, domain)
    own = (functools.partial(_holds_with_areas, check, extended) for check in found.checks)
    found.checks = sum((each.checks for each in terms.values()), tuple(own))
    return found


def with_log_areas(
    parts: Combination, domain: Any, area: Choice, values: Mapping[str, float]
) -> Mapping[str, float]:
    scope = Scope(list({n: None for each in parts.shapes.values() for n in each.names}), {}, values)
    areas = [
        scope.graph.lift(area(scope, each, domain).whole().log()) for each in parts.shapes.values()
    ]
    found = scope.evaluate(areas, values)
    return {**values, **dict(zip(parts.shapes, map(float, found), strict=True))}


def _holds_with_areas(
    check: Check, extended: Callable[..., Any], values: Mapping[str, float]
) -> bool:
    try:
        return check(extended(values))
    except InputError:
        return False


def written_out(
    model: Model, domain: Any, values: Mapping[str, float], area: Choice = _area
) -> tuple[Model, Mapping[str, float]]:
    """A model that can be called as it is, and its values: a formula gains its shapes' areas."""
    if (parts := combination(model)) is None:
        return model, values
    return parts.scaled, with_log_areas(parts, domain, area, values)


def panels_for(models: Sequence[Model], domain: Domain, values: Mapping[str, float]) -> Panels:
    """Fixed panels in x that integrate each of some shapes precisely at these values."""
    places = [values[name] for model in models for name in model.names]
    panels = domain.panels(np.concatenate([domain.seeds, places]))
    for model in models:  # one by one, since a yield may be 0 here and matter elsewhere
        shape, known = written_out(model, domain, values)
        integrand = functools.partial(shape_values, shape, values=shape.vector(known))
        with np.errstate(all="ignore"):
            panels, _ = panels.refined(integrand)
    return panels


class Quadrature(Integrator):
    """Gauss panels in the kernel. With ``solved`` breakpoints, they end there and move along."""

    def __init__(self, scope: Scope, model: Model, domain: Domain, solved: Solved | None) -> None:
        super().__init__(scope, model, domain)
        self.breakpoints = solved
        earlier = scope.earlier_cuts[len(scope.cuts) :][:1]
        self.rule = rule = FixedRule.of(model, domain, solved, scope.near, earlier)
        self.checks = (rule.holds,)
        scope.cuts.append(rule.panels.cuts)
        graph = scope.graph
        nodes, weights = rule.panels.nodes_and_weights()
        self.axis = axis = graph.new_axis(len(nodes))
        first, weight = len(graph.entries), graph.column(weights, axis)
        if solved:
            own = solved.model.graph
            leaves = {own.parameter(j).index: each for j, each in enumerate(scope.arguments(model))}
            places = copied(solved.nodes, graph, leaves, axis)
            x, slope = rule.segments.in_x(
                nodes, places, lambda rows: graph.column(frozen(rows), axis)
            )
            leaves |= {index: x for index, entry in enumerate(own.entries) if entry[0] == "column"}
            (heights,), weight = copied([solved.model], graph, leaves, axis), weight * slope
        else:
            heights = scope.apply(model, nodes, axis)
        values = take_apart(heights)
        self.shift = None if values.exponent is None else graph.largest(values.exponent)
        self.weighted = self.inside = values.times(Scaled(weight, None))
        if (outside := domain.outside) is not None:
            inside = frozen(1.0 - np.repeat(outside[rule.panels.bins], ORDER))
            self.inside = self.weighted.times(Scaled(graph.column(inside, axis), None))
        scope.constants.update(range(first, len(graph.entries)))

    def whole(self) -> Scaled:
        total = self.scope.graph.total(self.inside.relative_to(self.shift), self.axis)
        return Scaled(total, self.shift)

    def by_bin(self, axis: int) -> Scaled:
        graph, at_nodes, at_bins = self.scope.graph, self.shift, self.shift
        first, panels, scales = len(graph.entries), self.rule.panels, self.rule.log_scales
        if np.any(scales) and self.shift is not None:
            by_node = frozen(np.repeat(scales[panels.bins], ORDER))
            at_nodes = self.shift + graph.column(by_node, self.axis)
            at_bins = self.shift + graph.column(frozen(scales), axis)
        block = graph.block(panels.offsets())
        self.scope.constants.update(range(first, len(graph.entries)))
        values = self.weighted.relative_to(at_nodes)
        return Scaled(graph.mapped("bin_totals", values, block, self.axis, axis), at_bins)


class Adaptive(Integrator):
    """Adaptive quadrature in Python at each call, for breakpoints that the graph does not show."""

    def __init__(self, scope: Scope, model: Model, domain: Domain, located: Located) -> None:
        super().__init__(scope, model, domain)
        self.breakpoints = located
        scope.cuts.append(np.zeros(0))
        if len(domain.floors) == 1:
            # Differences are sized by their effect, and the whole of a density may never change.
            inner = np.unique(np.quantile(domain.seeds, np.arange(1, 6) / 6 - 0.01))
            domain = Domain(np.union1d(domain.edges, inner), np.ones(len(inner) + 1), domain.seeds)
        self.axis = scope.graph.new_axis(len(domain.floors))
        rule = AdaptiveRule.of(model, domain, located)
        self.column = scope.opaque_column(model, rule, self.axis, scope.arguments(model))

    def whole(self) -> Scaled:
        graph, outside = self.scope.graph, self.domain.outside
        inside = 1.0 if outside is None else graph.column(frozen(1.0 - outside), self.axis)
        return Scaled(graph.total(self.column * inside, self.axis), None)

    def by_bin(self, axis: int) -> Scaled:
        if len(self.domain.floors) == 1:
            return self.whole()
        function, *arguments = self.column.arguments
        column = self.scope.graph.structural("opaque", (axis, ()), axis, function, *arguments)
        return Scaled(column, None)
