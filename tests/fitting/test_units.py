"""No result depends on the scale or the origin of x, y or a parameter."""

import numpy as np
import pytest
from cases import (
    assert_fit,
    bell,
    both_ways,
    errors_of,
    line,
    noisy,
    opaque,
    peak_on_slope,
    values_of,
)

import talweg as tw


def peak(x, height, mu, sigma, base):
    return height * bell(x, mu, sigma) + base


X = np.linspace(-5, 5, 41)
Y = noisy(peak, X, (3, 0.4, 1.1, 0), 0.1)


def transformations(seed, count=12):
    generator = np.random.default_rng(seed)
    for _ in range(count):
        scales = 10 ** generator.uniform(-23, 23, 2)
        yield (
            *scales,
            *(scales * generator.choice([0, -1, 1], 2) * 10 ** generator.uniform(0, 9, 2)),
        )


@both_ways
@pytest.mark.parametrize("yerr", [0.1, None])
@pytest.mark.parametrize("room", [None, 2.0, 1e200])
def test_a_peak_in_any_units(form, yerr, room):
    plain = tw.fit(tw.LeastSquares(peak, X, Y, yerr), [2, 0, 1.5, 0])
    for x_unit, y_unit, x_origin, y_origin in transformations(1):
        units, origins = (
            np.array([y_unit, x_unit, x_unit, y_unit]),
            np.array([0, x_origin, 0, y_origin]),
        )
        start = np.array([2, 0, 1.5, 0]) * units + origins
        bounds = room and dict(
            zip(
                plain.names,
                zip(start - room * units, start + room * units, strict=True),
                strict=True,
            )
        )
        cost = tw.LeastSquares(
            form(peak), X * x_unit + x_origin, Y * y_unit + y_origin, yerr and yerr * y_unit
        )
        result = tw.fit(cost, start, bounds=bounds)
        assert_fit(result, values_of(plain) * units + origins, errors_of(plain) * units, 2e-3, 1e-3)
        assert np.divide(result.interval("sigma"), x_unit) == pytest.approx(
            plain.interval("sigma"), abs=2e-3 * plain.errors["sigma"]
        )


@both_ways
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_line_in_any_units_from_a_start_that_knows_none(form, start):
    y = noisy(line, X, (0, 0.7), 0.1)
    plain = tw.fit(tw.LeastSquares(line, X, y, 0.1))
    for x_unit, y_unit, x_origin, y_origin in transformations(2):
        result = tw.fit(
            tw.LeastSquares(form(line), X * x_unit + x_origin, y * y_unit + y_origin, 0.1 * y_unit),
            [start, start],
        )
        intercept, error = plain.predict(-x_origin / x_unit)
        values = [intercept * y_unit + y_origin, plain.values["b"] * y_unit / x_unit]
        assert_fit(
            result, values, [error * y_unit, plain.errors["b"] * y_unit / x_unit], 5e-3, 5e-3
        )


@pytest.mark.parametrize("form", [lambda shape: tw.shapes.gauss, lambda shape: shape, opaque])
@pytest.mark.parametrize("binned", [False, True])
def test_a_likelihood_in_any_units(form, binned):
    events = peak_on_slope(200, 100)

    def fit(unit, origin):
        mixture, ends = {"s": form(bell), "b": tw.shapes.uniform}, (origin, origin + 2 * unit)
        counts = np.histogram(events, 20, (0, 2))[0]
        cost = (
            tw.Binned(mixture, counts, np.linspace(*ends, 21))
            if binned
            else tw.Unbinned(mixture, events * unit + origin, ends)
        )
        return tw.fit(cost, {"mu": origin + 0.9 * unit, "sigma": 0.15 * unit})

    plain = fit(1.0, 0.0)
    for unit, _, origin, _ in transformations(3, 8):
        units = np.array([1, 1, unit, unit])
        assert_fit(
            fit(unit, origin),
            values_of(plain) * units + (0, 0, origin, 0),
            errors_of(plain) * units,
            3e-3,
            3e-3,
        )


@both_ways
def test_a_tiny_positive_parameter_keeps_clear_of_its_bound(form):
    x = np.arange(1.0, 11)
    y = noisy(lambda x, e: e * x, x, [1.6e-19], 5e-21)
    for start in (0.0, 1e-19, 1.0):
        result = tw.fit(
            tw.LeastSquares(form(lambda x, e: e * x), x, y, 5e-21), [start], bounds={"e": (0, None)}
        )
        assert_fit(result, [x @ y / (x @ x)], [5e-21 / np.linalg.norm(x)])
