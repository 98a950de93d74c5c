"""Data sets that differ only in some arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.data import inputs


def alike(part: Cost, template: Cost) -> Cost:
    """A new data set's cost, with what a fit has since given to the template."""
    part = part.with_models(template.models)
    return part.replaced(restriction=template.restriction) if part.sizes else part  # type: ignore[attr-defined]


@dataclass(frozen=True)
class DataSets:
    """Some data sets for one part of a cost.

    The arrays are named as `Cost.with_arrays` takes them, and have a row or a number for each data
    set. Events lie end to end, between neighbouring ``offsets``.
    """

    template: Cost
    arrays: Mapping[str, Floats] = field(default_factory=dict)
    offsets: Integers | None = None
    regular: Flags | None = None
    """Whether the template with these arrays is the data set's cost, if that is not always so."""
    build: Callable[[int], Cost] | None = None
    """Makes the cost of a data set that is yet to be checked."""

    @classmethod
    def of(cls, part: Cost) -> DataSets:
        """A cost's own data as the only set."""
        if part.event_list:
            return cls(part, part.observed_arrays(), np.array([0, part.size]))
        return cls(part, {name: row[None] for name, row in part.observed_arrays().items()})

    @classmethod
    def drawn(cls, experiment: Experiment, random: np.random.Generator, sets: int) -> DataSets:
        arrays = experiment.sample(random, sets)
        offsets = arrays.pop("offsets", None)
        return cls(experiment.template, arrays, offsets)

    def between(self, first: int, last: int) -> DataSets:
        """Some consecutive ones, of data sets that need no check."""
        if self.offsets is not None:
            return replace(self, offsets=self.offsets[first : last + 1])
        return replace(self, arrays={name: rows[first:last] for name, rows in self.arrays.items()})

    def row(self, index: int) -> Arrays:
        place = index if self.offsets is None else slice(*self.offsets[index : index + 2])
        return {name: rows[place].copy() for name, rows in self.arrays.items()}

    def cost(self, index: int) -> Cost:
        if self.build is not None:
            return self.build(index)
        arrays = {name: inputs.frozen(values) for name, values in self.row(index).items()}
        return self.template.with_arrays(arrays) if arrays else self.template

    def yield_starts(self) -> dict[str, Floats]:
        """The start values of yields, which follow each data set's own total."""
        mixture = self.template.mixture
        if not mixture or not mixture.yields:
            return {}
        if self.offsets is None:
            totals = self.arrays["counts"].sum(axis=1)
        elif "weights" in self.arrays:
            totals = np.diff(np.r_[0, np.cumsum(self.arrays["weights"])][self.offsets])
        else:
            totals = np.diff(self.offsets)
        return dict.fromkeys(mixture.yields, totals / len(mixture.yields))

    def real_arrays(self) -> dict[str, Floats]:
        """The arrays as a kernel reads them."""
        return {
            name: np.hstack([rows.real, rows.imag]) if rows.dtype.kind == "c" else rows
            for name, rows in self.arrays.items()
        }
