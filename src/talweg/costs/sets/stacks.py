"""Costs whose observations have a leading axis of data sets, as `fit_each` takes them."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import DOUBLE, Flags, Floats, Integers
from talweg.costs.base import Arrays, Cost, Sum
from talweg.costs.sets.data_sets import DataSets, alike
from talweg.data import inputs
from talweg.data.uncertainty import Uncertainty
from talweg.errors import InputError
lazy from talweg.costs.sets import images
lazy from talweg.data import quantities

Arguments = dict[str, Any]
"""Those of a cost's constructor, by name."""

# When so many data sets that look sound are refused, the fault is in what they share.
_MOST_ATTEMPTS = 20
_PLAIN = frozenset({float, int, str, type(None), np.float64})


class Each:
    """Marks an argument that has a value for each data set, along its first axis."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def rows(self) -> Floats:
        """The values as an array (sets, size), with NaN for masked ones."""
        values = self.values.astype(float) if self.values.dtype.kind in "biu" else self.values
        return np.ascontiguousarray(np.ma.filled(values, np.nan).reshape(len(values), -1))


class StackedArrays(NamedTuple):
    """The arrays that differ between data sets, and which of the sets are plainly valid."""

    arrays: Arrays
    sound: Flags
    offsets: Integers | None = None


class _Constructor(ABCMeta):
    """Makes a cost of plain numbers from quantities and dates, and a `Batch` of several sets."""

    def __call__(cls: Any, *positional: Any, **named: Any) -> Any:
        position, name = cls.observed_argument
        observed = positional[position] if len(positional) > position else named.get(name)
        is_plain = True
        for each in (*positional[1:], *named.values()) if named else positional[1:]:
            if not (each.dtype is DOUBLE if type(each) is np.ndarray else type(each) in _PLAIN):
                is_plain = is_plain and quantities.is_plain(each)
        if is_plain and not cls.is_nested(observed):
            cost = object.__new__(cls)
            cost.__init__(*positional, **named)
            return cost
        bound = inspect.signature(cls).bind(*positional, **named)
        bound.apply_defaults()
        given = dict(bound.arguments)
        scales = {} if is_plain else quantities.as_numbers(given)
        if cls.is_nested(given[name]):
            (key, model), *data = given.items()
            given = {key: model, **_copied(dict(data))}
            marked = dict(given)
            is_cube = "x" in given and getattr(given[name], "ndim", 0) > 2
            pixels = images.lay_out(marked, name) if is_cube else ()
            if count := cls.mark_sets(marked):
                return Batch(Stack(cls, marked, count, scales, pixels), given)
        return cls.of_one_set(given, scales)

    @property
    def __signature__(cls: Any) -> inspect.Signature:
        return inspect.signature(partial(cls.__init__, None))


class Stackable(Cost, metaclass=_Constructor):
    """A cost whose constructor also takes several data sets, and then gives a `Batch`."""

    observed_argument: tuple[int, str]
    """The position and the name of the observations among the constructor's arguments."""

    @classmethod
    def is_nested(cls, observed: Any) -> bool:
        """A quick test that all stacks of observations pass."""
        if isinstance(observed, list | tuple):
            return len(observed) > 0 and np.ndim(observed[0]) > 0
        return getattr(observed, "ndim", 0) > 1

    @classmethod
    def of_one_set(cls, arguments: Arguments, scales: Mapping[str, Any]) -> Any:
        cost = object.__new__(cls)
        cls.__init__(cost, **arguments)
        if scales:
            vars(cost)["scales"] = scales
        return cost

    @classmethod
    @abstractmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        """Wrap in `Each` what is given for each data set. Return their number, or 0 for one."""

    @classmethod
    @abstractmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        """The marked arguments as arrays for `with_arrays`."""

    def as_template(self, arrays: Arrays) -> Cost:
        """The cost in the form that lets a graph tell these arrays apart."""
        return self


