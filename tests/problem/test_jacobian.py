"""The gradient of an ill-conditioned fit needs more than double precision, on any processor."""

from fractions import Fraction

import numpy as np
import pytest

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
