"""Find the fits that end at a symmetric image of the minimum that their start asks for."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.canonical_signs import with_start_signs
from talweg.problem.problem import Problem
from talweg.studies.block import Block
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data

# A choice: costs that differ by less than this share may be equal. The single fit decides.
_LEVEL = 1e-6


def mirror_images(
    loop: CompiledLoop, block: Block, data: Data, minima: Minima, columns: Mapping[Hashable, Floats]
) -> Flags:
    """The minima to which a single fit might give back the signs or the order of their starts."""
    problem, found = loop.problem, np.zeros(block.count, bool)
    if problem.conditions or problem.is_linear:
        return found
    starts: dict[str, Any] = {**problem.setup.starts, **block.starts}
    found |= minima.converged & _exchanged(problem, starts, columns)

    def is_level(points: Floats, wanted: Flags) -> Flags:
        costs = loop.quadratics(data, points, wanted & minima.converged).value
        return abs(costs - minima.values) <= _LEVEL * abs(minima.values)  # type: ignore[no-any-return]

    errors = np.column_stack([columns["error", name] for name in problem.free])
    signs = np.stack(np.broadcast_arrays(*(starts.get(n, 0.0) for n in problem.free)), axis=-1)
    points = with_start_signs(problem, is_level, minima.points, errors, signs)
    return found if points is minima.points else found | (points != minima.points).any(axis=1)


def _exchanged(
    problem: Problem, starts: Mapping[str, Any], columns: Mapping[Hashable, Floats]
) -> Any:
    """The fits in which two like pieces of the model have ended in the other order."""
    found: Any = False
    if len(problem.free) < len(problem.linear) + 2:
        return found
    from talweg.fitting.canonical_order import like_pieces

    with np.errstate(all="ignore"):
        for a, b in like_pieces(problem):
            pairs = [(problem.free[i], problem.free[j]) for i, j in zip(a, b, strict=True)]
            agreement = sum(
                (starts[i] - starts[j])
                * (columns["value", i] - columns["value", j])
                * (columns["error", i] ** -2.0 + columns["error", j] ** -2.0)
                for i, j in pairs
                if i in starts and j in starts
            )
            found = found | (agreement < 0)
    return found
