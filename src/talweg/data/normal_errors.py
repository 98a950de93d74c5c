"""The noise model of least squares: sources of uncertainty in y and in x, and a loss."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.data.matrices import cholesky
from talweg.data.noise import POSITIVE, Noise, dense_covariance
from talweg.data.points import Points
from talweg.errors import InputError


class NormalErrors(NamedTuple):
    """Normal errors of some points. Without any source, their scatter is unknown."""

    yerr: tuple[Noise, ...]
    xerr: tuple[Noise, ...] = ()
    loss: str = "square"
    factor: Floats | None = None
    """The Cholesky factor of a dense covariance, if that does not depend on the parameters."""
    pivots: Floats | None = None
    """The diagonal of that factor."""

    @property
    def sources(self) -> tuple[Noise, ...]:
        return self.yerr + self.xerr

    @property
    def is_dense(self) -> bool:
        return any(source.is_dense for source in self.sources)

    @property
    def is_correlated(self) -> bool:
        return any(source.is_dense or source.correlation for source in self.sources)

    @property
    def is_relative(self) -> bool:
        """Whether any error is a fraction of a true value, which the fit must estimate."""
        return any(source.relative for source in self.sources)

    def mapped(self, change: Callable[[str, Noise], Noise]) -> NormalErrors:
        """With each source changed, given its name: ``"yerr 0"``, ``"xerr 1"`` and so on."""
        yerr, xerr = (
            tuple(change(f"{side} {j}", source) for j, source in enumerate(sources))
            for side, sources in (("yerr", self.yerr), ("xerr", self.xerr))
        )
        return self._replace(yerr=yerr, xerr=xerr)

    def sized(self, values: Mapping[str, float]) -> NormalErrors:
        """With the fitted sizes fixed at these values."""
        return self.mapped(lambda _, source: source.sized(values)) if values else self

    def absolute(self, x: Floats, y: Floats) -> NormalErrors:
        """With the relative errors fixed at their shares of these true values."""
        yerr = tuple(source.absolute(y) for source in self.yerr)
        return NormalErrors(yerr, tuple(source.absolute(x) for source in self.xerr), self.loss)

    def checked(self, points: Points) -> NormalErrors:
        """Raise `InputError` if the sources do not go together; factorise a constant covariance."""
        x, *others = inputs.variable_list(points.x)
        if self.xerr and others:
            raise InputError(
                "xerr works with one variable, and x has several. Fold those errors into yerr."
            )
        if points.y.dtype.kind == "c" and (self.is_correlated or self.xerr):
            raise InputError(
                "Complex y takes independent errors in y only. Stack its two parts as real data "
                "for more."
            )
        if self.is_correlated and self.loss != "square":
            raise InputError(
                f"loss={self.loss!r} judges each point alone, so the errors must be independent. "
                "Put a shared error into the model as a parameter with a tw.Prior."
            )
        self._require_supported(points)
        if not self.is_dense:
            _require_independent_part([*self.yerr, *(s.absolute(x) for s in self.xerr)], points)
            return self
        varying = [*(source for source in self.yerr if source.relative), *self.xerr]
        if any(source.correlation < 1 for source in varying):  # common shifts need no matrix
            return self
        fixed = [source for source in self.yerr if not source.relative]
        if len(fixed) == 1 and fixed[0].matrix is not None:
            factor = fixed[0].matrix.factor()
        else:
            factor = cholesky(dense_covariance(fixed, len(points.y)))
        return self._replace(factor=factor, pivots=inputs.frozen(factor.diagonal().copy()))

    def _require_supported(self, points: Points) -> None:
        if any(source.parameter for source in self.xerr):
            raise InputError(
                "xerr cannot have a fitted size, since the data do not tell scatter in x from "
                "scatter in y. Put tw.Uncertainty with a name into yerr."
            )
        is_skewed = any(source.skew is not None for source in self.sources)
        if any(source.parameter for source in self.yerr) and (
            self.is_dense or is_skewed or self.loss != "square"
        ):
            raise InputError(
                "An uncertainty of a fitted size cannot go with a covariance matrix, unequal bars "
                "or a robust loss. Give its size as a number."
            )
        if is_skewed and (self.is_correlated or points.y.dtype.kind == "c"):
            raise InputError(
                "tw.Asymmetric needs real data with independent errors. Put a shared error into "
                "the model as a parameter with a tw.Prior."
            )


def _require_independent_part(sources: list[Noise], points: Points) -> None:
    own = np.asarray(sum(np.abs(source.size) for source in sources if source.correlation < 1))
    if not own.any() and any(source.correlation == 1 for source in sources):
        raise InputError(
            "Every uncertainty is fully correlated, which would make the differences between "
            "points exact. Add an independent one: tw.Uncertainty(size) + ..."
        )
    if not own.all():
        number = points.number(int(np.argmin(own)))
        raise InputError(f"The uncertainty of point {number} adds up to 0. {POSITIVE}")
