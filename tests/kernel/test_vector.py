"""The inline functions, in units of the last place."""

import runpy
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from graph.running import compiled, row_on_columns
from scipy import special

from talweg.graph.operations import OPERATIONS, array_function
from talweg.kernel import vector
from talweg.kernel.vector import coefficients

EDGES = np.array([
    0, 5e-324, 1e-310, 2.3e-308, 1e-200, 1e-17, 0.5, 1, 1.5, 2, 3, 10, 26.6, 27, 171.5, 709.7,
    710.3, 745, 1023.9, 1074, 2.0**40, 1e17, 1e155, 1.79e308, np.inf, np.nan,
])  # fmt: skip
EDGES = np.concatenate([EDGES, -EDGES])

# NumPy's own error is about one unit, and is part of these.
AGAINST_NUMPY = {
    **dict.fromkeys(["exp", "exp2", "log", "log2", "log1p", "sin", "cos", "power", "hypot"], 2),
    **dict.fromkeys(["expm1", "log10", "tan", "arcsin", "arccos", "arctan", "arctan2"], 3),
    **dict.fromkeys(["sinh", "cosh", "arcsinh", "arccosh", "arctanh", "cbrt", "xlogy"], 3),
    **dict.fromkeys(["tanh", "logit", "erf"], 4),
    "remainder": 0,
}

# SciPy is less accurate than the kernel for these. Each has its exact form, range and limit.
AGAINST_MPMATH = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), -745, 40, 3),
    "gaussian": (lambda x: mp.exp(-x * x), -28, 28, 2),
    "erfc": (mp.erfc, -6, 28, 5),
    "erfcx": (lambda x: mp.erfc(x) * mp.exp(x * x), -26, 1e5, 5),
    "ndtr": (mp.ncdf, -39, 9, 5),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), -1e4, 39, 5),
    "gamma": (mp.gamma, -20, 171, 6),
    "gammaln": (lambda x: mp.loggamma(x).real, -2, 1e4, 5),
    "trigamma": (lambda x: mp.psi(1, x), -20, 100, 8),
    "tetragamma": (lambda x: mp.psi(2, x), 0, 100, 8),
    "pentagamma": (lambda x: mp.psi(3, x), -20, 100, 16),
    "i0": (lambda x: mp.besseli(0, x), -40, 700, 10),
    "i1": (lambda x: mp.besseli(1, x), -40, 700, 10),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), -40, 1e4, 10),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), -40, 1e4, 10),
}

# These cross zero away from the origin, and there only the absolute error is small.
ABSOLUTELY = {
    "psi": (mp.digamma, -20, 1e4, 10),
    "j0": (mp.j0, -30, 1e4, 5),
    "j1": (mp.j1, -30, 1e4, 5),
}


def spread_out(rng, count=4000):
    near_one = 1 + rng.normal(size=count) * 10 ** rng.uniform(-12, 0, count)
    sizes = [10 ** rng.uniform(-320, 308, count), 10 ** rng.uniform(-3, 3, count), near_one]
    return rng.permutation(np.concatenate(sizes) * rng.choice([-1, 1], 3 * count))


def assert_within(found, expected, units):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    found, expected = found[finite], expected[finite]
    assert (abs(found - expected) / np.spacing(abs(expected))).max() <= units
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_every_inline_function_is_tested_here():
    inline = {name for name in OPERATIONS if vector.find(name) and "voigt" not in name}
    assert inline <= {*AGAINST_NUMPY, *AGAINST_MPMATH, *ABSOLUTELY}


@pytest.mark.parametrize("name", AGAINST_NUMPY)
def test_over_the_whole_range(name):
    rng, grids = np.random.default_rng(1), np.meshgrid(*[EDGES] * len(OPERATIONS[name].partials))
    columns = [np.concatenate([grid.ravel(), spread_out(rng)]) for grid in grids]
    with np.errstate(all="ignore"):
        expected = array_function(name)(*columns)
    assert_within(row_on_columns(name, *columns), expected, AGAINST_NUMPY[name])


