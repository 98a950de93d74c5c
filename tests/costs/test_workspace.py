"""Workspaces against pyhf, and against the published likelihoods of ATLAS."""

import json
import pickle

import matplotlib
import numpy as np
import pyhf
import pytest
from scipy import optimize

import talweg as tw
from benchmarks.workspaces import generated
from talweg.problem.problem import Problem
from talweg.problem.setup import read_setup

PUBLISHED = "sbottom_A_1300_850_60", "sbottom_C_1000_650_60"


def peer(spec):
    """-2 ln L of pyhf as a function of values by name, and its model."""
    workspace = pyhf.Workspace(spec)
    model = workspace.model()
    data, names = workspace.data(model), model.config.par_names
    return lambda values: -2 * model.logpdf([values[name] for name in names], data)[0], model


def scattered(cost, seed):
    """Values on both sides of the knots at +-1."""
    random = np.random.default_rng(seed)
    return {
        name: start * random.uniform(0.95, 1.05) if start else random.uniform(-2, 2)
        for name, start in cost.starts.items()
    }


def differences(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]) / (2 * step)


@pytest.fixture(scope="module")
def result():
    return tw.fit(tw.read_workspace(generated(1, channels=3)))


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_likelihoods(reference_data, name):
    known = json.loads((reference_data / "workspaces" / "index.json").read_text("utf-8"))[name]
    cost = tw.read_workspace(reference_data / "workspaces" / f"{name}.json")
    result = tw.fit(cost)
    assert cost.poi == known["poi"]
    assert sorted(result.names) == sorted(known["values"])
    for each, error in known["errors"].items():
        assert result.values[each] == pytest.approx(known["values"][each], abs=1e-3 * error)
        assert result.errors[each] == pytest.approx(error, rel=1e-3)
    assert result.upper_limit(cost.poi) == pytest.approx(known["upper_limit"], rel=1e-4)
    assert result.expected_limits(cost.poi) == pytest.approx(known["expected_limits"], rel=1e-4)
    curve = result.cls(cost.poi, 1.0)
    assert curve.observed == pytest.approx([known["cls_at_1"]], rel=1e-3)
    assert curve.expected[:, 0] == pytest.approx(known["expected_cls_at_1"], rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_is_that_of_pyhf(seed):
    spec = generated(seed, channels=3, systematics=6)
    settings = spec["measurements"][0]["config"]["parameters"]
    settings += [
        {"name": "sys0", "auxdata": [0.4]},
        {"name": "closure", "auxdata": [90, 95, 0, 120]},
    ]
    cost, (theirs, model) = tw.read_workspace(spec), peer(spec)
    names = model.config.par_names
    assert dict(zip(names, model.config.suggested_init(), strict=True)) == cost.starts
    assert dict(zip(names, map(tuple, model.config.suggested_bounds()), strict=True)) == cost.bounds
    problem = Problem(read_setup(cost, None, None, None, None), {})
    gaps = [
        problem.value(problem.point(values)) - theirs(values)
        for values in (scattered(cost, j) for j in range(5))
    ]
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize(
    "tied", [{}, {"k_top": "mu", "sys1": "sin(sys0)*sys2"}], ids=["free", "tied"]
)
@pytest.mark.parametrize("mu", [0.0, 1.3])
def test_derivatives_are_exact(mu, tied):
    cost = tw.read_workspace(generated(2, channels=3))
    setup = read_setup(cost + tw.Prior(mu=(1, 2)), None, None, {"lumi": 1.01}, tied)
    problem = Problem(setup, {})
    point = problem.point(scattered(cost, 0) | {"mu": mu})
    found = problem.quadratic(point, "exact")
    assert found.gradient == pytest.approx(differences(problem.value, point), rel=1e-6, abs=1e-5)
    hessian = differences(lambda at: problem.quadratic(at).gradient, point)
    assert found.curvature == pytest.approx(hessian, rel=1e-5, abs=1e-4)
    root = problem.quadratic(point, "qr").qr_factor
    assert root.T @ root == pytest.approx(problem.quadratic(point).curvature, abs=1e-8)


def test_the_fit_and_its_tests_are_those_of_pyhf(result):
    spec = generated(1, channels=3)
    (theirs, model), data = peer(spec), pyhf.Workspace(spec).data
    best = pyhf.infer.mle.fit(data(model), model, tolerance=1e-10)
    for name, value in zip(model.config.par_names, best, strict=True):
        assert result.values[name] == pytest.approx(value, abs=0.01 * result.errors[name])
    assert theirs(result.values) < -2 * model.logpdf(best, data(model))[0] + 1e-8
    observed, expected = pyhf.infer.hypotest(2.5, data(model), model, return_expected_set=True)
    curve = result.cls("mu", 2.5)
    assert [*curve.observed, *curve.expected[:, 0]] == pytest.approx(
        np.array([observed, *expected]), rel=2e-3
    )
    pvalue = pyhf.infer.hypotest(0.0, data(model), model, test_stat="q0")
    assert result.significance("mu").pvalue == pytest.approx(pvalue, rel=2e-3)


def test_the_cost_can_be_called(result):
    cost = result.estimate.problem.parts[0]
    assert cost(*[result.values[name] for name in cost.names]) == pytest.approx(result.minimum)


def test_fixed_parameters_and_bins_without_an_uncertainty():
    spec = generated(1, channels=3)
    spec["measurements"][0]["config"]["parameters"] += [{"name": "sys0", "fixed": True}]
    spec["channels"][0]["samples"][2]["modifiers"][2]["data"][1] = 0.0
    cost, (_, model) = tw.read_workspace(spec), peer(spec)
    result = tw.fit(cost)
    fixed = np.array(model.config.par_names)[model.config.suggested_fixed()]
    assert set(result.names) - set(result.free) == set(fixed) == {"sys0", "closure[1]"}
    assert result.ndf == 12 - 6
    assert result.values["closure"].shape == (4,)
    assert 0.5 < tw.fit(cost, bounds={"sys0": (-5, 5)}).errors["sys0"] < 1
    moved = tw.fit(cost, fixed={"sys0": 1})
    assert moved.minimum == pytest.approx(cost(*map(moved.values.get, cost.names)))


def test_a_sum_counts_each_auxiliary_measurement_once(result):
    spec = generated(1, channels=3)
    first, rest = (spec | {"channels": spec["channels"][part]} for part in (slice(1), slice(1, 3)))
    both = tw.fit(tw.read_workspace(first) + tw.read_workspace(rest))
    assert both.minimum == pytest.approx(result.minimum)
    assert both.errors["mu"] == pytest.approx(result.errors["mu"])
    rest = json.loads(json.dumps(rest).replace('"sigmas": [0.02]', '"sigmas": [0.03]'))
    with pytest.raises(tw.InputError, match=r"lumi is 1 .* in one part"):
        tw.fit(tw.read_workspace(first) + tw.read_workspace(rest))


def test_a_sum_with_another_cost(result):
    cost, x = tw.read_workspace(generated(1, channels=3)), np.arange(5.0)
    line = tw.LeastSquares("a + mu*x", x, 2 + x + [0.1, -0.1, 0, 0.2, 0], 1.0)
    alone = tw.fit(line)
    by_prior = tw.fit(cost + tw.Prior(mu=(alone.values["mu"], alone.errors["mu"])))
    both = tw.fit(cost + line)
    assert both.values["mu"] == pytest.approx(by_prior.values["mu"])
    assert both.interval("mu") == pytest.approx(by_prior.interval("mu"), rel=1e-4)


def test_toys_redraw_the_auxiliary_measurements(result):
    toys = pickle.loads(pickle.dumps(result)).toys(60, seed=1)
    for name in "lumi", "closure[2]", "k_top":
        assert np.std(toys.values[name]) == pytest.approx(result.errors[name], rel=0.3)


def counting(observed, signal, background):
    factor = [{"name": "mu", "type": "normfactor", "data": None}]
    samples = [
        {"name": "signal", "data": signal, "modifiers": factor},
        {"name": "background", "data": background, "modifiers": []},
    ]
    return {
        "channels": [{"name": "all", "samples": samples}],
        "observations": [{"name": "all", "data": observed}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def test_a_bin_that_only_the_signal_fills():
    result = tw.fit(tw.read_workspace(counting([0, 8], [2.0, 1.0], [0.0, 9.0])))
    assert result.values["mu"] == 0

    def rise(mu):
        return 2 * (3 * mu - 8 * np.log1p(mu / 9)) - 1

    assert result.interval("mu") == pytest.approx((0, optimize.brentq(rise, 0, 5)), rel=1e-4)


def test_a_profile_changes_to_a_lower_branch():
    """Both variations raise the second bin, so there is a minimum on each side."""
    spec = counting([25, 29], [5.0, 2.0], [15.0, 15.0])
    ends = {"lo_data": [12, 19], "hi_data": [24, 18]}
    spec["channels"][0]["samples"][1]["modifiers"] = [
        {"name": "a", "type": "histosys", "data": ends}
    ]
    result, (theirs, _) = tw.fit(tw.read_workspace(spec)), peer(spec)

    def rise(mu):
        return min(theirs({"mu": mu, "a": a}) for a in np.arange(-3, 3, 0.05)) - theirs(
            result.values
        )

    assert result.significance("mu").statistic == pytest.approx(rise(0), abs=0.02)
    assert rise(result.interval("mu", 0.95)[0]) == pytest.approx(3.84, abs=0.02)


def test_a_limit_that_would_mislead_warns():
    with pytest.warns(tw.FitWarning, match="too few"):
        tw.fit(tw.read_workspace(counting([0], [1.0], [0.1]))).upper_limit("mu")
    with pytest.warns(tw.FitWarning, match="beyond its bound"):
        tw.fit(tw.read_workspace(counting([100], [1.0], [100.0]))).expected_limits("mu")


def test_each_channel_is_drawn_before_and_after_the_fit(result):
    matplotlib.use("Agg")
    cost, figure = result.estimate.problem.parts[0], result.plot_channels()
    panels = {each.get_title("left"): each for each in figure.axes}
    for stage, values in ("before", cost.starts), ("after", result.values):
        top = panels[f"region1, {stage} the fit"].patches[3].get_data().values
        assert top == pytest.approx(sum(cost.yields(values)["region1"].values()))
    spec = generated(1, channels=3)
    nominal = {each["name"]: each["data"] for each in spec["channels"][1]["samples"]}
    assert cost.yields(cost.starts)["region1"]["top"] == pytest.approx(nominal["top"])
