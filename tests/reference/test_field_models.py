"""Models in the manner of public code are traced as they are written."""

import runpy

import numpy as np

import talweg as tw
from talweg.models.scope import Scope


def test_all_are_traced_but_those_with_an_inner_fit(reference_data):
    opaque = []
    for entry in runpy.run_path(str(reference_data / "field_models.py"))["MODELS"]:
        with np.errstate(invalid="ignore"):
            curve = entry.function(entry.x, *entry.truth.values())
        y = curve if np.ndim(curve) else np.full(len(entry.x), curve)
        cost = tw.LeastSquares(entry.function, entry.x, y).with_names(list(entry.truth))
        scope = Scope(tuple(entry.truth), {}, entry.truth)
        (expected,) = scope.evaluate([cost.express(scope).expected], entry.truth)
        np.testing.assert_allclose(expected + 0 * y, y, atol=1e-6 * abs(y).max())
        opaque += scope.opaque
    assert opaque == ["relaxation_modes"]
