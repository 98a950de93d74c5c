"""Intervals and limits whose critical values come from toys.

At each tested value the other parameters are set to their best values there, toys are drawn and
fitted, and their likelihood ratios are ranked against that of the data. The same random numbers
serve at every value, so the p-value changes smoothly and its root can be bracketed.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.confidence import critical_value
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options
from talweg.inference import limits, profiles
from talweg.inference.scatter import scatters_of
from talweg.kernel import switch
from talweg.studies.ratios import Ratios, profiled
from talweg.studies.schedule import Runner
from talweg.studies.toys import Repetitions, Study, simulated

# Toys beyond the critical value, below which it is too uncertain to use.
FEWEST_IN_TAIL = 10

# In standard deviations: the stride of the scan, and the precision of a toy's minimum.
_STRIDE, _TOLERANCE = 0.2, 1e-4
_MOST_STRIDES = 60
# Ratios that differ by less are those of equal data, as with small counts.
_TIE = 1e-6
# In standard deviations. A profile may end so far beyond a constraint, where no toy can be fitted.
_OVERSTEP = 1e-6


@dataclass
class Construction:
    """The tests of one parameter of a fit. ``doubts`` gathers what the user must be warned of."""

    estimate: Estimate
    options: Options
    name: str
    cl: float
    toys: int
    seed: int
    runner: Runner
    doubts: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        fewest = math.ceil(FEWEST_IN_TAIL / (1 - self.cl) - 1e-6)
        if self.toys < fewest:
            raise InputError(
                f"n is {self.toys:,}, too few toys to tell what happens in {1 - self.cl:.3g} of "
                f"them. Give n={fewest:,} at the very least, and ten times that for two digits."
            )
        self._scatters = scatters_of(self.estimate)
        simulated(self.estimate.problem.setup, self.estimate.values, "normal", self._scatters)

    def interval(self) -> tuple[float, float]:
        """Feldman and Cousins, Phys. Rev. D 57, 3873 (1998): the values that are not rejected."""
        estimate, name = self.estimate, self.name
        profiles.require_known(estimate, name, "interval")
        if name in estimate.problem.setup.fixed:
            return (estimate.values[name],) * 2
        profiles.require_free(estimate, name, "interval")
        with switch.unhurried():
            best, guesses = estimate.values[name], profiles.interval(estimate, name, self.cl)
        bounds = estimate.problem.bounds.of(estimate.problem.free.index(name))
        widths = [abs(guess - best) for guess in guesses if math.isfinite(guess)]
        unit = max(widths, default=0.0) / math.sqrt(critical_value(self.cl, 1, None))
        low, high = (
            self._edge(self._pvalue, best, guess, bound, unit)
            for guess, bound in zip(guesses, bounds, strict=True)
        )
        return low, high

    def upper_limit(self) -> float:
        """CLs (Read, J. Phys. G 28, 2693, 2002), for the statistic q-tilde."""
        with switch.unhurried():
            guess = limits.upper_limit(self.estimate, self.name, self.cl, False)
        setup, name = self.estimate.problem.setup, self.name
        low, high = setup.bounds.get(name, (-math.inf, math.inf))
        if low < 0:
            starts = {other: self.estimate.values[other] for other in setup.free}
            starts[name] = max(starts[name], 0.0)
            setup = replace(setup, bounds={**setup.bounds, name: (0.0, high)}, starts=starts)
            self.estimate = driver.fit(setup, self.options)
        best = self.estimate.values[name]
        unit = (guess - best) / math.sqrt(critical_value(max(2 * self.cl - 1, 0.5), 1, None))
        return self._edge(self._cls, best, guess, high, unit)

    def _pvalue(self, value: float) -> float:
        observed, truth = profiled(self.estimate, self.name, value)
        if not _TIE < observed < math.inf:
            return float(observed <= _TIE)
        return self._share(self._ratios(truth, value, False, 0), observed, failed=True)

    def _cls(self, value: float) -> float:
        observed, truth = profiled(self.estimate, self.name, value)
        if not _TIE < observed < math.inf:
            return float(observed <= _TIE)
        with_signal = self._share(self._ratios(truth, value, True, 0), observed, failed=True)
        impossible, background = profiled(self.estimate, self.name, 0.0)
        if impossible == math.inf:  # without a signal, no data would lie as high as these
            return with_signal
        without = self._share(self._ratios(background, value, True, 1), observed, failed=False)
        if without * (1 - self.cl) * self.toys < FEWEST_IN_TAIL / 2:
            self.doubts["tail"] = (
                f"Only {without:.2g} of the toys without a signal lie as low as the data, so the "
                "limit rests on very few toys. Raise n, or use the default method."
            )
        return with_signal / without if without else 0.0

    def _ratios(
        self, truth: Mapping[str, float], value: float, one_sided: bool, series: int
    ) -> Floats:
        setup, options = self.estimate.problem.setup, self.options
        experiments = simulated(setup, truth, "normal", self._scatters)
        source = Repetitions(experiments, self.seed, self.toys, series=series)
        options = options._replace(tolerance=min(options.tolerance * 100, _TOLERANCE))
        study = Study.of(replace(setup, starts={}), options, truth, source, 20 * self.toys)
        measure = Ratios(study.fitter, self.name, value, one_sided)
        return self.runner.run(measure, source).columns["ratio"]

    def _share(self, ratios: Floats, observed: float, failed: bool) -> float:
        """Of the toys that are at least as far out. Failed ones count so as to widen the result."""
        lost = int(np.isnan(ratios).sum())
        if lost > 0.1 * (1 - self.cl) * self.toys:
            self.doubts["failed"] = (
                f"{lost:,} of {self.toys:,} toys could not be fitted at some values of "
                f"{self.name}, which widens the result. Bounds on the other parameters may help."
            )
        beyond = np.count_nonzero(ratios >= observed - _TIE * (1 + observed))
        return (beyond + failed * lost) / self.toys

    def _edge(
        self, pvalue: Callable[[float], float], best: float, guess: float, bound: float, unit: float
    ) -> float:
        """The outermost value that is not rejected, between the best one and a bound."""
        if not math.isfinite(guess) or abs(guess - best) <= _OVERSTEP * unit or not unit:
            return guess
        size, sign, known = 1 - self.cl, math.copysign(1.0, guess - best), {best: 1.0}
        inward = sign * _OVERSTEP * unit if self.estimate.problem.conditions else 0.0

        def accepts(value: float) -> bool:
            known[value] = pvalue(value - inward)
            return known[value] > size

        # Small counts can be rejected at one value and not beyond it, so go on well past the edge.
        value, stride = guess, _STRIDE * unit
        for count in range(_MOST_STRIDES):
            if accepts(value) and value == bound:
                return bound
            if known[value] < size / 2 or value == bound:
                break
            stride *= 1.5 if count > 5 else 1.0
            value = min(value + stride, bound) if sign > 0 else max(value - stride, bound)
        else:
            return bound
        value = guess - sign * _STRIDE * unit
        while len([p for p in known.values() if p > size]) == 1 and sign * (value - best) > 0:
            accepts(value)
            value -= sign * _STRIDE * unit
        inside = sign * max(sign * place for place, p in known.items() if p > size)
        outside = sign * min(sign * place for place in known if sign * (place - inside) > 0)
        while abs(outside - inside) > 2 * unit / math.sqrt(self.toys):  # the noise of the toys
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if accepts(middle) else (inside, middle)
        if not known[outside]:  # that value is impossible, as beyond a constraint
            return float(inside)
        share = (known[inside] - size) / (known[inside] - known[outside])
        return float(inside + share * (outside - inside))
