"""Start values for a model of many peaks, from a cost and from what the user said of it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Cost
from talweg.data.inputs import frozen, variable_list
from talweg.errors import InputError
from talweg.models.base import UNBOUNDED, BoundPair, Model
from talweg.models.peaks import MOST_PEAKS, Peaks
from talweg.models.scope import Call
from talweg.problem.setup import MOST_PARAMETERS, Setup
from talweg.starts.peaks.profile import Profile
from talweg.starts.peaks.pursuit import Pursuit
from talweg.starts.peaks.spectrum import Ranged, Spectrum, State, differences

_PIECES, _LOW_SHARE = 12, 0.15  # choices: the baseline starts near this quantile of each piece
_BLENDED = 0.1  # a choice, of the correlation of two peaks
_NARROWEST = 0.7  # a choice: a full width, in spacings

type Fit = Callable[[Setup], Mapping[str, float]]
"""Finds the parameters of a nonlinear baseline."""


def spectrum_x(part: Cost) -> Floats:
    """The x of a cost whose model is of peaks."""
    if not part.points:
        raise InputError(
            "tw.peaks is a curve and no density. For a histogram, give tw.Counts the centres of "
            'its bins; for events, give a mixture such as {"n": tw.shapes.gauss, ...}.'
        )
    x, *others = variable_list(part.points.x)
    if others or part.points.unpaired or part.points.y.dtype.kind == "c":
        raise InputError("tw.peaks needs one x and one real y for each point.")
    return np.asarray(x)


@np.errstate(all="ignore")
def found_peaks(setup: Setup, part: Cost, is_counted: bool, fit: Fit) -> tuple[Floats, Floats]:
    """The parameters (peaks, names) of a part's peaks in rising order, and those of its baseline.

    Unless it ``is_counted``, the setup has one peak, whose start values and bounds hold for all.
    """
    assert part.points
    model: Peaks = part.models[0].peaks
    rows, below = model.layout(part.models[0].names)
    x, at = spectrum_x(part), model.position
    order, (errors, calibrated) = np.argsort(x, kind="stable"), part.approximate_errors()
    y, free = part.points.y[order], model.shared.count(False)
    if len(np.unique(x)) <= free * len(rows) + sum(model.shared) + len(below):
        raise InputError(
            f"{len(np.unique(x))} values of x are too few to search for peaks. Give more points, "
            "fewer peaks, or start values for all parameters."
        )
    weights = errors[order] ** -2.0
    floor = max(1.0 if calibrated else 0.0, 1e-9 * np.ptp(y) ** 2 * weights.min(), 1e-300)
    call = model.baseline and Call(model.baseline, x, len(x))
    spectrum = Spectrum(
        x[order],
        y,
        weights if part.noise else None,
        Profile(model.shape),
        np.array(model.shared),
        lambda values: call(values)[order] if call else np.zeros(len(x)),
        None,
        0.02,
    )
    seeds = [_seed(setup, row, spectrum.profile, spectrum.x) for row in rows]
    is_seeded = is_counted and not any(np.isnan(seed.values[at]) for seed in seeds)
    most = min(MOST_PEAKS, (MOST_PARAMETERS - len(setup.names)) // free, len(x) // (2 * free))

    def search(sign: float) -> tuple[Pursuit, State]:
        baseline = _baseline(setup, part, below, spectrum, order, sign, fit)
        state = spectrum.lifted(spectrum.state((), baseline, np.zeros(len(x))))
        signed = [_with_sign(seed, sign) for seed in seeds]
        pursuit = Pursuit(spectrum, _common(signed, at), sign, floor)
        if is_seeded:
            return pursuit, _from_seeds(pursuit, state, signed)
        return pursuit, pursuit.run(state, len(rows) if is_counted else None, most)

    signs = _signs(spectrum, _common(seeds, at), bool(call))
    pursuit, best = search(signs[0])
    for sign in (*signs[1:], *[0.0] * is_seeded):
        if not (best.peaks and all(p.curve.any() for p in best.peaks) and pursuit.is_good(best)):
            other = search(sign)[1]
            best = other if pursuit.is_better(other, best) else best
    table = np.reshape([peak.parameters.values for peak in best.peaks], (-1, len(model.shared)))
    return table if is_seeded else table[np.argsort(table[:, at])], spectrum.lifted(
        best
    ).baseline.values


def _from_seeds(pursuit: Pursuit, empty: State, seeds: Sequence[Ranged]) -> State:
    """Where given positions lead to a poor fit, a free search may find the same peaks better."""
    first, at = pursuit.seeded(empty, seeds), 1 + pursuit.spectrum.profile.position
    is_blended = any(a.overlap(b) > _BLENDED for a, b in itertools.pairwise(first.peaks))
    if (pursuit.is_good(first) and not is_blended) or not pursuit.sign:
        return first
    second, x = pursuit.run(empty, len(seeds), len(seeds)), pursuit.spectrum.x
    found = sorted(second.peaks, key=lambda peak: peak.parameters.values[at])
    peaks = [found[rank] for rank in np.argsort(np.argsort([seed.values[at] for seed in seeds]))]
    pairs = list(zip(seeds, peaks, strict=True))
    if any(abs(x.searchsorted(seed.values[at]) - p.centre) > p.width for seed, p in pairs):
        return first
    bounded = [pursuit.spectrum.peak(seed.at(peak.parameters.values)) for seed, peak in pairs]
    second = pursuit.spectrum.refitted(second, second.peaks, bounded)
    return second if pursuit.is_better(second, first) else first


def _ranged(setup: Setup, names: Sequence[str]) -> Ranged:
    """What is given of some parameters, with NaN for a missing value."""
    known = setup.completed(setup.starts)
    ends = [
        (setup.fixed[name],) * 2 if name in setup.fixed else setup.bounds.get(name, UNBOUNDED)
        for name in names
    ]
    values = np.array([known.get(name, np.nan) for name in names], float)
    return Ranged(values, *np.reshape(ends, (-1, 2)).T.copy())


def search_box(setup: Setup, part: Cost, values: Mapping[str, float]) -> dict[str, BoundPair]:
    """The bounds of a search that ended at these values: on the widths, and the areas' signs."""
    model, box = part.models[0], dict[str, BoundPair]()
    profile, x = Profile(model.peaks.shape), np.sort(spectrum_x(part))
    for names in model.peaks.layout(model.names)[0]:
        seed = _with_sign(_seed(setup, names, profile, x), -1 if values[names[0]] < 0 else 1)
        box |= zip(names, zip(seed.lower.tolist(), seed.upper.tolist(), strict=True), strict=True)
    return {name: ends for name, ends in box.items() if name in setup.free}


