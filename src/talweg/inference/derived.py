"""The profile interval of a function f of the parameters.

The cost gains a parameter q and the penalty ((f - q) / w)². By Lagrange's condition, its minimum
at any q is also the least cost for the value that f has there. So the profile of q runs along that
of f, and the solver needs no constraint. The penalty's own share of Δχ² is of the order w².
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Expression, Sum, Term
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options, fit_from
from talweg.graph.tape import SCALAR
from talweg.inference import critical_values, profiles
from talweg.inference.profiler import Profiler
from talweg.inference.propagation import of_parameters, value_and_error
from talweg.inference.regions import ConfidenceRegion
from talweg.inference.staleness import require_unchanged
from talweg.models.base import Model
from talweg.models.scope import Scope
from talweg.optimize import continuation
from talweg.problem.dependence import sources_of

_WIDTH = 0.003  # a choice: w in errors of f. It moves an end by about 1e-5 of its arm.
_IMAGES = 1001


class _Link(Cost):
    """The penalty that draws the parameter ``name`` to a function of the others."""

    is_penalty = True
    function: Model
    name: str
    width: float

    def __init__(self, function: Model, name: str, width: float) -> None:
        vars(self).update(function=function, name=name, width=width)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.function.names, self.name)

    def express(self, scope: Scope) -> Expression:
        follower, width = scope.parameters[self.name], scope.graph.number(self.width)
        gap = (scope.scalar(self.function) - follower) / width
        return Expression([Term.square(SCALAR, gap, follower / width)], 0, "penalty")


def interval(estimate: Estimate, given: Callable[..., Any] | str, cl: float) -> tuple[float, float]:
    """The least and the greatest value of a function, or of a tied parameter, in the region."""
    setup = require_unchanged(estimate).problem.setup
    function = of_parameters(given, estimate.values, setup.shapes, "interval")
    value, error = value_and_error(estimate, function)
    if not math.isfinite(value):
        raise InputError(f"interval: {function.label} is {value} at the fitted values.")

    @np.errstate(all="ignore")
    def at(point: Floats) -> float:
        values = estimate.problem.values(point[: len(setup.free)])
        return float(np.ravel(function.function(None, *function.vector(values)))[0])

    sources = sources_of(setup, function.names)
    if not sources or (estimate.is_exact and estimate.variance is not None):
        return value, value
    if len(sources) == 1:
        return _image(estimate, sources[0], at, cl)
    if (jumps := estimate.solution.jumps) and any(map(jumps.decides, sources)):
        raise InputError(
            f"interval: {function.label} depends on the position of a jump and on other "
            "parameters. Make it a parameter of the model, or take it from result.toys."
        )
    if error == math.inf:
        return -math.inf, math.inf

    def extremes(region: ConfidenceRegion) -> list[float]:
        """The function where its parameters are at the ends of their own intervals."""
        points = (p for name in sources for each in region.extents(name) for p in each.ends.points)
        return [value, *filter(math.isfinite, map(at, points))]

    error = error or float(np.ptp(extremes(ConfidenceRegion(estimate, 1.0)))) or 1.0
    own = _linked(estimate, function, value, _WIDTH * error)
    name = own.problem.free[-1]

    def ends_at(delta_chi2: float) -> tuple[float, float]:
        if profiles.is_parabola(own):
            return value - error * math.sqrt(delta_chi2), value + error * math.sqrt(delta_chi2)
        region = ConfidenceRegion(estimate, delta_chi2)
        found, seen = list[float](), extremes(region)
        for mode in region.modes_inside(*sources):
            other = mode.estimate
            linked = (
                own
                if other is estimate
                else _linked(other, function, at(other.point), _WIDTH * error)
            )
            profiler = Profiler(linked, name)
            profiler.margin, profiler.scale = math.inf, Profiler(own, name).scale
            profiler.offset = mode.height / profiler.scale
            if profiler.offset >= delta_chi2:
                continue
            ends = profiler.ends(delta_chi2)
            for sign, point, outcome in zip((-1, 1), *ends, strict=True):
                if other is estimate:
                    profiler.require_success(outcome, point)
                is_open = outcome == continuation.OPEN
                found.append(sign * math.inf if is_open else at(point))
        low, high = min(found), max(found)
        if math.isinf(high - low) and not low <= min(seen) <= max(seen) <= high:
            return -math.inf, math.inf  # it comes back from the other side of a pole (Fieller)
        return min(low, *seen), max(high, *seen)

    return critical_values.ends(own, name, cl, ends_at)


def _linked(estimate: Estimate, function: Model, value: float, width: float) -> Estimate:
    """The same minimum, with a last free parameter that follows the function."""
    setup, name = estimate.problem.setup, f"({function.label})"
    link = _Link(function, name, width / math.sqrt(estimate.variance or 1.0))
    starts = {free: estimate.values[free] for free in setup.free} | {name: value}
    extended = replace(
        setup,
        cost=Sum(setup.cost, link),
        names=(*setup.names, name),
        free=tuple(starts),
        starts=starts,
    )
    return fit_from(extended, starts, Options())


def _image(
    estimate: Estimate, source: str, at: Callable[[Floats], float], cl: float
) -> tuple[float, float]:
    """The range of a function over the interval of the one free parameter that it depends on."""
    low, high = profiles.interval(estimate, source, cl)
    places = np.linspace(low, high, _IMAGES) if math.isfinite(high - low) else (low, high)
    points = np.tile(estimate.point, (len(places), 1))
    points[:, estimate.problem.free.index(source)] = places
    images = np.array([at(point) for point in points])
    images = images[~np.isnan(images)]
    with np.errstate(invalid="ignore"):
        jumps = abs(np.diff(images)) >= np.ptp(images)  # from one extreme to the other: a pole
    if len(images) > 2 and (jumps & (images[1:] * images[:-1] < 0)).any():
        return -math.inf, math.inf
    images = np.append(images, at(estimate.point))
    return float(images.min()), float(images.max())
