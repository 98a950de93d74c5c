"""Variable projection: the cost of many data sets, minimised over the parameters of each.

What is left is a function of the few outer parameters (Golub and Pereyra, Inverse Problems 19,
2003). Its curvature is the sum of each data set's Schur complement, so time and memory are linear
in the number of data sets.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.elements import split
from talweg.global_fits.sets import Sets
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.status import Status
from talweg.optimize.sweep import Swept, sweep

# What a `Projection` is asked for, as its first argument.
COST, MEAT, CHANGE = range(3)

# The share of its own curvature below which a pivot is rounding error. An exact Hessian also holds
# the last residuals, and differences hold their noise.
_ROUNDING, _ROUGH = 1e-12, 1e-7


class Layout(NamedTuple):
    """Where the m outer parameters stand among the k free ones of the data sets.

    A shared parameter stands in a column of all data sets, and an element such as ``a[3]`` in one.
    """

    names: tuple[str, ...]
    places: tuple[tuple[slice, int], ...]
    """The rows and the column of each."""
    held: Flags
    """Of the shape (count, k)."""

    @classmethod
    def of(cls, sets: Sets, names: Sequence[str]) -> Layout:
        places, held = [], np.zeros((sets.count, len(sets.setup.free)), bool)
        for name, row in map(split, names):
            rows = slice(None) if row is None else slice(row, row + 1)
            places.append((rows, sets.setup.free.index(name)))
            held[places[-1]] = True
        return cls(tuple(names), tuple(places), held)

    def columns(self, matrices: Floats) -> Floats:
        """Matrices (count, n, k) by each data set's parameters, as (count, n, m) by the outer."""
        found = np.zeros((*matrices.shape[:2], len(self.names)))
        for i, (rows, j) in enumerate(self.places):
            found[rows, :, i] = matrices[rows, :, j]
        return found

    def total(self, vectors: Floats) -> Floats:
        """The sum (m, ...) of the data sets' (count, k, ...), by the outer parameters."""
        sums = [vectors[rows, j].sum(axis=0) for rows, j in self.places]
        return np.reshape(sums, (len(sums), *vectors.shape[2:]))