def _seed(setup: Setup, names: Sequence[str], profile: Profile, x: Floats) -> Ranged:
    """One peak, whose width stays between the spacing and the range of the data. Any further
    widths, as of a Voigt profile, may all but vanish.
    """
    values, lower, upper = _ranged(setup, names)
    spacings, at = np.diff(x), 1 + profile.position
    if np.isnan(values[at]) and x[0] < lower[at] and upper[at] < x[-1]:
        values[at] = (lower[at] + upper[at]) / 2
    sizes = _NARROWEST * spacings[spacings > 0].min(), np.ptp(x)
    ends = np.pad([profile.placed(0, size) for size in sizes], ((0, 0), (1, 0)))
    is_width = np.append(False, profile.powers != 0) & (np.arange(len(names)) != at)
    ends[0, np.flatnonzero(is_width)[1:]] *= 1e-3 ** np.append(0, profile.powers)[is_width][1:]
    least, most = np.clip(np.sort(ends, axis=0), lower, upper)
    return Ranged(values, np.where(is_width, least, lower), np.where(is_width, most, upper))


def _common(seeds: Sequence[Ranged], at: int) -> Ranged:
    """What holds for any of the peaks, wherever it lies."""
    values, lower, upper = np.swapaxes(seeds, 0, 1)
    common = np.where((values == values[0]).all(axis=0), values[0], np.nan)
    common[at] = np.nan
    return Ranged(common, lower.min(axis=0), upper.max(axis=0))


