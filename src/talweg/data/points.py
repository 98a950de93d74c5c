"""Pair the variables with the observations, whatever containers they come in."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import DOUBLE, Flags, Floats
from talweg.data import inputs
from talweg.data.inputs import Variables
from talweg.errors import InputError


class UnpairedError(InputError):
    """The variables do not match the observations point by point."""


class Unpaired(NamedTuple):
    """An x from which the model must make the shape of the observations."""

    x: Any
    shape: tuple[int, ...]
    mismatch: str
    """What to tell the user if it does not."""

    def layouts(self) -> list[tuple[tuple[int, ...], int]]:
        """Ways to read the output as curves along a single x: its shape, and the axis of x."""
        if not isinstance(self.x, np.ndarray) or self.x.ndim != 1:
            return []
        count, shapes = len(self.x), [self.shape]
        if len(self.shape) == 1 and not self.shape[0] % count:
            shapes = [(self.shape[0] // count, count), (count, self.shape[0] // count)]
        return [(each, j) for each in shapes for j, length in enumerate(each) if length == count]


@dataclass(slots=True)
class Points:
    """Observations as one row, with the variables at each. Masked points are gone."""

    x: Variables
    y: Floats
    shape: tuple[int, ...]
    """The shape in which the observations were given."""
    hidden: Flags | None
    labels: tuple[str, str] = ("x", "y")
    given: list[Any] | None = None
    """Each variable at all points and in its own type, if ``x`` lacks points or has lost types."""
    unpaired: Unpaired | None = None
    """If it is set, ``x`` holds positions in the flattened observations."""
    index: Any = None
    """What `inputs.check_labels` returned."""

    def alongside(self, array: Floats, name: str) -> Floats:
        """An array with one element for each observation, such as its uncertainty, as a row."""
        if self.unpaired:  # there may be one for each output, or one for each x
            with suppress(ValueError):
                array = np.broadcast_to(array, self.shape)
        if _squeezed(array.shape) != _squeezed(self.shape):
            raise InputError(
                f"{name} has {_extent(array.shape)} but there are {_extent(self.shape)} to fit. "
                "Give one number, or one for each point."
            )
        return _as_row(array, self.hidden)

    def place(self, row: int) -> str:
        """A row's x in words, or its index if it has no x of its own."""
        at = [variable[row] for variable in inputs.variable_list(self.x)]
        if self.unpaired:
            return f"index {', '.join(map(str, np.unravel_index(int(at[0]), self.unpaired.shape)))}"
        return f"x = {', '.join(f'{value:g}' for value in at)}"

    def number(self, row: int) -> int:
        """Where a row stood in the flattened input."""
        return row if self.hidden is None else int(np.flatnonzero(~self.hidden)[row])


def read_points(x: Any, y: Any, name: str, others: Mapping[str, Any]) -> Points:
    """Check and copy the data. ``others`` are arrays whose masks and labels count too."""
    observed = inputs.as_array(y, name, complex_allowed=name == "y")
    shape = observed.shape
    if not observed.size or not shape:
        raise InputError(
            f"{name} holds {'no points' if shape else 'one number'}. Give an array of measurements."
        )
    if type(x) is type(y) is np.ndarray and x.shape == shape == (observed.size,) and not others:
        variable = inputs.as_array(x, "x")  # the usual case, with nothing to untangle
        inputs.require_finite(variable, "x")
        inputs.require_finite(observed, name)
        whole = (
            [inputs.as_exact(x, "x")] if x.dtype is not DOUBLE and x.dtype.kind in "biu" else None
        )
        return Points(variable, observed, shape, None, ("x", "y"), whole)

    several = isinstance(x, dict) or (
        isinstance(x, tuple | list)
        and len(x) > 0
        and np.ndim(x[0]) > 0
        and (np.size(x[0]) == observed.size or (type(x) is tuple and hasattr(x[0], "shape")))
    )
    keys = (list(x) if isinstance(x, dict) else range(len(x))) if several else []
    given = {f"x[{key!r}]": x[key] for key in keys} if several else {"x": x}
    index = inputs.check_labels({**given, name: y, **others})
    hidden = inputs.hidden_points([*given.values(), y, *others.values()], shape)
    if hidden is not None and hidden.all():
        raise InputError("Every point is masked, so there is nothing to fit.")
    inputs.require_finite(observed, name, hidden)
    exact = [_variable(values, label, name, shape, hidden) for label, values in given.items()]
    rows = [_as_floats(each, hidden) for each in exact]

    variables: Variables = rows[0]
    if isinstance(x, dict):
        variables = dict(zip(x, rows, strict=True))
    elif several:
        variables = tuple(rows) if isinstance(x, tuple) else inputs.frozen(rows)
    x_label = next(iter(x)) if isinstance(x, dict) else inputs.label_of(x, "x")
    is_plain = hidden is None and all(each.dtype.kind == "f" for each in exact)
    whole = None if is_plain else [row for each in exact for row in inputs.variable_list(each)]
    labels = x_label, inputs.label_of(y, name)
    return Points(variables, _as_row(observed, hidden), shape, hidden, labels, whole, None, index)


