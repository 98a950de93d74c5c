"""Toys from true values that the user chooses."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from talweg.api.constraints import Constraint, with_constraints
from talweg.api.fit import read_options
from talweg.api.repetitions import read_noise, read_number, run_study, usable
from talweg.api.result import Result
from talweg.api.running import read_seed, watched
from talweg.api.studies import Toys
from talweg.costs.base import Cost
from talweg.elements import Parameters
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.inference.scatter import scatters_of
from talweg.problem.array_parameters import by_element
from talweg.problem.dependence import free_sizes
from talweg.problem.setup import Setup, read_setup
from talweg.studies.toys import Repetitions, Study, simulated
lazy from talweg.fitting import sizes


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
    constraints: Constraint | Sequence[Constraint] = (),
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
        if hasattr(start, "keys"):
            start = dict(Parameters.gathered(values, setup.shapes)) | dict(start)
        setup = read_setup(cost, start, bounds, fixed, tied)
    setup = with_constraints(setup, constraints)
    options = read_options(method, tolerance, max_iterations)
    noise, n = read_noise(noise), read_number(n, setup)
    with watched(executor, "Toys", n) as runner:
        scatters: Sequence[float | None] = [None] * len(setup.cost.parts)
        if any(part.scatter_unknown for part in setup.cost.parts):
            scatters = scatters_of(usable(driver.fit(setup, options)))
        if free_sizes(setup):
            setup = sizes.restricted_at(setup, values)
        source = Repetitions(simulated(setup, values, noise, scatters), read_seed(seed), n)
        return run_study(Toys, Study.of(setup, options, values, source), runner, Result)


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
        given = dict(zip(cost.names if setup.shapes else setup.names, truth, strict=True))
    given = by_element(given, setup.shapes, "truth")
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