def _with_sign(seed: Ranged, sign: float) -> Ranged:
    """With an area of this sign, unless its start value or its bounds say otherwise."""
    values, lower, upper = np.array(seed)
    if not sign * values[0] < 0:
        if sign > 0 and upper[0] > 0:
            lower[0] = max(lower[0], 0.0)
        if sign < 0 and lower[0] < 0:
            upper[0] = min(upper[0], 0.0)
    return Ranged(values, lower, upper)


def _signs(spectrum: Spectrum, common: Ranged, has_baseline: bool) -> tuple[float, ...]:
    """The signs of the areas to try. Dips skew the data downwards, but so may crowded peaks."""
    if common.lower[0] >= 0 or common.values[0] > 0:
        return (1.0,)
    if common.upper[0] <= 0 or common.values[0] < 0:
        return (-1.0,)
    if not has_baseline:
        return (1.0 if spectrum.y.sum() >= 0 else -1.0,)
    trend = np.polynomial.Polynomial.fit(spectrum.x, spectrum.y, 1)
    skew = (
        np.mean((spectrum.y - trend(spectrum.x)) ** 3) / np.std(spectrum.y - trend(spectrum.x)) ** 3
    )
    return (1.0,) if skew > 1 else (-1.0,) if skew < -1 else (1.0, -1.0)


def _baseline(
    setup: Setup,
    part: Cost,
    names: Sequence[str],
    spectrum: Spectrum,
    order: Integers,
    sign: float,
    fit: Fit,
) -> Ranged:
    """The baseline through the lower envelope of the data. It notes whether that is linear."""
    given, pieces = _ranged(setup, names), min(_PIECES, len(order) // 3) or 1
    share = 0.5 - sign * (0.5 - _LOW_SHARE)
    envelope = np.interp(
        spectrum.x,
        [piece.mean() for piece in np.array_split(spectrum.x, pieces)],
        [np.quantile(piece, share) for piece in np.array_split(spectrum.y, pieces)],
    )
    start = given.at(np.nan_to_num(given.values, nan=1.0))
    is_free = given.lower < given.upper
    spectrum.slopes = _constant_slopes(spectrum.baseline, start.values, is_free)
    if spectrum.slopes is not None:
        columns, values = spectrum.slopes[is_free].T, start.values.copy()
        norms = np.linalg.norm(columns, axis=0) + 1e-300
        values[is_free] = 0.0
        values[is_free] = np.linalg.lstsq(columns / norms, envelope - spectrum.baseline(values))[0]
        values[is_free] /= norms
        return given.at(values)
    if not np.isnan(given.values).any():
        return start
    model: Model = replace(part.models[0].peaks.baseline, names=tuple(names), variables=())
    alone = part.with_models([_on_first_variable(model)])
    alone = alone.with_arrays(
        dict.fromkeys(part.observed_arrays(), frozen(envelope[order.argsort()]))
    )
    free = tuple(name for name in names if name not in setup.fixed)
    fixed, starts = (
        {n: each[n] for n in names if n in each} for each in (setup.fixed, setup.starts)
    )
    found = fit(Setup(alone, tuple(names), free, fixed, {}, setup.bounds, starts))
    return given.at(model.vector(found))


def _on_first_variable(model: Model) -> Model:
    def function(x: Floats | Mapping[str, Floats], *values: float) -> Floats:
        return model.function(next(iter(x.values())) if isinstance(x, Mapping) else x, *values)  # type: ignore[no-any-return]

    return replace(model, function=function)


def _constant_slopes(
    baseline: Callable[[Floats], Floats], values: Floats, is_free: Flags
) -> Floats | None:
    """The derivatives (parameters, points), if the baseline is linear in its free parameters."""
    try:
        origin = np.where(is_free, 0.0, values)
        slopes = np.where(is_free[:, None], differences(baseline, origin, 1.0), 0.0)
        move = (
            is_free
            * (1.3 + np.arange(len(values)) ** 0.5)
            / (abs(slopes).max(axis=1, initial=0) + 1e-300)
        )
        change = baseline(origin + move) - baseline(origin)
    except Exception:  # it refuses these values, as a linear one would not
        return None
    is_linear = (
        np.allclose(change, move @ slopes, rtol=0, atol=1e-6) and slopes[is_free].any(1).all()
    )
    return slopes if is_linear else None
