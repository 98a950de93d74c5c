"""Round a value and its error by the rule of the Particle Data Group.

The error's first three digits decide: from 100 to 354 it keeps two, from 355 to 949 one, and from
950 it becomes 1000 with two. The value keeps the same decimal places.
"""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


class Rounded(NamedTuple):
    """A value and its errors as text, all to be multiplied by ten to the ``exponent``."""

    value: str
    errors: tuple[str, ...]
    exponent: int


def last_place(error: float) -> int:
    """The power of ten of the last digit to show."""
    digits, exponent = f"{error:.12e}".split("e")
    return int(exponent) - (int(digits[0] + digits[2:4]) <= 354)


def rounded(value: float, *errors: float) -> Rounded:
    """Round a value with its errors, of which the smallest above 0 sets the last place."""
    value, errors = float(value), tuple(map(float, errors))
    usable = [error for error in errors if 0 < error < math.inf]
    if not usable or not math.isfinite(value):
        return Rounded(
            f"{value:.6g}" if any(errors) else f"{value:.12g}",
            tuple(f"{error:g}" for error in errors),
            0,
        )
    place = last_place(min(usable))
    lead = Decimal(repr(max(abs(value), *usable))).adjusted()
    if place < lead - 16:  # the error lies below the last digit that a float has
        return Rounded(repr(value), tuple(f"{error:.1g}" for error in errors), 0)
    exponent = lead if lead < -4 or place > 3 else 0

    def text(number: float) -> str:
        if not math.isfinite(number):
            return f"{number:g}"
        digits = Decimal(repr(number)).quantize(Decimal(1).scaleb(place), context=_EXACT)
        return f"{(digits or abs(digits)).scaleb(-exponent, _EXACT):f}"

    return Rounded(text(value), tuple(map(text, errors)), exponent)


def with_arms(low: float, value: float, high: float) -> Rounded:
    """A value with the arms of its interval, upper one first, or with one if they round alike."""
    arms = rounded(value, high - value, value - low)
    return arms._replace(errors=tuple(dict.fromkeys(arms.errors)))
