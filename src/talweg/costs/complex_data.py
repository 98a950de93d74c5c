"""Complex measurements as twice as many real ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.data import inputs
from talweg.data.normal_errors import NormalErrors
from talweg.data.points import Points
from talweg.errors import InputError
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.given import AsGiven, as_given, plain


@dataclass(frozen=True)
class _Parts:
    """A complex model on doubled variables: its real part, and then its imaginary part."""

    function: Any

    def __call__(self, x: Any, *values: Any) -> Any:
        count = len(inputs.variable_list(x)[0]) // 2
        if any(isinstance(value, Node) for value in values):
            doubled = self.function(x, *values)
            return np.where(np.arange(2 * count) < count, doubled.real, doubled.imag)
        single = self.function(inputs.map_variables(x, lambda v: v[..., :count]), *values)
        single = np.broadcast_to(single, count)
        return np.concatenate([single.real, single.imag])


def as_real(model: Model, points: Points, noise: NormalErrors) -> dict[str, Any]:
    """The attributes of the real cost that equals a complex one."""

    def twice(values: Any) -> Any:
        return (
            values
            if isinstance(values, float)
            else inputs.frozen(np.concatenate([values, values], axis=-1))
        )

    if noise.is_relative:
        raise InputError("Complex y takes absolute errors only. Give yerr = fraction * abs(y).")
    y = inputs.frozen(np.concatenate([points.y.real, points.y.imag]))
    parts = replace(model, function=_Parts(plain(model).function), is_formula=False)
    if type(given := model.function) is AsGiven:
        fitted = None if given.fitted is None else twice(given.fitted)
        parts = as_given(parts, list(map(twice, given.variables)), fitted)
    return {
        "model": parts,
        "points": Points(inputs.map_variables(points.x, twice), y, y.shape, None, points.labels),
        "noise": noise.mapped(lambda _, source: source.with_arrays(lambda _, each: twice(each))),
    }
