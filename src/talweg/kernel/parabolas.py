"""Central differences of a cost that is one smooth, precise number, with steps as in Minuit.

Each step is sized so that the cost's curvature over it is the square root of the rounding, and it
gives both the slope and that curvature. Where it is new, two more calls show whether the cost is a
parabola there.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from talweg.kernel.steps import representable

_CURVATURE, _MOST_SLOPE = 1e-8, 1e-3  # over one step, as shares of the cost
# Choices: the factor by which a step may miss its size, how often it is sized anew, and the share
# of its curvature by which the cost may stray from a parabola.
_MISS, _MOST_TRIALS, _STRAY = 10.0, 6, 1e-4


class Parabola(NamedTuple):
    """Along one argument."""

    step: float
    slope: float
    curvature: float
    next_step: float


def parabola(
    change: Callable[[float], float], value: float, level: float, last: float | None
) -> Parabola | None:
    """None if the cost is rough, level or not finite there, and a step must be searched for.

    ``change(distance)`` is how the cost, of the size ``level``, changes when the argument moves
    from ``value``. ``last`` is the step from an earlier point.
    """
    step, is_new = last or 1e-5 * (abs(value) or 1.0), last is None
    for _ in range(_MOST_TRIALS):
        step = representable(value, step)
        above, below = change(step), change(-step)
        odd, even = (above - below) / 2, above + below
        if not math.isfinite(even):
            return None
        factor = min(
            math.sqrt(_CURVATURE * level / max(abs(even), 1e-6 * _CURVATURE * level)),
            _MOST_SLOPE * level / (abs(odd) or 1e-300),
        )
        if 1 / _MISS < factor < _MISS:
            if is_new:
                half = representable(value, step / 2)
                stray = change(half) + change(-half) - even * (half / step) ** 2
                if not abs(stray) <= _STRAY * _CURVATURE * level:
                    return None
            return Parabola(step, odd / step, even / step / step, step * factor)
        step, is_new = step * factor, True
    return None
