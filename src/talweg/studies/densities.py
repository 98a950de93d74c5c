"""Find the toys whose fitted shape dips below zero, without calling the shape for each."""

from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data.histogram_axes import within
from talweg.data.inputs import variable_list
from talweg.graph.nodes import Node
from talweg.kernel import switch
from talweg.kernel.frames import Frames
from talweg.kernel.routine import bind_nodes
from talweg.models.densities.combinations import combination
from talweg.models.densities.mixture import Mixture
from talweg.models.scope import Scope
from talweg.problem.problem import Problem
from talweg.studies import drivers
from talweg.studies.table import Rows

# A choice: four to each step of `Mixture.flaw`, which has the last word.
_PROBES = 161


def negative_probes(problem: Problem) -> Node | None:
    """At how many places a shape is negative, from all parameters. None if none can be."""
    scope, counts = Scope(problem.setup.names, {}, {}), []
    for part in problem.parts:
        if not (mixture := part.mixture):
            continue
        x = mixture.probes() if mixture.data.is_joint else _along(mixture)
        for shape in mixture.shapes:
            if shape.integral is None:
                axis = scope.graph.new_axis(len(variable_list(x)[0]))
                heights = scope.traced(shape, x, axis, scope.arguments(shape))
                if heights is not None and combination(shape):
                    (own,) = mixture._replace(shapes=(shape,)).integrators(scope, x, axis)
                    heights = own.at(x, axis).relative_to()
                if heights is not None:
                    negative: Any = np.where(heights < 0, 1.0, 0.0)
                    counts.append(scope.graph.total(negative, axis))
    return sum(counts[1:], counts[0]) if counts else None


def _along(mixture: Mixture) -> Floats:
    known = np.sort(np.concatenate([mixture.edges, mixture.seeds]))
    x = np.quantile(known[np.isfinite(known)], np.linspace(1e-9, 1 - 1e-9, _PROBES))
    return x[within(x, mixture.domain.windows)]


def dipping(probes: Node, names: tuple[str, ...], rows: Rows, wanted: Flags, fits: int) -> Flags:
    """Those of the wanted fits that end with a negative probe."""
    points = np.column_stack([rows.columns["value", name] for name in names])
    frames, out = Frames([bind_nodes([probes])], []), np.zeros((len(rows), 1))
    (routine,), pointing = frames.pointed(np.zeros((0, len(rows)), np.int64))
    switch.run(drivers.evaluate_each, routine, pointing, points, wanted, out, ahead=fits * 1e-5)
    return out[:, 0] > 0
