"""The exact distribution of a weighted sum of Poisson counts, with normal noise added."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from talweg.arrays import Floats, Integers

# Choices: the points of the lattice, and the standard deviations and weights that it reaches out.
_POINTS, _REACH = 2**15, 10.0
_NODES = 5  # a choice, which averages exp(-count) to 1e-4 for a count that is uncertain by 1


class CompoundPoisson(NamedTuple):
    """sum(weights * (n - rates)) + G, for independent Poisson counts n and a centred normal G."""

    weights: Floats
    rates: Floats
    normal_variance: float
    trials: Floats
    """A count is binomial where this is finite. Its rate is then its mean."""

    @property
    def variances(self) -> Floats:
        """Of the counts."""
        return self.rates * (1 - self.rates / self.trials)

    def _tilted(self, exponents: Floats) -> tuple[Floats, float]:
        """The rates once the chances are multiplied by exp(exponents @ n), and ln of its mean."""
        gains, is_binomial = self.rates * np.expm1(exponents), np.isfinite(self.trials)
        ratios = np.maximum(1 + gains / self.trials, 1e-300)
        logarithm = gains[~is_binomial].sum() + self.trials[is_binomial] @ np.log(
            ratios[is_binomial]
        )
        return self.rates * np.exp(exponents) / ratios, float(logarithm)

    @property
    def heaviest(self) -> float:
        """The largest weight of a count that can occur."""
        return float(abs(self.weights[self.rates > 1e-9]).max(initial=0.0))

    @property
    def effective_count(self) -> float:
        """The mean of the single Poisson count that is as far from normal."""
        third = float(self.variances @ abs(self.weights) ** 3)
        variance = float(self.variances @ self.weights**2) + self.normal_variance
        return variance**3 / third**2 if third else math.inf

    def _mixture(self, mean: float, variance: float) -> list[tuple[float, CompoundPoisson, float]]:
        """The chance, law and mean of some cases, if uncertain rates shift the sum normally.

        It is the average of Cousins and Highland (NIM A 320, 331, 1992), by Gauss-Hermite
        quadrature. Each rate takes the least share of the shift that will do, and stays positive.
        """
        if not (variance and self.heaviest):
            return [(1.0, self, 0.0)]
        nodes, chances = np.polynomial.hermite_e.hermegauss(_NODES)
        shifts, cases = (
            (mean + math.sqrt(variance) * nodes) / (self.variances @ self.weights**2),
            [],
        )
        for chance, shift in zip(chances / chances.sum(), shifts, strict=True):
            rates = self.rates + shift * self.weights * self.variances
            rates = np.clip(rates, 1e-6 * self.rates, (1 - 1e-6) * self.trials)
            moved = float((rates - self.rates) @ self.weights)
            cases.append((chance, self._replace(rates=rates), moved))
        return cases

    def log_mixed_cdf(self, value: float, mean: float, variance: float) -> float:
        """`log_cdf` if the rates are uncertain, and shift the sum by a normal amount."""
        cases = self._mixture(mean, variance)
        logarithms = [math.log(chance) + law.log_cdf(value - moved) for chance, law, moved in cases]
        return float(np.logaddexp.reduce(logarithms))

    def quantiles(self, levels: Floats, mean: float, variance: float) -> Floats:
        """The least sums at which the distribution of `log_mixed_cdf` reaches some levels."""
        if not self.heaviest:
            return special.ndtri(levels) * self.normal_variance**0.5  # type: ignore[no-any-return]
        pieces = []
        for chance, law, moved in self._mixture(mean, variance):
            weights, deviation = (
                np.clip(law.weights, -self.heaviest, self.heaviest),
                law.normal_variance**0.5,
            )
            spacing = _spacing(
                self.heaviest, math.hypot(np.sqrt(law.rates @ weights**2), deviation)
            )
            steps = np.rint(weights / spacing).astype(np.int64)
            places, chances = _lattice(steps, law.rates, law.trials, deviation / spacing)
            sums = (places - law.rates @ steps) * spacing + moved
            pieces.append(np.array([sums, chance * chances])[:, chances > 1e-12])
        sums, chances = np.hstack(pieces)
        order = np.argsort(sums, kind="stable")
        return sums[order[np.searchsorted(np.cumsum(chances[order]), levels)]]  # type: ignore[no-any-return]

    def log_cdf(self, value: float) -> float:
        """ln P(sum <= value), in which a sum that equals the value to rounding counts in full.

        The weights are rounded to a lattice, on which a Fourier transform gives every probability.
        Exponential tilting first moves the bulk of the distribution to the value, so that a far
        tail keeps its digits.
        """
        (weights, rates, variance, trials), heaviest = self, self.heaviest
        if not heaviest:
            return float(special.log_ndtr(value / variance**0.5)) if variance else 0.0
        weights = np.clip(weights, -heaviest, heaviest)
        tilt = _tilt(self._replace(weights=weights), value + heaviest / 2, heaviest)
        tilted, _ = self._tilted(tilt * weights)
        spacing = _spacing(heaviest, math.sqrt(tilted @ weights**2))
        steps = np.rint(weights / spacing).astype(np.int64)
        rounded = steps * spacing
        variance += float(rates @ np.where(steps == 0, weights**2, 0.0))
        tilted, log_mean = self._tilted(tilt * rounded)
        places, chances = _lattice(steps, tilted, trials)
        sums = places * spacing
        # Rounding moves a sum by about what it does to the tilted mean, and a little at random.
        errors = np.where(steps, weights - rounded, 0.0)
        slack = spacing / 2 + 2 * math.sqrt(tilted @ errors**2)
        room = value + rates @ rounded + (rates - tilted) @ errors + slack - sums
        pulls = room / math.sqrt(variance + (spacing / 100) ** 2)
        # Only sums near the value need the normal distribution, and those far above it nothing.
        kept = (chances > 0) & (pulls > -_REACH)
        pulls, terms = pulls[kept], np.log(chances[kept]) - tilt * sums[kept]
        terms[pulls < _REACH] += special.log_ndtr(pulls[pulls < _REACH])
        total = float(np.logaddexp.reduce(terms, initial=-math.inf) + log_mean)
        return min(total, 0.0)


def _spacing(heaviest: float, deviation: float) -> float:
    """The heaviest weight lies on the lattice, so that a single count is not rounded at all."""
    finest = 2 * _REACH * (deviation + heaviest) / _POINTS
    return heaviest / math.floor(heaviest / finest) if finest < heaviest else finest


def _lattice(
    steps: Integers, rates: Floats, trials: Floats, blur: float = 0.0
) -> tuple[Integers, Floats]:
    """The values of sum(steps * n) around its mean, and their chances, with normal noise added."""
    spectrum = np.fft.rfft(np.bincount(steps % _POINTS, rates * np.isinf(trials), _POINTS))
    damping = 2 * (np.pi * blur * np.fft.rfftfreq(_POINTS)) ** 2 if blur > 1 else 0.0
    transform = np.exp(spectrum - spectrum[0] - damping)
    for j in np.flatnonzero(np.isfinite(trials)):
        turns = np.exp(-2j * np.pi * steps[j] * np.fft.rfftfreq(_POINTS))
        transform *= (1 + rates[j] / trials[j] * (turns - 1)) ** int(trials[j])
    chances = np.fft.irfft(transform)
    places = round(float(rates @ steps)) + np.arange(_POINTS) - _POINTS // 2
    return places, chances[places % _POINTS]


def _tilt(law: CompoundPoisson, mean: float, heaviest: float) -> float:
    """The t <= 0 for which the distribution, multiplied by exp(t sum), has a given mean."""

    def excess(tilt: float) -> float:
        moved = (law._tilted(tilt * law.weights)[0] - law.rates) @ law.weights
        return float(moved) + tilt * law.normal_variance - mean

    lowest = -100 / heaviest
    if excess(0.0) <= 0 or excess(lowest) >= 0:
        return 0.0 if excess(0.0) <= 0 else lowest
    return float(optimize.brentq(excess, lowest, 0.0, xtol=1e-3 / heaviest))
