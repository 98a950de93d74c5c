"""From a search on the sketch to minima of the real cost."""

import contextlib
import math
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.unbinned import Unbinned
from talweg.fitting.acceptance import unexplained
from talweg.fitting.kinks import around_corners
from talweg.fitting.local import is_on_kink
from talweg.fitting.local_fit import Options, minimum_from
from talweg.fitting.minima import LocalMinimum
from talweg.fitting.steepness import has_x_errors, log_determinant
from talweg.kernel import switch
from talweg.optimize import levenberg_marquardt as lm
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.budget import Budget
from talweg.starts.clipping import tamer_starts
from talweg.starts.distinct_minima import finalists
from talweg.starts.exploration import Exploration
from talweg.starts.population import Population
from talweg.starts.proposals import Proposals
from talweg.starts.surrogate import surrogate_problem
from talweg.starts.symmetries import preferred, rival

# These are choices. The second number of rows is for data whose feature the first has missed.
_ROWS = (1024, 16384)
_FINALISTS, _SPARE = 4, 6
_LIFTS = (0.0, 0.7, 5.0, 100.0)
# What the runners-up may cost when the budget is spent, and the steps without which one is no use.
_ALLOWANCE, _FEWEST_STEPS = 1.0, 5
# In chi2: a descent that ran off a cliff must be this much lower to outrank a true minimum.
_UNFINISHED = 9.0
_TRIAL = Options(tolerance=1e-4, max_iterations=200)

_filters_in_use = threading.RLock()


class Aim(NamedTuple):
    """What a search is for."""

    explore: Callable[[Exploration], Population]
    given: Mapping[int, float]
    """Values of some parameters, which decide their signs and which piece is which."""
    finalists: int = _FINALISTS
    """How many minima of the sketch get a descent on the real cost, unless none converges."""
    within: float = 25.0
    """In chi2: how far above the lowest those may lie."""


def given_starts(setup: Setup) -> dict[int, float]:
    """The user's own, by the position of the parameter."""
    named = setup.starts.keys() - setup.suggested
    return {j: setup.starts[name] for j, name in enumerate(setup.free) if name in named}


def minima(setup: Setup, budget: Budget, aim: Aim) -> list[LocalMinimum]:
    """The best minima, the lowest first. There are none if the cost is nowhere finite."""
    found: list[LocalMinimum] = []
    for rows in _ROWS:
        with np.errstate(all="ignore"), switch.unhurried():
            found += _on_sketch(setup, budget, rows, aim)
            found = [each for each in found if not any(map(each.gives_way_to, found))]
            found.sort(key=rank)
        seen_all = max(part.size for part in setup.cost.parts) <= rows
        if seen_all or budget.is_spent or (found and describes_data(found[0])):
            break
    return found


def describes_data(minimum: LocalMinimum) -> bool:
    return not unexplained(minimum.problem, minimum.found)


def rank(minimum: LocalMinimum) -> float:
    """Its score, with a handicap if the descent did not end in a minimum."""
    if minimum.found.converged:
        return round(minimum.score + 0.002 * minimum.is_rival, 3)
    return math.inf if _has_events(minimum.problem.setup) else round(minimum.score + _UNFINISHED, 3)


def _on_sketch(setup: Setup, budget: Budget, rows: int, aim: Aim) -> list[LocalMinimum]:
    surrogate = surrogate_problem(setup, rows)
    with quiet(surrogate.is_opaque):
        search = Exploration(Proposals(setup, surrogate, budget))
        points = aim.explore(search).points
        for lift in _LIFTS:
            if lift:  # the sketch's minimum expects a negative count somewhere
                search = Exploration(Proposals(setup, surrogate_problem(setup, rows, lift), budget))
                search.adopt(points, len(points))
            trials = list(_trials(search, aim))
            if not trials or trials[0] is not None:
                break
        if not search.objective.allows(points[:1]).all():
            # From there the real descent would stop on the border, whatever lies beyond it.
            search = Exploration(search.proposals, confined=True)
            aim.explore(search)
            trials += _trials(search, aim)
    return [trial for trial in trials if trial is not None]


