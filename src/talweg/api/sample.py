"""Draw from exp(-f) for any function, or from the posterior of a fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.api.arguments import count, region
from talweg.api.functions import Function, make_task
from talweg.api.samples import Samples
from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name, warn
from talweg.optimize.sampling.importance import importance
from talweg.optimize.sampling.metropolis import metropolis
from talweg.optimize.sampling.modes import find_modes
from talweg.optimize.sampling.target import Density, Draws, Guess
from talweg.optimize.task import Chance
lazy from talweg.fitting.estimate import Estimate
lazy from talweg.inference.posterior import posterior

Sampler = Callable[[Density, Guess, int, np.random.Generator], Draws]

_SAMPLERS: dict[str, Sampler] = {"metropolis": metropolis, "importance": importance}

# Choices. A random walk needs d² steps to learn its proposal, and the draws take 4 GB.
_MOST_VARIABLES = 100
_MOST_NUMBERS = 500_000_000
# Below this, the mean is known to worse than a tenth of the standard deviation.
_LEAST_ESS = 100


def sample(
    f: Callable[[Any], Any],
    x0: Any,
    n: int,
    *,
    method: str = "metropolis",
    bounds: Any = None,
    seed: Any = None,
    chains: int = 8,
) -> Samples:
    """n draws from the density proportional to ``exp(-f(x))``.

    Step sizes are found and the warm-up is discarded. `FitWarning` is issued if the chains
    disagree or the draws are too few to trust. No sampler can warn of a mode that it never saw.

    Args:
        f: Takes one vector and returns one number. Infinity or NaN means a density of zero.
        x0: Any point at which ``f`` is finite.
        n: The number of draws, from all chains together.
        method: ``"metropolis"``, or ``"importance"``, which also integrates ``exp(-f)``.
        bounds: One ``(low, high)`` for each variable, with None for an open side.
        seed: The same one gives the same draws.
        chains: How many there are to be compared.
    """
    place = region(x0, bounds)
    sampler, n, chains = _read(method, n, chains, place.start.size)
    if (place.lower == place.upper).any():
        raise InputError(
            f"bounds: pair {np.argmax(place.lower == place.upper)} leaves no room to draw from. "
            "Put that value into f instead."
        )
    with np.errstate(all="ignore"):
        task = make_task(Function(f, "f"), None, (), place, must_start=True, chance=Chance(seed))
        guess = find_modes(task, place.start, chains)
        density = Density(task.objective.value, place.lower, place.upper)
        draws = sampler(density, guess, n, task.chance.generator)
    names = tuple(f"x{i}" for i in range(place.start.size))
    return _samples(draws, method, names, dict(zip(names, draws.x.T, strict=True)))


def sample_fit(estimate: Estimate, n: int, seed: Any, method: str, chains: int) -> Samples:
    """`Result.sample`."""
    problem = estimate.problem
    sampler, n, chains = _read(method, n, chains, len(problem.free))
    with np.errstate(all="ignore"):
        density, guess, doubts = posterior(estimate, chains)
        draws = sampler(density, guess, n, Chance(seed).generator)
        values: dict[str, Floats] = dict(zip(problem.free, draws.x.T, strict=True))
        values |= {name: np.full(n, value) for name, value in problem.setup.fixed.items()}
        for name, rule in problem.setup.tied.items():
            values[name] = _elementwise(rule.function, [values[other] for other in rule.names], n)
    if any(term.sandwich for term in problem.terms):
        doubts.append(
            "the cost of weighted events or of a robust loss is no likelihood of the data"
        )
    draws = replace(draws, doubts=(*draws.doubts, *doubts))
    ordered = {name: values[name] for name in problem.setup.names}
    return _samples(draws, method, problem.free, ordered)


def _elementwise(rule: Callable[..., Any], columns: list[Floats], n: int) -> Floats:
    try:
        return np.array(np.broadcast_to(rule(None, *columns), n), dtype=float)
    except TypeError, ValueError:  # it is written for single numbers
        return np.array([rule(None, *row) for row in zip(*columns, strict=True)], dtype=float)


def _read(method: Any, n: Any, chains: Any, d: int) -> tuple[Sampler, int, int]:
    if not isinstance(method, str) or method not in _SAMPLERS:
        raise unknown_name(method, _SAMPLERS, "method", "method")
    n, chains = count(n, "n", 1), count(chains, "chains", 2)
    if d > _MOST_VARIABLES or chains > 1000:
        raise InputError(
            f"sample takes at most {_MOST_VARIABLES} variables and 1000 chains, not {d} and "
            f"{chains}."
        )
    if n * d > _MOST_NUMBERS:
        raise InputError(
            f"n: {n:,} draws of {d} variables exceed {_MOST_NUMBERS:,} numbers. Take fewer."
        )
    return _SAMPLERS[method], n, chains


def _samples(
    draws: Draws, method: str, names: tuple[str, ...], values: dict[str, Floats]
) -> Samples:
    if draws.ess.min() < _LEAST_ESS:
        doubt = f"the effective sample size is only {draws.ess.min():.0f}, so take a larger n"
        draws = replace(draws, doubts=(*draws.doubts, doubt))
    if draws.doubts:
        message = f"These draws must not be trusted: {'; and '.join(draws.doubts)}."
        warn(message)
    return Samples.of(draws, method, names, values)
