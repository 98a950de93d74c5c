"""Where shapes of several variables are integrated."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from talweg.arrays import Integers
from talweg.data.histogram_axes import Columns
from talweg.data.inputs import frozen
from talweg.graph.logarithms import Scaled
from talweg.models.densities.rules import Domain

# A choice: the points at which a shape is looked at all over its range.
_PROBES = 256


@dataclass(frozen=True)
class Box:
    """The `Domain` of each observable, and the rows for which integrals are wanted.

    Those rows are events, or the flat bins of a histogram.
    """

    domains: Mapping[str, Domain]
    levels: Columns
    """For each given variable, its `levels_of` among events, or its value in each stratum."""
    sample: Columns
    """Some of the data. A peak that is too narrow for a rule would lie at one of them."""
    places: Mapping[str, Integers] = field(default_factory=dict)
    """For bins, the position of each along each variable."""
    axis: int = 0
    """That of the rows, on the graph."""
    given: Columns = field(default_factory=dict)
    """The given variables in each row."""

    def only(self, names: Collection[str]) -> Box:
        """Without the other observables."""
        return replace(self, domains={n: each for n, each in self.domains.items() if n in names})

    def as_one(self) -> Box:
        domains = {name: each.as_one() for name, each in self.domains.items()}
        return replace(self, domains=domains, places={})

    def covered(self) -> Box:
        return replace(self, domains={name: each.covered() for name, each in self.domains.items()})

    def probes(self, values: Iterable[float] = ()) -> Columns:
        """Points all over the data, in which each variable takes its `Domain.probes`."""
        random, values = np.random.default_rng(0), list(values)
        rows = {name: each.probes(values) for name, each in self.domains.items()} | {**self.levels}
        return {
            name: frozen(random.permutation(np.resize(row, _PROBES))) for name, row in rows.items()
        }

    def in_rows(self, values: Scaled, axis: int, given: Collection[str]) -> Scaled:
        """Values for each flat bin of these domains, in each of the histogram's bins.

        They have an axis of strata first if they depend on any ``given`` variable.
        """
        sizes = {name: len(self.levels[name]) for name in list(given)[:1]}
        sizes |= {name: len(each.floors) for name, each in self.domains.items()}
        rows = frozen(
            1.0 * np.ravel_multi_index([self.places[n] for n in sizes], [*sizes.values()])
        )
        parts: tuple[Any, ...] = values
        return Scaled._make(
            part.graph.take(part, part.graph.column(rows, axis))
            if getattr(part, "axis", 0)
            else part
            for part in parts
        )
