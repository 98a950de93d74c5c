"""What a fit tells of a signal: expected limits, significance and impacts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.errors import InputError, unknown_name
from talweg.fitting.confidence import read_level
from talweg.fitting.estimate import Estimate
lazy from talweg.api.arguments import count
lazy from talweg.api.impacts import Impacts
lazy from talweg.api.repetitions import global_search
lazy from talweg.inference.discovery import Discovery, discovery
lazy from talweg.inference.impacts import impacts
lazy from talweg.inference.limits import ClsCurve, Limits
lazy from talweg.present.channel_plot import plot_channels
lazy from talweg.present.search_plots import plot_limit

_CURVE_POINTS = 31  # a choice


class SignalSearches:
    """Methods of `Result`."""

    estimate: Estimate
    summary: Any

    def _profiled(self, name: str, place: str) -> AbstractContextManager[Estimate]:
        """The estimate in which to follow the profile of a parameter."""
        raise NotImplementedError

    @contextmanager
    def _limits(self, name: str, cl: float, method: str, place: str) -> Iterator[Limits]:
        if method not in ("auto", "asymptotic"):
            raise unknown_name(method, ["auto", "asymptotic"], "method", place)
        if read_level(cl) <= 0.5:
            raise InputError(f"{place}: cl is {cl:g}. For a limit at 95 %, write cl=0.95.")
        with self._profiled(name, place) as estimate:
            yield Limits(estimate, name, read_level(cl), method == "asymptotic", place)

    def expected_limits(self, name: str, cl: float = 0.95, method: str = "auto") -> Floats:
        """The five CLs limits that are expected without a signal: -2σ, -1σ, the median, +1σ, +2σ.

        The other parameters are fitted to the data with this one at 0. ``method`` is ``"auto"`` or
        ``"asymptotic"``, as in `upper_limit`.
        """
        with self._limits(name, cl, method, "expected_limits") as limits:
            return limits.expected[0]

    def cls(self, name: str, values: Any, method: str = "auto") -> ClsCurve:
        """``(values, observed, expected)``: CLs at some values, and in five rows its bands."""
        places = np.array(inputs.as_array(values, "values")).reshape(-1)
        with self._limits(name, 0.95, method, "cls") as limits:
            good = (places >= 0) & (places <= limits.high) & np.isfinite(places)
            inputs.require(good, places, "values", f"Give values from 0 to the bound of {name}.")
            return limits.curve(places)

    def plot_limit(
        self, name: str, cl: float = 0.95, method: str = "auto", axes: Any = None
    ) -> Figure:
        """CLs against a parameter, with its expected bands and the limits."""
        with self._limits(name, cl, method, "plot_limit") as limits:
            observed, expected = limits.observed[0], limits.expected[0]
            if not np.isfinite(end := min(1.15 * max(observed, expected[-1]), limits.high)):
                raise InputError(f"plot_limit: the data set no limit on {name}.")
            grid = np.union1d(np.linspace(0, 1, _CURVE_POINTS) ** 1.5 * end, [observed, *expected])
            return plot_limit(limits.curve(grid), name, limits.cl, (observed, expected[2]), axes)

    def plot_channels(self, axes: Any = None, *, log: str = "") -> Figure:
        """Each channel of a workspace before and after the fit, as `plot` shows a workspace alone.

        ``axes`` is one of yours for each panel, row by row, or two with the ratios. ``log`` may be
        ``"y"``.
        """
        if not any(part.channels for part in self.estimate.problem.parts):
            raise InputError("plot_channels is for the fit of a workspace. Use plot.")
        return plot_channels(self.estimate, self.summary, log, axes)

    def significance(
        self, name: str, *, n: int | None = None, seed: Any = 0, executor: Any = None
    ) -> Discovery:
        """The one-sided test of a yield against 0, with the significance ``expected`` of its value.

        It is what `compare` gives for the fit without the signal. If the signal's position or width
        was fitted, the p-value is the global one, and the other arguments are as in `compare`.
        """
        with self._profiled(name, "significance") as estimate:
            return discovery(estimate, name, global_search(n, seed, executor))

    def impacts(self, name: str, refits: int = 100) -> Impacts:
        """Each other free parameter's pull, constraint and signed shift of this one, ranked.

        The shifts of the first ``refits`` come from fits with that parameter moved, and the rest
        from the covariance.
        """
        with self._profiled(name, "impacts") as estimate:
            return Impacts(name, impacts(estimate, name, count(refits, "refits", 0)))
