"""Find the fits that end at a symmetric image of the minimum that their start asks for."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.canonical_signs import with_start_signs
from talweg.studies.block import Block
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data
lazy from talweg.fitting.canonical_order import are_exchanged

# A choice: costs that differ by less than this share may be equal. The single fit decides.
_LEVEL = 1e-6


def symmetric_images(
    loop: CompiledLoop, block: Block, data: Data, minima: Minima, columns: Mapping[Hashable, Floats]
) -> Flags:
    """The minima to which a single fit might give back the signs or the order of their starts."""
    problem, found = loop.problem, np.zeros(block.count, bool)
    if problem.conditions or problem.is_linear:
        return found
    given: dict[str, Any] = {**problem.setup.starts, **block.starts}
    starts = np.stack(np.broadcast_arrays(*(given.get(n, np.nan) for n in problem.free)), axis=-1)
    errors = np.column_stack([columns["error", name] for name in problem.free])
    if len(problem.free) >= len(problem.linear) + 2:
        found |= minima.converged & are_exchanged(
            problem, minima.points[:, : len(problem.free)], starts, errors**-2.0
        )

    def is_level(points: Floats, wanted: Flags) -> Flags:
        costs = loop.quadratics(data, points, wanted & minima.converged).value
        return abs(costs - minima.values) <= _LEVEL * abs(minima.values)  # type: ignore[no-any-return]

    points = with_start_signs(problem, is_level, minima.points, errors, starts)
    return found if points is minima.points else found | (points != minima.points).any(axis=1)
