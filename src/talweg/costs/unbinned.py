"""The likelihood of single events."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Arrays, Cost, Experiment, Leaves
from talweg.costs.binned import Binned
from talweg.costs.expression import Expression, Sandwich, Term
from talweg.costs.sets.stacks import Arguments, Each, StackedArrays, as_numbers
from talweg.costs.shape_cost import ShapeCost, Shapes, accuracy, has_yields, read_shapes
from talweg.data import inputs
from talweg.data.events import EventList, column_names, read_events
from talweg.data.histogram_axes import Columns, read_windows, within
from talweg.errors import InputError
from talweg.graph.logarithms import scaled_sum
from talweg.graph.nodes import Graph
from talweg.graph.tape import SCALAR
from talweg.models.densities.mixture import Mixture
from talweg.models.densities.quantiles import Quantiles
from talweg.models.scope import Scope
from talweg.models.x_derivatives import acts_pointwise
lazy from talweg.models.densities.joint import require_upright_jumps
lazy from talweg.models.densities.numerical import weighted_nodes
lazy from talweg.models.densities.sampling import Sampler

MOST_EVENTS = 10**8
"""In one toy. They take 800 MB on each thread."""

_ASIMOV_STRATA = 24  # a choice


class Unbinned(ShapeCost):
    """-2 sum(ln density) over events, for a shape that is normalised over ``range``.

    A mapping of shapes is an extended fit, 2 sum(yields) - 2 sum(ln sum(yield * density)), in which
    each key is the expected number of events of its shape. Events outside the range are left out
    and counted in the report; an end of it may be infinite. With ``weights``, the covariance is the
    sandwich estimate. ``range`` may be a list of windows, and a key a formula.

    For up to four observables, ``events`` is a mapping or a data frame, and ``range`` maps the name
    of each to its ends. The density is normalised over those, for each value of the columns in
    ``given``. A formula uses the names, and a function's ``x`` is a tuple, ``range`` first.
    """

    observed_argument = 1, "events"

    def __init__(
        self,
        model: Shapes,
        events: Any,
        range: Any,
        weights: Any = None,
        given: str | Sequence[str] = (),
    ) -> None:
        is_named = isinstance(range, Mapping)
        found = read_events(
            events, range, weights, given, has_yields(model, range if is_named else ())
        )
        unused = (
            [n for n in column_names(events) or () if n not in found.columns] if is_named else []
        )
        shapes, yields = read_shapes(model, found, is_named, unused)
        self.__dict__.update(mixture=Mixture(shapes, yields, found), is_empty=not len(found.x))

    @property
    def event_list(self) -> EventList:  # type: ignore[override]
        return self.mixture.data  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return len(self.event_list.x)

    @property
    def observations(self) -> tuple[Any, ...]:
        events = self.event_list
        ends = np.concatenate([np.ravel(each.windows) for each in events.observables])
        _, *others = events.columns.values()
        return events.x, ends, events.weights, bool(self.mixture.yields), *others, len(events.given)

    @property
    def description(self) -> str:
        kind = "Extended unbinned" if self.mixture.yields else "Unbinned"
        weighted = "" if self.event_list.weights is None else " weighted"
        given = f", given {', '.join(self.event_list.given)}" * bool(self.event_list.given)
        return f"{kind} fit of {self.mixture.label} to {self.size}{weighted} events{given}"

    def structure(self, arrays: list[Floats]) -> Hashable:
        arrays += self.observed_arrays().values()
        return super().structure(arrays), self.event_list.weights is None

    def express(self, scope: Scope) -> Expression:
        graph, events = scope.graph, self.event_list
        totals = [
            Term(SCALAR, 2 * graph.lift(amount), straight=key in scope.free)
            for key, amount in zip(
                self.mixture.yields, self.mixture.amounts(scope.parameters), strict=True
            )
        ]
        if not self.size:
            return Expression(
                totals,
                0,
                "nothing",
                observed=dict.fromkeys(self.observed_arrays(), graph.constant(0.0)),
            )
        axis = graph.new_axis(self.size)
        observed = {key: scope.column(x, axis) for key, x in self._keyed(events.columns).items()}
        components, integrators = self.mixture.components(scope, events.variables, axis)
        density = scaled_sum(components)
        log = density.log()
        # The Hessian misses the curvature that a kink has just on an event. The outer product of
        # the scores, which has the same expectation, does not.
        exact = not any(each.has_moving_kink(len(integrators) == 1) for each in integrators)
        if events.weights is None:
            term = Term(axis, -2 * log, log, exact_errors=exact, size=graph.constant(4.0))
        else:
            weight = observed["weights"] = graph.column(events.weights, axis)
            sandwich = Sandwich(weight, weight * weight)
            term = Term(axis, -2 * (weight * log), log, abs(weight), exact, weight, sandwich)
        each = Expression([term, *totals], self.size, "nothing", density.relative_to())
        each.observed, each.is_accurate = observed, accuracy(integrators)
        return each

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        super().check(values, free)
        for shape in self.models if self.event_list.is_joint else ():
            if shape.is_known(values):
                require_upright_jumps(shape, self.mixture.box(), values, free)

    def flaw(self, values: Mapping[str, float]) -> str | None:
        amounts = zip(self.mixture.yields, self.mixture.amounts(values), strict=True)
        negative = [key for key, amount in amounts if amount < 0]
        if (found := super().flaw(values)) or not negative:
            return found
        places = self.mixture.probes(values[name] for name in self.names)
        with np.errstate(all="ignore"):
            density = self.mixture.densities(places, values).sum(axis=0)
        if not density.min() < -1e-6 * density.max():
            return None
        return (
            f"With {negative[0]} below 0, the fitted density is negative near "
            f"{self.mixture.place(places, np.argmin(density))}. The likelihood gains from that "
            "for nothing, so the values and errors are wrong. Bound the yield, or what it is "
            "tied to."
        )

    def explain(self, values: Mapping[str, float]) -> str | None:
        if (problem := super().explain(values)) or not self.size:
            return problem
        scope, x = Scope(self.names, {}, values), self.event_list.variables
        density = scaled_sum(self.mixture.components(scope, x, scope.graph.new_axis(self.size))[0])
        with np.errstate(all="ignore"):
            log, value = scope.evaluate([density.log(), density.relative_to()], values)
        bad = np.flatnonzero(~np.isfinite(log + np.zeros(self.size)))
        if not bad.size:
            return None
        height = np.broadcast_to(value, self.size)[bad[0]]
        return f"the density is {height:g} at the event {self.mixture.place(x, bad[0])}"

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost | None:
        """Events at quadrature nodes, each weighted with the number expected around it."""
        mixture, events = self.mixture, self.event_list

        def density(x: Any) -> Any:
            return mixture.densities(x, values).sum(axis=0)

        if events.is_joint:
            strata = events.strata(_ASIMOV_STRATA)
            if not (
                found := weighted_nodes(mixture.box(), strata.points if strata else {}, density)
            ):
                return None
            nodes, weights = (
                found[0],
                (found[1] * (strata.shares[:, None] if strata else 1.0)).ravel(),
            )
        else:
            x, widths = mixture.panels_at(values).nodes_and_weights()
            nodes, weights = {events.name: x}, widths * density(x)
        kept = weights > 0
        columns = {name: inputs.frozen(x[kept]) for name, x in nodes.items()}
        weights = inputs.frozen(weights[kept] * (1.0 if mixture.yields else events.total))
        return self.with_data(replace(events.with_events(columns, weights), total=events.total))

    def rebinned(self, *edges: Floats, strata: int = 4) -> Cost:
        return Binned.of(self.mixture._replace(data=self.event_list.binned(*edges, strata=strata)))

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        events, yields = self.event_list, self.mixture.yields
        total = self.mixture.total(truth) if yields else events.total
        mean = total if events.weights is None else self.size * (total / events.total)
        if not 0 <= mean <= MOST_EVENTS:
            raise InputError(
                f"The true yields give {mean:g} events in a toy, where 0 to {MOST_EVENTS:,} can "
                "be drawn. For more, use tw.Binned."
            )
        if events.is_joint:
            sampler = Sampler.of(self.mixture, truth, events.given) if mean else None
            if sampler:
                typical = events.with_events(
                    sampler(np.random.default_rng(0), 256), None
                ).reseeded()
                events = events.seeded_like(typical) if self.size else typical
            return Experiment(
                self.with_data(events),
                len(events.columns) * (int(mean) + 1),
                partial(self._draw_joint, mean, sampler),
            )
        quantiles = Quantiles.of(self.mixture, truth) if mean else None
        stretches = None if events.weights is None else _stretches(events.x, events.weights)
        if quantiles is not None:
            # Quadrature must suit where the toys' events lie, which need not be where the data did.
            typical = replace(events, x=quantiles(np.linspace(0.001, 0.999, 64)), given_seeds=None)
            events = replace(events, given_seeds=typical.seeds) if self.size else typical
        sample = partial(self._draw, mean, quantiles, stretches)
        return Experiment(self.with_data(events), int(mean) + 1, sample)

    def _draw(
        self,
        mean: float,
        quantiles: Quantiles | None,
        stretches: Floats | None,
        random: np.random.Generator,
        sets: int,
    ) -> Arrays:
        """Events by inverse transform sampling.

        Weights are drawn from the observed ones. Each brings along the stretch of the distribution
        that it stood for, so weights that depend on x keep doing so, and the weighted events
        follow the model exactly.
        """
        arrays: Arrays = {"offsets": self._offsets(mean, random, sets)}
        shares = random.random(arrays["offsets"][-1])
        if stretches is not None:
            picked = random.integers(stretches.shape[1], size=len(shares))
            arrays["weights"], begin, length = (row[picked] for row in stretches)
            shares = begin + length * shares
        return arrays | {"events": shares if quantiles is None else quantiles.of_many(shares)}

    def _draw_joint(
        self, mean: float, sampler: Sampler | None, random: np.random.Generator, sets: int
    ) -> Arrays:
        """Events of several variables. Weights are drawn from the observed ones, whatever those."""
        events, offsets = self.event_list, self._offsets(mean, random, sets)
        drawn = (
            sampler(random, offsets[-1]) if sampler else dict.fromkeys(events.columns, np.zeros(0))
        )
        weights = (
            {}
            if events.weights is None
            else {"weights": random.choice(events.weights, offsets[-1])}
        )
        return self._keyed(drawn) | weights | {"offsets": offsets}

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return Experiment(self, self.size, self._resample)

    def _resample(self, random: np.random.Generator, sets: int) -> Arrays:
        offsets = self._offsets(self.size, random, sets)
        picked = random.integers(self.size, size=offsets[-1])
        arrays = {name: values[picked] for name, values in self.observed_arrays().items()}
        return arrays | {"offsets": offsets}

    def _offsets(self, mean: float, random: np.random.Generator, sets: int) -> Integers:
        """Where each toy's events begin. Their number is Poisson in an extended fit."""
        counts = random.poisson(mean, sets) if self.mixture.yields else np.full(sets, self.size)
        return np.concatenate([[0], np.cumsum(counts)])

    def _keyed(self, columns: Columns) -> Arrays:
        return {key: columns[name] for name, key in self.event_list.keys.items()}

    def observed_arrays(self) -> Arrays:
        arrays, weights = self._keyed(self.event_list.columns), self.event_list.weights
        return arrays if weights is None else arrays | {"weights": weights}

    def with_arrays(self, arrays: Arrays) -> Cost:
        columns = {name: arrays[key] for name, key in self.event_list.keys.items()}
        return self.with_data(self.event_list.with_events(columns, arrays.get("weights")))

    def kept_rows(self) -> Flags:
        kept = self.event_list.kept
        return np.ones(self.size, bool) if kept is None else kept

    def at_rows(self, rows: Integers) -> Cost:
        if not len(rows) and not self.mixture.yields:
            raise InputError("no event lies in the range. Leave its label out too.")
        part = super().at_rows(rows)
        events = part.event_list.reseeded() if len(rows) else part.event_list  # type: ignore[union-attr]
        return self.with_data(events).replaced(is_empty=not len(rows))  # type: ignore[arg-type]

    def leaves(self, expression: Expression, graph: Graph, names: Iterable[str]) -> Leaves | None:
        x = inputs.map_variables(self.event_list.variables, lambda rows: rows[:16])
        is_pointwise = all(acts_pointwise(shape, x) for shape in self.models)
        return super().leaves(expression, graph, names) if is_pointwise else None

    @classmethod
    def is_nested(cls, observed: Any) -> bool:
        return super().is_nested(observed) and not hasattr(observed, "columns")

    @classmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        events = arguments["events"]
        if isinstance(arguments["range"], Mapping) or len(events) < 2 or np.ndim(events[0]) != 1:
            return 0
        if getattr(events, "shape", (0, 0))[1] == 1:  # a column
            return 0
        arguments["range"] = read_windows(arguments["range"])
        for name in ("events", "weights"):
            if (rows := arguments[name]) is None:
                continue
            if not hasattr(rows, "__len__") or len(rows) != len(events):
                raise InputError(f"Give weights as one array for each of {len(events)} data sets.")
            arguments[name] = Each([as_numbers(row, f"{name}[{j}]") for j, row in enumerate(rows)])
        return len(events)

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        given = {name: arguments[name].values for name in ("events", "weights") if arguments[name]}
        kept: dict[str, list[Floats]] = {name: [] for name in given}
        sound = np.zeros(len(given["events"]), bool)
        for j, masked in enumerate(zip(*given.values(), strict=True)):
            rows = [np.ma.filled(row, np.nan) for row in masked]
            sound[j] = all(row.shape == (rows[0].size,) and np.isfinite(row).all() for row in rows)
            inside = within(rows[0], arguments["range"])
            for lists, row in zip(kept.values(), rows, strict=True):
                lists.append(row[inside] if sound[j] else np.zeros(0))
            sound[j] &= (kept["weights"][j].sum() if "weights" in kept else inside.sum()) > 0
        arrays = {name: np.concatenate(lists) for name, lists in kept.items()}
        return StackedArrays(arrays, sound, np.cumsum([0, *map(len, kept["events"])]))


def _stretches(events: Floats, weights: Floats) -> Floats:
    """Rows (3, events) of the weights in order of x, and the begin and the length of the stretch
    of the distribution function that each stands for.

    Neighbours share a stretch until their weights, which may be negative, add up above 0.
    """
    ordered = weights[np.argsort(events)]
    running = np.cumsum(ordered) / ordered.sum()
    highest = np.maximum.accumulate(np.concatenate([[0.0], running[:-1]]))
    closes = (running > highest) & (running < 1)
    closes[-1] = False
    cuts = np.concatenate([[0.0], running[closes], [1.0]])
    group = np.cumsum(closes) - closes
    return np.array([ordered, cuts[group], np.diff(cuts)[group]])
