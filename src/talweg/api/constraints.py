"""Conditions on the variables of a minimisation or the parameters of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from talweg.errors import InputError


@dataclass(frozen=True)
class Constraint:
    """What `Equality` and `Inequality` have in common."""

    function: Callable[..., Any] | str
    gradient: Callable[..., Any] | None = None
    floor: ClassVar[float]
    """The least that its multiplier may be."""

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if not (callable(self.function) or isinstance(self.function, str)):
            raise InputError(f"{kind}: give a function or a formula, not {self.function!r}.")
        if not (self.gradient is None or callable(self.gradient)):
            raise InputError(f"{kind}: gradient must be a function, not {self.gradient!r}.")


class Equality(Constraint):
    """g = 0. Its multiplier λ is that of L = F + λ g.

    For `minimize`, g takes the vector and may have a ``gradient``. For `fit`, it is a formula or
    a function of named parameters. A function that returns an array states several constraints.
    """

    floor = float("-inf")


class Inequality(Constraint):
    """h ≥ 0, with h as for `Equality`. Its multiplier λ ≥ 0 is that of L = F - λ h."""

    floor = 0.0


def listed(constraints: Any) -> tuple[Constraint, ...]:
    """The argument ``constraints``, checked."""
    if constraints is None:
        return ()
    several = isinstance(constraints, list | tuple)
    given = tuple(constraints) if several else (constraints,)
    for position, constraint in enumerate(given):
        if not isinstance(constraint, Equality | Inequality):
            raise InputError(
                f"constraints: item {position} is a {type(constraint).__name__}. Wrap it as "
                "tw.Equality(g) for g = 0, or as tw.Inequality(h) for h ≥ 0."
            )
    return given
