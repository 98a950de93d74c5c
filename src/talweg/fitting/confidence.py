"""Confidence levels, and the Δχ² that goes with each."""

import math
from typing import Any

lazy from scipy import special

from talweg.data.inputs import as_number
from talweg.errors import InputError

ONE_SIGMA = math.erf(math.sqrt(0.5))
"""68.27 %."""


def read_level(cl: Any) -> float:
    level = as_number(cl, "cl")
    if not 0 < level < 1:
        mend = (
            f"For {level:g} %, write cl={level / 100:g}."
            if 1 < level < 100
            else "For 95 %, write cl=0.95."
        )
        raise InputError(f"cl is {level:g}, but a confidence level lies between 0 and 1. {mend}")
    return level


def critical_value(cl: float, dimensions: int, ndf: float | None) -> float:
    """The quantile of chi2 in one or two dimensions; with an estimated scatter, of t^2 or 2 F."""
    if dimensions == 2:
        return -2 * math.log1p(-cl) if ndf is None else ndf * math.expm1(-2 / ndf * math.log1p(-cl))
    if ndf is None and cl == ONE_SIGMA:
        return 1.0
    return (
        float(special.ndtri((1 - cl) / 2) if ndf is None else special.stdtrit(ndf, (1 - cl) / 2))
        ** 2
    )
