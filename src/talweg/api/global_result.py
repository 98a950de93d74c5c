"""The result of a global fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
lazy from matplotlib.figure import Figure

from talweg.api.everyday import Analysis
from talweg.api.global_fit import require_element
from talweg.api.result import Result
from talweg.arrays import Floats
from talweg.diagnostics import diagnosis
from talweg.elements import Parameters, split
from talweg.errors import InputError, unknown_name
from talweg.fitting.confidence import ONE_SIGMA
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.local_fit import Options
from talweg.global_fits import driver
from talweg.global_fits.conclusion import GlobalEstimate
from talweg.global_fits.goodness import global_goodness, set_notes
from talweg.inference.goodness import Goodness
from talweg.models.model import as_model
lazy from talweg.api import plots
lazy from talweg.diagnostics.summary import Summary, summarise
lazy from talweg.global_fits.residuals import fitted_sets, gathered
lazy from talweg.inference import staleness
lazy from talweg.inference.hypotheses import Test
lazy from talweg.inference.profiles import Profile
lazy from talweg.inference.propagation import data_part, predict, propagate_arrays
lazy from talweg.inference.residuals import FittedPart

_TYPES = {"i": "int", "u": "int", "f": "float"}


class GlobalResult(Result):
    """A fit of many data sets. A parameter that is not shared is an array, with one for each.

    ``values["a"]`` and ``errors["a"]`` are such arrays, ``names`` lists their elements, and an
    element such as ``"a[3]"`` is taken wherever a name is. Toys record the shared parameters.
    """

    values: Parameters
    errors: Parameters
    groups: np.ndarray[Any, Any] | None
    """The sorted labels of ``by``, in the order of the elements."""
    _whole: GlobalEstimate

    def __init__(self, estimate: Estimate, options: Options) -> None:
        whole = GlobalEstimate(estimate)
        vars(self).update(
            estimate=estimate,
            options=options,
            values=whole.values,
            errors=whole.errors,
            alarms=whole.alarms,
            groups=whole.sets.labels,
            _whole=whole,
        )

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.values.elements()

    @cached_property
    def free(self) -> tuple[str, ...]:  # type: ignore[override]
        outer, each = self.estimate.problem.setup, self._whole.sets.setup
        held = {*outer.fixed, *outer.tied, *each.fixed, *each.tied}
        return tuple(n for n in self.names if n not in held and n.partition("[")[0] not in held)

    @cached_property
    def covariance(self) -> Floats:
        """In the order of ``names``. It is made on demand, for up to 5,000 parameters."""
        return self._whole.covariance.between(np.arange(len(self.names)))

    def covariance_of(self, names: Sequence[str]) -> Floats:
        places = self._whole.places([self._known(name, "covariance_of") for name in names])
        return self._whole.covariance.between(places)

    @cached_property
    def _goodness(self) -> Goodness:
        return global_goodness(self.estimate)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """Findings, each with ``kind``, ``parameters`` and ``message``."""
        if staleness.has_changed(self.estimate):
            return (*self.alarms, staleness.CHANGED)
        whole = self._whole
        found = diagnosis.findings(self.estimate, self._goodness, self.pvalue, whole.sets.problem)
        return (
            *self.alarms,
            *found,
            *(set_notes(whole) if self.estimate.solution.converged else ()),
        )

    @cached_property
    def summary(self) -> Summary:
        outer, each = summarise(self.estimate, self.notes, self._goodness), self._whole.sets.setup
        tied = {*outer.tied, *each.tied}
        return replace(
            outer,
            names=self.names,
            free=self.free,
            tied=tuple(n for n in self.names if n in tied or n.partition("[")[0] in tied),
            values=self.values,
            errors=self.errors,
            covariance=self._whole.covariance,
            groups=() if self.groups is None else tuple(map(str, self.groups.tolist())),
            group_type=_TYPES.get("U" if self.groups is None else self.groups.dtype.kind, "str"),
        )

    def _known(self, name: Any, place: str) -> str:
        """The name, if it is that of one number."""
        array, index = split(name)
        if not isinstance(name, str) or array not in self.values:
            raise unknown_name(name, self.values, "parameter", place)
        if name in self.values.shapes:
            raise InputError(f"{place}: {name} is an array. Name an element, as in {name}[0].")
        if name not in self.values:
            count = self._whole.sets.count
            mend = f"has {count:,} elements" if array in self.values.shapes else "is shared"
            raise InputError(f"{place}: there is no {array}[{index}], since {array} {mend}.")
        return name

    def _with(self, place: str, *names: Any) -> Result:
        """The fit of the shared parameters and of these, with all others minimised out."""
        arrays, sets = self.values.shapes, self._whole.sets
        elements = [name for name in names if split(self._known(name, place))[0] in arrays]
        for name in elements:
            require_element(name, sets.setup, sets.count)
        return Result(driver.exposing(self._current(), elements, self.options), self.options)

    def interval(
        self,
        name: str | Callable[..., Any],
        cl: float = ONE_SIGMA,
        method: str = "profile",
        **toys: Any,
    ) -> tuple[float, float]:
        if isinstance(name, str) and split(name)[0].isidentifier():
            return self._with("interval", name).interval(name, cl, method, **toys)
        used = as_model(name, (), "interval: the function")
        if arrays := [each for each in used.names if each in self.values.shapes]:
            raise InputError(
                f"interval: {arrays[0]} is an array. Name its elements in a formula, as in "
                f"{arrays[0]}[1]/{arrays[0]}[0], or use propagate."
            )
        names = [each for each in used.names if each in self.values or each not in used.starts]
        return self._with("interval", *names).interval(name, cl, method, **toys)

    def upper_limit(self, name: str, cl: float = 0.95, method: str = "auto", **toys: Any) -> float:
        """For counts and events, a global fit has only the limit from toys."""
        if method != "toys" and not self._whole.sets.problem.only_squares:
            raise InputError('upper_limit: for this global fit, give method="toys".')
        return self._with("upper_limit", name).upper_limit(name, cl, method, **toys)

    def _profiled(self, name: str, place: str) -> Any:
        if place not in ("significance", "impacts") and not self._whole.sets.problem.only_squares:
            raise InputError(f"{place}: add up the costs of these data sets, and fit their sum.")
        return self._with(place, name)._profiled(name, place)

    def profile(self, name: str, values: Any = None, points: int = 61) -> Profile:
        return self._with("profile", name).profile(name, values, points)

    def contour(self, a: str, b: str, cl: float = ONE_SIGMA, points: int = 100) -> Floats:
        return self._with("contour", a, b).contour(a, b, cl, points)

    def test(self, name: str, value: float = 0.0, **search: Any) -> Test:
        return self._with("test", name).test(name, value, **search)

    def propagate(self, function: Callable[..., Any] | str) -> tuple[float, float]:
        """A formula names elements, as in ``"a[1]/a[0]"``, and a function gets whole arrays."""
        value, gradient = propagate_arrays(function, self.values, self.errors)
        return value, math.sqrt(self._whole.covariance.variance(gradient))

    def predict(self, x: Any, part: int | None = None, group: Any = None) -> tuple[Any, Any]:
        """The value and error of the model at x, with a first axis for the data sets.

        ``group`` is the only data set that is wanted: its label, or without ``by`` its position.
        """
        return self._of_curve(lambda estimate, j: predict(estimate, x, j), part, group, "predict")

    def _of_curve(
        self, analysis: Analysis, part: int | None, group: Any, place: str
    ) -> tuple[Any, Any]:
        self._current()
        rows = range(self._whole.sets.count)
        known = list(rows) if self.groups is None else self.groups.tolist()
        if group is not None and group not in known:
            raise InputError(
                f"{place}: group is {group!r}. Give one from {known[0]!r} to {known[-1]!r}."
            )
        estimates = map(self._whole.of_set, rows if group is None else [known.index(group)])
        found = [analysis(each, data_part(each, part, place)) for each in estimates]
        values, errors = np.swapaxes(found, 0, 1)
        return (values, errors) if group is None else found[0]

    def _by_part(self, read: Callable[[FittedPart], Any]) -> list[Any]:
        return gathered(self._fitted_parts, read, self._whole.sets.block)

    @cached_property
    def _fitted_parts(self) -> list[FittedPart]:
        self._current()
        return fitted_sets(self._whole)

    def plot(self, axes: Any = None, *, log: str = "") -> Figure:
        """Up to nine data sets side by side, each with its title, and more of them overlaid."""
        self._current()
        return plots.plot_sets(self._whole, self.summary, axes, log)

    def _figure(self) -> bytes | None:
        self._current()
        return plots.sets_as_svg(self._whole, self.summary)

    def _refuse(self, name: str) -> NoReturn:
        raise InputError(
            f"A global fit has no {name}. For a few data sets, write a sum of costs with "
            "tw.rename for the parameters that they do not share."
        )

    def sample(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("sample")

    def decorrelate(self) -> NoReturn:
        self._refuse("decorrelate")

    def budget(self) -> NoReturn:
        self._refuse("budget")

    def fisher_bound(self) -> NoReturn:
        self._refuse("fisher_bound")
