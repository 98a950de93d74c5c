"""The Δχ² at which a value is rejected, where the uncertainties follow from the fit.

A profile holds them as they are at the minimum, but a value should be judged by those that it would
bring itself. A relative error grows with the prediction, so a calibration of 20 % allows 1 / 0.8
times the estimate, and only 1 / 1.2 below. For estimated scatters see `score`.
"""

import math
from collections.abc import Callable

lazy from scipy import optimize, special

from talweg.fitting.confidence import critical_value
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import has_relative_errors, variance_ratio
from talweg.fitting.score import Score, scattered
from talweg.inference.profiler import Profiler
from talweg.inference.scatter import estimated_ndf

# Choices: an end is found to this share of its arm, and sought out to so many times the usual one.
_PRECISION, _FARTHEST = 1e-4, 1e3


def _ratio_at(profiler: Profiler, value: float) -> float:
    """The parameter's variance with the relative errors at a value, over that at the estimate."""
    if not has_relative_errors(profiler.problem) or not math.isfinite(value):
        return 1.0
    point, delta_chi2 = profiler.at(value)
    return variance_ratio(profiler.problem, profiler.j, point) if delta_chi2 < math.inf else 1.0


def _score(profiler: Profiler) -> Score | None:
    problem, matrix = profiler.problem, profiler.estimate.free_covariance.curvature_matrix
    if not (parts := scattered(problem)) or not profiler.tangent.any():
        return None
    pulls, slopes = (problem.form(name, parts).at(profiler.best) for name in ("residuals", "rows"))
    return Score.of(problem, profiler.j, pulls, slopes.reshape(-1, len(pulls)), matrix)


def may_be_uneven(estimate: Estimate, name: str) -> bool:
    """Whether the critical values may differ by a tenth from side to side, one error out."""
    problem = estimate.problem
    if scattered(problem) or not has_relative_errors(problem):
        return bool(scattered(problem))
    profiler, point = Profiler(estimate, name), estimate.point.copy()
    point[: len(problem.free)] += profiler.error * profiler.tangent
    return not abs(variance_ratio(problem, profiler.j, point) - 1) < 0.08


def ends(
    estimate: Estimate, name: str, cl: float, ends_at: Callable[[float], tuple[float, float]]
) -> tuple[float, float]:
    """The ends of a confidence interval, given a function that finds them for any Δχ²."""
    problem, level = estimate.problem, critical_value(cl, 1, estimated_ndf(estimate, name))
    if not (scattered(problem) or has_relative_errors(problem)):
        return ends_at(level)
    profiler = Profiler(estimate, name)
    profiler.margin, score = math.inf, _score(profiler)

    def end(side: int) -> float:
        reach = math.sqrt(level)
        if score is not None:
            arm = score.arm(2 * side - 1, lambda ndf: special.stdtrit(ndf, (1 + cl) / 2))
            reach = float(arm) / math.sqrt(profiler.scale)
        found: dict[float, float] = {}

        def excess(sigmas: float) -> float:
            if not sigmas:
                return reach
            found[sigmas] = found.get(sigmas) or ends_at(sigmas * sigmas)[side]
            return reach * math.sqrt(_ratio_at(profiler, found[sigmas])) - sigmas

        near, far = 0.0, reach
        while far < _FARTHEST * reach:
            if (left := excess(far)) < _PRECISION * reach:
                if left < -_PRECISION * reach:
                    far = optimize.brentq(excess, near, far, xtol=_PRECISION * reach)
                return found.get(far) or ends_at(far * far)[side]
            near, far = far, far + max(2 * left, 1.5 * (far - near) * (near > 0))
        return problem.bounds.of(profiler.j)[side]

    return end(0), end(1)


def statistic(
    estimate: Estimate, name: str, value: float, delta_chi2: float
) -> tuple[float, float | None]:
    """z², or t² and its degrees of freedom, for a value at which the profile has some Δχ²."""
    problem, ndf = estimate.problem, estimated_ndf(estimate, name)
    if not (scattered(problem) or has_relative_errors(problem)) or not 0 < delta_chi2 < math.inf:
        return delta_chi2, ndf
    profiler = Profiler(estimate, name)
    profiler.margin = math.inf
    delta_chi2 = delta_chi2 / ratio if (ratio := _ratio_at(profiler, value)) else math.inf
    if (score := _score(profiler)) is None or ndf is None or delta_chi2 == math.inf:
        return delta_chi2, ndf
    t, ndf = score.beyond(
        math.copysign((delta_chi2 * profiler.scale) ** 0.5, value - profiler.best[profiler.j])
    )
    return t * t, ndf
