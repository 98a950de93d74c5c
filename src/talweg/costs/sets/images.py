"""Stacks of images as data sets: one for each image, or one for each pixel."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.data.uncertainty import Sources, Uncertainty, as_source
from talweg.errors import InputError
from talweg.models.model import as_model
from talweg.models.scope import Call


def lay_out(arguments: dict[str, Any], name: str) -> tuple[int, ...]:
    """Put the data sets along the first axis of the observations ``name``, in place.

    It returns the shape of the map of pixels, or () if the data sets are the images.
    """
    x, shape = arguments["x"], np.shape(arguments[name])
    if isinstance(x, dict) and len(x) == 1:
        x = next(iter(x.values()))
    if isinstance(x, dict | tuple | list) and np.ndim(_variables(x)[0]):
        with suppress(ValueError):  # as from np.ogrid
            if np.broadcast_shapes(*map(np.shape, _variables(x))) == shape[1:]:
                whole = np.broadcast_arrays(*_variables(x), subok=True)
                is_named = isinstance(x, dict)
                arguments["x"] = dict(zip(x, whole, strict=True)) if is_named else tuple(whole)
        return ()
    if np.shape(x) == shape and _takes_rows(arguments["model"], x):
        arguments["x"] = tuple(x)
    if has_outputs(arguments["model"], x, math.prod(shape[1:])):
        return ()
    if (axis := _axis_of(np.shape(x), shape, name)) is None:
        return ()

    def by_pixel(values: Any) -> Any:
        if np.size(values) == 1 or np.shape(values) == (shape[axis],):
            return values
        with suppress(ValueError):  # the cost says what is wrong
            whole = values if np.shape(values) == shape else np.broadcast_to(values, shape)
            return np.moveaxis(np.asanyarray(whole), axis, -1).reshape(-1, shape[axis])
        return values

    def source(each: Any) -> Any:
        if not isinstance(each, Uncertainty):
            return each
        return replace(each, size=by_pixel(each.size), skew=by_pixel(each.skew))

    for key, given in arguments.items():
        if key in ("yerr", "xerr") and given is not None:
            arguments[key] = Sources(tuple(map(source, as_source(given).sources)))
        elif key in (name, "total"):
            arguments[key] = by_pixel(given)
    arguments["x"] = (
        dict.fromkeys(arguments["x"], np.ravel(x))
        if isinstance(arguments["x"], dict)
        else np.ravel(x)
    )
    return tuple(np.delete(shape, axis).tolist())


def _variables(x: Any) -> list[Any]:
    return list(x.values() if isinstance(x, dict) else x)


def _takes_rows(model: Any, x: Any) -> bool:
    """Whether the model reads the first axis of x as variables, as of ``np.mgrid``."""
    with suppress(Exception), np.errstate(all="ignore"):
        found, rows = as_model(model), np.reshape(x, (len(x), -1))[:, :3].astype(float)
        values = (found.starts.get(name, 1.0) for name in found.names)
        return bool(np.shape(found.function(rows, *values)) == rows.shape[1:])
    return False


def has_outputs(model: Any, x: Any, size: int) -> bool:
    """Whether the model makes so many values of a shorter x, as for several species by time."""
    with suppress(Exception), np.errstate(all="ignore"):
        if np.ndim(x) == 1 and size > len(x) and not (found := as_model(model)).is_formula:
            values = [found.starts.get(name, 1 + 0.1 * j) for j, name in enumerate(found.names)]
            return bool(np.ptp(Call(found, np.array(x, float), size, True)(values)))
    return False


def _axis_of(along: tuple[int, ...], shape: tuple[int, ...], name: str) -> int | None:
    """The axis of the observations that one x runs along, if that is only part of a data set."""
    length = math.prod(along)
    if length not in along or length == math.prod(shape[1:]) or length == 1:
        return None
    if len(along) == len(shape):
        return along.index(length) if shape[along.index(length)] == length else None
    axes = [axis for axis in (0, len(shape) - 1) if shape[axis] == length and len(along) == 1]
    if len(axes) > 1:
        ones = ", ".join(["1"] * (len(shape) - 1))
        raise InputError(
            f"x could run along the first or the last axis of {name}, whose shape is {shape}. Give "
            f"x.reshape(-1, {ones}) for the first, or x.reshape({ones}, -1) for the last."
        )
    return axes[0] if axes else None
