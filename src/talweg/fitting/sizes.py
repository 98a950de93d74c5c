"""Fits in which sizes of uncertainties are parameters, by the restricted likelihood.

The curve is found first, with the sizes held. Then all is fitted together, and again with the new
leverages until the sizes settle.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.costs.restricted import Restriction
from talweg.data.noise import shift_columns
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.solution import SolverResult
from talweg.optimize.status import Status
from talweg.problem.dependence import free_sizes, sources_of
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup

_MOST_ROUNDS, _SETTLED = 30, 1e-5  # the second in standard deviations
# A choice: the share of its guess at which a size is held. A small chi2 would vouch for any curve.
_HELD = 0.3


def fit(setup: Setup, options: Options, plain: Callable[[Setup, Options], Estimate]) -> Estimate:
    """``plain`` is the fit of a setup in which no size is free."""
    names, starts = free_sizes(setup), setup.filled()
    if not all(part.noise for part in setup.cost.parts if part.sizes):
        return fit_from(setup, starts, options)  # a global fit's data sets keep their restriction
    small = {n: setup.clipped(n, starts[n] * (_HELD if n in setup.suggested else 1)) for n in names}
    # At 0, which a user may well start from, the cost has no slope by a size.
    small = {
        n: size or setup.clipped(n, setup.cost.starts.get(n, 1.0)) for n, size in small.items()
    }
    first = plain(with_held(setup, small), options)
    _require_scatter(first)
    estimate, values = first, first.values | {n: size / _HELD for n, size in small.items()}
    free = (*first.problem.free, *names)
    whole = replace(  # a search for peaks may have changed the cost
        first.problem.setup,
        free=tuple(name for name in first.problem.setup.names if name in free),
        fixed={n: v for n, v in first.problem.setup.fixed.items() if n not in names},
        starts=dict(first.problem.setup.starts)
        | {n: setup.starts[n] for n in names if n in setup.starts},
        suggested=first.problem.setup.suggested | setup.suggested.intersection(names),
    )
    for _ in range(_MOST_ROUNDS):
        before = estimate.values
        values = {
            name: whole.clipped(name, values[name] or small.get(name, 0.0)) for name in whole.free
        }
        estimate = fit_from(restricted(whole, estimate), values, options)
        values = estimate.values
        moved = (abs(values[n] - before[n]) > _SETTLED * estimate.errors[n] for n in names)
        if not estimate.solution.converged or not any(moved):
            break
    kept = (note for note in first.notes if note.kind != "failed")
    return replace(estimate, notes=tuple(dict.fromkeys((*kept, *estimate.notes))))


def _require_scatter(estimate: Estimate) -> None:
    """A size that is the only uncertainty of some points would shrink without end if they fit."""
    problem, misfits = estimate.problem, dict[str, bool]()
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        if part.noise and part.sizes:
            term = each.terms[0]
            nodes: Any = term.size, term.inner
            size, pulls = (problem.column(node, term.axis, estimate.point) for node in nodes)
            is_alone = all(source.parameter for source in part.noise.sources)
            has_misfit = not is_alone or bool(pulls @ pulls > 1e-22 * (size @ size))
            misfits |= {name: has_misfit or misfits.get(name, False) for name in part.sizes}
    if exact := [name for name, has_misfit in misfits.items() if not has_misfit]:
        raise InputError(
            f"The curve passes through all points with the uncertainty {exact[0]}, so they cannot "
            "tell its size. Measure more points, or give the uncertainty as a number."
        )


def with_held(setup: Setup, values: dict[str, float]) -> Setup:
    """The setup with some sizes fixed, whose cost is chi2 again."""
    setup = _with_parts(setup, lambda _, part: _restricted(part, None))
    return replace(
        setup,
        free=tuple(name for name in setup.free if name not in values),
        fixed={**setup.fixed, **values},
        starts={name: start for name, start in setup.starts.items() if name not in values},
    )


def _with_parts(setup: Setup, change: Callable[[int, Cost], Cost]) -> Setup:
    parts = [change(j, part) if part.sizes else part for j, part in enumerate(setup.cost.parts)]
    return replace(setup, cost=parts[0] if len(parts) == 1 else Sum(*parts))


def _restricted(part: Cost, restriction: Restriction | None) -> Cost:
    return part.replaced(restriction=restriction)


def restricted(setup: Setup, near: Estimate) -> Setup:
    """The setup with the leverages and the sizes that an estimate of the same cost has."""

    def renewed(j: int, part: Cost) -> Cost:
        matrix = near.free_covariance.curvature_matrix
        own, weights = leverages(near.problem, j, near.point, matrix)
        shares = own / weights**2 + 1e-300
        if not sources_of(setup, part.sizes):
            return part
        return _restricted(part, Restriction(float(own.sum()), shares / shares.sum()))

    return _with_parts(with_sizes(setup, near.values), renewed)


def with_sizes(setup: Setup, values: Mapping[str, float]) -> Setup:
    """The setup whose costs know these sizes, for their error bars and their next start."""
    return _with_parts(
        setup, lambda _, part: part.replaced(sizes={n: values[n] for n in part.sizes})
    )


def evenly_restricted(setup: Setup, shares: Mapping[str, float]) -> Setup:
    """For one of many data sets, which bears only a share of some parameters' degrees of freedom.

    Its points count as having equal leverages, which is exact if the size is their only error.
    """
    data = [part for part in setup.cost.parts if part.models]
    own = {id(part): sources_of(setup, part.models[0].names) for part in data}
    users = Counter(name for names in own.values() for name in names)

    def change(_: int, part: Cost) -> Cost:
        taken = sum(shares.get(name, 1.0) / users[name] for name in own[id(part)])
        return _restricted(part, Restriction(taken))

    return _with_parts(setup, change)


def restricted_at(setup: Setup, values: dict[str, float]) -> Setup:
    """The setup with the leverages that some values of its parameters give."""
    problem = Problem(with_held(setup, {name: values[name] for name in free_sizes(setup)}), values)
    point = problem.point(values)
    there = SolverResult(point, Status.CONVERGED, problem.quadratic(point))
    return restricted(setup, Estimate.at(problem, there))


def leverages(problem: Problem, j: int, point: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Of the points of one part, with those of its common shifts; and the points' weights."""
    each, noise = problem.expressions[j], problem.parts[j].noise
    assert noise
    weights, *scales = (
        None if node is None else problem.column(node, each.terms[0].axis, point)
        for node in each.noise
    )
    assert weights is not None
    shifts = shift_columns(problem.parts[j].as_real().noise.sources, scales, len(weights)) * weights  # type: ignore[union-attr]
    found = (shifts * np.linalg.solve(np.eye(len(shifts)) + shifts @ shifts.T, shifts)).sum(axis=0)
    if problem.free:
        rows = problem.form("rows", [j]).at(point).reshape(len(problem.free), -1)[:, : len(weights)]
        found += (rows * (covariance @ rows)).sum(axis=0)
    return found, weights


def unrestricted(estimate: Estimate) -> Estimate:
    """The fit by the plain likelihood, which alone can compare curves or be a posterior."""
    setup = estimate.problem.setup
    if not free_sizes(setup):
        return estimate
    plain = _with_parts(setup, lambda _, part: _restricted(part, Restriction(0.0)))
    return fit_from(plain, {name: estimate.values[name] for name in setup.free}, Options())
