"""Each distribution against SciPy's, inside its support, at its ends and beyond them."""

import numpy as np
import pytest
from graph.running import differences, in_any_style
from scipy import stats

from talweg.kernel.routine import bind_nodes
from talweg.models.library.laws import CONTINUOUS, DISCRETE

X = np.array([-13, -4.1, -1.2, -0.3, 0.4999, 0.5, 0.9, 1.6, 2.2, 2.5, 3.0, 4.4, 9.0, 40.0])
SHAPES = {
    "triang": [0.3],
    "truncnorm": [-0.7, 1.1],
    "crystalball": [0.8, 2.5],
    "genextreme": [0.2],
    "genpareto": [-0.3],
    "poisson": [2.7],
    "geom": [0.3],
    "nbinom": [3.5, 0.4],
}


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_values_and_derivatives(name):
    law, is_discrete = getattr(stats, name), name in DISCRETE
    shapes = SHAPES.get(name, [2.3, 1.6][: law.numargs])
    point = np.array([0.3] if name == "binom" else shapes if is_discrete else [*shapes, 0.5, 2.0])
    methods = ["pmf", "logpmf"] if is_discrete else ["pdf", "logpdf"]
    methods += ["cdf", "sf"] * bool((DISCRETE | CONTINUOUS)[name].cdf)
    x = np.tile(np.append(np.arange(-2, 11), 2.5) if is_discrete else X, len(methods))

    def model(x, *p):
        p = (9, *p) if name == "binom" else p
        first, *others = (part for part in np.split(x * 1, len(methods)))
        frozen = [
            getattr(law(*p), method)(at) for method, at in zip(methods[1:], others, strict=True)
        ]
        return np.concatenate([getattr(law, methods[0])(first, *p), *frozen])

    node = in_any_style(model, x, point)
    routine = bind_nodes([node], 1, len(point))
    with np.errstate(all="ignore"):
        value, *slopes = routine.at(point).reshape(-1, len(x))
        np.testing.assert_allclose(value, model(x, *point), rtol=1e-9, atol=1e-15)
        expected, coarse = (differences(lambda p: model(x, *p), point, h) for h in (1e-6, 2e-6))
        is_smooth = np.isclose(expected, coarse, 1e-6, 1e-8) & ~np.isin(
            x, [0.5, 2.5] * (not is_discrete)
        )
        np.testing.assert_allclose(np.array(slopes)[is_smooth], expected[is_smooth], 1e-5, 1e-7)
        assert is_smooth.mean() > 0.5
        invalid = -abs(point)
        assert np.isnan(routine.at(invalid)[: len(x)]).all()
        assert np.isnan(model(x, *invalid)).all()
