"""A model: a function of variables and of named parameters."""

import inspect
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.models.purity import Pure, fingerprint_of_calls
from talweg.spelling import printable

BoundPair = tuple[float, float]
UNBOUNDED: BoundPair = (-math.inf, math.inf)


@dataclass(frozen=True)
class Model(Pure):
    """A function of variables and of parameters that are known by name."""

    function: Callable[..., Any]
    """Takes the variables, then the parameters by position."""
    names: tuple[str, ...]
    label: str
    starts: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, BoundPair] = field(default_factory=dict)
    """Where the parameters make sense. A fit keeps to these unless it is given others."""
    integral: Callable[..., Any] | None = None
    """``integral(low, high, *parameters)``, if it is known in closed form."""
    open_ended: bool = False
    """Whether it takes ``*p``, whose names come from the start values."""
    variables: tuple[str, ...] = ()
    """The variables that a formula uses."""
    guesses: bool = False
    """Whether ``starts`` are the library's own, and not the defaults of the user's function."""
    is_formula: bool = False
    given: tuple[str, ...] = ()
    """The ``variables`` on which a density is conditional, which ``integral`` takes last."""
    peaks: Any = None
    """Its `Peaks`, if it was made by `talweg.peaks`."""

    def __call__(self, x: Any, *values: Any, **named: Any) -> Any:
        rest = self.names[len(values) :]
        if set(named) != set(rest):
            raise TypeError(f"{self.label} takes x and {', '.join(self.names) or 'nothing else'}")
        return self.function(x, *values, *(named[name] for name in rest))

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in ("x", *self.names)])

    def __repr__(self) -> str:
        return printable(f"{self.label}({', '.join(('x', *self.names))})")

    def fingerprint(self, depth: int = 0) -> Hashable:
        return fingerprint_of_calls(self.function, depth), self.names, self.integral

    def vector(self, values: Mapping[str, float]) -> Floats:
        """The values of its parameters, in their order."""
        return np.array([values[name] for name in self.names], float)

    def is_known(self, values: Mapping[str, float]) -> bool:
        return all(name in values for name in self.names)

    def extended(self, names: Sequence[str]) -> Model:
        """The model with these names for its ``*p``."""
        if not self.open_ended:
            return self
        return replace(self, names=(*self.names, *names), open_ended=False)
