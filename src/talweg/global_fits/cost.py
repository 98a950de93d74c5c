"""The data sets of a global fit as one cost of its outer parameters, which is fitted as any is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.expression import Expression, Term
from talweg.costs.sets.data_sets import DataSets
from talweg.elements import split
from talweg.fitting.failures import cause_of_infinity
from talweg.global_fits.projection import CHANGE, COST, MEAT, Layout, Projected, Projection
from talweg.global_fits.sets import Sets
from talweg.graph.nodes import Node
from talweg.graph.tape import SCALAR
from talweg.inference.goodness import kind_of
from talweg.models.scope import Scope
from talweg.optimize.status import Status
from talweg.studies.block import Block


class ProjectedCost(Cost):
    """The sum of all data sets' costs, each minimised over the parameters that are not ``names``.

    Those are the shared parameters, and any element such as ``a[3]`` that is wanted beside them.
    """

    sets: Sets
    projection: Projection
    _names: tuple[str, ...]
    _experiments: list[list[Experiment]]
    """For toys: how each part of each data set is drawn."""

    def __init__(self, sets: Sets, names: Sequence[str], points: Floats) -> None:
        layout = Layout.of(sets, [name for name in names if split(name)[0] in sets.setup.free])
        vars(self).update(
            sets=sets,
            projection=Projection(sets, layout, points),
            _names=tuple(names),
            scatter_unknown=sets.problem.scaled_afterwards,
            sizes={n: v for part in sets.problem.parts for n, v in part.sizes.items()},
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def size(self) -> int:
        return int(self.sets.measurements.sum())

    @property
    def description(self) -> str:
        kinds = (part.description.rpartition(" to ")[0] for part in self.sets.problem.parts)
        return f"{' and '.join(filter(None, kinds))} to {self.sets.count:,} data sets at once"

    def __repr__(self) -> str:
        return f"{self.sets.setup.cost!r} for {self.sets.count:,} data sets"

    def at(self, values: Mapping[str, float]) -> Projected:
        with np.errstate(all="ignore"):
            return self.projection.at([values[name] for name in self.projection.layout.names])

    def express(self, scope: Scope) -> Expression:
        graph, problem, layout = scope.graph, self.sets.problem, self.projection.layout
        axis, parameters = graph.new_axis(1), [scope.parameters[name] for name in layout.names]
        reweightings = graph.constant(0.0)

        def asked(question: int) -> Node:
            arguments = [graph.constant(question), reweightings, *parameters]
            return graph.total(graph.opaque(self.projection, arguments, axis), axis)

        if problem.inputs > len(problem.free):
            reweightings = scope.lag(0.0, lambda count: count + 1)
            scope.changes.append(asked(CHANGE))
        scope.opaque.append("the data sets")
        size = graph.number(np.sqrt(self.at(scope.near).quadratics.size.sum()))
        term = Term(
            SCALAR, asked(COST), size=size, meat=asked(MEAT) if problem.sandwiched else None
        )
        own = int(np.count_nonzero(~layout.held))
        return Expression([term], self.size - own, kind_of(problem))

    def explain(self, values: Mapping[str, float]) -> str | None:
        found = self.at(values)
        for row in np.flatnonzero(found.statuses == Status.NOT_FINITE)[:1].tolist():
            point = found.points[row]
            cause = cause_of_infinity(self.sets.problem_of(row, point), point)
            return f"in {self.sets.name(row)} {cause or 'the cost or its slope is not finite'}"
        return None

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        """Each data set's own parameters are those that fit it best, given the ``truth``."""
        return self._experiment(truth, lambda part, at: part.simulation(at, distribution, scatter))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        own = np.count_nonzero(~self.projection.layout.held) / self.size  # the mean leverage
        return self._experiment(
            values, lambda part, at: part.resampling(at, lambda: np.full(part.size, own))
        )

    def _experiment(
        self, values: Mapping[str, float], make: Callable[[Cost, Mapping[str, float]], Experiment]
    ) -> Experiment:
        sets, points, experiments = self.sets, self.at(values).points, []
        is_alike = bool(sets.looped.all())
        for row, point in enumerate(points):
            parts, at = sets.setup_of(row).cost.parts, sets.values_of(row, point)
            experiments.append([make(part, at) for part in parts])
            pairs = zip(parts, experiments[-1], strict=True)
            is_alike &= all(each.template is part or bool(part.event_list) for part, each in pairs)
        template = ProjectedCost(sets, self.names, points)
        vars(template).update(_experiments=experiments, _is_alike=is_alike)
        return Experiment(template, 1, _seeds)

    def with_arrays(self, arrays: Arrays) -> Cost:
        """The data sets that a seed stands for."""
        random, old = np.random.default_rng(int(arrays["seed"][0])), self.sets
        drawn = [[DataSets.drawn(each, random, 1) for each in row] for row in self._experiments]
        parts = (
            _joined(like, new, vars(self)["_is_alike"])
            for like, new in zip(old.block.parts, zip(*drawn, strict=True), strict=True)
        )
        block, points = Block(old.count, tuple(parts), {}, old.block.fixed), self.projection.points
        return ProjectedCost(Sets(old.setup, block, points, old.labels), self.names, points)


def _seeds(random: np.random.Generator, toys: int) -> Arrays:
    return {"seed": random.integers(2**53, size=(toys, 1)).astype(float)}


def _joined(like: DataSets, drawn: Sequence[DataSets], is_alike: bool) -> DataSets:
    """Single data sets as one `DataSets`. If they are alike, ``like`` has what was not drawn."""
    build = _Drawn(drawn)
    if not is_alike:
        return DataSets(like.template, {}, None, np.zeros(len(drawn), bool), build)
    pieces: dict[str, list[Any]] = {n: [each.arrays[n] for each in drawn] for n in drawn[0].arrays}
    axis, offsets = 0 if like.offsets is None else None, like.offsets
    if drawn[0].offsets is not None:
        offsets = np.r_[0, np.cumsum([each.offsets[-1] for each in drawn])]  # type: ignore[index]
    arrays = {name: np.concatenate(rows, axis) for name, rows in pieces.items()}
    return replace(like, arrays={**like.arrays, **arrays}, offsets=offsets, build=build)


class _Drawn(tuple[DataSets, ...]):
    def __call__(self, row: int) -> Cost:
        return self[row].cost(0)
