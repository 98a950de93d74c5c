"""Stand-ins for SciPy's root finders in one unknown, with an implicit function's derivatives."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.algebra import Algebra
from talweg.graph.arrays.traced import Arrays
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Node
from talweg.graph.operations import OPERATIONS
from talweg.graph.operators import LOOKUPS
from talweg.graph.subgraphs import dependents, extracted, graph_like, inputs_of, unknown
from talweg.kernel.routine import BoundKernel, bind_nodes
from talweg.models.library.branches import per_point
from talweg.models.library.language import from_table

_MOST_ITERATIONS = 200
_SETTLED = 1e-10  # relative; two more steps in the graph give the last digits
_AGREEMENT = 1e-6  # with SciPy's root


class _Roots:
    """The root of each row of a function, and then the slopes there, as an `Expandable` of order 0.

    It takes Newton's steps. With two ``ends`` it bisects where a step leaves the bracket or gains
    too little; with one start it halves a step that does not lower the function.
    """

    def __init__(self, value: Node, variable: Node, ends: list[Node], inputs: list[Node]) -> None:
        graph = graph_like(value.graph)
        leaves = {node.index: graph.parameter(j) for j, node in enumerate(inputs)}
        leaves[variable.index] = self.variable = graph.vector(len(inputs), variable.axis)
        self.value, *self.ends = extracted([value, *ends], graph, leaves)

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name != "_routines"}

    @cached_property
    def _routines(self) -> tuple[BoundKernel, BoundKernel]:
        graph = Algebra(self.value.graph)
        value, variable = graph.adopt(self.value), graph.adopt(self.variable)
        slope = graph.spread(Derivatives(graph).of(value, variable), value.axis)
        return bind_nodes([value, slope]), bind_nodes(self.ends)

    def __call__(self, order: int, point: Floats) -> Floats:
        function, ends = self._routines

        def at(x: Floats) -> Any:
            return function.at(np.concatenate((point, x))).reshape(2, -1)

        starts = ends.at(point).reshape(len(self.ends), -1)
        x, slope, is_found = _bracketed(at, *starts) if len(starts) == 2 else _damped(at, starts[0])
        return np.concatenate((np.where(is_found, x, np.nan), slope))


def _bracketed(at: Callable[[Floats], Any], low: Floats, high: Floats) -> tuple[Any, Any, Any]:
    below, above = at(low)[0], at(high)[0]
    exists, x, last = below * above <= 0, (low + high) / 2, high - low
    x = np.where(below == 0, low, np.where(above == 0, high, x))
    floor = 1e-6 * abs(last)
    for _ in range(_MOST_ITERATIONS):
        value, slope = at(x)
        is_low, step = value * below > 0, value / slope
        low, high = np.where(is_low, x, low), np.where(is_low, high, x)
        is_done = (abs(step) <= _SETTLED * (abs(x) + floor)) | (value == 0)
        if (is_done | ~exists).all():
            break
        is_good = ((x - step - low) * (x - step - high) < 0) & (2 * abs(step) <= abs(last))
        last = np.where(is_done, 0.0, np.where(is_good, step, x - (low + high) / 2))
        x = x - last
    return x, slope, exists & is_done


def _damped(at: Callable[[Floats], Any], x: Floats) -> tuple[Any, Any, Any]:
    (value, slope), share, floor = at(x), np.ones(len(x)), 1e-6 * abs(x)
    for _ in range(_MOST_ITERATIONS):
        step = value / slope
        is_done = (abs(step) <= _SETTLED * (abs(x) + floor)) | (value == 0)
        if (is_done | ~np.isfinite(step)).all():
            break
        trial = x - share * step
        found = at(trial)
        is_lower = (abs(found[0]) < abs(value)) & ~is_done
        x, (value, slope) = np.where(is_lower, trial, x), np.where(is_lower, found, (value, slope))
        share = np.where(is_lower, np.minimum(2 * share, 1.0), share / 2)
    return x, slope, is_done


def _root(
    arrays: Arrays, function: Callable[..., Any], args: Any, *ends: Any, lead: Any = ()
) -> Any:
    """``lead`` indexes the unknown as the function expects it."""
    graph, args = arrays.graph, args if type(args) is tuple else (args,)
    graph.looked_at = True  # so that each fit checks that SciPy finds the same root

    def value_at(x: Any) -> Any:
        return arrays.flat(per_point(graph, function, arrays.of(x)[lead] if lead else x, *args))

    given = [arrays.of(each) for each in ends]
    guess = graph.lift(given[0])
    rows = max(value_at(guess).size, *(each.size for each in given))
    axis = graph.axis_for(rows)
    variable = unknown(graph, axis)
    starts = [graph.spread(graph.lift(each), axis) for each in given]
    value = value_at(variable if rows > 1 else graph.total(variable, axis))
    if rows > 1 and not _acts_by_row(value, variable):
        raise graph.refusal("Only equations in one unknown are traced")
    inputs = inputs_of([value, *starts], [variable]) or [graph.constant(0.0)]
    both = graph.expansion(
        _Roots(value, variable, starts, inputs), inputs, graph.axis_for(2 * rows)
    )
    x, slope = (
        graph.apply("held", graph.window(both, first, axis if rows > 1 else 0))
        for first in (0, rows)
    )
    for _ in range(2):  # each step with a fixed slope makes one more derivative exact
        x = x - graph.lift(arrays.shaped(value_at(x), x.shape)) / slope
    graph.tolerances[x.index] = _AGREEMENT
    return x


def _acts_by_row(value: Node, variable: Node) -> bool:
    graph, dependent = value.graph, dependents([value], [variable])
    lookups = [
        i
        for i in dependent
        if graph.entries[i][0] in LOOKUPS and graph.entries[i][2] not in dependent
    ]
    return all(graph.entries[i][0] in OPERATIONS for i in dependent - {variable.index, *lookups})


def _in_bracket(
    arrays: Arrays,
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = 0,
    rtol: Any = 0,
    maxiter: Any = 0,
) -> Any:
    return _root(arrays, f, args, a, b)


def _newton(
    arrays: Arrays,
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 0,
    maxiter: Any = 0,
    fprime2: Any = None,
) -> Any:
    return _root(arrays, func, args, x0)


def _fsolve(
    arrays: Arrays, func: Any, x0: Any, args: Any = (), *, xtol: Any = 0, maxfev: Any = 0
) -> Any:
    """In a loop over the points, each has an array of one unknown."""
    start = arrays.of(x0)
    if start.size > 1 and not arrays.graph.watch.per_point:
        return _root(arrays, func, args, start)
    return arrays.of(
        _root(arrays, func, args, start[0] if start.shape[:1] == (1,) else start, lead=(None,))
    )[None]


def _root_scalar(
    arrays: Arrays,
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    *,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = 0,
    rtol: Any = 0,
) -> Any:
    return SimpleNamespace(
        root=_root(arrays, f, args, *([x0] if bracket is None else bracket)), converged=True
    )


stand_in = from_table(
    {
        **dict.fromkeys(["brentq", "brenth", "bisect", "ridder"], _in_bracket),
        "newton": _newton,
        "fsolve": _fsolve,
        "root_scalar": _root_scalar,
    },
    lambda _: True,
)