def read_unpaired(x: Any, y: Any, name: str, others: Mapping[str, Any], mismatch: str) -> Points:
    """The observations at their positions, with an x that the model alone will read."""

    def checked(values: Any) -> Floats:
        if np.ma.is_masked(values) or not np.size(values):
            raise InputError(mismatch)
        inputs.require_finite(array := inputs.as_array(values, "x"), "x")
        return array

    def broadcast(values: Any) -> Any:
        with suppress(ValueError):  # `Points.alongside` says what is wrong
            if np.ma.is_masked(values):
                return np.ma.array(np.zeros(shape), mask=np.broadcast_to(values.mask, shape))
        return values

    shape = np.shape(y)
    others = {key: broadcast(values) for key, values in others.items()}
    points = read_points(np.arange(float(np.size(y))), y, name, others)
    points.unpaired = Unpaired(inputs.map_variables(x, checked), points.shape, mismatch)
    points.labels, points.given = (inputs.label_of(x, "x"), points.labels[1]), None
    return points


def _variable(
    values: Any, name: str, against: str, shape: tuple[int, ...], hidden: Flags | None
) -> Any:
    """One variable as a row over all points, or several as a row each."""
    array, size = inputs.as_exact(values, name), math.prod(shape)
    one_row = name == "x" and array.shape == (1, *shape) and len(shape) == 1
    if not one_row and (
        _squeezed(array.shape) == _squeezed(shape)
        or array.shape == (size,)
        or (name != "x" and shape == (array.size,))
    ):
        inputs.require_finite(array, name, None if hidden is None else hidden.reshape(array.shape))
        return array.reshape(-1)
    if name == "x" and array.ndim > 1 and _squeezed(array.shape[1:]) == _squeezed(shape):
        inputs.require_finite(
            array, name, None if hidden is None else hidden.reshape(array.shape[1:])
        )
        return array.reshape(len(array), -1).copy()
    mend = "They must match point by point."
    if array.ndim == 2 and array.shape[0] == size:
        mend = f"Several variables go in one row each: pass {name}.T."
    elif len(shape) > 1 and math.prod(shape[1:]) == array.size:
        mend = "To fit each row on its own, use tw.fit_each, or tw.fit with shared=."
    raise UnpairedError(
        f"{name} has {_extent(array.shape)} but {against} has {_extent(shape)}. {mend}"
    )


def _as_floats(rows: Any, hidden: Flags | None) -> Floats:
    kept = rows if hidden is None else rows[..., ~hidden.reshape(-1)]
    return inputs.frozen(kept.astype(float, copy=False))


def _as_row(array: Floats, hidden: Flags | None) -> Floats:
    row = array.reshape(-1)
    return inputs.frozen(row if hidden is None else row[~hidden.reshape(-1)])


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def _extent(shape: tuple[int, ...]) -> str:
    return f"{' x '.join(map(str, shape)) or 1} values"
