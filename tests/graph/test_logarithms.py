import mpmath as mp
import numpy as np
import pytest
from graph.running import compiled

from talweg.graph.logarithms import take_apart

SHAPES = {
    "no exponential": lambda x, a, exp, where: a * x + 1,
    "product": lambda x, a, exp, where: x * exp(-a * x) / a,
    "quotient": lambda x, a, exp, where: a / exp(a * x * x) * exp(x),
    "sum": lambda x, a, exp, where: a * exp(-x * x / a) + 3 * exp(-a * x) + exp(-2 * a * x),
    "sum with a floor": lambda x, a, exp, where: exp(-a * x) + a,
    "choice": lambda x, a, exp, where: where(x > 1, a * exp(-a * x), x / a),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_logarithm_and_its_derivatives_far_past_underflow(name):
    shape, x = SHAPES[name], [0.5, 2.0, 3000.0]
    found = compiled(lambda x, a: take_apart(shape(x, a, np.exp, np.where)).log(), x, [1.5], 2)

    def exact(x, order):
        def logarithm(a):
            return mp.log(shape(mp.mpf(x), a, mp.exp, lambda c, yes, no: yes if c else no))

        with mp.workdps(50):
            return float(mp.diff(logarithm, 1.5, order))

    for order, values in enumerate(found):
        expected = [exact(point, order) for point in x]
        # The second derivative of a sum's logarithm is a difference of terms of the size x^2.
        assert values.ravel() == pytest.approx(expected, rel=1e-13, abs=1e-8 * (order == 2))


def test_the_parts_multiply_to_the_whole():
    def model(x, a):
        return take_apart(SHAPES["sum"](x, a, np.exp, np.where)).relative_to(a)

    x = np.linspace(0, 3, 5)
    expected = SHAPES["sum"](x, 1.5, np.exp, np.where) / np.exp(1.5)
    np.testing.assert_allclose(compiled(model, x, [1.5]), expected, rtol=1e-14)
