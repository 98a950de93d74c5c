"""Traced differential equations against closed forms, and against SciPy at a tight tolerance."""

import json

import numpy as np
import pytest
from graph.running import assert_traced
from scipy.integrate import odeint, solve_ivp
from scipy.linalg import expm

import talweg as tw

T = np.linspace(0.0, 6.0, 16)
POINTS = [(1.3, 0.73, 2.17), (0.6, 1.15, 3.33)]


def chain(t, a, b, c):
    return odeint(lambda y, _: [-a * y[0], a * y[0] - b * y[1]], [c, 0], t)[:, 1]


def by_matrix(t, a, b, c):
    rates = np.array([[-a, 0], [a, -b]])
    return solve_ivp(lambda _, y: rates @ y, (0, 6), np.array([c, 0]), t_eval=t).y[1]


def by_dense_output(t, a, b, c):
    def change(_, y, first, second):
        out = np.zeros(2)
        out[0], out[1] = -first * y[0], first * y[0] - second * y[1]
        return out

    return solve_ivp(change, [0, 7], [c, 0], args=(a, b), dense_output=True).sol(t)[1]


def chain_truth(t, a, b, c):
    return c * a / (b - a) * (np.exp(-a * t) - np.exp(-b * t))


def infusion(t, a, b, c):
    return odeint(lambda y, t: (a if t < c else 0.0) - b * y, 0.0, t).ravel()


def infusion_truth(t, a, b, c):
    return a / b * (np.exp(-b * np.maximum(t - c, 0)) - np.exp(-b * t))


def thermostat(t, a, b, c):
    return odeint(lambda y, t: np.where(y < c, a, b), 0.0, t)[:, 0]


def pulses(t, a, b, c):
    return odeint(lambda y, t: a * (t % c < b), 0.0, t)[:, 0]


def backward(t, a, b, c):
    return odeint(lambda t, y: -a * t * y / 9 + 0 * b, c, -t, tfirst=True)[:, 0]


def stiff(t, a, b, c):
    rates = np.array([[-1e5 * a, 1e5], [1e5 * a, -1e5 - b]])
    return solve_ivp(lambda _, y: rates @ y, (0, 6), [c, 0], "Radau", t).y[0]


def stiff_truth(t, a, b, c):
    return np.array(
        [c * expm(np.array([[-1e5 * a, 1e5], [1e5 * a, -1e5 - b]]) * s)[0, 0] for s in t]
    )


CASES = {
    chain: chain_truth,
    by_matrix: chain_truth,
    by_dense_output: chain_truth,
    infusion: infusion_truth,
    thermostat: lambda t, a, b, c: np.minimum(t, c / a) * a + np.maximum(t - c / a, 0) * b,
    pulses: lambda t, a, b, c: a * (t // c * b + np.minimum(t % c, b)),
    backward: lambda t, a, b, c: c * np.exp(-a * t * t / 18),
    stiff: stiff_truth,
}


@pytest.mark.parametrize("model", CASES, ids=lambda model: model.__name__)
def test_values_and_sensitivities(model):
    assert_traced(model, T, POINTS, precision=3e-7, step=2e-3, truth=CASES[model])


@pytest.mark.parametrize("has_start", [True, False])
@pytest.mark.parametrize("name", ["pinene", "gasoil", "methanol"])
def test_a_published_problem(reference_data, name, has_start):
    case = json.loads((reference_data / "odes.json").read_text())[name]
    names, states = (
        ", ".join(case["start"]),
        ", ".join(f"y{j}" for j in range(len(case["initial"]))),
    )
    space = {"odeint": odeint, "np": np}
    exec(
        f"def model(t, {names}):\n"
        f"    def change(y, _):\n        {states} = y\n"
        f"        return {', '.join(case['equations'])}\n"
        f"    return odeint(change, {case['initial']}, np.append(0, t))[1:]",
        space,
    )
    cost = tw.LeastSquares(space["model"], case["times"], case["observed"])
    bounds = dict.fromkeys(case["start"], (0, None)) if name == "methanol" else None
    result = tw.fit(cost, case["start"] if has_start else None, bounds=bounds)
    assert "numerical-derivatives" not in [note.kind for note in result.notes]
    assert result.chi2 == pytest.approx(case["rss"], rel=1e-6)
    for key, value in case["values"].items():
        error = case.get("errors", result.errors)[key]
        assert result.values[key] == pytest.approx(value, abs=0.01 * error)


def explosion(t, k):
    return odeint(lambda y, _: k * y * y, 1.0, t)[:, 0]


def test_an_explosion_is_a_rejected_step_and_at_the_start_an_error_with_its_time():
    cost = tw.LeastSquares(explosion, T, 1 / (1 - 0.16 * T), 0.01)
    for start in ({"k": 0.01}, None):
        assert tw.fit(cost, start).values["k"] == pytest.approx(0.16, rel=1e-6)
    with pytest.raises(tw.InputError, match=r"fails at t = (2|1\.999\d*),"):
        tw.fit(cost, {"k": 0.5})


@pytest.mark.parametrize(
    "supply",
    [
        lambda t: 1.0 if t > 2 else 0.0,
        lambda t: np.exp(-50 * (t - 4) ** 2),
        lambda t: np.interp(t, [0, 2, 3, 6], [0, 0, 1, 0.5]),
    ],
    ids=["step", "pulse", "table"],
)
def test_a_solution_that_stays_at_zero_until_an_input_begins(supply):
    def model(t, a, k):
        return odeint(lambda y, t: a * supply(t) - k * y, [0.0], t)[:, 0]

    exact = solve_ivp(
        lambda t, y: 3 * supply(t) - 0.7 * y,
        (0, 6),
        [0.0],
        t_eval=T,
        rtol=1e-9,
        atol=1e-10,
        max_step=0.05,
    )
    result = tw.fit(tw.LeastSquares(model, T, exact.y[0], 0.01), [2, 1])
    assert not result.estimate.problem.is_opaque
    assert [*result.values.values()] == pytest.approx([3, 0.7], rel=1e-5)


def test_errors_in_x_give_the_fit_of_the_closed_form():
    def model(t, a, k):
        return a * odeint(lambda y, _: -k * y, 1.0, np.append(-1, t))[1:, 0]

    y = np.random.default_rng(1).normal(3 * np.exp(-0.7 * (T + 1)), 0.02)
    found, closed = (
        tw.fit(tw.LeastSquares(f, T, y, 0.02, 0.02), [1, 1]) for f in (model, "a*exp(-k*(x + 1))")
    )
    assert found.values["k"] == pytest.approx(closed.values["k"], abs=0.01 * closed.errors["k"])
    assert found.errors["k"] == pytest.approx(closed.errors["k"], rel=0.01)
