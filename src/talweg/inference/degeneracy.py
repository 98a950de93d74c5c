"""Name the parameters that the data do not determine, and what they determine instead."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.curve import Curve
from talweg.costs.data import variable_list
from talweg.graph.operations import is_step
from talweg.inference.estimate import Estimate, Note
from talweg.optimize import levenberg_marquardt as lm

# A choice: an error of so many times its value is looked into.
_VAST = 1e3


def undetermined(estimate: Estimate) -> Iterator[Note]:
    """It is asked after every fit, and so cheap if all is well."""
    if estimate.spread.flat is not None:
        return _flat_directions(estimate)
    if estimate.notes and _is_in_rounding(estimate):
        return _plateau_of(
            n for n, error in estimate.errors.items() if error > 0.1 * abs(estimate.values[n])
        )
    for name, error in estimate.errors.items():
        if error > _VAST * abs(estimate.values[name]) > 0:
            return _on_plateau(estimate)
    return iter(())


def _on_plateau(estimate: Estimate) -> Iterator[Note]:
    """A lifetime far below the first x, or far above the last, has an error that means nothing."""
    from talweg.inference.valleys import Valley

    problem, names = estimate.problem, []
    if problem.is_linear or problem.conditions or estimate.is_exact or estimate.at_bound.any():
        return
    # Uncertainties that are stated far too large are no plateau, so the real scatter counts.
    unit = 1.0 if problem.scaled_afterwards else float(estimate.descent.report[lm.UNIT])
    for name in problem.free:
        if estimate.errors[name] * unit**0.5 > _VAST * abs(estimate.values[name]) > 0:
            with np.errstate(all="ignore"):
                names += [name] * Valley(estimate, name).bends(1e-4 * unit, 1e3)
    yield from _plateau_of(names)


def _is_in_rounding(estimate: Estimate) -> bool:
    """A smooth formula is rough only by rounding, as 1 - exp(-x / t) is at t = 1e15."""
    problem = estimate.problem
    return (
        any(note.kind == "not-smooth" for note in estimate.notes)
        and not problem.is_opaque
        and not any(
            name in ("absolute", "where") or is_step(name) for name, *_ in problem.graph.entries
        )
    )


def _plateau_of(parameters: Iterable[str]) -> Iterator[Note]:
    if names := tuple(parameters):
        message = (
            f"The data do not determine {_joined(names)}: the fit ended on a plateau, where "
            "a value and its error mean nothing. Quote an interval, or use a simpler model."
        )
        yield Note("undetermined", names, message, warns=True)


def _flat_directions(estimate: Estimate) -> Iterator[Note]:
    spread, free = estimate.spread, estimate.problem.free
    assert spread.flat is not None
    assert spread.lengths is not None
    lost = spread.undetermined(np.eye(len(free)))
    directions = spread.flat * spread.lengths[:, None]
    projector = directions @ directions.T
    idle = np.diagonal(projector) > 1 - 1e-9
    if idle.any():
        names = tuple(name for name, flag in zip(free, idle, strict=True) if flag)
        message = (
            f"{_joined(names)} {'have' if len(names) > 1 else 'has'} no effect on the fit here, "
            "and no finite error. Fix or remove what the data cannot see, or start elsewhere."
        )
        yield Note("undetermined", names, message, warns=True)
    remaining = set(np.flatnonzero(lost & ~idle).tolist())
    while remaining:
        group = sorted(
            j for j in remaining if abs(projector[min(remaining), j]) > 1e-6 or j == min(remaining)
        )
        remaining -= set(group)
        names = tuple(free[j] for j in group)
        with np.errstate(all="ignore"):
            combination = _determined_combination(estimate, group, projector[np.ix_(group, group)])
        known = f"only {combination}" if combination else "only some combinations of them"
        message = (
            f"The data cannot tell {_joined(names)} apart: they determine {known}. Fix one of "
            "them, or fit the combination."
        )
        if any(_ignores_x(part) for part in estimate.problem.parts):
            message += " Note that the formula does not use x, which is its variable."
        elif combination is None and _is_far_from_origin(estimate):
            message += " If it is rounding that hides the difference, subtract its mean from x."
        yield Note("undetermined", names, message, warns=True)


def _ignores_x(part: Cost) -> bool:
    return isinstance(part, Curve) and part.model.is_formula and not part.model.variables


def _is_far_from_origin(estimate: Estimate) -> bool:
    curves = (part for part in estimate.problem.parts if isinstance(part, Curve))
    return any(
        abs(x).min() > np.ptp(x) > 0 for part in curves for x in variable_list(part.points.x)
    )


def _determined_combination(estimate: Estimate, group: list[int], projector: Floats) -> str | None:
    """As a product of powers if the cost bears that out, and otherwise as a sum, with its value."""
    weights, vectors = np.linalg.eigh(projector)
    if np.count_nonzero(weights < 0.5) != 1 or estimate.spread.lengths is None:
        return None
    names, values = [estimate.problem.free[j] for j in group], estimate.point[group]
    factors = vectors[:, 0] * estimate.spread.lengths[group]
    factors = factors / factors[0]

    def is_level(first: float, second: float) -> bool:
        point = estimate.point.copy()
        point[group[:2]] = first, second
        try:
            rise = estimate.problem.form("value").at(point)[0] - estimate.descent.value
        except (ArithmeticError, ValueError):  # an opaque model does not hold there
            return False
        return bool(
            abs(rise)
            < 1e-3 * estimate.descent.report[lm.UNIT] + estimate.descent.report[lm.ROUNDING]
        )

    powers = np.round(factors * values / values[0], 3)
    plausible = 0.01 < abs(powers).min() <= abs(powers).max() < 100  # not so if a value is near 0
    is_product = (
        plausible
        and np.isfinite(values**powers).all()
        and is_level(values[0] * 1.5, values[1] * 1.5 ** (-1 / powers[1]))
    )
    if is_product:
        terms = (
            f"{'*' if p > 0 else '/'}{name}{'' if abs(p) == 1 else f'^{abs(p):g}'}"
            for name, p in zip(names, powers, strict=True)
        )
        text, value = "".join(terms)[1:], float(np.prod(values**powers))
        slopes = value * powers / values
    else:
        sizes = ("" if abs(abs(f) - 1) < 1e-4 else f"{abs(f):.4g}*" for f in factors)
        terms = (
            f" {'+' if f > 0 else '-'} {size}{name}"
            for name, f, size in zip(names, factors, sizes, strict=True)
        )
        text, value, slopes = "".join(terms)[3:], float(factors @ values), factors
    gradient = np.zeros(len(estimate.problem.free))
    gradient[group] = slopes
    error = math.sqrt(max(float(gradient @ estimate.spread.matrix @ gradient), 0.0))
    step = 0.5 * (values[0] or 1.0)
    exact = is_product or is_level(values[0] + step, values[1] - step / factors[1])
    return f"{text} = {value:.6g} ± {error:.2g}" + ("" if exact else ", to first order")


def _joined(names: tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
