"""Fit a cost, and compare two fits."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from talweg.api.result import Result
from talweg.costs.base import Cost
from talweg.data.inputs import as_number
from talweg.errors import FitError, InputError, warn
from talweg.fitting import driver
from talweg.fitting.local_fit import Options
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.problem.setup import read_setup
lazy from talweg.api.constraints import Constraint, with_constraints
lazy from talweg.api.global_fit import read_global_setup
lazy from talweg.api.global_result import GlobalResult
lazy from talweg.api.peak_count import with_counts
lazy from talweg.api.repetitions import global_search
lazy from talweg.fitting.other_methods import ByMethod
lazy from talweg.global_fits import comparison
lazy from talweg.global_fits import driver as global_driver
lazy from talweg.inference import hypotheses
lazy from talweg.inference.hypotheses import Test
lazy from talweg.optimize.methods import resolve

_USUAL = Options()


def fit(
    cost: Cost,
    start: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    shared: Sequence[str] | str | None = None,
    by: Any = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, Any] | Sequence[str] | None = None,
    tied: Mapping[str, str | Callable[..., Any]] | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    method: Any = "auto",
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Result:
    """Find the parameters that minimise a cost, and their covariance.

    Args:
        cost: A cost such as `LeastSquares`, or a sum of them.
        start: Start values by name, or all of them in order. Missing ones are searched for. An
            array makes an array parameter, whose elements have names such as ``"a[3]"``.
        shared: For a global fit, the parameters that all data sets have in common. The first axis
            of the observations counts the data sets, and each other parameter becomes an array.
            The result is a `GlobalResult`.
        by: For a global fit of one long table, a label for each point or event.
        bounds: ``{"tau": (0, None)}``. They replace a shape's or a yield's natural bounds.
        fixed: ``{"c": 0}``, or names to hold at their start values.
        tied: ``{"b": "2*a"}``: formulas or functions of other parameters.
        constraints: ``[Equality("a + b - 1"), Inequality("a - b")]``, for g = 0 and h ≥ 0.
        method: The minimiser. ``"auto"`` is Levenberg-Marquardt, which solves a linear model
            directly. Any method of `minimize` can find the minimum instead.
        tolerance: The distance from the minimum, in standard deviations, at which to stop.
            0 means as close as rounding allows.
        max_iterations: The most steps that the minimiser may take.

    Raises:
        InputError: An argument cannot be used.
        FitError: The fit did not converge. Its ``result`` holds the last state.
    """
    options = read_options(method, tolerance, max_iterations)
    if shared is None and by is None:
        for model in getattr(cost, "models", ()):
            if model.peaks and model.peaks.count is None:
                cost, start = with_counts(cost, start, bounds, fixed, tied)
                break
        setup = read_setup(cost, start, bounds, fixed, tied)
        if constraints:
            setup = with_constraints(setup, constraints)
        result = Result(driver.fit(setup, options), options)
    else:
        whole = read_global_setup(cost, shared, by, start, bounds, fixed, tied, constraints)
        result = GlobalResult(global_driver.fit(whole, options), options)
    for note in result.alarms:
        if note.kind == "failed":
            raise FitError(note.message, result)
    for note in result.alarms:
        if note.warns:
            warn(note.message)
    return result


def read_options(method: Any, tolerance: float, max_iterations: int) -> Options:
    if tolerance is TOLERANCE and max_iterations is MAX_ITERATIONS and method == "auto":
        return _USUAL
    if as_number(tolerance, "tolerance") < 0:
        raise InputError(
            f"tolerance is {tolerance:g}. It is a distance in standard deviations, so 0 or more."
        )
    if (
        type(max_iterations) is not int and not isinstance(max_iterations, Integral)
    ) or max_iterations < 1:
        raise InputError(f"max_iterations is {max_iterations!r}. Give a whole number from 1 up.")
    if method not in ("auto", "levenberg-marquardt"):
        chosen = ByMethod(resolve(method, also=("levenberg-marquardt",)))
        return Options(float(tolerance), int(max_iterations), chosen)
    return Options(float(tolerance), int(max_iterations))


def compare(
    simple: Result, full: Result, *, n: int | None = None, seed: Any = 0, executor: Any = None
) -> Test:
    """Test whether a fuller model fits significantly better than a special case of it.

    It is a likelihood ratio, or an F test if the scatter was estimated. The p-value allows for an
    added parameter that the simple model has on its bound, such as a yield of 0. If one has no
    effect in the simple model, such as the position of a peak, ``pvalue`` is the global one, from
    up to ``n`` toys that each search for it, and ``local_pvalue`` stands beside it.

    Args:
        simple: The fit of the special case. Its parameters may have other names.
        full: The fit of the fuller model to the same data.
        n: The most toys for a global p-value. The default of 100 fixes it to about a fifth.
        seed: For those toys.
        executor: A ``concurrent.futures`` executor or a Dask client for them.

    Raises:
        InputError: The data differ, or the models are not nested.
        FitError: The fuller model fits worse.
    """
    if not isinstance(simple, Result) or not isinstance(full, Result):
        raise InputError(
            "compare takes the results of two fits: compare(tw.fit(simple), tw.fit(full))."
        )
    if isinstance(simple, GlobalResult) or isinstance(full, GlobalResult):
        return comparison.compare(simple.estimate, full.estimate)
    return hypotheses.compare(simple.estimate, full.estimate, global_search(n, seed, executor))
