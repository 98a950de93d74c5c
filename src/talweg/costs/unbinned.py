"""The likelihood of single events."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Expression, Sandwich, Term, stackable
from talweg.costs.binned import Binned
from talweg.costs.mixture import Mixture, Shapes
from talweg.data import inputs
from talweg.data.events import EventList
from talweg.errors import InputError
from talweg.graph.logarithms import scaled_sum
from talweg.graph.tape import SCALAR
from talweg.models.densities.normalisation import written_out
from talweg.models.densities.rules import shape_values
from talweg.models.scope import Scope


class Unbinned(Mixture):
    """-2 sum(ln density) over events, for a shape that is normalised over ``range``.

    A mapping of shapes is an extended fit, 2 sum(yields) - 2 sum(ln sum(yield * density)), in which
    each key is the expected number of events of its shape. Events outside the range are left out
    and counted in the report; an end of it may be infinite. With ``weights``, the covariance is the
    sandwich estimate.
    """

    events: Floats
    weights: Floats | None
    left_out: int
    label: str

    @stackable
    def __init__(
        self,
        model: Shapes,
        events: Any,
        range: tuple[float | None, float | None],
        weights: Any = None,
    ) -> None:
        edges = _read_range(range)
        self._set_shapes(model, edges)
        # Many events are copied only once it is known which of them stay.
        borrowed = type(events) is np.ndarray and events.dtype == float
        values = events if borrowed else inputs.as_array(events, "events")
        if values.ndim > 1 and values.size not in values.shape:
            raise InputError(
                f"events has the shape {values.shape}. Give one number for each event."
            )
        inputs.check_labels({"events": events, "weights": weights})
        hidden = inputs.hidden_points([events, weights], values.shape)
        factors = None if weights is None else inputs.as_array(weights, "weights")
        if factors is not None:
            if factors.size != values.size:
                raise InputError(
                    f"There are {factors.size} weights for {values.size} events. Give one for each."
                )
            inputs.require_finite(factors.reshape(values.shape), "weights", hidden)
            factors = factors.reshape(-1)
        given = values.size - (0 if hidden is None else int(hidden.sum()))
        if (
            hidden is not None
            or not values.size
            or not edges[0] < values.min() <= values.max() < edges[1]
        ):
            inputs.require_finite(values, "events", hidden)
            kept = (
                (values >= edges[0]) & (values <= edges[1]) & (True if hidden is None else ~hidden)
            ).reshape(-1)
            if not kept.any() and not self.yields:
                lie = (
                    f"They lie between {values.min():g} and {values.max():g}"
                    if values.size
                    else "There are none at all"
                )
                raise InputError(
                    f"No event lies in the range {edges[0]:g} to {edges[1]:g}. {lie}: check the "
                    "range and its unit. For a limit on a yield, give a mapping such as "
                    '{"signal": shape}.'
                )
            values, factors = (
                values.reshape(-1)[kept],
                None if factors is None or not kept.any() else inputs.frozen(factors[kept]),
            )
        values = inputs.frozen(values.flatten() if values is events else values.reshape(-1))
        total = float(len(values) if factors is None else factors.sum())
        if total <= 0 and len(values):
            raise InputError(
                f"The weights in range add up to {total:g}. Their sum must be positive."
            )
        name = getattr(events, "name", None) if hasattr(events, "iloc") else None
        self.__dict__.update(
            events=values, weights=factors, left_out=given - len(values), total=total
        )
        self.__dict__.update(label=name if isinstance(name, str) else "x", is_empty=not len(values))

    @property
    def event_list(self) -> EventList:  # type: ignore[override]
        own = self.events, self.total, self.weights, self.left_out, self.label
        return EventList(self.edges, *own)

    def rebinned(self, edges: Floats) -> Binned:
        binned = object.__new__(Binned).replaced(shapes=self.shapes, yields=self.yields, used=None)
        binned = binned.replaced(edges=inputs.frozen(edges), statistic="poisson", label=self.label)
        weights = [None] if self.weights is None else [self.weights, self.weights**2]
        sums = (1.0 * np.histogram(self.events, edges, weights=each)[0] for each in weights)
        return binned.with_counts(*map(inputs.frozen, sums))

    @property
    def size(self) -> int:
        return len(self.events)

    @cached_property
    def seeds(self) -> Floats:  # type: ignore[override]
        """Quantiles of the events, which crowd where a peak is narrow, and an even grid."""
        low, high = self.edges
        events = self.events if self.size else np.clip([-1.0, 1.0], low, high)
        sample = np.sort(events[:: len(events) // 1024 + 1])
        low, high = low if low > -np.inf else events.min(), high if high < np.inf else events.max()
        quantiles = sample[(np.arange(1, 32, 2) * len(sample)) >> 5]
        return np.concatenate([quantiles, low + (high - low) / 16 * np.arange(17)])

    @property
    def observations(self) -> tuple[Any, ...]:
        return self.events, self.edges, self.weights, bool(self.yields)

    @property
    def description(self) -> str:
        kind = "Extended unbinned" if self.yields else "Unbinned"
        return (
            f"{kind} fit of {self.shape_labels} to "
            f"{self.size}{'' if self.weights is None else ' weighted'} events"
        )

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        """Events at quadrature nodes, each weighted with the number expected around it."""
        nodes, widths = self.panels_at(values).nodes_and_weights()
        weights = (
            widths
            * self.densities(nodes, values).sum(axis=0)
            * (1.0 if self.yields else self.total)
        )
        return self.replaced(
            events=inputs.frozen(nodes[weights > 0]),
            weights=inputs.frozen(weights[weights > 0]),
            seeds=self.seeds,
        )

    def structure(self, arrays: list[Floats]) -> Hashable:
        arrays += [self.events] if self.weights is None else [self.events, self.weights]
        return super().structure(arrays), self.weights is None

    def express(self, scope: Scope) -> Expression:
        graph, count = scope.graph, len(self.events)
        totals = [
            Term(SCALAR, 2 * scope.parameters[name], straight=name in scope.free)
            for name in self.yields
        ]
        if not count:
            return Expression(totals, 0, "nothing", observed={"events": graph.constant(0.0)})
        axis = graph.new_axis(count)
        observed = {"events": scope.column(self.events, axis)}
        components, integrators = self.components(scope, self.events, axis)
        density = scaled_sum(components)
        logarithm = density.log()
        # The Hessian misses the curvature that a kink has just on an event. The outer product of
        # the scores, which has the same expectation, does not.
        exact = not any(each.has_moving_kink(len(integrators) == 1) for each in integrators)
        if self.weights is None:
            terms = [
                Term(axis, -2 * logarithm, logarithm, exact_errors=exact, size=graph.constant(4.0))
            ]
        else:
            weight = observed["weights"] = graph.column(self.weights, axis)
            terms = [
                Term(
                    axis,
                    -2 * (weight * logarithm),
                    logarithm,
                    abs(weight),
                    exact,
                    weight,
                    Sandwich(weight, weight * weight),
                )
            ]
        return Expression(
            terms + totals,
            count,
            "nothing",
            density.relative_to(),
            None,
            observed,
            is_accurate=self.accuracy(integrators),
        )

    def flaw(self, values: Mapping[str, float]) -> str | None:
        negative = [name for name in self.yields if values[name] < 0]
        if (found := super().flaw(values)) or not negative:
            return found
        places = self.domain.probes(values[name] for name in self.names)
        with np.errstate(all="ignore"):
            density = self.densities(places, values).sum(axis=0)
        if not density.min() < -1e-6 * density.max():
            return None
        return (
            f"With {negative[0]} below 0, the fitted density is negative near x = "
            f"{places[np.argmin(density)]:g}. The likelihood gains from that for nothing, so the "
            "values and errors are wrong. Bound the yield, or what it is tied to."
        )

    def explain(self, values: Mapping[str, float]) -> str | None:
        if (problem := super().explain(values)) or not self.size:
            return problem
        with np.errstate(all="ignore"):
            factors = [
                shape_values(shape, self.events, np.array([known[name] for name in shape.names]))[0]
                for shape, known in (written_out(each, self.domain, values) for each in self.shapes)
            ]
            density = sum(
                factor * values.get(name, 1.0)
                for factor, name in zip(factors, self.yields or [""], strict=True)
            )
        bad = np.flatnonzero(~(np.isfinite(density) & np.greater(density, 0)))
        return (
            f"the density is {np.take(density, bad[0]):g} at the event x = {self.events[bad[0]]:g}"
            if bad.size
            else None
        )


def _read_range(ends: Any) -> Floats:
    try:
        low, high = ends
    except (TypeError, ValueError):
        raise InputError(
            f"range must be a pair (low, high), not {ends!r}. An end may be np.inf."
        ) from None
    low = -np.inf if low is None else inputs.as_number(low, "range[0]", finite=False)
    high = np.inf if high is None else inputs.as_number(high, "range[1]", finite=False)
    if not low < high:
        raise InputError(f"range is ({low:g}, {high:g}), but it must rise. Give (low, high).")
    return inputs.frozen([low, high])
