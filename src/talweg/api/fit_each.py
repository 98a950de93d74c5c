"""Fit one model to many data sets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.api.constraints import Constraint, with_constraints
from talweg.api.fit import read_options
from talweg.api.fits import Fits
from talweg.api.running import collected, watched
from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.data import inputs
from talweg.errors import InputError
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.inference.goodness import is_testable
from talweg.models.model import UNBOUNDED
from talweg.problem.setup import Setup, read_setup
from talweg.studies.stacked import Stacked
from talweg.studies.table import require_room
from talweg.studies.warm_start import WarmFitter


def fit_each(
    cost: Cost,
    start: Any = None,
    *,
    executor: Any = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, Any] | Sequence[str] | None = None,
    tied: Mapping[str, str | Callable[..., Any]] | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    method: Any = "auto",
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Fits:
    """Fit each data set on its own. The first axis of the observations counts the data sets.

    x and the uncertainties are shared, or have that axis too. Events come as a list of arrays. In
    a sum, a part with one data set, such as a `Prior`, is shared. A data set that holds NaN or
    cannot be fitted is marked in ``status``, and does not stop the others.

    Args:
        cost: As for `fit`, with several data sets.
        start: As for `fit`, and each value may be an array with one for each data set. Missing
            ones are searched for.
        executor: A ``concurrent.futures`` executor or a Dask client. The default is all cores.
        fixed: Each value may be an array too. The rest are as in `fit`.

    Raises:
        InputError: An argument cannot be used, or the results would not fit in memory.
    """
    if not isinstance(cost, Cost):
        read_setup(cost, None, None, None, None)  # it says what a cost is
    stacks = tuple(part.stack for part in cost.summands)
    counts = {stack.count for stack in stacks if stack is not None}
    if len(counts) != 1:
        raise InputError(
            f"The parts of the cost hold {' and '.join(map(str, sorted(counts)))} data sets. Give "
            "each the same number, or one data set that all share."
            if counts
            else "fit_each needs several data sets, along the first axis of the observations. For "
            "one data set, use tw.fit."
        )
    (count,) = counts
    templates = [
        part if stack is None else stack.template()
        for part, stack in zip(cost.summands, stacks, strict=True)
    ]
    shared_start, starts = _split(start, count, "start")
    shared_fixed, held = _split(fixed, count, "fixed") if hasattr(fixed, "keys") else (fixed, {})
    setup = read_setup(Sum(*templates), shared_start, bounds, shared_fixed, tied)
    setup = with_constraints(setup, constraints)
    starts = {setup.names[key] if isinstance(key, int) else key: starts[key] for key in starts}
    if not hasattr(fixed, "keys"):  # those are held at their start values
        held = {name: values for name, values in starts.items() if name in setup.fixed}
    starts = {name: values for name, values in starts.items() if name in setup.free}
    _require_inside(starts, setup, "start")
    _require_inside(held, setup, "fixed")
    require_room(count, 2 * len(setup.names) + 3, "Fit the data sets in several portions.")
    options = read_options(method, tolerance, max_iterations)

    given = frozenset(setup.starts) - setup.suggested
    source = Stacked(count, setup.cost.parts, stacks, starts, held, given)
    with watched(executor, "Data sets", count) as runner:
        batch = WarmFitter.of(setup, options, source)
        tested = is_testable(batch.fitter.problem)
        return collected(runner, batch, source, lambda rows: Fits(rows, setup.names, tested))


def _split(given: Any, count: int, place: str) -> tuple[Any, dict[Any, Floats]]:
    """The argument with a number in place of each array, and those arrays by name or position."""
    if hasattr(given, "keys"):
        values = {key: given[key] for key in given.keys()}  # noqa: SIM118  # or a data frame
    elif isinstance(given, list | tuple | np.ndarray):
        is_table = isinstance(given, np.ndarray) and given.ndim == 2 and len(given) == count
        values = dict(enumerate(given.T if is_table else given))  # type: ignore[union-attr]
    else:
        return given, {}
    arrays = {}
    for key, value in values.items():
        if isinstance(value, list | tuple) or np.ndim(value):
            label = f"{place}[{key!r}]"
            array = inputs.as_array(value, label)
            if array.shape[0] != count or array.size != count:
                raise InputError(
                    f"{label} has the shape {array.shape}, and there are {count:,} data sets. "
                    "Give one number, or one for each."
                )
            array = arrays[key] = array.flatten()
            values[key] = array[np.argmax(np.isfinite(array))]
    return values if hasattr(given, "keys") else list(values.values()), arrays


def _require_inside(arrays: Mapping[str, Floats], setup: Setup, place: str) -> None:
    for name, values in arrays.items():
        low, high = setup.bounds.get(name, UNBOUNDED)
        inputs.require(
            ~((values < low) | (values > high)),
            values,
            f"{place}[{name!r}]",
            f"Its bounds are ({low:g}, {high:g}). Move it inside, or give wider bounds.",
        )
