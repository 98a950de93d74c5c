"""How the events of a fit divide among its components: one by one, in a range, and in bins."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.data.histogram import Histogram
from talweg.data.histogram_axes import bins_within, outer, read_windows
from talweg.data.inputs import frozen, map_variables
from talweg.errors import InputError, unknown_name
from talweg.fitting.estimate import Estimate
from talweg.inference.propagation import by_names
from talweg.models.densities.mixture import Mixture
from talweg.models.scope import Scope

# Choices: the events whose densities are held at once, and the least eigenvalue of the correlation
# between shapes at which they can still be told apart.
_BLOCK, _DISTINCT = 2**18, 1e-10


def mixture_of(part: Cost, place: str) -> Mixture:
    if part.mixture is None:
        raise InputError(f"{place} needs a fit of shapes to events or bins, and {part!r} is none.")
    return part.mixture


def expected_sums(
    estimate: Estimate, binned: Mixture, summed: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Sums over the bins of each component's `contents`, shape (components, sums), and their
    gradients by the free parameters along a further axis.

    ``summed`` takes an array (rows, flat bins) to one (rows, sums).
    """
    setup, bins = estimate.problem.setup, binned.data
    assert isinstance(bins, Histogram)
    scope = Scope(setup.names, setup.bounds, estimate.values)
    axis, found = scope.graph.new_axis(len(bins.counts)), []
    for each in binned.contents(scope, axis)[0]:
        values, gradients = by_names(estimate, scope.graph.spread(each.relative_to(), axis))
        found.append(summed(np.vstack([values, gradients.T])))
    table = np.array(found)
    return table[:, 0], table[:, 1:].swapaxes(1, 2)


def integrals(estimate: Estimate, part: Cost, ranges: Any) -> dict[str, tuple[float, float]]:
    """For each component, the number of its events in some windows, and the error of that."""
    mixture = mixture_of(part, "integral")
    names = [axis.name for axis in mixture.data.axes]
    if not isinstance(ranges, Mapping):
        if len(names) > 1:
            raise InputError(f"integral: name the observables, as in {{{names[0]!r}: {ranges!r}}}.")
        ranges = {names[0]: ranges}
    for name in ranges.keys() - {*names}:
        raise unknown_name(name, names, "observable", "integral")
    axes, asked = [], []
    for axis in mixture.data.axes:
        own = (
            read_windows(ranges[axis.name], "integral: range")
            if axis.name in ranges
            else axis.windows
        )
        axes.append(axis.cut_at(np.ravel(own)))
        asked.append(bins_within(axes[-1].edges, own))
    binned = mixture.in_bins(axes)
    bins = binned.data
    assert isinstance(bins, Histogram)
    is_asked = np.resize(outer(asked), len(bins.counts))  # in each stratum
    binned = binned._replace(data=replace(bins, counts=frozen(is_asked), used=None))
    with np.errstate(all="ignore"):
        values, gradients = expected_sums(
            estimate, binned, lambda rows: rows[:, is_asked > 0].sum(axis=1, keepdims=True)
        )
    scale, keys = (
        1.0 if mixture.yields else _total(part, estimate),
        mixture.yields or [mixture.label],
    )
    for key in np.array(keys)[~np.isfinite(values[:, 0])]:
        raise InputError(
            f"integral: the shape of {key} has no finite integral there. Narrow the range."
        )
    errors = estimate.free_covariance.errors(gradients[:, 0])
    return {
        key: (float(scale * value), float(scale * error))
        for key, value, error in zip(keys, values[:, 0], errors, strict=True)
    }


def _total(part: Cost, estimate: Estimate) -> float:
    """The events that a lone shape stands for, with those that it expects in masked bins."""
    assert part.mixture
    if part.histogram is None or part.histogram.used is None:
        return part.mixture.data.total
    return part.histogram.total / float(part.mixture.integrals(estimate.values).sum())


def sweights(estimate: Estimate, part: Cost) -> dict[str, Floats]:
    """The weights of Pivk and Le Diberder (NIM A 555, 356, 2005), for each event that was given.

    With the density f of each component and their fitted sum D, they are V f / D, where V is the
    inverse of the sum of f f' / D^2 over the events.
    """
    mixture, events = mixture_of(part, "sweights"), part.event_list
    if events is None or len(mixture.yields) < 2 or not part.size:
        raise InputError(
            "sweights needs an unbinned fit with a yield for each of several components, as in "
            'Unbinned({"signal": peak, "background": slope}, events, range).'
        )
    shapes, amounts = (
        mixture._replace(yields=("1",) * len(mixture.yields)),
        mixture.amounts(estimate.values),
    )
    ratios = np.empty((len(amounts), part.size))
    for first in range(0, part.size, _BLOCK):
        rows = slice(first, first + _BLOCK)
        densities = shapes.densities(
            map_variables(events.variables, itemgetter(rows)), estimate.values
        )
        ratios[:, rows] = densities / (np.array(amounts) @ densities)
    weighted = ratios if events.weights is None else ratios * events.weights
    information = weighted @ ratios.T
    sizes = np.sqrt(abs(information.diagonal()))
    if (
        not np.isfinite(information).all()
        or not np.linalg.eigvalsh(information / sizes / sizes[:, None])[0] > _DISTINCT
    ):
        raise InputError(
            "sweights: the fitted shapes cannot be told apart, or all vanish at an event. Merge "
            "components that look alike, or narrow the range."
        )
    weights = np.zeros((len(amounts), len(kept := part.kept_rows())))
    weights[:, kept] = np.linalg.solve(information, weighted)
    return dict(zip(mixture.yields, weights, strict=True))
