"""Stand-ins for ``odeint`` and ``solve_ivp``: traced equations, with exact sensitivities."""

import contextvars
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.algebra import Algebra
from talweg.graph.arrays.traced import Arrays
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Graph, Node
from talweg.graph.subgraphs import extracted, graph_like, inputs_of, unknown
from talweg.graph.symbols import concrete
from talweg.kernel import switch
from talweg.kernel.odes.driver import integrate
from talweg.kernel.odes.state import FEWEST_STEPS, Equations, Settings
from talweg.kernel.routine import bind_nodes
from talweg.models.library.branches import every_way, where_valid

LOOSEST = 1e-8
"""The relative tolerance of a step, unless the caller's is tighter."""
MOST_EQUATIONS = 5000
"""A choice: the states times one more than the parameters."""

# Choices: the steps that are allowed, and the more for each time that is asked for.
_MOST_STEPS, _STEPS_PER_TIME = 100_000, 100
_MOST_INTERPRETED = 4000  # a choice: steps times equations, which take about 30 ms
_AGREEMENT = 1e-4  # with SciPy's solution, after the errors of all steps have added up
_COARSE = 1e-5  # a choice, for the tolerance in a search
_STEP = 1e-4  # relative, for second derivatives as differences of the sensitivities

_HINTS = {
    "Dfun",
    "col_deriv",
    "first_step",
    "h0",
    "hmin",
    "jac",
    "jac_sparsity",
    "printmessg",
    "tcrit",
}
"""The options that only help a solver on its way, and do not change the solution."""

_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal"})
_STAIRS = frozenset({"floor", "ceil", "trunc", "rint", "sign", "search"})


class _Switches:
    """Puts a mode in place of each step in the equations."""

    def __init__(self, graph: Graph, first: int, rates: Sequence[Node]) -> None:
        self.graph, self.first, source = graph, first, rates[0].graph
        self.wanted: list[Node] = []
        self.triggers: list[Node] = []
        """For each mode, the quantity at some value of which it changes."""
        entries = map(source.entries.__getitem__, source.ancestors(rate.index for rate in rates))
        self._extremes = {frozenset(entry[3:]) for entry in entries if entry[0] == "where"}
        """The pairs between which a choice is made. Comparing those gives a kink and no jump."""

    def __call__(self, node: Node, arguments: list[Node]) -> Node | None:
        name = node.operation
        if node.axis or not node.varies:
            return None
        if name == "remainder":
            a, b = arguments
            return a - b * self._mode(self.graph.apply("floor", a / b), a / b)  # type: ignore[no-any-return]
        if name in _STAIRS:
            return self._mode(self.graph.structural(name, None, 0, *arguments), arguments[-1])
        if (
            name in _COMPARISONS
            and frozenset(a.index for a in node.arguments) not in self._extremes
        ):
            return self._mode(self.graph.apply(name, *arguments), arguments[0] - arguments[1])
        return None

    def _mode(self, wanted: Node, trigger: Node) -> Node:
        self.wanted.append(wanted)
        self.triggers.append(trigger)
        return self.graph.parameter(self.first + len(self.wanted) - 1)


