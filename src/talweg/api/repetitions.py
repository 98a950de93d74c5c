"""Pseudo-experiments: toys, the bootstrap, and the p-values and intervals that rest on toys."""

import math
from collections.abc import Callable
from typing import Any

from talweg.api.arguments import count
from talweg.api.running import collected, read_seed, watched
from talweg.api.studies import Bootstrap, Fitted, Toys
from talweg.data.simulation import DISTRIBUTIONS
from talweg.errors import InputError, unknown_name, warn
from talweg.fitting.confidence import read_level
from talweg.fitting.estimate import Estimate
from talweg.inference.scatter import scatters_of
from talweg.problem.setup import Setup
from talweg.studies import look_elsewhere
from talweg.studies.schedule import Runner
from talweg.studies.table import require_room
from talweg.studies.toys import Repetitions, Study, resampled, simulated
lazy from talweg.inference.hypotheses import LikelihoodRatio, Search
lazy from talweg.studies.goodness import calibrated_pvalue
lazy from talweg.studies.neyman import Construction

# Choices: by default so many toys lie beyond a critical value, which fixes its level to 3 %.
_IN_TAIL, _MOST_BY_DEFAULT = 1000, 1_000_000
# More failed toys than this share could move a p-value across the usual thresholds.
_TOLERATED = 0.01


def toys_of(result: Fitted, n: int, seed: Any, noise: str, executor: Any) -> Toys:
    """`Result.toys`."""
    estimate = usable(result.estimate)
    setup = estimate.problem.setup
    noise, n = read_noise(noise), read_number(n, setup)
    with watched(executor, "Toys", n) as runner:
        experiments = simulated(setup, estimate.values, noise, scatters_of(estimate))
        source = Repetitions(experiments, read_seed(seed), n)
        return run_study(Toys, Study.around(estimate, result.options, source), runner, type(result))


def bootstrap_of(result: Fitted, n: int, seed: Any, executor: Any) -> Bootstrap:
    """`Result.bootstrap`."""
    estimate = usable(result.estimate)
    n = read_number(n, estimate.problem.setup)
    with watched(executor, "Bootstrap", n) as runner:
        source = Repetitions(resampled(estimate), read_seed(seed), n)
        return run_study(
            Bootstrap, Study.around(estimate, result.options, source), runner, type(result)
        )


def goodness_of(result: Fitted, n: int, seed: Any, executor: Any) -> float:
    """`Result.goodness`."""
    estimate = usable(result.estimate)
    n = read_number(n, estimate.problem.setup)
    with watched(executor, "Toys", n) as runner:
        pvalue, failed = calibrated_pvalue(estimate, result.options, n, read_seed(seed), runner)
    if failed > _TOLERATED * n:
        message = (
            f"{failed:,} of {n:,} toys could not be fitted, and the p-value rests on the others. "
            "Bounds on the parameters may help."
        )
        warn(message)
    return pvalue


def constructed[Found](
    find: Callable[[Construction], Found],
    result: Fitted,
    name: str,
    cl: float,
    n: int | None,
    seed: Any,
    executor: Any,
) -> Found:
    """An interval or a limit from n toys at each value that is tested."""
    estimate, cl = usable(result.estimate), read_level(cl)
    default = min(math.ceil(_IN_TAIL / (1 - cl) - 1e-6), _MOST_BY_DEFAULT)
    n = read_number(default if n is None else n, estimate.problem.setup)
    with watched(executor, "Toys", None) as runner:
        construction = Construction(estimate, result.options, name, cl, n, read_seed(seed), runner)
        found = find(construction)
    for doubt in construction.doubts.values():
        warn(doubt)
    return found


def global_search(n: int | None, seed: Any, executor: Any) -> Search:
    """What finds a global p-value from toys."""
    toys, number = count(look_elsewhere.TOYS if n is None else n, "n", 20), read_seed(seed)

    def search(simple: Estimate, full: Estimate, ratio: LikelihoodRatio) -> float:
        with watched(executor, "Toys", None) as runner:
            return look_elsewhere.log_global_pvalue(simple, full, ratio, toys, number, runner)

    return search


def run_study[Kind: Toys](
    kind: type[Kind], study: Study, runner: Runner, result: type[Fitted]
) -> Kind:
    return collected(runner, study.fitter, study.source, lambda rows: kind(rows, study, result))


def read_noise(noise: Any) -> str:
    if not isinstance(noise, str) or noise not in DISTRIBUTIONS:
        raise unknown_name(noise, DISTRIBUTIONS, "noise", "toys")
    return noise


def read_number(n: Any, setup: Setup) -> int:
    number = count(n, "n", 1)
    mend = "Ask for fewer, or run several studies with different seeds and keep their summaries."
    require_room(number, 2 * len(setup.names) + 2, mend)
    return number


def usable(estimate: Estimate) -> Estimate:
    if not estimate.solution.converged:
        raise InputError(
            "The fit of the data did not converge, so it says nothing of how to draw new ones. "
            "Mend that fit first."
        )
    return estimate
