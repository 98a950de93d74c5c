"""R², and the likelihood that the information criteria of Akaike and Schwarz rest on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from talweg.data.noise import dense_covariance, shift_columns
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options, fit_from
from talweg.inference.residuals import FittedPart
from talweg.kernel.routine import bind_nodes
from talweg.models.base import Model
from talweg.problem.dependence import free_sizes
from talweg.problem.setup import read_setup
lazy from talweg.fitting.sizes import unrestricted

_CONSTANT = Model(lambda x, level: level, ("level",), "a constant")


class Criteria(NamedTuple):
    """-2 ln L at its maximum, the parameters that were fitted, and the observations."""

    value: float
    parameters: float
    observations: int

    @property
    def aic(self) -> float:
        return self.value + 2 * self.parameters

    @property
    def bic(self) -> float:
        return self.value + self.parameters * math.log(max(self.observations, 1))


def criteria(estimate: Estimate, parts: Sequence[FittedPart]) -> Criteria | None:
    """None under a robust loss or weights, where the cost is no likelihood.

    An estimated scatter counts as a parameter, and a penalty takes some of them away.
    """
    if any(each.problem.sandwiched for each in parts):
        return None
    measured = [each for each in parts if not each.cost.is_penalty]
    count = sum(map(_observations, measured))
    fitted = sum(each.expression.measurements for each in measured) - estimate.ndf
    if sizes := free_sizes(estimate.problem.setup):
        fitted += len(sizes)
        if parts[0].problem is estimate.problem:
            parts = FittedPart.each_of(unrestricted(estimate))
            measured = [each for each in parts if not each.cost.is_penalty]
        else:  # the plain likelihood of a global fit scales a pooled variance by chi2 / n
            sized = [each for each in measured if each.cost.sizes]
            chi2, points = sum(map(_chi2, sized)), sum(map(_observations, sized))
            gain = chi2 - points - points * math.log(chi2 / points)
            gain *= all(source.parameter for each in sized for source in each.cost.noise.sources)  # type: ignore[union-attr]
            return Criteria(sum(map(_likelihood, measured)) - gain, fitted, count)
    if estimate.variance is not None:
        squares = sum(each.value for each in measured)
        return Criteria(_with_own_scatter(squares, count), fitted + 1, count)
    scatters = sum(each.cost.scatter_unknown for each in measured)
    return Criteria(sum(map(_likelihood, measured)), fitted + scatters, count)


def _observations(part: FittedPart) -> int:
    bins = part.cost.histogram
    if bins:
        return part.cost.size if bins.used is None else int(np.count_nonzero(bins.used))
    return part.cost.size if part.cost.event_list else round(part.expression.measurements)


def _with_own_scatter(squares: float, count: int) -> float:
    return count * (math.log(2 * math.pi * squares / count) + 1) if squares > 0 else -math.inf


def _likelihood(part: FittedPart) -> float:
    """-2 ln L. For normal errors it has ln det 2πV, since V may differ from model to model."""
    noise, count = part.cost.as_real().noise, _observations(part)
    if noise is None:
        return part.value
    if part.cost.scatter_unknown:
        return _with_own_scatter(float(np.sum(abs(part.residuals()) ** 2)), count)
    weights, *scales = (None if n is None else part.column(n) for n in part.expression.noise)
    if weights is None:
        logarithm = np.linalg.slogdet(dense_covariance(noise.sources, count, scales))[1]
    else:
        shifts = shift_columns(noise.sources, scales, count) * weights
        logarithm = np.linalg.slogdet(np.eye(len(shifts)) + shifts @ shifts.T)[1]
        logarithm -= 2 * np.log(abs(weights)).sum()
    return _chi2(part) + float(logarithm) + count * math.log(2 * math.pi)


def _chi2(part: FittedPart) -> float:
    each = part.expression
    if each.misfit is None or part.cost.scatter_unknown:
        return part.value
    return float(part.column(each.misfit).sum())


def r_squared(parts: Sequence[FittedPart]) -> float | None:
    """1 - chi2 / chi2 of a constant for each data set. For counts it takes the deviance.

    That is the measure of Cameron and Windmeijer (J. Econometrics 77, 1997).
    """
    measured = [each for each in parts if each.cost.size]
    if not measured or any(each.residuals() is None for each in measured):
        return None
    is_centred = len(measured) > 1 or not _lacks_intercept(measured[0])
    left, total = np.sum([_misfits(each, is_centred) for each in measured], axis=0)
    return float(1 - left / total) if total > 0 else None


def _misfits(part: FittedPart, is_centred: bool) -> tuple[float, float]:
    """That of the fit, and that of the best constant or of 0."""
    cost, each = part.cost, part.expression
    if "total" in each.observed:  # binomial trials
        passed, total = (part.column(each.observed[name]) for name in ("passed", "total"))
        pulls = cost.with_models([_CONSTANT]).pulls({"level": passed.sum() / total.sum()})
        return float(np.sum(part.column(each.pulls) ** 2)), float(pulls @ pulls)  # type: ignore[arg-type]
    if each.rates is not None:
        # These are effective counts if the events were weighted.
        rates, expected = part.column(each.rates), part.column(each.expected)  # type: ignore[arg-type]
        scales = np.divide(rates, expected, out=np.ones(len(rates)), where=expected > 0)
        counts = np.maximum(rates + scales * part.residuals(), 0.0)
        means = scales * counts.sum() / scales.sum()
        left, total = (
            2 * np.sum(mu - counts + xlogy(counts, counts / np.maximum(mu, 1e-300)))
            for mu in (rates, means)
        )
        return left, total
    assert cost.points
    y, expected = cost.points.y, cost.points.y - part.residuals()
    if cost.scatter_unknown:
        weights = np.full(len(y), 1 / (part.scatter or 1.0) ** 2)
    elif cost.noise and not cost.noise.is_correlated:
        weights = part.column(each.noise[0])[: len(y)] ** 2  # type: ignore[arg-type]
    else:
        constant = cost.with_fixed_errors(expected, None).with_models([_CONSTANT])
        start = {"level": float(expected.mean())}
        values = part.problem.values(part.point)
        held = {name: values[name] for name in cost.sizes} | ({} if is_centred else {"level": 0.0})
        setup = read_setup(constant, start, None, held, None)
        return _chi2(part), _chi2(FittedPart.each_of(fit_from(setup, setup.starts, Options()))[0])
    level = np.average(y, weights=weights) if is_centred else 0.0
    return float(weights @ abs(y - expected) ** 2), float(weights @ abs(y - level) ** 2)


def _lacks_intercept(part: FittedPart) -> bool:
    """Whether the model is linear and cannot be a constant, which makes R² uncentred by custom."""
    expected, k = part.expression.expected, len(part.problem.free)
    if not part.cost.noise or expected is None or not k:
        return False
    spread = part.problem.graph.spread(expected, part.expression.terms[0].axis)
    routine, doubled = bind_nodes([spread], 1, k), part.point.copy()
    doubled[:k] *= 2
    rows, others = (routine.at(at).reshape(k + 1, -1) for at in (part.point, doubled))
    if not (
        np.allclose(rows[1:], others[1:], 1e-5, 0) and np.allclose(2 * rows[0], others[0], 1e-5, 0)
    ):
        return False
    design = rows[1:].T / (np.linalg.norm(rows[1:], axis=1) + 1e-300)
    ones = np.ones(len(design))
    return not np.allclose(design @ np.linalg.lstsq(design, ones)[0], ones, atol=1e-5)
