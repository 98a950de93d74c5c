"""The integrals of a shape of several variables, as nodes with exact derivatives.

A product is split into its factors. One of a single observable is integrated as such a shape always
is, and any other in closed form or by a product of Gauss rules.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from talweg.data.histogram_axes import Columns, Windows
from talweg.data.inputs import frozen
from talweg.errors import InputError
from talweg.graph.formula import Formula, applied
from talweg.graph.logarithms import Scaled, scaled_sum, take_apart
from talweg.models.base import Model
from talweg.models.densities import normalisation
from talweg.models.densities.box import Box
from talweg.models.densities.combinations import Combination, combination, part_of
from talweg.models.densities.edges import Edges
from talweg.models.densities.factors import formula_factors, separated
from talweg.models.densities.normalisation import ClosedForm, Integrator, WeightedSum, with_areas
from talweg.models.densities.numerical import Cubature
from talweg.models.densities.variables import Product
from talweg.models.scope import Scope
from talweg.models.shapes import uniform


def joint_integrator(scope: Scope, model: Model, box: Box) -> Integrator:
    """The integrator of a shape that takes a mapping of all variables."""
    inner = copy.copy(scope)  # to a formula's coefficients, what is given is like a parameter
    inner.parameters = scope.parameters | {
        name: scope.column(values, box.axis) for name, values in box.given.items()
    }
    return _of_shape(inner, model, box)


def _observables(model: Model) -> list[str]:
    return [name for name in model.variables if name not in model.given]


def _of_shape(scope: Scope, model: Model, box: Box) -> Integrator:
    if len(box.domains) == len(model.variables) == len(_observables(model)) == 1:
        return _OfOne(scope, model, box)
    if isinstance(model.function, Product):
        return _SumOfProducts(scope, model, box, [model.function.factors], _of_shape)
    if not model.is_formula:
        return _by_graph(scope, model, box)
    factors = formula_factors(model.function, model.label, model.given)
    if len(factors) > 1 or len(_observables(model)) < len(box.domains):
        return _SumOfProducts(scope, model, box, [factors], _of_shape)
    if model.integral:
        return _ConditionalForm(scope, model, box)
    if (parts := combination(model)) is None:
        return _by_graph(scope, model, box)
    if parts.coefficients:
        return WeightedSum(scope, model, box, parts, _of_shape)
    return with_areas(scope, _with_given_areas(parts, box), box, _area, _by_graph)


def _area(scope: Scope, model: Model, box: Box) -> Integrator:
    return _of_shape(scope, model, box.only(model.variables).as_one())


def _by_graph(scope: Scope, model: Model, box: Box) -> Integrator:
    terms = separated(model, box.probes(), scope.near)
    if terms is None:
        return Cubature(scope, model, box)
    return _SumOfProducts(scope, model, box, terms, _numerical)


def _numerical(scope: Scope, model: Model, box: Box) -> Integrator:
    return (_OfOne if len(model.variables) == 1 else Cubature)(scope, model, box)


def written_out(
    model: Model, box: Box, values: Mapping[str, float]
) -> tuple[Model, Mapping[str, float]]:
    """A model that can be called as it is, and its values: a formula gains its shapes' areas."""
    if (parts := combination(model)) is None:
        return model, values
    parts = _with_given_areas(parts, box)
    return parts.scaled, normalisation.with_log_areas(parts, box, _area, values)


def require_upright_jumps(
    model: Model, box: Box, values: Mapping[str, float], free: Sequence[str]
) -> None:
    """Refuse to fit a jump among events that cannot be scanned, as it runs across two variables."""
    x = box.probes()
    shape, known = written_out(model, box, values)
    middle = {**known, **{name: float(np.median(rows)) for name, rows in x.items()}}
    for factor in chain.from_iterable(separated(shape, x, known) or ()):
        if len(factor.variables) > 1:
            edges = Edges.of(factor, box.only(factor.variables), known)
            for name in filter(free.__contains__, edges.slanted_jumps(middle, box)):
                raise InputError(
                    f"{name} moves an edge of {model.label} that runs across several variables. "
                    f"The likelihood jumps at each event that it passes. Fix {name}, smooth the "
                    "edge with erf, or fit a histogram."
                )


def _with_given_areas(parts: Combination, box: Box) -> Combination:
    """With each area that depends on what is given written into the formula."""
    calls = {}
    for name, shape in parts.shapes.items():
        if shape.given and shape.integral is None:
            raise InputError(
                f"The area of {shape.label} depends on {shape.given[0]} and has no closed form, so "
                "it can only be a term of a weighted sum. Write the model as a function, which is "
                "normalised as a whole."
            )
        if shape.given and shape.integral:
            area = partial(_log_area, shape.integral, box.domains[_observables(shape)[0]].windows)
            calls[name] = applied(area, *((each,) for each in (*shape.names, *shape.given)))
    if not calls:
        return parts
    function: Any = parts.scaled.function
    steps = Formula(function.formula.steps).folded(
        lambda own: calls.get(own[0], own) if isinstance(own[0], str) else own, applied
    )
    scaled = part_of(function, parts.scaled.given, steps, parts.scaled.label)
    shapes = {name: shape for name, shape in parts.shapes.items() if name not in calls}
    return replace(parts, shapes=shapes, scaled=scaled)


