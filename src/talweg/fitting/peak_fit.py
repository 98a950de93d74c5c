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
from talweg.models.base import UNBOUNDED, BoundPair
from talweg.problem.setup import Setup
from talweg.starts.peaks.profile import Profile
from talweg.starts.peaks.search import found_peaks, search_box, spectrum_x

_FAR_BETTER = 25.0  # in chi2: five standard deviations, for overruling the user's start
# Choices: the steps from a search's minimum, and at most. One takes long with many peaks.
_FEW_STEPS, _MOST_STEPS = 30, 300
_BROAD = 6  # a choice
_UNSETTLED = (
    "The fit of the peaks that were found did not converge, as happens when some of them stand in "
    "for the baseline or for an edge. Fit a smaller range without empty ends, or give the baseline "
    "more terms, or give tw.peaks a count or positions."
)
_RESCUED = Note(
    "rescued", (), "The given start values led to a poor fit, so better ones were searched for."
)


def fit(setup: Setup, options: Options) -> Estimate:
    setup = within_data(setup)
    if len(setup.starts) < len(setup.free):
        return _in_order(_searched(setup, options), options)
    if setup.suggested.issuperset(setup.free):  # they were found together with the count
        return _with_count_notes(_in_order(_descended(setup, setup.starts, options), options))
    first = fit_from(setup, setup.starts, _limited(options, _MOST_STEPS))
    if not _is_chosen(options) and doubt(first):
        second = _searched(replace(setup, starts=_kept_starts(setup, True)), options)
        if not (first.solution.converged or second.solution.converged):
            second = _searched(replace(setup, starts=_kept_starts(setup, False)), options)
        gain = (first.solution.value - second.solution.value) / second.solution.unit
        if second.solution.converged and (gain > _FAR_BETTER or not first.solution.converged):
            first = replace(second, notes=(*second.notes, _RESCUED))
    return _in_order(first, options)


def _is_chosen(options: Options) -> bool:
    return options.method is not descend or options.max_iterations != MAX_ITERATIONS


def _limited(options: Options, steps: int) -> Options:
    return options if _is_chosen(options) else options._replace(max_iterations=steps)


def _descended(setup: Setup, values: Mapping[str, float], options: Options) -> Estimate:
    """The fit from a search's minimum, within the search's bounds if it would leave them.

    A peak that the data hardly determine would shrink onto one point, or pair with a negative one.
    """
    box: dict[str, BoundPair] = {}
    for part, _, _ in _spectra(setup):
        box |= search_box(setup, part, setup.completed(values))
    estimate = fit_from(setup, values, _limited(options, _FEW_STEPS))
    ends = estimate.values
    vanished = [name for name in box if ends[name] == 0]
    is_inside = all(low <= ends[n] <= high or n in vanished for n, (low, high) in box.items())
    is_sound = estimate.solution.converged and estimate.free_covariance.null_space is None
    if (is_inside and is_sound) or _is_chosen(options):
        return estimate
    if is_inside:  # the Gaussian width of a Voigt profile has no slope at 0, and so no error
        box |= {name: (box[name][0] / 100, box[name][1]) for name in vanished}
    boxed, start = replace(setup, bounds={**setup.bounds, **box}), ends if is_inside else values
    start = {name: boxed.clipped(name, start[name]) for name in setup.free}
    return fit_from(boxed, start, _limited(options, _MOST_STEPS))


def _with_count_notes(estimate: Estimate) -> Estimate:
    """Say that the count was fitted, and which peaks may only mend the shape or the baseline."""
    values = estimate.values
    notes = [replace(n, message=_UNSETTLED) if n.kind == "failed" else n for n in estimate.notes]
    for part, rows, at in _spectra(estimate.problem.setup):
        profile = Profile(part.models[0].peaks.shape)
        table = np.array([[values[name] for name in row] for row in rows])
        x = np.unique(np.append(spectrum_x(part), table[:, at]))
        heights = profile(x, table[:, 1:])
        widths = np.array([np.ptp(x[row >= row.max() / 2]) for row in heights])
        usual = widths[(abs(table[:, 0]) * heights.max(axis=1)).argmax()]
        is_broad = (widths > _BROAD * usual) & (usual > 0)
        pairs = np.flatnonzero(np.diff(table[:, at]) < np.minimum(widths[1:], widths[:-1]) / 3)
        message = f"The number of peaks ({len(rows)}) was fitted, and the errors take it as known."
        if is_broad.any():
            message += (
                f" Far wider than the highest: {', '.join(map(str, np.flatnonzero(is_broad)))}."
                " That may be a sign that the baseline needs more terms."
            )
        if len(pairs):
            message += (
                f" Nearly at one place: {'; '.join(f'{j} and {j + 1}' for j in pairs)}. That may "
                "be one line of another shape."
            )
        notes.append(Note("peak-count", (), message))
    return replace(estimate, notes=tuple(notes))


def values_of(setup: Setup) -> dict[str, float]:
    return searched(setup, Options()).values


def _spectra(setup: Setup) -> Iterator[tuple[Cost, list[tuple[str, ...]], int]]:
    """Each part with peaks, the names of each of its peaks, and where the position is in those."""
    for part in setup.cost.parts:
        for model in part.models:
            if model.peaks:
                yield part, model.peaks.layout(model.names)[0], model.peaks.position


def _kept_starts(setup: Setup, with_positions: bool) -> dict[str, float]:
    """The start values without those of peaks, or without their areas and widths."""
    rows = [(row, at) for _, rows, at in _spectra(setup) for row in rows]
    dropped = {name for row, at in rows for name in row if name != row[at] or not with_positions}
    return {name: value for name, value in setup.starts.items() if name not in dropped}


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
    return _descended(setup, values, options)


def _in_order(estimate: Estimate, options: Options) -> Estimate:
    """The estimate with its peaks in rising order, unless what is said of one peak forbids it."""
    setup, values = estimate.problem.setup, dict(estimate.values)
    for _, rows, at in _spectra(setup):
        ordered = sorted(rows, key=lambda row: estimate.values[row[at]])
        for names, sources in zip(rows, ordered, strict=True):
            values.update(zip(names, map(estimate.values.__getitem__, sources), strict=True))
    if values == estimate.values or not (
        estimate.solution.converged and _is_allowed(setup, values)
    ):
        return estimate
    start = {name: values[name] for name in setup.free}
    again = fit_from(setup, start, _limited(options, _FEW_STEPS))
    if not again.solution.value <= estimate.solution.value + 0.01 * estimate.solution.unit:
        return estimate
    return replace(again, notes=tuple(dict.fromkeys((*estimate.notes, *again.notes))))


def _is_allowed(setup: Setup, values: Mapping[str, float]) -> bool:
    return setup.completed({n: setup.clipped(n, values[n]) for n in setup.free}) == values