@dataclass(frozen=True)
class Stack:
    """The marked arguments of a constructor, which makes each data set's own cost."""

    kind: type[Stackable]
    arguments: Mapping[str, Any]
    count: int
    scales: Mapping[str, Any]
    pixels: tuple[int, ...] = ()
    """The shape of the map, if the data sets are the pixels of a stack of images."""

    def chosen(self, rows: slice | Integers, count: int) -> Stack:
        return Stack(self.kind, _taken(self.arguments, rows), count, self.scales)

    def cost(self, index: int, like: Cost | None = None) -> Any:
        """The cost of one data set, with the names that another has been given for its ``*p``."""
        part = self.kind.of_one_set(_taken(self.arguments, index), self.scales)
        return part if like is None else alike(part, like)

    def template(self) -> Cost:
        """The cost of the first sound data set, or failing that of the first that can be fitted."""
        for first in range(0, self.count, 256):
            arrays, sound, _ = self._arrays(slice(first, first + 256))
            if sound.any():
                break
        refusals = []
        candidates = first + np.flatnonzero(sound) if sound.any() else range(self.count)
        for index in candidates[:_MOST_ATTEMPTS]:
            try:
                return self.cost(int(index)).as_template(arrays)  # type: ignore[no-any-return]
            except InputError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def data_sets(self, template: Cost) -> DataSets:
        arrays, sound, offsets = self._arrays(slice(None))
        points, bins = template.points, template.histogram
        is_masked = (points and points.hidden is not None) or (bins and bins.used is not None)
        regular = sound & (not is_masked)
        return DataSets(template, arrays, offsets, regular, partial(self.cost, like=template))

    @np.errstate(all="ignore")
    def _arrays(self, rows: slice) -> StackedArrays:
        found = self.kind.stacked_arrays(_taken(self.arguments, rows))
        for values in found.arrays.values() if found.offsets is None else ():
            found.sound[~np.isfinite(np.einsum("ij->i", values.reshape(len(values), -1)))] = False
        return found


class Batch(Sum):
    """Data with a leading axis: several data sets to `fit_each`, and one, an image say, to `fit`.

    Each reading is checked when it is asked for.
    """

    given: Arguments

    def __init__(self, stack: Stack, given: Arguments) -> None:
        self.__dict__.update(stack=stack, given=given)

    @property
    def summands(self) -> tuple[Cost, ...]:  # type: ignore[override]
        return (self,)

    @cached_property
    def parts(self) -> tuple[Cost, ...]:
        return (self.stack.kind.of_one_set(self.given, self.stack.scales),)

    def __repr__(self) -> str:
        return f"{self.stack.kind.__name__}({self.stack.count} data sets)"


def as_numbers(values: Any, name: str) -> Any:
    """An argument as an array, with its mask. Only x may hold integers, and only y be complex."""
    if type(values) is np.ndarray and values.dtype == float:
        return values
    array = (
        inputs.as_exact(values, name) if name == "x" else inputs.as_array(values, name, name == "y")
    )
    return np.ma.array(array, mask=values.mask) if np.ma.is_masked(values) else array


def for_each(given: Any, name: str, shape: tuple[int, ...]) -> Each:
    """An argument that is broadcast to the shape of all data sets' observations."""
    values = as_numbers(given, name)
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


def _copied(item: Any) -> Any:
    """An argument that the caller can no longer change."""
    if type(item) is dict:
        return {key: _copied(value) for key, value in item.items()}
    if type(item) in (tuple, list):
        return type(item)(map(_copied, item) if Stackable.is_nested(item) else item)
    return inputs.snapshot(item) if hasattr(item, "__array__") else item


def _taken(item: Any, place: int | slice | Integers) -> Any:
    """An argument for one data set, or for some of them."""
    if isinstance(item, Each):
        if isinstance(place, np.ndarray) and isinstance(item.values, list):
            return Each([item.values[index] for index in place])
        return item.values[place] if isinstance(place, int) else Each(item.values[place])
    if type(item) is dict:
        return {key: _taken(value, place) for key, value in item.items()}
    if type(item) is tuple:
        return tuple(_taken(value, place) for value in item)
    if isinstance(item, Uncertainty) and isinstance(item.size, Each):
        return replace(item, size=_taken(item.size, place), skew=_taken(item.skew, place))
    return item
