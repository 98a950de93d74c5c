"""Interpolation: a search for each point's interval, gathers of coefficients, and arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.arrays.traced import Arrays
from talweg.graph.symbols import concrete, varies


def searchsorted(arrays: Arrays, a: Any, v: Any, side: str = "left") -> Any:
    if not (varies(a) or varies(v)):
        return np.searchsorted(concrete(a), concrete(v), side)  # type: ignore[call-overload]
    graph, table = arrays.graph, arrays.flat(a)
    if side == "left":
        return table.size - searchsorted(arrays, -table[::-1], -arrays.of(v), "right")
    return arrays.mapped(lambda at: graph.take(table, graph.lift(at), "search"), [v])


def piecewise_polynomial(
    arrays: Arrays, x: Any, breaks: Any, origins: Any, coefficients: Sequence[Any]
) -> Any:
    """Σ c (x - origin)^k, highest power first, with one more interval than there are breaks."""
    piece = searchsorted(arrays, breaks, x, "right")

    def of_piece(table: Any) -> Any:
        if not varies(piece):
            return (arrays.of(table) if varies(table) else table)[piece]
        column = arrays.flat(table)
        return arrays.mapped(lambda index: arrays.graph.take(column, index), [piece])

    offset = x - of_piece(origins)
    value, *rest = map(of_piece, coefficients)
    for coefficient in rest:
        value = value * offset + coefficient
    return value


def interp(arrays: Arrays, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (arrays.of(a) if varies(a) else np.array(concrete(a), float) for a in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2 or fp.dtype == complex:
        raise TypeError

    def joined(*parts: Any) -> Any:
        return arrays.call(np.hstack, [parts], {}) if varies(parts) else np.hstack(parts)

    slopes = joined(0.0, np.diff(fp) / np.diff(xp), 0.0)
    heights = joined(fp[0] if left is None else left, fp)
    value = piecewise_polynomial(arrays, x, xp, joined(xp[0], xp), [slopes, heights])
    return value if right is None else np.where(x > xp[-1], right, value)


RULES: dict[Any, Callable[..., Any]] = {np.interp: interp, np.searchsorted: searchsorted}
