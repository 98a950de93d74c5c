"""`tw.minimize`: its arguments, its result and its two speeds."""

import math
import pickle

import numpy as np
import pytest
from optimize.landscapes import (
    CENTRE,
    GLOBAL,
    LOCAL,
    RATED,
    SEARCHING,
    both_ways,
    bowl,
    failure,
    interpreted,  # noqa: F401
    opaque,
    quick,
    rosenbrock,
    soft_bowl,
)
from scipy import special
from untraceable import number, numbers

import talweg as tw
from talweg.kernel import switch

BOX = [(-4, 5), (-5, 4)]


@both_ways
@pytest.mark.parametrize("method", LOCAL + GLOBAL)
def test_every_method_by_name(form, method):
    found = tw.minimize(form(soft_bowl), [3, 2], bounds=BOX, method=quick(method), seed=1)
    np.testing.assert_allclose(found.x, CENTRE, rtol=2e-7)
    assert found.value == pytest.approx(1, rel=1e-13)
    assert (found.method, found.converged, found.multipliers.size) == (method, True, 0)
    assert found.path is None
    assert found.convergence_rate is None


@pytest.mark.parametrize("method", ["nelder-mead", *RATED, *SEARCHING, *GLOBAL, "bisection"])
def test_both_speeds_take_the_same_path(method):
    d, paths = 1 if method == "bisection" else 2, []
    options = {"bounds": BOX[:d], "method": quick(method), "seed": 1, "record": True}
    for speed in ("interpreted", "compiled"):
        with switch.forced(speed):
            found = tw.minimize(lambda x: soft_bowl(x * np.ones(2)), [3, 2][:d], **options)
        paths.append(found.path)
    shared = min(*map(len, paths), 20)
    np.testing.assert_allclose(paths[0][:shared], paths[1][:shared], rtol=1e-7)
    np.testing.assert_allclose(paths[0][-1], paths[1][-1], rtol=1e-7)


@pytest.mark.parametrize("method", ["auto", "nelder-mead"])
def test_a_traced_function_is_called_three_times_and_an_opaque_one_is_counted(method):
    calls = []

    def counted(x):
        calls.append(1)
        return bowl(x)

    assert tw.minimize(counted, [3, 2], method=method).evaluations > 3 >= len(calls)
    calls.clear()
    found = tw.minimize(lambda x: counted(x) + 0 * number(x[0]), [3, 2], method=method)
    assert found.evaluations == len(calls)


DATA = np.random.default_rng(1).normal(2, 3, 500)


def unpacking(x):
    a, b = x
    return (a - 1) ** 2 + (b + 0.5) ** 2


def in_place(x):
    x -= CENTRE
    return x @ x


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (unpacking, CENTRE),
        (in_place, CENTRE),
        (lambda x: np.array([bowl(x)]), CENTRE),
        (lambda x: np.linalg.norm(x - CENTRE) ** 2, CENTRE),
        (lambda x: bowl(x) if x[0] < 3.5 else np.inf, CENTRE),
        (lambda x: math.cosh(x[0] - 1) + math.cosh(x[1] + 0.5), CENTRE),
        (lambda x: np.max(np.abs(x - CENTRE)), CENTRE),
        (lambda x: np.sum(special.gammaln(x)), [1.4616321449683623] * 2),
        (
            lambda x: np.sum(((DATA - x[0]) / x[1]) ** 2 / 2 + np.log(x[1])),
            [DATA.mean(), DATA.std()],
        ),
    ],
)
def test_ways_to_write_a_function(function, place):
    start = np.array([3, 2])
    np.testing.assert_allclose(tw.minimize(function, start).x, place, rtol=2e-7)
    assert start.tolist() == [3, 2]


def test_a_changed_closure_gives_the_new_answer():
    for place in (1.25, -7.5):
        assert tw.minimize(lambda x, c=place: (x[0] - c) ** 2, 0).x[0] == pytest.approx(place)


def test_a_looser_tolerance_takes_fewer_steps():
    rough, fine, finest = (
        tw.minimize(bowl, [3, 2], method="nelder-mead", tolerance=t) for t in (1e-3, 1e-8, 0)
    )
    assert rough.iterations < fine.iterations < finest.iterations
    np.testing.assert_allclose(rough.x, CENTRE, atol=3e-3)
    np.testing.assert_allclose(finest.x, CENTRE, rtol=1e-14)


def test_the_record_holds_the_start_and_each_iteration():
    found = tw.minimize(rosenbrock, [-1.2, 1], method="bfgs", record=True)
    assert found.path.shape == (found.iterations + 1, 2)
    assert found.path[0].tolist() == [-1.2, 1]
    assert found.path[-1].tolist() == found.x.tolist()
    values = rosenbrock(found.path.T)
    np.testing.assert_allclose(found.path_values, values, atol=1e-20)
    np.testing.assert_allclose(found.convergence_rate[:25], values[1:26] / values[:25], rtol=1e-6)


def test_the_result_is_immutable_and_can_be_pickled():
    found = tw.minimize(lambda x: rosenbrock(x), [-1.2, 1], record=True)
    with pytest.raises(ValueError, match="read-only"):
        found.x[0] = 0
    with pytest.raises(AttributeError):
        found.value = 0
    twin = pickle.loads(pickle.dumps(found))
    assert str(twin) == str(found)
    assert twin.plot().axes[0].collections  # the contours need the function


