"""Parameters whose start is an array."""

import pickle

import numpy as np
import pytest
from scipy.optimize import curve_fit
from untraceable import numbers

import talweg as tw

X = np.linspace(0, 6, 80)
GROUP = np.arange(80) % 4
KNOTS = np.linspace(0.5, 5, 4)
DESIGN = np.column_stack([np.sin(j * X) for j in (1, 2, 3, 4)])
A, B = np.array([2.0, 1.0, 3.0, 1.5]), np.array([1.0, 2.3, 3.6, 5.0])


def bell(z):
    return np.exp(-8 * z**2)


def in_a_loop(x, a, b):
    y = np.zeros_like(x)
    for height, centre in zip(a, b, strict=True):
        y += height * bell(x - centre)
    return y


def in_place(x, a, b):
    z = x - b[:, None]
    z *= z
    heights = a.copy()
    heights[1:] += heights[0]
    return heights @ np.exp(-8 * z)


TRACED = {
    "rows last": lambda x, a, b: np.sum(a[:, None] * bell(x - b[:, None]), axis=0),
    "rows first": lambda x, a, b: (a * bell(x[:, None] - b)).sum(axis=1),
    "product": lambda x, a, b: bell(x[..., None] - b) @ a,
    "transposed": lambda x, a, b: np.dot(a, bell(np.subtract(x[:, np.newaxis], b)).T),
    "mean": lambda x, a, b: np.mean(a.reshape(-1, 1) * bell(x - b.reshape(-1, 1)), 0),
    "loop": in_a_loop,
    "in place": in_place,
    "gather": lambda x, a, b: a[GROUP] * np.exp(-x / b[GROUP]),
    "matrix": lambda x, a, b: DESIGN @ a + np.polyval(b, x / 3),
    "powers": lambda x, a, b: b @ (x / 3) ** np.arange(4)[:, None] + DESIGN @ a[::-1],
    "interpolated": lambda x, a, b: np.interp(x, KNOTS, a) + DESIGN @ np.cumsum(b),
    "outer": lambda x, a, b: np.sum(a * np.cos(np.outer(x, b)), axis=-1),
    "joined": lambda x, a, b: np.concatenate([a[2:], a[:2]]) @ bell(x - np.flip(b)[:, None]),
    "chosen": lambda x, a, b: np.where(x > 3, a.max(), a[0]) * x + bell(x[:, None] - b) @ a,
    "normalised": lambda x, a, b: a @ (peaks := bell(x - b[:, None])) / peaks.sum() * 30,
    "reversed": lambda x, a, b: a @ bell(x - b[:, None])[:, ::-1],
    "converted": lambda x, a, b: np.asarray(a, float) @ bell(x - np.asarray(b, float)[:, None]),
}
OPAQUE = {"hidden": lambda x, a, b: numbers(a) @ bell(x - b[:, None])}


def cost_of(model, yerr=0.05):
    return tw.LeastSquares(model, X, np.random.default_rng(0).normal(model(X, A, B), 0.05), yerr)


