"""What a cost builds its graph with: the parameters' nodes, and a way to apply a model."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary
lazy import textwrap

import numpy as np

from talweg.arrays import DOUBLE, Flags, Floats
from talweg.data.inputs import Variables, in_form_of, map_variables, variable_list
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import SCALAR
from talweg.graph.tracing import trace
from talweg.graph.watch import DIFFERS, Obstacle
from talweg.models.base import UNBOUNDED, BoundPair, Model
from talweg.models.given import AsGiven
from talweg.models.trace_check import TraceCheck
lazy from talweg.kernel.differences import Differences
lazy from talweg.models.library.bounded_odes import bounded
lazy from talweg.models.library.reach import reaches
lazy from talweg.models.library.stand_ins import with_stand_ins

STYLES = "plain", "vectorised", "unrolled"
"""The ways to trace a function, in the order in which they are tried: as it is; with stand-ins for
libraries and each loop over the points as one pass; and with those loops run in full."""

_PRINT_ERRORS = frozenset({"fsolve"})  # they print a traceback if a plain trace ends inside them

_failures = WeakKeyDictionary[Any, dict[tuple[int, int], Obstacle | None]]()

Numbers = Sequence[np.float64] | Floats


class LaggedInput(NamedTuple):
    """An input that is constant during a minimisation, and updated before the next."""

    updated: Node
    first: float | None
    """Its first value, or None if that is what ``updated`` gives at the start."""


class Scope:
    """One graph under construction, shared by the parts of a cost."""

    def __init__(
        self,
        free: Sequence[str],
        bounds: Mapping[str, BoundPair],
        near: Mapping[str, float],
        earlier_cuts: Sequence[Floats] = (),
        checks_later: bool = False,
    ) -> None:
        self.graph = Graph()
        self.free, self.bounds = free, bounds
        self.near = near
        """Values close to those that will be tried, for placing quadrature nodes. May lack some."""
        self.earlier_cuts, self.cuts = earlier_cuts, list[Floats]()
        """For each quadrature in turn, the panel ends that it must keep, and those that it has."""
        self.parameters = {name: self.graph.parameter(j) for j, name in enumerate(free)}
        self.constants: set[int] = set()
        """The graph's entries whose arrays belong to a model or to quadrature, and not to data."""
        self.lagged: list[LaggedInput] = []
        self.changes: list[Node] = []
        """Relative changes that updating the lagged inputs would make."""
        self.opaque: list[str] = []
        """The labels of the models that could not be traced."""
        self.traces: dict[tuple[int, int], TraceCheck | None] = {}
        """By the identities of a model and its x, the check of its trace, or None if opaque."""
        self._styles: dict[tuple[int, int], str] = {}
        self._opaque_columns: dict[tuple[int, ...], list[tuple[Any, Node]]] = {}
        self.obstacles: dict[str, Obstacle | None] = {}
        """By label, what ended the last attempt to trace each opaque model."""
        self.checks_later = checks_later
        """Whether the check of each trace is left to a later call of `traces_hold`."""
        self._probe: list[float] = []
        self.shares_of_parameters: Mapping[str, float] | None = None
        """If several parts estimate their scatter, the degrees of freedom that each parameter
        takes from one of the parts that share it."""

    def ndf_of(self, count: int, names: Sequence[str]) -> float:
        """The degrees of freedom that some parameters leave to the residuals of so many points."""
        shares = self.shares_of_parameters or dict.fromkeys(self.free, 1.0)
        return max(count - sum(shares.get(name, 0.0) for name in names), 1.0)

    def lag(self, first: float | None, update: Callable[[Node], Node]) -> Node:
        """Add a `LaggedInput`. ``update`` makes its next value from the present one."""
        node = self.graph.parameter(len(self.free) + len(self.lagged))
        self.lagged.append(LaggedInput(update(node), first))
        return node

    def apply(
        self, model: Model, x: Variables | None, axis: int, arguments: Sequence[Node] | None = None
    ) -> Node:
        """The model at x, traced if it can be, and otherwise as a column that Python fills."""
        arguments = self.arguments(model) if arguments is None else arguments
        node = self.trace(model, x, axis, arguments)
        if node is not None:
            return node
        call = Call(model, x, self.graph.lengths[axis])
        key = id(model.function), *[argument.index for argument in arguments]
        for other, column in self._opaque_columns.get(key, ()):
            if type(x) is type(other) is np.ndarray and np.array_equal(x, other):
                function = self.graph.data[self.graph.entries[column.index][2]]
                return self.graph.opaque(function, arguments, axis)  # they share each call
        column = self.opaque_column(model, call.borrowed, axis, arguments)
        self._opaque_columns.setdefault(key, []).append((x, column))
        return column

    def scalar(self, model: Model, floor: float = 0.0) -> Node:
        """A function of the parameters alone. A change of ``floor`` matters even where it is 0."""
        arguments = self.arguments(model)
        node = self.trace(model, None, SCALAR, arguments)
        if node is not None:
            return node
        axis, call = self.graph.new_axis(1), Call(model, None, 1).borrowed
        return self.graph.total(self.opaque_column(model, call, axis, arguments, floor), axis)

    def evaluate(self, nodes: Sequence[Node], values: Mapping[str, float]) -> list[Any]:
        """Some nodes as numbers or arrays, at values of the free parameters."""
        point = [values[name] for name in self.free]
        return evaluate(self.graph, [node.index for node in nodes], point)

    def arguments(self, model: Model) -> list[Node]:
        return [self.parameters[name] for name in model.names]

    def traced(
        self, model: Model, x: Variables | None, axis: int, arguments: Sequence[Node]
    ) -> Node | None:
        """As `trace`, but also None unless the model is a formula that acts on each row alone."""
        node = self.trace(model, x, axis, arguments)
        inputs = {argument.index for argument in arguments}
        return node if node is not None and self.graph.is_elementwise(node.index, inputs) else None

    def trace(
        self, model: Model, x: Variables | None, axis: int, arguments: Sequence[Node]
    ) -> Node | None:
        """The model's node, or None if it has no trace or one that differs from it at `near`."""
        key, first, graph = (id(model), id(x)), len(self.graph.entries), self.graph
        is_built_in = getattr(model.function, "__module__", "") == "talweg.models.shapes"
        if model.is_formula or is_built_in or getattr(model.function, "traces_truly", False):
            return self._trace_at(_Attempt(model, "plain", arguments), x, axis)
        self._extend_probe()
        if key in self.traces:
            style = self._styles.get(key)
            return self._trace_at(_Attempt(model, style, arguments), x, axis) if style else None
        self.traces[key] = None
        case, failures = (graph.lengths[axis], len(arguments)), _failures_of(model.function)
        if case in failures:
            self.obstacles[model.label] = failures[case]
            return None
        is_noisy = "scipy.optimize" in sys.modules and reaches(model.function, _PRINT_ERRORS)
        for style in STYLES[is_noisy:]:
            if (node := self._trace_at(_Attempt(model, style, arguments), x, axis)) is not None:
                check = TraceCheck(node, arguments, axis, x, partial(Call, model))
                # Quadrature would be refined where a wrong trace has led, and may be refused there.
                can_wait = self.checks_later and not self.cuts and not graph.watch.has_looped
                if can_wait or check.passes(self._probe):
                    self.traces[key], self._styles[key] = check, style
                    return node
            graph.forget_from(first)
            if not graph.watch.has_looped and (node is not None or style != "plain"):
                break
        self.obstacles[model.label] = graph.watch.obstacle if node is None else DIFFERS
        is_x_free = any(map(graph.varies.__getitem__, graph.own_arrays.values()))
        if node is None and not (graph.looked_at or is_x_free):  # or the cause may not last
            failures[case] = graph.watch.obstacle
        return None

    def is_accurate(self, values: Mapping[str, float]) -> bool:
        """Whether the quadrature inside the traces is fine enough at some values."""
        point = [values[name] for name in self.free] + self._probe[len(self.free) :]
        return not any(evaluate(self.graph, self.graph.doubts, point))

    def traces_hold(self, point: Floats) -> bool:
        """Whether each trace agrees with its model at a point."""
        checks, k = [check for check in self.traces.values() if check], len(self.free)
        probe = self._generic(point[:k].tolist()) + point[k:].tolist() if checks else []
        return all(check.passes(probe) for check in checks)

    def _generic(self, values: Sequence[float | None]) -> list[float]:
        """A generic point near ``values``: none missing, and none whole, as 0 or 1 hides terms."""
        found = []
        for j, (name, value) in enumerate(zip(self.free, values, strict=True), 1):
            if value is None or value % 1 == 0:
                (low, high), share = self.bounds.get(name, UNBOUNDED), 0.1 + 0.618034 * j % 0.8
                value, step = (1.0, share) if value is None else (value, 1e-7 * share)
                value, step = min(max(value, low), high), min(step, share * (high - low) / 2)
                value += step if value + step <= high else -step
            found.append(value)
        return found

    def _extend_probe(self) -> None:
        """Keep a point of all the graph's parameters, at which models are called on numbers."""
        self._probe = probe = self._probe or self._generic(list(map(self.near.get, self.free)))
        for each in self.lagged[len(probe) - len(self.free) :]:
            probe.append(each.first or 0.0)
            with suppress(Exception):  # as in `TraceCheck.passes`
                if each.first is None:
                    probe[-1] = evaluate(self.graph, [each.updated.index], probe)[0]

    def _trace_at(self, attempt: _Attempt, x: Variables | None, axis: int) -> Node | None:
        if x is None:
            return self._run(attempt, None, axis)
        graph, (model, _, arguments) = self.graph, attempt
        columns = [self.column(values, axis) for values in variable_list(x)]
        if type(given := model.function) is not AsGiven:
            return self._trace_on(attempt, x, columns)
        if len(given.views) > 1:  # a call on numbers chooses one
            with suppress(Exception), np.errstate(all="ignore"):
                values = evaluate(graph, [node.index for node in arguments], self._probe)
                Call(model, x, graph.lengths[axis])(values)
        variables, kept = given.shown(x, given.views[0])
        first = len(graph.entries)
        with self._widened(columns, variables, kept):
            node = self._trace_on(attempt, in_form_of(x, variables), columns)
        if node is None or kept is None or graph.is_elementwise(node.index, range(first)):
            return node
        graph.forget_from(first)  # the masked rows are needed, so they get an axis of their own
        graph.looked_at, whole = True, graph.new_axis(len(kept))
        columns = [graph.column(values.astype(float), whole) for values in variables]
        if (node := self._trace_on(attempt, in_form_of(x, variables), columns)) is None:
            return None
        return graph.take(
            graph.spread(node, whole), graph.column(np.flatnonzero(kept).astype(float), axis)
        )

    def _trace_on(self, attempt: _Attempt, x: Variables, columns: list[Node]) -> Node | None:
        """Trace with nodes for the variables where those can stand in, and else with arrays."""
        axis, variables = columns[0].axis, variable_list(x)
        if any(values.dtype.kind != "f" for values in variables):  # a graph holds no integers
            if columns[0].varies:  # the caller wants a graph that serves any other x too
                return None
            self.graph.looked_at = True
        if type(x) is not np.ndarray or x.ndim == 1:
            pairs = zip(columns, variables, strict=True)
            items = [column if values.dtype.kind == "f" else values for column, values in pairs]
            return self._run(attempt, in_form_of(x, items), axis)
        if x.dtype.kind == "f" and (node := self._run(attempt, columns, axis, True)) is not None:
            return node
        self.graph.read.update(column.index for column in columns)
        return self._run(attempt, x, axis)

    def _run(self, attempt: _Attempt, x: Any, axis: int, stacks_x: bool = False) -> Node | None:
        graph, first = self.graph, len(self.graph.entries)
        model, style, arguments = attempt

        def styled(x: Any, *values: Node) -> Any:
            x = graph.watch.arrays.of(x) if stacks_x else x
            return in_style(model.function, graph, style)(x, *values)

        function = model.function if style == "plain" and not stacks_x else styled
        node = trace(graph, axis, function, x, *arguments, point=self._probe)
        self.constants.update(range(first, len(graph.entries)))
        return node

    @contextmanager
    def _widened(
        self, columns: list[Node], variables: list[Floats], kept: Flags | None
    ) -> Iterator[None]:
        """Trace on all points, masked or not: for that time the columns hold ``variables``.

        If the model works row by row, all but the ``kept`` rows can be dropped afterwards.
        """
        if kept is None:
            yield
            return
        graph, axis = self.graph, columns[0].axis
        first, length = len(graph.entries), graph.lengths[axis]
        before = {column.index: graph.data[column.index] for column in columns}
        graph.data.update(zip(before, variables, strict=True))
        graph.lengths[axis] = len(kept)
        yield
        graph.data.update(before)
        graph.lengths[axis] = length
        graph.looked_at |= not graph.read.isdisjoint(before)
        for index, entry in enumerate(graph.entries[first:], first):
            if entry == ("column", axis):
                graph.data[index], graph.looked_at = graph.data[index][kept], True

    def column(self, values: Floats, axis: int) -> Node:
        """The node for an array of ours, which is the same node each time."""
        graph = self.graph
        index = graph.own_arrays.get(id(values), -1)
        if graph.data.get(index) is not values or graph.axes[index] != axis:
            return graph.column(values, axis)
        return Node(graph, index)

    def opaque_column(
        self,
        model: Model,
        function: Callable[[Numbers], Floats],
        axis: int,
        arguments: Sequence[Node],
        floor: float = 0.0,
    ) -> Node:
        """A column that a Python function fills, with derivatives by finite differences."""
        self.opaque.append(model.label)
        bounds = [self.bounds.get(name, UNBOUNDED) for name in model.names]
        return self.graph.opaque(Differences(function, bounds, floor, model.label), arguments, axis)


