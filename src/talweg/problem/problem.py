"""A cost with the roles of its parameters, traced into one graph and ready for a solver."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Expression, Sum, Term
from talweg.costs.expression import Accuracy
from talweg.graph.algebra import Algebra
from talweg.graph.evaluation import evaluate
from talweg.graph.linearity import linear_parameters
from talweg.graph.nodes import Graph, Node
from talweg.kernel.jittable import Routine
from talweg.kernel.routine import BoundKernel, bind, bind_nodes, with_data
from talweg.models.base import UNBOUNDED
from talweg.models.scope import Scope
from talweg.optimize.bounds import Bounds
from talweg.optimize.levenberg_marquardt import SolverOptions
from talweg.optimize.objective import Objective
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.reweighting import ReweightedObjective
from talweg.problem import opaque_plans
from talweg.problem.forms import Forms
from talweg.problem.plans import plan_cache_for
from talweg.problem.setup import Setup
from talweg.problem.writing import Written, facts_of, guarded, write
lazy from talweg.problem.analytic import analytic_form
lazy from talweg.problem.jacobian import ByGradients, ByJacobian, SparseDerivatives
lazy from talweg.problem.repeatability import require_repeatable

# The code that sums J'J in registers grows as k * k. For fewer free parameters than the first
# number it compiles as soon as that for J does, and beyond the second BLAS is quicker at each call.
_FEWEST_BY_BLAS, MOST_IN_SUMS = 13, 48
# Nominal seconds, as on a laptop: to compile one of those sums, and by BLAS for an element of J and
# for the Python around a call. Work is counted and not timed, so that every machine takes one path.
_COMPILE, _ELEMENT, _CALL = 4e-4, 4e-9, 4e-4

Evaluate = Callable[[Any, Floats], Floats]
"""Gives what a `BoundKernel` writes at a point, or at the point of each of many data sets."""

evaluate_once: Evaluate = BoundKernel.at


class Problem:
    """The solver's view of a fit.

    A point is a vector of the free parameters, followed by the lagged inputs, which are fixed
    during each minimisation. ``near`` gives values of free parameters that quadrature should suit,
    and at which traces are checked. A caller that will ask `is_faithful` of its answer can save
    that first check with ``checks_later``.
    """

    measurements: float
    is_counted: bool
    """Whether each part says how many measurements it holds, as a custom cost does not."""
    goodness: tuple[str, ...]
    """Of each part; see `Expression.goodness`."""
    scaled_afterwards: bool
    """Whether the value is a plain sum of squares, whose scale the residuals must tell."""
    only_squares: bool
    is_plain: bool
    """Whether it is a traced sum of squares with fixed weights, and no more than that."""
    two_curvatures: bool
    sandwiched: bool
    is_opaque: bool
    is_analytic: bool
    """Whether some part computes its own derivatives."""
    inputs: int
    """The length of a point."""
    bounds: Bounds
    """Problems of one structure share it, so it must not be changed."""
    runs: dict[Hashable, Any]
    """A place for the layout of a solver's run, which they share too."""
    penalties: list[int]
    """The positions of those parts that are penalties."""
    limits: tuple[tuple[int, bool, float], ...]
    """See `Graph.limits`."""
    is_without_wall = False
    """True for the result of `without_wall`, whose gradient does not vanish at the minimum."""
    _firsts: list[float | None]
    _may_be_linear: bool
    checks: list[Accuracy]

    def __init__(
        self,
        setup: Setup,
        near: Mapping[str, float],
        cuts: Sequence[Floats] = (),
        checks_later: bool = False,
    ) -> None:
        self.setup, self.free, self.parts = setup, setup.free, setup.cost.parts
        self._routines: dict[Hashable, BoundKernel] = {}
        arrays: list[Floats] = []
        self._plan_cache = plan_cache = None if cuts else plan_cache_for(setup, near, arrays)
        self._plan = plan = plan_cache.plan if plan_cache else None
        if plan:
            self.__dict__.update(plan.facts)
            self._tape = plan.tape(arrays)
        elif not cuts and (found := opaque_plans.plan_for(setup, near)):
            self._plan, self._tape = found
            self.__dict__.update(self._plan.facts)
        else:
            self.written = write(
                setup, Scope(setup.free, setup.bounds, setup.completed(near), cuts, checks_later)
            )
            facts = facts_of(setup, self.written)
            self.__dict__.update(facts)
            if plan_cache:
                plan_cache.offer(self.written, arrays, facts)
            if self.is_opaque and not cuts:
                opaque_plans.offer(setup, near, self.written, facts)
        if self.limits:
            self.setup = setup = guarded(setup, self.limits, near)
            ends = np.array([setup.bounds.get(name, UNBOUNDED) for name in setup.free]).T.copy()
            self.bounds = Bounds(ends[0], ends[1], self.bounds.kinks)

    def __getstate__(self) -> dict[str, Any]:
        """Graphs travel; machine code is made again where it is needed."""
        gone: dict[str, Any] = {"_routines": {}, "_plan_cache": None, "_plan": None, "_tape": None}
        gone["sparse"] = None
        gone["runs"] = {}
        return {**self.__dict__, "written": self.written, **gone}

    @cached_property
    def written(self) -> Written:
        """A fit that follows a plan gets a graph of its own only if something asks for nodes."""
        assert self._plan is not None
        return self._plan.written_on(self._tape)

    @property
    def scope(self) -> Scope:
        return self.written.scope

    @property
    def graph(self) -> Graph:
        return self.written.scope.graph

    @property
    def expressions(self) -> list[Expression]:
        return self.written.expressions

    @property
    def terms(self) -> list[Term]:
        return [term for each in self.written.expressions for term in each.terms]

    @cached_property
    def conditions(self) -> list[Node]:
        """The node of each constraint."""
        return self.written.conditions

    def point(self, values: Mapping[str, float]) -> Floats:
        """The point for some values of the free parameters, before any reweighting."""
        free = [values[name] for name in self.free]
        if self.inputs == len(free):
            return np.array(free, float)
        point = np.array(free + [first or 0.0 for first in self._firsts], float)
        if None in self._firsts:
            unknown = [j for j, first in enumerate(self._firsts, len(free)) if first is None]
            point[unknown] = self.form("firsts").at(point)
        return point

    def values(self, point: Floats) -> dict[str, float]:
        """All parameters at a point, in the order of their names."""
        values, numbers = {}, point.tolist()
        for j, name in enumerate(self.free):  # on a few, twice as quick as dict(zip(...))
            values[name] = numbers[j]
        if len(values) == len(self.setup.names):
            return values
        values = self.setup.completed(values)
        return {name: values[name] for name in self.setup.names}

    def form(self, name: str, parts: Sequence[int] | None = None) -> BoundKernel:
        """The routine for a method of `Forms`, on the whole cost or on some of its parts."""
        key = name if parts is None else (name, *parts)
        routine = self._routines.get(key)
        if routine is None:
            kernels = self._plan.kernels if self._plan else {}
            if kernel := kernels.get(key):
                routine = with_data(kernel, self._tape)
            else:
                routine = self._bound(name, parts)
                kernels[key] = routine.kernel
            self._routines[key] = routine
        return routine

    def _bound(self, name: str, parts: Sequence[int] | None) -> BoundKernel:
        if name == "updates":
            return bind_nodes(self.written.updates)
        if name == "firsts":  # all of the updates would call the model at inputs that are not set
            return bind_nodes([each.updated for each in self.scope.lagged if each.first is None])
        chosen = self.expressions if parts is None else [self.expressions[j] for j in parts]
        terms, count = [term for each in chosen for term in each.terms], len(self.free)
        if self.is_analytic and (routine := analytic_form(self.graph, chosen, name, count)):
            return routine  # type: ignore[no-any-return]
        structure = (name, count, *map(_signature, terms))
        return bind(
            self.graph, structure, lambda graph: getattr(Forms(graph, terms, count), name)()
        )

    def model(self, name: str, calls: float = 10) -> Routine:
        """The routine that fills a `Quadratic`.

        Args:
            name: The curvature: ``"steps"``, ``"errors"`` or ``"exact"`` as in `Forms`, or ``"qr"``
                for that of ``"steps"`` with its QR factor.
            calls: How often the caller expects to run it. The default suits one fit.
        """
        if name == "errors" and not self.two_curvatures:
            name = "steps"
        if name != "qr" and (self.is_analytic or self.is_in_sums(calls)):
            return self.form(name)
        return ByJacobian(self, name == "qr") if name in ("steps", "qr") else ByGradients(self)

    def is_in_sums(self, calls: float = 10) -> bool:
        """Whether the curvature is best summed in registers, and not formed from J by BLAS.

        As in the ski rental problem, that code is compiled once the calls that it would spare, past
        and expected, cost as much as compiling it does.
        """
        k = len(self.free)
        if self.is_analytic:
            return False
        if not _FEWEST_BY_BLAS <= k <= MOST_IN_SUMS or not self.measurements:
            return k <= MOST_IN_SUMS
        facts, price = self.facts, _CALL + _ELEMENT * k * self.measurements
        if (facts.get("calls", 0) + calls) * price > _COMPILE * k * k:
            facts["calls"] = math.inf
        return facts.get("calls") == math.inf

    def quadratic(self, point: Floats, name: str = "steps") -> Quadratic:
        """What `model` writes at a point."""
        found = Quadratic.empty(len(self.free), name == "qr")
        self.model(name, 1)(np.ascontiguousarray(point), found.buffer)
        return found

    def value(self, point: Floats) -> float:
        """The cost at a point."""
        return float(self.form("value").at(point)[0])

    def within(self, bounds: Bounds) -> Problem:
        """This problem with other bounds."""
        twin = object.__new__(Problem)
        twin.__dict__.update(vars(self), bounds=bounds)
        return twin

    def task(self) -> ReweightedObjective:
        """What Levenberg-Marquardt works on. Its routines all fill the whole model."""
        steps = self.model("steps")
        return self.task_with(steps, self.model("errors") if self.two_curvatures else steps)

    def task_with(self, first: Routine, last: Routine) -> ReweightedObjective:
        """A task that begins on one curvature and ends on another."""
        updates = self.form("updates") if self.inputs > len(self.free) else first
        return ReweightedObjective(Objective(first, first, last), updates)

    def solver_options(
        self, tolerance: float, max_iterations: int, damping: float
    ) -> SolverOptions:
        """Where chi2 is far below its degrees of freedom, the real scatter sets the unit too."""
        ndf = (
            max(self.measurements - len(self.free), 1.0)
            if self.only_squares or self.scaled_afterwards
            else 0.0
        )
        largest = math.inf if self.scaled_afterwards else 1.0
        return SolverOptions(
            float(tolerance), int(max_iterations), float(ndf), largest, damping, self.two_curvatures
        )

    @property
    def facts(self) -> dict[str, Any]:
        """A place for what follows from the structure alone, which repeated fits share."""
        if len(self.free) < _FEWEST_BY_BLAS:
            return self.form("steps").kernel.facts
        return self.form("size" if self.sparse else "blocks").kernel.facts

    @cached_property
    def sparse(self) -> SparseDerivatives | None:
        """What stands for the forms with derivatives, if long arrays would make those long."""
        k = len(self.free)
        return SparseDerivatives.of(self.terms, k) if k > MOST_IN_SUMS else None

    @cached_property
    def sparsity(self) -> Flags | None:
        """The elements of J that the form ``"blocks"`` gives, or None if it gives all."""
        if self.is_analytic:
            return None
        facts = self.form("blocks").kernel.facts
        if "pattern" not in facts:
            facts["pattern"] = Forms(Algebra(self.graph), self.terms, len(self.free)).pattern()
        if facts["pattern"].all():
            return None
        lengths = [self.graph.lengths[term.axis] for term in self.terms if term.inner is not None]
        return np.repeat(facts["pattern"], lengths, axis=1)

    @cached_property
    def linear(self) -> tuple[int, ...]:
        """Free parameters in which the residuals of a sum of squares are jointly linear."""
        if not self._may_be_linear:
            return ()
        facts = self.facts
        if "linear" not in facts:
            inner = [term.inner.index for term in self.terms if term.inner is not None]
            facts["linear"] = linear_parameters(self.graph, inner, len(self.free))
        if self._plan:
            self._plan.facts["linear"] = facts["linear"]
        return facts["linear"]  # type: ignore[no-any-return]

    @cached_property
    def is_linear(self) -> bool:
        linear = len(self.linear) == len(self.free)
        if self._plan:
            self._plan.facts["is_linear"] = linear
        return linear

    def is_faithful(self, point: Floats) -> bool:
        """Whether the traces agree with their models at a point. If not, `refined` is opaque.

        Raises:
            InputError: An opaque model disagrees with itself by enough to matter.
        """
        if self.is_opaque:
            functions = self.opaque_functions()
            if not all(each.repeats() for each in functions):
                require_repeatable(self, point, functions)
        if self._plan or self.scope.traces_hold(point):
            return True
        if self._plan_cache:
            self._plan_cache.withdraw()
        return False

    def is_accurate(self, point: Floats) -> bool:
        """Whether the quadrature that was chosen for ``near`` is precise at this point."""
        return not self.checks or all(check(self.values(point)) for check in self.checks)

    def is_on_wall(self, point: Floats) -> bool:
        """Whether the penalty on negative Poisson means, `Term.wall`, is active at a point."""
        return (
            any(part.without_wall() for part in self.parts) and self.form("wall").at(point)[0] > 0
        )

    def without_wall(self, near: Floats) -> Problem:
        """The problem without that penalty, whose curvature would pass for information."""
        parts = (part.without_wall() or part for part in self.parts)
        twin = Problem(replace(self.setup, cost=Sum(*parts)), self.values(near), self.scope.cuts)
        twin.is_without_wall = True
        return twin

    def refined(self, point: Floats) -> Problem:
        """The problem whose traces hold at this point, as does its quadrature here and before."""
        return Problem(
            self.setup, dict(zip(self.free, point.tolist(), strict=False)), self.scope.cuts
        )

    def opaque_functions(self) -> list[Any]:
        """The `Differences` behind the opaque columns."""
        if not self.is_opaque:
            return []
        if isinstance(self._plan, opaque_plans.OpaquePlan):  # it needs no graph
            return [self._tape.data[self._plan.index]]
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
    parts: tuple[Any, ...] = (term.value, term.inner, term.weight, term.size, term.wall, term.meat)
    parts += term.sandwich or ()
    return (
        term.axis,
        term.exact_errors,
        *[(part.index,) if type(part) is Node else part for part in parts],
    )
