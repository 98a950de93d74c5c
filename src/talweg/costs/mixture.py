"""What histograms and events have in common: one normalised shape, or several with yields."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Accuracy, Check
from talweg.data.inputs import frozen
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.logarithms import Scaled
from talweg.models.model import Bounds, Model, ModelLike, as_model
from talweg.models.polynomials import as_density
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope

# Every fit imports this file, and only those of shapes need what integrates them.
if TYPE_CHECKING:
    from talweg.models.densities.normalisation import Integrator
    from talweg.models.densities.quadrature import Panels
    from talweg.models.densities.rules import Domain

Shapes = ModelLike | Mapping[str, ModelLike]


def has_breakpoints(checks: Sequence[Check]) -> bool:
    """Whether any shape behind a problem's checks has a jump, a kink or an end that can move."""
    return any(isinstance(check, Accuracy) and check.has_breakpoints for check in checks)


class Mixture(Cost):
    """Shapes that are normalised between the outer ``edges``."""

    shapes: tuple[Model, ...]
    yields: tuple[str, ...]
    """One name for each shape in an extended fit, and otherwise none."""
    edges: Floats
    seeds: Floats
    """Points among the data, at which quadrature panels begin."""
    total: float
    """The number of events, or the sum of their weights."""

    def _set_shapes(self, model: Shapes, edges: Floats) -> None:
        named = model if isinstance(model, Mapping) else {}
        if isinstance(model, Mapping) and not (
            named and all(isinstance(key, str) for key in named)
        ):
            raise InputError(
                'model must map names to shapes, as in {"signal": f, "background": g}.'
            )
        ends = (float(edges[0]), float(edges[-1]))
        shapes = tuple(as_density(as_model(shape), ends) for shape in named.values() or [model])  # type: ignore[arg-type]
        if any(shape.is_formula for shape in shapes):
            from talweg.models.densities.combinations import with_fractions

            shapes = tuple(map(with_fractions, shapes))
        for shape in shapes:
            if clash := set(named) & set(shape.names):
                from talweg.models.densities.shape_checks import NO_AMPLITUDE

                raise InputError(
                    f"{clash.pop()} is both a key and a parameter of {shape.label}. {NO_AMPLITUDE}"
                )
        self.__dict__.update(shapes=shapes, yields=tuple(named), edges=edges)

    @property
    def mixture(self) -> "Mixture":  # type: ignore[override]
        return self

    @property
    def models(self) -> tuple[Model, ...]:
        return self.shapes

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.yields, *super().names)

    @property
    def starts(self) -> Mapping[str, float]:
        return {**super().starts, **{name: self.total / len(self.yields) for name in self.yields}}

    @property
    def bounds(self) -> Mapping[str, Bounds]:
        return {**super().bounds, **dict.fromkeys(self.yields, (0.0, math.inf))}

    def structure(self, arrays: list[Floats]) -> Hashable:
        ends = self.edges.item(0), self.edges.item(-1)
        shapes = [shape.fingerprint() for shape in self.shapes]
        closed = all(shape.integral for shape in self.terms)
        return type(self), self.yields, ends, closed or self._grid(), *shapes

    def _grid(self) -> Hashable:
        """All that decides the quadrature's panels, beside the values of `integrated`."""
        raise ImpureError

    @property
    def terms(self) -> Sequence[Model]:
        """The shapes, with each weighted sum of built-in ones replaced by those."""
        if self._is_built_in:
            return self.shapes
        from talweg.models.densities.combinations import terms_of

        return [term for shape in self.shapes for term in terms_of(shape)]

    @property
    def integrated(self) -> tuple[str, ...]:
        return sum([shape.names for shape in self.terms if not shape.integral], ())

    def with_names(self, names: Sequence[str]) -> Cost:
        own = [name for name in names if name not in self.yields]
        return self.replaced(shapes=tuple(shape.extended(own) for shape in self.shapes))

    @property
    def floors(self) -> Floats:
        """See `Panels.floors`."""
        return np.ones(1)

    @property
    def domain(self) -> "Domain":
        from talweg.models.densities.rules import Domain

        return Domain(self.edges, self.floors, self.seeds)

    def integrators(self, scope: Scope) -> list["Integrator"]:
        from talweg.models.densities.normalisation import integrator

        domain = self.domain
        return [integrator(scope, shape, domain) for shape in self.shapes]

    def weighted(
        self, scope: Scope, values: Sequence[Scaled], integrators: Sequence["Integrator"]
    ) -> list[Scaled]:
        """Each shape's values, divided by its integral and multiplied by its yield."""
        amounts = [Scaled(scope.parameters[name], None) for name in self.yields] or [
            Scaled(None, None)
        ]
        return [
            value.times(amount.times(each.whole().inverse()))
            for value, amount, each in zip(values, amounts, integrators, strict=True)
        ]

    def components(
        self, scope: Scope, x: Floats, axis: int
    ) -> tuple[list[Scaled], list["Integrator"]]:
        """Each shape's density at x, times its yield; and what normalised it."""
        integrators = self.integrators(scope)
        values = [each.at(x, axis) for each in integrators]
        return self.weighted(scope, values, integrators), integrators

    def densities(self, x: Floats, values: Mapping[str, float]) -> Floats:
        """The same as numbers, with a row for each shape."""
        scope = Scope(self.names, {}, values)
        axis = scope.graph.new_axis(len(x))
        nodes = [
            scope.graph.spread(part.relative_to(), axis)
            for part in self.components(scope, frozen(np.array(x, float)), axis)[0]
        ]
        return np.array(
            evaluate(
                scope.graph, [node.index for node in nodes], [values[name] for name in self.names]
            )
        )

    def panels_at(self, values: Mapping[str, float]) -> "Panels":
        """Panels that integrate every shape precisely at these values."""
        from talweg.models.densities.normalisation import panels_for

        return panels_for(self.terms, self.domain, values)

    @property
    def shape_labels(self) -> str:
        return " + ".join(shape.label for shape in self.shapes)

    def accuracy(self, integrators: Sequence["Integrator"]) -> "Accuracy | None":
        checks = tuple(check for each in integrators for check in each.checks)
        breaks = any(each.has_breakpoints for each in integrators)
        return Accuracy(checks, breaks) if checks or breaks else None

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        if math.isinf(self.edges[-1] - self.edges[0]) and (cause := Mixture.explain(self, values)):
            raise InputError(f"At the start values, {cause}. Give a range in which it has one.")
        if shapes := self._to_probe(values):
            from talweg.models.densities.shape_checks import check

            check(shapes, self.domain, values, free)

    def explain(self, values: Mapping[str, float]) -> str | None:
        from talweg.models.densities.shape_checks import explain

        return explain(self.shapes, self.domain, values)

    def flaw(self, values: Mapping[str, float]) -> str | None:
        if not (shapes := self._to_probe(values)):
            return None
        from talweg.models.densities.shape_checks import flaw

        return flaw(shapes, self.domain, values)

    def _to_probe(self, values: Mapping[str, float]) -> list[Model]:
        """The shapes that have all their values, and are not densities by construction."""
        if self._is_built_in:
            return []
        from talweg.models.densities.shape_checks import is_density

        known = (shape for shape in self.shapes if all(name in values for name in shape.names))
        return [shape for shape in known if not is_density(shape, values)]

    @property
    def _is_built_in(self) -> bool:
        return all(shape.integral for shape in self.shapes)
