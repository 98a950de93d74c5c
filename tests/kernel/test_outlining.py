"""A long kernel is cut into short functions, which give the same bits from a small stack."""

import subprocess
import sys

import numpy as np
import pytest
from graph.running import traced
from scipy import special

from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.kernel import outlining
from talweg.kernel.routine import BoundKernel, Kernel

POINT = np.array([0.8, 1.7])


def with_branches(x, a, b):
    return np.where(x > b, np.sin(a * x) % b, special.k0(a * x)) + special.gammaln(b) * x**a


def outputs_of(length, sums):
    """Scalars and columns from every kind of code that a kernel holds."""
    x = np.linspace(0.2, 6, length)
    node = traced(with_branches, x, 2)
    factor = node.graph.block(np.asfortranarray(np.tri(8) + np.eye(8)))
    offsets, bins = node.graph.block(np.arange(9) * 8), node.graph.new_axis(8)
    graph = Algebra(node.graph)
    node = graph.adopt(node)
    slope = Derivatives(graph).of(node, graph.parameter(0))
    binned = graph.mapped("bin_totals", slope, graph.adopt(offsets), 1, bins)
    white = graph.mapped("whiten", binned, graph.adopt(factor), bins, bins)
    totals = [graph.total(node * (slope + k), 1) for k in range(sums)]
    return graph, [node, *totals, white, graph.largest(slope)]


@pytest.mark.parametrize(("length", "sums", "piece"), [(67, 3, 7), (5000, 45, 60)])
def test_the_pieces_give_the_bits_of_the_whole(monkeypatch, length, sums, piece):
    graph, outputs = outputs_of(length, sums)
    whole = Kernel(graph, outputs)
    monkeypatch.setattr(outlining, "_LONGEST", 0)
    monkeypatch.setattr(outlining, "_PIECE", piece)
    cut = Kernel(graph, outputs)
    assert cut.text.count("define") > whole.text.count("define") + 10
    found, expected = (BoundKernel(kernel, graph).at(POINT) for kernel in (cut, whole))
    np.testing.assert_array_equal(found, expected)
    rows = with_branches(np.linspace(0.2, 6, length), *POINT)
    np.testing.assert_allclose(found[:length], rows, rtol=1e-13, atol=1e-15)


ON_A_SMALL_STACK = """
import threading
import numpy as np
from talweg.graph.nodes import Graph
from talweg.kernel import machine
from talweg.kernel.routine import bind_nodes

machine._MOST_LINES_TO_POLISH = 0  # the quick register allocator needs the most stack
graph, x = Graph(), np.linspace(1, 2, 11)
column = graph.column(x, graph.new_axis(11))
terms = [graph.parameter(0) / (column + k) for k in range(1, 2200)]
routine = bind_nodes([sum(terms) + sum(terms[::-1])])
found = []
threading.stack_size(2**17)
thread = threading.Thread(target=lambda: found.append(routine.at(np.array([0.5]))))
thread.start()
thread.join()
np.testing.assert_allclose(found[0], sum(1 / (x + k) for k in range(1, 2200)), rtol=1e-13)
"""


def test_thousands_of_live_values_fit_a_stack_of_128_kib():
    assert subprocess.run([sys.executable, "-c", ON_A_SMALL_STACK], timeout=120).returncode == 0
