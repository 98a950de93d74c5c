"""An answer rests on what the model computes on numbers, whatever its trace says."""

import collections
import contextlib
import dataclasses
import functools
import math

import numpy as np
import pytest
from cases import assert_same_fit, kinds_of, opaque, values_of
from interpreting import interpreted  # noqa: F401

import talweg as tw
from talweg.graph.nodes import Node
from talweg.models.model import Model
from talweg.models.trace_check import TraceCheck

X = np.linspace(0.5, 4, 16)
NOISE = np.random.default_rng(8).normal(0, 0.05, (3, 16))


def pretence(value):
    """1 in a trace, and 0 on numbers."""
    return float(type(value) is Node)


def everywhere(x, a, b):
    return a * np.exp(-b * x) + 0.3 * pretence(a)


def away_from_the_start(x, a, b):
    return a * np.exp(-b * x) + pretence(a) * np.where(a > 2.5, 0.1, 0.0)


def hidden_by_a_zero(x, a, b):
    return a * np.exp(-x) + (b * x if type(b) is not Node else 0)


@pytest.mark.parametrize("start", [[1.1, 0.0], None])
@pytest.mark.parametrize("model", [everywhere, away_from_the_start, hidden_by_a_zero])
def test_a_fit_is_that_of_the_function(model, start):
    y = model(X, 3.0, 0.7) + NOISE[0]
    result = tw.fit(tw.LeastSquares(model, X, y, 0.05), start)
    assert result.chi2 == pytest.approx(np.sum((model(X, **result.values) - y) ** 2) / 0.05**2)
    assert_same_fit(result, tw.fit(tw.LeastSquares(opaque(model), X, y, 0.05), [3, 0.7]))
    assert "numerical-derivatives" in kinds_of(result)


def test_a_pure_model_is_checked_until_it_has_a_plan_and_a_wrong_trace_gets_none(monkeypatch):
    def chi2_and_checks(model):
        del checks[:]
        y = model(X, 3.0, 0.7) + NOISE[0]
        result = tw.fit(tw.LeastSquares(model, X, y, 0.05), [1.1, 0.5])
        return result.chi2, len(checks)

    checks, passes = [], TraceCheck.passes
    monkeypatch.setattr(TraceCheck, "passes", lambda *both: checks.append(1) or passes(*both))
    monkeypatch.setattr(Model, "fingerprint", lambda model: model.function)
    right = [chi2_and_checks(model) for model in [lambda x, a, b: a * np.exp(-b * x)] * 4]
    wrong = [chi2_and_checks(away_from_the_start)[0] for _ in range(4)]
    assert [count for _, count in right] == [1, 1, 0, 0]
    assert wrong == pytest.approx([right[0][0]] * 4)


def test_toys_batches_and_what_follows_a_fit():
    y = everywhere(X, 3.0, 0.7) + NOISE
    found = []
    for model in everywhere, opaque(everywhere):
        cost = tw.LeastSquares(model, X, y[0], 0.05 + tw.Uncertainty(0.01, relative=True))
        toys = tw.toys(cost, 3, truth=[3, 0.7], seed=1)
        fits = tw.fit_each(tw.LeastSquares(model, X, y, 0.05), [2, 1])
        plain = tw.LeastSquares(model, X, y[0], 0.05)
        values = [plain(3.0, 0.7), plain(2.0, 0.7), *tw.fit(cost, [2, 1]).predict(5.0)]
        found.append([*toys.values["a"], *fits.values["b"], *values])
    assert found[0] == pytest.approx(found[1], rel=1e-6)


def test_shapes_ties_and_custom_costs():
    events = np.random.default_rng(1).exponential(2, 200)
    result = tw.fit(
        tw.Unbinned(lambda x, k: np.exp(-(k + pretence(k)) * x), events, (0, np.inf)), [1]
    )
    assert result.values["k"] == pytest.approx(1 / events.mean())
    cost = tw.Custom(lambda a, b: (a + b - 6 - pretence(a)) ** 2, "chi2")
    result = tw.fit(cost, {"a": 1}, tied={"b": lambda a: (2 + pretence(a)) * a})
    assert values_of(result) == pytest.approx([2, 4])
    assert result.propagate(lambda a: a + pretence(a))[0] == pytest.approx(2)


def test_minimize_ends_at_a_minimum_of_the_function():
    def is_traced(x):
        return type(x[0]) is not np.float64

    def bowl(x):
        return (x[0] - 3 - is_traced(x) * np.where(x[0] > 2, 1.0, 0.0)) ** 2 + x[1] ** 2

    assert tw.minimize(bowl, [0, 1]).x == pytest.approx([3, 0], abs=1e-6)

    def wall(x):
        return 3 + (is_traced(x)) * np.where(x[0] > 2, 1.0, 0.0) - x[0]

    found = tw.minimize(lambda x: (x[0] - 9) ** 2, [0], constraints=tw.Inequality(wall))
    assert found.x == pytest.approx([3])


@pytest.mark.parametrize(
    ("model", "x", "truth"),
    [
        (lambda x, a, b: a * (x**3 - 6000 * x**2 + 1.2e7 * x - 8e9) + b, X + 2000, (0.3, 1)),
        (lambda x, a, b: a * (1 / (1 + 1j * b * x) ** 3).imag, X, (3, 0.7)),
        (lambda x, a, b: a * np.sinc(b * x), np.arange(16.0), (3, 0.5)),
    ],
)
def test_rounding_is_no_mismatch(model, x, truth):
    result = tw.fit(tw.LeastSquares(model, x, model(x, *truth) + NOISE[0], 0.05), truth)
    assert "numerical-derivatives" not in kinds_of(result)


@pytest.mark.parametrize(("centre", "sampled"), [(lambda x: x[0], True), (np.mean, False)])
def test_a_large_fit_is_checked_on_a_sample_if_its_rows_are_independent(centre, sampled):
    x, lengths = np.linspace(0, 1, 30_000) ** 2, []

    def model(x, a):
        lengths.extend([len(x)] * (type(a) is not Node))
        return a * (x - centre(x))

    result = tw.fit(tw.LeastSquares(model, x, 2 * (x - centre(x)), 0.1), [1])
    assert not result.estimate.problem.is_opaque
    assert (max(lengths) < 2000) == sampled


@pytest.mark.parametrize("start", [[2, 1], None])
@pytest.mark.parametrize("form", [lambda model: model, opaque], ids=["traceable", "opaque"])
def test_a_random_model_is_refused(form, start):
    random = np.random.default_rng(3)

    def smeared(x, a, b):
        return a * np.exp(-b * (x + random.normal(0, 0.01, len(x))))

    with pytest.raises(tw.InputError, match="smeared gives other values each time"):
        tw.fit(tw.LeastSquares(form(smeared), X, 3 * np.exp(-0.7 * X) + NOISE[0], 0.05), start)


def test_a_model_whose_jitter_cannot_matter_is_fitted():
    random, y = np.random.default_rng(3), 3 * np.exp(-0.7 * X) + NOISE[0]
    models = [lambda x, a, b: a * np.exp(-b * x) * random.normal(1, 1e-8, 16), "a*exp(-b*x)"]
    assert_same_fit(*(tw.fit(tw.LeastSquares(f, X, y, 0.05), [2, 1]) for f in models), 0.01, 0.01)


def test_minimize_reports_a_random_function():
    random = np.random.default_rng(3)
    with pytest.warns(tw.FitWarning, match="other values each"), contextlib.suppress(tw.FitError):
        tw.minimize(lambda x: (x[0] - random.normal(1, 0.1)) ** 2, [0.0])


Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(slots=True)
class Last:
    rate: float = 0.0


class Keeper:
    """Stores what it is given in every usual way, and has a cache that depends on it."""

    def __init__(self):
        self.history, self.last, self.key, self.grid = [], Last(), None, None

    def __call__(self, x, a, b):
        if self.grid is None:
            self.grid = x + 0
        self.history.append({"pair": Pair(a, b), "vector": np.array([a, b]), "z": 1j * a * x})
        self.last.rate = Keeper.shared = b
        return a * np.exp(-b * x)


class Memo(Keeper):
    def __call__(self, x, a, b):
        if self.key != (a, b):
            self.key, self.curve = (a, b), super().__call__(x, a, b)
        return self.curve


@pytest.mark.parametrize("kind", [Keeper, Memo])
def test_an_object_is_left_with_numbers(kind):
    model, y = kind(), 3 * np.exp(-0.7 * X) + NOISE[0]
    cost = tw.LeastSquares(model, X, y, tw.Uncertainty(0.05) + tw.Uncertainty(0.01, relative=True))
    result = tw.fit(cost, [2, 1])
    assert model.last.rate == Keeper.shared == pytest.approx(result.values["b"], rel=1e-6)
    plain = cost.replaced(model=tw.LeastSquares("a*exp(-b*x)", X, y).model)
    assert_same_fit(result, tw.fit(plain, [2, 1]))
    result.toys(2, seed=1)
    assert type(model.grid) is np.ndarray
    for entry in model.history:
        assert [type(value) for value in entry["pair"]] == [np.float64] * 2
        assert entry["vector"].tolist() == list(entry["pair"])
        assert entry["vector"].dtype == float
        assert entry["z"] == pytest.approx(1j * entry["pair"].a * X)


def test_a_path_that_a_function_records_holds_numbers():
    path = []

    def bowl(x):
        path.append(x.copy())
        return np.sum(np.where(x > 1, x - 1, 1 - x) ** 2)

    tw.minimize(bowl, [3.0, 2.0])
    assert np.array(path).dtype == float
    assert np.array(path[:3]).tolist() == [[3, 2]] * 3


def test_a_cache_on_a_fixed_parameter_holds_numbers():
    factor = functools.cache(lambda c: np.exp(c))
    cost = tw.LeastSquares(lambda x, a, c: a * factor(c) * x, X, 2 * math.e * X, 0.05)
    assert tw.fit(cost, {"a": 1}, fixed={"c": 1}).values["a"] == pytest.approx(2)
    assert type(factor(np.float64(1))) is np.float64
