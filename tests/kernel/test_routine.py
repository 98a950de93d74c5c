"""The cache of kernels, sums and maps, and threads."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph.running import compiled, traced

from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph
from talweg.kernel import routine
from talweg.kernel.routine import MOST_KERNELS, bind, bind_nodes

POINT = np.array([1.3, 0.4])


def squares(length, scale=0.3):
    x = np.random.default_rng(length).uniform(0, 5, length)
    node = traced(lambda x, a, b: a * np.exp(-b * x) - scale * np.cos(x), x, 2)
    return bind_nodes([node.graph.total(node * node, 1)], 2, 2)


def test_new_data_lengths_and_constants_share_a_kernel_and_give_new_answers():
    first = squares(5)
    for length, scale in [(1, 0.3), (6, -2.0), (50_000, 0.0), (5, 7)]:
        bound, x = squares(length, scale), np.random.default_rng(length).uniform(0, 5, length)
        assert bound.kernel is first.kernel
        expected = np.sum((1.3 * np.exp(-0.4 * x) - scale * np.cos(x)) ** 2)
        assert bound.at(POINT)[0] == pytest.approx(expected, rel=1e-13)


def test_the_cache_is_bounded_and_a_dropped_kernel_lives_while_it_is_used(monkeypatch):
    held = squares(5)
    before = held.at(POINT)
    monkeypatch.setattr(routine, "Kernel", lambda graph, outputs: held.kernel)
    for key in range(MOST_KERNELS):
        bind(held.graph, ("filler", key), lambda graph: [])
    monkeypatch.undo()
    assert squares(5).kernel is not held.kernel
    np.testing.assert_array_equal(held.at(POINT), before)


@pytest.mark.parametrize("length", [40_000, 300_001])
def test_the_bits_do_not_depend_on_the_number_of_threads(monkeypatch, length):
    answers = set()
    for threads in "123":
        monkeypatch.setenv("TALWEG_THREADS", threads)
        answers.add(squares(length).at(POINT).tobytes())
    assert len(answers) == 1


@pytest.mark.parametrize("setting", ["0", "two"])
def test_a_bad_number_of_threads_is_named(monkeypatch, setting):
    monkeypatch.setenv("TALWEG_THREADS", setting)
    with pytest.raises(InputError, match="TALWEG_THREADS"):
        squares(40_000)


def test_python_threads_compile_and_run_at_once():
    x = np.linspace(0, 1, 50)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(
            lambda k: compiled(lambda x, a: (a + x) ** (k % 4 + 3), x, [2.0]), range(8)
        )
    for k, values in enumerate(found):
        np.testing.assert_allclose(values, (2 + x) ** (k % 4 + 3), rtol=1e-14)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_old_kernels_and_compiles_new_ones(monkeypatch):
    monkeypatch.setenv("TALWEG_THREADS", "2")
    bound = squares(100_000)
    expected = bound.at(POINT)

    def child():
        np.testing.assert_array_equal(bound.at(POINT), expected)
        np.testing.assert_array_equal(compiled(lambda x, a: x - a - a - a, [7.0], [2.0]), 1.0)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("length", [1, 9, 5000])
@pytest.mark.parametrize("count", [3, 50])
def test_sums_in_registers_and_in_memory(length, count):
    graph, values = Graph(), np.random.default_rng(4).uniform(1, 2, length)
    x = graph.column(values, graph.new_axis(length))
    found = bind_nodes([graph.total(1 / (x + k), 1) for k in range(count)]).at(POINT)
    np.testing.assert_allclose(found, [np.sum(1 / (values + k)) for k in range(count)], rtol=1e-14)


@pytest.mark.parametrize("value", [0.0, 1e-280, np.inf, np.nan])
def test_a_sum_keeps_the_value_of_its_one_term(value):
    graph = Graph()
    x = graph.column(np.array([0.0] * 10 + [value]), graph.new_axis(11))
    np.testing.assert_array_equal(bind_nodes([graph.total(x, 1)]).at(POINT), value)


def with_parameters(length):
    graph, values = Graph(), np.random.default_rng(5).uniform(0, 3, length)
    x = graph.column(values, graph.new_axis(length))
    return graph, values, x, graph.parameter(0), graph.parameter(1)


def check(node, plain):
    """The kernel and the evaluator against NumPy, whose derivatives come by a complex step."""
    found = bind_nodes([node], 1, 2).at(POINT).reshape(3, -1)
    slopes = [plain(*POINT + 1e-30j * step).imag * 1e30 for step in np.eye(2)]
    expected = np.reshape([plain(*POINT), *slopes], (3, -1))
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(
        evaluate(node.graph, [node.index], POINT)[0], expected[0], rtol=1e-11
    )


@pytest.mark.parametrize("length", [1, 13, 9000])
def test_a_sum_that_waits_for_a_sum_over_another_axis(length):
    graph, values, x, a, b = with_parameters(length)
    grid = np.linspace(0, 3, 20)
    nodes = graph.column(grid, graph.new_axis(20))
    area = graph.total(a + np.exp(-b * nodes), nodes.axis)
    cost = graph.total(np.log((a + np.exp(-b * x)) / area), x.axis) + graph.total(a, x.axis)

    def plain(a, b):
        return np.sum(np.log((a + np.exp(-b * values)) / np.sum(a + np.exp(-b * grid))) + a)

    check(cost, plain)


@pytest.mark.parametrize("length", [1, 13, 9000])
def test_a_shift_by_the_largest_row_cancels(length):
    graph, values, x, a, b = with_parameters(length)
    shift = graph.largest(-a - b * x)
    assert bind_nodes([shift, graph.total(x, 1)]).at(POINT) == pytest.approx(
        [-1.3 - 0.4 * values.min(), values.sum()], rel=1e-14
    )
    cost = shift + np.log(graph.total(np.exp(-a - b * x - shift), x.axis))
    check(cost, lambda a, b: np.log(np.sum(np.exp(-a - b * values))))


@pytest.mark.parametrize("length", [1, 13])
def test_whitening(length):
    graph, values, x, a, b = with_parameters(length)
    factor = np.asfortranarray(np.linalg.cholesky(np.eye(length) + np.outer(values, values)))
    white = graph.mapped("whiten", a + np.sin(b * x), graph.block(factor), x.axis, x.axis)
    check(white, lambda a, b: np.linalg.solve(factor, a + np.sin(b * values)))


def test_totals_of_bins():
    graph, values, x, a, b = with_parameters(48)
    offsets = np.array([0, 8, 32, 48])
    bins = graph.mapped("bin_totals", a + np.sin(b * x), graph.block(offsets), 1, graph.new_axis(3))

    def plain(a, b):
        return np.array([part.sum() for part in np.split(a + np.sin(b * values), [8, 32])])

    check(bins, plain)
    check(graph.total(np.log(bins), bins.axis), lambda a, b: np.log(plain(a, b)).sum())


def test_an_opaque_column_supplies_its_own_derivatives():
    graph, values, x, a, b = with_parameters(11)

    class Decay:
        def derivative(self, point, order):
            return (-values) ** len(order) * np.exp(-point[0] * values)

        def derivatives(self, point, orders):
            return [self.derivative(point, order) for order in orders]

    column = graph.opaque(Decay(), [a * b], x.axis)
    check(graph.total(a * column, 1), lambda a, b: np.sum(a * np.exp(-a * b * values)))


def test_a_division_that_feeds_a_step_is_exact():
    x = np.arange(200.0) * 49
    np.testing.assert_array_equal(compiled(lambda x, a: np.floor(x / a), x, [49.0]), x / 49)
