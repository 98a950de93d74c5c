"""One normalised shape, or several with a yield each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.data.events import EventList, column_names
from talweg.data.histogram import Histogram
from talweg.data.histogram_axes import Axis, Columns, Strata, levels_of
from talweg.data.inputs import as_array, frozen, map_variables, variable_list
from talweg.errors import InputError
from talweg.graph.logarithms import Scaled
from talweg.models.base import Model
from talweg.models.densities.combinations import terms_of
from talweg.models.densities.normalisation import Integrator, integrator, panels_for, written_out
from talweg.models.densities.quadrature import Panels
from talweg.models.densities.rules import Domain
from talweg.models.model import as_model
from talweg.models.scope import Scope
lazy from talweg.models.densities import joint
lazy from talweg.models.densities.box import Box
lazy from talweg.models.densities.templated import Templated

# Choices: the events or bins at which a narrow peak is looked for, and the strata over which an
# integral is averaged.
_SAMPLE, STRATA = 256, 100
_LONGEST_LABEL = 60  # a choice, in characters


@lru_cache(256)
def yield_formula(key: str) -> Model | None:
    """The formula that a key of a mixture is, unless it is a name."""
    return as_model(key, ()) if re.search(r"[-+*/^(]|^[\d.]+(e\d+)?$", key) else None


class Mixture(NamedTuple):
    """Shapes that are each normalised over the range of some data."""

    shapes: tuple[Model, ...]
    yields: tuple[str, ...]
    """In an extended fit, a parameter or a formula for each shape's number of events."""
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
        own = (name for shape in self.shapes for name in shape.names)
        return tuple(dict.fromkeys((*self.yield_names, *own)))

    @property
    def yield_names(self) -> list[str]:
        """The parameters in the yields."""
        return [n for key in self.yields for n in getattr(yield_formula(key), "names", [key])]

    def amounts(self, values: Mapping[str, Any]) -> list[Any]:
        """The yields, for parameters that are numbers or nodes."""
        return [
            rule.function(None, *map(values.get, rule.names))
            if (rule := yield_formula(key))
            else values[key]
            for key in self.yields
        ]

    def total(self, values: Mapping[str, float]) -> float:
        """The integral of the sum of the `densities`."""
        return float(sum(self.amounts(values))) if self.yields else 1.0

    @property
    def label(self) -> str:
        """The shapes, or else their yields where those say more or are much shorter."""
        labels = [shape.label for shape in self.shapes]
        is_unclear = len(set(labels)) < len(labels) or sum(map(len, labels)) > _LONGEST_LABEL
        return " + ".join(self.yields if is_unclear and len(labels) > 1 else labels)

    @property
    def terms(self) -> list[Model]:
        """The shapes, with each weighted sum of built-in ones replaced by those."""
        return [term for shape in self.shapes for term in terms_of(shape)]

    def _floors(self, is_filled: Any) -> Floats:
        """A lone shape must explain every filled bin. In a mixture, another covers its tails."""
        return np.where(is_filled, 1e-30 * (len(self.shapes) > 1), 1.0)

    @property
    def domain(self) -> Domain:
        """That of the first observable."""
        data = self.data
        if isinstance(data, Histogram) and not data.own_axes:
            return Domain(data.edges, self._floors(data.counts != 0), data.seeds)
        if isinstance(data, EventList) and not data.gaps:
            return Domain(data.edges, np.ones(1), data.seeds)
        return next(iter(self.domains.values()))

    @property
    def domains(self) -> dict[str, Domain]:
        data, found = self.data, {}
        for position, axis in enumerate(data.axes, -len(data.axes)):
            is_filled: Any = np.zeros(len(axis.edges) - 1, bool)
            if isinstance(data, Histogram):
                table = np.moveaxis(data.counts.reshape(data.shape), position, 0)
                is_filled = table.reshape(len(is_filled), -1).any(axis=1)
            found[axis.name] = Domain(axis.edges, self._floors(is_filled), axis.seeds, axis.windows)
        return found

    def box(self, x: Columns | None = None, axis: int = 0) -> Box:
        """For shapes of several variables at the events x, or else in the bins, along an axis."""
        data = self.data
        if isinstance(data, Histogram):
            columns, levels = data.centres, data.strata.points if data.strata else {}
            rows = np.argsort(-data.counts)[: min(_SAMPLE, np.count_nonzero(data.counts > 0))]
        else:
            columns, levels = data.columns, data.levels
            rows = np.arange(0, len(data.x), len(data.x) // _SAMPLE + 1)
        sample = {name: frozen(values[rows]) for name, values in columns.items()}
        places = data.places if x is None and isinstance(data, Histogram) else {}
        given = {name: (x or columns)[name] for name in levels}
        if any(given[name] is not columns[name] for name in levels):
            levels = {name: levels_of(np.append(levels[name], given[name])) for name in levels}
        return Box(self.domains, levels, sample, places, axis, given)

    def integrators(self, scope: Scope, x: Any, axis: int) -> list[Integrator]:
        """For the shapes at the events x, or else in the bins, along an axis."""
        data: Any = self.data
        choose: Any = joint.joint_integrator if data.is_joint else integrator
        domain = self.box(x, axis) if data.is_joint else self.domain
        shapes: tuple[Any, ...] = self.shapes
        return [
            Templated(scope, shape, data)
            if hasattr(shape, "shares")
            else choose(scope, shape, domain)
            for shape in shapes
        ]

    def written_out(
        self, shape: Model, values: Mapping[str, float]
    ) -> tuple[Model, Mapping[str, float]]:
        """A shape that can be called as it is, and its values."""
        if self.data.is_joint:
            return joint.written_out(shape, self.box(), values)
        return written_out(shape, self.domain, values)

    def probes(self, values: Iterable[float] = ()) -> Any:
        """Points all over the data, and at any parameters' ``values``, where a dip would be."""
        return (self.box() if self.data.is_joint else self.domain).probes(values)

    def read_points(self, x: Any) -> tuple[Any, tuple[int, ...]]:
        """A user's points in the form that the shapes take, at least one; and their shape."""
        names = [*(axis.name for axis in self.data.axes), *getattr(self.data, "given", ())]
        if (known := column_names(x)) is not None:
            x = [x[name] for name in names if name in known]
        elif len(names) == 1:
            x = [x]
        if not hasattr(x, "__len__") or len(x) != len(names):
            raise InputError(f"x must hold {', '.join(names)}, in that order or as a mapping.")
        arrays = np.broadcast_arrays(*(as_array(each, "x") for each in x))
        rows = {
            n: frozen(np.resize(each, max(each.size, 1)))
            for n, each in zip(names, arrays, strict=True)
        }
        return rows if self.data.is_joint else rows[names[0]], arrays[0].shape

    def place(self, x: Any, row: Any) -> str:
        """One of some points, in words."""
        columns = x if isinstance(x, Mapping) else {self.data.axes[0].name: x}
        return ", ".join(f"{name} = {values[row]:g}" for name, values in columns.items())

    def normalised(
        self, scope: Scope, values: Sequence[Scaled], integrators: Sequence[Integrator]
    ) -> list[Scaled]:
        """Each shape's values, divided by its integral and multiplied by its yield."""
        amounts: list[Any] = self.amounts(scope.parameters) or [None]
        return [
            value.times(Scaled(amount, None).times(each.whole().inverse()))
            for value, amount, each in zip(values, amounts, integrators, strict=True)
        ]

    def components(self, scope: Scope, x: Any, axis: int) -> tuple[list[Scaled], list[Integrator]]:
        """Each shape's density at x, times its yield, as nodes; and what normalised it."""
        integrators = self.integrators(scope, x, axis)
        values = [each.at(x, axis) for each in integrators]
        return self.normalised(scope, values, integrators), integrators

    def contents(self, scope: Scope, axis: int) -> tuple[list[Scaled], list[Integrator]]:
        """Each shape's share in each flat bin, times its yield, and what normalised it."""
        integrators, strata = (
            self.integrators(scope, None, axis),
            getattr(self.data, "strata", None),
        )
        values = [each.by_bin(axis) for each in integrators]
        if isinstance(strata, Strata):
            shares = np.repeat(strata.shares, scope.graph.lengths[axis] // len(strata.shares))
            values = [
                each.times(Scaled(scope.graph.column(frozen(shares), axis), None))
                for each in values
            ]
        return self.normalised(scope, values, integrators), integrators

    def densities(self, x: Any, values: Mapping[str, float]) -> Floats:
        """Each shape's density at x, times its yield, as an array (shapes, points)."""
        scope = Scope(self.names, {}, values)
        x = map_variables(x, lambda rows: frozen(np.array(rows, float)))
        axis = scope.graph.new_axis(len(variable_list(x)[0]))
        return _evaluated(scope, self.components(scope, x, axis)[0], axis)

    def integrals(self, values: Mapping[str, float]) -> Floats:
        """The `contents` of a histogram, as an array (shapes, *its shape)."""
        scope, bins = Scope(self.names, {}, values), self.data
        assert isinstance(bins, Histogram)
        axis = scope.graph.new_axis(len(bins.counts))
        rows = _evaluated(scope, self.contents(scope, axis)[0], axis)
        return np.where(bins.used is None or bins.used > 0, rows, 0.0).reshape(-1, *bins.shape)

    def in_bins(self, axes: Sequence[Axis], strata: int = STRATA) -> Mixture:
        """The same shapes in an empty histogram, to ask for their integrals."""
        data = self.data
        bins = Histogram.along(
            axes, data.strata(strata) if isinstance(data, EventList) else data.strata
        )
        return self._replace(data=replace(bins, counts=frozen(0 * bins.counts)))

    def along(self, position: int, edges: Floats) -> Mixture:
        """`in_bins` between these edges along one observable, and in the windows of the others."""
        axes = enumerate(self.data.axes)
        return self.in_bins([axis.cut_at(edges if j == position else ()) for j, axis in axes])

    def panels_at(self, values: Mapping[str, float]) -> Panels:
        """Panels that integrate every shape precisely at these values."""
        return panels_for(self.terms, self.domain, values)


def _evaluated(scope: Scope, rows: Sequence[Scaled], axis: int) -> Floats:
    nodes = [scope.graph.spread(each.relative_to(), axis) for each in rows]
    return np.array(scope.evaluate(nodes, scope.near))
