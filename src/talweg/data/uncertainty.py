"""Sources of uncertainty, as the user states them."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.data.matrices import Symmetric, require_dense_size, require_symmetry
from talweg.errors import InputError
lazy from talweg.data.scales import Scale, unit_of


class Source:
    """One cause of uncertainty, or several. Sources add with ``+``."""

    @property
    def sources(self) -> tuple[Uncertainty | Covariance, ...]:
        return (self,)  # type: ignore[return-value]

    def __add__(self, other: Any) -> Source:
        return Sources((*self.sources, *as_source(other).sources))

    def __radd__(self, other: Any) -> Source:
        return self if isinstance(other, int) and other == 0 else as_source(other) + self

    __array_ufunc__ = None  # so that array + source arrives at __radd__


@dataclass(frozen=True, eq=False)
class Sources(Source):
    """A sum of sources."""

    members: tuple[Uncertainty | Covariance, ...]

    @property
    def sources(self) -> tuple[Uncertainty | Covariance, ...]:
        return self.members


@dataclass(frozen=True, eq=False)
class Uncertainty(Source):
    """A standard deviation: one number, one for each point, or the name of a fitted parameter.

    One name in several data sets pools their scatter, and beside known errors it is an intrinsic
    scatter. With ``times``, the deviation is that parameter times a number for each point, as for
    weights of unknown scale.

    With ``relative``, it is a fraction of the model's prediction (on y) or of the value (on x).
    ``correlation`` holds between any two points: 1 for a common offset or calibration.
    ``name`` labels the source in the error budget.
    """

    size: Any
    relative: bool = False
    correlation: float = 0.0
    name: str | None = None
    _: KW_ONLY
    times: Any = None
    parameter: str | None = field(default=None, repr=False)
    """The name that was given as the size, which then holds ``times``."""
    skew: Any = field(default=None, repr=False)
    """Of unequal bars; see `asymmetry`."""

    def __post_init__(self) -> None:
        if isinstance(self.size, str):
            self._read_parameter()
        elif self.times is not None:
            raise InputError(
                "Uncertainty: times goes with a fitted size, as in Uncertainty('s', times=sigma). "
                "Multiply a known size yourself."
            )
        correlation = inputs.as_number(self.correlation, "correlation")
        if not -1 <= correlation <= 1:
            raise InputError(
                f"correlation is {correlation:g}, but it must lie between -1 and 1. "
                "Use 1 for an error that all points share, and 0.5 rather than 50."
            )
        size = self.size.copy() if hasattr(self.size, "copy") else self.size  # with mask and labels
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "correlation", correlation)

    def _read_parameter(self) -> None:
        if not self.size.isidentifier():
            raise InputError(
                f"Uncertainty: {self.size!r} is neither a number nor the name of a parameter. For "
                "a fitted size that varies by point, write Uncertainty('s', times=array)."
            )
        if self.correlation:
            raise InputError(
                f"Uncertainty: a correlated error is drawn only once, so its size {self.size} "
                "cannot be fitted. Give a number, or put the offset into the model."
            )
        times = 1.0 if self.times is None else self.times
        vars(self).update(parameter=self.size, name=self.name or self.size, size=times, times=None)


class Asymmetric(Source):
    """Unequal bars: the true value lies from ``minus`` below to ``plus`` above the measured one.

    Each is a positive number, or one for each point. chi2 is 1 at the end of either bar, and the
    variance is linear in the deviation (Barlow, 2004). ``name`` labels it in the error budget.
    """

    def __init__(self, minus: Any, plus: Any, name: str | None = None) -> None:
        inputs.check_labels({"minus": minus, "plus": plus})
        arms, scale = [minus, plus], Scale.of(minus) or Scale.of(plus)
        if scale:
            arms = [scale.difference(minus, "minus"), scale.difference(plus, "plus")]
        for j, place in enumerate(("minus", "plus")):
            hidden, arms[j] = np.ma.getmask(arms[j]), inputs.as_array(arms[j], place)
            mend = "Give the length of each bar as a positive number."
            inputs.require((arms[j] > 0) & (arms[j] < np.inf) | hidden, arms[j], place, mend)
            arms[j] = np.ma.array(arms[j], mask=hidden) if hidden.any() else arms[j]
        if arms[0].shape != arms[1].shape and arms[0].size > 1 < arms[1].size:
            raise InputError(
                f"Asymmetric: minus has {arms[0].size} values and plus has {arms[1].size}. Give "
                "one number, or one for each point."
            )
        size = np.sqrt(arms[0]) * np.sqrt(arms[1])
        skew = np.ma.filled((arms[1] - arms[0]) / size, 0.0)
        if hasattr(minus, "iloc"):  # its labels are checked against those of the data
            size = 0 * minus + size
        if scale:
            size = (
                size * scale.unit if scale.unit is not None else size * np.timedelta64(10**9, "ns")
            )
        self._source = Uncertainty(size, name=name, skew=skew)

    @property
    def sources(self) -> tuple[Uncertainty | Covariance, ...]:
        return (self._source,)

    def __repr__(self) -> str:
        return f"Asymmetric(name={self._source.name!r})"


class Covariance(Source):
    """The covariance matrix of the points. ``name`` labels it in the error budget.

    Fits that share one of these factorise it only once.
    """

    def __init__(self, matrix: Any, name: str | None = None) -> None:
        self.unit = None if type(matrix) is np.ndarray else unit_of(matrix)
        if self.unit is not None:
            matrix = Scale("quantities", self.unit).numbers(matrix, "covariance")
        shape = getattr(matrix, "shape", None) or inputs.as_array(matrix, "covariance").shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise InputError(
                f"A covariance must be a square matrix, but its shape is {shape}. "
                "Give standard deviations as they are, without tw.Covariance."
            )
        require_dense_size(shape[0])
        copy = inputs.as_array(matrix, "covariance")
        variances = copy.diagonal()
        if (variances < 0).any():
            i = int(np.argmin(variances))
            raise InputError(
                f"covariance[{i}, {i}] is {variances[i]:g}, but a variance cannot be negative, so "
                "the matrix is not positive definite."
            )
        with np.errstate(invalid="ignore"):
            require_symmetry(copy)
        self.name, self.kept = name, Symmetric(copy)

    @property
    def matrix(self) -> Floats:
        return inputs.frozen(self.kept.full())

    def __repr__(self) -> str:
        return f"Covariance(name={self.name!r})"


def as_source(given: Any) -> Source:
    """A number or an array as an independent source, and a list of sources as their sum."""
    if isinstance(given, list | tuple) and any(isinstance(item, Source) for item in given[:8]):
        return Sources(tuple(source for item in given for source in as_source(item).sources))
    return given if isinstance(given, Source) else Uncertainty(given)
