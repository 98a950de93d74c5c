"""Turn a user's function of one vector into a task: compiled if it can be traced, else called."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from talweg.api.arguments import SearchBox
from talweg.api.constraints import Constraint
from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Graph, Node
from talweg.graph.rounding import within_rounding
from talweg.graph.tape import UntraceableError
from talweg.graph.tracing import trace_vector
from talweg.kernel.routine import MOST_KERNELS, BoundKernel, bind_nodes
from talweg.models.purity import ImpureError, fingerprint_of_calls
from talweg.models.scope import in_style
from talweg.optimize.numerical import Numerical, stacked
from talweg.optimize.objective import Objective
from talweg.optimize.task import Constraints, Task
lazy from talweg.graph import adjoints
lazy from talweg.problem.constraints import compiled_constraints

# A choice: a longer vector is traced as a column, and differentiated in reverse mode.
_MOST_AS_SCALARS = 48
# Choices. Each derivative is a pass over the graph, and beyond these products of its size and the
# number of passes, compiling takes longer than differences would.
_MOST_FOR_GRADIENT = 500_000
_MOST_FOR_HESSIAN = 300_000

_slot: Callable[..., list[Any]] = lru_cache(MOST_KERNELS)(lambda *structure: [])


class Function:
    """A user's function, called with care and counted.

    An exception at its first call, the start, is the user's to see. A later one counts as NaN.
    """

    def __init__(self, function: Any, name: str, shape: tuple[int, ...] | None = ()) -> None:
        if not callable(function):
            raise InputError(
                f"{name}: give a function of one vector, such as lambda x: x[0]**2 + x[1]**2, "
                f"not {function!r:.60}."
            )
        self.function, self.name, self.shape = function, name, shape
        self.calls, self.is_at_start, self.is_opaque = 0, True, False
        self.error: Exception | None = None
        """The first exception that counted as NaN."""
        self.traced: tuple[list[Node], BoundKernel] | None = None
        """Its nodes and their routine, unless it is opaque."""
        self.constraints: list[Function] = []

    def __call__(self, x: Floats) -> Any:
        """A float or an array of the known shape. The function gets a copy that it may change."""
        self.calls += 1
        try:
            returned = self.function(x.copy())
        except Exception as error:
            if self.is_at_start:
                raise
            self.error = self.error or error
            return np.full(self.shape, np.nan) if self.shape else math.nan
        self.is_at_start = False
        if isinstance(returned, float) and self.shape == ():
            return float(returned)
        array = np.asarray(returned)
        if array.dtype.kind == "b":
            raise InputError(
                f"{self.name}: it returned a truth value. Return a number, such as x[0] - 1 for "
                "x[0] >= 1."
            )
        if array.dtype.kind not in "iuf":
            raise InputError(f"{self.name}: it returned {returned!r:.60}. Return real numbers.")
        if self.shape is None and array.size:
            self.shape = (array.size,)
        if self.shape is None or array.size != math.prod(self.shape):
            wanted = f"{math.prod(self.shape)} numbers" if self.shape else "one number"
            raise InputError(f"{self.name}: it returned shape {array.shape}. Return {wanted}.")
        return array.astype(float).reshape(self.shape) if self.shape else float(array.item())

    def trace(
        self, graph: Graph, start: Floats, first: Any, vector: Node | None = None
    ) -> list[Node] | None:
        """Its nodes, if they give ``first``, its value at the start. See `trace_vector`."""

        def counted(style: str, x: Any) -> Any:
            self.calls += 1
            return in_style(self.function, graph, style)(x)

        for style in () if self.is_opaque else ("plain", "unrolled"):
            nodes = trace_vector(graph, partial(counted, style), start, vector)
            small = vector is not None or start.size * len(graph.entries) <= _MOST_FOR_GRADIENT
            if nodes and small and _agree(nodes, routine := bind_nodes(nodes), start, first):
                self.traced = nodes, routine
                return nodes
            if nodes:
                break
        self.traced = None
        return None

    def traces_hold(self, x: Floats) -> bool:
        """Whether its trace and those of its constraints hold at x. If not, all become opaque."""
        if all(_agree(*f.traced, x, f(x)) for f in (self, *self.constraints) if f.traced):
            return True
        self.traced, self.is_opaque = None, True
        return False

    def repeats(self, x: Floats, value: float) -> bool:
        """Whether it gives one value each time at x, where it gave this one."""
        if self.traced or not abs((again := self(x)) - value) > 1e-9 * abs(value):
            return True
        return not abs(self(x) - again) > 1e-9 * abs(value)


def make_task(
    f: Function,
    gradient: Any,
    constraints: Sequence[Constraint],
    region: SearchBox,
    must_start: bool,
    **settings: Any,
) -> Task:
    """With ``must_start``, the function has to be finite at the start. Silence NumPy around it."""
    first = f(region.start)
    if must_start and not math.isfinite(first):
        raise InputError(
            f"x0: f is {'NaN' if first != first else first} at the start {brief(region.start)}. "
            "Start where it is finite."
        )
    numerical: list[Numerical] = []
    objective = _traced(f, first, region, numerical) if gradient is None else None
    native, exact = objective is not None, objective is not None or gradient is not None
    if objective is None:
        given = None if gradient is None else Function(gradient, "gradient", region.start.shape)
        numerical.append(Numerical(f, given, (region.lower, region.upper), region.typical))
        objective = numerical[0].objective()
    conditions = _conditions(f, constraints, region, must_start, numerical) if constraints else None
    if conditions is not None and not isinstance(conditions.values, BoundKernel):
        native, exact = False, exact and all(item.gradient for item in constraints)

    def calibrate(x: Floats, typical: Floats) -> None:
        for part in numerical:
            part.calibrate(x, typical)

    return Task(
        objective,
        *region[1:],
        constraints=conditions,
        native=native,
        cheap_hessian=not numerical,
        exact=exact,
        differences=calibrate,
        **settings,
    )


def _slot_for(function: Any, d: int) -> list[tuple[tuple[list[Node], BoundKernel], Objective]]:
    """The place for the trace of a function that is provably what it was. It holds no arrays."""
    try:
        return _slot(fingerprint_of_calls(function, 0), d)
    except ImpureError:
        return []


def _traced(
    f: Function, first: float, region: SearchBox, numerical: list[Numerical]
) -> Objective | None:
    """Machine code for f and its derivatives. Too long a Hessian is left to differences."""
    d, kept = region.start.size, [] if f.is_opaque else _slot_for(f.function, region.start.size)
    if kept:  # `Function.traces_hold` will still check it at the minimum
        f.traced, objective = kept[0]
        return objective
    graph = Graph()
    vector = graph.vector(0, graph.new_axis(d)) if d > _MOST_AS_SCALARS else None
    nodes = f.trace(graph, region.start, first, vector)
    if nodes is None or f.traced is None:
        return None
    value = f.traced[1]
    if vector is None:
        gradient = bind_nodes(nodes, 1, d)
        if d * d * len(graph.entries) <= _MOST_FOR_HESSIAN:
            objective = Objective(value, gradient, bind_nodes(nodes, 2, d))
            if not graph.looked_at and all(type(each) is float for each in graph.data.values()):
                kept.append((f.traced, objective))
            return objective
    else:
        algebra = Algebra(graph)
        scalar = algebra.adopt(nodes[0])
        try:
            gradient = bind_nodes(
                [scalar, adjoints.gradient(algebra, scalar, algebra.adopt(vector))]
            )
        except UntraceableError:
            f.traced = None
            return None
    box = (region.lower, region.upper)
    numerical.append(
        Numerical(lambda x: value.at(x)[0], lambda x: gradient.at(x)[1:], box, region.typical)
    )
    return Objective(value, gradient, numerical[0].objective().hessian)


def _agree(nodes: list[Node], routine: BoundKernel, x: Floats, called: Any) -> bool:
    """Whether a trace gives what the call did, as one that draws random numbers will not."""
    traced, values = routine.at(x), np.asarray(called).ravel()
    return len(nodes) == values.size and all(
        within_rounding(node.graph, node.index, x, traced[k], values[k])
        for k, node in enumerate(nodes)
    )


def _conditions(
    f: Function,
    constraints: Sequence[Constraint],
    region: SearchBox,
    must_start: bool,
    numerical: list[Numerical],
) -> Constraints:
    """Machine code if all constraints can be traced, and else additions to ``numerical``."""
    functions = f.constraints = [
        Function(item.function, f"constraints: item {k}", None)
        for k, item in enumerate(constraints)
    ]
    firsts = [function(region.start) for function in functions]
    for function, first in zip(functions, firsts, strict=True):
        if must_start and not np.isfinite(first).all():
            raise InputError(
                f"{function.name} is NaN or infinite at the start {brief(region.start)}. "
                "Start where it is finite."
            )
    least_multipliers = np.repeat(
        [item.least_multiplier for item in constraints], [first.size for first in firsts]
    )
    graph, d = Graph(), region.start.size
    if not (
        f.is_opaque or d * d > _MOST_FOR_GRADIENT or any(item.gradient for item in constraints)
    ):
        pairs = zip(functions, firsts, strict=True)
        nodes = [
            node for each, first in pairs for node in each.trace(graph, region.start, first) or ()
        ]
        if (
            d * d * len(graph.entries) <= 10 * _MOST_FOR_HESSIAN
            and len(nodes) == least_multipliers.size
        ):
            return compiled_constraints(nodes, least_multipliers, d, d)
    parts = []
    for item, function, first in zip(constraints, functions, firsts, strict=True):
        given = item.gradient and Function(
            item.gradient, f"{function.name}, gradient", (first.size, d)
        )
        parts.append(Numerical(function, given, (region.lower, region.upper), region.typical))
    numerical += parts
    return stacked(parts, [first.size for first in firsts], least_multipliers)


def brief(x: Floats) -> str:
    return np.array2string(x, precision=6, threshold=8, separator=", ")
