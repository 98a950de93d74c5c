"""The box in which Levenberg-Marquardt keeps its variables."""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats


class Bounds(NamedTuple):
    """An array with an element for each of k variables in each field.

    The methods take points whose last axis begins with those variables.
    """

    lower: Floats
    upper: Floats
    kinks: Floats
    """A kink of size a says that the function holds a * |x|, whose derivative is 0 at 0."""

    def clip(self, points: Floats) -> Floats:
        """A copy of the points, with each variable moved into its bounds."""
        clipped = points.copy()
        variables = clipped[..., : len(self.lower)]
        variables.clip(self.lower, self.upper, out=variables)
        return clipped

    def contain(self, points: Floats) -> Any:
        """For each point, whether all variables are within their bounds."""
        variables = points[..., : len(self.lower)]
        return ((self.lower <= variables) & (variables <= self.upper)).all(axis=-1)

    def active(self, points: Floats) -> Flags:
        """For each variable, whether it is on a bound."""
        variables = points[..., : len(self.lower)]
        return (variables <= self.lower) | (variables >= self.upper)

    def of(self, j: int) -> tuple[float, float]:
        """The lower and upper bound of one variable."""
        return self.lower.item(j), self.upper.item(j)

    def copy(self) -> Bounds:
        return Bounds(*np.array(self))

    def fixing(self, variables: Any, values: Any) -> Bounds:
        """A copy in which some variables, given as an index or several, cannot move."""
        fixed = self.copy()
        fixed.lower[variables] = fixed.upper[variables] = values
        return fixed
