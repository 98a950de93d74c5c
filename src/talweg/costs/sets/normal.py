"""Standard normal numbers, eight at a time. NumPy's own take longer than the fit that follows."""

import math
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Graph, Node
from talweg.kernel.routine import bind

_THREADS = 1
"""The word of a frame that says how many threads its kernel may start."""


def standard_normal(random: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """By the transform of Box and Muller (Ann. Math. Statist. 29, 1958), which reaches 8.5."""
    count, graph = math.prod(shape), Graph()
    uniform = random.random((2, (count + 1) // 2))
    axis = graph.new_axis(uniform.shape[1])
    columns = [graph.column(row, axis) for row in uniform]

    def transform(algebra: Algebra) -> list[Node]:
        u, v = map(algebra.adopt, columns)
        radius: Any = np.sqrt(-2 * np.log(1 - u))
        angle = 2 * math.pi * v
        return [radius * np.cos(angle), radius * np.sin(angle)]

    routine = bind(graph, "normal", transform)
    routine.frame[_THREADS] = 1  # the cores are shared out among blocks of toys
    return routine.at(np.zeros(1))[:count].reshape(shape)
