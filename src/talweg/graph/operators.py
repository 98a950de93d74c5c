"""The operations between whole columns: one row each, with its NumPy form.

Everything else in a graph is elementwise, and so is fused into loops. These are the boundaries
between the loops. Each reads columns that are stored in memory.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy from scipy.linalg import solve_triangular

from talweg.arrays import Floats


class Operator(NamedTuple):
    """One row of the table."""

    function: Callable[..., Any]
    """Of the result's length, the entry's detail and the values of the arguments."""
    linear: slice
    """The arguments in each of which it is linear. It has no derivative by the others."""


def positions(index: Any, length: int) -> Any:
    """Whole numbers within a table, as a kernel makes them of floats."""
    return np.fmin(np.fmax(index, 0), length - 1).astype(np.intp)


def _placed(length: int, _: Any, values: Floats, offset: float) -> Floats:
    return np.pad(values, (int(offset), length - int(offset) - len(values)))


def _whitened(_: int, __: Any, values: Floats, factor: Floats) -> Any:
    return solve_triangular(factor, values, lower=True, check_finite=False)


_FIRST, _NONE = slice(0, 1), slice(0)

OPERATORS: dict[str, Operator] = {
    "stored": Operator(lambda n, _, values: np.asarray(values, float), _FIRST),
    # A slice, and its transpose.
    "window": Operator(lambda n, _, table, offset: table[int(offset) :][:n], _FIRST),
    "placed": Operator(_placed, _FIRST),
    # A gather, and its transpose, the segment sum.
    "take": Operator(lambda n, _, table, index: table[positions(index, len(table))], _FIRST),
    "scatter": Operator(
        lambda n, _, rows, index: np.bincount(positions(index, n), rows, n), _FIRST
    ),
    # How many elements of a sorted table are no greater than a value.
    "search": Operator(lambda n, _, table, at: 1.0 * np.searchsorted(table, at, "right"), _NONE),
    "whiten": Operator(_whitened, _FIRST),
    "bin_totals": Operator(lambda n, _, rows, offsets: np.add.reduceat(rows, offsets[:-1]), _FIRST),
    "multilinear": Operator(lambda n, detail, f, *rest: f(detail[1], *rest), slice(1, None)),
}
"""Beside these, ``"join"`` is linear in all its parts together. ``"solved"`` is the x for which a
bilinear ``product(a, x)`` equals b. ``"expansion"`` is a derivative of an `Expandable`.
"""

LOOKUPS = frozenset({"take", "search"})
"""They read a table, but act row by row on their second argument."""

CALLS = frozenset({"multilinear", "solved", "expansion"})
"""They are computed by the Python object that is their first argument."""

BETWEEN_LOOPS = frozenset({*OPERATORS, *CALLS, "join"})

STORED = BETWEEN_LOOPS - LOOKUPS | {"column", "vector", "opaque"}
"""The operations whose column lies in memory."""


class Multilinear:
    """A function of columns that is linear in each, such as a convolution or a matrix product.

    Its variant 0 is the function. Variant j is its transpose by operand j, counted from 1, and
    takes a column like the result in that operand's place. A transpose that is not given is formed
    from the function's matrix.
    """

    def __init__(self, sizes: Sequence[int], *variants: Callable[..., Any]) -> None:
        self.sizes, self.variants = sizes, variants

    @property
    def price(self) -> float:
        """The nominal seconds of a call with its derivatives, for the search of start values."""
        return 3e-5 + 5e-8 * sum(self.sizes)

    def __call__(self, variant: int, *operands: Floats) -> Any:
        if variant < len(self.variants):
            return self.variants[variant](*operands)
        before, given, after = operands[: variant - 1], operands[variant - 1], operands[variant:]
        matrix = self._matrix(before, after) if before or after else self._constant_matrix
        return matrix @ given

    def _matrix(self, before: Sequence[Floats] = (), after: Sequence[Floats] = ()) -> Floats:
        units = np.eye(self.sizes[len(before)])
        return np.array([self.variants[0](*before, unit, *after) for unit in units])

    _constant_matrix = functools.cached_property(_matrix)


class Expandable(Protocol):
    """A function from a few numbers to a column, which computes its own derivatives."""

    def __call__(self, order: int, point: Floats, /) -> Floats:
        """The column, then its derivative by each number, then by each pair, up to an order."""


def place_in_expansion(by: Sequence[int], count: int) -> int:
    """Which of an `Expandable`'s columns is the derivative by these of so many numbers."""
    return functools.reduce(lambda place, j: place * count + 1 + j, by, 0)
