"""A fit that skips tracing must never meet anything stale."""

import functools
import gc
import pickle
import types
import weakref
from dataclasses import replace

import numpy as np
import pytest
from cases import DECAY_START, DECAY_T, assert_same_fit, decay, noisy, peak_on_slope
from scipy import special

import talweg as tw
from talweg import shapes
from talweg.models.purity import ImpureError, fingerprint
from talweg.problem import plans, problem

X = np.linspace(1, 3, 12)
SCALE = 1.0
settings = types.SimpleNamespace(scale=1.0)
MIXTURE = {"s": shapes.gauss, "b": shapes.exponential}
MIXTURE_START = {"s": 300, "b": 700, "mu": 1.0, "sigma": 0.1, "tau": 1.0}


def slope_of(model, x=X):
    """That of y = 6 x, after enough fits for a plan to be in use."""
    results = [tw.fit(tw.LeastSquares(model, x, 6 * x, 0.1), [1.0]) for _ in range(4)]
    assert len({result.values["a"] for result in results}) == 1
    return results[-1].values["a"]


def measurements(seed, **errors):
    t = DECAY_T + 0.1 * seed
    y = noisy(decay, t, (5 + seed, 2, 0.5), 0.1, seed)
    return tw.LeastSquares(decay, t, y, np.full(len(t), 0.1 + 0.01 * seed), **errors)


def histogram(seed):
    edges = 2 * np.linspace(0, 1, 41) ** (1 + 0.1 * seed)
    return tw.Binned(MIXTURE, *np.histogram(peak_on_slope(300, 700, seed), edges))


def relative(seed):
    y = measurements(seed).points.y
    return tw.LeastSquares(decay, DECAY_T, y, tw.Uncertainty(0.1, relative=True))


def correlated(seed):
    matrix = 0.01 * np.exp(-abs(DECAY_T - DECAY_T[:, None]) * (1 + seed))
    return tw.LeastSquares(decay, DECAY_T, measurements(seed).points.y, tw.Covariance(matrix))


def own_shapes(seed):
    shapes = {"s": "exp(-((x - mu)/sigma)^2/2)", "b": "exp(-x/tau)"}
    return tw.Binned(shapes, *np.histogram(peak_on_slope(300, 700, seed), 20, (0, 2)))


def counts(seed):
    n = np.random.default_rng(seed).poisson(decay(DECAY_T, 50, 2, 5))
    return tw.Counts("a*exp(-x/tau) + c", DECAY_T, n)


@pytest.mark.parametrize(
    ("cost", "options"),
    [
        (measurements, {"start": DECAY_START}),
        (lambda seed: measurements(seed, xerr=0.05), {"start": DECAY_START}),
        (measurements, {"start": {"a": 4}, "fixed": {"tau": 2}, "tied": {"c": "a/10"}}),
        (measurements, {"start": DECAY_START, "bounds": {"c": (0, 0.4)}}),
        (lambda seed: measurements(seed) + tw.Prior(c=(0.5, 0.1)), {"start": DECAY_START}),
        (relative, {"start": DECAY_START}),
        (correlated, {"start": DECAY_START}),
        (own_shapes, {"start": MIXTURE_START}),
        (counts, {"start": [50, 2, 5]}),
        (histogram, {"start": MIXTURE_START}),
        (
            lambda seed: tw.Unbinned(MIXTURE, peak_on_slope(300, 700, seed), (0, 2)),
            {"start": MIXTURE_START},
        ),
    ],
)
def test_a_planned_fit_is_the_traced_one(cost, options, monkeypatch):
    *_, planned = [tw.fit(cost(seed), **options) for seed in range(4)]
    assert planned.estimate.problem._plan is not None
    monkeypatch.setattr(problem, "plan_cache_for", lambda *_: None)
    traced = tw.fit(cost(3), **options)
    assert_same_fit(planned, traced, 1e-9, 1e-9)
    name = traced.free[0]
    assert planned.interval(name) == pytest.approx(traced.interval(name))
    assert str(pickle.loads(pickle.dumps(planned))) == str(traced)
    assert planned.predict(1.0) == pytest.approx(traced.predict(1.0))


@pytest.mark.parametrize(
    "cost",
    [
        lambda k: tw.LeastSquares("a*x", X, 6 * X + np.sin(9 * X), 0.1 * k),
        lambda k: tw.LeastSquares("a*x", X, 6 * X, 0.1 + tw.Uncertainty(1, correlation=k / 4)),
        lambda k: tw.LeastSquares("a*x", X, 6 * X, 0.1) + tw.Prior(a=(k, 0.1)),
        lambda k: tw.LeastSquares("a*x", X, 6 * X, 0.1) + tw.Ridge(100 * k, "a"),
        lambda k: tw.Unbinned(tw.rename(shapes.exponential, tau="a"), X**4 / 81, (0, k)),
        lambda k: tw.Custom(lambda a: (a - k) ** 2, "chi2"),
    ],
)
def test_every_number_of_a_cost_counts(cost, monkeypatch):
    *_, last = [tw.fit(cost(k), [1.0]) for k in (1, 1, 1, 2)]
    monkeypatch.setattr(problem, "plan_cache_for", lambda *_: None)
    assert_same_fit(last, tw.fit(cost(2), [1.0]), 1e-9, 1e-9)


