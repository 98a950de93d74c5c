"""A template among the shapes of a mixture."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.histogram import Histogram
from talweg.data.histogram_axes import finite_edges
from talweg.data.inputs import variable_list
from talweg.graph.logarithms import Scaled
from talweg.graph.nodes import Node
from talweg.models.densities.normalisation import Integrator
from talweg.models.scope import Scope
from talweg.models.template import Template


class Templated(Integrator):
    """A template is normalised as it stands, so that its variations can change its total."""

    variances: Node
    """Of the shares that `by_bin` has given."""

    def __init__(self, scope: Scope, model: Template, bins: Histogram) -> None:
        super().__init__(scope, model, bins)
        self.template = model

    def at(self, x: Any, axis: int) -> Scaled:
        cells, heights = self.template.cells(*variable_list(x))
        shares = self.template.rows(self.scope, axis, cells)[0]
        return Scaled(shares * self.scope.graph.column(heights, axis), None)

    def whole(self) -> Scaled:
        return Scaled(None, None)

    def by_bin(self, axis: int) -> Scaled:
        template = _rebinned(self.template, [each.edges for each in self.domain.axes])
        shares, self.variances = template.rows(self.scope, axis)
        return Scaled(shares, None)


def _rebinned(template: Template, edges: Sequence[Floats]) -> Template:
    """In other bins. It is level within each of its own."""
    assert template.edges is not None
    pairs = list(zip(template.edges, edges, strict=True))
    if all(np.array_equal(old, new) for old, new in pairs):
        return template

    def moved(flat: Floats) -> Floats:
        table = flat.reshape(template.shares.shape)
        for axis, (old, new) in enumerate(pairs):
            below, ends = (
                np.cumulative_sum(table, axis=axis, include_initial=True),
                finite_edges(old),
            )
            at_new = np.apply_along_axis(partial(np.interp, new, ends), axis, below)
            table = np.diff(at_new, axis=axis)
        return table

    shifts = {
        name: np.array([moved(row).ravel() for row in rows])
        for name, rows in template.shifts.items()
    }
    other = copy.copy(template)
    vars(other).update(
        shares=moved(template.shares), variances=moved(template.variances), shifts=shifts
    )
    return other
