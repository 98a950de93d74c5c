"""Sources of uncertainty matched to the points, and the covariance that they add up to."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data import inputs
from talweg.data.matrices import Symmetric, require_dense_size
from talweg.data.points import Points
from talweg.data.uncertainty import Covariance, Source, Uncertainty, as_source
from talweg.errors import InputError

POSITIVE = (
    "An uncertainty must be positive. Correct or remove such points; for counts, which may be 0, "
    "use tw.Counts."
)


class Noise(NamedTuple):
    """One checked source of uncertainty.

    Its covariance is ``matrix``, or else size[i] * size[j] * (1 if i == j else correlation). A
    relative size is yet to be multiplied by the true value, and a size in x by the model's slope.
    """

    name: str
    size: float | Floats
    relative: bool = False
    correlation: float = 0.0
    matrix: Symmetric | None = None
    parameter: str | None = None
    """The fitted parameter that the size is yet to be multiplied by."""
    skew: float | Floats | None = None
    """Of unequal bars; see `asymmetry`."""

    @property
    def is_dense(self) -> bool:
        return self.matrix is not None or self.correlation < 0

    @property
    def variances(self) -> Floats:
        """The diagonal of its covariance, before any scale; a number if all are equal."""
        return np.square(self.size) if self.matrix is None else self.matrix.diagonal

    def at(self, rows: Integers) -> Noise:
        """The source for some of its points. It must not be dense."""
        return self.with_arrays(lambda _, values: inputs.frozen(values[rows]))

    @property
    def arrays(self) -> dict[str, Floats]:
        """By field, what it has for each point."""
        fields = {"size": self.size, "skew": self.skew}
        return {key: each for key, each in fields.items() if isinstance(each, np.ndarray)}

    def with_arrays(self, change: Callable[[str, Floats], Floats]) -> Noise:
        return self._replace(**{key: change(key, each) for key, each in self.arrays.items()})  # type: ignore[arg-type]

    def sized(self, values: Mapping[str, float]) -> Noise:
        """The source with its parameter fixed at a value."""
        if self.parameter is None:
            return self
        return self._replace(size=self.size * float(values[self.parameter]), parameter=None)

    def absolute(self, values: Floats) -> Noise:
        """The source with a relative size fixed at its share of ``values``."""
        if not self.relative:
            return self
        return self._replace(size=inputs.frozen(self.size * values), relative=False)

    def covariance(self, count: int, scale: Floats | None = None) -> Floats:
        """A new dense matrix, for sizes that are multiplied by ``scale``."""
        if self.matrix is not None:
            whole = self.matrix.full()
            return whole if scale is None else whole * np.outer(scale, scale)
        sizes = np.broadcast_to(self.size if scale is None else self.size * scale, count)
        matrix = self.correlation * np.outer(sizes, sizes)
        np.fill_diagonal(matrix, sizes**2)
        return matrix  # type: ignore[no-any-return]

    def variance_of(self, combinations: Floats) -> Floats:
        """The variance that it gives each row's weighted sum of the points."""
        if self.matrix is not None:
            return ((combinations @ self.matrix.full()) * combinations).sum(axis=1)
        sized = combinations * self.size
        apart, together = (sized**2).sum(axis=1), sized.sum(axis=1) ** 2
        return (1 - self.correlation) * apart + self.correlation * together


def arrays_in(given: Any, name: str) -> dict[str, Any]:
    """The sizes in ``yerr`` or ``xerr`` that may carry a mask or labels, by names for messages."""
    if given is None or type(given) in (float, int, np.ndarray, str):
        return {}
    sizes = [getattr(source, "size", None) for source in as_source(given).sources]
    return {name + "'" * position: size for position, size in enumerate(sizes)}


