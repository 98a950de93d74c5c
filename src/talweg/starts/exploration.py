"""The search on a sketch: draw many candidates, polish the best, and mend the best fit piecewise.

Each round draws all nonlinear parameters afresh, and then each block of them alone, where the
residuals of the best fit point. That places peaks and waves one after another. The search ends when
a round brings nothing, soon if the residuals look like noise and later if they do not.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.starts.features import side_lobe
from talweg.starts.population import Population, polished, projected
from talweg.starts.proposals import Proposals
from talweg.starts.structure import may_have_kinks

# These are choices.
_KEPT = 40
_MOST_ROUNDS = 24
_PATIENCE = 5
_DEPTH = 32
_FRINGES = np.arange(-60, 61) / 4  # in turns
_SCAN = 3 * np.linspace(-1, 1, 33) * abs(np.linspace(-1, 1, 33))  # in errors, finest near 0
_AMPLE, _FIRM = 40, 10.0  # degrees of freedom, and standard deviations


class Exploration:
    """The best points so far, and the moves that may find better ones.

    If it is ``confined``, it keeps only points that meet the inequality constraints.
    """

    def __init__(self, proposals: Proposals, confined: bool = False) -> None:
        self.proposals, self.objective, self.confined = proposals, proposals.objective, confined
        objective, problem = self.objective, proposals.surrogate
        self.found = Population(np.zeros((0, objective.count)), np.zeros(0), np.zeros(0, bool))
        self.opaque, self.kept = bool(problem.scope.opaque), _KEPT

    @property
    def value(self) -> float:
        return float(self.found.values[0]) if len(self.found.values) else math.inf

    def adopt(self, points: Floats, fits: int, iterations: int = 25, apart: bool = False) -> None:
        """Polish so many of some candidates, and keep what is good.

        With ``apart``, those are taken from different basins, for all minima and not the lowest.
        """
        points, values = projected(self.objective, points)
        if self.confined:
            values[~self.objective.allows(points)] = np.inf
        nonlinear = points[:, self.objective.nonlinear]
        chosen = _local_bests(nonlinear, values)[:fits] if apart else _winners(values, fits)
        if len(chosen):
            new = polished(self.objective, points[chosen], iterations, self.value)
            if self.confined:
                new.values[~self.objective.allows(new.points)] = np.inf
            self.found = self.found.joined(new).best(2 * self.kept)
            slack = 0.01 * float(self.objective.unit(np.array(self.value)))
            self.found = self.found.varied(slack).best(self.kept)

    def run(self, held: Mapping[int, float]) -> Population:
        """Search for all nonlinear parameters. Those ``held`` start each fit from their values."""
        objective, proposals = self.objective, self.proposals
        opened = [j for j in objective.nonlinear if j not in held]
        base = np.clip(1.0, objective.lower, objective.upper)
        base[list(held)] = list(held.values())
        if not opened:
            self.adopt(base[None, :], 1, 200)
            return self.found
        from_data, idle = proposals.clues(None), 0
        for number in range(_MOST_ROUNDS):
            before = self.value
            if number == 2 and not self.looks_like_noise():
                from_data = proposals.clues(None, _DEPTH)
            # An opaque model may be slow, so it gets few calls until it has proved hard.
            effort = min(0.1 * 1.6**number, 0.5) if self.opaque else 1.0 + 0.5 * idle
            wild = 0.0 if number == 0 else 0.1 if idle < 2 else 0.3
            count = int(effort * min(120 * len(opened), 500))
            points = proposals.draw(base, opened, count, from_data, wild)
            points[0] = points[0] if number else base
            self.adopt(points, 2 + int(effort * min(4 + 3 * len(opened), 16)))
            if self._is_beyond_doubt():
                break
            if len(self.found.values):
                self._mend(opened, effort, wild)
                self._finish()
            if self._is_beyond_doubt():
                break
            gained = before - self.value > 0.1 * objective.unit(np.array(self.value))
            idle = 0 if gained else idle + 1
            if objective.budget.is_spent or idle >= self._patience(len(opened)):
                break
        self._scan_fringes(opened)
        self._scan_positions(opened)
        return self.found

    def census(self, best: Floats) -> Population:
        """Seek all minima that are nearly as low as a given one, by moving one piece at a time."""
        proposals, effort = self.proposals, 0.4 if self.opaque else 1.0
        self.kept = 3 * _KEPT
        self.adopt(best[None, :], 1)
        everything = tuple(self.objective.nonlinear)
        sources = proposals.clues(None), proposals.clues(best)
        for block in dict.fromkeys([*proposals.blocks, everything] if everything else []):
            count = max(int(effort * min(150 * len(block), 400)), 150)
            points = [proposals.draw(best, block, count, clues, 0.1) for clues in sources]
            self.adopt(np.concatenate(points), int(_KEPT * effort), apart=True)
            if self.objective.budget.is_spent:
                break
        self._scan_fringes(everything)
        self._finish()
        self._scan_positions(everything)
        return self.found

    def _scan_fringes(self, opened: Sequence[int]) -> None:
        """Move each frequency by some turns over the span of the data, and polish each dip.

        Points in distant groups fit nearly as well if a turn is lost in the gap between them.
        """
        roles = self.proposals.roles
        waves = [j for j in opened if j in roles and roles[j].kind == "wave"]
        for j in waves if len(self.found.values) else ():
            best, (_, variable, power, _) = self.found.points[0, j], roles[j]
            if side_lobe(variable) > 0.5:
                for turn in (2 * math.pi, 1.0):  # the frequency may be angular or not
                    shifted = abs(best) ** (-1 / power) + _FRINGES * turn / np.ptp(variable)
                    self._scan(j, np.sign(best) * abs(shifted) ** -power)

    def _scan_positions(self, opened: Sequence[int]) -> None:
        """Polish each dip of the cost within three errors of the best value of each position.

        A kink leaves a shallow minimum between any two points. A smooth model has no other dip.
        """
        objective, roles = self.objective, self.proposals.roles
        positions = [j for j in opened if j in roles and roles[j].kind == "position"]
        if not (positions and len(self.found.values) and may_have_kinks(objective.problem)):
            return
        errors = self._errors()
        for j in positions:
            if errors[j] < math.inf:
                self._scan(j, self.found.points[0, j] + errors[j] * _SCAN)

    def _scan(self, j: int, values: Floats) -> None:
        """Polish each dip of the cost along one parameter, through the best point."""
        if not self.objective.budget.is_spent:
            points = np.tile(self.found.points[0], (len(values), 1))
            points[:, j] = values.clip(self.objective.lower[j], self.objective.upper[j])
            self.adopt(points, _KEPT // 2, apart=True)

    def _mend(self, opened: Sequence[int], effort: float, wild: float) -> None:
        proposals, fits = self.proposals, 2 + int(4 * effort)
        blocks = [[j for j in block if j in opened] for block in proposals.blocks]
        blocks = [block for block in blocks if 0 < len(block) < len(opened)]
        single = [opened[int(proposals.random.integers(len(opened)))]]
        for block in [*blocks, single]:
            if self.objective.budget.is_spent:
                return
            best = self.found.points[0].copy()
            clues = proposals.clues(best)
            count = int(effort * min(50 * len(block), 150))
            self.adopt(proposals.draw(best, block, count, clues, wild), fits, 15)
        for piece in proposals.blocks:
            if len(piece) > 2 and {*piece} <= {*opened}:
                points = proposals.side_bands(self.found.points[0], piece, int(400 * effort))
                if len(points) and not self.looks_like_noise():
                    self.adopt(points, fits, 15)
        if len(opened) > 1 or not self.is_determined():
            self.adopt(proposals.near(self.found.points[0], opened, int(60 * effort)), fits, 15)

    def _finish(self) -> None:
        """Follow the leaders to the ends of their valleys."""
        leaders = np.flatnonzero(~self.found.settled[: 1 if self.opaque else 3])
        if len(leaders):
            done = polished(self.objective, self.found.points[leaders], 60, self.value)
            for kept, new in zip(self.found, done, strict=True):
                kept[leaders] = new
            self.found = self.found.best(self.kept)

    def _patience(self, count: int) -> int:
        """How many rounds in a row may bring nothing."""
        if not len(self.found.values):
            return 2 * _PATIENCE
        if self.looks_like_noise() and self.is_determined():
            return 0 if count == 1 and self._repeats() > 2 else 1 if count < 5 else 2
        return _PATIENCE if count > 1 else 2

    def _repeats(self) -> int:
        """How many fits have ended as low as the best."""
        unit = self.objective.unit(self.found.values[:1])
        return int(np.count_nonzero(self.found.values - self.value < 0.01 * unit))

    def _is_beyond_doubt(self) -> bool:
        """Whether several fits agree, leave only noise, and have every piece far above that."""
        objective = self.objective
        if self._repeats() < 2 or objective.ndf < _AMPLE or not self.looks_like_noise():
            return False
        best, errors = self.found.points[0], self._errors()
        amplitudes = objective.amplitudes(best)
        firm = (abs(best) > _FIRM * errors)[amplitudes]
        return bool(amplitudes and self.found.settled[0] and firm.all())

    def is_determined(self) -> bool:
        """Whether each parameter matters at the best point, so that no piece of the model idles."""
        return bool(self.found.settled[0] and np.isfinite(self._errors()).all())

    def _errors(self) -> Floats:
        """At the best point, and infinite if its curvature is singular."""
        objective, best = self.objective, self.found.points[:1]
        curvature = objective.survey(best).curvatures[0]
        lengths = np.sqrt(abs(np.diagonal(curvature)))
        if lengths.all():
            roots, vectors = np.linalg.eigh(curvature / lengths / lengths[:, None])
            if roots[0] > 1e-11:
                variances = 2 * objective.unit(self.found.values[:1]) * (vectors**2 @ (1 / roots))
                return np.sqrt(variances) / lengths  # type: ignore[no-any-return]
        return np.full(objective.count, np.inf)

    def looks_like_noise(self) -> bool:
        """Whether the residuals of the best point show no pattern, and have the expected size."""
        objective = self.objective
        if not len(self.found.values):
            return False
        if objective.outlines and self.value < 1e-18 * objective.total:
            return True
        everything = zip(
            objective.outlines,
            objective.pulls(self.found.points[0]),
            self.proposals.variables,
            strict=True,
        )
        for outline, pulls, variables in everything:
            count, squares = len(pulls), pulls @ pulls
            ordered = pulls[np.argsort(variables[0], kind="stable")]
            # For noise the correlation of neighbours is 0 with the error 1 / sqrt(n).
            if abs(ordered[1:] @ ordered[:-1]) > 3 * squares / math.sqrt(count):
                return False
            if outline.calibrated and squares > count + 4 * math.sqrt(2 * count):
                return False
            if not outline.calibrated and squares > 0.2 * count * np.var(outline.target):
                return False
        return bool(objective.outlines)


def _winners(values: Floats, count: int) -> list[int]:
    """The best candidate of each of some heats of very different sizes.

    The best few of all would often lie in one valley, and not in the deepest.
    """
    ends = len(values) * np.linspace(0, 1, count + 1) ** 2.5
    cuts = sorted({int(end) for end in ends} | {min(1, len(values))})
    winners = [low + int(np.argmin(values[low:high])) for low, high in itertools.pairwise(cuts)]
    return [winner for winner in winners if np.isfinite(values[winner])]


def _local_bests(points: Floats, values: Floats) -> list[int]:
    """The candidates that are lower than their nearest neighbours, the lowest first.

    This is topographical selection (Törn and Viitanen, 1992), on ranks so that no unit matters.
    """
    order = np.argsort(values, kind="stable")[: np.count_nonzero(np.isfinite(values))]
    distances, dimensions = np.zeros((len(order), len(order))), 0
    for column in points[order].T:
        ranks = np.unique(column, return_inverse=True)[1]
        distances += (ranks[:, None] - ranks) ** 2
        dimensions += bool(ranks.any())
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : max(4 * dimensions - 1, 2)]
    return order[(nearest >= np.arange(len(order))[:, None]).all(axis=1)].tolist()  # type: ignore[no-any-return]
