"""Gradient sampling, for a way down from a point where the function has no derivative.

On the ridge of |x - y| + x, every axis leads uphill, and so does every gradient taken beside it.
The shortest vector in the convex hull of nearby gradients points along the ridge, and vanishes
only at a minimum: Burke, Lewis and Overton, SIAM J. Optim. 15, 751 (2005).
"""

from collections.abc import Iterator

import numpy as np
lazy from scipy.optimize import nnls

from talweg.arrays import Floats
from talweg.optimize.verification.neighbourhood import Neighbourhood

# Choices. The first is wider than the distance at which a method stops, so that it spans the kink.
# But a function's features may be far smaller than its variables, as at a date in seconds.
_RADII = (1e-6, 1e-9, 1e-12)


def has_kink(around: Neighbourhood) -> bool:
    """Whether a second difference shrinks with its step, and not with the square of it."""
    x, value_at, shift = around.x, around.value_at, _RADII[0] * around.random_direction()
    shift[around.task.clip(x - shift) != x - shift] = 0
    wide, narrow = (
        abs(value_at(x + step) + value_at(x - step) - 2 * around.value)
        for step in (shift, shift / 8)
    )
    return narrow > 10 * around.noise and wide < 32 * narrow


def sampled_directions(around: Neighbourhood) -> Iterator[Floats]:
    """Guesses at the steepest way down, from gradients that are taken ever nearer."""
    for radius in _RADII if around.task.exact else _RADII[:2]:
        yield from _directions_within(around, radius)


def _directions_within(around: Neighbourhood, radius: float) -> Iterator[Floats]:
    """Ever better guesses; they end when there is shown to be no way down."""
    x, task, d = around.x, around.task, around.x.size
    reach = radius * around.size
    # A bound within reach takes up any part of the gradient that presses on it.
    normals = np.vstack([-np.eye(d)[x - reach <= task.lower], np.eye(d)[x + reach >= task.upper]])
    gradients: list[Floats] = []
    direction = around.random_direction()
    for _ in range(10 + 4 * d):
        beside = task.clip(x + radius * (direction + 0.1 * around.random_direction()))
        gradient = _gradient(around, beside, radius) * around.size
        if not np.isfinite(gradient).all():
            direction = around.random_direction()
            continue
        gradients.append(gradient)
        steepest = np.abs(gradients).max()
        if steepest == 0:
            return
        columns = np.vstack([np.array(gradients) / steepest, normals]).T
        total = np.concatenate([np.ones(len(gradients)), np.zeros(len(normals))])
        weights = nnls(np.vstack([columns, total]), np.eye(d + 1)[d], maxiter=100 * total.size)[0]
        shortest = columns @ weights
        if np.abs(shortest).max() < 1e-11:
            return
        direction = around.unit(-shortest * around.size)
        yield direction


def _gradient(around: Neighbourhood, x: Floats, radius: float) -> Floats:
    """The usual differences would straddle the kink, so these are far shorter than the radius."""
    if around.task.exact:
        return around.gradient_at(x)
    gradient = np.zeros(x.size)
    for i, shift in enumerate(np.diag(1e-3 * radius * around.size)):
        ahead, behind = around.task.clip(x + shift), around.task.clip(x - shift)
        if ahead[i] > behind[i]:
            gradient[i] = (around.value_at(ahead) - around.value_at(behind)) / (ahead - behind)[i]
    return gradient
