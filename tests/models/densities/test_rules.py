"""A quadrature rule knows when it no longer serves."""

import numpy as np

from talweg.models.densities.rules import Domain, FixedRule
from talweg.models.model import as_model


def test_a_narrow_peak_that_moves_between_the_nodes_is_noticed():
    model = as_model("1 + 1e4*exp(-((x - mu)/1e-4)^2)")
    domain = Domain(np.array([0.0, 10.0]), np.ones(1), np.linspace(0, 10, 17))
    rule = FixedRule.of(model, domain, None, {"mu": 3.0}, ())
    assert rule.holds({"mu": 3.0})
    assert not rule.holds({"mu": 6.123})
