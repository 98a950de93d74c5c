"""Call a model on x as the user gave it, while a cost works with floats at the fitted points."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data import inputs
from talweg.errors import InputError
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.purity import ImpureError, Pure, fingerprint_of_calls

# A choice: the share of its range by which rounding may move x.
_COARSEST = 1e-4


class _Presentation(NamedTuple):
    """One way of showing x to a model."""

    shown: Flags | slice
    """The points that it gets."""
    whole: tuple[bool, ...]
    """The variables that it gets as integers."""


class AsGiven(Pure):
    """A model that sees the masked points too, and integers where floats would not do.

    ``variables`` hold all points in their own types, and ``fitted`` marks those that are not
    masked. It is called with the fitted points as floats, and returns the model's values there.
    Any other number of points is passed on as it is, but for the types.

    The first call tries each way of showing x, and keeps the first in which the model is finite.
    Integers come as floats, so that x**-1 and x**10 are right, unless floats would round them or
    the model raises, as it does if they are indices. Masked points are left out if their x is not
    finite, or if the model fails on them.
    """

    def __init__(self, function: Any, variables: Sequence[Any], fitted: Flags | None) -> None:
        self.function, self.variables, self.fitted = function, variables, fitted
        self.count = len(variables[0]) if fitted is None else int(np.count_nonzero(fitted))
        lossy = tuple(map(_is_rounded_by_floats, variables))
        integers = tuple([each.dtype.kind != "f" for each in variables])
        subsets: list[Flags | slice] = [slice(None)]
        if fitted is not None:
            finite = functools.reduce(np.logical_and, map(np.isfinite, variables))
            subsets = [*subsets, fitted] if finite.all() else [finite, fitted, *subsets]
        kinds = dict.fromkeys([lossy, integers, (False,) * len(variables)])
        self.views = [_Presentation(shown, whole) for shown in subsets for whole in kinds]
        """The ways of showing x that are left to choose from."""
        self.is_plain = False
        """Whether it has turned out that the model needs nothing but the x that it is passed."""

    def fingerprint(self, depth: int = 0) -> Hashable:
        shown, whole = self.views[0]
        if any(whole):
            raise ImpureError
        return fingerprint_of_calls(self.function, depth), len(self.variables[0][shown])

    def __call__(self, x: Any, *values: Any) -> Any:
        if self.is_plain or Node in map(type, values):
            return self.function(x, *values)
        views, failures, results = self.views, list[Exception](), []
        if len(views) == 1:
            return self._call(x, *self.shown(x, views[0]), values)
        for view in views:
            try:
                results.append(returned := self._call(x, *self.shown(x, view), values))
            except Exception as error:
                failures.append(error)
                continue
            if _is_finite(returned) and not (any(view.whole) and self._overflows(view, x, values)):
                if len(inputs.variable_list(x)[0]) == self.count:
                    self.views, self.is_plain = [view], self.fitted is None and not any(view.whole)
                return returned
        if results:
            return results[0]
        # An error that only says that floats are no indices would hide the model's own.
        raise min(failures, key=lambda error: isinstance(error, IndexError | TypeError))

    def shown(self, x: Any, view: _Presentation) -> tuple[list[Any], Flags | None]:
        """New arrays for the model in place of x, and which of their points x holds, if not all."""
        (shown, whole), passed, variables = view, inputs.variable_list(x), []
        is_fitted = len(passed[0]) == self.count
        kept = self.fitted if is_fitted else None
        for j, given in enumerate(self.variables):
            full = (passed[j] if kept is None else given).astype(float)
            if kept is not None:
                full[kept] = passed[j]
            if whole[j]:
                exact = inputs.converted_exactly(full, given.dtype)
                full = np.where(full == given, given, exact) if is_fitted else exact
            variables.append(full[shown] if is_fitted else full)
        return variables, None if kept is None else kept[shown]

    def _call(self, x: Any, variables: list[Any], kept: Flags | None, values: Any) -> Any:
        returned = self.function(inputs.in_form_of(x, variables), *values)
        if kept is None or (size := np.size(returned)) == 1:
            return returned
        if size != len(kept):
            raise InputError(
                f"The model returned {size} values where {len(kept)} were expected. Return one for "
                "each point, masked or not."
            )
        return np.ravel(returned)[kept]

    def _overflows(self, view: _Presentation, x: Any, values: Sequence[Any]) -> bool:
        """Whether integers and floats give results that the rounding of x cannot explain."""
        exact, kept = self.shown(x, view)
        floats = [each.astype(float) for each in exact]
        with np.errstate(invalid="ignore"):
            rounded = [each.astype(like.dtype) for each, like in zip(floats, exact, strict=True)]
        try:
            on_exact, on_rounded, on_floats = (
                np.array(self._call(x, variables, kept, values))
                for variables in (exact, rounded, floats)
            )
        except Exception:  # floats are no choice
            return False
        slack = 10 * abs(on_exact - on_rounded).max() + 1e-9 * abs(on_exact).max()
        return not abs(on_exact - on_floats).max() <= slack


def as_given(model: Model, variables: Sequence[Any], fitted: Flags | None) -> Model:
    """The model for a cost whose x is these variables, as floats and at the fitted points only.

    A formula treats each point alone and as a float, so it stays as it is.
    """
    if not model.is_formula:
        return replace(model, function=AsGiven(model.function, variables, fitted))
    for values in (each if fitted is None else each[fitted] for each in variables):
        grain = _is_rounded_by_floats(values) and np.spacing(abs(1.0 * values).max())
        if grain and 0 < _COARSEST * np.ptp(values) < grain:
            raise InputError(
                f"A formula computes in floats, which round these integers to multiples of "
                f"{grain:g}. Subtract the first from all of them, or give the model as a function."
            )
    return model


def plain(model: Model) -> Model:
    """The model without the x that it was given."""
    function = model.function
    return replace(model, function=function.function) if type(function) is AsGiven else model


def _is_rounded_by_floats(values: Any) -> bool:
    if values.dtype.kind not in "iu" or max(int(values.max()), -int(values.min())) <= 2**53:
        return False
    with np.errstate(invalid="ignore"):
        return not np.array_equal(values.astype(float).astype(values.dtype), values)


def _is_finite(returned: Any) -> bool:
    column: Floats = np.asarray(getattr(returned, "magnitude", returned))
    return column.dtype.kind not in "fc" or 0 not in np.isfinite(column).tobytes()
