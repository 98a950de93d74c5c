"""Pair the variables with the observations, whatever containers they come in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.arrays import DOUBLE, Flags, Floats
from talweg.data import inputs
from talweg.data.inputs import Variables
from talweg.errors import InputError
from talweg.models.given import as_given
from talweg.models.model import Model, ModelLike, as_model


@dataclass(slots=True)
class Points:
    """Observations as one row, with the variables at each. Masked points are gone.

    A model must be `attached`, since its values may depend on the masked points.
    """

    x: Variables
    y: Floats
    shape: tuple[int, ...]
    """That of the observations as they were given."""
    hidden: Flags | None
    labels: tuple[str, str] = ("x", "y")
    given: list[Any] | None = None
    """Each variable at all points and in its own type, if ``x`` lacks points or has lost types."""

    def attached(self, model: Model) -> Model:
        """The model that takes ``x``, and computes what the user's does on the x that was given."""
        if self.given is None:
            return model
        return as_given(model, self.given, None if self.hidden is None else ~self.hidden.ravel())

    def alongside(self, array: Floats, name: str) -> Floats:
        """An array with one element for each observation, such as its uncertainty, as a row."""
        if _squeezed(array.shape) != _squeezed(self.shape):
            raise InputError(
                f"{name} has {_extent(array.shape)} but there are {_extent(self.shape)} to fit. "
                "Give one number, or one for each point."
            )
        return _as_row(array, self.hidden)

    def number(self, row: int) -> int:
        """Where a row stood in the flattened input."""
        return row if self.hidden is None else int(np.flatnonzero(~self.hidden)[row])


def read_model(model: ModelLike, x: Any) -> tuple[Model, Any]:
    """The model, and those parts of x that it uses."""
    # A series has keys too.
    if type(x) is np.ndarray or not hasattr(x, "keys") or getattr(x, "ndim", 2) == 1:
        return as_model(model), x
    keys = {str(key): key for key in x.keys()}  # noqa: SIM118  # a data frame is no mapping
    found = as_model(model, tuple(keys))
    if not isinstance(model, str):
        return found, {name: x[key] for name, key in keys.items()}
    if "x" in found.names and not found.variables:
        raise InputError(
            f"The formula uses x, but the variables are {', '.join(keys)}. Use those names."
        )
    return found, {name: x[keys[name]] for name in found.variables or list(keys)[:1]}


def read_points(model: Model, x: Any, y: Any, name: str, others: Mapping[str, Any]) -> Points:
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
    inputs.check_labels({**given, name: y, **others})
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
    if (
        model.variables == ("x",)
        and not isinstance(x, dict)
        and len(inputs.variable_list(variables)) > 1
    ):
        raise InputError(
            "A formula takes several variables by name. Give x as a mapping such as "
            "{'u': u, 'v': v}."
        )
    x_label = next(iter(x)) if isinstance(x, dict) else _label(x, "x")
    is_plain = hidden is None and all(each.dtype.kind == "f" for each in exact)
    whole = None if is_plain else [row for each in exact for row in inputs.variable_list(each)]
    labels = x_label, _label(y, name)
    return Points(variables, _as_row(observed, hidden), shape, hidden, labels, whole)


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
        mend = "To fit each row on its own, use tw.fit_each."
    raise InputError(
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


def _label(values: Any, default: str) -> str:
    label = getattr(values, "name", None) if hasattr(values, "iloc") else None
    return label if isinstance(label, str) else default
