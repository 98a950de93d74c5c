"""How far each nuisance parameter moves the parameter of interest."""

import math
from typing import NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_known


class Impact(NamedTuple):
    """One nuisance parameter. Without a prior, all that refers to one is NaN."""

    value: float
    error: float
    pull: float
    """The value less the mean of its prior, in standard deviations of that."""
    constraint: float
    """The error over the standard deviation of its prior."""
    shift: float
    """Of the parameter of interest, as this one rises by its error: (up - down) / 2."""
    up: float
    down: float
    """The shifts with this one held an error above and below its value, and the rest refitted."""
    prior_up: float
    prior_down: float
    """The same for a standard deviation of its prior."""


def impacts(estimate: Estimate, name: str, refits: int) -> dict[str, Impact]:
    """The largest first. All but the first ``refits`` are taken from the covariance."""
    require_known(estimate, name, "impacts")
    problem, values, errors = estimate.problem, estimate.values, estimate.errors
    if not 0 < errors[name] < math.inf:
        raise InputError(
            f"impacts: the error of {name} is {errors[name]:g}. Ask for a parameter that is free, "
            "and that the data determine."
        )
    names = problem.setup.names
    covariances = dict(zip(names, estimate.covariance[names.index(name)].tolist(), strict=True))
    others = [other for other in problem.free if other != name and 0 < errors[other] < math.inf]
    others.sort(key=lambda other: -abs(covariances[other]) / errors[other])
    priors, found = _priors(estimate), {}
    for rank, other in enumerate(others):
        value, error, (mean, sigma) = values[other], errors[other], priors.get(other, (np.nan,) * 2)
        steps = np.array([error, -error, sigma, -sigma])
        shifts, known = steps * covariances[other] / error**2, np.isfinite(steps)
        if rank < refits:
            profiler = Profiler(estimate, other)
            places = np.clip(value + steps[known], *problem.bounds.of(profiler.j))
            points, heights = profiler.scan(places)
            if profiler.refine(points[np.isfinite(heights)]):
                points, heights = profiler.scan(places)
            moved = np.array([problem.values(point)[name] for point in points]) - values[name]
            shifts[known] = np.where(np.isfinite(heights), moved, shifts[known])
        shift = float(shifts[0] - shifts[1]) / 2
        found[other] = Impact(
            value, error, (value - mean) / sigma, error / sigma, shift, *shifts.tolist()
        )
    return dict(sorted(found.items(), key=lambda item: -max(abs(item[1].up), abs(item[1].down))))


def _priors(estimate: Estimate) -> dict[str, tuple[float, float]]:
    """Several on one parameter combine into their weighted mean."""
    sums: dict[str, list[float]] = {}
    for part in estimate.problem.parts:
        for name, (mean, sigma) in part.priors.items():
            total, weight = sums.get(name, (0.0, 0.0))
            sums[name] = [total + mean / sigma**2, weight + 1 / sigma**2]
    return {name: (total / weight, weight**-0.5) for name, (total, weight) in sums.items()}
