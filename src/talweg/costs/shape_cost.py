"""The base of costs that compare a mixture of normalised shapes with bins or events."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Accuracy
from talweg.costs.sets.stacks import Stackable
from talweg.data.events import EventList
from talweg.data.histogram import Histogram
from talweg.errors import InputError
from talweg.models.base import BoundPair, Model
from talweg.models.densities import shape_checks
from talweg.models.densities.combinations import with_fractions
from talweg.models.densities.mixture import Mixture
from talweg.models.densities.normalisation import Integrator
from talweg.models.model import ModelLike, as_model
from talweg.models.polynomials import as_density
from talweg.models.purity import ImpureError

Shapes = ModelLike | Mapping[str, ModelLike]


def read_shapes(model: Shapes, edges: Floats) -> tuple[tuple[Model, ...], tuple[str, ...]]:
    """The shapes, and the names of their yields if ``model`` is a mapping."""
    named = model if isinstance(model, Mapping) else {}
    if isinstance(model, Mapping) and not (named and all(isinstance(key, str) for key in named)):
        raise InputError('model must map names to shapes, as in {"signal": f, "background": g}.')
    ends, given = (float(edges[0]), float(edges[-1])), list[Any](named.values() or [model])
    shapes = tuple(with_fractions(as_density(as_model(shape), ends)) for shape in given)
    for shape in shapes:
        if clash := set(named) & set(shape.names):
            raise InputError(
                f"{clash.pop()} is both a key and a parameter of {shape.label}. "
                f"{shape_checks.NO_AMPLITUDE}"
            )
    return shapes, tuple(named)


def accuracy(integrators: Sequence[Integrator]) -> Accuracy | None:
    checks = tuple(check for each in integrators for check in each.checks)
    has_breakpoints = any(each.has_breakpoints for each in integrators)
    return Accuracy(checks, has_breakpoints) if checks or has_breakpoints else None


class ShapeCost(Stackable):
    """A cost whose `mixture` is fitted to its `histogram` or its `event_list`."""

    mixture: Mixture

    def with_data(self, data: Histogram | EventList) -> Self:
        """The cost of another histogram or event list, which is not checked."""
        return self.replaced(mixture=self.mixture._replace(data=data), is_empty=False)

    def with_models(self, models: Sequence[Model]) -> Cost:
        return self.replaced(mixture=self.mixture._replace(shapes=tuple(models)))

    def with_names(self, names: Sequence[str]) -> Cost:
        return super().with_names([name for name in names if name not in self.mixture.yields])

    @property
    def models(self) -> tuple[Model, ...]:
        return self.mixture.shapes

    @property
    def names(self) -> tuple[str, ...]:
        return self.mixture.names

    @property
    def starts(self) -> Mapping[str, float]:
        _, yields, data = self.mixture
        return {**super().starts, **{name: data.total / len(yields) for name in yields}}

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        return {**super().bounds, **dict.fromkeys(self.mixture.yields, (0.0, math.inf))}

    @property
    def integrated(self) -> tuple[str, ...]:
        return sum([shape.names for shape in self.mixture.terms if not shape.integral], ())

    def structure(self, arrays: list[Floats]) -> Hashable:
        shapes, yields, data = self.mixture
        ends = data.edges.item(0), data.edges.item(-1)
        grid = all(shape.integral for shape in self.mixture.terms) or self._grid()
        return type(self), yields, ends, grid, *[shape.fingerprint() for shape in shapes]

    def _grid(self) -> Hashable:
        """All that decides the quadrature's panels, beside the values of `integrated`."""
        raise ImpureError

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        edges = self.mixture.edges
        if math.isinf(edges[-1] - edges[0]) and (cause := ShapeCost.explain(self, values)):
            raise InputError(f"At the start values, {cause}. Give a range in which it has one.")
        shape_checks.require_densities(self.mixture, values, free)

    def explain(self, values: Mapping[str, float]) -> str | None:
        return shape_checks.infinite_integral(self.mixture, values)

    def flaw(self, values: Mapping[str, float]) -> str | None:
        return shape_checks.negative_shape(self.mixture, values)