def scaled(x):
    return SCALE * x


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a: a * SCALE * x,
        lambda x, a: a * scaled(x),
        lambda x, a: sum(a * SCALE * x for _ in range(1)),
        lambda x, a: a * globals()["SCALE"] * x,
        lambda x, a: a * settings.scale * x,
    ],
)
def test_a_changed_global_counts(model, monkeypatch):
    assert slope_of(model) == pytest.approx(6)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    monkeypatch.setattr(settings, "scale", 2.0)
    assert slope_of(model) == pytest.approx(3)


def test_a_changed_closure_default_or_array_counts():
    number, listed, keyed, array = 1.0, [1.0], {"by": 1.0}, np.ones(len(X))

    def helper(x, by=1.0):
        return by * x

    models = [
        lambda x, a: a * number * x,
        lambda x, a: a * listed[0] * x,
        lambda x, a: a * array * x,
        lambda x, a: a * helper(x),
        lambda x, a: a * x * keyed["by"],
        functools.partial(lambda x, a, by: a * x / np.exp(-np.log(by)), by=array),
    ]
    assert list(map(slope_of, models)) == pytest.approx([6] * 6)
    number = keyed["by"] = listed[0] = array[:] = 2.0
    helper.__defaults__ = (2.0,)
    assert list(map(slope_of, models)) == pytest.approx([3] * 6)


class Scaled:
    by = 1.0

    def __call__(self, x, a):
        return a * self.by * x

    def through_a_method(self, x, a):
        return self.__call__(x, a)

    @property
    def factor(self):
        return self.by

    def through_a_property(self, x, a):
        return a * self.factor * x

    def through_an_alias(self, x, a):
        other = self
        return other(x, a)

    def through_a_closure(self, x, a):
        return sum(a * self.by * x for _ in range(1))


@pytest.mark.parametrize(
    "name", ["", "through_a_method", "through_a_property", "through_an_alias", "through_a_closure"]
)
def test_a_changed_attribute_counts(name):
    owner = Scaled()
    model = getattr(owner, name, owner)
    assert slope_of(model) == pytest.approx(6)
    owner.by = 2.0
    assert slope_of(model) == pytest.approx(3)
    assert slope_of(getattr(Scaled(), name, Scaled())) == pytest.approx(6)


def test_a_callable_object_that_is_also_read_counts():
    owner = Scaled()
    for owner.gamma in (1.0, 2.0):
        assert slope_of(lambda x, a: owner(x, a) * owner.gamma) == pytest.approx(6 / owner.gamma)


@pytest.mark.parametrize(
    "model", [lambda x, a: a * x * x[0], lambda x, a: a * x * (1 if x[0] < 1.5 else 2)]
)
def test_a_model_that_looks_at_the_data_is_traced_again(model):
    assert (slope_of(model), slope_of(model, X + 1)) == pytest.approx((6, 3))


def test_parts_that_once_shared_their_arrays_are_kept_apart():
    first, second = (tw.LeastSquares("a*x + 0", X, k * X, 0.1) for k in (2, 4))
    for _ in range(3):
        tw.fit(first + first.replaced(points=replace(first.points)))
    assert tw.fit(first + second).values["a"] == pytest.approx(3)


def test_a_plan_keeps_no_data_alive():
    plans._plan_cache.cache_clear()
    costs = [measurements(seed) for seed in range(4)]
    for cost in costs:
        tw.fit(cost, DECAY_START)
    arrays = [weakref.ref(cost.points.y) for cost in costs]
    del costs, cost
    gc.collect()
    assert not any(array() is not None for array in arrays)


def test_what_counts_as_pure():
    def writes(x, a):
        global SCALE
        SCALE = a

    def recurses(x, a):
        return recurses(x, a)

    fingerprint(lambda x, a: special.erf(a * x) + np.pi * shapes.gauss(x, a, 1) + abs(x))
    fingerprint(Scaled().through_a_method)
    long, draws = np.ones(100_000), lambda x: np.random.rand()  # noqa: NPY002
    for model in (writes, recurses, draws, lambda x: print(x), lambda x: long):
        with pytest.raises(ImpureError):
            fingerprint(model)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: a * x[0] + np.exp(b * x[-1]),
        lambda x, a, b: sum(p * row for p, row in zip((a, b), x)),  # noqa: B905
        lambda x, a, b: a * np.sum(x * x, axis=0) + b,
        lambda x, a, b: a * x[0] + b * (x[1] if x[0][0] > 0 else -x[1]),
    ],
)
def test_an_array_with_a_row_for_each_variable_is_never_stale(model):
    generator = np.random.default_rng(0)
    for sign in (1, 1, 1, -1, 1):
        x = generator.uniform(0.1, 1, (2, 12)) * sign
        result = tw.fit(tw.LeastSquares(model, x, model(x, 2.0, 0.5), 0.1), {"a": 1, "b": 1})
        assert list(result.values.values()) == pytest.approx([2.0, 0.5], rel=1e-7)
