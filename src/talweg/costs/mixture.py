"""What histograms and events have in common: one normalised shape, or several with yields."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.combinations import combination, with_fractions
from talweg.costs.data import frozen
from talweg.costs.model import Bounds, Model, ModelLike, as_model
from talweg.costs.normalisation import Check, Integrator, integrator, written_out
from talweg.costs.polynomials import as_density
from talweg.costs.purity import ImpureError
from talweg.costs.quadrature import Panels
from talweg.costs.rules import Domain, described, shape_values
from talweg.costs.scope import Call, Scope
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.logarithms import Scaled

Shapes = ModelLike | Mapping[str, ModelLike]

_MAPPING = (
    "Talweg normalises each shape, so its height has no effect. Leave the amplitude out. To fit "
    'numbers of events, give a mapping such as {"signal": peak, "background": slope}, whose keys '
    "become the parameters for them."
)


@dataclass(frozen=True)
class Accuracy:
    """Says whether the quadrature of some shapes is precise at given values."""

    checks: tuple[Check, ...]
    has_breakpoints: bool
    """Whether any of those shapes has one that the parameters move."""

    def __call__(self, values: Mapping[str, float]) -> bool:
        return all(check(values) for check in self.checks)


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
        shapes = tuple(map(with_fractions, shapes))
        for shape in shapes:
            if clash := set(named) & set(shape.names):
                raise InputError(
                    f"{clash.pop()} is both a key and a parameter of {shape.label}. {_MAPPING}"
                )
        self.__dict__.update(shapes=shapes, yields=tuple(named), edges=edges)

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
    def terms(self) -> list[Model]:
        """The shapes, with each weighted sum of built-in ones replaced by those."""
        found: list[Model] = []
        for shape in self.shapes:
            parts = None if shape.integral else combination(shape)
            found += parts.shapes.values() if parts and parts.coefficients else [shape]
        return found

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
    def domain(self) -> Domain:
        return Domain(self.edges, self.floors, self.seeds)

    def integrators(self, scope: Scope) -> list[Integrator]:
        domain = self.domain
        return [integrator(scope, shape, domain) for shape in self.shapes]

    def weighted(
        self, scope: Scope, values: Sequence[Scaled], integrators: Sequence[Integrator]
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
    ) -> tuple[list[Scaled], list[Integrator]]:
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

    def panels_at(self, values: Mapping[str, float]) -> Panels:
        """Panels that integrate every shape precisely at these values."""
        places = np.concatenate([self.seeds, [values[name] for name in self.names]])
        panels = Panels.between(self.edges, self.floors, places)
        for term in self.terms:  # one by one, since a yield may be 0 here and matter elsewhere
            shape, known = written_out(term, self.domain, values)
            vector = np.array([known[name] for name in shape.names])
            with np.errstate(all="ignore"):
                panels, _ = panels.refined(partial(shape_values, shape, values=vector))
        return panels

    @property
    def shape_labels(self) -> str:
        return " + ".join(shape.label for shape in self.shapes)

    def accuracy(self, integrators: Sequence[Integrator]) -> "Accuracy | None":
        checks = tuple(check for each in integrators for check in each.checks)
        breaks = any(each.has_breakpoints for each in integrators)
        return Accuracy(checks, breaks) if checks or breaks else None

    @cached_property
    def _probes(self) -> Floats:
        known = np.concatenate([self.edges, self.seeds])
        known = np.sort(known[np.isfinite(known)])
        return np.interp(np.linspace(1e-9, len(known) - 1 - 1e-9, 41), np.arange(len(known)), known)  # type: ignore[no-any-return]

    def _places(self, values: Mapping[str, float]) -> Floats:
        """The probes, and the parameters' values, at which a narrow dip would be."""
        places = np.array([values[name] for name in self.names])
        return np.append(self._probes, places[(self.edges[0] < places) & (places < self.edges[-1])])

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        if math.isinf(self.edges[-1] - self.edges[0]) and (cause := Mixture.explain(self, values)):
            raise InputError(f"At the start values, {cause}. Give a range in which it has one.")
        for shape in self.shapes:
            if all(name in values for name in shape.names) and not _is_density(shape, values):
                with np.errstate(all="ignore"):
                    shape, known = written_out(shape, self.domain, values)
                    _check_shape(shape, self._probes, known, free)

    def explain(self, values: Mapping[str, float]) -> str | None:
        called = (each.shapes.values() for each in map(combination, self.shapes) if each)
        for shape in chain(self.shapes, *called):
            vector = [values[name] for name in shape.names]
            with np.errstate(all="ignore"):
                area = shape.integral(*self.edges[[0, -1]], *vector) if shape.integral else 1.0
            if not 0 <= area < math.inf:
                return (
                    f"the shape {shape.label} has no finite integral from {self.edges[0]:g} to "
                    f"{self.edges[-1]:g}"
                )
        return None

    def flaw(self, values: Mapping[str, float]) -> str | None:
        for shape in self.shapes:
            if not _is_density(shape, values):
                x = self._places(values)
                with np.errstate(all="ignore"):
                    called, known = written_out(shape, self.domain, values)
                    heights = _upright(Call(called, x, len(x)), [known[n] for n in called.names])
                heights = np.where(np.isfinite(heights), heights, 0.0)
                if heights.min() < -1e-6 * abs(heights).max():
                    return (
                        f"The fitted shape {shape.label} is negative near x = "
                        f"{x[np.argmin(heights)]:g}, so it is no density. Bound its parameters, "
                        "or use shapes.bernstein."
                    )
        return None


