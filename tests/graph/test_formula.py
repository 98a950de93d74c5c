import math
import pickle

import numpy as np
import pytest
from graph.running import compiled, traced
from scipy import special

from talweg.errors import InputError
from talweg.graph.formula import DEEPEST, LONGEST, LONGEST_CHAIN, parse

X = np.array([0.25, 1.5, 3.0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*exp(-x/2) + 1.5e-1", 2 * np.exp(-X / 2) + 0.15),
        ("-x^a^3 + a**-1", -(X**8) + 0.5),
        (" sin(pi*x)\n/ π ", np.sin(math.pi * X) / math.pi),
        (
            "ln(x) + abs(-a) + max(x, a) + atan2(a, x)",
            np.log(X) + 2 + np.maximum(X, 2) + np.arctan2(2, X),
        ),
        ("where(x > a, 1, x % 1) + clip(x, 1, a)", [1.25, 2.0, 3.0]),
        ("(x > 1) + (x > a) - ((x > 1) & (x < a))", [0, 0, 2]),
        ("reciprocal((x < a) + 1) + fmod(-x, a)", [0.25, -1.0, 0.0]),
        ("-((x < 1) | (x > a))", [-1, 0, -1]),
        ("voigt_profile(x, a, 1) + erfcx(x)", special.voigt_profile(X, 2, 1) + special.erfcx(X)),
        ("lgamma(a*x) + digamma(x)", special.gammaln(2 * X) + special.psi(X)),
        ("i0(a*x) + j1(x) + expit(x)", special.i0(2 * X) + special.j1(X) + special.expit(X)),
    ],
)
def test_a_formula_computes_alike_on_arrays_and_in_a_kernel(text, expected):
    formula = pickle.loads(pickle.dumps(parse(text)))

    def model(x, a):
        return formula({"x": x, "a": a})

    np.testing.assert_allclose(model(X, 2.0), expected, rtol=1e-14)
    np.testing.assert_allclose(compiled(model, X, [2.0]), expected, rtol=1e-14)


def test_every_other_name_is_a_parameter_in_order_of_appearance():
    formula = parse("lambda*gamma(gamma) + λ*e - E/I + µ*pi + if + x_1")
    assert formula.names == ("lambda", "gamma", "λ", "e", "E", "I", "µ", "if", "x_1")


def test_extra_functions_and_their_bare_arguments():
    formula = parse("line(x, 2*a) + 1", {"line": lambda x, slope: slope * x})
    assert formula({"x": 3.0, "a": 2.0}) == 13


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("a*", "missing or out of place"),
        ("2x", "character 2 .*operator is missing"),
        ("a+(b", "character 3 .*never closed"),
        ("a)", "never opened"),
        ("y = a*x", "right-hand side"),
        ("np.exp(x)", "not np.exp"),
        ("x²", r"x\^2"),
        ("epx(x)", "Did you mean 'exp'"),
        ("save(x)", "no function 'save'"),
        ("gaussian(x)", "no function 'gaussian'"),
        ("__import__('os')", "not arithmetic"),
        ("1,5*x", "Write 1.5"),
        ("exp(x, a)", "takes 1 argument, not 2"),
        ("exp(*a)", "not arithmetic"),
        ("exp(**a)", "not arithmetic"),
        ("0 < x < 1", r"\(a < x\) & \(x < b\)"),
        ("a[0]", "round brackets"),
        ("()", "comma"),
        ("a\0", "not arithmetic"),
    ],
)
def test_a_bad_formula_is_refused_with_its_place_and_mend(text, words):
    with pytest.raises(InputError, match=words):
        parse(text)


def test_formulas_at_the_limits_work():
    terms = parse(" + ".join(f"a{k}*exp(-x/tau{k})" for k in range(1000)))

    def model(x, *parameters):
        return terms(
            {"x": x, **dict(zip((n for n in terms.names if n != "x"), parameters, strict=True))}
        )

    np.testing.assert_allclose(model(X, *[2.0] * 2000), 2000 * np.exp(-X / 2), rtol=1e-12)
    assert traced(model, X, 2000) is not None
    longest = parse("+".join(["a"] * LONGEST_CHAIN))
    np.testing.assert_array_equal(compiled(lambda x, a: longest({"a": a}), X, [1.0]), LONGEST_CHAIN)
    assert parse("abs(" * DEEPEST + "a" + ")" * DEEPEST)({"a": -2.0}) == 2
    assert parse("a".ljust(LONGEST)).names == ("a",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("a".ljust(LONGEST + 1), "characters", id="length"),
        pytest.param("(" * (DEEPEST + 1) + "a" + ")" * (DEEPEST + 1), "nest", id="brackets"),
        pytest.param("a+" * (LONGEST_CHAIN + 1) + "a", "terms in a row", id="sum"),
        pytest.param("a+" * (LONGEST // 2 - 1) + "a", "terms in a row", id="longest sum"),
        pytest.param("a^" * 9000 + "a", "terms in a row", id="powers"),
        pytest.param("-" * 9000 + "a", "terms in a row", id="signs"),
    ],
)
def test_formulas_past_the_limits_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse(text)
