import functools
import math
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    FIVE_ERRORS,
    FIVE_X,
    FIVE_Y,
    assert_fit,
    assert_same_fit,
    both_ways,
    decay,
    five_points,
    kinds_of,
    line,
    minuit,
    noisy,
    values_of,
)
from scipy.optimize import curve_fit
from untraceable import number

import talweg as tw
from talweg.kernel import switch


def fit_decay(model=decay, start=DECAY_START, **options):
    return tw.fit(tw.LeastSquares(model, DECAY_T, DECAY_Y, 0.1), start, **options)


def scipy_decay(model=decay, start=(4, 1.5, 0.2)):
    values, covariance = curve_fit(
        model, DECAY_T, DECAY_Y, start, 0.1, True, xtol=1e-14, ftol=1e-14
    )
    return values, np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("model", [line, "a + b*x"])
def test_five_point_line(model, speed):
    result = tw.fit(five_points(model=model))
    assert result.names == ("a", "b")
    found = [
        *result.values.values(),
        *result.errors.values(),
        result.correlation[0, 1],
        result.chi2,
        result.pvalue,
    ]
    expected = [
        1.460139333253,
        0.447730932477,
        0.164461217693,
        0.095164148546,
        -0.849577880473,
        6.541629064061,
        0.088035135122,
    ]
    assert found == pytest.approx(expected, abs=1e-11)
    assert (result.ndf, result.minimum, result.notes) == (3, result.chi2, ())


@both_ways
def test_decay_agrees_with_scipy(form, speed):
    assert_fit(fit_decay(form(decay)), *scipy_decay())


def test_both_speeds_agree_to_rounding():
    with switch.forced("interpreted"):
        slow = fit_decay()
    with switch.forced("compiled"):
        assert_same_fit(fit_decay(), slow, 1e-12, 1e-12)


def test_one_thread_and_two_give_the_same_bits(monkeypatch):
    t = np.linspace(0, 8, 100_001)
    cost = tw.LeastSquares(decay, t, noisy(decay, t, (5, 2, 0.5), 0.1), 0.1)
    found = []
    for threads in "12":
        monkeypatch.setenv("TALWEG_THREADS", threads)
        result = tw.fit(cost, DECAY_START)
        found.append((dict(result.values), result.covariance.tolist(), result.chi2))
    assert found[0] == found[1]


def test_a_branch_on_a_parameter_is_never_frozen():
    def model(x, a, b):
        return a + b * x if b > 0 else a + 3 * b * x

    result = tw.fit(five_points(model=model), {"a": 1, "b": -1})
    assert_same_fit(result, tw.fit(five_points()))
    assert "numerical-derivatives" not in kinds_of(result)


OFFSET = 0.0


def test_a_changed_global_or_closure_gives_the_new_answer(monkeypatch):
    scale, baseline = [1.0], np.zeros(5)

    def model(x, a, b):
        return a + scale[0] * b * x + OFFSET + baseline

    before = tw.fit(five_points(model=model))
    scale[0] = 2.0
    baseline += 0.25
    monkeypatch.setitem(globals(), "OFFSET", 1.0)
    after = tw.fit(five_points(model=model))
    assert values_of(after) == pytest.approx([before.values["a"] - 1.25, before.values["b"] / 2])
    assert before.predict(FIVE_X)[0] == pytest.approx(line(FIVE_X, *values_of(before)))


def test_the_callers_arrays_and_the_result_do_not_touch_each_other():
    x, y, errors = FIVE_X.copy(), FIVE_Y.copy(), FIVE_ERRORS.copy()
    result = tw.fit(tw.LeastSquares(line, x, y, errors), bounds={"b": (0, 9)})
    assert all(map(np.array_equal, (x, y, errors), (FIVE_X, FIVE_Y, FIVE_ERRORS)))
    for array in (x, y, errors):
        array[:] = 7
    assert result.chi2 == pytest.approx(6.541629064061)
    assert result.interval("b") == pytest.approx((0.352566783931, 0.542895081023))


