"""The result of a fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from numbers import Integral
from types import MappingProxyType
from typing import Any
lazy import pickle

import numpy as np
lazy import cloudpickle
lazy from matplotlib.figure import Figure

from talweg.api.events import EventAnalyses
from talweg.api.everyday import Everyday
from talweg.api.reported import Reported
from talweg.api.searches import SignalSearches
from talweg.api.spectra import Spectra
from talweg.arrays import Floats
from talweg.data import inputs
from talweg.diagnostics import diagnosis
from talweg.elements import Parameters, split
from talweg.errors import FitError, InputError, unknown_name, warn
from talweg.fitting.confidence import ONE_SIGMA, read_level
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.local_fit import Options, concluded, minimum_from
from talweg.inference import goodness
lazy from talweg.api import plots
lazy from talweg.api.repetitions import (
    bootstrap_of,
    constructed,
    global_search,
    goodness_of,
    toys_of,
)
lazy from talweg.api.sample import sample_fit
lazy from talweg.api.samples import Samples
lazy from talweg.api.studies import Bootstrap, Toys
lazy from talweg.diagnostics.summary import Summary, summarise
lazy from talweg.fitting.sizes import unrestricted
lazy from talweg.inference import contours, derived, limits, profiles, staleness
lazy from talweg.inference.asimov import fisher_bound
lazy from talweg.inference.composition import Decorrelation, budget, decorrelate
lazy from talweg.inference.hypotheses import Test, test_value
lazy from talweg.inference.profiler import LowerMinimumError
lazy from talweg.inference.profiles import Profile
lazy from talweg.inference.propagation import predict, value_and_error
lazy from talweg.inference.staleness import require_unchanged

_MOST_POINTS = 100_000
_DEFAULT_OPTIONS = Options()


class Result(Everyday, Spectra, EventAnalyses, SignalSearches, Reported):
    """A fit, and all that can be asked of it. It is immutable and can be pickled."""

    estimate: Estimate
    alarms: tuple[Note, ...]
    """The notes that are known as soon as the fit ends."""

    options: Options
    """How it was minimised, and so how its toys are."""

    def __init__(self, estimate: Estimate, options: Options = _DEFAULT_OPTIONS) -> None:
        shapes = estimate.problem.setup.shapes
        by_name: Any = partial(Parameters.gathered, shapes=shapes) if shapes else MappingProxyType
        self.__dict__.update(
            estimate=estimate,
            options=options,
            names=estimate.problem.setup.names,
            free=estimate.problem.free,
            values=by_name(estimate.values),
            errors=by_name(estimate.errors),
            alarms=tuple(diagnosis.alarms(estimate)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        words = {name: vars(self)[name] for name in ("summary", "notes") if name in vars(self)}
        return _unpickle, (type(self), cloudpickle.dumps((self.estimate, self.options))), words

    @property
    def covariance(self) -> Floats:
        """In the order of ``names``."""
        return self.estimate.covariance

    @property
    def minimum(self) -> float:
        """The cost at the estimates."""
        return self.estimate.solution.value

    @property
    def multipliers(self) -> Floats:
        """One for each constraint: the λ of cost + λ g for an equality, and of cost - λ h."""
        return self.estimate.multipliers

    def _current(self, traces_again: bool = False) -> Estimate:
        """The estimate, for an analysis that would be wrong if the model had changed since."""
        return require_unchanged(self.estimate, traces_again)

    @contextmanager
    def _profiled(self, name: str, place: str) -> Iterator[Estimate]:
        with _lower_minimum_reported():
            yield self._current(traces_again=True)

    @cached_property
    def _goodness(self) -> goodness.Goodness:
        return goodness.goodness(self.estimate)

    @property
    def chi2(self) -> float | None:
        """The deviance for counts, and the residual sum of squares without uncertainties. None for
        events.
        """
        return self._goodness.chi2  # type: ignore[no-any-return]

    @property
    def ndf(self) -> float | None:
        """Measurements less the parameters that they determine."""
        return self._goodness.ndf  # type: ignore[no-any-return]

    @cached_property
    def pvalue(self) -> float | None:
        """The chance of a chi2 this large if model and uncertainties are right. None where it would
        mislead.
        """
        return goodness.pvalue(self._goodness)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """Findings, each with ``kind``, ``parameters`` and ``message``."""
        if staleness.has_changed(self.estimate):
            return (*self.alarms, staleness.CHANGED)
        return (*self.alarms, *diagnosis.findings(self.estimate, self._goodness, self.pvalue))

    @cached_property
    def summary(self) -> Summary:
        """The plain numbers and words of the report."""
        summary = summarise(self.estimate, self.notes, self._goodness)
        for note in summary.notes:
            if note.kind == "lower-minimum":
                warn(note.message)
        return summary

    def interval(
        self,
        name: str | Callable[..., Any],
        cl: float = ONE_SIGMA,
        method: str = "profile",
        *,
        n: int | None = None,
        seed: Any = None,
        executor: Any = None,
    ) -> tuple[float, float]:
        """The ends of a confidence interval, from the profile likelihood.

        ``name`` is a parameter, or a formula or function of the parameters such as ``"a/b"``.
        It spans all values that are not excluded, also around other minima. A side on which the
        profile never reaches the level is infinite, or ends at a bound. With an estimated scatter
        the level is that of Student's t. If a search finds a lower minimum, the interval is
        measured from it, with a `FitWarning`. If only the profile runs into one, `FitError` is
        raised with the better fit as its ``result``.

        ``method="toys"`` is the construction of Feldman and Cousins, for use near a bound or with
        few counts. It fits ``n`` toys at each value that it tests, by default 1000 / (1 - cl).
        """
        _require_method(method, ("profile",), "interval", n, seed, executor)
        with _lower_minimum_reported():
            is_name = isinstance(name, str) and (
                name in self.names or split(name)[0].isidentifier()
            )
            is_function = callable(name) or (isinstance(name, str) and not is_name)
            if method != "toys" and (
                is_function or (is_name and name in self.estimate.problem.setup.tied)
            ):
                return derived.interval(self._current(), name, read_level(cl))
            if not isinstance(name, str):
                raise unknown_name(
                    name, self.names, "parameter", f'interval with method="{method}"'
                )
            if method == "toys":
                self._current(traces_again=True)
                return constructed(lambda c: c.interval(), self, name, cl, n, seed, executor)
            return profiles.interval(self._current(), name, read_level(cl))

    def upper_limit(
        self,
        name: str,
        cl: float = 0.95,
        method: str = "auto",
        *,
        n: int | None = None,
        seed: Any = None,
        executor: Any = None,
    ) -> float:
        """The CLs limit on a parameter that cannot be negative.

        By default it is exact for few counts or none, and asymptotic for many.
        ``method="asymptotic"`` takes those formulas for any number, as pyhf does, and is the
        default for a workspace. With ``method="toys"``,
        the other arguments are those of `interval`.
        """
        _require_method(method, ("auto", "asymptotic"), "upper_limit", n, seed, executor)
        if read_level(cl) <= 0.5:
            raise InputError(f"upper_limit: cl is {cl:g}. For a limit at 95 %, write cl=0.95.")
        estimate = self._current(traces_again=True)
        with _lower_minimum_reported():
            if method == "toys":
                return constructed(lambda c: c.upper_limit(), self, name, cl, n, seed, executor)
            return limits.upper_limit(estimate, name, read_level(cl), method == "asymptotic")

    def profile(self, name: str, values: Any = None, points: int = 61) -> Profile:
        """``(values, delta_chi2)``, minimised over the other parameters; by default out to three
        sigma.
        """
        places = None if values is None else np.array(inputs.as_array(values, "values")).reshape(-1)
        with _lower_minimum_reported():
            return profiles.profile(
                self._current(),
                name,
                places,
                _read_count(points if places is None else len(places), 1),
            )

    def contour(self, a: str, b: str, cl: float = ONE_SIGMA, points: int = 100) -> Floats:
        """The ``(points, 2)`` boundary of the region that holds both true values with probability
        ``cl``. Separate pieces and holes are closed loops, joined to the first point by a line.
        """
        with _lower_minimum_reported():
            return contours.contour(self._current(), a, b, read_level(cl), _read_count(points, 4))

    def propagate(self, function: Callable[..., Any] | str) -> tuple[float, float]:
        """The value and error of a formula or a function of named parameters, to first order."""
        return value_and_error(self.estimate, function)

    def predict(self, x: Any, part: int | None = None) -> tuple[Any, Any]:
        """The value and error of the model at x; for shapes, the density times the yields.

        ``part`` is the position of a cost in a sum, needed if several hold data.
        """
        return self._of_curve(lambda estimate, j: predict(estimate, x, j), part, None, "predict")

    def toys(
        self, n: int, seed: Any = None, *, noise: str = "normal", executor: Any = None
    ) -> Toys:
        """As `talweg.toys`, with the estimates as the truth and with this fit's options."""
        self._current(traces_again=True)
        return toys_of(self, n, seed, noise, executor)

    def bootstrap(self, n: int, seed: Any = None, *, executor: Any = None) -> Bootstrap:
        """Fits to n data sets that are resampled from the observed one."""
        self._current(traces_again=True)
        return bootstrap_of(self, n, seed, executor)

    def goodness(self, n: int = 10_000, seed: Any = None, *, executor: Any = None) -> float:
        """The share of n refitted toys that fit worse than the data: a p-value that holds for
        events and sparse histograms too.
        """
        self._current(traces_again=True)
        return goodness_of(self, n, seed, executor)

    def sample(
        self, n: int, seed: Any = None, method: str = "metropolis", *, chains: int = 8
    ) -> Samples:
        """Draws from the posterior, exp(-cost / 2), within the bounds and inequalities.

        The prior is flat but for those in the cost. Each unknown scatter is integrated out.
        """
        return sample_fit(unrestricted(self._current()), n, seed, method, chains)

    def plot(self, axes: Any = None, *, log: str = "") -> Figure:
        """The data, the model with its band, the pulls and the rounded values.

        ``axes`` is one of yours for each set of data, or two with the pulls. ``log`` is ``"x"``,
        ``"y"`` or ``"xy"``. A cost without data shows its profiles.
        """
        self._current()
        return plots.plot(self, axes, log)

    def plot_profiles(self, names: Sequence[str] | None = None, axes: Any = None) -> Figure:
        """The profile of each free parameter, beside the parabola of its error."""
        return plots.plot_profiles(self, names, axes)

    def plot_corner(
        self, names: Sequence[str] | None = None, cl: Any = (ONE_SIGMA, 0.95), axes: Any = None
    ) -> Figure:
        """The joint regions of each pair at these levels, with the profiles on the diagonal."""
        return plots.plot_corner(self, names, cl, axes)

    def _figure(self) -> bytes | None:
        self._current()
        return plots.as_svg(self)

    def decorrelate(self) -> Decorrelation:
        """Uncorrelated combinations of the parameters, and the x at which the band is narrowest."""
        return decorrelate(self._current())

    def budget(self) -> dict[str, dict[str, float]]:
        """``budget()[parameter][source]``: errors that add in quadrature to the parameter's."""
        return budget(self._current())

    def fisher_bound(self) -> Floats:
        """The Cramér-Rao covariance at the estimates, from the expected information."""
        return fisher_bound(self._current(traces_again=True))

    def test(
        self,
        name: str,
        value: float = 0.0,
        *,
        n: int | None = None,
        seed: Any = 0,
        executor: Any = None,
    ) -> Test:
        """A test of one parameter's value: z, or t if the scatter was estimated.

        The statistic is the signed square root of the profile's Δχ², so it agrees with `interval`.
        It is two-sided unless the value is on a bound. If the value leaves another parameter
        without effect, the p-value is the global one, and the other arguments are as in `compare`.
        """
        value, search = inputs.as_number(value, "value"), global_search(n, seed, executor)
        with _lower_minimum_reported():
            return test_value(self._current(), name, value, search)


def _unpickle(kind: type[Result], pickled: bytes) -> Result:
    return kind(*pickle.loads(pickled))


def _require_method(method: Any, others: tuple[str, ...], place: str, *for_toys: Any) -> None:
    if method not in (*others, "toys"):
        raise unknown_name(method, [*others, "toys"], "method", place)
    if method != "toys" and any(given is not None for given in for_toys):
        raise InputError(f'{place}: n, seed and executor have no effect without method="toys".')


def _read_count(points: Any, fewest: int) -> int:
    if not isinstance(points, Integral) or not fewest <= int(points) <= _MOST_POINTS:
        raise InputError(
            f"points is {points!r}. Give a whole number from {fewest} to {_MOST_POINTS:,}."
        )
    return int(points)


@contextmanager
def _lower_minimum_reported() -> Iterator[None]:
    """Turn a profile's lower minimum into a `FitError` that holds the better fit."""
    try:
        yield
    except LowerMinimumError as lower:
        better = Result(concluded(*minimum_from(lower.problem, lower.point, Options())))
        message = diagnosis.lower_minimum(lower.name, better.estimate.values).message
        raise FitError(f"{message} That fit is this error's .result.", better) from None