@pytest.mark.parametrize("name", [*TRACED, *OPAQUE])
def test_each_way_of_writing_agrees_with_scipy(name):
    model = (TRACED | OPAQUE)[name]
    cost = cost_of(model)
    result = tw.fit(cost, {"a": A, "b": list(B)})
    values, covariance = curve_fit(
        lambda x, *p: model(x, *np.reshape(p, (2, 4))),
        X,
        cost.points.y,
        [*A, *B],
        np.full(80, 0.05),
        absolute_sigma=True,
        xtol=1e-13,
        ftol=1e-13,
    )
    errors = np.sqrt(covariance.diagonal())
    assert abs((np.r_[result.values["a"], result.values["b"]] - values) / errors).max() < 1e-3
    assert np.r_[result.errors["a"], result.errors["b"]] == pytest.approx(errors, rel=1e-3)
    assert ("numerical-derivatives" in [note.kind for note in result.notes]) == (name in OPAQUE)
    assert result.predict(X)[0] == pytest.approx(model(X, *values.reshape(2, 4)), abs=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_random_array_expressions_have_numpys_values_and_their_derivatives(seed):
    random = np.random.default_rng(seed)
    steps = [
        lambda m, v: m * v[:, None],
        lambda m, v: np.tanh(m) + v[::-1, None],
        lambda m, v: np.outer(v, np.roll(v, 1)) @ m,
        lambda m, v: (m.T - v).T,
        lambda m, v: m / (1 + np.sum(m**2, axis=0)),
        lambda m, v: m - m.mean(axis=0, keepdims=True) * np.cumsum(v)[:, None],
        lambda m, v: np.maximum(m, v.min()) * np.prod(v),
        lambda m, v: m[1] * m[[0, 0, 2]] + np.diff(np.r_[v.sum(), v])[:, None],
        lambda m, v: np.sqrt(1 + (m[:, None] * v[None, :, None]).sum(axis=0) ** 2),
    ]
    chosen = [steps[j] for j in random.integers(len(steps), size=4)]

    def model(x, v):
        m = np.sin(v[:, None] * x)
        for step in chosen:
            m = step(m, v)
        return v @ m

    v = random.uniform(0.4, 1.2, 3)
    cost = tw.LeastSquares(model, X, np.zeros(80), 1.0).with_elements({"v": (3,)})
    assert cost(*v) == pytest.approx(np.sum(model(X, v) ** 2), rel=1e-12)
    shifts = 1e-6 * np.eye(3)
    slopes = [np.sum(model(X, v + h) ** 2 - model(X, v - h) ** 2) / 2e-6 for h in shifts]
    assert cost.grad(*v) == pytest.approx(slopes, rel=1e-6, abs=1e-8 * cost(*v))
    assert not tw.fit(cost, fixed=dict(zip(cost.names, v, strict=True))).estimate.problem.is_opaque


def test_an_array_a_stack_and_labels_give_one_global_fit():
    random, t = np.random.default_rng(1), np.linspace(0, 8, 20)
    y = random.normal(random.uniform(2, 6, (15, 1)) * np.exp(-t / 2), 0.1)
    group = np.repeat(np.arange(15), 20)
    stacked = tw.fit(tw.LeastSquares("a*exp(-x/tau)", t, y, 0.1), shared=["tau"])
    model = lambda x, a, tau: a[group] * np.exp(-x / tau)  # noqa: E731
    written = tw.fit(
        tw.LeastSquares(model, np.tile(t, 15), y.ravel(), 0.1), {"a": np.ones(15), "tau": 1}
    )
    assert written.names == stacked.names
    assert written.values["a"] == pytest.approx(stacked.values["a"], rel=1e-7)
    np.testing.assert_allclose(written.covariance, stacked.covariance, rtol=1e-5, atol=1e-12)
    assert "elements" in str(written)


def test_options_take_an_array_or_its_elements():
    cost, start = cost_of(TRACED["product"]), {"a": np.ones(4), "b": B}
    result = tw.fit(
        cost + tw.Prior({"a[3]": (1.4, 0.01)}),
        start,
        bounds={"a": (0, [9, 9, 2.9, 9])},
        fixed=["b"],
        tied={"a[1]": "a[0]/2"},
    )
    assert result.free == ("a[0]", "a[2]", "a[3]")
    assert result.values["a"][2] == 2.9
    assert result.values["a[1]"] == result.values["a"][0] / 2
    assert 1.4 < result.values["a[3]"] < 1.45
    assert not result.errors["b"].any()
    total = tw.fit(cost, start, constraints=tw.Equality(lambda a: a.sum() - 7))
    assert total.propagate(lambda a: np.sum(a)) == pytest.approx((7, 0), abs=1e-7)


@pytest.mark.parametrize("kind", ["Prior", "Ridge", "Smoothness"])
def test_a_prior_or_a_penalty_on_an_array_is_the_closed_form(kind):
    cost = cost_of(lambda x, a, b=None: DESIGN @ a)
    second = np.diff(np.eye(4), 2, axis=0)
    extra, matrix, right = {
        "Prior": (tw.Prior(a=(1, 0.02)), np.eye(4) / 0.02**2, np.full(4, 1 / 0.02**2)),
        "Ridge": (tw.Ridge(900, "a"), 900 * np.eye(4), 0),
        "Smoothness": (tw.Smoothness(900, "a"), 900 * second.T @ second, 0),
    }[kind]
    expected = np.linalg.solve(
        400 * DESIGN.T @ DESIGN + matrix, 400 * DESIGN.T @ cost.points.y + right
    )
    assert tw.fit(cost + extra, {"a": np.zeros(4)}).values["a"] == pytest.approx(expected)


def test_a_matrix_keeps_its_shape_in_results_toys_and_files(tmp_path):
    model = lambda x, m: TRACED["product"](x, m[0], m[1])  # noqa: E731
    cost = tw.LeastSquares(model, X, cost_of(TRACED["product"]).points.y, 0.05)
    result = tw.fit(cost, [np.array([A, B])])
    assert result.names[5] == "m[1,1]"
    low, high = result.interval("m[1,2]")
    assert (high - low) / 2 == pytest.approx(result.errors["m"][1, 2], rel=0.01)
    toys = tw.toys(cost, 200, truth=result.values, seed=1, start={"m[0,0]": 2.1})
    assert toys.values["m"].std(axis=0) == pytest.approx(result.errors["m"], rel=0.2)
    draws = result.sample(4000, seed=1).values["m"]
    assert draws.std(axis=0) == pytest.approx(result.errors["m"], rel=0.25)
    result.save(tmp_path / "matrix.json")
    for again in tw.load(tmp_path / "matrix.json"), pickle.loads(pickle.dumps(result)):
        assert (again.values["m"] == result.values["m"]).all()
        assert again.propagate("m[1,1] - m[1,0]") == result.propagate(lambda m: m[1, 1] - m[1, 0])
        assert str(again) == str(result)


def test_a_shape_of_events_may_have_an_array():
    events = np.random.default_rng(2).triangular(0, 1, 4, 2000)
    shape = lambda x, h: np.interp(x, [0, 1, 2, 4], np.concatenate([[0, 1], h]))  # noqa: E731
    plain = lambda x, u, v: np.interp(x, [0, 1, 2, 4], [0, 1, u, v])  # noqa: E731
    result = tw.fit(tw.Unbinned(shape, events, (0, 4)), {"h": [0.6, 0.1]}, bounds={"h": (0, None)})
    other = tw.fit(tw.Unbinned(plain, events, (0, 4)), [0.6, 0.1], bounds={"v": (0, None)})
    assert result.values["h"] == pytest.approx([*other.values.values()], abs=1e-4)


def test_a_model_that_stores_its_array_is_left_with_numbers():
    class Keeper:
        def __call__(self, x, a):
            self.a, self.terms = a, a[:, None] * x
            return DESIGN @ a

    keeper = Keeper()
    tw.fit(tw.LeastSquares(keeper, X, X, 1.0), {"a": A})
    assert keeper.a.dtype == keeper.terms.dtype == float


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fixed": {"a[4]": 1}}, r"fixed: there is no a\[4\].*a\[0\] to a\[3\]"),
        ({"bounds": {"a": ([0, 0], 5)}}, r"does not suit the shape \(4,\)"),
        ({"fixed": {"a": [1, 2]}}, r"does not suit the shape \(4,\)"),
        ({"tied": {"a": "2*b"}}, "Tie its elements"),
        ({"start": {"aa": A}}, "no parameter 'aa'"),
        ({"start": {"a": []}}, "has 0 elements"),
        ({"start": {"a": np.ones(10**6)}}, "shared="),
        ({"start": {"a": [1, np.nan, 1, 1], "b": B}}, r"a\[1\].* is nan"),
        ({"start": {"a": [[1, 2], [3]]}}, r"start\['a'\]"),
    ],
)
def test_bad_arrays_are_refused(options, words):
    with pytest.raises(tw.InputError, match=words):
        tw.fit(cost_of(TRACED["product"]), **{"start": {"a": A, "b": B}} | options)


def test_two_pairs_of_bounds_for_two_elements_are_ambiguous():
    cost = tw.LeastSquares(lambda x, a: np.polyval(a, x), X, 4 * X + 8, 0.1)
    with pytest.raises(tw.InputError, match=r"a pair under each of 'a\[0\]'"):
        tw.fit(cost, {"a": [1, 7]}, bounds={"a": [(0, 5), (2, 10)]})


def test_a_matrix_is_smoothed_along_each_axis():
    plane = np.add.outer(10 * np.arange(3.0), np.arange(4.0))
    bent = plane + np.eye(3, 4)
    cost = tw.LeastSquares(lambda x, m: m.ravel(), np.arange(12.0), bent.ravel(), 1.0)
    result = tw.fit(cost + tw.Smoothness(5, "m"), {"m": plane})
    down, across = (np.diff(np.eye(n), 2, axis=0) for n in (3, 4))
    second = np.vstack([np.kron(down, np.eye(4)), np.kron(np.eye(3), across)])
    expected = np.linalg.solve(np.eye(12) + 5 * second.T @ second, bent.ravel())
    assert result.values["m"].ravel() == pytest.approx(expected)
