"""What is done to whole arrays is traced, with the values and derivatives of the real call."""

import numpy as np
import pytest
from graph.running import assert_traced, differences, in_any_style

from talweg.graph import adjoints
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Graph
from talweg.graph.tracing import trace_vector
from talweg.kernel.routine import bind_nodes
from talweg.kernel.sparse_jacobian import SparseJacobian, suits

X = np.linspace(0.13, 5.9, 42)
POINTS = [(1.3, 0.7), (0.8, 1.15)]
RANDOM = np.random.default_rng(3)
RESPONSE, MATRIX, GRID = RANDOM.random(42), RANDOM.random((42, 42)), np.linspace(-1, 8, 17)
GROUP = RANDOM.integers(3, size=42)


def decay(x, a, b):
    return a * np.exp(-b * x) + np.sin(a * x)


def writes_parts(x, a, b):
    y = a * x
    y[1:] += b * y[:-1]
    y[[3, 7]] = b, a * b
    y[-1] = y[0]
    return y


def solves(x, a, b):
    design = np.stack([np.exp(-a * x), np.exp(-b * x * x), x**0], axis=1)
    return design @ np.linalg.solve(design.T @ design, design.T @ RESPONSE)


def fits_inside(x, a, b):
    design = np.column_stack([np.exp(-a * x), np.cos(b * x)])
    return design.dot(np.linalg.lstsq(design, RESPONSE, rcond=None)[0])


def image(x, a, b):
    u, v = np.meshgrid(x[:6] * a, x[:7] + b)
    return (np.exp(-u * v) / np.exp(-u * v).sum(axis=0)).T.ravel()


OF_A_COLUMN = {
    "sum and mean": lambda y, a: y / y.sum() + np.mean(y * y) + np.average(y, weights=RESPONSE),
    "extremes": lambda y, a: (y - y.min()) / np.ptp(y) + y[np.argmax(y)],
    "spread": lambda y, a: y / np.std(y, ddof=1) + np.linalg.norm(y) * (y > 9).any(),
    "elements": lambda y, a: y * y[0] - y[-1] * y[::-1] + np.roll(y, 5),
    "gather": lambda y, a: y[GROUP] * np.bincount(GROUP, y)[GROUP],
    "joins": lambda y, a: np.concatenate([y[30:] * a, [a, 2.0], np.hstack([y[:20], RESPONSE[:8]])]),
    "padding": lambda y, a: (
        np.pad(y[3:-3], 3, "edge") + np.pad(y[4:], (1, 3)) * np.append(y[1:], a)
    ),
    "reshapes": lambda y, a: (y.reshape(6, 7).T * y[:6]).flatten() + np.tile(y[:21], 2),
    "by rows": lambda y, a: (
        np.repeat(y.reshape(2, 21).mean(axis=0), 2) * np.vstack([y, y * y]).max(0)
    ),
    "outer": lambda y, a: np.outer(y, np.cos(a * X)).sum(axis=1) + np.subtract.outer(y, y)[4],
    "matrix": lambda y, a: MATRIX @ y + (y @ MATRIX) * y.dot(y) + np.einsum("ij,j->i", MATRIX, y),
    "two matrices": lambda y, a: (np.cos(MATRIX * a) @ (MATRIX * y)).diagonal(),
    "cumsum": lambda y, a: np.cumsum(y) * np.diff(y, prepend=0) + np.gradient(y, X),
    "trapezoid": lambda y, a: y / np.trapezoid(y, a * X) + np.add.reduceat(y, [0, 5, 30])[GROUP],
    "convolve": lambda y, a: np.convolve(y, RESPONSE)[:42] + np.convolve(y, y[:6], "same"),
    "fourier": lambda y, a: np.fft.ifft(np.fft.fft(y) * np.fft.fft(RESPONSE)).real,
    "real fourier": lambda y, a: np.fft.irfft(np.fft.rfft(y) * np.exp(-1j * a * np.arange(22))),
    "interp by argument": lambda y, a: np.interp(
        2 * a * X - 3, GRID, np.sin(GRID), left=3, right=4
    ),
    "interp by grid": lambda y, a: np.interp(X, GRID * a, np.sin(GRID)),
    "interp by values": lambda y, a: np.interp(X * 1.1, X, y) + np.interp(X - a, X, y),
    "constant mask": lambda y, a: y - y[X > 3].mean(),
    "complex": lambda y, a: np.hstack([(z := 1 / (1 + 1j * y))[::2].real, (z / z.sum()).imag[:21]]),
}
MODELS = {
    **{name: lambda x, a, b, f=f: f(decay(x, a, b), a) for name, f in OF_A_COLUMN.items()},
    **{model.__name__: model for model in (writes_parts, solves, fits_inside, image)},
}


