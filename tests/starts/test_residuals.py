"""The tests of residuals, against their distributions in noise and the chi2 of known features."""

import numpy as np
import pytest

from talweg.starts.residuals import autocorrelation, strongest_feature


def test_the_autocorrelation_of_fitted_noise_is_nearly_standard_normal():
    noise = np.random.default_rng(1).normal(size=(3000, 40))
    scores = [autocorrelation(row - row.mean()) for row in noise]
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.06)


def test_a_box_and_a_sine_take_all_of_their_own_chi2():
    x = np.arange(256.0)
    assert strongest_feature(3.0 * (abs(x - 71.5) < 8)) == pytest.approx(256)
    wave = np.sin(2.1 * x + 1)
    assert strongest_feature(wave, [x]) == pytest.approx(256, rel=0.03)
    assert strongest_feature(wave) < 2 * np.log(256)
