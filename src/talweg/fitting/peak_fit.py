"""The fit of a model of many peaks: search for missing starts, fit, and put the peaks in order."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from talweg.costs.base import Cost
from talweg.errors import InputError
from talweg.fitting.acceptance import doubt
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.restart import searched
from talweg.fitting.solution import MAX_ITERATIONS
from talweg.models.base import UNBOUNDED
from talweg.problem.setup import Setup
from talweg.starts.peaks.search import found_peaks, spectrum_x

_FAR_BETTER = 25.0  # in chi2: five standard deviations, for overruling the user's start
_RESCUED = Note(
    "rescued", (), "The given start values led to a poor fit, so better ones were searched for."
)


def fit(setup: Setup, options: Options) -> Estimate:
    setup = within_data(setup)
    if len(setup.starts) < len(setup.free):
        return _in_order(_searched(setup, options), options)
    first = fit_from(setup, setup.starts, options)
    is_chosen = options.method is not descend or options.max_iterations < MAX_ITERATIONS
    if not is_chosen and not setup.suggested.issuperset(setup.free) and doubt(first):
        second = _searched(replace(setup, starts=_positions(setup)), options)
        gain = (first.solution.value - second.solution.value) / second.solution.unit
        if second.solution.converged and (gain > _FAR_BETTER or not first.solution.converged):
            first = replace(second, notes=(*second.notes, _RESCUED))
    return _in_order(first, options)


def values_of(setup: Setup) -> dict[str, float]:
    return searched(setup, Options()).values


def _spectra(setup: Setup) -> Iterator[tuple[Cost, list[tuple[str, ...]], int]]:
    """Each part with peaks, the names of each of its peaks, and where the position is in those."""
    for part in setup.cost.parts:
        for model in part.models:
            if model.peaks:
                yield part, model.peaks.layout(model.names)[0], model.peaks.position


def _positions(setup: Setup) -> dict[str, float]:
    """The start values without the areas and widths of peaks."""
    others = {n for _, rows, at in _spectra(setup) for row in rows for n in row if n != row[at]}
    return {name: value for name, value in setup.starts.items() if name not in others}


def within_data(setup: Setup) -> Setup:
    """The setup with the positions of ``at``, each kept within the data unless it has bounds."""
    ends: dict[str, list[float]] = {}
    starts, bounds = dict(setup.starts), dict(setup.bounds)
    for part, rows, at in _spectra(setup):
        x = spectrum_x(part)
        for row, place in zip(rows, part.models[0].peaks.at or [None] * len(rows), strict=True):
            ends.setdefault(row[at], []).extend([x.min(), x.max()])
            if place is not None and row[at] in setup.free:
                starts.setdefault(row[at], setup.clipped(row[at], place))
    natural = setup.cost.bounds
    for name, known in ends.items():
        low, high = float(min(known)), float(max(known))
        if name in setup.free and bounds.get(name, UNBOUNDED) == natural.get(name, UNBOUNDED):
            if not low <= starts.get(name, low) <= high:
                raise InputError(
                    f"The peak at {starts[name]:g} lies outside the data, whose x runs from "
                    f"{low:g} to {high:g}. Check its position and unit, or leave it out. To fit a "
                    f"tail alone, give {name} bounds or fix it."
                )
            bounds[name] = setup.clipped(name, low), setup.clipped(name, high)
    return replace(setup, starts={n: starts[n] for n in setup.free if n in starts}, bounds=bounds)


def _searched(setup: Setup, options: Options) -> Estimate:
    """Each spectrum is searched in turn, and begins with what the earlier ones have found."""
    values = dict(setup.starts)
    for part, rows, _ in _spectra(setup):
        names = part.models[0].names
        if any(name in setup.free and name not in setup.starts for name in names):
            table, below = found_peaks(replace(setup, starts=values), part, True, values_of)
            values |= zip(np.ravel(rows).tolist(), table.ravel().tolist(), strict=True)
            values |= zip(names[len(names) - len(below) :], below.tolist(), strict=True)
    values = {name: setup.clipped(name, values[name]) for name in setup.free if name in values}
    if len(values) < len(setup.free):  # other costs have parameters of their own
        return searched(replace(setup, starts=values, suggested=frozenset()), options)
    return fit_from(setup, values, options)


def _in_order(estimate: Estimate, options: Options) -> Estimate:
    """The estimate with its peaks in rising order, unless what is said of one peak forbids it."""
    setup, values = estimate.problem.setup, dict(estimate.values)
    for _, rows, at in _spectra(setup):
        ordered = sorted(rows, key=lambda row: estimate.values[row[at]])
        for names, sources in zip(rows, ordered, strict=True):
            values.update(zip(names, map(estimate.values.__getitem__, sources), strict=True))
    if values == estimate.values or not _is_allowed(setup, values):
        return estimate
    again = fit_from(setup, {name: values[name] for name in setup.free}, options)
    if not again.solution.value <= estimate.solution.value + 0.01 * estimate.solution.unit:
        return estimate
    return replace(again, notes=tuple(dict.fromkeys((*estimate.notes, *again.notes))))


def _is_allowed(setup: Setup, values: Mapping[str, float]) -> bool:
    return setup.completed({n: setup.clipped(n, values[n]) for n in setup.free}) == values
