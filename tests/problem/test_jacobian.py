"""The gradient of an ill-conditioned fit needs more than double precision, on any processor."""

from fractions import Fraction

import numpy as np
import pytest

import talweg as tw
from talweg.problem.jacobian import _precise_products


@pytest.mark.parametrize(("count", "decades"), [(7, 0), (300, 0), (300, 100), (9000, 3)])
def test_products_that_cancel_keep_their_digits(count, decades):
    random = np.random.default_rng(count)
    columns, residuals = random.normal(size=(3, count)), random.normal(size=count)
    residuals -= np.linalg.lstsq(columns.T, residuals)[0] @ columns
    scales = 10 ** random.uniform(-decades, decades, count)
    columns = np.c_[columns * scales * [[1e-30], [1], [1e30]], np.full(3, 1e150)]
    residuals = np.r_[residuals / scales, 0.0]
    exact = [
        float(sum(Fraction(a) * Fraction(b) for a, b in zip(row, residuals, strict=True)))
        for row in columns
    ]
    assert _precise_products(columns, residuals) == pytest.approx(exact, rel=1e-3, abs=0)
    assert columns @ residuals != pytest.approx(exact, rel=1e-3, abs=0)


def test_a_long_sum_has_its_linear_solution_and_its_parts_share_their_code():
    random = np.random.default_rng(3)
    xs = [random.uniform(0, 1, 3 + j % 5) for j in range(60)]
    ys = [random.normal(j + 2 * x) for j, x in enumerate(xs)]
    costs = [tw.LeastSquares(f"a{j} + b*x", xs[j], ys[j], 1.0) for j in range(60)]
    names = [*(f"a{j}" for j in range(60)), "b"]
    result = tw.fit(sum(costs[1:], costs[0]), dict.fromkeys(names, 1.0))
    design = np.column_stack([np.eye(60).repeat([*map(len, xs)], axis=0), np.concatenate(xs)])
    expected = np.linalg.lstsq(design, np.concatenate(ys))[0]
    assert [result.values[name] for name in names] == pytest.approx(expected)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    assert [result.errors[name] for name in names] == pytest.approx(errors)
    blocks = result.estimate.problem.form("blocks")
    assert blocks.size == np.count_nonzero(design)
    assert blocks.kernel.text.count("define void @loop") <= 2
