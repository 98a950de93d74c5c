"""Problems whose origin, start or noise misleads about their scale."""

import zlib

import numpy as np
import pytest
from optimize.landscapes import interpreted  # noqa: F401

import talweg as tw

MIXING = np.array([[3, 1, 0.5], [1, 2, 0.2], [0.5, 0.2, 1]])


def opaque(function):
    return lambda x: function(np.asarray(x, dtype=float))


def test_a_ridge_far_from_the_origin_is_no_minimum():
    found = tw.minimize(
        lambda x: 1e12 * np.max(np.abs(MIXING @ (x - 1e6))), np.array([1, 2, -1]) + 1e6
    )
    np.testing.assert_allclose(found.x, 1e6, rtol=1e-8)


def test_a_distant_wall_does_not_pass_for_noise():
    well = opaque(lambda x: 1e12 * np.sum(np.exp(x - 1e6) - (x - 1e6)))
    np.testing.assert_allclose(tw.minimize(well, [1e6 + 20, 1e6 - 5]).x, 1e6, rtol=1e-8)


def test_differences_in_a_narrow_box_far_from_the_origin():
    well = opaque(lambda x: np.sum(np.exp(x - 1e7) - (x - 1e7)))
    found = tw.minimize(well, [1e7 + 20, 1e7 - 5], bounds=[(1e7 - 30, 1e7 + 30)] * 2)
    np.testing.assert_allclose(found.x, 1e7, rtol=1e-8)


def test_a_valley_far_from_the_origin_is_followed_to_its_end():
    def valley(x):
        u = x - 1e7
        return (1 - u[0]) ** 2 + 100 * (u[1] - u[0] ** 2) ** 2

    assert tw.minimize(opaque(valley), [1e7 - 1.9, 1e7 + 2]).value < 1e-5


def test_a_noisy_valley_is_followed_to_its_end():
    def noisy(x):
        noise = zlib.crc32(x.tobytes()) / 2**32 - 0.5
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2 + 1e-3 * noise

    x = tw.minimize(opaque(noisy), [-1.2, 1]).x
    assert (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2 < 1e-2


@pytest.mark.parametrize("start", [3, 300])
def test_a_corner_where_a_constraint_is_level_is_not_infeasibility(start):
    area = tw.Inequality(lambda x: x[0] * x[1] - 1)
    found = tw.minimize(
        lambda x: x[0] + x[1], [start, start], bounds=[(0, None)] * 2, constraints=area
    )
    np.testing.assert_allclose([*found.x, *found.multipliers], 1, rtol=1e-7)


def test_a_large_start_does_not_excuse_a_violation():
    apart = tw.Inequality(lambda x: np.array([1 - x[0], x[0] - 1.001]))
    with pytest.raises(tw.FitError, match="infeasible"):
        tw.minimize(lambda x: x @ x, [3e6, 3], constraints=apart)
    apart = [tw.Inequality("1 - a"), tw.Inequality("a - 1.001")]
    with pytest.raises(tw.FitError, match="infeasible"):
        tw.fit(tw.Prior(a=(1e6, 1), b=(0, 1)), constraints=apart)


@pytest.mark.parametrize("start", [1e-100, 1e-320])
def test_a_start_just_above_zero(start):
    found = tw.minimize(opaque(lambda x: (x[0] - 2) ** 2 + (x[1] - 1) ** 2), [start, 3])
    np.testing.assert_allclose(found.x, [2, 1], rtol=1e-7)


@pytest.mark.parametrize(("unit", "origin"), [(1, 1e4), (np.array([1e-6, 1, 1e6]), 0)])
def test_multipliers_of_nearly_parallel_constraints(unit, origin):
    """The function is built around a point that meets the conditions with λ = (0.7, 1.3)."""
    a, b, best = np.array([1, 0.5, -1]), np.array([1, 0.6, -0.9]), np.array([0.3, -0.6, 1.1])

    def of(function):
        return opaque(lambda x: function(x / unit - origin - best))

    found = tw.minimize(
        of(lambda u: u @ MIXING @ u + (1.3 * b - 0.7 * a) @ u + np.sum(u**4)),
        (np.array([-2, 1, -0.5]) + origin) * unit,
        constraints=[
            tw.Equality(of(lambda u: a @ u)),
            tw.Inequality(of(lambda u: b @ u - 0.3 * u @ u)),
        ],
    )
    np.testing.assert_allclose(found.x / unit - origin, best, atol=1e-7)
    np.testing.assert_allclose(found.multipliers, [0.7, 1.3], rtol=1e-5)


def test_the_multiplier_at_a_corner_of_a_constraint():
    diamond = tw.Inequality(lambda x: 1 - np.sum(np.abs(x)))
    found = tw.minimize(
        lambda x: (x[0] - 2) ** 2 + (x[1] - 0.3) ** 2,
        [0.3, 0.2],
        constraints=diamond,
        method="nelder-mead",
    )
    np.testing.assert_allclose(found.multipliers, 2, rtol=1e-5)