def test_several_paths_are_drawn_over_the_contours_and_beside_them():
    runs = [tw.minimize(rosenbrock, [-1.2, 1], method=m, record=True) for m in ("newton", "bfgs")]
    left, right = runs[0].plot(runs[1]).axes
    assert (right.get_ylabel(), right.get_yscale()) == ("F − F*", "log")
    for run, descent in zip(runs, right.lines, strict=True):
        (path,) = (line for line in left.lines if line.get_label() == run.method)
        np.testing.assert_array_equal(path.get_xydata(), run.path)
        np.testing.assert_allclose(descent.get_ydata()[:10], run.path_values[:10])


def test_a_failure_in_one_variable_is_drawn_on_its_graph():
    method = tw.methods.GradientDescent(rate=1.1)
    last = failure(lambda x: x[0] ** 2, 1, method=method, record=True)
    graph = last.plot().axes[0]
    np.testing.assert_allclose(graph.lines[0].get_ydata(), graph.lines[0].get_xdata() ** 2)
    assert graph.lines[1].get_label() == "gradient-descent (diverged)"


def test_a_plot_needs_a_record():
    with pytest.raises(tw.InputError, match="record=True"):
        tw.minimize(bowl, [3, 2]).plot()


class OwnError(Exception):
    pass


def raising(function, after, error=OwnError):
    calls = []

    def fragile(x):
        calls.append(1)
        if len(calls) > after:
            raise error(len(calls))
        return function(numbers(x))

    return fragile


@pytest.mark.parametrize("method", ["newton", "nelder-mead", "momentum", *GLOBAL])
@pytest.mark.parametrize(("after", "error"), [(0, OwnError), (40, KeyboardInterrupt)])
def test_an_exception_at_the_start_or_an_interrupt_reaches_the_user(speed, method, after, error):
    with pytest.raises(error) as caught:
        tw.minimize(raising(rosenbrock, after, error), [3, 2], bounds=BOX, method=method)
    assert caught.value.args == (after + 1,)


def test_so_does_one_from_a_gradient_a_constraint_or_a_whole_box():
    with pytest.raises(OwnError):
        tw.minimize(bowl, [3, 2], gradient=raising(lambda x: x, 0))
    with pytest.raises(OwnError):
        tw.minimize(bowl, [3, 2], constraints=tw.Equality(raising(np.sum, 0)))
    with pytest.raises(OwnError):
        tw.minimize(raising(bowl, 0), bounds=BOX)


def test_a_later_exception_is_the_cause_of_a_failure():
    with pytest.raises(tw.FitError) as caught:
        tw.minimize(raising(rosenbrock, 40), [3, 2])
    assert caught.value.__cause__.args == (41,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": "x**2"}, "f: give a function"),
        ({"f": lambda x: x}, r"shape \(2,\). Return one number"),
        ({"f": lambda x: None}, "returned None"),
        ({"f": lambda x: x[0] + 1j}, "Return real numbers"),
        ({"f": lambda x: np.log(-x[0])}, "NaN at the start"),
        ({"f": opaque(lambda x: np.inf)}, "inf at the start"),
        ({"x0": None, "method": "bfgs"}, "x0: give a start"),
        ({"x0": [1, np.nan]}, "element 1 is nan"),
        ({"x0": [[1, 2]]}, r"shape \(1, 2\)"),
        ({"x0": []}, r"shape \(0,\)"),
        ({"x0": ["a", "b"]}, "real numbers"),
        ({"bounds": [(0, 1)]}, "1 pairs for 2 variables"),
        ({"bounds": (0, 1)}, "one pair for each variable"),
        ({"bounds": [(0, 1), (2, 1)]}, "pair 1 is"),
        ({"bounds": [(0, np.nan), (0, 1)]}, "pair 0 is"),
        ({"method": "Nelder-Mead"}, "Did you mean 'nelder-mead'"),
        ({"method": 3}, "not a method"),
        ({"method": "bisection"}, "one variable, not 2"),
        ({"gradient": True}, "gradient: give a function"),
        ({"gradient": lambda x: x[:1]}, "Return 2 numbers"),
        ({"constraints": [{"type": "eq"}]}, "tw.Equality"),
        ({"tolerance": -1}, "tolerance"),
        ({"max_iterations": 0.5}, "max_iterations"),
        ({"seed": "one", "method": "annealing", "bounds": BOX}, "seed"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tw.InputError, match=message):
        tw.minimize(**{"f": bowl, "x0": [3, 2]} | arguments)


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        ("GradientDescent", "rate", 0),
        ("GradientDescent", "rate", np.nan),
        ("GradientDescent", "schedule", "linear"),
        ("Momentum", "beta", 1),
        ("NelderMead", "contraction", -0.5),
        ("Annealing", "factor", 1),
        ("Annealing", "cooling", "quick"),
        ("Grid", "points", 2.5),
        ("LBFGS", "memory", 0),
        ("Multistart", "method", "bgfs"),
        ("Penalty", "weight", -1),
    ],
)
def test_bad_settings(kind, setting, value):
    with pytest.raises(tw.InputError, match=setting):
        getattr(tw.methods, kind)(**{setting: value})
