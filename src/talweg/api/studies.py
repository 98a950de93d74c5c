"""The results of toys and of a bootstrap."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol
lazy import pickle

import numpy as np
lazy import cloudpickle
lazy from matplotlib.figure import Figure
lazy from scipy import special

from talweg.api.arguments import chosen_names
from talweg.api.fits import ByName, Fits
from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.errors import InputError, unknown_name
from talweg.fitting.confidence import ONE_SIGMA, read_level
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options
from talweg.inference.goodness import is_testable
from talweg.studies import summary
from talweg.studies.block import Block
from talweg.studies.summary import ToySummary
from talweg.studies.table import Rows
from talweg.studies.toys import Study
lazy from talweg.present.toy_plot import bootstrap_panels, plot_panels, toy_panels
lazy from talweg.present.toy_report import bootstrap_report, toy_report

# A choice: more panels than this are too small to read.
_MOST_PLOTTED = 10


class Fitted(Protocol):
    """A `Result`, which makes toys and is made of them."""

    def __init__(self, estimate: Estimate, options: Options) -> None: ...

    @property
    def estimate(self) -> Estimate: ...

    @property
    def options(self) -> Options: ...


class Toys(Fits):
    """Fits to simulated data, and what they say of bias, errors and p-values."""

    seed: int
    """The one that was given or drawn. It gives the same toys again."""
    _study: Study
    _result: type[Fitted]

    def __init__(self, rows: Rows, study: Study, result: type[Fitted]) -> None:
        super().__init__(rows, study.fitter.setup.names, is_testable(study.fitter.problem))
        vars(self).update(_study=study, _result=result, seed=study.source.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self._rows, cloudpickle.dumps(self._study), self._result)

    @property
    def truth(self) -> Mapping[str, float]:
        return {name: self._study.truth[name] for name in self.names}

    @property
    def pulls(self) -> Mapping[str, Floats]:
        """(estimate - truth) / error; NaN where the error is 0 or infinite."""
        return ByName(self.names, lambda name: summary.whole(self._pulls(name), len(self)))

    def _pulls(self, name: str) -> summary.Column:
        return summary.pulls(self._rows, name, self._study.truth[name])

    @cached_property
    def summary(self) -> ToySummary:
        """The numbers of the report, such as ``summary.parameters[name].pull_width``."""
        setup = self._study.fitter.setup
        truth = {name: value for name, value in self.truth.items() if name not in setup.fixed}
        scatter_estimated = setup.lacks_all_errors
        return summary.summarise(self._rows, truth, self.seed, self._has_pvalues, scatter_estimated)

    def cost(self, index: int) -> Cost:
        """The cost with the data of one toy, which are drawn again."""
        return self._block(index).cost(0)

    def data(self, index: int, part: int = 0) -> dict[str, Floats]:
        """What was drawn for one toy, such as ``y``, ``counts`` or ``events``.

        ``part`` is the position of a cost in a sum.
        """
        parts = self._block(index).parts
        return parts[_position(part, len(parts), "part")].row(0)

    def refit(self, index: int) -> Any:
        """The whole `Result` of one toy, even of one that failed."""
        estimate = self._study.refit(_position(index, len(self), "index"))
        return self._result(estimate, self._study.fitter.options)

    def _block(self, index: int) -> Block:
        return self._study.source.one(_position(index, len(self), "index"))

    def _named_columns(self) -> list[tuple[str, Floats]]:
        pulls = [(f"{name}_pull", column) for name, column in self.pulls.items()]
        return [*super()._named_columns(), *pulls]

    def report(self) -> str:
        """Bias, pulls, coverage, chi2, p-values and the fits that failed."""
        return toy_report(self.summary)

    def plot(self, names: Sequence[str] | None = None, axes: Any = None) -> Figure:
        """The pulls, chi2 and p-values with their expected curves. ``axes`` has one for each."""
        pulls = {name: self._pulls(name) for name in self._plotted(names)}
        chi2 = lambda part: self._rows.columns["chi2"][part]  # noqa: E731
        panels = toy_panels(self.summary, pulls, chi2, summary.pvalues(self._rows))
        return plot_panels(panels, len(self), f"{len(self):,} toys (simulated)", axes)

    def _plotted(self, names: Sequence[str] | None) -> Sequence[str]:
        known = list(self.summary.parameters)
        chosen = chosen_names([] if names is None else names, known, "plot", "fitted parameter")
        return chosen or known[:_MOST_PLOTTED]


class Bootstrap(Toys):
    """Fits to resampled data. ``truth`` holds the estimates of the original fit."""

    def interval(self, name: str, cl: float = ONE_SIGMA) -> tuple[float, float]:
        """Efron's bias-corrected percentile interval, expanded for a small sample.

        Resampled data scatter less than new ones would, and their scatter is itself uncertain. So
        the percentiles are moved out as far as Student's t asks (Hesterberg, Am. Stat. 69, 2015).
        """
        if not isinstance(name, str) or name not in self.names:
            raise unknown_name(name, self.names, "parameter", "interval")
        level, values = read_level(cl), self.values[name][self.converged]
        if not values.size:
            return np.nan, np.nan
        problem, estimate = self._study.fitter.problem, self._study.truth[name]
        reach, ndf = special.ndtri((1 + level) / 2), problem.measurements - len(problem.free)
        if ndf > 0 and any(each.rates is None for each in problem.expressions if each.measurements):
            reach = special.stdtrit(ndf, (1 + level) / 2) * (problem.measurements / ndf) ** 0.5
        # Samples that equal the estimate, as on a bound, show no bias.
        below = np.clip(0.5, np.mean(values < estimate), np.mean(values <= estimate))
        bias = special.ndtri(np.clip(below, 0.01, 0.99))
        low, high = np.quantile(values, special.ndtr(2 * bias + np.array([-reach, reach]))).tolist()
        return low, high

    @property
    def covariance(self) -> Floats:
        """Of the estimates, in the order of ``names``."""
        good = self.converged
        if np.count_nonzero(good) < 2:
            return np.full((len(self.names),) * 2, np.nan)
        return np.atleast_2d(np.cov([column[good] for column in self.values.values()]))

    def report(self) -> str:
        """The spread, bias and interval of each parameter."""
        return bootstrap_report(self.summary, {name: self.interval(name) for name in self.names})

    def plot(self, names: Sequence[str] | None = None, axes: Any = None) -> Figure:
        """The estimates, beside the normal curve of the original fit's error."""
        values = {name: self.values[name].__getitem__ for name in self._plotted(names)}
        panels = bootstrap_panels(self.summary, values, self._study.errors)
        return plot_panels(panels, len(self), f"{len(self):,} bootstrap samples", axes)


def _position(given: Any, count: int, name: str) -> int:
    if not isinstance(given, Integral) or not -count <= int(given) < count:
        raise InputError(f"{name} is {given!r}. Give a whole number from 0 to {count - 1:,}.")
    return int(given) % count


def _unpickle(kind: type[Toys], rows: Rows, study: bytes, result: type[Fitted]) -> Toys:
    return kind(rows, pickle.loads(study), result)
