"""The methods that search along a line, and bisection, against what the textbooks prove."""

import numpy as np
import pytest
from optimize.landscapes import (
    BOWL,
    both_ways,
    bowl,
    failure,
    first_steps,
    interpreted,  # noqa: F401
    rosenbrock,
)
from scipy.optimize import rosen_der

import talweg as tw

PLAIN_NEWTON = tw.methods.Newton(safeguarded=False)


def quadratic(d):
    """A function and its minimum."""
    generator = np.random.default_rng(d)
    root, centre = generator.normal(size=(d, d)), generator.normal(size=d)
    matrix = root @ root.T + np.eye(d)
    return lambda x: 0.5 * (x - centre) @ matrix @ (x - centre), centre


def cosines(a, b):
    return (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize("method", ["newton", PLAIN_NEWTON])
@pytest.mark.parametrize("d", [1, 5, 14])
def test_newton_ends_a_quadratic_in_one_step(method, d):
    function, centre = quadratic(d)
    found = tw.minimize(function, np.full(d, 30.0), method=method)
    assert found.iterations == 1
    np.testing.assert_allclose(found.x, centre, atol=1e-11)


def test_plain_newton_diverges_on_a_convex_function_that_the_safeguarded_one_minimises():
    def hyperbola(x):
        return np.sqrt(1 + x[0] ** 2)

    last = failure(hyperbola, 1.1, method=PLAIN_NEWTON, record=True)
    assert last.status == "diverged"
    np.testing.assert_allclose(last.path[:3, 0], [1.1, -(1.1**3), 1.1**9])
    assert abs(tw.minimize(hyperbola, 1.1, method="newton").x[0]) < 1e-7


def test_plain_newton_is_drawn_to_a_saddle_that_the_safeguarded_one_avoids():
    def wells(x):
        return x[0] ** 2 + (x[1] ** 2 - 1) ** 2

    last = failure(wells, [1, 0.1], method=PLAIN_NEWTON)
    assert last.status == "saddle"
    np.testing.assert_allclose(last.x, 0, atol=1e-8)
    np.testing.assert_allclose(tw.minimize(wells, [1, 0.1], method="newton").x, [0, 1], atol=1e-8)


@pytest.mark.parametrize("d", [2, 3, 6])
def test_conjugate_gradients_end_a_quadratic_in_d_steps(d):
    function, centre = quadratic(d)
    found = tw.minimize(function, np.full(d, 3.0), method="conjugate-gradient")
    assert found.iterations == d
    np.testing.assert_allclose(found.x, centre, atol=1e-8)


def test_conjugate_gradients_use_the_beta_of_polak_and_ribiere():
    """Three variables, since in two the directions hardly tell one β from another."""
    path = first_steps(
        lambda x: rosenbrock(x) + rosenbrock(x[1:]), [-1.2, 1, 0.5], "conjugate-gradient", 8
    )
    gradients, steps = np.array([rosen_der(x) for x in path]), np.diff(path, axis=0)
    direction, betas = -gradients[0], []
    for old, new, step in zip(gradients, gradients[1:], steps[1:], strict=False):
        betas.append(max(new @ (new - old) / (old @ old), 0))
        direction = betas[-1] * direction - new
        np.testing.assert_allclose(cosines(step, direction), 1, rtol=1e-10)
    assert np.count_nonzero(betas) > 3


@pytest.mark.parametrize("function", [bowl, rosenbrock])
def test_steepest_descent_takes_orthogonal_steps(function):
    steps = np.diff(first_steps(function, [-1.2, 2], "steepest-descent", 6), axis=0)
    np.testing.assert_allclose(cosines(steps[1:], steps[:-1]), 0, atol=1e-6)


def test_steepest_descent_attains_the_bound_of_kantorovich_from_the_worst_start():
    (soft, stiff), axes = np.linalg.eigh(BOWL)
    start = axes @ [1 / soft, 1 / stiff]
    found = tw.minimize(lambda x: x @ BOWL @ x, start, method="steepest-descent", record=True)
    rate = ((stiff - soft) / (stiff + soft)) ** 2
    np.testing.assert_allclose(found.convergence_rate[:8], rate, rtol=1e-6)


@both_ways
@pytest.mark.parametrize(
    ("method", "most"), [("newton", 30), ("bfgs", 50), ("lbfgs", 60), ("conjugate-gradient", 60)]
)
def test_rosenbrock_takes_the_usual_number_of_steps(form, method, most):
    found = tw.minimize(form(rosenbrock), [-1.2, 1], method=method, record=True)
    np.testing.assert_allclose(found.x, 1, rtol=1e-7)
    assert found.iterations <= most
    assert (np.diff(found.path_values) <= 0).all()


def test_bisection_halves_its_interval():
    found = tw.minimize(lambda x: np.cos(x[0]), bounds=[(2, 6)], method="bisection", record=True)
    assert found.path[:6, 0].tolist() == [4, 3, 3.5, 3.25, 3.125, 3.1875]
    assert found.x[0] == pytest.approx(np.pi, rel=1e-8)


@both_ways
@pytest.mark.parametrize(
    ("function", "bounds", "place"),
    [
        (lambda x: (x[0] - 1000) ** 2, None, 1000),
        (lambda x: abs(x[0] + 0.3), None, -0.3),
        (lambda x: x[0], [(-2, 5)], -2),
        (lambda x: x[0] - 1e-3 * np.log(x[0]), None, 1e-3),
    ],
    ids=["far", "kink", "bound", "beside NaN"],
)
def test_bisection_finds_its_own_interval(form, function, bounds, place):
    found = tw.minimize(form(function), 1.0, bounds=bounds, method="bisection")
    assert found.x[0] == pytest.approx(place, rel=1e-7)
