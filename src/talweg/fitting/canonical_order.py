"""Let the start values decide which of some like components of a model is which."""

from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Sum
from talweg.data.inputs import sample_rows
from talweg.fitting.estimate import Estimate
from talweg.fitting.search import given_starts, quiet
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.budget import Budget
from talweg.starts.candidates import Candidates
from talweg.starts.structure import Block
from talweg.starts.surrogate import surrogate_problem
from talweg.starts.symmetries import gain_of_swap, in_order, like_pairs, shared_weights

_EVENTS = 2000  # a choice


@np.errstate(all="ignore")
def are_exchanged(problem: Problem, points: Floats, starts: Floats, curvatures: Floats) -> Any:
    """For each fit, whether two like components have ended in the other order than they began in.

    The arrays have the shape (..., k), with NaN for a missing start. Leading axes count fits.
    """
    pairs = _like_blocks(problem) if len(problem.free) >= len(problem.linear) + 2 else []
    gains = (gain_of_swap(points, starts, shared_weights(curvatures), *pair) for pair in pairs)
    return np.any([gain > 0 for gain in gains], axis=0)


def as_started(estimate: Estimate) -> Floats | None:
    """The values with like components in the order of their starts, or None if they are already."""
    problem = estimate.problem
    if not _like_blocks(problem):
        return None
    with np.errstate(all="ignore"):
        weights = shared_weights(estimate.solution.quadratic.diagonal)
    return _relabelled(problem, estimate.point, given_starts(problem.setup), weights)


def as_in(estimate: Estimate, point: Floats) -> Floats | None:
    """The values at another minimum, relabelled so that the firmest components stay put."""
    curvatures = abs(estimate.solution.quadratic.diagonal)
    weights = np.tile(curvatures, (len(curvatures), 1)).T
    return _relabelled(estimate.problem, point, estimate.point, weights)


def _relabelled(problem: Problem, point: Floats, given: Floats, weights: Floats) -> Floats | None:
    point = point[: len(problem.free)]
    with quiet(problem):
        if not any(gain_of_swap(point, given, weights, *p) > 0 for p in _like_blocks(problem)):
            return None
        ordered = in_order(_candidates(problem.setup), point, given, weights)
    return None if ordered is point else ordered


def _like_blocks(problem: Problem) -> list[tuple[Block, Block]]:
    """The pairs of blocks that might be exchanged. A loop of fits probes its model once."""
    # Opaque models of one size share a kernel, and their names tell them apart.
    key = f"blocks of {problem.free} in {[model.label for model in problem.setup.cost.models]}"
    if key not in problem.facts:
        with quiet(problem):
            problem.facts[key] = like_pairs(_candidates(problem.setup).blocks)
    return problem.facts[key]  # type: ignore[no-any-return]


def _candidates(setup: Setup) -> Candidates:
    """Symmetries are the model's, so a few of many events show them."""
    parts = [
        part.at_rows(sample_rows(part.size, part.size // _EVENTS))
        if part.event_list and part.size > 2 * _EVENTS
        else part
        for part in setup.cost.parts
    ]
    return Candidates(setup, surrogate_problem(replace(setup, cost=Sum(*parts))), Budget(0.0))