def _failures_of(function: Any) -> dict[tuple[int, int], Obstacle | None]:
    """By the numbers of points and of parameters, where tracing a function has ended before.

    It is not tried again, which is always safe: an opaque model is called anew in each fit.
    """
    return _failures.setdefault(function, {}) if type(function) is FunctionType else {}


class _Attempt(NamedTuple):
    model: Model
    style: str
    arguments: Sequence[Node]


def in_style(function: Callable[..., Any], graph: Graph, style: str) -> Callable[..., Any]:
    """The function to call within a trace, for one of the `STYLES`."""
    return function if style == "plain" else with_stand_ins(function, graph, style)


@dataclass(frozen=True)
class Call:
    """A model at fixed x, as a function from a vector of parameters to an array (length,)."""

    model: Model
    x: Variables | None
    length: int
    complex_allowed: bool = False

    @cached_property
    def _function(self) -> Callable[..., Any]:
        function = self.model.function
        may_integrate = "scipy.integrate" in sys.modules and not self.model.is_formula
        return bounded(function) if may_integrate else function

    def __call__(self, values: Sequence[float] | Numbers) -> Floats:
        return self.borrowed(np.asarray(values, dtype=float)).copy()

    def borrowed(self, values: Numbers) -> Floats:
        """The values in what may be the model's own array, which its next call can overwrite."""
        # The model gets a copy of x, since it may write into it.
        x = self.x
        x = x.copy() if type(x) is np.ndarray else x and map_variables(x, np.array)
        try:
            returned = self._function(x, *values)
        except Exception as error:
            if x is not None and not isinstance(error, InputError):
                names = textwrap.shorten(", ".join(self.model.names), 200, placeholder=" ...")
                error.add_note(
                    f"{self.model.label} was called with all of {self.length} points as an array, "
                    f"and with one number for each of: {names}. A parameter is an array "
                    "only if its start value is one, and then has that shape."
                )
            raise
        if (
            type(returned) is np.ndarray
            and returned.shape == (self.length,)
            and returned.dtype is DOUBLE
            and not self.complex_allowed
        ):
            return returned
        column = self._as_numbers(returned)
        if column.size == self.length:
            return column.reshape(-1)
        if column.size == 1:
            return np.full(self.length, column.item())
        raise self._refusal(
            f"returned {column.size} values where {self.length} were expected. Return one for "
            "each point. An x with the shape of y reaches the model flattened"
        )

    def _as_numbers(self, returned: Any) -> Floats:
        if returned is None:
            raise self._refusal("returned nothing. Give it a return statement")
        if hasattr(returned, "magnitude") or hasattr(returned, "to_value"):
            raise self._refusal(
                "returned a quantity with units. Return plain numbers in the unit of the data"
            )
        if hasattr(returned, "filled"):
            returned = np.ma.filled(returned.astype(float), np.nan)
        column = np.asarray(returned)
        if column.dtype.kind == "c" and not self.complex_allowed:
            if column.imag.any():
                raise self._refusal(
                    "returned complex values for real data. Return its .real or abs()"
                )
            column = column.real
        return column.astype(complex if self.complex_allowed else float)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.model.label} {problem}.")
