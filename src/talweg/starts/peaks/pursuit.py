"""Stepwise selection of peaks: add where the residuals call for one, split, and take away.

It is matching pursuit (Mallat and Zhang, 1993) with a refit of the neighbours after each step. A
peak stays if it lowers chi2 by more than noise would anywhere in the spectrum.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.starts.peaks.spectrum import Peak, Ranged, Spectrum, State

# Choices: the neighbours that a refit moves, and how much they must overlap.
_NEIGHBOURS, _LEAST_OVERLAP = 7, 1e-3
# Choices: the features that may fail in a row, and the rounds of splitting and pruning.
_PATIENCE, _ROUNDS = 3, 6
_STEPS = np.linspace(-1.5, 1.5, 11)  # a choice, in full widths
# Choices: in standard deviations; the order of the autoregression; the points in a block.
_CORRELATED, _LAGS, _BLOCKS = 3.0, 8, (1, 3, 9)
_CROWDED = 20  # a choice: with fewer points a peak, unknown noise may all have been fitted
_NORMAL_MEDIAN = 0.6745**2  # of z² for a standard normal z


@dataclass
class Pursuit:
    spectrum: Spectrum
    blank: Ranged
    """The bounds of a new peak, with NaN for each value that is not given."""
    sign: float
    """Of the areas, or 0 if each may have either."""
    floor: float
    """The least variance that a weighted residual is taken to have."""
    _polished: State | None = None

    @property
    def threshold(self) -> float:
        """In chi2. Among n points, noise exceeds 2 ln(30 n) somewhere about once in 100 times."""
        return 2 * math.log(30 * len(self.spectrum.x))

    def run(self, state: State, count: int | None, most: int) -> State:
        """The best state of ``count`` peaks, or of as many up to ``most`` as the data support."""
        room = most if count is None else count + 2 + count // 5
        best, first = None, state.baseline
        if self.spectrum.slopes is None:  # a nonlinear baseline would run off among missing peaks
            state = state._replace(baseline=Ranged(*[first.values] * 3))
        path = list(self._growth(self.polished(state), room))
        state = path[-1] if count else self._before_noise(path)
        if self.spectrum.slopes is None:
            state = state._replace(baseline=first.at(state.baseline.values))
        for _ in range(_ROUNDS):
            grown = self._grown(self._split(self.polished(state), room), room)
            state = self._filled(self._pruned(self.polished(grown), count), count or 0)
            state = self.polished(state)
            if best and not self.is_better(state, best):
                return best
            best = state
            if len(grown.peaks) == len(state.peaks) < room and self.is_good(state):
                break
        return state

    def seeded(self, state: State, seeds: Sequence[Ranged]) -> State:
        """The best state from peaks whose positions are given, trying several widths."""
        x, at = self.spectrum.x, 1 + self.spectrum.profile.position
        places = np.array([seed.values[at] for seed in seeds])
        gaps = abs(places[:, None] - places)
        gaps = np.where(gaps > 0, gaps, np.ptp(x)).min(axis=1)
        boxes = np.array([self._width_at(state, place) for place in places])
        best, apart = None, np.minimum(boxes, gaps)
        for widths in (apart, np.full(len(seeds), np.median(apart)), 0.4 * apart):
            rows = zip(seeds, places, widths, strict=True)
            peaks = [self._new(state, *row) for row in rows]
            # The positions are held at first, or a strong peak would draw its neighbours in.
            held = np.arange(len(self.blank.values)) == at
            pinned = [
                self.spectrum.peak(Ranged(v, np.where(held, v, low), np.where(held, v, high)))
                for v, low, high in (peak.parameters for peak in peaks)
            ]
            trial = self.spectrum.refitted(state, (), pinned)
            pairs = zip(peaks, trial.peaks, strict=True)
            freed = [self.spectrum.peak(a.parameters.at(b.parameters.values)) for a, b in pairs]
            trial = self.spectrum.refitted(trial, trial.peaks, freed)
            best = trial if best is None or self.is_better(trial, best) else best
            if self.is_good(best):
                break
        assert best
        return best

    def polished(self, state: State) -> State:
        """The state with all peaks refitted at once."""
        if state is not self._polished:
            found = self.spectrum.refitted(state, state.peaks, state.peaks)
            is_lower = found.misfit < state.misfit - 10 * self.spectrum.tolerance
            self._polished = found if is_lower else state
        return self._polished

    def is_better(self, state: State, other: State) -> bool:
        """By the misfit, with the threshold as the price of each peak."""
        variance = max(self.floor, min(state.misfit, other.misfit) / len(self.spectrum.x))
        price = self.threshold * (len(state.peaks) - len(other.peaks)) + 0.1
        return other.misfit - state.misfit > price * variance

    def is_good(self, state: State) -> bool:
        """Whether no bump stands out of the residuals, in either direction."""
        level = self.threshold * max(self.floor, _noise(self._pulls(state), 1))
        return all(abs(scores).max() < level for _, _, scores in self._scan(state, False))

    def _pulls(self, state: State) -> Floats:
        return (self.spectrum.y - state.fitted) * np.sqrt(self.spectrum.weights_at(state.fitted))

    def _variance(self, state: State, peak: Peak, with_misfit: bool) -> float:
        """That of the residuals, on the scale of a peak and near it. Noise may be correlated, and
        larger under a peak; ``with_misfit``, what the model leaves there counts as noise too.
        """
        pulls, reach = self._pulls(state), max(peak.width, 15)
        near = pulls[max(int(peak.centre - reach), 0) : int(peak.centre + reach) + 1]
        local = np.mean(near**2) if with_misfit else _noise(near, 1) / 2
        blocks = [size for size in _BLOCKS if size == 1 or 3 * size <= peak.width < len(pulls) / 9]
        return float(max(self.floor, local, *(_noise(pulls, size) for size in blocks)))

    def _scan(self, state: State, flanks: bool) -> Iterator[tuple[int, Floats, Floats]]:
        """For boxes of each width: their first rows, and the signed chi2 that each could take from
        the residuals. With ``flanks`` it is judged against its two neighbours and not against 0.
        """
        weights = self.spectrum.weights_at(state.fitted)
        size, weighted = len(weights), (self.sign or 1) * (self.spectrum.y - state.fitted) * weights
        sums = np.cumsum(np.pad([weighted, weights], ((0, 0), (1, 0))), axis=1)
        for width in (2**power for power in range(1, max(size // 2, 2).bit_length())):
            rows = np.arange(0, size - width + 1, max(width // 4, 1))
            inner = sums[:, rows + width] - sums[:, rows]
            mean, variance = inner[0] / inner[1], 1 / inner[1]
            if flanks:
                ends = np.clip([rows - width, rows + 2 * width], 0, size)
                outer = sums[:, ends[1]] - sums[:, ends[0]] - inner
                mean = np.minimum(mean - outer[0] / outer[1], 4 * mean)  # no peak between two dips
                variance = variance + 1 / outer[1]
            yield width, rows, np.nan_to_num(mean * abs(mean) / variance)

    def _feature(self, state: State, flanks: bool, tried: list[range]) -> range:
        """The rows of the strongest box, other than those that were tried in vain."""
        best, found = -math.inf, range(2)
        for width, rows, scores in self._scan(state, flanks):
            for each in (each for each in tried if len(each) <= 2 * width <= 4 * len(each)):
                scores[abs(rows - each.start) < max(width, len(each))] = -math.inf
            if scores[top := scores.argmax()] > best:
                best, found = scores[top], range(int(rows[top]), int(rows[top]) + width)
        return found

    def _width_at(self, state: State, place: float) -> float:
        """That of the strongest box around a place."""
        x = self.spectrum.x
        row = x.searchsorted(place)
        scores = {
            width: abs(scores[abs(rows + width / 2 - row).argmin()])
            for width, rows, scores in self._scan(state, True)
        }
        half = max(scores, key=scores.__getitem__) // 2
        return float(np.ptp(x[max(row - half - 1, 0) : row + half])) or np.ptp(x) / len(x)

    def _new(self, state: State, given: Ranged, centre: float, width: float) -> Peak:
        """A peak with the area that suits the residuals."""
        spectrum = self.spectrum
        values = np.append(1.0, spectrum.profile.placed(centre, width))
        values = np.where(np.isnan(given.values), values, given.values)
        if state.peaks:
            values = np.where(spectrum.shared, state.peaks[0].parameters.values, values)
        values = given.at(values).values
        if np.isnan(given.values[0]) and not (state.peaks and spectrum.shared[0]):
            heights = spectrum.profile(spectrum.x, values[None, 1:])[0]
            weighted = heights * spectrum.weights_at(state.fitted)
            area = weighted @ (spectrum.y - state.fitted) / (weighted @ heights)
            values[0] = np.nan_to_num(self.sign * abs(area) if self.sign else area)
        return spectrum.peak(given.at(values))

    def _around(self, state: State, peak: Peak) -> list[Peak]:
        """The other peaks that a change of this one would move: all of a few, or the nearest."""
        others = [other for other in state.peaks if other is not peak]
        if len(others) <= _NEIGHBOURS:
            return others
        overlaps = {other: peak.overlap(other) for other in others}
        near = sorted(others, key=overlaps.__getitem__)[-_NEIGHBOURS:]
        return [other for other in near if overlaps[other] > _LEAST_OVERLAP]

    def _added(self, state: State, tried: list[range]) -> State:
        """The state with a peak at the strongest feature, which joins those ``tried``."""
        x, trials = self.spectrum.x, []
        boxes = [self._feature(state, flanks, tried) for flanks in (True, False)]
        for rows in dict.fromkeys(boxes):
            low, high = x[rows.start], x[rows.stop - 1]
            width = max((high - low) * len(rows) / (len(rows) - 1), np.ptp(x) / len(x))
            peak = self._new(state, self.blank, (low + high) / 2, width)
            near = self._around(state, peak)
            trials.append(self.spectrum.refitted(state, near, [*near, peak]))
            # A plain box may span many peaks, so it serves where a narrow one finds nothing.
            if self._is_gain(trials[-1], state):
                return trials[-1]
        tried += boxes
        return min(trials, key=lambda each: (self._is_spike(each.peaks[-1]), each.misfit))

    def _is_spike(self, peak: Peak) -> bool:
        """Whether it is narrower than the points can show, so that its width is undetermined."""
        x, profile, (values, lower, upper) = self.spectrum.x, self.spectrum.profile, peak.parameters
        is_width = (profile.powers != 0) & ((lower < upper) & ~self.spectrum.shared)[1:]
        is_width[profile.position] = False
        if peak.width > 2 or not is_width.any():
            return False
        row = min(int(peak.centre), len(x) - 2)
        least = profile.placed(0.0, x[row + 1] - x[row])
        return bool((abs(values[1:] / least) ** profile.powers < 1)[is_width].all())

    def _is_gain(self, trial: State, state: State) -> bool:
        peak, gain = trial.peaks[-1], state.misfit - trial.misfit
        return (
            gain > self.threshold * self.floor
            and gain > self.threshold * self._variance(trial, peak, False)
            and not self._is_spike(peak)
        )

    def _before_noise(self, path: Sequence[State]) -> State:
        """The last state, unless its residuals are correlated, as in data that were smoothed.

        Such noise looks like peaks. The state is then chosen by the likelihood of autoregressive
        residuals, whose variance over long stretches becomes the floor.
        """
        pulls = self._pulls(last := self.polished(path[-1]))
        # Peaks that were fitted to such noise leave it correlated with its nearest neighbours only.
        near, far = (float(pulls[lag:] @ pulls[:-lag] / (pulls @ pulls)) for lag in (1, 3))
        is_correlated = (near - min(far, 0)) * math.sqrt(len(pulls) / 2) > _CORRELATED
        if not (is_correlated or (self.floor < 1 and len(pulls) < _CROWDED * len(path))):
            return last

        def criterion(state: State) -> float:
            lagged = np.lib.stride_tricks.sliding_window_view(self._pulls(state), _LAGS + 1)
            innovation = np.linalg.qr(lagged, mode="r")[-1, -1]
            return float(
                2 * len(lagged) * np.log(abs(innovation)) + self.threshold * len(state.peaks)
            )

        best = min(path, key=criterion)
        if best is not path[-1]:
            sizes = (size for size in (*_BLOCKS, 18) if size <= len(pulls) / 20)
            self.floor = max([self.floor, *(_noise(self._pulls(best), size) for size in sizes)])
        return best

    def _grown(self, state: State, room: int) -> State:
        return deque(self._growth(state, room), 1)[0]

    def _growth(self, state: State, room: int) -> Iterator[State]:
        """The state, and then each with one more peak that gains."""
        tried: list[range] = []
        failures = 0
        yield state
        while len(state.peaks) < room and failures < _PATIENCE:
            trial = self._added(state, tried)
            if not self._is_gain(trial, state):
                failures += 1
                continue
            # The gain may come from neighbours that were fitted while the baseline was still off.
            if near := self._around(state, trial.peaks[-1]):
                plain = self.spectrum.refitted(state, near, near)
                if plain.misfit < (state.misfit + trial.misfit) / 2 and not self._is_gain(
                    trial, plain
                ):
                    state = plain
                    continue
            state, failures = trial, 0
            if self.spectrum.shared.any() and len(state.peaks).bit_count() == 1:
                state = self.polished(state)
            yield state

    def _halved(self, state: State, peak: Peak) -> State:
        """The state with two narrower peaks in place of one."""
        spectrum, profile = self.spectrum, self.spectrum.profile
        width = peak.width * np.gradient(spectrum.x)[int(peak.centre)]
        factors = np.where(spectrum.shared, 1.0, np.append(0.5, 0.75**profile.powers))
        factors[1 + profile.position] = 1.0
        move = 0.25 * width * (np.arange(len(factors)) == 1 + profile.position)
        values, near = peak.parameters.values * factors, self._around(state, peak)
        halves = [spectrum.peak(peak.parameters.at(values + side * move)) for side in (-1, 1)]
        return spectrum.refitted(state, [*near, peak], [*near, *halves])

    def _split(self, state: State, room: int) -> State:
        """Split each peak that gains by it, beginning where the residuals offer most."""
        pulls = self._pulls(state)
        sums = np.cumsum(np.append(0.0, pulls))

        def structure(peak: Peak) -> float:
            """The chi2 that a step function under a peak could take, which is about the most."""
            ends = np.unique(np.clip(peak.centre + peak.width * _STEPS, 0, len(pulls)).astype(int))
            return float(np.sum(np.diff(sums[ends]) ** 2 / np.diff(ends)))

        least = self.threshold * max(self.floor, _noise(pulls, 1)) / 2
        for chi2, centre in sorted([(structure(p), p.centre) for p in state.peaks], reverse=True):
            if len(state.peaks) >= room or chi2 < least:
                break
            trial = self._halved(state, min(state.peaks, key=lambda p: abs(p.centre - centre)))
            state = trial if self._is_gain(trial, state) else state
        return state

    def _pruned(self, state: State, count: int | None) -> State:
        """Without the peaks that the data do not support, or all but the ``count`` best."""
        losses: dict[Peak, float] = {}

        def without(peak: Peak) -> State:
            near = self._around(state, peak)
            trial = self.spectrum.refitted(state, [*near, peak], near)
            variance = self._variance(state, peak, True) if count is None else 1.0
            losses[peak] = (
                -1.0 if self._is_spike(peak) else (trial.misfit - state.misfit) / variance
            )
            return trial

        while len(state.peaks) > (count or 0):
            for peak in (peak for peak in state.peaks if peak not in losses):
                without(peak)
            weakest = min(state.peaks, key=losses.__getitem__)
            if count is None and losses[weakest] > self.threshold:
                break
            trial = without(weakest)  # its loss may date from before another peak went
            if count is not None or losses[weakest] <= self.threshold:
                state = trial
        return state

    def _filled(self, state: State, count: int) -> State:
        """With the best further peaks up to ``count``, although the data do not call for them."""
        while len(state.peaks) < count:
            tried: list[range] = []
            trials = [self._added(state, tried) for _ in range(_PATIENCE)]
            trials += [self._halved(state, peak) for peak in state.peaks[-_NEIGHBOURS:]]
            state = min(trials, key=lambda t: (any(map(self._is_spike, t.peaks)), t.misfit))
        return state


def _noise(pulls: Floats, size: int) -> float:
    """Their variance, from the median second difference of the sums of blocks of a size."""
    sums = pulls[: len(pulls) // size * size].reshape(-1, size).sum(axis=1)
    squares = np.diff(sums, 2) ** 2
    return float(np.median(squares)) / (6 * size * _NORMAL_MEDIAN) if len(squares) else 0.0
