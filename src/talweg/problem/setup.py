"""Check what the user says of the parameters: start values, bounds, fixed and tied ones."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
lazy from graphlib import CycleError, TopologicalSorter

import numpy as np

from talweg.costs.base import Cost
from talweg.data.inputs import as_number
from talweg.elements import Shapes, expanded
from talweg.errors import InputError, unknown_name
from talweg.models.model import UNBOUNDED, BoundPair, Model, as_model
lazy from talweg.costs.auxiliary import with_auxiliary
lazy from talweg.models.array_arguments import with_array_arguments
lazy from talweg.problem.array_parameters import by_element, require_elements, shapes_of

MOST_PARAMETERS = 5000
_NUMBERS = frozenset({float, int, np.float64})


@dataclass(slots=True)
class Setup:
    """A cost, and the role of each of its parameters."""

    cost: Cost
    names: tuple[str, ...]
    free: tuple[str, ...]
    fixed: Mapping[str, float]
    tied: Mapping[str, Model]
    """In an order in which each needs only earlier ones."""
    bounds: Mapping[str, BoundPair]
    starts: Mapping[str, float]
    """Of free parameters, as far as the user or the cost gave any."""
    suggested: frozenset[str] = frozenset()
    """Those whose start is only the cost's guess, such as a yield or the mean of a prior."""
    constraints: tuple[tuple[Model, float], ...] = ()
    """Each with the least value of its multiplier: -inf for g = 0, and 0 for h >= 0."""
    shapes: Shapes = frozendict()
    """Of the user's array parameters, whose elements are among ``names``."""

    @property
    def lacks_all_errors(self) -> bool:
        """Whether there are data, and none of them came with uncertainties."""
        return {part.scatter_unknown for part in self.cost.parts if part.size} == {True}

    def filled(self) -> dict[str, float]:
        """The starts in the order of the free parameters, with a number in bounds for any gap."""
        return {name: self.starts.get(name, self.clipped(name, 1.0)) for name in self.free}

    def clipped(self, name: str, value: float) -> float:
        """The nearest number within a parameter's bounds."""
        low, high = self.bounds.get(name, UNBOUNDED)
        return min(max(value, low), high)

    def completed(self, values: Mapping[str, float]) -> dict[str, float]:
        """Values of free parameters, with the fixed ones and the tied ones that follow."""
        known = {**values, **self.fixed}
        for name, model in self.tied.items():
            if all(other in known for other in model.names):
                with np.errstate(all="ignore"):
                    known[name] = float(
                        model.function(None, *(np.float64(known[other]) for other in model.names))
                    )
        return known