class _System:
    """Differential equations on a graph of their own, whose parameters are the x of `Work`."""

    def __init__(
        self, t: Node, y: list[Node], rates: list[Node], initial: list[Node], inputs: list[Node]
    ) -> None:
        self.states, self.count = len(y), len(inputs)
        plain = graph_like(t.graph)
        leaves = {node.index: plain.parameter(j) for j, node in enumerate([t, *inputs, *y])}
        switches = _Switches(plain, 1 + self.count + self.states * (self.count + 1), rates)
        self.rates, self.initial = (
            extracted(rates, plain, leaves, switches),
            extracted(initial, plain, leaves),
        )
        self.wanted, self.triggers = switches.wanted, switches.triggers

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name != "equations"}

    @cached_property
    def equations(self) -> Equations:
        graph, n, m = Algebra(self.rates[0].graph), self.states, self.count
        rates, initial, wanted, triggers = (
            list(map(graph.adopt, nodes))
            for nodes in (self.rates, self.initial, self.wanted, self.triggers)
        )
        t, *x = map(graph.parameter, range(1 + m + n * (m + 1)))
        inputs, y, by = x[:m], x[m : m + n], Derivatives(graph).of
        slopes = [[by(node, state) for state in y] for node in (*rates, *triggers)]

        def total(row: int, direct: Node, changes: Sequence[Node]) -> Any:
            """A derivative that is ``direct`` but for these changes of the states."""
            return sum(
                (a * b for a, b in zip(slopes[row], changes, strict=True) if a.index != graph.zero),
                direct,
            )

        def sensitivity(row: int, j: int) -> Any:
            return total(row, by([*rates, *triggers][row], inputs[j]), x[m + n * (j + 1) :][:n])

        shifts = [
            -sensitivity(row, j) / total(row, by(trigger, t), rates)
            for row, trigger in enumerate(triggers, n)
            for j in range(m)
        ]
        return Equations(
            bind_nodes([*initial, *(by(node, each) for each in inputs for node in initial)]),
            bind_nodes([*rates, *(sensitivity(row, j) for j in range(m) for row in range(n))]),
            bind_nodes([slope for row in slopes[:n] for slope in row]),
            bind_nodes([*wanted, *shifts] or [t]),
        )


