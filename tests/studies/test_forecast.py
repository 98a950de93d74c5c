import numpy as np
import pytest
from experiments import DECAY, assert_row, decay_cost

import talweg as tw
from talweg.studies.forecast import foresee, series_for


def forecast(toys):
    """For each toy, the start that the solver is given, and how many errors from the end it is."""
    fitter, block = toys._study.fitter, next(toys._study.source.blocks())
    loop, points = fitter.loop, fitter.loop.starts(block, fitter.near)
    series = series_for(loop, loop.data(toys._study.source.one(0)), fitter.near)
    foresee(loop, series, loop.data(block), points)
    values, errors = (np.array([*each.values()]).T for each in (toys.values, toys.errors))
    return points, abs(points - values) / errors


def test_the_forecast_is_right_to_second_order(speed):
    wide, narrow = (
        np.median(forecast(tw.toys(decay_cost(yerr), 30, truth=DECAY, seed=1))[1])
        for yerr in (0.1, 0.01)
    )
    assert wide < 0.01
    assert wide / narrow == pytest.approx(100, rel=0.3)


def test_the_forecast_stays_within_the_bounds():
    toys = tw.toys(decay_cost(), 300, truth=DECAY, seed=1, bounds={"c": (0.49, None)})
    assert forecast(toys)[0][:, 2].min() >= 0.49


def test_very_noisy_toys_end_where_they_would_without_a_forecast():
    toys, plain = (
        tw.toys(decay_cost(0.4), 3000, truth=DECAY, seed=1, tolerance=tolerance)
        for tolerance in (1e-7, 1e-8)
    )
    assert (forecast(toys)[0] == [*DECAY.values()]).all(axis=1).any()
    np.testing.assert_allclose(toys.chi2, plain.chi2, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "truth", "yerr"),
    [("v * x / (k + x)", {"v": 2, "k": 6}, 0.2), ("a * abs(x - m)", {"a": 1, "m": 2.13}, 0.5)],
    ids=["pole", "kink"],
)
def test_no_toy_is_carried_to_another_minimum(model, truth, yerr):
    x = np.linspace(0.1, 6, 30)
    toys, plain = (
        tw.toys(tw.LeastSquares(model, x, x, yerr), 250, truth=truth, seed=1, tolerance=tolerance)
        for tolerance in (1e-7, 1e-8)
    )
    np.testing.assert_allclose(toys.chi2, plain.chi2, rtol=1e-7)
    worst = int(np.argmax(toys.chi2))
    assert_row(toys, worst, tw.fit(toys.cost(worst), truth))
