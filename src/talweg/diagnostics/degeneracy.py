"""Name the parameters that the data do not determine, and what they determine instead.

The covariance only raises a suspicion, since it describes one point. Each claim is then checked
against the cost itself, some way from the minimum.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.data.inputs import variable_list
from talweg.fitting.estimate import Estimate, Note
from talweg.graph.operations import is_step

# A choice: an error of so many times its value is looked into.
VAST = 1e3
_CHECKS = 3  # the directions in which a combination is checked


def undetermined(estimate: Estimate) -> Iterator[Note]:
    """Notes on a null space or a plateau. It runs after every fit, and is cheap if all is well."""
    if estimate.free_covariance.null_space is not None:
        return _null_space_notes(estimate)
    if estimate.notes and _is_in_rounding(estimate):
        return _on_plateau(estimate, 0.1)
    for name, error in estimate.errors.items():
        if error > VAST * abs(estimate.values[name]) > 0:
            return _on_plateau(estimate, VAST)
    return iter(())


def _delta_chi2(estimate: Estimate, move: Floats) -> float:
    """The change in chi2 for a move of the free parameters.

    It is NaN beyond their bounds, and infinite where the model does not hold.
    """
    problem, found, point = estimate.problem, estimate.solution, estimate.point.copy()
    point[: len(move)] += move
    if not problem.bounds.contain(point):
        return math.nan
    try:
        change = problem.value(point) - found.value
    except Exception:
        return math.inf
    if abs(change) <= found.rounding:
        return 0.0
    return change / (found.unit or 1e-300) if math.isfinite(change) else math.inf


def _is_level(estimate: Estimate, moves: Iterable[Floats]) -> bool:
    """Whether the bounds allow one of some moves, and none that they allow changes the cost."""
    changes = [change for move in moves if not math.isnan(change := _delta_chi2(estimate, move))]
    return bool(changes) and max(map(abs, changes)) < 1e-3


def _on_plateau(estimate: Estimate, relative_error: float) -> Iterator[Note]:
    """Name the parameters whose errors mean nothing, as that of a lifetime far beyond the last x.

    Over a hundredth of such an error, the cost is nowhere near the parabola that it stands for.
    """
    problem, names = estimate.problem, []
    if estimate.solution.jumps:  # only the other parameters have errors from a curvature
        yield from _on_plateau(estimate.solution.jumps.held, relative_error)
        return
    if problem.is_linear or problem.conditions or estimate.is_exact or estimate.at_bound.any():
        return
    # Uncertainties that are stated far too large are no plateau, so the real scatter counts.
    matrix = estimate.free_covariance.curvature_matrix * estimate.solution.unit
    for j, name in enumerate(problem.free):
        error = math.sqrt(matrix[j, j])
        if error > relative_error * abs(estimate.values[name]) > 0:
            move = 0.01 * matrix[j] / error
            if not (_follows_parabola(estimate, move) and _follows_parabola(estimate, -move)):
                names.append(name)
    if names:
        message = (
            f"The data do not determine {_joined(names)}: the fit ended on a plateau, where "
            "a value and its error mean nothing. Quote an interval, or use a simpler model."
        )
        yield Note("undetermined", tuple(names), message, warns=True)


def _follows_parabola(estimate: Estimate, move: Floats) -> bool:
    """Whether Δχ² is 1e-4, to a factor of 1,000. If a bound cuts the move, by no more."""
    room = estimate.problem.bounds[:2] - estimate.point[: len(move)]
    with np.errstate(all="ignore"):
        share = min((1 - 1e-14) * np.nanmin(np.max(room / move, axis=0)), 1.0)
    change = _delta_chi2(estimate, share * move)
    return change < 0.1 and (share < 1 or change > 1e-7)


def _is_in_rounding(estimate: Estimate) -> bool:
    """Whether a smooth formula was found rough, as rounding makes 1 - exp(-x / t) at t = 1e15."""
    problem = estimate.problem
    return (
        any(note.kind == "not-smooth" for note in estimate.notes)
        and not problem.is_opaque
        and not any(
            name in ("absolute", "where") or is_step(name) for name, *_ in problem.graph.entries
        )
    )


def _null_space_notes(estimate: Estimate) -> Iterator[Note]:
    """One note for each group of parameters that the null space of the curvature joins."""
    covariance, free = estimate.free_covariance, estimate.problem.free
    assert covariance.null_space is not None
    assert covariance.scales is not None
    lost = covariance.undetermined(np.eye(len(free)))
    directions = covariance.null_space * covariance.scales[:, None]
    projector = directions @ directions.T
    idle = np.diagonal(projector) > 1 - 1e-9
    yield from _without_slope(estimate, np.flatnonzero(idle).tolist())
    remaining = set(np.flatnonzero(lost & ~idle).tolist())
    while remaining:
        group = [min(remaining)]
        for member in group:
            remaining.discard(member)
            group += [j for j in remaining - set(group) if abs(projector[member, j]) > 1e-6]
        group.sort()
        names, block = tuple(free[j] for j in group), projector[np.ix_(group, group)]
        with np.errstate(all="ignore"):
            combination = _determined_combination(estimate, group, block)
        spare = round(float(np.trace(block)))
        mend = f"Fix {spare if spare > 1 else 'one'} of them"
        message = (
            f"The data cannot tell {_joined(names)} apart: they determine only {combination}. "
            f"{mend}, or fit the combination."
            if combination
            else f"At these values the data cannot tell {_joined(names)} apart, since a small "
            f"change in one is made up for by the rest. {mend}."
        )
        if any(_ignores_x(part) for part in estimate.problem.parts):
            message += " Note that the formula does not use x, which is its variable."
        elif combination is None and _is_far_from_origin(estimate):
            message += " If it is rounding that hides the difference, subtract its mean from x."
        yield Note("undetermined", names, message, warns=True)


def _without_slope(estimate: Estimate, positions: list[int]) -> Iterator[Note]:
    """Parameters in which the model is stationary. Some have an effect further away, as a^2 has."""
    free, by_effect = estimate.problem.free, {True: list[str](), False: list[str]()}
    for j in positions:
        axis = np.eye(len(free))[j] * (abs(estimate.point[j]) or 1.0)
        moves = [share * axis for share in (-0.5, -0.01, -1e-4, 1e-4, 0.01, 0.5)]
        by_effect[not _is_level(estimate, moves)].append(free[j])
    if names := by_effect[False]:
        message = (
            f"{_joined(names)} {'have' if len(names) > 1 else 'has'} no effect on the fit here, "
            "and no finite error. Fix or remove what the data cannot see, or start elsewhere."
        )
        yield Note("undetermined", tuple(names), message, warns=True)
    if names := by_effect[True]:
        message = (
            f"The model has no slope in {_joined(names)} here, so the curvature gives no error. "
            "Quote an interval, or start elsewhere."
        )
        yield Note("undetermined", tuple(names), message, warns=True)


def _ignores_x(part: Cost) -> bool:
    return bool(part.points) and part.models[0].is_formula and not part.models[0].variables


def _is_far_from_origin(estimate: Estimate) -> bool:
    points = filter(None, (part.points for part in estimate.problem.parts))
    return any(abs(x).min() > np.ptp(x) > 0 for each in points for x in variable_list(each.x))


def _determined_combination(estimate: Estimate, group: list[int], projector: Floats) -> str | None:
    """A product of powers or a sum, with its value, if the cost depends on the group through that.

    The check makes long moves in random directions that leave the combination as it is. The cost
    must not change under any of them.
    """
    weights, vectors = np.linalg.eigh(projector)
    if np.count_nonzero(weights < 0.5) != 1 or estimate.free_covariance.scales is None:
        return None
    names, values = [estimate.problem.free[j] for j in group], estimate.point[group]
    factors = vectors[:, 0] * estimate.free_covariance.scales[group]
    factors = factors / factors[0]
    axes = np.eye(len(estimate.problem.free))[group]
    shares = np.random.default_rng(0).uniform(0.2, 1.0, (_CHECKS, len(group)))
    shares[:, 0] = -shares[:, 1:].sum(axis=1)
    shares = np.vstack([shares, -shares]) / abs(shares[:, :1]).max()
    powers = np.round(factors * values / values[0], 3)
    plausible = 0.01 < abs(powers).min() <= abs(powers).max() < 100  # not so if a value is near 0
    room = np.ptp(estimate.problem.bounds[:2], axis=0)[group] * abs(factors)
    step = min(0.5 * (abs(values * factors).max() or 1.0), 0.1 * room.min())
    if (
        plausible
        and np.isfinite(values**powers).all()
        and _is_level(estimate, values * (1.3 ** (shares / powers) - 1) @ axes)
    ):
        terms = (
            f"{'*' if p > 0 else '/'}{name}{'' if abs(p) == 1 else f'^{abs(p):g}'}"
            for name, p in zip(names, powers, strict=True)
        )
        text, value = "".join(terms)[1:], float(np.prod(values**powers))
        slopes = value * powers / values
    elif _is_level(estimate, step * shares / factors @ axes):
        sizes = ("" if abs(abs(f) - 1) < 1e-4 else f"{abs(f):.4g}*" for f in factors)
        terms = (
            f" {'+' if f > 0 else '-'} {size}{name}"
            for name, f, size in zip(names, factors, sizes, strict=True)
        )
        text, value, slopes = "".join(terms)[3:], float(factors @ values), factors
    else:
        return None
    gradient = slopes @ axes
    error = math.sqrt(max(float(gradient @ estimate.free_covariance.matrix @ gradient), 0.0))
    return f"{text} = {value:.6g} ± {error:.2g}"


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
