import math

import mpmath as mp
import numpy as np
import pytest
from graph.running import compiled, differences
from scipy import special

from talweg.graph import voigt
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph
from talweg.graph.operations import OPERATIONS, array_function
from talweg.kernel.routine import bind_nodes

# How many derivatives to check, where it is not two. These rows are only derivatives of others, and
# those of the Voigt profile have too few digits to take differences of, and a test of their own.
ORDERS = {"held": 0, "power_below": 0, "pentagamma": 0, "tetragamma": 1} | {
    voigt.row_name(order, part): 0 for order in range(2, voigt.ORDERS) for part in ("real", "imag")
}


@pytest.mark.parametrize(
    "name", [name for name, row in OPERATIONS.items() if row.partials and ORDERS.get(name, 2)]
)
def test_each_row_to_second_order(name):
    count = len(OPERATIONS[name].partials)
    x = np.array([-7.3, -2.45, -0.63, -0.31, 0.27, 0.58, 0.81, 1.43, 3.7, 12.6])
    start = np.array([0.0, 0.9, 0.4, 0.1][:count])
    spread = np.array([x, np.cos(x) / 4, np.sin(x) / 4, np.sin(2 * x) / 4][:count])

    def plain(point):
        return array_function(name)(*(spread + point[:, None]))

    def model(x, *point):
        return x.graph.apply(
            name, *(shift + column for shift, column in zip(point, spread, strict=True))
        )

    order = ORDERS.get(name, 2)
    with np.errstate(all="ignore"):
        value, first = plain(start), differences(plain, start, 1e-4)
        second = differences(lambda point: differences(plain, point, 1e-3), start, 1e-3)
    defined = np.isfinite(second).all(axis=(0, 1))
    assert defined.sum() >= 3
    found = compiled(model, x, start, order)
    for got, expected, tolerance in zip(
        found, (value, first, second), (1e-10, 1e-8, 1e-6), strict=False
    ):
        scale = abs(expected[..., defined]) + np.maximum(abs(value[defined]), 1e-3)
        assert (abs(got - expected)[..., defined] <= tolerance * scale).all()


def test_each_row_on_scalars():
    graph, point = Graph(), np.array([0.6, 1.7, 0.4, 0.3])
    parameters = [graph.parameter(j) for j in range(4)]
    names = [name for name, row in OPERATIONS.items() if row.partials and name != "power_below"]
    counts = {name: len(OPERATIONS[name].partials) for name in names}
    found = bind_nodes([graph.apply(name, *parameters[: counts[name]]) for name in names]).at(point)
    with np.errstate(all="ignore"):
        expected = [array_function(name)(*point[: counts[name]]) for name in names]
    np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_every_derivative_of_the_complex_voigt_profile():
    def exact(u):
        return mp.exp(-u * u / 2) * mp.erfc(-1j * u / mp.sqrt(2)) / mp.sqrt(2 * mp.pi)

    graph, x = Graph(), np.array([-2.4, 0.3, 4.0, 25.0, 1e5])
    column = graph.column(x, graph.new_axis(len(x)))
    names = [voigt.row_name(n, part) for n in range(voigt.ORDERS) for part in ("real", "imag")]
    nodes = [graph.apply(name, column, 1.0, 0.4) for name in names]
    with mp.workdps(40):
        expected = [list(mp.diffs(exact, mp.mpc(at, 0.4), voigt.ORDERS - 1)) for at in x]
    for rows in (bind_nodes(nodes).at(np.zeros(0)), [node.value for node in nodes]):
        real, imag = np.reshape(rows, (-1, 2, len(x))).transpose(1, 2, 0)
        np.testing.assert_allclose(real + 1j * imag, np.array(expected, complex), rtol=1e-9)


