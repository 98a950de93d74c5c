"""The rule of the Particle Data Group, against cases worked out by hand."""

import math

import numpy as np
import pytest

from talweg.present.content import plain
from talweg.present.rounding import rounded


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.827, 0.119), "0.83 ± 0.12"),
        ((0.827, 0.367), "0.8 ± 0.4"),
        ((0.827, 0.354), "0.83 ± 0.35"),
        ((0.827, 0.355), "0.8 ± 0.4"),
        ((0.827, 0.949), "0.8 ± 0.9"),
        ((0.827, 0.950), "0.8 ± 1.0"),
        ((0.827, 0.0996), "0.83 ± 0.10"),
        ((-0.004, 0.2), "0.00 ± 0.20"),
        ((9.996, 0.12), "10.00 ± 0.12"),
        ((12345.6, 789), "12300 ± 800"),
        ((1.602176e-19, 4.9e-24), "(1.60218 ± 0.00005)e-19"),
        ((6.02214e23, 1.2e20), "(6.0221 ± 0.0012)e23"),
        ((1e-9, 3e-6), "(0.0 ± 3.0)e-6"),
        ((5.24, 0.82, 0.31), "5.24 +0.82 -0.31"),
        ((0.0, 0.41, 0.0), "0.0 +0.4 -0.0"),
        ((2.0, math.inf, 0.5), "2.0 +inf -0.5"),
        ((1.23456789, math.inf), "1.23457 ± inf"),
        ((1.5, 1e-30), "1.5 ± 1e-30"),
    ],
)
def test_worked_cases(numbers, text):
    assert plain(rounded(*numbers)) == text


def test_the_text_stays_close_to_the_numbers_at_every_magnitude():
    generator = np.random.default_rng(1)
    for _ in range(500):
        error = 10 ** generator.uniform(-280, 280)
        value = error * generator.normal() * 10 ** generator.uniform(-3, 12)
        found = rounded(value, error)
        shown = [float(f"{text}e{found.exponent}") for text in (found.value, *found.errors)]
        assert shown == pytest.approx([value, error], rel=0, abs=0.145 * error)
