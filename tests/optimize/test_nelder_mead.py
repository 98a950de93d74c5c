"""Each move of the simplex, seen in the points at which it calls the function."""

import numpy as np
import pytest
from optimize.landscapes import failure, interpreted, rosenbrock  # noqa: F401
from scipy.optimize import minimize

import talweg as tw

# The first simplex, with the values 0, 1, 2. The centroid of the best two is (1.5, 1).
BEST, SECOND, WORST = (1.0, 1.0), (2.0, 1.0), (1.0, 2.0)
REFLECTED, EXPANDED = (2.0, 0.0), (2.5, -1.0)
OUTSIDE, INSIDE = (1.75, 0.5), (1.25, 1.5)
SHRUNK = [(1.5, 1.0), (1.0, 1.5)]


@pytest.mark.parametrize(
    ("heights", "tried"),
    [
        ({REFLECTED: -1, EXPANDED: -2}, [REFLECTED, EXPANDED]),
        ({REFLECTED: 0.5}, [REFLECTED]),
        ({REFLECTED: 1.5, OUTSIDE: 1.2}, [REFLECTED, OUTSIDE]),
        ({REFLECTED: 3, INSIDE: 1.2}, [REFLECTED, INSIDE]),
        ({REFLECTED: 1.5, OUTSIDE: 1.7}, [REFLECTED, OUTSIDE, *SHRUNK]),
        ({REFLECTED: 3, INSIDE: 2.5}, [REFLECTED, INSIDE, *SHRUNK]),
    ],
    ids=["expand", "reflect", "outside", "inside", "shrink from outside", "shrink from inside"],
)
def test_moves(heights, tried):
    table, seen = {BEST: 0, SECOND: 1, WORST: 2} | heights, []

    def function(x):
        seen.append(tuple(map(float, x)))
        return float(table.get(seen[-1], 5))

    with pytest.raises(tw.FitError) as caught:
        tw.minimize(function, BEST, method=tw.methods.NelderMead(size=1), max_iterations=1)
    later = seen[seen.index(WORST) + 1 :]
    assert later[: len(tried)] == tried
    assert set(later) & {REFLECTED, EXPANDED, OUTSIDE, INSIDE, *SHRUNK} == set(tried)
    assert caught.value.result.x.tolist() == list(min(table, key=table.get))


def test_the_path_is_that_of_scipy():
    start, theirs = np.array([-1.2, 1.0]), []
    simplex = np.vstack([start, start + 0.1 * np.diag(abs(start))])
    options = {"initial_simplex": simplex, "maxiter": 41}
    minimize(rosenbrock, start, method="Nelder-Mead", options=options, callback=theirs.append)
    ours = failure(rosenbrock, start, method="nelder-mead", record=True, max_iterations=40)
    np.testing.assert_allclose(ours.path[1:], theirs, rtol=1e-9)


def test_a_simplex_that_collapses_on_a_ridge_is_built_afresh():
    def ridge(x):
        return 10 * abs(x[0] - x[1]) + 10 * abs(x[1] - x[2]) + abs(x[0] + x[1] + x[2] - 3)

    found = tw.minimize(ridge, [-2, 4, 7], method="nelder-mead")
    np.testing.assert_allclose(found.x, 1, atol=1e-6)
