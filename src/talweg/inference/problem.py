"""A cost with the roles of its parameters, traced into one graph and ready for a solver."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Expression, Term
from talweg.costs.model import UNBOUNDED
from talweg.costs.scope import Scope
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.linearity import linear_parameters
from talweg.graph.nodes import Node
from talweg.inference.forms import Forms
from talweg.inference.setup import Setup
from talweg.kernel.portable import Routine
from talweg.kernel.routine import BoundKernel, bind, bind_nodes
from talweg.optimize.levenberg_marquardt import KINK, LOWER, UPPER, Rule
from talweg.optimize.objective import Objective
from talweg.optimize.rounds import Task

# Beyond this many free parameters, BLAS forms J'J sooner than LLVM compiles its k * k / 2 sums.
MOST_IN_SUMS = 48


class Problem:
    """The solver's view of a fit.

    A point is a vector of the free parameters, followed by the inputs that the cost holds fixed in
    each minimisation. ``near`` gives values of free parameters that quadrature should suit.
    """

    def __init__(
        self, setup: Setup, near: Mapping[str, float], cuts: Sequence[Floats] = ()
    ) -> None:
        self.setup, self.free = setup, setup.free
        scope = self.scope = Scope(setup.free, setup.bounds, setup.completed(near), cuts)
        graph = self.graph = scope.graph
        for name, value in setup.fixed.items():
            scope.parameters[name] = graph.number(value)
        for name, rule in setup.tied.items():
            scope.parameters[name] = scope.scalar(rule)

        parts = self.parts = setup.cost.parts
        unknown = [part for part in parts if part.scatter_unknown]
        if unknown and sum(not part.is_penalty for part in parts) > 1:
            scope.scatter_share = _scatter_share(setup)
        self.expressions: list[Expression] = [part.express(scope) for part in parts]
        self.terms: list[Term] = [term for each in self.expressions for term in each.terms]
        self.conditions = [scope.scalar(model) for model, _ in setup.constraints]
        """The node of each constraint."""
        self.measurements = sum(each.measurements for each in self.expressions)
        self.scaled_afterwards = any(each.goodness == "squares" for each in self.expressions)
        """Whether the value is a plain sum of squares, whose scale the residuals must tell."""
        self.only_squares = all(
            term.value.operation == "square" and term.inner is not None for term in self.terms
        )
        self.two_curvatures = any(term.exact_errors for term in self.terms)

        self.box = np.zeros((3, len(self.free)))
        self.box[LOWER], self.box[UPPER] = UNBOUNDED
        for j, name in enumerate(self.free if setup.bounds or len(parts) > 1 else ()):
            self.box[LOWER, j], self.box[UPPER, j] = setup.bounds.get(name, UNBOUNDED)
            self.box[KINK, j] = sum(each.kinks.get(name, 0.0) for each in self.expressions)
        self._routines: dict[Any, BoundKernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Graphs travel; machine code is made again where it is needed."""
        return {**self.__dict__, "_routines": {}}

    @property
    def inputs(self) -> int:
        """The length of a point."""
        return len(self.free) + len(self.scope.holds)

    def point(self, values: Mapping[str, float]) -> Floats:
        """The point for some values of the free parameters, at which no round has been run."""
        holds = self.scope.holds
        point = np.array(
            [values[name] for name in self.free] + [hold.first or 0.0 for hold in holds],
            dtype=float,
        )
        for slot, hold in enumerate(holds, len(self.free)):
            if hold.first is None:
                point[slot] = evaluate(self.graph, [hold.renewed.index], point)[0]
        return point

    def values(self, point: Floats) -> dict[str, float]:
        """All parameters at a point, in the order of their names."""
        values = dict(zip(self.free, point.tolist(), strict=False))
        if len(values) == len(self.setup.names):
            return values
        values = self.setup.completed(values)
        return {name: values[name] for name in self.setup.names}

    def form(self, name: str, parts: Sequence[int] | None = None) -> BoundKernel:
        """The routine for a method of `Forms`, on the whole cost or on some of its parts."""
        key = name if parts is None else (name, *parts)
        routine = self._routines.get(key)
        if routine is None:
            terms = (
                self.terms
                if parts is None
                else [term for j in parts for term in self.expressions[j].terms]
            )
            count = len(self.free)
            structure = (name, count, *(_signature(term) for term in terms))
            routine = bind(
                self.graph, structure, lambda graph: getattr(Forms(graph, terms, count), name)()
            )
            self._routines[key] = routine
        return routine

    def model(self, name: str) -> Routine:
        """The routine that fills a solver's model: ``"steps"``, ``"errors"`` or ``"exact"``."""
        if name == "errors" and not self.two_curvatures:
            name = "steps"
        if name == "steps" and len(self.free) > MOST_IN_SUMS:
            from talweg.inference.rows import ByRows

            return ByRows(self, with_root=False)
        return self.form(name)

    def task(self) -> Task:
        """What Levenberg-Marquardt works on. Its routines all fill the whole model."""
        steps = self.model("steps")
        return self.task_with(steps, self.model("errors") if self.two_curvatures else steps)

    def task_with(self, first: Routine, last: Routine) -> Task:
        """A task that begins on one curvature and ends on another."""
        return Task(Objective(first, first, last), self._renewal() if self.scope.holds else first)

    def _renewal(self) -> BoundKernel:
        if "renewal" not in self._routines:
            change = sum((abs(change) for change in self.scope.changes), self.graph.constant(0.0))
            self._routines["renewal"] = bind_nodes(
                [*(hold.renewed for hold in self.scope.holds), change]
            )
        return self._routines["renewal"]

    def rule(self, tolerance: float, max_iterations: int, damping: float) -> Rule:
        """Where chi2 is far below its degrees of freedom, the real scatter sets the unit too."""
        ndf = (
            max(self.measurements - len(self.free), 1.0)
            if self.only_squares or self.scaled_afterwards
            else 0.0
        )
        largest = math.inf if self.scaled_afterwards else 1.0
        return Rule(
            float(tolerance), int(max_iterations), float(ndf), largest, damping, self.two_curvatures
        )

    @cached_property
    def linear(self) -> tuple[int, ...]:
        """Free parameters in which the residuals of a sum of squares are jointly linear."""
        inner = [term.inner for term in self.terms if term.inner is not None]
        if not inner or any(
            term.value.operation != "square" for term in self.terms if term.inner is not None
        ):
            return ()
        if any(term.inner is None for term in self.terms) and not self.box[KINK].any():
            return ()
        facts = self.form("steps" if len(self.free) <= MOST_IN_SUMS else "rows").kernel.facts
        if "linear" not in facts:
            facts["linear"] = linear_parameters(
                self.graph, [node.index for node in inner], len(self.free)
            )
        return facts["linear"]  # type: ignore[no-any-return]

    @property
    def is_linear(self) -> bool:
        return len(self.linear) == len(self.free)

    def is_accurate(self, point: Floats) -> bool:
        """Whether the quadrature that was chosen for ``near`` is precise at this point."""
        checks = [each.is_accurate for each in self.expressions if each.is_accurate]
        return all(check(self.values(point)) for check in checks)

    def refined(self, point: Floats) -> "Problem":
        """The problem on quadrature that is precise at this point, and wherever it was before."""
        return Problem(
            self.setup, dict(zip(self.free, point.tolist(), strict=False)), self.scope.cuts
        )

    def opaque_functions(self) -> list[Any]:
        """The `Differences` behind the opaque columns."""
        if not self.scope.opaque:
            return []
        return [
            item
            for index, item in self.graph.data.items()
            if self.graph.entries[index][0] == "function"
        ]

    def column(self, node: Node, axis: int, point: Floats) -> Floats:
        """The rows of a node at a point, by NumPy."""
        return np.broadcast_to(
            evaluate(self.graph, [node.index], point)[0], self.graph.lengths[axis]
        )


def _signature(term: Term) -> tuple[Any, ...]:
    parts = (term.value, term.inner, term.weight, term.size, *(term.sandwich or ()))
    return (
        term.axis,
        term.exact_errors,
        *[(part.index,) if type(part) is Node else part for part in parts],
    )


def _scatter_share(setup: Setup) -> float:
    """The degrees of freedom per point, shared evenly among the data without uncertainties."""
    points, names = 0, set()
    for part in setup.cost.parts:
        if part.scatter_unknown:
            count, own = part.size, {name for name in part.names if name in setup.free}
            if count <= len(own):
                raise InputError(
                    f"{part!r} has {count} points, too few to tell its own scatter beside the "
                    "other costs. Give it yerr."
                )
            points, names = points + count, names | own
    return 1 - len(names) / points
