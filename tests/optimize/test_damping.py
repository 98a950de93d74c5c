"""Nielsen's rule for the damping."""

import pytest

from talweg.optimize.damping import after_failure, after_success


@pytest.mark.parametrize(
    ("ratio", "factor"), [(1.0, 0.01), (0.95, 0.15), (0.75, 0.875), (0.5, 1.0), (0.0, 2.0)]
)
def test_the_damping_follows_the_share_of_the_predicted_gain(ratio, factor):
    assert after_success(0.1, ratio) == pytest.approx(0.1 * factor)


def test_failures_in_a_row_raise_it_ever_faster():
    assert [after_failure(1.0, failures) for failures in (1, 2, 3)] == [2, 4, 8]
