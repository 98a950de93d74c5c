"""Residuals, measures of fit, bands and inverse prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from talweg.errors import InputError
from talweg.fitting.confidence import ONE_SIGMA, read_level
from talweg.fitting.estimate import Estimate
lazy from talweg.inference import bands, measures
lazy from talweg.inference.propagation import data_part
lazy from talweg.inference.residuals import FittedPart, in_shape

type Analysis = Callable[[Estimate, int], tuple[Any, Any]]
"""Gives two arrays for the cost at a position in the sum."""


class Everyday(ABC):
    """Methods of `Result`."""

    estimate: Estimate

    @abstractmethod
    def _current(self, traces_again: bool = False) -> Estimate: ...

    @property
    def _fitted_parts(self) -> list[FittedPart]:
        return FittedPart.each_of(self._current())

    def _by_part(self, read: Callable[[FittedPart], Any]) -> list[Any]:
        return [
            in_shape(each.cost, read(each))
            for each in self._fitted_parts
            if not each.cost.is_auxiliary
        ]

    def _of_curve(
        self, analysis: Analysis, part: int | None, group: Any, place: str
    ) -> tuple[Any, Any]:
        if group is not None:
            raise InputError(f"{place}: group names a data set of a global fit. Leave it out.")
        return analysis(self._current(), data_part(self.estimate, part, place))

    @property
    def residuals(self) -> Any:
        """Data minus model, in the shape of the data and masked where they were.

        A sum gives a tuple with one for each part. Events, penalties and custom costs have None.
        """
        found = self._by_part(FittedPart.residuals)
        return found[0] if len(found) == 1 else tuple(found)

    @property
    def pulls(self) -> Any:
        """The `residuals` in standard deviations, as the plot shows them.

        For counts they are deviance residuals. Correlated errors give decorrelated pulls.
        """
        found = self._by_part(FittedPart.pulls)
        return found[0] if len(found) == 1 else tuple(found)

    @cached_property
    def r_squared(self) -> float | None:
        """The share of a constant's chi2 that the model removes. None for events.

        A linear model without an intercept is compared with 0 instead, as in statsmodels and R.
        """
        return measures.r_squared(self._fitted_parts)

    @cached_property
    def _criteria(self) -> measures.Criteria | None:
        return measures.criteria(self._current(), self._fitted_parts)

    @property
    def aic(self) -> float | None:
        """Akaike's -2 ln L + 2 k. None under a robust loss or for weighted events."""
        return self._criteria and self._criteria.aic

    @property
    def bic(self) -> float | None:
        """Schwarz's -2 ln L + k ln n, for n points, bins or events."""
        return self._criteria and self._criteria.bic

    def band(
        self,
        x: Any,
        cl: float = ONE_SIGMA,
        observation: bool = False,
        *,
        yerr: Any = None,
        part: int | None = None,
        group: Any = None,
    ) -> tuple[Any, Any]:
        """``(low, high)``: the confidence interval of the curve at each x.

        With ``observation``, it is the prediction interval for one new measurement. That has the
        uncertainty of the data, or ``yerr``. ``part`` and ``group`` are as in `predict`.
        """
        if yerr is not None and not observation:
            raise InputError("band: yerr is that of a new observation. Add observation=True.")
        level = read_level(cl)
        return self._of_curve(
            lambda each, j: bands.band(each, j, x, level, observation, yerr), part, group, "band"
        )

    def invert(
        self,
        y: Any,
        yerr: Any = None,
        *,
        within: Any = None,
        part: int | None = None,
        group: Any = None,
    ) -> tuple[Any, Any]:
        """``(x, error)`` at which the curve gives a new observation y, or each of several.

        The error holds that of the curve and that of y. This is like the data's unless ``yerr``
        is given, which is 0 for an exact level. A solution is sought among the fitted x and then
        beyond them, or only ``within=(low, high)``.

        Raises:
            InputError: There is no solution, or there are several. It lists them.
        """
        return self._of_curve(
            lambda each, j: bands.invert(each, j, y, yerr, within), part, group, "invert"
        )
