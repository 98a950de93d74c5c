"""Conditions on the variables of a minimisation or the parameters of a fit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from talweg.errors import InputError, unknown_name
lazy from talweg.models.model import Model, as_model
lazy from talweg.problem.setup import Setup, in_elements


@dataclass(frozen=True)
class Constraint:
    """What `Equality` and `Inequality` have in common."""

    function: Callable[..., Any] | str
    gradient: Callable[..., Any] | None = None
    least_multiplier: ClassVar[float]
    """The least that its multiplier may be."""

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if not (callable(self.function) or isinstance(self.function, str)):
            raise InputError(f"{kind}: give a function or a formula, not {self.function!r}.")
        if not (self.gradient is None or callable(self.gradient)):
            raise InputError(f"{kind}: gradient must be a function, not {self.gradient!r}.")


class Equality(Constraint):
    """g = 0. Its multiplier λ is that of L = F + λ g.

    For `minimize`, g takes the vector, may have a ``gradient``, and may return an array to state
    several constraints. For `fit`, it is a formula or a function of named parameters.
    """

    least_multiplier = float("-inf")


class Inequality(Constraint):
    """h ≥ 0, with h as for `Equality`. Its multiplier λ ≥ 0 is that of L = F - λ h."""

    least_multiplier = 0.0


def listed(constraints: Any) -> tuple[Constraint, ...]:
    """The argument ``constraints``, checked."""
    if constraints is None:
        return ()
    several = isinstance(constraints, Iterable) and not isinstance(constraints, str | Mapping)
    given = tuple(constraints) if several else (constraints,)
    for position, constraint in enumerate(given):
        if not isinstance(constraint, Equality | Inequality):
            raise InputError(
                f"constraints: item {position} is a {type(constraint).__name__}. Wrap it as "
                "tw.Equality(g) for g = 0, or as tw.Inequality(h) for h >= 0."
            )
    return given


def with_constraints(setup: Setup, constraints: Any) -> Setup:
    """A fit's setup with the argument ``constraints``, checked."""
    rules = []
    for position, constraint in enumerate(listed(constraints)):
        place = f"constraints[{position}]"
        if isinstance(constraint.function, str) and set(constraint.function) & set("=≤≥<>"):
            raise InputError(
                f"{place}: write the formula as one side, as in 'a + b - 1' for a + b = 1 or for "
                "a + b >= 1."
            )
        if constraint.gradient is not None:
            raise InputError(f"{place}: a fit finds the derivatives itself. Leave out gradient.")
        model = in_elements(as_model(constraint.function, (), place), setup.shapes)
        for name in model.names:
            if name not in setup.names:
                raise unknown_name(name, setup.names, "parameter", place)
        if not any(name not in setup.fixed for name in model.names):
            raise InputError(f"{place} holds no free parameter. Free one, or leave it out.")
        _check_at_start(setup, model, place)
        rules.append((model, constraint.least_multiplier))
    return replace(setup, constraints=tuple(rules))


def _check_at_start(setup: Setup, model: Model, place: str) -> None:
    """A constraint is one number, which must be finite if the user chose the start."""
    values = setup.completed(setup.starts)
    if not values.keys() >= set(model.names):
        return
    with np.errstate(all="ignore"):
        first = np.asarray(model.function(None, *(np.float64(values[n]) for n in model.names)))
    if first.dtype.kind not in "iuf" or first.size != 1:
        raise InputError(
            f"{place} returned {first!r:.60}. Return one number, such as a + b - 1 for a + b = 1 "
            "or for a + b >= 1, and give each further condition as a constraint of its own."
        )
    if not np.isfinite(first) and setup.suggested.isdisjoint(model.names):
        raise InputError(f"{place} is {first} at the start values. Start where it is finite.")
