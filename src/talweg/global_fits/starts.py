"""Start values for a global fit: the shared ones from pilot fits, and then each data set's own."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.local_fit import Options
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.studies.block import Block
from talweg.studies.stacked import Stacked
lazy from talweg.studies.schedule import Runner
lazy from talweg.studies.warm_start import WarmFitter

_PILOTS = 5  # a choice


def given_starts(setup: Setup, block: Block) -> Floats:
    """A row for each data set, with a number in bounds where no start value is known."""
    filled = setup.filled()
    columns = (block.starts.get(name, filled[name]) for name in setup.free)
    table = np.column_stack([np.broadcast_to(column, block.count) for column in columns])
    return np.where(np.isfinite(table), table, list(filled.values()))


def shared_candidates(
    setup: Setup, block: Block, shared: Collection[str]
) -> list[dict[str, float]]:
    """Values for the shared parameters: the median of some pilot fits, and then each of those.

    A pilot is one data set fitted alone, with a search. It may determine them poorly or not at all.
    """
    known = {name: value for name, value in setup.filled().items() if name in shared}
    found = []
    if not known.keys() <= setup.starts.keys():
        for row in np.unique(np.linspace(0, block.count - 1, _PILOTS).astype(int)).tolist():
            with suppress(InputError):  # it may have too few points to be fitted alone
                pilot = driver.fit(block.setup(setup, row), Options())
                found.append({name: pilot.values[name] for name in known})
    if not found:
        return [known]
    return [{name: float(np.median([each[name] for each in found])) for name in known}, *found]


def own_starts(setup: Setup, source: Stacked, block: Block, shared: Mapping[str, float]) -> Floats:
    """A row for each data set. Its missing values are searched for, given the shared ones."""
    table = given_starts(replace(setup, starts={**setup.starts, **shared}), block)
    own = tuple(name for name in setup.free if name not in shared)
    starts = {name: value for name, value in setup.starts.items() if name in own}
    if set(own) <= starts.keys() | block.starts.keys():
        return table
    single = replace(setup, free=own, fixed={**setup.fixed, **shared}, starts=starts)
    if not any(part.mixture for part in setup.cost.parts) and Problem(single, {}).is_linear:
        return table
    rows = Runner().run(WarmFitter.of(single, Options(), source), source)
    for name in own:
        values = rows.columns["value", name]
        if (known := np.isfinite(values)).any():
            table[:, setup.free.index(name)] = np.where(known, values, np.median(values[known]))
    return table
