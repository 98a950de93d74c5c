"""Read the arguments of a global fit: which belong to each data set, and which to all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.api.arguments import listed
from talweg.api.constraints import listed as listed_constraints
from talweg.api.constraints import with_constraints
from talweg.api.data_sets import Parts, read_parts, read_sets
from talweg.costs.base import Cost, Sum
from talweg.costs.priors import Custom
from talweg.elements import split
from talweg.errors import InputError, unknown_name
from talweg.global_fits.driver import GlobalSetup
from talweg.models.model import Model, as_model
from talweg.problem.dependence import free_sizes
from talweg.problem.setup import Setup, read_setup
lazy from talweg.fitting.sizes import evenly_restricted

MOST_PARAMETERS = 1_000_000
"""Of all data sets together."""


def read_global_setup(
    cost: Cost,
    shared: Any,
    by: Any,
    start: Any,
    bounds: Any,
    fixed: Any,
    tied: Any,
    constraints: Any,
) -> GlobalSetup:
    parts = read_parts(cost, by, "A global fit")
    stacked = [part for part, stack in zip(parts.templates, parts.stacks, strict=True) if stack]
    start, fixed = _by_name(start, fixed, Sum(*stacked).names)
    bounds, tied = _as_dict(bounds, "bounds"), _as_dict(tied, "tied")
    rules = {name: as_model(rule, (), f"tied[{name!r}]") for name, rule in tied.items()}
    sizes = [name for part in stacked for name in part.sizes]  # one name pools the scatter
    shared = [*(() if shared is None else listed(shared)), *sizes]

    names = dict.fromkeys(Sum(*stacked).names)
    if any(model.open_ended for part in stacked for model in part.models):
        names |= dict.fromkeys(name for name in start if split(name)[1] is None)
    for _ in rules:  # the rule of a data set's own parameter brings in the names that it uses
        names |= {
            n: None
            for name in [*names]
            if name in rules and name not in shared
            for n in rules[name].names
        }
    for name in shared:
        if not isinstance(name, str) or name not in names:
            raise unknown_name(name, names, "parameter", "shared")
    if any(model.peaks for part in parts.templates for model in part.models):
        raise InputError(
            "A global fit cannot take tw.peaks. Add up a cost for each spectrum, with tw.rename "
            "for the parameters that they do not share, or use tw.fit_each."
        )
    own = [name for name in names if name not in shared]
    parts, others = _sorted_parts(parts, own, shared)
    _require_known_scatter(parts, others)
    if (total := parts.count * len(own)) > MOST_PARAMETERS:
        raise InputError(
            f"{parts.count:,} data sets have {total:,} parameters of their own, and the limit is "
            f"{MOST_PARAMETERS:,}. Fit some of them for the shared ones, and then use tw.fit_each."
        )

    def of_sets(given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: entry for name, entry in given.items() if name in names}

    for place, given in (("start", start), ("fixed", fixed)):
        if arrays := [name for name in shared if np.ndim(given.get(name))]:
            raise InputError(f"{place}[{arrays[0]!r}]: it is shared, so give one number.")
    own_ties = {name: tied[name] for name in own if name in tied}
    for name in own_ties:
        _require_set_by_set(rules[name], own, name)
    # A name that only a rule uses needs a start to count as a parameter.
    new = [n for n in names if n not in {*Sum(*parts.templates).names, *start, *fixed, *own_ties}]
    if strays := [name for name in new if name not in shared]:
        raise unknown_name(strays[0], [n for n in names if n not in new], "parameter", "tied")
    each, source = read_sets(
        parts, of_sets(start) | _inside(new, bounds), of_sets(bounds), of_sets(fixed), own_ties
    )
    each = replace(each, starts={n: v for n, v in each.starts.items() if n not in new})
    source = replace(source, given=source.given.difference(new))
    if free_sizes(each):
        each = evenly_restricted(each, dict.fromkeys(shared, 1 / parts.count))
        source = replace(source, templates=each.cost.parts)

    conditions = listed_constraints(constraints)
    mentioned = [*start, *bounds, *fixed, *tied, *(n for part in others for n in part.names)]
    mentioned += [n for name, rule in rules.items() if name not in own for n in rule.names]
    for position, condition in enumerate(conditions):
        used = as_model(condition.function, (), f"constraints[{position}]").names
        _require_no_array(used, own, f"constraints[{position}]")
        mentioned += used
    for name in (name for name in rules if name not in own):
        _require_no_array(rules[name].names, own, f"tied[{name!r}]")
    elements = [
        name for name in dict.fromkeys(mentioned) if split(name)[0] in own and name not in own
    ]
    for name in elements:
        require_element(name, each, parts.count)
    outer = _outer_setup(
        each, [*dict.fromkeys(shared), *elements], others, own, start, bounds, fixed, tied
    )
    if guesses := {n: v for n, v in outer.completed(outer.starts).items() if n in each.free}:
        each = replace(each, starts={**guesses, **each.starts})
    return GlobalSetup(each, source, with_constraints(outer, conditions), parts.labels)


def require_element(name: str, each: Setup, count: int) -> None:
    """Raise `InputError` unless the name is that of an element of a free array."""
    array, index = split(name)
    if not isinstance(index, int) or index >= count or name != f"{array}[{index}]":
        raise InputError(
            f"{name}: there are {count:,} data sets. Write {array}[0] to {array}[{count - 1}]."
        )
    if array not in each.free:
        role = "fixed" if array in each.fixed else "tied"
        raise InputError(f"{name}: all of {array} is {role}. Free it, or use propagate.")


def _outer_setup(
    each: Setup, names: list[str], others: list[Cost], own: list[str], *arguments: dict[str, Any]
) -> Setup:
    """For the shared parameters, the elements that are named, and those of the other costs."""
    natural = {name: each.bounds[split(name)[0]] for name in names if split(name)[0] in each.bounds}
    stand_in = Custom(Model(np.zeros, tuple(names), "the data sets", bounds=natural), "chi2")
    start, bounds, fixed, tied = (
        {n: v for n, v in given.items() if n not in own} for given in arguments
    )
    try:
        return read_setup(Sum(stand_in, *others), start, bounds, fixed, tied)
    except InputError:  # a mistyped name may be meant for an array, which only this list has
        known = [*own, *names, *(name for part in others for name in part.names), *start]
        for place, given in (
            ("start", start),
            ("bounds", bounds),
            ("fixed", fixed),
            ("tied", tied),
        ):
            if strays := [name for name in given if name not in known[: len(known) - len(start)]]:
                raise unknown_name(strays[0], each.names, "parameter", place) from None
        raise


def _by_name(
    start: Any, fixed: Any, names: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both as mappings. A list of names fixes those at their start values."""
    if isinstance(start, list | tuple | np.ndarray):
        if len(start) != len(names):
            raise InputError(
                f"start has {len(start)} values for the {len(names)} parameters "
                f"{', '.join(names)}. Give one each, or a mapping."
            )
        start = dict(zip(names, start, strict=True))
    start = _as_dict(start, "start")
    if fixed is None or hasattr(fixed, "keys"):
        return start, _as_dict(fixed, "fixed")
    if missing := [name for name in listed(fixed) if name not in start]:
        raise InputError(
            f"fixed: {missing[0]} has no value to be fixed at. Write fixed={{{missing[0]!r}: 0}}."
        )
    return start, {name: start[name] for name in listed(fixed)}


