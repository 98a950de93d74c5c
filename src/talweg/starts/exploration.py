"""Multistart on a surrogate: draw many candidates, descend from the best, and redraw in blocks.

Each round draws all nonlinear parameters afresh, and then each block of them alone, at the features
of the best fit's residuals. That places peaks and waves one after another. The search ends when a
round brings nothing: soon if the residuals look like noise, and later if they do not.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import variable_list
from talweg.starts.candidates import Candidates
from talweg.starts.periodogram import side_lobe
from talweg.starts.population import Population, descended, projected
from talweg.starts.residuals import autocorrelation
from talweg.starts.structure import may_have_kinks

# Choices: the points that are kept, the rounds in all and those in a row that may bring nothing,
# and the factor by which the highest frequency grows if the first rounds fail.
_KEPT, _MOST_ROUNDS, _PATIENCE, _DEPTH = 40, 24, 5, 32
_FRINGES = np.arange(-60, 61) / 4  # in turns
_SCAN = 3 * np.linspace(-1, 1, 33) * abs(np.linspace(-1, 1, 33))  # in errors, finest near 0
_AMPLE, _FIRM = 40, 10.0  # choices: degrees of freedom, and standard deviations
_SAME = 0.02  # a choice, in chi2: minima this close may be one fit


class Exploration:
    """The best points so far, and the moves that may find better ones.

    If it is ``confined``, it keeps only points that meet the inequality constraints.
    """

    def __init__(self, candidates: Candidates, confined: bool = False) -> None:
        self.candidates, self.objective, self.confined = candidates, candidates.objective, confined
        self.found = Population(np.zeros((0, self.objective.count)), np.zeros(0), np.zeros(0, bool))
        self.opaque, self.kept = self.objective.problem.is_opaque, _KEPT

    @property
    def unit(self) -> float:
        """The change of the best value that amounts to one standard deviation."""
        return float(self.objective.unit(np.array(self.value)))

    @property
    def value(self) -> float:
        return float(self.found.values[0]) if len(self.found.values) else math.inf

    def adopt(self, points: Floats, fits: int, iterations: int = 25, apart: bool = False) -> None:
        """Descend from so many of some candidates (count, k), and keep the best ends.

        With ``apart``, those are taken from different basins, for all minima and not the lowest.
        """
        points, values = projected(self.objective, points)
        if self.confined:
            values[~self.objective.allows(points)] = np.inf
        nonlinear = points[:, self.objective.nonlinear]
        chosen = _local_bests(nonlinear, values)[:fits] if apart else _winners(values, fits)
        if len(chosen):
            new = descended(self.objective, points[chosen], iterations, self.value)
            if self.confined:
                new.values[~self.objective.allows(new.points)] = np.inf
            self.found = self.found.joined(new).best(2 * self.kept)
            self.found = self.found.varied(0.01 * self.unit).best(self.kept)

    def run(self, given: Floats) -> None:
        """Search for the nonlinear parameters that are NaN in ``given`` (k,), a partial start."""
        objective, candidates = self.objective, self.candidates
        drawn = [j for j in objective.nonlinear if np.isnan(given[j])]
        base = objective.bounds.clip(np.where(np.isnan(given), 1.0, given))
        if not drawn:
            self.adopt(base[None, :], 1, 200)
            return
        from_data, idle = candidates.features(None), 0
        for number in range(_MOST_ROUNDS):
            before = self.value
            if number == 2 and not self.looks_like_noise():
                from_data = candidates.features(None, _DEPTH)
            # An opaque model may be slow, so it gets few calls until it has proved hard.
            effort = min(0.1 * 1.6**number, 0.5) if self.opaque else 1.0 + 0.5 * idle
            wild = 0.0 if number == 0 else 0.1 if idle < 2 else 0.3
            count = int(effort * min(120 * len(drawn), 500))
            points = candidates.draw(base, drawn, count, from_data, wild)
            points[0] = points[0] if number else base
            self.adopt(points, 2 + int(effort * min(4 + 3 * len(drawn), 16)))
            if self._is_beyond_doubt():
                break
            if len(self.found.values):
                self._redraw_blocks(drawn, effort, wild)
                self._finish()
            if self._is_beyond_doubt():
                break
            gained = before - self.value > 0.1 * self.unit
            idle = 0 if gained else idle + 1
            if objective.budget.is_spent or idle >= self._patience(len(drawn)):
                break
        self._scan_fringes(drawn)
        self._scan_positions(drawn)

    def census(self, best: Floats) -> None:
        """Seek all minima that are nearly as low as a given one, by moving one block at a time."""
        candidates, effort = self.candidates, 0.4 if self.opaque else 1.0
        self.kept = 3 * _KEPT
        self.adopt(best[None, :], 1)
        everything = tuple(self.objective.nonlinear)
        sources = candidates.features(None), candidates.features(best)
        for block in dict.fromkeys([*candidates.blocks, everything] if everything else []):
            count = max(int(effort * min(150 * len(block), 400)), 150)
            points = [candidates.draw(best, block, count, features, 0.1) for features in sources]
            self.adopt(np.concatenate(points), int(_KEPT * effort), apart=True)
            if self.objective.budget.is_spent:
                break
        self._scan_fringes(everything)
        self._finish()
        self._scan_positions(everything)

    def distinct_minima(self, within: float) -> list[list[Floats]]:
        """The best minimum, and the others ``within`` so much of it in chi2.

        Each is a list of the points that predict the same, as those with either sign of a width do.
        """
        points, values, converged = self.found
        close = values <= self.value + within * self.unit
        close &= converged | (np.cumsum(~converged) <= 2)  # one on a kink never converges
        residuals, groups = self.objective.all_residuals(points[close]), dict[int, list[Floats]]()
        for i, (point, value) in enumerate(zip(points[close], values[close], strict=True)):
            level = (j for j in groups if value - values[close][j] < _SAME * self.unit)
            alike = (j for j in level if not np.sum((residuals[i] - residuals[j]) ** 2) > self.unit)
            groups.setdefault(next(alike, i), []).append(point)
        return list(groups.values())

    def _scan_fringes(self, drawn: Sequence[int]) -> None:
        """Move each frequency by some turns over the span of the data, and descend in each dip.

        Points in distant groups fit nearly as well if a turn is lost in the gap between them.
        """
        for j in drawn if len(self.found.values) else ():
            best, role = self.found.points[0, j], self.candidates.roles.get(j)
            if role and role.kind == "wave" and side_lobe(role.variable) > 0.5:
                for turn in (math.tau, 1.0):  # the frequency may be angular or not
                    shifted = role.frequency(best) + _FRINGES * turn / np.ptp(role.variable)
                    self._scan(j, np.sign(best) * role.value(shifted))

    def _scan_positions(self, drawn: Sequence[int]) -> None:
        """Descend in each dip of the cost within three errors of the best value of each position.

        A kink leaves a shallow minimum between any two points. A smooth model has no other dip.
        """
        positions = [j for j in drawn if self.candidates.kind(j) in ("position", None)]
        if not (positions and len(self.found.values) and may_have_kinks(self.objective.problem)):
            return
        errors = self._errors()
        for j in positions:
            if errors[j] < math.inf:
                self._scan(j, self.found.points[0, j] + errors[j] * _SCAN)

    def _scan(self, j: int, values: Floats) -> None:
        """Descend in each dip of the cost along one parameter, through the best point."""
        if not self.objective.budget.is_spent:
            points = np.tile(self.found.points[0], (len(values), 1))
            points[:, j] = values.clip(*self.objective.bounds.of(j))
            self.adopt(points, _KEPT // 2, apart=True)

    def _redraw_blocks(self, drawn: Sequence[int], effort: float, wild: float) -> None:
        candidates, fits = self.candidates, 2 + int(4 * effort)
        blocks = [[j for j in block if j in drawn] for block in candidates.blocks]
        blocks = [block for block in blocks if 0 < len(block) < len(drawn)]
        single = [drawn[int(candidates.random.integers(len(drawn)))]]
        for block in [*blocks, single]:
            if self.objective.budget.is_spent:
                return
            best = self.found.points[0].copy()
            features = candidates.features(best)
            count = int(effort * min(50 * len(block), 150))
            points = candidates.draw(best, block, count, features, wild)
            alike = [other for other in blocks if len(other) == len(block) and other != block]
            if alike and (not self.opaque or self.looks_like_noise()):  # opaque draws are few
                # One component may stand for two that overlap, so a third of the draws split it.
                best[block] = best[alike[candidates.random.integers(len(alike))]]
                points[::3] = candidates.near(best, block, len(points))[: len(points[::3])]
            self.adopt(points, fits, 15)
        for whole in candidates.blocks:
            if len(whole) > 2 and {*whole} <= {*drawn}:
                points = candidates.side_bands(self.found.points[0], whole, int(400 * effort))
                if len(points) and not self.looks_like_noise():
                    self.adopt(points, fits, 15)
        if len(drawn) > 1 or not self.is_determined():
            self.adopt(candidates.near(self.found.points[0], drawn, int(60 * effort)), fits, 15)

    def _finish(self) -> None:
        """Descend further from the best points, if they have not converged."""
        leaders = np.flatnonzero(~self.found.converged[: 1 if self.opaque else 3])
        if len(leaders):
            done = descended(self.objective, self.found.points[leaders], 60, self.value)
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
        return int(np.count_nonzero(self.found.values - self.value < 0.01 * self.unit))

    def _is_beyond_doubt(self) -> bool:
        """Whether several fits agree, leave only noise, and have every amplitude far above that."""
        objective = self.objective
        if self._repeats() < 2 or objective.ndf < _AMPLE or not self.looks_like_noise():
            return False
        best, errors = self.found.points[0], self._errors()
        amplitudes = objective.amplitudes(best)
        firm = (abs(best) > _FIRM * errors)[amplitudes]
        return bool(amplitudes and self.found.converged[0] and firm.all())

    def is_determined(self) -> bool:
        """Whether each parameter matters at the best point."""
        return bool(self.found.converged[0] and np.isfinite(self._errors()).all())

    def _errors(self) -> Floats:
        """The errors (k,) at the best point, which are infinite if its curvature is singular."""
        objective, best = self.objective, self.found.points[:1]
        curvature = objective.quadratics(best).curvatures[0]
        lengths = np.sqrt(abs(np.diagonal(curvature)))
        if lengths.all():
            roots, vectors = np.linalg.eigh(curvature / lengths / lengths[:, None])
            if roots[0] > 1e-11:
                variances = 2 * self.unit * (vectors**2 @ (1 / roots))
                return np.sqrt(variances) / lengths  # type: ignore[no-any-return]
        return np.full(objective.count, np.inf)

    def looks_like_noise(self) -> bool:
        """Whether the residuals of the best point show no pattern, and have the expected size."""
        objective = self.objective
        if not len(self.found.values):
            return False
        if objective.parts and self.value < 1e-18 * objective.total:
            return True
        for part, pulls in zip(
            objective.parts, objective.residuals(self.found.points[0]), strict=True
        ):
            count, squares = len(pulls), pulls @ pulls
            if abs(autocorrelation(pulls[np.argsort(variable_list(part.x)[0], kind="stable")])) > 3:
                return False
            if part.calibrated and squares > count + 4 * math.sqrt(2 * count):
                return False
            if not part.calibrated and squares > 0.2 * count * np.var(part.target):
                return False
        return bool(objective.parts)


def _winners(values: Floats, count: int) -> list[int]:
    """The best candidate of each of some tournaments of very different sizes.

    The best few of all would often lie in one basin, and not in the deepest.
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
