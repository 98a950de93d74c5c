import numpy as np
import pytest
from graph.running import called, compiled, traced
from scipy import special

from talweg.graph.complex import RULES
from talweg.graph.nodes import Graph
from talweg.graph.operations import ufunc_named
from talweg.graph.tracing import trace
from talweg.kernel.routine import bind_nodes

X = np.linspace(-3.1, 3.3, 13)
POINT = np.array([0.8, -1.3])
PHASES = np.exp(1j * X)


def complex_rows(model, x, point, order=0):
    graph = Graph()
    column = graph.column(x, graph.new_axis(len(x)))
    parameters = list(map(graph.parameter, range(len(point))))
    parts = [lambda *given: model(*given).real, lambda *given: model(*given).imag]
    nodes = [graph.spread(trace(graph, 1, part, column, *parameters), 1) for part in parts]
    rows = bind_nodes(nodes, order, len(point)).at(point).reshape(-1, 2, len(x))
    return rows[:, 0] + 1j * rows[:, 1]


def check(model, x=X):
    """The values against NumPy's, and the derivatives against its differences."""
    value, *slopes = complex_rows(model, x, POINT, 1)
    np.testing.assert_allclose(value, called(model, x, POINT), rtol=1e-13)
    for slope, step in zip(slopes, 1e-6 * np.eye(2), strict=True):
        difference = (called(model, x, POINT + step) - called(model, x, POINT - step)) / 2e-6
        np.testing.assert_allclose(slope, difference, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", RULES)
def test_each_rule_in_every_quadrant(name):
    ufunc = ufunc_named(name)

    def model(x, a, b):
        operands = (a * x + 1j * b * np.cos(2 * x), b + 1j * x / a)
        return ufunc(*operands[: ufunc.nin]) + 0j

    check(model)


def accumulated(x, a, b):
    z, real_array = np.zeros_like(x, dtype=complex), np.zeros(len(x), complex)
    real = z.real
    z += a / (1 + 1j * x * b)
    real *= 2
    real_array += z
    return real_array


MODELS = {
    "relaxation": lambda x, a, b: a / (1 + 1j * x * b),
    "capacitor": lambda x, a, b: a + 1 / (1j * x * b),
    "constant phase": lambda x, a, b: 1 / (b * (1j * x) ** a),
    "diffusion": lambda x, a, b: b * np.tanh(np.sqrt(1j * x * a)) / (1j * x * a) ** 0.5,
    "whole powers": lambda x, a, b: (a + 1j * x) ** 3 + (x - 1j * b) ** -2 + (x + 1j) ** 0,
    "real base": lambda x, a, b: a ** (1j * x) + b ** (x + 0j) + 1j**a,
    "closure": lambda x, a, b: a * PHASES + b / (1j * np.asarray(x) + 2),
    "parts": lambda x, a, b: np.angle(a + 1j * x) + 1j * np.imag((x + 1j * b).conj()) * abs(1j + a),
    "choice": lambda x, a, b: np.where(x > 0, a * 1j, b * x),
    "data": lambda x, a, b: a * np.cumsum(np.exp(1j * x)) + (b * x).astype(complex),
    "branch cut": lambda x, a, b: np.sqrt(a * x + 0j) + np.log(-(b * x + 0j)),
    "large tanh": lambda x, a, b: np.tanh(900 * a * x + 1j * b),
    "accumulated": accumulated,
}


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    check(MODELS[name])


def test_a_voigt_profile_written_with_wofz():
    def model(x, sigma, gamma):
        z = (x + 1j * gamma) / (sigma * np.sqrt(2))
        return special.wofz(z).real / (sigma * np.sqrt(2 * np.pi))

    x = np.geomspace(0.01, 1e6, 30)
    expected = special.voigt_profile(x, 0.7, 0.2)
    np.testing.assert_allclose(compiled(model, x, [0.7, 0.2]), expected, rtol=1e-13)


def test_a_complex_result_is_opaque():
    assert traced(MODELS["relaxation"], X, 2) is None


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a: np.arcsin(1j * a * x),
        lambda x, a: (1j * a * x > 0) * a,
        lambda x, a: (a * x).__iadd__(1j * a),
    ],
)
def test_what_has_no_complex_rule_is_opaque(model):
    assert traced(lambda x, a: model(x, a).real, X, 1) is None
