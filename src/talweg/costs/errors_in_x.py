"""Errors in x on a curved model: orthogonal distance regression without its curvature bias.

The model is linearised about each point's estimated true x, and not about the measured one, whose
error would enter both the residual and its weight. The residual is then corrected by
f'' var(x) / 2, the amount by which a curve misses the mean of points that scatter along it (Fuller,
Measurement Error Models, 1987, section 3.2). For a straight line, none of this changes York's fit.

Beneath a crest the distance from the curve has a ridge, which would give the cost several minima.
There the step toward the true x is damped and the variance widened, which rounds the ridge off as
averaging over the true x would. The constants of both are choices, which leave the heights of
simulated sines and peaks least biased.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

# Gauss-Newton steps toward the true x. In simulations of peaks, sines and decays, one step left the
# errors a tenth too small, and a third step gained nothing.
_STEPS = 2
# In standard deviations of x. Only an outlier or a poor start asks for more, and the Taylor series
# does not reach there.
FARTHEST = 4.0


class Linearised(NamedTuple):
    """Columns, as nodes or arrays, that stand in for the residual and the slope at measured x."""

    residual: Any
    slope: Any
    roughness: Any
    """The standard deviation f'' var(x) / sqrt(2) that curvature adds. It keeps a point on the top
    of a peak, where the slope vanishes, from claiming the precision of y alone."""
    added_variance: Any
    """The square of the roughness, and the doubt about the flank that a point came from."""


class Regression(NamedTuple):
    """The regression of the true x on the residuals, for a model that is a line at each point."""

    solve: Callable[[Any], Any]
    """Multiplies a column by V^-1, for the covariance V of the residuals."""
    shift: Callable[[Any], Any]
    """Maps V^-1 residual to the expected true x less the measured one."""
    remaining: Any
    """The variance that remains in x."""
    precision: Any
    """1 over the independent part of each residual's variance."""


def linearised(
    residual: Any, derivatives: Sequence[Any], variance: Any, regress: Callable[..., Regression]
) -> Linearised:
    """``derivatives`` are the first three by x, ``variance`` is that of x, and ``regress`` takes a
    slope and a roughness.

    The model is followed by its Taylor series, so it is never called outside its domain.
    """
    first, second, third = derivatives
    moved, slope, curvature, reach = residual, first, second, FARTHEST * np.sqrt(variance)
    for step in range(_STEPS + 1):
        roughness = curvature * variance * math.sqrt(0.5)
        line = regress(slope, roughness)
        bias = 0.5 * curvature * line.remaining
        solved = line.solve(moved + bias)
        # The depth of a point on the concave side, in radii of curvature. From 1 on, it has a
        # true x on each flank, and its distance from the curve has a ridge between them.
        depth = np.maximum(2 * bias * (solved - bias * line.precision), 0.0)
        if step < _STEPS:
            shift = np.clip(line.shift(solved) / (1 + 3 * depth), -reach, reach)
            moved = residual + shift * shift * (0.5 * second + third * shift / 3)
            slope = first + shift * (second + 0.5 * third * shift)
            curvature = second + third * shift
    ambiguity = depth * depth / ((1 + depth) * line.precision)
    return Linearised(moved + bias, slope, roughness, roughness * roughness + ambiguity)


def pull_variances(share: Any) -> Any:
    """Below 1 where the roughness is a ``share`` of the uncertainty, since that errs on the safe
    side. The factor is the mean of 1.3 to 1.7, found in simulations of six curves.
    """
    return 1 - 1.5 * share * share
