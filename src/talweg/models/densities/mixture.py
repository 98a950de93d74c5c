"""One normalised shape, or several with a yield each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.data.events import EventList
from talweg.data.histogram import Histogram
from talweg.data.inputs import frozen
from talweg.graph.logarithms import Scaled
from talweg.models.base import Model
from talweg.models.densities.combinations import terms_of
from talweg.models.densities.normalisation import Integrator, integrator, panels_for
from talweg.models.densities.quadrature import Panels
from talweg.models.densities.rules import Domain
from talweg.models.scope import Scope


class Mixture(NamedTuple):
    """Shapes that are each normalised over the range of some data."""

    shapes: tuple[Model, ...]
    yields: tuple[str, ...]
    """The parameter for each shape's number of events in an extended fit, and otherwise none."""
    data: Histogram | EventList

    @property
    def edges(self) -> Floats:
        return self.data.edges

    @property
    def seeds(self) -> Floats:
        """Points among the data, at which quadrature panels begin."""
        return self.data.seeds

    @property
    def names(self) -> tuple[str, ...]:
        own = {name: None for shape in self.shapes for name in shape.names}
        return (*self.yields, *own)

    @property
    def label(self) -> str:
        return " + ".join(shape.label for shape in self.shapes)

    @property
    def terms(self) -> list[Model]:
        """The shapes, with each weighted sum of built-in ones replaced by those."""
        return [term for shape in self.shapes for term in terms_of(shape)]

    @property
    def domain(self) -> Domain:
        floors = np.ones(1)
        if isinstance(self.data, Histogram):
            # A lone shape must explain every filled bin. In a mixture, another covers its tails.
            floors = np.where(self.data.counts != 0, 1e-30 * (len(self.shapes) > 1), 1.0)
        return Domain(self.edges, floors, self.seeds)

    def integrators(self, scope: Scope) -> list[Integrator]:
        domain = self.domain
        return [integrator(scope, shape, domain) for shape in self.shapes]

    def normalised(
        self, scope: Scope, values: Sequence[Scaled], integrators: Sequence[Integrator]
    ) -> list[Scaled]:
        """Each shape's values, divided by its integral and multiplied by its yield."""
        amounts: list[Any] = [scope.parameters[name] for name in self.yields] or [None]
        return [
            value.times(Scaled(amount, None).times(each.whole().inverse()))
            for value, amount, each in zip(values, amounts, integrators, strict=True)
        ]

    def components(
        self, scope: Scope, x: Floats, axis: int
    ) -> tuple[list[Scaled], list[Integrator]]:
        """Each shape's density at x, times its yield, as nodes; and what normalised it."""
        integrators = self.integrators(scope)
        values = [each.at(x, axis) for each in integrators]
        return self.normalised(scope, values, integrators), integrators

    def densities(self, x: Floats, values: Mapping[str, float]) -> Floats:
        """Each shape's density at x, times its yield, as an array (shapes, len(x))."""
        scope = Scope(self.names, {}, values)
        axis = scope.graph.new_axis(len(x))
        components, _ = self.components(scope, frozen(np.array(x, float)), axis)
        nodes = [scope.graph.spread(each.relative_to(), axis) for each in components]
        return np.array(scope.evaluate(nodes, values))

    def panels_at(self, values: Mapping[str, float]) -> Panels:
        """Panels that integrate every shape precisely at these values."""
        return panels_for(self.terms, self.domain, values)