class _Solution:
    """The states at some times, as an `Expandable`. It is NaN from where the integration fails."""

    def __init__(self, system: _System, times: Floats, settings: Settings) -> None:
        self.system, self.times, self.settings = system, times, settings

    @property
    def price(self) -> float:
        """The nominal seconds of a call, for the search of start values."""
        return 2e-5 + 3e-6 * self.system.states * (self.system.count + 1)

    def coarsened(self) -> _Solution:
        """As precise as that search needs, and quick to give up."""
        own = self.settings
        coarse = own._replace(
            relative=_COARSE, absolute=1e3 * own.absolute, most_steps=own.most_steps // 30
        )
        return _Solution(self.system, self.times, coarse)

    def __call__(self, order: int, point: Floats) -> Floats:
        found = self._with_sensitivities(point)
        if order < 2:
            return found if order else found[: len(found) // (len(point) + 1)]
        second = []
        for j, step in enumerate(_STEP * np.where(point == 0, 1e-3, abs(point))):
            move = step * (np.arange(len(point)) == j)
            change = self._with_sensitivities(point + move) - self._with_sensitivities(point - move)
            second.append(change[len(found) // (len(point) + 1) :] / (2 * step))
        return np.concatenate([found, *second])

    def _with_sensitivities(self, point: Floats) -> Floats:
        settings, size = self.settings, self.system.states * (len(point) + 1)
        out = np.full((size, len(self.times)), math.nan)
        # In a context of its own, since a search that needs no compiled solver does need this one.
        run: Any = partial(
            contextvars.Context().run,
            switch.run,
            integrate,
            self.system.equations,
            point,
            self.times,
        )
        if not switch.is_compiled(integrate):
            few = _MOST_INTERPRETED // size
            if run(settings._replace(most_steps=few), out) < few:
                return out.ravel()
        run(settings, out, ahead=math.inf)
        return out.ravel()


def _solver(
    arrays: Arrays,
    rates: Callable[[Any, Any], Any],
    y0: Any,
    start: float,
    end: float,
    rtol: Any,
    atol: Any,
    longest: float,
    more_steps: int = 0,
) -> Callable[[Any], Any] | None:
    """What gives the states (n, times) at some times, or None if they depend on no parameter."""
    graph, direction = arrays.graph, 1.0 if end >= start else -1.0
    initial = _scalars(arrays, y0)
    t, y = unknown(graph), [unknown(graph) for _ in initial]
    found = where_valid(*every_way(graph, rates, t if direction > 0 else -t, arrays.of(y)))
    slopes = [each if direction > 0 else -each for each in _scalars(arrays, found)]
    inputs = inputs_of([*slopes, *initial], [t, *y])
    if len(slopes) != len(y) or len(y) * (len(inputs) + 1) > MOST_EQUATIONS:
        raise graph.refusal(
            f"Return a rate for each state, and keep to {MOST_EQUATIONS:,} sensitivities"
        )
    if not inputs:
        return None
    needs = [set(graph.ancestors([slope.index])) for slope in slopes]
    band = max(
        (
            abs(i - j)
            for i, own in enumerate(needs)
            for j, each in enumerate(y)
            if each.index in own
        ),
        default=0,
    )
    is_driven = any(t.index in own for own in needs)
    system = _System(t, y, slopes, initial, inputs)
    tolerances = float(min(max(np.min(rtol), 1e-13), LOOSEST)), float(max(np.min(atol), 1e-300))

    def at(times: Any) -> Any:
        distinct, places = np.unique(
            direction * np.asarray(concrete(times), float), return_inverse=True
        )
        if not direction * start <= distinct[0] <= distinct[-1] <= direction * end:
            raise graph.refusal("Keep the times in order, and within the span")
        span = abs(end - start) or 1.0
        step = float(min(longest, span / max(len(distinct), FEWEST_STEPS) if is_driven else span))
        limits = step, _MOST_STEPS + _STEPS_PER_TIME * len(distinct) + int(span / step) + more_steps
        settings = Settings(
            len(y), band, len(system.wanted), direction * start, *tolerances, *limits
        )
        node = graph.expansion(
            _Solution(system, distinct, settings), inputs, graph.axis_for(len(y) * len(distinct))
        )
        graph.tolerances[node.index] = _AGREEMENT
        curves = [
            graph.window(node, i * len(distinct), graph.axis_for(len(distinct)))
            for i in range(len(y))
        ]
        return arrays.of([arrays.of(curve)[places] for curve in curves])

    return at


def _scalars(arrays: Arrays, values: Any) -> list[Node]:
    if type(values) in (list, tuple):
        return [node for each in values for node in _scalars(arrays, each)]
    array = arrays.of(values)
    return [arrays.graph.lift(array[place]).as_number() for place in np.ndindex(array.shape)]


def odeint(
    arrays: Arrays,
    real: Any,
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
    full_output: bool = False,
    **hints: Any,
) -> Any:
    def rates(t: Any, y: Any) -> Any:
        return func(t, y, *args) if tfirst else func(y, t, *args)

    if not hints.keys() <= _HINTS:
        raise TypeError
    times = np.asarray(concrete(t), float)
    relative, absolute = (LOOSEST if each is None else each for each in (rtol, atol))
    at = _solver(
        arrays, rates, y0, times[0], times[-1], relative, absolute, hmax or math.inf, mxstep
    )
    if at is None:
        options = {"rtol": rtol, "atol": atol, "hmax": hmax, "mxstep": mxstep, "tfirst": tfirst}
        return real(func, concrete(y0), times, concrete(args), full_output=full_output, **options)
    return (at(times).T, {"message": "Integration successful."}) if full_output else at(times).T


def solve_ivp(
    arrays: Arrays,
    real: Any,
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    *,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = math.inf,
    events: Any = None,
    vectorized: bool = False,
    **hints: Any,
) -> Any:
    if events is not None or vectorized or not hints.keys() <= _HINTS:
        raise TypeError
    start, end = map(float, concrete(list(t_span)))
    at = _solver(
        arrays, lambda t, y: fun(t, y, *(args or ())), y0, start, end, rtol, atol, float(max_step)
    )
    if at is None:
        return real(
            fun,
            (start, end),
            concrete(y0),
            method,
            concrete(t_eval),
            dense_output,
            args=concrete(args),
            rtol=rtol,
            atol=atol,
            max_step=max_step,
        )
    solution = _Result(success=True, status=0, message="", sol=at if dense_output else None)
    if t_eval is not None:
        solution.t, solution.y = t_eval, at(t_eval)
    return solution


class _Result(SimpleNamespace):
    """Without ``t_eval`` it has no ``y``, since the solver's own times follow the parameters."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
