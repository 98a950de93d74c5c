"""From a search on the sketch to minima of the real cost."""

import contextlib
import math
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.unbinned import Unbinned
from talweg.inference.descent import Descent
from talweg.inference.fitting import Options, minimum_from
from talweg.inference.problem import Problem
from talweg.inference.search.budget import Budget
from talweg.inference.search.equivalents import preferred, rival
from talweg.inference.search.exploration import Exploration
from talweg.inference.search.finalists import finalists
from talweg.inference.search.proposals import Proposals
from talweg.inference.search.sketch import sketched
from talweg.inference.search.taming import tamer_starts
from talweg.inference.setup import Setup
from talweg.inference.soundness import unexplained
from talweg.kernel import switch
from talweg.optimize import levenberg_marquardt as lm

# These are choices. The second number of rows is for data whose feature the first has missed.
_ROWS = (1024, 16384)
_FINALISTS = 4
_LIFTS = (0.0, 0.7, 5.0, 100.0)
# What the runners-up may cost when the budget is spent, and the steps without which one is no use.
_ALLOWANCE, _FEWEST_STEPS = 1.0, 5
# In chi2: a descent that ran off a cliff must be this much lower to outrank a true minimum.
_UNFINISHED = 9.0
_TRIAL = Options(tolerance=1e-4, max_iterations=200)

_filters_in_use = threading.RLock()


class Minimum(NamedTuple):
    """The end of a descent on the real cost."""

    problem: Problem
    found: Descent
    is_rival: bool = False
    """Whether it gives the curve of the best minimum with other numbers."""

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.problem.free, self.found.point.tolist(), strict=False))

    @property
    def score(self) -> float:
        """-2 ln L, also where the cost scales itself with the scatter of the residuals."""
        problem, point = self.problem, self.found.point
        scatters = [
            (each.measurements, problem.column(each.scatter, 0, point)[0])
            for each in problem.expressions
            if each.scatter is not None
        ]
        if not problem.scaled_afterwards:
            return self.found.value + sum(2 * n * math.log(scatter) for n, scatter in scatters)
        floor = 100 * self.found.report[lm.ROUNDING] + 1e-300
        ndf = max(problem.measurements - len(problem.free), 1.0)
        return ndf * math.log(max(self.found.value, floor))

    @property
    def unexplained(self) -> float:
        return unexplained(self.problem, self.found)

    @property
    def rank(self) -> float:
        if self.found.converged:
            return round(self.score + 0.002 * self.is_rival, 3)
        return math.inf if _has_events(self.problem.setup) else round(self.score + _UNFINISHED, 3)

    def predictions(self) -> list[Floats]:
        """For the points, bins or events of each part that has any."""
        return [
            self.problem.column(each.expected, each.terms[0].axis, self.found.point)
            for each in self.problem.expressions
            if each.expected is not None
        ]


def minima(setup: Setup, budget: Budget, keep_given: bool) -> list[Minimum]:
    """The best minima, the lowest first. There are none if the cost is nowhere finite."""
    found: list[Minimum] = []
    for rows in _ROWS:
        with np.errstate(all="ignore"), switch.unhurried():
            found += _on_sketch(setup, budget, rows, keep_given)
            found.sort(key=lambda each: each.rank)
        seen_all = max(part.size for part in setup.cost.parts) <= rows
        if seen_all or budget.is_spent or (found and not found[0].unexplained):
            break
    return found


def _on_sketch(setup: Setup, budget: Budget, rows: int, keep_given: bool) -> list[Minimum]:
    given = {
        j: setup.starts[name]
        for j, name in enumerate(setup.free)
        if name in setup.starts and name not in setup.suggested
    }
    sketch = sketched(setup, rows)
    with _quiet(sketch.is_opaque):
        search = Exploration(Proposals(setup, sketch, budget))
        if given and not keep_given:
            search.adopt(np.array([list(setup.filled().values())]), 1, 200)
        points = search.run(given if keep_given else {}).points
        for lift in _LIFTS:
            if lift:  # the sketch's minimum expects a negative count somewhere
                search = Exploration(Proposals(setup, sketched(setup, rows, lift), budget))
                search.adopt(points, len(points))
            trials = list(_trials(search, given))
            if not trials or trials[0] is not None:
                break
        if not search.terrain.allows(points[:1]).all():
            # From there the real descent would stop on the border, whatever lies beyond it.
            search = Exploration(search.proposals, confined=True)
            search.run(given if keep_given else {})
            trials += _trials(search, given)
    return [trial for trial in trials if trial is not None]


def _trials(search: Exploration, given: Mapping[int, float]) -> Iterator[Minimum | None]:
    """The real minimum below each finalist, for as many as the budget allows and at least one."""
    proposals, terrain = search.proposals, search.terrain
    setup, budget, nonlinear = proposals.setup, terrain.budget, terrain.nonlinear
    options, arrived = _TRIAL, False
    for number, twins in enumerate(finalists(terrain, search.found)):
        if number >= _FINALISTS and arrived:
            return
        point = preferred(proposals, twins, given)
        trial = _descended(setup, point, options)
        if not (trial and trial.found.converged):
            others = (_descended(setup, each, options) for each in tamer_starts(proposals, point))
            trial = next((each for each in others if each and each.found.converged), trial)
        if trial is None:
            yield None
            continue
        # On the way a width may have changed sign, or a phase far from the data turned many times.
        ended = trial.found.point[: len(point)]
        moved = not np.allclose(point[nonlinear], ended[nonlinear], rtol=1e-3, atol=0)
        point = preferred(proposals, [ended], given) if moved else ended
        if not np.allclose(point[nonlinear], ended[nonlinear], rtol=1e-9, atol=0):
            again = _descended(setup, point, options)
            trial = again if again and again.rank < trial.rank + 0.01 else trial
        yield trial
        if not number and (other := rival(proposals, twins, point, given)) is not None:
            twin = _descended(setup, other, options)
            if twin and twin.found.converged:
                yield twin._replace(is_rival=True)
        arrived = arrived or trial.found.converged
        step = budget.price(trial.problem) * (2 * len(point) if trial.problem.is_opaque else 1)
        budget.left -= step * trial.found.report[lm.ITERATIONS]
        affordable = int(max(budget.left, _ALLOWANCE) / (step * _FINALISTS))
        if affordable < _FEWEST_STEPS:
            return
        options = _TRIAL._replace(max_iterations=min(affordable, _TRIAL.max_iterations))


def _has_events(setup: Setup) -> bool:
    """Their likelihood has no floor: a peak can shrink onto one event for ever."""
    return any(isinstance(part, Unbinned) for part in setup.cost.parts)


def _descended(setup: Setup, point: Floats, options: Options) -> Minimum | None:
    values = dict(zip(setup.free, point.tolist(), strict=True))
    try:
        problem = Problem(setup, values)
        minimum = Minimum(*minimum_from(problem, problem.point(values), options))
    except Exception:  # a shape without an integral, or a model that refuses
        return None
    return None if minimum.found.status == lm.NOT_FINITE else minimum


@contextlib.contextmanager
def _quiet(opaque: bool) -> Iterator[None]:
    """Keep a model's warnings about our trial values from the user. The filters are global."""
    with contextlib.ExitStack() as stack:
        if opaque:
            stack.enter_context(_filters_in_use)
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield
