"""Pseudo-experiments: toys, the bootstrap, and the p-values and intervals that rest on toys."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from talweg.api.constraints import with_constraints
from talweg.api.fit import read_options
from talweg.api.region import count
from talweg.api.result import Result
from talweg.api.running import collected, read_seed, watched
from talweg.api.studies import Bootstrap, Toys
from talweg.costs.base import Cost
from talweg.costs.sets.noise import DISTRIBUTIONS
from talweg.costs.sets.simulation import Experiment
from talweg.errors import InputError, unknown_name, warn
from talweg.fitting import driver
from talweg.fitting.confidence import read_level
from talweg.fitting.estimate import Estimate
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.inference.scatter import scatters_of
from talweg.problem.setup import Setup, read_setup
from talweg.studies import look_elsewhere
from talweg.studies.schedule import Runner
from talweg.studies.table import require_room
from talweg.studies.toys import Repetitions, Study, resampled, simulated

if TYPE_CHECKING:
    from talweg.api.constraints import Constraint
    from talweg.inference.hypotheses import LikelihoodRatio, Search
    from talweg.studies.neyman import Construction

Kind = TypeVar("Kind", bound=Toys)
Found = TypeVar("Found")

# Choices: by default so many toys lie beyond a critical value, which fixes its level to 3 %.
_IN_TAIL, _MOST_BY_DEFAULT = 1000, 1_000_000
# More failed toys than this share could move a p-value across the usual thresholds.
_TOLERATED = 0.01


def toys(
    cost: Cost,
    n: int,
    *,
    truth: Mapping[str, float] | Sequence[float],
    seed: Any = None,
    noise: str = "normal",
    executor: Any = None,
    start: Mapping[str, float] | Sequence[float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | Sequence[str] | None = None,
    tied: Mapping[str, str | Callable[..., Any]] | None = None,
    constraints: "Constraint | Sequence[Constraint]" = (),
    method: Any = "auto",
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Toys:
    """Simulate the experiment of a cost n times, and fit each data set.

    The cost gives x, the uncertainties, the bins or the range. The mean of each `Prior` and the
    total of an extended fit are drawn too. A fit that fails is marked and counted.

    Args:
        cost: Any cost or sum of costs but `Custom`.
        n: The number of toys.
        truth: The value of each free parameter. A fixed or tied one may be given as well, to see
            what a wrong assumption does.
        seed: The same one gives the same toys on any number of cores or workers.
        noise: ``"normal"``, ``"uniform"`` or ``"laplace"``, with the stated variance, for the
            measurements of `LeastSquares`.
        executor: A ``concurrent.futures`` executor or a Dask client. The default is all cores.
        start: Where each fit begins. The default is the truth. The rest are as in `fit`.

    Raises:
        InputError: An argument cannot be used, or the results would not fit in memory.
    """
    setup, values = _read_truth(cost, truth, bounds, fixed, tied)
    if start is not None:
        start = {**values, **start} if hasattr(start, "keys") else start  # type: ignore[dict-item]
        setup = read_setup(cost, start, bounds, fixed, tied)
    setup = with_constraints(setup, constraints)
    options = read_options(method, tolerance, max_iterations)
    noise, n = _read_noise(noise), _read_number(n, setup)
    with watched(executor, "Toys", n) as runner:
        scatters: Sequence[float | None] = [None] * len(setup.cost.parts)
        if any(part.scatter_unknown for part in setup.cost.parts):
            scatters = scatters_of(_usable(driver.fit(setup, options)))
        source = _series(simulated(setup, values, noise, scatters), seed, n)
        return _run(Toys, Study.of(setup, options, values, source), runner)


def toys_of(result: Result, n: int, seed: Any, noise: str, executor: Any) -> Toys:
    """`Result.toys`."""
    estimate = _usable(result.estimate)
    setup = estimate.problem.setup
    noise, n = _read_noise(noise), _read_number(n, setup)
    with watched(executor, "Toys", n) as runner:
        experiments = simulated(setup, estimate.values, noise, scatters_of(estimate))
        source = _series(experiments, seed, n)
        return _run(Toys, Study.around(estimate, result.options, source), runner)


def bootstrap_of(result: Result, n: int, seed: Any, executor: Any) -> Bootstrap:
    """`Result.bootstrap`."""
    estimate = _usable(result.estimate)
    n = _read_number(n, estimate.problem.setup)
    with watched(executor, "Bootstrap", n) as runner:
        source = _series(resampled(estimate), seed, n)
        return _run(Bootstrap, Study.around(estimate, result.options, source), runner)


def goodness_of(result: Result, n: int, seed: Any, executor: Any) -> float:
    """`Result.goodness`."""
    from talweg.studies.goodness import calibrated_pvalue

    estimate = _usable(result.estimate)
    n = _read_number(n, estimate.problem.setup)
    with watched(executor, "Toys", n) as runner:
        pvalue, failed = calibrated_pvalue(estimate, result.options, n, read_seed(seed), runner)
    if failed > _TOLERATED * n:
        message = (
            f"{failed:,} of {n:,} toys could not be fitted, and the p-value rests on the others. "
            "Bounds on the parameters may help."
        )
        warn(message)
    return pvalue


def constructed(
    find: "Callable[[Construction], Found]",
    result: Result,
    name: str,
    cl: float,
    n: int | None,
    seed: Any,
    executor: Any,
) -> Found:
    """An interval or a limit from n toys at each value that is tested."""
    from talweg.studies.neyman import Construction

    estimate, cl = _usable(result.estimate), read_level(cl)
    default = min(math.ceil(_IN_TAIL / (1 - cl) - 1e-6), _MOST_BY_DEFAULT)
    n = _read_number(default if n is None else n, estimate.problem.setup)
    with watched(executor, "Toys", None) as runner:
        construction = Construction(estimate, result.options, name, cl, n, read_seed(seed), runner)
        found = find(construction)
    for doubt in construction.doubts.values():
        warn(doubt)
    return found


def global_search(n: int | None, seed: Any, executor: Any) -> "Search":
    """What finds a global p-value from toys."""
    toys, number = count(look_elsewhere.TOYS if n is None else n, "n", 20), read_seed(seed)

    def search(simple: Estimate, full: Estimate, ratio: "LikelihoodRatio") -> float:
        with watched(executor, "Toys", None) as runner:
            return look_elsewhere.log_global_pvalue(simple, full, ratio, toys, number, runner)

    return search


def _run(kind: type[Kind], study: Study, runner: Runner) -> Kind:
    return collected(runner, study.fitter, study.source, lambda rows: kind(rows, study))


def _series(experiments: tuple[Experiment, ...], seed: Any, n: int) -> Repetitions:
    return Repetitions(experiments, read_seed(seed), n)


def _read_truth(
    cost: Cost, truth: Any, bounds: Any, fixed: Any, tied: Any
) -> tuple[Setup, dict[str, float]]:
    """The setup that starts at the truth, and the true value of every parameter."""
    truth = truth.values if isinstance(truth, Result) else truth
    try:  # the truth obeys the rules of start values
        setup = read_setup(cost, truth, bounds, fixed, tied)
    except InputError as refusal:
        raise InputError(re.sub(r"^start\b", "truth", str(refusal))) from None
    if truth is None or hasattr(truth, "keys"):
        given = dict({} if truth is None else truth)
    else:
        given = dict(zip(setup.names, truth, strict=True))
    if missing := [name for name in setup.free if name not in given]:
        raise InputError(
            f"truth has no value for {', '.join(missing)}. Give one for each free parameter, as in "
            f"truth={{{missing[0]!r}: 1.0}}."
        )
    values = {**setup.fixed, **{name: float(value) for name, value in given.items()}}
    values = replace(setup, fixed={}).completed(values) | values
    for name, (low, high) in setup.bounds.items():
        if not low <= values[name] <= high:
            raise InputError(
                f"truth: {name} is {values[name]:g}, outside its bounds ({low:g}, {high:g}). "
                "Choose true values that keep it inside, or give wider bounds."
            )
    setup.cost.check(values, setup.free)
    return setup, values


def _read_noise(noise: Any) -> str:
    if not isinstance(noise, str) or noise not in DISTRIBUTIONS:
        raise unknown_name(noise, DISTRIBUTIONS, "noise", "toys")
    return noise


def _read_number(n: Any, setup: Setup) -> int:
    number = count(n, "n", 1)
    mend = "Ask for fewer, or run several studies with different seeds and keep their summaries."
    require_room(number, 2 * len(setup.names) + 2, mend)
    return number


def _usable(estimate: Estimate) -> Estimate:
    if not estimate.solution.converged:
        raise InputError(
            "The fit of the data did not converge, so it says nothing of how to draw new ones. "
            "Mend that fit first."
        )
    return estimate