def test_costs_and_results_are_immutable():
    cost = five_points()
    result = tw.fit(cost)
    with pytest.raises(AttributeError):
        cost.loss = "huber"
    with pytest.raises(AttributeError):
        result.chi2 = 0
    with pytest.raises(TypeError):
        result.values["a"] = 0
    with pytest.raises(ValueError, match="read-only"):
        result.covariance[0, 0] = 0


def with_defaults(t, a=4, tau=1.5, c=0.2):
    return decay(t, a, tau, c)


def with_settings(t, a, kind="plain", tau=1.5, *, c=0.2, verbose=False):
    assert (kind, verbose) == ("plain", False)
    return decay(t, a, tau, c)


class Callable:
    def __call__(self, t, a, tau, c):
        return decay(t, a, tau, c)


@pytest.mark.parametrize(
    ("model", "start"),
    [
        (with_defaults, None),
        (with_settings, {"a": 4}),
        (decay, [4, 1.5, 0.2]),
        (lambda t, *p: decay(t, *p), DECAY_START),
        (lambda t, a, *p: decay(t, a, *p), [4, 1.5, 0.2]),
        (functools.partial(lambda t, a, tau, c, k: k * decay(t, a, tau, c), k=1.0), DECAY_START),
        (Callable(), DECAY_START),
        ("a*exp(-x/tau) + c", DECAY_START),
    ],
)
def test_ways_to_write_a_model(model, start):
    result = fit_decay(model, start)
    assert_fit(result, *scipy_decay())
    assert "numerical-derivatives" not in kinds_of(result)


@both_ways
def test_fixed_parameter(form):
    result = fit_decay(form(decay), {"a": 4, "tau": 1.5}, fixed={"c": 0.5})
    values, errors = scipy_decay(lambda t, a, tau: decay(t, a, tau, 0.5), (4, 1.5))
    assert values_of(result) == pytest.approx([*values, 0.5])
    assert [*result.errors.values()] == pytest.approx([*errors, 0], rel=1e-5)
    assert result.ndf == 18
    assert result.correlation[2].tolist() == [0, 0, 1]
    assert result.interval("c") == (0.5, 0.5)


def test_all_parameters_fixed():
    result = tw.fit(five_points(), fixed={"a": 1, "b": 0.6})
    assert result.chi2 == pytest.approx(
        np.sum(((FIVE_Y - line(FIVE_X, 1, 0.6)) / FIVE_ERRORS) ** 2)
    )
    assert result.ndf == 5
    assert "fixed" in str(result)


@both_ways
@pytest.mark.parametrize("rule", ["a/10", lambda a: number(a) / 10])
def test_tied_parameter(form, rule):
    result = fit_decay(form(decay), {"a": 4, "tau": 1.5}, tied={"c": rule})
    values, errors = scipy_decay(lambda t, a, tau: decay(t, a, tau, a / 10), (4, 1.5))
    assert_fit(result, [*values, values[0] / 10], [*errors, errors[0] / 10])
    assert result.correlation[0, 2] == pytest.approx(1)
    assert result.ndf == 18


@both_ways
def test_minimum_on_a_bound(form):
    result = fit_decay(form(decay), {"a": 4, "tau": 1.5, "c": 1}, bounds={"c": (0.7, None)})
    values, _ = scipy_decay(lambda t, a, tau: decay(t, a, tau, 0.7), (4, 1.5))
    assert values_of(result) == pytest.approx([*values, 0.7])
    assert result.values["c"] == 0.7
    assert [note.parameters for note in result.notes if note.kind == "at-bound"] == [("c",)]


def test_an_opaque_model_is_never_called_outside_its_bounds():
    def model(x, a, b):
        assert 0.5 <= b <= 0.6
        return a + b * x

    assert (
        tw.fit(five_points(model=model), {"a": 1, "b": 0.6}, bounds={"b": (0.5, 0.6)}).values["b"]
        == 0.5
    )


