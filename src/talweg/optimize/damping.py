"""How the damping of a step follows the success of the last one."""

from talweg.kernel.jittable import jittable

FIRST_DAMPING = 1e-3
"""Relative to the curvature, as Madsen, Nielsen and Tingleff (2004) suggest for a fair start."""


@jittable
def after_success(damping: float, ratio: float) -> float:
    """Nielsen's (1999) rule, for the ratio of the actual to the predicted gain.

    It cuts the damping by three at most, which wastes steps where the model is all but exact.
    There the cut is as deep as the model was good.
    """
    miss = abs(1 - ratio)
    if miss < 0.1:
        return damping * max(3 * miss, 0.01)
    centred = 2 * ratio - 1  # cubed by hand, since CPython and Numba round a power differently
    return damping * max(1 / 3, 1 - centred * centred * centred)


@jittable
def after_failure(damping: float, failures: int) -> float:
    """Each failure in a row raises the damping twice as steeply as the last."""
    return max(damping, 1e-30) * 2.0 ** min(failures, 10)