def _log_area(integral: Callable[..., Any], windows: Windows, *values: Any) -> Any:
    return np.log(sum(integral(*map(np.float64, ends), *values) for ends in windows))


class _OfOne(Integrator):
    """A factor of one observable."""

    def __init__(self, scope: Scope, model: Model, box: Box) -> None:
        super().__init__(scope, model, box)
        ((self.name, domain),) = box.domains.items()
        self.own = normalisation.integrator(scope, model, domain)
        self.checks, self.breakpoints = self.own.checks, self.own.breakpoints

    def at(self, x: Columns, axis: int) -> Scaled:
        return self.own.at(x[self.name], axis)

    def whole(self) -> Scaled:
        return self.own.whole()

    def by_bin(self, axis: int) -> Scaled:
        own = self.own.by_bin(self.scope.graph.new_axis(len(self.own.domain.floors)))
        return self.domain.in_rows(own, axis, ())  # type: ignore[no-any-return]

    @property
    def has_breakpoints(self) -> bool:
        return self.own.has_breakpoints

    def has_moving_kink(self, alone: bool) -> bool:
        return self.own.has_moving_kink(alone)


class _ConditionalForm(ClosedForm):
    """A closed form in one observable, whose arguments differ from row to row."""

    def __init__(self, scope: Scope, model: Model, box: Box) -> None:
        ((self.name, domain),) = box.domains.items()
        super().__init__(scope, model, domain)
        self.places = box.places

    def by_bin(self, axis: int) -> Scaled:
        edges, bins = self.domain.edges, self.places[self.name]
        return self._between(
            *(self.scope.graph.column(frozen(edges[bins + j]), axis) for j in (0, 1))
        )


class _Constant(Integrator):
    """A factor that has no observable."""

    def whole(self) -> Scaled:
        scope, model = self.scope, self.model
        given = {name: scope.parameters[name] for name in model.given}
        return take_apart(scope.graph.lift(model.function(given, *scope.arguments(model))))

    def at(self, x: Columns, axis: int) -> Scaled:
        return self.whole()

    def by_bin(self, axis: int) -> Scaled:
        return self.whole()


class _SumOfProducts(Integrator):
    """The integrals of a sum of products, whose factors share no observable."""

    def __init__(
        self,
        scope: Scope,
        model: Model,
        box: Box,
        terms: Sequence[Sequence[Model]],
        choose: normalisation.Choice,
    ) -> None:
        super().__init__(scope, model, box)
        self.is_formula_split = choose is _of_shape
        box = box.covered() if len(terms) > 1 else box
        self.terms = [
            [
                *(
                    (choose if _observables(m) else _Constant)(scope, m, box.only(m.variables))
                    for m in factors
                ),
                *map(
                    self._level,
                    sorted(box.domains.keys() - {n for m in factors for n in m.variables}),
                ),
            ]
            for factors in terms
        ]
        self.factors = [factor for term in self.terms for factor in term]
        self.checks = sum((factor.checks for factor in self.factors), ())

    def _level(self, name: str) -> Integrator:
        box = self.domain.only([name])
        if math.isinf(np.ptp(box.domains[name].windows)):
            raise InputError(
                f"The shape {self.model.label} does not die away along {name}, so it has no finite "
                f"integral. Give {name} a finite range, or let the shape depend on it."
            )
        return _OfOne(self.scope, uniform, box)

    def _sum(self, value: Callable[[Integrator], Scaled]) -> Scaled:
        return scaled_sum([reduce(Scaled.times, map(value, term)) for term in self.terms])

    def at(self, x: Columns, axis: int) -> Scaled:
        if self.is_formula_split:  # each built-in shape in it may have been normalised
            return self._sum(lambda factor: factor.at(x, axis))
        return super().at(x, axis)

    def whole(self) -> Scaled:
        return self._sum(lambda factor: factor.whole())

    def by_bin(self, axis: int) -> Scaled:
        return self._sum(lambda factor: factor.by_bin(axis))

    @property
    def has_breakpoints(self) -> bool:
        return any(factor.has_breakpoints for factor in self.factors)

    def has_moving_kink(self, alone: bool) -> bool:
        return any(each.has_moving_kink(alone and len(self.terms) == 1) for each in self.factors)
