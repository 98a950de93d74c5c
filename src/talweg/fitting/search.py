"""Minima of the real cost, from a multistart search on its surrogate."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.acceptance import unexplained
from talweg.fitting.kinks import around_corners
from talweg.fitting.local import is_on_kink
from talweg.fitting.local_fit import Options, minimum_from
from talweg.fitting.minima import LocalMinimum
from talweg.kernel import switch
from talweg.optimize.status import Status
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts import population
from talweg.starts.budget import Budget
from talweg.starts.candidates import Candidates
from talweg.starts.exploration import Exploration
from talweg.starts.surrogate import MOST_ROWS, surrogate_problem
from talweg.starts.symmetries import canonical, second_solution

# Choices: the minima that get a descent, and the further ones while none has converged; what those
# may cost when the budget is spent, and the steps without which one is no use.
_TRIALS, _SPARE, _ALLOWANCE, _FEWEST_STEPS = 4, 6, 1.0, 5
_LIFTS = (0.7, 5.0, 100.0)  # choices, in counts
_TRIAL = Options(tolerance=1e-4, max_iterations=200)

_filters_in_use = threading.RLock()


class Search(NamedTuple):
    """How a surrogate is explored, and which of its minima are wanted."""

    explore: Callable[[Exploration], None]
    given: Floats
    """Values of the free parameters or NaN, which decide signs and the order of components."""
    trials: int = _TRIALS
    """How many minima of the surrogate get a descent on the real cost, unless none converges."""
    within: float = 25.0
    """In chi2: how far above the lowest those may lie."""


def given_starts(setup: Setup) -> Floats:
    """For each free parameter, the start value that the user gave, or NaN."""
    named = setup.starts.keys() - setup.suggested
    return np.array([setup.starts[name] if name in named else np.nan for name in setup.free])


def minima(setup: Setup, budget: Budget, search: Search) -> list[LocalMinimum]:
    """The best minima, the lowest first. There are none if the cost is nowhere finite."""
    found: list[LocalMinimum] = []
    for rows in (MOST_ROWS, 16 * MOST_ROWS):  # the first subsample may have missed the feature
        surrogate = surrogate_problem(setup, rows)
        with quiet(surrogate), switch.unhurried():
            exploration = Exploration(Candidates(setup, surrogate, budget))
            search.explore(exploration)
            found += _trials(exploration, search)
            if not exploration.objective.allows(exploration.found.points[:1]).all():
                # From there the real descent stops on the constraint, whatever lies beyond it.
                search.explore(exploration := Exploration(exploration.candidates, confined=True))
                found += _trials(exploration, search)
            found.sort(key=lambda each: each.rank)
        seen_all = max(part.size for part in setup.cost.parts) <= rows
        if seen_all or budget.is_spent:
            break
        if found and not unexplained(found[0].problem, found[0].found):
            break
    return found


def _trials(exploration: Exploration, search: Search) -> Iterator[LocalMinimum]:
    """The real minimum below each of the surrogate's, as the budget allows and at least one."""
    candidates, budget = exploration.candidates, exploration.objective.budget
    options, trials = _TRIAL, search.trials + _SPARE
    for number, copies in enumerate(exploration.distinct_minima(search.within)):
        if number >= trials:
            return
        if (trial := _canonical_minimum(candidates, copies, search.given, options)) is None:
            continue
        yield trial
        point = trial.found.point[: len(copies[0])]
        other = None if number else second_solution(candidates, copies, point, search.given)
        second = None if other is None else descended(candidates.setup, other, options)
        if second and second.found.converged:
            yield replace(second, is_second_solution=True)
        if trial.found.jumps and len(exploration.objective.nonlinear) == 1:
            return  # the scan of the jump has seen all values of that parameter
        trials = search.trials if trial.found.converged else trials
        step = budget.price(trial.problem) * (2 * len(point) if trial.problem.is_opaque else 1)
        budget.left -= step * trial.found.iterations
        affordable = int(max(budget.left, _ALLOWANCE) / (step * _TRIALS))
        if affordable < _FEWEST_STEPS:
            return
        options = _TRIAL._replace(max_iterations=min(affordable, _TRIAL.max_iterations))


def _canonical_minimum(
    candidates: Candidates, copies: list[Floats], given: Floats, options: Options
) -> LocalMinimum | None:
    """The real minimum below one of the surrogate, in canonical form."""
    setup, nonlinear = candidates.setup, candidates.objective.nonlinear
    start = canonical(candidates, copies, given)
    trial = descended(setup, start, options)
    for lift in _LIFTS if any(part.size and not part.noise for part in setup.cost.parts) else ():
        if trial is None:  # the surrogate's minimum may expect a negative count somewhere
            surrogate = surrogate_problem(setup, lift=lift)
            lifted = Candidates(setup, surrogate, candidates.objective.budget).objective
            trial = descended(
                setup, population.descended(lifted, start[None], 25).points[0], options
            )
    if trial is None:
        return None
    # On the way a width may have changed sign, or a phase far from the data turned many times.
    end = trial.found.point[: len(start)]
    if not np.allclose(start[nonlinear], end[nonlinear], rtol=1e-3, atol=0):
        start = canonical(candidates, [end], given)
        if not np.allclose(start[nonlinear], end[nonlinear], rtol=1e-9, atol=0):
            again = descended(setup, start, options)
            trial = again if again and again.rank < trial.rank + 0.01 else trial
    return trial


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
    return None if found.status == Status.NOT_FINITE else LocalMinimum(problem, found)


@contextlib.contextmanager
def quiet(problem: Problem) -> Iterator[None]:
    """Keep the models' warnings about trial values from the user."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(all="ignore"))
        if problem.is_opaque:  # the filters are global, so threads take turns
            stack.enter_context(_filters_in_use)
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield
