"""Seeded random models, against NumPy for values and against mpmath for derivatives."""

import itertools
import operator

import mpmath as mp
import numpy as np
import pytest
from graph.running import called, compiled, traced
from scipy import special

from talweg.kernel.routine import bind_nodes


def bounded(a):
    return a / (1 + a * a)


# NumPy's form, mpmath's form, and what keeps the first argument inside the domain.
FUNCTIONS = [
    *[(f, f, 2, None) for f in (operator.add, operator.sub, operator.mul)] * 4,
    *[(lambda a, b: b / a, lambda a, b: b / a, 2, lambda a: 1 + a * a)] * 3,
    (operator.neg, operator.neg, 1, None),
    (lambda a: a**3, lambda a: a**3, 1, None),
    (abs, abs, 1, None),
    (np.exp, mp.exp, 1, bounded),
    (np.log, mp.log, 1, lambda a: 2 + a * a),
    (np.sqrt, mp.sqrt, 1, lambda a: 1 + a * a),
    (np.sin, mp.sin, 1, None),
    (np.cos, mp.cos, 1, None),
    (np.tanh, mp.tanh, 1, None),
    (np.arctan, mp.atan, 1, None),
    (np.arcsin, mp.asin, 1, bounded),
    (special.erf, mp.erf, 1, None),
    (np.power, mp.power, 2, lambda a: 1 + bounded(a)),
    (np.hypot, mp.hypot, 2, lambda a: 1 + a * a),
    (np.maximum, max, 2, None),
    (lambda a, b, c: np.where(a > 0.1, b, c), lambda a, b, c: b if a > 0.1 else c, 3, None),
]


def random_model(seed, exact=False, guarded=True):
    """A function of x and two parameters, whose steps reuse each other's results."""
    rng = np.random.default_rng(seed)
    plan = [(rng.integers(len(FUNCTIONS)), rng.random(3)) for _ in range(9)]
    constant = rng.uniform(-2, 2)

    def model(x, a, b):
        values = [a, b, x, constant * x + b, a * x]
        for choice, picks in plan:
            *forms, count, guard = FUNCTIONS[choice]
            first, *rest = (values[int(len(values) * pick**0.5)] for pick in picks[:count])
            values.append(forms[exact](guard(first) if guard and guarded else first, *rest))
        return values[-1] + values[-2] * values[-3]

    return model


@pytest.mark.parametrize("seed", range(40))
def test_values_and_two_derivatives(seed):
    rng = np.random.default_rng([seed, 1])
    x, point = rng.uniform(-1.5, 1.5, 3), rng.uniform(-1.5, 1.5, 2)
    value, first, second = compiled(random_model(seed), x, point, 2)
    exact = random_model(seed, exact=True)
    found = {(0, 0): value, (1, 0): first[0], (0, 1): first[1]}
    found |= {(2, 0): second[0, 0], (1, 1): second[1, 0], (0, 2): second[1, 1]}
    with mp.workdps(30):
        for (orders, values), row in itertools.product(found.items(), range(len(x))):
            expected = mp.diff(
                lambda a, b, row=row: exact(mp.mpf(x[row]), a, b), tuple(point), orders
            )
            assert values[row] == pytest.approx(float(expected), rel=1e-11, abs=1e-12)


@pytest.mark.parametrize("seed", range(40, 80))
def test_values_at_zero_infinity_and_nan(seed):
    model = random_model(seed, guarded=False)
    x = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.37, -2.2]
    for point in [(0.6, -1.1), (0.0, 0.7), (np.inf, 0.3), (0.8, -np.inf), (np.nan, 0.0)]:
        expected = called(model, x, point)
        np.testing.assert_allclose(compiled(model, x, point), expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("seed", range(80, 86))
def test_rows_and_sums_at_every_length(seed):
    model, point = random_model(seed), np.array([0.7, -0.4])
    everything = np.random.default_rng(seed).uniform(-1.5, 1.5, 8200)
    slopes = compiled(model, everything, point, 1)[1]
    for length in [*range(1, 42), 4095, 4096, 4097, 8191, 8193]:
        x = everything[:length]
        expected, node = called(model, x, point), traced(model, x, 2)
        rows = bind_nodes([node.graph.spread(node, 1)])
        out = np.full(length + 8, 7.0)
        rows(point, out)
        np.testing.assert_allclose(out, [*expected, *[7.0] * 8], rtol=1e-11, atol=1e-13)
        sums = bind_nodes([node.graph.total(node * node, 1)], 1, 2).at(point)
        gradient = 2 * slopes[:, :length] @ expected
        np.testing.assert_allclose(sums, [expected @ expected, *gradient], rtol=1e-10, atol=1e-12)
