"""The sweep operator on a stack of symmetric matrices (Goodnight, Am. Stat. 33, 1979).

Sweeping some variables eliminates them, as a Schur complement does. Here each matrix of the stack
has its own choice of variables, and one that is not determined is left out.
"""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats


class Swept(NamedTuple):
    """For matrices [[A, B], [B', C]] whose block A was swept. Each has the shape (count, k, k)."""

    inverse: Floats
    """A^-1, and 0 for all other variables."""
    follow: Floats
    """The columns [-A^-1 B, I] by which the minimum over the swept variables follows the others."""
    complement: Floats
    """C - B' A^-1 B, and 0 for the swept variables."""
    swept: Flags
    """Of the shape (count, k). It is false where a wanted pivot was not positive."""


def sweep(matrices: Floats, wanted: Flags, precision: float) -> Swept:
    """Sweep the ``wanted`` variables, but those whose pivot keeps under ``precision`` of itself."""
    # With the stack as the last axis, NumPy's inner loops are long.
    table, swept = matrices.transpose(1, 2, 0).copy(), wanted.T.copy()
    least = precision * abs(table.diagonal().T)
    for j in np.flatnonzero(swept.any(axis=1)):
        swept[j] &= table[j, j] > least[j]
        column, reciprocal = table[j].copy(), 1 / np.where(swept[j], table[j, j], np.inf)
        table -= column[:, None] * (column * reciprocal)
        table[j] = table[:, j] = np.where(swept[j], column * reciprocal, column)
        table[j, j] = np.where(swept[j], -reciprocal, column[j])
    rows, columns = swept[:, None], swept[None]
    follow = np.where(rows, -table, np.eye(len(swept))[..., None]) * ~columns
    blocks = -table * (rows & columns), follow, table * ~(rows | columns)
    inverse, follow, complement = (block.transpose(2, 0, 1) for block in blocks)
    return Swept(inverse, follow, complement, swept.T)