def read_setup(cost: Cost, start: Any, bounds: Any, fixed: Any, tied: Any) -> Setup:
    if not isinstance(cost, Cost):
        raise InputError(
            "The first argument must be a cost such as tw.LeastSquares(model, x, y), not "
            f"{type(cost).__name__}."
        )
    if type(start) is dict and bounds is fixed is tied is None and _is_complete(cost, start):
        names = tuple(start)
        return Setup(cost, names, names, {}, {}, {}, start.copy())
    start = _plain(start)
    fixed = _plain_fixed(fixed) if fixed is not None else ()
    for model in cost.models:
        if model.open_ended:
            cost = _with_names(cost, start, fixed, tied)
            break
    if isinstance(start, list) and len(start) == len(cost.names) and not _are_numbers(start):
        start = dict(zip(cost.names, start, strict=True))
    shapes: Shapes = {}
    if isinstance(start, dict) and not (
        _are_numbers(start.values()) and (type(fixed) is not dict or _are_numbers(fixed.values()))
    ):
        shapes = shapes_of(start, fixed, MOST_PARAMETERS)
    implied = [part.implied for part in cost.parts if part.implied]
    for model in cost.models:
        if arrays := {n: v for n, v in model.starts.items() if isinstance(v, np.ndarray)}:
            shapes = {**shapes_of(arrays, (), MOST_PARAMETERS), **shapes}
        if model.peaks:
            shapes = {**shapes, **model.peaks.shapes(model.names, shapes)}
    if shapes:
        _require_known(
            shapes, [*cost.names, *(n for each in implied for n in each.shapes)], "start"
        )
    for each in implied:
        shapes = {**shapes, **each.shapes}
    if shapes:
        cost = cost.with_elements(shapes)
        start = by_element(start, shapes, "start") if isinstance(start, dict) else start
        if whole := [name for name in cost.names if name in shapes]:
            raise InputError(f"start[{whole[0]!r}] is an array, but a yield is one number.")
        require_elements(cost.names, shapes, "The cost")
        is_list = not isinstance(fixed, Mapping)
        fixed = [*expanded(fixed, shapes)] if is_list else by_element(fixed, shapes, "fixed")
        tied = by_element(_mapping(tied or {}, "tied", '{"b": "2*a"}'), shapes, "tied")
        pairs = _mapping(bounds or {}, "bounds", '{"a": (0, 1)}')
        bounds = {  # those of a whole array hold for the elements that are not tied
            name: pair
            for name, pair in by_element(pairs, shapes, "bounds").items()
            if name in pairs or name not in tied
        }
    names = cost.names
    ties: dict[str, Model] = {}
    if tied:
        ties = {
            name: in_elements(as_model(rule, (), f"tied[{name!r}]"), shapes)
            for name, rule in _mapping(tied, "tied", '{"b": "2*a"}').items()
        }
        # A name that only a rule uses is a new parameter if it has a value, and otherwise a slip.
        introduced = [*(start if isinstance(start, dict) else ()), *fixed, *ties]
        names = tuple(
            dict.fromkeys(
                [*names, *(n for rule in ties.values() for n in rule.names if n in introduced)]
            )
        )
        for name, rule in ties.items():
            _require_known([name, *rule.names], names, "tied")
        ties = _in_order(ties)
    if len(cost.parts) > 1 and (cost.models or implied):
        _require_used(cost, ties, start, fixed)
    if len(names) > MOST_PARAMETERS:
        raise InputError(
            f"The cost has {len(names):,} parameters and the limit is {MOST_PARAMETERS:,}. For "
            "many data sets, use tw.fit_each, or tw.fit with shared=."
        )

    given = _read_start(start, names)
    held = _read_fixed(fixed, names, {**cost.starts, **given}) if fixed else {}
    box = dict(cost.bounds)
    if bounds:
        _require_known(_mapping(bounds, "bounds", '{"tau": (0, None)}'), names, "bounds")
        for name, pair in bounds.items():
            box[name] = low, high = _read_bounds(name, pair)
            if name in ties:
                raise InputError(
                    f"{name} is tied, so it cannot have bounds. Bound what it is tied to, or use "
                    "constraints."
                )
            if low == high:
                held.setdefault(name, low)
    if implied:  # bounds or a tie free what the cost itself would fix
        own = {name: value for each in implied for name, value in each.fixed.items()}
        own = {
            n: own[n] for n in own if n not in held and n not in ties and n not in (bounds or ())
        }
        held |= {name: given.get(name, value) for name, value in own.items()}
        cost = with_auxiliary(cost, own.keys() - given.keys())
    if ties and (both := held.keys() & ties.keys()):
        raise InputError(f"{both.pop()} is both fixed and tied. Choose one.")
    free = tuple([n for n in names if n not in held and n not in ties]) if held or ties else names
    if box:
        _require_inside(held, box, "fixed")
        _require_inside({name: given[name] for name in free if name in given}, box, "start")
    for name in held:
        given.pop(name, None)
    if tuple(given) == free:
        return Setup(cost, names, free, held, ties, box, given, shapes=shapes)
    starts = {
        name: min(max(value, box.get(name, UNBOUNDED)[0]), box.get(name, UNBOUNDED)[1])
        for name, value in cost.starts.items()
    }
    suggested = frozenset(starts.keys() - given.keys())
    if suggested:
        suggested = suggested.difference(*(m.starts for m in cost.models if not m.guesses))
    starts.update(given)
    starts = {name: starts[name] for name in free if name in starts}
    return Setup(cost, names, free, held, ties, box, starts, suggested, shapes=shapes)


def _is_complete(cost: Cost, start: dict[str, Any]) -> bool:
    """Whether it is the usual small fit: one curve, with a finite float for each parameter."""
    if not cost.points or cost.implied or cost.bounds or tuple(start) != cost.names:
        return False
    for value in start.values():
        if type(value) is not float or value - value:
            return False
    model = cost.models[0]
    return not (model.open_ended or model.peaks or model.starts) and len(start) <= MOST_PARAMETERS


def in_elements(rule: Model, shapes: Shapes) -> Model:
    """A tie or a constraint, whose function may take whole arrays."""
    return with_array_arguments(rule, shapes) if shapes else rule


def _are_numbers(values: Iterable[Any]) -> bool:
    return _NUMBERS.issuperset(map(type, values))


def _plain(start: Any) -> dict[str, Any] | list[Any]:
    if type(start) is dict:
        return start.copy()
    if start is None:
        return {}
    if hasattr(start, "keys"):
        return dict(start)
    if isinstance(start, Sequence | np.ndarray) and not isinstance(start, str):
        return list(start)
    raise InputError(
        'start must be a mapping such as {"tau": 2} or a list of all values, not '
        f"{type(start).__name__}."
    )


def _plain_fixed(fixed: Any) -> Mapping[str, Any] | list[str]:
    if hasattr(fixed, "keys"):
        return dict(fixed)
    if isinstance(fixed, str) or not isinstance(fixed, Iterable):
        fixed = [fixed]
    names = list(fixed)
    if strays := [name for name in names if not isinstance(name, str)]:
        raise InputError(
            f'fixed holds {strays[0]!r}. Give names with values, as in {{"c": 0}}, or a list of '
            "names to hold at their start values."
        )
    return names