def read_noise(given: Any, name: str, points: Points, alone: bool) -> tuple[Noise, ...]:
    """Check what was given as ``yerr`` or ``xerr``. A source that stands ``alone`` may not be 0."""
    if given is None:
        return ()
    if type(given) is float and 0 < given < math.inf:
        return (Noise(name, given),)
    if isinstance(given, str) and given.isidentifier():
        raise InputError(f"{name} is a word. For a fitted size, write tw.Uncertainty({given!r}).")
    if isinstance(given, (Source, list, tuple)):
        sources = as_source(given).sources
        labels = [f"{name} {j + 1}" for j in range(len(sources))] if len(sources) > 1 else [name]
        return tuple(
            _read_source(source, name, source.name or label, points, alone and len(sources) == 1)
            for source, label in zip(sources, labels, strict=True)
        )
    return (Noise(name, _read_size(given, name, points, alone)),)


def _read_source(
    source: Uncertainty | Covariance, name: str, label: str, points: Points, alone: bool
) -> Noise:
    count = len(points.y)
    if isinstance(source, Covariance):
        matrix, given = source.kept, math.prod(points.shape)
        if len(matrix) != given:
            raise InputError(
                f"{name}: the covariance is for {len(matrix)} points, but there are {given}. Give "
                "one row and column for each."
            )
        if points.hidden is not None:
            kept = np.flatnonzero(~points.hidden)
            matrix = Symmetric(matrix.full()[np.ix_(kept, kept)])
        return Noise(label, 1.0, matrix=matrix)
    if source.correlation < 0:
        require_dense_size(count)
        if source.correlation < -1 / max(count - 1, 1):
            raise InputError(
                f"{name}: {count} points cannot all have a correlation of {source.correlation:g} "
                f"with each other. It must be at least {-1 / (count - 1):.3g}."
            )
    # The sign of a common shift says which way it moves each point.
    size = _read_size(source.size, name, points, alone, signed=source.correlation == 1)
    skew = source.skew
    if skew is not None:
        skew = points.alongside(skew, name) if skew.size > 1 else skew.item()
    return Noise(label, size, source.relative, source.correlation, None, source.parameter, skew)


def _read_size(
    given: Any, name: str, points: Points, alone: bool, signed: bool = False
) -> float | Floats:
    array = inputs.as_array(given, name)
    usual = array.shape == points.y.shape == points.shape
    if usual and array[array.argmin()] > 0 and array[array.argmax()] < math.inf:  # both find NaN
        return array
    count = math.prod(points.shape)
    if array.shape == (count, count) and count > 1:
        raise InputError(f"{name} is a matrix. If it is a covariance, pass tw.Covariance({name}).")
    size = points.alongside(array, name) if array.size > 1 or not array.size else array.reshape(())
    lowest = size.min()
    is_allowed = lowest > 0 or (lowest == 0 and not alone) or (signed and lowest > -math.inf)
    if not (is_allowed and size.max() < math.inf):
        hidden = np.zeros(array.shape, bool)
        if points.hidden is not None and array.size > 1:
            hidden = points.hidden.reshape(array.shape)
        inputs.require_finite(array, name, hidden)
        inputs.require(((array > 0) if alone else (array >= 0)) | hidden, array, name, POSITIVE)
    return size if size.ndim else float(size)


def dense_covariance(
    noise: Sequence[Noise], count: int, scales: Sequence[Floats | None] | None = None
) -> Floats:
    """The sum of some sources, each multiplied by its scale (count,), as a new matrix."""
    pairs = zip(noise, scales or [None] * len(noise), strict=True)
    total, diagonal = None, np.zeros(count)
    for source, scale in pairs:
        if source.is_dense or source.correlation:
            own = source.covariance(count, scale)
            total = own if total is None else np.add(total, own, out=total)
        else:
            diagonal += (source.size * (1.0 if scale is None else scale)) ** 2
    total = np.zeros((count, count)) if total is None else total
    total.flat[:: count + 1] += diagonal
    return total


def shift_columns(noise: Sequence[Noise], scales: Sequence[Floats | None], count: int) -> Floats:
    """What one standard deviation of each common shift adds to the points: (shifts, count)."""
    columns = [
        np.full(count, math.sqrt(source.correlation))
        * source.size
        * (1 if scale is None else scale)
        for source, scale in zip(noise, scales, strict=True)
        if source.correlation > 0
    ]
    return np.reshape(columns, (-1, count))
