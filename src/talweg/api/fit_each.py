"""Fit one model to many data sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from talweg.api.constraints import Constraint, with_constraints
from talweg.api.data_sets import read_parts, read_sets
from talweg.api.fit import read_options
from talweg.api.fits import Fits
from talweg.api.running import collected, watched
from talweg.costs.base import Cost
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.inference.goodness import is_testable
from talweg.problem.dependence import free_sizes
from talweg.studies.table import require_room
from talweg.studies.warm_start import WarmFitter


def fit_each(
    cost: Cost,
    start: Any = None,
    *,
    by: Any = None,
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

    In a stack of images whose first or last axis is that of x, each pixel is a data set, and the
    results are maps.

    x and the uncertainties are shared, or have that axis too. Events come as a list of arrays. In
    a sum, a part with one data set, such as a `Prior`, is shared. A data set that holds NaN or
    cannot be fitted is marked in ``status``, and does not stop the others.

    Args:
        cost: As for `fit`, with several data sets.
        start: As for `fit`, and each value may be an array with one for each data set. Missing
            ones are searched for.
        by: For one long table, a label for each point or event. The data sets may then differ in
            length, and ``groups`` holds the sorted labels.
        executor: A ``concurrent.futures`` executor or a Dask client. The default is all cores.
        fixed: Each value may be an array too. The rest are as in `fit`.

    Raises:
        InputError: An argument cannot be used, or the results would not fit in memory.
    """
    parts = read_parts(cost, by, "fit_each")
    setup, source = read_sets(parts, start, bounds, fixed, tied)
    setup, count = with_constraints(setup, constraints), parts.count
    require_room(count, 2 * len(setup.names) + 3, "Fit the data sets in several portions.")
    options = read_options(method, tolerance, max_iterations)

    with watched(executor, "Data sets", count) as runner:
        batch = WarmFitter.of(setup, options, source)
        data = [part for part in setup.cost.parts if part.sizes]
        if free_sizes(setup) and (len(setup.cost.parts) > 1 or len(data[0].noise.sources) > 1):  # type: ignore[union-attr]
            batch = replace(batch, warm_starts=())  # each data set has its own leverages
        tested = is_testable(batch.fitter.problem)
        return collected(
            runner,
            batch,
            source,
            lambda rows: Fits(rows, setup.names, tested, parts.labels, parts.shape),
        )
