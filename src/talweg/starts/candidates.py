"""Candidate points for a surrogate, drawn by the roles of its parameters."""

from collections.abc import Sequence

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data.inputs import variable_list
from talweg.graph.linearity import linear_parameters
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts import structure
from talweg.starts.batched_objective import BatchedObjective, OpaqueObjective
from talweg.starts.budget import DRAW, Budget
from talweg.starts.draws import Draws
from talweg.starts.features import DataFeatures
from talweg.starts.roles import Role, probe_model
from talweg.starts.surrogate import surrogate_parts


class Candidates:
    """The surrogate ``problem`` of a cost, with what its models have shown of their parameters.

    Parameters are known by their index among the free ones, and points have the shape (count, k).
    """

    def __init__(self, setup: Setup, problem: Problem, budget: Budget) -> None:
        self.setup, self.random = setup, np.random.default_rng(0)
        index = setup.free.index
        self.parts, graph, k = surrogate_parts(problem), problem.graph, len(setup.free)
        self.roles: dict[int, Role] = {}
        self._owners: dict[int, int] = {}  # for each parameter, the part that it is drawn from
        self._units: dict[int, float] = {}
        linear, components = set(range(k)), list[frozenset[int]]()
        for number, part in enumerate(self.parts):
            own = set(linear_parameters(graph, [part.fitted.index], k))
            for model, node in part.models:
                units = {} if node is None else structure.natural_units(graph, node.index, own)
                self._units = units | self._units
                named = {setup.free[j]: unit for j, unit in units.items()}
                found = probe_model(model, part.x, setup, named, part.normalised)
                names = [name for name in model.names if name in setup.free]
                for name, role in found.roles.items():
                    if index(name) not in self.roles:
                        self.roles[index(name)], self._owners[index(name)] = role, number
                self._owners = dict.fromkeys(map(index, names), number) | self._owners
                components += [frozenset(map(index, each)) for each in (*found.components, names)]
                if node is not None:
                    components += structure.components(graph, node.index)
                elif not part.normalised:
                    own.update(map(index, found.linear))
            linear -= structure.dependencies(graph, part.fitted.index)[part.fitted.index] - own
        if problem.is_opaque and problem.only_squares:
            ruling = {name for rule in setup.tied.values() for name in rule.names}
            chosen = np.array([j for j in sorted(linear) if setup.free[j] not in ruling], np.intp)
            self.objective: BatchedObjective = OpaqueObjective(problem, budget, chosen, self.roles)
        else:
            self.objective = BatchedObjective(problem, budget)
        nonlinear = frozenset(self.objective.nonlinear)
        self.blocks = structure.blocks(members & nonlinear for members in components)

    def features(self, point: Floats | None, depth: int = 1) -> list[DataFeatures]:
        """For each part, the features of the residuals at a point, or else of the data."""
        if point is None:
            signals = [each.heights - np.median(each.heights) for each in self.parts]
        else:
            signals = self.objective.residuals(point)
        return [
            DataFeatures(self.random, signal, each.heights, depth)
            for signal, each in zip(signals, self.parts, strict=True)
        ]

    def draw(
        self,
        base: Floats,
        drawn: Sequence[int],
        count: int,
        features: Sequence[DataFeatures],
        wild: float,
    ) -> Floats:
        """Copies of ``base`` with some parameters drawn anew, a share ``wild`` ignoring roles."""
        objective = self.objective
        draws = Draws(self.random, objective.affordable(count))
        points, shared = np.tile(base, (draws.count, 1)), dict[object, Integers]()
        for j in drawn:
            if not self.parts:
                values = draws.anything()
            else:
                owner, role = self._owners.get(j, 0), self.roles.get(j)
                own, variables = features[owner], variable_list(self.parts[owner].x)
                if wild or not role:
                    x = variables[self.random.integers(len(variables))]
                    values = draws.for_any_role(x, own)
                    values *= np.where(draws.chance(0.5), self._units.get(j, 1.0), 1.0)
                if role:
                    block = min((each for each in self.blocks if j in each), key=len, default=())
                    rows = shared.setdefault((owner, block), own.rows(draws.count))
                    rows = np.where(draws.chance(0.7), rows, own.rows(draws.count))
                    fitting = draws.for_role(role, own, rows)
                    values = np.where(draws.chance(wild), values, fitting) if wild else fitting
            points[:, j] = draws.within(values, *objective.bounds.of(j))
            if (given := self.setup.starts.get(self.setup.free[j])) is not None:
                points[draws.chance(0.3), j] = given
        objective.budget.left -= DRAW * len(drawn)
        return points

    def near(self, base: Floats, drawn: Sequence[int], count: int) -> Floats:
        """Copies of ``base`` with some parameters perturbed by little or much."""
        draws = Draws(self.random, self.objective.affordable(count))
        points, sizes = np.tile(base, (draws.count, 1)), draws.log_uniform(0.03, 2.0)
        for j in drawn:
            role, noise = self.roles.get(j), self.random.normal(size=draws.count) * sizes
            if role and role.kind == "position":
                values = base[j] + noise * role.unit * np.ptp(role.variable) * draws.log_uniform(
                    0.01, 0.3
                )
            elif role and role.kind == "phase":
                values = base[j] + 2 * noise * role.unit
            else:
                values = base[j] * np.exp(noise) * draws.signs(0.9)
            points[:, j] = draws.within(values, *self.objective.bounds.of(j))
        return points

    def side_bands(self, base: Floats, block: Sequence[int], count: int) -> Floats:
        """Copies of ``base`` for a block with two frequencies, as a modulated wave has.

        Its fit can settle on a side band, with a multiple of the slower frequency. So that is
        divided, the faster one is moved by multiples of it, and the rest of the block is drawn.
        """
        waves = {j: self.roles[j] for j in block if self.kind(j) == "wave"}
        if len(waves) != 2:
            return np.zeros((0, len(base)))
        points = self.draw(
            base, [j for j in block if j not in waves], count, self.features(base), 0
        )
        (slow, i), (fast, j) = sorted((role.frequency(base[j]), j) for j, role in waves.items())
        steps = slow / self.random.integers(1, 4, len(points))
        points[:, i] = waves[i].value(steps)
        points[:, j] = waves[j].value(fast + steps * self.random.integers(-4, 5, len(points)))
        return self.objective.bounds.clip(points)

    def kind(self, j: int) -> str | None:
        return self.roles[j].kind if j in self.roles else None
