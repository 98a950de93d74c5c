"""Candidate points for a surrogate, drawn by the roles of its parameters."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data.inputs import variable_list
from talweg.graph.linearity import linear_parameters
from talweg.graph.nodes import Node
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts import structure
from talweg.starts.batched_objective import BatchedObjective, OpaqueObjective
from talweg.starts.budget import DRAW, Budget
from talweg.starts.draws import StartSampler
from talweg.starts.features import DataFeatures
from talweg.starts.roles import ModelRoles, Role, probe_model
from talweg.starts.surrogate import surrogate_parts


class Candidates:
    """The surrogate ``problem`` of a cost, with what its models have shown of their parameters.

    Parameters are known by their index among the free ones, and points have the shape (count, k).
    """

    def __init__(self, setup: Setup, problem: Problem, budget: Budget) -> None:
        self.setup, self.problem, self.parts = setup, problem, surrogate_parts(problem)
        self.random, self.objective = np.random.default_rng(0), BatchedObjective(problem, budget)
        self._models = [(i, *each) for i, part in enumerate(self.parts) for each in part.models]
        components = [self._indices(model.names) for _, model, _ in self._models]
        for node in (node for _, _, node in self._models if node is not None):
            components += structure.components(problem.graph, node.index)
        if problem.is_opaque:
            components += [self._indices(c) for each in self._probed for c in each.components]
            if problem.only_squares:
                self.objective = OpaqueObjective(problem, budget, self._linear(), self.roles)
        nonlinear = frozenset(self.objective.nonlinear)
        self.blocks = structure.blocks(members & nonlinear for members in components)

    def _indices(self, names: Iterable[str]) -> frozenset[int]:
        return frozenset(map(self.setup.free.index, {*names} & {*self.setup.free}))

    @cached_property
    def _probed(self) -> list[ModelRoles]:
        """For each model. Only a search needs this of the traced ones."""
        found = []
        for number, model, node in self._models:
            part, known = self.parts[number], None if node is None else self._from_graph(node)
            found.append(probe_model(model, part.x, self.setup, known, part.normalised))
        return found

    def _from_graph(self, node: Node) -> ModelRoles:
        free, graph = self.setup.free, node.graph
        linear = linear_parameters(graph, [node.index], len(free))
        components = sorted(structure.components(graph, node.index), key=len)
        own = [j for j in linear if j in components[-1]]
        smallest = (next(members for members in components if j in members) for j in own)
        members = [[free[i] for i in sorted(each.difference(linear))] for each in smallest]
        units = {free[j]: u for j, u in structure.natural_units(graph, node.index, own).items()}
        return ModelRoles([free[j] for j in own], members, units, {})

    def _linear(self) -> Integers:
        """The parameters in which all parts are linear, by their graphs or by probing."""
        graph, k = self.problem.graph, len(self.setup.free)
        nonlinear = {*self._indices(n for rule in self.setup.tied.values() for n in rule.names)}
        for number, part in enumerate(self.parts):
            own = {*linear_parameters(graph, [part.fitted.index], k)}
            for (i, *_), found in zip(self._models, self._probed, strict=True):
                own |= self._indices(found.linear if i == number and not part.normalised else ())
            nonlinear |= structure.dependencies(graph, part.fitted.index)[part.fitted.index] - own
        return np.delete(np.arange(k), sorted(nonlinear))

    @cached_property
    def _sources(self) -> dict[int, tuple[int, Role | None, float]]:
        """For the parameters of models: the part that each is drawn from, its role and its unit."""
        sources: dict[int, tuple[int, Role | None, float]] = {}
        for (number, model, _), found in zip(self._models, self._probed, strict=True):
            for j in self._indices(model.names):
                name = self.setup.free[j]
                if j not in sources or (name in found.roles and not sources[j][1]):
                    sources[j] = number, found.roles.get(name), found.units.get(name, 1.0)
        return sources

    @cached_property
    def roles(self) -> dict[int, Role]:
        return {j: role for j, (_, role, _) in self._sources.items() if role}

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
        draws = StartSampler(self.random, objective.affordable(count))
        points, shared = np.tile(base, (draws.count, 1)), dict[object, Integers]()
        for j in drawn:
            if not self.parts:
                values = draws.anything()
            else:
                owner, role, unit = self._sources.get(j, (0, None, 1.0))
                own, variables = features[owner], variable_list(self.parts[owner].x)
                if wild or not role:
                    x = variables[self.random.integers(len(variables))]
                    values = draws.for_any_role(x, own)
                    values *= np.where(draws.chance(0.5), unit, 1.0)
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
        draws = StartSampler(self.random, self.objective.affordable(count))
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