class Projected:
    """The data sets at their minima, for one value of the outer parameters."""

    def __init__(self, sets: Sets, layout: Layout, points: Floats) -> None:
        self.sets, self.layout, self.points = sets, layout, points
        self.statuses: Integers
        self.quadratics: Quadratic
        self.statuses, self.quadratics = sets.minimise(points, layout.held)
        is_finite = (self.statuses != Status.NOT_FINITE).all()
        self.value = float(self.quadratics.value.sum()) if is_finite else math.nan
        problem = sets.problem
        self.precision = _ROUGH if problem.two_curvatures or problem.is_opaque else _ROUNDING

    @cached_property
    def sandwich(self) -> tuple[Floats, Floats]:
        """Each data set's curvature (count, k, k), and that which its gradient's variance gives."""
        if not self.sets.problem.sandwiched:
            return self.quadratics.curvature, self.quadratics.curvature
        found = self.sets.evaluate(lambda problem: problem.form("sandwich"), self.points)
        bread, meat = found.reshape(-1, 2, self.quadratics.k, self.quadratics.k).swapaxes(0, 1)
        return bread, meat

    @cached_property
    def on_bound(self) -> Flags:
        """For each data set, its own parameters that a bound or a kink holds."""
        bounds = self.sets.problem.bounds
        on_kink = (bounds.kinks > 0) & (self.points[:, : len(bounds.kinks)] == 0)
        return (bounds.active(self.points) | on_kink) & ~self.layout.held  # type: ignore[no-any-return]

    @cached_property
    def swept(self) -> Swept:
        return sweep(self.sandwich[0], ~(self.layout.held | self.on_bound), self.precision)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient (m,) and the curvature (m, m) by the outer parameters.

        Along a direction that the own parameters can take over, both are rounding and are set to 0.
        """
        layout, swept = self.layout, self.swept
        gradient = layout.total(np.einsum("nij,ni->nj", swept.follow, self.quadratics.gradient))
        curvature = layout.total(layout.columns(swept.complement))
        scales = np.sqrt(abs(layout.total(self.sandwich[0].diagonal(axis1=1, axis2=2))))
        scales[scales == 0] = 1.0
        if not np.isfinite(curvature).all():
            return gradient, curvature
        values, vectors = np.linalg.eigh(curvature / np.outer(scales, scales))
        if not (is_null := abs(values) < self.precision).any():
            return gradient, curvature
        along = vectors.T @ (gradient / scales)
        # A gradient that is more than rounding stays, as that of a yield with no event does.
        along[is_null & (abs(along) < 1e-3)], values[is_null] = 0.0, 0.0
        gradient, curvature = vectors @ along, vectors * values @ vectors.T
        seen = abs(curvature.diagonal()) >= self.precision
        gradient[~seen & (abs(gradient) < 1e-3)] = 0.0
        return scales * gradient, np.outer(seen * scales, seen * scales) * curvature

    @cached_property
    def meat(self) -> Floats:
        """The curvature (m, m) that the variance of the gradient amounts to."""
        follow = self.swept.follow
        reduced = follow.swapaxes(1, 2) @ self.sandwich[1] @ follow
        return self.layout.total(self.layout.columns(reduced))

    @cached_property
    def updates(self) -> Floats:
        """For each data set, its next lagged inputs and then their relative change."""
        return self.sets.evaluate(lambda problem: problem.form("updates"), self.points)


class Projection:
    """The projected cost as an opaque function of a graph, but with exact derivatives.

    Its arguments are what is asked for, a count of reweightings, and the outer parameters. For
    `MEAT` it is a function whose Hessian is `Projected.meat`. When the count changes, the data sets
    update their lagged inputs. Each minimisation begins where the cost was lowest so far.
    """

    label, precision, fine = "", 1e-15, False

    def __init__(self, sets: Sets, layout: Layout, points: Floats) -> None:
        self.sets, self.layout, self.points = sets, layout, points
        self._lowest: Projected | None = None
        self._known: dict[tuple[float, ...], Projected] = {}
        self._reweightings = 0.0

    def at(self, values: Sequence[float]) -> Projected:
        if (key := tuple(values)) not in self._known:
            points = self.points.copy()
            for place, value in zip(self.layout.places, values, strict=True):
                points[place] = value
            found = Projected(self.sets, self.layout, points)
            if found.value < (self._lowest.value if self._lowest else math.inf):
                self._lowest, self.points = found, points
            self._known = {k: old for k, old in self._known.items() if old is self._lowest}
            self._known[key] = found
        return self._known[key]

    @np.errstate(all="ignore")
    def derivatives(self, point: Sequence[float], orders: Collection[tuple[int, ...]]) -> list[Any]:
        asked, reweightings, *values = point
        if reweightings > self._reweightings:
            found = self.at(values)
            self.points = np.hstack([found.points[:, : found.quadratics.k], found.updates[:, :-1]])
            self._lowest, self._known = None, {}
        self._reweightings, found = reweightings, self.at(values)
        if asked == CHANGE:
            return [abs(found.updates[:, -1]).max(keepdims=True)]
        if not math.isfinite(found.value) or not any(orders):
            return [np.array([found.value])] * len(orders)
        gradient, curvature = found.derivatives
        tables = (found.value, gradient, curvature)
        tables = (0.0, 0 * gradient, found.meat) if asked == MEAT else tables
        return [
            np.array([np.asarray(tables[len(order)])[tuple(j - 2 for j in order)]])
            for order in orders
        ]

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Any:
        return self.derivatives(point.tolist(), [order])[0]

    def use_best_differences(self) -> None:
        for problem in self.sets.alone.values():
            for function in problem.opaque_functions():
                function.use_best_differences()

    def polish(self) -> bool:
        return False

    def repeats(self) -> bool:
        return True  # each data set is checked for itself

    def witness(self) -> Callable[[], bool]:
        if (found := self._lowest) is None:
            return partial(bool, True)
        return partial(_is_unchanged, self.sets, found.points[0], found.quadratics.value[0])


def _is_unchanged(sets: Sets, point: Floats, value: float) -> bool:
    """Whether a new trace of the first data set still gives the cost that it gave."""
    anew = sets.problem_of(0, point).quadratic(point).value
    return not abs(anew - value) > 1e-6 * abs(value) + 1e-3 * (value > 1)
