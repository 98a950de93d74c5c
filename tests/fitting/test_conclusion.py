import numpy as np
import pytest

import talweg as tw

SHAPES = {"s": tw.shapes.gauss, "b": tw.shapes.uniform}
FIXED = {"mu": 2.0, "sigma": 0.05}
EVENTS = np.array([0.1, 0.4, 0.9, 1.3, 2.7, 3.1, 3.3, 3.6, 3.9])


@pytest.mark.parametrize("weight", [1.0, 0.01, 30.0])
@pytest.mark.parametrize("is_binned", [False, True])
def test_equal_weights_scale_the_errors_even_of_a_yield_without_events(weight, is_binned):
    counts, edges = np.histogram(EVENTS, 16, (0, 4))
    if is_binned:
        plain = tw.Binned(SHAPES, counts, edges)
        weighted = tw.Binned(SHAPES, weight * counts, edges, variances=weight**2 * counts)
    else:
        plain = tw.Unbinned(SHAPES, EVENTS, (0, 4))
        weighted = tw.Unbinned(SHAPES, EVENTS, (0, 4), weights=np.full(len(EVENTS), weight))
    expected, found = (tw.fit(cost, fixed=FIXED) for cost in (plain, weighted))
    assert found.values["s"] == 0
    assert found.errors["s"] == pytest.approx(weight * expected.errors["s"], rel=0.02)
    assert found.errors["b"] == pytest.approx(weight * len(EVENTS) ** 0.5, rel=0.02)


def test_constraints_that_repeat_each_other_count_once():
    x = np.linspace(-1, 1, 9)
    y = np.random.default_rng(3).normal(1 + 2 * x + x**2, 0.1)
    rules = [tw.Equality("a - c"), tw.Equality("3*c - 3*a")]
    result = tw.fit(tw.LeastSquares("a + b*x + c*x**2", x, y, 0.1), constraints=rules)
    design = np.column_stack([1 + x**2, x]) / 0.1
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert result.ndf == 7
    assert [result.errors[name] for name in "abc"] == pytest.approx(errors[[0, 1, 0]], rel=1e-9)