AWKWARD = {
    "power at zero": (lambda x, b: x**b, 0.0, 1.5, (0, 0, 0)),
    "root at zero": (lambda x, a: np.sqrt(a * x), 0.0, 2.0, (0, 0, 0)),
    "stretched decay at zero": (lambda x, a: np.exp(-((x / a) ** (a / 4))), 0.0, 2.0, (1, 0, 0)),
    "saturation at zero": (lambda x, a: 1 / (1 + (a / x) ** a), 0.0, 2.0, (0, 0, 0)),
    "overflowing logistic": (lambda x, a: 1 / (1 + np.exp(a * x)), 500.0, 2.0, (0, 0, 0)),
    "nearly overflowing logistic": (
        lambda x, a: a + 1 / (1 + np.exp(a * x)),
        354.0,
        2.0,
        (2, 1, 0),
    ),
    "logistic beside a term": (lambda x, a: a * a + a / (1 + np.exp(a * x)), 500.0, 2.0, (4, 4, 2)),
    "activation at zero": (lambda x, b: np.exp(-b / x), 0.0, 2.0, (0, 0, 0)),
    "sinc at zero": (lambda x, a: np.sinc(x + a), 0.0, 0.0, (1, 0, -(math.pi**2) / 3)),
    "exprel at zero": (lambda x, a: special.exprel(x + a), 0.0, 0.0, (1, 1 / 2, 1 / 3)),
    "j1 at zero": (lambda x, a: special.j1(x + a), 0.0, 0.0, (0, 1 / 2, 0)),
    "i0 at zero": (lambda x, a: special.i0(x + a), 0.0, 0.0, (1, 0, 1 / 2)),
    "xlogy at zero": (lambda x, a: special.xlogy(x, a), 0.0, 0.0, (0, 0, 0)),
    "branch not taken": (lambda x, a: np.where(x > a, np.sqrt(x - a), a * a), 0.0, 2.0, (4, 4, 2)),
    "whole power of zero": (lambda x, a: (x - a) ** 3 + (x - a) ** 2, 2.0, 2.0, (0, 0, 2)),
    "power of a clipped base": (lambda x, a: np.maximum(x - a, 0) ** (a / 4), 1.0, 2.0, (0, 0, 0)),
    "softplus far out": (lambda x, a: np.logaddexp(0, a * x), 900.0, 2.0, (1800, 900, 0)),
    "log_ndtr far out": (lambda x, a: special.log_ndtr(a * x), 900.0, 2.0, (0, 0, 0)),
    "Planck's law far out": (lambda x, a: x**3 / np.expm1(x / a), 9e3, 2.0, (0, 0, 0)),
    "Gaussian at infinity": (lambda x, a: np.exp(-((x - a) ** 2)), math.inf, 2.0, (0, 0, 0)),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_points(name):
    model, x, parameter, expected = AWKWARD[name]
    found = [part.item() for part in compiled(model, [x], [parameter], 2)]
    assert found == pytest.approx(expected, rel=1e-14, abs=1e-290)


@pytest.mark.parametrize("x", [0.5, 30.0, 70.0, 1e6])
def test_the_slope_of_erfcx_does_not_cancel(x):
    with mp.workdps(60):
        expected = mp.diff(lambda t: mp.erfc(t) * mp.exp(t * t), x)
    slope = compiled(lambda x, a: special.erfcx(x + a), [x], [0.0], 1)[1]
    assert slope.item() == pytest.approx(float(expected), rel=2e-12, abs=0)


def test_a_derivative_by_a_column_and_then_by_a_parameter():
    graph, values = Graph(), np.linspace(0.1, 2, 5)
    x, a = graph.column(values, graph.new_axis(5)), graph.parameter(0)
    y = np.sin(a * x)
    algebra = Algebra(graph)
    of = Derivatives(algebra).of
    mixed = of(of(algebra.adopt(y), algebra.adopt(x)), algebra.adopt(a))
    expected = np.cos(3 * values) - 3 * values * np.sin(3 * values)
    np.testing.assert_allclose(evaluate(algebra, [mixed.index], [3.0])[0], expected, rtol=1e-13)
