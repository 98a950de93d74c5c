"""From the estimate of the outer parameters to the values and covariance of all."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.diagnostics.diagnosis import alarms
from talweg.elements import Parameters, split
from talweg.fitting.block_covariance import BlockCovariance
from talweg.fitting.covariance import ParameterCovariance, covariance_at
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.solution import SolverResult
from talweg.global_fits.cost import ProjectedCost
from talweg.global_fits.projection import Projected
from talweg.kernel.routine import bind_nodes
from talweg.optimize.status import Status
from talweg.optimize.sweep import sweep
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
lazy from talweg.fitting.sizes import with_sizes

_MOST_NAMED = 5  # a choice: data sets that a note lists


def projected_part(estimate: Estimate) -> ProjectedCost:
    part = estimate.problem.parts[0]
    assert isinstance(part, ProjectedCost)
    return part


def conditional_setup(found: Projected, row: int) -> Setup:
    """The fit of one data set from its present values, with the outer parameters fixed."""
    setup = found.sets.setup_of(row)
    values = dict(zip(setup.free, found.points[row].tolist(), strict=False))
    held = {
        n: values.pop(n) for n, flag in zip(setup.free, found.layout.held[row], strict=True) if flag
    }
    return replace(
        setup,
        free=tuple(values),
        fixed={**setup.fixed, **held},
        starts=values,
        suggested=frozenset(),
    )


class GlobalEstimate:
    """The values and errors of all parameters, of which those that are not shared are arrays.

    A data set whose errors need more than the inverse of its curvature, as on a bound of a
    likelihood or where a parameter has no effect, is concluded as a single fit.
    """

    def __init__(self, outer: Estimate) -> None:
        self.outer, self.part = outer, projected_part(outer)
        self.sets, self.found = self.part.sets, self.part.at(outer.values)
        own = self.sets.setup.names
        self.arrays = [name for name in own if name not in self.part.names]
        scalars = [name for name in outer.values if split(name)[0] not in self.arrays]
        self.singles: dict[int, Estimate] = {}
        with np.errstate(all="ignore"):
            values, gradients = self._values_and_gradients()
            blocks, loadings, inner = self._covariance(gradients)
        entries = dict(zip(self.arrays, values.T.copy(), strict=True))
        self.values = Parameters({n: entries.get(n, outer.values.get(n)) for n in (*own, *scalars)})
        rows = dict(zip(self.arrays, loadings.swapaxes(0, 1), strict=True))
        for name in scalars:
            rows[name] = np.zeros((1, len(inner)))
            rows[name][0, : len(outer.problem.free)] = outer.gradients[[*outer.values].index(name)]
        ends = np.cumsum([0, *(len(rows[name]) for name in self.values)]).tolist()
        self.firsts = dict(zip(self.values, ends, strict=False))
        stacked = np.concatenate([rows[name] for name in self.values])
        stacked[outer.free_covariance.undetermined(stacked[:, : len(outer.problem.free)])] = np.nan
        firsts = np.array([self.firsts[name] for name in self.arrays], np.int64)
        self.covariance = BlockCovariance(blocks, firsts, stacked, inner)
        errors = np.split(np.sqrt(self.covariance.diagonal()), ends[1:-1])
        self.errors = Parameters(
            {n: e if n in entries else e.item() for n, e in zip(self.values, errors, strict=True)}
        )

    def places(self, names: Collection[str]) -> Integers:
        """The positions of some scalars or elements in the covariance."""
        return np.array([self.firsts[n] + (row or 0) for n, row in map(split, names)], np.int64)

    def _values_and_gradients(self) -> tuple[Floats, Floats]:
        """Of the p arrays in each data set, by its k free parameters: (count, p), (count, p, k)."""
        free, points = self.sets.setup.free, self.found.points
        if set(self.arrays) <= set(free):
            columns = [free.index(name) for name in self.arrays]
            return points[:, columns], np.eye(len(free))[None, columns]
        found = self.sets.evaluate(
            lambda problem: bind_nodes(
                [problem.scope.parameters[name] for name in self.arrays], 1, len(free)
            ),
            points,
        ).reshape(len(points), 1 + len(free), -1)
        return found[:, 0], found[:, 1:].swapaxes(1, 2)

    def _covariance(self, gradients: Floats) -> tuple[Floats, Floats, Floats]:
        """The blocks (count, p, p), loadings (count, p, r) and inner matrix of `BlockCovariance`.

        A data set's own estimate moves by -A^-1 g with its gradient g, and follows the outer one.
        The two are correlated only in a sandwich, which doubles the columns of the loadings.
        """
        found, outer, layout = self.found, self.outer, self.found.layout
        (bread, meat), problem = found.sandwich, self.sets.problem
        is_special = found.statuses != Status.CONVERGED
        if not problem.only_squares:
            is_special |= found.on_bound.any(axis=1) | self._on_wall()
        wanted = ~(layout.held | found.on_bound & is_special[:, None])
        swept = found.swept if not found.on_bound.any() else sweep(bread, wanted, found.precision)
        is_special |= (wanted & ~swept.swept).any(axis=1)

        by_free = outer.gradients[[outer.problem.setup.names.index(name) for name in layout.names]]
        # What is only rounding must not tie an element to an undetermined shared parameter.
        scales = np.sqrt(abs(bread.diagonal(axis1=1, axis2=2)))
        follows = abs(swept.follow) * scales[:, :, None] >= found.precision * scales[:, None, :]
        follow, inner = (
            layout.columns(swept.follow * follows) @ by_free,
            outer.free_covariance.matrix,
        )
        own, loadings = 2 * swept.inverse, follow
        if problem.sandwiched:
            own = own @ meat @ swept.inverse
            cross = swept.inverse @ meat @ follow @ outer.free_covariance.curvature_matrix
            loadings = np.concatenate([follow, cross * ~is_special[:, None, None]], axis=2)
            identity = np.eye(len(inner))
            inner = np.block([[inner, identity], [identity, 0 * identity]])
        blocks = gradients @ own @ gradients.swapaxes(1, 2)
        rows = [problem.setup.names.index(name) for name in self.arrays]
        for row in np.flatnonzero(is_special).tolist() if outer.solution.converged else ():
            setup = conditional_setup(found, row)
            single = self.singles[row] = fit_from(setup, setup.starts, Options())
            single = replace(single, free_covariance=_unscaled(single))
            blocks[row] = single.covariance[np.ix_(rows, rows)]
        return (
            blocks * (1.0 if outer.variance is None else outer.variance),
            gradients @ loadings,
            inner,
        )

    def _on_wall(self) -> Flags:
        if not any(term.wall is not None for term in self.sets.problem.terms):
            return np.zeros(self.sets.count, bool)
        return self.sets.evaluate(lambda problem: problem.form("wall"), self.found.points)[:, 0] > 0

    @cached_property
    def alarms(self) -> tuple[Note, ...]:
        """Those of the outer fit, and one for each kind that single data sets raise."""
        kinds: dict[str, dict[int, Note]] = {}
        for row, single in self.singles.items():
            for note in alarms(replace(single, variance=self.outer.variance)):
                kinds.setdefault(note.kind, {})[row] = note
        notes = list(alarms(self.outer))
        for kind, by_row in kinds.items():
            (row, first), *others = by_row.items()
            more = f" So too in {self.listed([row for row, _ in others])}." if others else ""
            names = (f"{name}[{row}]" for row, note in by_row.items() for name in note.parameters)
            message = f"In {self.sets.name(row)}: {first.message}{more}"
            notes.append(Note(kind, tuple(names), message, first.warns))
        return tuple(notes)

    def listed(self, rows: list[int]) -> str:
        """Some data sets in words."""
        named = [self.sets.name(row).removeprefix("data set ") for row in rows[:_MOST_NAMED]]
        more = f" and {len(rows) - len(named):,} more" * (len(rows) > len(named))
        return f"data set{'s' * (len(rows) > 1)} {', '.join(named)}{more}"

    def of_set(self, row: int) -> Estimate:
        """One data set alone, with the values and the covariance that the global fit gives it."""
        point, outer = self.found.points[row], self.outer
        problem = self.sets.problem_of(row, point)
        if self.part.sizes:
            problem = Problem(with_sizes(problem.setup, outer.values), problem.values(point))
        names = [f"{name}[{row}]" if name in self.arrays else name for name in problem.free]
        matrix = self.covariance.between(self.places(names))
        lost = np.isinf(matrix.diagonal())
        matrix, null = np.nan_to_num(matrix, posinf=0.0), np.eye(len(names))[:, lost]
        covariance = ParameterCovariance(matrix, matrix)
        if lost.any():
            covariance = replace(covariance, null_space=null, scales=np.ones(len(names)))
        solution = SolverResult(point, outer.solution.status, problem.quadratic(point))
        estimate = Estimate(problem, solution, covariance, outer.ndf, outer.variance)
        estimate.memo["whole"] = outer
        return estimate


def _unscaled(single: Estimate) -> ParameterCovariance:
    """The covariance of a data set without the scatter that it would estimate alone."""
    if single.variance is None:
        return single.free_covariance
    return covariance_at(single.problem, single.solution)
