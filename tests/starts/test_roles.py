"""The roles that probing finds, against dimensional analysis of the formula."""

import numpy as np
import pytest
from formulas import as_function

import talweg as tw
from talweg.problem.setup import read_setup
from talweg.starts.budget import Budget
from talweg.starts.candidates import Candidates
from talweg.starts.surrogate import surrogate_problem

X = np.linspace(1, 10, 50)


def roles_of(model, x=X):
    setup = read_setup(tw.LeastSquares(model, x, np.sin(X), 0.1), None, None, None, None)
    with np.errstate(all="ignore"):
        found = Candidates(setup, surrogate_problem(setup), Budget(0.0))
    return {setup.free[j]: role for j, role in found.roles.items()}


@pytest.mark.parametrize("opaque", [False, True], ids=["traced", "opaque"])
@pytest.mark.parametrize(
    ("formula", "linear", "expected"),
    [
        ("a*exp(-(x - m)^2/v) + c", "ac", {"m": ("position", 1, 0), "v": ("scale", 2, 0)}),
        ("a*log(x + d)", "a", {"d": ("position", -1, 0)}),
        ("a*sin(x/T + p)", "a", {"T": ("wave", 1, 0), "p": ("phase", 0, 0)}),
        ("a*cos(w*x + q*x^2)", "a", {"w": ("wave", -1, 0), "q": ("wave", -2, 0)}),
        ("c + 1/(1/R + C*x)", "c", {"R": ("scale", 0, 1), "C": ("scale", -1, -1)}),
        ("a*exp(-k*x) + 0*idle^2", "a", {"k": ("scale", -1, 0)}),
    ],
)
def test_kinds_and_powers_of_x_and_y(formula, linear, expected, opaque):
    names = [*linear, *expected, *["idle"] * ("idle" in formula)]
    roles = roles_of(as_function(formula, names, opaque))
    assert {n: (r.kind, r.power, r.power_of_y) for n, r in roles.items()} == expected


def test_a_unit_cancels_the_constants_beside_a_parameter():
    roles = roles_of("a*exp(-E/(1.38e-23*x))*sin(2*pi*f*x*1e-9 + p*pi/180)")
    units = {"E": 1.38e-23, "f": 1e9 / (2 * np.pi), "p": 180 / np.pi}
    assert {name: role.unit for name, role in roles.items()} == pytest.approx(units, 1e-9, 0)
    assert roles["f"].frequency(1e9) == pytest.approx(2 * np.pi)
