"""Small inputs on which other libraries have been reported to fail, with their right answers."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import both_ways, kinds_of, opaque

import talweg as tw


@pytest.fixture(scope="module")
def cases(reference_data):
    return runpy.run_path(str(reference_data / "hard_cases.py"))["CASES"]


def fitted(case, form, with_start=True):
    model = form(case["model"])
    if case["kind"] == "hist":
        cost = tw.Binned(model, case["counts"], case["edges"], variances=case.get("sumw2"))
    elif case["kind"] == "unbinned":
        low = 0 if case["x"].min() > 0 else -np.inf
        cost = tw.Unbinned(model, case["x"], (low, np.inf), case.get("weights"))
    else:
        yerr = tw.Covariance(case["cov"]) if "cov" in case else case["sigma"]
        if "rel_norm" in case:
            common = tw.Uncertainty(case["rel_norm"], relative=True, correlation=1)
            yerr = tw.Uncertainty(yerr) + common
        cost = tw.LeastSquares(model, case["x"], case["y"], yerr, case.get("sigma_x"))
    fixed = {name: case["p0"][name] for name in case.get("fixed", ())}
    start = case["p0"] if with_start else None
    return tw.fit(cost, start, bounds=case.get("bounds"), fixed=fixed)


def check(result, right, error_share=1e-3):
    for name, value in right["values"].items():
        error = right["errors"][name]
        assert result.values[name] == pytest.approx(value, rel=0, abs=1e-3 * error), name
        assert result.errors[name] == pytest.approx(error, rel=error_share, abs=0), name
    for name, ends in right.get("intervals", {}).items():
        assert result.interval(name) == pytest.approx(ends, rel=1e-4), name
    if "chi2" in right:
        assert (result.chi2, result.ndf) == pytest.approx((right["chi2"], right["ndf"]), rel=1e-4)
    assert ("at-bound" in kinds_of(result)) == ("at_bound" in right)


@both_ways
@pytest.mark.parametrize("with_start", [True, False], ids=["started", "searched"])
@pytest.mark.parametrize(
    "name",
    [
        "timestamp_line",
        "tiny_parameter",
        "tiny_positive",
        "start_zero",
        "start_all_ones",
        "best_on_bound",
        "masked_outliers",
        "float32_model",
        "column_vector",
        "complex_data",
        "absolute_sigma",
        "no_uncertainties",
        "peelle",
        "x_errors",
        "fixed_parameter",
        "open_interval",
        "empty_bins",
        "far_tail_bin",
        "weighted_histogram",
        "weighted_unbinned",
        "pdf_underflow",
    ],
)
def test_the_right_answer(cases, name, form, with_start):
    case = cases[name]()
    if name == "pdf_underflow" and form is opaque:
        pytest.skip("the function itself returns 0; see the test of that refusal")
    # With x errors the reference has the Hessian's errors, and York's differ by terms of order 1/n.
    check(fitted(case, form, with_start), case["right"], 1 / 60 if name == "x_errors" else 1e-3)


@both_ways
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("too_few_points", "3 free parameters .* only 2"),
        ("indefinite_covariance", "positive"),
        ("nan_in_y", r"y\[4\]"),
        ("zero_sigma", r"\b3\b"),
        ("pandas_misaligned", "label"),
    ],
)
def test_a_refusal_that_names_the_cause(cases, name, cause, form):
    with pytest.raises(tw.InputError, match=cause):
        fitted(cases[name](), form)


@both_ways
@pytest.mark.parametrize("with_start", [True, False], ids=["started", "searched"])
def test_a_degenerate_product(cases, form, with_start):
    case = cases["degenerate_product"]()
    with pytest.warns(tw.FitWarning, match=r"only a\*b"):
        result = fitted(case, form, with_start)
    product = case["right"]["product"]
    assert [*result.errors.values()] == [np.inf, np.inf]
    assert result.propagate("a*b") == pytest.approx(
        (product["values"]["ab"], product["errors"]["ab"])
    )


@pytest.mark.parametrize("with_start", [True, False], ids=["started", "searched"])
def test_an_opaque_density_that_underflows_names_the_event(cases, with_start):
    with pytest.raises((tw.InputError, tw.FitError), match="density is 0 at the event x = 60"):
        fitted(cases["pdf_underflow"](), opaque, with_start)


@both_ways
def test_a_result_with_a_lambda_pickles(cases, form):
    case = cases["pickle_result"]()
    check(pickle.loads(pickle.dumps(fitted(case, form))), case["right"])


@both_ways
def test_fits_in_threads(cases, form):
    jobs = cases["threads"]()["jobs"] * 5
    with ThreadPoolExecutor(4) as pool:
        for job, result in zip(jobs, pool.map(lambda job: fitted(job, form), jobs), strict=True):
            check(result, job["right"])