def _trials(search: Exploration, aim: Aim) -> Iterator[LocalMinimum | None]:
    """The real minimum below each finalist, for as many as the budget allows and at least one."""
    proposals, objective, given = search.proposals, search.objective, aim.given
    setup, budget, nonlinear = proposals.setup, objective.budget, objective.nonlinear
    options, arrived = _TRIAL, False
    for number, twins in enumerate(
        _slowest_first(setup, finalists(objective, search.found, aim.within))
    ):
        if number >= aim.finalists + (0 if arrived else _SPARE):
            return
        point = preferred(proposals, twins, given)
        trial = descended(setup, point, options)
        if not (trial and trial.found.converged):
            others = (descended(setup, each, options) for each in tamer_starts(proposals, point))
            trial = next((each for each in others if each and each.found.converged), trial)
        if trial is None:
            yield None
            continue
        # On the way a width may have changed sign, or a phase far from the data turned many times.
        ended = trial.found.point[: len(point)]
        moved = not np.allclose(point[nonlinear], ended[nonlinear], rtol=1e-3, atol=0)
        point = preferred(proposals, [ended], given) if moved else ended
        if not np.allclose(point[nonlinear], ended[nonlinear], rtol=1e-9, atol=0):
            again = descended(setup, point, options)
            trial = again if again and rank(again) < rank(trial) + 0.01 else trial
        yield trial
        if not number and (other := rival(proposals, twins, point, given)) is not None:
            twin = descended(setup, other, options)
            if twin and twin.found.converged:
                yield replace(twin, is_rival=True)
        arrived = arrived or trial.found.converged
        step = budget.price(trial.problem) * (2 * len(point) if trial.problem.is_opaque else 1)
        budget.left -= step * trial.found.report[lm.ITERATIONS]
        affordable = int(max(budget.left, _ALLOWANCE) / (step * _FINALISTS))
        if affordable < _FEWEST_STEPS:
            return
        options = _TRIAL._replace(max_iterations=min(affordable, _TRIAL.max_iterations))


def _slowest_first(setup: Setup, fits: list[list[Floats]]) -> list[list[Floats]]:
    """With x errors, the real cost orders the finalists, since the sketch is blind to slopes."""
    if not fits or not has_x_errors(setup):
        return fits
    problem = Problem(setup, dict(zip(setup.free, fits[0][0].tolist(), strict=True)))

    def full(point: Floats) -> Floats:
        return problem.point(dict(zip(setup.free, point.tolist(), strict=True)))

    def steepness(point: Floats) -> float:
        return log_determinant(problem, full(point))

    with contextlib.suppress(Exception):
        fits = [sorted(twins, key=steepness) for twins in fits]
        fits.sort(key=lambda each: problem.model_at("steps", full(each[0]))[0] + steepness(each[0]))
    return fits


def _has_events(setup: Setup) -> bool:
    """Their likelihood has no floor: a peak can shrink onto one event for ever."""
    return any(isinstance(part, Unbinned) for part in setup.cost.parts)


def descended(setup: Setup, point: Floats, options: Options = _TRIAL) -> LocalMinimum | None:
    """The minimum of the real cost below a point, unless the cost is not finite there."""
    values = dict(zip(setup.free, point.tolist(), strict=True))
    try:
        problem = Problem(setup, values)
        problem, found = minimum_from(problem, problem.point(values), options)
        if is_on_kink(problem, found):
            found = around_corners(problem, found, ())[0]
    except Exception:  # a shape without an integral, or a model that refuses
        return None
    return None if found.status == lm.NOT_FINITE else LocalMinimum(problem, found)


@contextlib.contextmanager
def quiet(opaque: bool) -> Iterator[None]:
    """Keep a model's warnings about our trial values from the user. The filters are global."""
    with contextlib.ExitStack() as stack:
        if opaque:
            stack.enter_context(_filters_in_use)
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield
