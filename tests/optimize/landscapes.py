"""Functions and fixtures that the tests of the minimisers share."""

import numpy as np
import pytest
from untraceable import numbers

import talweg as tw
from talweg.kernel import switch

RATED = ["gradient-descent", "momentum", "nesterov"]
SEARCHING = ["steepest-descent", "conjugate-gradient", "bfgs", "lbfgs", "newton"]
LOCAL = ["auto", "nelder-mead", *RATED, *SEARCHING]
GLOBAL = ["grid", "annealing", "multistart"]

BOWL = np.array([[3.0, 1.0], [1.0, 2.0]])
CENTRE = np.array([1.0, -0.5])


@pytest.fixture(autouse=True)
def interpreted():
    """Import this to keep a module's solvers in CPython, where Numba would take longer."""
    with switch.forced("interpreted"):
        yield


def rosenbrock(x):
    return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


def bowl(x):
    return 0.5 * (x - CENTRE) @ BOWL @ (x - CENTRE)


def soft_bowl(x):
    """No quadratic, but with the same minimum as `bowl`."""
    return bowl(x) + np.cosh(0.5 * (x[0] - CENTRE[0]))


def opaque(function):
    """The same function of one vector, in a form that cannot be traced."""
    return lambda x: function(numbers(x))


both_ways = pytest.mark.parametrize("form", [lambda f: f, opaque], ids=["traced", "opaque"])


def failure(*arguments, **options):
    """The last state of a minimisation that must fail."""
    with pytest.raises(tw.FitError) as caught:
        tw.minimize(*arguments, **options)
    assert str(caught.value) == caught.value.result.message
    assert not caught.value.result.converged
    return caught.value.result


def first_steps(function, start, method, count):
    """The start and the next points of a method that is then cut short."""
    return failure(function, start, method=method, record=True, max_iterations=count).path


def quick(name):
    """A method by name; the global ones do less work than by default."""
    brief = {
        "grid": tw.methods.Grid(points=11),
        "annealing": tw.methods.Annealing(factor=0.5, steps=50),
        "multistart": tw.methods.Multistart(starts=4),
    }
    return brief.get(name, name)
