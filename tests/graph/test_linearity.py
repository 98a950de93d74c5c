import numpy as np
import pytest
from graph.running import traced

from talweg.graph.linearity import linear_parameters


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        (lambda x, a, b, c: a + b * x - c * np.sin(x) / 3, (0, 1, 2)),
        (lambda x, a, b, c: np.polyval([a, b, c], x), (0, 1, 2)),
        (lambda x, a, b, c: a * np.exp(-x / b) + c, (0, 2)),
        (lambda x, a, b, c: a * b * x + c, (0, 2)),
        (lambda x, a, b, c: a * (b + c * x), (1, 2)),
        (lambda x, a, b, c: (a + b * x) / (1 + c * x), (0, 1)),
        (lambda x, a, b, c: np.where(x > a, b, c * x), (1, 2)),
        (lambda x, a, b, c: a * a + abs(b) + x / c, ()),
        (lambda x, a, b, c: np.maximum(a * x, 0) + b**1 + c**2, (1,)),
        (lambda x, a, b, c: np.floor(a) + b % 2 + (x > c), ()),
    ],
)
def test_linear_parameters(model, linear):
    node = traced(model, [1.0, 2.0], 3)
    assert linear_parameters(node.graph, [node.index], 3) == linear


def test_parameters_past_the_count_are_constants():
    node = traced(lambda x, a, b: a * np.exp(b * x) * b, [1.0, 2.0], 2)
    assert linear_parameters(node.graph, [node.index], 1) == (0,)
