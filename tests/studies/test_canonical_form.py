import numpy as np
from experiments import assert_row

import talweg as tw

X = np.linspace(0.1, 6, 30)
MODEL, TRUTH = "a * exp(-((x - 3) / s)**2 / 2) + 1", {"a": 1.0, "s": 0.4}


def test_a_width_keeps_the_sign_of_its_start_as_in_a_single_fit():
    y = np.random.default_rng(1).normal(np.exp(-(((X - 3) / 0.4) ** 2) / 2) + 1, 0.1, (60, 30))
    start = {"a": 0.3, "s": np.linspace(0.5, 2, 60)}
    fits = tw.fit_each(tw.LeastSquares(MODEL, X, y, 0.1), start)
    assert (fits.values["s"] > 0).all()

    start = {"a": 0.3, "s": 1.0}
    toys = tw.toys(tw.LeastSquares(MODEL, X, X, 0.2), 200, truth=TRUTH, start=start, seed=1)
    assert (toys.values["s"] > 0).all()
    assert_row(toys, 0, tw.fit(toys.cost(0), start))
