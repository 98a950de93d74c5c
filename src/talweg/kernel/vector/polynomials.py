"""Evaluate a polynomial, and round to a whole number."""

from collections.abc import Sequence

from talweg.kernel.ir import Value

ROUNDER = 1.5 * 2.0**52
"""Adding this to a number leaves the nearest integer in the low bits of the sum."""


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, from the constant term up.

    A long one is split into its even and odd terms. That halves the chain of steps that wait for
    each other, for one more multiplication.
    """
    if len(coefficients) < 6:
        return _horner(x, coefficients)
    square = x * x
    return _horner(square, coefficients[1::2]).times_plus(x, _horner(square, coefficients[::2]))


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    value = x.code.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value.times_plus(x, coefficient)
    return value
