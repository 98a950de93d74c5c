"""Grid search, annealing and multistart."""

import numpy as np
import pytest
from optimize.landscapes import (
    GLOBAL,
    both_ways,
    failure,
    himmelblau,
    interpreted,  # noqa: F401
    quick,
)

import talweg as tw
from talweg.kernel import switch

BOX = [(-5, 5)] * 2
HIMMELBLAU = [(-3.779310, -3.283186), (-2.805118, 3.131312), (3, 2), (3.584428, -1.848126)]
SHIFT = np.array([1.7, -2.9, 0.6])


def rastrigin(x):
    z = x - SHIFT[: len(x)]
    return np.sum(z * z + 10 - 10 * np.cos(2 * np.pi * z))


@both_ways
def test_the_grid_finds_the_global_minimum_and_refines_it(form):
    found = tw.minimize(form(rastrigin), bounds=BOX, method=tw.methods.Grid(points=61))
    np.testing.assert_allclose(found.x, SHIFT[:2], atol=1e-7)
    assert found.evaluations > 61**2


def test_the_grid_follows_a_slanting_valley():
    found = tw.minimize(
        lambda x: 300 * (x[0] - 0.37 * x[1]) ** 2 + (x[1] - 2) ** 2,
        bounds=BOX,
        method=quick("grid"),
    )
    np.testing.assert_allclose(found.x, [0.74, 2], rtol=1e-6)


@pytest.mark.parametrize(("d", "method"), [(30, "grid"), (6, tw.methods.Grid(points=1000))])
def test_a_grid_that_could_not_finish_is_refused_at_once(d, method):
    calls = []
    with pytest.raises(tw.InputError, match="could not finish"):
        tw.minimize(lambda x: calls.append(1) or x @ x, bounds=[(-1, 2)] * d, method=method)
    assert len(calls) < 4


@pytest.mark.parametrize("method", GLOBAL)
@pytest.mark.parametrize(
    "place", [{}, {"x0": [1, 1]}, {"x0": [1, 1], "bounds": [(0, 2), (0, None)]}]
)
def test_a_global_method_needs_a_box(method, place):
    with pytest.raises(tw.InputError, match="searches a whole box"):
        tw.minimize(himmelblau, method=method, **place)


@pytest.mark.parametrize("cooling", ["geometric", "logarithmic"])
def test_annealing_leaves_the_local_minimum_in_which_it_starts(cooling):
    start, box, method = SHIFT + 2, [(-5, 5)] * 3, tw.methods.Annealing(cooling=cooling)
    assert tw.minimize(rastrigin, start, bounds=box).value > 10
    with switch.forced("compiled"):
        ends = [tw.minimize(rastrigin, start, bounds=box, method=method, seed=k) for k in range(10)]
    np.testing.assert_allclose([end.x for end in ends], [SHIFT] * 10, atol=1e-7)


@pytest.mark.parametrize("method", ["annealing", "multistart"])
def test_the_seed_decides_the_course(method):
    def course(seed):
        found = tw.minimize(himmelblau, bounds=BOX, method=quick(method), seed=seed)
        return found.evaluations, *found.x

    assert course(1) == course(1) != course(2)


def test_multistart_counts_the_distinct_minima():
    found = tw.minimize(himmelblau, bounds=BOX, method=tw.methods.Multistart(starts=30), seed=1)
    np.testing.assert_allclose(sorted(m.x.tolist() for m in found.minima), HIMMELBLAU, atol=2e-6)
    assert sum(minimum.count for minimum in found.minima) == 30
    assert str(found).count("found ") == 4


@pytest.mark.parametrize("method", GLOBAL)
def test_part_of_the_box_may_be_nan(method):
    def function(x):
        return x[0] - 2 * np.log(x[0] - 1) + (x[1] - 1) ** 2

    found = tw.minimize(function, bounds=BOX, method=quick(method), seed=1)
    np.testing.assert_allclose(found.x, [3, 1], rtol=1e-6)


@pytest.mark.parametrize("method", GLOBAL)
def test_a_box_that_is_all_nan_is_reported(method):
    last = failure(lambda x: np.log(-1 - x @ x), bounds=BOX, method=quick(method), seed=1)
    assert last.status == "not-finite"
