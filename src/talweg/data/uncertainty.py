"""Sources of uncertainty, as the user states them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.data.matrices import Symmetric, require_dense_size, require_symmetry
from talweg.errors import InputError


class Source:
    """One cause of uncertainty, or several. Sources add with ``+``."""

    @property
    def sources(self) -> tuple[Uncertainty | Covariance, ...]:
        return (self,)  # type: ignore[return-value]

    def __add__(self, other: Any) -> Source:
        return Sources((*self.sources, *as_source(other).sources))

    def __radd__(self, other: Any) -> Source:
        return self if isinstance(other, int) and other == 0 else as_source(other) + self

    __array_ufunc__ = None  # so that array + source arrives at __radd__


@dataclass(frozen=True, eq=False)
class Sources(Source):
    """A sum of sources."""

    members: tuple[Uncertainty | Covariance, ...]

    @property
    def sources(self) -> tuple[Uncertainty | Covariance, ...]:
        return self.members


@dataclass(frozen=True, eq=False)
class Uncertainty(Source):
    """A standard deviation: one number, or one for each point.

    With ``relative``, it is a fraction of the model's prediction (on y) or of the value (on x).
    ``correlation`` holds between any two points: 1 for a common offset or calibration.
    ``name`` labels the source in the error budget.
    """

    size: Any
    relative: bool = False
    correlation: float = 0.0
    name: str | None = None

    def __post_init__(self) -> None:
        correlation = inputs.as_number(self.correlation, "correlation")
        if not -1 <= correlation <= 1:
            raise InputError(
                f"correlation is {correlation:g}, but it must lie between -1 and 1. "
                "Use 1 for an error that all points share, and 0.5 rather than 50."
            )
        size = self.size.copy() if hasattr(self.size, "copy") else self.size  # with mask and labels
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "correlation", correlation)


class Covariance(Source):
    """The covariance matrix of the points. ``name`` labels it in the error budget.

    Fits that share one of these factorise it only once.
    """

    def __init__(self, matrix: Any, name: str | None = None) -> None:
        shape = getattr(matrix, "shape", None) or inputs.as_array(matrix, "covariance").shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(
                f"A covariance must be a square matrix, but its shape is {shape}. "
                "Give standard deviations as they are, without tw.Covariance."
            )
        require_dense_size(shape[0])
        copy = inputs.as_array(matrix, "covariance")
        variances = copy.diagonal()
        if (variances < 0).any():
            i = int(np.argmin(variances))
            raise InputError(
                f"covariance[{i}, {i}] is {variances[i]:g}, but a variance cannot be negative, so "
                "the matrix is not positive definite."
            )
        with np.errstate(invalid="ignore"):
            require_symmetry(copy)
        self.name, self.kept = name, Symmetric(copy)

    @property
    def matrix(self) -> Floats:
        return inputs.frozen(self.kept.full())

    def __repr__(self) -> str:
        return f"Covariance(name={self.name!r})"


def as_source(given: Any) -> Source:
    """A number or an array as an independent source, and a list of sources as their sum."""
    if isinstance(given, list | tuple) and any(isinstance(item, Source) for item in given[:8]):
        return Sources(tuple(source for item in given for source in as_source(item).sources))
    return given if isinstance(given, Source) else Uncertainty(given)