@pytest.mark.parametrize("name", MODELS)
def test_values_and_derivatives(name):
    assert_traced(MODELS[name], X, POINTS)


def random_expression(random, steps=5):
    """A function of an array of 60 elements, through random shapes."""

    def step():
        kind, pick, keep = random.integers(9), random.random(), bool(random.integers(2))

        def apply(y, first):
            axis = int(pick * y.ndim)
            return [
                lambda: np.sin(y) * np.cos(y.mean(axis, keepdims=True)),
                lambda: y.reshape(-1, 2 if y.size % 2 == 0 else 1).T,
                lambda: np.concatenate([y, np.flip(y, axis) * first], axis),
                lambda: y.take(np.arange(5) * 7 % y.shape[axis], axis),
                lambda: np.cumsum(y, axis) / 4,
                lambda: y[..., None] * np.linspace(0.5, 1, 35 if keep and y.size < 99 else 2),
                lambda: np.tanh(y.sum(axis, keepdims=keep or y.ndim == 1)),
                lambda: np.stack([y, y * y / 3], axis)[..., :: 1 + keep],
                lambda: np.moveaxis(y, axis, 0)[y.shape[axis] // 3 :] - y.max(),
            ][kind]()

        return apply

    chosen = [step() for _ in range(steps)]

    def function(y):
        first = y[0]
        for each in chosen:
            y = each(y, first)
        return np.resize(np.arange(y.size), 60), y.ravel()

    return lambda y: (found := function(y))[1][found[0]]


@pytest.mark.parametrize("seed", range(25))
def test_random_expressions(seed):
    function = random_expression(np.random.default_rng(seed))
    assert_traced(lambda x, a, b: function(decay(x, a, b)), np.linspace(0.1, 3, 60), POINTS[:1])


LINEAR = {
    "gather and window": lambda v: v[GROUP * 7] + v[5:47],
    "join": lambda v: np.concatenate([v[50:], [v[3], v[4]], v[:30]]),
    "segment sum": lambda v: np.bincount(GROUP, v[:42])[GROUP] + v.sum(),
    "matrix": lambda v: MATRIX @ v[:42] + v[18:] @ MATRIX,
    "cumsum": lambda v: np.cumsum(v.reshape(1, 60), 1)[0, 18:],
    "convolution": lambda v: (
        np.convolve(v, RESPONSE[:19], "valid") + np.convolve(RESPONSE[:8], v[:42], "same")
    ),
    "by its matrix": lambda v: np.gradient(v[:42], X) + np.fft.fft(v).imag[:42],
    "interpolation": lambda v: np.interp(X, np.linspace(0, 5, 60), v),
}


@pytest.mark.parametrize("name", LINEAR)
def test_each_linear_operator_against_its_transpose(name):
    """The gradient of <A u, w> by u is A'w, so its product with u is <A u, w> again."""
    graph, u, w = Graph(), *np.random.default_rng(1).normal(size=(2, 60))
    vector = graph.vector(0, graph.new_axis(60))
    (node,) = trace_vector(graph, lambda v: LINEAR[name](v) @ w[:42], u, vector)
    algebra = Algebra(graph)
    transposed = bind_nodes(
        [adjoints.gradient(algebra, algebra.adopt(node), algebra.adopt(vector))]
    )
    expected = [LINEAR[name](unit) @ w[:42] for unit in np.eye(60)]
    np.testing.assert_allclose(transposed.at(u), expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(8))
def test_reverse_mode_and_the_sparse_jacobian_of_random_expressions(seed):
    function = random_expression(np.random.default_rng(100 + seed), 3)
    point, graph = np.random.default_rng(seed).normal(size=60), Graph()
    expected = differences(function, point, 1e-4)
    vector = graph.vector(0, graph.new_axis(60))
    (node,) = trace_vector(graph, lambda v: function(v) @ point, point, vector)
    algebra = Algebra(graph)
    gradient = bind_nodes([adjoints.gradient(algebra, algebra.adopt(node), algebra.adopt(vector))])
    np.testing.assert_allclose(gradient.at(point), expected @ point, atol=1e-8)

    node = in_any_style(lambda x, *p: function(np.sin(np.array(p))), np.arange(60), point)
    if suits(node.graph, [node.index]):  # it does not where a maximum moves
        expected = differences(lambda p: function(np.sin(p)), point, 1e-4)
        np.testing.assert_allclose(
            SparseJacobian([node], 60)(point).T.toarray(), expected, atol=1e-8
        )
