"""Run the solver, or any routine, on one data set after another without leaving machine code."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.fitting.local_fit import Options
from talweg.fitting.projection import TangentSpace, linearised
from talweg.fitting.solvers import most_inflation
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.kernel import switch
from talweg.kernel.frames import Frames, Place, Pointed, Pointing, words_for
from talweg.kernel.routine import BoundKernel, bind, bind_nodes
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.constrained_levenberg_marquardt import constrain
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.objective import Objective
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.reweighting import ReweightedObjective
from talweg.optimize.task import Constraints
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Evaluate, Problem
from talweg.studies import drivers
from talweg.studies.block import Block
from talweg.studies.drivers import LoopSettings, Minima

# A fit that needs more is in trouble. It is left to the ordinary path, and holds up no block.
_MOST_ITERATIONS = 200

# It stands among the names of arrays and of fixed parameters, so it is no valid name itself.
_LENGTH = "number of events"


class Data(NamedTuple):
    """A block as the words of frames."""

    words: Integers
    regular: Flags
    arrays: list[Mapping[str, Floats]]
    """What the words point at, which must live as long as they do."""


class CompiledLoop:
    """A problem whose routines can be pointed at blocks like a given one. Threads may share it.

    ``fits`` is how many fits lie ahead, which decides whether the solver is worth compiling.
    """

    def __init__(
        self, problem: Problem, leaves: Sequence[Mapping[str, Sequence[int]]], fits: int
    ) -> None:
        self.problem, self.leaves, self.fits = problem, leaves, fits
        self.places: list[Place] = [
            ("axis" if name == _LENGTH else "leaf", index)
            for found in leaves
            for name, indices in found.items()
            for index in indices
        ]
        self._frames: dict[Hashable, Frames] = {}

    @classmethod
    def of(cls, problem: Problem, like: Block, fits: int) -> CompiledLoop | None:
        """The loop, or None if some of the work needs Python or a graph for each data set."""
        if problem.scope.opaque or not problem.free:
            return None
        if not problem.is_in_sums(math.inf):
            return None
        if problem.conditions and problem.sandwiched:
            return None
        leaves = []
        for part, each, sets in zip(problem.parts, problem.expressions, like.parts, strict=True):
            found = part.leaves(each, problem.graph, sets.arrays) if sets.arrays else {}
            if found is None:
                return None
            leaves.append(found | ({} if sets.offsets is None else {_LENGTH: [each.terms[0].axis]}))
        leaves.append({name: [problem.scope.parameters[name].index] for name in like.fixed})
        return cls(problem, leaves, fits)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: item for name, item in vars(self).items() if name != "_constraints"}
        return {**kept, "_frames": {}}

    def data(self, block: Block, fewest_events: int = 1) -> Data:
        arrays = [*(sets.real_arrays() for sets in block.parts), block.fixed]
        rows = []
        offsets = [*(sets.offsets for sets in block.parts), None]
        for found, held, ends in zip(self.leaves, arrays, offsets, strict=True):
            words = words_for(held, ends)
            if ends is not None:
                words[_LENGTH] = np.diff(ends)
            for name, indices in found.items():
                rows += [words[name]] * len(indices)
        table = np.array(rows, np.int64).reshape(len(rows), block.count)
        return Data(table, block.regular(fewest_events), arrays)

    def starts(self, block: Block, shared: Floats) -> Floats:
        """A point for each data set."""
        points = np.tile(shared, (block.count, 1))
        for j, name in enumerate(self.problem.free):
            if name in block.starts:
                points[:, j] = np.clip(block.starts[name], *self.problem.bounds.of(j))
        return points

    def minimise(
        self,
        data: Data,
        points: Floats,
        options: Options,
        wanted: Flags | None = None,
        bounds: Bounds | None = None,
    ) -> Minima:
        """Descend from the points, in place. Within other bounds, lagged inputs do not change."""
        problem, k = self.problem, len(self.problem.free)
        constraints = self._constraints
        key = "task", bounds is None or problem.inputs == k
        if key not in self._frames:
            (steps, _, last), updates = problem.task()
            if not key[1]:  # it reports that nothing has changed
                updates = bind_nodes([problem.graph.constant(0.0)] * (problem.inputs - k + 1))
            routines: list[Any] = [steps, last, updates, *(constraints[:3] if constraints else ())]
            self._frames[key] = Frames(routines, self.places)
        (first, last, update, *others), pointing = self._frames[key].pointed(data.words)
        stopping = problem.solver_options(
            options.tolerance,
            min(options.max_iterations, _MOST_ITERATIONS),
            0.0 if problem.is_linear and not constraints else FIRST_DAMPING,
        )
        settings = LoopSettings(
            pointing, bounds or problem.bounds, stopping, most_inflation(problem)
        )
        chosen = data.regular.copy() if wanted is None else data.regular & wanted
        minima = Minima.starting(points, chosen, k, len(problem.conditions))
        objective, ahead = Objective(first, first, last), self.fits * (2e-4 + 2e-7 * k**3)
        work = lm.workspace(k, problem.inputs, problem.inputs - k)
        if constraints is None:
            switch.run(
                drivers.fit_each,
                ReweightedObjective(objective, update),
                settings,
                minima,
                work,
                ahead=ahead,
            )
            return minima
        values, jacobian, curvature = others
        pointed = Constraints(values, jacobian, curvature, constraints.least_multipliers)
        task = ReweightedObjective(constrain(objective, pointed, k, problem.inputs), update)  # type: ignore[arg-type]
        switch.run(drivers.fit_each_constrained, task, settings, minima, work, ahead=5 * ahead)
        with np.errstate(all="ignore"):
            return self._projected(constraints, data, minima)

    @cached_property
    def _constraints(self) -> Constraints | None:
        return constraints_of(self.problem)

    def at_bound(self, minima: Minima) -> Flags:
        if not self.problem.setup.bounds:
            return np.zeros(len(minima.points), bool)
        return self.problem.bounds.active(minima.points).any(axis=1)

    def active(self, minima: Minima) -> Any:
        """For each data set, the number of constraints that hold it."""
        if self._constraints is None:
            return 0
        return ((self._constraints.least_multipliers < 0) | (minima.multipliers > 0)).sum(axis=1)

    def _projected(self, constraints: Constraints, data: Data, minima: Minima) -> Minima:
        """The minima with their values, and their inverses within the active constraints."""
        points, good = minima.points, minima.converged
        found, evaluate = self.quadratics(data, points, good, "errors"), self.evaluator(data, good)
        normals, added = linearised(self.problem, constraints, evaluate, points, minima.multipliers)
        space = TangentSpace.of(found.diagonal, normals)
        factors, holds = space.inverse_factor(found.curvature + added)
        return minima._replace(
            values=found.value.copy(),
            inverses=factors @ factors.swapaxes(1, 2),
            precise=good & holds & (space.removed == self.active(minima)),
        )

    def quadratics(
        self, data: Data, points: Floats, wanted: Flags, name: str = "steps"
    ) -> Quadratic:
        """`Problem.quadratic` for each data set, and NaN where it is not wanted."""
        found = self.evaluate(self.problem.model(name, math.inf), data, points, wanted)
        return Quadratic(found, len(self.problem.free))

    def evaluator(self, data: Data, wanted: Flags) -> Evaluate:
        return lambda routine, points: self.evaluate(routine, data, points, wanted)

    def evaluate(self, routine: Any, data: Data, points: Floats, wanted: Flags) -> Floats:
        """What a routine writes at each data set's point, and NaN where it is not wanted."""
        pointed, pointing = self.pointed(routine, data)
        out = np.full((len(points), routine.size), np.nan)
        ahead = self.fits * 1e-5
        switch.run(drivers.evaluate_each, pointed, pointing, points, wanted, out, ahead=ahead)
        return out

    def pointed(self, routine: BoundKernel, data: Data) -> tuple[Pointed, Pointing]:
        """A copy of a routine for this thread, and the means to aim it at each data set."""
        if routine.kernel not in self._frames:
            self._frames[routine.kernel] = Frames([routine], self.places)
        (pointed,), pointing = self._frames[routine.kernel].pointed(data.words)
        return pointed, pointing

    def routine(self, build: Callable[[Algebra], Sequence[Node]]) -> BoundKernel:
        """The routine for scalars that follow from the problem's expressions."""
        name = build.__code__
        if name not in self._frames:
            shape = tuple(
                None if node is None else node.index
                for each in self.problem.expressions
                for node in (each.terms[0].value, each.misfit, each.rates, each.pull_variances)
            )
            bound = bind(self.problem.graph, (name, shape), build)
            self._frames[name] = Frames([bound], self.places)
        return self._frames[name].routines[0]
