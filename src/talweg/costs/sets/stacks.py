"""The arguments of a cost whose observations have a leading axis of data sets."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Cost
from talweg.costs.curve import Curve
from talweg.costs.mixture import Mixture
from talweg.costs.sets.data_sets import DataSets, with_separate_variables
from talweg.data import inputs
from talweg.data.uncertainty import Covariance, Uncertainty, as_source
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError
from talweg.models.given import plain

# When so many data sets that look sound are refused, the fault is in what they share.
_MOST_ATTEMPTS = 20


@dataclass(frozen=True)
class Each:
    """An argument with a value for each data set."""

    values: Any

    def rows(self) -> Floats:
        values = self.values.astype(float) if self.values.dtype.kind in "biu" else self.values
        return np.ma.filled(values, np.nan).reshape(len(values), -1)


@dataclass(frozen=True)
class Stack:
    """What a cost's constructor was given. Each data set's own cost comes from that constructor."""

    kind: type[Cost]
    arguments: Mapping[str, Any]
    count: int

    def between(self, first: int, last: int) -> "Stack":
        return self.chosen(slice(first, last), last - first)

    def chosen(self, rows: slice | Integers, count: int) -> "Stack":
        return Stack(self.kind, _taken(self.arguments, rows), count)

    def cost(self, index: int, like: Cost | None = None) -> Cost:
        """The cost of one data set, with the names that another has been given for its ``*p``."""
        part = object.__new__(self.kind)
        inspect.unwrap(self.kind.__init__)(part, **_taken(self.arguments, index))
        if like is None:
            return part
        if isinstance(part, Curve) and isinstance(like, Curve):
            return part.replaced(model=part.points.attached(plain(like.model)))
        return part.replaced(shapes=like.models)

    def template(self) -> Cost:
        """The cost of the first sound data set, or failing that of the first that can be fitted."""
        refusals: list[InputError] = []
        sound = np.zeros(0, int)
        for first in range(0, self.count, 256):
            sound = first + np.flatnonzero(
                self.between(first, min(first + 256, self.count))._arrays()[2]
            )
            if sound.size:
                break
        for index in (sound if sound.size else range(self.count))[:_MOST_ATTEMPTS]:
            try:
                part = self.cost(int(index))
            except InputError as refusal:
                refusals.append(refusal)
            else:
                separate = isinstance(part, Curve) and "x 0" in self.between(0, 1)._arrays()[0]
                return with_separate_variables(part) if separate else part  # type: ignore[arg-type]
        raise refusals[0]

    def data_sets(self, template: Cost) -> DataSets:
        arrays, offsets, regular = self._arrays()
        if isinstance(template, Curve):
            moves_errors = "x 0" in arrays and any(
                getattr(source, "relative", False) for source in self._sources("xerr")
            )
            regular &= template.points.hidden is None and not moves_errors
        elif getattr(template, "used", None) is not None:
            regular[:] = False
        return DataSets(template, arrays, offsets, regular, partial(self.cost, like=template))

    def starts(self, sets: DataSets) -> dict[str, Floats]:
        """The start values that follow each data set's own total."""
        part = sets.template
        if not isinstance(part, Mixture) or not part.yields:
            return {}
        if sets.offsets is None:
            totals = sets.arrays["counts"].sum(axis=1)
        elif "weights" in sets.arrays:
            ends = zip(sets.offsets, sets.offsets[1:], strict=False)
            totals = np.array([sets.arrays["weights"][a:b].sum() for a, b in ends])
        else:
            totals = np.diff(sets.offsets)
        return dict.fromkeys(part.yields, totals / len(part.yields))

    def _sources(self, side: str) -> tuple[Uncertainty | Covariance, ...]:
        given = self.arguments.get(side)
        return () if given is None else as_source(given).sources

    def _arrays(self) -> tuple[dict[str, Floats], Any, Flags]:
        """The arrays that differ, the offsets of events, and which data sets are plainly sound."""
        if "events" in self.arguments:
            return _events(self.arguments)
        name = "y" if "y" in self.arguments else "counts"
        observed = self.arguments[name].rows()
        arrays = {name: observed}
        x = self.arguments.get("x", ())
        if isinstance(x, Each):
            rows = x.rows().reshape(len(observed), -1, observed.shape[1])
            arrays |= {f"x {j}": np.ascontiguousarray(rows[:, j]) for j in range(rows.shape[1])}
        elif isinstance(x, dict | tuple):
            variables = enumerate(inputs.variable_list(x))
            arrays |= {f"x {j}": each.rows() for j, each in variables if isinstance(each, Each)}
        sound = np.ones(len(observed), bool)
        with np.errstate(all="ignore"):
            for side in ("yerr", "xerr"):
                for j, source in enumerate(self._sources(side)):
                    if isinstance(size := getattr(source, "size", None), Each):
                        arrays[f"{side} {j}"] = np.ascontiguousarray(size.rows())
                        sound &= arrays[f"{side} {j}"].min(axis=1) > 0
            if (given := self.arguments.get("variances")) is not None:
                variances = given.rows()
                arrays["variances"] = variances = np.ascontiguousarray(variances)
                arrays |= Weighting.of(observed, variances).leaves()
                sound &= ((variances > 0) | ((variances == 0) & (observed == 0))).all(axis=1)
            elif name == "counts":
                sound &= (observed == np.rint(observed)).all(axis=1) & (observed.min(axis=1) >= 0)
            if name == "counts":
                sound &= observed.sum(axis=1) > 0
            for rows in arrays.values():
                sound &= np.isfinite(np.einsum("ij->i", rows.reshape(len(rows), -1)))
        return arrays, None, sound


def _events(arguments: Mapping[str, Any]) -> tuple[dict[str, Floats], Any, Flags]:
    low, high = (
        sign * math.inf if end is None else end
        for sign, end in zip((-1, 1), arguments["range"], strict=True)
    )
    given = {name: arguments[name].values for name in ("events", "weights") if arguments[name]}
    kept: dict[str, list[Floats]] = {name: [] for name in given}
    sound = np.zeros(len(given["events"]), bool)
    for j, rows in enumerate(zip(*given.values(), strict=True)):
        plain = [np.ma.filled(row, np.nan) for row in rows]
        sound[j] = all(row.shape == (plain[0].size,) and np.isfinite(row).all() for row in plain)
        inside = (plain[0] >= low) & (plain[0] <= high)
        for lists, row in zip(kept.values(), plain, strict=True):
            lists.append(row[inside] if sound[j] else np.zeros(0))
        sound[j] &= (kept["weights"][j].sum() if "weights" in kept else len(kept["events"][j])) > 0
    offsets = np.cumsum([0, *map(len, kept["events"])])
    return {name: np.concatenate(lists) for name, lists in kept.items()}, offsets, sound


def _taken(item: Any, place: int | slice | Integers) -> Any:
    if isinstance(item, Each):
        if isinstance(place, np.ndarray) and isinstance(item.values, list):
            return Each([item.values[index] for index in place])
        return item.values[place] if isinstance(place, int) else Each(item.values[place])
    if type(item) is dict:
        return {key: _taken(value, place) for key, value in item.items()}
    if type(item) is tuple:
        return tuple(_taken(value, place) for value in item)
    if isinstance(item, Uncertainty) and isinstance(item.size, Each):
        return replace(item, size=_taken(item.size, place))
    return item
