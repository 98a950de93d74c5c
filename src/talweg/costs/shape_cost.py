"""The base of costs that compare a mixture of normalised shapes with bins or events."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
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
from talweg.models.densities.mixture import Mixture, yield_formula
from talweg.models.densities.normalisation import Integrator
from talweg.models.model import ModelLike, as_model
from talweg.models.polynomials import as_density
from talweg.models.purity import ImpureError
lazy from talweg.models.densities.variables import read_shape

Shapes = ModelLike | Mapping[str, Any]


def read_shapes(
    model: Shapes, data: Histogram | EventList, is_named: bool, unused: Sequence[Any] = ()
) -> tuple[tuple[Model, ...], tuple[str, ...]]:
    """The shapes, and their yields if ``model`` is a mapping.

    If the observables ``is_named``, shapes take them so. ``unused`` are the data's other columns.
    """
    named = (
        model if has_yields(model, [axis.name for axis in data.axes] if is_named else []) else {}
    )
    assert isinstance(named, Mapping)
    ends = data.edges.item(0), data.edges.item(-1)

    def read(key: str, shape: Any) -> Any:
        if hasattr(shape, "shares"):  # a template, which says so itself if it has no bins
            is_binned = isinstance(data, Histogram)
            return (
                shape.on([axis.edges for axis in data.axes], key) if is_binned else shape.function()
            )
        if is_named:
            return read_shape(shape, data.axes, list(getattr(data, "given", ())), unused)
        return with_fractions(as_density(as_model(shape), ends))

    shapes = tuple([read(key, shape) for key, shape in (named or {"model": model}).items()])
    for shape in shapes:
        if clash := set(named) & set(shape.names):
            raise InputError(
                f"{clash.pop()} is both a key and a parameter of {shape.label}. "
                f"{shape_checks.NO_AMPLITUDE}"
            )
    return shapes, tuple(named)


def has_yields(model: Shapes, observables: Collection[str]) -> bool:
    """A mapping has yields as its keys, unless those are observables: then it is a product."""
    if not isinstance(model, Mapping):
        return False
    if not (model and all(isinstance(key, str) for key in model)):
        raise InputError('model must map names to shapes, as in {"signal": f, "background": g}.')
    return model.keys().isdisjoint(observables)


def _plain_factors(key: str) -> list[str]:
    """The parameters that a yield is proportional to, and which therefore cannot be negative."""
    if (rule := yield_formula(key)) is None:
        return [key]
    factors = rule.function.formula.factors()  # type: ignore[attr-defined]
    return [name for each, _ in factors if len(each.steps) == 1 for name in each.names]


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
        return super().with_names([name for name in names if name not in self.mixture.yield_names])

    @property
    def models(self) -> tuple[Model, ...]:
        return self.mixture.shapes

    @property
    def names(self) -> tuple[str, ...]:
        return self.mixture.names

    @property
    def starts(self) -> Mapping[str, float]:
        _, yields, data = self.mixture
        plain = {key: data.total / len(yields) for key in yields if not yield_formula(key)}
        return {**super().starts, **plain}

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        factors = [name for key in self.mixture.yields for name in _plain_factors(key)]
        return {**dict.fromkeys(factors, (0.0, math.inf)), **super().bounds}

    @property
    def integrated(self) -> tuple[str, ...]:
        return sum([shape.names for shape in self.mixture.terms if not shape.integral], ())

    def structure(self, arrays: list[Floats]) -> Hashable:
        shapes, yields, data = self.mixture
        if data.is_joint:
            raise ImpureError
        ends = data.edges.item(0), data.edges.item(-1), getattr(data, "gaps", ())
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
