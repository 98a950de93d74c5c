"""CLs upper limits from the asymptotic formulas of Cowan et al. (EPJ C 71, 1554, 2011)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.inference.asimov import expected_at
from talweg.inference.estimate import Estimate
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf
from talweg.inference.valleys import Valley
from talweg.optimize.crossing import CROSSED


def upper_limit(estimate: Estimate, name: str, cl: float) -> float:
    """The value above which CLs is below 1 - cl, for a parameter that cannot be negative."""
    require_free(estimate, name, "upper_limit")
    valley = Valley(estimate, name)
    low, high = estimate.problem.box[:2, valley.j]
    if low > 0 or high <= 0:
        raise InputError(
            f"upper_limit compares with {name} = 0, which its bounds ({low:g}, {high:g}) do not "
            "have below them. Use (0, None)."
        )
    best = max(estimate.values[name], 0.0)
    if not valley.error or estimate.variance == math.inf:
        return best + estimate.errors[name]
    (background, _), (at_zero, at_best) = valley.floor(np.array([0.0, best]))
    observed = _rise(valley, at_best)
    expected = _expected_rise(estimate, valley, background) if math.isfinite(at_zero) else None

    ndf = estimated_ndf(estimate, name)

    def excess(value: float) -> float:
        sensitivity = (value / valley.error) ** 2 if expected is None else expected(value)
        return _log_cls(observed(value), sensitivity, ndf) - math.log1p(-cl)

    # With no event under a peak the cost has no curvature, and the error is no guide.
    (_, end), (_, outcome) = valley.ends(4.0)
    near, step = (
        best,
        end[valley.j] - valley.best[valley.j] if outcome == CROSSED else 2 * valley.error,
    )
    for _ in range(40):
        far = min(best + step, high)
        if excess(far) < 0:
            return float(brentq(excess, near, far, xtol=1e-7 * (far - best)))
        if far == high:
            break
        near, step = far, 2 * step
    return float(high)


def _rise(valley: Valley, base: float) -> Callable[[float], float]:
    def rise(value: float) -> float:
        way = np.linspace(valley.best[valley.j], value, 4)[1:]
        return float(np.clip((valley.floor(way)[1][-1] - base) / valley.unit, 0.0, 1e6))

    return rise


def _expected_rise(
    estimate: Estimate, valley: Valley, background: Floats
) -> Callable[[float], float] | None:
    """The same statistic on data that are exactly the background.

    What has no effect without a signal, such as the peak's width, stays as it was fitted. Left
    free, it would hide any signal in such data.
    """
    problem, k, without = estimate.problem, len(estimate.problem.free), estimate.point.copy()
    without[valley.j] = 0.0
    with np.errstate(all="ignore"):
        before, after = (
            problem.curvature("steps", at).diagonal() for at in (estimate.point, without)
        )
    idle = np.flatnonzero((abs(after) <= 1e-8 * abs(before)) & (np.arange(k) != valley.j))
    background[idle] = estimate.point[idle]
    ideal = expected_at(estimate, background)
    if ideal is None:
        return None
    ideal.problem.box = ideal.problem.box.copy()
    ideal.problem.box[:2, idle] = background[idle]
    walk = Valley(ideal, valley.name)
    walk.unit, walk.deepest = valley.unit, -math.inf
    return _rise(walk, walk.base)


def _log_cls(observed: float, expected: float, ndf: float | None) -> float:
    """ln(CL_s+b / CL_b) for the statistic q-tilde."""
    root = math.sqrt(expected)
    if not root:
        return 0.0
    signal = math.sqrt(observed) if observed <= expected else (observed + expected) / (2 * root)
    if ndf is None:
        return float(log_ndtr(-signal) - log_ndtr(root - signal))
    from scipy.stats import t

    return float(t.logsf(signal, ndf) - t.logsf(signal - root, ndf))
