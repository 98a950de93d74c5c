"""Tell whether the shapes of a histogram or of events are densities at some values."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import map_variables, variable_list
from talweg.errors import InputError
from talweg.models.base import Model
from talweg.models.densities.combinations import combination
from talweg.models.densities.mixture import Mixture
from talweg.models.densities.rules import described
from talweg.models.scope import Call

NO_AMPLITUDE = (
    "Talweg normalises each shape, so its height has no effect. Leave the amplitude out. To fit "
    'numbers of events, give a mapping such as {"signal": peak, "background": slope}, whose keys '
    "become the parameters for them."
)


def require_densities(mixture: Mixture, values: Mapping[str, float], free: Sequence[str]) -> None:
    """Refuse a shape that is negative, has an amplitude, or cannot be normalised."""
    for each in _doubtful_shapes(mixture, values):
        with np.errstate(all="ignore"):
            shape, known = mixture.written_out(each, values)
            _check_shape(mixture, shape, known, free)


def infinite_integral(mixture: Mixture, values: Mapping[str, float]) -> str | None:
    """In words, which built-in shape has no finite integral, if any."""
    shapes, (low, high) = () if mixture.data.is_joint else mixture.shapes, mixture.edges[[0, -1]]
    called = (each.shapes.values() for each in map(combination, shapes) if each)
    for shape in chain(shapes, *called):
        with np.errstate(all="ignore"):
            area = shape.integral(low, high, *shape.vector(values)) if shape.integral else 1.0
        if not 0 <= area < math.inf:
            return f"the shape {shape.label} has no finite integral from {low:g} to {high:g}"
    return None


def negative_shape(mixture: Mixture, values: Mapping[str, float]) -> str | None:
    """In words, where a shape is negative, if anywhere."""
    for shape in _doubtful_shapes(mixture, values):
        x = mixture.probes(values[name] for name in shape.names)
        with np.errstate(all="ignore"):
            called, known = mixture.written_out(shape, values)
            heights = _upright(_call(called, x), called.vector(known))
        heights = np.where(np.isfinite(heights), heights, 0.0)
        if heights.min() < -1e-6 * abs(heights).max():
            return (
                f"The fitted shape {shape.label} is negative near "
                f"{mixture.place(x, np.argmin(heights))}, so it is no density. Bound its "
                "parameters, or use shapes.bernstein."
            )
    return None


def _doubtful_shapes(mixture: Mixture, values: Mapping[str, float]) -> list[Model]:
    """The shapes that have all their values, and are not densities by construction."""
    known = (shape for shape in mixture.shapes if not shape.integral and shape.is_known(values))
    return [shape for shape in known if not _is_convex_sum(shape, values)]


def _is_convex_sum(shape: Model, values: Mapping[str, float]) -> bool:
    """Whether it is a sum of built-in shapes, with weights that are shares of 1."""
    parts = combination(shape)
    if parts is None or not parts.adds_to_one:
        return False
    known = {name: np.float64(values[name]) for name in shape.names}
    with np.errstate(all="ignore"):
        return all(each(known) >= 0 for each in parts.coefficients)


def _upright(call: Call, vector: Floats) -> Floats:
    """The heights, with the sign turned if a shape such as 1 + c x is negative all over its range.

    Its integral is then negative too, and their ratio is a density.
    """
    heights = call(vector)
    with suppress(Exception):
        if (heights < 0).all() and (call(np.zeros(len(vector))) > 0).all():
            return -heights
    return heights


def _call(shape: Model, x: Any) -> Call:
    return Call(shape, x, len(variable_list(x)[0]))


def _check_shape(
    mixture: Mixture, shape: Model, values: Mapping[str, float], free: Sequence[str]
) -> None:
    x = mixture.probes()
    vector, call = shape.vector(values), _call(shape, x)
    heights = call(vector)
    if (heights < 0).any() and (_upright(call, vector) < 0).any():
        raise InputError(
            f"The shape {shape.label} is negative at {mixture.place(x, np.argmin(heights))}, at "
            f"{described(shape, vector)}. Start where it is positive over the whole range."
        )
    top = heights.max()
    if not 0 < top < math.inf:
        return
    if (
        abs(_call(shape, map_variables(x, lambda rows: rows[5:20]))(vector) - heights[5:20]).max()
        > 1e-3 * top
    ):
        raise InputError(
            f"The shape {shape.label} gives other values at the same x when it is called with "
            "other points, so it cannot be normalised. Replace x.mean(), x[0], sums and the like "
            "by numbers."
        )

    def scaled(positions: Sequence[int], factor: float) -> Floats:
        moved = vector.copy()
        moved[positions] *= factor
        try:
            return call(moved)
        except Exception:
            return heights * np.nan

    # An amplitude scales the shape alone, or together with the other linear parameters.
    linear = []
    for j, name in enumerate(shape.names):
        if name not in free:
            continue
        halved = scaled([j], 0.5)
        ratio, change = halved.max() / top, abs(halved - heights).max()
        if ratio in (0.5, 0.25, 2.0) and abs(halved - ratio * heights).max() < 1e-10 * halved.max():
            raise InputError(
                f"{name} only sets the height of the shape {shape.label}. {NO_AMPLITUDE}"
            )
        if change and abs(scaled([j], 0.75) - 0.5 * (halved + heights)).max() < 1e-10 * change:
            linear.append(j)
    if linear and abs(scaled(linear, 0.5) - 0.5 * heights).max() < 1e-10 * top:
        names = " and ".join(shape.names[j] for j in linear)
        raise InputError(
            f"{names} together set the height of the shape {shape.label}. {NO_AMPLITUDE}"
        )