def test_bounded_linear_fits_agree_with_scipy():
    from scipy.optimize import lsq_linear

    generator = np.random.default_rng(3)
    for _ in range(25):
        design = generator.normal(size=(6, 30)) + 2 * generator.normal(size=30)
        y = generator.normal(size=30) * 3
        cost = tw.LeastSquares(
            lambda x, a, b, c, d, e, f: sum(
                p * v for p, v in zip((a, b, c, d, e, f), x, strict=True)
            ),
            tuple(design),
            y,
            1.0,
        )
        result = tw.fit(cost, bounds=dict.fromkeys("abcdef", (-0.1, 0.3)))
        assert values_of(result) == pytest.approx(
            lsq_linear(design.T, y, (-0.1, 0.3), "bvls").x, abs=1e-9
        )


def test_many_parameters():
    generator = np.random.default_rng(5)
    x, centres = np.linspace(0, 60, 600), np.arange(60)
    design = np.exp(-((x[:, None] - centres) ** 2))
    y = design @ generator.normal(size=60) + 0.1 * generator.normal(size=600)
    formula = " + ".join(f"h{c}*exp(-(x - {c})^2)" for c in centres)
    values = np.linalg.lstsq(design, y)[0]
    assert_fit(
        tw.fit(tw.LeastSquares(formula, x, y, 0.1)),
        values,
        0.1 * np.sqrt(np.diag(np.linalg.inv(design.T @ design))),
    )


def test_data_without_noise():
    for yerr in (None, 0.1):
        result = tw.fit(tw.LeastSquares(decay, DECAY_T, decay(DECAY_T, 5, 2, 0), yerr), DECAY_START)
        assert values_of(result) == pytest.approx([5, 2, 0], abs=1e-13)
        assert "tau" in str(result)


def test_a_spent_budget_raises_with_the_last_state():
    with pytest.raises(tw.FitError, match="iterations") as caught:
        fit_decay(start={"a": 1, "tau": 0.3, "c": 3}, max_iterations=1)
    assert math.isfinite(caught.value.result.minimum)
    assert "converge" in str(caught.value.result)


def test_an_exception_in_the_model_reaches_the_user():
    def model(x, a):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tw.fit(five_points(model=model), {"a": 1})


@both_ways
def test_results_pickle_with_lambdas(form):
    result = fit_decay(form(lambda t, a, tau, c: a * np.exp(-t / tau) + c))
    interval = result.interval("tau")
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.values, copy.errors, copy.chi2) == (result.values, result.errors, result.chi2)
    assert copy.interval("tau") == pytest.approx(interval)


def fit_large(seed):
    t = np.linspace(0, 8, 50_000)
    return dict(
        tw.fit(
            tw.LeastSquares(decay, t, noisy(decay, t, (5, 2, 0.5), 0.1, seed), 0.1), DECAY_START
        ).values
    )


def test_fits_in_parallel_threads(speed):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_large, range(8))) == [fit_large(seed) for seed in range(8)]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_after_a_fork():
    expected, context = fit_large(1), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(fit_large(1)))
    child.start()
    assert queue.get(timeout=60) == expected
    child.join()


