"""Candidates in the making: which parameters have values yet, and the graph at those values."""

from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.evaluation import evaluate
from talweg.graph.operations import OPERATIONS, array_function
from talweg.graph.tape import Tape
from talweg.starts.features import decades
from talweg.starts.subsample import Rows


class Draft:
    """Rows of parameter values, whose ``open`` columns are yet to be drawn."""

    def __init__(
        self, random: np.random.Generator, points: Floats, opened: set[int], box: Floats
    ) -> None:
        self.random, self.points, self.open, self.box = random, points, opened, box
        self.count, self.steps = len(points), 0

    def chance(self, probability: float) -> Any:
        return self.random.random(self.count) < probability

    def signs(self, positive: float) -> Floats:
        return np.where(self.chance(positive), 1.0, -1.0)

    def decades(self, low: Floats | float, high: Floats | float) -> Floats:
        return decades(self.random, low, high, self.count)

    def anything(self) -> Floats:
        """Sizes for a number of which nothing is known: most near 1, a few far from it."""
        widths = self.random.choice([0.5, 1.5, 4.0, 8.0], self.count, p=[0.35, 0.35, 0.2, 0.1])
        return 10 ** (widths * self.random.normal(size=self.count))  # type: ignore[no-any-return]

    def assign(self, j: int, values: Floats) -> None:
        """Close a parameter. A value outside its bounds is mirrored, or else drawn within them."""
        low, high = self.box[:2, j]
        values = np.where(np.isfinite(values), values, self.anything())
        if low > -np.inf or high < np.inf:
            values = np.where((low < values) & (values < high), values, -values)
            values = np.where((low < values) & (values < high), values, self._within(j, values))
        self.points[:, j] = values
        self.open.discard(j)

    def _within(self, j: int, wanted: Floats) -> Floats:
        low, high = self.box[:2, j]
        if np.isinf(high - low):
            edge, side = (low, 1) if np.isfinite(low) else (high, -1)
            sizes = np.where(self.chance(0.5), abs(wanted), abs(edge) or 1.0)
            return edge + side * sizes * self.decades(1e-2, 10.0)  # type: ignore[no-any-return]
        even = self.random.uniform(low, high, self.count)
        if low > 0 or high < 0:
            return np.where(self.chance(0.5), even, self.decades(low, high))
        return even * np.where(self.chance(0.7), 1.0, self.decades(1e-4, 1.0))


class Columns:
    """Entries of a graph at some rows, for all candidates at once."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._data: dict[int, Any] = {}

    def data(self, index: int) -> Any:
        """An entry that depends on no parameter."""
        if index not in self._data:
            self._data[index] = np.asarray(evaluate(self.tape, [index], ())[0], dtype=float)
        return self._data[index]

    def at(self, index: int, points: Floats, rows: Rows) -> Floats:
        """``rows`` has a line for each candidate, or one for all. So has the result."""
        tape, known, pending = self.tape, dict[int, Any](), [index]
        while pending:
            name, detail, *arguments = tape.entries[top := pending.pop()]
            if not tape.varies[top]:
                known[top] = self.data(top)[rows] if tape.axes[top] else self.data(top)
            elif name == "parameter":
                known[top] = points[:, detail, None]
            elif name not in OPERATIONS and name != "spread":
                known[top] = np.ones((1, 1))  # a sum over rows, of which a few rows say nothing
            elif missing := [argument for argument in arguments if argument not in known]:
                pending += [top, *missing]
            elif top not in known:
                function = np.positive if name == "spread" else array_function(name)
                known[top] = 1.0 * function(*(known[argument] for argument in arguments))
        return known[index] + np.zeros((len(points), 1))  # type: ignore[no-any-return]
