"""Candidates for the nonlinear parameters of a sketch, from all that is known of its models."""

from collections.abc import Iterable, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import variable_list
from talweg.graph.linearity import linear_parameters
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts import structure
from talweg.starts.batched_objective import BatchedObjective, OpaqueTerrain
from talweg.starts.budget import DRAW, Budget
from talweg.starts.candidates import Draft
from talweg.starts.features import Clues
from talweg.starts.probing import examine
from talweg.starts.reading import Reader
from talweg.starts.roles import Role, by_any_role, by_role
from talweg.starts.subsample import Rows
from talweg.starts.surrogate import Outline, outlines


class Proposals:
    """Reads or probes each model once, and then draws from that."""

    def __init__(self, setup: Setup, surrogate: Problem, budget: Budget) -> None:
        self.setup, self.surrogate, self.outlines = setup, surrogate, outlines(surrogate)
        self.random = np.random.default_rng(0)
        self.variables = [variable_list(each.x) for each in self.outlines]
        self.probed: list[dict[int, Role]] = [{} for _ in self.outlines]
        self.pieces: list[frozenset[int]] = []
        self.objective = (self._probed_terrain if surrogate.scope.opaque else BatchedObjective)(
            surrogate, budget
        )
        graph, nonlinear = surrogate.graph, frozenset(self.objective.nonlinear)
        linear = set(self.objective.linear.tolist())
        roots = [
            [node.index for _, node in each.models if node is not None] for each in self.outlines
        ]
        self.readers = [
            Reader(graph, own, variables, linear)
            for own, variables in zip(roots, self.variables, strict=True)
        ]
        custom = [term.value.index for term in surrogate.terms if term.inner is None]
        self.custom = (
            Reader(graph, custom, [], linear) if custom and not surrogate.scope.opaque else None
        )
        for root in (root for own in roots for root in own):
            self.pieces += structure.components(graph, root, nonlinear)
        self.blocks = structure.blocks(piece & nonlinear for piece in self.pieces)

    def _probed_terrain(self, surrogate: Problem, budget: Budget) -> BatchedObjective:
        free = self.setup.free
        if not surrogate.only_squares:
            return BatchedObjective(surrogate, budget)
        linear = set(range(len(free)))
        for each, roles in zip(self.outlines, self.probed, strict=True):
            depends = structure.dependencies(surrogate.graph, [each.fitted.index])[
                each.fitted.index
            ]
            own = set(linear_parameters(surrogate.graph, [each.fitted.index], len(free)))
            for model in (model for model, node in each.models if node is None):
                found = examine(model, each.x, self.setup, each.normalised)
                roles.update({free.index(name): role for name, role in found.roles.items()})
                named = [*found.pieces, [name for name in model.names if name in free]]
                self.pieces += [frozenset(map(free.index, piece)) for piece in named]
                if not each.normalised:
                    own |= {free.index(name) for name in found.linear}
            linear -= depends - own
        ruling = {name for rule in self.setup.tied.values() for name in rule.names}
        linear -= {j for j, name in enumerate(free) if name in ruling}
        return OpaqueTerrain(
            surrogate, budget, np.array(sorted(linear), np.intp), _merged(self.probed)
        )

    @property
    def roles(self) -> dict[int, Role]:
        return _merged([*self.probed, *(reader.roles for reader in self.readers)])

    def clues(self, point: Floats | None, depth: int = 1) -> list[Clues]:
        """From the residuals at a point, or else from the data. See `Clues` for ``depth``."""
        signals = [_centred(each) for each in self.outlines]
        signals = signals if point is None else self.objective.pulls(point)
        return [
            Clues(self.random, signal, each.heights, depth)
            for signal, each in zip(signals, self.outlines, strict=True)
        ]

    def draw(
        self, base: Floats, opened: Iterable[int], count: int, clues: Sequence[Clues], wild: float
    ) -> Floats:
        """Copies of ``base`` with some parameters drawn anew, a share ``wild`` ignoring roles."""
        opened, linear = sorted(opened), self.objective.linear.tolist()
        count = self.objective.affordable(count)
        draft = Draft(
            self.random, np.tile(base, (count, 1)), {*opened, *linear}, self.surrogate.box
        )
        for each, reader, roles, clue in zip(
            self.outlines, self.readers, self.probed, clues, strict=True
        ):
            reader.draw(draft, clue, not each.normalised)
            anchors: dict[int, Rows] = {}
            for j in sorted(draft.open & roles.keys()):
                piece = min(
                    (len(block), i)
                    for i, block in enumerate([*self.blocks, (j,) * 999])
                    if j in block
                )[1]
                rows = anchors.setdefault(piece, clue.rows(count))
                rows = np.where(draft.chance(0.7), rows, clue.rows(count))
                draft.assign(j, by_role(draft, roles[j], clue, rows))
        if self.custom:
            self.custom.draw(draft, Clues(self.random, np.ones(1), np.ones(1)), False)
        for j in opened:
            share = 1.0 if j in draft.open else wild
            if share:
                draft.assign(
                    j, np.where(draft.chance(share), self._any(draft, clues), draft.points[:, j])
                )
            if (hint := self.setup.starts.get(self.setup.free[j])) is not None:
                draft.points[draft.chance(0.3), j] = hint
        self.objective.budget.left -= DRAW * (draft.steps + 10 * len(opened))
        return draft.points

    def _any(self, draft: Draft, clues: Sequence[Clues]) -> Floats:
        if not clues:
            return draft.anything() * draft.signs(0.7)
        part = int(self.random.integers(len(clues)))
        return by_any_role(draft, self.variables[part], clues[part])

    def near(self, base: Floats, opened: Iterable[int], count: int) -> Floats:
        """Copies of ``base`` with some parameters moved by little or much."""
        count = self.objective.affordable(count)
        draft = Draft(self.random, np.tile(base, (count, 1)), set(), self.surrogate.box)
        roles, boldness = self.roles, draft.decades(0.03, 2.0)
        for j in opened:
            role, noise = roles.get(j), self.random.normal(size=count) * boldness
            if role and role.kind == "position":
                values = base[j] + noise * np.ptp(role.variable) * draft.decades(0.01, 0.3)
            elif role and role.kind == "phase":
                values = base[j] + 2 * noise
            else:
                values = base[j] * np.exp(noise) * draft.signs(0.9)
            draft.assign(j, values)
        return draft.points

    def side_bands(self, base: Floats, block: Sequence[int], count: int) -> Floats:
        """Copies of ``base`` for a piece with two frequencies, as a modulated wave has.

        Its fit can settle on a side band, with a multiple of the slower frequency. So that is
        divided, the faster one is moved by multiples of it, and the rest of the piece is drawn.
        """
        roles, random = self.roles, self.random
        waves = {j: roles[j].power for j in block if j in roles and roles[j].kind == "wave"}
        if len(waves) != 2:
            return np.zeros((0, len(base)))
        points = self.draw(base, [j for j in block if j not in waves], count, self.clues(base), 0)
        (slow, i), (fast, j) = sorted((abs(base[j]) ** (-1 / p), j) for j, p in waves.items())
        steps = slow / random.integers(1, 4, len(points))
        points[:, i] = steps ** -waves[i]
        points[:, j] = abs(fast + steps * random.integers(-4, 5, len(points))) ** -waves[j]
        return points.clip(self.objective.lower, self.objective.upper)


def _merged(known: Iterable[dict[int, Role]]) -> dict[int, Role]:
    return {j: role for roles in known for j, role in roles.items()}


def _centred(outline: Outline) -> Floats:
    return outline.heights - np.sort(outline.heights)[len(outline.heights) // 2]  # type: ignore[no-any-return]
