"""Bounds, with every method."""

import numpy as np
import pytest
from optimize.landscapes import (
    GLOBAL,
    LOCAL,
    both_ways,
    bowl,
    interpreted,  # noqa: F401
    quick,
    rosenbrock,
)
from scipy.optimize import Bounds, nnls
from untraceable import number

import talweg as tw


@pytest.mark.parametrize("method", [*LOCAL, *GLOBAL, "sine-box"])
def test_the_minimum_on_a_face_is_found_without_a_call_outside(method):
    def guarded(x):
        assert 2 <= number(x[0]) <= 4
        assert -3 <= number(x[1]) <= 3
        return bowl(x)

    found = tw.minimize(guarded, [3, 2], bounds=[(2, 4), (-3, 3)], method=quick(method), seed=1)
    np.testing.assert_allclose(found.x, [2, -1], atol=1e-6)


@pytest.mark.parametrize("method", [*LOCAL, *GLOBAL])
def test_a_corner_and_a_variable_without_room(method):
    box = [(0, 1), (0, 1), (0.25, 0.25)]
    found = tw.minimize(lambda x: x[0] - x[1] + x[2], bounds=box, method=quick(method), seed=1)
    assert found.x.tolist() == [0, 1, 0.25]


@both_ways
@pytest.mark.parametrize("method", ["auto", "bfgs", "lbfgs", "conjugate-gradient"])
def test_non_negative_least_squares(form, method):
    generator = np.random.default_rng(2)
    matrix, y = generator.normal(size=(30, 8)), generator.normal(size=30)
    found = tw.minimize(
        form(lambda x: np.sum((matrix @ x - y) ** 2)),
        np.ones(8),
        bounds=[(0, None)] * 8,
        method=method,
    )
    np.testing.assert_allclose(found.x, nnls(matrix, y)[0], atol=1e-7)


def test_a_start_outside_is_moved_onto_the_bounds_of_scipy():
    found = tw.minimize(rosenbrock, [9, 9], bounds=Bounds([-1, -1], [0.5, 2]), record=True)
    assert found.path[0].tolist() == [0.5, 2]
    np.testing.assert_allclose(found.x, [0.5, 0.25])


def test_the_sine_transformation_steps_in_the_angle_from_its_arcsine():
    low, high, start, rate = 1.0, 5.0, 4.5, 0.01
    method = tw.methods.SineBox(tw.methods.GradientDescent(rate=rate))
    found = tw.minimize(
        lambda x: (x[0] - 2) ** 2, start, bounds=[(low, high)], method=method, record=True
    )
    angle = np.arcsin(2 * (start - low) / (high - low) - 1)
    angle -= rate * 2 * (start - 2) * (high - low) / 2 * np.cos(angle)
    assert found.path[1, 0] == pytest.approx(low + (high - low) * (np.sin(angle) + 1) / 2)
    assert found.x[0] == pytest.approx(2)


def test_the_sine_transformation_leaves_a_start_on_the_bound():
    found = tw.minimize(bowl, [0, 3], bounds=[(0, 4), (None, 3)], method="sine-box")
    np.testing.assert_allclose(found.x, [1, -0.5], rtol=1e-7)