def test_a_first_fit_loads_nothing_heavy():
    script = (
        "import sys, numpy as np, talweg as tw\n"
        "tw.fit(tw.LeastSquares('a*exp(-x/b)', [0, 1, 2], [4, 2, 1.1], 0.1), [4, 1]).errors\n"
        "print(*{'numba', 'scipy', 'matplotlib', 'rich', 'pandas'} & set(sys.modules))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stdout
        == "\n"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"tua": 1}}, "no parameter 'tua'. Did you mean 'tau'"),
        ({"bounds": {"T": (0, 1)}}, "bounds: there is no parameter 'T'"),
        ({"fixed": {"C": 0}}, "Did you mean 'c'"),
        ({"tied": {"c": "2*z"}}, "tied: there is no parameter 'z'"),
        ({"start": [1, 2]}, "2 values for the 3 parameters"),
        ({"start": {"a": np.nan}}, r"start\['a'\] is nan"),
        ({"start": {"a": "big"}}, "must be a number"),
        ({"bounds": {"tau": (2, 3)}}, r"start\['tau'\] is 1.5, outside its bounds \(2, 3\)"),
        ({"bounds": {"tau": (3, 2)}}, "leaves no room"),
        ({"bounds": {"tau": 3}}, "Give a pair"),
        ({"bounds": [(0, 1)] * 3}, "must be a mapping"),
        ({"fixed": {"c": 2}, "bounds": {"c": (0, 1)}}, "outside its bounds"),
        ({"start": {"a": 1, "tau": 0, "c": 0}}, r"tau=0.*decay gives nan at point 0 \(x = 0\)"),
        ({"tied": {"a": "c", "c": "2*a"}}, "in a cycle"),
        ({"tied": {"a": "a + 1"}}, "in a cycle"),
        ({"tied": {"a": "c"}, "fixed": {"a": 1}}, "both fixed and tied"),
        ({"tolerance": -1}, "tolerance is -1"),
        ({"max_iterations": 0}, "max_iterations is 0"),
        ({"method": "levenberg"}, "Did you mean 'levenberg-marquardt'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tw.InputError, match=message):
        fit_decay(**options)


def test_more_parameters_than_points():
    cost = tw.LeastSquares(decay, [1, 2], [3, 2], 0.1)
    with pytest.raises(tw.InputError, match=r"3 free parameters.*only 2"):
        tw.fit(cost, DECAY_START)
    assert tw.fit(cost, DECAY_START, fixed={"c": 0}).values["tau"] == pytest.approx(1 / np.log(1.5))


def test_too_many_parameters_are_refused():
    with pytest.raises(tw.InputError, match="limit is 5,000"):
        tw.fit(five_points(model=lambda x, *p: x), np.ones(5001))


def test_large_residuals_do_not_keep_the_solver_circling_the_minimum():
    x = np.linspace(0, 10, 50)
    y = 5 * np.exp(-x / 3) + 0.05 * np.random.default_rng(17).normal(size=50)
    cost = tw.LeastSquares("a*exp(-x/t) + b*exp(-x/u)", x, y, 0.05)
    result = tw.fit(cost, [0.1, 0.2, 5, 3], max_iterations=200)
    found = minuit(lambda p: cost(*p), dict(result.values))
    assert result.minimum == pytest.approx(found.fval, abs=1e-7)


def test_a_sum_of_masks_counts_them():
    def staircase(x, a, b):
        return a * np.sum([x > b, x > 2 * b], axis=0) + b * x

    x = np.linspace(0.2, 5, 24)
    result = tw.fit(tw.LeastSquares(staircase, x, staircase(x, 1.5, 1.7), 0.1), [1.4, 1.7])
    assert [*result.values.values()] == pytest.approx([1.5, 1.7])


@pytest.mark.parametrize(
    "call",
    [
        lambda cost: tw.fit(cost, fixed=3),
        lambda cost: tw.fit(cost, fixed=[["a"]]),
        lambda cost: tw.fit(cost).interval(["a"]),
        lambda cost: tw.fit(cost).interval(["a"], method="toys"),
        lambda cost: tw.fit(cost).upper_limit(["a"]),
        lambda cost: tw.fit(cost).profile(0),
        lambda cost: tw.fit(cost).contour(["a", "b"], 0.9),
        lambda cost: tw.fit(cost).test({"a": 1}),
        lambda cost: tw.fit(cost).bootstrap(10).interval(["a"]),
    ],
)
def test_something_else_in_place_of_a_name(call):
    with pytest.raises(tw.InputError, match="name"):
        call(five_points())
