"""Errors in x on a curved model: orthogonal distance regression without its curvature bias.

The model is linearised about each point's estimated true x, and not about the measured one, whose
error would enter both the residual and its weight. The residual is then corrected by
f'' var(x) / 2, the amount by which a curve misses the mean of points that scatter along it (Fuller,
Measurement Error Models, 1987, section 3.2). For a straight line, none of this changes York's fit.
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
_FARTHEST = 4.0


class Linearised(NamedTuple):
    """Columns, as nodes or arrays, that stand in for the residual and the slope at measured x."""

    residual: Any
    slope: Any
    roughness: Any
    """The standard deviation f'' var(x) / sqrt(2) that curvature adds. It keeps a point on the top
    of a peak, where the slope vanishes, from claiming the precision of y alone."""


Regression = Callable[[Any, Any], tuple[Callable[[Any], Any], Any]]
"""For a slope and a roughness: the map from residuals to the expected true x less the measured
one, and the variance that remains in x."""


def linearised(
    residual: Any, derivatives: Sequence[Any], variance: Any, regression: Regression
) -> Linearised:
    """``derivatives`` are the first three by x, and ``variance`` is that of x.

    The model is followed by its Taylor series, so it is never called outside its domain.
    """
    first, second, third = derivatives
    moved, slope, curvature, reach = residual, first, second, _FARTHEST * np.sqrt(variance)
    for step in range(_STEPS + 1):
        roughness = curvature * variance * math.sqrt(0.5)
        shift_for, remaining = regression(slope, roughness)
        corrected = moved + 0.5 * curvature * remaining
        if step < _STEPS:
            shift = np.clip(shift_for(corrected), -reach, reach)
            moved = residual + shift * shift * (0.5 * second + third * shift / 3)
            slope = first + shift * (second + 0.5 * third * shift)
            curvature = second + third * shift
    return Linearised(corrected, slope, roughness)


def pull_variances(share: Any) -> Any:
    """Below 1 where the roughness is a ``share`` of the uncertainty, since that errs on the safe
    side. The factor is the mean of 1.3 to 1.7, found in simulations of six curves.
    """
    return 1 - 1.5 * share * share