def _mapping(given: Any, place: str, example: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{place} must be a mapping such as {example}, not {type(given).__name__}."
        )
    return given


def _with_names(cost: Cost, start: dict[str, Any] | list[Any], fixed: Any, tied: Any) -> Cost:
    own = {name for model in cost.models for name in model.names}
    if isinstance(start, list):
        names = [f"p{j}" for j in range(len(start) - len(own))]
    else:
        names = [name for name in start if name not in own]
    if not names:
        raise InputError(
            "A model f(x, *p) takes the names and order of its parameters from start. Give "
            'start={"a": 1, ...}.'
        )
    if missing := [
        name for name in [*fixed, *(tied or ())] if name not in names and name not in cost.names
    ]:
        raise InputError(
            f"A model f(x, *p) takes the order of its parameters from start, so list {missing[0]} "
            "there too."
        )
    return cost.with_names(names)


def _require_known(given: Any, names: Sequence[str], place: str) -> None:
    for name in given:
        if name not in names:
            raise unknown_name(name, names, "parameter", place)


def _require_used(cost: Cost, ties: Mapping[str, Model], start: Any, fixed: Any) -> None:
    """A prior or a penalty on a name that nothing else has would silently do nothing."""
    declared = [*(start if isinstance(start, dict) else ()), *fixed]
    used = [name for part in cost.parts if part.models or part.implied for name in part.names]
    used += [name for rule in ties.values() for name in rule.names]
    for part in cost.parts:
        for name in part.derived:
            if name in used and name not in (*ties, *fixed):
                raise InputError(
                    f"Prior: {name} was tied in the earlier fit, so the prior would say nothing "
                    f"of it. Tie it in the same way, or give Prior({name}=(value, error))."
                )
        for name in part.names:
            if name not in used and name not in (*declared, *part.inherited):
                error = unknown_name(name, dict.fromkeys(used), "parameter", type(part).__name__)
                raise InputError(f"{error} To add a new one, give it a start value.")


def _read_start(start: dict[str, Any] | list[Any], names: tuple[str, ...]) -> dict[str, float]:
    if isinstance(start, list):
        if len(start) != len(names):
            raise InputError(
                f"start has {len(start)} values for the {len(names)} parameters "
                f"{', '.join(names)}. Give one each, or a mapping."
            )
        start = dict(zip(names, start, strict=True))
    if tuple(start) != names:
        _require_known(start, names, "start")
    for name, value in start.items():
        if type(value) is not float or value - value:
            start[name] = as_number(value, f"start[{name!r}]")
    return start


def _read_fixed(
    fixed: Any, names: tuple[str, ...], starts: Mapping[str, float]
) -> dict[str, float]:
    """A list of names fixes those at their start values."""
    _require_known(fixed, names, "fixed")
    if isinstance(fixed, Mapping):
        return {name: as_number(value, f"fixed[{name!r}]") for name, value in fixed.items()}
    if missing := [name for name in fixed if name not in starts]:
        raise InputError(
            f"fixed: {missing[0]} has no value to be fixed at. Write fixed={{{missing[0]!r}: 0}}."
        )
    return {name: starts[name] for name in fixed}


def _read_bounds(name: str, pair: Any) -> BoundPair:
    try:
        low, high = pair
    except TypeError, ValueError:
        raise InputError(
            f"bounds[{name!r}] is {pair!r}. Give a pair (low, high), with None for an open side."
        ) from None
    low = -math.inf if low is None else as_number(low, f"The lower bound of {name}", finite=False)
    high = math.inf if high is None else as_number(high, f"The upper bound of {name}", finite=False)
    if low > high or low == math.inf or high == -math.inf:
        raise InputError(
            f"bounds[{name!r}] is ({low:g}, {high:g}), which leaves no room. Give (low, high)."
        )
    return low, high


def _require_inside(
    values: Mapping[str, float], bounds: Mapping[str, BoundPair], place: str
) -> None:
    for name, value in values.items():
        low, high = bounds.get(name, UNBOUNDED)
        if not low <= value <= high:
            raise InputError(
                f"{place}[{name!r}] is {value:g}, outside its bounds ({low:g}, {high:g}). Move it "
                "inside, or give wider bounds."
            )


def _in_order(ties: Mapping[str, Model]) -> dict[str, Model]:
    try:
        order = list(
            TopologicalSorter({name: rule.names for name, rule in ties.items()}).static_order()
        )
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise InputError(
            f"tied: these parameters depend on each other in a cycle, {cycle}. Leave one of them "
            "free."
        ) from None
    return {name: ties[name] for name in order if name in ties}
