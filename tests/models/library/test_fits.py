"""All that follows a fit works on models that mix their points or call a library."""

import pickle
import signal
import threading

import numpy as np
import pytest
from cases import kinds_of
from scipy import integrate, optimize, special, stats
from scipy.signal import fftconvolve

import talweg as tw
from talweg.graph.nodes import Graph
from talweg.graph.operators import Multilinear
from talweg.kernel.routine import bind_nodes
from talweg.studies.loop import CompiledLoop

T = np.linspace(0, 6, 40)
RESPONSE = np.exp(-0.5 * ((T - 1) / 0.3) ** 2) / 5
NOISE = np.random.default_rng(2).normal(0, 0.02, (3, 40))


def convolved(t, a, k):
    return fftconvolve(a * np.exp(-k * t), RESPONSE)[: len(t)]


def growth(t, a, k):
    return integrate.odeint(lambda y, _: k * y * (1 - y / a), 0.1, t, rtol=1e-11, atol=1e-12)[:, 0]


def delays(t, a, k):
    return a * stats.gamma.cdf(t, 2 * k + 1)


def implicit(t, a, k):
    return np.array([optimize.brentq(lambda y, at=at: y + k * y**3 - a * at, -1, 9) for at in t])


def by_scipy(model, y):
    found = optimize.least_squares(
        lambda p: (model(T, *p) - y) / 0.02, [2, 1], "3-point", diff_step=1e-4
    )
    return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())


@pytest.mark.parametrize("model", [convolved, growth, delays, implicit])
def test_a_fit_and_what_follows_it(model, monkeypatch):
    y = model(T, 2.0, 1.1) + NOISE
    values, errors = by_scipy(model, y[0])
    result = pickle.loads(pickle.dumps(tw.fit(tw.LeastSquares(model, T, y[0], 0.02))))
    assert "numerical-derivatives" not in kinds_of(result)
    assert abs([*result.values.values()] - values).max() < 1e-3 * errors.min()
    assert [*result.errors.values()] == pytest.approx(errors, rel=1e-3)
    assert np.ptp(result.interval("k")) == pytest.approx(2 * errors[1], rel=0.02)
    assert result.predict(T)[0] == pytest.approx(model(T, *values), abs=1e-5)

    loops, minimise = [], CompiledLoop.minimise
    monkeypatch.setattr(
        CompiledLoop, "minimise", lambda *a, **o: loops.append(1) or minimise(*a, **o)
    )
    assert np.std(result.toys(150, seed=1).values["k"]) == pytest.approx(errors[1], rel=0.2)
    assert loops
    loops.clear()
    each = tw.fit_each(tw.LeastSquares(model, T, y, 0.02), [2, 1])
    assert each.values["k"][2] == pytest.approx(by_scipy(model, y[2])[0][1], abs=1e-3 * errors[1])
    assert loops


def test_a_kept_trace_follows_the_x_that_it_has_read():
    for stretch in (1, 1, 1, 1, 1, 0.5, 1, 0.5):
        t = stretch * T
        result = tw.fit(tw.LeastSquares(growth, t, growth(t, 2.0, 1.1), 0.02), [1.8, 1])
        assert [*result.values.values()] == pytest.approx([2.0, 1.1], rel=1e-6)


def test_counts_take_their_errors_from_second_derivatives_of_an_integration():
    counts = np.random.default_rng(4).poisson(30 * growth(T, 2.0, 1.1))
    traced = tw.fit(tw.Counts(lambda t, a, k: 30 * growth(t, a, k), T, counts), [2, 1])
    closed = tw.fit(tw.Counts("30*a / (1 + (10*a - 1)*exp(-k*x))", T, counts), [2, 1])
    np.testing.assert_allclose(traced.covariance, closed.covariance, rtol=1e-4)


def test_an_interruption_inside_a_kernel_reaches_the_caller():
    def interrupted(values):
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait(1)

    graph = Graph()
    axis = graph.new_axis(3)
    operands = graph.callee(Multilinear([3], interrupted)), graph.vector(0, axis)
    routine = bind_nodes([graph.structural("multilinear", (axis, 0), axis, *operands)])
    with pytest.raises(KeyboardInterrupt):
        routine.at(np.ones(3))


def test_a_set_for_which_the_rule_of_the_others_is_too_coarse_gets_its_own():
    def model(x, n, a):
        return [a * integrate.quad(lambda u: u**-n * np.exp(-u), 0, end)[0] for end in x]

    x, powers = np.linspace(0.1, 3, 8), np.array([0.5] * 20 + [0.9])[:, None]
    y = special.gamma(1 - powers) * special.gammainc(1 - powers, x)
    each = tw.fit_each(tw.LeastSquares(model, x, y, 0.001), [0.5, 1])
    assert each.values["n"] == pytest.approx(powers.ravel(), abs=1e-6)
