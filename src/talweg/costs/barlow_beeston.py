"""The likelihood of counts whose expectation comes from simulations of a finite size.

Barlow and Beeston (Comput. Phys. Commun. 77, 219, 1993) give each template a parameter in each bin.
One for each bin does as well, and can be minimised away in closed form (Dembinski and
Abdelmotteleb, EPJ C 82, 1043, 2022).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Term
from talweg.errors import InputError
from talweg.graph.logarithms import Scaled
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.scope import Scope
from talweg.models.template import Template

# The relative variance of a bin that is exact. It keeps one formula for all bins.
_EXACT = 1e-24


def with_simulation(
    poisson: Callable[[Scaled], tuple[Term, Node]], counts: Node, expected: Scaled, variances: Node
) -> tuple[Term, Node]:
    """The term and the pulls, where ``poisson`` gives those of the counts for an exact expectation.

    A bin expects beta mu, and its k = mu^2 / variance effective simulated events expect beta k.
    """
    mu = expected.relative_to()
    is_filled = mu > 1e-100
    safe: Any = np.where(is_filled, mu, 1.0)
    relative: Any = np.where(is_filled, variances / safe / safe, 0.0) + _EXACT
    inflation = 1 + safe * relative
    change = (counts - mu) * relative / inflation  # beta - 1 at the minimum
    term, _ = poisson(expected.times(Scaled(1 + change, None)))
    value = term.value + 2 * (change - np.log1p(change)) / relative
    weight = term.weight / ((1 + change) * inflation)
    pulls: Any = np.sign(counts - mu) * np.sqrt(np.maximum(value, 0.0))
    return term._replace(value=value, inner=expected.log(), weight=weight), pulls


def effective_events(cost: Cost, values: Mapping[str, float]) -> Floats:
    """The k of each bin of a histogram's cost. Fisher's weight is mu / (1 + mu / k)."""
    assert cost.histogram
    assert cost.mixture
    plain = cost.replaced(
        mixture=cost.mixture._replace(data=replace(cost.histogram, weighting=None))
    )
    scope = Scope(cost.names, {}, values)
    each = plain.express(scope)
    mu, weight = scope.evaluate([each.rates, each.terms[0].weight], values)  # type: ignore[list-item]
    with np.errstate(all="ignore"):
        return 1 / np.fmax(np.where(mu > 0, 1 / weight - 1 / mu, 0.0), _EXACT)


def require_support(shapes: Sequence[Model], counts: Floats) -> None:
    """Refuse data in a flat bin for which no shape has anything."""
    templates = [shape for shape in shapes if isinstance(shape, Template)]
    if len(templates) < len(shapes):
        return
    orphans = np.flatnonzero((counts > 0) & np.all([t.shares.ravel() <= 0 for t in templates], 0))
    if orphans.size:
        place = np.unravel_index(orphans[0], templates[0].shares.shape)
        raise InputError(
            f"Bin {', '.join(map(str, place))} holds {counts[orphans[0]]:g} entries, but every "
            "template is empty there, so no yields can explain them. Merge it with a neighbour, "
            "mask it, or simulate more events."
        )
