"""Check a fit against a cost that is written independently, by one Newton step from its end."""

import numpy as np
from cases import assert_fit, errors_of, values_of


def assert_minimum_of(cost, result, precision):
    """The cost has its minimum there, and a curvature that gives those errors."""
    values, scales = values_of(result), 1e-3 * errors_of(result)
    steps = np.diag(scales)
    slopes = np.array([cost(values + a) - cost(values - a) for a in steps]) / 2
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * cost(values + s * a + t * b) for s, t in corners) / 4 for a in steps]
        for b in steps
    ]
    inverse = np.linalg.inv(hessian)
    errors = scales * np.sqrt(2 * inverse.diagonal())
    assert_fit(result, values - scales * (inverse @ slopes), errors, precision, precision)
