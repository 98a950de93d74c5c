"""Differences of opaque objectives and constraints, against closed forms."""

import numpy as np
import pytest

from talweg.optimize.numerical import Numerical, stacked

X = np.array([0.7, -0.4, 1.3])
WAVE = np.array([1.0, 2.0, -0.5])
BOXES = {
    "open": (X - np.inf, X + np.inf),
    "in a corner": (X - [0, 1, 1], X + np.array([1, 0, 1])),
    "one fixed": (X - [1, 0, 1], X + np.array([1, 0, 1])),
}


def wave(x):
    return float(np.sin(WAVE @ x + 1))


def wave_gradient(x):
    return np.cos(WAVE @ x + 1) * WAVE


@pytest.mark.parametrize("gradient", [None, wave_gradient])
@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
def test_gradient_and_hessian_without_a_call_outside_the_box(box, gradient):
    def guarded(x):
        assert ((box[0] <= x) & (x <= box[1])).all()
        return wave(x)

    out, moving = np.empty(13), box[0] < box[1]
    Numerical(guarded, gradient, box, np.ones(3)).objective().hessian(X, out)
    np.testing.assert_allclose(out[1:4][moving], wave_gradient(X)[moving], rtol=1e-7)
    expected = -wave(X) * np.outer(WAVE, WAVE)
    found = out[4:].reshape(3, 3)
    np.testing.assert_allclose(found[moving][:, moving], expected[moving][:, moving], rtol=5e-3)


def test_constraints_are_stacked_in_order_and_their_hessians_weighted():
    parts = [
        Numerical(function, None, BOXES["open"], np.ones(3))
        for function in (lambda x: np.array([wave(x), x[0] * x[1]]), lambda x: np.array([x @ x]))
    ]
    constraints, first, second = stacked(parts, [2, 1], np.zeros(3)), np.empty(12), np.empty(9)
    constraints.jacobian(X, first)
    constraints.curvature(np.append(X, [2.0, -3.0, 0.5]), second)
    rows = [[wave(X), X[0] * X[1], X @ X], wave_gradient(X), [X[1], X[0], 0], 2 * X]
    np.testing.assert_allclose(first, np.ravel(rows), atol=1e-8)
    product = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    expected = -2 * wave(X) * np.outer(WAVE, WAVE) - 3 * product + np.eye(3)
    np.testing.assert_allclose(second.reshape(3, 3), expected, atol=1e-4)
