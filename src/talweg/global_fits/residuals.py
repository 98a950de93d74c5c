"""The residuals of a global fit, laid out as its data were given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.global_fits.conclusion import GlobalEstimate
from talweg.inference.residuals import FittedPart, in_shape
from talweg.studies.block import Block


def fitted_sets(whole: GlobalEstimate) -> list[FittedPart]:
    """The parts of one data set after another, and then those that count once."""
    found = []
    for row, point in enumerate(whole.found.points):
        problem = whole.sets.problem_of(row, point)
        found += [
            FittedPart(problem, j, point, whole.outer.variance) for j in range(len(problem.parts))
        ]
    return found + FittedPart.each_of(whole.outer)[1:]


def gathered(parts: list[FittedPart], read: Callable[[FittedPart], Any], block: Block) -> list[Any]:
    """What is read from each part, with a first axis of data sets or in the long table's order."""
    found, end = list[Any](), block.count * len(block.parts)
    for j, sets in enumerate(block.parts):
        own = parts[j : end : len(block.parts)]
        rows = list(map(read, own))
        if rows[0] is None:
            found.append(None)
        elif groups := getattr(sets.build, "groups", None):
            table = np.empty(len(groups.rows), rows[0].dtype)
            table[groups.rows] = np.concatenate(rows)
            found.append(in_shape(groups.whole, table))
        else:
            rows = [in_shape(each.cost, row) for each, row in zip(own, rows, strict=True)]
            found.append((np.ma if any(map(np.ma.isMA, rows)) else np).stack(rows))
    return found + [
        in_shape(each.cost, read(each)) for each in parts[end:] if not each.cost.is_auxiliary
    ]
