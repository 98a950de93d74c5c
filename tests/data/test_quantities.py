"""Quantities, dates and numbers with uncertainties as the data of a fit. All are simulated."""

import datetime as dt
import inspect
import pickle

import astropy.units as u
import numpy as np
import pandas as pd
import pint
import pytest
from astropy.table import MaskedColumn
from astropy.time import Time
from interpreting import interpreted  # noqa: F401
from uncertainties import ufloat, unumpy

import talweg as tw

UNITS = pint.get_application_registry()
X = np.array([0.0, 1, 2, 4, 7, 9])
Y = np.array([1.1, 1.9, 3.2, 4.8, 8.1, 9.9])
SIGMA = np.linspace(0.1, 0.3, 6)
DATES = np.datetime64("2024-02-27") + X.astype("m8[D]")


def fitted(*data, **options):
    return tw.fit(tw.LeastSquares("a + b*x", *data), **options)


def assert_same(result, expected):
    assert result.values == pytest.approx(expected.values)
    assert result.errors == pytest.approx(expected.errors)


@pytest.fixture(params=[UNITS, u], ids=["pint", "astropy"])
def units(request):
    return request.param


def test_errors_are_converted_to_the_unit_of_their_data(units):
    result = fitted(X * units.s, Y * units.V, 1e3 * SIGMA * units.mV, 50 * units.ms)
    plain = fitted(X, Y, SIGMA, 0.05)
    assert_same(result, plain)
    assert "x is in s and y is in V" in pickle.loads(pickle.dumps(result)).report()
    assert result.band(3000 * units.ms) == pytest.approx(plain.band(3))
    assert result.invert(4000 * units.mV, 100 * units.mV) == pytest.approx(plain.invert(4, 0.1))


def test_each_kind_of_source_takes_units(units):
    def sources(milli, percent):
        shared = tw.Uncertainty(20 * milli, correlation=1) + tw.Uncertainty(2 * percent, True)
        return shared + tw.Covariance(1e4 * np.eye(6) * milli**2)

    assert_same(
        fitted(X, Y * units.V, sources(units.mV, units.percent)), fitted(X, Y, sources(1e-3, 0.01))
    )
    bars = tw.Asymmetric(100 * units.mV, SIGMA * units.V)
    assert_same(fitted(X, list(Y * units.V), bars), fitted(X, Y, tw.Asymmetric(0.1, SIGMA)))


def test_an_error_of_a_temperature_is_a_difference():
    for y, error in ((UNITS.Quantity(Y, "degC"), 0.2 * UNITS.K), (Y * u.deg_C, 0.2 * u.K)):
        assert_same(fitted(X, y, error), fitted(X, Y, 0.2))
    assert_same(fitted(X, Y * UNITS.K, UNITS.Quantity(0.36, "degF")), fitted(X, Y, 0.2))
    assert_same(fitted(X, Y * u.ABmag, 200 * u.mmag), fitted(X, Y, 0.2))


def test_units_that_do_not_convert_are_refused(units):
    with pytest.raises(tw.InputError, match=r"yerr is in s, which does not convert.*is in V"):
        fitted(X, Y * units.V, 0.1 * units.s)
    with pytest.raises(tw.InputError, match="yerr is in V, but y has no unit"):
        fitted(X, Y, 0.1 * units.V)
    with pytest.raises(tw.InputError, match="x is in m, which does not convert"):
        fitted(X * units.s, Y).predict(1 * units.m)


def test_other_costs_and_several_sets_take_units(units):
    events = np.random.default_rng(1).exponential(2, 50)
    found = tw.fit(tw.Unbinned("exp(-x/tau)", events * units.ms, (0 * units.s, 1 * units.s)), [1])
    assert found.values["tau"] == pytest.approx(events.mean())
    counts, edges = np.histogram(events, 8)
    binned = tw.fit(tw.Binned("exp(-x/tau)", (counts, edges * units.ms)), [1])
    assert "x is in ms" in binned.report()
    both = fitted(X * units.s, np.array([Y, Y + 1]) * units.V, 100 * units.mV, shared="b")
    assert both.errors["b"] == pytest.approx(fitted(X, Y, 0.1).errors["b"] / 2**0.5)
    assert both.predict(1000 * units.ms)[0] == pytest.approx(both.predict(1.0)[0])
    assert "y is in V" in both.report()


def test_a_table_column_keeps_its_mask():
    column = MaskedColumn(Y, mask=X == 4, unit="V")
    assert_same(fitted(X, column, 100 * u.mV), fitted(X[X != 4], Y[X != 4], 0.1))


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.tolist(),
        DATES.astype("M8[s]").tolist(),
        pd.Series(DATES),
        pd.DatetimeIndex(DATES).tz_localize("UTC").tz_convert("Asia/Tokyo"),
        Time(DATES),
    ],
)
def test_a_date_counts_days_since_the_first(dates):
    result, plain = fitted(dates, Y, SIGMA, np.timedelta64(6, "h")), fitted(X, Y, SIGMA, 0.25)
    assert_same(result, plain)
    assert "x counts days since 2024-02-27" in result.report()
    assert result.predict(dates[3:5])[0] == pytest.approx(plain.predict(X[3:5])[0])
    assert result.predict(dates[3]) == pytest.approx(plain.predict(4.0))


