"""Tell which arguments of a cost are shared by its data sets, and which are given for each."""

import copy
import inspect
import math
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.costs.base import Cost
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.sets.stacks import Each, Stack
from talweg.data import inputs
from talweg.data.points import read_model
from talweg.data.uncertainty import Source, Uncertainty, as_source
from talweg.errors import InputError
from talweg.models.given import plain


def read_stack(kind: type[Cost], positional: tuple[Any, ...], named: Any) -> Stack | None:
    """The data sets in the arguments of a constructor, or None if they do not hold several."""
    bound = inspect.signature(kind).bind(*positional, **named)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    if "events" in arguments:
        return _of_events(kind, arguments)
    name = "y" if "y" in arguments else "counts"
    if arguments.get("edges", ()) is None and isinstance(arguments[name], tuple):
        arguments[name], arguments["edges"] = (*arguments[name], None, None)[:2]
    try:
        observed = _copied(arguments[name], name)
    except InputError:
        return None
    shape = observed.shape
    # A column is one data set, unless it stands beside a single x.
    is_column = math.prod(shape[1:]) == 1
    if not observed.size or len(shape) < 2 or (is_column and not _is_single(arguments.get("x"))):
        return None
    arguments[name] = Each(observed)
    if "edges" in arguments:
        if np.shape(arguments["edges"]) != (shape[-1] + 1,) or len(shape) > 2:
            return None
        arguments["edges"] = copy.deepcopy(arguments["edges"])
        if arguments["variances"] is not None:
            arguments["variances"] = _for_each(arguments["variances"], "variances", shape)
        return Stack(kind, arguments, shape[0])
    arguments["x"] = _variables(read_model(arguments["model"], arguments["x"])[1], shape)
    if arguments["x"] is None:
        return None
    for side in ("yerr", "xerr"):
        if arguments.get(side) is not None:
            sources = as_source(arguments[side]).sources
            arguments[side] = tuple(_source(source, side, shape) for source in sources)
    return Stack(kind, arguments, shape[0])


def stack_of(part: Cost) -> Stack | None:
    """The data sets in a part of a cost, or None if all data sets share that part.

    Points that come in several dimensions are one data set to `fit` and several to `fit_each`.
    """
    if part.stack is not None:
        return part.stack  # type: ignore[no-any-return]
    if not isinstance(part, Curve) or len(part.points.shape) < 2:
        return None
    points = part.points

    def as_given(row: Any) -> Any:
        if isinstance(row, float):
            return row
        if points.hidden is None:
            return row.reshape(points.shape)
        whole = np.ma.array(np.zeros(points.shape, row.dtype), mask=True)
        whole[~points.hidden] = row
        return whole

    named: dict[str, Any] = {}
    if isinstance(part, LeastSquares):
        if any(source.matrix is not None for source in (*part.yerr, *part.xerr)):
            raise InputError(
                "fit_each: the covariance spans all data sets, so they cannot be fitted apart. "
                "Give the covariance of one data set."
            )
        named["loss"] = part.loss
        for side in ("yerr", "xerr"):
            sources = [
                Uncertainty(as_given(each.size), each.relative, each.correlation, each.name)
                for each in getattr(part, side)
            ]
            named[side] = sources or None
    whole = points.x if points.given is None else inputs.in_form_of(points.x, points.given)
    x = inputs.map_variables(whole, lambda row: row.reshape(*row.shape[:-1], *points.shape))
    return read_stack(type(part), (plain(part.model), x, as_given(points.y)), named)


def _is_single(x: Any) -> bool:
    return isinstance(x, list | np.ndarray) and np.asarray(x, object).shape == (1,)


def _copied(values: Any, name: str) -> Any:
    array = (
        inputs.as_exact(values, name) if name == "x" else inputs.as_array(values, name, name == "y")
    )
    return np.ma.array(array, mask=values.mask, copy=True) if np.ma.is_masked(values) else array


def _of_events(kind: type[Cost], arguments: dict[str, Any]) -> Stack | None:
    events = arguments["events"]
    is_nested = isinstance(events, list | tuple) or getattr(events, "ndim", 0) == 2
    if hasattr(events, "iloc") or not is_nested or len(events) < 2 or np.ndim(events[0]) != 1:
        return None
    if getattr(events, "shape", (0, 0))[1] == 1 or np.shape(arguments["range"]) != (2,):
        return None
    arguments["range"] = tuple(
        None if end is None else inputs.as_number(end, "range", finite=False)
        for end in arguments["range"]
    )
    for name in ("events", "weights"):
        if (rows := arguments[name]) is not None:
            if not hasattr(rows, "__len__") or len(rows) != len(events):
                raise InputError(f"Give weights as one array for each of {len(events)} data sets.")
            arguments[name] = Each([_copied(row, f"{name}[{j}]") for j, row in enumerate(rows)])
    return Stack(kind, arguments, len(events))


def _variables(x: Any, shape: tuple[int, ...]) -> Any:
    """x with what is given for each data set marked, or None if it suits no such reading."""
    size = math.prod(shape[1:])

    def read(values: Any) -> Any:
        array = _copied(values, "x")
        if array.shape in (shape, (shape[0], size)):
            return Each(array)
        if array.shape[1:] == shape:
            return Each(array.swapaxes(0, 1))
        if array.shape[:1] + array.shape[2:] == shape:
            return Each(array)
        return array if size in (array.size, math.prod(array.shape[1:])) else None

    if isinstance(x, dict) or (isinstance(x, tuple) and x and np.ndim(x[0])):
        x = inputs.map_variables(x, read)
        return None if any(variable is None for variable in inputs.variable_list(x)) else x
    return read(x)


def _source(source: Any, side: str, shape: tuple[int, ...]) -> Source:
    if isinstance(source, Uncertainty):
        size = _copied(source.size, side)
        if size.ndim == len(shape) and len(size) == shape[0]:
            return replace(source, size=_for_each(size, side, shape))
        if size.size not in (1, math.prod(shape[1:])):
            _for_each(size, side, shape)
    return source  # type: ignore[no-any-return]


def _for_each(given: Any, name: str, shape: tuple[int, ...]) -> Each:
    values = _copied(given, name)
    if values.shape == shape:
        return Each(values)
    try:
        return Each(np.broadcast_to(np.ma.filled(values, np.nan), shape))
    except ValueError:
        raise InputError(
            f"{name} has the shape {values.shape}, which does not suit data sets of the shape "
            f"{shape}. Give one number, one for each point {shape[1:]}, one for each data set "
            f"{(shape[0], *[1] * len(shape[1:]))}, or one for each point of each."
        ) from None
