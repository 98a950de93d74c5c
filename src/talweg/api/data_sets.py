"""Read a cost with several data sets, and the arguments that may have a value for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.costs.sets.groups import Groups, read_labels
from talweg.data import inputs
from talweg.errors import InputError
from talweg.models.model import UNBOUNDED
from talweg.problem.setup import Setup, read_setup
from talweg.studies.stacked import Stacked
lazy from talweg.costs.auxiliary import with_separate_priors


@dataclass(frozen=True)
class Parts:
    """The summands of a cost, each with one data set as its template."""

    templates: tuple[Cost, ...]
    stacks: tuple[Any, ...]
    """A `Stack` or `Groups`, or None for a part that has only one data set."""
    count: int
    labels: np.ndarray[Any, Any] | None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of an array with a number for each data set, which for pixels is a map."""
        maps = (getattr(stack, "pixels", ()) for stack in self.stacks)
        return next(filter(None, maps), (self.count,))

    def chosen(self, positions: Sequence[int]) -> Parts:
        return replace(
            self,
            templates=tuple(self.templates[j] for j in positions),
            stacks=tuple(self.stacks[j] for j in positions),
        )


def read_parts(cost: Cost, by: Any, place: str) -> Parts:
    """``by`` labels the first cost with data, and each other that has as many points."""
    if not isinstance(cost, Cost):
        read_setup(cost, None, None, None, None)  # it says what a cost is
    summands, labels = cost.summands, None
    stacks: list[Any] = [part.stack for part in summands]
    if by is not None:
        labels, codes = read_labels(by)
        labels.setflags(write=False)
        summands, stacks = cost.parts, []
        for part in summands:
            is_labelled = part.size and (not any(stacks) or part.size == len(codes))
            if is_labelled and (data := part.points or part.event_list):
                inputs.check_labels({"by": by}, data.index)
            stacks.append(Groups.of(part, codes, len(labels)) if is_labelled else None)
    counts = {stack.count for stack in stacks if stack is not None}
    unpaired = [part.points.unpaired for part in summands if part.points and part.points.unpaired]
    if unpaired and not counts:
        raise InputError(f"{place} needs an x for each y. {unpaired[0].mismatch}")
    if len(counts) != 1:
        raise InputError(
            f"The parts of the cost hold {' and '.join(map(str, sorted(counts)))} data sets. Give "
            "each the same number, or one data set that all share."
            if counts
            else f"{place} needs several data sets, along the first axis of the observations or "
            "with a label for each point as by=. For one data set, use tw.fit alone."
        )
    pairs = zip(summands, stacks, strict=True)
    templates = tuple(part if stack is None else stack.template() for part, stack in pairs)
    if any(part.implied for part in templates):  # their priors are placed like the user's own
        templates = with_separate_priors(templates)
        stacks += [None] * (len(templates) - len(stacks))
    return Parts(templates, tuple(stacks), counts.pop(), labels)


def read_sets(
    parts: Parts, start: Any, bounds: Any, fixed: Any, tied: Any
) -> tuple[Setup, Stacked]:
    """The setup of one data set, and all of them with their own start values and fixed ones."""
    count = parts.count
    shared_start, starts = _split(start, parts, "start")
    shared_fixed, held = _split(fixed, parts, "fixed") if hasattr(fixed, "keys") else (fixed, {})
    setup = read_setup(Sum(*parts.templates), shared_start, bounds, shared_fixed, tied)
    starts = {setup.names[key] if isinstance(key, int) else key: starts[key] for key in starts}
    if not hasattr(fixed, "keys"):  # those are held at their start values
        held = {name: values for name, values in starts.items() if name in setup.fixed}
    starts = {name: values for name, values in starts.items() if name in setup.free}
    _require_inside(starts, setup, "start")
    _require_inside(held, setup, "fixed")
    given = frozenset(setup.starts) - setup.suggested
    return setup, Stacked(count, setup.cost.parts, parts.stacks, starts, held, given)


def _split(given: Any, parts: Parts, place: str) -> tuple[Any, dict[Any, Floats]]:
    """The argument with a number in place of each array, and those arrays by name or position."""
    count = parts.count
    if hasattr(given, "keys"):
        values = {key: given[key] for key in given.keys()}  # noqa: SIM118  # or a data frame
    elif isinstance(given, list | tuple | np.ndarray):
        is_table = isinstance(given, np.ndarray) and given.ndim == 2 and len(given) == count
        values = dict(enumerate(given.T if is_table else given))  # type: ignore[union-attr]
    else:
        return given, {}
    arrays = {}
    for key, value in values.items():
        if isinstance(value, list | tuple) or np.ndim(value):
            label = f"{place}[{key!r}]"
            array = inputs.as_array(_in_order(value, parts.labels, label), label)
            if array.shape != parts.shape and (array.shape[0] != count or array.size != count):
                raise InputError(
                    f"{label} has the shape {array.shape}, and there are {count:,} data sets. "
                    "Give one number, or one for each."
                )
            array = arrays[key] = array.flatten()
            values[key] = array[np.argmax(np.isfinite(array))]
    return values if hasattr(given, "keys") else list(values.values()), arrays


def _in_order(values: Any, labels: Any, place: str) -> Any:
    """A series that is indexed by the labels of the data sets, in their order."""
    if labels is None or not hasattr(values, "iloc") or len(values) != len(labels):
        return values
    if set(values.index) == set(labels.tolist()):
        return values.loc[labels]
    if list(values.index) != list(range(len(labels))):
        raise InputError(
            f"{place} has an index that does not hold the labels in by. Index it by those, or "
            "give .to_numpy() in their sorted order."
        )
    return values


def _require_inside(arrays: Mapping[str, Floats], setup: Setup, place: str) -> None:
    for name, values in arrays.items():
        low, high = setup.bounds.get(name, UNBOUNDED)
        inputs.require(
            ~((values < low) | (values > high)),
            values,
            f"{place}[{name!r}]",
            f"Its bounds are ({low:g}, {high:g}). Move it inside, or give wider bounds.",
        )
