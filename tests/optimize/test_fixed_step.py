"""Gradient descent, its schedules and momentum, against their recurrences."""

import numpy as np
import pytest
from optimize.landscapes import (
    BOWL,
    CENTRE,
    RATED,
    bowl,
    failure,
    first_steps,
    interpreted,  # noqa: F401
)

import talweg as tw
from talweg.methods import GradientDescent, Momentum, Nesterov

CURVATURE = 4.0


def parabola(x):
    return 0.5 * CURVATURE * x[0] ** 2


def at_rate(product, **settings):
    return GradientDescent(rate=product / CURVATURE, **settings)


def test_the_inverse_of_the_curvature_ends_in_one_step():
    found = tw.minimize(parabola, 3.0, method=at_rate(1), record=True)
    assert found.iterations == 1
    assert found.path.tolist() == [[3.0], [0.0]]


@pytest.mark.parametrize("product", [0.3, 1.7], ids=["monotone", "oscillating"])
def test_each_step_multiplies_the_distance_by_one_minus_rate_times_curvature(product):
    found = tw.minimize(parabola, 3.0, method=at_rate(product), record=True)
    np.testing.assert_allclose(found.path[:, 0], 3 * (1 - product) ** np.arange(len(found.path)))
    np.testing.assert_allclose(found.convergence_rate[:20], (1 - product) ** 2, rtol=1e-6)
    assert abs(found.x[0]) < 1e-7


def test_twice_the_inverse_of_the_curvature_swings_for_ever():
    last = failure(parabola, 3.0, method=at_rate(2), record=True, max_iterations=300)
    assert last.status == "budget"
    np.testing.assert_array_equal(last.path[:, 0], 3 * (-1.0) ** np.arange(301))


@pytest.mark.parametrize("budget", [None, 30])
def test_a_larger_rate_diverges(budget):
    last = failure(parabola, 3.0, method=at_rate(2.1), max_iterations=budget)
    assert last.status == "diverged"
    assert "Lower the rate" in last.message


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("inverse", lambda k: 1 / (k + 1)),
        ("inverse-square", lambda k: 1 / (k + 1) ** 2),
        ("exponential", lambda k: np.exp(-0.2 * k)),
        ("delayed", lambda k: np.minimum(1, 4 / (k + 1))),
    ],
)
def test_schedules(schedule, factor):
    path = first_steps(parabola, 3.0, at_rate(0.3, schedule=schedule, decay=0.2, delay=4), 12)
    np.testing.assert_allclose(path[1:, 0], 3 * np.cumprod(1 - 0.3 * factor(np.arange(12))))


@pytest.mark.parametrize(
    ("schedule", "limit"),
    [
        ("inverse-square", np.sinc(0.3**0.5)),  # Euler's product for the sine
        ("exponential", np.prod(1 - 0.3 * np.exp(-0.2 * np.arange(300)))),
    ],
)
def test_a_schedule_with_a_finite_sum_stalls(schedule, limit):
    last = failure(parabola, 3.0, method=at_rate(0.3, schedule=schedule, decay=0.2))
    assert last.status == "stalled"
    assert last.x[0] == pytest.approx(3 * limit, rel=2e-3)


def test_a_schedule_with_an_infinite_sum_arrives():
    found = tw.minimize(parabola, 3.0, method=at_rate(0.3, schedule="delayed", delay=20))
    assert abs(found.x[0]) < 1e-7


@pytest.mark.parametrize(("kind", "lookahead"), [(Momentum, 0), (Nesterov, 1)])
def test_momentum_follows_its_recurrence(kind, lookahead):
    x, step, expected = np.array([3.0, 2.0]), np.zeros(2), []
    for _ in range(15):
        step = 0.8 * step - 0.05 * BOWL @ (x + lookahead * 0.8 * step - CENTRE)
        x = x + step
        expected.append(x)
    path = first_steps(bowl, [3, 2], kind(rate=0.05, beta=0.8), 15)
    np.testing.assert_allclose(path[1:], expected, rtol=1e-12)


def test_momentum_is_quicker_along_a_narrow_valley():
    def iterations(method):
        return tw.minimize(lambda x: x[0] ** 2 + 50 * x[1] ** 2, [1, 1], method=method).iterations

    plain = iterations(GradientDescent(rate=0.008))
    assert iterations(Momentum(rate=0.008, beta=0.8)) < plain / 4
    assert iterations(Nesterov(rate=0.008, beta=0.8)) < plain / 4


@pytest.mark.parametrize("method", RATED)
@pytest.mark.parametrize(("height", "width"), [(1e-12, 1), (1e12, 1), (1, 1e-9), (1, 1e9)])
def test_a_name_alone_finds_a_rate_in_any_units(method, height, width):
    found = tw.minimize(lambda x: height * bowl(x / width), [3 * width, 2 * width], method=method)
    np.testing.assert_allclose(found.x / width, CENTRE, rtol=1e-7)
    assert found.iterations < 1000