def test_a_frame_with_dates_and_labels():
    frame = pd.DataFrame({"day": DATES[::-1], "site": list("uuuvvv"), "other": DATES})
    result = tw.fit(tw.LeastSquares("a + b*day", frame, Y[::-1]))
    assert_same(result, fitted(X, Y))
    assert "In the model, day counts days since 2024-02-27." in result.report()
    assert result.predict(frame)[0] == pytest.approx(fitted(X, Y).predict(X[::-1])[0])


def test_durations_and_times_of_day_count_seconds():
    for durations in (X.astype("m8[m]"), [dt.timedelta(minutes=each) for each in X]):
        assert_same(fitted(durations, Y), fitted(60 * X, Y))
    night = fitted([dt.time((22 + int(hour)) % 24) for hour in X], Y)
    assert_same(night, fitted(3600 * (22 + X), Y))
    assert "x counts seconds" in night.report()
    with pytest.raises(tw.InputError, match="x holds dates, which does not convert"):
        night.predict(DATES)
    with pytest.raises(tw.InputError, match=r"x\[1\] is nan"):
        fitted([dt.date(2024, 1, 1), None, dt.date(2024, 1, 3)], Y[:3])


def test_numbers_with_uncertainties_bring_their_correlations():
    x, y = unumpy.uarray(X, 0.05), unumpy.uarray(Y, SIGMA)
    assert_same(fitted(x, list(y)), fitted(X, Y, SIGMA, 0.05))
    assert_same(fitted(X, y * UNITS.V), fitted(X, Y, SIGMA))
    shifted = fitted(X, Y, SIGMA + tw.Uncertainty(0.5, correlation=1))
    assert_same(fitted(X, y + ufloat(0, 0.5)), shifted)
    assert_same(fitted(X, y, tw.Uncertainty(0.5, correlation=1)), shifted)
    with pytest.raises(tw.InputError, match="would count them again"):
        fitted(X, y, SIGMA)
    with pytest.raises(tw.InputError, match="correlated with each other"):
        fitted(x, x * y)


@pytest.mark.parametrize("axis", [0, 2])
def test_fit_each_makes_maps_of_a_fit_for_each_pixel(axis):
    slopes = np.arange(12.0).reshape(3, 4)
    cube = np.moveaxis(Y + slopes[..., None] * X, -1, axis)
    errors = np.moveaxis(np.ones((3, 4, 1)) * SIGMA, -1, axis)
    fits = tw.fit_each(tw.LeastSquares("a + b*x", X, cube, errors), {"b": slopes})
    single = fitted(X, Y, SIGMA)
    assert fits.values["b"] == pytest.approx(slopes + single.values["b"])
    assert fits.pvalues == pytest.approx(np.full((3, 4), single.pvalue))
    assert fits.status.shape == fits.converged.shape == (3, 4)
    assert len(fits.to_pandas()) == 12
    assert "12" in fits.report()


def test_a_cube_with_two_axes_as_long_as_x_needs_a_choice():
    cube = np.arange(6.0)[:, None, None] * X + np.zeros((6, 2, 6))
    with pytest.raises(tw.InputError, match=r"x.reshape\(-1, 1, 1\) for the first"):
        tw.LeastSquares("b*x", X, cube)
    fits = tw.fit_each(tw.LeastSquares("b*x", X.reshape(1, 1, -1), cube, 1.0))
    assert fits.values["b"][:, 0] == pytest.approx(np.arange(6))


def test_a_shared_parameter_cannot_have_two_units(units):
    def both(first, second):
        return tw.LeastSquares("b*x", first, Y, 1.0) + tw.LeastSquares("b*x", second, Y, 1.0)

    for first, second in (
        (X * units.s, X * units.ms),
        (DATES, DATES[1] + (DATES - DATES[0])),
        (X.astype("m8[s]"), X * units.ms),
    ):
        with pytest.raises(tw.InputError, match="Two costs share b"):
            both(first, second)
    assert both(X * units.s, X * units.m).names == both(X * units.s, X.astype("m8[s]")).names


def test_a_cost_shows_its_own_arguments():
    assert list(inspect.signature(tw.Counts).parameters) == ["model", "x", "counts"]


@pytest.mark.parametrize(
    "grid",
    [
        np.mgrid[:4, :5],
        tuple(np.mgrid[:4, :5]),
        np.meshgrid(range(4), range(5), indexing="ij"),
        np.ogrid[:4, :5],
        dict(zip("uv", np.mgrid[:4, :5], strict=True)),
    ],
)
@pytest.mark.parametrize("count", [2, 4])
def test_fit_each_takes_a_stack_of_images(grid, count):
    rows, columns = np.mgrid[:4, :5]
    slopes = np.arange(1.0, count + 1)
    images = slopes[:, None, None] * rows + 2 * columns
    model = "a*u + b*v" if isinstance(grid, dict) else lambda x, a, b: a * x[0] + b * x[1]
    for cost in (
        tw.LeastSquares(model, grid, images, np.ones((4, 5))),
        tw.Counts(model, grid, images),
    ):
        assert tw.fit_each(cost, [1, 1]).values["a"] == pytest.approx(slopes)
