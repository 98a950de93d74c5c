"""Tests of one parameter, and of a simple model against a fuller one."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from talweg.costs.base import Cost, Sum
from talweg.costs.least_squares import LeastSquares
from talweg.errors import FitError, InputError
from talweg.inference.estimate import Estimate
from talweg.inference.fitting import Options, fit_from
from talweg.inference.scatter import estimated_ndf
from talweg.inference.staleness import require_unchanged


@dataclass(frozen=True)
class Test:
    """The outcome of a test. A small ``pvalue`` speaks against the simpler hypothesis."""

    __test__ = False

    kind: str
    """``"z"``, ``"t"``, ``"chi2"`` (a likelihood ratio) or ``"F"``."""
    statistic: float
    ndf: float | None
    """Of the t distribution; for a comparison, the number of parameters that were added."""
    pvalue: float
    significance: float
    """The deviation of a normal variable, to either side, that is as unlikely."""

    def __str__(self) -> str:
        ndf = "" if self.ndf is None else f", ndf = {self.ndf:g}"
        return (
            f"{self.kind} = {self.statistic:.4g}{ndf}, p = {self.pvalue:.2g} "
            f"({self.significance:.2f} sigma)"
        )


def _significance(pvalue: float) -> float:
    return abs(float(special.ndtri(pvalue / 2)))


def test_value(value: float, error: float, hypothesis: float, ndf: float | None) -> Test:
    with np.errstate(all="ignore"):
        z = float(np.float64(value - hypothesis) / error) if value != hypothesis else 0.0
    if ndf is None or ndf <= 0:
        return Test("z", z, None, float(2 * special.ndtr(-abs(z))), abs(z))
    pvalue = float(2 * special.stdtr(ndf, -abs(z)))
    return Test("t", z, ndf, pvalue, _significance(pvalue))


def compare(simple: Estimate, full: Estimate) -> Test:
    _require_comparable(simple, full)
    added = len(full.problem.free) - len(simple.problem.free)
    added += round(simple.ndf - full.ndf - added) if full.spread.flat is None else 0
    if added <= 0:
        raise InputError(
            "compare: the second fit must have more free parameters than the first. Write "
            "compare(simple, full)."
        )
    simple = _with_errors_of(simple, full)
    gain = (_in_units_of(simple, full) - full.descent.value) / (full.variance or 1.0)
    if gain < -1e-4:
        raise FitError(
            f"compare: the fuller model fits worse, by {-gain:.3g} in chi2. Either the simple "
            "model is no special case of it, or its fit is in a local minimum; start it from the "
            "simple fit's values."
        )
    gain = max(gain, 0.0)
    new = [name for name in full.problem.free if name not in simple.problem.free]
    if (ndf := estimated_ndf(full, *(new or full.problem.free))) is not None:
        pvalue = float(special.fdtrc(added, ndf, gain / added))
        return Test("F", gain / added, added, pvalue, _significance(pvalue))
    pvalue = float(special.chdtrc(added, gain))
    if pvalue > 1e-300:
        return Test("chi2", gain, added, pvalue, _significance(pvalue))
    # The first term of the tail's expansion, for a p-value that no double can hold.
    logarithm = (added / 2 - 1) * math.log(gain / 2) - gain / 2 - math.lgamma(added / 2)
    return Test("chi2", gain, added, pvalue, -float(special.ndtri_exp(logarithm - math.log(2))))


def _with_errors_of(simple: Estimate, full: Estimate) -> Estimate:
    """The simple fit again, if it has relative errors, with those of the full fit's curve."""
    pairs = zip(full.problem.parts, full.problem.expressions, strict=True)
    theirs = (each for part, each in pairs if part.size)
    parts = list(simple.problem.parts)
    for j, part in enumerate(parts):
        each = next(theirs) if part.size else None
        if isinstance(part, LeastSquares) and any(source.relative for source in part.yerr):
            assert each is not None
            assert each.expected is not None
            curve = full.problem.column(each.expected, each.terms[0].axis, full.point)
            parts[j] = part.relative_to(curve)
    if tuple(parts) == simple.problem.parts:
        return simple
    setup = replace(require_unchanged(simple).problem.setup, cost=Sum(*parts))
    return fit_from(setup, {name: simple.values[name] for name in setup.free}, Options())


def _in_units_of(simple: Estimate, full: Estimate) -> float:
    """The simple fit's cost, with each estimated scatter replaced by the full fit's."""
    value = simple.descent.value
    for j, (mine, other) in enumerate(
        zip(simple.problem.expressions, full.problem.expressions, strict=False)
    ):
        if mine.scatter is not None and other.scatter is not None:
            ratio = (
                simple.problem.column(mine.scatter, 0, simple.point)[0]
                / full.problem.column(other.scatter, 0, full.point)[0]
            )
            value += simple.problem.form("value", [j]).at(simple.point)[0] * (ratio**2 - 1)
    return value


def _same_data(part: Cost, other: Cost) -> bool:
    first, second = part.observations, other.observations
    return (
        type(part) is type(other)
        and len(first) == len(second)
        and all(map(np.array_equal, first, second))
    )


def _require_comparable(simple: Estimate, full: Estimate) -> None:
    for problem in (simple.problem, full.problem):
        if any(term.sandwich for term in problem.terms) or any(
            part.is_penalty for part in problem.parts
        ):
            raise InputError(
                "compare: with weights, a robust loss or a penalty, the drop in the cost follows "
                "no chi2 distribution. Use result.test(name, value)."
            )
    mine, others = ([part for part in fit.problem.parts if part.size] for fit in (simple, full))
    if len(mine) != len(others) or not all(map(_same_data, mine, others)):
        raise InputError(
            "compare: the two fits must be of the same data with the same kind of cost (both "
            "extended, or neither)."
        )
