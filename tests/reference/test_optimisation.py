"""The problems of Moré, Garbow and Hillstrom and of Hock and Schittkowski, and multimodal ones."""

import json

import numpy as np
import pytest
from optimize.landscapes import RATED, interpreted, opaque  # noqa: F401

import talweg as tw
from talweg.kernel import switch

# A condition number of 1e7 and more, or a singular Hessian, is too much for the gradient alone.
ILL_CONDITIONED = dict.fromkeys(
    ["powell_badly_scaled", "meyer", "powell_singular", "biggs_exp6"], "budget"
)
FAILURES_WITHOUT_CONSTRAINTS = {
    "auto": {},
    "newton": {},
    "bfgs": {},
    "lbfgs": {},
    "conjugate-gradient": {},
    "nelder-mead": {},
    # Box's function has a whole line of minima, which can be mistaken for an asymptote.
    "steepest-descent": ILL_CONDITIONED | {"box_3d": "asymptote"},
    **{method: ILL_CONDITIONED | {"brown_badly_scaled": "budget"} for method in RATED},
}
FAILURES_WITH_CONSTRAINTS = {
    "auto": {},
    "bfgs": {},
    "lbfgs": {},
    "conjugate-gradient": {"hs015": "360.38"},  # its other local minimum
}


@pytest.fixture(scope="module")
def problems(reference_data):
    return json.loads((reference_data / "optimisation.json").read_text())


def as_function(formula, n):
    body = eval(f"lambda {', '.join(f'x{i}' for i in range(n))}: {formula}", dict(vars(np)))
    return lambda x: body(*x)


def verdict(problem, method, form):
    """None if a listed minimum was reached, and otherwise the status or the value."""

    def function(formula):
        return form(as_function(formula, problem["n"]))

    rules = [tw.Equality(function(formula)) for formula in problem["equalities"]]
    rules += [tw.Inequality(function(formula)) for formula in problem["inequalities"]]
    objective = function(problem["objective"])
    try:
        found = tw.minimize(
            objective, problem["start"], bounds=problem["bounds"], constraints=rules, method=method
        )
    except tw.FitError as error:
        return error.result.status
    for rule in rules:
        value = rule.function(found.x)
        assert value > -1e-7 if isinstance(rule, tw.Inequality) else abs(value) < 1e-7
    listed = [problem["f_min"], *problem.get("other_local_minima", [])]
    reached = np.isclose(objective(found.x), listed, rtol=1e-5, atol=1e-12).any()
    if not reached and problem["x_min"]:  # in large units, eight digits of x leave f above that
        reached = np.allclose(found.x, problem["x_min"], rtol=1e-8, atol=0)
    return None if reached else f"{found.value:.5g}"


def failures(group, method, form=lambda function: function):
    verdicts = {name: verdict(problem, method, form) for name, problem in group.items()}
    return {name: outcome for name, outcome in verdicts.items() if outcome}


@pytest.mark.parametrize(("method", "known"), FAILURES_WITHOUT_CONSTRAINTS.items())
def test_more_garbow_hillstrom(problems, method, known):
    assert len(problems["mgh"]) == 18
    with switch.forced("compiled"):
        assert failures(problems["mgh"], method).items() <= known.items()


@pytest.mark.parametrize(("method", "known"), FAILURES_WITH_CONSTRAINTS.items())
def test_hock_schittkowski(problems, method, known):
    assert len(problems["hock_schittkowski"]) == 24
    assert failures(problems["hock_schittkowski"], method) == known


@pytest.mark.parametrize("group", ["mgh", "hock_schittkowski"])
def test_the_default_with_differences(problems, group):
    assert failures(problems[group], "auto", opaque) == {}


def reaches_the_lowest(problem, method, seed, shift=0.0):
    function = as_function(problem["objective"], problem["n"])
    with switch.forced("compiled"):
        found = tw.minimize(
            lambda x: function(x - shift), bounds=problem["bounds"], method=method, seed=seed
        )
    return found.value < problem["check"]["f"] + 1e-4


def test_annealing(problems):
    """The search begins at the centre of the box, so a minimum that lies there is moved."""
    assert len(problems["multimodal"]) == 12
    generator, shares = np.random.default_rng(1), {}
    for name, problem in problems["multimodal"].items():
        reach = 0.35 * np.ptp(problem["bounds"], axis=1) * (not np.any(problem["x_min"]))
        shifts = generator.uniform(-reach, reach, (10, problem["n"]))
        hits = [reaches_the_lowest(problem, "annealing", *run) for run in enumerate(shifts)]
        shares[name] = np.mean(hits)
    assert min(shares.values()) >= 0.9, shares


@pytest.mark.parametrize("method", ["grid", "multistart"])
def test_other_global_methods_in_two_dimensions(problems, method):
    planar = {name: item for name, item in problems["multimodal"].items() if item["n"] == 2}
    assert [name for name, item in planar.items() if not reaches_the_lowest(item, method, 1)] == []