def _is_density(shape: Model, values: Mapping[str, float]) -> bool:
    """Whether it is a built-in shape, or a sum of them with weights that are shares of 1."""
    if shape.integral:
        return True
    parts = combination(shape)
    if parts is None or not parts.adds_to_one:
        return False
    known = {name: np.float64(values[name]) for name in shape.names}
    with np.errstate(all="ignore"):
        return all(each(known) >= 0 for each in parts.coefficients)


def _upright(call: Call, vector: Sequence[float] | Floats) -> Floats:
    """A shape such as 1 + c x may be negative all over a range, and then so is its integral."""
    heights = call(vector)
    with suppress(Exception):
        if (heights < 0).all() and (call(np.zeros(len(vector))) > 0).all():
            return -heights
    return heights


def _check_shape(shape: Model, x: Floats, values: Mapping[str, float], free: Sequence[str]) -> None:
    vector = np.array([values[name] for name in shape.names])
    call = Call(shape, x, len(x))
    heights = call(vector)
    if (heights < 0).any() and (_upright(call, vector) < 0).any():
        raise InputError(
            f"The shape {shape.label} is negative at x = {x[np.argmin(heights)]:g}, at "
            f"{described(shape, values)}. Start where it is positive over the whole range."
        )
    top = heights.max()
    if not 0 < top < math.inf:
        return
    if abs(Call(shape, x[5:20], 15)(vector) - heights[5:20]).max() > 1e-3 * top:
        raise InputError(
            f"The shape {shape.label} gives other values at the same x when it is called with "
            "other points, so it cannot be normalised. Replace x.mean(), x[0], sums and the like "
            "by numbers."
        )

    def scaled(positions: Sequence[int], factor: float) -> Floats:
        moved = vector.copy()
        moved[positions] *= factor
        try:
            return call(moved)
        except Exception:
            return heights * np.nan

    # An amplitude scales the shape alone, or together with the other parameters that it is linear
    # in.
    linear = []
    for j, name in enumerate(shape.names):
        if name in free:
            halved = scaled([j], 0.5)
            ratio = halved.max() / top
            if (
                abs(ratio - 1) > 0.1
                and abs(halved - ratio * heights).max() < 1e-10 * halved.max()
                and ratio in (0.5, 0.25, 2.0)
            ):
                raise InputError(
                    f"{name} only sets the height of the shape {shape.label}. {_MAPPING}"
                )
            if (halved != heights).any() and abs(
                scaled([j], 0.75) - 0.5 * (halved + heights)
            ).max() < 1e-10 * abs(halved - heights).max():
                linear.append(j)
    if linear and abs(scaled(linear, 0.5) - 0.5 * heights).max() < 1e-10 * top:
        names = " and ".join(shape.names[j] for j in linear)
        raise InputError(f"{names} together set the height of the shape {shape.label}. {_MAPPING}")
