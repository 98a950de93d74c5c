"""Bands around a fitted curve, and the x at which it gives a new observation.

Both carry the covariance over to first order, and take Student's t where a scatter was estimated.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np
lazy from scipy import stats
lazy from scipy.optimize import elementwise

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.errors import InputError, warn
from talweg.fitting.confidence import critical_value
from talweg.fitting.estimate import Estimate
from talweg.inference.propagation import predict
from talweg.inference.residuals import FittedPart
from talweg.inference.scatter import estimated_ndf
lazy from talweg.data.quantities import on_scale

# Choices: the steps in which a range is scanned, and the distances beyond the data, in spans of
# those, at which the curve is looked at if it has no solution among them.
_STEPS = 2000
_BEYOND = np.geomspace(1e-4, 1e3, 500)
_MOST_LISTED = 8
_ON_PLATEAU = 2.0  # in errors: so close to an asymptote, the 95 % interval of x has no end


def band(
    estimate: Estimate, position: int, x: Any, cl: float, observation: bool, yerr: Any
) -> tuple[Any, Any]:
    """The ends of the interval for the curve at each x, or for one new observation there."""
    part = FittedPart.each_of(estimate)[position]
    x = on_scale(part.cost.scales, x) if part.cost.scales else x
    value, error = predict(estimate, x, position)
    if observation:
        _require_curve(part, "band: observation=True")
        if part.expression.rates is not None and yerr is None and not _has_trials(part):
            return _for_counts(value, error, cl)
        spread = np.sqrt(_variance(part, value.real, yerr, "band", x))
        error = np.hypot(error.real, spread) + (
            1j * np.hypot(error.imag, spread) if np.iscomplexobj(value) else 0
        )
    ndf = estimated_ndf(estimate, *part.cost.names)
    arm = error * (math.sqrt(critical_value(cl, 1, ndf)) if ndf is None or ndf > 0 else math.inf)
    return value - arm, value + arm


def _has_trials(part: FittedPart) -> bool:
    """Whether y is a fraction, whose error depends on the number of new trials."""
    return "total" in part.expression.observed


def _for_counts(mean: Any, error: Any, cl: float) -> tuple[Any, Any]:
    """Quantiles of the negative binomial: a Poisson count whose mean has a gamma distribution."""
    mean = np.maximum(mean, 1e-12)
    excess = np.maximum(error**2 / mean, 1e-9)
    return stats.nbinom.interval(cl, mean / excess, 1 / (1 + excess))  # type: ignore[no-any-return]


def _require_curve(part: FittedPart, place: str) -> None:
    if not part.cost.points:
        raise InputError(
            f"{place} needs measured values at points, and {part.cost!r} fits a distribution. "
            "Use predict for its density, or toys for new data."
        )


def _variance(part: FittedPart, y: Any, yerr: Any, place: str, x: Any = None) -> Any:
    """That of a new observation whose true value is y, with errors like those of the data."""
    cost, points = part.cost, part.cost.points
    assert points
    if yerr is not None:
        scale = cost.scales.get("y")
        given = inputs.as_array(scale.difference(yerr, "yerr") if scale else yerr, "yerr")
        inputs.require(given >= 0, given, "yerr", "Give a standard deviation, or 0 if y is exact.")
        if given.size > 1 and given.shape != np.shape(y):
            raise InputError(f"{place}: give one yerr, or one for each of the {np.size(y)} values.")
        return given**2
    if cost.scatter_unknown:
        return part.scatter**2
    if part.expression.rates is not None and not _has_trials(part):
        return np.maximum(y, 0.0)
    total: Any = 0.0
    for source in cost.noise.sized(cost.sizes).yerr if cost.noise else ():
        variances = np.broadcast_to(source.variances, len(points.y))
        if np.ptp(variances) <= 1e-12 * variances.max():
            variances = variances[0]
        elif x is not None and _is_fitted(points.x, x):
            variances = variances.reshape(np.shape(y))
        else:
            break
        total = total + variances * (y * y if source.relative else 1.0)
    else:
        if cost.noise:
            return total
    raise InputError(
        f"{place}: the uncertainty of the data differs from point to point, so that of a new "
        "observation is not known. Give it as yerr."
    )


def _is_fitted(fitted: Any, x: Any) -> bool:
    return isinstance(fitted, np.ndarray) and np.array_equal(fitted.ravel(), np.ravel(x))


def invert(estimate: Estimate, position: int, y: Any, yerr: Any, within: Any) -> tuple[Any, Any]:
    """The x at which the curve gives each y, and its error: the classical calibration estimate."""
    part = FittedPart.each_of(estimate)[position]
    _require_curve(part, "invert")
    points = part.cost.points
    assert points
    x, *others = inputs.variable_list(points.x)
    if others or points.unpaired or points.y.dtype.kind == "c":
        raise InputError("invert needs a real curve of one variable. Use predict on a grid.")
    if scale := part.cost.scales.get("y"):
        y = scale.numbers(y, "y")
    if within is not None and (scale := part.cost.scales.get("x")):
        within = scale.numbers(within, "within")
    levels = inputs.as_array(y, "y")
    inputs.require(np.isfinite(levels), levels, "y", "Give a finite number.")
    variance = _variance(part, levels, yerr, "invert")

    @np.errstate(all="ignore")
    def curve(at: Floats) -> Floats:
        return np.asarray(predict(estimate, at, position)[0])

    low, high = (x.min(), x.max()) if within is None else _read_range(within)
    grid = np.union1d(
        np.linspace(low, high, _STEPS), np.clip(x[:: len(x) // _STEPS + 1], low, high)
    )
    found, reach = _solutions(curve, grid, levels.ravel())
    if within is None and not all(map(len, found)):
        steps = (high - low or abs(low) or 1.0) * _BEYOND
        # A model often ends at x = 0, which the scan must come close to.
        wider = np.union1d(grid, [*(low - steps), *(high + steps), *(low * _BEYOND**3 / 1e9), 0])
        with suppress(InputError):  # the model is known among the data only
            farther, reach = _solutions(curve, wider, levels.ravel())
            found = [near if len(near) else far for near, far in zip(found, farther, strict=True)]
    for level, places in zip(levels.ravel(), found, strict=True):
        if len(places) != 1:
            raise _not_one(level, places, reach)
    roots = np.array(found).reshape(levels.shape)
    cell = np.interp(roots, grid[1:], np.diff(grid)) if len(grid) > 1 else 1.0
    step = np.maximum(1e-3 * np.minimum(cell, abs(roots) + cell * (roots == 0)), 1e-12 * abs(roots))
    slope = (curve(roots + step) - curve(roots - step)) / ((roots + step) - (roots - step))
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(variance + predict(estimate, roots, position)[1] ** 2)
        errors = spread / abs(slope)
    with suppress(InputError):
        far = np.array([low, high]) + np.array([-1, 1]) * _BEYOND[-1] * (high - low)
        gaps = abs(curve(far) - levels[..., None]) if within is None else np.inf
        is_open = np.any(gaps < _ON_PLATEAU * spread[..., None], axis=-1)
        errors = np.where(is_open, np.inf, errors)
        if is_open.any():
            warn(
                f"invert: y = {levels[is_open][0]:g} is within {_ON_PLATEAU:g} errors of the level "
                "that the curve tends to, so its x has no finite error. Measure where the curve "
                "is steeper, as by diluting the sample."
            )
    return (roots, errors) if levels.ndim else (roots.item(), errors.item())


def _read_range(within: Any) -> tuple[float, float]:
    ends = inputs.as_array(within, "within")
    if ends.shape != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(f"invert: within is {within!r}. Give two finite numbers, (low, high).")
    return ends[0], ends[1]


@np.errstate(all="ignore")
def _solutions(curve: Any, grid: Floats, levels: Floats) -> tuple[list[Floats], Floats]:
    """For each level the places at which the curve crosses it; and the curve's range."""
    heights = curve(grid)
    signs = np.sign(heights - levels[:, None])
    rows, cells = np.nonzero(signs[:, :-1] * signs[:, 1:] < 0)
    roots = np.zeros(0)
    if len(rows):
        ends = grid[cells], grid[cells + 1]
        found = elementwise.find_root(lambda at, y: curve(at) - y, ends, args=(levels[rows],))
        # The sign also changes across a pole or a jump.
        crosses = abs(found.f_x) <= 1e-3 * abs(heights[cells + 1] - heights[cells])
        rows, roots = rows[crosses], found.x[crosses]
    finite = heights[np.isfinite(heights)]
    # A level that the curve only tends to is met, by rounding, all along a stretch.
    touches = (signs == 0) & (np.roll(signs, 1, 1) != 0) & (np.roll(signs, -1, 1) != 0)
    places = [np.union1d(roots[rows == j], grid[touches[j]]) for j in range(len(levels))]
    return places, np.array([finite.min(initial=np.inf), finite.max(initial=-np.inf)])


def _not_one(level: float, places: Floats, reach: Floats) -> InputError:
    if not len(places):
        return InputError(
            f"invert: the curve never passes through y = {level:g}. It runs from {reach[0]:.4g} to "
            f"{reach[1]:.4g}. Check the unit of y, or calibrate over a wider range."
        )
    listed = ", ".join(f"{x:.6g}" for x in places[:_MOST_LISTED])
    return InputError(
        f"invert: the curve gives y = {level:g} at {len(places)} places: x = {listed}"
        f"{', ...' * (len(places) > _MOST_LISTED)}. Choose one with within=(low, high)."
    )