def _as_dict(given: Any, place: str) -> dict[str, Any]:
    if given is not None and not hasattr(given, "keys"):
        raise InputError(f"{place} must be a mapping by name, not {type(given).__name__}.")
    return {} if given is None else dict(given)


def _inside(names: list[str], bounds: Mapping[str, Any]) -> dict[str, float]:
    """For each name, 1 or the nearest number within its bounds."""
    return {name: float(np.clip(1.0, *bounds.get(name, (-np.inf, np.inf)))) for name in names}


def _sorted_parts(parts: Parts, own: list[str], shared: list[str]) -> tuple[Parts, list[Cost]]:
    """The parts that each data set has, as a prior on an array, and those that count once."""
    of_each, others = [], []
    for j, (part, stack) in enumerate(zip(parts.templates, parts.stacks, strict=True)):
        arrays = [name for name in part.names if name in own]
        if stack is None and arrays and (part.size or any(n in shared for n in part.names)):
            mend = (
                f"Share it, or give this one another name with tw.rename(model, {arrays[0]}=...)"
                if part.size
                else "Write one cost for the arrays and another for the shared parameters"
            )
            raise InputError(
                f"{part!r} would count once for each data set, since each has its own "
                f"{arrays[0]}. {mend}."
            )
        if stack is None and not arrays:
            others.append(part)
        else:
            of_each.append(j)
    return parts.chosen(of_each), others


def _require_known_scatter(parts: Parts, others: list[Cost]) -> None:
    """One unknown scatter can be taken out of a plain sum of squares, and out of nothing else."""
    costs = [*parts.templates, *others]
    for part in (part for part in costs if part.scatter_unknown):
        if len(costs) > 1 or (part.noise and part.noise.loss != "square"):
            raise InputError(
                f"{part!r} has no uncertainties, which a global fit needs beside another cost or "
                "under a robust loss. Give yerr; a plain global fit reports the scatter."
            )


@np.errstate(all="ignore")
def _require_set_by_set(rule: Model, own: list[str], name: str) -> None:
    """A rule gets one data set's numbers, so a sum or a mean in it would do nothing."""
    pairs = [np.array([0.3, 0.8]) + 0.07 * j for j in range(len(rule.names))]
    arguments = [p if n in own else p[0] for n, p in zip(rule.names, pairs, strict=True)]
    try:
        together = rule.function(None, *arguments)
        alone = [
            rule.function(None, *(each[j] if each.ndim else each for each in arguments))
            for j in (0, 1)
        ]
    except Exception:  # then it is not written for arrays
        return
    if not np.allclose(together, alone, equal_nan=True):
        raise InputError(
            f"tied[{name!r}] combines several data sets, but a rule sees one at a time. Write "
            "the fit with array parameters, whose rules get whole arrays."
        )


def _require_no_array(names: tuple[str, ...], own: list[str], place: str) -> None:
    if arrays := [name for name in names if name in own]:
        raise InputError(
            f"{place}: each data set has its own {arrays[0]}. Name an element in a formula, as in "
            f"{arrays[0]}[0], or share it."
        )