@pytest.mark.parametrize("name", AGAINST_MPMATH | ABSOLUTELY)
def test_special_functions(name):
    exact, low, high, units = (AGAINST_MPMATH | ABSOLUTELY)[name]
    rng = np.random.default_rng(2)
    x = np.concatenate([rng.uniform(max(low, -r), min(high, r), 50) for r in (1e-5, 3, 20, 1e5)])
    with mp.workdps(30):
        expected = np.array([float(exact(mp.mpf(value))) for value in x])
    unit = np.spacing(np.maximum(abs(expected), name in ABSOLUTELY))
    assert (abs(row_on_columns(name, x) - expected) / unit).max() <= units
    edges = np.array([0.0, -1.0, -2.0, 1.0, 2.0, 1e300, np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = array_function(name)(edges)
    np.testing.assert_allclose(row_on_columns(name, edges), expected, rtol=1e-14, atol=1e-100)


def test_powers_that_magnify_the_error_of_a_logarithm():
    rng = np.random.default_rng(3)
    base = np.concatenate([10 ** rng.uniform(-300, 300, 5000), rng.uniform(0.5, 2, 5000)])
    exponent = rng.uniform(-744, 709, len(base)) / np.log(base)
    assert_within(row_on_columns("power", base, exponent), base**exponent, 2)


def test_sines_near_their_zeros():
    x = np.pi / 2 * np.rint(np.geomspace(1, 1e13, 2000))
    assert_within(row_on_columns("sin", x), np.sin(x), 2)
    assert_within(row_on_columns("cos", x), np.cos(x), 2)


def test_whole_logarithms_are_exact():
    whole = np.arange(-22, 23)
    np.testing.assert_array_equal(row_on_columns("log10", [float(f"1e{k}") for k in whole]), whole)
    np.testing.assert_array_equal(row_on_columns("log2", 2.0**whole), whole)


def test_only_an_exponential_in_a_sum_loses_its_far_tail():
    x = np.concatenate([np.linspace(-750, 712, 3000), EDGES])
    with np.errstate(all="ignore"):
        exact = np.exp(x)
        logarithm = np.log(exact)
    expected = np.where(x < -691, 0.0, exact)
    assert_within(compiled(lambda x, a: np.exp(x) + a, x, [0.0]), expected, 2)
    assert_within(compiled(lambda x, a: a * np.exp(x), x, [1.0]), exact, 2)
    both = compiled(lambda x, a: np.log(a * np.exp(x)) + 0 * (np.exp(x) + a < 0), x, [1.0])
    np.testing.assert_allclose(both, logarithm, rtol=1e-3, atol=1e-15)


def voigt(x, sigma, gamma):
    return special.voigt_profile(x, sigma, gamma)


@pytest.mark.parametrize(
    "widths",
    [(1, 1), (1, 0), (0, 1), (1, 1e-5), (1, 1e-12), (0.3, 7), (1, 9), (1, -0.5), (-1, 2), (0, 0)],
)
@pytest.mark.parametrize("unit", [1, 1e-30])
def test_the_voigt_profile_from_its_centre_to_infinity(widths, unit):
    x = unit * np.concatenate([np.linspace(-36, 36, 721), np.geomspace(40, 1e100), [np.inf]])
    widths = unit * np.array(widths, dtype=float)
    # Rounding x / sigma changes a Gaussian at 36 sigma by 36^2 times as much.
    np.testing.assert_allclose(compiled(voigt, x, widths), voigt(x, *widths), rtol=1e-12)


@pytest.mark.parametrize("widths", [(1.0, 0.3), (1.0, 0.0), (1e-9, 1.0), (0.2, 3.0)])
def test_the_derivatives_of_the_voigt_profile_hold_in_the_wings(widths):
    def exact(x, sigma, gamma):
        z = (x + 1j * gamma) / (sigma * mp.sqrt(2))
        return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))

    x = [0.3, 3.0, 11.0, 12.0, 1e4]
    _, first, second = compiled(lambda x, m, *w: voigt(x + m, *w), x, [0.0, *widths], 2)
    found = {(1, 0, 0): first[0], (0, 1, 0): first[1], (0, 0, 1): first[2]}
    found |= {(0, 2, 0): second[1, 1], (0, 1, 1): second[1, 2], (1, 0, 1): second[0, 2]}
    for orders, values in found.items():
        with mp.workdps(50):
            expected = [float(mp.diff(exact, (at, *widths), orders)) for at in x]
        assert values == pytest.approx(expected, rel=1e-9, abs=1e-60)


def test_the_coefficients_are_those_that_the_script_derives():
    script = Path(__file__).parents[2] / "tools" / "derive_coefficients.py"
    with mp.workdps(mp.mp.dps):
        derived = runpy.run_path(str(script))["module"]()
    assert Path(coefficients.__file__).read_text(encoding="utf-8") == derived + "\n"
